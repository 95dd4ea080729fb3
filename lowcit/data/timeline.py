"""`Timeline`: each row's unit and step, by the columns that the user named."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from lowcit.data.columns import as_times, in_seconds, read_column
from lowcit.data.dates import settle_form

_DAY = 86_400
_JITTER, _MAX_OFF_STEP, _MIN_NEIGHBOURS = 0.3, 0.05, 0.2
"""Times are regular if nearly every gap is within this of whole steps, and some are one step."""


@dataclass(frozen=True)
class Timeline:
    """It holds no row, so a result can keep it, and give other rows their lags."""

    time: Hashable = None
    groups: Hashable = None
    calendar: str = "plain"
    """What the times count: "months", "workdays", or their own unit."""
    step: float = 1.0
    lags: Mapping[str, tuple[Hashable, int]] = field(default_factory=dict)
    """The name of each lagged column in use, with its column and its lag."""

    @classmethod
    def of(cls, frame: pd.DataFrame, time: Hashable, groups: Hashable) -> "Timeline":
        timeline = cls(time, groups)
        if time is None:
            return timeline
        units, (times, dated) = timeline.units(frame), _read_times(frame, time)
        gaps = _gaps(units, times)[1]
        if dated and (gaps > 0).any():
            calendar = _choose_calendar(times, gaps[gaps > 0])
            timeline = replace(timeline, calendar=calendar)
            gaps = _gaps(units, _count(times, calendar))[1]
        if not len(gaps := gaps[gaps > 0]):
            return timeline
        short = np.quantile(gaps, 0.1, method="lower")
        step = float(np.median(gaps[gaps < 1.75 * short]))
        steps = gaps / step
        off_step = (abs(steps - steps.round()) > _JITTER) | (steps.round() == 0)
        if off_step.mean() > _MAX_OFF_STEP or (steps.round() == 1).mean() < _MIN_NEIGHBOURS:
            raise ValueError(
                f"The times in {time!r} are irregular, so a lag has no one length. Put the rows on "
                "regular steps (see DataFrame.resample), or number them in a column for time=."
            )
        return replace(timeline, step=step)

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
        """Each row's time, in whole steps from the first."""
        units, times = self.units(frame), _count(_read_times(frame, self.time)[0], self.calendar)
        order, gaps = _gaps(units, times)
        whole = np.rint(gaps / self.step)
        if (twice := whole == 0).any():
            remedy = "" if self.groups is None else " within one unit of groups="
            raise ValueError(
                f"{self.time!r} has two rows for one time{remedy}, such as "
                f"{frame[self.time].iloc[order[twice.argmax()]]}. If they belong to different "
                "people or places, name that column as groups=; else merge them."
            )
        # Gaps are rounded one by one, so that jitter does not add up.
        first, counted = np.isnan(whole), np.nan_to_num(whole).cumsum()
        starts = np.rint((times[order] - times.min(initial=np.inf)) / self.step) - counted
        steps = np.empty(len(frame), np.int64)
        steps[order] = counted + starts[first][first.cumsum() - 1]
        return steps

    def with_lags(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The table with a column for each lag in use, missing where the earlier row is."""
        lags = {name: found for name, found in self.lags.items() if found[0] in frame.columns}
        if not lags:
            return frame
        past = Past(self.units(frame), self.steps(frame))
        lagged = {}
        for name, (column, lag) in lags.items():
            rows = past.rows(lag)
            lagged[name] = frame[column].iloc[rows].set_axis(frame.index).where(rows >= 0)
        return pd.concat([frame, pd.DataFrame(lagged, index=frame.index)], axis=1)


class Past:
    """Finds the earlier rows of each row's unit."""

    def __init__(self, units: np.ndarray, steps: np.ndarray) -> None:
        self._keys, self._steps = units * (int(steps.max(initial=0)) + 1) + steps, steps
        self._order = self._keys.argsort()
        self._sorted = self._keys[self._order]
        starts = np.append(True, np.diff(units[self._order]) > 0)[: len(units)]
        self.age = np.empty_like(steps)
        """The steps since the first row of the unit."""
        self.age[self._order] = steps[self._order] - steps[self._order][starts][starts.cumsum() - 1]

    def rows(self, lag: int) -> np.ndarray:
        """The row so many steps before each, or -1."""
        at, rows = self._sorted.searchsorted(self._sorted - lag), np.empty_like(self._order)
        rows[self._order] = np.where(self._sorted[at] == self._sorted - lag, self._order[at], -1)
        return np.where(self._steps >= lag, rows, -1)


def surprises_in(values: np.ndarray, before: np.ndarray) -> np.ndarray:
    """[column, row]: each value less its regression on the row `before` it; 0 if that is -1."""
    earlier = values[:, before] * (before >= 0)
    memory = (values * earlier).sum(axis=1) / np.maximum((earlier**2).sum(axis=1), 1e-12)
    return (values - memory[:, None] * earlier) * (before >= 0)


def name_lag(column: Hashable, lag: int) -> str:
    return f"{column}[t-{lag}]"


def _cells(frame: pd.DataFrame, label: Hashable, option: str) -> pd.Series:
    if label not in frame.columns:
        raise ValueError(f"data lacks the column {label!r}, which was named as {option}=.")
    return frame[label]


def _read_times(frame: pd.DataFrame, label: Hashable) -> tuple[np.ndarray, bool]:
    """Each row's time as a number, and whether those are the seconds of dates."""
    cells = _cells(frame, label, "time")
    if isinstance(cells.dtype, pd.DatetimeTZDtype) and (cells == cells.dt.normalize()).all():
        cells = cells.dt.tz_localize(None)  # or summer time would move some days
    column = read_column(label, cells)
    if (column.codes < 0).any():
        raise ValueError(
            f"{(column.codes < 0).sum():,} rows have no time in {label!r}, which was named as "
            "time=. Drop them, or fill it in."
        )
    if column.ordered and column.numbers is None:
        return cells.cat.codes.to_numpy(float), False
    if column.numbers is None:
        written = column.states.tolist()
        if form := settle_form(written):
            written = form.rewrite(written)
        column = replace(column, states=np.fromiter(as_times(written), object))
    if column.numbers is None:
        try:
            periods = pd.PeriodIndex([pd.Period(text) for text in column.states if "Q" in text])
            return in_seconds(np.asarray(periods), "date")[column.codes], True
        except (TypeError, ValueError, IndexError):
            raise ValueError(
                f"The order of {label!r}, which was named as time=, cannot be told from values "
                f"such as {column.states[0]!r}. Convert it with pandas.to_datetime, or to numbers."
            ) from None
    if column.unit != "date" and (dates := _packed_dates(column.numbers)) is not None:
        return dates[column.codes], True
    return column.values(), column.unit == "date"


def _packed_dates(numbers: np.ndarray) -> np.ndarray | None:
    """The seconds of numbers such as 202401 or 20240131, if all are dates of that form."""
    for form, scale in (("%Y%m", 100), ("%Y%m%d", 10_000)):
        if ((numbers % 1 == 0) & (numbers > 1700 * scale) & (numbers < 2200 * scale)).all():
            dates = pd.to_datetime(
                numbers.astype(np.int64).astype(str), format=form, errors="coerce"
            )
            if not dates.hasnans:
                return dates.to_numpy("datetime64[s]").astype(float)
    return None


def _gaps(units: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of unit and time, and the gap before each; NaN for a unit's first."""
    order = np.lexsort([times, units])
    first = np.diff(units[order], prepend=-1) != 0
    return order, np.where(first, np.nan, np.diff(times[order], prepend=np.nan))


def _choose_calendar(seconds: np.ndarray, gaps: np.ndarray) -> str:
    days = (seconds // _DAY).astype("datetime64[D]")
    day_of_month = (days - days.astype("datetime64[M]")).astype(int)
    if gaps.min() > 24 * _DAY and np.ptp(np.quantile(day_of_month, [0.05, 0.95])) < 8:
        return "months"
    daily = gaps.min() >= _DAY / 2 and np.quantile(gaps, 0.1) < 1.5 * _DAY
    return "workdays" if daily and np.is_busday(days).all() else "plain"


def _count(times: np.ndarray, calendar: str) -> np.ndarray:
    if calendar == "plain":
        return times
    days = (times // _DAY).astype("datetime64[D]")
    if calendar == "months":
        return days.astype("datetime64[M]").astype(float)
    return np.busday_count(np.datetime64("1970-01-01"), days).astype(float)
