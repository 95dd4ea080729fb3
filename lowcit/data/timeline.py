"""`Timeline`: each row's unit and step, by the columns that hold them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowcit.data.columns import Column, read_column
from lowcit.data.dates import settle_form
from lowcit.data.past import Past
from lowcit.data.times import as_times, in_seconds

_DAY = 86_400
"""The seconds in a day."""
_JITTER = 0.3
"""In steps. A gap this close to a whole number of steps counts as that number."""
_MAX_OFF_STEP = 0.05
"""The share of the gaps that may be no whole number of steps, if the times are to be regular."""
_MIN_NEIGHBOURS = 0.2
"""The share of the gaps that must be one step, since a lag is learned from neighbouring rows."""


@dataclass(frozen=True)
class Timeline:
    """It holds no row, so a result can keep it, and give other rows their steps and lags."""

    time: Hashable = None
    groups: Hashable = None
    calendar: str = "plain"
    """What the times count: "months", "workdays", or their own unit."""
    step: float = 1.0
    """The length of a step, in what the calendar counts."""
    lags: Mapping[str, tuple[Hashable, int]] = field(default_factory=dict)
    """The name of each lagged column in use, with its column and its lag."""
    origin: float | None = None
    """The time of step 0, in what the calendar counts. Without it, a table's first time is."""

    @classmethod
    def of(cls, frame: pd.DataFrame, time: Hashable, groups: Hashable) -> "Timeline":
        """The calendar and the step that these rows keep to. Irregular times are refused."""
        timeline = cls(time, groups)
        if time is None:
            return timeline
        units = timeline.units(frame)
        times, dated = _read_times(frame, time)
        gaps = _positive_gaps(units, times)
        calendar = "plain"
        if dated and len(gaps):
            calendar = _choose_calendar(times, gaps)
            times = _count_by(calendar, times)
            gaps = _positive_gaps(units, times)
        step = _regular_step(gaps, time) if len(gaps) else timeline.step
        return replace(timeline, calendar=calendar, step=step, origin=float(times.min()))

    def units(self, frame: pd.DataFrame) -> np.ndarray:
        """A number for each row's unit; 0 for all, if there are no groups."""
        if self.groups is None:
            return np.zeros(len(frame), np.int64)
        units = read_column(self.groups, _cells(frame, self.groups, "groups")).codes
        if (units < 0).any():
            raise ValueError(
                f"{(units < 0).sum():,} rows have no unit in {self.groups!r}, which was named as "
                "groups=. Drop them, or give each a name of its own."
            )
        return units.astype(np.int64)

    def steps(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's time, in whole steps from the origin."""
        units = self.units(frame)
        times = _count_by(self.calendar, _read_times(frame, self.time).numbers)
        if not len(times):
            return np.empty(0, np.int64)
        order, gaps = _gaps(units, times)
        # Gaps are rounded one by one, so that jitter does not add up.
        whole_gaps = np.rint(gaps / self.step)
        self._refuse_shared_times(frame, order[whole_gaps == 0])

        starts_unit = np.isnan(whole_gaps)
        elapsed = np.nan_to_num(whole_gaps).cumsum()
        unit_starts = np.rint((times[order][starts_unit] - times.min()) / self.step)
        unit_offsets = unit_starts - elapsed[starts_unit]
        steps = np.empty(len(frame), np.int64)
        steps[order] = elapsed + unit_offsets[starts_unit.cumsum() - 1]
        if self.origin is not None:
            steps += round(float(times.min() - self.origin) / self.step)
        return steps

    def past(self, frame: pd.DataFrame) -> Past:
        return Past(self.units(frame), self.steps(frame))

    def with_lags(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The table with a column for each lag in use, missing where the earlier row is."""
        lags = {name: (label, lag) for name, (label, lag) in self.lags.items() if label in frame}
        if not lags:
            return frame
        past = self.past(frame)
        lagged = {}
        for name, (label, lag) in lags.items():
            rows = past.rows(lag)
            lagged[name] = frame[label].iloc[rows].set_axis(frame.index).where(rows >= 0)
        return pd.concat([frame, pd.DataFrame(lagged, index=frame.index)], axis=1)

    def with_absent_lags(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Rows that lack the time column have no past, and a lag that is given stays as it is."""
        if self.time not in frame:
            return frame
        absent = {name: lag for name, lag in self.lags.items() if name not in frame}
        return replace(self, lags=absent).with_lags(frame)

    def _refuse_shared_times(self, frame: pd.DataFrame, rows: np.ndarray) -> None:
        """`rows` are those that fall on the step of another row of their unit."""
        if not len(rows):
            return
        remedy = "" if self.groups is None else " within one unit of groups="
        raise ValueError(
            f"{self.time!r} has two rows for one time{remedy}, such as "
            f"{frame[self.time].iloc[rows[0]]}. If they belong to different "
            "people or places, name that column as groups=; else merge them."
        )


def name_lag(column: Hashable, lag: int) -> str:
    return f"{column}[t-{lag}]"


class _Times(NamedTuple):
    numbers: np.ndarray
    """Each row's time."""
    dated: bool
    """Whether the numbers are the seconds of dates."""


def _cells(frame: pd.DataFrame, label: Hashable, option: str) -> pd.Series:
    if label not in frame.columns:
        raise ValueError(f"data lacks the column {label!r}, which was named as {option}=.")
    return frame[label]


def _read_times(frame: pd.DataFrame, label: Hashable) -> _Times:
    cells = _cells(frame, label, "time")
    if isinstance(cells.dtype, pd.DatetimeTZDtype) and (cells == cells.dt.normalize()).all():
        cells = cells.dt.tz_localize(None)  # Otherwise summer time would move some days.
    column = read_column(label, cells)
    if (column.codes < 0).any():
        raise ValueError(
            f"{(column.codes < 0).sum():,} rows have no time in {label!r}, which was named as "
            "time=. Drop them, or fill it in."
        )
    if column.ordered and column.numbers is None:
        return _Times(cells.cat.codes.to_numpy(float), dated=False)
    if column.numbers is None:
        column = _with_parsed_dates(column)
    if column.numbers is None:
        return _Times(_seconds_of_quarters(column), dated=True)
    if column.unit == "date":
        return _Times(column.values(), dated=True)
    seconds = _seconds_of_packed_dates(column.numbers)
    if seconds is None:
        return _Times(column.values(), dated=False)
    return _Times(seconds[column.codes], dated=True)


def _with_parsed_dates(column: Column) -> Column:
    """A column of text as the dates that it spells, if it does."""
    written = column.states.tolist()
    if form := settle_form(written):
        written = form.rewrite(written)
    return replace(column, states=np.fromiter(as_times(written), object))


def _seconds_of_quarters(column: Column) -> np.ndarray:
    """For each row of text such as 2024Q1. Any other text is refused."""
    try:
        periods = pd.PeriodIndex([pd.Period(text) for text in column.states if "Q" in text])
        return in_seconds(np.asarray(periods), "date")[column.codes]
    except (TypeError, ValueError, IndexError):
        raise ValueError(
            f"The order of {column.label!r}, which was named as time=, cannot be told from values "
            f"such as {column.states[0]!r}. Convert it with pandas.to_datetime, or to numbers."
        ) from None


def _seconds_of_packed_dates(numbers: np.ndarray) -> np.ndarray | None:
    """For numbers such as 202401 or 20240131, if all are dates of that form."""
    for form, year in (("%Y%m", 100), ("%Y%m%d", 10_000)):
        plausible = (numbers % 1 == 0) & (numbers > 1700 * year) & (numbers < 2200 * year)
        if not plausible.all():
            continue
        digits = numbers.astype(np.int64).astype(str)
        dates = pd.to_datetime(digits, format=form, errors="coerce")
        if not dates.hasnans:
            return dates.to_numpy("datetime64[s]").astype(float)
    return None


def _gaps(units: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of unit and time, and the gap before each; NaN for a unit's first."""
    order = np.lexsort([times, units])
    starts_unit = np.diff(units[order], prepend=-1) != 0
    return order, np.where(starts_unit, np.nan, np.diff(times[order], prepend=np.nan))


def _positive_gaps(units: np.ndarray, times: np.ndarray) -> np.ndarray:
    _, gaps = _gaps(units, times)
    return gaps[gaps > 0]


def _regular_step(gaps: np.ndarray, time: Hashable) -> float:
    """The usual length of the shortest gaps, of which nearly all the others must be multiples."""
    short_gap = np.quantile(gaps, 0.1, method="lower")
    step = float(np.median(gaps[gaps < 1.75 * short_gap]))
    whole_steps = (gaps / step).round()
    off_step = (abs(gaps / step - whole_steps) > _JITTER) | (whole_steps == 0)
    if off_step.mean() > _MAX_OFF_STEP or (whole_steps == 1).mean() < _MIN_NEIGHBOURS:
        raise ValueError(
            f"The times in {time!r} are irregular, so a lag has no one length. Put the rows on "
            "regular steps (see DataFrame.resample), or number them in a column for time=."
        )
    return step


def _choose_calendar(seconds: np.ndarray, gaps: np.ndarray) -> str:
    days = (seconds // _DAY).astype("datetime64[D]")
    day_of_month = (days - days.astype("datetime64[M]")).astype(int)
    within_a_week = np.ptp(np.quantile(day_of_month, [0.05, 0.95])) < 8
    if gaps.min() > 24 * _DAY and within_a_week:
        return "months"
    daily = gaps.min() >= _DAY / 2 and np.quantile(gaps, 0.1) < 1.5 * _DAY
    return "workdays" if daily and np.is_busday(days).all() else "plain"


def _count_by(calendar: str, times: np.ndarray) -> np.ndarray:
    """Seconds as months or workdays since 1970. The plain calendar leaves any times as they are."""
    if calendar == "plain":
        return times
    days = (times // _DAY).astype("datetime64[D]")
    if calendar == "months":
        return days.astype("datetime64[M]").astype(float)
    return np.busday_count(np.datetime64("1970-01-01"), days).astype(float)
