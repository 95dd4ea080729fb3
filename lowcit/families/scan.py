"""Which of a wide table's counted columns may be worth adding to a family."""

import math

import numpy as np

from lowcit.data._layout import MAX_PLANED_STATES, Counts, aligned_words
from lowcit.data._vectors import WORD_BITS
from lowcit.families._scan_kernels import Scan, group_rows, weigh_states
from lowcit.families._table_kernels import CELL_COST
from lowcit.families._vectors import BITS, BITS_PER_LANE, ROWS_AT_ONCE

_MAX_CELLS = 2_000
"""The most cells of a family that is scanned, since each one takes a pass over all the states."""


class Scanner:
    """The rows of some counts with no missing cell, as strings of bits in blocks of `BITS`."""

    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self.columns = np.flatnonzero(counts.states <= MAX_PLANED_STATES)
        states = counts.states[self.columns]
        self._first_bits = states.cumsum() - states
        self._bit_count = int(states.sum())
        codes = np.arange(self._bit_count) - self._first_bits.repeat(states)
        self._bits = _as_bits(counts, self.columns.repeat(states), codes.astype(np.uint16))

    @staticmethod
    def suits(counts: Counts) -> bool:
        """Whether these counts can be scanned, which adds each case alone to a small counter."""
        most_cases = min(2**BITS_PER_LANE - 1, 2 * len(counts.weights))
        leaves_rows_out = counts.incomplete.any() or (counts.filter_of >= 0).any()
        return counts.unit == 1 and counts.total <= most_cases and not leaves_rows_out

    def takes(self, family: list[int]) -> bool:
        return self._cells(family) <= _MAX_CELLS

    def most_gains(self, families: list[list[int]], penalty: float) -> np.ndarray:
        """[family, one of `columns`]: about the most that the table gains. The child comes last.

        The likelihood gains half a nat for each further cell by chance, and by a dependence no
        more than Pearson's statistic does.
        """
        scan = self._prepare(families)
        group_rows(self._counts, scan)
        cost = penalty * CELL_COST - 0.5
        gains = np.zeros((len(families), len(self._bits) * BITS), np.float32)
        degrees = np.zeros(len(families), np.float32)
        weigh_states(self._bits, scan, cost, gains, degrees)
        by_column = np.add.reduceat(gains[:, : self._bit_count], self._first_bits, axis=1)
        return by_column + np.float32(1 + cost) * degrees[:, None]

    def _prepare(self, families: list[list[int]]) -> Scan:
        counts = self._counts
        rows = len(counts.weights)
        cells = [self._cells(family) for family in families]
        padded_cases = counts.total + ROWS_AT_ONCE * max(cells)
        margins, squares, filled = np.zeros((3, BITS), np.float32)
        return Scan(
            members=np.array([member for family in families for member in family]),
            member_starts=np.cumsum([0, *map(len, families)]),
            cell_starts=np.cumsum([0, *cells]),
            child_states=counts.states[[family[-1] for family in families]],
            sizes=np.zeros(sum(cells), np.int64),
            cases=np.full((len(families), padded_cases), rows, np.uint16),
            cell_of=np.empty(rows, np.uint16),
            cell_ends=np.empty(max(cells), np.int64),
            state_counts=np.empty(BITS, np.uint16),
            margins=margins,
            squares=squares,
            filled=filled,
        )

    def _cells(self, family: list[int]) -> int:
        return math.prod(self._counts.states[family].tolist())


def _as_bits(counts: Counts, columns: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """[block, row, lane] with a bit for each of these states: whether the row is in it.

    A block's states run through the lanes first, and then through their bits. A last row of zeros
    pads the batches.
    """
    rows = len(counts.weights)
    lanes = BITS // BITS_PER_LANE
    block_starts = range(0, len(columns), BITS)
    words = aligned_words(len(block_starts) * (rows + 1), BITS // WORD_BITS, np.empty)
    blocks = words.view(np.uint16).reshape(len(block_starts), rows + 1, lanes)
    for block, start in zip(blocks, block_starts, strict=True):
        by_lane = np.zeros((lanes, rows + 1), np.uint16)
        stop = min(start + BITS, len(columns))
        for bit, first in enumerate(range(start, stop, lanes)):
            states = slice(first, first + lanes)
            in_state = counts.codes[columns[states]] == codes[states, None]
            by_lane[: len(in_state), :rows] |= in_state * np.uint16(1 << bit)
        block[:] = by_lane.T
    return blocks
