"""What the rows hold against the background knowledge, or against a graph that the user drew."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import chdtrc

from lowcit.evidence.absences import squared_z
from lowcit.evidence.explanations import Explanations
from lowcit.evidence.record import Evidence
from lowcit.graphs.dags import places_of
from lowcit.independence.decisions import Reason, pair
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
    if evidence.drawn:
        return [*_undrawn_functions(words), *_contradicted(words), *_unsupported(words)]
    conflicts = [*_missing(words), *_unsupported(words), *_misdirected(words)]
    by_pair = {pair(conflict.tail, conflict.head): conflict for conflict in conflicts}
    return list(by_pair.values())


def _undrawn_functions(words: Explanations) -> Iterator[Conflict]:
    """The columns that a drawn graph leaves alone, though others determine them."""
    for head, sources in words.evidence.derived.items():
        reason = f"the graph has no arrow between them, but {words.named([head])} is determined by "
        for tail in sources:
            yield Conflict(tail, head, "absent", math.nan, reason + words.named(sources))


def _contradicted(words: Explanations) -> list[Conflict]:
    """The pairs that a drawn graph leaves apart and the rows do not, the clearest first."""
    evidence = words.evidence
    place = places_of(evidence.order)
    ranked = []
    for ends, (reason, _, outcome, _) in evidence.decisions.items():
        if reason == Reason.CONTRADICTED and outcome is not None:
            tail, head = sorted(ends, key=place.__getitem__)
            conflict = Conflict(tail, head, "absent", outcome.p_value, words.of_absence(tail, head))
            # On many rows the p-values are all 0, and the strengths still differ.
            ranked.append((outcome.p_value, -outcome.strength, conflict))
    return [conflict for _, _, conflict in sorted(ranked)]


def _missing(words: Explanations) -> Iterator[Conflict]:
    """The forbidden arrows whose ends are dependent beyond the table's background."""
    evidence = words.evidence
    absences = evidence.absences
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
    evidence = words.evidence
    for a, b in _surplus_edges(evidence):
        p_value = float(evidence.p_value[a, b])
        for middle, role, arrows in _suspect_middles(evidence, a, b):
            reason = (
                f"{words.named((a, b))} are {words.low_order(a, b)}, as if "
                f"{words.named([middle])} were {role} between them"
            )
            for tail, head in arrows:
                known = evidence.by_knowledge(tail, head) or evidence.rules.order is not None
                if known and tail in evidence.parents[head] and not evidence.is_past(tail):
                    yield Conflict(tail, head, "direction", p_value, reason)


def _suspect_middles(
    evidence: Evidence, a: int, b: int
) -> Iterator[tuple[int, str, list[tuple[int, int]]]]:
    """Each neighbour of both, the role that the rows give it, and the arrows that deny it that."""
    separator = int(evidence.separator[a, b])
    if _is_common_child(evidence, separator, a, b):
        yield separator, "no collider", [(a, separator), (b, separator)]
        return
    for middle in evidence.parents[b]:
        if middle != separator and evidence.adjacent(middle, a):
            yield middle, "a collider", [(middle, a), (middle, b)]


def _is_common_child(evidence: Evidence, separator: int, a: int, b: int) -> bool:
    return separator > MARGINAL and {a, b} <= {*evidence.parents[separator]}


def _surplus_edges(evidence: Evidence) -> list[tuple[int, int]]:
    """The sure edges in triangles whose ends are independent, unless chance explains them.

    Two routes of an effect can cancel, and in a diffuse neighbourhood they often do.
    """
    any_known = any(evidence.by_knowledge(*arrow) for arrow in evidence.arrows)
    if evidence.rules.order is None and not any_known:
        return []
    place = places_of(evidence.order)
    surplus = []
    expected_by_chance = 0.0
    for a, b, p_value in _clear_edges_in_triangles(evidence):
        expected_by_chance += _CANCELLING / np.sqrt(squared_z(np.array(p_value)))
        separator = evidence.separator[a, b]
        # Given a later column that stands in for one of them, any two may look independent.
        is_earlier = separator > MARGINAL and place[separator] < place[b]
        if separator == MARGINAL or is_earlier or _is_common_child(evidence, separator, a, b):
            surplus.append((a, b))
    beyond_chance = len(surplus) > expected_by_chance + np.sqrt(expected_by_chance) / 2
    return surplus if beyond_chance else []


def _clear_edges_in_triangles(evidence: Evidence) -> Iterator[tuple[int, int, float]]:
    """Each arrow's tail, head and p-value."""
    graph = nx.Graph(evidence.arrows)
    for a, b in evidence.arrows:
        outcome = evidence.decisions[pair(a, b)].outcome
        if outcome is None or not outcome.p_value <= evidence.alpha:
            continue
        if not evidence.is_clear(a, b) or graph[a].keys().isdisjoint(graph[b]):
            continue
        diffuse = evidence.background.is_rough and not evidence.is_sparse(a, b)
        if not diffuse or evidence.stands_out(a, b, outcome.p_value):
            yield a, b, outcome.p_value
