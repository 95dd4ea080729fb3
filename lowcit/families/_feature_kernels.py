"""The score of columns as a Gaussian of their features."""

import math

import numpy as np

from lowcit.data._layout import MAX_FEATURES, Moments, Scratch
from lowcit.families._moment_kernels import factor, gather
from lowcit.scores.calls import NAT
from lowcit.support.jit import inlined_kernel, inner_kernel

CURVE_VARIANCE = 0.3
"""The prior variance of all the partial correlations of two columns but their first, together."""


@inlined_kernel
def count_degrees(moments: Moments, a: int, b: int, width_a: int, width_b: int) -> int:
    """Those of two columns' dependence. Learned features bring those that their learning took."""
    learned = moments.absorbed[a] * moments.leads[b] + moments.absorbed[b] * moments.leads[a]
    return width_a * width_b + learned


@inner_kernel
def _cost_of_effects(count: int, cases: float) -> float:
    """The gain in likelihood at which so many effects, shrunken by their prior, break even."""
    ratio = cases * CURVE_VARIANCE / count
    by_chance = -cases / 2 * math.log1p(-min(count / cases, 0.99))
    return by_chance * (1 + 1 / ratio) * math.log1p(ratio)


@inlined_kernel
def cost_of_pair(
    moments: Moments, a: int, b: int, cases: float, known: np.ndarray, penalty: float, arrow: int
) -> int:
    """Of two columns' covariances, in fixed point. `known` keeps nats by their number."""
    i, j = np.uint64(a), np.uint64(b)
    degrees = count_degrees(moments, i, j, moments.scored[i], moments.scored[j])
    cost = known[np.uint64(degrees)] if degrees < len(known) else 0.0
    if cost == 0:
        cost = math.log1p(cases) / 2 + (_cost_of_effects(degrees - 1, cases) if degrees > 1 else 0)
        if degrees < len(known):
            known[np.uint64(degrees)] = cost
    if len(moments.observed):
        # Filled cells add no evidence, but the likelihood counts them as if they did.
        return int((cost * penalty * NAT + arrow) / moments.observed[i, j]) - arrow
    return int(cost * penalty * NAT)


@inlined_kernel
def place_of(members: np.ndarray, member: int) -> int:
    for at in range(len(members)):
        if members[at] == member:
            return at
    return -1


@inlined_kernel
def _list_features(moments: Moments, column: int, features: np.ndarray, size: int) -> int:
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
    arrow: int,
) -> float:
    """The log-likelihood of the members' features given the first few, less its cost."""
    features, cases, size, start, cost = scratch.lists[4], moments.cases[layer], 0, 0, 0.0
    known, most, pairs = scratch.matrix[0, :64], min(MAX_FEATURES, cases / 2), 0
    for at in range(len(known)):
        known[at] = 0.0
    for at in range(len(members)):
        member = members[at]
        for other in members[: at * (at >= given)]:
            pairs += cost_of_pair(moments, member, other, cases, known, penalty, arrow)
        size = _list_features(moments, member, features, size)
        if size > (most if at else MAX_FEATURES):
            return -math.inf
        start = size if at < given else start
    # A product explains the other members, but is not itself explained by them.
    whole, log_determinant, factors = size, 0.0, scratch.lists[3]
    for at in range(len(members) * (len(moments.interactions) > 0)):
        factors[at] = 0
    for row in moments.interactions:
        child, a, b, product = row[0], row[1], row[2], row[3]
        at_a, at_b, listed = place_of(members, a), place_of(members, b), False
        if min(at_a, at_b) < 0 or place_of(members, child) < 0:
            continue
        for feature in features[size : min(whole, MAX_FEATURES)]:
            listed |= feature == moments.starts[product]
        for member in members[: len(members) * (not listed)]:
            if member != a and member != b:
                cost += _cost_of_effects(moments.scored[product] * moments.scored[member], cases)
        whole = whole if listed else _list_features(moments, product, features, whole)
        factors[at_a] = factors[at_b] = 1
    if whole > size:
        if whole > most:
            return -math.inf
        terms, count = scratch.lists[5], 0
        for at in range(len(members)):
            count = _list_features(moments, members[at], terms, count) if factors[at] else count
        for at in range(size, whole):
            terms[count + at - size] = features[at]
        gather(moments.covariance[layer], terms[: count + whole - size], scratch.matrix)
        log_determinant = -factor(scratch.matrix, count + whole - size, count)
    gather(moments.covariance[layer], features[:whole], scratch.matrix)
    log_determinant += factor(scratch.matrix, whole, start)
    return -cases / 2 * log_determinant - penalty * cost - pairs / NAT
