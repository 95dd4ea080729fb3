"""How close a learned graph is to the true one, and a DAG that stands for it."""

import math
from collections.abc import Hashable
from typing import Any

import networkx as nx

from lowcit.graphs.equivalence import to_dag

Arcs = set[tuple[Hashable, Hashable]]


def agreement(learned: nx.DiGraph, truth: nx.DiGraph) -> dict[str, float]:
    """SHD, and precision and recall of the adjacencies and of the arrows, between CPDAGs or PAGs.

    A pair counts towards the SHD if its adjacency or its arrowheads differ. The PAG of a DAG has
    the arrowheads of its CPDAG, so the two agree; but only ``-->`` counts as an arrow.
    """
    learned_pairs = _as_pairs(learned.edges)
    true_pairs = _as_pairs(truth.edges)
    learned_arrows = _arrows(learned)
    true_arrows = _arrows(truth)
    wrong_adjacencies = learned_pairs ^ true_pairs
    wrong_heads = _as_pairs(_arrowheads(learned) ^ _arrowheads(truth))
    return {
        "shd": len(wrong_adjacencies | wrong_heads),
        "precision": _share_among(learned_pairs, true_pairs),
        "recall": _share_among(true_pairs, learned_pairs),
        "arrow_precision": _share_among(learned_arrows, true_arrows),
        "arrow_recall": _share_among(true_arrows, learned_arrows),
    }


def as_dag(graph: nx.DiGraph) -> nx.DiGraph:
    """The graph itself if it is a DAG, else one that keeps as many of its arrowheads as it can."""
    if nx.is_directed_acyclic_graph(graph):
        return graph
    heads = _arrowheads(graph)
    pattern = nx.DiGraph(graph)
    pattern.remove_edges_from((b, a) for a, b in heads if (b, a) not in heads)
    return to_dag(pattern)


def _as_pairs(arcs: Arcs) -> set[frozenset[Hashable]]:
    return {frozenset(arc) for arc in arcs}


def _share_among(items: set[Any], others: set[Any]) -> float:
    """The share of the items that are also among the others; NaN if there are no items."""
    return len(items & others) / len(items) if items else math.nan


def _arrows(graph: nx.DiGraph) -> Arcs:
    """The arcs whose reverse is absent."""
    return {(a, b) for a, b in graph.edges if not graph.has_edge(b, a)}


def _arrowheads(graph: nx.DiGraph) -> Arcs:
    """The arcs that end in an arrowhead, as those of ``o->`` and ``<->`` also do."""
    return _arrows(graph) | {(a, b) for a, b, mark in graph.edges(data="mark") if mark == "arrow"}
