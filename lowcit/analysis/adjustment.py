"""Minimum adjustment sets, in a DAG or in every DAG of an equivalence class."""

from collections.abc import Hashable, Mapping
from typing import Any

import networkx as nx

from lowcit.graphs.dags import find_cycle_text, read_graph
from lowcit.graphs.equivalence import class_of, to_dag
from lowcit.graphs.separators import find_minimum_d_separator, read_nodes
from lowcit.support.warnings import listed


def find_adjustment_set(
    graph: Any,
    treatment: Any,
    outcome: Any,
    *,
    weight: Mapping[Hashable, float] | None = None,
    restricted: Any = None,
) -> set[Hashable] | None:
    """Find a smallest, or cheapest, set to adjust for in estimating a total causal effect.

    The set meets the adjustment criterion of Perković, Kalisch and Maathuis (2017) in every DAG
    that the graph stands for. It is a minimum d-separator in the proper back-door graph (van der
    Zander, Liśkiewicz and Textor 2014). Among equal sets it is the nearest to the outcome.

    Parameters
    ----------
    graph : Result, or a graph of networkx, pgmpy or causal-learn
        A DAG, a CPDAG, or a CPDAG that knowledge or experiments have directed further. A result
        stands for its `cpdag`. In networkx, an undirected edge is both arcs, and a latent is a
        node with ``latent=True``. The graph must show every common cause, so a PAG is refused.
    treatment : node or collection of nodes
        Several treatments are set together.
    outcome : node or collection of nodes
        What the effect is measured on.
    weight : mapping, optional
        A positive cost for each node that may be chosen. The default is 1 for each.
    restricted : node or collection of nodes, optional
        The only nodes that may be chosen. A latent, or a column that a result ignored, never is.

    Returns
    -------
    set or None
        None if no set is valid, as when the effect depends on a direction that the graph leaves
        open. The empty set means that no adjustment is needed, so test the result with
        ``is None``.

    Examples
    --------
    >>> dag = nx.DiGraph(["ax", "bx", "ac", "bc", "cy", "xm", "my"])
    >>> find_adjustment_set(dag, "x", "y")
    {'c'}
    >>> sorted(find_adjustment_set(dag, "x", "y", restricted=["a", "b", "m"]))
    ['a', 'b']
    >>> find_adjustment_set(nx.DiGraph(["xy", "yx"]), "x", "y") is None
    True
    """
    pdag = _read_without_marks(graph)
    ignored = {label for label, kind in getattr(graph, "kinds", {}).items() if kind == "ignored"}
    treatments = read_nodes(pdag, treatment, "treatment")
    outcomes = read_nodes(pdag, outcome, "outcome")
    _check_roles(treatments, outcomes, ignored)
    eligible = set(pdag) if restricted is None else read_nodes(pdag, restricted, "restricted")
    eligible -= ignored | {node for node, latent in pdag.nodes(data="latent") if latent}

    # If the class is amenable, its DAGs all have the same adjustment sets, so any one will do.
    dag, mpdag = _member_and_class(pdag)
    causal = _causal_nodes(dag, treatments, outcomes)
    back_door = nx.DiGraph(dag)
    back_door.remove_edges_from(
        [arrow for arrow in dag.out_edges(treatments) if arrow[1] in causal]
    )
    found = find_minimum_d_separator(
        back_door,
        outcomes,
        treatments,
        restricted=eligible - _reached_from(dag, causal),
        weight=weight,
    )
    return found if _is_amenable(mpdag, treatments, outcomes) else None


def _read_without_marks(graph: Any) -> nx.DiGraph:
    if not hasattr(graph, "marks"):
        plain = read_graph(getattr(graph, "cpdag", graph))
        if not nx.get_edge_attributes(plain, "mark"):
            return plain
    raise ValueError(
        "graph is a PAG, or has bidirected edges, and find_adjustment_set needs every common "
        "cause in the graph. Pass a DAG with a latent node for each hidden cause that you suspect."
    )


def _check_roles(treatments: set[Any], outcomes: set[Any], ignored: set[Any]) -> None:
    if not treatments or not outcomes:
        raise ValueError("treatment and outcome must each hold at least one node.")
    if shared := treatments & outcomes:
        raise ValueError(f"treatment and outcome must be disjoint, but share {listed(shared)}.")
    if unknown := (treatments | outcomes) & ignored:
        raise ValueError(
            f"The result ignored {listed(unknown)}, so its graph says nothing of this effect. "
            "Learn again, and give the column another kind."
        )


def _member_and_class(pdag: nx.DiGraph) -> tuple[nx.DiGraph, nx.DiGraph]:
    """One DAG that the graph stands for, and the graph with every direction that follows."""

    def is_directed(tail: Hashable, head: Hashable) -> bool:
        return tail == head or not pdag.has_edge(head, tail)

    arrows = nx.DiGraph(arc for arc in pdag.edges() if is_directed(*arc))
    if cycle := find_cycle_text(arrows):
        raise ValueError(f"graph must be acyclic, but has the cycle {cycle}.")
    if len(arrows.edges) == len(pdag.edges):
        return pdag, pdag
    dag = to_dag(pdag, strict=True)
    return dag, class_of(dag, is_directed)


def _reached_from(graph: nx.DiGraph, nodes: set[Hashable]) -> set[Hashable]:
    return {node for layer in nx.bfs_layers(graph, list(nodes)) for node in layer}


def _causal_nodes(dag: nx.DiGraph, treatments: set[Any], outcomes: set[Any]) -> set[Hashable]:
    """The nodes of the directed paths from a treatment to an outcome that pass no treatment."""
    rest = nx.restricted_view(dag, treatments, [])
    children = {child for _, child in dag.out_edges(treatments)} - treatments
    return _reached_from(rest, children) & _reached_from(nx.reverse_view(rest), outcomes)


def _is_amenable(mpdag: nx.DiGraph, treatments: set[Any], outcomes: set[Any]) -> bool:
    """Whether no path that may be causal leaves a treatment by an undirected edge.

    With knowledge, a path may follow no arrow backwards and still be causal in no DAG, because a
    later node points at an earlier one. On a shortest path, Meek's rules make that node a parent
    of the treatment, so it is enough to avoid those.
    """
    for treatment in treatments:
        undirected = set(mpdag.pred[treatment]) & set(mpdag.succ[treatment])
        barred = treatments | (set(mpdag.pred[treatment]) - undirected)
        rest = nx.restricted_view(mpdag, barred, [])
        if outcomes & _reached_from(rest, undirected - barred):
            return False
    return True
