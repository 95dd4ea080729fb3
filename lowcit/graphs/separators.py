"""Minimum d-separators (Acid and de Campos 1996; section 2.5 of de Campos and Huete 2000)."""

import math
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np

from lowcit.graphs._cut_kernels import (
    ARC_ROWS,
    INCLUDED,
    SINK,
    SOURCE,
    VERTEX_ROWS,
    VERTICES_PER_NODE,
    minimum_cut,
)
from lowcit.graphs.dags import find_cycle_text, read_graph
from lowcit.support.hosts import host_of
from lowcit.support.warnings import listed


def find_minimum_d_separator(
    graph: Any,
    x: Any,
    y: Any,
    *,
    included: Any = None,
    restricted: Any = None,
    weight: Mapping[Hashable, float] | None = None,
) -> set[Hashable] | None:
    """Find a smallest, or cheapest, set of nodes that d-separates `x` from `y`.

    A *minimal* separator, which networkx and pgmpy find, has no node to spare but can be larger
    than need be. This one is a minimum cut of the ancestral moral graph, found by maximum flow
    in O(k(V + E)) time for k nodes of unit weight. Among equal sets it is the nearest to `x`.

    Parameters
    ----------
    graph : a DAG of networkx, pgmpy or causal-learn
        The nodes of a causal-learn graph may be given by name or as node objects; the result
        holds names.
    x, y : node or collection of nodes
        The two sides to separate.
    included : node or collection of nodes, optional
        Nodes that the separator must contain.
    restricted : node or collection of nodes, optional
        The only nodes that it may contain. The default is every node that is not latent.
    weight : mapping, optional
        A positive cost for each node that may be chosen. The default is 1 for each.

    Returns
    -------
    set or None
        None if no separator exists. The empty set means that `x` and `y` are separated already,
        so test the result with ``is None``.

    Examples
    --------
    >>> graph = nx.DiGraph(["ra", "rb", "rc", "rd", "ax", "bx", "cy", "dy"])
    >>> find_minimum_d_separator(graph, "x", "y")
    {'r'}
    >>> find_minimum_d_separator(graph, "a", "x") is None
    True
    """
    dag = read_graph(graph)
    if cycle := find_cycle_text(dag):
        raise ValueError(
            f"graph must be a DAG, but has the cycle or undirected edge {cycle}. "
            "For an equivalence class, pass any one of its DAGs."
        )
    sources = read_nodes(dag, x, "x")
    sinks = read_nodes(dag, y, "y")
    forced = set() if included is None else read_nodes(dag, included, "included")
    if restricted is None:
        eligible = {node for node, latent in dag.nodes(data="latent") if not latent} | forced
    else:
        eligible = read_nodes(dag, restricted, "restricted")
    _check_roles(sources, sinks, forced, eligible)

    nodes = list(nx.topological_sort(dag))
    index = {node: number for number, node in enumerate(nodes)}
    arrows = [(index[parent], index[node]) for node in nodes for parent in dag.pred[node]]
    roles = np.zeros(len(nodes), np.int8)
    for role, members in ((SOURCE, sources), (SINK, sinks), (INCLUDED, forced)):
        roles[[index[node] for node in members]] = role
    choosable = [node for node in nodes if node in eligible and not roles[index[node]]]
    cost = np.full(len(nodes), np.inf)
    cost[[index[node] for node in choosable]] = _costs(dag, choosable, weight)
    cut = cheapest_cut(np.array(arrows, np.int64).reshape(-1, 2), roles, cost)
    return None if cut is None else forced | {nodes[number] for number in cut}


def cheapest_cut(
    arrows: np.ndarray, roles: np.ndarray, cost: np.ndarray, directed: bool = False
) -> list[int] | None:
    """The cheapest numbered nodes that d-separate the sources from the sinks, or None.

    `arrows` lists (tail, head), sorted by the heads' places in a topological order. If
    `directed`, the nodes need only cut the directed paths from the sources to the sinks.
    """
    # The flow network has three arcs for a node and two for an arrow, each with its reverse.
    arc_count = 2 * (3 * len(roles) + 2 * len(arrows))
    vertices = np.empty((VERTEX_ROWS, VERTICES_PER_NODE * len(roles)), np.int64)
    arcs = np.empty((ARC_ROWS, arc_count), np.int64)
    room = np.empty(arc_count)
    cut = np.empty(len(roles), bool)
    if not minimum_cut(arrows, roles, cost, directed, vertices, arcs, room, cut):
        return None
    return cut.nonzero()[0].tolist()


def _name(node: Any) -> Any:
    """A node's label, if it is given as one of causal-learn's node objects."""
    return node.get_name() if host_of(node) == "causallearn" else node


def read_nodes(dag: nx.DiGraph, given: Any, argument: str) -> set[Hashable]:
    """The nodes that an argument names, be it one node or a collection."""
    single = _name(given) in dag or isinstance(given, str) or not isinstance(given, Iterable)
    members = [given] if single else given
    nodes = [_name(node) for node in members]
    if unknown := [node for node in nodes if node not in dag]:
        raise ValueError(f"{argument} names nodes that are not in the graph: {listed(unknown)}.")
    return set(nodes)


def _check_roles(x: set[Any], y: set[Any], included: set[Any], eligible: set[Any]) -> None:
    if not x or not y:
        raise ValueError("x and y must each hold at least one node.")
    shared = (x & y) or ((x | y) & included)
    if shared:
        raise ValueError(f"x, y and included must be disjoint, but share {listed(shared)}.")
    if outside := included - eligible:
        raise ValueError(f"included must lie within restricted, which lacks {listed(outside)}.")


def _costs(dag: nx.DiGraph, nodes: list[Hashable], weight: Any) -> list[float]:
    """The cost of each of these nodes, from the user's `weight`."""
    if weight is None:
        return [1.0] * len(nodes)
    if not hasattr(weight, "items"):
        raise TypeError(f"weight must map each node to a positive cost, not be {weight!r}.")
    costs = {_name(node): cost for node, cost in weight.items()}
    read_nodes(dag, list(costs), "weight")
    if absent := [node for node in nodes if node not in costs]:
        raise ValueError(f"weight gives no cost for {listed(absent)}.")
    for node, cost in costs.items():
        if not isinstance(cost, Real) or not 0 < float(cost) < math.inf:
            raise ValueError(
                f"weight must be positive and finite, but is {cost!r} for {node!r}. "
                "To bar a node, leave it out of restricted."
            )
    return [float(costs[node]) for node in nodes]
