"""Dates and durations as seconds, and from text in the form of ISO 8601."""

import contextlib
import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

CLOCK = r"([T ]\d\d?:\d\d.*)?"
"""The time of day that may follow a date."""
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d)?" + CLOCK)
"""A month or a day, such as 2020-06 or 2020-06-30."""
_ISO_DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?|-?\d+ days")
"""A duration as pandas and Python write it, such as "3 days 01:00:00"."""


def in_seconds(times: np.ndarray, unit: str) -> np.ndarray:
    """Dates as seconds since 1970 (UTC), or durations as seconds."""
    if unit == "duration":
        return np.asarray(pd.to_timedelta(times) / pd.Timedelta(seconds=1).as_unit("s"))
    if times.dtype == object:
        times = _as_instants(times)
    return np.asarray((times - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def zone_of(cells: pd.Series) -> str | None:
    """A name for the zone of some times, which pandas reads back; None if they have none.

    A zone without such a name, and text with offsets, get the offset of the last cell.
    """
    present = cells.dropna()
    last = present.iloc[-1] if len(present) else None
    if isinstance(last, str) and _ISO_DATE.fullmatch(last):
        with contextlib.suppress(ValueError):
            last = pd.Timestamp(last)
    if not isinstance(last, datetime.datetime) or last.tzinfo is None:
        return None
    with contextlib.suppress(KeyError, ValueError, OSError):
        pd.Timestamp(0, tz=str(last.tzinfo))
        return str(last.tzinfo)
    return str(datetime.timezone(last.utcoffset() or datetime.timedelta()))


def parse_dates(written: list[str], form: str) -> np.ndarray:
    """The instants in UTC. It raises ValueError if some text does not have this form."""
    parsed = pd.to_datetime(written, format=form, utc=True, errors="coerce")
    dates: np.ndarray = parsed.tz_localize(None).to_numpy().astype("M8[us]")
    # pandas 2 also fails on every date before 1677, so Python has the last word.
    for failed in np.flatnonzero(np.isnat(dates)):
        dates[failed] = _as_instant(_parse_date(written[failed], form))
    return dates


def as_times(values: list[Any]) -> list[Any]:
    """Dates or durations in the standard's own form, as what they stand for. None is missing.

    If some value is neither, the list itself is returned.
    """
    written = [value for value in values if value is not None]
    parsed = None
    with contextlib.suppress(ValueError):
        if _all_match(_ISO_DATE, written):
            parsed = parse_dates(written, "ISO8601").tolist()
        elif _all_match(_ISO_DURATION, written):
            parsed = pd.to_timedelta(written).tolist()
    if parsed is None:
        return values
    times = iter(parsed)
    return [None if value is None else next(times) for value in values]


def _all_match(pattern: re.Pattern[str], values: list[Any]) -> bool:
    return all(isinstance(value, str) and pattern.fullmatch(value) for value in values)


def _parse_date(text: str, form: str) -> datetime.datetime:
    if form != "ISO8601":
        return datetime.datetime.strptime(text, form)
    lacks_day = len(text) == len("2000-01")
    return datetime.datetime.fromisoformat(f"{text}-01" if lacks_day else text)


def _as_instants(objects: np.ndarray) -> np.ndarray:
    """Python's and pandas' dates as NumPy's, in UTC."""
    index = pd.Index(objects)
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_convert(None).to_numpy() if index.tz else index.to_numpy()
    # They are converted one by one, since pandas 2 would not hold those before 1677.
    return np.array(list(map(_as_instant, objects)), "M8[us]")


def _as_instant(time: Any) -> np.datetime64:
    if isinstance(time, pd.Period):
        return np.datetime64(time.asfreq("us", "start").ordinal, "us")
    return pd.Timestamp(time).asm8
