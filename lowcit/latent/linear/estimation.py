"""Starting values for a linear model, its fit from several of them, and a canonical scale."""

import networkx as nx
import numpy as np

from lowcit.latent.linear.measurements import Measurements
from lowcit.latent.linear.model import LinearModel
from lowcit.latent.linear.parameters import pattern_of
from lowcit.networks.covariance import CovarianceFit, fit_covariance, maximise, total_effects
from lowcit.support.least_squares import solve_standardised

MAX_STARTS = 10
"""The most starts. Nearly always the first two agree, and then no more are tried."""
MAX_STEPS = 2_000
"""The steps of one start where the caller sets no limit. A clean fit takes under a tenth."""
_SAME_MAXIMUM = 1e-7
"""Two starts whose log-likelihoods per case are this close have found the same maximum."""
_FIRST_JITTER = 0.05
"""The noise in the first start's slopes. It parts hidden nodes that have the same children."""
_LATER_JITTER = 0.3
"""The noise in the later starts' slopes, which is enough to turn a weak one round."""
_PROXY_NOISE = 0.3
"""The variance added to a proxy. Without it, the proxy would explain its own parts too well."""


def estimate(
    model: LinearModel,
    measurements: Measurements,
    seed: int = 0,
    starts: int = MAX_STARTS,
    max_steps: int = MAX_STEPS,
) -> CovarianceFit:
    """The maximum for standardised columns, with hidden nodes of variance 1."""
    fit = fit_moments(model, measurements.covariance, seed, starts, max_steps)
    if measurements.missing_share:
        # A step on the rows costs far more than one on their covariance, which ends close by.
        pattern = pattern_of(model, scaled=True)
        likelihood = measurements.likelihood
        fit = maximise(pattern, likelihood, fit.slopes, fit.errors, max_steps=max_steps)
    return _in_canonical_scale(model, fit)


def fit_moments(
    model: LinearModel,
    covariance: np.ndarray,
    seed: int = 0,
    starts: int = MAX_STARTS,
    max_steps: int = MAX_STEPS,
) -> CovarianceFit:
    """The best fit to a covariance. Starts are tried until two reach the same best value."""
    pattern = pattern_of(model, scaled=True)
    rng = np.random.default_rng(seed)
    slopes, errors = guess(nx.relabel_nodes(model.graph, model.position), covariance)
    fits: list[CovarianceFit] = []
    for attempt in range(min(starts, MAX_STARTS)):
        jitter = rng.normal(0, _LATER_JITTER if attempt else _FIRST_JITTER, slopes.shape)
        # A node with many parents would otherwise get more noise than it has variance.
        jitter /= np.sqrt(np.maximum(np.count_nonzero(slopes, axis=0), 1))
        fits.append(
            fit_covariance(pattern, covariance, slopes + jitter, errors, max_steps=max_steps)
        )
        highest = max(fit.log_likelihood for fit in fits)
        best = [fit for fit in fits if fit.log_likelihood > highest - _SAME_MAXIMUM]
        if len(best) > 1:
            break
    return max(best, key=lambda fit: fit.converged)


def guess(graph: nx.DiGraph, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and errors by regression, with a proxy for each hidden node of a numbered DAG.

    The proxy is the first principal component of the node's children.
    """
    columns = len(covariance)
    proxies = np.eye(len(graph), columns)
    for node in reversed(list(nx.topological_sort(graph))):
        if node >= columns and graph.succ[node]:
            children = proxies[list(graph.succ[node])]
            variances, axes = np.linalg.eigh(children @ covariance @ children.T)
            proxies[node] = axes[:, -1] @ children / np.sqrt(variances[-1] or 1)
    joint = proxies @ covariance @ proxies.T
    hidden = np.arange(columns, len(graph))
    joint[hidden] /= np.sqrt(1 + _PROXY_NOISE)
    joint[:, hidden] /= np.sqrt(1 + _PROXY_NOISE)
    joint[hidden, hidden] = 1
    return regress(joint, [list(graph.pred[node]) for node in sorted(graph)])


def regress(joint: np.ndarray, parents: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and the errors' covariance of a DAG, from the covariance of all its nodes."""
    slopes = np.zeros_like(joint)
    for node, tails in enumerate(parents):
        if tails:
            slopes[tails, node] = solve_standardised(joint[tails][:, tails], joint[tails, node])
    return slopes, np.diag(joint.diagonal() - (slopes * joint).sum(axis=0))


def node_covariance(slopes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The covariance of all the nodes, hidden ones included."""
    effects = total_effects(slopes)
    return effects @ errors @ effects.T


def _in_canonical_scale(model: LinearModel, fit: CovarianceFit) -> CovarianceFit:
    """Each hidden node gets a variance of 1, and the sign with which it raises most children."""
    variances = node_covariance(fit.slopes, fit.errors).diagonal()
    units = np.sqrt(np.where(variances > 0, variances, 1))
    units[: len(model.observed)] = 1
    for label in reversed(list(nx.topological_sort(model.graph))):
        node = model.position[label]
        if label in model.hidden and (fit.slopes[node] / units).sum() < 0:
            units[node] *= -1
    return fit._replace(
        slopes=fit.slopes * units[:, None] / units, errors=fit.errors / np.outer(units, units)
    )
