"""`Climber`: runs the search's kernels on individuals, side by side and within a budget.

The budget is counted in *effort*: the squared sizes of the families that the search visits. Unlike
time, that is the same on every machine.
"""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowcit.graphs.dags import places_of
from lowcit.scores.calls import new_cache
from lowcit.scores.protocol import Score
from lowcit.search._layout import (
    AWAKE,
    CROSSED,
    INDIVIDUAL_ROWS,
    OFFERED,
    ORDER,
    PARENTS,
    PLACE,
    REQUIRED,
    SCORE,
    STALE,
    TRIAL_DETAIL,
    TRIAL_KIND,
    TRIAL_NODE,
    Buffers,
    Space,
    new_bulk_cache,
)
from lowcit.search._trial_kernels import improve
from lowcit.search.candidates import Candidates
from lowcit.support.workers import Workers

_EFFORT_PER_NODE = 10**7
"""A search's budget for each node: about 30 ms. Only families of dozens of features exhaust it."""
_LEAST_NODES = 100
"""A narrower table gets the budget of so many nodes, since its families may be just as large."""
_USUAL_CASES = 1_000
"""So many rows get the plain budget. It grows with the rows, as more can show a denser graph."""
_BUDGET_FACTORS = (0.5, 10)
"""The least and the most by which the number of rows multiplies the budget."""
_MOVES_PER_TRIAL = 6
"""What a trial has not mended in so many moves it seldom mends in more."""
_FAMILIES_PER_MOVE = 30
"""About so many families are scored in one move, by which the work is cut into steps."""
_SECONDS_PER_STEP = 0.2
"""A kernel should return about this often, since Ctrl-C is heard only between steps."""
_SECONDS_WORTH_A_THREAD = 1e-4
"""Jobs get threads if scoring one family of each node takes this long."""
_EFFORT_WORTH_A_THREAD = 10**6
"""Quicker tables get threads once some batch of jobs has taken so much effort."""
_PARTS = 4
"""Trials are shared among so many jobs whatever the threads, so that the graph is the same."""
_TRIALS_PER_PART = 25
"""Trials are shared out only if each job gets more than this, to pay for merging the results."""

_ONE_THREAD = Workers()
_NO_TRIALS = np.empty((0, TRIAL_DETAIL + 1), np.int64)
_NO_LOSSES = np.empty((0, 0, 0), np.int64)


class Job(NamedTuple):
    """One individual's work: the arguments of `improve`."""

    individual: np.ndarray
    trials: np.ndarray = _NO_TRIALS
    losses: np.ndarray = _NO_LOSSES
    frozen: bool = False
    donor: np.ndarray | None = None


class Climber:
    """Improves individuals in place. With a `fixed` ordering it only chooses their parents."""

    def __init__(
        self, candidates: Candidates, fixed: bool, rng: np.random.Generator, workers: Workers
    ) -> None:
        self.candidates = candidates
        self.fixed = fixed
        self.rng = rng
        self.workers = workers
        self.nodes = len(candidates.filled)
        self.effort = 0
        """What remains of the budget."""
        self._most_spent = 0
        """The effort of the costliest batch of jobs so far."""
        self.relink()

    @property
    def is_spent(self) -> bool:
        return self.effort <= 0

    def use(self, score: Score) -> None:
        """Go on under this score, with empty caches."""
        self.score = score
        self._cache = new_cache(self.nodes)
        self._local = threading.local()

    @property
    def budget(self) -> float:
        """The effort that a whole search may take."""
        plain = _EFFORT_PER_NODE * max(self.nodes, _LEAST_NODES) / self.score.width**3
        least, most = _BUDGET_FACTORS
        return plain * min(max(self.score.cases / _USUAL_CASES, least), most)

    def allow(self, share: float) -> None:
        """See that at least this share of a search's budget remains."""
        self.effort = max(self.effort, int(share * self.budget))

    def relink(self) -> None:
        """Take note of new candidates."""
        self._link_starts, self._links = self.candidates.links()

    def new_individual(self, order: list[int]) -> np.ndarray:
        """An individual with this ordering, whose parents are yet to be chosen."""
        individual = np.zeros((INDIVIDUAL_ROWS, self.nodes), np.int64)
        individual[ORDER] = order
        individual[PLACE] = places_of(individual[ORDER])
        individual[REQUIRED] = self.candidates.required
        individual[OFFERED] = STALE
        individual[AWAKE] = 1
        return individual

    def climb(self, individuals: Iterable[np.ndarray]) -> None:
        self.run([Job(individual) for individual in individuals])

    def graft(self, members: list[np.ndarray], chance: float = 1.0) -> np.ndarray:
        """Sort the members, and give the best each region that scores higher in another."""
        sort_best_first(members)
        best = members[0]
        for donor in members[1:]:
            differing = (best[PARENTS] != donor[PARENTS]).nonzero()[0]
            if len(differing) and self.rng.random() < chance:
                self.run([Job(best, trials_of(CROSSED, differing), donor=donor)])
        return best

    def run(self, jobs: list[Job]) -> None:
        """Each job gets an equal share of the effort that remains."""
        if not jobs:
            return
        shares = np.full((len(jobs), 1), self.effort // len(jobs))
        seeds = self.rng.bit_generator.random_raw((len(jobs), 1))
        is_quick = self.nodes * self.score.seconds < _SECONDS_WORTH_A_THREAD
        is_small = is_quick and self._most_spent < _EFFORT_WORTH_A_THREAD
        workers = _ONE_THREAD if is_small else self.workers
        workers.drive(list(map(self._steps, jobs, seeds, shares)))
        remaining = int(shares.sum())
        self._most_spent = max(self._most_spent, self.effort - remaining)
        self.effort = remaining

    @property
    def space(self) -> Space:
        """The calling thread's view of the candidates and the score."""
        local = self._local
        if not hasattr(local, "space"):
            local.space = self._new_space()
        elif local.space.links is not self._links:
            local.space = replace(local.space, link_starts=self._link_starts, links=self._links)
        return local.space

    def _new_space(self) -> Space:
        function, context = self.score.bind()
        no_bulk = (np.zeros(self.nodes, bool), 0, 0)
        in_bulk, bulk_function, bulk_context = self.score.bind_bulk() or no_bulk
        bulk_cache, flip_gains = new_bulk_cache(int(in_bulk.sum()), self.score.width)
        return Space(
            candidates=self.candidates.table,
            slots=self.candidates.slot,
            filled=self.candidates.filled,
            tags=self.candidates.tags,
            link_starts=self._link_starts,
            links=self._links,
            cache=self._cache,
            function=function,
            context=context,
            in_bulk=in_bulk,
            bulk_function=bulk_function,
            bulk_context=bulk_context,
            bulk_cache=bulk_cache,
            flip_gains=flip_gains,
            occam=self.score.occam,
            buffers=Buffers.of(self.nodes),
            seed=np.zeros(1, np.uint64),
            effort=np.zeros(1, np.int64),
        )

    def _steps(self, job: Job, seed: np.ndarray, share: np.ndarray) -> Iterator[None]:
        """Climb, and then make the trials. What remains of the `share` of effort is put back."""
        space = self.space
        space.seed[:] = seed
        space.effort[:] = share
        individual = job.individual
        donor = individual if job.donor is None else job.donor
        moves_per_step = 1 + int(_SECONDS_PER_STEP / (_FAMILIES_PER_MOVE * self.score.seconds))

        has_climbed = False
        while not self.fixed and space.effort[0] > 0 and individual[AWAKE].any():
            improve(space, individual, moves_per_step, _NO_TRIALS, donor, _NO_LOSSES, False)
            self.score.check()
            has_climbed = True
            yield

        size = 1 + moves_per_step // _MOVES_PER_TRIAL
        batches = [job.trials[start : start + size] for start in range(0, len(job.trials), size)]
        if not batches and not has_climbed:
            batches = [_NO_TRIALS]  # the parents must still be chosen
        moves = 0 if self.fixed else _MOVES_PER_TRIAL
        for trials in batches:
            improve(space, individual, moves, trials, donor, job.losses, job.frozen)
            self.score.check()
            yield
        share[:] = space.effort


def total_score(individual: np.ndarray) -> int:
    return int(np.add.reduce(individual[SCORE]))


def sort_best_first(members: list[np.ndarray]) -> None:
    members.sort(key=total_score, reverse=True)


def count_arrows(individual: np.ndarray) -> int:
    return int(np.bitwise_count(individual[PARENTS]).sum())


def trials_of(kind: int, nodes: np.ndarray, details: np.ndarray | int = 0) -> np.ndarray:
    """A trial of this kind for each of the nodes."""
    trials = np.empty((len(nodes), TRIAL_DETAIL + 1), np.int64)
    trials[:, TRIAL_KIND] = kind
    trials[:, TRIAL_NODE] = nodes
    trials[:, TRIAL_DETAIL] = details
    return trials


def share_out(individual: np.ndarray, trials: np.ndarray) -> list[Job]:
    """Jobs that share the trials among copies of the individual."""
    parts = _PARTS if len(trials) > _TRIALS_PER_PART * _PARTS else 1
    return [Job(individual.copy(), trials[part::parts].copy()) for part in range(parts)]
