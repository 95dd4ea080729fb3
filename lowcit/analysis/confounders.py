"""Which columns of a learned result come before a treatment, which after, and which either."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import networkx as nx
import numpy as np

from lowcit.evidence import SURE
from lowcit.learning.result import Result


@dataclass(frozen=True)
class Roles:
    """The other columns, as they bear on the effect of one treatment on one outcome."""

    adjustment: set[Hashable]
    """The parents of the treatment, the mediators and the outcome, less all that may follow."""
    following: set[Hashable]
    """All that may follow the treatment."""
    mediators: set[Hashable]
    """Those of them that may lead to the outcome."""
    unsettled: set[Hashable]
    """Confounders if they come first, though they may follow. The outcome, if it may be first."""
    doubtful: set[Hashable]
    """Those whose unknown order matters only if an arrow was missed."""
    reverse: bool
    """Whether the outcome surely comes before the treatment."""


def find_roles(result: Result, treatment: Hashable, outcome: Hashable) -> Roles:
    """Double selection (Belloni, Chernozhukov and Hansen 2014), read from the graph.

    A confounder is then lost only if its arrows to the treatment and to the outcome were both
    missed, and so both weak.
    """
    earlier, later = _known_order(result, treatment)
    possible = _possible_arrows(result)
    originals = [_merge_copies(possible, result, end) for end in (treatment, outcome)]
    if originals[0] == originals[1]:
        raise ValueError(
            f"{treatment!r} and {outcome!r} are copies of one column, so neither acts on the other."
        )
    treatment, outcome = originals
    sure = nx.subgraph_view(possible, filter_edge=lambda a, b: not possible.has_edge(b, a))
    above, below = nx.ancestors(sure, treatment), reached_from(sure, {treatment, *later})
    # A learned path from a later tier back to the treatment settles nothing on its way.
    before, after = earlier | (above - below), later | (below - above - earlier)

    # The arrow from the treatment to the outcome, or to a later tier, may have been missed.
    downstream = nx.restricted_view(possible, before, [])
    following = reached_from(downstream, {treatment, outcome, *later} - before)
    upstream = nx.reverse_view(possible.subgraph(following - {treatment}))
    causal = reached_from(upstream, {outcome} & following)
    adjustment = {parent for node in (treatment, *causal) for parent in possible.pred[node]}
    adjustment -= following

    either = set(possible.pred[treatment]) - before - after
    side_paths = nx.restricted_view(downstream, [treatment, outcome], [])
    confounding = reached_from(side_paths, causal - {outcome})
    unsettled = either & (causal | confounding)
    return Roles(
        adjustment,
        following - {treatment},
        causal - {outcome},
        unsettled,
        (either - unsettled) | (adjustment - before),
        outcome in before,
    )


def reached_from(graph: nx.DiGraph, nodes: Iterable[Hashable]) -> set[Hashable]:
    return {node for layer in nx.bfs_layers(graph, list(nodes)) for node in layer}


def _known_order(result: Result, treatment: Hashable) -> tuple[set[Hashable], set[Hashable]]:
    """The columns that the user puts before the treatment, and those put after it."""
    rules, labels = result.evidence.rules, result.evidence.labels
    node = result.evidence.index[treatment]
    rank = rules.tier if rules.order is None else np.argsort(rules.order)
    ranked = (rank >= 0) & (rank[node] >= 0)
    earlier = (ranked & (rank < rank[node])) | (rules.exogenous & ~(ranked & (rank > rank[node])))
    later = ((ranked & (rank > rank[node])) | rules.exogenous[node]) & ~earlier
    earlier[node] = later[node] = False
    return {labels[at] for at in earlier.nonzero()[0]}, {labels[at] for at in later.nonzero()[0]}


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


def _merge_copies(possible: nx.DiGraph, result: Result, label: Hashable) -> Hashable:
    """Cut the column's exact copies off, and return the one of them that holds the arrows."""
    evidence = result.evidence
    sources = evidence.derived.get(evidence.index[label], [])
    original = sources[0] if len(sources) == 1 else evidence.index[label]
    for node, sources in evidence.derived.items():
        if sources == [original]:
            copy = evidence.labels[node]
            possible.remove_edges_from([*possible.in_edges(copy), *possible.out_edges(copy)])
    return evidence.labels[original]
