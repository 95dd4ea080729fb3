"""Refusing a table that holds no cases, or that `pandas.read_csv` split in the wrong way."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from lowcit.data.headers import NUMERIC_TEXT
from lowcit.support.warnings import listed

_MAX_TITLE_ROWS = 10
"""The real header is looked for in so many rows below a title."""
_NOT_A_HEADER = re.compile(r"Unnamed: [1-9]|sep=|```")
"""How names begin if they come from a title, from Excel's separator line, or from Markdown."""
_COVARIANCES = (
    "data looks like a correlation or covariance matrix. lowcit needs the rows that it was "
    "computed from, one for each case."
)


def refuse_unsplit(frame: pd.DataFrame) -> None:
    """Refuse the single column that `read_csv` makes of a file with another separator."""
    name = frame.columns[0]
    if frame.shape[1] != 1 or not isinstance(name, str) or not len(frame):
        return
    # A line with more commas than the header has its first parts put into the index.
    parts = [*np.atleast_1d(frame.index[0]), frame.iat[0, 0]]
    line = ",".join(map(str, parts)).strip()
    for separator in ";\t|, ":
        if separator not in name or separator not in line:
            continue
        if separator == " " and len(name.split()) != len(line.split()):
            continue  # Names and cells may hold blanks of their own.
        ending = "." if frame.index.dtype == int else " and decimal=','."
        raise ValueError(
            f"data has the single column {name!r}, which looks like several that were "
            f"not split. Read the file with sep={separator!r}{ending}"
        )


def refuse_title(frame: pd.DataFrame) -> None:
    """Refuse a table whose names come from a line above the real header."""
    names = [label for label in frame.columns.tolist() if isinstance(label, str)]
    odd_names = [name for name in names if _NOT_A_HEADER.match(name)]
    if not odd_names or len(frame) <= _MAX_TITLE_ROWS:
        return
    complete_rows = frame.head(_MAX_TITLE_ROWS).dropna()
    if not len(complete_rows):
        return
    # A header is a full row of text, none of which comes again in its column.
    header = complete_rows.iloc[0].tolist()
    for position, cell in enumerate(header):
        if not isinstance(cell, str) or (frame.iloc[:, position] == cell).sum() != 1:
            return
    raise ValueError(
        f"The column names, such as {odd_names[0]!r}, seem to come from a line above the real "
        f"header, which holds {listed(header)}. Read the file with skiprows= or header=."
    )


def refuse_covariances(frame: pd.DataFrame) -> None:
    """Refuse a symmetric matrix with a positive diagonal, perhaps beside a column of its names."""
    size = len(frame)
    if size <= 2 or frame.shape[1] not in (size, size + 1):
        return
    square = frame.iloc[:, -size:].to_numpy()
    if square.dtype.kind == "f" and (square.diagonal() > 0).all():
        mirrored = np.isclose(square, square.T) | np.isnan(square + square.T)
        if mirrored.all() and np.isfinite(square).sum() > size:
            raise ValueError(_COVARIANCES)


def refuse_triangle(frame: pd.DataFrame) -> None:
    """Refuse a sample size above the lower half of a matrix, however the lines were split."""
    lines = _below_sample_size(frame)
    if lines is None:
        return
    expected = 1
    for line, numbers in enumerate(_count_numbers(lines)):
        if line == 0 and numbers == 0:
            continue  # The names may come first.
        if numbers != expected:
            return
        expected += 1
    if expected > 3:
        raise ValueError(_COVARIANCES)


def _below_sample_size(frame: pd.DataFrame) -> pd.DataFrame | None:
    """The rows below a lone number in the header or the first row, if a matrix would fit them."""
    rows, width = frame.shape
    if rows < 3:
        return None
    name = frame.columns[0]
    if isinstance(name, str) and name.strip().isdigit() and (width == 1 or rows <= width + 1):
        return frame
    if 0 < rows - width <= 2 and frame.iloc[0].count() == 1:
        return frame.iloc[1:]
    return None


def _count_numbers(lines: pd.DataFrame) -> Iterator[int]:
    """How many numbers each line of the file held, with those that went into the index."""
    has_index = not isinstance(lines.index, pd.RangeIndex)
    for key, cells in zip(lines.index, lines.itertuples(index=False), strict=True):
        parts = list(cells)
        if has_index:
            parts += key if isinstance(key, tuple) else [key]
        fields = re.split(r"[\s,;]+", " ".join(map(str, parts)))
        yield sum(1 for field in fields if NUMERIC_TEXT.fullmatch(field))
