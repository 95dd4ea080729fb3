from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest

from lowcit.drawing.edges import edges_of
from lowcit.drawing.layout import lay_out


def laid_out(graph, tier_of=None):
    edges = edges_of(graph, range(len(graph)))
    sizes = np.random.default_rng(0).uniform((28, 20), (90, 45), (len(graph), 2))
    return lay_out(sizes, edges, 1.5, tier_of), edges


@pytest.mark.parametrize("tier_of", [None, {node: node % 3 for node in range(15)}])
@pytest.mark.parametrize("seed", range(6))
def test_edges_join_their_boxes_and_enter_none(seed, tier_of):
    graph = nx.gnm_random_graph(22, 12 + 8 * seed, seed=seed, directed=True)
    graph.add_edge(seed, seed)
    layout, edges = laid_out(graph, tier_of)
    for edge, route in zip(edges, layout.routes, strict=True):
        points = np.linspace(route[:-1], route[1:], 8).reshape(-1, 1, 2)
        outside = (abs(points - layout.centres) - layout.sizes / 2).max(axis=2)
        assert outside.min() > -1e-6
        assert (outside[0, edge.tail], outside[-1, edge.head]) == pytest.approx((0, 0), abs=1e-6)
        assert (points > -1e-6).all() and (points < layout.extent + 1e-6).all()
    for a, b in combinations(graph, 2):
        apart = abs(layout.centres[a] - layout.centres[b])
        assert (apart > (layout.sizes[a] + layout.sizes[b]) / 2).any()


@pytest.mark.parametrize("seed", range(4))
def test_only_arrows_on_cycles_point_up(seed):
    graph = nx.gnm_random_graph(25, 34, seed=seed, directed=True)
    layout, edges = laid_out(graph)
    arrows = nx.DiGraph(edge.ends for edge in edges if edge.directed)
    for tail, head in arrows.edges:
        assert layout.centres[tail, 1] < layout.centres[head, 1] or nx.has_path(arrows, head, tail)


def test_tiers_are_bands_in_order_and_arrows_that_agree_point_down():
    rng = np.random.default_rng(0)
    for _ in range(30):
        nodes = int(rng.integers(1, 40))
        order = rng.permutation(nodes).tolist()
        graph = nx.empty_graph(nodes, nx.DiGraph)
        graph.add_edges_from(pair for pair in combinations(order, 2) if rng.random() < 1.5 / nodes)
        tiers = zip(order, np.sort(rng.integers(1, 5, nodes)).tolist(), strict=True)
        tier_of = {node: tier for node, tier in tiers if rng.random() < 0.8}
        layout, edges = laid_out(graph, tier_of)
        for node, tier in tier_of.items():
            corner, opposite = layout.bands[tier]
            assert (corner < layout.centres[node] - layout.sizes[node] / 2).all()
            assert (opposite > layout.centres[node] + layout.sizes[node] / 2).all()
        for upper, lower in pairwise(sorted(layout.bands)):
            assert layout.bands[upper][1, 1] < layout.bands[lower][0, 1]
        assert all(layout.centres[edge.tail, 1] < layout.centres[edge.head, 1] for edge in edges)


@pytest.mark.parametrize("arrows", [[], [(0, 2), (2, 4), (1, 5)], [(4, 0), (5, 3), (3, 5)]])
def test_a_tier_with_no_edge_inside_is_one_row(arrows):
    graph = nx.empty_graph(6, nx.DiGraph)
    graph.add_edges_from(arrows)
    y = laid_out(graph, {node: 1 + node // 2 for node in graph})[0].centres[:, 1]
    assert y[0] == y[1] < y[2] == y[3] < y[4] == y[5]


def test_a_shuffled_tree_has_no_crossing():
    names = dict(enumerate(np.random.default_rng(0).permutation(15).tolist()))
    layout, edges = laid_out(nx.relabel_nodes(nx.balanced_tree(2, 3, nx.DiGraph), names))
    x, y = layout.centres.T
    for a, b in combinations(edges, 2):
        assert y[a.tail] != y[b.tail] or (x[a.tail] - x[b.tail]) * (x[a.head] - x[b.head]) >= 0


def test_a_wide_layer_wraps():
    layout, _ = laid_out(nx.DiGraph((0, leaf) for leaf in range(1, 100)))
    assert layout.extent[0] < layout.sizes[:, 0].sum() / 2


def test_isolated_nodes_fill_a_block():
    layout, _ = laid_out(nx.empty_graph(100, nx.DiGraph))
    assert 1 < layout.extent[0] / layout.extent[1] < 2
