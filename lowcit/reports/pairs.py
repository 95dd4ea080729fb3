"""The evidence on a pair of columns, for a reader who knows no statistics.

`evidence/explanations.py` gives the same evidence in the terms of the field.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from lowcit.evidence import Evidence
from lowcit.independence.decisions import Decision, Leak, Reason, pair
from lowcit.reports.wording import Wording, strength_in_words

_SMALLEST_P = 0.001
"""A smaller p-value is not spelt out, since its digits would tell a reader nothing more."""
_MAX_HELD = 3
"""The most columns that are named as held fixed, so that a row of a table stays short."""


@dataclass(frozen=True)
class PairWords:
    """Each method gives whole sentences, on numbered columns."""

    evidence: Evidence
    words: Wording

    def of_edge(self, a: int, b: int) -> str:
        if not self.evidence.adjacent(a, b):
            # Only a PAG has such an edge. Its search starts with the leaks too.
            for leak in self.evidence.leaks:
                if {leak.tail, leak.head} == {a, b}:
                    return f"They are related, but this may be no real link. {self.of_leak(leak)}"
            return "No other columns that were tried explain their relation."
        tail, head = self.evidence.arrow_between(a, b)
        decision = self.evidence.decisions[pair(a, b)]
        if decision.reason == Reason.DERIVED:
            return self._derivation(head)
        return self._test(decision) + self._copies(tail, head)

    def of_missing_edge(self, tail: int, head: int, p_value: float) -> str:
        """For a pair that is dependent, though the user's graph or knowledge keeps it apart."""
        if tail in self.evidence.derived.get(head, ()):
            return self._derivation(head)
        decision = self.evidence.decisions.get(pair(tail, head))
        if decision and decision.outcome and decision.reason == Reason.CONTRADICTED:
            return f"{self._test(decision)} {strength_in_words(decision.outcome.strength)}"
        return f"They are related{_in_brackets(p_value)}."

    def of_leak(self, leak: Leak) -> str:
        if not leak.is_by_driver:
            return f"Noise in the measurement of {self.names(leak.noisy)} explains their relation."
        return "Something outside the table that drives many columns explains their relation."

    def names(self, nodes: Iterable[int]) -> str:
        return self.words.names((self.evidence.labels[node] for node in nodes), _MAX_HELD)

    def _derivation(self, node: int) -> str:
        sources = self.evidence.derived[node]
        relation = "is a copy of" if len(sources) == 1 else "is computed from"
        return f"{self.names([node])} {relation} {self.names(sources)}."

    def _test(self, decision: Decision) -> str:
        outcome = decision.outcome
        if outcome is None:
            return "It was not tested."
        p_value = _in_brackets(outcome.p_value)
        if decision.reason == Reason.FIXED and decision.witness is not None:
            related = self.names(decision.witness[-2:])
            return f"Without it, nothing would explain why {related} are related{p_value}."
        if outcome.degenerate and not outcome.independent:
            return "It cannot be tested, since other columns fix one of the two exactly."
        alike = f" among rows that are alike in {self.names(decision.given)}"
        if outcome.independent:
            return f"They show no clear relation{alike if decision.given else ''}{p_value}."
        text = f"They are related{f' even{alike}' if decision.given else ''}{p_value}."
        if decision.reason == Reason.RECOVERED:
            return f"{text} A simpler test saw no relation, so trust this link less."
        return text

    def _copies(self, tail: int, head: int) -> str:
        derived = self.evidence.derived
        copies = [node for node, sources in derived.items() if sources in ([tail], [head])]
        return f" The link may as well belong to the copy {self.names(copies)}." if copies else ""


def _in_brackets(p_value: float) -> str:
    """A p-value for the end of a sentence, with its leading space. It is empty for NaN."""
    if math.isnan(p_value):
        return ""
    relation = f"< {_SMALLEST_P}" if p_value < _SMALLEST_P else f"= {p_value:.2g}"
    return " " + f"(p {relation})".replace(" ", "\N{NO-BREAK SPACE}")
