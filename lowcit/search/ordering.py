"""`OrderSearch`: a genetic search over orderings, whose members climb to local optima."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from lowcit.graphs.dags import arrows_of, places_of
from lowcit.graphs.knowledge import Rules
from lowcit.graphs.orderings import Genetics
from lowcit.scores.calls import NAT
from lowcit.scores.protocol import Score
from lowcit.search._kernels import (
    AWAKE,
    BANNED,
    DROPPED,
    OFFERED,
    ORDER,
    PARENTS,
    PLACE,
    REVERSED,
)
from lowcit.search._parent_kernels import SLOTS, scan
from lowcit.search.breeding import anneal, cross_orderings, find_disputed, reverse_arrows
from lowcit.search.candidates import Candidates, most_helpful
from lowcit.search.climbing import Climber, count_arrows, split, total_of, trials_of
from lowcit.support.progress import progress
from lowcit.support.workers import Workers, spans

_POPULATION, _GENERATIONS = 3, 100
_SMALL_TABLE = 12
"""Up to so many columns have few families to score, and get twice the population."""
_WIDE_TABLE = 150
"""Beyond so many columns, two members hold as many rival regions as are worth their time."""
_FIRST_SLOTS = 24
_GAIN_PER_ARROW = 0.01
"""In nats. A generation that gains less is idle, however large the graph."""
_PATIENCE = 8
"""A search that has gained for so many generations may be idle for one more."""
_WEIGHINGS = 4
_WEIGHING_SHARE, _MENDING_SHARE = 0.3, 0.05
"""Of a search's budget, for what follows a search that has used it up."""
_DOUBT, _UNKNOWN = 4 * NAT, 2**60
_NO_PAIRS = np.empty((0, 2), np.int64)


class OrderSearch:
    """An ordering is worth the best score that each node can get from its earlier candidates.

    Parameters
    ----------
    associations : array [node, other]
        Positive, and larger for a likelier parent, where the other starts as a candidate.
    related : boolean array [node, other]
        The non-candidates that are tried as parents.
    """

    def __init__(
        self,
        score: Score,
        associations: np.ndarray,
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
        nodes, others = (associations > 0).nonzero()
        strongest = (-associations[nodes, others]).argsort(kind="stable")
        self.candidates.offer(nodes[strongest], others[strongest], _FIRST_SLOTS)
        self._climber = Climber(self.candidates, rules.order is not None, rng, self.workers)
        self.population: list[np.ndarray] = []
        """The best comes first."""
        self.history: list[float] = []
        self.cut_short = False
        """Whether the budget ended the search while it was still gaining."""
        self._arrows = 0
        """The size of graph that the score was last told to expect."""
        self.use(score)
        self._climber.allow(1)

    @property
    def score(self) -> Score:
        return self._climber.score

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
        return total_of(self.population[0]) / NAT

    def use(self, score: Score) -> None:
        """Go on under another score, such as that of a table with other filled cells."""
        self._climber.use(score.expecting(self._arrows))
        self._scanned = np.full(self.nodes, -1)
        self._weighed = np.full(self.nodes, -1)
        self._losses = np.full((2, self.nodes, SLOTS), _UNKNOWN)
        self._tried: set[int] = set()
        for individual in self.population:
            individual[OFFERED], individual[AWAKE] = -1, 1
        self._mend()

    def start(self, population: int | None = None) -> None:
        """Climb from random orderings, or take the given one."""
        usual = 2 if self.nodes > _WIDE_TABLE else _POPULATION * (1 + (self.nodes <= _SMALL_TABLE))
        shuffled = (self.rng.permutation(self.nodes) for _ in range(population or usual))
        orders = [self.rules.order] if self.rules.order else map(self.rules.comply, shuffled)
        self.population = list(map(self._climber.new_individual, orders))
        self._mend()

    def start_from(self, order: list[int], parents: list[list[int]], around: Sequence[int]) -> None:
        """Take a graph with its ordering, and search again from a few of its nodes outwards."""
        tails, heads = np.array(arrows_of(parents), np.int64).reshape(-1, 2).T
        if self.candidates.offer(np.append(heads, tails), np.append(tails, heads)):
            self._climber.relink()
        individual = self._climber.new_individual(order)
        slots = self.candidates.slot[heads, tails].astype(int)
        np.add.at(individual[PARENTS], heads[slots >= 0], 1 << slots[slots >= 0])
        settled = np.ones(self.nodes, bool)
        settled[list(around)] = False
        individual[OFFERED, settled], individual[AWAKE, settled] = 2**SLOTS - 1, 0
        self.population = [individual]
        self._mend()

    def evolve(self, genetics: Genetics) -> None:
        """Breed until a generation is idle, or several while the members still disagree."""
        if not self.population:
            self.start(genetics.population)
        self.history, idle = [self.fitness], 0
        with progress(label="Ordering", show=self.workers.show_progress) as bar:
            self._climber.graft(self.population, genetics.crossover)
            for _ in range(genetics.generations or _GENERATIONS):
                disputed = self._breed(genetics)
                gain = self.fitness - self.history[-1]
                self.history.append(self.fitness)
                bar.update()
                idle = 0 if gain > _GAIN_PER_ARROW * count_arrows(self.population[0]) else idle + 1
                if (
                    idle > disputed * (1 + len(self.history) // _PATIENCE)
                    or self._climber.effort <= 0
                ):
                    break
        self.cut_short = self._climber.effort <= 0 and not idle

    def refine(self, score: Score) -> None:
        """Go from the score of a sample to that of more rows, where each family costs far more.

        The graph is searched and weighed again only where the sample left doubt, or is overruled.
        """
        self.weigh()
        best, losses, weighed = self.population[0], self._losses, self._weighed
        self.population = []
        self.use(score)
        self.population, best[OFFERED] = [best], -1
        self._mend()
        _, heads, slots = self.candidates.arrows(best[PARENTS])
        doubtful = (losses[:, heads, slots] > 0) & (losses[:, heads, slots] < _DOUBT)
        weighed[heads[doubtful.any(axis=0)]] = -1
        self._losses, self._weighed, self.history = losses, weighed, [self.fitness]

    def widen(self, scanning: bool = True) -> bool:
        """Admit relatives and, if `scanning`, others that would help a family that has changed."""
        best, candidates, helpful = self.population[0], self.candidates, _NO_PAIRS
        if scanning and len(nodes := (best[PARENTS] != self._scanned).nonzero()[0]):
            self._scanned = best[PARENTS].copy()
            possible = candidates.non_candidates(best[PARENTS], best[PLACE], nodes)
            related = self.related[nodes]
            if self.nodes > _WIDE_TABLE:  # a parent that was missed often has a stand-in nearby
                related |= candidates.of_neighbours(best[PARENTS])[nodes]
                parents = self.parents
                self.score.narrow(related, [[*parents[n], n] for n in nodes.tolist()], self.workers)
            places, others = (possible & related).nonzero()
            if len(others):
                pairs = np.column_stack([nodes[places], others])
                helpful = most_helpful(pairs, self.gains(pairs))
        masks = np.array([individual[PARENTS] for individual in self.population])
        filled = candidates.filled.copy()
        if (replaced := candidates.renew(masks, helpful, self.rng)) is None:
            return False
        self._climber.relink()
        woken = scanning & ((candidates.filled > filled) | (replaced != 0))
        self._weighed[self._weighed & replaced != 0] = -1
        for individual in self.population:
            individual[OFFERED] &= ~replaced
            individual[BANNED] &= ~replaced
            individual[AWAKE] |= woken
        return True

    def forbid(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Rule out these pairs both ways, and search again around them."""
        self.population, best = self.population[:1], self.population[0]
        for a, b in pairs:
            for node, other in ((a, b), (b, a)):
                self.candidates.eligible[node, other] = False
                if (slot := int(self.candidates.slot[node, other])) >= 0:
                    best[BANNED, node] |= 1 << slot
                best[AWAKE, node] = 1
        self._mend()

    def weigh(self) -> dict[tuple[int, int], tuple[float, float]]:
        """For each arrow, the nats that the best graph loses without it, and with it reversed.

        Each arrow is held so while the rest of the graph climbs. That may turn up a better graph,
        whose changed arrows are then weighed in their turn.
        """
        del self.population[1:]
        spent = self._climber.effort <= 0
        self._climber.allow(_WEIGHING_SHARE)
        for left in reversed(range(1 if spent else _WEIGHINGS)):
            if (self.population[0][PARENTS] == self._weighed).all():
                break
            if not spent and self.widen(scanning=False):
                self._climber.climb(self.population)
            self._weigh_changed(frozen=not left or self._climber.effort <= 0)
        tails, heads, slots = self.candidates.arrows(self.population[0][PARENTS])
        losses = self._losses[:, heads, slots]
        if self.cut_short:  # a far better graph may lack any of them
            losses = np.minimum(losses, _DOUBT)
        nats = np.where(losses == _UNKNOWN, np.inf, losses / NAT).T.tolist()
        arrows = zip(tails.tolist(), heads.tolist(), strict=True)
        return dict(zip(arrows, map(tuple, nats), strict=True))

    def gains(self, pairs: np.ndarray) -> np.ndarray:
        """What each (node, non-parent), sorted by node, would add to the best graph, in nats."""
        gains, masks = np.empty(len(pairs), np.int64), self.population[0][PARENTS]
        if not self.score.threadsafe:
            parents, nodes = self.parents, np.unique(pairs[:, 0]).tolist()
            by_node = [
                self.score.gains(n, parents[n], pairs[pairs[:, 0] == n, 1].tolist()) for n in nodes
            ]
            if by_node and None not in by_node:
                return np.concatenate([gains or [] for gains in by_node])

        def run_span(span: tuple[int, int]) -> None:
            scan(self._climber.space, masks, pairs[slice(*span)], gains[slice(*span)])
            self.score.check()

        self.workers.map(run_span, spans(len(pairs), self.score.seconds), "Looking for lost arrows")
        return gains / NAT

    def _mend(self) -> None:
        self._climber.allow(_MENDING_SHARE)
        self._climber.climb(self.population)
        self.population.sort(key=total_of, reverse=True)

    def _breed(self, genetics: Genetics) -> bool:
        """One generation; whether the members disagreed before they were crossed."""
        climber, members = self._climber, self.population
        if climber.effort <= 0:
            return False
        if self.score.expecting(arrows := count_arrows(members[0])) is not self.score:
            self._arrows = arrows
            self.use(self.score)
        if self.widen():
            climber.climb(members)
            members.sort(key=total_of, reverse=True)
        if climber.fixed:
            return False
        share = 1.0 if genetics.mutation is None else genetics.mutation
        anneal(climber, members, find_disputed(climber, members), share)
        reverse_arrows(climber, members, self._tried, share)
        climber.graft(members, genetics.crossover)
        cross_orderings(
            climber, members, disputed := find_disputed(climber, members), genetics.crossover
        )
        # Members that tie are equivalent graphs, of which one is enough.
        members[:] = [next(tied) for _, tied in itertools.groupby(members, total_of)]
        return len(disputed) > 0

    def _weigh_changed(self, frozen: bool) -> None:
        best = self.population[0]
        best[AWAKE] = 0  # or a climb that was cut short would go on, to arrows with no trial
        tails, heads, slots = self.candidates.arrows(best[PARENTS])
        changed = best[PARENTS] != self._weighed
        changed[tails[changed[heads]]] = True
        due = changed[heads] | changed[tails]
        heads, slots, self._weighed = heads[due], slots[due], best[PARENTS].copy()
        self._losses[:, heads, slots] = _UNKNOWN
        fates = (DROPPED,) if self._climber.fixed else (DROPPED, REVERSED)
        trials = np.vstack([trials_of(fate, heads, slots) for fate in fates])
        jobs = [
            job._replace(losses=self._losses.copy(), frozen=frozen) for job in split(best, trials)
        ]
        self._climber.run(jobs)
        self._losses = np.minimum.reduce([job.losses for job in jobs])
        self.population = [self._climber.graft([job.individual for job in jobs])]
