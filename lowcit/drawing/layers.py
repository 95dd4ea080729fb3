"""The first stage of the layout: which layer each node lies in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import networkx as nx
import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from lowcit.drawing.edges import Edge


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
    downward = nx.DiGraph(sorted(edge[:2], key=place.__getitem__) for edge in edges)
    downward.add_nodes_from(order)
    layers = _wrap(_shortest_edges(downward, tier_of), downward, order, widths, widest, tier_of)
    return np.unique(layers, return_inverse=True)[1].tolist()


def _top_down_order(count: int, edges: Sequence[Edge], tier_of: Mapping[int, int]) -> list[int]:
    """Peel off sinks, those with few undirected edges first, so that hubs end up on top."""
    arrows = nx.DiGraph(edge[:2] for edge in edges if edge.directed)
    lines = nx.Graph(edge[:2] for edge in edges if not edge.directed)
    arrows.add_nodes_from(range(count))
    lines.add_nodes_from(range(count))
    strong_part = nx.condensation(arrows).graph["mapping"]
    # What peeling a node costs: arrows off and on cycles that would point up, undirected edges
    # left, and undirected edges already hanging below.
    cost = {node: [0, 0, lines.degree[node], 0] for node in range(count)}
    for tail, head in arrows.edges:
        cost[tail][strong_part[tail] == strong_part[head]] += 1
    peeled, left = [], Counter(tier_of.values())
    while cost:
        last = max(+left, default=0)
        node = min((v for v in cost if tier_of.get(v, last) == last), key=cost.__getitem__)
        left[last] -= node in tier_of
        del cost[node]
        peeled.append(node)
        for parent in arrows.pred[node].keys() & cost.keys():
            cost[parent][strong_part[parent] == strong_part[node]] -= 1
        for neighbour in lines[node].keys() & cost.keys():
            cost[neighbour][2] -= 1
            cost[neighbour][3] = max(cost[neighbour][3], len(peeled))
    return peeled[::-1]


def _shortest_edges(downward: nx.DiGraph, tier_of: Mapping[int, int]) -> list[int]:
    """The layers with the shallowest tiers, and then the shortest edges in total.

    This is a network programme, so its optimum is whole. The top of a tier is one more variable
    after the nodes, and its bottom the next.
    """
    count = len(downward)
    top = {tier: count + 2 * at for at, tier in enumerate(sorted(set(tier_of.values())))}
    # Each is an upper variable, a lower one, their least distance, and the cost of a step.
    spans = [(upper, lower, 1, 1) for upper, lower in downward.edges]
    spans += [(start, start + 1, 0, 1 + downward.size()) for start in top.values()]
    spans += [(earlier + 1, later, 1, 1) for earlier, later in pairwise(top.values())]
    for node, tier in tier_of.items():
        spans += [(top[tier], node, 0, 0), (node, top[tier] + 1, 0, 0)]
    table = np.array(spans)
    rows = np.repeat(np.arange(len(table)), 2)
    rise = coo_array((np.tile([1.0, -1.0], len(table)), (rows, table[:, :2].ravel())))
    best = linprog(-(rise.T @ table[:, 3]), A_ub=rise, b_ub=-table[:, 2], method="highs-ds")
    return np.rint(best.x[:count] - best.x.min()).astype(int).tolist()


def _wrap(
    earliest: list[int],
    downward: nx.DiGraph,
    order: list[int],
    widths: Sequence[float],
    widest: float,
    tier_of: Mapping[int, int],
) -> list[int]:
    """Move what overflows a layer further down, keeping the nodes with most beneath them."""
    beneath: dict[int, int] = {}
    for node in reversed(order):
        beneath[node] = max((beneath[child] + 1 for child in downward[node]), default=0)
    layers: dict[int, int] = {}
    bottoms: dict[int, int] = {}
    filled = [0.0] * (len(order) + max(earliest))
    for node in sorted(order, key=lambda v: (earliest[v], -beneath[v], -downward.in_degree[v], v)):
        layer = max([earliest[node], *(layers[parent] + 1 for parent in downward.pred[node])])
        if (tier := tier_of.get(node)) is not None:
            layer = max([layer, *(bottoms[other] + 1 for other in bottoms if other < tier)])
        while filled[layer] and filled[layer] + widths[node] > widest:
            layer += 1
        layers[node] = layer
        if tier is not None:
            bottoms[tier] = max(layer, bottoms.get(tier, 0))
        filled[layer] += widths[node]
    return [layers[node] for node in range(len(order))]
