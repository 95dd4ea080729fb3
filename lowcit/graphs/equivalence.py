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
    free = find_reversible({node: dag.pred[node] for node in nx.topological_sort(dag)}, is_known)
    cpdag = nx.empty_graph(dag, nx.DiGraph)
    cpdag.add_edges_from([*dag.edges, *((head, tail) for tail, head in free)])
    return cpdag


def find_reversible(
    parents: Mapping[Any, Collection[Any]], is_known: Callable[[Any, Any], bool] | None
) -> list[tuple[Any, Any]]:
    """The arrows that point the other way in some equivalent DAG.

    An arrow keeps its direction if it is in a v-structure, if `is_known` says so, or if it
    follows from those by Meek's four rules (1995), which are complete. With the nodes in
    topological order, one pass settles nearly everything.
    """
    near = {node: set(family) for node, family in parents.items()}
    into: dict[Hashable, set[Hashable]] = {node: set() for node in parents}
    arrows, free = [(tail, head) for head in parents for tail in parents[head]], []
    for tail, head in arrows:
        near[tail].add(head)
    for tail, head in arrows:
        collider = len(near[tail].intersection(parents[head])) < len(parents[head]) - 1
        if collider or (is_known is not None and is_known(tail, head)):
            into[head].add(tail)
        else:
            free.append((tail, head))

    def follows(tail: Hashable, head: Hashable) -> bool:
        if not into[tail] <= near[head]:
            return True
        shared = into[head] & near[tail]
        return (
            any(tail in into[middle] for middle in shared)
            or any(b not in near[a] for a, b in itertools.combinations(shared - into[tail], 2))
            or any(not into[middle] & near[tail] <= near[head] for middle in shared)
        )

    while True:
        before = len(free)
        for tail, head in free:
            if follows(tail, head):
                into[head].add(tail)
        free = [(tail, head) for tail, head in free if tail not in into[head]]
        if len(free) == before:
            return free


def to_dag(pdag: nx.DiGraph, strict: bool = False) -> nx.DiGraph:
    """Direct the undirected edges, with no new v-structure where that can be done.

    This is Dor and Tarsi's method (1992). Unless `strict`, it does not give up: it takes the sink
    that does least harm, so the result is acyclic even if the input has no consistent extension.
    """
    left, dag = nx.DiGraph(pdag), nx.DiGraph()
    dag.add_nodes_from(pdag)

    def harm(node: Hashable) -> tuple[int, int]:
        into = set(left.pred[node])
        loose = into & set(left.succ[node])
        apart = sum(len(into - {other, *left.pred[other], *left.succ[other]}) for other in loose)
        return len(left.succ[node]) - len(loose), apart

    # Labels of mixed types have no order of their own, and insertion order may vary.
    harms = {node: harm(node) for node in sorted(pdag, key=repr)}
    while harms:
        sink = min(harms, key=harms.__getitem__)
        if strict and any(harms[sink]):
            raise ValueError(
                f"The PDAG stands for no DAG: the edges among {listed(harms)} cannot be directed "
                "without a cycle or a new collider. Direct them yourself, and pass a DAG."
            )
        near = {*left.pred[sink], *left.succ[sink]} - {sink}
        dag.add_edges_from((other, sink) for other in harms if other in near)
        left.remove_node(sink)
        del harms[sink]
        harms.update({other: harm(other) for other in near})
    return dag
