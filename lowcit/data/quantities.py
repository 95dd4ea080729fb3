"""Numbers that are written with a unit or with thousands, or held as categories."""

import math
import re
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from lowcit.data.columns import FEW_VALUES, Column, as_number
from lowcit.data.dates import WRITTEN_DATE
from lowcit.data.made_up import looks_made_up
from lowcit.data.rule import CellRule
from lowcit.support.switches import Switch
from lowcit.support.warnings import listed

LABELLED_NUMBERS = Switch(
    "labelled numbers", "An unordered categorical of many numbers is read as numbers."
)
QUANTITIES = Switch("quantities", "Text such as '75 kg' or '$1,234.50' is read as numbers.")

_QUANTITY = re.compile(
    r"(?P<open>\()?(?P<sign>[-+\u2212]?)"
    r"(?P<currency>[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|Rs\.?)?\s?"
    r"(?P<late_sign>[-\u2212]?)"
    r"(?P<whole>[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?:[\s'\u2019]\d{3})+)|\d+|(?=\.\d))"
    r"(?P<fraction>\.\d+)?(?P<exponent>[eE][-+]?\d+)?"
    r"(?P<space>\s*)(?P<unit>(?!(?:st|nd|rd|th)\b)(?:[^\W\d_]|[%‰°$€£¥₹₽]|/[^\W\d]).{0,19}?)?"
    r"(?(open)\))"
)
"""A number with a sign, a currency, thousands or a unit. Accountants bracket a negative one."""
_CLOCK = re.compile(r"\d:\d\d")
"""Hours and minutes, which are no part of a unit in "3 days 01:00:00"."""
_DOTTED = re.compile(r"[1-9]\d{0,2}\.\d{3}")
"""A number whose dot may mark thousands."""
_SYMBOL = re.compile(r"(?![ap]m$)([^A-Z].*|[A-Z][A-Za-z]?)?")
"""What may be a unit: no "am" or "pm", and no longer word with a capital."""
_YEAR = re.compile(r"(1[89]|20)\d\d ?[A-Za-z]{3}|\d{4} ?[QHW]")
"""A year with its season, quarter, half or week, which is no unit."""
_USUAL_UNITS = {
    "lbs": "lb",
    "yrs": "yr",
    "hrs": "hr",
    "kgs": "kg",
    "kg": "kg",
    "cm": "cm",
    "day": "day",
}
"""Units of up to three letters that are the same in the plural or in capitals."""
MAX_MARKERS = 10
"""A survey has several words for why a measurement is missing, but hardly more than these."""
_MAX_MIXED_UNITS = 4
"""More endings than these are parts of names, as in an address."""
_REMEDY = (
    "Convert it (see decimal=, thousands= and na_values= of pandas.read_csv), or name it in "
    "literal= if these are labels."
)


@dataclass(frozen=True)
class LabelledNumbers(CellRule):
    """The categories are no labels."""

    keeps_categories: ClassVar[bool] = False


@dataclass(frozen=True)
class Unit(CellRule):
    """Each cell is a number of this unit, which is empty if there are only thousands."""

    unit: str

    def rewrite(self, values: list[Any]) -> list[Any]:
        return list(map(self._read, values))

    def _read(self, value: Any) -> Any:
        match = _match(value)
        return _number(match) if match and _unit(match) in ("", self.unit) else value


def find_text_among_numbers(states: Iterable[Any]) -> list[Any] | None:
    """The few states that are no numbers, if all the others are numbers of one unit."""
    text = []
    units = set()
    for state in states:
        if as_number(state) is not None:
            continue
        match = _match(state)
        if match is None:
            text.append(state)
        elif _unit(match):
            units.add(_unit(match))
        if len(text) > MAX_MARKERS or len(units) > 1:
            return None
    return text


def find_labelled_numbers(column: Column) -> LabelledNumbers | None:
    """Whether a categorical holds a measurement, as `pandas.read_spss` makes it do."""
    if not column.categorical or column.ordered:
        return None
    text = find_text_among_numbers(column.states)
    many_numbers = text is not None and len(column.states) - len(text) > FEW_VALUES
    if many_numbers and LABELLED_NUMBERS.is_on():
        return LabelledNumbers(f"{len(column.states):,} categories")
    return None


def find_unit(column: Column) -> Unit | None:
    """The one unit of a column of quantities. Those that cannot be read safely are refused."""
    # Two values are learned alike as labels and as numbers, so they keep their names.
    if column.categorical or len(column.states) < 3 or column.numbers is not None:
        return None
    matches = []
    for state in column.states:
        match = _match(str(state))
        if match is None or WRITTEN_DATE.fullmatch(match.string):
            return None
        matches.append(match)
    examples = {_unit(match): match for match in matches}
    units = list(dict.fromkeys(map(_unit, filter(_shows_unit, matches))))
    if len(units) > 1:
        if _are_measurements(matches, units):
            raise ValueError(
                f"Column {column.label!r} looks like measurements, but not in one unit: it holds "
                f"{listed(examples[unit].string for unit in units)}. {_REMEDY}"
            )
        return None
    with_commas = [match for match in matches if "," in match["whole"]]
    if with_commas and not any(map(_proves_thousands, matches)):
        raise ValueError(
            f"Column {column.label!r} holds {with_commas[0].string!r}, whose comma may mark "
            f"decimals or thousands. {_REMEDY}"
        )
    if dotted := _dotted_thousands(matches):
        raise ValueError(
            f"Column {column.label!r} holds {dotted!r}, whose dot may mark thousands. {_REMEDY}"
        )
    if not QUANTITIES.is_on():
        return None
    unit = units[0] if units else ""
    example = with_commas[0] if with_commas else examples[unit]
    return Unit(f"{example.string!r} as {_number(example):.15g}", unit)


def as_amount(value: Any) -> float:
    """The finite number that a cell holds or spells, in whatever unit; 0 if there is none."""
    match = _match(value)
    number = as_number(value) if match is None else _number(match)
    return number if number is not None and math.isfinite(number) else 0.0


def _match(value: Any) -> re.Match[str] | None:
    if not isinstance(value, str) or _CLOCK.search(value):
        return None
    return _QUANTITY.fullmatch(value)


def _unit(match: re.Match[str]) -> str:
    """A word is the same unit in the plural and in capitals; a symbol such as ms or mW is not."""
    unit = match["unit"] or ""
    if unit.isalpha() and len(unit) > 3:
        unit = unit.casefold().removesuffix("s")
    return (match["currency"] or "") + _USUAL_UNITS.get(unit.casefold(), unit)


def _number(match: re.Match[str]) -> float:
    digits = re.sub(r"\D", "", match["whole"]) + (match["fraction"] or "")
    size = float(digits + (match["exponent"] or ""))
    negative = match["open"] or match["late_sign"] or match["sign"] in ("-", "\u2212")
    return -size if negative else size


def _shows_unit(match: re.Match[str]) -> bool:
    """Whether a cell has the column's unit, if that is none. A zero or a gap's code needs none."""
    if _unit(match):
        return True
    number = _number(match)
    return number != 0 and not looks_made_up(number)


def _are_measurements(matches: list[re.Match[str]], units: list[str]) -> bool:
    """Whether several endings are units, and not parts of labels such as "12A" or "3 pm"."""
    for match in matches:
        if not _SYMBOL.fullmatch(match["unit"] or "") or _YEAR.match(match.string):
            return False
    if all(len(unit) == 1 and unit.isalpha() for unit in units if unit):
        return False
    bare_numbers = sum(1 for match in matches if not _unit(match) and _shows_unit(match))
    return len(matches) > max(FEW_VALUES, 2 * bare_numbers) and len(units) <= _MAX_MIXED_UNITS


def _dotted_thousands(matches: list[re.Match[str]]) -> str | None:
    """A cell such as "1.200", if only such have a dot, and most of the others are larger."""
    dotted = [match for match in matches if match["fraction"]]
    plain = [abs(_number(match)) for match in matches if not match["fraction"]]
    if not (dotted and plain) or max(plain) >= 1000:
        return None
    if not all(_DOTTED.fullmatch(match["whole"] + match["fraction"]) for match in dotted):
        return None
    usual_dotted = statistics.median(abs(_number(match)) for match in dotted)
    return dotted[0].string if statistics.median(plain) > 10 * usual_dotted else None


def _proves_thousands(match: re.Match[str]) -> bool:
    """Whether this cell would be written otherwise if the column's commas marked decimals."""
    commas = match["whole"].count(",")
    if commas > 1 or match["fraction"]:
        return True
    number = _number(match)
    is_code = number < 0 and looks_made_up(number)
    return not commas and abs(number) < 1000 and not is_code
