"""What the rows hold against the background knowledge."""

from collections.abc import Iterator
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import chdtrc

from lowcit.evidence.absences import squared_z
from lowcit.evidence.explanations import Explanations
from lowcit.evidence.record import Evidence
from lowcit.graphs.dags import places_of
from lowcit.independence.decisions import pair
from lowcit.independence.low_order import MARGINAL

_CANCELLING = 1.5
"""Over an edge's z, the chance that a second route of like size leaves a z too small to see."""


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
    """
    evidence, parents = words.evidence, words.evidence.parents
    for a, b in _surplus_edges(evidence):
        separator, p_value = int(evidence.separator[a, b]), float(evidence.p_value[a, b])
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
                if known and tail in parents[head] and not evidence.is_past(tail):
                    yield Conflict(tail, head, "direction", p_value, reason)


def _surplus_edges(evidence: Evidence) -> list[tuple[int, int]]:
    """The sure edges in triangles whose ends are independent, unless chance explains them.

    Two routes of an effect can cancel, and in a diffuse neighbourhood they often do.
    """
    if evidence.rules.order is None and not any(evidence.by_knowledge(*a) for a in evidence.arrows):
        return []
    graph, surplus, expected = nx.Graph(evidence.arrows), [], 0.0
    place = places_of(evidence.order)
    for a, b in evidence.arrows:
        outcome, separator = evidence.decisions[pair(a, b)].outcome, evidence.separator[a, b]
        if outcome is None or not outcome.p_value <= evidence.alpha:
            continue
        clear = evidence.is_clear(a, b) and graph[a].keys() & graph[b].keys()
        diffuse = evidence.background.is_rough and not evidence.is_sparse(a, b)
        if not clear or (diffuse and not evidence.stands_out(a, b, outcome.p_value)):
            continue
        expected += _CANCELLING / np.sqrt(squared_z(np.array(outcome.p_value)))
        # Given a later column that stands in for one of them, any two may look independent.
        if separator == MARGINAL or (
            separator > MARGINAL
            and (place[separator] < place[b] or {a, b} <= {*evidence.parents[separator]})
        ):
            surplus.append((a, b))
    return surplus if len(surplus) > expected + np.sqrt(expected) / 2 else []
