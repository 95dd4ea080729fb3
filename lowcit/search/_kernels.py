"""Improving one ordering: moves to the best place, annealing, crossover, and trials of each arrow.

An individual is an array with a column for each node and the rows named below.
"""

import math

import numba
import numpy as np

from lowcit.scores.calls import NAT
from lowcit.search._parent_kernels import Space, choose_parents, may_change
from lowcit.support.jit import (
    draw_below,
    inlined_kernel,
    inner_kernel,
    lean_kernel,
    lowest_bit,
    popcount,
    scramble,
)

ORDER, PLACE, EARLIER, OFFERED, PARENTS, SCORE, REQUIRED, BANNED, AWAKE = range(9)
"""EARLIER masks a node's earlier candidates, and OFFERED those that PARENTS were chosen from.
AWAKE is the opposite of a don't-look bit: it marks the nodes that may have a better place."""
ROWS = AWAKE + 1
DROPPED, REVERSED, CROSSED, HEATED = range(4)
_LINK, _MOVER, _MOVER_SCORE, _PASSED, _PASSED_SCORE, _MARKED, _LISTED, _WORK_ROWS = range(8)
WORK_ROWS = _WORK_ROWS + ROWS
_CERTAIN = 60 * NAT
"""An edge is not weighed further if no other parents can bring its loss below this."""
_VALLEY, _VALLEY_PER_PARENT = 20 * NAT, 4 * NAT
"""A move is given up at the larger of these losses, since beyond lie large, costly families.

To pass a neighbour, a node must for a while pay for that one's parents too, and it for the node's.
"""
_BLOCK = 32
_HOPELESS = 200 * NAT
"""The loss at which a trial is given up."""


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


@inlined_kernel
def _noise(salt: np.uint64, gain: int, temperature: int) -> int:
    """Gumbel's noise, by which the best of some gains is a draw from Boltzmann's law.

    Places of equal gain get the same, so that a long plateau counts once.
    """
    if not temperature:
        return 0
    uniform = ((scramble(np.uint64(gain) + salt) >> np.uint64(32)) + 0.5) / 2**32
    return int(-temperature * math.log(-math.log(uniform)))


@inner_kernel
def _move(space: Space, individual: np.ndarray, node: int, temperature: int) -> None:
    """Move a node to a best place, drawn at random among equals; or, if heated, to a good one."""
    place, work, links = individual[PLACE], space.work, space.links
    by_place, count, here = work[_LINK], 0, 0
    for link in range(space.starts[node], space.starts[node + 1]):
        at = count
        while at and place[links[by_place[at - 1], 0]] > place[links[link, 0]]:
            by_place[at] = by_place[at - 1]
            at -= 1
        by_place[at] = link
        count, here = count + 1, here + (place[links[link, 0]] < place[node])
    salt, required = space.seed[0], individual[REQUIRED, node]
    staying = _noise(salt, 0, temperature)
    best, chosen, equals = staying, here, 1
    for step in range(-1, 2, 2):
        gap, allowed, gain = here, individual[EARLIER, node] & ~individual[BANNED, node], 0
        parents, score = individual[PARENTS, node], individual[SCORE, node]
        worth = staying
        while 0 <= gap + step <= count:
            at = min(gap, gap + step)
            other, other_at_node, node_at_other = (
                links[by_place[at], 0],
                links[by_place[at], 1],
                links[by_place[at], 2],
            )
            if required & other_at_node or individual[REQUIRED, other] & node_at_other:
                break
            crowd = popcount(np.uint64(parents)) + popcount(np.uint64(individual[PARENTS, other]))
            if -gain >= _VALLEY and -gain >= _VALLEY_PER_PARENT * crowd:
                break
            gap, before = gap + step, score + individual[SCORE, other]
            allowed = (allowed ^ other_at_node) & ~individual[BANNED, node]
            if may_change(space, node, parents, score, allowed, other_at_node):
                near = _translate(space, other, individual[PARENTS, other], node)
                parents, score = choose_parents(
                    space, node, allowed, required, parents, other_at_node, near
                )
            passed, passed_score = individual[PARENTS, other], individual[SCORE, other]
            offered = (individual[EARLIER, other] ^ node_at_other) & ~individual[BANNED, other]
            if may_change(space, other, passed, passed_score, offered, node_at_other):
                near = _translate(space, node, parents | individual[PARENTS, node], other)
                passed, passed_score = choose_parents(
                    space, other, offered, individual[REQUIRED, other], passed, node_at_other, near
                )
            work[_MOVER, at], work[_MOVER_SCORE, at] = parents, score
            work[_PASSED, at], work[_PASSED_SCORE, at] = passed, passed_score
            if score + passed_score != before:
                gain += score + passed_score - before
                worth = gain + _noise(salt, gain, temperature)
            if worth > best:
                best, equals = worth, 0
            if worth == best:
                equals += 1
                chosen = gap if draw_below(space.seed, equals) == 0 else chosen
    low = place[links[by_place[chosen - 1], 0]] if chosen else -1
    high = place[links[by_place[chosen], 0]] if chosen < count else len(place)
    low += low < place[node]
    high -= high > place[node]
    _shift(space, individual, node, low + draw_below(space.seed, high - low + 1))
    for at in range(min(here, chosen), max(here, chosen)):
        for moved in range(1 + (at == (chosen if chosen < here else chosen - 1))):
            member = node if moved else links[by_place[at], 0]
            row = _MOVER if moved else _PASSED
            changed = individual[PARENTS, member] != work[row, at]
            individual[OFFERED, member] = (
                -1
                if changed and best != staying
                else individual[EARLIER, member] & ~individual[BANNED, member]
            )
            if best == staying:  # nothing is woken, or equal places would be tried for ever
                individual[PARENTS, member] = work[row, at]
            _adopt(space, individual, member, work[row, at], work[row + 1, at])
    individual[AWAKE, node] = 0


@inlined_kernel
def _is_settled(individual: np.ndarray, start: int) -> bool:
    """Whether a block of nodes has nothing to do, as in most of a wide table during a trial."""
    stirred = 0
    for node in range(np.uint64(start), np.uint64(start + _BLOCK)):
        allowed = individual[EARLIER, node] & ~individual[BANNED, node]
        stirred |= allowed ^ individual[OFFERED, node] | individual[AWAKE, node]
    return not stirred


@inner_kernel
def _climb(space: Space, individual: np.ndarray, moves: int) -> None:
    """Choose parents wherever the candidates have changed, and make at most so many moves."""
    nodes = individual.shape[1]
    node, idle, visits = draw_below(space.seed, nodes), 0, 0
    while idle < nodes or visits < 2 * nodes:
        if not node % _BLOCK and node + _BLOCK < nodes and _is_settled(individual, node):
            node, idle, visits = node + _BLOCK, idle + _BLOCK, visits + _BLOCK
            continue
        allowed, offered = (
            individual[EARLIER, node] & ~individual[BANNED, node],
            individual[OFFERED, node],
        )
        if allowed != offered:
            new, start = allowed if offered < 0 else allowed & ~offered, individual[PARENTS, node]
            required = individual[REQUIRED, node]
            near = new if required & ~start and not start & ~allowed else allowed
            parents, score = choose_parents(space, node, allowed, required, start, new, near)
            _adopt(space, individual, node, parents, score)
            individual[OFFERED, node], idle = allowed, 0
        if individual[AWAKE, node] and moves and visits >= nodes and space.effort[0] > 0:
            _move(space, individual, node, 0)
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
    (HEATED, node, temperature) moves the node in the individual itself, even at a loss.
    Unless `losses` is empty, it takes what each arrow's fate costs, and only gains are kept: or,
    if `frozen`, not even those. Each climb makes at most so many `moves`.
    """
    for node in range(individual.shape[1]):  # there may be new candidates, or a new ordering
        earlier = 0
        for link in range(space.starts[node], space.starts[node + 1]):
            is_earlier = individual[PLACE, space.links[link, 0]] < individual[PLACE, node]
            earlier |= space.links[link, 1] * is_earlier
        individual[EARLIER, node] = earlier
    _climb(space, individual, moves)
    trial = space.work[_WORK_ROWS:]
    for at in range(len(trials)):
        fate, head, slot = trials[at, 0], trials[at, 1], trials[at, 2]
        if space.effort[0] <= 0 and not len(losses):
            break
        if space.effort[0] <= 0 and fate == REVERSED:
            losses[fate, head, slot] = 0  # a direction that was never tried is not known
            continue
        if fate == HEATED:
            _move(space, individual, head, slot)
            continue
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
            spouses = _translate(space, head, trial[PARENTS, head], tail)
            trial[OFFERED, tail] &= ~(back | spouses)  # its other candidates gain nothing by this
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
                trial[AWAKE, node] = 1
            trial[OFFERED, tail] &= ~back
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
    marked, region = space.work[_MOVER], space.work[_PASSED]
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
            other_differs = individual[PARENTS, other] ^ donor[PARENTS, other]
            node_differs = individual[PARENTS, node] ^ donor[PARENTS, node]
            if (
                other_differs
                and not marked[other]
                and (node_differs & space.links[link, 1] or other_differs & space.links[link, 2])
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
