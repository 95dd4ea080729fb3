"""Lines of units or survey questions that stand between a table's header and its cases."""

import re
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lowcit.support.switches import Switch

HEADER_LINES = Switch(
    "header lines", "Up to four first rows of units or questions are left out, as no cases."
)

NUMERIC_TEXT = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?|\d{4}-\d\d-\d\d.*")
"""A number, with any marks for decimals and thousands, or a date."""
_BLANK = re.compile(r"[-\s?.*]*")
"""What people write where a column has no unit."""
_MAX_HEADER_LINES = 4
"""At most so many lines are taken for part of the header, so that few cases can be lost."""
_ROWS_BELOW_HEADER = 200
"""So many first rows show what a column usually holds, however long the table is."""


def count_header_lines(frame: pd.DataFrame) -> int:
    """How many of the first rows hold units or questions, which no case does."""
    if len(frame) <= 2 * _MAX_HEADER_LINES or _begins_with_a_case(frame):
        return 0
    columns = frame.head(_ROWS_BELOW_HEADER).to_numpy(object).T
    lines = 0
    for line in range(_MAX_HEADER_LINES):
        oddities = [_oddity(cells, line) for cells in columns if not _is_blank(cells[line])]
        known = [oddity for oddity in oddities if oddity is not None]
        if len(known) < len(oddities):
            break
        # It takes two columns to tell, or one unit above numbers in a line that is else blank.
        if sum(known) >= 2 or (known == [1] and len(columns) > 1):
            lines = line + 1
    return lines if lines and HEADER_LINES.is_on() else 0


def _begins_with_a_case(frame: pd.DataFrame) -> bool:
    """A quick test that clears most tables by their types or their first cell."""
    if all(dtype.kind in "iuf" for dtype in frame.dtypes.tolist()):
        return True
    for _, column in frame.items():
        first, *later = column.array[:_ROWS_BELOW_HEADER].tolist()
        if not _is_blank(first) and (not _is_text(first) or first in filter(_is_text, later)):
            return True
    return False


def _oddity(cells: np.ndarray, line: int) -> float | None:
    """How unlike the rest of its column a cell is, from 0 to 1. None if it must be a case's."""
    below = [cell for cell in cells[_MAX_HEADER_LINES:] if isinstance(cell, str | Real)]
    below = [cell for cell in below if not _is_blank(cell)]
    if not _is_text(cells[line]) or cells[line] in below:
        return None
    # Text above numbers says more than a new word above a few that recur.
    if 10 * sum(map(_is_text, below)) < len(below):
        return 1
    if 10 * len(set(below)) < len(below):
        return 2 / 3
    return 0


def _is_blank(cell: Any) -> bool:
    return bool(_BLANK.fullmatch(cell)) if isinstance(cell, str) else pd.isna(cell) is True


def _is_text(cell: Any) -> bool:
    return isinstance(cell, str) and not NUMERIC_TEXT.fullmatch(cell.strip())
