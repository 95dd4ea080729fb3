"""Separation in a DAG some of whose nodes are fixed."""

from collections.abc import Iterable

from lowcit.latent.algebra.node_sets import NodeSet, contains, members, set_of, union, without
from lowcit.latent.model import LatentModel


class CutGraph:
    """The ancestors of a margin of observed nodes, without the arrows into the fixed ones.

    Every node outside the margin counts as hidden. `parents` is in topological order.
    """

    def __init__(self, parents: dict[int, NodeSet], margin: NodeSet, fixed: NodeSet = 0) -> None:
        self.parents = parents
        self.margin = margin
        self.fixed = fixed
        self._ancestors: dict[int, NodeSet] = {}
        self.sources: dict[int, NodeSet] = {}
        """For each node, its parents, the parents of the hidden ones among them, and so on."""
        for node, its_parents in parents.items():
            self._ancestors[node] = (1 << node) | union(self._ancestors, its_parents)
            self.sources[node] = its_parents | union(self.sources, its_parents & ~margin)

    @classmethod
    def around(cls, model: LatentModel, margin: Iterable[int]) -> "CutGraph":
        """The part of a model that bears on a margin, with nothing fixed."""
        nodes = list(margin)
        parents = {node: set_of(model.parents[node]) for node in model.ancestors(nodes)}
        return cls(parents, set_of(nodes))

    def fix(self, node: int) -> "CutGraph":
        return CutGraph(self.parents | {node: 0}, self.margin, self.fixed | (1 << node))

    def can_fix(self, node: int) -> bool:
        """Whether the margin determines the effect of setting the node at random."""
        return not self.district(node, self.margin) & self.descendants(node)

    def ancestors(self, nodes: NodeSet) -> NodeSet:
        """The nodes, and all their ancestors."""
        return union(self._ancestors, nodes)

    def descendants(self, node: int) -> NodeSet:
        """The node's descendants in the margin, without the node itself."""
        others = members(without(self.margin, node))
        return set_of(other for other in others if contains(self._ancestors[other], node))

    def district(self, node: int, within: NodeSet) -> NodeSet:
        """The nodes that hidden common causes link to this one, in a part of the margin."""
        district = 1 << node
        previous = 0
        while district != previous:
            previous = district
            hidden_causes = union(self.sources, district) & ~self.margin
            for other in members(self.margin & within):
                if self.sources[other] & hidden_causes:
                    district |= 1 << other
        return district

    def moral(self, ancestral: NodeSet) -> dict[int, NodeSet]:
        """Each node's neighbours, and itself, in the moral graph of an ancestral set."""
        neighbours = dict.fromkeys(members(ancestral), 0)
        for node in neighbours:
            family = self.parents[node] | (1 << node)
            for relative in members(family):
                neighbours[relative] |= family
        return neighbours

    def blanket(self, node: int, among: NodeSet) -> NodeSet:
        """What the node depends on, of its non-descendants in the margin that lead to `among`."""
        non_descendants = self.ancestors(among) & self.margin & ~self.descendants(node)
        ancestral = self.ancestors(non_descendants)
        hidden = ancestral & ~self.margin
        reached = reachable(self.moral(ancestral), start=1 << node, passable=hidden)
        return without(reached & self.margin, node)


def reachable(neighbours: dict[int, NodeSet], start: NodeSet, passable: NodeSet) -> NodeSet:
    """The nodes that paths from `start` reach with only passable nodes on the way."""
    reached = start
    frontier = start
    while frontier:
        fresh = union(neighbours, frontier) & ~reached
        reached |= fresh
        frontier = fresh & passable
    return reached
