"""Separation in a DAG some of whose nodes are fixed. Sets of nodes are bit masks."""

from collections.abc import Iterable, Iterator

from lowcit.latent.model import LatentModel


def mask_of(nodes: Iterable[int]) -> int:
    return sum(1 << node for node in set(nodes))


def members(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def subsets(mask: int) -> Iterator[int]:
    subset = mask
    while subset:
        yield subset
        subset = (subset - 1) & mask
    yield 0


def union(masks: dict[int, int], nodes: int) -> int:
    found = 0
    for node in members(nodes):
        found |= masks[node]
    return found


class CutGraph:
    """The ancestors of a margin of observed nodes, without the arrows into the fixed ones.

    Every node outside the margin counts as hidden.
    """

    def __init__(self, parents: dict[int, int], margin: int, fixed: int = 0) -> None:
        self.parents, self.margin, self.fixed = parents, margin, fixed
        self._ancestors: dict[int, int] = {}
        self.sources: dict[int, int] = {}
        """For each node, its parents, the parents of the hidden ones among them, and so on."""
        for node, mask in parents.items():
            self._ancestors[node] = 1 << node | union(self._ancestors, mask)
            self.sources[node] = mask | union(self.sources, mask & ~margin)

    @classmethod
    def around(cls, model: LatentModel, margin: Iterable[int]) -> "CutGraph":
        nodes = list(margin)
        parents = {node: mask_of(model.parents[node]) for node in model.ancestors(nodes)}
        return cls(parents, mask_of(nodes))

    def fix(self, node: int) -> "CutGraph":
        return CutGraph(self.parents | {node: 0}, self.margin, self.fixed | 1 << node)

    def ancestors(self, nodes: int) -> int:
        """The nodes, and all their ancestors."""
        return union(self._ancestors, nodes)

    def descendants(self, node: int) -> int:
        """Those in the margin, other than the node itself."""
        others = members(self.margin & ~(1 << node))
        return mask_of(other for other in others if self._ancestors[other] >> node & 1)

    def district(self, node: int, within: int) -> int:
        """The nodes that hidden common causes link to this one, in a part of the margin."""
        found, before = 1 << node, 0
        while found != before:
            before, causes = found, union(self.sources, found) & ~self.margin
            found |= mask_of(n for n in members(self.margin & within) if self.sources[n] & causes)
        return found

    def can_fix(self, node: int) -> bool:
        return not self.district(node, self.margin) & self.descendants(node)

    def moral(self, ancestral: int) -> dict[int, int]:
        """Each node's neighbours, and itself, in the moral graph of an ancestral set."""
        neighbours = dict.fromkeys(members(ancestral), 0)
        for node in neighbours:
            family = self.parents[node] | 1 << node
            for relative in members(family):
                neighbours[relative] |= family
        return neighbours

    def blanket(self, node: int, among: int) -> int:
        """What the node depends on, of its non-descendants in the margin that lead to `among`."""
        ancestral = self.ancestors(self.ancestors(among) & self.margin & ~self.descendants(node))
        passable = ancestral & ~self.margin
        return spread(self.moral(ancestral), 1 << node, passable) & self.margin & ~(1 << node)


def spread(neighbours: dict[int, int], start: int, passable: int) -> int:
    """The nodes that paths from `start` reach with only passable nodes on the way."""
    reached = frontier = start
    while frontier:
        fresh = union(neighbours, frontier) & ~reached
        reached |= fresh
        frontier = fresh & passable
    return reached
