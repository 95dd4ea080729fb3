"""`OrderSearch`: a genetic search over orderings, whose members climb to local optima."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lowcit.graphs.dags import arrows_of, places_of
from lowcit.graphs.knowledge import Rules
from lowcit.graphs.orderings import Genetics
from lowcit.scores.calls import NAT, new_cache
from lowcit.scores.protocol import Score
from lowcit.search._kernels import (
    AWAKE,
    BANNED,
    CROSSED,
    DROPPED,
    EARLIER,
    OFFERED,
    ORDER,
    PARENTS,
    PLACE,
    REQUIRED,
    REVERSED,
    ROWS,
    SCORE,
    SLOTS,
    WORK_ROWS,
    Space,
    improve,
    scan,
)
from lowcit.search.candidates import Candidates
from lowcit.support.jit import new_seed
from lowcit.support.progress import progress
from lowcit.support.workers import Workers, spans

_POPULATION, _GENERATIONS, _DENSE_GENERATIONS = 3, 100, 6
_SMALL_TABLE = 12
"""Up to so many columns have few families to score, and get twice the population."""
_WIDE_TABLE = 150
"""Beyond so many columns, two members hold as many rival regions as are worth their time."""
_FIRST_SLOTS = 24
_SPARSE = 2.5
"""The mean number of parents beyond which trials are fewer and shorter, since each costs more."""
_WEIGHINGS, _PARTS = 4, 4
_FAMILIES_PER_MOVE, _MOVES_PER_TRIAL, _SECONDS_PER_STEP = 30, 10, 0.2
"""Rough costs, by which the work is cut into steps that Ctrl-C can come between."""
_DOUBT, _UNKNOWN = 4 * NAT, 2**60
_NO_TRIALS, _NO_LOSSES = np.empty((0, 3), np.int64), np.empty((0, 0, 0), np.int64)
_MIX = np.array([0x1E3779B97F4A7C15, 0x3F58476D1CE4E5B9, 0x14D049BB133111EB])


def _total(individual: np.ndarray) -> int:
    return int(individual[SCORE].sum())


def _density(individual: np.ndarray) -> float:
    """At most 1 for a sparse graph."""
    return int(np.bitwise_count(individual[PARENTS]).sum()) / individual.shape[1] / _SPARSE


class OrderSearch:
    """An ordering is worth the best score that each node can get from its earlier candidates.

    Parameters
    ----------
    ties : array [node, other]
        Positive, and larger for a likelier parent, where the other starts as a candidate.
    related : boolean array [node, other]
        The outsiders that are tried as parents.
    """

    def __init__(
        self,
        score: Score,
        ties: np.ndarray,
        related: np.ndarray,
        rules: Rules,
        active: np.ndarray,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self.rules, self.rng, self.nodes = rules, rng, len(active)
        self.workers = workers if score.threadsafe else Workers(1, workers.show_progress)
        eligible = rules.allowed.T & active & active[:, None]
        if rules.order is not None:
            eligible &= places_of(rules.order)[:, None] > places_of(rules.order)
        self.candidates, self.related = Candidates(eligible, rules), related
        nodes, others = (ties > 0).nonzero()
        strongest = (-ties[nodes, others]).argsort(kind="stable")
        self.candidates.offer(nodes[strongest], others[strongest], _FIRST_SLOTS)
        self._relink()
        self.population: list[np.ndarray] = []
        """The best comes first."""
        self.history: list[float] = []
        self._trial_moves = _UNKNOWN
        self.use(score)

    @property
    def order(self) -> list[int]:
        return self.population[0][ORDER].tolist()

    @property
    def parents(self) -> list[list[int]]:
        parents: list[list[int]] = [[] for _ in range(self.nodes)]
        tails, heads, _ = self.candidates.arrows(self.population[0][PARENTS])
        for tail, head in zip(tails.tolist(), heads.tolist(), strict=True):
            parents[head].append(tail)
        return parents

    @property
    def fitness(self) -> float:
        return _total(self.population[0]) / NAT

    def use(self, score: Score) -> None:
        """Go on under another score, such as that of a table with other filled cells."""
        self.score, self._cache = score, new_cache(self.nodes)
        self._scanned = np.full(self.nodes, -1)
        self._weighed = np.full(self.nodes, -1)
        self._losses = np.full((2, self.nodes, SLOTS), _UNKNOWN)
        self._tried: set[int] = set()
        for individual in self.population:
            individual[OFFERED], individual[AWAKE] = -1, 1
        self._run((individual, _NO_TRIALS) for individual in self.population)

    def start(self, population: int | None = None) -> None:
        """Climb from random orderings, or take the given one."""
        dense = self.candidates.filled.mean() > _FIRST_SLOTS - 1
        usual = 2 if self.nodes > _WIDE_TABLE else _POPULATION * (1 + (self.nodes <= _SMALL_TABLE))
        size = population or (1 if dense else usual)
        shuffled = (self.rules.comply(self.rng.permutation(self.nodes)) for _ in range(size))
        self.population = list(
            map(self._ordered, [self.rules.order] if self.rules.order else shuffled)
        )
        self._run((individual, _NO_TRIALS) for individual in self.population)

    def start_from(self, order: list[int], parents: list[list[int]], around: Sequence[int]) -> None:
        """Take a graph with its ordering, and search again from a few of its nodes outwards."""
        tails, heads = np.array(arrows_of(parents), np.int64).reshape(-1, 2).T
        if self.candidates.offer(np.append(heads, tails), np.append(tails, heads)):
            self._relink()
        individual, slots = self._ordered(order), self.candidates.slot[heads, tails].astype(int)
        np.add.at(individual[PARENTS], heads[slots >= 0], 1 << slots[slots >= 0])
        settled = np.ones(self.nodes, bool)
        settled[list(around)] = False
        individual[OFFERED, settled], individual[AWAKE, settled] = 2**SLOTS - 1, 0
        self.population = [individual]
        self._run([(individual, _NO_TRIALS)])

    def evolve(self, genetics: Genetics) -> None:
        """Widen the candidates, mutate and cross, until a generation brings nothing.

        No member is ever replaced by a copy of another, so each keeps what it alone has found.
        """
        if not self.population:
            self.start(genetics.population)
        self.population.sort(key=_total, reverse=True)
        self.history, share = (
            [self.fitness],
            1.0 if genetics.mutation is None else genetics.mutation,
        )
        with progress(label="Ordering", show=self.workers.show_progress) as bar:
            self._crossed(self.population, genetics.crossover)
            for generation in range(genetics.generations or _GENERATIONS):
                self.widen()
                self._mutate(share)
                self._crossed(self.population, genetics.crossover)
                self.history.append(self.fitness)
                bar.update()
                density = _density(self.population[0])
                spent = density > 1 and (generation + 1) * density > _DENSE_GENERATIONS
                if self.history[-1] == self.history[-2] or spent:
                    break

    def refine(self, score: Score) -> None:
        """Go from the score of a sample to that of more rows, where each family costs far more.

        The graph is searched and weighed again only where the sample left doubt, or is overruled.
        """
        self.weigh()
        best, losses, weighed = self.population[0], self._losses, self._weighed
        self.population = []
        self.use(score)
        self.population, best[OFFERED] = [best], -1
        self._run([(best, _NO_TRIALS)])
        self._trial_moves = _MOVES_PER_TRIAL // 2
        _, heads, slots = self.candidates.arrows(best[PARENTS])
        doubtful = ((own := losses[:, heads, slots]) > 0) & (own < _DOUBT)
        weighed[heads[doubtful.any(axis=0)]] = -1
        self._losses, self._weighed, self.history = losses, weighed, [self.fitness]

    def widen(self, outsiders: bool = True) -> bool:
        """Admit the best graph's relatives, and outsiders that would help a changed family."""
        masks, candidates = self.population[0][PARENTS], self.candidates
        wider = candidates.offer_relatives(masks)
        if outsiders:
            nodes, self._scanned = (masks != self._scanned).nonzero()[0], masks.copy()
            possible = candidates.outsiders(masks, self.population[0][PLACE], nodes)
            places, others = (possible & self.related[nodes]).nonzero()
            pairs = np.column_stack([nodes[places], others])
            wider |= candidates.offer_best(pairs, self.gains(pairs))
        if wider:
            self._relink()
            for individual in self.population:
                before = individual[EARLIER].copy()
                self._mark_earlier(individual)
                individual[AWAKE] |= outsiders & (individual[EARLIER] != before)
        return wider

    def forbid(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Rule out these pairs both ways, and search again around them."""
        self.population, best = self.population[:1], self.population[0]
        for a, b in pairs:
            for node, other in ((a, b), (b, a)):
                self.candidates.eligible[node, other] = False
                if (slot := int(self.candidates.slot[node, other])) >= 0:
                    best[BANNED, node] |= 1 << slot
                best[AWAKE, node] = 1
        self._run([(best, _NO_TRIALS)])

    def weigh(self) -> dict[tuple[int, int], tuple[float, float]]:
        """For each arrow, the nats that the best graph loses without it, and with it reversed.

        Each arrow is held so while the rest of the graph climbs. That may turn up a better graph,
        whose changed arrows are then weighed in their turn.
        """
        del self.population[1:]
        for left in reversed(range(_WEIGHINGS if _density(self.population[0]) <= 1 else 1)):
            if (self.population[0][PARENTS] == self._weighed).all():
                break
            if self.widen(outsiders=False):
                self._run([(self.population[0], _NO_TRIALS)])
            self._weigh_changed(frozen=not left)
        tails, heads, slots = self.candidates.arrows(self.population[0][PARENTS])
        losses = self._losses[:, heads, slots]
        nats = np.where(losses == _UNKNOWN, np.inf, losses / NAT).T.tolist()
        arrows = zip(tails.tolist(), heads.tolist(), strict=True)
        return dict(zip(arrows, map(tuple, nats), strict=True))

    def gains(self, pairs: np.ndarray) -> np.ndarray:
        """What each (node, outsider), sorted by node, would add to the best graph, in nats."""
        gains, masks = np.empty(len(pairs), np.int64), self.population[0][PARENTS]
        if not self.score.threadsafe:
            parents, nodes = self.parents, np.unique(pairs[:, 0]).tolist()
            own = [
                self.score.gains(n, parents[n], pairs[pairs[:, 0] == n, 1].tolist()) for n in nodes
            ]
            if own and None not in own:
                return np.concatenate([gains or [] for gains in own])

        def run_span(span: tuple[int, int]) -> None:
            scan(
                self._space(np.zeros(1, np.uint64)), masks, pairs[slice(*span)], gains[slice(*span)]
            )
            self.score.check()

        self.workers.map(run_span, spans(len(pairs), self.score.seconds), "Looking for lost arrows")
        return gains / NAT

    def _relink(self) -> None:
        self._owners, self._links = self.candidates.links()
        self._starts = self._owners.searchsorted(np.arange(self.nodes + 1))

    def _mark_earlier(self, individual: np.ndarray) -> None:
        earlier = individual[PLACE, self._links[:, 0]] < individual[PLACE, self._owners]
        individual[EARLIER] = 0
        np.add.at(individual[EARLIER], self._owners, self._links[:, 1] * earlier)

    def _weigh_changed(self, frozen: bool) -> None:
        best = self.population[0]
        tails, heads, slots = self.candidates.arrows(best[PARENTS])
        changed = best[PARENTS] != self._weighed
        changed[tails[changed[heads]]] = True
        due = changed[heads] | changed[tails]
        heads, slots, self._weighed = heads[due], slots[due], best[PARENTS].copy()
        self._losses[:, heads, slots] = _UNKNOWN
        fates = (DROPPED,) if self.rules.order is not None else (REVERSED, DROPPED)
        trials = np.vstack([_trials(fate, heads, slots) for fate in fates])
        parts = [(*part, self._losses.copy(), frozen) for part in _split(best, trials)]
        self._run(parts)
        self._losses = np.minimum.reduce([part[2] for part in parts])
        self.population = [self._crossed([part[0] for part in parts])]

    def _ordered(self, order: list[int]) -> np.ndarray:
        individual = np.zeros((ROWS, self.nodes), np.int64)
        individual[ORDER] = order
        individual[PLACE], individual[REQUIRED] = (
            places_of(individual[ORDER]),
            self.candidates.required,
        )
        individual[OFFERED], individual[AWAKE] = -1, 1
        self._mark_earlier(individual)
        return individual

    def _space(self, seed: np.ndarray) -> Space:
        graph = self.candidates.table, self.candidates.slot, self._starts, self._links
        memory = np.empty(SLOTS + 1, np.int64), seed, np.zeros((WORK_ROWS, self.nodes), np.int64)
        return Space(*graph, self._cache, *self.score.bind(), self.score.occam, *memory)

    def _run(self, jobs: Iterable[tuple[Any, ...]]) -> None:
        """Run `_steps` with each of these arguments, side by side."""
        steps = [self._steps(new_seed(self.rng), *job) for job in jobs]
        small = self.nodes * self.score.seconds < 1e-4
        (Workers() if small else self.workers).drive(steps)

    def _steps(
        self,
        seed: np.ndarray,
        individual: np.ndarray,
        trials: np.ndarray,
        losses: np.ndarray = _NO_LOSSES,
        frozen: bool = False,
        donor: np.ndarray | None = None,
    ) -> Iterator[None]:
        """Climb, and then make the trials."""
        space, fixed = self._space(seed), self.rules.order is not None
        moves = 1 + int(_SECONDS_PER_STEP / (_FAMILIES_PER_MOVE * self.score.seconds))
        donor = individual if donor is None else donor
        while not fixed and individual[AWAKE].any():
            improve(space, individual, moves, _NO_TRIALS, donor, _NO_LOSSES, False)
            self.score.check()
            yield
        density = _density(individual)
        each = (
            0
            if fixed
            else self._trial_moves
            if density <= 1
            else int(2 * _MOVES_PER_TRIAL / density**3)
        )
        size = 1 + moves // _MOVES_PER_TRIAL
        for start in range(0, max(len(trials), 1), size):
            improve(space, individual, each, trials[start : start + size], donor, losses, frozen)
            self.score.check()
            yield

    def _mutate(self, share: float) -> None:
        """A member with many trials is split into copies, whose gains are then crossed."""
        if self.nodes > _WIDE_TABLE:
            self._run((member, _NO_TRIALS) for member in self.population)
        jobs = [_split(member, self._mutations(member, share)) for member in self.population]
        self._run(itertools.chain.from_iterable(jobs))
        self.population = [self._crossed([part[0] for part in parts]) for parts in jobs]

    def _mutations(self, individual: np.ndarray, share: float) -> np.ndarray:
        """Reversals of the arrows that no member has yet tried between the same two families."""
        if self.rules.order is not None:
            return _NO_TRIALS
        tails, heads, slots = self.candidates.arrows(individual[PARENTS])
        families = individual[PARENTS] * _MIX[0] + np.arange(self.nodes) * _MIX[1]
        keys = (families[heads] * _MIX[2] + families[tails]).tolist()
        untried = np.array([key not in self._tried for key in keys], bool).nonzero()[0]
        due = self.rng.permutation(untried)[
            : round(share * len(untried) / max(_density(individual), 1) ** 3)
        ]
        self._tried.update(keys[at] for at in due.tolist())
        return _trials(REVERSED, heads[due], slots[due])

    def _crossed(self, members: list[np.ndarray], chance: float = 1.0) -> np.ndarray:
        """Sort the members, and give the best each region that scores higher in another."""
        members.sort(key=_total, reverse=True)
        best = members[0]
        for donor in members[1:]:
            nodes = (best[PARENTS] != donor[PARENTS]).nonzero()[0]
            if len(nodes) and self.rng.random() < chance:
                self._run([(best, _trials(CROSSED, nodes, 0), _NO_LOSSES, False, donor)])
        return best


def _split(individual: np.ndarray, trials: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Copies to share the trials among: as many for any number of threads, so the graph is too."""
    count = _PARTS if len(trials) > 50 * _PARTS else 1
    return [(individual.copy(), trials[at::count].copy()) for at in range(count)]


def _trials(fate: int, nodes: np.ndarray, slots: np.ndarray | int) -> np.ndarray:
    trials = np.empty((len(nodes), 3), np.int64)
    trials[:, 0], trials[:, 1], trials[:, 2] = fate, nodes, slots
    return trials
