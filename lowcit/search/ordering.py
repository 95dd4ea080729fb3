"""`OrderSearch`: a genetic search over orderings, whose members climb to local optima.

`evolve` and `polish` find the best graph, and `weigh` what it would lose without each arrow. The
members are individuals, as `_layout.py` describes them.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from lowcit.graphs.dags import arrows_of, places_of
from lowcit.graphs.knowledge import Rules
from lowcit.graphs.orderings import Genetics
from lowcit.scores.calls import NAT
from lowcit.scores.protocol import Score
from lowcit.search._layout import (
    AWAKE,
    BANNED,
    DROPPED,
    OFFERED,
    ORDER,
    PARENTS,
    PLACE,
    REVERSED,
    SLOTS,
    STALE,
)
from lowcit.search._parent_kernels import scan
from lowcit.search.breeding import anneal, cross_orderings, find_disputed, reverse_arrows
from lowcit.search.candidates import Candidates, most_helpful
from lowcit.search.climbing import (
    Climber,
    count_arrows,
    share_out,
    sort_best_first,
    total_score,
    trials_of,
)
from lowcit.support.progress import progress
from lowcit.support.switches import Switch
from lowcit.support.workers import Workers, spans

LOST_PAIRS = Switch(
    "lost pairs", "A pair that the prior graph lacks becomes a candidate if it may raise the score."
)

_POPULATION = 3
"""The usual number of members. Few are needed, since each is a local optimum."""
_SMALL_TABLE = 12
"""Up to so many columns have few families to score, and get twice the population."""
_WIDE_TABLE = 150
"""Beyond so many columns, two members hold as many rival regions as are worth their time, and not
every related column is scored as a parent."""
_GENERATIONS = 100
"""The most generations, unless the user says otherwise. An idle one usually ends the search."""
_FIRST_SLOTS = 24
"""The prior graph fills at most so many of a node's slots, which leaves room for its relatives."""
_GAIN_PER_ARROW = 0.01
"""A generation that gains fewer nats than this for each arrow is idle, however large the graph."""
_PATIENCE = 8
"""For every so many generations that a search has lasted, it may be idle for one more."""
_POLISHINGS = 3
"""The most rounds of polishing. A last round only weighs what they changed."""
_WEIGHING_SHARE = 0.3
"""Weighing gets at least this share of a search's budget, even if the search used it up."""
_MENDING_SHARE = 0.05
"""The climb after a change of score or of rules gets at least this share of the budget."""
_DOUBT = 4 * NAT
"""An arrow is in doubt if a rival without it loses less score than this."""
_UNKNOWN_LOSS = 2**60
"""Stands for the loss of an arrow that no rival has lacked. It exceeds every true loss."""
_NO_MASK = -1
"""Differs from every mask of parents, and so marks a node as not yet scanned or weighed."""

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
        self.rules = rules
        self.rng = rng
        self.nodes = len(active)
        self.related = related
        self.workers = workers if score.threadsafe else Workers(1, workers.show_progress)
        self.candidates = _first_candidates(associations, rules, active)
        self.population: list[np.ndarray] = []
        """The best member comes first."""
        self.history: list[float] = []
        """The best fitness before the first generation, and after each."""
        self.cut_short = False
        """Whether the budget ended the search while it was still gaining."""
        self._weighs_slowly = False
        """Whether a round of weighing took so much that all the rounds would pass their share."""
        self._expected_arrows = 0
        """The size of graph that the score was last told to expect."""
        self._climber = Climber(
            self.candidates, fixed=rules.order is not None, rng=rng, workers=self.workers
        )
        self.use(score)
        self._climber.allow(1)

    @property
    def score(self) -> Score:
        return self._climber.score

    @property
    def order(self) -> list[int]:
        return self._best[ORDER].tolist()

    @property
    def parents(self) -> list[list[int]]:
        parents: list[list[int]] = [[] for _ in range(self.nodes)]
        tails, heads, _ = self.candidates.arrows(self._best[PARENTS])
        for tail, head in zip(tails.tolist(), heads.tolist(), strict=True):
            parents[head].append(tail)
        return parents

    @property
    def fitness(self) -> float:
        """The best graph's score, in nats."""
        return total_score(self._best) / NAT

    @property
    def _best(self) -> np.ndarray:
        return self.population[0]

    @property
    def _is_weighed(self) -> bool:
        return bool((self._best[PARENTS] == self._weighed).all())

    def use(self, score: Score) -> None:
        """Go on under another score, such as that of a table with other filled cells."""
        self._change_score(score)
        self._weighed = np.full(self.nodes, _NO_MASK)
        """[node]: its parents when its arrows were last weighed."""
        self._losses = np.full((REVERSED + 1, self.nodes, SLOTS), _UNKNOWN_LOSS)
        """[DROPPED or REVERSED, head, slot]"""
        for individual in self.population:
            individual[AWAKE] = 1
        self._mend()

    def start(self, population: int | None = None) -> None:
        """Climb from random orderings, or take the given one."""
        if self.rules.order:
            orders = [self.rules.order]
        else:
            count = population or _usual_population(self.nodes)
            orders = [self.rules.comply(self.rng.permutation(self.nodes)) for _ in range(count)]
        self.population = [self._climber.new_individual(order) for order in orders]
        self._mend()

    def start_from(self, order: list[int], parents: list[list[int]], around: Sequence[int]) -> None:
        """Take a graph with its ordering, and search again from a few of its nodes outwards."""
        tails, heads = np.array(arrows_of(parents), np.int64).reshape(-1, 2).T
        if self.candidates.offer(np.append(heads, tails), np.append(tails, heads)):
            self._climber.relink()
        individual = self._climber.new_individual(order)
        slots = self.candidates.slot[heads, tails].astype(int)
        is_seated = slots >= 0
        np.add.at(individual[PARENTS], heads[is_seated], 1 << slots[is_seated])
        settled = np.ones(self.nodes, bool)
        settled[list(around)] = False
        individual[OFFERED, settled] = 2**SLOTS - 1  # so that no candidate counts as new
        individual[AWAKE, settled] = 0
        self.population = [individual]
        self._mend()

    def evolve(self, genetics: Genetics) -> None:
        """Breed until a generation is idle, or several while the members still disagree."""
        if not self.population:
            self.start(genetics.population)
        self.history = [self.fitness]
        idle_generations = 0
        with progress(label="Ordering", show=self.workers.show_progress) as bar:
            self._climber.graft(self.population, genetics.crossover)
            for _ in range(genetics.generations or _GENERATIONS):
                is_disputed = self._breed(genetics)
                gain = self.fitness - self.history[-1]
                self.history.append(self.fitness)
                bar.update()
                if gain > _GAIN_PER_ARROW * count_arrows(self._best):
                    idle_generations = 0
                else:
                    idle_generations += 1
                patience = 1 + len(self.history) // _PATIENCE if is_disputed else 0
                if idle_generations > patience or self._climber.is_spent:
                    break
        self.cut_short = self._climber.is_spent and idle_generations == 0

    def on_more_rows(self, score: Score) -> None:
        """Go from the score of a sample to that of more rows, where each family costs far more.

        The graph is searched and weighed again only where the sample left doubt, or is overruled.
        """
        self.polish()
        self.weigh()
        self._change_score(score)
        self._mend()
        _, heads, slots = self.candidates.arrows(self._best[PARENTS])
        losses = self._losses[:, heads, slots]
        is_doubtful = ((losses > 0) & (losses < _DOUBT)).any(axis=0)
        self._weighed[heads[is_doubtful]] = _NO_MASK
        self.history = [self.fitness]

    def widen(self, scanning: bool = True) -> bool:
        """Admit relatives and, if `scanning`, others that would help a family that has changed.

        Returns whether any was admitted.
        """
        if not LOST_PAIRS.is_on():
            return False
        helpful = self._find_helpful() if scanning else _NO_PAIRS
        masks = np.array([individual[PARENTS] for individual in self.population])
        filled_before = self.candidates.filled.copy()
        replaced = self.candidates.renew(masks, helpful, self.rng)
        if replaced is None:
            return False
        self._climber.relink()
        self._weighed[(self._weighed & replaced) != 0] = _NO_MASK
        has_newcomer = (self.candidates.filled > filled_before) | (replaced != 0)
        for individual in self.population:
            individual[OFFERED] &= ~replaced
            individual[BANNED] &= ~replaced
            if scanning:
                individual[AWAKE] |= has_newcomer
        return True

    def forbid(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Rule out these pairs both ways, and search again around them."""
        best = self._best
        self.population = [best]
        for a, b in pairs:
            for node, other in ((a, b), (b, a)):
                self.candidates.eligible[node, other] = False
                slot = int(self.candidates.slot[node, other])
                if slot >= 0:
                    best[BANNED, node] |= 1 << slot
                best[AWAKE, node] = 1
        self._mend()

    def polish(self) -> None:
        """Make the trials of `weigh`, and move on to any better graph that they turn up.

        Its changed arrows are then tried in their turn. In a dense graph that is nearly all of
        them, so there the search moves on only once.
        """
        del self.population[1:]
        climber = self._climber
        if climber.is_spent:
            return
        climber.allow(_WEIGHING_SHARE)
        most_effort = _WEIGHING_SHARE * climber.budget / (_POLISHINGS + 1)
        for _ in range(_POLISHINGS):
            if self._is_weighed or self._weighs_slowly or climber.is_spent:
                break
            if self.widen(scanning=False):
                climber.climb(self.population)
            effort_before = climber.effort
            self._weigh_changed(frozen=False)
            self._weighs_slowly = effort_before - climber.effort > most_effort

    def weigh(self) -> dict[tuple[int, int], tuple[float, float]]:
        """For each arrow, the nats that the best graph loses without it, and with it reversed.

        Each arrow is held so while the rest of the graph climbs. The graph stays as it is.
        """
        if not self._is_weighed:
            self._climber.allow(_WEIGHING_SHARE)
            self._weigh_changed(frozen=True)
        tails, heads, slots = self.candidates.arrows(self._best[PARENTS])
        losses = self._losses[:, heads, slots]
        if self.cut_short:  # a far better graph may lack any of them
            losses = np.minimum(losses, _DOUBT)
        nats = np.where(losses == _UNKNOWN_LOSS, np.inf, losses / NAT).T.tolist()
        arrows = zip(tails.tolist(), heads.tolist(), strict=True)
        return dict(zip(arrows, map(tuple, nats), strict=True))

    def gains(self, pairs: np.ndarray) -> np.ndarray:
        """What each (node, non-parent), sorted by node, would add to the best graph, in nats."""
        nodes, others = np.ascontiguousarray(pairs.T)
        if not self.score.threadsafe:
            answered = self._ask_for_gains(nodes, others)
            if answered is not None:
                return answered
        gains = np.empty(len(pairs), np.int64)
        masks = self._best[PARENTS]

        def run_span(span: tuple[int, int]) -> None:
            part = slice(*span)
            scan(self._climber.space, masks, nodes[part], others[part], gains[part])
            self.score.check()

        self.workers.map(run_span, spans(len(pairs), self.score.seconds), "Looking for lost arrows")
        return gains / NAT

    def _ask_for_gains(self, nodes: np.ndarray, others: np.ndarray) -> np.ndarray | None:
        """The gains by the score's own method for them, or None if it has none."""
        parents = self.parents
        gains: list[float] = []
        for node in np.unique(nodes).tolist():
            of_node = self.score.gains(node, parents[node], others[nodes == node].tolist())
            if of_node is None:
                return None
            gains += of_node
        return np.array(gains)

    def _change_score(self, score: Score) -> None:
        """Take this score, and forget which parents were chosen, scanned and reversed so far."""
        self._climber.use(score.expecting(self._expected_arrows))
        self._scanned = np.full(self.nodes, _NO_MASK)
        """[node]: its parents when its non-candidates were last tried."""
        self._tried_reversals: set[int] = set()
        for individual in self.population:
            individual[OFFERED] = STALE

    def _mend(self) -> None:
        """Let the members climb after a change, even if the budget is spent."""
        self._climber.allow(_MENDING_SHARE)
        self._climber.climb(self.population)
        sort_best_first(self.population)

    def _find_helpful(self) -> np.ndarray:
        """The (node, non-candidate) that would help the families changed since the last scan."""
        masks = self._best[PARENTS]
        nodes = (masks != self._scanned).nonzero()[0]
        if not len(nodes):
            return _NO_PAIRS
        self._scanned = masks.copy()
        possible = self.candidates.non_candidates(masks, self._best[PLACE], nodes)
        related = self.related[nodes]
        if self.nodes > _WIDE_TABLE:
            # A parent that was missed often has a stand-in nearby.
            related |= self.candidates.of_neighbours(masks)[nodes]
            parents = self.parents
            families = [[*parents[node], node] for node in nodes.tolist()]
            self.score.narrow(related, families, self.workers)
        rows, others = (possible & related).nonzero()
        if not len(others):
            return _NO_PAIRS
        pairs = np.column_stack([nodes[rows], others])
        return most_helpful(pairs, self.gains(pairs))

    def _breed(self, genetics: Genetics) -> bool:
        """Run one generation, and say whether the members disagreed before they were crossed."""
        climber = self._climber
        members = self.population
        if climber.is_spent:
            return False
        arrows = count_arrows(self._best)
        if self.score.expecting(arrows) is not self.score:
            self._expected_arrows = arrows
            self.use(self.score)
        if self.widen():
            climber.climb(members)
            sort_best_first(members)
        if climber.fixed:
            return False
        mutation = 1.0 if genetics.mutation is None else genetics.mutation
        anneal(climber, members, mutation)
        reverse_arrows(climber, members, self._tried_reversals, mutation)
        climber.graft(members, genetics.crossover)
        disputed = find_disputed(climber, members)
        cross_orderings(climber, members, disputed, genetics.crossover)
        # Members that tie are equivalent graphs, of which one is enough.
        members[:] = [next(tied) for _, tied in itertools.groupby(members, total_score)]
        return len(disputed) > 0

    def _weigh_changed(self, frozen: bool) -> None:
        """Make trials of the arrows that touch a changed family. If `frozen`, keep no rival."""
        best = self._best
        best[AWAKE] = 0  # or a climb that was cut short would go on, to arrows with no trial
        tails, heads, slots = self.candidates.arrows(best[PARENTS])
        is_changed = best[PARENTS] != self._weighed
        is_changed[tails[is_changed[heads]]] = True  # the parents in a changed family count too
        due = is_changed[heads] | is_changed[tails]
        heads, slots = heads[due], slots[due]
        self._weighed = best[PARENTS].copy()
        self._losses[:, heads, slots] = _UNKNOWN_LOSS
        kinds = (DROPPED,) if self._climber.fixed else (DROPPED, REVERSED)
        trials = np.vstack([trials_of(kind, heads, slots) for kind in kinds])
        jobs = [
            job._replace(losses=self._losses.copy(), frozen=frozen)
            for job in share_out(best, trials)
        ]
        self._climber.run(jobs)
        self._losses = np.minimum.reduce([job.losses for job in jobs])
        self.population = [self._climber.graft([job.individual for job in jobs])]


def _first_candidates(associations: np.ndarray, rules: Rules, active: np.ndarray) -> Candidates:
    """Each node's strongest associations, among the parents that the rules allow."""
    eligible = rules.allowed.T & active & active[:, None]
    if rules.order is not None:
        place = places_of(rules.order)
        eligible &= place[:, None] > place
    candidates = Candidates(eligible, rules)
    nodes, others = (associations > 0).nonzero()
    strongest = (-associations[nodes, others]).argsort(kind="stable")
    candidates.offer(nodes[strongest], others[strongest], room=_FIRST_SLOTS)
    return candidates


def _usual_population(nodes: int) -> int:
    if nodes <= _SMALL_TABLE:
        return 2 * _POPULATION
    if nodes > _WIDE_TABLE:
        return _POPULATION - 1
    return _POPULATION
