"""Each node's candidate parents: its neighbours in the prior graph, and whoever earns a slot."""

import numpy as np

from lowcit.graphs.dags import pairs_in
from lowcit.graphs.knowledge import Rules
from lowcit.search._parent_kernels import SLOTS

_BITS = np.arange(SLOTS)
_MASKS = np.append(1 << _BITS, 0)
_ROOM_FOR_RELATIVES = SLOTS - 1
_ADMITTED_AT_ONCE = 4


class Candidates:
    """A node has at most `SLOTS`. Once they are full, a newcomer can only replace an idle one."""

    def __init__(self, eligible: np.ndarray, rules: Rules) -> None:
        nodes = len(eligible)
        self.eligible = eligible
        """[node, parent]"""
        self.table = np.zeros((nodes, SLOTS), np.int64)
        self.slot = np.full((nodes, nodes), -1, np.int8)
        self.filled = np.zeros(nodes, np.int64)
        self.tags = np.arange(1, nodes + 1)
        """A node gets a new one when a candidate is replaced, which voids what was cached."""
        tails, heads = np.array(rules.required_arrows, np.int64).reshape(-1, 2).T
        self._append(*self._ranked(heads, tails), SLOTS)
        self.required = (1 << self.filled) - 1

    def offer(self, nodes: np.ndarray, parents: np.ndarray, room: int = SLOTS) -> bool:
        """Admit these parents, the earlier first, to nodes with fewer than `room`; if any were."""
        new = self.eligible[nodes, parents] & (self.slot[nodes, parents] < 0)
        return bool(new.any()) and self._append(*self._ranked(nodes[new], parents[new]), room)

    def renew(
        self, masks: np.ndarray, helpful: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | None:
        """Admit each node's `helpful` pairs, its children and its relatives, in that order.

        `masks` has a row for each graph whose arrows must keep their slots. Relatives are spouses,
        grandparents and grandchildren, since reversing an arrow makes each end adjacent to the
        other's parents until the rest follows. Returns the masks of the slots that changed hands,
        or None if nobody was admitted.
        """
        used, size = np.bitwise_or.reduce(masks), len(self.slot)
        tails, heads, _ = self.arrows(used)
        spouse, married = _beside_parents(tails, heads, heads, tails)
        young, old = _beside_parents(tails, heads, tails, heads)
        relatives = np.concatenate(
            [spouse * size + married, young * size + old, old * size + young]
        )
        first = [helpful @ [size, 1], tails * size + heads, helpful @ [1, size]]
        pairs = np.concatenate([*first, relatives])
        pairs = pairs[self.eligible.take(pairs) & (self.slot.take(pairs) < 0)]
        if not len(pairs):
            return None
        nodes, parents, ranks = self._ranked(*np.divmod(pairs, size))
        if (self.filled[nodes] + ranks < _ROOM_FOR_RELATIVES).all():
            self._append(nodes, parents, ranks, SLOTS)
            return np.zeros(size, np.int64)
        relatives, paths = np.unique(relatives, return_counts=True)
        rng.shuffle(first[1])  # a hub has no room for all its children, so they take turns
        pairs = np.concatenate([*first, relatives[(-paths).argsort(kind="stable")]])
        pairs = np.concatenate([heads * size + tails, pairs[self.eligible.take(pairs)]])
        return self._replace(*self._ranked(*np.divmod(pairs, size)), used | self.required)

    def non_candidates(self, masks: np.ndarray, place: np.ndarray, nodes: np.ndarray) -> np.ndarray:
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

    def of_neighbours(self, masks: np.ndarray) -> np.ndarray:
        """[node, other]: whether the other is a candidate of one of its parents or children."""
        tails, heads, _ = self.arrows(masks)
        nodes, neighbours = np.append(heads, tails), np.append(tails, heads)
        pairs, slots = (self.filled[neighbours, None] > _BITS).nonzero()
        found = np.zeros(self.slot.shape, bool)
        found[nodes[pairs], self.table[neighbours[pairs], slots]] = True
        return found

    def arrows(self, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tails, heads and slots of the arrows that these masks stand for, by their heads."""
        bits = np.unpackbits(masks.astype("<i8").view(np.uint8), bitorder="little")
        places = bits.view(bool).nonzero()[0]
        heads, slots = places >> 6, places & 63
        return self.table[heads, slots], heads, slots

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """Each link's node, and rows of (other, its bit at the node, the node's bit at it)."""
        taken = self.slot >= 0
        nodes, others = pairs_in(taken | taken.T)
        links = np.empty((len(nodes), 3), np.int64)
        links[:, 0] = others
        links[:, 1], links[:, 2] = (
            _MASKS[self.slot[nodes, others]],
            _MASKS[self.slot[others, nodes]],
        )
        return nodes, links

    def _ranked(
        self, nodes: np.ndarray, parents: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct pairs by node, and each one's place among those of its node."""
        first = np.sort(np.unique(nodes * len(self.slot) + parents, return_index=True)[1])
        by_node = first[nodes[first].argsort(kind="stable")]
        return nodes[by_node], parents[by_node], _ranks(nodes[by_node])

    def _append(self, nodes: np.ndarray, parents: np.ndarray, ranks: np.ndarray, room: int) -> bool:
        slots = self.filled[nodes] + ranks
        fits = slots < room
        nodes, parents, slots = nodes[fits], parents[fits], slots[fits]
        self.table[nodes, slots], self.slot[nodes, parents] = parents, slots
        self.filled += np.bincount(nodes, minlength=len(self.filled))
        return bool(len(nodes))

    def _replace(
        self, nodes: np.ndarray, parents: np.ndarray, ranks: np.ndarray, used: np.ndarray
    ) -> np.ndarray | None:
        """Seat each node's best ranked in its empty slots, and then in those that are idle."""
        nodes, parents = nodes[ranks < _ROOM_FOR_RELATIVES], parents[ranks < _ROOM_FOR_RELATIVES]
        slots, idle = self.slot[nodes, parents], used[:, None] >> _BITS & 1 == 0
        idle[nodes[slots >= 0], slots[slots >= 0]] = False
        idle &= self.filled[:, None] > _BITS
        nodes, parents = nodes[slots < 0], parents[slots < 0]
        ranks = _ranks(nodes)
        beyond = self.filled[nodes] + ranks - SLOTS
        appended = self._append(nodes, parents, ranks, SLOTS)
        # The first slots hold the strongest associations, so the last go first.
        owners, backwards = idle[:, ::-1].nonzero()
        fits = (beyond >= 0) & (beyond < idle.sum(axis=1)[nodes])
        nodes, parents = nodes[fits], parents[fits]
        slots = SLOTS - 1 - backwards[owners.searchsorted(nodes) + beyond[fits]]
        self.slot[nodes, self.table[nodes, slots]] = -1
        self.table[nodes, slots], self.slot[nodes, parents] = parents, slots
        self.tags[nodes] += len(self.tags)
        replaced = np.zeros(len(self.tags), np.int64)
        np.add.at(replaced, nodes, 1 << slots)
        return replaced if appended or len(nodes) else None


def most_helpful(pairs: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The few (node, other) that would raise each node's score most."""
    helpful = (gains > 0).nonzero()[0]
    pairs = pairs[helpful[np.lexsort((-gains[helpful], pairs[helpful, 0]))]]
    return pairs[_ranks(pairs[:, 0]) < _ADMITTED_AT_ONCE]


def _ranks(nodes: np.ndarray) -> np.ndarray:
    """Each element's place among its equals in a sorted array."""
    return np.arange(len(nodes)) - nodes.searchsorted(nodes)


def _beside_parents(
    tails: np.ndarray, heads: np.ndarray, members: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each of `others` paired with every parent of the member at the same place."""
    first, sizes = heads.searchsorted(members), heads.searchsorted(members, "right")
    sizes -= first
    places = np.arange(sizes.sum()) + (first - sizes.cumsum() + sizes).repeat(sizes)
    return others.repeat(sizes), tails[places]
