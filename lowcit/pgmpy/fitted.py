"""A learned DAG, fitted to a table, as one of pgmpy's networks."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

from lowcit.networks import Schema
from lowcit.networks.discrete import DiscreteFit
from lowcit.networks.fitting import fit_for_pgmpy, fitted_dag
from lowcit.networks.gaussian import GaussianFit
from lowcit.networks.schema import Reader
from lowcit.pgmpy.exported import DiscreteNetwork, GaussianNetwork
from lowcit.pgmpy.graphs import to_model
from lowcit.pgmpy.spelling import spell

_MIN_SPREAD = 0.03
"""pgmpy's own class serves only standard deviations above this, in the columns' units, since it
rounds covariances to eight decimals."""
_MAX_SPREAD = 30
"""Once a standard deviation exceeds this, `_MIN_SPREAD` rises in step with it, since SciPy refuses
a covariance whose scales are far apart."""


def to_network(dag: nx.DiGraph, schema: Schema, data: Any, **options: Any) -> Any:
    """The DAG with its arrows' attributes, and with data its fitted distributions."""
    if data is None:
        return to_model(dag)
    fit, reader = fit_for_pgmpy(dag, schema, data, **options)
    return export(dag, fit, reader)


def export(dag: nx.DiGraph, fit: DiscreteFit | GaussianFit, reader: Reader) -> Any:
    """pgmpy's own class where that will do, so that a pickle of it needs no lowcit."""
    network_class: type
    if isinstance(fit, GaussianFit):
        plain = _suits_plain_gaussian(fit, reader)
        network_class = LinearGaussianBayesianNetwork if plain else GaussianNetwork
        cpds = _linear_cpds(fit)
    else:
        plain = _suits_plain_discrete(fit)
        network_class = DiscreteBayesianNetwork if plain else DiscreteNetwork
        cpds = _tabular_cpds(fit)
    graph = fitted_dag(dag, fit.structure)
    network = to_model(graph, network_class)
    by_node = {cpd.variable: cpd for cpd in cpds}
    network.cpds = [by_node[node] for node in graph]  # `add_cpds` would take quadratic time.
    if not plain:
        network.reader = reader
    return network


def _suits_plain_gaussian(fit: GaussianFit, reader: Reader) -> bool:
    """Whether every name is text, no column is a time, and pgmpy's arithmetic is safe."""
    if not all(isinstance(label, str) for label in fit.structure.nodes):
        return False  # pgmpy could not load the file that it saves.
    if set(reader.codings.values()) != {"number"}:
        return False
    spreads = np.concatenate([fit.scale, fit.scale * fit.noise])
    return spreads.min() / max(spreads.max() / _MAX_SPREAD, 1) > _MIN_SPREAD


def _suits_plain_discrete(fit: DiscreteFit) -> bool:
    """Whether a file can hold every name as it is. It cannot hold that of a bin."""
    states = {label: coding.names for label, coding in fit.codings.items()}
    spelling = spell(states)
    return all(
        spelling.nodes[node] == node and spelling.states[node] == list(map(str, names))
        for node, names in states.items()
    )


def _parents_by_node(fit: DiscreteFit | GaussianFit) -> dict[Hashable, list[Hashable]]:
    structure = fit.structure
    return {
        node: list(structure.labels(parents))
        for node, parents in zip(structure.nodes, structure.parents, strict=True)
    }


def _tabular_cpds(fit: DiscreteFit) -> list[TabularCPD]:
    names = {label: coding.names for label, coding in fit.codings.items()}
    families = _parents_by_node(fit).items()
    return [
        TabularCPD(
            variable=node,
            variable_card=table.shape[-1],
            values=table.reshape(-1, table.shape[-1]).T,
            evidence=parents,
            evidence_card=table.shape[:-1],
            state_names={member: list(names[member]) for member in (node, *parents)},
        )
        for (node, parents), table in zip(families, fit.tables.values(), strict=True)
    ]


def _linear_cpds(fit: GaussianFit) -> list[LinearGaussianCPD]:
    cpds = []
    for (node, parents), equation in zip(
        _parents_by_node(fit).items(), fit.equations(), strict=True
    ):
        intercept, slopes, noise = equation
        cpds.append(LinearGaussianCPD(node, beta=[intercept, *slopes], std=noise, evidence=parents))
    return cpds
