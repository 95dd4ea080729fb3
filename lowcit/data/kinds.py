"""What kind of variable a column holds, as far as the column alone can tell."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from lowcit.data.columns import FEW_VALUES, NEARLY_ALL, Column, as_number
from lowcit.data.dates import is_written_date
from lowcit.support.arguments import check_choice
from lowcit.support.warnings import listed

KINDS = ("nominal", "ordinal", "continuous", "ignored")
UNDECIDED = "undecided"
"""Numbers that may be codes. How they vary with other columns will tell."""
MAX_STATES = 10_000
MIN_ROWS_PER_STATE = 5

Reading = Literal["auto", "nominal", "continuous"]
"""What a test asks of the columns: each as its own kind, or all as states, or all as lines."""

CONSTANT, EMPTY, IDENTIFIER, IGNORED = "constant", "all missing", "an identifier", "ignored"
RARE, UNREAD_DATES = "made of rare values", "dates in an unknown form"
PARTLY_TEXT = "whole numbers with some text"

_MIN_IDENTIFIER_ROWS = 50
_MANY_STATES = 100
_EXPECTED_TIES = 7
"""Where chance would give so many ties, it gives none once in a thousand columns."""
_WRITTEN_NUMBER = re.compile(r"\D{0,3}\d[\d.,' ]*[.,]\d+([eE][+-]?\d+)?\D{0,3}")


def check_kinds(kinds: Any, frame: pd.DataFrame) -> dict[Hashable, str]:
    """The `kinds` argument as a dict."""
    if not isinstance(kinds, Mapping | None):
        raise TypeError(f"kinds must map columns to kinds, not be a {type(kinds).__name__}.")
    kinds = dict(kinds or {})
    if unknown := [label for label in kinds if label not in frame.columns]:
        raise ValueError(f"kinds names columns that data lacks: {listed(unknown)}.")
    return {label: check_choice(kinds[label], f"kinds[{label!r}]", KINDS) for label in kinds}


def classify(
    column: Column, reading: Reading = "auto", named: str | None = None
) -> tuple[str, str]:
    """The column's kind, and why it is set aside, if it is."""
    if named == IGNORED:
        return IGNORED, IGNORED
    if named and reading != "auto" and (named == "continuous") != (reading == "continuous"):
        raise ValueError(
            f"kinds calls {column.label!r} {named}, but this test or score reads every column as "
            f"{reading}. Leave one of them out."
        )
    if len(column.states) < 2:
        return named or "nominal", CONSTANT if len(column.states) else EMPTY
    kind = named or (None if reading == "auto" else reading)
    if kind is None:
        kind, cause = _infer(column)
        if cause:
            return IGNORED, cause
    needs_numbers = kind == "continuous" or (kind == "ordinal" and not column.categorical)
    if needs_numbers and column.numbers is None:
        text = next(state for state in column.states if as_number(state) is None)
        raise ValueError(
            f"Column {column.label!r} holds {text!r}, so it cannot be read as {kind}. Convert "
            "it to numbers, or give its order with pandas.Categorical(..., ordered=True)."
        )
    if kind == "nominal" and len(column.states) > MAX_STATES:
        raise ValueError(
            f"The limit for a nominal column is {MAX_STATES:,} states, but {column.label!r} has "
            f"{len(column.states):,}. Bin it, merge its rare states or drop it."
        )
    return kind, ""


def _infer(column: Column) -> tuple[str, str]:
    states = len(column.states)
    if column.ordered:
        return "ordinal", ""
    if column.continuous:
        return "continuous", ""
    if not column.categorical and column.numbers is not None:
        if _is_numbering(column.numbers, column.present):
            return IGNORED, IDENTIFIER
        if states > FEW_VALUES and _spans_magnitudes(column.numbers):
            return "continuous", ""
        return "nominal" if states == 2 else UNDECIDED if states <= MAX_STATES else "continuous", ""
    if not column.categorical and states > FEW_VALUES:
        if _most_match(is_written_date, column):
            return IGNORED, UNREAD_DATES
        if _are_numbers_with_some_text(column):
            return IGNORED, PARTLY_TEXT
        if states > NEARLY_ALL * max(column.present, _MIN_IDENTIFIER_ROWS):
            return IGNORED, IDENTIFIER
        rare = column.counts[column.counts < MIN_ROWS_PER_STATE].sum()
        if states > _MANY_STATES and 2 * rare > column.present:
            return IGNORED, RARE
    return "nominal", RARE if states > MAX_STATES else ""


def _spans_magnitudes(numbers: np.ndarray) -> bool:
    """Whether the values thin out as they grow, as amounts do. Codes are spaced about evenly."""
    low, middle, high = np.quantile(numbers, [0.1, 0.5, 0.9])
    return bool(high - middle > 3 * (middle - low) and high > 3 * middle > 0)


def _is_numbering(numbers: np.ndarray, rows: int) -> bool:
    """Whether whole numbers are nearly all different, in a range too narrow for that by chance."""
    if rows < _MIN_IDENTIFIER_ROWS or len(numbers) <= NEARLY_ALL * rows:
        return False
    steps = np.diff(np.sort(numbers))
    possible = steps.sum() / max(steps.min(), 1) + 1
    ties = rows - len(numbers)
    return bool(rows**2 / (2 * possible) > _EXPECTED_TIES + 4 * ties)


def _most_match(matches: Callable[[str], Any], column: Column) -> bool:
    some = column.states[:: 1 + len(column.states) // 1000]
    return 2 * sum(bool(matches(str(state))) for state in some) > len(some)


def _are_numbers_with_some_text(column: Column) -> bool:
    """Such a column would pass for hundreds of states. If it is no code, it is refused."""
    unread = [state for state in column.states if as_number(state) is None]
    if _most_match(_WRITTEN_NUMBER.fullmatch, column):
        raise ValueError(
            f"Column {column.label!r} looks like measurements, but {listed(unread[:3])} cannot be "
            "read as a number. Convert it (see decimal=, thousands= and na_values= of "
            "pandas.read_csv), or make it categorical if these are labels."
        )
    return len(unread) * FEW_VALUES < min(len(column.states), _MANY_STATES)
