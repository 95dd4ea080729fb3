"""Columns, numbers and signs in words."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from lowcit.data.columns import as_number
from lowcit.evidence.explanations import chance_text
from lowcit.reports import times
from lowcit.reports.circumstances import Circumstances

_MAX_NAMED = 12
"""The most columns that one sentence names. Each column's own entry has the rest."""
_STRENGTHS = ((0.5, "strong"), (0.3, "moderate"), (0.1, "weak"), (0.0, "very weak"))
"""The least correlation for each word. The bounds are those of Cohen (1988)."""


@dataclass(frozen=True)
class Wording:
    """The words for one table's columns.

    Printed text is for the analyst, and says "edge" as the attributes do. A page is for a
    colleague: it says "link", and sets the user's text in quotation marks.
    """

    circumstances: Circumstances
    on_page: bool = False

    @property
    def edge(self) -> str:
        return "link" if self.on_page else "edge"

    def quoted(self, text: Any) -> str:
        return f"\u201c{text}\u201d" if self.on_page else str(text)

    def column_and_lag(self, label: Hashable) -> tuple[Hashable, int]:
        return self.circumstances.lags.get(label, (label, 0))

    def when(self, label: Hashable, side: str = "earlier") -> str:
        """For a lag, a phrase such as "2 days earlier". It is empty for a column itself."""
        _, lag = self.column_and_lag(label)
        timeline = self.circumstances.schema.arrangement.timeline
        return f"{times.span(timeline, lag)} {side}" if lag else ""

    def name(self, label: Hashable) -> str:
        column, _ = self.column_and_lag(label)
        return (
            f"{self.quoted(column)} {self.when(label)}" if column != label else self.quoted(label)
        )

    def names(self, labels: Iterable[Hashable], most: float = _MAX_NAMED) -> str:
        return joined(map(self.name, labels), most)

    def pattern(self, source: Hashable, target: Hashable, sign: float) -> str:
        """What goes with what, as a clause. It is empty if the edge has no sign."""
        if sign not in (1, -1):
            return ""
        column, lag = self.column_and_lag(source)
        clause = f"{self._side(column, high=True)} goes with {self._side(target, high=sign > 0)}"
        return f"{clause} {self.when(source, 'later')}" if lag else clause

    def named_ends(self, label: Hashable) -> tuple[Any, Any] | None:
        """The values that a sign counts as low and high, unless "lower" and "higher" say it."""
        column, _ = self.column_and_lag(label)
        variable = self.circumstances.schema.variables.get(column)
        if variable is None or len(variable.seen) < 2:
            return None
        seen = set(variable.seen.tolist())
        states = [
            state for state in variable.states() if variable.declared is None or state in seen
        ]
        if len(states) < 2:
            return None
        numbers = [as_number(state) for state in states]
        if variable.declared is None and None not in numbers:
            # Numbers that were saved as text are stored in the order of their spelling.
            states.sort(key=float)
            if len(states) > 2:
                return None
        elif len(states) > 2 and not variable.ranked:
            return None
        return states[0], states[-1]

    def _side(self, column: Hashable, high: bool) -> str:
        """The high or the low side of a column, as a noun phrase."""
        name = self.quoted(column)
        variable = self.circumstances.schema.variables.get(column)
        ends = self.named_ends(column)
        if variable is not None and ends is not None:
            lowest, highest = map(self.quoted, ends)
            relation = "being" if len(variable.seen) == 2 else "being nearer to"
            return f"{name} {relation} {highest if high else lowest}"
        if variable is not None and variable.sketch and variable.sketch.unit == "date":
            return f"{'a later' if high else 'an earlier'} {name}"
        return f"{'higher' if high else 'lower'} {name}"


def joined(phrases: Iterable[str], most: float = _MAX_NAMED) -> str:
    """A list for a sentence, such as "a, b and c". A long one is cut short."""
    every = list(phrases)
    if len(every) > most + 1:
        every = [*every[: int(most)], f"{len(every) - int(most):,} more"]
    if len(every) < 2:
        return "".join(every)
    return f"{', '.join(every[:-1])} and {every[-1]}"


def counted(count: int, noun: str) -> str:
    """Such as "no edges", "1 edge" or "1,200 edges"."""
    return f"1 {noun}" if count == 1 else f"{f'{count:,}' if count else 'no'} {noun}s"


def sentence(clause: str) -> str:
    """A clause that begins with one of lowcit's words or a quotation mark, as a sentence."""
    return f"{clause[0].upper()}{clause[1:]}." if clause else ""


def percent(probability: float) -> str:
    """Rounded as `chance_text` rounds, so never to a certainty."""
    text = chance_text(probability)
    return {"<0.01": "under 1%", ">0.99": "over 99%"}.get(text) or f"{float(text):.0%}"


def strength_in_words(nats: float) -> str:
    """A sentence that gives mutual information as the correlation that would carry as much."""
    if math.isnan(nats):
        return ""
    correlation = min(round(math.sqrt(-math.expm1(-2 * max(nats, 0))), 2), 0.99)
    word = next(word for least, word in _STRENGTHS if correlation >= least)
    return f"The relation is {word}, like a correlation of {correlation:.2f}."
