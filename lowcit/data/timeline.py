"""`Timeline`: each row's unit and step, by the columns that hold them."""

import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowcit.data.columns import Column, read_column
from lowcit.data.dates import settle_form
from lowcit.data.past import Past
from lowcit.data.times import as_times, in_seconds, zone_of

_STEPS_BACK = re.compile(r"\[t-([1-9]\d*)\]\Z")
"""The end of a lag's name, as in "ads[t-2]"."""
_DAY = 86_400
"""The seconds in a day."""
_JITTER = 0.3
"""In steps. A gap this close to a whole number of steps counts as that number."""
_MAX_OFF_STEP = 0.05
"""The share of the gaps that may be no whole number of steps, if the times are to be regular."""
_MIN_NEIGHBOURS = 0.2
"""The share of the gaps that must be one step, since a lag is learned from neighbouring rows."""
_MIN_LOCAL_STEP = 0.9 * _DAY
"""A step of this length or more follows the local clock, on which a day may have 23 hours."""
_MONDAY_TO_FRIDAY = "1111100"
"""The usual working week, as NumPy writes it."""
_MIN_WEEKS = 3
"""A day of the week must be absent for so many weeks to be no working day."""
_OFFSET = re.compile(r"(?<=:\d\d)(\.\d+)?\s?(Z|[+-]\d\d(:?\d\d)?)$")
"""The end of a time as text, if that gives its offset from UTC."""
_PACKED_FORMS = (("%Y%m", 100), ("%Y%m%d", 10_000))
"""How a number may spell a date, and what a year counts for in that number."""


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
    week: str = _MONDAY_TO_FRIDAY
    """For "workdays", a 1 for each day that counts, from Monday on."""
    zone: str | None = None
    """The time zone whose days are counted, if the times had one."""
    indexed: bool = False
    """Whether the time was the table's index, and so may be that of further rows."""
    dated: bool = False
    """Whether the times are dates, so that the plain calendar counts seconds."""

    @classmethod
    def of(cls, frame: pd.DataFrame, time: Hashable, groups: Hashable) -> "Timeline":
        """The calendar and the step that these rows keep to. Irregular times are refused."""
        timeline = cls(time, groups)
        if time is None:
            return timeline
        units = timeline.units(frame)
        cells = _cells(frame, time, "time")
        if isinstance(cells.dtype, pd.DatetimeTZDtype):
            timeline = replace(timeline, zone=zone_of(cells))
        times, dated = _read_times(_on_local_clock(cells, timeline.zone))
        gaps = _positive_gaps(units, times)
        if dated and len(gaps):
            calendar, week = _choose_calendar(times, gaps)
            shortest = float(np.quantile(gaps, 0.1))
            timeline = replace(timeline, calendar=calendar, week=week, step=shortest)
            times = timeline._counts(cells)
            gaps = _positive_gaps(units, times)
        step = _regular_step(gaps, time) if len(gaps) else 1.0
        return replace(timeline, step=step, origin=float(times.min()), dated=dated)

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
        times = self._counts(_cells(frame, self.time, "time"))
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

    def with_time(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The table with its index of dates as the time's column, if the learned one had it so."""
        if self.indexed and self.time not in frame.columns and has_index_of_dates(frame):
            return with_index_as_column(frame, self.time)
        return frame

    def dates(self, frame: pd.DataFrame) -> pd.DatetimeIndex | None:
        """Each row's time on the local clock; None unless the times are dates."""
        seconds, dated = _read_times(_on_local_clock(frame[self.time], self.zone))
        return pd.DatetimeIndex(seconds.astype("datetime64[s]")) if dated else None

    def following(self, last: Any, count: int) -> pd.Index:
        """The times of so many steps after this cell, in its form; for text, as dates."""
        ahead = np.arange(1, count + 1)
        number, dated = _read_times(_on_local_clock(pd.Series([last], name=self.time), self.zone))
        if not dated:
            return pd.Index(number[0] + self.step * ahead).astype(
                int if self.step % 1 == number[0] % 1 == 0 else float
            )
        if self._follows_local_clock or self.zone is None:
            times = self._dates_after(pd.Timestamp(number[0], unit="s"), ahead)
            summer_time = np.ones(count, bool)
            times = times.tz_localize(self.zone, summer_time, nonexistent="shift_forward")
        else:
            times = self._dates_after(pd.Timestamp(last), ahead)
        return _written_like(last, times)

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

    @property
    def _follows_local_clock(self) -> bool:
        """Shorter steps run on evenly through a change of the clocks."""
        return self.calendar != "plain" or self.step >= _MIN_LOCAL_STEP

    def _counts(self, cells: pd.Series) -> np.ndarray:
        """The times as months or workdays since 1970, or in the plain calendar as they are."""
        if self._follows_local_clock:
            cells = _on_local_clock(cells, self.zone)
        times = _read_times(cells).numbers
        if self.calendar == "plain":
            return times
        days = (times // _DAY).astype("datetime64[D]")
        if self.calendar == "months":
            return days.astype("datetime64[M]").astype(float)
        return np.busday_count(np.datetime64("1970-01-01"), days, self.week).astype(float)

    def _dates_after(self, last: pd.Timestamp, ahead: np.ndarray) -> pd.DatetimeIndex:
        if self.calendar == "plain":
            return last + pd.to_timedelta(ahead * self.step, unit="s")
        counts = ahead * round(self.step)
        if self.calendar == "workdays":
            days = np.busday_offset(last.date(), counts, "backward", self.week)
            return pd.DatetimeIndex(days) + (last - last.normalize())
        month = pd.offsets.MonthEnd() if last.is_month_end else pd.DateOffset(months=1)
        return pd.DatetimeIndex([last + count * month for count in counts.tolist()])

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


def read_lag(name: Hashable, columns: Iterable[Hashable]) -> tuple[Hashable, int] | None:
    """The column and the lag that `name_lag` gives this name, if there are any."""
    ending = _STEPS_BACK.search(name) if isinstance(name, str) else None
    if ending is None:
        return None
    lag = int(ending[1])
    return next(((column, lag) for column in columns if name_lag(column, lag) == name), None)


def has_index_of_dates(frame: pd.DataFrame) -> bool:
    return isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)


def with_index_as_column(frame: pd.DataFrame, label: Hashable) -> pd.DataFrame:
    """A copy that has its index as a column too. The index loses its name, which would clash."""
    frame = frame.rename_axis(index=None)
    frame[label] = frame.index
    return frame


class _Times(NamedTuple):
    numbers: np.ndarray
    """Each row's time."""
    dated: bool
    """Whether the numbers are the seconds of dates."""


def _cells(frame: pd.DataFrame, label: Hashable, option: str) -> pd.Series:
    if label not in frame.columns:
        raise ValueError(f"data lacks the column {label!r}, which was named as {option}=.")
    return frame[label]


def _on_local_clock(cells: pd.Series, zone: str | None) -> pd.Series:
    """Times with a zone or an offset as the clock showed them; any others as they are."""
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        in_zone = cells if zone in (None, zone_of(cells)) else cells.dt.tz_convert(zone)
        return in_zone.dt.tz_localize(None)
    first = cells.iloc[0] if len(cells) else None
    if getattr(first, "tzinfo", None) or (isinstance(first, str) and _OFFSET.search(first)):
        return cells.map(lambda cell: _OFFSET.sub(r"\1", str(cell)), na_action="ignore")
    return cells


def _written_like(cell: Any, dates: pd.DatetimeIndex) -> pd.Index:
    """The dates as periods or as numbers such as 202401, if this cell is one."""
    if isinstance(cell, pd.Period):
        return dates.to_period(cell.freq)
    if not isinstance(cell, Real):
        return dates
    for form, year in _PACKED_FORMS:
        if _could_be_packed(np.array([cell]), year):
            return dates.strftime(form).astype(int)
    return 10 * dates.year + dates.quarter


def _read_times(cells: pd.Series) -> _Times:
    label = cells.name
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
    """For numbers such as 202401, 20240131 or the quarter 20241, if all are of that form."""
    years, quarters = np.divmod(numbers, 10)
    if _could_be_packed(numbers, 10) and np.isin(quarters, [1, 2, 3, 4]).all():
        numbers = 100 * years + 3 * quarters - 2
    for form, year in _PACKED_FORMS:
        if not _could_be_packed(numbers, year):
            continue
        digits = numbers.astype(np.int64).astype(str)
        dates = pd.to_datetime(digits, format=form, errors="coerce")
        if not dates.hasnans:
            return dates.to_numpy("datetime64[s]").astype(float)
    return None


def _could_be_packed(numbers: np.ndarray, year: int) -> bool:
    """Whether all are whole and begin with a likely year, if a year counts for so much."""
    return bool(((numbers % 1 == 0) & (numbers > 1700 * year) & (numbers < 2200 * year)).all())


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


def _choose_calendar(seconds: np.ndarray, gaps: np.ndarray) -> tuple[str, str]:
    """`Timeline.calendar` and `Timeline.week`, for times on the local clock."""
    days = (seconds // _DAY).astype("datetime64[D]")
    day_of_month = (days - days.astype("datetime64[M]")).astype(int)
    within_a_week = np.ptp(np.quantile(day_of_month, [0.05, 0.95])) < 8
    if gaps.min() > 24 * _DAY and within_a_week:
        return "months", _MONDAY_TO_FRIDAY
    if gaps.min() < _DAY / 2 or np.median(gaps) > 6 * _DAY:
        return "plain", _MONDAY_TO_FRIDAY
    is_worked = np.isin(range(7), pd.DatetimeIndex(days).day_of_week)
    if np.ptp(seconds) >= _MIN_WEEKS * 7 * _DAY and not is_worked.all():
        return "workdays", "".join(map(str, is_worked.astype(int)))
    daily = np.quantile(gaps, 0.1) < 1.5 * _DAY
    return "workdays" if daily and np.is_busday(days).all() else "plain", _MONDAY_TO_FRIDAY
