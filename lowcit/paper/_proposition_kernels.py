"""The evidence of order 0 and 1 for and against each parent of a node (Propositions 2 and 3).

The node is a sink of the graph on itself and its predecessors, so it is connected to whatever
its parents are connected to. Layer -1 stands for the empty conditioning set.
"""

import numpy as np

from lowcit.graphs._kernels import connect_given, has_bit
from lowcit.support.jit import lean_kernel, lowest_bit

SILENT, REMOVE, FIX = range(3)


@lean_kernel
def trace_parents(
    arrows: np.ndarray,
    layers: np.ndarray,
    parents: np.ndarray,
    connected: np.ndarray,
    reach: np.ndarray,
) -> None:
    """Set reach[parent, layer] to the nodes that each parent connects the node to.

    The last layer is the empty set, so `connected` is left holding the marginal connections.
    """
    for at in range(len(layers)):
        connect_given(arrows, layers[at], connected)
        for slot in range(len(parents)):
            for word in range(connected.shape[1]):
                open_word = connected[parents[slot], word]
                reach[slot, at, word] = 0 if parents[slot] == layers[at] else open_word


@lean_kernel
def weigh_removal(
    independent: np.ndarray,
    usable: np.ndarray,
    layers: np.ndarray,
    marginal: np.ndarray,
    reach: np.ndarray,
    present: np.ndarray,
    slot: int,
    node: int,
) -> tuple[int, int, int, int]:
    """What the separations that dropping one parent would newly create say about it.

    Returns FIX if the data deny one, REMOVE if they confirm all, or SILENT if there are none,
    and then the deciding statement as (given, x, y).
    """
    found = (SILENT, -1, -1, -1)
    last, words = len(layers) - 1, reach.shape[2]
    for at in range(last, -1, -1):
        given = layers[at]
        for word in range(words):
            lost = reach[slot, at, word] & usable[word]
            for other in range(len(present)):
                if present[other] and other != slot:
                    lost &= ~reach[other, at, word]
            while lost:
                y = 64 * word + lowest_bit(lost)
                lost &= lost - np.uint64(1)
                if y == given:
                    continue
                if not has_bit(independent[given, node], y):
                    return FIX, given, node, y
                if found[0] == SILENT:
                    found = (REMOVE, given, node, y)
                if given >= 0 or len(independent) == 1:
                    continue
                # Given the node, y was connected through it to all that the node is connected to.
                for part in range(words):
                    opened = np.uint64(0)
                    for other in range(len(present)):
                        if present[other]:
                            opened |= reach[other, last, part]
                    denied = (
                        opened & usable[part] & ~marginal[y, part] & ~independent[node, y, part]
                    )
                    if denied:
                        return FIX, node, y, 64 * part + lowest_bit(denied)
    return found
