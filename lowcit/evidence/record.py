"""The one record of what decided each pair of columns, and how surely."""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
from scipy.special import logit

from lowcit.data.kinds import CONSTANT
from lowcit.evidence.absences import Absences, squared_z
from lowcit.evidence.calibration import SURE, Background
from lowcit.graphs.equivalence import find_reversible
from lowcit.graphs.knowledge import Rules
from lowcit.independence.decisions import Decision, Leak, Reason, pair
from lowcit.independence.low_order import MARGINAL


@dataclass(frozen=True, repr=False)
class Evidence:
    """On numbered columns. It holds no row and no test, so it is small and it pickles."""

    labels: list[Hashable]
    lags: dict[Hashable, tuple[Hashable, int]]
    """The labels that stand for a column in an earlier row, each with that column and the lag."""
    positions: np.ndarray
    order: list[int]
    parents: list[list[int]]
    decisions: dict[tuple[int, int], Decision]
    losses: dict[tuple[int, int], tuple[float, float]] | None
    """The nats lost without each arrow, and with it reversed; None if there was no score."""
    alpha: float
    separator: np.ndarray
    p_value: np.ndarray
    """These two are as in `LowOrder`."""
    absences: Absences
    cases: float
    """The effective number of rows."""
    undersampled: set[tuple[int, int]]
    """The pairs that were separated on too few rows."""
    set_aside: dict[int, str]
    derived: dict[int, list[int]]
    rules: Rules
    experiment_of: np.ndarray
    """Columns that were set in the same rows share a number; -1 if never set."""
    leaks: tuple[Leak, ...] = ()
    """These are not among `parents`."""
    drawn: bool = False
    """Whether the user drew the graph. Its arrows are then required, and weighed all the same."""

    @cached_property
    def index(self) -> dict[Hashable, int]:
        return {label: node for node, label in enumerate(self.labels)}

    @cached_property
    def copies(self) -> Counter[int]:
        """How many exact copies each column has."""
        return Counter(sources[0] for sources in self.derived.values() if len(sources) == 1)

    @property
    def arrows(self) -> list[tuple[int, int]]:
        return [(tail, head) for head in self.order for tail in sorted(self.parents[head])]

    @property
    def measured_arrows(self) -> list[tuple[int, int]]:
        """With the leaks."""
        return self.arrows + [(leak.tail, leak.head) for leak in self.leaks]

    def is_past(self, node: int) -> bool:
        return self.labels[node] in self.lags

    def within_rows(self, graph: nx.Graph) -> nx.Graph:
        """A graph on the labels, without the lags."""
        if self.lags:
            graph = graph.copy()
            graph.remove_nodes_from(self.lags)
        return graph

    def adjacent(self, a: int, b: int) -> bool:
        return a in self.parents[b] or b in self.parents[a]

    def arrow_between(self, a: int, b: int) -> tuple[int, int]:
        """The tail and the head of an adjacent pair's arrow."""
        return (a, b) if a in self.parents[b] else (b, a)

    def by_knowledge(self, tail: int, head: int) -> bool:
        """Whether the knowledge alone directs this arrow."""
        return not self.rules.allowed[head, tail] or tail in self.rules.required[head]

    def by_experiment(self, tail: int, head: int) -> bool:
        """Whether one end was ever set without the other, which directs an arrow."""
        return bool(self.experiment_of[tail] != self.experiment_of[head])

    def reversible(self, knowledge: bool = True, experiments: bool = True) -> list[tuple[int, int]]:
        """The arrows whose direction the equivalence class leaves open."""

        def is_known(tail: int, head: int) -> bool:
            if knowledge and self.by_knowledge(tail, head):
                return True
            return experiments and self.by_experiment(tail, head)

        return find_reversible({node: sorted(self.parents[node]) for node in self.order}, is_known)

    def equivalence_class(self, knowledge: bool = True, experiments: bool = True) -> nx.DiGraph:
        """On the labels, in the order of the table's columns."""
        labels = self.labels
        graph = nx.empty_graph([labels[node] for node in self.positions.argsort()], nx.DiGraph)
        opposites = [(head, tail) for tail, head in self.reversible(knowledge, experiments)]
        arcs = self.arrows + opposites
        graph.add_edges_from((labels[tail], labels[head]) for tail, head in arcs)
        return graph

    @cached_property
    def background(self) -> Background:
        arrows = self.arrows
        return Background.of(self.absences, arrows, self._strengths(arrows), len(self.labels))

    def _strengths(self, arrows: Iterable[tuple[int, int]]) -> np.ndarray:
        """The information in each arrow's test; NaN if it had none."""
        decisions = (self.decisions.get(pair(*arrow)) for arrow in arrows)
        outcomes = (decision and decision.outcome for decision in decisions)
        return np.array([math.nan if test is None else test.strength for test in outcomes])

    @cached_property
    def chances(self) -> dict[tuple[int, int], tuple[float, float]]:
        """For each weighed arrow, what the rows alone give its edge and its direction."""
        losses = self.losses or {}
        background = self.background
        arrows = np.array(list(losses), np.int64).reshape(-1, 2)
        dropped, reversed_ = np.reshape(list(losses.values()), (-1, 2)).T
        edge = background.edge_probability(arrows, dropped)
        edge *= background.direct_chance(arrows, self._strengths(losses))
        direction = background.direction_probability(arrows, dropped, reversed_, bool(self.leaks))
        # An experiment directs an arrow by a dependence, which a background only inflates.
        tails, heads = arrows.T
        decided = self.experiment_of[tails] != self.experiment_of[heads]
        if decided.any():
            direction[decided] = background.edge_probability(arrows, reversed_)[decided]
        if self.rules.order is not None:
            direction[:] = 1.0
        both = zip(edge.tolist(), direction.tolist(), strict=True)
        return dict(zip(losses, both, strict=True))

    def is_sparse(self, a: int, b: int) -> bool:
        """Whether the independences around this pair can be taken at their word."""
        return bool(self.background.sparse_chance(np.array([a, b])) > 0.5)

    def stands_out(self, a: int, b: int, p_value: float) -> bool:
        """Whether a dependence of the two would make a direction sure even among weak ones."""
        nats = squared_z(np.array(p_value)) / 2
        return bool(self.background.diffuse_log_odds(np.array([a, b]), nats) >= logit(SURE))

    def is_clear(self, tail: int, head: int) -> bool:
        """Whether the dependence is sure, be it direct or not. It is if it was never weighed."""
        if self.losses is None or (tail, head) not in self.losses:
            return True
        dropped, _ = self.losses[tail, head]
        chance = self.background.edge_probability(np.array([tail, head]), np.array(dropped))
        return bool(chance >= SURE)

    def probabilities(self, tail: int, head: int, compelled: bool) -> tuple[float, float]:
        """The chance of the edge, and then of its direction, with the knowledge and the copies."""
        if tail in self.rules.required[head] and not self.drawn:
            return 1.0, 1.0
        if self.losses is None:
            return math.nan, math.nan
        if self.drawn and (tail, head) not in self.losses:
            return math.nan, 1.0
        if head in self.derived:
            edge = 1 / max(self.copies[tail], 1) if len(self.derived[head]) == 1 else 1.0
            direction = 0.5
        else:
            edge, direction = self.chances[tail, head]
            # The arrow is as likely to belong to any copy of either end.
            edge /= (1 + self.copies[tail]) * (1 + self.copies[head])
        if self.by_knowledge(tail, head):
            return edge, 1.0
        return edge, direction if compelled else 0.5

    @cached_property
    def absent_probability(self) -> np.ndarray:
        """[a, b]: the chance of an edge that the graph lacks; 0 where there can be none.

        It rests on the test given the parents of the later column, or else on the one that
        separated the two.
        """
        p_value = self._p_values_of_absences()
        drawn = np.zeros(p_value.shape, bool)
        drawn[self.absences.earlier, self.absences.later] = True
        drawn |= drawn.T
        chance = np.zeros_like(p_value)
        nodes = np.arange(len(p_value))
        for node, row in enumerate(p_value):
            pairs = np.column_stack([np.full_like(nodes, node), nodes])
            chance[node] = self.background.absent_probability(pairs, row, drawn[node], self.cases)
        if self.drawn:
            # No search has declined these edges, so the odds may pass even.
            chance /= 1 - chance
        odds = self.background.prior_odds
        for a, b in self.undersampled:
            # The test says nothing, so the prior stands.
            chance[a, b] = chance[b, a] = max(chance[a, b], odds / (1 + odds))
        chance[~(self.rules.allowed | self.rules.allowed.T)] = 0
        apart = [*self.set_aside, *(node for node in self.derived if not self.is_a_cause(node))]
        chance[apart] = chance[:, apart] = 0
        for tail, head in self.measured_arrows:
            chance[tail, head] = chance[head, tail] = 0
        return chance

    def _p_values_of_absences(self) -> np.ndarray:
        """[a, b]: the largest p-value among the pair's tests; 1 if it had none."""
        earlier, later, screened, _ = self.absences
        p_value = np.where(self.separator >= MARGINAL, self.p_value, np.nan)
        p_value[earlier, later] = p_value[later, earlier] = screened
        for (a, b), decision in self.decisions.items():
            if decision.outcome is not None:
                p_value[a, b] = p_value[b, a] = np.fmax(p_value[a, b], decision.outcome.p_value)
        return np.nan_to_num(p_value, nan=1.0)

    def is_a_cause(self, derived: int) -> bool:
        """Whether a derived column has a child that is not, as a total may."""
        return any(tail == derived and head not in self.derived for tail, head in self.arrows)

    def separating_sets(self) -> tuple[np.ndarray, list[tuple[int, ...]]]:
        """[a, b]: the place in a list of each absent pair's `separating_set`, or -1.

        The sets leave out the past. Tests of order 0 and 1 account for nearly all the pairs.
        """
        nodes = range(len(self.labels))
        places = np.maximum(self.separator.astype(np.int32) - MARGINAL, -1)
        sets: list[tuple[int, ...]] = [(), *((node,) for node in nodes)]
        untested = itertools.product({*self.set_aside, *self.derived}, nodes)
        for a, b in {*self.decisions, *(pair(a, b) for a, b in untested if a != b)}:
            given = self.separating_set(a, b) if places[a, b] < 0 else None
            if given is not None:
                places[a, b] = places[b, a] = len(sets)
                sets.append(given)
        for tail, head in self.measured_arrows:
            places[tail, head] = places[head, tail] = -1
        return places, [tuple(itertools.filterfalse(self.is_past, given)) for given in sets]

    def separating_set(self, a: int, b: int) -> tuple[int, ...] | None:
        """A set given which the test accepts that the two are independent, if one was found."""
        separator = int(self.separator[a, b])
        if separator >= MARGINAL:
            return () if separator == MARGINAL else (separator,)
        decision = self.decisions.get(pair(a, b))
        if decision is not None and decision.reason in (Reason.INDEPENDENT, Reason.REMOVED):
            if decision.witness is None:
                return decision.given
            *given, x, y = decision.witness
            if {x, y} == {a, b}:
                return tuple(given)
        # Nothing depends on a constant, as a derived column is once its sources are given.
        for node, other in ((a, b), (b, a)):
            if self.set_aside.get(node) == CONSTANT:
                return ()
            sources = self.derived.get(node)
            if sources and other not in sources and other not in self.set_aside:
                return tuple(sources)
        return None
