"""The graph given a few hidden drivers that act on many columns, as the market does on shares.

The drivers and the graph are found in turn, by structural EM (Friedman 1998). A fit of the drivers
says what the features' covariance would be given them, and the search finds that covariance's
graph. A driver has a slope for each column, so it is believed only if it replaces more arrows than
that, and the model with it has the better BIC.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowcit.data.past import earlier_values
from lowcit.independence.decisions import Decision, pair
from lowcit.independence.protocol import Outcome, as_array
from lowcit.learning.confirming import confirm
from lowcit.learning.draft import Draft, Prior
from lowcit.learning.leaks.lines import Lines, adjacency_of, as_correlation, without_arrows
from lowcit.learning.searching import Proposal, resume_search
from lowcit.networks.covariance import CovarianceFit, Pattern, total_effects
from lowcit.support.least_squares import solve_standardised
from lowcit.support.switches import Switch

TRACES = Switch("traces of drivers", "Beside hidden drivers, a far weaker edge is a leak.")

_WORTH_TRYING = 0.2
"""Unless one component wins back this share of what the arrows gain, no more time is spent."""
_MIN_FEATURES = 10
"""Among fewer, a driver can mimic almost any graph, and so cannot be told from edges."""
_MAX_DRIVERS = 8
"""Each further one takes more searches, and graphs with more are too dense to be learned."""
_FIRST_CASES = 100
"""The first search counts the rows as so few, and finds only strong arrows. On all the rows it
would draw weak ones for whatever the first fit of the drivers misses, and keep them."""
_GROWTH = 3
"""Each further search counts so many times as many, until it counts them all."""
_LAST_ROUNDS = 3
"""The most turns of the fit and the search on all the rows."""
_TRACE = 0.05
"""An arrow with less than this share of its ends' information is taken for a trace of the drivers.
They seldom act in exact lines, and enough rows show every bend."""
_LEAST_OWN_SHARE = 0.05
"""Of its error's variance, a feature starts the fit with at least this much of its own."""


class _Attempt(NamedTuple):
    """The graph within rows, given so many drivers."""

    prior: Prior
    """Its features' covariance is that given the past and the drivers."""
    proposal: Proposal
    fit: CovarianceFit
    spared: int
    """How many parameters fewer the model has than the graph without drivers."""
    lead: float
    """By how many nats per case its BIC is the better."""


def given_drivers(draft: Draft, lines: Lines, rival_lead: float) -> Draft | None:
    """The draft's graph given hidden drivers, if their BIC leads its own by more than a rival's."""
    # A driver has a slope for each column, so it cannot replace fewer arrows than columns.
    if lines.is_optional[~lines.is_past].sum() <= (~lines.is_past).sum():
        return None
    present = lines.given_past()
    if not _may_have_drivers(present):
        return None
    held = _with_products_required(draft)
    covariance = draft.prior.features.moments.covariance[0]
    past = lines.features[lines.is_past]
    covariance = _given(covariance, covariance[past], covariance[np.ix_(past, past)])
    best = None
    is_believed = False
    for count in range(1, _MAX_DRIVERS + 1):
        attempt = _alternate(held, present, covariance, count)
        # Traces are real dependences, so they count for the drivers. But too few drivers leave
        # many, so the number of drivers is chosen without them.
        pruned = _without_traces(held, present, attempt)
        if pruned.spared <= 0 or (best is not None and pruned.lead <= best.lead):
            break
        is_believed |= attempt.spared > 0 and attempt.lead > rival_lead
        best = pruned
    if best is None or not is_believed:
        return None
    proposal = _search_lags(held, present, best) if draft.dataset.lags else best.proposal
    confirmed = confirm(draft.prior, proposal, may_add=False)
    return _with_evidence_of_products(_tested_given_drivers(confirmed, best.prior), draft)


def _arrows_of_products(draft: Draft) -> list[tuple[int, int]]:
    """The arrows from two parents whose product their child follows."""
    arrows = []
    for triple in draft.prior.features.interactions:
        for child in sorted(triple.members):
            factors = sorted(triple.members - {child})
            if set(factors) <= set(draft.parents[child]):
                arrows += [(factor, child) for factor in factors]
    return arrows


def _with_products_required(draft: Draft) -> Draft:
    """A covariance given the drivers has no products, so a search under it must keep theirs."""
    required = [list(family) for family in draft.prior.rules.required]
    for tail, head in _arrows_of_products(draft):
        required[head] = sorted({*required[head], tail})
    rules = replace(draft.prior.rules, required=required)
    return replace(draft, prior=replace(draft.prior, rules=rules))


def _with_evidence_of_products(redrawn: Draft, first: Draft) -> Draft:
    """The arrows of products keep the tests and the losses of the search that could see them."""
    decisions = dict(redrawn.decisions)
    losses = dict(redrawn.losses)
    for arrow in set(_arrows_of_products(first)) & set(redrawn.arrows):
        decisions[pair(*arrow)] = first.decisions[pair(*arrow)]
        losses[arrow] = first.losses[arrow]
    return replace(redrawn, decisions=decisions, losses=losses)


def _slopes_of(drivers: int, lines: Lines) -> int:
    """The drivers' slopes, less those that a rotation of them can make zero."""
    return drivers * len(lines) - math.comb(drivers, 2)


def _may_have_drivers(lines: Lines) -> bool:
    """A quick look, with one principal component in place of all the arrows that it may explain."""
    if len(lines) < _MIN_FEATURES or len(lines.explainable) <= _slopes_of(1, lines):
        return False
    apart = lines.fit(lines.without(lines.explainable))
    variances, _ = _components(lines, apart.slopes)
    others = max(variances[:-1].mean(), 1e-12)
    gain = -(math.log(variances[-1]) + (len(lines) - 1) * math.log(others)) / 2
    return gain >= _WORTH_TRYING * (lines.whole_fit.log_likelihood - apart.log_likelihood)


def _components(lines: Lines, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal components of the standardised errors: their variances, rising, and axes."""
    to_errors = np.eye(len(lines)) - slopes
    return np.linalg.eigh(as_correlation(to_errors.T @ lines.correlation @ to_errors))


def _alternate(draft: Draft, lines: Lines, covariance: np.ndarray, count: int) -> _Attempt:
    """Fit so many drivers and search given them, in turn, until the graph stays."""
    assert draft.score_inputs is not None
    arrows = lines.without(lines.explainable)
    fit = _fit_first(lines, arrows, count)
    order: Sequence[int] = draft.order
    parents: Sequence[Sequence[int]] = [()] * len(order)
    for share in _shares_of_rows(lines.cases):
        weights, doubt = _estimate_drivers(fit)
        across = weights @ covariance[lines.features]
        among = across[:, lines.features] @ weights.T + doubt
        prior = _with_covariance(draft.prior, _given(covariance, across, among), share)
        proposal = resume_search(_within_rows(prior), draft.score_inputs, order, parents)
        order = proposal.search.order
        parents = proposal.search.parents
        earlier_arrows = arrows
        arrows = lines.arrows_of(parents)
        fit = _fit_again(lines, arrows, fit)
        if share == 1 and ((arrows | arrows.T) == (earlier_arrows | earlier_arrows.T)).all():
            break
    return _judged(lines, prior, proposal, fit)


def _judged(lines: Lines, prior: Prior, proposal: Proposal, fit: CovarianceFit) -> _Attempt:
    fewer_arrows = int(lines.arrows.sum() - lines.arrows_of(proposal.search.parents).sum())
    slopes = _slopes_of(len(fit.slopes) - len(lines), lines)
    saved = fewer_arrows * lines.arrow_cost - slopes * lines.slope_cost
    lead = fit.log_likelihood - lines.whole_fit.log_likelihood + saved
    return _Attempt(prior, proposal, fit, fewer_arrows - slopes, lead)


def _shares_of_rows(cases: float) -> list[float]:
    shares = []
    share = _FIRST_CASES / cases
    while share < 1:
        shares.append(share)
        share *= _GROWTH
    return shares + [1.0] * _LAST_ROUNDS


def _within_rows(prior: Prior) -> Prior:
    """For a search that leaves the lags out."""
    active = prior.active.copy()
    active[list(prior.dataset.lags)] = False
    return replace(prior, active=active)


def _without_traces(draft: Draft, lines: Lines, attempt: _Attempt) -> _Attempt:
    """The attempt's graph, less the arrows that hold next to nothing of their ends' dependence."""
    assert draft.score_inputs is not None
    search = attempt.proposal.search
    arrows = lines.arrows_of(search.parents)
    covariance = attempt.prior.features.moments.covariance[0]
    given = replace(lines, correlation=covariance[np.ix_(lines.features, lines.features)])
    in_all = -np.log1p(-np.minimum(lines.correlation**2, 1 - 1e-9)) / 2
    is_trace = arrows & (given.fit(arrows).strengths < _TRACE * in_all)
    is_trace &= np.outer(lines.is_measured, lines.is_measured)
    traces = lines.columns_of(np.argwhere(is_trace).tolist())
    if not traces or not TRACES.is_on():
        return attempt
    parents = without_arrows(search.parents, traces)
    narrowed = _within_rows(attempt.prior).with_only(adjacency_of(parents))
    proposal = resume_search(narrowed, draft.score_inputs, search.order, parents)
    fit = _fit_again(lines, lines.arrows_of(proposal.search.parents), attempt.fit)
    return _judged(lines, attempt.prior, proposal, fit)


def _fit_first(lines: Lines, arrows: np.ndarray, count: int) -> CovarianceFit:
    """The drivers start as the principal components of the errors that these arrows leave."""
    start = lines.fit(arrows)
    variances, axes = _components(lines, start.slopes)
    shares = axes[:, -count:] * np.sqrt(np.maximum(variances[-count:] - 1, _LEAST_OWN_SHARE))
    own_shares = np.maximum(1 - (shares**2).sum(axis=1), _LEAST_OWN_SHARE)
    error_variances = start.errors.diagonal()
    loadings = shares.T * np.sqrt(error_variances)
    return _fit(lines, arrows, np.vstack([start.slopes, loadings]), own_shares * error_variances)


def _fit_again(lines: Lines, arrows: np.ndarray, earlier: CovarianceFit) -> CovarianceFit:
    """The fit of other arrows starts from their regressions on the drivers as they were."""
    weights, doubt = _estimate_drivers(earlier)
    across = weights @ lines.correlation
    expected = np.block([[lines.correlation, across.T], [across, across @ weights.T + doubt]])
    has_parent = np.vstack([arrows, np.ones(weights.shape, bool)])
    slopes = np.zeros(has_parent.shape)
    variances = np.empty(len(lines))
    for head in range(len(lines)):
        tails = np.flatnonzero(has_parent[:, head])
        slopes[tails, head] = solve_standardised(
            expected[np.ix_(tails, tails)], expected[tails, head]
        )
        variances[head] = expected[head, head] - slopes[tails, head] @ expected[tails, head]
    return _fit(lines, arrows, slopes, np.maximum(variances, 1e-4))


def _fit(
    lines: Lines, arrows: np.ndarray, slopes: np.ndarray, variances: np.ndarray
) -> CovarianceFit:
    """From these slopes, [feature or driver, feature], and the features' error variances."""
    nodes, size = slopes.shape
    start = np.zeros((nodes, nodes))
    start[:, :size] = slopes
    errors = np.diag(np.append(variances, np.ones(nodes - size)))
    features = np.arange(size)
    pattern = Pattern(
        observed=size,
        free_arrows=np.argwhere(np.vstack([arrows, np.ones((nodes - size, size), bool)])),
        fixed_slopes=np.zeros_like(start),
        free_errors=np.column_stack([features, features]),
        fixed_errors=errors,
    )
    return lines.fit_hidden(pattern, start, errors)


def _estimate_drivers(fit: CovarianceFit) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the features in the drivers' estimates, and the covariance of the errors."""
    size = len(fit.implied)
    loadings = total_effects(fit.slopes)[:size, size:]
    weights = np.linalg.solve(fit.implied, loadings).T
    return weights, np.eye(len(weights)) - weights @ loadings


def _given(covariance: np.ndarray, across: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The features' correlations given some terms, whose covariances with them are `across`."""
    return as_correlation(covariance - across.T @ solve_standardised(among, across))


def _with_covariance(prior: Prior, covariance: np.ndarray, share: float = 1.0) -> Prior:
    return prior.with_features(prior.features.with_covariance(covariance, share))


def _search_lags(draft: Draft, present: Lines, attempt: _Attempt) -> Proposal:
    """Find which lagged arrows stay, given the drivers' past and the edges within rows.

    A lag may have stood in for an earlier value of a driver, or for what that did to a parent.
    """
    assert draft.score_inputs is not None
    dataset = draft.dataset
    features = draft.prior.features
    mass = dataset.design.mass
    featured = np.flatnonzero(features.widths).tolist()
    blocks = [features.features(node, slice(None)) for node in featured]
    rows = _standardised(np.vstack(blocks), mass)
    weights, _ = _estimate_drivers(attempt.fit)
    estimates = weights @ rows[present.features]
    lags = sorted({lag for _, lag in dataset.lags.values()})
    earlier = np.vstack([earlier_values(estimates, dataset.design.past.rows(lag)) for lag in lags])
    earlier = _standardised(earlier, mass)
    weighted = earlier * mass / mass.sum()
    covariance = _given(features.moments.covariance[0], weighted @ rows.T, weighted @ earlier.T)

    prior = _with_covariance(draft.prior, covariance)
    search = attempt.proposal.search
    possible = adjacency_of(search.parents)
    past = list(dataset.lags)
    possible[past] = adjacency_of(draft.parents)[past]
    return resume_search(
        prior.with_only(possible), draft.score_inputs, search.order, search.parents
    )


def _standardised(features: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """[feature, row], with a missing cell at the mean."""
    weights = np.where(np.isnan(features), 0, mass)
    means = (np.nan_to_num(features) * weights).sum(axis=1) / weights.sum(axis=1)
    centred = np.nan_to_num(features - means[:, None])
    variances = centred**2 @ mass / mass.sum()
    return centred / np.sqrt(np.maximum(variances, 1e-300))[:, None]


def _tested_given_drivers(draft: Draft, prior: Prior) -> Draft:
    """With the strength and the sign that each arrow within a row has given the drivers."""
    lags = draft.dataset.lags
    queries = []
    for tail, head in draft.arrows:
        if tail not in lags and prior.active[tail]:
            others = prior.among_active(draft.parents[head], without=tail)
            queries.append((*(other for other in others if other not in lags), tail, head))
    if not queries:
        return draft
    decisions = dict(draft.decisions)
    outcomes = prior.tests.screen(as_array(queries)).tolist()
    for (*given, tail, head), fields in zip(queries, outcomes, strict=True):
        reason = decisions[pair(tail, head)].reason
        decisions[pair(tail, head)] = Decision(reason, tuple(given), Outcome(*fields))
    return replace(draft, decisions=decisions)
