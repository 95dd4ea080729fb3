"""Converting between pgmpy's networks with `latents` and lowcit's latent models."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
from pgmpy.base import DAG, PDAG
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from lowcit.graphs.equivalence import to_dag
from lowcit.latent.estimation.result import Fit
from lowcit.pgmpy.graphs import to_model, to_networkx


def read_network(network: Any) -> tuple[nx.DiGraph, dict[Hashable, int], set[Hashable]]:
    """A pgmpy graph's arrows, the cardinalities that its CPDs state, and its latents."""
    cpds = getattr(network, "cpds", [])
    if not isinstance(network, DAG | PDAG) or not all(isinstance(c, TabularCPD) for c in cpds):
        raise TypeError(
            f"The model must be a pgmpy DAG or DiscreteBayesianNetwork, "
            f"not a {type(network).__name__}."
        )
    graph = to_networkx(network)
    if isinstance(network, PDAG):
        graph = to_dag(graph, strict=True)  # pgmpy's own can return a cycle
    as_parents = {v: int(k) for c in cpds for v, k in zip(c.variables, c.cardinality, strict=True)}
    stated = as_parents | {cpd.variable: int(cpd.cardinality[0]) for cpd in cpds}
    return graph, {node: stated[node] for node in graph if node in stated}, set(network.latents)


def to_network(fitted: Fit) -> DiscreteBayesianNetwork:
    model = fitted.model
    network = to_model(model.graph, DiscreteBayesianNetwork)
    network.latents = set(model.hidden)
    for at, node in enumerate(model.nodes):
        parents = list(model.labels(model.parents[at]))
        states = {axis: list(fitted.states[axis]) for axis in (node, *parents)}
        size, *parent_sizes = map(len, states.values())
        values = fitted.table(node).to_numpy().T
        network.add_cpds(TabularCPD(node, size, values, parents, parent_sizes, states))
    return network
