"""What the user should hear about a table: one warning for each cause."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from lowcit.data import kinds
from lowcit.data.columns import Column, as_number
from lowcit.support.warnings import abridged, listed, warn

_ADVICE = {
    kinds.CONSTANT: "Constant columns say nothing and stay isolated: {}.",
    kinds.EMPTY: "Columns whose cells are all missing stay isolated: {}.",
    kinds.IDENTIFIER: "Columns with a new value in nearly every row look like identifiers and "
    "stay isolated: {}. To use one, name its kind in kinds=.",
    kinds.RARE: "Columns made mostly of rare values stay isolated: {}. To use one, merge its "
    "values into fewer.",
    kinds.PARTLY_TEXT: "Columns of many whole numbers with some text among them, such as '90+', "
    "stay isolated: {}. Convert them with pandas.to_numeric, or make them categorical.",
    kinds.UNREAD_DATES: "Columns of dates as text, whose days, months and years cannot be told "
    "apart safely, stay isolated: {}. Convert them with pandas.to_datetime.",
}
"""What is said of the columns that were set aside for each cause."""
FREQUENCY_NAME = re.compile(r"(?i)n|freq(uency)?|counts?|cases|size|_?weight")
"""What a column of frequencies is usually called; match it in full."""


def warn_of_set_aside(labels: list[Hashable], causes: Mapping[int, str]) -> None:
    for cause, message in _ADVICE.items():
        named = [labels[node] for node in causes if causes[node] == cause]
        if named:
            warn(message.format(listed(named)))


def warn_of_missing(absent: Mapping[Hashable, float], rows: float) -> float:
    """`absent` holds the missing cells of each column in use. Returns their share of all."""
    if not any(absent.values()):
        return 0.0
    share = sum(absent.values()) / (rows * len(absent))
    worst_first = sorted(absent, key=lambda label: -absent[label])
    each = (f"{label!r} {_percent(absent[label] / rows)}" for label in worst_first if absent[label])
    warn(
        f"{_percent(share)} of the cells are missing ({abridged(each)}). They are taken to be "
        "missing at random, given the other columns."
    )
    return share


def warn_of_twins(columns: Iterable[Column]) -> None:
    """Point out states that differ only by case, or by how a number is written."""
    examples = []
    for column in columns:
        twins = _first_twins(column)
        if twins:
            examples.append(f"{column.label!r} ({listed(twins)})")
    if examples:
        warn(
            f"States that differ only by case or spelling are kept apart in {abridged(examples)}. "
            "If they mean the same, unify them; if not, make the column categorical."
        )


def _first_twins(column: Column) -> list[object]:
    if column.categorical or column.states.dtype != object:
        return []
    spellings_of = defaultdict(list)
    for state in column.states:
        number = as_number(state)
        meaning = str(state).casefold() if number is None else number
        spellings_of[meaning].append(state)
    return next((spellings for spellings in spellings_of.values() if len(spellings) > 1), [])


def warn_of_frequencies(columns: list[Column]) -> None:
    """Point out a column of counts beside columns that hold each of their patterns once."""
    if len(columns) <= 2 or len(columns[0].codes) <= 3:
        return
    rows = len(columns[0].codes)
    log_patterns = sum(math.log(len(column.states)) for column in columns)
    for column in columns:
        # These are the pairs of rows that chance would make alike in the other columns.
        ties_by_chance = math.exp(2 * math.log(rows) - log_patterns) * len(column.states) / 2
        named = isinstance(column.label, str) and FREQUENCY_NAME.fullmatch(column.label)
        if not (named or ties_by_chance > kinds.EXPECTED_TIES) or not _may_be_counts(column):
            continue
        if _hold_each_pattern_once([other for other in columns if other is not column], rows):
            warn(
                f"Each row is a different pattern, and {column.label!r} looks like its "
                f"frequency. If it is, pass counts={column.label!r}."
            )
            return


def _may_be_counts(column: Column) -> bool:
    if column.categorical or column.numbers is None:
        return False
    numbers = column.numbers
    return bool(numbers.min() >= 0 and numbers.max() >= 3 and not (numbers % 1).any())


def _hold_each_pattern_once(columns: list[Column], rows: int) -> bool:
    """Whether the rows all differ, though each column repeats its states."""
    states = [len(column.states) for column in columns]
    if math.prod(states) < rows or 2 * max(states) > rows:
        return False
    patterns = np.unique([column.codes for column in columns], axis=1)
    return patterns.shape[1] == rows


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"
