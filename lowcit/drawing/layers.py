"""The first stage of the layout: which layer each node lies in, and where edges pass layers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from lowcit.drawing.edges import Edge

_MAX_LANES = 200_000
"""The most times that edges may pass a layer. Each is a vertex that must be ordered and placed."""


@dataclass(frozen=True)
class LayeredGraph:
    """A graph in which every segment of an edge joins two consecutive layers.

    Its vertices are the nodes, and after them the lanes: the points where a long edge passes
    a layer.
    """

    node_count: int
    layers: list[int]
    """The layer of each vertex, with 0 at the top."""
    chains: list[list[int]]
    """For each edge, its vertices from top to bottom."""
    above: list[list[int]]
    """For each vertex, its neighbours in the next layer up."""
    below: list[list[int]]
    """For each vertex, its neighbours in the next layer down."""

    def neighbours(self, vertex: int) -> list[int]:
        return self.above[vertex] + self.below[vertex]


def assign_layers(
    widths: Sequence[float], edges: Sequence[Edge], widest: float, tier_of: Mapping[int, int]
) -> list[int]:
    """Layers, 0 at the top, for a graph without loops that edges or tiers hold together.

    Each tier lies wholly above the next, and adjacent nodes never share a layer. An arrow points
    down unless it is on a cycle or against the tiers. The nodes of a layer are together no wider
    than `widest`, unless one alone is.
    """
    if len(widths) == 1:
        return [0]
    order = _top_down_order(len(widths), edges, tier_of)
    place = {node: index for index, node in enumerate(order)}
    downward = nx.DiGraph(sorted(edge.ends, key=place.__getitem__) for edge in edges)
    downward.add_nodes_from(order)
    earliest = _layers_with_shortest_edges(downward, tier_of)
    layers = _wrap(earliest, downward, order, widths, widest, tier_of)
    _, without_gaps = np.unique(layers, return_inverse=True)
    return without_gaps.tolist()


def add_lanes(node_layers: list[int], edges: Sequence[Edge]) -> LayeredGraph:
    """Cut each edge into segments, with a new vertex wherever it passes a layer."""
    lanes = sum(abs(node_layers[edge.tail] - node_layers[edge.head]) - 1 for edge in edges)
    if lanes > _MAX_LANES:
        raise ValueError(
            "This graph has too many long edges for a readable picture. Export it with to_dot() "
            "and lay it out with Graphviz, or draw a subgraph."
        )
    layers = list(node_layers)
    chains = []
    for edge in edges:
        upper, lower = sorted(edge.ends, key=layers.__getitem__)
        passed = range(layers[upper] + 1, layers[lower])
        new_vertices = range(len(layers), len(layers) + len(passed))
        chains.append([upper, *new_vertices, lower])
        layers.extend(passed)
    above: list[list[int]] = [[] for _ in layers]
    below: list[list[int]] = [[] for _ in layers]
    for chain in chains:
        for upper, lower in pairwise(chain):
            below[upper].append(lower)
            above[lower].append(upper)
    return LayeredGraph(len(node_layers), layers, chains, above, below)


@dataclass(order=True)
class _PeelingCost:
    """What speaks against putting a node below all that remain, the weightiest first."""

    acyclic_arrows_up: int = 0
    cyclic_arrows_up: int = 0
    undirected_edges: int = 0
    """Its undirected edges to the nodes that remain."""
    last_peeled_neighbour: int = 0
    """The step at which a node was last peeled that shares an undirected edge with it."""

    def count_arrows(self, change: int, on_cycle: bool) -> None:
        if on_cycle:
            self.cyclic_arrows_up += change
        else:
            self.acyclic_arrows_up += change


def _top_down_order(count: int, edges: Sequence[Edge], tier_of: Mapping[int, int]) -> list[int]:
    """Peel off sinks, those with few undirected edges first, so that hubs end up on top."""
    arrows = nx.DiGraph(edge.ends for edge in edges if edge.directed)
    lines = nx.Graph(edge.ends for edge in edges if not edge.directed)
    arrows.add_nodes_from(range(count))
    lines.add_nodes_from(range(count))
    strong_component = nx.condensation(arrows).graph["mapping"]
    cost = {node: _PeelingCost(undirected_edges=lines.degree[node]) for node in range(count)}
    for tail, head in arrows.edges:
        cost[tail].count_arrows(1, on_cycle=strong_component[tail] == strong_component[head])

    peeled = []
    remaining_in_tier = Counter(tier_of.values())
    while cost:
        last_tier = max((tier for tier, size in remaining_in_tier.items() if size), default=0)
        eligible = (node for node in cost if tier_of.get(node, last_tier) == last_tier)
        sink = min(eligible, key=cost.__getitem__)
        if sink in tier_of:
            remaining_in_tier[last_tier] -= 1
        del cost[sink]
        peeled.append(sink)
        for parent in arrows.pred[sink].keys() & cost.keys():
            on_cycle = strong_component[parent] == strong_component[sink]
            cost[parent].count_arrows(-1, on_cycle)
        for neighbour in lines[sink].keys() & cost.keys():
            cost[neighbour].undirected_edges -= 1
            cost[neighbour].last_peeled_neighbour = len(peeled)
    return peeled[::-1]


class _Span(NamedTuple):
    """A constraint of the linear programme: one variable lies some layers above another."""

    upper: int
    lower: int
    least_layers: int
    cost_per_layer: int


def _layers_with_shortest_edges(downward: nx.DiGraph, tier_of: Mapping[int, int]) -> list[int]:
    """The layers with the shallowest tiers, and then the shortest edges in total.

    This is a network programme, so its optimum is whole. Its variables are the layers of the
    nodes, and then those of the top and the bottom of each tier.
    """
    count = len(downward)
    tiers = sorted(set(tier_of.values()))
    top = {tier: count + 2 * index for index, tier in enumerate(tiers)}
    bottom = {tier: top[tier] + 1 for tier in tiers}
    spans = [
        _Span(upper, lower, least_layers=1, cost_per_layer=1) for upper, lower in downward.edges
    ]
    dearer_than_all_edges = 1 + downward.size()
    for tier in tiers:
        spans.append(
            _Span(top[tier], bottom[tier], least_layers=0, cost_per_layer=dearer_than_all_edges)
        )
    for earlier, later in pairwise(tiers):
        spans.append(_Span(bottom[earlier], top[later], least_layers=1, cost_per_layer=1))
    for node, tier in tier_of.items():
        spans.append(_Span(top[tier], node, least_layers=0, cost_per_layer=0))
        spans.append(_Span(node, bottom[tier], least_layers=0, cost_per_layer=0))

    uppers, lowers, least_layers, costs = np.array(spans).T
    # Each row of this matrix gives a span's upper layer less its lower one.
    signs = np.tile([1.0, -1.0], len(spans))
    rows = np.repeat(np.arange(len(spans)), 2)
    columns = np.column_stack([uppers, lowers]).ravel()
    rise = coo_array((signs, (rows, columns)))
    layers = linprog(-(rise.T @ costs), A_ub=rise, b_ub=-least_layers, method="highs-ds").x
    return np.rint(layers[:count] - layers.min()).astype(int).tolist()


def _wrap(
    earliest: list[int],
    downward: nx.DiGraph,
    order: list[int],
    widths: Sequence[float],
    widest: float,
    tier_of: Mapping[int, int],
) -> list[int]:
    """Move what overflows a layer further down, keeping the nodes with most beneath them."""
    depth_beneath: dict[int, int] = {}
    for node in reversed(order):
        depth_beneath[node] = max((depth_beneath[child] + 1 for child in downward[node]), default=0)

    def priority(node: int) -> tuple[int, ...]:
        return earliest[node], -depth_beneath[node], -downward.in_degree[node], node

    layers: dict[int, int] = {}
    tier_bottoms: dict[int, int] = {}
    filled_width = [0.0] * (len(order) + max(earliest))
    for node in sorted(order, key=priority):
        tier = tier_of.get(node)
        must_be_above = [layers[parent] for parent in downward.pred[node]]
        if tier is not None:
            must_be_above += [bottom for other, bottom in tier_bottoms.items() if other < tier]
        layer = max(earliest[node], max(must_be_above, default=-1) + 1)
        while filled_width[layer] and filled_width[layer] + widths[node] > widest:
            layer += 1
        layers[node] = layer
        filled_width[layer] += widths[node]
        if tier is not None:
            tier_bottoms[tier] = max(layer, tier_bottoms.get(tier, 0))
    return [layers[node] for node in range(len(order))]
