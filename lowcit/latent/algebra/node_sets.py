"""Sets of numbered nodes as bit masks, since the searches for constraints try very many.

`1 << node` is the set of one node, `a | b` a union, `a & b` an intersection, and `a & ~b` the
nodes of `a` that are not in `b`. The empty set is 0.
"""

from collections.abc import Iterable, Iterator

NodeSet = int


def set_of(nodes: Iterable[int]) -> NodeSet:
    return sum(1 << node for node in set(nodes))


def contains(nodes: NodeSet, node: int) -> bool:
    return bool(nodes >> node & 1)


def is_subset(part: NodeSet, whole: NodeSet) -> bool:
    return not part & ~whole


def without(nodes: NodeSet, node: int) -> NodeSet:
    return nodes & ~(1 << node)


def lowest(nodes: NodeSet) -> NodeSet:
    """The set that holds only the lowest of the nodes."""
    return nodes & -nodes


def members(nodes: NodeSet) -> Iterator[int]:
    """The nodes in rising order."""
    while nodes:
        lowest_bit = nodes & -nodes
        yield lowest_bit.bit_length() - 1
        nodes ^= lowest_bit


def subsets(nodes: NodeSet) -> Iterator[NodeSet]:
    """Every subset, from the whole set down to the empty one."""
    subset = nodes
    while subset:
        yield subset
        subset = (subset - 1) & nodes
    yield 0


def union(sets: dict[int, NodeSet], nodes: NodeSet) -> NodeSet:
    """The union of `sets[node]` over the nodes."""
    joined = 0
    for node in members(nodes):
        joined |= sets[node]
    return joined
