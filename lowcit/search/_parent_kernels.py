"""Scoring families, and choosing one node's parents.

A set of a node's candidate parents is a bit mask over their slots. To flip a candidate is to add it
to the parents or to drop it from them.
"""

from dataclasses import dataclass

import numba
import numpy as np

from lowcit.scores.calls import IMPOSSIBLE, MAX_FLIPS, NAT, UNSCORED, call_score
from lowcit.support.jit import (
    inlined_kernel,
    inner_kernel,
    lean_kernel,
    lowest_bit,
    popcount,
    scramble,
)
from lowcit.support.structs import Struct

SLOTS = MAX_FLIPS
_TAG, _PARENTS, _SCORE, _PROMISING = range(4)
_NEAR_MISS, _NEAR_MISS_IN_BULK = 8 * NAT, 3 * NAT
"""A newcomer that costs no more than this is tried in place of each parent.

A table's newcomer also pays for its cells beside the parent that it would replace.
"""


@dataclass(frozen=True)
class Space(Struct):
    """The families that the search may choose, their scores, and one thread's working memory."""

    candidates: np.ndarray
    """[node, slot]"""
    slots: np.ndarray
    """[node, other]: the other's slot among the node's candidates, or -1."""
    filled: np.ndarray
    tags: np.ndarray
    """As in `Candidates`."""
    starts: np.ndarray
    """Where each node's rows of `links` start."""
    links: np.ndarray
    """Rows of (other node, its bit among this node's candidates, this node's bit among its)."""
    cache: np.ndarray
    """Rows of (key ^ score, score), which threads share: a torn row matches no key."""
    function: int
    context: int
    in_bulk: np.ndarray
    """The nodes whose families are scored by the second function, with all their flips."""
    bulk_function: int
    bulk_context: int
    families: np.ndarray
    """This thread's cache of such families."""
    flips: np.ndarray
    """[row of `families`, slot]: what each flip gains, or infinity if that is unknown.

    The last row is working memory.
    """
    occam: int
    members: np.ndarray
    work: np.ndarray
    seed: np.ndarray
    effort: np.ndarray
    """What is left of this job's budget. Once it is spent, no node is moved."""


def new_flip_cache(nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The `families` and `flips` of a `Space` in which so many nodes are scored in bulk."""
    rows = 1 << min(nodes + 1, 8 + nodes.bit_length(), 16)
    return np.zeros((rows, _PROMISING + 1), np.int64), np.empty((rows + 1, SLOTS + 1), np.float32)


@inlined_kernel
def _list_parents(space: Space, node: int, parents: int) -> int:
    """Put them in `members`, and count them."""
    size = 0
    while parents:
        space.members[size] = space.candidates[node, lowest_bit(np.uint64(parents))]
        size, parents = size + 1, parents & parents - 1
    return size


@inlined_kernel
def _find_flips(space: Space, node: int, parents: int) -> np.uint64:
    """The row of `families` and `flips` that holds this family."""
    families, filled = space.families, space.filled[node]
    tag = space.tags[node] * (SLOTS + 1) + filled
    row = scramble(np.uint64(parents) + scramble(np.uint64(tag))) & np.uint64(len(families) - 1)
    if families[row, _TAG] != tag or families[row, _PARENTS] != parents:
        gains, promising = space.flips[row], 0
        family = space.bulk_context, node, space.candidates[node], filled, parents, gains
        families[row, _SCORE] = call_score(space.bulk_function, family)
        for slot in range(np.uint64(filled)):
            promising |= numba.int64(gains[slot] > -_NEAR_MISS_IN_BULK) << numba.int64(slot)
        families[row, _TAG], families[row, _PARENTS] = tag, parents
        families[row, _PROMISING] = promising
    return row


@inlined_kernel
def _score(space: Space, node: int, parents: int) -> int:
    if space.in_bulk[node]:
        score = space.families[_find_flips(space, node, parents), _SCORE]
        if score != UNSCORED:
            return score
    key = scramble(np.uint64(parents) + scramble(np.uint64(space.tags[node])))
    row = key & np.uint64(len(space.cache) - 1)
    score = space.cache[row, 1]
    if space.cache[row, 0] ^ score != numba.int64(key):
        size = _list_parents(space, node, parents)
        score = call_score(space.function, (space.context, node, space.members, size))
        space.cache[row, 0], space.cache[row, 1] = numba.int64(key) ^ score, score
    return score


@inlined_kernel
def _shortlist(space: Space, node: int, parents: int, flips: int, least: int) -> int:
    """Of these flips, those to score. In bulk it is the best one that gains more than `least`."""
    if not space.in_bulk[node] or not flips:
        return flips
    row, chosen, unknown, best = _find_flips(space, node, parents), 0, 0, np.float32(least)
    flips &= space.families[row, _PROMISING]
    while flips:
        bit, gain = flips & -flips, space.flips[row, lowest_bit(np.uint64(flips))]
        flips ^= bit
        if gain == np.inf:
            unknown |= bit
        elif gain > best and (gain > 0 or not parents & bit):
            best, chosen = gain, bit
    return chosen | unknown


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
    parents = start & allowed | required
    best = _score(space, node, parents)
    new = allowed if space.in_bulk[node] else new
    near = (near | parents | new) & allowed & ~required
    flips = new & near if parents == start else near
    hopeless = 0
    while flips:
        current, newcomer, least = parents, 0, best - _NEAR_MISS
        likeliest = least
        space.effort[0] -= (popcount(np.uint64(parents)) + 2) ** 2
        flips = _shortlist(space, node, current, flips, -_NEAR_MISS)
        while flips:
            bit = flips & -flips
            flips ^= bit
            score = _score(space, node, current ^ bit)
            if score > best:
                best, parents = score, current ^ bit
            elif score > likeliest and not current & bit:
                likeliest, newcomer = score, bit
            hopeless |= bit & ~current if score < least and not space.in_bulk[node] else 0
        swaps = current & ~required if newcomer and parents == current else 0
        swaps = _shortlist(space, node, current | newcomer, swaps, best - likeliest)
        while swaps:
            trial = current ^ (swaps & -swaps) | newcomer
            swaps &= swaps - 1
            score = _score(space, node, trial)
            if score > best:
                best, parents = score, trial
        hopeless = 0 if current & ~parents else hopeless
        flips = near & ~hopeless if parents != current else 0
    return parents, best


@inlined_kernel
def may_change(space: Space, node: int, parents: int, score: int, allowed: int, bit: int) -> bool:
    """Whether a family may change because one candidate has come or gone."""
    if not allowed & bit:
        return parents & bit != 0
    if space.in_bulk[node]:
        return space.families[_find_flips(space, node, parents), _PROMISING] & bit != 0
    return _score(space, node, parents | bit) > score - _NEAR_MISS


@lean_kernel
def scan(space: Space, parents: np.ndarray, pairs: np.ndarray, gains: np.ndarray) -> None:
    """What each (node, other) would add to the node's family, whose mask is in `parents`."""
    members, flips, start = space.members, space.flips[-1], 0
    while start < len(pairs):
        node, stop = pairs[start, 0], start
        size = _list_parents(space, node, parents[node])
        while stop < len(pairs) and pairs[stop, 0] == node and size + stop - start <= SLOTS:
            members[size + stop - start], stop = pairs[stop, 1], stop + 1
        before, in_bulk = UNSCORED, space.in_bulk[node] and size < SLOTS
        if in_bulk:
            stop = min(stop, start + SLOTS - size)
            family = space.bulk_context, node, members, size + stop - start, (1 << size) - 1, flips
            before = call_score(space.bulk_function, family)
            in_bulk = before != UNSCORED
        if not in_bulk:
            before = call_score(space.function, (space.context, node, members, size))
        for at in range(start, stop):
            if in_bulk and flips[size + at - start] < np.inf:
                gains[at] = max(flips[size + at - start], IMPOSSIBLE)
            else:
                members[size] = pairs[at, 1]
                after = call_score(space.function, (space.context, node, members, size + 1))
                gains[at] = after - before if after > IMPOSSIBLE else IMPOSSIBLE
        start = stop
