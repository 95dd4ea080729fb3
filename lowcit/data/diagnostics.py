"""What the user should hear about a table: one warning for each cause."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from lowcit.data import kinds
from lowcit.data._layout import MISSING
from lowcit.data.columns import Column, as_number
from lowcit.support.warnings import abridged, listed, warn

_ADVICE = {
    kinds.CONSTANT: "Constant columns say nothing and stay isolated: {}.",
    kinds.EMPTY: "Columns whose cells are all missing stay isolated: {}.",
    kinds.IDENTIFIER: "Columns with a new value in nearly every row look like identifiers and "
    "stay isolated: {}. To use one, name its kind in kinds=.",
    kinds.RARE: "Columns made mostly of rare values stay isolated: {}. To use one, merge its "
    "values into fewer.",
    kinds.UNREAD_DATES: "Columns of dates as text, whose days and months cannot be told apart "
    "safely, stay isolated: {}. Convert them with pandas.to_datetime.",
}
_CODE_FOR_MISSING = re.compile(r"-?9+[789]|-9|-1")
_FREQUENCY = re.compile(r"(?i)n|freq(uency)?|counts?|cases|size")
_MIN_AUTOCORRELATION = 0.3


def warn_of_set_aside(labels: list[Hashable], causes: Mapping[int, str]) -> None:
    for cause, message in _ADVICE.items():
        if named := [labels[node] for node in causes if causes[node] == cause]:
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
    found = []
    for column in columns:
        if column.categorical or column.states.dtype != object:
            continue
        spellings = defaultdict(list)
        for state in column.states:
            number = as_number(state)
            spellings[str(state).casefold() if number is None else number].append(state)
        if twins := next((same for same in spellings.values() if len(same) > 1), None):
            found.append(f"{column.label!r} ({listed(twins)})")
    if found:
        warn(
            f"States that differ only by case or spelling are kept apart in {abridged(found)}. "
            "If they mean the same, unify them; if not, make the column categorical."
        )


def warn_of_markers(markers: Mapping[Hashable, tuple[str, ...]]) -> None:
    if found := [f"{label!r} ({listed(own)})" for label, own in markers.items() if own]:
        warn(
            f"Text among numbers is read as a missing cell in {abridged(found)}. If that is right, "
            "pass it to pandas.read_csv as na_values=; if it is a state, make the column categorical."
        )


def find_codes_for_missing(column: Column) -> list[int]:
    """Values such as -999 or 99 that lie farther from all the others than those spread."""
    if len(column.states) < 5 or column.categorical or column.unit != "number":
        return []
    if (numbers := column.numbers) is None:
        return []
    numbers = np.sort(numbers) if column.states.dtype == object else numbers
    low, high = 0, len(numbers) - 1
    while low < 2 and _CODE_FOR_MISSING.fullmatch(f"{numbers[low]:.15g}"):
        low += 1
    while high > len(numbers) - 4 and _CODE_FOR_MISSING.fullmatch(f"{numbers[high]:.15g}"):
        high -= 1
    rest, ends = numbers[low : high + 1], [*numbers[:low], *numbers[high + 1 :]]
    if len(rest) < 3:
        return []
    return [
        int(end) for end in ends if max(rest[0] - end, end - rest[-1]) > (rest[-1] - rest[0]) / 2
    ]


def warn_of_codes_for_missing(codes: Mapping[Hashable, list[int]]) -> None:
    if found := [f"{label!r} ({listed(own)})" for label, own in codes.items() if own]:
        warn(
            f"Values far from the rest are learned as they are in {abridged(found)}. If they stand "
            "for missing cells, pass them to pandas.read_csv as na_values=."
        )


def warn_of_frequencies(columns: list[Column]) -> None:
    """Point out a column of counts beside columns that hold each of their patterns once."""
    rows = len(columns[0].codes) if len(columns) > 2 else 0
    log_cells = sum(math.log(len(column.states)) for column in columns) if rows else 0
    for column in columns if rows > 3 else ():
        # The pairs of rows that chance would make alike in the other columns.
        alike = math.exp(2 * math.log(rows) - log_cells) * len(column.states) / 2
        named = isinstance(column.label, str) and _FREQUENCY.fullmatch(column.label)
        if not (named or alike > 7) or column.categorical or (numbers := column.numbers) is None:
            continue
        if numbers.min() < 0 or (numbers % 1).any() or numbers.max() < 3:
            continue
        others = [other for other in columns if other is not column]
        if rows <= math.prod(len(other.states) for other in others) and all(
            2 * len(other.states) <= rows for other in others
        ):
            patterns = np.unique([other.codes for other in others], axis=1).shape[1]
            if patterns == rows:
                warn(
                    f"Each row is a different pattern, and {column.label!r} looks like its "
                    f"frequency. If it is, pass counts={column.label!r}."
                )
                return


def warn_of_time_order(series: Mapping[Hashable, np.ndarray], smooth: set[Hashable]) -> None:
    """Warn if neighbouring rows are alike, unless the table is merely sorted by some columns.

    `series` holds each column in the given order of the rows: mid-ranks for those in `smooth`,
    else codes.
    """
    rows = min(map(len, series.values()), default=0)
    if rows < 30 or len(series) < 2:
        return
    cells = np.array(list(series.values()), np.float32)
    is_smooth = np.array([label in smooth for label in series])[:, None]

    def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """NaN where a cell is missing, since a run of missing cells says nothing of the values."""
        return np.where(is_smooth, (a - b) ** 2, np.where(np.fmax(a, b) == MISSING, np.nan, a != b))

    near = distances(cells[:, 1:], cells[:, :-1])
    shuffled = cells[:, np.arange(rows) * 7_919 % rows if rows % 7_919 else slice(None, None, -1)]
    chance = distances(cells, np.roll(shuffled, rows // 2, axis=1))
    pairs = np.isfinite(near).sum(axis=1)
    least = np.maximum(_MIN_AUTOCORRELATION, 4 / np.sqrt(pairs + 1))
    alike = (_mean(near) < (1 - least) * _mean(chance)) & (_mean(chance) * pairs > 30)
    if alike.sum() < 2:
        return
    tied, keys, by_measurement = np.ones(rows - 1, bool), [], False
    while not by_measurement and (key := _sorted_by(cells, tied, is_smooth, keys)) is not None:
        keys.append(key)
        by_measurement = bool(is_smooth[key, 0]) and (near[key][tied] > 0).mean() > 0.02
        if not by_measurement:
            tied &= np.nan_to_num(np.diff(cells[key])) == 0
    alike[keys] = False
    if keys:
        # Sorting gives each row a mean that moves slowly or in steps, about which the rows are
        # independent. So a row two places away is then no more different than the next one.
        within = tied[1:] & tied[:-1]
        steps = (near[:, 1:] + near[:, :-1])[:, within] / 2
        one, triples = np.nansum(steps, axis=1), np.isfinite(steps).sum(axis=1)
        two = np.nansum(distances(cells[:, 2:], cells[:, :-2])[:, within] + 0 * steps, axis=1)
        alike &= two > one * (1 + np.maximum(_MIN_AUTOCORRELATION, 5 / np.sqrt(triples + 1)))
        alike &= is_smooth[:, 0] | (one > 30)
    if alike.sum() > 1:
        named = listed(label for label, own in zip(series, alike, strict=True) if own)
        warn(
            f"The rows are not independent: each resembles the one before in {named}, as in a time "
            "series, and unrelated columns that drift get false arrows. Learn from differences "
            "(DataFrame.diff), add lagged columns, or keep rows that lie far enough apart."
        )


def _sorted_by(
    cells: np.ndarray, tied: np.ndarray, smooth: np.ndarray, keys: list[int]
) -> int | None:
    """A column that is in order wherever the earlier keys tie, the coarsest first."""
    found = []
    runs = np.append(0, (~tied).cumsum())
    for node, own in enumerate(cells):
        steps = np.nan_to_num(np.diff(own))[tied]
        if node in keys or not (changes := np.count_nonzero(steps)):
            continue
        if smooth[node, 0]:
            in_order = (steps >= 0).all() or (steps <= 0).all()
        else:
            in_order = len(np.unique(runs * 2.0**17 + own)) == changes + runs[-1] + 1
        if in_order:
            found.append((changes, node))
    return min(found)[1] if found else None


def _mean(values: np.ndarray) -> np.ndarray:
    """Of each row's numbers; 0 if it has none."""
    return np.asarray(np.nansum(values, axis=1) / np.maximum(np.isfinite(values).sum(axis=1), 1))


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"
