"""Converting graphs between networkx and causal-learn."""

from collections.abc import Hashable, Sequence
from typing import Any

import networkx as nx
import numpy as np
from causallearn.graph.Endpoint import Endpoint
from causallearn.graph.GeneralGraph import GeneralGraph
from causallearn.graph.GraphClass import CausalGraph
from causallearn.graph.GraphNode import GraphNode
from causallearn.graph.NodeType import NodeType

_TAIL = Endpoint.TAIL.value
"""In causal-learn's matrix, `graph[a, b]` is the mark at a's end. This one is a tail."""
_ARROW = Endpoint.ARROW.value
"""This mark is an arrowhead."""
_MARK_NAMES = {_TAIL: "tail", Endpoint.CIRCLE.value: "circle"}
"""These are lowcit's names for the marks. Any other mark includes an arrowhead."""


def node_names(labels: Sequence[Hashable]) -> list[str]:
    """The labels as text; the columns of an array are X1..Xn, as in `pc`."""
    if list(labels) == list(range(len(labels))):
        return [f"X{position + 1}" for position in range(len(labels))]
    names = [str(label) for label in labels]
    return names if len(set(names)) == len(names) else [repr(label) for label in labels]


def to_networkx(graph: Any) -> nx.DiGraph:
    """A graph on the nodes' names, in which latents have the attribute `latent`.

    Only ``a --> b`` is one arc. Any other edge is both arcs, since FCI's ``a o-> b`` and
    ``a <-> b`` do not say that a causes b. Where an edge has a circle or two heads, each arc has
    the attribute `mark`: "tail", "arrow" or "circle", at the end that the arc runs to.
    """
    general = graph.G if isinstance(graph, CausalGraph) else graph
    if not isinstance(general, GeneralGraph):
        raise TypeError(
            "A causal-learn graph must be a CausalGraph, GeneralGraph or Dag, "
            f"not {type(graph).__name__}."
        )
    plain = nx.DiGraph()
    for node in general.get_nodes():
        plain.add_node(node.get_name(), latent=node.get_node_type() == NodeType.LATENT)
    names = list(plain)
    for a, b in np.argwhere(general.graph != 0):
        mark_at_a = general.graph[a, b]
        mark_at_b = general.graph[b, a]
        if mark_at_a == _TAIL and mark_at_b in (_TAIL, _ARROW):
            plain.add_edge(names[a], names[b])
        elif (mark_at_a, mark_at_b) != (_ARROW, _TAIL):
            plain.add_edge(names[a], names[b], mark=_MARK_NAMES.get(mark_at_b, "arrow"))
    return plain


def to_causal_graph(cpdag: nx.DiGraph, names: Sequence[str]) -> CausalGraph:
    """The CPDAG, its nodes in the same order under these names."""
    arcs = nx.to_numpy_array(cpdag, dtype=bool, weight=None)
    # Filling an empty graph in afterwards avoids the host's quadratic loop in Python.
    general = GeneralGraph([])
    general.nodes = [GraphNode(name) for name in names]
    general.node_map = {node: position for position, node in enumerate(general.nodes)}
    general.num_vars = len(names)
    general.graph = np.zeros(arcs.shape, int)
    general.graph[arcs.T] = _ARROW
    general.graph[arcs] = _TAIL  # An undirected edge is both arcs, and so gets two tails.
    general.dpath = _ancestor_matrix(arcs & ~arcs.T)
    converted = CausalGraph(0)
    converted.G = general
    converted.sepset = np.empty(arcs.shape, object)
    return converted


def _ancestor_matrix(arrows: np.ndarray) -> np.ndarray:
    """[node, other]: 1 if the other is the node itself or an ancestor of it."""
    ancestors = np.eye(len(arrows), dtype=int)
    dag = nx.from_numpy_array(arrows, create_using=nx.DiGraph)
    for node in nx.topological_sort(dag):
        for parent in dag.pred[node]:
            ancestors[node] |= ancestors[parent]
    return ancestors
