"""The shape of a table: what counts as one, and how large it may be."""

import re
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lowcit.support.warnings import listed

MAX_COLUMNS = 5_000
MAX_ROWS = 100_000_000
MAX_CELLS = 2_000_000_000
_MAX_TITLE_ROWS = 10
_NOT_A_HEADER = re.compile(r"Unnamed: [1-9]|sep=|```")
_MAX_HEADER_LINES = 4
_ROWS_BELOW_HEADER = 200
_COVARIANCES = (
    "data looks like a correlation or covariance matrix. lowcit needs the rows that it was "
    "computed from, one for each case."
)
_NUMERIC = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?|\d{4}-\d\d-\d\d.*")
_BLANK = re.compile(r"[-\s?.*]*")
_DIGITS = re.compile(r"(\d{1,18})")


def label_key(label: Any) -> tuple[int, Any]:
    """A sort key that orders labels of any mix of types, the same way in every process."""
    if isinstance(label, str):
        # Digits compare as numbers, so that x0..xn sort as the columns of an array do.
        runs = _DIGITS.split(label)
        return 1, ([int(run) if at % 2 else run for at, run in enumerate(runs)], label)
    if isinstance(label, Real | np.bool_):
        return 0, label
    if isinstance(label, tuple):
        return 2, tuple(map(label_key, label))
    if isinstance(label, frozenset):
        return 3, sorted(map(label_key, label))
    return 4, repr(label)


def as_frame(data: Any, least_rows: int = 1) -> pd.DataFrame:
    """The data as a DataFrame of usable shape; an array's columns are labelled 0..n-1."""
    if hasattr(data, "to_pandas") and not isinstance(data, pd.DataFrame):
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame | np.ndarray | list | tuple):
        raise TypeError(
            f"data must be a pandas DataFrame or a 2-D NumPy array, not {type(data).__name__}. "
            "Load a file with pandas.read_csv."
        )
    if isinstance(data, list | tuple):
        data = np.array(data, dtype=object)
    if data.ndim != 2:
        raise ValueError(
            f"data must have two dimensions, a row for each case and a column for each variable; "
            f"its shape is {data.shape}."
        )
    rows, columns = data.shape
    if columns == 0:
        raise ValueError("data has no columns.")
    if rows < least_rows:
        found = {0: "no rows", 1: "only one row"}.get(rows, f"only {rows} rows")
        raise ValueError(f"data has {found}; at least {least_rows} are needed.")
    _check_size(rows, columns)
    frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data, copy=False)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"data has duplicate column names: {listed(repeated)}. Rename them.")
    if frame.columns.nlevels == 1 and frame.columns.hasnans:
        raise ValueError("A column of data has no name (it is None or NaN). Give it one.")
    _refuse_triangle(frame)
    _refuse_misread(frame)
    return frame


def _refuse_misread(frame: pd.DataFrame) -> None:
    """Refuse the shapes that `read_csv` gives to a file with another separator or a title."""
    names = [label for label in frame.columns.tolist() if isinstance(label, str)]
    if frame.shape[1] == len(names) == 1 and len(frame):
        # A line with more commas than the header has its first parts put into the index.
        line = ",".join(map(str, [*np.atleast_1d(frame.index[0]), frame.iat[0, 0]])).strip()
        for separator in ";\t|, ":
            fields = len(names[0].split(separator.strip() or None))
            split = separator != " " or fields == len(line.split())
            if separator in names[0] and separator in line and split:
                raise ValueError(
                    f"data has the single column {names[0]!r}, which looks like several that were "
                    f"not split. Read the file with sep={separator!r}"
                    + (" and decimal=','." if frame.index.dtype != int else ".")
                )
    if not (odd := [name for name in names if _NOT_A_HEADER.match(name)]):
        return
    filled = frame.head(_MAX_TITLE_ROWS).dropna()
    first = filled.iloc[0].tolist() if len(filled) and len(frame) > _MAX_TITLE_ROWS else []
    unique = (
        isinstance(c, str) and (frame.iloc[:, at] == c).sum() == 1 for at, c in enumerate(first)
    )
    if first and all(unique):
        raise ValueError(
            f"The column names, such as {odd[0]!r}, seem to come from a line above the real "
            f"header, which holds {listed(first)}. Read the file with skiprows= or header=."
        )


def refuse_covariances(frame: pd.DataFrame) -> None:
    """Refuse a symmetric matrix with a positive diagonal, perhaps beside a column of its names."""
    size = len(frame)
    if size > 2 and frame.shape[1] in (size, size + 1):
        square = frame.iloc[:, -size:].to_numpy()
        if square.dtype.kind == "f" and (square.diagonal() > 0).all():
            mirrored = np.isclose(square, square.T) | np.isnan(square + square.T)
            if mirrored.all() and np.isfinite(square).sum() > size:
                raise ValueError(_COVARIANCES)


def _refuse_triangle(frame: pd.DataFrame) -> None:
    """Refuse a sample size above the lower half of a matrix, however the lines were split."""
    rows, width = frame.shape
    if not 3 <= rows <= MAX_COLUMNS + 2:
        return
    size, lines = frame.columns[0], frame
    if not (isinstance(size, str) and size.strip().isdigit() and (width == 1 or rows <= width + 1)):
        if not 0 < rows - width <= 2 or frame.iloc[0].count() != 1:
            return
        lines = frame.iloc[1:]
    keys = [()] * rows if isinstance(frame.index, pd.RangeIndex) else lines.index
    found = []
    for key, cells in zip(keys, lines.itertuples(index=False), strict=False):
        text = " ".join(map(str, [*(key if isinstance(key, tuple) else [key]), *cells]))
        found.append(sum(map(bool, map(_NUMERIC.fullmatch, re.split(r"[\s,;]+", text)))))
        if found[-1] != len(found) - (found[0] == 0):  # the names may come first
            return
    if found[-1] > 2:
        raise ValueError(_COVARIANCES)


def count_header_lines(frame: pd.DataFrame) -> int:
    """How many of the first rows hold units or questions, which no case does."""
    if len(frame) <= 2 * _MAX_HEADER_LINES or all(d.kind in "iuf" for d in frame.dtypes.tolist()):
        return 0
    for _, column in frame.items():  # most tables are cleared by their first cell
        first, *later = column.array[:_ROWS_BELOW_HEADER].tolist()
        if not _is_blank(first) and (not _is_text(first) or first in filter(_is_text, later)):
            return 0
    top = frame.head(_ROWS_BELOW_HEADER).to_numpy(object).T
    lines = 0
    for line in range(_MAX_HEADER_LINES):
        filled = [cells for cells in top if not _is_blank(cells[line])]
        unlike = 0.0
        for cells in filled:
            below = [cell for cell in cells[_MAX_HEADER_LINES:] if isinstance(cell, str | Real)]
            below = [cell for cell in below if not _is_blank(cell)]
            if not _is_text(cells[line]) or cells[line] in below:
                return lines
            # Text above numbers says more than a new word above a few that recur.
            if 10 * sum(map(_is_text, below)) < len(below):
                unlike += 1
            elif 10 * len(set(below)) < len(below):
                unlike += 2 / 3
        if unlike >= 2 or (unlike == len(filled) == 1 < len(top)):
            lines = line + 1
    return lines


def _is_blank(cell: Any) -> bool:
    return bool(_BLANK.fullmatch(cell)) if isinstance(cell, str) else pd.isna(cell) is True


def _is_text(cell: Any) -> bool:
    return isinstance(cell, str) and not _NUMERIC.fullmatch(cell.strip())


def _check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"data has {columns:,} columns and the limit is {MAX_COLUMNS:,}. Select fewer "
            "columns, or transpose the table if its cases are in the columns."
        )
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise ValueError(
            f"data has {rows:,} rows of {columns:,} columns, and the limits are {MAX_ROWS:,} rows "
            f"and {MAX_CELLS:,} cells. Use a sample of the rows."
        )
