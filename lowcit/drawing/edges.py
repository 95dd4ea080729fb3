"""A user's graph and what is known of its edges and nodes, checked and numbered."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import networkx as nx

from lowcit.data import label_key
from lowcit.support.warnings import listed

Figures = Mapping[tuple[Any, Any], float]
Marks = Mapping[tuple[Any, Any], str]
Tiers = Iterable[Iterable[Hashable]]
TAIL, ARROW, CIRCLE = "tail", "arrow", "circle"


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
        return self.at_head == ARROW != self.at_tail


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

    def mark(start: int, end: int) -> str:
        return given.get((nodes[start], nodes[end]), TAIL if (end, start) in arcs else ARROW)

    edges = []
    for a, b in {(min(arc), max(arc)) for arc in arcs}:
        backward = Edge(b, a, mark(a, b), mark(b, a))
        forward = Edge(a, b, mark(b, a), mark(a, b))
        edges.append(Edge(a, a) if a == b else backward if backward.directed else forward)
    return sorted(edges)


def hidden_flags(hidden: Iterable[Hashable], nodes: Sequence[Hashable]) -> list[bool]:
    if isinstance(hidden, str) or not isinstance(hidden, Iterable):
        raise TypeError(f"hidden must be a collection of nodes, such as [{hidden!r}].")
    chosen = set(hidden)
    if unknown := sorted(chosen.difference(nodes), key=label_key):
        raise ValueError(f"hidden names nodes that are not in the graph: {listed(unknown)}.")
    return [node in chosen for node in nodes]


def tiers_of(tiers: Tiers | None, nodes: Sequence[Hashable]) -> dict[int, int]:
    """The tier, counted from 1, of each numbered node that has one."""
    number = {node: index for index, node in enumerate(nodes)}
    tier_of: dict[int, int] = {}
    for tier, members in enumerate(() if tiers is None else tiers, start=1):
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
    return [
        math.nan if not edge.directed else 1 - backward if math.isnan(forward) else forward
        for edge, (forward, backward) in zip(edges, _both_ways(known, edges, nodes), strict=True)
    ]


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
    return max((value for value in values if not math.isnan(value)), default=math.nan)


def _both_ways(
    known: Figures, edges: Sequence[Edge], nodes: Sequence[Hashable]
) -> list[tuple[float, float]]:
    pairs = ((nodes[edge.tail], nodes[edge.head]) for edge in edges)
    return [(known.get((a, b), math.nan), known.get((b, a), math.nan)) for a, b in pairs]


def _probabilities(given: Figures | None, name: str) -> Figures:
    # A sum of shares can pass 1 by a rounding error.
    return _figures(given, name, "a number from 0 to 1", lambda value: 0 <= round(value, 9) <= 1)


def _figures(given: Any, name: str, wanted: str, is_valid: Callable[[float], bool]) -> Figures:
    def is_valid_or_nan(value: Any) -> bool:
        if not isinstance(value, Real):
            raise TypeError(f"The values of {name} must be numbers, not {value!r}.")
        return math.isnan(value) or is_valid(float(value))

    checked = _checked(given, name, wanted, is_valid_or_nan)
    return {pair: float(value) for pair, value in checked.items()}


def _checked(
    given: Any, name: str, wanted: str, is_valid: Callable[[Any], bool]
) -> Mapping[tuple[Any, Any], Any]:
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
