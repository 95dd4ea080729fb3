"""Converting background knowledge between lowcit and causal-learn."""

import itertools
import re
from collections.abc import Hashable, Sequence
from typing import Any

import networkx as nx
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge

from lowcit.causallearn.graphs import node_names
from lowcit.graphs import Knowledge


def to_knowledge(background: Any, labels: Sequence[Hashable]) -> Knowledge:
    """The same rules on the column labels. An unknown name stays, to be refused by name."""
    if not isinstance(background, BackgroundKnowledge):
        raise TypeError(f"causal-learn's {type(background).__name__} is not background knowledge.")
    named = dict(zip(node_names(labels), labels, strict=True))
    known = {str(label): label for label in labels} | named

    def label_of(node: Any) -> Hashable:
        return known.get(node.get_name(), node.get_name())

    def matching(pattern: str) -> list[Hashable]:
        if found := [label for name, label in named.items() if re.match(pattern, name)]:
            return found
        raise ValueError(f"The background knowledge's pattern {pattern!r} matches no column.")

    def arrows(by_node: Any, by_pattern: Any) -> list[tuple[Hashable, Hashable]]:
        pairs = (itertools.product(matching(tail), matching(head)) for tail, head in by_pattern)
        matched = [(a, b) for a, b in itertools.chain.from_iterable(pairs) if a != b]
        return [(label_of(tail), label_of(head)) for tail, head in by_node] + matched

    # The host goes by this map. Its `tier_map` also lists a moved node under its old tier.
    tiers: dict[int, list[Hashable]] = {}
    for node, tier in background.tier_value_map.items():
        tiers.setdefault(tier, []).append(label_of(node))
    forbidden = arrows(background.forbidden_rules_specs, background.forbidden_pattern_rules_specs)
    for tier in background.forbidden_within_tiers:
        forbidden += itertools.permutations(tiers.get(tier, ()), 2)
    return Knowledge(
        required=arrows(background.required_rules_specs, background.required_pattern_rules_specs),
        forbidden=forbidden,
        tiers=[tiers[tier] for tier in sorted(tiers)],
    )


def to_search_space(graph: nx.Graph) -> BackgroundKnowledge:
    """Forbid every pair that the graph does not join.

    causal-learn reads through all the rules at each look-up, so there is one pattern for each
    node rather than a rule for each pair.
    """
    exact = dict(zip(graph, (re.escape(name) + r"\Z" for name in node_names(graph)), strict=True))
    background = BackgroundKnowledge()
    for node in graph:
        if len(graph[node]) < len(graph) - 1:
            spared = "|".join(exact[other] for other in (node, *graph[node]))
            background.add_forbidden_by_pattern(exact[node], f"(?!{spared})")
    return background
