"""The score of a family of features, with what each candidate's coming or going would gain.

Each feature of each candidate has a lane. One Cholesky factorisation of the family runs over all
the lanes at once. It leaves in a non-parent's lane its covariances with the orthonormalised family,
and in a parent's lane its column of the inverse factor. The sums of their squares are the variance
that the family explains and the precision, and a flip gains by how the node's rows change them.

Each column has a slot: the candidates in their order, and then the node. Sets of slots are bits.
The widest columns get the first lanes, so a sum over lanes that lie far apart can stop early.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowcit.data._layout import CHILD, FACTOR_A, FACTOR_B, MAX_FEATURES, Moments, aligned_words
from lowcit.families._feature_kernels import cost_of_pair
from lowcit.families._moment_kernels import LEAST_PRODUCT, RIDGE, layer_of
from lowcit.families._vectors import round_up
from lowcit.scores.calls import IMPOSSIBLE, MAX_FLIPS, NAT, UNSCORED
from lowcit.support.jit import inlined_kernel, inner_kernel, lowest_bit
from lowcit.support.structs import Struct

_STRIDE = 16
"""The lanes are padded to a multiple of this, so that the vectorised loops leave no remainder."""
_SMALL_SHARE = 0.2
"""Below this share of a variance, three terms of a series give its logarithm to a millionth."""


@dataclass(frozen=True)
class FlipContext(Struct):
    """All that `score_flips` needs, for one thread."""

    moments: Moments
    filter_of: np.ndarray
    penalty: float
    arrow_cost: int
    features: np.ndarray
    """The feature in each lane."""
    first_lane: np.ndarray
    """Where each slot's lanes start."""
    widths: np.ndarray
    """How many lanes each slot has."""
    lanes_from: np.ndarray
    """[width]: how many lanes the columns of at least this width have."""
    rows: np.ndarray
    """[feature of the family, lane]: the factor."""
    outside: np.ndarray
    """For each lane, 1 until its feature joins the factor, and then 0."""
    weights: np.ndarray
    """The entries of the earlier rows in the lane that is joining."""
    squares: np.ndarray
    """For each lane, the sum of its squares in the rows so far."""
    parent_squares: np.ndarray
    """The same, in the parents' rows alone."""
    bands: np.ndarray
    """[distance, lane]: the sum of the products of two lanes of one column, in all the rows."""
    parent_bands: np.ndarray
    """The same, in the parents' rows alone."""
    block: np.ndarray
    """Room to factor one column's features."""
    costs: np.ndarray
    """[layer, degrees of freedom]: the costs of pairs, as they are found."""

    @classmethod
    def of(
        cls, moments: Moments, filter_of: np.ndarray, penalty: float, arrow_cost: int
    ) -> "FlipContext":
        def padded(size: int) -> int:
            return (size // _STRIDE + 1) * _STRIDE

        def floats(rows: int, columns: int) -> np.ndarray:
            return aligned_words(rows, columns).view(float)

        widest_columns = np.sort(moments.scored)[-(MAX_FLIPS + 1) :]
        lanes = padded(int(widest_columns.sum()))
        side = int(widest_columns[-1]) + 1
        outside, weights, squares, parent_squares = floats(4, lanes)
        return cls(
            moments=moments,
            filter_of=filter_of,
            penalty=penalty,
            arrow_cost=arrow_cost,
            features=np.zeros(lanes, np.uint64),
            first_lane=np.empty(MAX_FLIPS + 1, np.uint64),
            widths=np.empty(MAX_FLIPS + 1, np.uint64),
            lanes_from=np.empty(side + 1, np.uint64),
            rows=floats(min(lanes, MAX_FEATURES), lanes + padded(side)),
            outside=outside,
            weights=weights,
            squares=squares,
            parent_squares=parent_squares,
            bands=floats(side, lanes),
            parent_bands=floats(side, lanes),
            block=np.empty((side, side)),
            costs=np.zeros((len(moments.cases), side * side)),
        )


def score_flips(
    context: FlipContext, node: int, candidates: Any, size: int, parents: int, gains: Any
) -> int:
    """As `score_family` for a node with features, or UNSCORED if the family holds an interaction.

    `parents` has a bit for each of the `size` candidates. A flip that would make or break an
    interaction is given an infinite gain, and so gets scored.
    """
    moments = context.moments
    first_lane = context.first_lane
    layer = layer_of(moments, context.filter_of[node])
    covariance = moments.covariance[layer]
    cases = moments.cases[layer]
    members = parents | (1 << size)

    lanes = _lay_out_lanes(context, node, candidates, size)
    family_width = np.int64(0)
    while members:
        family_width += np.int64(context.widths[lowest_bit(np.uint64(members))])
        members &= members - 1
    room = min(MAX_FEATURES, cases / 2) - family_width
    if room < 0 and (parents or family_width > MAX_FEATURES):
        for slot in range(size):
            gains[slot] = math.inf if (parents >> slot) & 1 else -math.inf
        return IMPOSSIBLE

    padded_lanes = np.uint64(round_up(np.int64(lanes), _STRIDE))
    score, parent_rank, rank = _factor_family(
        context, covariance, cases, candidates, size, parents, padded_lanes
    )
    _sum_bands(context, parent_rank, rank)

    kept_costs = context.costs[layer]
    for slot in range(np.uint64(size)):
        first = first_lane[slot]
        stop = first + context.widths[slot]
        is_parent = (parents >> np.int64(slot)) & 1 != 0
        if stop - first == 1:
            information = _information_of_lane(context, covariance, first, is_parent)
        else:
            before = _determinant(context, covariance, context.parent_bands, first, stop, is_parent)
            after = _determinant(context, covariance, context.bands, first, stop, is_parent)
            information = abs(math.log(after / before)) / 2
        cost = context.arrow_cost + cost_of_pair(
            moments, node, candidates[slot], cases, kept_costs, context.penalty, context.arrow_cost
        )
        gain = cases * NAT * information - cost
        score -= cost if is_parent else 0
        gain_by_coming = gain if stop - first <= room else -math.inf
        gains[slot] = -gain if is_parent else gain_by_coming

    if _flag_interactions(moments, node, candidates, size, parents, gains):
        return UNSCORED
    return score


@inlined_kernel
def _lay_out_lanes(context: FlipContext, node: int, candidates: Any, size: int) -> np.uint64:
    """Give each slot its lanes, by a counting sort of the widths, and count the lanes."""
    moments = context.moments
    lanes_from = context.lanes_from
    lanes_from[:] = 0
    for slot in range(size + 1):
        column = np.uint64(candidates[slot] if slot < size else node)
        width = np.uint64(moments.scored[column])
        context.widths[slot] = width
        lanes_from[width] += width

    # Each count becomes the first lane of its width, and grows back as the lanes are handed out.
    lanes = np.uint64(0)
    for place in range(len(lanes_from) - 1, -1, -1):
        of_width = lanes_from[place]
        lanes_from[place] = lanes
        lanes += of_width
    for slot in range(size + 1):
        column = np.uint64(candidates[slot] if slot < size else node)
        width = context.widths[slot]
        first = lanes_from[width]
        context.first_lane[slot] = first
        lanes_from[width] = first + width
        for feature in range(width):
            context.features[first + feature] = moments.starts[column] + np.int64(feature)
    return lanes


@inlined_kernel
def _factor_family(
    context: FlipContext,
    covariance: np.ndarray,
    cases: float,
    candidates: Any,
    size: int,
    parents: int,
    lanes: np.uint64,
) -> tuple[int, np.uint64, np.uint64]:
    """Factor the counted parents, the other parents and the node, in that order.

    Returns the node's log-likelihood in fixed point, and the numbers of rows before and after it.
    As in F, counted parents are given, and the others are rounded with the node and alone.
    """
    for lane in range(lanes):
        context.outside[lane] = 1.0
        context.squares[lane] = 0.0
    counted_parents = 0
    waiting = parents
    while waiting:
        slot = lowest_bit(np.uint64(waiting))
        waiting &= waiting - 1
        counted_parents |= np.int64(context.moments.counted[candidates[slot]]) << slot

    rank = np.uint64(0)
    parent_rank = np.uint64(0)
    of_parents = 0
    product = 1.0
    logarithm = 0.0
    for slots in (counted_parents, parents & ~counted_parents, 1 << size):
        if slots == 1 << size:
            parent_rank = rank
            of_parents = math.floor(-cases / 2 * (logarithm + math.log(product)) * NAT + 0.5)
            for lane in range(lanes):
                context.parent_squares[lane] = context.squares[lane]
        is_given = slots == counted_parents
        waiting = slots
        while waiting:
            slot = lowest_bit(np.uint64(waiting))
            waiting &= waiting - 1
            first = context.first_lane[slot]
            for lane in range(first, first + context.widths[slot]):
                variance = _pivot(context, covariance, lanes, rank, lane)
                rank += np.uint64(1)
                if not is_given:
                    product *= variance
                if product < LEAST_PRODUCT:
                    logarithm += math.log(product)
                    product = 1.0
    of_family = math.floor(-cases / 2 * (logarithm + math.log(product)) * NAT + 0.5)
    return of_family - of_parents, parent_rank, rank


@inlined_kernel
def _pivot(
    context: FlipContext,
    covariance: np.ndarray,
    lanes: np.uint64,
    rank: np.uint64,
    joining: np.uint64,
) -> float:
    """Add a lane's feature to the factor's `rank` rows, and return its variance given those."""
    features = context.features
    rows = context.rows
    outside = context.outside
    squares = context.squares
    weights = context.weights
    covariances = covariance[features[joining]]
    variance = max(covariances[features[joining]] - squares[joining], 0.0) + RIDGE
    scale = 1 / math.sqrt(variance)

    # From here on, the lane holds a column of the inverse factor.
    for earlier in range(rank):
        weights[earlier] = rows[earlier, joining]
        rows[earlier, joining] = 0.0
    outside[joining] = 0.0
    squares[joining] = 0.0
    row = rows[rank]
    for lane in range(lanes):
        row[lane] = covariances[features[lane]] * outside[lane]
    row[joining] = 1.0

    # Four rows are subtracted in one pass, since a pass is mostly overhead.
    done = np.uint64(0)
    while done + np.uint64(4) <= rank:
        a, b, c, d = done, done + np.uint64(1), done + np.uint64(2), done + np.uint64(3)
        weight_a, weight_b, weight_c, weight_d = weights[a], weights[b], weights[c], weights[d]
        for lane in range(lanes):
            first_two = weight_a * rows[a, lane] + weight_b * rows[b, lane]
            last_two = weight_c * rows[c, lane] + weight_d * rows[d, lane]
            row[lane] -= first_two + last_two
        done += np.uint64(4)
    for earlier in range(done, rank):
        weight = weights[earlier]
        for lane in range(lanes):
            row[lane] -= weight * rows[earlier, lane]
    for lane in range(lanes):
        row[lane] *= scale
        squares[lane] += row[lane] * row[lane]
    return variance


@inlined_kernel
def _sum_bands(context: FlipContext, parent_rank: np.uint64, rank: np.uint64) -> None:
    """Fill `parent_bands` and `bands`, for the columns of several features."""
    for distance in range(len(context.bands) - 1):
        wide_lanes = np.int64(context.lanes_from[max(distance + 1, 2)])
        lanes = np.uint64(round_up(wide_lanes, _STRIDE))
        parent_band = context.parent_bands[distance]
        band = context.bands[distance]
        for lane in range(lanes):
            parent_band[lane] = 0.0
        _add_band(context.rows[:parent_rank], np.uint64(distance), parent_band, lanes)
        for lane in range(lanes):
            band[lane] = parent_band[lane]
        _add_band(context.rows[parent_rank:rank], np.uint64(distance), band, lanes)


@inner_kernel
def _add_band(rows: np.ndarray, distance: np.uint64, band: np.ndarray, lanes: np.uint64) -> None:
    """Add to each lane these rows' products of that lane and the one so far after it."""
    done = np.uint64(0)
    while done + np.uint64(4) <= len(rows):
        a, b, c, d = done, done + np.uint64(1), done + np.uint64(2), done + np.uint64(3)
        for lane in range(lanes):
            later = lane + distance
            first_two = rows[a, lane] * rows[a, later] + rows[b, lane] * rows[b, later]
            last_two = rows[c, lane] * rows[c, later] + rows[d, lane] * rows[d, later]
            band[lane] += first_two + last_two
        done += np.uint64(4)
    for row in range(done, np.uint64(len(rows))):
        for lane in range(lanes):
            band[lane] += rows[row, lane] * rows[row, lane + distance]


@inlined_kernel
def _information_of_lane(
    context: FlipContext, covariance: np.ndarray, lane: np.uint64, is_parent: bool
) -> float:
    """The nats per case that a candidate of one feature shares with the node, given the parents."""
    before = context.parent_squares[lane]
    after = context.squares[lane]
    feature = context.features[lane]
    shared = after - before
    whole = after if is_parent else covariance[feature, feature] - before
    whole = max(whole, shared) + RIDGE
    if shared > _SMALL_SHARE * whole:
        return math.log(whole / (whole - shared)) / 2
    # That logarithm is atanh(ratio), whose series is quicker.
    ratio = shared / (2 * whole - shared)
    return ratio * (1 + ratio * ratio * (1 / 3 + ratio * ratio / 5))


@inlined_kernel
def _determinant(
    context: FlipContext,
    covariance: np.ndarray,
    bands: np.ndarray,
    first: np.uint64,
    stop: np.uint64,
    is_parent: bool,
) -> float:
    """The determinant of a parent's precision in the family, or of another's covariance given it.

    The column has the lanes from `first` to `stop`. `block` gets the factor of an LDL
    decomposition, with the unscaled entries above it.
    """
    features = context.features
    block = context.block
    product = 1.0
    for i in range(stop - first):
        for j in range(i + np.uint64(1)):
            entry = bands[i - j, first + j]
            if not is_parent:
                entry = covariance[features[first + i], features[first + j]] - entry
            for k in range(j):
                entry -= block[k, i] * block[j, k]
            if j < i:
                block[j, i] = entry
                block[i, j] = entry / block[j, j]
            else:
                block[i, i] = max(entry, 0.0) + RIDGE
        product *= block[i, i]
    return product


@inlined_kernel
def _flag_interactions(
    moments: Moments, node: int, candidates: Any, size: int, parents: int, gains: Any
) -> bool:
    """Give an infinite gain to each flip that would complete or break an interaction.

    Returns whether the family holds a whole one.
    """
    members = parents | (1 << size)
    holds_one = False
    for interaction in moments.interactions:
        child, a, b = interaction[CHILD], interaction[FACTOR_A], interaction[FACTOR_B]
        in_slots = 0
        in_family = 0
        slots = 0
        for slot in range(size + 1):
            column = candidates[slot] if slot < size else node
            if column in (child, a, b):
                in_slots += 1
                in_family += (members >> slot) & 1
                slots |= 1 << slot
        flagged = 0
        if in_family == 3:
            holds_one = True
            flagged = slots & parents
        elif in_family == 2 and in_slots == 3:
            flagged = slots & ~members
        while flagged:
            gains[lowest_bit(np.uint64(flagged))] = math.inf
            flagged &= flagged - 1
    return holds_one
