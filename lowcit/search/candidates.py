"""Each node's candidate parents: its neighbours in the prior graph, and whoever earns a slot.

`masks` holds a graph: for each node, a bit mask over its slots. To sort and select many pairs at
once, a pair (node, parent) is *coded* as its flat index in a square matrix.
"""

import math

import numpy as np

from lowcit.graphs.dags import pairs_in
from lowcit.graphs.knowledge import Rules
from lowcit.search._layout import BIT_AT_NODE, BIT_AT_OTHER, OTHER, SLOTS

_ROOM_FOR_RELATIVES = SLOTS - 1
"""A node's relatives are given at most so many slots."""
_ADMITTED_AT_ONCE = 4
"""One scan admits at most so many candidates to a node, since each may make the others useless."""

_ALL_SLOTS = np.arange(SLOTS)
_BIT_OF_SLOT = np.append(1 << _ALL_SLOTS, 0)
"""The last element answers for slot -1, which has no bit."""


class Candidates:
    """A node has at most `SLOTS`. Once they are full, a newcomer can only replace an idle one."""

    def __init__(self, eligible: np.ndarray, rules: Rules) -> None:
        self.nodes = nodes = len(eligible)
        self.eligible = eligible
        """[node, parent]: whether the parent may become a candidate."""
        self.table = np.zeros((nodes, SLOTS), np.int64)
        """[node, slot]: the candidate."""
        self.slot = np.full((nodes, nodes), -1, np.int8)
        """[node, parent]: the parent's slot, or -1."""
        self.filled = np.zeros(nodes, np.int64)
        """[node]: how many of its slots are taken."""
        self.tags = np.arange(1, nodes + 1)
        """[node]: changes when a candidate is replaced, which voids what was cached."""
        tails, heads = np.array(rules.required_arrows, np.int64).reshape(-1, 2).T
        self._append(*self._by_node(self._code(heads, tails)))
        self.required = (1 << self.filled) - 1
        """[node]: the mask of its required parents, which have the first slots."""

    def offer(self, nodes: np.ndarray, parents: np.ndarray, room: int = SLOTS) -> bool:
        """Admit these parents, the earlier first, to nodes that have fewer than `room`.

        Returns whether any was admitted.
        """
        newcomers = self._newcomers(self._code(nodes, parents))
        if not len(newcomers):
            return False
        return self._append(*self._by_node(newcomers), room)

    def renew(
        self, masks: np.ndarray, helpful: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | None:
        """Admit the `helpful` (node, parent), the children, the helped and the relatives, in turn.

        `masks` has a row for each graph whose arrows must keep their slots. Returns the masks of
        the slots that changed hands, or None if nobody was admitted.
        """
        used = np.bitwise_or.reduce(masks)
        tails, heads, _ = self.arrows(used)
        helped, helpers = helpful.T
        to_helpers = self._code(helped, helpers)
        to_children = self._code(tails, heads)
        to_helped = self._code(helpers, helped)
        to_relatives = self._relatives(tails, heads)
        wanted = np.concatenate([to_helpers, to_children, to_helped, to_relatives])
        newcomers = self._newcomers(wanted)
        if not len(newcomers):
            return None
        nodes, parents = self._by_node(newcomers)
        if (self.filled[nodes] + _ranks(nodes) < _ROOM_FOR_RELATIVES).all():
            self._append(nodes, parents)
            return np.zeros(self.nodes, np.int64)

        # Some node is short of room, so all who want a slot are ranked, with those who have one.
        to_relatives, paths = np.unique(to_relatives, return_counts=True)
        to_relatives = to_relatives[(-paths).argsort(kind="stable")]
        rng.shuffle(to_children)  # a hub has no room for all its children, so they take turns
        wanted = np.concatenate([to_helpers, to_children, to_helped, to_relatives])
        ranked = np.concatenate([self._code(heads, tails), wanted[self.eligible.take(wanted)]])
        nodes, parents = self._by_node(ranked)
        return self._reseat(nodes, parents, used | self.required)

    def non_candidates(self, masks: np.ndarray, place: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """[one of `nodes`, other]: who has no slot, and would close no cycle as a parent."""
        tails, heads, _ = self.arrows(masks)
        last_first = (-place[heads]).argsort()
        # Python's long integers serve as sets of nodes.
        descendants = [1 << node for node in range(self.nodes)]
        for tail, head in zip(tails[last_first].tolist(), heads[last_first].tolist(), strict=True):
            descendants[tail] |= descendants[head]
        row_bytes = math.ceil(self.nodes / 8)
        packed = b"".join(descendants[n].to_bytes(row_bytes, "little") for n in nodes.tolist())
        bits = np.frombuffer(packed, np.uint8).reshape(-1, row_bytes)
        is_descendant = np.unpackbits(bits, axis=1, count=self.nodes, bitorder="little")
        return self.eligible[nodes] & (self.slot[nodes] < 0) & (is_descendant == 0)

    def of_neighbours(self, masks: np.ndarray) -> np.ndarray:
        """[node, other]: whether the other is a candidate of one of its parents or children."""
        tails, heads, _ = self.arrows(masks)
        nodes = np.append(heads, tails)
        neighbours = np.append(tails, heads)
        pairs, slots = (self.filled[neighbours, None] > _ALL_SLOTS).nonzero()
        is_near = np.zeros(self.slot.shape, bool)
        is_near[nodes[pairs], self.table[neighbours[pairs], slots]] = True
        return is_near

    def arrows(self, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tails, heads and slots of the arrows that these masks stand for, by their heads."""
        bits = np.unpackbits(masks.astype("<i8").view(np.uint8), bitorder="little")
        heads, slots = pairs_in(bits.view(bool).reshape(-1, 64))
        return self.table[heads, slots], heads, slots

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The `link_starts` and the `links` of a `Space`."""
        is_candidate = self.slot >= 0
        nodes, others = pairs_in(is_candidate | is_candidate.T)
        links = np.empty((len(nodes), BIT_AT_OTHER + 1), np.int64)
        links[:, OTHER] = others
        links[:, BIT_AT_NODE] = _BIT_OF_SLOT[self.slot[nodes, others]]
        links[:, BIT_AT_OTHER] = _BIT_OF_SLOT[self.slot[others, nodes]]
        return nodes.searchsorted(np.arange(self.nodes + 1)), links

    def _code(self, nodes: np.ndarray, parents: np.ndarray) -> np.ndarray:
        return nodes * self.nodes + parents

    def _newcomers(self, coded: np.ndarray) -> np.ndarray:
        """The coded pairs that are eligible and have no slot yet."""
        return coded[self.eligible.take(coded) & (self.slot.take(coded) < 0)]

    def _by_node(self, coded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nodes and parents of the distinct pairs, by node and then by first appearance."""
        _, first_seen = np.unique(coded, return_index=True)
        nodes, parents = np.divmod(coded[np.sort(first_seen)], self.nodes)
        order = nodes.argsort(kind="stable")
        return nodes[order], parents[order]

    def _relatives(self, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
        """Spouses, grandparents and grandchildren as coded pairs, once for each path.

        Reversing an arrow makes each end adjacent to the other's parents until the rest follows.
        """
        nodes, spouses = _with_parents_of(tails, heads, members=heads, partners=tails)
        grandchildren, grandparents = _with_parents_of(tails, heads, members=tails, partners=heads)
        return np.concatenate(
            [
                self._code(nodes, spouses),
                self._code(grandchildren, grandparents),
                self._code(grandparents, grandchildren),
            ]
        )

    def _append(self, nodes: np.ndarray, parents: np.ndarray, room: int = SLOTS) -> bool:
        """Seat pairs, sorted by node, in the empty slots below `room`; whether any was seated."""
        slots = self.filled[nodes] + _ranks(nodes)
        fits = slots < room
        self._seat(nodes[fits], parents[fits], slots[fits])
        self.filled += np.bincount(nodes[fits], minlength=self.nodes)
        return bool(fits.any())

    def _seat(self, nodes: np.ndarray, parents: np.ndarray, slots: np.ndarray) -> None:
        self.table[nodes, slots] = parents
        self.slot[nodes, parents] = slots

    def _reseat(
        self, nodes: np.ndarray, parents: np.ndarray, used: np.ndarray
    ) -> np.ndarray | None:
        """Seat each node's best ranked in its empty slots, and then in those that are idle.

        A slot is idle if its candidate is neither in the masks `used` nor among the best ranked.
        """
        is_best = _ranks(nodes) < _ROOM_FOR_RELATIVES
        nodes, parents = nodes[is_best], parents[is_best]
        slots = self.slot[nodes, parents]
        is_seated = slots >= 0
        is_unused = ((used[:, None] >> _ALL_SLOTS) & 1) == 0
        is_idle = is_unused & (self.filled[:, None] > _ALL_SLOTS)
        is_idle[nodes[is_seated], slots[is_seated]] = False

        nodes, parents = nodes[~is_seated], parents[~is_seated]
        overflow = self.filled[nodes] + _ranks(nodes) - SLOTS
        appended = self._append(nodes, parents)

        fits = (overflow >= 0) & (overflow < is_idle.sum(axis=1)[nodes])
        nodes, parents = nodes[fits], parents[fits]
        # The first slots hold the strongest associations, so the last go first.
        idle_nodes, slots_from_end = is_idle[:, ::-1].nonzero()
        slots = SLOTS - 1 - slots_from_end[idle_nodes.searchsorted(nodes) + overflow[fits]]
        self.slot[nodes, self.table[nodes, slots]] = -1
        self._seat(nodes, parents, slots)
        self.tags[nodes] += self.nodes
        replaced = np.zeros(self.nodes, np.int64)
        np.add.at(replaced, nodes, 1 << slots)
        return replaced if appended or len(nodes) else None


def most_helpful(pairs: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The few (node, other) that would raise each node's score most."""
    nodes = pairs[:, 0]
    helpful = (gains > 0).nonzero()[0]
    ranked = helpful[np.lexsort((-gains[helpful], nodes[helpful]))]
    return pairs[ranked[_ranks(nodes[ranked]) < _ADMITTED_AT_ONCE]]


def _ranks(nodes: np.ndarray) -> np.ndarray:
    """Each element's place among its equals in a sorted array."""
    return np.arange(len(nodes)) - nodes.searchsorted(nodes)


def _with_parents_of(
    tails: np.ndarray, heads: np.ndarray, members: np.ndarray, partners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pair each of `partners` with every parent of the member at the same index.

    `tails` and `heads` are the graph's arrows, sorted by their heads.
    """
    first_arrows = heads.searchsorted(members)
    sizes = heads.searchsorted(members, "right") - first_arrows
    first_pairs = sizes.cumsum() - sizes
    arrows = np.arange(sizes.sum()) + (first_arrows - first_pairs).repeat(sizes)
    return partners.repeat(sizes), tails[arrows]
