"""Cutting a continuous column into bins that are as equally full as its ties allow."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from lowcit.data.columns import Column
from lowcit.data.dates import is_written_date, settle_form
from lowcit.data.times import as_times, in_seconds

_QUANTILES = np.linspace(0, 1, 129)[1:-1]
"""A sketch keeps the gaps around these quantiles, which lie under 1% of the rows apart."""
_ROUNDING_SHARE = 0.01
"""A cut may pass over this share of the rows to reach a rounder number."""
_CLOCK_STEPS = (86_400, 3_600, 60)
"""A day, an hour and a minute in seconds. A round time is a whole number of one of them."""


def measure(column: Column, unit: str) -> np.ndarray:
    """The column's states as floats: dates in seconds since 1970 (UTC), durations in seconds."""
    if not len(column.states):
        return np.empty(0)
    if unit == column.unit and column.numbers is not None:
        return column.numbers
    # Text is let through to pandas, since dates that were saved to a file come back as text.
    written = as_times(column.states.tolist())
    if unit == "date":
        days = settle_form(written)
        if days is not None:
            written = days.rewrite(written)
        if isinstance(written[0], str) and is_written_date(written[0]):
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
    """As `Column.unit`. The cuts of dates and durations are in seconds."""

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
    """The value just below each gap."""
    above: np.ndarray
    """The value just above each gap."""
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
        reached = np.searchsorted(shares, _QUANTILES)
        gaps = np.unique([reached - 1, reached])
        gaps = gaps[(gaps >= 0) & (gaps < len(values) - 1)]
        return cls(values[gaps], values[gaps + 1], shares[gaps], unit)

    def bins(self, count: int) -> Bins:
        """The bins of greatest entropy: quantiles, or with ties the nearest thing to them."""
        cuts = [self._round_cut(gap) for gap in self._best_gaps(count - 1)]
        return Bins(np.unique(cuts), self.unit)

    def _best_gaps(self, cuts: int) -> list[int]:
        """The gaps at which so many cuts give the most entropy, by dynamic programming."""
        bounds = np.concatenate([[0], self.shares, [1]])
        # This is [lower bound, upper bound]: what one bin between them adds to the entropy.
        entropies = entr(np.maximum(bounds - bounds[:, None], 0))
        entropies[np.tril_indices(len(bounds))] = -np.inf
        best_up_to = entropies[0]
        last_cuts = []
        for _ in range(min(cuts, len(self.shares))):
            # Rounding makes ties break the same way on every machine.
            totals = np.round(best_up_to[:, None] + entropies, 10)
            last_cuts.append(totals.argmax(axis=0))
            best_up_to = totals.max(axis=0)
        gaps = []
        bound = len(bounds) - 1
        for last_cut_before in reversed(last_cuts):
            bound = last_cut_before[bound]
            gaps.append(bound - 1)  # The first bound is no gap.
        return gaps

    def _round_cut(self, gap: int) -> float:
        """The roundest number that cuts the rows nearly as this gap does."""
        near = np.flatnonzero(abs(self.shares - self.shares[gap]) <= _ROUNDING_SHARE)
        shares_beside = np.diff(self.shares, prepend=0, append=1)[gap : gap + 2]
        if shares_beside.max() > 2 * _ROUNDING_SHARE:  # A pile of ties keeps its bin to itself.
            near = np.array([gap])
        low = self.below[near[0]]
        high = self.above[near[-1]]
        target = self.below[gap]
        for cut in _roundings(target, max(abs(low), abs(high)), self.unit):
            if low <= cut < high:
                return cut
        return float(target)


def _roundings(target: float, magnitude: float, unit: str) -> Iterator[float]:
    """Numbers around the target, the roundest first."""
    if unit != "number":
        for step in _CLOCK_STEPS:
            yield float(target // step * step)
            yield float((target // step + 1) * step)
    coarsest = -math.ceil(math.log10(magnitude))
    for digits in range(coarsest, coarsest + 17):  # A float has at most 17 digits.
        for nudge in (0, 10.0**-digits, -(10.0**-digits)):
            yield round(float(target + nudge), digits) + 0.0  # Adding 0 turns -0.0 into 0.0.


def _written(cut: float, unit: str) -> str:
    """A cut as it stands in the name of a bin."""
    if unit == "number":
        return repr(float(cut)).removesuffix(".0")
    tick: Any
    if cut % 1 == 0:
        tick = "s"
    elif abs(cut) > 9e9:
        # Nanoseconds span only 1677 to 2262, and a float holds none for dates that far away.
        tick = "us"
    else:
        tick = "ns"
    digits = {"s": 0, "us": 6, "ns": 9}[tick]
    ticks = int(Decimal(str(cut)).scaleb(digits))
    if unit == "date":
        text = str(pd.Timestamp(np.datetime64(ticks, tick)))
    else:
        text = str(pd.Timedelta(np.timedelta64(ticks, tick)))
    return text.removesuffix(" 00:00:00")
