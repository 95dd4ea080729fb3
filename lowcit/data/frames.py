"""The shape of a table: what counts as one, and how large it may be."""

import re
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lowcit.data.misreadings import refuse_title, refuse_triangle, refuse_unsplit
from lowcit.support.warnings import listed

MAX_COLUMNS = 5_000
"""A wider table is refused, since time and memory grow with the square of the columns."""
MAX_ROWS = 100_000_000
"""A longer table is refused, since all its rows are held in memory."""
MAX_CELLS = 2_000_000_000
"""A larger table is refused: at two bytes a cell, its codes alone would take 4 GB."""
_DIGITS = re.compile(r"(\d{1,18})")
"""A run of digits that fits 64 bits. The group makes `split` keep it."""


def label_key(label: Any) -> tuple[int, Any]:
    """A sort key that orders labels of any mix of types, the same way in every process."""
    if isinstance(label, str):
        # Digits compare as numbers, so that x0..xn sort as the columns of an array do.
        runs: list[Any] = _DIGITS.split(label)
        runs[1::2] = map(int, runs[1::2])
        return 1, (runs, label)
    if isinstance(label, Real | np.bool_):
        return 0, label
    if isinstance(label, tuple):
        return 2, tuple(map(label_key, label))
    if isinstance(label, frozenset):
        return 3, sorted(map(label_key, label))
    return 4, repr(label)


def as_pandas(data: Any) -> Any:
    """A table of polars or Arrow as one of pandas, with its categories. Anything else stays."""
    if not isinstance(data, pd.DataFrame):
        if hasattr(data, "collect_schema") and hasattr(data, "collect"):  # It is a LazyFrame.
            data = data.collect()
        if hasattr(data, "to_pandas"):
            data = data.to_pandas()
    return _with_categoricals(data) if isinstance(data, pd.DataFrame) else data


def _with_categoricals(frame: pd.DataFrame) -> pd.DataFrame:
    """With Arrow's dictionaries as pandas' own categoricals, whose order pandas respects."""
    for position, dtype in enumerate(frame.dtypes.tolist()):
        if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered"):
            cells = frame.iloc[:, position].array.__arrow_array__().to_pandas()
            frame = frame.copy(deep=False)
            frame.isetitem(position, cells.array)
    return frame


def as_frame(data: Any, least_rows: int = 1) -> pd.DataFrame:
    """The data as a DataFrame of usable shape; an array's columns are labelled 0..n-1."""
    data = as_pandas(data)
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
        amount = {0: "no rows", 1: "only one row"}.get(rows, f"only {rows} rows")
        raise ValueError(f"data has {amount}; at least {least_rows} are needed.")
    _check_size(rows, columns)
    frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data, copy=False)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"data has duplicate column names: {listed(repeated)}. Rename them.")
    if frame.columns.nlevels == 1 and frame.columns.hasnans:
        raise ValueError("A column of data has no name (it is None or NaN). Give it one.")
    if rows <= MAX_COLUMNS + 2:  # A matrix has a row for each column, its names and its size.
        refuse_triangle(frame)
    refuse_unsplit(frame)
    refuse_title(frame)
    return frame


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
