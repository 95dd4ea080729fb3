"""Cutting a continuous column into bins that are as equally full as its ties allow."""

import contextlib
import itertools
import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
from scipy.special import entr

from lowcit.data.columns import Column, as_times, in_seconds
from lowcit.data.dates import is_written_date, settle_form

_LEVELS = np.linspace(0, 1, 129)[1:-1]
_ROUNDING_SHARE = 0.01
"""How many of the rows a cut may pass over to reach a rounder number."""
_CLOCK_STEPS = (86_400, 3_600, 60)


def measure(column: Column, unit: str) -> np.ndarray:
    """The column's states as floats: dates in seconds since 1970 (UTC), durations in seconds."""
    if not len(column.states):
        return np.empty(0)
    found = column.unit
    if unit == found and column.numbers is not None:
        return column.numbers
    # Text is let through to pandas, since dates that were saved to a file come back as text.
    written = as_times(column.states.tolist())
    if unit == "date" and (days := settle_form(written)):
        written = days.rewrite(written)
    if unit == "date" and isinstance(written[0], str) and is_written_date(written[0]):
        raise ValueError(
            f"The days and months of column {column.label!r} cannot be told apart, as in "
            f"{column.states[0]!r}. Convert it with pandas.to_datetime."
        )
    if unit != "number" and column.numbers is None:
        with contextlib.suppress(TypeError, ValueError):
            return in_seconds(np.fromiter(written, object), unit)
    odd = column.states[pd.isna(pd.to_numeric(column.states, errors="coerce")).argmax()]
    raise ValueError(
        f"Column {column.label!r} is continuous and must hold {unit}s, but it holds {str(odd)!r}."
    )


@dataclass(frozen=True)
class Bins:
    """Intervals that include their upper end. The outer two are unbounded."""

    cuts: np.ndarray
    unit: str

    @property
    def names(self) -> list[str]:
        """Free of the commas and brackets that BIF cannot hold."""
        ends = [_written(cut, self.unit) for cut in self.cuts]
        between = [f"{low} to {high}" for low, high in itertools.pairwise(ends)]
        return [f"<={ends[0]}", *between, f">{ends[-1]}"]

    def place(self, column: Column) -> np.ndarray:
        """The bin of each of the column's states. A column that is binned already stays so."""
        names = self.names
        if column.states.dtype == object and all(state in names for state in column.states):
            return np.array([names.index(state) for state in column.states], int)
        return np.searchsorted(self.cuts, measure(column, self.unit))


@dataclass(frozen=True)
class Sketch:
    """At most a few hundred gaps between neighbouring values, at which a column may be cut."""

    below: np.ndarray
    above: np.ndarray
    shares: np.ndarray
    """The share of the rows below each gap."""
    unit: str

    @classmethod
    def of(cls, column: Column, mass: np.ndarray) -> "Sketch":
        """`mass` is the weight of each of the column's states."""
        unit = column.unit
        values = measure(column, unit)
        if not (values[1:] > values[:-1]).all():
            values, merged = np.unique(values, return_inverse=True)
            mass = np.bincount(merged, mass)
        shares = mass.cumsum() / (mass.sum() or 1)
        reached = np.searchsorted(shares, _LEVELS)
        gaps = np.unique([reached - 1, reached])
        gaps = gaps[(gaps >= 0) & (gaps < len(values) - 1)]
        return cls(values[gaps], values[gaps + 1], shares[gaps], unit)

    def bins(self, count: int) -> Bins:
        """The bins of greatest entropy: quantiles, or with ties the nearest thing to them."""
        bounds = np.concatenate([[0], self.shares, [1]])
        gains = entr(np.maximum(bounds - bounds[:, None], 0))
        gains[np.tril_indices(len(bounds))] = -np.inf
        best, previous = gains[0], []
        for _ in range(min(count - 1, len(self.shares))):
            totals = np.round(best[:, None] + gains, 10)
            previous.append(totals.argmax(axis=0))
            best = totals.max(axis=0)
        bound, cuts = len(bounds) - 1, []
        for step in previous[::-1]:
            bound = step[bound]
            cuts.append(self._round_cut(bound - 1))
        return Bins(np.unique(cuts), self.unit)

    def _round_cut(self, gap: int) -> float:
        near = np.flatnonzero(abs(self.shares - self.shares[gap]) <= _ROUNDING_SHARE)
        steps = np.diff(self.shares, prepend=0, append=1)[gap : gap + 2]
        if steps.max() > 2 * _ROUNDING_SHARE:  # a pile of ties keeps its bin to itself
            near = np.array([gap])
        low, high, target = self.below[near[0]], self.above[near[-1]], self.below[gap]
        for step in _CLOCK_STEPS if self.unit != "number" else ():
            for cut in (target // step * step, (target // step + 1) * step):
                if low <= cut < high:
                    return float(cut)
        coarsest = -math.ceil(math.log10(max(abs(low), abs(high))))
        for digits in range(coarsest, coarsest + 17):
            for nudge in (0, 10.0**-digits, -(10.0**-digits)):
                if low <= (cut := round(float(target + nudge), digits)) < high:
                    return cut + 0.0  # not -0.0
        return float(target)


def _written(cut: float, unit: str) -> str:
    if unit == "number":
        return repr(float(cut)).removesuffix(".0")
    # Nanoseconds span only 1677 to 2262, and a float holds none for dates that far away.
    digits, tick = (0, "s") if cut % 1 == 0 else (6, "us") if abs(cut) > 9e9 else (9, "ns")
    ticks = int(Decimal(str(cut)).scaleb(digits))
    if unit == "date":
        return str(pd.Timestamp(np.datetime64(ticks, tick))).removesuffix(" 00:00:00")  # type: ignore[call-overload]
    return str(pd.Timedelta(np.timedelta64(ticks, tick))).removesuffix(" 00:00:00")  # type: ignore[call-overload]
