"""`OrderSearch`: a genetic search over orderings, whose members climb to local optima."""

from collections.abc import Iterable, Iterator, Sequence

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

K = dict(
    valley=30,
    swap=10,
    release=1000,
    near=0,
    pop=3,
    first=24,
    room=40,
    pat=1,
    kin=1,
    fresh=0,
    wake=1,
    tie=1,
    memo=1,
    drop=0,
)
_GENERATIONS = 100
_ADMITTED_AT_ONCE = 4
_FAMILIES_PER_MOVE, _MOVES_PER_TRIAL = 30, 10
"""Rough costs, for cutting the work into steps of about `_SECONDS_PER_STEP`."""
_SECONDS_PER_STEP = 0.2
_ALL_PAIRS = 40_000
"""Up to so many pairs, every outsider is tried for every family."""
_PARTS = 4
_UNKNOWN = 2**60
_NO_TRIALS, _NO_LOSSES = np.empty((0, 3), np.int64), np.empty((0, 0, 0), np.int64)
_MIX = np.array([0x1E3779B97F4A7C15, 0x3F58476D1CE4E5B9, 0x14D049BB133111EB, 0x56E8FEB86659FD93])


def _total(individual: np.ndarray) -> int:
    return int(individual[SCORE].sum())


class OrderSearch:
    """An ordering is worth the best score that each node can get from its earlier candidates.

    Parameters
    ----------
    ties : array [node, other]
        Positive, and larger for a likelier parent, where the other starts as a candidate.
    related : boolean array [node, other]
        In a wide table, the outsiders that are tried as parents.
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
        self.candidates.offer(nodes[strongest], others[strongest], K["first"])
        self._relink()
        self.population: list[np.ndarray] = []
        """The best comes first."""
        self.history: list[float] = []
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
        size = (
            1 if self.rules.order is not None else population or K["pop"] * (1 + (self.nodes <= 12))
        )
        self.population = [self._random() for _ in range(size)]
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
        """Cross, widen the candidates and mutate, until a generation brings nothing."""
        if not self.population:
            self.start(genetics.population)
        self.population.sort(key=_total, reverse=True)
        self.history, idle = [self.fitness], 0
        with progress(label="Ordering", show=self.workers.show_progress) as bar:
            self._cross(genetics.crossover)
            for _ in range(genetics.generations or _GENERATIONS):
                wider = self.widen()
                share = 1.0 if genetics.mutation is None else genetics.mutation
                self._run([(member, self._mutations(member, share)) for member in self.population])
                self._cross(genetics.crossover)
                idle = 0 if self.fitness > self.history[-1] else idle + 1
                self.history.append(self.fitness)
                bar.update()
                if idle >= K["pat"] and not (wider and self.rules.order is not None):
                    break
                if K["fresh"]:
                    self._renew()

    def refine(self, score: Score) -> None:
        """Take the best member on to another score, such as that of all the rows."""
        self.population = self.population[:1]
        self.use(score)
        while self.widen():
            self._run([(self.population[0], _NO_TRIALS)])
        self.history = [self.fitness]

    def widen(self) -> bool:
        """Admit the best graph's near relatives and the outsiders that would raise a family's score."""
        best, candidates = self.population[0], self.candidates
        tails, heads, _ = candidates.arrows(best[PARENTS])
        wider = candidates.offer(*_relatives(tails, heads, self.nodes), K["room"])
        nodes, outsiders = self._worthy_outsiders(best, tails, heads)
        wider |= candidates.offer(np.append(nodes, outsiders), np.append(outsiders, nodes))
        if wider:
            self._relink()
            for individual in self.population:
                before = individual[EARLIER].copy()
                self._mark_earlier(individual)
                individual[AWAKE] |= individual[EARLIER] != before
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
        """For each arrow, the nats lost by the best graph found without its edge, and with it reversed.

        Each arrow is held so while the rest of the graph climbs. That may turn up a better graph,
        whose changed arrows are then weighed in their turn.
        """
        self.population = self.population[:1]
        while (changed := self.population[0][PARENTS] != self._weighed).any():
            best = self.population[0]
            tails, heads, slots = self.candidates.arrows(best[PARENTS])
            changed[tails[changed[heads]]] = True
            due = changed[heads] | changed[tails]
            heads, slots = heads[due], slots[due]
            self._losses[:, heads, slots], self._weighed = _UNKNOWN, best[PARENTS].copy()
            fates = (DROPPED,) if self.rules.order is not None else (REVERSED, DROPPED)
            trials = np.vstack(
                [np.column_stack([0 * heads + fate, heads, slots]) for fate in fates]
            )
            # The parts do not depend on the number of threads, so neither does the graph.
            parts = _PARTS if len(trials) > 50 * _PARTS else 1
            self.population = [best.copy() for _ in range(parts)]
            losses = [self._losses.copy() for _ in range(parts)]
            self._run(
                zip(
                    self.population,
                    (trials[at::parts].copy() for at in range(parts)),
                    losses,
                    strict=True,
                )
            )
            self._losses = np.minimum.reduce(losses)
            self._cross(1.0)
            self.population = self.population[:1]
        tails, heads, slots = self.candidates.arrows(self.population[0][PARENTS])
        losses = self._losses[:, heads, slots]
        nats = np.where(losses == _UNKNOWN, np.inf, losses / NAT).tolist()
        return dict(
            zip(
                zip(tails.tolist(), heads.tolist(), strict=True),
                zip(*nats, strict=True),
                strict=True,
            )
        )

    def gains(self, pairs: np.ndarray) -> np.ndarray:
        """What each (node, outsider), sorted by node, would add to the best graph, in nats."""
        gains, masks = np.empty(len(pairs), np.int64), self.population[0][PARENTS]
        if not self.score.threadsafe:
            parents, nodes = self.parents, np.unique(pairs[:, 0]).tolist()
            own = [
                self.score.gains(n, parents[n], pairs[pairs[:, 0] == n, 1].tolist()) for n in nodes
            ]
            if own and None not in own:
                return np.concatenate(own)

        def run_span(span: tuple[int, int]) -> None:
            scan(self._space(self._NO_SEED), masks, pairs[slice(*span)], gains[slice(*span)])
            self.score.check()

        self.workers.map(run_span, spans(len(pairs), self.score.seconds), "Looking for lost arrows")
        return gains / NAT

    _NO_SEED = np.zeros(1, np.uint64)

    def _relink(self) -> None:
        self._owners, self._links = self.candidates.links()
        self._starts = self._owners.searchsorted(np.arange(self.nodes + 1))

    def _mark_earlier(self, individual: np.ndarray) -> None:
        earlier = individual[PLACE, self._links[:, 0]] < individual[PLACE, self._owners]
        individual[EARLIER] = 0
        np.add.at(individual[EARLIER], self._owners, self._links[:, 1] * earlier)

    def _random(self) -> np.ndarray:
        return self._ordered(
            self.rules.order or self.rules.comply(self.rng.permutation(self.nodes))
        )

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
        candidates, work = self.candidates, np.zeros((WORK_ROWS, self.nodes), np.int64)
        graph = candidates.table, candidates.slot, self._starts, self._links
        knobs = np.array(
            [K["valley"], K["swap"], K["release"], K["near"], K["wake"], K["tie"]], float
        )
        return Space(
            *graph,
            self._cache,
            *self.score.bind(),
            np.empty(SLOTS + 1, np.int64),
            seed,
            work,
            knobs,
        )

    def _run(self, jobs: Iterable[Sequence[np.ndarray]]) -> None:
        """Climb, and then make the trials, for each (individual, trials[, losses]) side by side."""
        steps = [self._steps(new_seed(self.rng), *job) for job in jobs]
        small = self.nodes * self.score.seconds < 1e-4
        (Workers() if small else self.workers).drive(steps)

    def _steps(
        self,
        seed: np.ndarray,
        individual: np.ndarray,
        trials: np.ndarray,
        losses: np.ndarray = _NO_LOSSES,
        donor: np.ndarray | None = None,
    ) -> Iterator[None]:
        space, fixed = self._space(seed), self.rules.order is not None
        moves = 1 + int(_SECONDS_PER_STEP / (_FAMILIES_PER_MOVE * self.score.seconds))
        donor = individual if donor is None else donor
        while not fixed and moves < 10 * self.nodes and individual[AWAKE].any():
            improve(space, individual, moves, _NO_TRIALS, donor, _NO_LOSSES)
            yield self.score.check()
        size = 1 + moves // _MOVES_PER_TRIAL
        for start in range(0, max(len(trials), 1), size):
            improve(
                space,
                individual,
                0 if fixed else _UNKNOWN,
                trials[start : start + size],
                donor,
                losses,
            )
            yield self.score.check()

    def _mutations(self, individual: np.ndarray, share: float) -> np.ndarray:
        """Reversals of the arrows that no member has yet tried between the same two families."""
        if self.rules.order is not None:
            return _NO_TRIALS
        masks = individual[PARENTS]
        tails, heads, slots = self.candidates.arrows(masks)
        families = (masks * _MIX[0] + self.candidates.filled * (K["memo"] == 2)) * _MIX[
            1
        ] + np.arange(self.nodes) * _MIX[2]
        keys = (families[heads] * _MIX[3] + families[tails]).tolist()
        due = [at for at, key in enumerate(keys) if key not in self._tried or not K["memo"]]
        due = self.rng.permutation(due)[: round(share * len(due))].astype(int)
        self._tried.update(keys[at] for at in due.tolist())
        trials = np.column_stack([0 * due + REVERSED, heads[due], slots[due]])
        return np.vstack([trials, trials * [0, 1, 1]]) if K["drop"] else trials

    def _cross(self, chance: float) -> None:
        """Give the best member each region of the graph that scores higher in another."""
        self.population.sort(key=_total, reverse=True)
        best = self.population[0]
        for donor in self.population[1:]:
            nodes = (best[PARENTS] != donor[PARENTS]).nonzero()[0]
            if len(nodes) and self.rng.random() < chance:
                trials = np.column_stack([0 * nodes + CROSSED, nodes, 0 * nodes])
                Workers().drive([self._steps(new_seed(self.rng), best, trials, donor=donor)])

    def _renew(self) -> None:
        """Replace each member that has come to equal a better one."""
        totals = list(map(_total, self.population))
        for at in range(1, len(totals)):
            if totals[at] in totals[:at]:
                self.population[at] = self._random()
        self._run((member, _NO_TRIALS) for member in self.population if member[AWAKE].any())

    def _worthy_outsiders(
        self, best: np.ndarray, tails: np.ndarray, heads: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each family that has changed, the few that would gain most and close no cycle."""
        changed, self._scanned = best[PARENTS] != self._scanned, best[PARENTS].copy()
        below = [1 << node for node in range(self.nodes)]
        by_place = (-best[PLACE, heads]).argsort()
        for tail, head in zip(tails[by_place].tolist(), heads[by_place].tolist(), strict=True):
            below[tail] |= below[head]
        nodes, size = changed.nonzero()[0], -(-self.nodes // 8)
        packed = b"".join(below[node].to_bytes(size, "little") for node in nodes.tolist())
        descendants = np.unpackbits(
            np.frombuffer(packed, np.uint8).reshape(-1, size), 1, self.nodes, "little"
        )
        possible = (
            self.candidates.eligible[nodes] & (self.candidates.slot[nodes] < 0) & (descendants == 0)
        )
        if self.nodes**2 > _ALL_PAIRS:
            possible &= self.related[nodes]
        places, outsiders = possible.nonzero()
        gains = self.gains(np.column_stack([nodes := nodes[places], outsiders]))
        worthy = (gains > 0).nonzero()[0]
        worthy = worthy[np.lexsort((-gains[worthy], nodes[worthy]))]
        worthy = worthy[
            np.arange(len(worthy)) - nodes[worthy].searchsorted(nodes[worthy]) < _ADMITTED_AT_ONCE
        ]
        return nodes[worthy], outsiders[worthy]


def _relatives(tails: np.ndarray, heads: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of (node, relative): children, then spouses, grandparents and grandchildren.

    Reversing an arrow makes each end adjacent to the other's parents, until the rest follows.
    """
    starts = heads.searchsorted(np.arange(nodes + 1))

    def beside_parents_of(members: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sizes = starts[members + 1] - starts[members]
        places = np.arange(sizes.sum()) + (starts[members] - sizes.cumsum() + sizes).repeat(sizes)
        return others.repeat(sizes), tails[places]

    spouses, (young, old) = beside_parents_of(heads, tails), beside_parents_of(tails, heads)
    return np.concatenate([tails, spouses[0], young, old]), np.concatenate(
        [heads, spouses[1], old, young]
    )
