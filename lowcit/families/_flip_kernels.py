"""The score of a family of features, with what each candidate's coming or going would gain.

Each feature of each candidate has a lane. One Cholesky factorisation of the family runs over all
the lanes at once. It leaves in a non-parent's lane its covariances with the orthonormalised family,
and in a parent's lane its column of the inverse factor. The sums of their squares are the variance
that the family explains and the precision, and a flip gains by how the node's rows change them.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowcit.data._layout import MAX_FEATURES, Moments, aligned_words
from lowcit.families._feature_kernels import cost_of_pair
from lowcit.families._moment_kernels import RIDGE, layer_of
from lowcit.scores.calls import IMPOSSIBLE, MAX_FLIPS, NAT, UNSCORED
from lowcit.support.jit import inlined_kernel, inner_kernel, lowest_bit
from lowcit.support.structs import Struct

_STRIDE = 16
"""The lanes are padded to a multiple of this, so that the vectorised loops leave no remainder."""
_OUTSIDE, _SQUARES, _BEFORE, _WEIGHTS = range(4)
_SMALL_SHARE = 0.2
"""Below this share of a variance, three terms of a series give its logarithm to a millionth."""


@dataclass(frozen=True)
class FlipContext(Struct):
    moments: Moments
    filter_of: np.ndarray
    penalty: float
    arrow_cost: int
    features: np.ndarray
    """The feature in each lane."""
    first_lane: np.ndarray
    rows: np.ndarray
    """[feature of the family, lane]: the factor."""
    sums: np.ndarray
    bands: np.ndarray
    """[without or with the node, distance, lane]: the products of two lanes of one column."""
    block: np.ndarray
    costs: np.ndarray
    """[layer, degrees of freedom], as they are found."""

    @classmethod
    def of(
        cls, moments: Moments, filter_of: np.ndarray, penalty: float, arrow_cost: int
    ) -> "FlipContext":
        widest = np.sort(moments.scored)[-MAX_FLIPS - 1 :]
        lanes, side = int(widest.sum()) + _STRIDE & -_STRIDE, int(widest[-1]) + 1
        return cls(
            moments,
            filter_of,
            penalty,
            arrow_cost,
            features=np.zeros(lanes, np.uint64),
            first_lane=np.empty(MAX_FLIPS + 2, np.uint64),
            rows=aligned_words(min(lanes, MAX_FEATURES), lanes + (side + _STRIDE & -_STRIDE)).view(
                float
            ),
            sums=aligned_words(_WEIGHTS + 1, lanes).view(float),
            bands=aligned_words(2 * side, lanes).view(float).reshape(2, side, lanes),
            block=np.empty((side, side)),
            costs=np.zeros((len(moments.cases), side * side)),
        )


@inlined_kernel
def _pivot(
    covariance: np.ndarray,
    features: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
    rank: np.uint64,
    lane: np.uint64,
) -> float:
    """Add a lane's feature to the factor, and return its variance given those before it."""
    source, row, lanes = covariance[features[lane]], rows[rank], np.uint64(len(features))
    outside, squares, weights = sums[_OUTSIDE], sums[_SQUARES], sums[_WEIGHTS]
    variance = max(source[features[lane]] - squares[lane], 0.0) + RIDGE
    scale = 1 / math.sqrt(variance)
    for earlier in range(rank):
        weights[earlier], rows[earlier, lane] = rows[earlier, lane], 0.0
    outside[lane] = squares[lane] = 0.0
    for at in range(lanes):
        row[at] = source[features[at]] * outside[at]
    row[lane], one, done = 1.0, np.uint64(1), np.uint64(0)
    while done + np.uint64(4) <= rank:  # four rows to a pass, since a pass is mostly overhead
        a, b, c, d = done, done + one, done + np.uint64(2), done + np.uint64(3)
        p, q, r, s = weights[a], weights[b], weights[c], weights[d]
        for at in range(lanes):
            row[at] -= (p * rows[a, at] + q * rows[b, at]) + (r * rows[c, at] + s * rows[d, at])
        done = d + one
    for earlier in range(done, rank):
        weight = weights[earlier]
        for at in range(lanes):
            row[at] -= weight * rows[earlier, at]
    for at in range(lanes):
        row[at] *= scale
        squares[at] += row[at] * row[at]
    return variance


@inner_kernel
def _add_bands(rows: np.ndarray, bands: np.ndarray, lanes: np.uint64) -> None:
    """Add to [distance, lane] these rows' products of the lane and the one so far after it."""
    for distance in range(np.uint64(len(bands))):
        for row in range(np.uint64(len(rows))):
            for lane in range(lanes):
                bands[distance, lane] += rows[row, lane] * rows[row, lane + distance]


@inlined_kernel
def _determinant(
    covariance: np.ndarray,
    features: np.ndarray,
    bands: np.ndarray,
    block: np.ndarray,
    first: np.uint64,
    stop: np.uint64,
    is_parent: bool,
) -> float:
    """Of a parent's precision among the factored features, or another's covariance given them."""
    product = 1.0
    for i in range(stop - first):
        for j in range(i + np.uint64(1)):
            entry, lane = bands[i - j, first + j], first + j
            entry = entry if is_parent else covariance[features[first + i], features[lane]] - entry
            for k in range(j):
                entry -= block[k, i] * block[j, k]
            if j < i:  # the factor of an LDL decomposition, with the unscaled entries above it
                block[j, i], block[i, j] = entry, entry / block[j, j]
            else:
                block[i, i] = max(entry, 0.0) + RIDGE
        product *= block[i, i]
    return product


def score_flips(
    context: FlipContext, node: int, others: Any, size: int, parents: int, gains: Any
) -> int:
    """As `score_family` for a node with features, or UNSCORED if the family holds an interaction.

    A flip that would make or break an interaction is given an infinite gain, and so gets scored.
    """
    moments, first_lane = context.moments, context.first_lane
    rows, sums, bands, widest = context.rows, context.sums, context.bands, 0
    layer, lanes, needed = layer_of(moments, context.filter_of[node]), np.uint64(0), 0
    covariance, cases = moments.covariance[layer], moments.cases[layer]
    members = parents | 1 << size
    for slot in range(size + 1):
        column = np.uint64(others[slot] if slot < size else node)
        first_lane[np.uint64(slot)] = lanes
        for feature in range(moments.scored[column]):
            context.features[lanes] = moments.starts[column] + feature
            lanes += np.uint64(1)
        widest = max(widest, moments.scored[column] * (slot < size))
        needed += moments.scored[column] * (members >> slot & 1)
    first_lane[size + 1], room = lanes, min(MAX_FEATURES, cases / 2) - needed
    if room < 0 and (parents or needed > MAX_FEATURES):
        for slot in range(size):
            gains[slot] = math.inf if parents >> slot & 1 else -math.inf
        return IMPOSSIBLE
    features = context.features[: np.int64(lanes) + _STRIDE - 1 & -_STRIDE]
    for lane in range(np.uint64(len(features))):
        sums[_OUTSIDE, lane], sums[_SQUARES, lane] = 1.0, 0.0

    # As in F, counted parents are given, and the other parents are rounded with the node and alone.
    rank = given = np.uint64(0)
    product, logarithm, score = 1.0, 0.0, 0
    for stage in range(3):
        waiting = parents if stage < 2 else 1 << size
        if stage == 2:
            given = rank
            score = -math.floor(-cases / 2 * (logarithm + math.log(product)) * NAT + 0.5)
            for lane in range(lanes):
                sums[_BEFORE, lane] = sums[_SQUARES, lane]
        while waiting:
            slot, waiting = lowest_bit(np.uint64(waiting)), waiting & waiting - 1
            if stage < 2 and moments.counted[others[slot]] != (stage == 0):
                continue
            for lane in range(first_lane[slot], first_lane[slot + 1]):
                variance = _pivot(covariance, features, rows, sums, rank, lane)
                rank, product = rank + np.uint64(1), product * variance if stage else 1.0
                if product < 1e-200:
                    logarithm, product = logarithm + math.log(product), 1.0
    score += math.floor(-cases / 2 * (logarithm + math.log(product)) * NAT + 0.5)

    if widest > 1:
        padded = np.uint64(len(features))
        for stage in range(2):
            for distance in range(widest):
                for lane in range(padded):
                    bands[stage, distance, lane] = bands[0, distance, lane] if stage else 0.0
            _add_bands(rows[given:rank] if stage else rows[:given], bands[stage, :widest], padded)
    costs = context.costs[layer]
    for slot in range(np.uint64(size)):
        first, stop = first_lane[slot], first_lane[slot + np.uint64(1)]
        is_parent = parents >> np.int64(slot) & 1
        cost = context.arrow_cost + cost_of_pair(
            moments, node, others[slot], cases, costs, context.penalty, context.arrow_cost
        )
        if stop - first == 1:
            before, after = sums[_BEFORE, first], sums[_SQUARES, first]
            whole = after if is_parent else covariance[features[first], features[first]] - before
            shared, whole = after - before, max(whole, after - before) + RIDGE
            x = shared / (2 * whole - shared)
            information = x * (1 + x * x * (1 / 3 + x * x / 5))
            if shared > _SMALL_SHARE * whole:
                information = math.log(whole / (whole - shared)) / 2
        else:
            ratio = 1.0
            for stage in range(2):
                ratio = (
                    _determinant(
                        covariance,
                        features,
                        bands[stage],
                        context.block,
                        first,
                        stop,
                        is_parent != 0,
                    )
                    / ratio
                )
            information = abs(math.log(ratio)) / 2
        gain = cases * NAT * information - cost
        gains[slot] = -gain if is_parent else gain if stop - first <= room else -math.inf
        score -= cost * is_parent
    for interaction in moments.interactions:
        present, possible, trio = 0, 0, 0
        for slot in range(size + 1):
            other = others[slot] if slot < size else node
            if other == interaction[0] or other == interaction[1] or other == interaction[2]:
                present, possible = present + (members >> slot & 1), possible + 1
                trio |= (slot < size) << slot
        if present == 3:
            score = UNSCORED
        elif present == 2 and possible == 3:
            trio &= ~parents
        else:
            continue
        while trio:
            gains[lowest_bit(np.uint64(trio))], trio = math.inf, trio & trio - 1
    return score
