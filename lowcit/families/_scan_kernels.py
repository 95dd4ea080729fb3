"""What each of many counted columns would add to one family's table.

The family's cells are found once, as bit sets of rows. A newcomer then costs one pass over them
for each of its states but the commonest, where two tables would otherwise be counted afresh.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowcit.data._layout import MAX_PLANED_STATES, Counts, aligned_words
from lowcit.data._vectors import count_both, intersect
from lowcit.families._table_kernels import score_cells
from lowcit.scores.calls import NAT, UNSCORED
from lowcit.support.structs import Struct

_MAX_CELLS, _MAX_WORDS = 256, 2**19


@dataclass(frozen=True)
class ScanContext(Struct):
    counts: Counts
    penalty: float
    arrow_cost: int
    masks: np.ndarray
    """The rows in each cell of the family, after those of the tables that it was split from."""
    cells: np.ndarray
    """For each mask, its size and the mask that it was split from."""
    sizes: np.ndarray
    """Of the cells with the node and without it, and of one stratum by the newcomer's state."""

    @classmethod
    def of(cls, counts: Counts, penalty: float, arrow_cost: int) -> "ScanContext":
        words = counts.planes.shape[1]
        room = min(_MAX_CELLS, _MAX_WORDS // max(words, 1)) + 1
        masks, cells = aligned_words(room, words), np.empty((room, 2), np.int64)
        masks[0], cells[0] = counts.planes[-1], (counts.total, -1)
        sizes = np.zeros((3, room * MAX_PLANED_STATES), np.int64)
        return cls(counts, penalty, arrow_cost, masks, cells, sizes)


def scan_table(
    context: ScanContext, node: int, others: Any, size: int, parents: int, gains: Any
) -> int:
    """As `score_flips`, for additions alone. The parents come first, and the score is left out."""
    counts, masks, cells, sizes = context.counts, context.masks, context.cells, context.sizes
    start, stop, strata, taken = 0, 1, 1.0, 0
    while True:
        is_parent = parents >> taken & 1
        member, end = others[taken] if is_parent else node, stop
        if counts.first_plane[member] < 0 or counts.incomplete[member]:
            return UNSCORED
        for cell in range(start, stop):
            for state in range(counts.states[member]):
                if end == len(masks):
                    return UNSCORED
                plane = counts.planes[counts.first_plane[member] + state]
                cells[end, 0] = intersect(counts.doublings, masks[cell], plane, masks[end])
                cells[end, 1], end = cell, end + (cells[end, 0] > 0)
        start, stop = stop, end
        if not is_parent:
            break
        strata, taken = strata * counts.states[member], taken + 1

    alone = 0.0
    for slot in range(taken - 1, size):  # the first round scores the family as it is
        states = first = 1
        if slot >= taken:
            states, first = counts.states[others[slot]], counts.first_plane[others[slot]]
            gains[slot] = math.inf
            crowded = strata * states > counts.total * counts.unit
            if first < 0 or counts.incomplete[others[slot]] or crowded:
                continue
        with_node = without_node = np.uint64(0)
        for cell in range(np.uint64(start), np.uint64(stop)):
            left = cells[cell, 0]
            for state in range(states - 1, -1, -1):
                count = left
                if state and left:
                    plane = counts.planes[np.uint64(first + state)]
                    count = count_both(counts.doublings, masks[cell], plane)
                left, sizes[0, with_node] = left - count, count
                sizes[2, np.uint64(state)] += count
                with_node += np.uint64(count > 0)
            following = cell + np.uint64(1)
            if following == stop or cells[following, 1] != cells[cell, 1]:
                for state in range(np.uint64(states)):
                    sizes[1, without_node] = sizes[2, state]
                    without_node += np.uint64(sizes[2, state] > 0)
                    sizes[2, state] = 0
        table = strata * states
        score = score_cells(
            counts, sizes[0, :with_node], table * counts.states[node], context.penalty
        )
        score -= score_cells(counts, sizes[1, :without_node], table, context.penalty)
        if slot < taken:
            alone = score
        else:
            gains[slot] = (score - alone) * NAT - context.arrow_cost
    return 0
