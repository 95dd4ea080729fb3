"""The evidence of order 0 and 1 for and against each parent of a node (Propositions 2 and 3).

The node is a sink of the graph on itself and its predecessors, so it is connected to whatever
its parents are connected to. Layer -1 stands for the empty conditioning set.
"""

import numpy as np

from lowcit.graphs._kernels import connect_given, has_bit
from lowcit.support.jit import inner_kernel, lean_kernel, lowest_bit

SILENT = 0
"""Dropping the parent would create no new separation, so the table says nothing of it."""
REMOVE = 1
"""The data confirm every separation that dropping the parent would create."""
FIX = 2
"""The data deny one of those separations, so the arrow must stay."""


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
    for layer in range(len(layers)):
        given = layers[layer]
        connect_given(arrows, given, connected)
        for slot in range(len(parents)):
            parent = parents[slot]
            for word in range(connected.shape[1]):
                # A parent that is given blocks every path through it.
                reach[slot, layer, word] = 0 if parent == given else connected[parent, word]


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

    That parent is in `slot`, and `present` marks the slots of the parents that remain. Returns
    FIX, REMOVE or SILENT, and then the deciding statement as (given, x, y).
    """
    finding = SILENT
    statement = (-1, -1, -1)
    has_order_one = len(independent) > 1
    for layer in range(len(layers) - 1, -1, -1):
        given = layers[layer]
        for word in range(len(usable)):
            through_others = _reach_without(reach, present, slot, layer, word)
            separated = reach[slot, layer, word] & usable[word] & ~through_others
            while separated:
                y = 64 * word + lowest_bit(separated)
                separated &= separated - np.uint64(1)
                if y == given:
                    continue
                if not has_bit(independent[given, node], y):
                    return FIX, given, node, y
                if finding == SILENT:
                    finding = REMOVE
                    statement = (given, node, y)
                if given < 0 and has_order_one:
                    partner = _dependent_through(
                        independent[node], usable, marginal, reach, present, y
                    )
                    if partner >= 0:
                        return FIX, node, y, partner
    statement_given, statement_x, statement_y = statement
    return finding, statement_given, statement_x, statement_y


@inner_kernel
def _reach_without(
    reach: np.ndarray, present: np.ndarray, left_out: int, layer: int, word: int
) -> np.uint64:
    """One word of the nodes that the present parents reach, but for the one in slot `left_out`."""
    reached = np.uint64(0)
    for slot in range(len(present)):
        if present[slot] and slot != left_out:
            reached |= reach[slot, layer, word]
    return reached


@inner_kernel
def _dependent_through(
    independent_given_node: np.ndarray,
    usable: np.ndarray,
    marginal: np.ndarray,
    reach: np.ndarray,
    present: np.ndarray,
    y: int,
) -> int:
    """A column that depends on y given the node, and that only the node links to y; or -1.

    Given the node, y is connected through it to all that the node is connected to. Those
    connections go too when y is cut off from the node.
    """
    marginal_layer = reach.shape[1] - 1
    no_slot = -1
    for word in range(len(usable)):
        reached = _reach_without(reach, present, no_slot, marginal_layer, word)
        only_through_node = reached & usable[word] & ~marginal[y, word]
        dependent = only_through_node & ~independent_given_node[y, word]
        if dependent:
            return 64 * word + lowest_bit(dependent)
    return -1
