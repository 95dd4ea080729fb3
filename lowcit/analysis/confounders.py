"""Which columns of a learned result come before a treatment, which after, and which either."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import networkx as nx
import numpy as np

from lowcit.evidence import SURE
from lowcit.learning.result import Result


@dataclass(frozen=True)
class EffectRoles:
    """The other columns, as they bear on the effect of one treatment on one outcome."""

    adjustment: set[Hashable]
    """The parents of the treatment, the mediators and the outcome, less all that may follow."""
    following: set[Hashable]
    """The columns that may follow the treatment."""
    mediators: set[Hashable]
    """The following columns that may lead to the outcome."""
    unsettled: set[Hashable]
    """The columns that may follow the treatment, but are confounders if they come first. The
    outcome is among them if it may come first."""
    doubtful: set[Hashable]
    """The columns whose unknown order against the treatment matters only if an arrow was missed."""
    reverse: bool
    """Whether the outcome surely comes before the treatment."""


def find_roles(result: Result, treatment: Hashable, outcome: Hashable) -> EffectRoles:
    """Double selection (Belloni, Chernozhukov and Hansen 2014), read from the graph.

    A confounder is then lost only if its arrows to the treatment and to the outcome were both
    missed, and so both weak.
    """
    given_earlier, given_later = _known_order(result, treatment)
    possible = _possible_arrows(result)
    original_treatment = _cut_off_copies(possible, result, treatment)
    original_outcome = _cut_off_copies(possible, result, outcome)
    if original_treatment == original_outcome:
        raise ValueError(
            f"{treatment!r} and {outcome!r} are copies of one column, so neither acts on the other."
        )
    treatment = original_treatment
    outcome = original_outcome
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
    adjustment = parents - following

    unordered = set(possible.pred[treatment]) - before - after
    side_paths = nx.restricted_view(downstream, [treatment, outcome], [])
    below_mediators = reached_from(side_paths, mediators)
    unsettled = unordered & (on_causal_paths | below_mediators)
    return EffectRoles(
        adjustment=adjustment,
        following=following - {treatment},
        mediators=mediators,
        unsettled=unsettled,
        doubtful=(unordered - unsettled) | (adjustment - before),
        reverse=outcome in before,
    )


def reached_from(graph: nx.DiGraph, nodes: Iterable[Hashable]) -> set[Hashable]:
    """These nodes and their descendants."""
    return set().union(*nx.bfs_layers(graph, list(nodes)))


def _known_order(result: Result, treatment: Hashable) -> tuple[set[Hashable], set[Hashable]]:
    """The columns that the user puts before the treatment, and those put after it."""
    rules = result.evidence.rules
    node = result.evidence.index[treatment]
    rank = rules.tier if rules.order is None else np.argsort(rules.order)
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
    """The learned arrows, with the reverse of each whose direction is not sure."""
    possible = nx.DiGraph(result.dag)
    if result.evidence.rules.order is None:
        possible.add_edges_from(
            (head, tail)
            for tail, head, edge in result.dag.edges(data=True)
            if not edge["compelled"] or edge["direction_probability"] < SURE
        )
    return possible


def _cut_off_copies(possible: nx.DiGraph, result: Result, label: Hashable) -> Hashable:
    """Remove the arrows of the column's exact copies, and return the one that is the original."""
    evidence = result.evidence
    node = evidence.index[label]
    sources = evidence.derived.get(node, [])
    original = sources[0] if len(sources) == 1 else node
    for derived, derived_from in evidence.derived.items():
        if derived_from == [original]:
            copy = evidence.labels[derived]
            possible.remove_edges_from([*possible.in_edges(copy), *possible.out_edges(copy)])
    return evidence.labels[original]
