"""Scoring families, and choosing one node's parents. `_layout.py` explains the terms.

For a mask, `mask & -mask` is its lowest bit, and `mask &= mask - 1` clears that bit.
"""

import numba
import numpy as np

from lowcit.scores.calls import IMPOSSIBLE, NAT, UNSCORED, call_score
from lowcit.search._layout import (
    BULK_PARENTS,
    BULK_PROMISING,
    BULK_SCORE,
    BULK_TAG,
    CACHED_CHECK,
    CACHED_SCORE,
    SLOTS,
    Space,
)
from lowcit.support.jit import (
    inlined_kernel,
    inner_kernel,
    lean_kernel,
    lowest_bit,
    popcount,
    scramble,
)

_NEAR_MISS = 8 * NAT
"""A newcomer that loses less score than this is tried in place of each parent. The margin is wide
since, in a table of counts, it also pays for its cells beside the parent that it would replace."""
_NEAR_MISS_IN_BULK = 3 * NAT
"""The same margin for a family that is scored in bulk, whose parents' costs only add up."""


@inlined_kernel
def lowest_candidate(space: Space, node: int, mask: int) -> int:
    """The node's candidate that the lowest bit of the mask stands for."""
    return space.candidates[node, lowest_bit(np.uint64(mask))]


@inlined_kernel
def _list_parents(space: Space, node: int, parents: int) -> int:
    """Put the parents in the buffer `members`, and count them."""
    size = 0
    while parents:
        space.buffers.members[size] = lowest_candidate(space, node, parents)
        size += 1
        parents &= parents - 1
    return size


@inlined_kernel
def _bulk_row(space: Space, node: int, parents: int) -> np.uint64:
    """The row of `bulk_cache` and `flip_gains` for this family, which is scored if need be."""
    cache = space.bulk_cache
    filled = space.filled[node]
    tag = space.tags[node] * (SLOTS + 1) + filled
    row = scramble(np.uint64(parents) + scramble(np.uint64(tag))) & np.uint64(len(cache) - 1)
    if cache[row, BULK_TAG] != tag or cache[row, BULK_PARENTS] != parents:
        gains = space.flip_gains[row]
        arguments = (space.bulk_context, node, space.candidates[node], filled, parents, gains)
        cache[row, BULK_SCORE] = call_score(space.bulk_function, arguments)
        promising = 0
        for slot in range(np.uint64(filled)):
            is_promising = gains[slot] > -_NEAR_MISS_IN_BULK
            promising |= numba.int64(is_promising) << numba.int64(slot)
        cache[row, BULK_TAG] = tag
        cache[row, BULK_PARENTS] = parents
        cache[row, BULK_PROMISING] = promising
    return row


@inlined_kernel
def _score(space: Space, node: int, parents: int) -> int:
    """The family's score, from a cache if it is there."""
    if space.in_bulk[node]:
        score = space.bulk_cache[_bulk_row(space, node, parents), BULK_SCORE]
        if score != UNSCORED:
            return score
    key = scramble(np.uint64(parents) + scramble(np.uint64(space.tags[node])))
    row = key & np.uint64(len(space.cache) - 1)
    score = space.cache[row, CACHED_SCORE]
    if space.cache[row, CACHED_CHECK] ^ score != numba.int64(key):
        size = _list_parents(space, node, parents)
        score = call_score(space.function, (space.context, node, space.buffers.members, size))
        space.cache[row, CACHED_CHECK] = numba.int64(key) ^ score
        space.cache[row, CACHED_SCORE] = score
    return score


@inlined_kernel
def _shortlist(space: Space, node: int, parents: int, flips: int, least_gain: int) -> int:
    """Of these flips, those to score.

    In bulk, they are the best one that gains more than `least_gain`, and those of unknown gain.
    """
    if not space.in_bulk[node] or not flips:
        return flips
    row = _bulk_row(space, node, parents)
    best_flip = 0
    best_gain = np.float32(least_gain)
    unknown = 0
    flips &= space.bulk_cache[row, BULK_PROMISING]
    while flips:
        bit = flips & -flips
        gain = space.flip_gains[row, lowest_bit(np.uint64(flips))]
        flips ^= bit
        if gain == np.inf:
            unknown |= bit
        elif gain > best_gain and (gain > 0 or not parents & bit):
            best_flip = bit
            best_gain = gain
    return best_flip | unknown


@inner_kernel
def choose_parents(
    space: Space, node: int, allowed: int, required: int, start: int, new: int, near: int
) -> tuple[int, int]:
    """A node's best parents among `allowed`, and their score, by steepest ascent from `start`.

    `start` was a local optimum before the candidates in `new` came; of the others, only those in
    `near` are tried, unless they come in bulk. A step flips one candidate; failing that, the
    likeliest newcomer is tried in place of each parent. One that was not even a near miss is not
    tried again while the family only grows, since its table would cost ever more.
    """
    parents = (start & allowed) | required
    best = _score(space, node, parents)
    if space.in_bulk[node]:
        new = allowed
    near = (near | parents | new) & allowed & ~required
    flips = new & near if parents == start else near
    hopeless = 0
    while flips:
        current = parents
        near_miss = best - _NEAR_MISS
        newcomer = 0
        newcomer_score = near_miss
        space.effort[0] -= (popcount(np.uint64(parents)) + 2) ** 2

        flips = _shortlist(space, node, current, flips, -_NEAR_MISS)
        while flips:
            bit = flips & -flips
            flips ^= bit
            score = _score(space, node, current ^ bit)
            if score > best:
                best = score
                parents = current ^ bit
            elif score > newcomer_score and not current & bit:
                newcomer = bit
                newcomer_score = score
            if score < near_miss and not space.in_bulk[node]:
                hopeless |= bit & ~current

        if newcomer and parents == current:
            shortfall = best - newcomer_score
            swaps = _shortlist(space, node, current | newcomer, current & ~required, shortfall)
            while swaps:
                bit = swaps & -swaps
                swaps ^= bit
                swapped = (current ^ bit) | newcomer
                score = _score(space, node, swapped)
                if score > best:
                    best = score
                    parents = swapped

        if parents == current:
            break
        if current & ~parents:  # a parent went, so every candidate has a chance again
            hopeless = 0
        flips = near & ~hopeless
    return parents, best


@inlined_kernel
def may_change(space: Space, node: int, parents: int, score: int, allowed: int, bit: int) -> bool:
    """Whether a family may change because the candidate with this bit has come or gone."""
    if not allowed & bit:
        return (parents & bit) != 0
    if space.in_bulk[node]:
        return (space.bulk_cache[_bulk_row(space, node, parents), BULK_PROMISING] & bit) != 0
    return _score(space, node, parents | bit) > score - _NEAR_MISS


@lean_kernel
def scan(
    space: Space, parents: np.ndarray, nodes: np.ndarray, others: np.ndarray, gains: np.ndarray
) -> None:
    """Write what each of `others` would add to the family of the node at the same index.

    `nodes` is sorted, and `parents` holds every node's mask. The others need no slots.
    """
    members = space.buffers.members
    flip_gains = space.flip_gains[-1]
    start = 0
    while start < len(nodes):
        # List the node's parents, and after them as many of its others as there is room for.
        node = nodes[start]
        size = _list_parents(space, node, parents[node])
        stop = start
        while stop < len(nodes) and nodes[stop] == node and size + stop - start <= SLOTS:
            members[size + stop - start] = others[stop]
            stop += 1

        before = UNSCORED
        if space.in_bulk[node] and size < SLOTS:
            stop = min(stop, start + SLOTS - size)
            listed = size + stop - start
            arguments = (space.bulk_context, node, members, listed, (1 << size) - 1, flip_gains)
            before = call_score(space.bulk_function, arguments)
        in_bulk = before != UNSCORED
        if not in_bulk:
            before = call_score(space.function, (space.context, node, members, size))

        for pair in range(start, stop):
            if in_bulk and flip_gains[size + pair - start] < np.inf:
                gains[pair] = max(flip_gains[size + pair - start], IMPOSSIBLE)
            else:
                members[size] = others[pair]
                after = call_score(space.function, (space.context, node, members, size + 1))
                gains[pair] = after - before if after > IMPOSSIBLE else IMPOSSIBLE
        start = stop
