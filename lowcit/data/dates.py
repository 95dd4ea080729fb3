"""Dates in a local form, and months as a spreadsheet writes them."""

import contextlib
import re
import warnings
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from pandas.tseries.api import guess_datetime_format

from lowcit.data.columns import CLOCK, FEW_VALUES, Column, parse_dates
from lowcit.data.rule import Rule

WRITTEN_DATE = re.compile(
    r"(\d{1,4}([/. -])(\d\d?|[A-Za-z]{3,9})\2\d{2,4}|[A-Za-z, ]{4,22}\d\d?,? \d{4})" + CLOCK
)
_NAME = r"(?P<month>(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(?i:[a-z]{0,6})\.?"
_MONTH_FORMS = [
    re.compile(form)
    for form in (
        _NAME + r",?[-/ ]?(?P<year>\d{4}|'?\d\d)",
        r"(?P<year>\d{4}|\d\d?)[-/ ]" + _NAME,
        r"(?P<month>0?[1-9]|1[0-2])[-/](?P<year>(1[6-9]|2[01])\d\d)",
        r"(?P<year>(1[6-9]|2[01])\d\d)[/Mm](?P<month>0?[1-9]|1[0-2])",
    )
]
_MONTHS = "january february march april may june july august september october november december"
_NUMBER_OF = {name[:3]: number for number, name in enumerate(_MONTHS.split(), 1)}
_DAYS_IN = np.array([31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


@dataclass(frozen=True)
class Days(Rule):
    """Dates in this form of `strptime`."""

    form: str

    def rewrite(self, values: list[Any]) -> list[Any]:
        written = [v for v in values if isinstance(v, str) and WRITTEN_DATE.fullmatch(v)]
        with contextlib.suppress(ValueError):
            dates = dict(zip(written, parse_dates(written, self.form).tolist(), strict=True))
            return [dates.get(value, value) for value in values]
        return values


@dataclass(frozen=True)
class Months(Rule):
    """Each cell is the first day of a month."""

    latest: int
    """The last year that two digits can stand for."""

    def rewrite(self, values: list[Any]) -> list[Any]:
        return [
            datetime(self._in_full(found[0]), found[1], 1) if (found := _month(value)) else value
            for value in values
        ]

    def _in_full(self, year: int) -> int:
        return year if year > 99 else self.latest - (self.latest - year) % 100


def find_days(column: Column) -> Rule | None:
    """The form of many dates, if they can be read in just one way."""
    if column.categorical or len(column.states) <= FEW_VALUES:
        return None
    return settle_form(column.states.tolist())


def settle_form(written: list[Any]) -> Days | None:
    if not all(isinstance(cell, str) and WRITTEN_DATE.fullmatch(cell) for cell in written):
        return None
    # "May" does not show whether names are shortened. A leap year that pandas holds stands in.
    example = re.sub(r"\d{4}", "2000", max(written, key=len), count=1)
    with warnings.catch_warnings(action="ignore"):  # pandas warns where only one order fits
        forms = {guess_datetime_format(example, dayfirst=first) for first in (False, True)}
    readings = {}
    for form in sorted(forms - {None}):
        with contextlib.suppress(ValueError):
            readings[parse_dates(written, form).tobytes()] = form
    return Days(repr(written[0]), *readings.values()) if len(readings) == 1 else None


def find_months(column: Column) -> Rule | None:
    if (found := _years_and_months(column)) is None:
        return None
    years, months = found
    distinct = np.unique(years)
    if ((years > 0) & (years <= _DAYS_IN[months - 1])).all():
        # Years run on without a hole, and leave a shorter span to fill than as days they would.
        as_days = np.ptp(_DAYS_IN.cumsum()[months - 1] - _DAYS_IN[months - 1] + years)
        run = np.ptp(years) + 1 == len(distinct) < _DAYS_IN.min() - 1
        if not (run and np.ptp(12 * years + months) < as_days):
            return None
    # The century turns in the widest stretch of years that the column lacks.
    ends = np.unique(distinct % 100)
    holes = np.diff(ends, append=ends[0] + 100)
    last = int(ends[holes.argmax()])
    latest = last + (2000 if last < 50 else 1900) + int(holes.max()) // 2
    first = Months("", latest).rewrite([column.states[0]])[0]
    return Months(f"{column.states[0]!r} as {first:%B %Y}", latest)


def find_unsettled_months(column: Column) -> Rule | None:
    """Few of them are learned as states. Many are set aside, with a warning of their own."""
    unsettled = len(column.states) <= FEW_VALUES and _years_and_months(column) is not None
    return Rule(repr(column.states[0])) if unsettled else None


def is_written_date(value: Any) -> bool:
    return bool(WRITTEN_DATE.fullmatch(str(value)) or _month(value))


def _years_and_months(column: Column) -> tuple[np.ndarray, np.ndarray] | None:
    if column.categorical or len(column.states) < 3 or not all(map(_month, column.states)):
        return None
    years, months = np.array(list(map(_month, column.states))).T
    return years, months


def _month(value: Any) -> tuple[int, int] | None:
    """The year as it is written, and the month."""
    for form in _MONTH_FORMS if isinstance(value, str) else ():
        if match := form.fullmatch(value):
            month, name = match["month"].lower(), re.sub(r"[^a-z]", "", value.lower())
            if month.isdigit() or any(full.startswith(name) for full in _MONTHS.split()):
                return int(match["year"].lstrip("'")), _NUMBER_OF.get(month) or int(month)
    return None
