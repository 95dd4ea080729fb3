"""Removing and fixing a node's arrows with the table alone (sections 2.3 and 2.4 of the paper)."""

import numpy as np

from lowcit.graphs._kernels import as_bits
from lowcit.paper import _proposition_kernels as _kernels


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
        self.independent, self.node, self.parents = independent, node, list(parents)
        conditions = [z for z in earlier if active[z]] if len(independent) > 1 else []
        self.layers = np.array([*conditions, -1])
        self.usable = as_bits(active)
        self.marginal = np.empty(independent.shape[1:], np.uint64)
        self.reach = np.empty((len(parents), len(self.layers), len(self.usable)), np.uint64)
        _kernels.trace_parents(arrows, self.layers, np.array(parents), self.marginal, self.reach)

    def weigh(self, parent: int, remaining: list[int]) -> tuple[int, tuple[int, ...]]:
        """FIX, REMOVE or SILENT, and the query (given..., x, y) that decides it."""
        present = np.array([other in remaining for other in self.parents])
        finding, given, x, y = _kernels.weigh_removal(
            self.independent,
            self.usable,
            self.layers,
            self.marginal,
            self.reach,
            present,
            self.parents.index(parent),
            self.node,
        )
        return finding, (x, y) if given < 0 else (given, x, y)
