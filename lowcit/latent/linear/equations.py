"""A fitted linear model as equations with independent errors, which is all that pgmpy can hold."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import networkx as nx
import numpy as np

from lowcit.latent.linear.estimation import regress
from lowcit.latent.linear.model import LinearModel
from lowcit.networks.covariance import CovarianceFit

_LEAST_VARIANCE = 1e-6
"""An error keeps this much of a standardised variance, since pgmpy inverts the covariance."""


class Equation(NamedTuple):
    """A node is its intercept, plus its parents times their slopes, plus normal noise."""

    intercept: float
    slopes: dict[Hashable, float]
    noise: float
    """A standard deviation."""


def independent_equations(
    model: LinearModel, fit: CovarianceFit, means: np.ndarray, units: np.ndarray
) -> dict[Hashable, Equation]:
    """The same distribution in the nodes' own `units`, with further hidden nodes if need be."""
    nodes = len(model.nodes)
    graph = nx.relabel_nodes(model.graph, model.position)
    slopes = {head: {tail: fit.slopes[tail, head] for tail in graph.pred[head]} for head in graph}
    variances = np.maximum(fit.errors.diagonal(), _LEAST_VARIANCE)
    labels = list(model.nodes)
    pairs = nx.Graph(model.numbered(model.correlated))
    for members in map(sorted, nx.connected_components(pairs)):
        block = fit.errors[np.ix_(members, members)] + 2 * _LEAST_VARIANCE * np.eye(len(members))
        is_clique = nx.density(pairs.subgraph(members)) == 1
        if is_clique and not any(graph.pred[node] for node in members):
            among, errors = regress(block, [list(range(place)) for place in range(len(members))])
            variances[members] = errors.diagonal()
            for place, node in enumerate(members):
                slopes[node] = dict(zip(members[:place], among[:place, place], strict=True))
            continue
        loadings, variances[members] = _shared_parts(block)
        for node, column in zip(members, loadings.T, strict=False):
            for place in column.nonzero()[0]:
                slopes[members[place]][len(labels)] = column[place]
            labels.append(_unused(f"error of {labels[node]}", labels))

    added = len(labels) - nodes
    means = np.pad(means, (0, added))
    units = np.pad(units, (0, added), constant_values=1)
    variances = np.pad(variances, (0, added), constant_values=1)
    equations = {}
    for node, label in enumerate(labels):
        parents = list(slopes.get(node, {}))
        scaled = [float(slopes[node][tail] * units[node] / units[tail]) for tail in parents]
        equations[label] = Equation(
            intercept=float(means[node] - means[parents] @ scaled),
            slopes={labels[tail]: slope for tail, slope in zip(parents, scaled, strict=True)},
            noise=float(math.sqrt(variances[node]) * units[node]),
        )
    return equations


def _shared_parts(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Loadings on one independent cause fewer than there are errors, and the variances left."""
    own = np.full(len(covariance), np.linalg.eigvalsh(covariance)[0] / 2)
    loadings = np.linalg.cholesky(covariance - np.diag(own))
    own[-1] += loadings[-1, -1] ** 2
    return loadings[:, :-1], own


def _unused(name: str, taken: list[Hashable]) -> str:
    while name in taken:
        name += "_"
    return name
