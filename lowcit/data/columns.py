"""Reading one column: its states, its missing cells and what kind of variable it is."""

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
from lowcit.data.times import as_times, in_seconds
from lowcit.support.switches import Switch

STANDARD_TIMES = Switch(
    "standard times", "Many dates or durations as text, such as '2020-06-30', are read as times."
)

FEW_VALUES = 20
"""Up to so many distinct values may be ratings or labels; more may be a measurement."""
MANY_VALUES = 100
"""Text with more distinct values than this may be names, and not categories."""
NEARLY_ALL = 0.9
"""A column hardly repeats itself if its distinct values are over this share of its cells."""
_MAX_CELLS_COPIED = 10**7
"""A table of up to so many cells may be copied into one array, which takes at most 80 MB."""
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf|infinity)")
"""Text that spells a number. Python's `float` would also take "nan" and "1_0"."""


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
        """How many cells are not missing."""
        return int(self.counts.sum())

    @cached_property
    def unit(self) -> str:
        """Whether the column holds a "date", a "duration" or anything else, as "number"."""
        if self.states.dtype != object:
            return {"M": "date", "m": "duration"}.get(self.states.dtype.kind, "number")
        if not len(self.states):
            return "number"
        if all(isinstance(state, datetime.date | pd.Period) for state in self.states):
            return "date"
        if all(isinstance(state, datetime.timedelta) for state in self.states):
            return "duration"
        return "number"

    @property
    def in_numeric_order(self) -> bool:
        """Whether `numbers` is sure to be sorted and distinct. Text such as "10" need not be."""
        return self.states.dtype != object and not self.categorical

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The states as floats, unless one is not a number. Times are in seconds."""
        if self.unit != "number":
            return in_seconds(self.states, self.unit)
        if self.states.dtype != object:
            return self.states.astype(float, copy=False)
        parsed = []
        for state in self.states:
            number = as_number(state)
            if number is None:
                return None
            parsed.append(number)
        return np.array(parsed, dtype=float)

    @property
    def continuous(self) -> bool:
        """Times; fractions that are many or hardly repeat; or the amounts of a short column."""
        if self.categorical:
            return False
        if self._holds_few_amounts():
            return True
        if self.states.dtype.kind in "iub":
            return False
        if self.unit != "number":
            return True
        if len(self.states) <= FEW_VALUES and len(self.states) <= NEARLY_ALL * self.present:
            return False
        numbers = self.numbers
        return numbers is not None and bool((numbers != np.floor(numbers)).any())

    def _holds_few_amounts(self) -> bool:
        """Whether its values are few only because its cells are, on a scale of many more steps."""
        count = len(self.states)
        if not 2 < count <= FEW_VALUES or 2 * count <= self.present or self.numbers is None:
            return False
        return steps_spanned(self.numbers) > FEW_VALUES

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
        if self.numbers is None:
            return np.where(self.codes >= 0, self.codes, np.nan)
        return self.values()

    def values(self) -> np.ndarray:
        """The cells as floats, NaN where missing."""
        if self.numbers is None:
            raise ValueError(
                f"This test needs numbers, but column {self.label!r} holds {self.first_text()!r}. "
                "Convert the column, or choose a test for discrete data."
            )
        return np.append(self.numbers, np.nan)[self.codes]

    def first_text(self) -> Any:
        """The first state that is not a number, for a message."""
        return next(state for state in self.states if as_number(state) is None)


def read_column(label: Hashable, cells: pd.Series | np.ndarray) -> Column:
    """Encode a column as it stands. All work beyond one pass is done on its distinct values."""
    in_numpy = isinstance(cells.dtype, np.dtype)
    if in_numpy and cells.dtype.kind in "iubf":
        column = _read_by_counting(label, np.asarray(cells))
        if column is not None:
            return column
    if in_numpy and cells.dtype.kind in "iufmM":
        column = _read_by_sorting(label, np.asarray(cells))
    else:
        series = cells if isinstance(cells, pd.Series) else pd.Series(cells)
        column = _read_by_hashing(label, series)
    _refuse_infinities(column)
    return column


def _read_by_counting(label: Hashable, cells: np.ndarray) -> Column | None:
    """The fastest way, for small whole numbers. None if the column holds any other."""
    if cells.dtype == np.uint64:  # Its largest values would wrap round to negative ones.
        return None
    numbers = _read_only(cells, float if cells.dtype.kind == "f" else np.int64)
    codes = np.empty(len(cells), np.int32)
    tallies = np.zeros((TURNS, SMALL_CODES), np.int64)
    if not count_codes(numbers, codes, tallies):
        return None
    counts = tallies[0]  # The kernel leaves the sums in the first row.
    seen = counts.nonzero()[0]
    skips_a_number = len(seen) > 0 and seen[-1] >= len(seen)
    if skips_a_number:
        code_of_number = np.append((counts > 0).cumsum() - 1, -1).astype(np.int32)
        codes = code_of_number.take(codes, mode="wrap")
    states = seen.astype(cells.dtype)
    return Column(label, codes, states, counts[seen], categorical=False, tidied=False)


def _read_only(numbers: np.ndarray, dtype: type) -> np.ndarray:
    """One array type for each dtype, so that the kernel is compiled no more often."""
    view: np.ndarray = np.ascontiguousarray(numbers, dtype).view()
    view.flags.writeable = False
    return view


def _read_by_sorting(label: Hashable, cells: np.ndarray) -> Column:
    """For NumPy's numbers and times, whose missing cells do not equal themselves."""
    present = (cells == cells).nonzero()[0]
    values = cells[present].astype(cells.dtype.newbyteorder("="), copy=False)
    states, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    codes = np.full(len(cells), -1, np.int32)
    codes[present] = inverse
    return Column(label, codes, states, counts, categorical=False, tidied=False)


def _read_by_hashing(label: Hashable, cells: pd.Series) -> Column:
    """For text, objects, and the types that pandas and Arrow add."""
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
    declared_order = distinct.codes.argsort() if categorical else None
    if raw.dtype.kind in "iubf":
        states, state_of_value = _number_states(raw, declared_order)
        tidied = False
    else:
        originals = raw.tolist() if raw.dtype == object else list(distinct)
        values = tidy(originals)
        if not categorical and len(values) > FEW_VALUES:
            times = as_times(values)
            if times is not values and STANDARD_TIMES.is_on():
                values = times
        states, state_of_value = _object_states(values, declared_order)
        tidied = values != originals
    codes = np.append(state_of_value, -1).astype(np.int32)[codes]
    counts = np.bincount(codes + 1, minlength=1)[1:]
    ordered = categorical and bool(cells.dtype.ordered)
    return Column(label, codes, states, counts, categorical, tidied, ordered)


def _number_states(
    values: np.ndarray, declared_order: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Distinct numbers in order, and the place of each among them, or -1 for NaN."""
    order = values.argsort() if declared_order is None else declared_order
    # An Arrow column can hold NaN beside its nulls, and NaN sorts last.
    order = order[: np.count_nonzero(values == values)]
    state_of_value = np.full(len(values), -1)
    state_of_value[order] = np.arange(len(order))
    return values[order], state_of_value


def _object_states(
    values: list[Any], declared_order: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ones of tidied values in order, and the place of each, or -1 for None."""
    in_order = values if declared_order is None else [values[place] for place in declared_order]
    states = [value for value in dict.fromkeys(in_order) if value is not None]
    if declared_order is None:
        comparable = all(isinstance(state, str) for state in states) or _are_times(states)
        states.sort(key=None if comparable else label_key)
    code_of = {state: code for code, state in enumerate(states)}
    state_of_value = np.array([code_of.get(value, -1) for value in values], dtype=int)
    return np.fromiter(states, dtype=object, count=len(states)), state_of_value


def read_columns(frame: pd.DataFrame) -> list[Column]:
    return list(map(read_column, frame.columns.tolist(), cells_of(frame)))


def cells_of(frame: pd.DataFrame) -> Sequence[Any]:
    """Each column's cells. Making a Series of a short column takes longer than encoding it."""
    if frame.size <= _MAX_CELLS_COPIED and _has_one_type_of_number(frame):
        return frame.to_numpy().T
    return [cells for _, cells in frame.items()]


def _has_one_type_of_number(frame: pd.DataFrame) -> bool:
    dtypes = set(frame.dtypes.tolist())
    if len(dtypes) != 1:
        return False
    (dtype,) = dtypes
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _are_times(values: list[Any]) -> bool:
    one_type = len(set(map(type, values))) == 1
    return one_type and isinstance(values[0], datetime.date | datetime.timedelta | pd.Period)


def tidy(values: list[Any]) -> list[Any]:
    """Text without surrounding blanks, None if nothing is left, and "1" as 1 among numbers."""
    values = list(map(_stripped, values))
    numbers: dict[Any, Any] = {value: value for value in values if isinstance(value, Real)}
    if numbers:
        return [numbers.get(as_number(value), value) for value in values]
    return values


def _stripped(value: Any) -> Any:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).strip() or None
    return value


def as_number(value: Any) -> float | None:
    """The number that a cell holds or spells, if any."""
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value) else None
    return float(value) if isinstance(value, Real | Decimal | np.bool_) else None


def _holds_infinity(column: Column) -> bool:
    states = column.states
    if states.dtype != object:
        return states.dtype.kind == "f" and bool(np.isinf(states).any())
    if any(isinstance(state, float) and math.isinf(state) for state in states):
        return True
    # Among a few values, the text "inf" is a label like any other.
    if len(states) <= FEW_VALUES or column.numbers is None:
        return False
    return bool(np.isinf(column.numbers).any())


def _refuse_infinities(column: Column) -> None:
    if _holds_infinity(column):
        raise ValueError(
            f"Column {column.label!r} holds an infinity (inf). Replace it with a number, or "
            "with NaN to mark the cell as missing."
        )


def steps_spanned(numbers: np.ndarray) -> float:
    """The range of some distinct numbers, in steps of the coarsest scale that may hold them."""
    gaps = np.diff(np.sort(numbers))
    are_whole = not (gaps % 1).any() and gaps.sum() < 2**53
    step = np.gcd.reduce(gaps.astype(np.int64)) if are_whole else gaps.min()
    return float(gaps.sum() / max(step, 1e-300))
