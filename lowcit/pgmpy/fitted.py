"""A learned DAG, fitted to a table, as one of pgmpy's networks."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.factors.discrete import TabularCPD

from lowcit.networks import Schema
from lowcit.networks.discrete import DiscreteFit
from lowcit.networks.fitting import fit_for_pgmpy, fitted_dag
from lowcit.networks.gaussian import GaussianFit
from lowcit.networks.schema import Reader
from lowcit.pgmpy.exported import DiscreteNetwork, GaussianNetwork
from lowcit.pgmpy.graphs import to_model


def to_network(dag: nx.DiGraph, schema: Schema, data: Any, **options: Any) -> Any:
    """The DAG with its arrows' attributes, and with data its fitted distributions."""
    if data is None:
        return to_model(dag)
    return export(dag, *fit_for_pgmpy(dag, schema, data, **options))


def export(dag: nx.DiGraph, fit: DiscreteFit | GaussianFit, reader: Reader) -> Any:
    fitted = fitted_dag(dag, fit.structure)
    kind: type = GaussianNetwork if isinstance(fit, GaussianFit) else DiscreteNetwork
    cpds = _linear_cpds(fit) if isinstance(fit, GaussianFit) else _tabular_cpds(fit)
    network, by_node = to_model(fitted, kind), {cpd.variable: cpd for cpd in cpds}
    network.cpds = [by_node[node] for node in fitted]  # add_cpds takes quadratic time
    network.reader = reader
    return network


def _parents(fit: DiscreteFit | GaussianFit) -> list[tuple[Hashable, list[Hashable]]]:
    model = fit.structure
    return [(node, list(model.labels(model.parents[at]))) for at, node in enumerate(model.nodes)]


def _tabular_cpds(fit: DiscreteFit) -> list[TabularCPD]:
    names = {label: coding.names for label, coding in fit.codings.items()}
    return [
        TabularCPD(
            node,
            table.shape[-1],
            table.reshape(-1, table.shape[-1]).T,
            parents,
            table.shape[:-1],
            {member: list(names[member]) for member in (node, *parents)},
        )
        for (node, parents), table in zip(_parents(fit), fit.tables.values(), strict=True)
    ]


def _linear_cpds(fit: GaussianFit) -> list[LinearGaussianCPD]:
    equations = zip(_parents(fit), fit.equations(), strict=True)
    return [
        LinearGaussianCPD(node, [intercept, *slopes], noise, parents)
        for (node, parents), (intercept, slopes, noise) in equations
    ]
