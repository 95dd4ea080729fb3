"""`Climber`: runs the search's kernels on orderings, side by side and within a budget."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowcit.graphs.dags import places_of
from lowcit.scores.calls import new_cache
from lowcit.scores.protocol import Score
from lowcit.search._kernels import (
    AWAKE,
    CROSSED,
    OFFERED,
    ORDER,
    PARENTS,
    PLACE,
    REQUIRED,
    ROWS,
    SCORE,
    WORK_ROWS,
    improve,
)
from lowcit.search._parent_kernels import SLOTS, Space, new_flip_cache
from lowcit.search.candidates import Candidates
from lowcit.support.workers import Workers

_EFFORT_PER_NODE, _LEAST_NODES = 10**7, 100
"""The budget of a search, in squared sizes of the families that it visits: about 30 ms a node.

Only families of dozens of features exhaust it. Unlike time, it is the same on every machine.
"""
_USUAL_CASES, _LEAST_SHARE, _MOST_SHARE = 1_000, 0.5, 10
"""The budget follows the rows within these bounds, since more of them can show a denser graph."""
_MOVES_PER_TRIAL = 6
"""What a trial has not mended in so many moves it seldom mends in more."""
_FAMILIES_PER_MOVE, _SECONDS_PER_STEP = 30, 0.2
"""Rough costs, by which the work is cut into steps that Ctrl-C can come between."""
_ONE_THREAD, _WORTH_A_THREAD = Workers(), 10**6
"""A narrow table gets threads once some jobs have taken so much effort."""
_PARTS, _TRIALS_PER_PART = 4, 25
_NO_TRIALS, _NO_LOSSES = np.empty((0, 3), np.int64), np.empty((0, 0, 0), np.int64)


class Job(NamedTuple):
    """The arguments of `improve`."""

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
        self.candidates, self.fixed, self.rng, self.workers = candidates, fixed, rng, workers
        self.nodes, self.effort, self._most_spent = len(candidates.filled), 0, 0
        self.relink()

    def use(self, score: Score) -> None:
        self.score, self._cache, self._local = score, new_cache(self.nodes), threading.local()

    def allow(self, share: float) -> None:
        """See that at least this share of a search's budget is left."""
        budget = _EFFORT_PER_NODE * max(self.nodes, _LEAST_NODES) / self.score.width**3
        share *= min(max(self.score.cases / _USUAL_CASES, _LEAST_SHARE), _MOST_SHARE)
        self.effort = max(self.effort, int(share * budget))

    def relink(self) -> None:
        """Take note of new candidates."""
        owners, self._links = self.candidates.links()
        self._starts = owners.searchsorted(np.arange(self.nodes + 1))

    def new_individual(self, order: list[int]) -> np.ndarray:
        individual = np.zeros((ROWS, self.nodes), np.int64)
        individual[ORDER], individual[REQUIRED] = order, self.candidates.required
        individual[PLACE] = places_of(individual[ORDER])
        individual[OFFERED], individual[AWAKE] = -1, 1
        return individual

    def climb(self, individuals: Iterable[np.ndarray]) -> None:
        self.run([Job(individual) for individual in individuals])

    def graft(self, members: list[np.ndarray], chance: float = 1.0) -> np.ndarray:
        """Sort the members, and give the best each region that scores higher in another."""
        members.sort(key=total_of, reverse=True)
        best = members[0]
        for donor in members[1:]:
            nodes = (best[PARENTS] != donor[PARENTS]).nonzero()[0]
            if len(nodes) and self.rng.random() < chance:
                self.run([Job(best, trials_of(CROSSED, nodes, 0), donor=donor)])
        return best

    def run(self, jobs: list[Job]) -> None:
        """Each job gets an equal share of the effort that is left."""
        if not jobs:
            return
        shares = np.full((len(jobs), 1), self.effort // len(jobs))
        seeds = self.rng.bit_generator.random_raw((len(jobs), 1))
        steps = list(map(self._steps, jobs, seeds, shares))
        small = self.nodes * self.score.seconds < 1e-4 and self._most_spent < _WORTH_A_THREAD
        (_ONE_THREAD if small else self.workers).drive(steps)
        self._most_spent = max(self._most_spent, self.effort - int(shares.sum()))
        self.effort = int(shares.sum())

    @property
    def space(self) -> Space:
        """The calling thread's."""
        candidates, local = self.candidates, self._local
        if not hasattr(local, "space"):
            function, context = self.score.bind()
            in_bulk, *bulk = self.score.bind_bulk() or (np.zeros(self.nodes, bool), 0, 0)
            families, flips = new_flip_cache(int(in_bulk.sum()))
            local.space = Space(
                candidates=candidates.table,
                slots=candidates.slot,
                filled=candidates.filled,
                tags=candidates.tags,
                starts=self._starts,
                links=self._links,
                cache=self._cache,
                function=function,
                context=context,
                in_bulk=in_bulk,
                bulk_function=bulk[0],
                bulk_context=bulk[1],
                families=families,
                flips=flips,
                occam=self.score.occam,
                members=np.empty(SLOTS + 1, np.int64),
                work=np.zeros((WORK_ROWS, self.nodes), np.int64),
                seed=np.zeros(1, np.uint64),
                effort=np.zeros(1, np.int64),
            )
        elif local.space.links is not self._links:
            local.space = replace(local.space, starts=self._starts, links=self._links)
        return local.space

    def _steps(self, job: Job, seed: np.ndarray, share: np.ndarray) -> Iterator[None]:
        """Climb, and then make the trials. What is left of the `share` of effort is put back."""
        space, individual = self.space, job.individual
        space.seed[:], space.effort[:] = seed, share
        moves = 1 + int(_SECONDS_PER_STEP / (_FAMILIES_PER_MOVE * self.score.seconds))
        donor, climbed = individual if job.donor is None else job.donor, False
        while not self.fixed and space.effort[0] > 0 and individual[AWAKE].any():
            improve(space, individual, moves, _NO_TRIALS, donor, _NO_LOSSES, False)
            self.score.check()
            climbed = True
            yield
        moves, size = 0 if self.fixed else _MOVES_PER_TRIAL, 1 + moves // _MOVES_PER_TRIAL
        for start in range(0, max(len(job.trials), not climbed), size):
            trials = job.trials[start : start + size]
            improve(space, individual, moves, trials, donor, job.losses, job.frozen)
            self.score.check()
            yield
        share[:] = space.effort


def total_of(individual: np.ndarray) -> int:
    return int(np.add.reduce(individual[SCORE]))


def count_arrows(individual: np.ndarray) -> int:
    return int(np.bitwise_count(individual[PARENTS]).sum())


def trials_of(fate: int, nodes: np.ndarray, slots: np.ndarray | int) -> np.ndarray:
    trials = np.empty((len(nodes), 3), np.int64)
    trials[:, 0], trials[:, 1], trials[:, 2] = fate, nodes, slots
    return trials


def split(individual: np.ndarray, trials: np.ndarray) -> list[Job]:
    """Copies to share the trials among: as many for any number of threads, so the graph is too."""
    count = _PARTS if len(trials) > _TRIALS_PER_PART * _PARTS else 1
    return [Job(individual.copy(), trials[at::count].copy()) for at in range(count)]
