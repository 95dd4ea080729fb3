"""Which of a wide table's counted columns may be worth adding to a family."""

import math

import numpy as np

from lowcit.data._layout import MAX_PLANED_STATES, Counts, aligned_words
from lowcit.families._scan_kernels import group_rows, weigh_states
from lowcit.families._table_kernels import CELL_COST
from lowcit.families._vectors import BITS, BITS_PER_LANE, ROWS_AT_ONCE

_MAX_CASES, _MAX_CELLS = 2**16 - 1, 2_000


class Scanner:
    """The rows of some counts with no missing cell, as strings of bits in blocks of `BITS`."""

    def __init__(self, counts: Counts) -> None:
        self._counts, rows = counts, len(counts.weights)
        self.columns = np.flatnonzero(counts.states <= MAX_PLANED_STATES)
        states = counts.states[self.columns]
        self._firsts = states.cumsum() - states
        owners = self.columns.repeat(states)
        codes = (np.arange(len(owners)) - self._firsts.repeat(states)).astype(np.uint16)
        self._size, lanes = len(owners), BITS // BITS_PER_LANE
        starts = range(0, len(owners), BITS)
        words = aligned_words(len(starts) * (rows + 1), BITS // 64, np.empty)
        self._bits = words.view(np.uint16).reshape(len(starts), rows + 1, lanes)
        for bits, start in zip(self._bits, starts, strict=True):
            block = np.zeros((lanes, rows + 1), np.uint16)  # the last row pads a batch
            for bit, at in enumerate(range(start, min(start + BITS, len(owners)), lanes)):
                equal = counts.codes[owners[at : at + lanes]] == codes[at : at + lanes, None]
                block[: len(equal), :rows] |= equal * np.uint16(1 << bit)
            bits[:] = block.T

    @staticmethod
    def suits(counts: Counts) -> bool:
        """Each case is added on its own, to a counter of 16 bits."""
        most = min(_MAX_CASES, 2 * len(counts.weights))
        partial = counts.incomplete.any() or (counts.filter_of >= 0).any()
        return counts.unit == 1 and counts.total <= most and not partial

    def takes(self, family: list[int]) -> bool:
        return self._cells(family) <= _MAX_CELLS

    def most_gains(self, families: list[list[int]], penalty: float) -> np.ndarray:
        """[family, one of `columns`]: about the most that the table gains. The child comes last.

        The likelihood gains half a nat for each further cell by chance, and by a dependence no
        more than Pearson's statistic does.
        """
        counts, rows = self._counts, len(self._counts.weights)
        members = np.array([member for family in families for member in family])
        bounds = np.cumsum([(0, 0), *((len(own), self._cells(own)) for own in families)], axis=0)
        sizes = np.zeros(bounds[-1, 1], np.int64)
        room = counts.total + ROWS_AT_ONCE * int(np.diff(bounds[:, 1]).max())
        listed = np.full((len(families), room), rows, np.uint16)
        cell_of = np.empty(rows, np.uint16)
        degrees = np.zeros(len(families), np.float32)
        group_rows(counts, members, bounds, cell_of, sizes, np.empty_like(sizes), listed)
        gains = np.zeros((len(families), len(self._bits) * BITS), np.float32)
        found, work = np.empty(BITS, np.uint16), np.zeros((3, BITS), np.float32)
        cost, children = penalty * CELL_COST - 0.5, counts.states[members[bounds[1:, 0] - 1]]
        weigh_states(self._bits, listed, bounds, children, sizes, cost, found, work, gains, degrees)
        by_column = np.add.reduceat(gains[:, : self._size], self._firsts, axis=1)
        return by_column + np.float32(1 + cost) * degrees[:, None]

    def _cells(self, family: list[int]) -> int:
        return math.prod(self._counts.states[family].tolist())
