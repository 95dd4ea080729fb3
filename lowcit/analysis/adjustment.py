"""Adjustment sets: a safe one for a learned result, and a minimum one for a given graph."""

import itertools
from collections.abc import Hashable, Mapping
from typing import Any

import networkx as nx

from lowcit.analysis.confounders import find_roles, reached_from
from lowcit.graphs.dags import find_cycle_text, read_graph
from lowcit.graphs.equivalence import class_of, to_dag
from lowcit.graphs.separators import find_minimum_d_separator, read_nodes
from lowcit.learning.result import Result
from lowcit.support.warnings import listed


def find_adjustment_set(
    graph: Any,
    treatment: Any,
    outcome: Any,
    *,
    weight: Mapping[Hashable, float] | None = None,
    restricted: Any = None,
) -> set[Hashable] | None:
    """Find a set of columns to adjust for in estimating a total causal effect.

    A learned result may lack weak arrows, so its set is a generous one: the parents of the
    treatment, the mediators and the outcome, less all that may follow the treatment. A direction
    of probability below 0.95 counts as open. Tiers, an `order` and exogenous columns say what
    comes first even where there is no arrow, and all such columns are in the set. In a series it
    may also hold lags, such as ``"ads[t-2]"``. The result's leaks count as arrows.

    Any other graph is taken as true, as is a result's `cpdag` when `weight` is given. The set is
    then the smallest, or cheapest, that meets the adjustment criterion of Perković, Kalisch and
    Maathuis (2017) in every DAG that the graph stands for. It is a minimum d-separator in the
    proper back-door graph (van der Zander, Liśkiewicz and Textor 2014), and among equal sets the
    nearest to the outcome.

    Parameters
    ----------
    graph : Result, or a graph of networkx, pgmpy or causal-learn
        A DAG, a CPDAG, or a CPDAG that knowledge or experiments have directed further. In networkx,
        an undirected edge is both arcs, and a latent is a node with ``latent=True``. The graph
        must show every common cause, so a PAG is refused.
    treatment : node or collection of nodes
        Several treatments are set together.
    outcome : node or collection of nodes
        What the effect is measured on.
    weight : mapping, optional
        A positive cost for each node that may be chosen. The default is 1 for each.
    restricted : node or collection of nodes, optional
        The only nodes that may be chosen. A latent never is, nor a column that a result ignored,
        unless it is a time, a unit or a row number that was put before the treatment.

    Returns
    -------
    set or None
        None if no set is valid, as when a column that may follow the treatment may be a
        confounder instead. The empty set means that no adjustment is needed, so test the result
        with ``is None``.

    See Also
    --------
    estimate_effect : The effect itself, with an interval.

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
    check_roles(treatments, outcomes, ignored)
    eligible = set(pdag) if restricted is None else read_nodes(pdag, restricted, "restricted")
    if isinstance(graph, Result) and weight is None:
        # The lags of a column may be chosen wherever the column may.
        lags = {name for name, (label, _) in graph.evidence.lags.items() if label in eligible}
        return _safe_set(graph, treatments, outcomes, eligible | lags, ignored)

    eligible -= ignored | {node for node, latent in pdag.nodes(data="latent") if latent}
    if isinstance(graph, Result):
        pdag = _with_leaks(pdag, graph)
    # If the class is amenable, its DAGs all have the same adjustment sets, so any one will do.
    dag, mpdag = _member_and_class(pdag)
    adjustment = _block_back_doors(dag, treatments, outcomes, eligible, weight=weight)
    return adjustment if _is_amenable(mpdag, treatments, outcomes) else None


def _with_leaks(cpdag: nx.DiGraph, result: Result) -> nx.DiGraph:
    """The class of the graph that has the result's leaks as arrows, if it has any within rows."""
    evidence = result.evidence
    dag = evidence.within_rows(result.measured_dag)
    if len(dag.edges) == len(result.dag.edges):
        return cpdag

    def is_known(tail: Hashable, head: Hashable) -> bool:
        if cpdag.has_edge(tail, head):
            return not cpdag.has_edge(head, tail)
        return evidence.by_knowledge(evidence.index[tail], evidence.index[head])

    return class_of(dag, is_known)


def _safe_set(
    result: Result, treatments: set[Any], outcomes: set[Any], eligible: set[Any], ignored: set[Any]
) -> set[Hashable] | None:
    """The generous set of a learned result, completed where some of it may not be chosen."""
    roles_by_pair = [
        find_roles(result, treatment, outcome)
        for treatment, outcome in itertools.product(treatments, outcomes)
    ]
    wanted: set[Hashable] = set()
    following: set[Hashable] = set()
    for roles in roles_by_pair:
        if roles.reverse or roles.unsettled - treatments:
            return None
        wanted |= roles.adjustment
        following |= roles.following
    if len(roles_by_pair) == 1 and wanted <= eligible:
        return wanted
    dag = result.measured_dag
    eligible = (eligible & dag.nodes) - treatments - outcomes - following - (ignored - wanted)
    return _block_back_doors(dag, treatments, outcomes, eligible, included=wanted & eligible)


def _block_back_doors(
    dag: nx.DiGraph, treatments: set[Any], outcomes: set[Any], eligible: set[Any], **options: Any
) -> set[Hashable] | None:
    """A minimum separator in the proper back-door graph. The options are the separator's."""
    causal = _causal_nodes(dag, treatments, outcomes)
    back_door = nx.DiGraph(dag)
    back_door.remove_edges_from(
        [(tail, head) for tail, head in dag.out_edges(treatments) if head in causal]
    )
    forbidden = reached_from(dag, causal)
    return find_minimum_d_separator(
        back_door, outcomes, treatments, restricted=eligible - forbidden, **options
    )


def _read_without_marks(graph: Any) -> nx.DiGraph:
    """The graph, or a result's CPDAG, as networkx's. One that allows hidden causes is refused."""
    if not hasattr(graph, "marks"):
        plain = read_graph(getattr(graph, "cpdag", graph))
        if not nx.get_edge_attributes(plain, "mark"):
            return plain
    raise ValueError(
        "graph is a PAG, or has bidirected edges, and find_adjustment_set needs every common "
        "cause in the graph. Pass a DAG with a latent node for each hidden cause that you suspect."
    )


def check_roles(treatments: set[Any], outcomes: set[Any], ignored: set[Any]) -> None:
    """Refuse treatments and outcomes between which no effect can be asked for."""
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


def _causal_nodes(dag: nx.DiGraph, treatments: set[Any], outcomes: set[Any]) -> set[Hashable]:
    """The nodes of the directed paths from a treatment to an outcome that pass no treatment."""
    others = nx.restricted_view(dag, treatments, [])
    children = {child for _, child in dag.out_edges(treatments)} - treatments
    return reached_from(others, children) & reached_from(nx.reverse_view(others), outcomes)


def _is_amenable(mpdag: nx.DiGraph, treatments: set[Any], outcomes: set[Any]) -> bool:
    """Whether no path that may be causal leaves a treatment by an undirected edge.

    With knowledge, a path may follow no arrow backwards and still be causal in no DAG, because a
    later node points at an earlier one. On a shortest path, Meek's rules make that node a parent
    of the treatment, so it is enough to avoid those.
    """
    for treatment in treatments:
        undirected = set(mpdag.pred[treatment]) & set(mpdag.succ[treatment])
        parents = set(mpdag.pred[treatment]) - undirected
        barred = treatments | parents
        others = nx.restricted_view(mpdag, barred, [])
        if outcomes & reached_from(others, undirected - barred):
            return False
    return True
