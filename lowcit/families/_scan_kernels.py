"""Pearson's test of a counted column against all the others at once, given its parents.

Each row is a string of bits, one for each state of each column. Adding up the strings of the rows
in one cell of the family counts that cell beside every column, in one pass over the rows.
"""

import numpy as np

from lowcit.data._layout import Counts
from lowcit.data._vectors import BITS, ROWS_AT_ONCE, count_bits
from lowcit.support.jit import lean_kernel


@lean_kernel
def group_rows(
    counts: Counts,
    family: np.ndarray,
    cell_of: np.ndarray,
    sizes: np.ndarray,
    ends: np.ndarray,
    rows: np.ndarray,
) -> None:
    """List the cases of each cell in turn, each as its row. A cell's list starts a new batch."""
    for at in range(len(family)):
        codes, states = counts.codes[family[at]], np.uint16(counts.states[family[at]])
        for row in range(len(cell_of)):
            cell_of[row] = cell_of[row] * states + codes[row]
    for row in range(len(cell_of)):
        sizes[cell_of[row]] += counts.weights[row]
    start = 0
    for cell in range(len(sizes)):
        ends[cell], start = start, start + (sizes[cell] + ROWS_AT_ONCE - 1 & -ROWS_AT_ONCE)
    for row in range(len(cell_of)):
        end = start = ends[cell_of[row]]
        while end < start + counts.weights[row]:
            rows[np.uint64(end)], end = row, end + 1
        ends[cell_of[row]] = end


@lean_kernel
def weigh_states(
    bits: np.ndarray,
    rows: np.ndarray,
    sizes: np.ndarray,
    found: np.ndarray,
    work: np.ndarray,
    statistics: np.ndarray,
) -> None:
    """Add each of `BITS` states' share of Pearson's statistic, and of its degrees of freedom.

    `sizes` is [stratum, the child's state]. Each share of the degrees is that of a newcomer with
    one state more, so a column's sum is too large by those of the family itself.
    """
    start = 0
    for stratum in range(len(sizes)):
        total = 0
        for cell in range(sizes.shape[1]):
            size = sizes[stratum, cell]
            if size:
                share = np.float32(1 / size)
                count_bits(bits, rows, start, start + size, found)
                for state in range(BITS):
                    count = np.float32(found[state])
                    work[0, state] += count
                    work[1, state] += count * count * share
                    work[2, state] += np.float32(count > 0)
                start += size + ROWS_AT_ONCE - 1 & -ROWS_AT_ONCE
                total += size
        for state in range(BITS if total else 0):
            margin, seen = work[0, state], np.float32(work[0, state] > 0)
            squares = np.float32(total) * work[1, state] / (margin + (np.float32(1) - seen))
            statistics[0, state] += squares - margin
            statistics[1, state] += work[2, state] - seen
            work[0, state] = work[1, state] = work[2, state] = 0
