"""Dates in a local form, and months as a spreadsheet writes them."""

import contextlib
import re
import warnings
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from pandas.tseries.api import guess_datetime_format

from lowcit.data.columns import FEW_VALUES, Column
from lowcit.data.rule import CellRule
from lowcit.data.times import CLOCK, parse_dates
from lowcit.support.switches import Switch

LOCAL_DATES = Switch(
    "local dates", "Many dates such as '30/06/2020' are read as times, if just one form fits."
)
WRITTEN_MONTHS = Switch("written months", "Text such as 'Jun-20' is read as the first of a month.")

WRITTEN_DATE = re.compile(
    r"(\d{1,4}([/. -])(\d\d?|[A-Za-z]{3,9})\2\d{2,4}|[A-Za-z, ]{4,22}\d\d?,? \d{4})" + CLOCK
)
"""A day in any order and form, such as "30.06.2020" or "June 30, 2020"."""
_NAME = r"(?P<month>(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(?i:[a-z]{0,6})\.?"
"""What begins like the name of a month."""
_MONTH_FORMS = [
    re.compile(form)
    for form in (
        _NAME + r",?[-/ ]?(?P<year>\d{4}|'?\d\d)",
        r"(?P<year>\d{4}|\d\d?)[-/ ]" + _NAME,
        r"(?P<month>0?[1-9]|1[0-2])[-/](?P<year>(1[6-9]|2[01])\d\d)",
        r"(?P<year>(1[6-9]|2[01])\d\d)[/Mm](?P<month>0?[1-9]|1[0-2])",
    )
]
"""The forms "Jun-20", "20-Jun", "06/2020" and "2020M06"."""
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
"""These are in English on every machine, which those of `calendar` are not."""
_NUMBER_OF_MONTH = {name[:3]: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
"""From 1 to 12, by the first three letters."""
_DAYS_IN_MONTH = np.array([31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
"""The most days that each month can have."""


@dataclass(frozen=True)
class Days(CellRule):
    """Dates in this form of `strptime`."""

    form: str

    def rewrite(self, values: list[Any]) -> list[Any]:
        written = list(filter(_is_written_day, values))
        with contextlib.suppress(ValueError):
            dates = dict(zip(written, parse_dates(written, self.form).tolist(), strict=True))
            return [dates.get(value, value) for value in values]
        return values


@dataclass(frozen=True)
class Months(CellRule):
    """Each cell is the first day of a month."""

    latest: int
    """The last year that two digits can stand for."""

    def rewrite(self, values: list[Any]) -> list[Any]:
        return list(map(self._read, values))

    def _read(self, value: Any) -> Any:
        written = _parse_month(value)
        if written is None:
            return value
        year = written.year
        if year < 100:
            year = self.latest - (self.latest - year) % 100
        return datetime(year, written.month, 1)


class _WrittenMonth(NamedTuple):
    year: int
    """As it is written, so perhaps without its century."""
    month: int


def find_days(column: Column) -> Days | None:
    """The form of many dates, if they can be read in just one way."""
    if column.categorical or len(column.states) <= FEW_VALUES:
        return None
    days = settle_form(column.states.tolist())
    return days if days and LOCAL_DATES.is_on() else None


def settle_form(written: list[Any]) -> Days | None:
    """The form that fits all these dates, unless another fits too and gives other days."""
    if not all(map(_is_written_day, written)):
        return None
    # The longest is the example, since "May" does not show whether names are shortened.
    # Its year gives way to a leap year that pandas can hold.
    example = re.sub(r"\d{4}", "2000", max(written, key=len), count=1)
    with warnings.catch_warnings(action="ignore"):  # pandas warns where only one order fits
        forms = {guess_datetime_format(example, dayfirst=first) for first in (False, True)}
    form_of_reading = {}
    for form in sorted(forms - {None}):
        with contextlib.suppress(ValueError):
            form_of_reading[parse_dates(written, form).tobytes()] = form
    if len(form_of_reading) != 1:
        return None
    (form,) = form_of_reading.values()
    return Days(repr(written[0]), form)


def find_months(column: Column) -> Months | None:
    """The rule for a column of months, unless its years may be days."""
    written = _parse_months(column)
    if written is None:
        return None
    years, months = np.array(written).T
    if _may_be_days(years, months) or not WRITTEN_MONTHS.is_on():
        return None
    latest = _latest_year(years)
    example = column.states[0]
    (date,) = Months("", latest).rewrite([example])
    return Months(f"{example!r} as {date:%B %Y}", latest)


def _may_be_days(years: np.ndarray, months: np.ndarray) -> bool:
    """Whether the 20 of "Jun-20", and each number like it, may be a day of its month."""
    month_lengths = _DAYS_IN_MONTH[months - 1]
    if not ((years > 0) & (years <= month_lengths)).all():
        return False
    # Years run on without a hole, and leave a shorter span to fill than as days they would.
    distinct = len(np.unique(years))
    unbroken = np.ptp(years) + 1 == distinct
    fill_a_month = distinct >= _DAYS_IN_MONTH.min() - 1
    days_before_month = _DAYS_IN_MONTH.cumsum()[months - 1] - month_lengths
    shorter_as_years = np.ptp(12 * years + months) < np.ptp(days_before_month + years)
    return fill_a_month or not (unbroken and shorter_as_years)


def _latest_year(years: np.ndarray) -> int:
    """The century turns in the middle of the widest stretch of years that the column lacks."""
    two_digits = np.unique(years % 100)
    holes = np.diff(two_digits, append=two_digits[0] + 100)
    last_seen = int(two_digits[holes.argmax()])
    century = 2000 if last_seen < 50 else 1900
    return century + last_seen + int(holes.max()) // 2


def find_unsettled_months(column: Column) -> CellRule | None:
    """A remark on a few months that stay text. Many are set aside, with a warning of their own."""
    unsettled = len(column.states) <= FEW_VALUES and _parse_months(column) is not None
    return CellRule(repr(column.states[0])) if unsettled else None


def is_written_date(value: Any) -> bool:
    """Whether a cell looks like a day or a month, in any form."""
    return bool(WRITTEN_DATE.fullmatch(str(value)) or _parse_month(value))


def _is_written_day(value: Any) -> bool:
    return isinstance(value, str) and bool(WRITTEN_DATE.fullmatch(value))


def _parse_months(column: Column) -> list[_WrittenMonth] | None:
    """The states as months, if there are three or more and each is one."""
    if column.categorical or len(column.states) < 3:
        return None
    months = []
    for state in column.states:
        month = _parse_month(state)
        if month is None:
            return None
        months.append(month)
    return months


def _parse_month(value: Any) -> _WrittenMonth | None:
    if not isinstance(value, str):
        return None
    for form in _MONTH_FORMS:
        match = form.fullmatch(value)
        if match is None:
            continue
        year = int(match["year"].lstrip("'"))
        month = match["month"].lower()
        if month.isdigit():
            return _WrittenMonth(year, int(month))
        letters = re.sub(r"[^a-z]", "", value.lower())
        if any(name.startswith(letters) for name in _MONTH_NAMES.split()):  # "Market 20" is none
            return _WrittenMonth(year, _NUMBER_OF_MONTH[month])
    return None
