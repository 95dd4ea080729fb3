"""The learner of partial ancestral graphs as a function that stands where `fci` stood."""

import math
from collections.abc import Sequence
from typing import Any

import networkx as nx
from causallearn.graph.Edge import Edge
from causallearn.graph.Endpoint import Endpoint
from causallearn.graph.GeneralGraph import GeneralGraph

from lowcit.causallearn import graphs, independence
from lowcit.causallearn.columns import NamedTable
from lowcit.pag import PAG
from lowcit.pag.learning import find_pag
from lowcit.support.arguments import check_count


def lowcit_fci(
    data: Any = None,
    independence_test_method: Any = "auto",
    alpha: float = 0.01,
    depth: int = -1,
    max_path_length: int = -1,
    verbose: bool = False,
    background_knowledge: Any = None,
    show_progress: bool = True,
    node_names: Sequence[str] | None = None,
    *,
    dataset: Any = None,
    cache_path: str | None = None,
    **options: Any,
) -> tuple[GeneralGraph, list[Edge]]:
    """Learn a PAG, with the arguments and the result of causal-learn's `fci`.

    Parameters
    ----------
    data : array or DataFrame
        Any table that `lowcit.learn` takes.
    independence_test_method : name, test of causal-learn or pgmpy, or callable
        As `test` in `lowcit.learn_pag`.
    alpha : float
        The significance level of the tests.
    depth : int
        The largest conditioning set, or -1 for no limit.
    max_path_length : int
        The most edges in a discriminating path, or -1 for no limit.
    verbose : bool
        Print each edge and its reason.
    background_knowledge : BackgroundKnowledge, Knowledge or ExpertKnowledge, optional
        It always holds, and an unknown name is refused.
    show_progress : bool
        Whether stages that last over a second show a bar.
    node_names : list of str, optional
        The default is a DataFrame's labels, or X1..Xn.
    dataset : array or DataFrame, optional
        The name that `fci` has for `data`.
    cache_path : str, optional
        A path only warns, since causal-learn's file can answer for other data.
    **options
        The other keywords of `lowcit.learn_pag`, and the named test's own, such as `true_dag` or
        `kernelZ`. An unknown one is refused. A column is given by its position or its node name;
        on a DataFrame with integer labels, an integer is a label. The mask may be an array.

    Returns
    -------
    graph : GeneralGraph
        With its nodes in the order of the columns, and the whole `lowcit.PAG` as `result`.
    edges : list of Edge
        Each ``-->`` has the property `dd` (definitely direct) or `pd` (possibly direct), and `nl`
        (no latent confounder) or `pl` (possibly one).
    """
    if (data is None) == (dataset is None):
        raise TypeError("lowcit_fci needs one table, as its first argument.")
    independence.warn_of_cache_path(cache_path)
    if depth != -1:
        options["max_order"] = check_count(depth, "depth", least=0)
    max_path = math.inf
    if max_path_length != -1:
        max_path = check_count(max_path_length, "max_path_length", least=0)
    table = NamedTable(dataset if data is None else data, node_names)
    test = independence_test_method
    checked = table.options(test, alpha, background_knowledge, show_progress, options)
    pag = find_pag(table.frame, checked, max_path)
    graph = to_general_graph(pag, table.node_names(list(pag.kinds)))
    graph.result = pag
    if verbose:
        for edge in pag.edges.itertuples():
            print(f"{edge.source} {edge.edge} {edge.target}: {edge.reason}")
    return graph, _list_edges(pag, graph)


def to_general_graph(pag: PAG, names: Sequence[str] | None = None) -> GeneralGraph:
    """The PAG as causal-learn's graph, with the nodes in the order of the columns."""
    # The host's ancestors follow from the edges with a tail. The marks are then written over them.
    causes = nx.empty_graph(pag.kinds, nx.DiGraph)
    causes.add_edges_from((a, b) for (b, a), mark in pag.marks.items() if mark == "tail")
    graph = graphs.to_causal_graph(causes, names or graphs.node_names(list(causes))).G
    position = {label: place for place, label in enumerate(causes)}
    for (a, b), mark_at_b in pag.marks.items():
        graph.graph[position[b], position[a]] = Endpoint[mark_at_b.upper()].value
    for place, node in enumerate(graph.nodes):
        node.add_attribute("id", place)
    graph.set_pag(True)
    return graph


def _list_edges(pag: PAG, graph: GeneralGraph) -> list[Edge]:
    """The edges in the order of `get_graph_edges`, which would visit every pair in Python."""
    record = pag.record
    nodes = [record.evidence.index[label] for label in pag.kinds]
    edges = []
    for first, second in zip(*graph.graph.nonzero(), strict=True):
        if first > second:
            continue
        edge = graph.get_edge(graph.nodes[first], graph.nodes[second])
        tail, head = record.turned(nodes[first], nodes[second])
        if record.marks.is_parent(tail, head):
            edge.properties += [
                Edge.Property.dd if record.marks.is_direct(tail, head) else Edge.Property.pd,
                Edge.Property.nl if record.is_unconfounded(tail, head) else Edge.Property.pl,
            ]
        edges.append(edge)
    return edges
