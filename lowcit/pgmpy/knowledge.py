"""Converting background knowledge between lowcit and pgmpy."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import networkx as nx
from pgmpy import causal_discovery

from lowcit.graphs import Knowledge
from lowcit.support.warnings import listed


def to_knowledge(expert: Any, labels: Sequence[Hashable]) -> Knowledge:
    """The same rules; a search space forbids every arrow that it does not list."""
    if not isinstance(expert, causal_discovery.ExpertKnowledge):
        raise TypeError(f"pgmpy's {type(expert).__name__} is not background knowledge.")
    forbidden = list(expert.forbidden_edges or ())
    if expert.search_space:
        forbidden += _arrows_outside(expert.search_space, labels)
    return Knowledge(
        required=expert.required_edges or (), forbidden=forbidden, tiers=expert.temporal_order or ()
    )


def _arrows_outside(
    search_space: Any, labels: Sequence[Hashable]
) -> list[tuple[Hashable, Hashable]]:
    # Version 1.1 turns a strategy's name into the set of its letters.
    if any(isinstance(pair, str) for pair in search_space):
        raise ValueError(
            "search_space must list (source, target) pairs. Leave out a strategy such as "
            "'marginally_dependent': lowcit screens the pairs with its own tests."
        )
    allowed = {(tail, head) for tail, head in search_space}
    if unknown := set(itertools.chain.from_iterable(allowed)) - set(labels):
        raise ValueError(f"search_space names unknown columns: {listed(unknown)}.")
    return [pair for pair in itertools.permutations(labels, 2) if pair not in allowed]


def to_search_space(graph: nx.Graph) -> Any:
    """An `ExpertKnowledge` that allows only the graph's adjacent pairs, either way round."""
    adjacent = set(graph.to_directed().edges)
    # pgmpy takes an empty search space for no limit, so the rest is forbidden outright too.
    others = set(itertools.permutations(graph, 2)) - adjacent
    return causal_discovery.ExpertKnowledge(forbidden_edges=others, search_space=adjacent)
