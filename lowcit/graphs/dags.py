"""Reading a user's graph, and putting nodes in order."""

import heapq
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import networkx as nx
import numpy as np

from lowcit.support.hosts import adapter, host_of


def read_graph(graph: Any, name: str = "graph") -> nx.DiGraph:
    """A networkx, pgmpy or causal-learn graph as a DiGraph; an undirected edge is both arcs."""
    if host := host_of(graph):
        return adapter(host, "graphs").to_networkx(graph)
    if isinstance(graph, nx.DiGraph):
        return graph
    raise TypeError(
        f"{name} must be a directed graph of networkx, pgmpy or causal-learn, "
        f"not {type(graph).__name__}."
    )


def read_graph_on(graph: Any, labels: Sequence[Hashable], name: str) -> nx.DiGraph:
    """As `read_graph`, with a host's names for these columns turned back into labels."""
    plain = read_graph(graph, name)
    if host_of(graph) != "causallearn":
        return plain
    names = adapter("causallearn", "graphs").node_names(labels)
    label_of = {str(label): label for label in labels}
    if set(plain).isdisjoint([*names, *label_of]):  # the host was not told the names
        names = [f"X{position + 1}" for position in range(len(labels))]
    label_of.update(zip(names, labels, strict=True))
    return nx.relabel_nodes(plain, label_of)


def find_cycle_text(graph: nx.DiGraph) -> str | None:
    """A directed cycle, written out, or None if the graph has none."""
    if nx.is_directed_acyclic_graph(graph):
        return None
    cycle: list[Hashable] = [arrow[0] for arrow in nx.find_cycle(graph)]
    return " -> ".join(map(repr, [*cycle, cycle[0]]))


def arrows_of(parents: Iterable[Iterable[int]]) -> list[tuple[int, int]]:
    """The (tail, head) pairs of a graph given as each numbered node's parents."""
    return [(parent, node) for node, family in enumerate(parents) for parent in family]


def pairs_in(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `matrix.nonzero()`, which is far slower on two axes than on one."""
    return np.divmod(np.flatnonzero(matrix), matrix.shape[1])


def components_of(nodes: int, edges: Iterable[Sequence[int]]) -> list[int]:
    """For each node, one of its component. On a small graph scipy's checks take far longer."""
    roots = list(range(nodes))

    def root_of(node: int) -> int:
        while roots[node] != node:
            roots[node] = roots[roots[node]]  # halve the path for later searches
            node = roots[node]
        return node

    for a, b in edges:
        roots[root_of(a)] = root_of(b)
    return list(map(root_of, range(nodes)))


def places_of(order: Sequence[int] | np.ndarray) -> np.ndarray:
    """For each node, its place in the ordering."""
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order))
    return places


def nearest_order(order: Sequence[int], arrows: Iterable[Sequence[int]]) -> list[int] | None:
    """The topological order that keeps closest to `order`, or None if the arrows form a cycle."""
    place_of = {node: place for place, node in enumerate(order)}
    # Kahn's method, on places: of the nodes whose parents are all placed, the earliest goes next.
    unplaced_parents = [0] * len(order)
    children: list[list[int]] = [[] for _ in order]
    for tail, head in arrows:
        unplaced_parents[place_of[head]] += 1
        children[place_of[tail]].append(place_of[head])
    ready = [place for place, count in enumerate(unplaced_parents) if count == 0]
    placed = []
    while ready:
        place = heapq.heappop(ready)
        placed.append(order[place])
        for child in children[place]:
            unplaced_parents[child] -= 1
            if unplaced_parents[child] == 0:
                heapq.heappush(ready, child)
    return placed if len(placed) == len(order) else None
