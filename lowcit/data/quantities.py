"""Numbers that are written with a unit or with thousands, or held as categories."""

import re
import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar

from lowcit.data.columns import FEW_VALUES, Column, as_number
from lowcit.data.dates import WRITTEN_DATE
from lowcit.data.gaps import looks_made_up
from lowcit.data.rule import Rule
from lowcit.support.warnings import listed

_QUANTITY = re.compile(
    r"(?P<open>\()?(?P<sign>[-+\u2212]?)"
    r"(?P<currency>[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|Rs\.?)?\s?"
    r"(?P<late_sign>[-\u2212]?)"
    r"(?P<whole>[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?:[\s'\u2019]\d{3})+)|\d+|(?=\.\d))"
    r"(?P<fraction>\.\d+)?(?P<exponent>[eE][-+]?\d+)?"
    r"(?P<space>\s*)(?P<unit>(?!(?:st|nd|rd|th)\b)(?:[^\W\d_]|[%‰°$€£¥₹₽]|/[^\W\d]).{0,19}?)?"
    r"(?(open)\))"
)
_DOTTED = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_SYMBOL = re.compile(r"(?![ap]m$)([^A-Z].*|[A-Z][A-Za-z]?)?")
_YEAR = re.compile(r"(1[89]|20)\d\d ?[A-Za-z]{3}|\d{4} ?[QHW]")
MAX_MARKERS = 10
"""A survey has several words for why a measurement is missing, but hardly more than these."""
_MAX_MIXED_UNITS = 4
"""More endings than these are parts of names, as in an address."""
_REMEDY = (
    "Convert it (see decimal=, thousands= and na_values= of pandas.read_csv), or name it in "
    "literal= if these are labels."
)


@dataclass(frozen=True)
class LabelledNumbers(Rule):
    """The categories are no labels."""

    keeps_categories: ClassVar[bool] = False


@dataclass(frozen=True)
class Unit(Rule):
    """Each cell is a number of this unit, which is empty if there are only thousands."""

    unit: str

    def rewrite(self, values: list[Any]) -> list[Any]:
        matches = zip(values, map(_match, values), strict=True)
        return [_number(m) if m and _unit(m) in ("", self.unit) else v for v, m in matches]


def find_text_among_numbers(states: Any, most: int) -> list[Any] | None:
    """The few states that are no numbers, if all the others are numbers of one unit."""
    text, units = [], set()
    for state in states:
        if as_number(state) is None:
            if match := _match(state):
                units.add(_unit(match))
            else:
                text.append(state)
            if len(text) > most or len(units - {""}) > 1:
                return None
    return text


def find_labelled_numbers(column: Column) -> Rule | None:
    if not column.categorical or column.ordered:
        return None
    text = find_text_among_numbers(column.states, MAX_MARKERS)
    if text is None or len(column.states) - len(text) <= FEW_VALUES:
        return None
    return LabelledNumbers(f"{len(column.states):,} categories")


def find_unit(column: Column) -> Rule | None:
    """Two values are learned alike as labels and as numbers, so they keep their names."""
    states = column.states
    if column.categorical or len(states) < 3 or column.numbers is not None:
        return None
    matches = []
    for state in states:
        if not (match := _match(str(state))) or WRITTEN_DATE.fullmatch(match.string):
            return None
        matches.append(match)
    examples = {_unit(match): match.string for match in matches}
    # A zero needs no unit, and a code for a gap has none.
    units = Counter(
        _unit(m) for m in matches if _unit(m) or (_number(m) and not looks_made_up(_number(m)))
    )
    if len(units) > 1:
        # Other endings are parts of labels, as in "12A", "3 pm" or "1990 fall".
        symbols = all(_SYMBOL.fullmatch(m["unit"] or "") and not _YEAR.match(m[0]) for m in matches)
        letters = all(len(unit) == 1 and unit.isalpha() for unit in units if unit)
        many = len(states) > max(FEW_VALUES, 2 * units[""]) and len(units) <= _MAX_MIXED_UNITS
        if symbols and many and not letters:
            raise ValueError(
                f"Column {column.label!r} looks like measurements, but not in one unit: it holds "
                f"{listed(examples[unit] for unit in units)}. {_REMEDY}"
            )
        return None
    grouped = [match for match in matches if "," in match["whole"]]
    if grouped and not any(map(_proves_thousands, matches)):
        raise ValueError(
            f"Column {column.label!r} holds {grouped[0].string!r}, whose comma may mark decimals "
            f"or thousands. {_REMEDY}"
        )
    if dotted := _dotted_thousands(matches):
        raise ValueError(
            f"Column {column.label!r} holds {dotted!r}, whose dot may mark thousands. {_REMEDY}"
        )
    unit = next(iter(units), "")
    example = (grouped[0].string if grouped else examples.get(unit)) or matches[0].string
    return Unit(f"{example!r} as {_number(_QUANTITY.fullmatch(example)):.15g}", unit)


def _match(value: Any) -> re.Match[str] | None:
    return _QUANTITY.fullmatch(value) if isinstance(value, str) else None


def _unit(match: re.Match[str]) -> str:
    """A word is the same unit in the plural and in capitals; a symbol such as ms or mW is not."""
    unit = match["unit"] or ""
    unit = unit.casefold().removesuffix("s") if unit.isalpha() and len(unit) > 3 else unit
    usual = {
        "lbs": "lb",
        "yrs": "yr",
        "hrs": "hr",
        "kgs": "kg",
        "kg": "kg",
        "cm": "cm",
        "day": "day",
    }
    return (match["currency"] or "") + usual.get(unit.casefold(), unit)


def _number(match: Any) -> float:
    digits = re.sub(r"\D", "", match["whole"]) + (match["fraction"] or "")
    negative = match["open"] or match["late_sign"] or match["sign"] in ("-", "\u2212")
    return (-1 if negative else 1) * float(digits + (match["exponent"] or ""))


def _dotted_thousands(matches: list[re.Match[str]]) -> str | None:
    """A cell such as "1.200", if only such have a dot, and most of the others are larger."""
    dotted = [match for match in matches if match["fraction"]]
    plain = [abs(_number(match)) for match in matches if not match["fraction"]]
    if not (dotted and plain) or max(plain) >= 1000:
        return None
    if not all(_DOTTED.fullmatch(match["whole"] + match["fraction"]) for match in dotted):
        return None
    usual = statistics.median(abs(_number(match)) for match in dotted)
    return dotted[0].string if statistics.median(plain) > 10 * usual else None


def _proves_thousands(match: re.Match[str]) -> bool:
    commas, number = match["whole"].count(","), _number(match)
    code = number < 0 and looks_made_up(number)
    return bool(commas > 1 or match["fraction"] or (not commas and abs(number) < 1000 and not code))
