"""Reading one column: its states, its missing cells and what kind of variable it is."""

import contextlib
import datetime
import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lowcit.data._count_kernels import SMALL_CODES, TURNS, count_codes
from lowcit.data.frames import label_key

FEW_VALUES = 20
NEARLY_ALL = 0.9
_MAX_CELLS_COPIED = 10**7
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf|infinity)")
CLOCK = r"([T ]\d\d?:\d\d.*)?"
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d)?" + CLOCK)
_ISO_DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?|-?\d+ days")


@dataclass(frozen=True)
class Column:
    """A column as codes into its states, sorted or as a categorical declares; -1 is missing."""

    label: Hashable
    codes: np.ndarray
    states: np.ndarray
    counts: np.ndarray
    """The rows in each state."""
    categorical: bool
    tidied: bool
    """Whether blanks or spellings were merged, so that the raw cells say something else."""
    ordered: bool = False
    """Whether a categorical declares an order."""

    @cached_property
    def present(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def unit(self) -> str:
        """Whether the column holds a "date", a "duration" or anything else, as "number"."""
        if self.states.dtype != object:
            return {"M": "date", "m": "duration"}.get(self.states.dtype.kind, "number")
        for unit, types in (("date", datetime.date | pd.Period), ("duration", datetime.timedelta)):
            if len(self.states) and all(isinstance(state, types) for state in self.states):
                return unit
        return "number"

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The states as floats, unless one is not a number. Times are in seconds."""
        if self.unit != "number":
            return in_seconds(self.states, self.unit)
        if self.states.dtype != object:
            return self.states.astype(float, copy=False)
        parsed = []
        for state in self.states:
            if (number := as_number(state)) is None:
                return None
            parsed.append(number)
        return np.array(parsed, dtype=float)

    @property
    def continuous(self) -> bool:
        """Times; or fractional values, and either many of them or hardly any repeats."""
        if self.categorical or self.states.dtype.kind in "iub":
            return False
        if self.unit != "number":
            return True
        if len(self.states) <= FEW_VALUES and len(self.states) <= NEARLY_ALL * self.present:
            return False
        numbers = self.numbers
        return numbers is not None and bool((numbers != np.floor(numbers)).any())

    @property
    def measurement(self) -> bool:
        """Continuous, or numbers of so many values that they may be a measurement such as age."""
        many = len(self.states) > FEW_VALUES and not self.categorical
        return self.continuous or (many and self.numbers is not None)

    def with_codes(self, dtype: type) -> "Column":
        return self if self.codes.dtype == dtype else replace(self, codes=self.codes.astype(dtype))

    def mass(self, of_rows: np.ndarray | None) -> np.ndarray:
        """The weight of each state, given that of each row, or None for 1 each."""
        return self.counts if of_rows is None else np.bincount(self.codes + 1, of_rows)[1:]

    def as_numbers(self) -> np.ndarray:
        """The cells as floats, NaN where missing; text becomes its codes."""
        return (
            np.where(self.codes >= 0, self.codes, np.nan) if self.numbers is None else self.values()
        )

    def values(self) -> np.ndarray:
        """The cells as floats, NaN where missing."""
        if (numbers := self.numbers) is None:
            text = next(state for state in self.states if as_number(state) is None)
            raise ValueError(
                f"This test needs numbers, but column {self.label!r} holds {text!r}. Convert "
                "the column, or choose a test for discrete data."
            )
        return np.append(numbers, np.nan)[self.codes]


def read_column(label: Hashable, cells: pd.Series | np.ndarray) -> Column:
    """Encode a column as it stands. All work beyond one pass is done on its distinct values."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iubf":
        numbers = np.asarray(cells)
        wide = float if numbers.dtype.kind == "f" else np.int64
        codes, counts = np.empty(len(numbers), np.int32), np.zeros((TURNS, SMALL_CODES), np.int64)
        safe = numbers.dtype != np.uint64
        if safe and count_codes(_read_only(numbers, wide), codes, counts):
            seen = (counts := counts[0]).nonzero()[0]
            if len(seen) and seen[-1] >= len(seen):
                ranks = np.append((counts > 0).cumsum() - 1, -1).astype(np.int32)
                codes = ranks.take(codes, mode="wrap")
            return Column(label, codes, seen.astype(numbers.dtype), counts[seen], False, False)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iufmM":
        column = _read_by_sorting(label, np.asarray(cells))
    else:
        column = _read_by_hashing(
            label, cells if isinstance(cells, pd.Series) else pd.Series(cells)
        )
    _refuse_infinities(column)
    return column


def _read_only(numbers: np.ndarray, dtype: type) -> np.ndarray:
    """One array type for each dtype, so that the kernel is compiled no more often."""
    view: np.ndarray = np.ascontiguousarray(numbers, dtype).view()
    view.flags.writeable = False
    return view


def _read_by_sorting(label: Hashable, cells: np.ndarray) -> Column:
    present = (cells == cells).nonzero()[0]
    values = cells[present].astype(cells.dtype.newbyteorder("="), copy=False)
    states, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    codes = np.full(len(cells), -1, np.int32)
    codes[present] = inverse
    return Column(label, codes, states, counts, False, False)


def _read_by_hashing(label: Hashable, cells: pd.Series) -> Column:
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {label!r} is complex.")
    try:
        codes, distinct = cells.array.factorize()
    except (TypeError, NotImplementedError):
        raise TypeError(
            f"Column {label!r} holds lists or other containers; each argument must be a string, "
            "a number or another single value."
        ) from None
    raw = np.asarray(distinct)
    categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    if raw.dtype.kind in "iubf":
        known = raw == raw  # an Arrow column can hold NaN beside its nulls
        rank = (distinct.codes if categorical else raw).argsort()[: known.sum()]
        states, recode, tidied = raw[rank], np.full(len(raw), -1), False
        recode[rank] = np.arange(len(rank))
    else:
        originals = raw.tolist() if raw.dtype == object else list(distinct)
        values = tidy(originals)
        if not categorical and len(values) > FEW_VALUES:
            values = as_times(values)
        declared = [values[at] for at in distinct.codes.argsort()] if categorical else values
        kept = [value for value in dict.fromkeys(declared) if value is not None]
        if not categorical:
            alike = all(isinstance(value, str) for value in kept) or _are_times(kept)
            kept.sort(key=None if alike else label_key)
        states = np.fromiter(kept, dtype=object, count=len(kept))
        position = {state: code for code, state in enumerate(kept)}
        recode = np.array([position.get(value, -1) for value in values], dtype=int)
        tidied = values != originals
    recoded = np.append(recode, -1).astype(np.int32)[codes]
    counts = np.bincount(recoded + 1, minlength=1)[1:]
    ordered = categorical and bool(cells.dtype.ordered)
    return Column(label, recoded, states, counts, categorical, tidied, ordered)


def read_columns(frame: pd.DataFrame) -> list[Column]:
    return list(map(read_column, frame.columns.tolist(), cells_of(frame)))


def cells_of(frame: pd.DataFrame) -> Sequence[Any]:
    """Each column's cells. Making a Series of a short column takes longer than encoding it."""
    dtypes = set(frame.dtypes.tolist()) if frame.size <= _MAX_CELLS_COPIED else set()
    if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "iuf":
        return frame.to_numpy().T
    return [cells for _, cells in frame.items()]


def in_seconds(times: np.ndarray, unit: str) -> np.ndarray:
    """Dates as seconds since 1970 (UTC), or durations as seconds."""
    if unit == "duration":
        return np.asarray(pd.to_timedelta(times) / pd.Timedelta(seconds=1).as_unit("s"))
    if times.dtype == object and isinstance(index := pd.Index(times), pd.DatetimeIndex):
        times = index.tz_convert(None).to_numpy() if index.tz else index.to_numpy()
    elif times.dtype == object:  # one by one, since pandas 2 would not hold those before 1677
        times = np.array(list(map(_as_instant, times)), "M8[us]")
    return np.asarray((times - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def _as_instant(time: Any) -> np.datetime64:
    if isinstance(time, pd.Period):
        return np.datetime64(time.asfreq("us", "start").ordinal, "us")
    return pd.Timestamp(time).asm8


def parse_dates(written: list[str], form: str) -> np.ndarray:
    """The instants in UTC. It raises ValueError if some text does not have this form."""
    parsed = pd.to_datetime(written, format=form, utc=True, errors="coerce")
    dates: np.ndarray = parsed.tz_localize(None).to_numpy().astype("M8[us]")
    for at in np.isnat(dates).nonzero()[0]:  # which in pandas 2 includes those before 1677
        text = written[at]
        if form == "ISO8601":
            text += "-01" if len(text) == len("2000-01") else ""
            dates[at] = _as_instant(datetime.datetime.fromisoformat(text))
        else:
            dates[at] = _as_instant(datetime.datetime.strptime(text, form))
    return dates


def as_times(values: list[Any]) -> list[Any]:
    """Dates or durations in the standard's own form, as what they stand for. None is missing."""
    written = [value for value in values if value is not None]
    for pattern in (_ISO_DATE, _ISO_DURATION):
        if all(isinstance(value, str) and pattern.fullmatch(value) for value in written):
            with contextlib.suppress(ValueError):
                dates = pattern is _ISO_DATE
                parsed = parse_dates(written, "ISO8601") if dates else pd.to_timedelta(written)
                times = iter(parsed.tolist())
                return [None if value is None else next(times) for value in values]
    return values


def _are_times(values: list[Any]) -> bool:
    one_type = len(set(map(type, values))) == 1
    return one_type and isinstance(values[0], datetime.date | datetime.timedelta | pd.Period)


def tidy(values: list[Any]) -> list[Any]:
    """Text without surrounding blanks, None if nothing is left, and "1" as 1 among numbers."""
    values = [
        unicodedata.normalize("NFC", value).strip() or None if isinstance(value, str) else value
        for value in values
    ]
    held: dict[Any, Any] = {value: value for value in values if isinstance(value, Real)}
    if held:
        return [held.get(as_number(value), value) for value in values]
    return values


def as_number(value: Any) -> float | None:
    """The number that a cell holds or spells, if any."""
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value) else None
    return float(value) if isinstance(value, Real | Decimal | np.bool_) else None


def _refuse_infinities(column: Column) -> None:
    if column.states.dtype == object:
        infinite = any(isinstance(s, float) and math.isinf(s) for s in column.states) or (
            len(column.states) > FEW_VALUES
            and (numbers := column.numbers) is not None
            and np.isinf(numbers).any()
        )
    else:
        infinite = column.states.dtype.kind == "f" and np.isinf(column.states).any()
    if infinite:
        raise ValueError(
            f"Column {column.label!r} holds an infinity (inf). Replace it with a number, or "
            "with NaN to mark the cell as missing."
        )
