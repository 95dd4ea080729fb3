"""How good a learned graph is: against the truth, or on rows that it has not seen."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import networkx as nx
import numpy as np

from lowcit.data.columns import Column
from lowcit.data.design import Design
from lowcit.graphs.equivalence import to_dag
from lowcit.networks import Schema
from lowcit.networks.discrete import as_codes, fit_tables
from lowcit.networks.fitting import arrange
from lowcit.networks.gaussian import fit_gaussian

_MAX_BINS = 5
"""All learners are scored over the same bins, so these must suit a dense graph too."""

Arcs = set[tuple[Hashable, Hashable]]


def agreement(learned: nx.DiGraph, truth: nx.DiGraph) -> dict[str, float]:
    """SHD, and precision and recall of the adjacencies and of the arrows, between CPDAGs or PAGs.

    A pair counts towards the SHD if its adjacency or its arrowheads differ. The PAG of a DAG has
    the arrowheads of its CPDAG, so the two agree; but only ``-->`` counts as an arrow.
    """

    def pairs(graph: nx.DiGraph) -> set[frozenset[Hashable]]:
        return set(map(frozenset, graph.edges))

    headed = set(map(frozenset, _arrowheads(learned) ^ _arrowheads(truth)))
    figures: dict[str, float] = {"shd": len((pairs(learned) ^ pairs(truth)) | headed)}
    for prefix, items in (("", pairs), ("arrow_", _arrows)):
        found, true = items(learned), items(truth)
        right = len(found & true)
        figures[f"{prefix}precision"] = right / len(found) if found else math.nan
        figures[f"{prefix}recall"] = right / len(true) if true else math.nan
    return figures


def as_dag(graph: nx.DiGraph) -> nx.DiGraph:
    """The graph itself if it is a DAG, else one that keeps as many of its arrowheads as it can."""
    if nx.is_directed_acyclic_graph(graph):
        return graph
    pattern, heads = nx.DiGraph(graph), _arrowheads(graph)
    pattern.remove_edges_from((b, a) for a, b in heads if (b, a) not in heads)
    return to_dag(pattern)


def _arrows(graph: nx.DiGraph) -> Arcs:
    return {(a, b) for a, b in graph.edges if not graph.has_edge(b, a)}


def _arrowheads(graph: nx.DiGraph) -> Arcs:
    return _arrows(graph) | {(a, b) for a, b, mark in graph.edges(data="mark") if mark == "arrow"}


class Scorer:
    """Fits any DAG to one table, as `to_pgmpy` does."""

    def __init__(self, schema: Schema, columns: Mapping[Hashable, Column], binned: bool) -> None:
        self.columns, self.linear = columns, schema.continuous and not binned
        self.codings: Mapping[Hashable, Any] = (
            schema.units if self.linear else schema.codings(nx.DiGraph(), _MAX_BINS)
        )

    def parameters(self, dag: nx.DiGraph) -> int:
        """The free parameters of the network."""
        structure = arrange(dag, self.codings, self.columns)[0]
        if self.linear:
            return sum(len(parents) + 2 for parents in structure.parents)
        return structure.free_parameters(structure.order)

    def log_likelihood(self, dag: nx.DiGraph, train: Design, test: Design) -> np.ndarray:
        """Of each row that has mass in `test`, in nats, under a fit to `train`."""
        structure, values = arrange(dag, self.codings, self.columns)
        fit = (
            fit_gaussian(structure, values, train)
            if self.linear
            else fit_tables(structure, self.codings, as_codes(values), train)
        )
        used = test.mass > 0
        return fit.log_likelihoods(values[:, used], test.mask(structure.nodes)[used].T)


def summarize(scores: list[np.ndarray], test: Design) -> list[tuple[float, float, float]]:
    """For each learner's scores: their weighted mean, its standard error, and the paired one."""
    used, table = test.mass > 0, np.array(scores)
    counts, weights = test.counts[used], test.weights[used]
    cases, total = counts.sum(), counts @ weights or math.nan

    def mean(values: np.ndarray) -> float:
        return float(values @ (counts * weights) / total)

    def error(values: np.ndarray) -> float:
        squares = counts @ (weights * (values - mean(values))) ** 2
        return math.sqrt(squares * cases / (cases - 1)) / total if cases > 1 else math.nan

    best = max(table, key=mean)
    return [(mean(row), error(row), error(row - best)) for row in table]
