"""Converting between pgmpy's networks with `latents` and lowcit's latent models."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
from pgmpy.base import DAG, PDAG
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

from lowcit.graphs.equivalence import to_dag
from lowcit.latent.estimation.result import Fit
from lowcit.latent.linear.equations import Equation
from lowcit.pgmpy.graphs import to_model, to_networkx


def is_linear(network: Any) -> bool:
    return isinstance(network, LinearGaussianBayesianNetwork)


def read_network(network: Any) -> tuple[nx.DiGraph, dict[Hashable, int], set[Hashable]]:
    """A pgmpy graph's arrows, the cardinalities that its CPDs state, and its latents."""
    cpds = [] if is_linear(network) else getattr(network, "cpds", [])
    if not isinstance(network, DAG | PDAG) or not all(isinstance(c, TabularCPD) for c in cpds):
        raise TypeError(
            f"The model must be a pgmpy DAG, DiscreteBayesianNetwork or "
            f"LinearGaussianBayesianNetwork, not a {type(network).__name__}."
        )
    graph = to_networkx(network)
    if isinstance(network, PDAG):
        graph = to_dag(graph, strict=True)  # pgmpy's own `to_dag` can return a cycle.
    stated = _stated_cardinalities(cpds)
    return graph, {node: stated[node] for node in graph if node in stated}, set(network.latents)


def _stated_cardinalities(cpds: list[TabularCPD]) -> dict[Hashable, int]:
    """Each node's number of states in its own CPD, or if it has none, in that of a child."""
    stated: dict[Hashable, int] = {}
    for cpd in cpds:
        stated.update(zip(cpd.variables, map(int, cpd.cardinality), strict=True))
    for cpd in cpds:
        stated[cpd.variable] = int(cpd.cardinality[0])
    return stated


def to_network(fitted: Fit) -> DiscreteBayesianNetwork:
    """The fitted latent model as a network with `latents`."""
    model = fitted.model
    network = to_model(model.graph, DiscreteBayesianNetwork)
    network.latents = set(model.hidden)
    for node, parent_numbers in zip(model.nodes, model.parents, strict=True):
        parents = list(model.labels(parent_numbers))
        states = {member: list(fitted.states[member]) for member in (node, *parents)}
        cpd = TabularCPD(
            variable=node,
            variable_card=len(states[node]),
            values=fitted.table(node).to_numpy().T,
            evidence=parents,
            evidence_card=[len(states[parent]) for parent in parents],
            state_names=states,
        )
        network.add_cpds(cpd)
    return network


def to_linear_network(
    equations: dict[Hashable, Equation], observed: tuple[Hashable, ...]
) -> LinearGaussianBayesianNetwork:
    """These equations as a network, whose `latents` are the nodes that are not observed."""
    graph = nx.DiGraph(
        {node: list(equation.slopes) for node, equation in equations.items()}
    ).reverse()
    network = to_model(graph, LinearGaussianBayesianNetwork)
    network.latents = set(graph) - set(observed)
    for node, (intercept, slopes, noise) in equations.items():
        beta = [intercept, *slopes.values()]
        network.add_cpds(LinearGaussianCPD(node, beta=beta, std=noise, evidence=list(slopes)))
    return network
