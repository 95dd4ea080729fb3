"""How each column was read, in sentences for a page."""

from collections.abc import Hashable, Iterator
from typing import Any

from lowcit.data import kinds
from lowcit.data.dates import Days
from lowcit.data.gaps import Gaps
from lowcit.data.quantities import LabelledNumbers
from lowcit.data.rule import CellRule
from lowcit.data.words import Spellings
from lowcit.networks.schema import Variable
from lowcit.reports.circumstances import Circumstances
from lowcit.reports.wording import Wording, joined

_WHY_UNUSED = {
    kinds.CONSTANT: "it has the same value in every row",
    kinds.EMPTY: "all its values are missing",
    kinds.IDENTIFIER: "it has a new value in nearly every row, as a name or a row number has",
    kinds.IGNORED: "the analyst left it out",
    kinds.RARE: "most of its values occur in only a few rows",
    kinds.UNREAD_DATES: "it holds dates whose days and months cannot be told apart",
    kinds.PARTLY_TEXT: "it mixes numbers with text",
}
"""By the cause for which a column was set aside."""
_MAX_CODES = 100
"""The most codes or spellings that are named for one column, so that its entry stays short."""


def roles(circumstances: Circumstances) -> dict[Hashable, str]:
    """The columns that describe the rows, each with what it says of them."""
    schema = circumstances.schema
    described = [
        (schema.arrangement.time, "gives the time of each row"),
        (schema.arrangement.unit, "names the unit to which each row belongs"),
        (schema.counts, "says how many cases each row stands for"),
        (schema.weights, "holds the weight of each row"),
    ]
    for label, part in schema.arrangement.date_parts:
        described.append((label, f"only repeats the {part} of the date"))
    return {label: role for label, role in described if label is not None}


def all_columns(circumstances: Circumstances) -> list[Hashable]:
    """Those of the graph in the table's order, and then any of counts or weights."""
    return list(dict.fromkeys([*circumstances.kinds, *roles(circumstances)]))


def how_read(words: Wording, label: Hashable) -> list[str]:
    """Sentences on a column's kind, on what was done to its cells, and on what is known of it."""
    circumstances = words.circumstances
    rules = circumstances.schema.notation.rules.get(label, ())
    return [
        *_use(words, label),
        *(_rule(words, rule) for rule in rules),
        *_background(words, label),
    ]


def _use(words: Wording, label: Hashable) -> Iterator[str]:
    circumstances = words.circumstances
    role = roles(circumstances).get(label)
    cause = circumstances.set_aside.get(label)
    variable = circumstances.schema.variables.get(label)
    if role is not None:
        yield f"It {role}."
    elif cause is not None:
        yield f"It was not used, because {_WHY_UNUSED.get(cause, f'it is {cause}')}."
    elif variable is None or not variable.varies:
        yield "Its values were not read."
    else:
        yield f"It was read as {_kind(words, label, variable)}."


def _kind(words: Wording, label: Hashable, variable: Variable) -> str:
    if variable.sketch is None:
        states = variable.states()
        values = joined(map(words.quoted, states))
        if words.circumstances.kinds[label] == "ordinal":
            return f"{len(states):,} levels in this order: {values}"
        order = "" if len(states) == 2 else " with no order"
        return f"{len(states):,} categories{order}: {values}"
    if variable.sketch.unit != "number":
        return f"a {variable.sketch.unit}"
    extremes = words.circumstances.schema.notation.seen.get(label, ())
    if len(extremes) != 2:
        return "a measurement"
    lowest, highest = map(_number, extremes)
    return f"a measurement, with values from {lowest} to {highest}"


def _number(value: float) -> str:
    """To four digits, but with all those before the point, since it may be a code."""
    return f"{round(value):.15g}" if abs(value) >= 1000 else f"{value:.4g}"


def _rule(words: Wording, rule: CellRule) -> str:
    def cell(value: Any) -> str:
        return words.quoted(value) if isinstance(value, str) else f"{float(value):.15g}"

    if isinstance(rule, Gaps):
        return f"Values of {joined(map(cell, rule.codes), _MAX_CODES)} were read as missing."
    if isinstance(rule, Spellings):
        merged = (f"{cell(rare)} as {cell(usual)}" for rare, usual in rule.usual.items())
        return f"Spellings of one word were merged, by reading {joined(merged, _MAX_CODES)}."
    if isinstance(rule, Days):
        return f"Text such as {rule.shown} was read as a date."
    if isinstance(rule, LabelledNumbers):
        return f"Its {rule.shown} were read as numbers."
    return f"Its text was converted, for example {rule.shown}."


def _background(words: Wording, label: Hashable) -> Iterator[str]:
    circumstances = words.circumstances
    if sources := circumstances.functions.get(label):
        yield f"Its values follow exactly from {words.names(sources)}."
    if tier := circumstances.tier_of.get(label):
        yield f"The analyst put it in tier {tier}."
    if label in circumstances.knowledge.exogenous:
        yield "Nothing in the table may cause it."
    if label in circumstances.set_by_experiment:
        yield "An experimenter set it in some rows."
    if label in circumstances.schema.arrangement.constant:
        yield "It never changes within a unit."
    lags = [str(lag) for lag, (column, _) in circumstances.lags.items() if column == label]
    if lags:
        yield f"In the analyst's own output, its earlier values are called {joined(lags)}."
