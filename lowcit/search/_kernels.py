"""Improving one ordering: moves to the best place, crossover, and trials of each arrow.

An individual is an array with a column for each node and the rows named below. A set of a node's
candidate parents is a bit mask over their slots.
"""

from typing import NamedTuple

import numba
import numpy as np

from lowcit.scores.calls import IMPOSSIBLE, NAT, call_score
from lowcit.support.jit import (
    draw_below,
    inlined_kernel,
    inner_kernel,
    lean_kernel,
    lowest_bit,
    popcount,
    scramble,
)

SLOTS = 63
ORDER, PLACE, EARLIER, OFFERED, PARENTS, SCORE, REQUIRED, BANNED, AWAKE = range(9)
"""EARLIER masks a node's earlier candidates, and OFFERED those that PARENTS were chosen from.
AWAKE is the opposite of a don't-look bit: it marks the nodes that may have a better place."""
ROWS = AWAKE + 1
DROPPED, REVERSED, CROSSED = range(3)
_LINK, _OWN, _OWN_SCORE, _OTHER, _OTHER_SCORE, _MARKED, _LISTED, _WORK_ROWS = range(8)
WORK_ROWS = _WORK_ROWS + ROWS
_NEAR_MISS = 8 * NAT
"""A newcomer that costs no more than this is tried in place of each parent."""
_CERTAIN = 60 * NAT
"""An edge is not weighed further if no other parents can bring its loss below this."""
_DEEPEST_VALLEY, _HOPELESS = 20 * NAT, 200 * NAT
"""The losses at which a move, and a trial, are given up: beyond lie large, costly families."""


class Space(NamedTuple):
    """The families that the search may choose, their scores, and one thread's working memory."""

    candidates: np.ndarray
    """[node, slot]"""
    slots: np.ndarray
    """[node, other]: the other's slot among the node's candidates, or -1."""
    starts: np.ndarray
    """Where each node's rows of `links` start."""
    links: np.ndarray
    """Rows of (other node, its bit among this node's candidates, this node's bit among its)."""
    cache: np.ndarray
    """Rows of (key ^ score, score), which threads share: a torn row matches no key."""
    function: int
    context: int
    occam: int
    members: np.ndarray
    seed: np.ndarray
    work: np.ndarray


@inlined_kernel
def _score(space: Space, node: int, parents: int) -> int:
    key = scramble(np.uint64(parents) + scramble(np.uint64(node + 1)))
    row = key & np.uint64(len(space.cache) - 1)
    score = space.cache[row, 1]
    if space.cache[row, 0] ^ score != numba.int64(key):
        size = 0
        while parents:
            space.members[size] = space.candidates[node, lowest_bit(np.uint64(parents))]
            size, parents = size + 1, parents & parents - 1
        score = call_score(space.function, space.context, node, space.members, size)
        space.cache[row, 0], space.cache[row, 1] = numba.int64(key) ^ score, score
    return score


@inner_kernel
def _choose(
    space: Space, node: int, allowed: int, required: int, start: int, new: int, near: int
) -> tuple[int, int]:
    """A node's best parents among `allowed`, and their score, by steepest ascent from `start`.

    `start` was a local optimum before the candidates in `new` came; of the others, only those in
    `near` are tried. A step adds or drops one parent; failing that, the likeliest newcomer is tried
    in place of each.
    """
    parents = start & allowed | required
    best = _score(space, node, parents)
    near = (near | parents | new) & allowed & ~required
    flips = new & near if parents == start else near
    while flips:
        current, newcomer, likeliest = parents, 0, best - _NEAR_MISS
        while flips:
            bit = flips & -flips
            flips ^= bit
            score = _score(space, node, current ^ bit)
            if score > best:
                best, parents = score, current ^ bit
            elif score > likeliest and not current & bit:
                likeliest, newcomer = score, bit
        swaps = current & ~required if newcomer and parents == current else 0
        while swaps:
            trial = current ^ (swaps & -swaps) | newcomer
            swaps &= swaps - 1
            score = _score(space, node, trial)
            if score > best:
                best, parents = score, trial
        flips = near if parents != current else 0
    return parents, best


@inlined_kernel
def _bit_of(space: Space, node: int, other: int) -> int:
    return 1 << numba.int64(space.slots[node, other]) if space.slots[node, other] >= 0 else 0


@inlined_kernel
def _translate(space: Space, node: int, parents: int, other: int) -> int:
    """A mask of one node's candidates, as a mask of another's."""
    mask = 0
    while parents:
        mask |= _bit_of(space, other, space.candidates[node, lowest_bit(np.uint64(parents))])
        parents &= parents - 1
    return mask


@inlined_kernel
def _adopt(space: Space, individual: np.ndarray, node: int, parents: int, score: int) -> None:
    """Give a node new parents, and wake those concerned."""
    concerned = parents ^ individual[PARENTS, node]
    while concerned:
        individual[AWAKE, space.candidates[node, lowest_bit(np.uint64(concerned))]] = 1
        individual[AWAKE, node], concerned = 1, concerned & concerned - 1
    individual[PARENTS, node], individual[SCORE, node] = parents, score


@inlined_kernel
def _matters(space: Space, node: int, parents: int, score: int, allowed: int, bit: int) -> bool:
    """Whether a family may change because one candidate has come or gone."""
    if allowed & bit:
        return _score(space, node, parents | bit) > score - _NEAR_MISS
    return parents & bit != 0


@inner_kernel
def _shift(space: Space, individual: np.ndarray, node: int, target: int) -> None:
    """Move a node to a new place."""
    order, place, earlier = individual[ORDER], individual[PLACE], individual[EARLIER]
    low, high = min(place[node], target), max(place[node], target)
    for link in range(space.starts[node], space.starts[node + 1]):
        other = space.links[link, 0]
        if low <= place[other] <= high:
            earlier[node] ^= space.links[link, 1]
            earlier[other] ^= space.links[link, 2]
    step = 1 if target > place[node] else -1
    for at in range(place[node], target, step):
        order[at] = order[at + step]
        place[np.uint64(order[at])] = at
    order[target], place[node] = node, target


@inner_kernel
def _pull(space: Space, individual: np.ndarray, node: int, past: int) -> bool:
    """Put a node before another, with its ancestors in between; False if that breaks a rule."""
    order, place = individual[ORDER], individual[PLACE]
    marked, listed = space.work[_MARKED], space.work[_LISTED]
    start, moving, lawful = place[past], 0, True
    marked[node] = place[node] > start
    for at in range(place[node], start, -1):
        member = order[at]
        if marked[member]:
            marked[member], listed[moving] = 0, member
            moving += 1
            parents = individual[PARENTS, member] | individual[REQUIRED, member]
            while parents:
                parent = space.candidates[member, lowest_bit(np.uint64(parents))]
                marked[parent] = place[parent] > start
                lawful &= parent != past or not individual[REQUIRED, member] & parents & -parents
                parents &= parents - 1
    for at in range(moving * lawful):
        _shift(space, individual, listed[at], start)
    return lawful


@inner_kernel
def _move(space: Space, individual: np.ndarray, node: int) -> None:
    """Move a node to a best place, drawn at random among equals."""
    place, work, links = individual[PLACE], space.work, space.links
    by_place, count, here = work[_LINK], 0, 0
    for link in range(space.starts[node], space.starts[node + 1]):
        at = count
        while at and place[links[by_place[at - 1], 0]] > place[links[link, 0]]:
            by_place[at] = by_place[at - 1]
            at -= 1
        by_place[at] = link
        count, here = count + 1, here + (place[links[link, 0]] < place[node])
    best, chosen, ties, required = 0, here, 1, individual[REQUIRED, node]
    for step in range(-1, 2, 2):
        gap, allowed, gain = here, individual[EARLIER, node] & ~individual[BANNED, node], 0
        parents, score = individual[PARENTS, node], individual[SCORE, node]
        while 0 <= gap + step <= count and gain > -_DEEPEST_VALLEY:
            at = min(gap, gap + step)
            other, own_bit, other_bit = (
                links[by_place[at], 0],
                links[by_place[at], 1],
                links[by_place[at], 2],
            )
            if required & own_bit or individual[REQUIRED, other] & other_bit:
                break
            gap, gain = gap + step, gain - score - individual[SCORE, other]
            allowed = (allowed ^ own_bit) & ~individual[BANNED, node]
            if _matters(space, node, parents, score, allowed, own_bit):
                near = _translate(space, other, individual[PARENTS, other], node)
                parents, score = _choose(space, node, allowed, required, parents, own_bit, near)
            theirs, their_score = individual[PARENTS, other], individual[SCORE, other]
            offered = (individual[EARLIER, other] ^ other_bit) & ~individual[BANNED, other]
            if _matters(space, other, theirs, their_score, offered, other_bit):
                near = _translate(space, node, parents | individual[PARENTS, node], other)
                theirs, their_score = _choose(
                    space, other, offered, individual[REQUIRED, other], theirs, other_bit, near
                )
            work[_OWN, at], work[_OWN_SCORE, at] = parents, score
            work[_OTHER, at], work[_OTHER_SCORE, at] = theirs, their_score
            gain += score + their_score
            if gain > best:
                best, ties = gain, 0
            if gain == best:
                ties += 1
                chosen = gap if draw_below(space.seed, ties) == 0 else chosen
    low = place[links[by_place[chosen - 1], 0]] if chosen else -1
    high = place[links[by_place[chosen], 0]] if chosen < count else len(place)
    low += low < place[node]
    high -= high > place[node]
    _shift(space, individual, node, low + draw_below(space.seed, high - low + 1))
    for at in range(min(here, chosen), max(here, chosen)):
        for own in range(1 + (at == (chosen if chosen < here else chosen - 1))):
            member = node if own else links[by_place[at], 0]
            row = _OWN if own else _OTHER
            changed = individual[PARENTS, member] != work[row, at]
            individual[OFFERED, member] = (
                -1
                if changed and best > 0
                else individual[EARLIER, member] & ~individual[BANNED, member]
            )
            if best == 0:  # nothing is woken, or equal places would be tried for ever
                individual[PARENTS, member] = work[row, at]
            _adopt(space, individual, member, work[row, at], work[row + 1, at])
    individual[AWAKE, node] = 0


@inner_kernel
def _climb(space: Space, individual: np.ndarray, moves: int) -> None:
    """Choose parents wherever the candidates have changed, and make at most so many moves."""
    nodes = individual.shape[1]
    node, idle, visits = draw_below(space.seed, nodes), 0, 0
    while idle < nodes or visits < 2 * nodes:
        allowed, offered = (
            individual[EARLIER, node] & ~individual[BANNED, node],
            individual[OFFERED, node],
        )
        if allowed != offered:
            new, start = allowed if offered < 0 else allowed & ~offered, individual[PARENTS, node]
            parents, score = _choose(
                space, node, allowed, individual[REQUIRED, node], start, new, allowed
            )
            _adopt(space, individual, node, parents, score)
            individual[OFFERED, node], idle = allowed, 0
        if individual[AWAKE, node] and moves and visits >= nodes:
            _move(space, individual, node)
            idle, moves = 0, moves - 1
        node, idle, visits = node + 1 if node + 1 < nodes else 0, idle + 1, visits + 1


@inner_kernel
def _note_losses(
    space: Space, base: np.ndarray, rival: np.ndarray, loss: int, losses: np.ndarray
) -> None:
    """Record how cheaply each arrow of `base` that `rival` lacks can be dropped or reversed."""
    more = 0
    for node in range(base.shape[1]):
        more += popcount(np.uint64(rival[PARENTS, node])) - popcount(np.uint64(base[PARENTS, node]))
    loss += space.occam * (more > 0)
    for head in range(base.shape[1]):
        lost = base[PARENTS, head] & ~rival[PARENTS, head]
        while lost:
            slot = lowest_bit(np.uint64(lost))
            lost &= lost - 1
            tail = space.candidates[head, slot]
            fate = REVERSED if rival[PARENTS, tail] & _bit_of(space, tail, head) else DROPPED
            losses[fate, head, slot] = min(losses[fate, head, slot], loss)


@inner_kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(ROWS):
        for node in range(source.shape[1]):
            target[row, node] = source[row, node]


@inner_kernel
def _gain(individual: np.ndarray, over: np.ndarray) -> int:
    gain = 0
    for node in range(individual.shape[1]):
        gain += individual[SCORE, node] - over[SCORE, node]
    return gain


@lean_kernel
def improve(
    space: Space,
    individual: np.ndarray,
    moves: int,
    trials: np.ndarray,
    donor: np.ndarray,
    losses: np.ndarray,
    frozen: bool,
) -> None:
    """Climb; then for each trial perturb a copy, climb again, and keep it unless it is worse.

    A trial (DROPPED or REVERSED, head, slot) holds that arrow so for one climb and lets it go for
    another. (CROSSED, node, 0) takes from `donor` the region around the node where the two differ.
    Unless `losses` is empty, it takes what each arrow's fate costs, and only gains are kept: or,
    if `frozen`, not even those. Each climb makes at most so many `moves`.
    """
    _climb(space, individual, moves)
    trial = space.work[_WORK_ROWS:]
    for at in range(len(trials)):
        fate, head, slot = trials[at, 0], trials[at, 1], trials[at, 2]
        tail, bit = space.candidates[head, slot], 1 << slot
        back = _bit_of(space, tail, head)
        if fate != CROSSED and not individual[PARENTS, head] & ~individual[REQUIRED, head] & bit:
            continue
        _copy(individual, trial)
        if fate == CROSSED:
            if not _graft(space, trial, donor, head):
                continue
        elif fate == DROPPED:
            trial[BANNED, head] |= bit
            trial[BANNED, tail] |= back
        elif back & ~trial[BANNED, tail] and _pull(space, trial, head, tail):
            trial[REQUIRED, tail] |= back
            trial[OFFERED, tail] = -1
        else:
            continue
        if fate == DROPPED:
            _climb(space, trial, 0)
        if fate != DROPPED or _gain(trial, individual) > -_CERTAIN:
            _climb(space, trial, moves)
        gain = _gain(trial, individual)
        if len(losses) and (gain <= 0 or frozen):
            _note_losses(space, individual, trial, max(-gain, 0), losses)
            continue
        if fate != CROSSED and gain > -_HOPELESS:
            for node in (head, tail):
                trial[REQUIRED, node] = individual[REQUIRED, node]
                trial[BANNED, node] = individual[BANNED, node]
                trial[OFFERED, node], trial[AWAKE, node] = -1, 1
            _climb(space, trial, moves)
            gain = _gain(trial, individual)
        if gain >= 0:
            for node in range(trial.shape[1]):  # or a climb that was cut short would go on later
                trial[AWAKE, node] = 0
            _copy(trial, individual)


@inner_kernel
def _graft(space: Space, individual: np.ndarray, donor: np.ndarray, seed: int) -> bool:
    """Take the donor's families in the region around `seed`, if they score higher there.

    The score is a sum over nodes, so regions that differ apart from each other are judged apart.
    A region is taken up only at its lowest node.
    """
    marked, region = space.work[_OWN], space.work[_OTHER]
    for node in range(individual.shape[1]):
        marked[node] = 0
    marked[seed], region[0] = 1, seed
    size, at, gain = int(individual[PARENTS, seed] != donor[PARENTS, seed]), 0, 0
    while at < size:
        node, at = region[at], at + 1
        if node < seed:
            return False
        gain += donor[SCORE, node] - individual[SCORE, node]
        for link in range(space.starts[node], space.starts[node + 1]):
            other = space.links[link, 0]
            theirs = individual[PARENTS, other] ^ donor[PARENTS, other]
            own = individual[PARENTS, node] ^ donor[PARENTS, node]
            if (
                theirs
                and not marked[other]
                and (own & space.links[link, 1] or theirs & space.links[link, 2])
            ):
                marked[other], region[size] = 1, other
                size += 1
    if gain <= 0:
        return False
    for node in region[:size]:
        individual[PARENTS, node] &= donor[PARENTS, node]
    for node in region[:size]:
        gained = donor[PARENTS, node] & ~individual[PARENTS, node]
        while gained:
            _pull(space, individual, space.candidates[node, lowest_bit(np.uint64(gained))], node)
            gained &= gained - 1
        individual[PARENTS, node] = donor[PARENTS, node]
        individual[OFFERED, node], individual[AWAKE, node] = -1, 1
    return True


@lean_kernel
def scan(space: Space, parents: np.ndarray, pairs: np.ndarray, gains: np.ndarray) -> None:
    """What each (node, outsider) would add to the node's family, whose mask is in `parents`."""
    last, size, before = -1, 0, 0
    for at in range(len(pairs)):
        node = pairs[at, 0]
        if node != last:
            last, size, mask = node, 0, parents[node]
            while mask:
                space.members[size] = space.candidates[node, lowest_bit(np.uint64(mask))]
                size, mask = size + 1, mask & mask - 1
            before = call_score(space.function, space.context, node, space.members, size)
        space.members[size] = pairs[at, 1]
        after = call_score(space.function, space.context, node, space.members, size + 1)
        gains[at] = after - before if after > IMPOSSIBLE else IMPOSSIBLE
