"""Each node's candidate parents: its neighbours in the prior graph, and whoever earns a slot."""

import numpy as np

from lowcit.graphs.knowledge import Rules
from lowcit.search._kernels import SLOTS

_BITS = np.arange(SLOTS)
_MASKS = np.append(1 << _BITS, 0)
_ROOM_FOR_RELATIVES = 40
_ADMITTED_AT_ONCE = 4


class Candidates:
    """Slots are only ever added, so a mask, and what is cached under it, stays valid."""

    def __init__(self, eligible: np.ndarray, rules: Rules) -> None:
        nodes = len(eligible)
        self.eligible = eligible
        """[node, parent]"""
        self.table = np.zeros((nodes, SLOTS), np.int64)
        self.slot = np.full((nodes, nodes), -1, np.int8)
        self.filled = np.zeros(nodes, np.int64)
        tails, heads = np.array(rules.required_arrows, np.int64).reshape(-1, 2).T
        self._take(heads, tails, SLOTS)
        self.required = (1 << self.filled) - 1

    def offer(self, nodes: np.ndarray, parents: np.ndarray, room: int = SLOTS) -> bool:
        """Admit these parents, the earlier first, to nodes with fewer than `room`; if any were."""
        new = self.eligible[nodes, parents] & (self.slot[nodes, parents] < 0)
        return bool(new.any()) and self._take(nodes[new], parents[new], room)

    def offer_relatives(self, masks: np.ndarray) -> bool:
        """Admit each node's children, spouses, grandparents and grandchildren in this graph.

        Reversing an arrow makes each end adjacent to the other's parents, until the rest follows.
        """
        tails, heads, _ = self.arrows(masks)
        spouses, (young, old) = (
            _beside_parents(tails, heads, *ends) for ends in ((heads, tails), (tails, heads))
        )
        nodes, others = (
            np.concatenate([spouses[0], young, old]),
            np.concatenate([spouses[1], old, young]),
        )
        return self.offer(tails, heads) | self.offer(nodes, others, _ROOM_FOR_RELATIVES)

    def outsiders(self, masks: np.ndarray, place: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """[one of `nodes`, other]: who has no slot, and would close no cycle as a parent."""
        tails, heads, _ = self.arrows(masks)
        below, last_first = [1 << node for node in range(len(masks))], (-place[heads]).argsort()
        for tail, head in zip(tails[last_first].tolist(), heads[last_first].tolist(), strict=True):
            below[tail] |= below[head]
        size = -(-len(masks) // 8)
        packed = b"".join(below[node].to_bytes(size, "little") for node in nodes.tolist())
        bits = np.frombuffer(packed, np.uint8).reshape(-1, size)
        descendants = np.unpackbits(bits, axis=1, count=len(masks), bitorder="little")
        return self.eligible[nodes] & (self.slot[nodes] < 0) & (descendants == 0)

    def offer_best(self, pairs: np.ndarray, gains: np.ndarray) -> bool:
        """Admit, both ways, the few (node, outsider) that would raise each node's score most."""
        if not len(worthy := (gains > 0).nonzero()[0]):
            return False
        nodes, others = pairs[worthy[np.lexsort((-gains[worthy], pairs[worthy, 0]))]].T
        best = np.arange(len(nodes)) - nodes.searchsorted(nodes) < _ADMITTED_AT_ONCE
        nodes, others = nodes[best], others[best]
        return self.offer(np.append(nodes, others), np.append(others, nodes))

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


def _beside_parents(
    tails: np.ndarray, heads: np.ndarray, members: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each of `others` paired with every parent of the member at the same place."""
    first, sizes = heads.searchsorted(members), heads.searchsorted(members, "right")
    sizes -= first
    places = np.arange(sizes.sum()) + (first - sizes.cumsum() + sizes).repeat(sizes)
    return others.repeat(sizes), tails[places]
