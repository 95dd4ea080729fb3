"""The refinement that learns a graph again with the products that its sums leave out."""

from collections.abc import Sequence

from lowcit.families.features import Interaction
from lowcit.families.products import find_interactions
from lowcit.graphs.dags import arrows_of, nearest_order
from lowcit.independence.decisions import pair
from lowcit.learning.confirming import confirm
from lowcit.learning.draft import Draft, Prior
from lowcit.learning.searching import Proposal, likelihood_of, start_search
from lowcit.search.ordering import OrderSearch
from lowcit.support.switches import Switch

_ROUNDS = 2
"""A product may show only once the graph has been mended by another."""
_BY_CHANCE = 3
"""In nats. A second search may find an arrow that gains so little, with products or without."""
_DENSE_PARENTS = 6
"""A graph with more parents per column than this stands in for hidden causes."""
_DENSE_ARROWS = 500
"""If it also has more arrows than this, a search with products would take too long."""

PRODUCTS = Switch("products", "A column may follow the product of two of its parents.")
PRODUCTS_ADD_NO_ARROWS = Switch(
    "products add no arrows", "Products are dropped if they bring arrows other than their own."
)


def with_products(draft: Draft) -> Draft:
    """Search again with the interactions that the graph's residuals show, while there are any."""
    most_arrows = max(_DENSE_PARENTS * draft.prior.active.sum(), _DENSE_ARROWS)
    if draft.score_inputs is None or len(draft.arrows) > most_arrows:
        return draft
    for _ in range(_ROUNDS):
        prior = draft.prior
        parents = [list(family) for family in draft.parents]
        triples = find_interactions(prior.features, parents, prior.active, prior.options.penalty)
        if not triples or not PRODUCTS.is_on():
            break
        extended = prior.with_features(prior.features.with_products(triples))
        rival = confirm(extended, search_with_products(extended, draft, triples))
        if _adds_other_arrows(draft, rival) and PRODUCTS_ADD_NO_ARROWS.is_on():
            break
        draft = rival
    return draft


def search_with_products(prior: Prior, draft: Draft, triples: list[Interaction]) -> Proposal:
    """A new search from the draft, under a prior whose features have these new products."""
    assert draft.score_inputs is not None
    order_search = start_search(prior, likelihood_of(prior, draft.score_inputs))
    order = list(draft.order)
    parents = [
        sorted({*family, *required})
        for family, required in zip(draft.parents, order_search.rules.required, strict=True)
    ]
    for triple in triples:
        order, parents = _with_family(order_search, order, parents, triple)
    order_search.start_from(order, parents, range(len(order)))
    order_search.evolve(prior.run.genetics)
    return Proposal(order_search, draft.score_inputs)


def _with_family(
    order_search: OrderSearch, order: list[int], parents: list[list[int]], triple: Interaction
) -> tuple[list[int], list[list[int]]]:
    """The ordering and the graph with the triple made a family, if that can close no cycle.

    Neither parent alone need gain anything, so no single step of the search would get there.
    """
    for child in (triple.child, triple.a, triple.b):
        changed = _pointing_to(child, triple.members, parents)
        if not order_search.candidates.eligible[child, changed[child]].all():
            continue
        arrows = arrows_of(changed) + order_search.rules.required_arrows
        if acyclic_order := nearest_order(order, arrows):
            return acyclic_order, changed
    return order, parents


def _pointing_to(
    child: int, members: frozenset[int], parents: Sequence[list[int]]
) -> list[list[int]]:
    """The graph in which the other members are parents of this one, and not its children."""
    changed = list(parents)
    for member in members:
        changed[member] = [parent for parent in parents[member] if parent != child]
    changed[child] = sorted({*parents[child], *members} - {child})
    return changed


def _adds_other_arrows(draft: Draft, rival: Draft) -> bool:
    """Products should add no arrows but their own. If they do, they only stood in for a misfit."""
    expected = {pair(*arrow) for arrow in draft.losses}
    for triple in rival.prior.features.interactions:
        expected |= {pair(triple.child, triple.a), pair(triple.child, triple.b)}
    clear = sum(
        pair(*arrow) in expected or dropped > _BY_CHANCE
        for arrow, (dropped, _) in rival.losses.items()
    )
    return clear > len(expected)
