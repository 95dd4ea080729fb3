"""Markov equivalence classes, with and without background knowledge."""

import itertools
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import networkx as nx

from lowcit.graphs.dags import read_graph
from lowcit.support.warnings import listed


def to_cpdag(graph: Any) -> nx.DiGraph:
    """Find the Markov equivalence class of a DAG.

    Parameters
    ----------
    graph : a graph of networkx, pgmpy or causal-learn
        One that has undirected edges already, such as the result of `pc`, is converted as it is.

    Returns
    -------
    networkx.DiGraph
        An undirected edge is both arcs.

    Examples
    --------
    >>> sorted(to_cpdag(nx.DiGraph([("a", "b")])).edges)
    [('a', 'b'), ('b', 'a')]
    """
    plain = read_graph(graph)
    return class_of(plain) if nx.is_directed_acyclic_graph(plain) else nx.DiGraph(plain)


def class_of(
    dag: nx.DiGraph, is_known: Callable[[Hashable, Hashable], bool] | None = None
) -> nx.DiGraph:
    """The DAG's equivalence class, an undirected edge being both arcs."""
    parents = {node: dag.pred[node] for node in nx.topological_sort(dag)}
    cpdag = nx.empty_graph(dag, nx.DiGraph)
    cpdag.add_edges_from(dag.edges)
    cpdag.add_edges_from((head, tail) for tail, head in find_reversible(parents, is_known))
    return cpdag


def find_reversible(
    parents: Mapping[Any, Collection[Any]], is_known: Callable[[Any, Any], bool] | None
) -> list[tuple[Any, Any]]:
    """The arrows that point the other way in some equivalent DAG.

    An arrow keeps its direction if it is in a v-structure, if `is_known` says so, or if it
    follows from those by Meek's four rules (1995), which are complete. With the nodes in
    topological order, one pass settles nearly everything.
    """
    arrows = [(tail, head) for head in parents for tail in parents[head]]
    neighbours = {node: set(family) for node, family in parents.items()}
    for tail, head in arrows:
        neighbours[tail].add(head)
    compelled: dict[Hashable, set[Hashable]] = {node: set() for node in parents}
    reversible = []
    for tail, head in arrows:
        shielded = neighbours[tail].intersection(parents[head])
        in_v_structure = len(shielded) < len(parents[head]) - 1
        if in_v_structure or (is_known is not None and is_known(tail, head)):
            compelled[head].add(tail)
        else:
            reversible.append((tail, head))

    while True:
        for tail, head in reversible:
            if _follows_by_meek(tail, head, compelled, neighbours):
                compelled[head].add(tail)
        unsettled = [(tail, head) for tail, head in reversible if tail not in compelled[head]]
        if len(unsettled) == len(reversible):
            return reversible
        reversible = unsettled


def _follows_by_meek(
    tail: Hashable,
    head: Hashable,
    compelled: Mapping[Hashable, set[Hashable]],
    neighbours: Mapping[Hashable, set[Hashable]],
) -> bool:
    """Whether Meek's rules direct an edge so. `compelled` holds each node's sure parents so far."""
    # Rule 1: other -> tail, and the other is not adjacent to the head.
    if not compelled[tail] <= neighbours[head]:
        return True
    middles = compelled[head] & neighbours[tail]
    # Rule 2: tail -> middle -> head.
    if any(tail in compelled[middle] for middle in middles):
        return True
    # Rule 3: two middles that are not adjacent to each other.
    couples = itertools.combinations(middles - compelled[tail], 2)
    if any(b not in neighbours[a] for a, b in couples):
        return True
    # Rule 4: other -> middle -> head, and the other is adjacent to the tail but not to the head.
    return any((compelled[middle] & neighbours[tail]) - neighbours[head] for middle in middles)


def to_dag(pdag: nx.DiGraph, strict: bool = False) -> nx.DiGraph:
    """Direct the undirected edges, with no new v-structure where that can be done.

    This is Dor and Tarsi's method (1992). Unless `strict`, it does not give up: it takes the sink
    that does least harm, so the result is acyclic even if the input has no consistent extension.
    """
    remaining = nx.DiGraph(pdag)
    dag = nx.DiGraph()
    dag.add_nodes_from(pdag)
    # Labels of mixed types have no order of their own, and insertion order may vary.
    harms = {node: _harm_as_sink(remaining, node) for node in sorted(pdag, key=repr)}
    while harms:
        sink = min(harms, key=harms.__getitem__)
        if strict and any(harms[sink]):
            raise ValueError(
                f"The PDAG stands for no DAG: the edges among {listed(harms)} cannot be directed "
                "without a cycle or a new collider. Direct them yourself, and pass a DAG."
            )
        neighbours = {*remaining.pred[sink], *remaining.succ[sink]} - {sink}
        dag.add_edges_from((other, sink) for other in harms if other in neighbours)
        remaining.remove_node(sink)
        del harms[sink]
        for other in neighbours:
            harms[other] = _harm_as_sink(remaining, other)
    return dag


def _harm_as_sink(pdag: nx.DiGraph, node: Hashable) -> tuple[int, int]:
    """How many arrows would turn round, and v-structures arise, if all pointed into this node."""
    incoming = set(pdag.pred[node])
    undirected = incoming & set(pdag.succ[node])
    turned = len(pdag.succ[node]) - len(undirected)
    v_structures = 0
    for other in undirected:
        v_structures += len(incoming - {other, *pdag.pred[other], *pdag.succ[other]})
    return turned, v_structures
