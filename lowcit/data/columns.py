"""Reading one column: its states, its missing cells and what kind of variable it is."""

import contextlib
import datetime
import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lowcit.data._count_kernels import count_codes
from lowcit.data.dates import read_dates
from lowcit.data.frames import label_key

FEW_VALUES = 20
_SMALL_CODES = 256
NEARLY_ALL = 0.9
_MAX_MARKERS = 3
_MAX_CELLS_COPIED = 10**7
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf|infinity)")
_SIGN = re.compile(r"[*?.]+|#N/A|#[A-Z/0]+[!?]")
_WORD = re.compile(r"\D+|#DIV/0!")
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
    markers: tuple[str, ...] = ()
    """Text among numbers, such as "?", that was read as a missing cell."""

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
    """Encode a column. All work beyond a pass over the cells is done on its distinct values."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iubf":
        numbers = np.asarray(cells)
        wide = float if numbers.dtype.kind == "f" else np.int64
        codes, counts = np.empty(len(numbers), np.int32), np.zeros(_SMALL_CODES, np.int64)
        safe = numbers.dtype != np.uint64
        if safe and count_codes(_read_only(numbers, wide), codes, counts):
            seen = counts.nonzero()[0]
            if len(seen) and seen[-1] >= len(seen):
                ranks = np.append((counts > 0).cumsum() - 1, -1).astype(np.int32)
                codes = ranks.take(codes, mode="wrap")
            return Column(label, codes, seen.astype(numbers.dtype), counts[seen], False, False)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iufmM":
        column = _read_by_sorting(label, np.asarray(cells))
    else:
        column = _read_by_hashing(label, pd.Series(cells, copy=False))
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
    markers: tuple[str, ...] = ()
    if raw.dtype.kind in "iubf":
        known = raw == raw  # an Arrow column can hold NaN beside its nulls
        rank = (distinct.codes if categorical else raw).argsort()[: known.sum()]
        states, recode, tidied = raw[rank], np.full(len(raw), -1), False
        recode[rank] = np.arange(len(rank))
    else:
        originals = list(distinct)
        tidy = _tidy(originals)
        if not categorical:
            markers = _find_markers(tidy)
            tidy = _as_times([None if value in markers else value for value in tidy])
        declared = [tidy[at] for at in distinct.codes.argsort()] if categorical else tidy
        kept = [value for value in dict.fromkeys(declared) if value is not None]
        if not categorical:
            alike = all(isinstance(value, str) for value in kept) or _are_times(kept)
            kept.sort(key=None if alike else label_key)
        states = np.fromiter(kept, dtype=object, count=len(kept))
        position = {state: code for code, state in enumerate(kept)}
        recode = np.array([position.get(value, -1) for value in tidy], dtype=int)
        tidied = tidy != originals
    recoded = np.append(recode, -1).astype(np.int32)[codes]
    counts = np.bincount(recoded + 1, minlength=1)[1:]
    ordered = categorical and bool(cells.dtype.ordered)
    return Column(label, recoded, states, counts, categorical, tidied, ordered, markers)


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
    index = pd.Index(times)
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    if unit == "date":
        index = pd.to_datetime(index, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    return np.asarray(pd.to_timedelta(index) / pd.Timedelta(seconds=1).as_unit("s"))


def _find_markers(values: list[Any]) -> tuple[str, ...]:
    """The text that stands for missing cells among numbers: a sign, or a word among many."""
    odd: list[str] = []
    for value in values:
        if value is not None and as_number(value) is None:
            if len(odd) == _MAX_MARKERS or not isinstance(value, str):
                return ()
            odd.append(value)
    numbers = sum(value is not None for value in values) - len(odd)
    pattern = _WORD if numbers > FEW_VALUES else _SIGN
    return tuple(sorted(odd)) if numbers > 1 and all(map(pattern.fullmatch, odd)) else ()


def _as_times(values: list[Any]) -> list[Any]:
    """Many dates or durations, as a CSV file holds them, as what they stand for."""
    if len(values) <= FEW_VALUES:
        return values
    times = read_dates(values)
    if all(isinstance(v, str) and _ISO_DURATION.fullmatch(v) for v in values if v is not None):
        with contextlib.suppress(ValueError):
            times = pd.to_timedelta(values)
    return values if times is None else [None if time is pd.NaT else time for time in times]


def _are_times(values: list[Any]) -> bool:
    one_type = len(set(map(type, values))) == 1
    return one_type and isinstance(values[0], datetime.date | datetime.timedelta | pd.Period)


def _tidy(values: list[Any]) -> list[Any]:
    """Text without surrounding blanks, None if nothing is left, and "1" as 1 among numbers."""
    tidy = [
        unicodedata.normalize("NFC", value).strip() or None if isinstance(value, str) else value
        for value in values
    ]
    if any(isinstance(value, Real) for value in tidy):
        held: dict[Any, Any] = {value: value for value in tidy if isinstance(value, Real)}
        return [held.get(as_number(value), value) for value in tidy]
    return tidy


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
