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
    table, nodes = draft.table, len(draft.sizes)
    tails, heads = np.array(arrows_of(draft.parents), int).reshape(-1, 2).T
    free = np.isin(np.arange(nodes), list(region))
    rules = _rules_for(draft)
    rules.allowed[:, ~free] = rules.allowed[list(frozen)] = False
    rules.allowed[tails, heads] = True
    for node in range(nodes):
        if only_add or not free[node]:
            rules.required[node] = sorted(draft.parents[node])
    associations = np.zeros((nodes, nodes))
    for column, associates in enumerate(table.associates):
        associations[column, associates] = table.strength[column, associates]
    for node in draft.hidden:
        associations[:, node] = associations[node, list(draft.blanket(node))] = associations[
            node, table.width :
        ] = np.inf
    counts = prepare_counts(draft.codes, np.array(draft.sizes), table.draw_units, table.unit)
    score = ExpectedScore(counts, table.width, penalty or table.penalty)
    search = OrderSearch(
        score, associations, associations > 0, rules, np.ones(nodes, bool), rng, Workers()
    )
    search.start_from(draft.order, [sorted(family) for family in draft.parents], sorted(region))
    if thorough:
        search.evolve(Genetics(generations=2))
    parents = list(map(frozenset, search.parents))
    _point_outwards(parents, draft.hidden, rules)
    return replace(draft, parents=tuple(parents))


def _rules_for(draft: LatentDraft) -> Rules:
    """The user's knowledge, and what follows from it for the hidden nodes."""
    rules, hidden = draft.table.rules, len(draft.hidden)
    allowed = np.pad(rules.allowed, (0, hidden), constant_values=True)
    exogenous = np.pad(rules.exogenous, (0, hidden))
    allowed[:, exogenous] = False
    np.fill_diagonal(allowed, False)
    for node in draft.hidden:
        # A hidden node is no way round an arrow that is ruled out.
        banned = ~rules.allowed[:, draft.children(node)]
        banned[draft.children(node), range(banned.shape[1])] = False
        allowed[: len(banned), node] = ~banned.any(axis=1)
    required = [*rules.required, *([] for _ in draft.hidden)]
    return Rules(
        allowed, required, np.pad(rules.tier, (0, hidden), constant_values=-1), exogenous, None
    )


def _point_outwards(parents: list[frozenset[int]], hidden: range, rules: Rules) -> None:
    """Of equivalent DAGs, take one in which columns are the hidden nodes' children.

    Each step reverses a covered arrow, whose ends have the same other parents (Chickering 1995).
    """

    def lift(node: int) -> None:
        while True:
            columns = [tail for tail in sorted(parents[node]) if tail not in hidden]
            for tail in columns:
                if parents[node] - {tail} < parents[tail]:
                    lift(tail)
                covered = parents[node] == parents[tail] | {tail}
                if covered and rules.allowed[node, tail] and tail not in rules.required[node]:
                    parents[node], parents[tail] = parents[tail], parents[tail] | {node}
                    break
            else:
                return

    for node in hidden:
        lift(node)
