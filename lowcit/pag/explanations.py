"""Why each edge of a PAG is there and has its marks, in the user's words."""

import math
from dataclasses import dataclass

from lowcit.drawing.edges import ARROW, CIRCLE, TAIL
from lowcit.evidence import Explanations
from lowcit.independence.decisions import Decision, pair
from lowcit.pag.marks import Cause, Marks, Rule

MEANINGS = {
    "-->": "{a} is a cause of {b}",
    "<->": "neither causes the other, and they share a hidden cause",
    "o->": "{b} is no cause of {a}; {a} causes {b}, or they share a hidden cause, or both",
    "o-o": "either may cause the other, and they may share a hidden cause",
}


@dataclass(frozen=True, repr=False)
class Record(Explanations):
    """What the PAG adds to the evidence of the learned graph, on numbered columns."""

    marks: Marks
    removed: dict[tuple[int, int], Decision]
    exhaustive: bool
    """Whether every set that could separate a pair was tried."""

    def symbol(self, a: int, b: int) -> str:
        at = self.marks.at
        start = {TAIL: "-", ARROW: "<", CIRCLE: "o"}[at[b][a]]
        return start + "-" + {TAIL: "-", ARROW: ">", CIRCLE: "o"}[at[a][b]]

    def turned(self, a: int, b: int) -> tuple[int, int]:
        """The pair with a single arrowhead at its second node; else in the table's order."""
        has_arrowhead = {a: self.marks.at[b][a] == ARROW, b: self.marks.at[a][b] == ARROW}
        position = self.evidence.positions
        first, second = sorted((a, b), key=lambda node: (has_arrowhead[node], position[node]))
        return first, second

    def is_unconfounded(self, a: int, b: int) -> bool:
        exogenous = bool(self.evidence.rules.exogenous[a])
        return self.marks.is_parent(a, b) and (exogenous or self.marks.is_visible(a, b))

    def of_edge(self, a: int, b: int) -> str:
        evidence = self.evidence
        required = a in evidence.rules.required[b]
        if self.exhaustive and not required:
            return "no set that was tested separates them"
        return self.of_arrow(*evidence.arrow_between(a, b))

    def of_separation(self, a: int, b: int) -> str:
        decision = self.removed.get(pair(a, b))
        if decision is None:
            return self.of_absence(a, b)
        p_value = math.nan if decision.outcome is None else decision.outcome.p_value
        finding = self.finding(True, p_value, decision.given)
        if not self.evidence.adjacent(a, b):
            return finding
        return f"{finding}, though a graph without hidden causes needs an arrow here"

    def of_marks(self, a: int, b: int) -> str:
        """Sentences on the meaning of a turned edge, and on each of its marks."""
        first, second = self.evidence.labels[a], self.evidence.labels[b]
        meaning = MEANINGS[self.symbol(a, b)].format(a=first, b=second)
        if self.marks.is_parent(a, b):
            ruled_out = self.is_unconfounded(a, b)
            meaning += f", and they {'share no' if ruled_out else 'may also share a'} hidden cause"
        sentences = [f"{first} {self.symbol(a, b)} {second}: {meaning}."]
        if self.evidence.derived.keys() & {a, b}:
            sentences.append("The rows cannot tell a derived column from its source.")
        if "o" in self.symbol(a, b) and not self.evidence.is_sparse(a, b):
            sentences.append(self.of_background(a, b).strip())
        at_a, at_b = self.marks.causes.get((b, a)), self.marks.causes.get((a, b))
        if at_a is not None and at_a == at_b:
            return " ".join([*sentences, f"Both marks are set because {self._cause(at_a, a, b)}."])
        for node, other, cause in ((a, b, at_a), (b, a, at_b)):
            if cause is not None:
                mark = "tail" if self.marks.is_parent(node, other) else "arrowhead"
                sentences.append(
                    f"The {mark} at {self.named([node])} is set because "
                    f"{self._cause(cause, node, other)}."
                )
        return " ".join(sentences)

    def _cause(self, cause: Cause, node: int, other: int) -> str:
        here, there = self.named([node]), self.named([other])
        if cause.rule == Rule.KNOWLEDGE:
            return "the knowledge or the given order says so"
        if cause.triple is None:
            return f"a directed path leads from {here} to {there}"
        a, middle, b = cause.triple
        between = self.named([middle])
        ends = self.named((a, b))
        if cause.rule == Rule.NO_CYCLE:
            return f"otherwise the edges through {between} would contradict it"
        if cause.role is None:
            both = f"{between} is a cause of at least one of {ends}"
            if cause.rule == Rule.TWO_ROUTES:
                return f"{both}, and {here} is a cause of neither"
            return f"{both}, and either way of {there}"
        collider, given, p_value, by_score, level = cause.role
        apart, linked = (given, (*given, middle)) if collider else ((*given, middle), given)
        tests = f"{ends} are independent {self._given(apart)}"
        if by_score:
            tests += ", and the score favours both arrows"
        elif not (collider and math.isnan(p_value)):
            tests += f", but {self.finding(False, p_value, linked)}"
            tests += "" if math.isnan(p_value) else f" at level {level:.2g}"
        path = " on a discriminating path" if cause.rule == Rule.DISCRIMINATING_PATH else ""
        entered = ""
        if cause.rule == Rule.NON_COLLIDER:
            entered = f", and its edge from {self.named([a])} has an arrowhead"
        return f"{between} is {'a' if collider else 'no'} collider{path} ({tests}){entered}"
