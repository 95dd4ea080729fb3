"""Why each pair of columns is adjacent or separated, in the user's words."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lowcit.evidence.calibration import SURE
from lowcit.evidence.record import Evidence
from lowcit.independence.decisions import Decision, Leak, Reason, pair
from lowcit.independence.low_order import MARGINAL, UNTESTED


@dataclass(frozen=True)
class Explanations:
    """Each method gives a clause or a sentence, which `explain` and `edges` put together."""

    evidence: Evidence

    def of_arrow(self, tail: int, head: int) -> str:
        decision = self.evidence.decisions[pair(tail, head)]
        reason = decision.reason
        outcome = decision.outcome
        if reason == Reason.DERIVED:
            return self._derivation(head)
        if reason == Reason.TOO_HIGH:
            return f"kept untested, since a test {self._given(decision.given)} exceeds max_order"
        if reason == Reason.FIXED:
            return f"without this arrow {self._witness(decision, 'separated, but are dependent')}"
        if outcome is None:
            return "required, and not tested"
        if outcome.degenerate and not outcome.independent:
            kept = "required" if reason == Reason.REQUIRED else "kept"
            return f"{kept}; the test {self._given(decision.given)} is degenerate"
        finding = self.finding(outcome.independent, outcome.p_value, decision.given)
        if reason == Reason.REQUIRED:
            return f"required, {'without support:' if outcome.independent else 'and'} {finding}"
        if reason == Reason.RECOVERED and self.evidence.separator[tail, head] > UNTESTED:
            screened = self.low_order(tail, head)
            return (
                f"at first they looked {screened}, so the edge rests on one closer test, which "
                f"finds them {finding}"
            )
        return finding

    def of_pair_without_edge(self, a: int, b: int) -> str:
        """All that `explain` says of a leak or a separated pair."""
        for leak in self.evidence.leaks:
            if {leak.tail, leak.head} == {a, b}:
                return f"leak: {self.of_leak(leak)}, so they get no edge{self.of_lags(a, b)}"
        reason = self.with_level(self.of_absence(a, b)) + self.of_chance(a, b)
        return f"separated: {reason}{self.of_lags(a, b)}"

    def of_leak(self, leak: Leak) -> str:
        if not leak.is_by_driver:
            cause = f"noise in the measurement of {self.named(leak.noisy)}"
        else:
            cause = "a hidden driver of many columns"
        return f"dependent{_cite_p(leak.outcome.p_value)}, but {cause} explains that"

    def of_absence(self, a: int, b: int) -> str:
        evidence = self.evidence
        decision = evidence.decisions.get(pair(a, b))
        if decision and decision.outcome and decision.reason == Reason.CONTRADICTED:
            finding = self.finding(False, decision.outcome.p_value, decision.given)
            return f"the graph has no arrow between them, but they are {finding}"
        for node in (a, b):
            if node in evidence.set_aside:
                has_children = any(node in family for family in evidence.parents)
                other = "other " if has_children else ""
                cause = evidence.set_aside[node]
                return f"{evidence.labels[node]} is {cause}, and takes no {other}arrows"
            if node in evidence.derived and not evidence.is_a_cause(node):
                return f"{self._derivation(node)}, and takes no other arrows"
        if not (evidence.rules.allowed[a, b] or evidence.rules.allowed[b, a]):
            return "forbidden in both directions"
        test = self._separating_test(a, b)
        if pair(a, b) in evidence.undersampled:
            return f"{test}, but on too few rows to tell"
        return test

    def with_level(self, reason: str) -> str:
        """A reason, with the level of any test that it cites."""
        cites_test = re.search(r", p [=<] [\d.e-]+(, |$)", reason)
        return f"{reason} (at level {self.evidence.alpha:g})" if cites_test else reason

    def of_chance(self, a: int, b: int) -> str:
        """With a score, a further sentence on the probability of an edge, less its full stop."""
        evidence = self.evidence
        if evidence.losses is None:
            return ""
        if not evidence.adjacent(a, b):
            return f". An edge has probability {chance_text(evidence.absent_probability[a, b])}"
        edge, _ = evidence.probabilities(*evidence.arrow_between(a, b), compelled=True)
        if math.isnan(edge):  # A drawn arrow of a column that was set aside is not weighed.
            return ""
        return f". The edge has probability {chance_text(edge)}"

    def of_lags(self, a: int, b: int) -> str:
        """A further sentence on effects between the two across rows, less its full stop."""
        evidence = self.evidence
        arrows = []
        for head, column in ((b, a), (a, b)):
            for tail in evidence.parents[head]:
                label = evidence.labels[tail]
                if evidence.is_past(tail) and evidence.lags[label][0] == evidence.labels[column]:
                    arrows.append(f"{label} -> {evidence.labels[head]}")
        return f". Across rows there is {' and '.join(arrows)}" if arrows else ""

    def of_background(self, a: int, b: int) -> str:
        """A sentence on why independences near this pair say little, if that is so."""
        if self.evidence.is_sparse(a, b):
            return ""
        misfit = self.evidence.background.local_misfit(np.array([a, b]))
        return (
            f" Many columns near these two are weakly dependent (local misfit {misfit:.1f}), so "
            "the independences that would direct the edge count for little."
        )

    def of_copies(self, tail: int, head: int) -> str:
        """A sentence on the copies that could as well hold this arrow, if there are any."""
        derived = self.evidence.derived
        copies = [node for node, sources in derived.items() if sources in ([tail], [head])]
        if head in derived or not copies:
            return ""
        return f" It may as well belong to the copy {self.named(copies)}."

    def _derivation(self, node: int) -> str:
        sources = self.evidence.derived[node]
        relation = "a copy" if len(sources) == 1 else "a function"
        return f"{self.evidence.labels[node]} is {relation} of {self.named(sources)}"

    def _separating_test(self, a: int, b: int) -> str:
        evidence = self.evidence
        if evidence.separator[a, b] > UNTESTED:
            return self.low_order(a, b)
        decision = evidence.decisions.get(pair(a, b))
        earlier, later = sorted((a, b), key=evidence.order.index)
        outcome = None if decision is None else decision.outcome
        if not (outcome and outcome.independent) and not evidence.rules.allowed[earlier, later]:
            return (
                f"{evidence.labels[earlier]} -> {evidence.labels[later]} is forbidden, and "
                "the ordering rules out the opposite arrow"
            )
        if decision is None or outcome is None:
            return "the score did not propose an arrow, and a test would exceed max_order"
        if decision.reason == Reason.REMOVED:
            return f"without an arrow {self._witness(decision, 'separated, and are independent')}"
        if outcome.degenerate:
            return (
                f"no arrow was proposed, and the test {self._given(decision.given)} is degenerate"
            )
        if decision.reason == Reason.TOO_WEAK:
            return (
                f"some dependence may remain {self._given(decision.given)}, but too little to pay "
                "for an arrow"
            )
        return self.finding(True, outcome.p_value, decision.given)

    def _given(self, given: Iterable[int]) -> str:
        return f"given {self.named(given) or 'nothing'}"

    def finding(self, independent: bool, p_value: float, given: Sequence[int]) -> str:
        relation = "independent" if independent else "dependent"
        condition = f" {self._given(given)}" if given else ""
        return f"{relation}{condition}{_cite_p(p_value)}"

    def low_order(self, a: int, b: int) -> str:
        given = int(self.evidence.separator[a, b])
        return self.finding(True, self.evidence.p_value[a, b], (given,) if given > MARGINAL else ())

    def _witness(self, decision: Decision, relation: str) -> str:
        assert decision.witness is not None and decision.outcome is not None
        *given, x, y = decision.witness
        condition = f"{self._given(given)} " if given else ""
        p_value = _cite_p(decision.outcome.p_value)
        return f"{condition}{self.named((x, y))} would be {relation}{p_value}"

    def named(self, nodes: Iterable[int]) -> str:
        *most, last = [str(self.evidence.labels[node]) for node in nodes] or [""]
        return f"{', '.join(most)} and {last}" if most else last


def chance_text(probability: float) -> str:
    """Never rounded to a certainty, nor up to what counts as sure."""
    if probability < 0.01:
        return "<0.01"
    if probability > 0.99:
        return ">0.99"
    if probability < SURE:
        probability = min(probability, SURE - 0.01)
    return f"{probability:.2f}"


def _cite_p(p_value: float) -> str:
    if math.isnan(p_value):
        return ""
    return ", p < 1e-300" if p_value < 1e-300 else f", p = {p_value:.2g}"
