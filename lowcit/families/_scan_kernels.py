"""Pearson's test of a counted column against all the others at once, given its parents.

Each row is a string of bits, one for each state of each column. Adding up the strings of the rows
in one cell of the family counts that cell beside every column, in one pass over the rows.
"""

from dataclasses import dataclass

import numpy as np

from lowcit.data._layout import Counts
from lowcit.families._vectors import BITS, ROWS_AT_ONCE, count_bits, round_up
from lowcit.support.jit import inlined_kernel, lean_kernel
from lowcit.support.structs import Struct


@dataclass(frozen=True)
class Scan(Struct):
    """Some families to scan, and the room to do it. Their members and cells lie end to end."""

    members: np.ndarray
    member_starts: np.ndarray
    """Where each family's members start, and then where they all end. The child comes last."""
    cell_starts: np.ndarray
    """The same for each family's cells."""
    child_states: np.ndarray
    """For each family, and so the number of cells in each of its strata."""
    sizes: np.ndarray
    """The cases in each cell."""
    cases: np.ndarray
    """[family, place]: the row of each case, a cell at a time. Each cell starts a new batch."""
    cell_of: np.ndarray
    """Each row's cell, in the family in hand."""
    cell_ends: np.ndarray
    """Where each of that family's cells has got to in `cases`."""
    state_counts: np.ndarray
    """For each state in a block of bits, its count in the cell in hand."""
    margins: np.ndarray
    """For each such state, the sum of its counts in the stratum in hand."""
    squares: np.ndarray
    """The sum of their squares, each over the size of its cell."""
    filled: np.ndarray
    """The number of them that are not zero."""


@lean_kernel
def group_rows(counts: Counts, scan: Scan) -> None:
    """Fill `scan.sizes`, which must be zero, and `scan.cases`."""
    cell_of = scan.cell_of
    ends = scan.cell_ends
    for family in range(len(scan.cases)):
        first_member = scan.member_starts[family]
        for place in range(first_member, scan.member_starts[family + 1]):
            member = scan.members[place]
            codes = counts.codes[member]
            # A radix of 0 clears what the last family left.
            radix = np.uint16(counts.states[member] if place > first_member else 0)
            for row in range(len(cell_of)):
                cell_of[row] = cell_of[row] * radix + codes[row]

        sizes = scan.sizes[scan.cell_starts[family] : scan.cell_starts[family + 1]]
        for row in range(len(cell_of)):
            sizes[cell_of[row]] += counts.weights[row]
        free = 0
        for cell in range(len(sizes)):
            ends[cell] = free
            free += round_up(sizes[cell], ROWS_AT_ONCE)

        cases = scan.cases[family]
        for row in range(len(cell_of)):
            first = ends[cell_of[row]]
            stop = first + counts.weights[row]
            ends[cell_of[row]] = stop
            cases[np.uint64(first)] = row  # Most rows are one case, and need no loop.
            for place in range(first + 1, stop):
                cases[np.uint64(place)] = row


@lean_kernel
def weigh_states(
    bits: np.ndarray, scan: Scan, cost: float, gains: np.ndarray, degrees: np.ndarray
) -> None:
    """Each state's share of Pearson's statistic, less its mean and a `cost` for each further cell.

    `gains` is [family, state]. Over a column's states, both of those include the family's own
    `degrees` of freedom, which are no news.
    """
    for block in range(len(bits)):  # A block stays in the cache for all the families.
        for family in range(len(scan.cases)):
            cases = scan.cases[family]
            block_gains = gains[family, block * BITS :]
            states = scan.child_states[family]
            degrees[family] = 0
            start = 0
            for first_cell in range(scan.cell_starts[family], scan.cell_starts[family + 1], states):
                total = 0
                free = np.float32(-1)
                for cell in range(first_cell, first_cell + states):
                    size = scan.sizes[cell]
                    if size:
                        count_bits(bits[block], cases, start, start + size, scan.state_counts)
                        _add_cell(scan, size)
                        free += np.float32(1)
                        start += round_up(size, ROWS_AT_ONCE)
                        total += size
                if total:
                    degrees[family] += free
                    _finish_stratum(scan, np.float32(total), free, np.float32(cost), block_gains)


@inlined_kernel
def _add_cell(scan: Scan, size: int) -> None:
    """Add the states' counts in a cell of this size to its stratum's sums."""
    share = np.float32(1 / size)
    for state in range(BITS):
        count = np.float32(scan.state_counts[state])
        scan.margins[state] += count
        scan.squares[state] += count * count * share
        scan.filled[state] += np.float32(count > 0)


@inlined_kernel
def _finish_stratum(
    scan: Scan, total: np.float32, degrees: np.float32, cost: np.float32, gains: np.ndarray
) -> None:
    """Add a stratum's part to each state's gain, and clear its sums."""
    for state in range(BITS):
        margin = scan.margins[state]
        # An unseen state adds 0. Arithmetic in place of a branch lets the loop be vectorised.
        seen = np.float32(margin > 0)
        pearson = total * scan.squares[state] / (margin + (np.float32(1) - seen)) - margin
        further_cells = scan.filled[state] - seen
        gains[state] += pearson - degrees * seen - cost * further_cells
        scan.margins[state] = 0
        scan.squares[state] = 0
        scan.filled[state] = 0
