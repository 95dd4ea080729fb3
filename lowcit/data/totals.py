"""The line of totals with which a spreadsheet or a report ends."""

from typing import Any

import numpy as np
import pandas as pd

from lowcit.data.quantities import as_amount
from lowcit.support.switches import Switch

TOTALS = Switch("line of totals", "A last row that is the sum of the others is left out.")

_MIN_ROWS = 6
"""Among fewer rows, one may well be the sum of the others by chance."""
_FIRST_LOOK = 20
"""A column is summed only if its last cell dwarfs so many first ones, which is seldom so."""
_ROUNDING = 0.01
"""The share by which a total may differ from the sum of cells that were rounded."""
_MAX_CHANCE = 1e-3
"""How likely a case may be to come so close to the sums, in all the columns in which it does."""


def find_totals(frame: pd.DataFrame) -> int | None:
    """The position of the last filled row, if it is the sum of those above it.

    Other columns of such a line often hold a mean or a word, so they do not count against it.
    """
    last = len(frame) - 1
    while last >= _MIN_ROWS and frame.iloc[last].isna().all():
        last -= 1
    if last < _MIN_ROWS:
        return None
    # Slices, since pandas cannot pick rows of big-endian numbers by a list.
    firsts = frame.iloc[: min(last, _FIRST_LOOK)].to_numpy(object)
    totals = frame.iloc[last : last + 1].to_numpy(object)[0]
    chance_of_total = {}
    for position, total in enumerate(map(as_amount, totals)):
        if total and all(abs(total) > 2 * abs(as_amount(cell)) for cell in firsts[:, position]):
            parts = _as_amounts(frame.iloc[:last, position])
            chance_of_total[total] = _chance_of_match(total, parts)  # Copies count once.
    is_sum = np.prod(list(chance_of_total.values())) < _MAX_CHANCE
    return last if is_sum and TOTALS.is_on() else None


def _as_amounts(cells: "pd.Series[Any]") -> np.ndarray:
    if cells.dtype.kind in "iuf":
        return cells.to_numpy(float, na_value=0)
    codes, distinct = cells.factorize()
    return np.array([*map(as_amount, distinct), 0])[codes]


def _chance_of_match(total: float, parts: np.ndarray) -> float:
    """About how likely a large value is to lie this close to the sum; 1 if it is not close."""
    difference = abs(parts.sum() / total - 1)
    if not difference < _ROUNDING or abs(total) <= 2 * abs(parts).max():
        return 1.0
    # Small whole numbers are equal by chance far more often than fractions are.
    resolution = 1 / abs(total) if not (parts % 1).any() else 0
    return max(difference, resolution)
