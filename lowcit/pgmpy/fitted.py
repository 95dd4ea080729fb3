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

_LEAST_SIZE, _MOST_SIZE = 0.03, 30
"""pgmpy rounds covariances to eight decimals, and SciPy refuses those that are far apart. So it
serves spreads that are not below the first, nor further apart than the two."""


def to_network(dag: nx.DiGraph, schema: Schema, data: Any, **options: Any) -> Any:
    """The DAG with its arrows' attributes, and with data its fitted distributions."""
    if data is None:
        return to_model(dag)
    return export(dag, *fit_for_pgmpy(dag, schema, data, **options))


def export(dag: nx.DiGraph, fit: DiscreteFit | GaussianFit, reader: Reader) -> Any:
    """pgmpy's own class where that will do, so that a pickle of it needs no lowcit."""
    kind: type
    if isinstance(fit, GaussianFit):
        sizes = np.concatenate([fit.scale, fit.scale * fit.noise])
        plain = (
            set(reader.codings.values()) == {"number"}
            and sizes.min() / max(sizes.max() / _MOST_SIZE, 1) > _LEAST_SIZE
        )
        kind, cpds = LinearGaussianBayesianNetwork if plain else GaussianNetwork, _linear_cpds(fit)
    else:
        states = {label: coding.names for label, coding in fit.codings.items()}
        written = {n: n for n in states}, {n: list(map(str, names)) for n, names in states.items()}
        plain = spell(states) == written  # which no bin is
        kind, cpds = DiscreteBayesianNetwork if plain else DiscreteNetwork, _tabular_cpds(fit)
    fitted = fitted_dag(dag, fit.structure)
    network, by_node = to_model(fitted, kind), {cpd.variable: cpd for cpd in cpds}
    network.cpds = [by_node[node] for node in fitted]  # add_cpds takes quadratic time
    if not plain:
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
