"""Pearson's test of a counted column against all the others at once, given its parents.

Each row is a string of bits, one for each state of each column. Adding up the strings of the rows
in one cell of the family counts that cell beside every column, in one pass over the rows.
"""

import numpy as np

from lowcit.data._layout import Counts
from lowcit.families._vectors import BITS, ROWS_AT_ONCE, count_bits
from lowcit.support.jit import inlined_kernel, lean_kernel


@inlined_kernel
def _in_batches(size: int) -> int:
    return size + ROWS_AT_ONCE - 1 & -ROWS_AT_ONCE


@lean_kernel
def group_rows(
    counts: Counts,
    members: np.ndarray,
    bounds: np.ndarray,
    cell_of: np.ndarray,
    sizes: np.ndarray,
    ends: np.ndarray,
    listed: np.ndarray,
) -> None:
    """For each family, list the cases of each cell in turn. A cell's list starts a new batch.

    `bounds` has a row for each family: where its `members` start, and where its cells' `sizes` do.
    """
    for family in range(len(listed)):
        own, free = sizes[bounds[family, 1] : bounds[family + 1, 1]], 0
        for at in range(bounds[family, 0], bounds[family + 1, 0]):
            codes = counts.codes[members[at]]
            radix = np.uint16(counts.states[members[at]] if at > bounds[family, 0] else 0)
            for row in range(len(cell_of)):
                cell_of[row] = cell_of[row] * radix + codes[row]
        for row in range(len(cell_of)):
            own[cell_of[row]] += counts.weights[row]
        for cell in range(len(own)):
            ends[cell] = free
            free += _in_batches(own[cell])
        for row in range(len(cell_of)):
            first = ends[cell_of[row]]
            ends[cell_of[row]], listed[family, np.uint64(first)] = first + counts.weights[row], row
            for case in range(first + 1, first + counts.weights[row]):
                listed[family, np.uint64(case)] = row


@lean_kernel
def weigh_states(
    bits: np.ndarray,
    listed: np.ndarray,
    bounds: np.ndarray,
    children: np.ndarray,
    sizes: np.ndarray,
    cost: float,
    found: np.ndarray,
    work: np.ndarray,
    gains: np.ndarray,
    degrees: np.ndarray,
) -> None:
    """Each state's share of Pearson's statistic, less its mean and a `cost` for each further cell.

    Over a column's states both include the family's own `degrees` of freedom, which are no news.
    """
    for block in range(len(bits)):  # which stays in the cache for all the families
        for family in range(len(listed)):
            start, out, degrees[family] = 0, gains[family, block * BITS :], 0
            for first in range(bounds[family, 1], bounds[family + 1, 1], children[family]):
                total, free = 0, np.float32(-1)
                for cell in range(first, first + children[family]):
                    if sizes[cell]:
                        share = np.float32(1 / sizes[cell])
                        count_bits(bits[block], listed[family], start, start + sizes[cell], found)
                        for state in range(BITS):
                            count = np.float32(found[state])
                            work[0, state] += count
                            work[1, state] += count * count * share
                            work[2, state] += np.float32(count > 0)
                        free += np.float32(1)
                        start += _in_batches(sizes[cell])
                        total += sizes[cell]
                degrees[family] += max(free, 0)
                for state in range(BITS if total else 0):
                    margin, seen = work[0, state], np.float32(work[0, state] > 0)
                    squares = np.float32(total) * work[1, state] / (margin + (np.float32(1) - seen))
                    out[state] += (
                        squares - margin - free * seen - np.float32(cost) * (work[2, state] - seen)
                    )
                    work[0, state] = work[1, state] = work[2, state] = 0
