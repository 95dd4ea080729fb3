"""The paper's fitness g, and the genetic operators that work with it."""

import numpy as np

from lowcit.graphs._kernels import connect_given, has_bit
from lowcit.support.jit import draw_below, lean_kernel, popcount


@lean_kernel
def count_disagreements(
    arrows: np.ndarray, independent: np.ndarray, usable: np.ndarray, connected: np.ndarray, cap: int
) -> int:
    """The statements of order 0 and 1 on which graph and table differ; any number past `cap`."""
    twice = 0
    for given in range(-1, len(independent) - 1):
        if given >= 0 and not has_bit(usable, given):
            continue
        connect_given(arrows, given, connected)
        layer = independent[given]
        for node in range(len(connected)):
            if node != given and has_bit(usable, node):
                for word in range(len(usable)):
                    twice += popcount(~(connected[node, word] ^ layer[node, word]) & usable[word])
                if given >= 0:
                    twice -= not has_bit(connected[node], given)
        if twice > 2 * cap:
            break
    return twice // 2


@lean_kernel
def direct(
    order: np.ndarray, starts: np.ndarray, tails: np.ndarray, place: np.ndarray, arrows: np.ndarray
) -> int:
    """List the arrows that the ordering permits; node v's possible tails start at starts[v]."""
    count = 0
    for at in range(len(order)):
        place[order[at]] = at
    for head in order:
        for tail in tails[starts[head] : starts[head + 1]]:
            if place[tail] < place[head]:
                arrows[count, 0], arrows[count, 1] = tail, head
                count += 1
    return count


@lean_kernel
def breed(
    ranked: np.ndarray,
    crossover: float,
    mutation: float,
    seed: np.ndarray,
    taken: np.ndarray,
    children: np.ndarray,
) -> None:
    """Make children from a population listed best first.

    Each parent wins a tournament of two. Order-based crossover gives a random half of the nodes
    the second parent's relative order, and mutation moves each node, by chance, anywhere.
    """
    size, nodes = ranked.shape
    scale = 2**30
    for row in range(len(children)):
        child = children[row]
        first = ranked[min(draw_below(seed, size), draw_below(seed, size))]
        second = ranked[min(draw_below(seed, size), draw_below(seed, size))]
        crossing = draw_below(seed, scale) < crossover * scale
        for node in range(nodes):
            taken[node] = crossing and draw_below(seed, 2) == 1
        donor = 0
        for at in range(nodes):
            child[at] = first[at]
            if taken[first[at]]:
                while not taken[second[donor]]:
                    donor += 1
                child[at] = second[donor]
                donor += 1
        for at in range(nodes):
            if draw_below(seed, scale) < mutation * scale:
                target, node = draw_below(seed, nodes), child[at]
                step = 1 if target > at else -1
                for shifted in range(at, target, step):
                    child[shifted] = child[shifted + step]
                child[target] = node


@lean_kernel
def rate_orders(
    orders: np.ndarray,
    starts: np.ndarray,
    tails: np.ndarray,
    independent: np.ndarray,
    usable: np.ndarray,
    cap: int,
    fitness: np.ndarray,
    place: np.ndarray,
    arrows: np.ndarray,
    connected: np.ndarray,
) -> None:
    """g for the prior graph as each ordering directs it. The last three are working memory."""
    for row in range(len(orders)):
        count = direct(orders[row], starts, tails, place, arrows)
        fitness[row] = count_disagreements(arrows[:count], independent, usable, connected, cap)
