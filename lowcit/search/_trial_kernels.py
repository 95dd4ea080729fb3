"""Trials: changing an individual in one place, and climbing from there to a rival.

Mutation, crossover and the weighing of arrows are all trials. `_layout.py` explains the terms.
"""

import numpy as np

from lowcit.scores.calls import NAT
from lowcit.search._layout import (
    AWAKE,
    BANNED,
    BIT_AT_NODE,
    BIT_AT_OTHER,
    CROSSED,
    DROPPED,
    EARLIER,
    HEATED,
    INDIVIDUAL_ROWS,
    OFFERED,
    OTHER,
    PARENTS,
    PLACE,
    REQUIRED,
    REVERSED,
    SCORE,
    STALE,
    TRIAL_DETAIL,
    TRIAL_KIND,
    TRIAL_NODE,
    Space,
)
from lowcit.search._move_kernels import bit_of, climb, move, pull_before, translate
from lowcit.search._parent_kernels import lowest_candidate
from lowcit.support.jit import inlined_kernel, inner_kernel, lean_kernel, lowest_bit, popcount

_CERTAIN = 60 * NAT
"""An edge is beyond doubt, and no node is moved to replace it, if it loses this much score even
after its ends have chosen other parents."""
_HOPELESS = 200 * NAT
"""A rival that has lost this much score is not worth the time of a second climb."""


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
    """Climb; then make each trial, and keep its rival unless that is worse.

    A trial of an arrow holds it dropped or reversed for one climb, and lets it go for another. A
    heated trial moves a node of the individual itself, even at a loss. Each climb makes at most so
    many `moves`.

    Unless `losses` is empty, the arrows are being weighed: it receives what each rival loses, and
    only a better rival is kept. If `frozen`, not even that is.
    """
    is_weighing = len(losses) > 0
    rival = space.buffers.rival
    _find_earlier(space, individual)
    climb(space, individual, moves)
    for trial in range(len(trials)):
        kind = trials[trial, TRIAL_KIND]
        node = trials[trial, TRIAL_NODE]
        detail = trials[trial, TRIAL_DETAIL]
        if space.effort[0] <= 0 and not is_weighing:
            break
        if space.effort[0] <= 0 and kind == REVERSED:
            losses[REVERSED, node, detail] = 0  # a direction that was never tried is not known
            continue
        if kind == HEATED:
            move(space, individual, node, detail)
            continue

        if kind == CROSSED:
            _copy(individual, rival)
            if not _graft(space, rival, donor, node):
                continue
            climb(space, rival, moves)
        elif not _hold_arrow(space, individual, rival, kind, node, detail, moves):
            continue

        gain = _gain(rival, individual)
        if is_weighing and (gain <= 0 or frozen):
            _note_losses(space, individual, rival, max(-gain, 0), losses)
            continue
        if kind != CROSSED and gain > -_HOPELESS:
            _release_arrow(space, individual, rival, node, detail)
            climb(space, rival, moves)
            gain = _gain(rival, individual)
        if gain >= 0:
            for member in range(rival.shape[1]):  # or a climb that was cut short would go on later
                rival[AWAKE, member] = 0
            _copy(rival, individual)


@inlined_kernel
def _find_earlier(space: Space, individual: np.ndarray) -> None:
    """Fill the row `EARLIER` anew, since the candidates or the ordering may have changed."""
    for node in range(individual.shape[1]):
        earlier = 0
        for link in range(space.link_starts[node], space.link_starts[node + 1]):
            bit = space.links[link, BIT_AT_NODE]
            is_earlier = individual[PLACE, space.links[link, OTHER]] < individual[PLACE, node]
            earlier |= bit if is_earlier else 0
        individual[EARLIER, node] = earlier


@inlined_kernel
def _hold_arrow(
    space: Space,
    individual: np.ndarray,
    rival: np.ndarray,
    kind: int,
    head: int,
    slot: int,
    moves: int,
) -> bool:
    """Let a copy of the individual climb with an arrow dropped or reversed, if that can be done."""
    bit = 1 << slot
    if not individual[PARENTS, head] & ~individual[REQUIRED, head] & bit:
        return False
    tail = space.candidates[head, slot]
    reverse_bit = bit_of(space, tail, head)
    _copy(individual, rival)
    if kind == DROPPED:
        rival[BANNED, head] |= bit
        rival[BANNED, tail] |= reverse_bit
        climb(space, rival, 0)
        if _gain(rival, individual) <= -_CERTAIN:
            return True
    else:
        if not reverse_bit & ~rival[BANNED, tail] or not pull_before(space, rival, head, tail):
            return False
        rival[REQUIRED, tail] |= reverse_bit
        # Only the head and its parents are offered anew, since the others gain nothing by this.
        spouses = translate(space, head, rival[PARENTS, head], tail)
        rival[OFFERED, tail] &= ~(reverse_bit | spouses)
    climb(space, rival, moves)
    return True


@inlined_kernel
def _release_arrow(
    space: Space, individual: np.ndarray, rival: np.ndarray, head: int, slot: int
) -> None:
    """Lift the rules by which `_hold_arrow` held the rival."""
    tail = space.candidates[head, slot]
    for node in (head, tail):
        rival[REQUIRED, node] = individual[REQUIRED, node]
        rival[BANNED, node] = individual[BANNED, node]
        rival[AWAKE, node] = 1
    rival[OFFERED, tail] &= ~bit_of(space, tail, head)


@inner_kernel
def _note_losses(
    space: Space, individual: np.ndarray, rival: np.ndarray, loss: int, losses: np.ndarray
) -> None:
    """Record how cheaply each arrow that the rival lacks can be dropped or reversed."""
    extra_arrows = 0
    for node in range(individual.shape[1]):
        extra_arrows += popcount(np.uint64(rival[PARENTS, node]))
        extra_arrows -= popcount(np.uint64(individual[PARENTS, node]))
    if extra_arrows > 0:
        loss += space.occam
    for head in range(individual.shape[1]):
        lost = individual[PARENTS, head] & ~rival[PARENTS, head]
        while lost:
            slot = lowest_bit(np.uint64(lost))
            lost &= lost - 1
            tail = space.candidates[head, slot]
            kind = REVERSED if rival[PARENTS, tail] & bit_of(space, tail, head) else DROPPED
            losses[kind, head, slot] = min(losses[kind, head, slot], loss)


@inner_kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(INDIVIDUAL_ROWS):
        for node in range(source.shape[1]):
            target[row, node] = source[row, node]


@inner_kernel
def _gain(rival: np.ndarray, individual: np.ndarray) -> int:
    """By how much the rival scores higher than the individual."""
    gain = 0
    for node in range(rival.shape[1]):
        gain += rival[SCORE, node] - individual[SCORE, node]
    return gain


@inlined_kernel
def _list_region(space: Space, individual: np.ndarray, donor: np.ndarray, first: int) -> int:
    """Fill the buffer `region` with the nodes that differing arrows join to `first`; count them.

    Only nodes whose families differ belong. So that each region is taken up once, the count is 0
    unless `first` is its lowest node.
    """
    if individual[PARENTS, first] == donor[PARENTS, first]:
        return 0
    in_region = space.buffers.in_region
    region = space.buffers.region
    for node in range(individual.shape[1]):
        in_region[node] = 0
    in_region[first] = 1
    region[0] = first
    size = 1
    visited = 0
    while visited < size:
        node = region[visited]
        visited += 1
        if node < first:
            return 0
        node_changes = individual[PARENTS, node] ^ donor[PARENTS, node]
        for link in range(space.link_starts[node], space.link_starts[node + 1]):
            other = space.links[link, OTHER]
            other_changes = individual[PARENTS, other] ^ donor[PARENTS, other]
            if not other_changes or in_region[other]:
                continue
            inward = node_changes & space.links[link, BIT_AT_NODE]
            outward = other_changes & space.links[link, BIT_AT_OTHER]
            if inward or outward:
                in_region[other] = 1
                region[size] = other
                size += 1
    return size


@inner_kernel
def _graft(space: Space, individual: np.ndarray, donor: np.ndarray, first: int) -> bool:
    """Take the donor's families in the region around `first`, if they score higher there.

    The score is a sum over nodes, so regions that differ apart from each other are judged apart.
    """
    region = space.buffers.region[: _list_region(space, individual, donor, first)]
    gain = 0
    for node in region:
        gain += donor[SCORE, node] - individual[SCORE, node]
    if gain <= 0:
        return False
    for node in region:
        individual[PARENTS, node] &= donor[PARENTS, node]
    for node in region:
        gained = donor[PARENTS, node] & ~individual[PARENTS, node]
        while gained:
            pull_before(space, individual, lowest_candidate(space, node, gained), node)
            gained &= gained - 1
        individual[PARENTS, node] = donor[PARENTS, node]
        individual[OFFERED, node] = STALE
        individual[AWAKE, node] = 1
    return True
