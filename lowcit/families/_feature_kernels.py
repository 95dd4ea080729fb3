"""The score of columns as a Gaussian of their features."""

import math

import numpy as np

from lowcit.data._layout import CHILD, FACTOR_A, FACTOR_B, MAX_FEATURES, PRODUCT, Moments, Scratch
from lowcit.families._moment_kernels import factor, gather
from lowcit.scores.calls import NAT
from lowcit.support.jit import inlined_kernel, inner_kernel

CURVE_VARIANCE = 0.3
"""The prior variance of all the partial correlations of two columns but their first, together."""
_KEPT_COSTS = 64
"""A pair's cost is kept for fewer degrees of freedom than this, since its logarithms are slow."""


@inlined_kernel
def count_degrees(moments: Moments, a: int, b: int, width_a: int, width_b: int) -> int:
    """The degrees of freedom of two columns' dependence, with those that learned features took."""
    learned = moments.absorbed[a] * moments.leads[b] + moments.absorbed[b] * moments.leads[a]
    return width_a * width_b + learned


@inner_kernel
def _cost_of_effects(count: int, cases: float) -> float:
    """The gain in likelihood at which so many effects, shrunken by their prior, break even."""
    signal_to_noise = cases * CURVE_VARIANCE / count
    by_chance = -cases / 2 * math.log1p(-min(count / cases, 0.99))
    return by_chance * (1 + 1 / signal_to_noise) * math.log1p(signal_to_noise)


@inlined_kernel
def cost_of_pair(
    moments: Moments,
    a: int,
    b: int,
    cases: float,
    kept_costs: np.ndarray,
    penalty: float,
    arrow_cost: int,
) -> int:
    """The cost of two columns' covariances, in fixed point: BIC's for the first, and the curves'.

    `kept_costs` holds the nats for each number of degrees of freedom, or 0 until they are needed.
    """
    i, j = np.uint64(a), np.uint64(b)
    degrees = count_degrees(moments, i, j, moments.scored[i], moments.scored[j])
    cost = kept_costs[np.uint64(degrees)] if degrees < len(kept_costs) else 0.0
    if cost == 0:
        cost = math.log1p(cases) / 2
        if degrees > 1:
            cost += _cost_of_effects(degrees - 1, cases)
        if degrees < len(kept_costs):
            kept_costs[np.uint64(degrees)] = cost
    if len(moments.observed):
        # Filled cells add no evidence, but the likelihood counts them as if they did.
        return int((cost * penalty * NAT + arrow_cost) / moments.observed[i, j]) - arrow_cost
    return int(cost * penalty * NAT)


@inlined_kernel
def place_of(members: np.ndarray, member: int) -> int:
    """Where a number first stands in a list, or -1."""
    for place in range(len(members)):
        if members[place] == member:
            return place
    return -1


@inlined_kernel
def _list_features(moments: Moments, column: int, features: np.ndarray, size: int) -> int:
    """Append a column's scored features to a list of this size, and return the new size."""
    for feature in range(moments.scored[column]):
        features[min(size + feature, MAX_FEATURES)] = moments.starts[column] + feature
    return size + moments.scored[column]


@inner_kernel
def score_features(
    moments: Moments,
    scratch: Scratch,
    members: np.ndarray,
    given: int,
    layer: int,
    penalty: float,
    arrow_cost: int,
) -> float:
    """The log-likelihood of the members' features given the first few members', less its cost."""
    features = scratch.features
    cases = moments.cases[layer]
    most_features = min(MAX_FEATURES, cases / 2)
    kept_costs = scratch.matrix[0, :_KEPT_COSTS]  # The matrix is not needed until later.
    for degrees in range(len(kept_costs)):
        kept_costs[degrees] = 0.0

    size = 0
    given_size = 0
    pair_costs = 0
    for place in range(len(members)):
        member = members[place]
        size = _list_features(moments, member, features, size)
        # A lone column is scored however few the rows, so that some graph is always possible.
        if size > (most_features if place > 0 else MAX_FEATURES):
            return -math.inf
        if place < given:
            given_size = size
        else:
            for other in members[:place]:
                pair_costs += cost_of_pair(
                    moments, member, other, cases, kept_costs, penalty, arrow_cost
                )

    full_size = size
    product_cost = 0.0
    log_determinant = 0.0
    if len(moments.interactions):
        full_size, product_cost = _list_products(moments, scratch, members, size, cases)
    if full_size > size:
        if full_size > most_features:
            return -math.inf
        # A product explains the other members, but is not itself explained by them.
        log_determinant = -_factor_products(moments, scratch, members, layer, size, full_size)
    gather(moments.covariance[layer], features[:full_size], scratch.matrix)
    log_determinant += factor(scratch.matrix, full_size, given_size)
    return -cases / 2 * log_determinant - penalty * product_cost - pair_costs / NAT


@inlined_kernel
def _list_products(
    moments: Moments, scratch: Scratch, members: np.ndarray, size: int, cases: float
) -> tuple[int, float]:
    """Append the product of each interaction among the members to their `size` features.

    Marks the products' factors, and returns the list's new size and the products' cost in nats.
    """
    for place in range(len(members)):
        scratch.is_factor[place] = 0
    full_size = size
    cost = 0.0
    for interaction in moments.interactions:
        a, b = interaction[FACTOR_A], interaction[FACTOR_B]
        place_a, place_b = place_of(members, a), place_of(members, b)
        if place_a < 0 or place_b < 0 or place_of(members, interaction[CHILD]) < 0:
            continue
        scratch.is_factor[place_a] = 1
        scratch.is_factor[place_b] = 1
        product = interaction[PRODUCT]
        listed = scratch.features[size : min(full_size, MAX_FEATURES)]
        if place_of(listed, moments.starts[product]) >= 0:
            continue
        for member in members:
            if member != a and member != b:
                cost += _cost_of_effects(moments.scored[product] * moments.scored[member], cases)
        full_size = _list_features(moments, product, scratch.features, full_size)
    return full_size, cost


@inlined_kernel
def _factor_products(
    moments: Moments, scratch: Scratch, members: np.ndarray, layer: int, start: int, stop: int
) -> float:
    """The log-determinant of the products in scratch.features[start:stop], given their factors."""
    features = scratch.product_features
    of_factors = 0
    for place in range(len(members)):
        if scratch.is_factor[place]:
            of_factors = _list_features(moments, members[place], features, of_factors)
    for place in range(start, stop):
        features[of_factors + place - start] = scratch.features[place]
    size = of_factors + stop - start
    gather(moments.covariance[layer], features[:size], scratch.matrix)
    return factor(scratch.matrix, size, of_factors)
