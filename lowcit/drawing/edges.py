"""A user's graph and what is known of its edges and nodes, checked and numbered."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import networkx as nx

from lowcit.data import label_key
from lowcit.support.warnings import listed

Figures = Mapping[tuple[Any, Any], float]
"""A number for each pair of a source and a target."""
Marks = Mapping[tuple[Any, Any], str]
"""For each pair of adjacent nodes, the mark at the second one's end."""
Tiers = Iterable[Iterable[Hashable]]
"""Groups of nodes, the earliest first."""

TAIL = "tail"
"""The mark of an end with no arrowhead."""
ARROW = "arrow"
"""The mark of an end with an arrowhead."""
CIRCLE = "circle"
"""The mark, in a PAG, of an end that may be either."""


class Edge(NamedTuple):
    """Two node numbers, and the mark at each end.

    A single arrowhead is at `head`. Any other edge has the smaller number first.
    """

    tail: int
    head: int
    at_tail: str = TAIL
    at_head: str = ARROW

    @property
    def directed(self) -> bool:
        return self.at_head == ARROW and self.at_tail != ARROW

    @property
    def ends(self) -> tuple[int, int]:
        return self.tail, self.head

    @property
    def marks(self) -> tuple[str, str]:
        return self.at_tail, self.at_head


def nodes_of(**graphs: nx.DiGraph) -> list[Hashable]:
    """The nodes of all the graphs, in an order that depends on their labels alone."""
    for name, graph in graphs.items():
        if not isinstance(graph, nx.DiGraph) or graph.is_multigraph():
            raise TypeError(
                f"{name} must be a networkx DiGraph, with both arcs for an undirected edge, "
                f"not a {type(graph).__name__}."
            )
    every = dict.fromkeys(node for graph in graphs.values() for node in graph)
    return sorted(every, key=label_key)


def edges_of(
    graph: nx.DiGraph, nodes: Sequence[Hashable], marks: Marks | None = None
) -> list[Edge]:
    """One edge for each pair of adjacent nodes. An end with no given mark follows the arcs."""
    given = _checked(marks, "marks", "'tail', 'arrow' or 'circle'", _is_mark)
    number = {node: index for index, node in enumerate(nodes)}
    arcs = {(number[tail], number[head]) for tail, head in graph.edges()}

    def mark_at(end: int, other_end: int) -> str:
        by_arcs = TAIL if (end, other_end) in arcs else ARROW
        return given.get((nodes[other_end], nodes[end]), by_arcs)

    def edge_from(tail: int, head: int) -> Edge:
        return Edge(tail, head, at_tail=mark_at(tail, head), at_head=mark_at(head, tail))

    edges = []
    for smaller, larger in {(min(arc), max(arc)) for arc in arcs}:
        backward = edge_from(larger, smaller)
        if smaller == larger:
            edges.append(Edge(smaller, smaller))
        elif backward.directed:
            edges.append(backward)
        else:
            edges.append(edge_from(smaller, larger))
    return sorted(edges)


def hidden_flags(hidden: Iterable[Hashable], nodes: Sequence[Hashable]) -> list[bool]:
    """Whether each node is hidden."""
    if isinstance(hidden, str) or not isinstance(hidden, Iterable):
        raise TypeError(f"hidden must be a collection of nodes, such as [{hidden!r}].")
    chosen = set(hidden)
    unknown = sorted(chosen.difference(nodes), key=label_key)
    if unknown:
        raise ValueError(f"hidden names nodes that are not in the graph: {listed(unknown)}.")
    return [node in chosen for node in nodes]


def tiers_of(tiers: Tiers | None, nodes: Sequence[Hashable]) -> dict[int, int]:
    """The tier, counted from 1, of each numbered node that has one."""
    if tiers is None:
        return {}
    number = {node: index for index, node in enumerate(nodes)}
    tier_of: dict[int, int] = {}
    for tier, members in enumerate(tiers, start=1):
        if isinstance(members, str) or not isinstance(members, Iterable):
            raise TypeError(f"Each tier must be a collection of nodes, such as [{members!r}].")
        for node in members:
            if node not in number:
                raise ValueError(f"tiers names a node that is not in the graph: {node!r}.")
            if tier_of.setdefault(number[node], tier) != tier:
                raise ValueError(f"{node!r} is in more than one tier.")
    return dict(sorted(tier_of.items()))


def strengths_of(
    strength: Figures | None, edges: Sequence[Edge], nodes: Sequence[Hashable]
) -> list[float]:
    """Each edge's strength, or NaN; an undirected edge takes the larger of its two entries."""
    known = _figures(strength, "strength", "a number, and not negative", lambda value: value >= 0)
    return [
        forward if edge.directed else _larger(forward, backward)
        for edge, (forward, backward) in zip(edges, _both_ways(known, edges, nodes), strict=True)
    ]


def edge_probabilities_of(
    probability: Figures | None, edges: Sequence[Edge], nodes: Sequence[Hashable]
) -> list[float]:
    """Each edge's probability, keyed either way, or NaN."""
    known = _probabilities(probability, "edge_probability")
    return [_larger(*entries) for entries in _both_ways(known, edges, nodes)]


def direction_probabilities_of(
    probability: Figures | None, edges: Sequence[Edge], nodes: Sequence[Hashable]
) -> list[float]:
    """The probability that each arrow points as drawn; NaN for any other edge."""
    known = _probabilities(probability, "direction_probability")
    probabilities = []
    for edge, (forward, backward) in zip(edges, _both_ways(known, edges, nodes), strict=True):
        if not edge.directed:
            probabilities.append(math.nan)
        elif math.isnan(forward):
            probabilities.append(1 - backward)
        else:
            probabilities.append(forward)
    return probabilities


def signs_of(sign: Figures | None, edges: Sequence[Edge], nodes: Sequence[Hashable]) -> list[float]:
    """Each edge's sign, keyed either way, or NaN."""
    known = _figures(sign, "sign", "1, -1 or 0", lambda value: value in (-1, 0, 1))
    return [
        backward if math.isnan(forward) else forward
        for forward, backward in _both_ways(known, edges, nodes)
    ]


def _is_mark(value: Any) -> bool:
    return isinstance(value, str) and value in (TAIL, ARROW, CIRCLE)


def _larger(*values: float) -> float:
    """The largest value that is known; NaN if none is."""
    return max((value for value in values if not math.isnan(value)), default=math.nan)


def _both_ways(
    known: Figures, edges: Sequence[Edge], nodes: Sequence[Hashable]
) -> list[tuple[float, float]]:
    """For each edge, the entries from tail to head and from head to tail, or NaN."""
    pairs = ((nodes[edge.tail], nodes[edge.head]) for edge in edges)
    return [(known.get((a, b), math.nan), known.get((b, a), math.nan)) for a, b in pairs]


def _probabilities(given: Figures | None, name: str) -> Figures:
    # A sum of shares can pass 1 by a rounding error.
    return _figures(given, name, "a number from 0 to 1", lambda value: 0 <= round(value, 9) <= 1)


def _figures(given: Any, name: str, wanted: str, is_valid: Callable[[float], bool]) -> Figures:
    """The argument called `name` as floats, each of which must be valid or NaN."""

    def is_valid_or_nan(value: Any) -> bool:
        if not isinstance(value, Real):
            raise TypeError(f"The values of {name} must be numbers, not {value!r}.")
        return math.isnan(value) or is_valid(float(value))

    checked = _checked(given, name, wanted, is_valid_or_nan)
    return {pair: float(value) for pair, value in checked.items()}


def _checked(
    given: Any, name: str, wanted: str, is_valid: Callable[[Any], bool]
) -> Mapping[tuple[Any, Any], Any]:
    """The argument called `name`, which must map pairs to values that are as `wanted` says."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a dict by (source, target), not a {type(given).__name__}.")
    for pair, value in given.items():
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError(f"The keys of {name} must be (source, target) pairs, not {pair!r}.")
        if not is_valid(value):
            raise ValueError(f"{name}[{pair!r}] must be {wanted}, but is {value!r}.")
    return given
