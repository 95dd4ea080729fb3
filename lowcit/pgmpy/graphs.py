"""Converting graphs between networkx and pgmpy."""

from typing import Any

import networkx as nx
from pgmpy.base import DAG, PDAG

from lowcit.data import label_key


def to_networkx(graph: Any) -> nx.DiGraph:
    """A plain copy, in which latents have the attribute `latent`."""
    if not isinstance(graph, nx.DiGraph) or graph.is_multigraph():
        raise TypeError(
            f"A pgmpy graph must be a DAG or PDAG, not {type(graph).__name__}. "
            "Write a hidden common cause as a latent node of a DAG."
        )
    latents = getattr(graph, "latents", ())
    plain = nx.DiGraph()
    plain.add_nodes_from((node, {"latent": node in latents}) for node in graph.nodes())
    plain.add_edges_from(graph.edges())
    return plain


def to_model(dag: nx.DiGraph, model_class: type = DAG) -> Any:
    """The DAG, with its arrows' attributes, as pgmpy's DAG or as a network with no CPDs yet."""
    converted = model_class()
    nx.DiGraph.add_nodes_from(converted, dag)
    # pgmpy would check for a cycle at each arrow, and read a pair of tuples as something else.
    nx.DiGraph.add_edges_from(converted, dag.edges(data=True))
    return converted


def to_pdag(cpdag: nx.DiGraph) -> PDAG:
    """A graph in which an undirected edge is both arcs, as pgmpy's PDAG."""
    directed = [(a, b) for a, b in cpdag.edges if not cpdag.has_edge(b, a)]
    both_ways = [(a, b) for a, b in cpdag.edges if cpdag.has_edge(b, a)]
    undirected = [(a, b) for a, b in both_ways if label_key(a) < label_key(b)]
    pdag = PDAG(directed, undirected)
    pdag.add_nodes_from(cpdag)
    return pdag
