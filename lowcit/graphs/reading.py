"""A graph on a table's columns, in any of the forms in which a user may write one."""

from collections.abc import Hashable, Iterable
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from lowcit.graphs.dagitty import read_dagitty, spell_names
from lowcit.graphs.dags import read_graph_on
from lowcit.support.hosts import host_of


def read_any_graph(graph: Any, labels: list[Hashable], name: str) -> nx.DiGraph:
    """A new graph with a node for each label, and for anything else that the given one names.

    An undirected edge is both arcs. So is an edge of a PAG other than ``-->``, whose arcs have the
    attribute `mark`. `name` is the argument's, for messages.
    """
    plain = _read(graph, labels, name)
    plain.add_nodes_from(labels)
    return plain


def _read(graph: Any, labels: list[Hashable], name: str) -> nx.DiGraph:
    if isinstance(graph, str):
        label_of = {spelt: label for label, spelt in spell_names(labels).items()}
        return nx.relabel_nodes(read_dagitty(graph), label_of)
    if isinstance(graph, nx.Graph) or host_of(graph):
        return nx.DiGraph(read_graph_on(graph, labels, name))
    if isinstance(graph, pd.DataFrame):
        is_square = set(graph.index) == set(graph.columns)
        # A list of two arrows with default labels is square too.
        if is_square and set(graph.columns) != {0, 1}:
            return nx.from_pandas_adjacency(graph, create_using=nx.DiGraph)
        return _read_arrows(graph.itertuples(index=False), name)
    if isinstance(graph, np.ndarray) and graph.ndim == 2 and graph.shape[0] == graph.shape[1]:
        if len(graph) == len(labels) and np.isin(graph, (0, 1)).all():
            return nx.DiGraph((labels[a], labels[b]) for a, b in np.argwhere(graph).tolist())
        if len(graph) > 2:
            raise ValueError(
                f"An adjacency matrix as {name} must be {len(labels)} by {len(labels)}, in the "
                "order of the columns, and hold only 0 and 1."
            )
    if hasattr(graph, "marks"):
        return _read_marks(graph.marks)
    if not isinstance(graph, Iterable):
        raise TypeError(
            f"{name} must be a directed graph of networkx, pgmpy or causal-learn, a list of arrows "
            f"or dagitty's text, not {type(graph).__name__}."
        )
    return _read_arrows(graph, name)


def _read_arrows(rows: Iterable[Any], name: str) -> nx.DiGraph:
    """The graph of rows that start with a source and a target, and may also say "undirected"."""
    graph = nx.DiGraph()
    for row in rows:
        is_ordered = isinstance(row, Iterable) and not isinstance(row, str | set | frozenset)
        cells = list(row) if is_ordered else []
        if len(cells) < 2 or not all(isinstance(end, Hashable) for end in cells[:2]):
            raise ValueError(f"{name} must list arrows as (source, target), but holds {row!r}.")
        source, target, *notes = cells
        graph.add_edge(source, target)
        if "undirected" in notes:
            graph.add_edge(target, source)
    return graph


def _read_marks(marks: dict[tuple[Hashable, Hashable], str]) -> nx.DiGraph:
    graph = nx.DiGraph()
    for (a, b), mark in marks.items():
        if (marks[b, a], mark) != ("arrow", "tail"):
            graph.add_edge(a, b, mark=mark)
    return graph
