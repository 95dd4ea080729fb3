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
    by_node_name = dict(zip(node_names(labels), labels, strict=True))
    by_any_name = {str(label): label for label in labels} | by_node_name

    def label_of(node: Any) -> Hashable:
        return by_any_name.get(node.get_name(), node.get_name())

    def matching(pattern: str) -> list[Hashable]:
        matches = [label for name, label in by_node_name.items() if re.match(pattern, name)]
        if not matches:
            raise ValueError(f"The background knowledge's pattern {pattern!r} matches no column.")
        return matches

    def list_arrows(node_rules: Any, pattern_rules: Any) -> list[tuple[Hashable, Hashable]]:
        arrows = [(label_of(tail), label_of(head)) for tail, head in node_rules]
        for tail_pattern, head_pattern in pattern_rules:
            pairs = itertools.product(matching(tail_pattern), matching(head_pattern))
            arrows += [(tail, head) for tail, head in pairs if tail != head]
        return arrows

    # The host goes by this map. Its `tier_map` also lists a moved node under its old tier.
    tiers: dict[int, list[Hashable]] = {}
    for node, tier in background.tier_value_map.items():
        tiers.setdefault(tier, []).append(label_of(node))
    forbidden = list_arrows(
        background.forbidden_rules_specs, background.forbidden_pattern_rules_specs
    )
    for tier in background.forbidden_within_tiers:
        forbidden += itertools.permutations(tiers.get(tier, ()), 2)
    required = list_arrows(background.required_rules_specs, background.required_pattern_rules_specs)
    return Knowledge(
        required=required, forbidden=forbidden, tiers=[tiers[tier] for tier in sorted(tiers)]
    )


def to_search_space(graph: nx.Graph) -> BackgroundKnowledge:
    """Forbid every pair that the graph does not join.

    causal-learn reads through all the rules at each look-up, so there is one pattern for each
    node rather than a rule for each pair.
    """
    # The host's patterns match prefixes, so that X1 would match X10 without the anchor.
    patterns = {
        node: re.escape(name) + r"\Z" for node, name in zip(graph, node_names(graph), strict=True)
    }
    background = BackgroundKnowledge()
    for node in graph:
        neighbours = graph[node]
        if len(neighbours) < len(graph) - 1:
            allowed = "|".join(patterns[other] for other in (node, *neighbours))
            background.add_forbidden_by_pattern(patterns[node], f"(?!{allowed})")
    return background
