"""Removing and fixing a node's arrows with the table alone (sections 2.3 and 2.4 of the paper)."""

import numpy as np

from lowcit.graphs._kernels import as_bits
from lowcit.paper import _proposition_kernels as kernels


class TableEvidence:
    """Judges the parents of one node, once its predecessors are finished.

    Proposition 2 is false on a graph whose earlier nodes still have false arrows, so that order
    matters. Only the separations that a removal newly creates count, as in section 3.
    """

    def __init__(
        self,
        independent: np.ndarray,
        active: np.ndarray,
        arrows: np.ndarray,
        earlier: list[int],
        node: int,
        parents: list[int],
    ) -> None:
        self._independent = independent
        self._node = node
        self._parents = list(parents)
        self._usable = as_bits(active)
        has_order_one = len(independent) > 1
        conditions = [column for column in earlier if active[column]] if has_order_one else []
        self._layers = np.array([*conditions, -1])
        """The node that is given in each layer. The last layer gives none."""
        self._marginal = np.empty(independent.shape[1:], np.uint64)
        """[node, word]: the bits of the nodes that are connected to each, with nothing given."""
        self._reach = np.empty((len(parents), len(self._layers), len(self._usable)), np.uint64)
        """[parent, layer, word]: the bits of the nodes that each parent connects this node to."""
        kernels.trace_parents(arrows, self._layers, np.array(parents), self._marginal, self._reach)

    def weigh(self, parent: int, remaining: list[int]) -> tuple[int, tuple[int, ...]]:
        """FIX, REMOVE or SILENT, and the query (given..., x, y) that decides it."""
        finding, given, x, y = kernels.weigh_removal(
            independent=self._independent,
            usable=self._usable,
            layers=self._layers,
            marginal=self._marginal,
            reach=self._reach,
            present=np.array([other in remaining for other in self._parents]),
            slot=self._parents.index(parent),
            node=self._node,
        )
        query = (x, y) if given < 0 else (given, x, y)
        return finding, query
