"""What kind of variable a column holds, as far as the column alone can tell."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from lowcit.data.amounts import holds_years
from lowcit.data.columns import (
    FEW_VALUES,
    MANY_VALUES,
    NEARLY_ALL,
    Column,
    as_number,
    steps_spanned,
)
from lowcit.data.dates import is_written_date
from lowcit.support.arguments import check_choice
from lowcit.support.switches import Switch
from lowcit.support.warnings import listed

NUMBERED_IDENTIFIERS = Switch(
    "numbered identifiers", "Whole numbers that are too seldom tied for their range are ignored."
)
TEXT_IDENTIFIERS = Switch("text identifiers", "Text that is new in nearly every row is ignored.")
RARE_VALUES = Switch("rare values", "Text of over 100 mostly rare values is ignored.")
AMBIGUOUS_DATES = Switch("ambiguous dates", "Many dates whose form is not settled are ignored.")
NUMBERS_WITH_TEXT = Switch(
    "numbers with text", "Many whole numbers with some text, such as '90+', are ignored."
)
SKEWED_AMOUNTS = Switch(
    "skewed amounts", "Many whole numbers that thin out as they grow are continuous, never codes."
)

KINDS = ("nominal", "ordinal", "continuous", "ignored")
"""What `kinds=` may call a column.

A new kind needs a decision in `classify` below, its codes in `encoding`, its features in
`families/choice.py`, and its terms in `networks/schema.py` and `networks/terms.py`.
"""
UNDECIDED = "undecided"
"""The kind of numbers that may be codes. How they vary with other columns will tell."""
MAX_STATES = 10_000
"""A nominal column has at most so many states, which keeps its tables of counts within memory."""
MIN_ROWS_PER_STATE = 5
"""A state in fewer rows is rare. Five is the usual least count for a chi-squared test."""

Reading = Literal["auto", "nominal", "continuous"]
"""What a test asks of the columns: each as its own kind, or all as states, or all as lines."""

# These are the causes for which a column is set aside, in the words that messages use.
CONSTANT = "constant"
EMPTY = "all missing"
IDENTIFIER = "an identifier"
IGNORED = "ignored"
RARE = "made of rare values"
UNREAD_DATES = "dates in an unknown form"
PARTLY_TEXT = "whole numbers with some text"

_MIN_IDENTIFIER_ROWS = 50
"""On fewer rows than this, any column may have a new value in each."""
EXPECTED_TIES = 7
"""Where chance would give so many ties, it gives none once in a thousand columns."""
_WRITTEN_NUMBER = re.compile(r"\D{0,3}\d[\d.,' ]*[.,]\d+([eE][+-]?\d+)?\D{0,3}")
"""A number with a dot or a comma, and perhaps a few characters on either side."""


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
        cause = CONSTANT if len(column.states) else EMPTY
        return named or "nominal", cause
    if named:
        kind = named
    elif reading != "auto":
        kind = reading
    else:
        cause = _cause_to_set_aside(column)
        if cause:
            return IGNORED, cause
        kind = _infer_kind(column)
    needs_numbers = kind == "continuous" or (kind == "ordinal" and not column.categorical)
    if needs_numbers and column.numbers is None:
        raise ValueError(
            f"Column {column.label!r} holds {column.first_text()!r}, so it cannot be read as "
            f"{kind}. Convert it to numbers, or give its order with "
            "pandas.Categorical(..., ordered=True)."
        )
    if kind == "nominal" and len(column.states) > MAX_STATES:
        raise ValueError(
            f"The limit for a nominal column is {MAX_STATES:,} states, but {column.label!r} has "
            f"{len(column.states):,}. Bin it, merge its rare states or drop it."
        )
    return kind, ""


def _cause_to_set_aside(column: Column) -> str:
    """Why nothing can be learned from this column, or "" if something can."""
    if column.ordered or column.continuous:
        return ""
    if not column.categorical and column.numbers is not None:
        numbering = _is_numbering(column.numbers, column.present) and not holds_years(column)
        return IDENTIFIER if numbering and NUMBERED_IDENTIFIERS.is_on() else ""
    states = len(column.states)
    if not column.categorical and states > FEW_VALUES:
        if _most_match(is_written_date, column) and AMBIGUOUS_DATES.is_on():
            return UNREAD_DATES
        if _are_numbers_with_some_text(column) and NUMBERS_WITH_TEXT.is_on():
            return PARTLY_TEXT
        hardly_repeats = states > NEARLY_ALL * max(column.present, _MIN_IDENTIFIER_ROWS)
        if hardly_repeats and TEXT_IDENTIFIERS.is_on():
            return IDENTIFIER
        rare_rows = column.counts[column.counts < MIN_ROWS_PER_STATE].sum()
        if states > MANY_VALUES and 2 * rare_rows > column.present and RARE_VALUES.is_on():
            return RARE
    return RARE if states > MAX_STATES else ""


def _infer_kind(column: Column) -> str:
    if column.ordered:
        return "ordinal"
    if column.continuous:
        return "continuous"
    states = len(column.states)
    if column.categorical or column.numbers is None or states == 2:
        return "nominal"
    if states > MAX_STATES:
        return "continuous"
    if states > FEW_VALUES and _spans_magnitudes(column.numbers) and SKEWED_AMOUNTS.is_on():
        return "continuous"
    return UNDECIDED


def _spans_magnitudes(numbers: np.ndarray) -> bool:
    """Whether the values thin out as they grow, as amounts do. Codes are spaced about evenly."""
    low, middle, high = np.quantile(numbers, [0.1, 0.5, 0.9])
    return bool(high - middle > 3 * (middle - low) and high > 3 * middle > 0)


def _is_numbering(numbers: np.ndarray, rows: int) -> bool:
    """Whether whole numbers are nearly all different, in a range too narrow for that by chance."""
    if rows < _MIN_IDENTIFIER_ROWS or len(numbers) <= NEARLY_ALL * rows:
        return False
    possible_values = steps_spanned(numbers) + 1
    ties_by_chance = rows**2 / (2 * possible_values)
    ties = rows - len(numbers)
    return bool(ties_by_chance > EXPECTED_TIES + 4 * ties)


def _most_match(matches: Callable[[str], Any], column: Column) -> bool:
    """Whether most states match as text, judged by at most a thousand of them."""
    sample = column.states[:: 1 + len(column.states) // 1000]
    matching = sum(1 for state in sample if matches(str(state)))
    return 2 * matching > len(sample)


def _are_numbers_with_some_text(column: Column) -> bool:
    """Such a column would pass for hundreds of states. One of fractions is refused."""
    unread = [state for state in column.states if as_number(state) is None]
    if _most_match(_WRITTEN_NUMBER.fullmatch, column):
        raise ValueError(
            f"Column {column.label!r} looks like measurements, but {listed(unread[:3])} cannot be "
            "read as a number. Convert it (see decimal=, thousands= and na_values= of "
            "pandas.read_csv), or make it categorical if these are labels."
        )
    # Some text is at most four states, and under one in twenty.
    return len(unread) * FEW_VALUES < min(len(column.states), MANY_VALUES)
