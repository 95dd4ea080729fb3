"""The paper's fitness g, and the genetic operators that work with it.

`independent` is the table of decisions that `table.py` describes, and `usable` has a bit for each
active column.
"""

from dataclasses import dataclass

import numpy as np

from lowcit.graphs._kernels import connect_given, has_bit
from lowcit.support.jit import draw_below, inner_kernel, lean_kernel, popcount
from lowcit.support.structs import Struct

_CHANCE_STEPS = 2**30
"""A chance is drawn as an integer below this, since the kernels' generator gives only integers."""


@dataclass(frozen=True)
class RatingBuffers(Struct):
    """One thread's working memory for `rate_orders`."""

    place: np.ndarray
    """Each node's place in the ordering."""
    arrows: np.ndarray
    """The (tail, head) of each arrow that the ordering permits."""
    connected: np.ndarray
    """[node, word]: the bits of the nodes that are d-connected to each."""


@lean_kernel
def count_disagreements(
    arrows: np.ndarray, independent: np.ndarray, usable: np.ndarray, connected: np.ndarray, cap: int
) -> int:
    """The statements of order 0 and 1 on which graph and table differ; any number past `cap`."""
    # Each pair is met from both of its ends.
    twice = 0
    for given in range(-1, len(independent) - 1):
        if given >= 0 and not has_bit(usable, given):
            continue
        connect_given(arrows, given, connected)
        layer = independent[given]
        for node in range(len(connected)):
            if node == given or not has_bit(usable, node):
                continue
            for word in range(len(usable)):
                # They differ where a pair is connected and independent, or is neither.
                differing = ~(connected[node, word] ^ layer[node, word])
                twice += popcount(differing & usable[word])
            # A pair that includes the given node is no statement, so its bit is taken back.
            if given >= 0 and not has_bit(connected[node], given):
                twice -= 1
        if twice > 2 * cap:
            break
    return twice // 2


@lean_kernel
def rate_orders(
    orders: np.ndarray,
    starts: np.ndarray,
    tails: np.ndarray,
    independent: np.ndarray,
    usable: np.ndarray,
    cap: int,
    fitness: np.ndarray,
    buffers: RatingBuffers,
) -> None:
    """Set `fitness` to g for the prior graph as each ordering directs it."""
    for member in range(len(orders)):
        count = _direct(orders[member], starts, tails, buffers.place, buffers.arrows)
        arrows = buffers.arrows[:count]
        fitness[member] = count_disagreements(arrows, independent, usable, buffers.connected, cap)


@inner_kernel
def _direct(
    order: np.ndarray, starts: np.ndarray, tails: np.ndarray, place: np.ndarray, arrows: np.ndarray
) -> int:
    """List and count the arrows that an ordering permits. Node v's tails begin at starts[v]."""
    for position in range(len(order)):
        place[order[position]] = position
    count = 0
    for head in order:
        for tail in tails[starts[head] : starts[head + 1]]:
            if place[tail] < place[head]:
                arrows[count, 0] = tail
                arrows[count, 1] = head
                count += 1
    return count


@lean_kernel
def breed(
    ranked: np.ndarray,
    crossover: float,
    mutation: float,
    seed: np.ndarray,
    from_second: np.ndarray,
    children: np.ndarray,
) -> None:
    """Make children from a population listed best first. `from_second` is working memory.

    Each parent wins a tournament of two. Order-based crossover gives a random half of the nodes
    the second parent's relative order, and mutation moves each node, by chance, anywhere.
    """
    size, nodes = ranked.shape
    for member in range(len(children)):
        first = ranked[min(draw_below(seed, size), draw_below(seed, size))]
        second = ranked[min(draw_below(seed, size), draw_below(seed, size))]
        crossing = _happens(crossover, seed)
        for node in range(nodes):
            from_second[node] = crossing and draw_below(seed, 2) == 1
        child = children[member]
        _cross(first, second, from_second, child)
        for position in range(nodes):
            if _happens(mutation, seed):
                _move(child, position, draw_below(seed, nodes))


@inner_kernel
def _happens(chance: float, seed: np.ndarray) -> bool:
    return draw_below(seed, _CHANCE_STEPS) < chance * _CHANCE_STEPS


@inner_kernel
def _cross(
    first: np.ndarray, second: np.ndarray, from_second: np.ndarray, child: np.ndarray
) -> None:
    """Copy the first ordering, with the marked nodes rearranged as they come in the second."""
    next_in_second = 0
    for position in range(len(child)):
        if from_second[first[position]]:
            while not from_second[second[next_in_second]]:
                next_in_second += 1
            child[position] = second[next_in_second]
            next_in_second += 1
        else:
            child[position] = first[position]


@inner_kernel
def _move(order: np.ndarray, source: int, target: int) -> None:
    """Move a node from one place to another, shifting those between."""
    node = order[source]
    step = 1 if target > source else -1
    for position in range(source, target, step):
        order[position] = order[position + step]
    order[target] = node
