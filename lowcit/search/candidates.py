"""Each node's candidate parents: its neighbours in the prior graph, and whoever earns a slot."""

import numpy as np

from lowcit.graphs.knowledge import Rules
from lowcit.search._kernels import SLOTS

_BITS = np.arange(SLOTS)


class Candidates:
    """Slots are only ever added, so a mask, and what is cached under it, stays valid."""

    def __init__(self, eligible: np.ndarray, rules: Rules) -> None:
        nodes = len(eligible)
        self.eligible = eligible
        """[node, parent]"""
        self.table = np.zeros((nodes, SLOTS), np.int64)
        self.slot = np.full((nodes, nodes), -1, np.int8)
        self.filled = np.zeros(nodes, np.int64)
        self._take(*np.array(rules.required_arrows, np.int64).reshape(-1, 2).T[::-1], SLOTS)
        self.required = (1 << self.filled) - 1

    def offer(self, nodes: np.ndarray, parents: np.ndarray, room: int = SLOTS) -> bool:
        """Admit these parents, the earlier first, to nodes with fewer than `room`; if any were."""
        new = self.eligible[nodes, parents] & (self.slot[nodes, parents] < 0)
        return bool(new.any()) and self._take(nodes[new], parents[new], room)

    def arrows(self, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tails, heads and slots of the arrows that these masks stand for, by their heads."""
        heads, slots = (masks[:, None] >> _BITS[: self.filled.max()] & 1).nonzero()
        return self.table[heads, slots], heads, slots

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """Each link's node, and rows of (other, its bit at the node, the node's bit at it)."""
        taken = self.slot >= 0
        nodes, others = np.divmod(np.flatnonzero(taken | taken.T), len(taken))
        links = np.empty((len(nodes), 3), np.int64)
        links[:, 0] = others
        links[:, 1], links[:, 2] = (
            _MASKS[self.slot[nodes, others]],
            _MASKS[self.slot[others, nodes]],
        )
        return nodes, links

    def _take(self, nodes: np.ndarray, parents: np.ndarray, room: int) -> bool:
        first = np.sort(np.unique(nodes * len(self.slot) + parents, return_index=True)[1])
        by_node = first[nodes[first].argsort(kind="stable")]
        nodes, parents = nodes[by_node], parents[by_node]
        slots = self.filled[nodes] + np.arange(len(nodes)) - nodes.searchsorted(nodes)
        fits = slots < room
        nodes, parents, slots = nodes[fits], parents[fits], slots[fits]
        self.table[nodes, slots], self.slot[nodes, parents] = parents, slots
        self.filled += np.bincount(nodes, minlength=len(self.filled))
        return bool(len(nodes))


_MASKS = np.append(1 << _BITS, 0)
