"""Taking a draft's leaks out of its graph."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from lowcit.graphs.dags import components_of
from lowcit.independence.decisions import Leak, pair
from lowcit.independence.protocol import Outcome, as_array
from lowcit.learning.confirming import confirm
from lowcit.learning.draft import Draft
from lowcit.learning.leaks.drivers import given_drivers
from lowcit.learning.leaks.lines import Lines, adjacency_of, without_arrows
from lowcit.learning.leaks.noise import NO_LEAKS, NoiseLeaks, find_noise_leaks, guess_noise
from lowcit.learning.searching import Proposal, resume_search
from lowcit.support.blas import one_blas_thread
from lowcit.support.switches import Switch

_MAX_FEATURES = 300
"""Among the columns that have edges. A step of a fit grows as the cube of their number."""
_MAX_ARROWS = 1_500
"""Between those features. The test of what a model misses grows as the cube of their number."""
_CASES_OF_GUESS = 500
"""The search for suspects counts the rows as so few. One share of noise is only roughly right, and
more rows would give an arrow to each of its errors."""

NOISE_LEAKS = Switch("noise leaks", "Weak edges that noise in other columns explains are leaks.")
DRIVER_LEAKS = Switch("driver leaks", "Edges that a few hidden drivers explain better are leaks.")


def without_leaks(draft: Draft) -> Draft:
    """Move the arrows that hidden drivers or noise explain to `leaks`, and direct the rest anew."""
    lines = _as_lines(draft)
    if lines is None:
        return draft
    try:
        with one_blas_thread():
            noise = _find_noise(draft, lines)
            by_drivers = _by_drivers(draft, lines, rival_lead=max(noise.lead, 0))
            return by_drivers or _by_noise(draft, noise.arrows) or draft
    except np.linalg.LinAlgError:
        # Some columns all but determine another, which no model with errors can fit.
        return draft


def _as_lines(draft: Draft) -> Lines | None:
    """The columns that have edges; None where no leak is sought."""
    prior = draft.prior
    if draft.score_inputs is None or not prior.run.seeks_leaks:
        return None
    # A leak is tested given all the other parents, however many they are.
    if prior.options.max_order is not None:
        return None
    # One covariance matrix does not describe rows in which different columns were set.
    if prior.features.counted.all() or (draft.dataset.filter_of >= 0).any():
        return None
    leads = prior.features.moments.leads
    arrows = np.array(draft.arrows, np.int64).reshape(-1, 2)
    # An exact sum would make the covariance matrix singular.
    arrows = arrows[prior.active[arrows].all(axis=1)]
    columns = np.unique(arrows)
    too_large = leads[columns].sum() > _MAX_FEATURES or leads[arrows].prod(1).sum() > _MAX_ARROWS
    if too_large or not _has_cycle(arrows, draft.dataset.lags):
        return None
    return Lines.of(draft, columns.tolist())


def _has_cycle(arrows: np.ndarray, lags: Mapping[int, tuple[int, int]]) -> bool:
    """A leak joins columns that another path joins too, so a forest has none."""
    ends = np.unique(arrows).tolist()
    own_past = [(node, lags[node][0]) for node in ends if node in lags]
    edges = arrows.tolist() + own_past
    nodes = max(ends, default=0) + 1
    components = set(components_of(nodes, edges))
    return len(edges) + len(components) > nodes


def _by_drivers(draft: Draft, lines: Lines, rival_lead: float) -> Draft | None:
    redrawn = given_drivers(draft, lines, rival_lead)
    if redrawn is None or not DRIVER_LEAKS.is_on():
        return None
    return _with_leaks(draft, redrawn, _remaining_dependences(redrawn))


def _find_noise(draft: Draft, lines: Lines) -> NoiseLeaks:
    """Leaks leave a triangle's directions to chance, so a search without the noise directs it."""
    share = guess_noise(lines)
    if not share:
        return NO_LEAKS
    assert draft.score_inputs is not None
    features = draft.prior.features
    covariance = features.moments.covariance[0].copy()
    measured = lines.features[lines.is_measured]
    covariance[measured, measured] -= share
    counted_share = min(_CASES_OF_GUESS / lines.cases, 1)
    denoised = draft.prior.with_features(features.with_covariance(covariance, counted_share))
    narrowed = denoised.with_only(adjacency_of(draft.parents))
    strong = without_arrows(draft.parents, lines.columns_of(lines.dwarfed))
    search = resume_search(narrowed, draft.score_inputs, draft.order, strong).search
    return find_noise_leaks(lines, _past_first(draft, search.order), search.parents)


def _search_without(draft: Draft, edges: list[tuple[int, int]]) -> Proposal:
    """Direct the other edges anew: a leak hides whether the column between is a collider."""
    assert draft.score_inputs is not None
    parents = without_arrows(draft.parents, {*edges, *((b, a) for a, b in edges)})
    narrowed = draft.prior.with_only(adjacency_of(parents))
    return resume_search(narrowed, draft.score_inputs, draft.order, parents)


def _by_noise(draft: Draft, explained: list[tuple[int, int]]) -> Draft | None:
    if not explained or not NOISE_LEAKS.is_on():
        return None
    redrawn = confirm(draft.prior, _search_without(draft, explained), may_add=False)

    graph = nx.Graph(redrawn.arrows)
    # The lags depend on each other, though the graph does not say how.
    graph.add_edges_from(itertools.combinations(draft.dataset.lags, 2))
    leaks = []
    for leak in _remaining_dependences(redrawn):
        ends = leak.tail, leak.head
        if all(end in graph for end in ends) and nx.has_path(graph, *ends):
            leaks.append(leak._replace(noisy=tuple(nx.shortest_path(graph, *ends)[1:-1])))
    return _with_leaks(draft, redrawn, leaks)


def _remaining_dependences(draft: Draft) -> list[Leak]:
    """The further arrows that the columns as measured need, in the draft's ordering.

    They are not just those that were taken out, since the others may have turned round.
    """
    assert draft.score_inputs is not None
    prior = draft.prior
    order = _past_first(draft, draft.order)
    required = [list(family) for family in draft.parents]
    held = replace(prior, rules=replace(prior.rules, order=list(order), required=required))
    parents = resume_search(held, draft.score_inputs, order, required).search.parents
    queries = [
        (*prior.among_active(family, without=tail), tail, head)
        for head, family in enumerate(parents)
        for tail in family
        if tail not in required[head] and prior.active[tail] and prior.active[head]
    ]
    if not queries:
        return []
    outcomes = prior.tests.screen(as_array(queries)).tolist()
    return [
        Leak(tail, head, (), Outcome(*fields))
        for (*_, tail, head), fields in zip(queries, outcomes, strict=True)
    ]


def _past_first(draft: Draft, order: Sequence[int]) -> tuple[int, ...]:
    """The ordering, in which every lag can be the tail of a leak."""
    free_lags = {node for node in draft.dataset.lags if node not in draft.prior.derived}
    return tuple(sorted(order, key=lambda node: node not in free_lags))


def _with_leaks(draft: Draft, redrawn: Draft, leaks: list[Leak]) -> Draft:
    """The redrawn graph with its leaks, and with what the tests had denied in the first."""
    had_arrow = {pair(*arrow) for arrow in draft.arrows}
    denied = {ends: decision for ends, decision in draft.decisions.items() if ends not in had_arrow}
    decisions = denied | dict(redrawn.decisions)
    for leak in leaks:
        decisions.pop(pair(leak.tail, leak.head), None)
    return replace(
        redrawn,
        order=_past_first(redrawn, redrawn.order),
        decisions=decisions,
        # The history stays that of the search whose score the user chose.
        history=draft.history,
        leaks=tuple(leaks),
    )
