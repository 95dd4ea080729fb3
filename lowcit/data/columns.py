"""Reading one column: its states, its missing cells and what kind of variable it is."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lowcit.data._kernels import count_codes
from lowcit.data.frames import label_key
from lowcit.support.warnings import abridged, listed, warn

FEW_VALUES = 20
_SMALL_CODES = 256
_NEARLY_ALL = 0.9
_LEAST_IDENTIFIER_ROWS = 50
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf|infinity)")
_WRITTEN_FRACTION = re.compile(r"\D{0,3}\d[\d.,' ]*[.,]\d+([eE][+-]?\d+)?\D{0,3}")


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

    @cached_property
    def present(self) -> int:
        return int(self.counts.sum())

    @property
    def entropy(self) -> float:
        shares = self.counts / max(self.present, 1)
        return -float(shares @ np.log(shares))

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The states as floats, unless one is not a number."""
        if self.states.dtype != object:
            return self.states.astype(float)
        parsed = []
        for state in self.states:
            if (number := _as_number(state)) is None:
                return None
            parsed.append(number)
        return np.array(parsed, dtype=float)

    @property
    def continuous(self) -> bool:
        """Fractional values, and either many of them or hardly any repeats."""
        if self.categorical or self.states.dtype.kind in "iub":
            return False
        if len(self.states) <= FEW_VALUES and len(self.states) <= _NEARLY_ALL * self.present:
            return False
        numbers = self.numbers
        return numbers is not None and bool((numbers % 1).any())

    @property
    def measurement(self) -> bool:
        """Continuous, or numbers of so many values that they may be a measurement such as age."""
        many = len(self.states) > FEW_VALUES and not self.categorical
        return self.continuous or (many and self.numbers is not None)

    @property
    def identifier(self) -> bool:
        """Whether nearly every row of a discrete column has a value of its own."""
        if self.categorical or len(self.states) <= _NEARLY_ALL * _LEAST_IDENTIFIER_ROWS:
            return False
        rows = self.present
        return rows >= _LEAST_IDENTIFIER_ROWS and len(self.states) > _NEARLY_ALL * rows

    def codes_by_frequency(self, missing: int = -1, dtype: type = np.int32) -> np.ndarray:
        """Codes with the commonest state first, which do not depend on what states are called."""
        recode: np.ndarray = np.full(len(self.counts) + 1, missing, dtype)
        recode[(-self.counts).argsort(kind="stable")] = np.arange(len(self.counts))
        return recode.take(self.codes, mode="wrap")

    def as_numbers(self) -> np.ndarray:
        """The cells as floats, NaN where missing; text becomes its codes."""
        return (
            np.where(self.codes >= 0, self.codes, np.nan) if self.numbers is None else self.values()
        )

    def values(self) -> np.ndarray:
        """The cells as floats, NaN where missing."""
        if (numbers := self.numbers) is None:
            text = next(state for state in self.states if _as_number(state) is None)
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
    column = _read_by_hashing(label, pd.Series(cells, copy=False))
    _refuse_infinities(column)
    return column


def _read_only(numbers: np.ndarray, dtype: type) -> np.ndarray:
    """One array type for each dtype, so that the kernel is compiled no more often."""
    view: np.ndarray = np.ascontiguousarray(numbers, dtype).view()
    view.flags.writeable = False
    return view


def _read_by_hashing(label: Hashable, cells: pd.Series) -> Column:
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {label!r} is complex.")
    if isinstance(cells.dtype, np.dtype) and not cells.dtype.isnative:
        cells = cells.astype(cells.dtype.newbyteorder("="))  # as from a FITS or netCDF file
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
        originals = list(distinct)
        tidy = _tidy(originals)
        declared = [tidy[at] for at in distinct.codes.argsort()] if categorical else tidy
        kept = [value for value in dict.fromkeys(declared) if value is not None]
        if not categorical:
            kept.sort(key=None if all(isinstance(value, str) for value in kept) else label_key)
        states = np.fromiter(kept, dtype=object, count=len(kept))
        position = {state: code for code, state in enumerate(kept)}
        recode = np.array([position.get(value, -1) for value in tidy], dtype=int)
        tidied = tidy != originals
    recoded = np.append(recode, -1).astype(np.int32)[codes]
    counts = np.bincount(recoded + 1, minlength=1)[1:]
    return Column(label, recoded, states, counts, categorical, tidied)


def read_columns(frame: pd.DataFrame) -> list[Column]:
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "iuf":
        # Making a Series of each column would take longer than encoding it.
        return list(map(read_column, frame.columns.tolist(), frame.to_numpy().T))
    return [read_column(label, cells) for label, cells in frame.items()]


def encode_columns(frame: pd.DataFrame) -> tuple[np.ndarray, list[tuple[Any, ...]]]:
    """Codes indexed [column, row], -1 where missing, and each column's sorted states."""
    columns = read_columns(frame)
    warn_of_twins(columns)
    return np.array([c.codes for c in columns]), [tuple(c.states.tolist()) for c in columns]


def is_continuous(cells: pd.Series) -> bool:
    """Whether `test="auto"` takes this column for a measurement rather than for states."""
    return read_column(cells.name, cells).continuous


def warn_of_twins(columns: Iterable[Column]) -> None:
    """Point out states that differ only by case, or by how a number is written."""
    found = []
    for column in columns:
        if column.categorical or column.states.dtype != object:
            continue
        spellings = defaultdict(list)
        for state in column.states:
            number = _as_number(state)
            spellings[str(state).casefold() if number is None else number].append(state)
        if twins := next((same for same in spellings.values() if len(same) > 1), None):
            found.append(f"{column.label!r} ({listed(twins)})")
    if found:
        warn(
            f"States that differ only by case or spelling are kept apart in {abridged(found)}. "
            "If they mean the same, unify them; if not, make the column categorical."
        )


def refuse_unreadable_numbers(column: Column) -> None:
    """Refuse measurements that arrived as text, which would pass for hundreds of states."""
    if column.categorical or column.states.dtype != object or len(column.states) <= FEW_VALUES:
        return
    written = sum(bool(_WRITTEN_FRACTION.fullmatch(str(state))) for state in column.states)
    if written > len(column.states) / 2 and column.numbers is None:
        unread = [state for state in column.states if _as_number(state) is None]
        raise ValueError(
            f"Column {column.label!r} looks like measurements, but {listed(unread[:3])} cannot be "
            "read as a number. Convert it (see decimal=, thousands= and na_values= of "
            "pandas.read_csv), or make it categorical if these are labels."
        )


def _tidy(values: list[Any]) -> list[Any]:
    """Text without surrounding blanks, None if nothing is left, and "1" as 1 among numbers."""
    tidy = [
        unicodedata.normalize("NFC", value).strip() or None if isinstance(value, str) else value
        for value in values
    ]
    if any(isinstance(value, Real) for value in tidy):
        held: dict[Any, Any] = {value: value for value in tidy if isinstance(value, Real)}
        return [held.get(_as_number(value), value) for value in tidy]
    return tidy


def _as_number(value: Any) -> float | None:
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
