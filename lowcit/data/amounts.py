"""Telling from a column alone that its numbers are amounts, and so neither codes nor units.

Codes and the numbers of units are handed out evenly, and how common one is says nothing of the
next. Amounts thin out towards their ends, and heap at round numbers.
"""

import math

import numpy as np

from lowcit.data.columns import FEW_VALUES, Column

_YEARS = (1500, 2100)
"""Whole numbers that all lie between these are taken for years."""
_CLEAR_Z = 2.5
"""A pattern in the frequencies must have this z-score, which codes reach under one time in 100."""
_MIN_BALANCED = 0.8
"""The share of the values that have their planned number of rows, since some cases drop out."""
_CROWDED = 1 / 3
"""The share of their range that the middle half of amounts fills. Even numbers fill a half."""


def holds_years(column: Column) -> bool:
    return column.numbers is not None and column.unit == "number" and are_years(column.numbers)


def are_years(numbers: np.ndarray) -> bool:
    if not len(numbers) or (numbers % 1).any():
        return False
    first, last = _YEARS
    return bool(first <= numbers.min() and numbers.max() <= last)


def holds_amounts(column: Column) -> bool:
    """Whether these numbers have fractions, are years, or are spread as no codes are."""
    assert column.numbers is not None
    order = column.numbers.argsort()
    numbers = column.numbers[order]
    counts = column.counts[order]
    if (numbers % 1).any() or holds_years(column):
        return True
    many = len(numbers) > FEW_VALUES
    # A few codes lose little as amounts, since a curve can nearly tell them apart.
    if not many and not _are_written_like_codes(numbers):
        return True
    if _start_midway(numbers) or (many and _thin_out(numbers)):
        return True
    if are_balanced(counts):
        return False
    log_counts = np.log1p(counts)
    roundness = np.sum([numbers % base == 0 for base in (2, 4, 5)], axis=0)
    heaped = many and _z_of_correlation(roundness, log_counts) > _CLEAR_Z
    return heaped or _z_of_correlation(log_counts[1:], log_counts[:-1]) > _CLEAR_Z


def are_balanced(counts: np.ndarray) -> bool:
    """Whether nearly all values have the same number of rows, and several, as planned."""
    usual = np.median(counts) if len(counts) else 0
    if usual <= 1:
        return False
    # Rows that are dealt out in turn leave one more with some values than with the rest.
    is_dealt_out = counts.min() > 1 and np.ptp(counts) <= 1
    return bool(is_dealt_out or (counts == usual).mean() > _MIN_BALANCED)


def _thin_out(numbers: np.ndarray) -> bool:
    least, lower, upper, most = np.quantile(numbers, [0, 0.25, 0.75, 1])
    return bool(upper - lower < _CROWDED * (most - least))


def _are_written_like_codes(numbers: np.ndarray) -> bool:
    """Whether these sorted numbers count up, or else all have as many digits."""
    return _fill_their_range(numbers) or len({len(str(int(number))) for number in numbers}) == 1


def _start_midway(numbers: np.ndarray) -> bool:
    """Whether they fill a range as ages do. A numbering starts at 0, 1, or 101 and the like."""
    return _fill_their_range(numbers) and bool(numbers[0] < 100 and numbers[0] not in (0, 1))


def _fill_their_range(numbers: np.ndarray) -> bool:
    return bool(2 * len(numbers) > numbers[-1] - numbers[0])


def _z_of_correlation(first: np.ndarray, second: np.ndarray) -> float:
    if not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1]) * math.sqrt(len(first))
