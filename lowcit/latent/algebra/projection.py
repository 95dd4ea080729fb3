"""A model's graph as its observed nodes see it, and the local constraints that can be read there.

Two observed nodes are adjacent if a path of hidden nodes leads from one to the other, or if they
are siblings: such paths lead to both from one hidden node.
"""

import itertools
import math
from collections.abc import Collection, Iterator

import networkx as nx
import numpy as np

from lowcit.graphs.separators import SINK, SOURCE, cheapest_cut
from lowcit.latent.algebra.constraint import InstrumentalInequality, RankConstraint
from lowcit.latent.algebra.node_sets import NodeSet, contains, members, set_of, union, without
from lowcit.latent.algebra.separation import CutGraph
from lowcit.latent.model import LatentModel

MIN_MARGIN = 4
"""The observed variables that a margin should have, since a Verma constraint can need four."""
MAX_MARGIN = 8
"""The most observed variables in a margin, since the search tries every way to divide them."""


class Projection:
    """Finds independences, instruments and small margins without a search over all sets."""

    def __init__(self, model: LatentModel) -> None:
        self._model = model
        self._graph = CutGraph.around(model, model.visible)
        self._visible = self._graph.margin
        self._separators = _CheapestSeparators(model)

        sources = self._graph.sources
        observed_effects = dict.fromkeys(sources, 0)
        for node in model.visible:
            for source in members(sources[node]):
                observed_effects[source] |= 1 << node
        self._siblings: dict[int, NodeSet] = {}
        self._adjacent: dict[int, NodeSet] = {}
        """For each observed node, the node itself and those that are adjacent to it."""
        for node in model.visible:
            parents = sources[node] & self._visible
            children = observed_effects[node]
            siblings = union(observed_effects, sources[node] & ~self._visible)
            self._siblings[node] = siblings
            self._adjacent[node] = parents | children | siblings | (1 << node)

    def may_be_separated(self, first: int, second: int) -> bool:
        return not contains(self._adjacent[first], second)

    def independence(self, first: int, second: int) -> RankConstraint | None:
        """The pair's independence given its separator with the fewest joint states, if any."""
        if not self.may_be_separated(first, second):
            return None
        given = self._separators.find(first, second)
        if given is None:
            return None
        labels = self._model.labels
        return RankConstraint(self._model, labels([first]), labels([second]), labels(given))

    def independences(self, attempts: int) -> Iterator[RankConstraint]:
        """The independences among so many of the nearest pairs."""
        for first, second in itertools.islice(self._non_adjacent_pairs(), attempts):
            constraint = self.independence(first, second)
            if constraint is not None:
                yield constraint

    def instruments(self, attempts: int) -> Iterator[InstrumentalInequality]:
        """Pairs that nothing separates until the arrows out of a treatment are cut."""
        nodes = self._model.nodes
        for instrument, treatment, outcome in itertools.islice(self._triples(), attempts):
            affected = self._graph.descendants(treatment) | (1 << treatment)
            if contains(affected, instrument):
                continue
            if self._separators.find(instrument, outcome) is not None:
                continue
            given = self._separators.find(
                instrument, outcome, cut=treatment, barred=list(members(affected))
            )
            if given is not None:
                yield InstrumentalInequality(
                    self._model,
                    instrument=nodes[instrument],
                    treatment=nodes[treatment],
                    outcome=nodes[outcome],
                    given=self._model.labels(given),
                )

    def margins(self, district: list[int]) -> Iterator[list[int]]:
        """Small groups of a district's observed nodes, until every two have been in one."""
        ring = self._ring(district)
        observed = set_of(ring)
        hidden = members(set_of(district) & ~self._visible)
        fewest_states = min(self._model.shape(hidden), default=1)
        grouped_with = dict.fromkeys(ring, 0)
        for gap in range(1, len(ring) // 2 + 1):
            for place, node in enumerate(ring):
                if contains(grouped_with[node], ring[(place + gap) % len(ring)]):
                    continue
                margin = self._margin(_candidates(ring, place, gap), fewest_states)
                if margin:
                    for member in members(margin & observed):
                        grouped_with[member] |= margin
                    yield list(members(margin))

    def _ring(self, district: list[int]) -> list[int]:
        """A district's observed nodes in depth-first order, so that related ones are close."""
        if len(district) == 1:
            return []
        skeleton = nx.Graph()
        for node in district:
            skeleton.add_edges_from((parent, node) for parent in self._model.parents[node])
        observed = set_of(district) & self._visible
        walk = nx.dfs_preorder_nodes(skeleton, district[0])
        return [node for node in walk if contains(observed, node)]

    def _observed_parents(self, nodes: NodeSet) -> NodeSet:
        return union(self._graph.sources, nodes) & self._visible

    def _margin(self, candidates: list[int], states: int) -> NodeSet:
        """Enough of the candidates for a rank above `states`, with the parents that they need."""
        margin = 0
        for count in range(2, len(candidates) + 1):
            group = candidates[:count]
            with_parents = set_of(group) | self._observed_parents(set_of(group))
            if with_parents.bit_count() > MAX_MARGIN:
                break
            margin = with_parents
            highest_rank = min(self._model.cells(group[::2]), self._model.cells(group[1::2]))
            if margin.bit_count() >= MIN_MARGIN and highest_rank > states:
                break
        # A parent that lies between two members is fixed given its own parents.
        below_members = set_of(
            node
            for node in members(margin)
            if self._graph.ancestors(self._graph.sources[node]) & margin
        )
        wider = margin | self._observed_parents(below_members)
        return wider if wider.bit_count() < MAX_MARGIN else margin

    def _non_adjacent_pairs(self) -> Iterator[tuple[int, int]]:
        """Pairs that are not adjacent, nearest first, and last those that nothing connects."""
        reached = dict(self._adjacent)
        frontier = dict(self._adjacent)
        while True:
            unfinished = [node for node in reached if reached[node] != self._visible]
            if not unfinished:
                return
            for node in unfinished:
                frontier[node] = union(self._adjacent, frontier[node]) & ~reached[node]
            only_unconnected_remain = not any(frontier[node] for node in unfinished)
            for node in unfinished:
                if only_unconnected_remain:
                    fresh = self._visible & ~reached[node]
                else:
                    fresh = frontier[node]
                reached[node] |= fresh
                lower_nodes = (1 << node) - 1
                yield from ((node, other) for other in members(fresh & ~lower_nodes))

    def _triples(self) -> Iterator[tuple[int, int, int]]:
        """A possible instrument, then a treatment and an outcome with a hidden common cause."""
        for outcome in self._model.visible:
            causes = without(self._graph.ancestors(1 << outcome), outcome)
            for treatment in members(self._siblings[outcome] & causes):
                for instrument in members(self._adjacent[treatment] & ~self._adjacent[outcome]):
                    yield instrument, treatment, outcome


def _candidates(ring: list[int], start: int, gap: int) -> list[int]:
    """The nodes of a ring from `start` on: first those a gap apart, then the nearest others."""
    steps = [*range(0, gap * MAX_MARGIN, gap), *range(MAX_MARGIN)]
    return list(dict.fromkeys(ring[(start + step) % len(ring)] for step in steps))


class _CheapestSeparators:
    """Finds the observed separators with the fewest joint states, as minimum cuts.

    The cut wants the nodes numbered by their places in a topological order.
    """

    def __init__(self, model: LatentModel) -> None:
        self._order = model.order
        self._place = {node: place for place, node in enumerate(model.order)}
        arrows = []
        for place, node in enumerate(model.order):
            arrows += [(self._place[parent], place) for parent in model.parents[node]]
        self._arrows = np.array(arrows, np.int64).reshape(-1, 2)
        self._cost = np.full(len(model.nodes), np.inf)
        for node in model.visible:
            # The small addition gives a cost even to a node with one state.
            self._cost[self._place[node]] = math.log(model.sizes[node] + 0.01)

    def find(
        self, first: int, second: int, cut: int | None = None, barred: Collection[int] = ()
    ) -> list[int] | None:
        """The cheapest separator with no barred node, ignoring the arrows out of `cut`."""
        roles = np.zeros(len(self._cost), np.int8)
        roles[self._place[first]] = SOURCE
        roles[self._place[second]] = SINK
        cost = self._cost.copy()
        cost[[self._place[node] for node in (first, second, *barred)]] = np.inf
        arrows = self._arrows
        if cut is not None:
            tails, _ = arrows.T
            arrows = arrows[tails != self._place[cut]]
        places = cheapest_cut(arrows, roles, cost)
        if places is None:
            return None
        return sorted(self._order[place] for place in places)
