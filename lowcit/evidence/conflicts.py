"""What the rows hold against the background knowledge."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from lowcit.evidence.absences import squared_z
from lowcit.evidence.explanations import Explanations
from lowcit.evidence.record import Evidence
from lowcit.independence.decisions import pair
from lowcit.independence.low_order import MARGINAL


class Conflict(NamedTuple):
    tail: int
    head: int
    knowledge: str
    p_value: float
    reason: str


def find_conflicts(evidence: Evidence) -> list[Conflict]:
    """At most one for each pair."""
    words = Explanations(evidence)
    found = [*_missing(words), *_unsupported(words), *_misdirected(words)]
    return list({pair(conflict.tail, conflict.head): conflict for conflict in found}.values())


def _missing(words: Explanations) -> Iterator[Conflict]:
    """The forbidden arrows whose ends are dependent beyond the table's background."""
    evidence, absences = words.evidence, words.evidence.absences
    forbidden = ~evidence.rules.allowed[absences.earlier, absences.later]
    pairs = np.column_stack([absences.earlier, absences.later])[forbidden]
    p_values = absences.p_value[forbidden]
    beyond = chdtrc(1, squared_z(p_values) / evidence.background.local_misfit(pairs))
    clear = beyond <= evidence.alpha / max(len(pairs), 1)
    for (tail, head), p_value in zip(pairs[clear].tolist(), p_values[clear].tolist(), strict=True):
        finding = words.finding(False, p_value, evidence.parents[head])
        yield Conflict(tail, head, "forbidden", p_value, f"the arrow is forbidden, but {finding}")


def _unsupported(words: Explanations) -> Iterator[Conflict]:
    for tail, head in words.evidence.rules.required_arrows:
        outcome = words.evidence.decisions[pair(tail, head)].outcome
        if outcome is not None and outcome.independent:
            yield Conflict(tail, head, "required", outcome.p_value, words.of_arrow(tail, head))


def _misdirected(words: Explanations) -> Iterator[Conflict]:
    """The known directions that hide an independence, so that the graph needs a further edge.

    The ends of that edge are independent, and a neighbour of both has the wrong role between them.
    Effects often cancel in a diffuse neighbourhood, so there this says nothing.
    """
    evidence, parents = words.evidence, words.evidence.parents
    for a, b in evidence.arrows:
        separator, p_value = int(evidence.separator[a, b]), float(evidence.p_value[a, b])
        outcome = evidence.decisions[pair(a, b)].outcome
        if separator < MARGINAL or outcome is None or outcome.independent:
            continue
        if not (evidence.is_sparse(a, b) and evidence.is_clear(a, b)):
            continue
        if separator > MARGINAL and {a, b} <= {*parents[separator]}:
            suspects = [(separator, "no collider", [(a, separator), (b, separator)])]
        else:
            suspects = [
                (middle, "a collider", [(middle, a), (middle, b)])
                for middle in parents[b]
                if middle != separator and evidence.adjacent(middle, a)
            ]
        for middle, role, arrows in suspects:
            reason = (
                f"{words.named((a, b))} are {words.low_order(a, b)}, as if "
                f"{words.named([middle])} were {role} between them"
            )
            for tail, head in arrows:
                known = evidence.by_knowledge(tail, head) or evidence.rules.order is not None
                if known and tail in parents[head]:
                    yield Conflict(tail, head, "direction", p_value, reason)
