"""Dates as a file holds them."""

import contextlib
import re
import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd
from pandas.tseries.api import guess_datetime_format

_TIME = r"([T ]\d\d?:\d\d.*)?"
_ISO = re.compile(r"\d{4}-\d\d(-\d\d)?" + _TIME)
WRITTEN_DATE = re.compile(
    r"(\d{1,4}([/. -])(\d\d?|[A-Za-z]{3,9})\2\d{2,4}|[A-Za-z, ]{4,22}\d\d?,? \d{4})" + _TIME
)


def read_dates(cells: Sequence[Any]) -> pd.DatetimeIndex | None:
    """The dates that these cells spell, if they can be read in just one way. None is missing."""
    written = [cell for cell in cells if cell is not None]
    if not written or not all(isinstance(cell, str) for cell in written):
        return None
    forms: set[str | None] = set()
    if all(map(_ISO.fullmatch, written)):
        forms = {"ISO8601"}
    elif all(map(WRITTEN_DATE.fullmatch, written)):
        example = max(written, key=len)  # "May" does not show whether names are shortened
        with warnings.catch_warnings(action="ignore"):  # pandas warns where only one order fits
            forms = {guess_datetime_format(example, dayfirst=first) for first in (False, True)}
    readings = []
    for form in forms - {None}:
        with contextlib.suppress(ValueError):
            readings.append(pd.to_datetime(list(cells), format=form, utc=True))
    return readings[0] if readings and readings[0].equals(readings[-1]) else None
