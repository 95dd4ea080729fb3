"""The stage in which tests confirm the arrows that the score proposed."""

from dataclasses import replace

import numpy as np

from lowcit.graphs.dags import arrows_of
from lowcit.independence.decisions import Decision, pair
from lowcit.independence.refinement import TestedGraph, as_parents
from lowcit.learning.draft import Draft, Losses, Prior
from lowcit.learning.searching import Proposal
from lowcit.search.derived import order_with_derived
from lowcit.search.ordering import OrderSearch
from lowcit.search.pruning import Pruner, deny_in_equivalents, explain_absent
from lowcit.support.switches import Switch

_MENDINGS = 2
"""How often the search may replace the arrows that the tests removed, before their word stands."""

CONFIRMATION = Switch("confirmation", "A test may remove an arrow that the score proposed.")
EQUIVALENT_GRAPHS = Switch(
    "equivalent graphs", "An arrow is also tested in the graphs that score the same."
)


def confirm(prior: Prior, proposal: Proposal, *, may_add: bool = True) -> Draft:
    """Test the proposed arrows, and let the search mend what the tests remove.

    This uses the proposal up, since its search goes on. Unless `may_add`, no test brings an arrow
    that the score left out.
    """
    search = proposal.search
    removed: dict[tuple[int, int], Decision] = {}
    # Another test may see what the score cannot, but the built-in ones would only overfit.
    repair = may_add and not prior.tests.test.compiled and prior.has_p_values
    graph = _test_arrows(prior, search, repair)
    for _ in range(_MENDINGS):
        denied = _denied(prior, graph, _proposed(prior, search))
        if not denied:
            break
        removed |= denied
        search.forbid(denied)
        graph = _test_arrows(prior, search, repair)

    weighed = search.weigh()
    losses = {arrow: loss for arrow, loss in weighed.items() if arrow[1] not in prior.derived}
    losses = {**losses, **_losses_of_added(search, graph, losses)}
    history = list(search.history)
    if search.fitness != history[-1]:
        history.append(search.fitness)
    return Draft(
        order=graph.order,
        parents=graph.parents,
        decisions={**removed, **graph.decisions},
        prior=prior,
        history=tuple(history),
        losses=_discounted(losses, prior.features.evidence_shares),
        cut_short=search.cut_short,
        score_inputs=proposal.score_inputs,
    )


def with_absences_explained(draft: Draft) -> Draft:
    """Add a test for each pair of the prior graph to which the score gave no arrow."""
    if not draft.is_scored:
        return draft
    decisions = explain_absent(draft.prior, draft.measured)
    return replace(draft, decisions={**draft.decisions, **decisions})


def _proposed(prior: Prior, search: OrderSearch) -> list[list[int]]:
    """The parents in the search's best graph. Those of a derived column are known already."""
    return [[] if node in prior.derived else family for node, family in enumerate(search.parents)]


def _test_arrows(prior: Prior, search: OrderSearch, repair: bool) -> TestedGraph:
    """What the tests leave of the search's best graph."""
    search.polish()
    parents = _proposed(prior, search)
    order = prior.rules.order
    if order is None:
        order = prior.rules.comply(search.order, arrows_of(parents))
        order = order_with_derived(order, parents, prior.derived)
    graph = Pruner(prior.with_causal_totals(parents), order).run(parents, repair)
    if set(arrows_of(parents)) - set(graph.arrows) and not CONFIRMATION.is_on():
        graph = replace(graph, parents=as_parents(parents))
    return graph


def _denied(
    prior: Prior, graph: TestedGraph, proposed: list[list[int]]
) -> dict[tuple[int, int], Decision]:
    """The proposed pairs that a test found independent."""
    arrows = arrows_of(proposed)
    pairs = [pair(tail, head) for tail, head in arrows if tail not in graph.parents[head]]
    if pairs:
        return {ends: graph.decisions[ends] for ends in pairs}
    denied = deny_in_equivalents(prior.with_causal_totals(graph.parents), graph)
    return denied if denied and CONFIRMATION.is_on() and EQUIVALENT_GRAPHS.is_on() else {}


def _losses_of_added(search: OrderSearch, graph: TestedGraph, losses: Losses) -> Losses:
    """For the arrows that the tests recovered. The score says nothing of their directions."""
    added = sorted((head, tail) for tail, head in graph.arrows if (tail, head) not in losses)
    if not added:
        return {}
    gains = search.gains(np.array(added)).tolist()
    return {(tail, head): (gain, 0.0) for (head, tail), gain in zip(added, gains, strict=True)}


def _discounted(losses: Losses, shares: np.ndarray) -> Losses:
    """Where rows depend on each other, a pair has only a share of their evidence."""
    if not len(shares):
        return losses
    return {
        arrow: (dropped * shares[arrow], reversed_ * shares[arrow])
        for arrow, (dropped, reversed_) in losses.items()
    }
