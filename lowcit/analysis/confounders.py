"""Which columns of a learned result come before a treatment, which after, and which either."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import networkx as nx
import numpy as np

from lowcit.data.kinds import CONSTANT, EMPTY, IDENTIFIER, IGNORED, UNREAD_DATES
from lowcit.evidence import SURE
from lowcit.learning.result import Result

_LATER_OUTCOME = object()
"""This node stands for the outcome some steps later. No user's label equals it."""


@dataclass(frozen=True)
class EffectRoles:
    """The other columns, as they bear on the effect of one treatment on one outcome."""

    adjustment: set[Hashable]
    """The parents of the treatment, the mediators and the outcome, less all that may follow; and
    the columns that the user put before the treatment."""
    weak: set[Hashable]
    """Those of the adjustment that only the user put there, and no arrow."""
    skipped: dict[Hashable, str]
    """The columns that were put before the treatment but cannot be used, with the cause."""
    following: set[Hashable]
    """The columns that may follow the treatment."""
    after: set[Hashable]
    """Those that surely do."""
    mediators: set[Hashable]
    """The following columns that may lead to the outcome."""
    unsettled: set[Hashable]
    """The columns that may follow the treatment, but are confounders if they come first. The
    outcome is among them if it may come first."""
    doubtful: set[Hashable]
    """The columns whose unknown order against the treatment matters only if an arrow was missed."""
    reverse: bool
    """Whether the outcome surely comes before the treatment."""


def find_roles(
    result: Result, treatment: Hashable, outcome: Hashable, later: bool = False
) -> EffectRoles:
    """Double selection (Belloni, Chernozhukov and Hansen 2014), read from the graph.

    A confounder is then lost only if its arrows to the treatment and to the outcome were both
    missed, and so both weak. Many such add up, so all that the user put first is kept too. With
    `later`, the outcome is that of a later step, and its present value is a column like the others.
    """
    given_earlier, given_later = _known_order(result, treatment)
    declared, skipped = _declared_columns(result, treatment, outcome, later)
    possible = _possible_arrows(result)
    original_treatment = _cut_off_copies(possible, result, treatment)
    original_outcome = _cut_off_copies(possible, result, outcome)
    if original_treatment == original_outcome:
        raise ValueError(
            f"{treatment!r} and {outcome!r} are copies of one column, so neither acts on the other."
        )
    treatment = original_treatment
    outcome = original_outcome
    if later:
        possible.add_edges_from(
            (cause, _LATER_OUTCOME) for cause in _lasting_causes(result, outcome)
        )
        outcome = _LATER_OUTCOME
    given_earlier |= possible.nodes & result.evidence.lags.keys()
    given_earlier |= _found_unit(result, treatment) - given_later - {outcome}
    before, after = _sure_order(possible, treatment, given_earlier, given_later)

    # The arrow from the treatment to the outcome, or to a later tier, may have been missed.
    downstream = nx.restricted_view(possible, before, [])
    following = reached_from(downstream, {treatment, outcome, *given_later} - before)
    backwards = nx.reverse_view(possible.subgraph(following - {treatment}))
    on_causal_paths = reached_from(backwards, {outcome} & following)
    mediators = on_causal_paths - {outcome}

    parents = set(possible.pred[treatment])
    for node in on_causal_paths:
        parents.update(possible.pred[node])
    by_arrows = parents - following

    unordered = set(possible.pred[treatment]) - before - after
    side_paths = nx.restricted_view(downstream, [treatment, outcome], [])
    below_mediators = reached_from(side_paths, mediators)
    unsettled = unordered & (on_causal_paths | below_mediators)
    return EffectRoles(
        adjustment=by_arrows | declared,
        weak=declared - by_arrows,
        skipped=skipped,
        following=following - {treatment, _LATER_OUTCOME},
        after=after,
        mediators=mediators,
        unsettled=unsettled,
        doubtful=(unordered - unsettled) | (by_arrows - before),
        reverse=outcome in before,
    )


def reached_from(graph: nx.DiGraph, nodes: Iterable[Hashable]) -> set[Hashable]:
    """These nodes and their descendants."""
    return set().union(*nx.bfs_layers(graph, list(nodes)))


def _declared_columns(
    result: Result, treatment: Hashable, outcome: Hashable, later: bool
) -> tuple[set[Hashable], dict[Hashable, str]]:
    """Of the columns that the user put first: those that can be used, and why others cannot."""
    evidence = result.evidence
    schema = result.schema
    earlier, _ = _known_order(result, treatment)
    earlier -= evidence.lags.keys() | _copies(result, treatment)
    if not later:
        earlier -= _copies(result, outcome)
    timeline = schema.arrangement.timeline
    readable = {schema.time, schema.groups, timeline.time, timeline.groups, *schema.row_numbers}
    skipped = {}
    for label in earlier - readable:
        cause = evidence.set_aside.get(evidence.index[label])
        if cause in (CONSTANT, EMPTY, IDENTIFIER, IGNORED, UNREAD_DATES):
            skipped[label] = cause
    return earlier - skipped.keys(), skipped


def _found_unit(result: Result, treatment: Hashable) -> set[Hashable]:
    """A unit that `learn` found comes before all that changes within it, as a named one does."""
    arrangement = result.schema.arrangement
    if not arrangement.unit_found or treatment in (arrangement.unit, *arrangement.constant):
        return set()
    return {arrangement.unit}


def _lasting_causes(result: Result, outcome: Hashable) -> set[Hashable]:
    """The outcome, and the columns from which an arrow between rows leads on to it."""
    column_of = {name: label for name, (label, _) in result.evidence.lags.items()}
    graph = result.measured_dag
    across_rows = nx.relabel_nodes(graph, column_of)
    leading = reached_from(nx.reverse_view(across_rows), [outcome])
    sources = {
        column_of[tail] for tail, head in graph.edges if tail in column_of and head in leading
    }
    return {outcome, *sources}


def _known_order(result: Result, treatment: Hashable) -> tuple[set[Hashable], set[Hashable]]:
    """The columns that the user puts before the treatment, and those put after it."""
    rules = result.evidence.rules
    node = result.evidence.index[treatment]
    # The ordering of a drawn graph is any that its arrows allow, so it claims nothing.
    order = None if result.evidence.drawn else rules.order
    rank = rules.tier if order is None else np.argsort(order)
    comparable = (rank >= 0) & (rank[node] >= 0)  # A column in no tier has a negative rank.
    ranked_earlier = comparable & (rank < rank[node])
    ranked_later = comparable & (rank > rank[node])
    # An exogenous column comes before every other, unless the ranks say otherwise.
    earlier = ranked_earlier | (rules.exogenous & ~ranked_later)
    later = (ranked_later | rules.exogenous[node]) & ~earlier

    def other_labels(chosen: np.ndarray) -> set[Hashable]:
        return {result.evidence.labels[other] for other in np.flatnonzero(chosen) if other != node}

    return other_labels(earlier), other_labels(later)


def _sure_order(
    possible: nx.DiGraph,
    treatment: Hashable,
    given_earlier: set[Hashable],
    given_later: set[Hashable],
) -> tuple[set[Hashable], set[Hashable]]:
    """The columns that the user or the sure arrows put before the treatment, and those after it."""
    sure = nx.subgraph_view(possible, filter_edge=lambda a, b: not possible.has_edge(b, a))
    ancestors = nx.ancestors(sure, treatment)
    descendants = reached_from(sure, {treatment, *given_later})
    # A learned path from a later tier back to the treatment settles nothing on its way.
    before = given_earlier | (ancestors - descendants)
    after = given_later | (descendants - ancestors - given_earlier)
    return before, after


def _possible_arrows(result: Result) -> nx.DiGraph:
    """The learned arrows and leaks, with the reverse of each whose direction is not sure."""
    evidence = result.evidence
    possible = nx.DiGraph(result.measured_dag)
    if evidence.rules.order is not None:
        return possible
    sure = nx.DiGraph(result.dag)
    for tail, head, edge in result.dag.edges(data=True):
        if not edge["compelled"] or edge["direction_probability"] < SURE:
            possible.add_edge(head, tail)
            sure.remove_edge(tail, head)
    # A leak only follows the ordering, so it is open unless knowledge or sure arrows direct it.
    for tail, head in result.measured_dag.edges - result.unrolled_dag.edges:
        if tail in evidence.lags or evidence.by_knowledge(
            evidence.index[tail], evidence.index[head]
        ):
            continue
        if not nx.has_path(sure, tail, head):
            possible.add_edge(head, tail)
    return possible


def _original(result: Result, label: Hashable) -> Hashable:
    """The column of which this one is an exact copy, or else itself."""
    evidence = result.evidence
    sources = evidence.derived.get(evidence.index[label], [])
    return evidence.labels[sources[0]] if len(sources) == 1 else label


def _copies(result: Result, label: Hashable) -> set[Hashable]:
    """The column, and all that hold the same."""
    evidence = result.evidence
    original = _original(result, label)
    sources = [evidence.index[original]]
    copies = {evidence.labels[node] for node, of in evidence.derived.items() if of == sources}
    return {original, *copies}


def _cut_off_copies(possible: nx.DiGraph, result: Result, label: Hashable) -> Hashable:
    """Remove the arrows of the column's exact copies, and return the one that is the original."""
    original = _original(result, label)
    for copy in _copies(result, label) - {original}:
        possible.remove_edges_from([*possible.in_edges(copy), *possible.out_edges(copy)])
    return original
