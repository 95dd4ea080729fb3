"""Which of a wide table's counted columns may be worth adding to a family."""

import math

import numpy as np

from lowcit.data._layout import MAX_PLANED_STATES, Counts, aligned_words
from lowcit.data._vectors import BITS, ROWS_AT_ONCE
from lowcit.families._scan_kernels import group_rows, weigh_states
from lowcit.families._table_kernels import CELL_COST

_MAX_CASES, _MAX_CELLS = 2**16 - 1, 2_000
_BITS_PER_LANE = 16


class Scanner:
    """The rows of some counts with no missing cell, as strings of bits in blocks of `BITS`."""

    def __init__(self, counts: Counts) -> None:
        self._counts, rows = counts, len(counts.weights)
        self.columns = np.flatnonzero(counts.states <= MAX_PLANED_STATES)
        states = counts.states[self.columns]
        self._firsts = states.cumsum() - states
        owners = self.columns.repeat(states)
        codes = (np.arange(len(owners)) - self._firsts.repeat(states)).astype(np.uint16)
        self._size, lanes = len(owners), BITS // _BITS_PER_LANE
        self._blocks = []
        for start in range(0, len(owners), BITS):
            block = np.zeros((lanes, rows + 1), np.uint16)  # the last row pads a batch
            for bit, at in enumerate(range(start, min(start + BITS, len(owners)), lanes)):
                equal = counts.codes[owners[at : at + lanes]] == codes[at : at + lanes, None]
                block[: len(equal), :rows] |= equal * np.uint16(1 << bit)
            self._blocks.append(aligned_words(rows + 1, BITS // 64).view(np.uint16))
            self._blocks[-1][:] = block.T

    @staticmethod
    def suits(counts: Counts) -> bool:
        """Each case is added on its own, to a counter of 16 bits."""
        most = min(_MAX_CASES, 2 * len(counts.weights))
        return counts.unit == 1 and counts.total <= most and not counts.incomplete.any()

    def takes(self, family: list[int]) -> bool:
        return math.prod(self._counts.states[family].tolist()) <= _MAX_CELLS

    def most_gains(self, families: list[list[int]], penalty: float) -> np.ndarray:
        """[family, one of `columns`]: about the most that the table gains. The child comes last.

        Chance gives the likelihood half of Pearson's statistic, and no dependence more than all.
        """
        counts, grouped, rows = self._counts, [], len(self._counts.weights)
        for family in families:
            sizes = np.zeros(math.prod(counts.states[family].tolist()), np.int64)
            listed = np.full(counts.total + ROWS_AT_ONCE * len(sizes), rows, np.uint16)
            cell_of = np.zeros(rows, np.uint16)
            group_rows(counts, np.array(family), cell_of, sizes, np.empty_like(sizes), listed)
            grouped.append((listed, sizes.reshape(-1, counts.states[family[-1]])))
        statistics = np.zeros((len(families), len(self._blocks), 2, BITS), np.float32)
        found, work = np.empty(BITS, np.uint16), np.zeros((3, BITS), np.float32)
        for at, bits in enumerate(self._blocks):  # which stays in the cache for all the families
            for (listed, sizes), own in zip(grouped, statistics, strict=True):
                weigh_states(bits, listed, sizes, found, work, own[at])
        cost = np.float32(0.5 + penalty * CELL_COST)
        by_state = (statistics[:, :, 0] - cost * statistics[:, :, 1]).reshape(len(families), -1)
        degrees = [np.count_nonzero(s) - np.count_nonzero(s.any(axis=1)) for _, s in grouped]
        gains = np.add.reduceat(by_state[:, : self._size], self._firsts, axis=1)
        return gains + cost * np.array(degrees)[:, None]
