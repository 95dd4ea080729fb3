"""A linear model's free parameters, and how many of them the columns' covariance determines."""

from functools import lru_cache

import networkx as nx
import numpy as np

from lowcit.latent.algebra import exact
from lowcit.latent.linear.model import LinearModel
from lowcit.networks.covariance import Pattern

MAX_PARAMETERS = 3_000
"""The most parameters of a model, since its rank and its errors cost their number cubed."""


def pattern_of(model: LinearModel, *, scaled: bool = False) -> Pattern:
    """Every slope, variance and stated covariance is free.

    With `scaled`, a hidden node without parents has a variance of 1. One with parents keeps a free
    variance, which does the fit no harm and lets that variance reach zero.
    """
    nodes = len(model.nodes)
    has_parents = {head for _, head in model.arrows}
    fixed = set(model.hidden) - has_parents if scaled else set()
    variances = [(node, node) for node in model.nodes if node not in fixed]
    if len(model.arrows) + nodes + len(model.correlated) > MAX_PARAMETERS:
        raise ValueError(
            f"The model is too large: it has over {MAX_PARAMETERS:,} arrows, nodes and correlated "
            "pairs. Fit its parts one by one."
        )
    return Pattern(
        observed=len(model.observed),
        free_arrows=np.array(model.numbered(model.arrows), int).reshape(-1, 2),
        fixed_slopes=np.zeros((nodes, nodes)),
        free_errors=np.array(model.numbered([*variances, *model.correlated]), int),
        fixed_errors=np.eye(nodes),
    )


@lru_cache(maxsize=128)
def dimension(model: LinearModel) -> int:
    """The rank of the Jacobian of the covariance, exactly, at a random point modulo a prime."""
    pattern = pattern_of(model)
    rng = np.random.default_rng(0)
    count = len(pattern.is_variance)
    slopes, errors = pattern.unpack(rng.integers(1, exact.PRIME, count))
    effects = _exact_effects(model, slopes.astype(np.int64))
    on_observed = effects[: pattern.observed]
    with_nodes = exact.multiply(exact.multiply(on_observed, errors.astype(np.int64)), effects.T)
    tails, heads = pattern.free_arrows.T
    first, second = pattern.free_errors.T
    left = on_observed[:, np.concatenate([heads, first])]
    right = np.hstack([with_nodes[:, tails], on_observed[:, second]])
    # Each row is the gradient of the variance of one random sum of the columns.
    sums = rng.integers(exact.PRIME, size=(count + exact.SPARE_ROWS, pattern.observed))
    return exact.rank(exact.multiply(sums, left) * exact.multiply(sums, right) % exact.PRIME)


def degrees_of_freedom(model: LinearModel) -> int:
    """The number of independent equations that the model puts on the covariance."""
    columns = len(model.observed)
    return columns * (columns + 1) // 2 - dimension(model)


def surplus_parameters(model: LinearModel) -> int:
    """How many parameters no data can determine, apart from each hidden node's scale."""
    return len(pattern_of(model).is_variance) - len(model.hidden) - dimension(model)


def _exact_effects(model: LinearModel, slopes: np.ndarray) -> np.ndarray:
    """As `total_effects`, modulo the prime."""
    effects = np.eye(len(slopes), dtype=np.int64)
    for label in nx.topological_sort(model.graph):
        node = model.position[label]
        parents = slopes[:, node].nonzero()[0]
        effects[node] += exact.multiply(slopes[parents, node], effects[parents])
    return effects
