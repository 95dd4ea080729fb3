"""The M step of structural EM: the main search, on a completed table."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lowcit.data.counts import prepare_counts
from lowcit.graphs.dags import arrows_of
from lowcit.graphs.knowledge import Rules
from lowcit.graphs.orderings import Genetics
from lowcit.latent.suggestions.networks import LatentDraft
from lowcit.scores.expected import ExpectedScore
from lowcit.search.ordering import OrderSearch
from lowcit.support.workers import Workers


def rewire(
    draft: LatentDraft,
    rng: np.random.Generator,
    region: Collection[int],
    *,
    penalty: float | None = None,
    thorough: bool = False,
    frozen: Collection[int] = (),
    only_add: bool = False,
) -> LatentDraft:
    """Choose again the parents of the nodes in `region`, under the expected score.

    A `thorough` search also tries each arrow reversed. The `frozen` nodes get no new child, and
    with `only_add` no arrow is lost.
    """
    table = draft.table
    rules = _rules_for(draft, region, frozen, only_add)
    associations = _associations(draft)
    counts = prepare_counts(draft.codes, np.array(draft.sizes), table.draw_units, table.unit)
    search = OrderSearch(
        score=ExpectedScore(counts, table.width, penalty or table.penalty),
        associations=associations,
        related=associations > 0,
        rules=rules,
        active=np.ones(len(draft.nodes), bool),
        rng=rng,
        workers=Workers(),
    )
    search.start_from(draft.order, [sorted(tails) for tails in draft.parents], sorted(region))
    if thorough:
        search.evolve(Genetics(generations=2))
    parents = list(map(frozenset, search.parents))
    for node in draft.hidden:
        _point_outwards(parents, node, draft.hidden, rules)
    return replace(draft, parents=tuple(parents))


def _associations(draft: LatentDraft) -> np.ndarray:
    """[node, other]: larger for a likelier parent, and zero for one that is not tried."""
    table = draft.table
    associations = np.zeros((len(draft.nodes), len(draft.nodes)))
    for column, associates in enumerate(table.associates):
        associations[column, associates] = table.strength[column, associates]
    # A hidden node is tried first as a parent of any node, and its own come from its blanket.
    associations[:, table.width :] = np.inf
    for node in draft.hidden:
        associations[node, list(draft.blanket(node))] = np.inf
    return associations


def _rules_for(
    draft: LatentDraft, region: Collection[int], frozen: Collection[int], only_add: bool
) -> Rules:
    """The knowledge, and the limits of one call of `rewire`, as rules on all the nodes."""
    knowledge = draft.table.rules
    for_hidden = (0, len(draft.hidden))
    exogenous = np.pad(knowledge.exogenous, for_hidden)
    in_region = np.isin(draft.nodes, list(region))

    allowed = np.pad(knowledge.allowed, for_hidden, constant_values=True)
    np.fill_diagonal(allowed, False)
    for node in draft.hidden:
        allowed[: draft.table.width, node] = _may_point_into(draft, node)
    allowed[:, exogenous] = False
    allowed[:, ~in_region] = False
    allowed[list(frozen)] = False
    # An arrow that is there may always stay.
    tails, heads = np.array(arrows_of(draft.parents), int).reshape(-1, 2).T
    allowed[tails, heads] = True

    required = [*knowledge.required, *([] for _ in draft.hidden)]
    for node in draft.nodes:
        if only_add or not in_region[node]:
            required[node] = sorted(draft.parents[node])
    tier = np.pad(knowledge.tier, for_hidden, constant_values=-1)
    return Rules(allowed=allowed, required=required, tier=tier, exogenous=exogenous, order=None)


def _may_point_into(draft: LatentDraft, node: int) -> np.ndarray:
    """Which columns may be a hidden node's parents: it is no way round a forbidden arrow."""
    children = draft.children(node)
    allowed = draft.table.rules.allowed[:, children]
    # A child that became a parent would need no arrow to itself.
    allowed[children, range(len(children))] = True
    return np.asarray(allowed.all(axis=1))


def _point_outwards(parents: list[frozenset[int]], node: int, hidden: range, rules: Rules) -> None:
    """Of equivalent DAGs, take one in which the columns around a node are its children.

    Each step reverses a covered arrow, whose ends have the same other parents (Chickering 1995).
    """
    while _reverse_an_arrow(parents, node, hidden, rules):
        pass


def _reverse_an_arrow(
    parents: list[frozenset[int]], node: int, hidden: range, rules: Rules
) -> bool:
    """Reverse one covered arrow from a column into the node, and say whether there was one."""
    for tail in sorted(parents[node].difference(hidden)):
        # The arrow may become covered once the column has lost its further parents.
        if parents[node] - {tail} < parents[tail]:
            _point_outwards(parents, tail, hidden, rules)
        covered = parents[node] == parents[tail] | {tail}
        if covered and rules.allowed[node, tail] and tail not in rules.required[node]:
            parents[node] = parents[tail]
            parents[tail] = parents[tail] | {node}
            return True
    return False
