"""Sets of nodes as bits, and all d-separations of order 0 and 1 at once."""

import math

import numpy as np

from lowcit.support.jit import lean_kernel


def as_bits(flags: np.ndarray) -> np.ndarray:
    """The last axis of a boolean array as 64-bit words."""
    words = np.zeros((*flags.shape[:-1], math.ceil(flags.shape[-1] / 64)), np.uint64)
    packed = np.packbits(flags, axis=-1, bitorder="little")
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words


@lean_kernel
def has_bit(bits: np.ndarray, index: int) -> bool:
    word = bits[index >> 6]
    return (word >> np.uint64(index & 63)) & np.uint64(1) != 0


@lean_kernel
def set_bit(bits: np.ndarray, index: int) -> None:
    bits[index >> 6] |= np.uint64(1) << np.uint64(index & 63)


@lean_kernel
def connect_given(arrows: np.ndarray, given: int, connected: np.ndarray) -> None:
    """Set connected[v] to the nodes d-connected to v given one node, or none if `given` is -1.

    `arrows` lists (tail, head) by the heads' places in a topological order. Without the arrows
    out of the given node, two nodes are connected if they share an ancestor, or if each shares
    one with the given node. Every node counts as connected to itself.
    """
    nodes, words = connected.shape
    for node in range(nodes):
        for word in range(words):
            connected[node, word] = 0
        set_bit(connected[node], node)
    # Each node gathers its descendants, and then those of all its ancestors.
    for arrow in range(len(arrows) - 1, -1, -1):
        tail, head = arrows[arrow, 0], arrows[arrow, 1]
        if tail != given:
            for word in range(words):
                connected[np.uint64(tail), word] |= connected[np.uint64(head), word]
    for arrow in range(len(arrows)):
        tail, head = arrows[arrow, 0], arrows[arrow, 1]
        if tail != given:
            for word in range(words):
                connected[np.uint64(head), word] |= connected[np.uint64(tail), word]
    if given >= 0:
        for node in range(nodes):
            if has_bit(connected[given], node):
                for word in range(words):
                    connected[node, word] |= connected[given, word]
