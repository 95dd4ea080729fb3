"""Climbing: moving one node at a time to its best place. `_layout.py` explains the terms.

A node's score can change only when it passes a node that it is linked to. So it moves between
*gaps*: gap k is the run of places that have k of its linked nodes before them.
"""

import math

import numba
import numpy as np

from lowcit.scores.calls import NAT
from lowcit.search._layout import (
    AWAKE,
    BANNED,
    BIT_AT_NODE,
    BIT_AT_OTHER,
    EARLIER,
    OFFERED,
    ORDER,
    OTHER,
    PARENTS,
    PLACE,
    REQUIRED,
    SCORE,
    STALE,
    Space,
)
from lowcit.search._parent_kernels import choose_parents, lowest_candidate, may_change
from lowcit.support.jit import draw_below, inlined_kernel, inner_kernel, popcount, scramble

_VALLEY = 20 * NAT
"""A move is given up at this loss of score, since beyond lie large families that cost much time."""
_VALLEY_PER_PARENT = 4 * NAT
"""The loss must also reach this much for each parent of the mover and of the next linked node. To
pass that node, each of the two must for a while pay for the other's parents too."""
_BLOCK = 32
"""So many nodes are checked for work in one vectorised loop, and skipped together."""


@inlined_kernel
def bit_of(space: Space, node: int, other: int) -> int:
    """The other's bit among the node's candidates, or 0 if it is not one."""
    slot = numba.int64(space.slots[node, other])
    return 1 << slot if slot >= 0 else 0


@inlined_kernel
def translate(space: Space, node: int, mask: int, other: int) -> int:
    """A mask of one node's candidates, as a mask of another's."""
    translated = 0
    while mask:
        translated |= bit_of(space, other, lowest_candidate(space, node, mask))
        mask &= mask - 1
    return translated


@inlined_kernel
def _adopt(space: Space, individual: np.ndarray, node: int, parents: int, score: int) -> None:
    """Give a node new parents, and wake both ends of each arrow that comes or goes."""
    changed = parents ^ individual[PARENTS, node]
    while changed:
        individual[AWAKE, lowest_candidate(space, node, changed)] = 1
        individual[AWAKE, node] = 1
        changed &= changed - 1
    individual[PARENTS, node] = parents
    individual[SCORE, node] = score


@inner_kernel
def _shift(space: Space, individual: np.ndarray, node: int, target: int) -> None:
    """Put a node in a new place, and leave the families as they are."""
    order = individual[ORDER]
    place = individual[PLACE]
    earlier = individual[EARLIER]
    low = min(place[node], target)
    high = max(place[node], target)
    for link in range(space.link_starts[node], space.link_starts[node + 1]):
        other = space.links[link, OTHER]
        if low <= place[other] <= high:
            earlier[node] ^= space.links[link, BIT_AT_NODE]
            earlier[other] ^= space.links[link, BIT_AT_OTHER]
    step = 1 if target > place[node] else -1
    for vacant in range(place[node], target, step):
        order[vacant] = order[vacant + step]
        place[np.uint64(order[vacant])] = vacant
    order[target] = node
    place[node] = target


@inner_kernel
def pull_before(space: Space, individual: np.ndarray, node: int, other: int) -> bool:
    """Put a node before another, along with those of its ancestors that lie between the two.

    Returns False, and moves nothing, if a required arrow would point backwards.
    """
    place = individual[PLACE]
    is_pulled = space.buffers.is_pulled
    pulled = space.buffers.pulled
    target = place[other]
    count = 0
    is_lawful = True
    is_pulled[node] = place[node] > target
    for position in range(place[node], target, -1):
        member = individual[ORDER, position]
        if not is_pulled[member]:
            continue
        is_pulled[member] = 0
        pulled[count] = member
        count += 1
        required = individual[REQUIRED, member]
        if required & bit_of(space, member, other):
            is_lawful = False
        parents = individual[PARENTS, member] | required
        while parents:
            parent = lowest_candidate(space, member, parents)
            is_pulled[parent] = place[parent] > target
            parents &= parents - 1
    if is_lawful:
        for index in range(count):
            _shift(space, individual, pulled[index], target)
    return is_lawful


@inlined_kernel
def _noise(salt: np.uint64, gain: int, temperature: int) -> int:
    """Gumbel's noise, by which the best of some gains is a draw from Boltzmann's law.

    Places of equal gain get the same, so that a long plateau counts once.
    """
    if not temperature:
        return 0
    uniform = ((scramble(np.uint64(gain) + salt) >> np.uint64(32)) + 0.5) / 2**32
    return int(-temperature * math.log(-math.log(uniform)))


@inlined_kernel
def _sort_links(space: Space, place: np.ndarray, node: int) -> int:
    """Fill the buffer `links_by_place` by insertion, and return the gap that the node is in."""
    by_place = space.buffers.links_by_place
    links = space.links
    first = space.link_starts[node]
    home = 0
    for link in range(first, space.link_starts[node + 1]):
        other_place = place[links[link, OTHER]]
        rank = link - first
        while rank and place[links[by_place[rank - 1], OTHER]] > other_place:
            by_place[rank] = by_place[rank - 1]
            rank -= 1
        by_place[rank] = link
        home += other_place < place[node]
    return home


@inlined_kernel
def _choose_gap(
    space: Space, individual: np.ndarray, node: int, home: int, temperature: int
) -> tuple[int, bool]:
    """Walk the node from its gap to either side; returns a best gap, and whether it beats `home`.

    The individual is not changed. The families met on the way are noted in the buffers.
    """
    buffers = space.buffers
    last_gap = space.link_starts[node + 1] - space.link_starts[node]
    required = individual[REQUIRED, node]
    salt = space.seed[0]
    worth_at_home = _noise(salt, 0, temperature)
    best_worth = worth_at_home
    best_gap = home
    ties = 1
    for step in range(-1, 2, 2):
        gap = home
        gain = 0
        worth = worth_at_home
        allowed = individual[EARLIER, node] & ~individual[BANNED, node]
        parents = individual[PARENTS, node]
        score = individual[SCORE, node]
        while 0 <= gap + step <= last_gap:
            rank = min(gap, gap + step)
            link = buffers.links_by_place[rank]
            other = space.links[link, OTHER]
            bit_at_node = space.links[link, BIT_AT_NODE]
            bit_at_other = space.links[link, BIT_AT_OTHER]
            other_required = individual[REQUIRED, other]
            other_parents = individual[PARENTS, other]
            other_score = individual[SCORE, other]
            if required & bit_at_node or other_required & bit_at_other:
                break
            crowd = popcount(np.uint64(parents)) + popcount(np.uint64(other_parents))
            if -gain >= _VALLEY and -gain >= _VALLEY_PER_PARENT * crowd:
                break

            # The two change places, and each may take over parents from the other.
            gap += step
            before = score + other_score
            allowed = (allowed ^ bit_at_node) & ~individual[BANNED, node]
            if may_change(space, node, parents, score, allowed, bit_at_node):
                near = translate(space, other, other_parents, node)
                parents, score = choose_parents(
                    space, node, allowed, required, parents, bit_at_node, near
                )
            other_allowed = (individual[EARLIER, other] ^ bit_at_other) & ~individual[BANNED, other]
            if may_change(space, other, other_parents, other_score, other_allowed, bit_at_other):
                near = translate(space, node, parents | individual[PARENTS, node], other)
                other_parents, other_score = choose_parents(
                    space, other, other_allowed, other_required, other_parents, bit_at_other, near
                )
            buffers.mover_parents[rank] = parents
            buffers.mover_scores[rank] = score
            buffers.passed_parents[rank] = other_parents
            buffers.passed_scores[rank] = other_score

            if score + other_score != before:
                gain += score + other_score - before
                worth = gain + _noise(salt, gain, temperature)
            if worth > best_worth:
                best_worth = worth
                ties = 0
            if worth == best_worth:
                ties += 1
                if draw_below(space.seed, ties) == 0:  # each tied gap has the same chance
                    best_gap = gap
    return best_gap, best_worth > worth_at_home


@inlined_kernel
def _draw_place(space: Space, place: np.ndarray, node: int, gap: int) -> int:
    """A random place for the node within a gap."""
    by_place = space.buffers.links_by_place
    last_gap = space.link_starts[node + 1] - space.link_starts[node]
    low = place[space.links[by_place[gap - 1], OTHER]] if gap else -1
    high = place[space.links[by_place[gap], OTHER]] if gap < last_gap else len(place)
    # A node that is passed gives up its place, but one that is not passed keeps it.
    if low < place[node]:
        low += 1
    if high > place[node]:
        high -= 1
    return low + draw_below(space.seed, high - low + 1)


@inlined_kernel
def _keep_family(
    space: Space, individual: np.ndarray, node: int, parents: int, score: int, is_better: bool
) -> None:
    """Give a node the family that it got in a move, which `is_better` or only as good."""
    if is_better and parents != individual[PARENTS, node]:
        individual[OFFERED, node] = STALE
        _adopt(space, individual, node, parents, score)
    else:  # nothing is woken, or equal places would be tried for ever
        individual[OFFERED, node] = individual[EARLIER, node] & ~individual[BANNED, node]
        individual[PARENTS, node] = parents
        individual[SCORE, node] = score


@inner_kernel
def move(space: Space, individual: np.ndarray, node: int, temperature: int) -> None:
    """Move a node to a best place, drawn at random among equals; or, if heated, to a good one."""
    buffers = space.buffers
    home = _sort_links(space, individual[PLACE], node)
    gap, is_better = _choose_gap(space, individual, node, home, temperature)
    _shift(space, individual, node, _draw_place(space, individual[PLACE], node, gap))
    for rank in range(min(home, gap), max(home, gap)):
        other = space.links[buffers.links_by_place[rank], OTHER]
        parents = buffers.passed_parents[rank]
        _keep_family(space, individual, other, parents, buffers.passed_scores[rank], is_better)
    if gap != home:
        last_passed = gap if gap < home else gap - 1
        parents = buffers.mover_parents[last_passed]
        _keep_family(space, individual, node, parents, buffers.mover_scores[last_passed], is_better)
    individual[AWAKE, node] = 0


@inlined_kernel
def _is_settled(individual: np.ndarray, start: int) -> bool:
    """Whether a block of nodes has nothing to do, as in most of a wide table during a trial."""
    stirred = 0
    for node in range(np.uint64(start), np.uint64(start + _BLOCK)):
        allowed = individual[EARLIER, node] & ~individual[BANNED, node]
        stirred |= (allowed ^ individual[OFFERED, node]) | individual[AWAKE, node]
    return not stirred


@inner_kernel
def climb(space: Space, individual: np.ndarray, moves: int) -> None:
    """Choose parents wherever the candidates have changed, and make at most so many moves.

    The nodes are visited in rounds, from a random one on, until a whole round has been idle. The
    first round moves nothing, so that every family is up to date before any is compared.
    """
    nodes = individual.shape[1]
    node = draw_below(space.seed, nodes)
    visits = 0
    idle_visits = 0
    while idle_visits < nodes or visits < 2 * nodes:
        if node % _BLOCK == 0 and node + _BLOCK < nodes and _is_settled(individual, node):
            node += _BLOCK
            visits += _BLOCK
            idle_visits += _BLOCK
            continue
        allowed = individual[EARLIER, node] & ~individual[BANNED, node]
        offered = individual[OFFERED, node]
        if allowed != offered:
            new = allowed if offered < 0 else allowed & ~offered  # `STALE` is negative
            start = individual[PARENTS, node]
            required = individual[REQUIRED, node]
            must_only_grow = (required & ~start) != 0 and (start & ~allowed) == 0
            near = new if must_only_grow else allowed
            parents, score = choose_parents(space, node, allowed, required, start, new, near)
            _adopt(space, individual, node, parents, score)
            individual[OFFERED, node] = allowed
            idle_visits = 0
        if individual[AWAKE, node] and moves and visits >= nodes and space.effort[0] > 0:
            move(space, individual, node, 0)
            moves -= 1
            idle_visits = 0
        node = node + 1 if node + 1 < nodes else 0
        visits += 1
        idle_visits += 1
