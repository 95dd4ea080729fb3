"""Pooling the rare rows and columns of a table.

Adding lines together cannot raise a rank, so a constraint stays true. It keeps the chi-squared
reference accurate in the far tail, where many tests are read.
"""

import heapq
from typing import NamedTuple

import numpy as np

MAX_GROUPS = 25
"""The most rows or columns that are kept by default. Above rank 1, a test costs the cube of the
table's cells."""
_MIN_EXPECTED = 0.5
"""The cases that the rarest cell should expect, were the rows independent of the columns."""


class PooledLines(NamedTuple):
    """The group of each row and of each column. An empty line is in group 0."""

    row_groups: np.ndarray
    column_groups: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the pooled table."""
        return self.row_groups.max() + 1, self.column_groups.max() + 1


class _LineGroup(NamedTuple):
    cases: float
    lines: list[int]


def pool(
    row_totals: np.ndarray, column_totals: np.ndarray, rank: int, max_groups: float = MAX_GROUPS
) -> PooledLines | None:
    """Join the rarest lines while the table is sparse or large, but leave more than `rank`.

    Returns None if too few lines are occupied for the rank to be exceeded.
    """
    rows = _heap_of_lines(row_totals)
    columns = _heap_of_lines(column_totals)
    if min(len(rows), len(columns)) <= rank:
        return None
    least_product = _MIN_EXPECTED * row_totals.sum()
    while True:
        is_sparse = rows[0].cases * columns[0].cases < least_product
        allowed = rank + 1 if is_sparse else max(max_groups, rank + 2)
        too_long = [heap for heap in (rows, columns) if len(heap) > allowed]
        if not too_long:
            break
        _join_two_rarest(min(too_long, key=lambda heap: heap[0].cases))
    return PooledLines(_numbered(rows, len(row_totals)), _numbered(columns, len(column_totals)))


def _heap_of_lines(totals: np.ndarray) -> list[_LineGroup]:
    """A group for each occupied line, with the rarest first."""
    return sorted(_LineGroup(cases, [line]) for line, cases in enumerate(totals.tolist()) if cases)


def _join_two_rarest(heap: list[_LineGroup]) -> None:
    first = heapq.heappop(heap)
    second = heapq.heappop(heap)
    heapq.heappush(heap, _LineGroup(first.cases + second.cases, first.lines + second.lines))


def _numbered(groups: list[_LineGroup], line_count: int) -> np.ndarray:
    numbers = np.zeros(line_count, np.int64)
    for number, group in enumerate(groups):
        numbers[group.lines] = number
    return numbers
