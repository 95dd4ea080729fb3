"""Converting graphs between networkx and causal-learn."""

from collections.abc import Hashable, Sequence
from typing import Any

import networkx as nx
import numpy as np
from causallearn.graph.GeneralGraph import GeneralGraph
from causallearn.graph.GraphClass import CausalGraph
from causallearn.graph.GraphNode import GraphNode
from causallearn.graph.NodeType import NodeType

_TAIL, _ARROW, _CIRCLE = -1, 1, 2
_MARKS = {_TAIL: "tail", _CIRCLE: "circle"}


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
    names, marks = list(plain), general.graph
    for a, b in np.argwhere(marks != 0):
        at_a, at_b = marks[a, b], marks[b, a]
        if at_a == _TAIL and at_b in (_TAIL, _ARROW):
            plain.add_edge(names[a], names[b])
        elif (at_a, at_b) != (_ARROW, _TAIL):
            plain.add_edge(names[a], names[b], mark=_MARKS.get(at_b, "arrow"))
    return plain


def to_causal_graph(cpdag: nx.DiGraph, names: Sequence[str]) -> CausalGraph:
    """The CPDAG, its nodes in the same order under these names."""
    arcs = nx.to_numpy_array(cpdag, dtype=bool, weight=None)
    general = GeneralGraph([])  # filling it in afterwards avoids a quadratic loop in Python
    general.nodes = [GraphNode(name) for name in names]
    general.node_map = {node: position for position, node in enumerate(general.nodes)}
    general.num_vars = len(names)
    general.graph = np.where(arcs, _TAIL, np.where(arcs.T, _ARROW, 0))
    general.dpath = np.eye(len(names), dtype=int)  # [j, i] is 1 if i is an ancestor of j
    directed = nx.from_numpy_array(arcs & ~arcs.T, create_using=nx.DiGraph)
    for node in nx.topological_sort(directed):
        for parent in directed.pred[node]:
            general.dpath[node] |= general.dpath[parent]
    converted = CausalGraph(0)
    converted.G = general
    converted.sepset = np.empty(arcs.shape, object)
    return converted
