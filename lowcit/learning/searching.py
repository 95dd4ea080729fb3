"""The stage in which a score orders the columns and proposes each one's parents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowcit.data import Dataset
from lowcit.families.additive import find_causes
from lowcit.families.likelihood import Likelihood
from lowcit.graphs.dags import arrows_of, nearest_order
from lowcit.graphs.knowledge import Rules
from lowcit.independence.low_order import MARGINAL
from lowcit.learning.draft import Prior, ScoreInputs
from lowcit.scores.choice import OutsideScore
from lowcit.scores.protocol import Score
from lowcit.search.derived import with_totals_for_parts
from lowcit.search.imputation import Imputer, strongest_forest
from lowcit.search.ordering import OrderSearch
from lowcit.support.switches import Switch

_IMPUTATIONS = 4
"""The generations after each of which the missing cells are drawn again, under the better graph."""
_FIRST_SAMPLE = 15_000
"""In cases. Counting takes most of a search, so a far larger table is first searched on so many."""
_GROWTH = 8
"""Each sample is so many times the last, so that together they cost little beside the table."""
_CHANCE_NEIGHBOURS = 0.1
"""Expected false neighbours per column: a pair starts as a candidate if p < this / columns.

In a wide table the others would be tried in every family, and give most columns additive causes.
"""
_MAX_LOST_PAIRS = 300_000
"""About so many separated pairs are tried as lost arrows, which takes about a second."""
_ALWAYS_TRIED = 0.05
"""However wide the table, a pair whose marginal p-value is below this is among them."""

PRIOR_GRAPH = Switch("prior graph", "The search starts from the pairs that no test separated.")
TOTALS_FOR_PARTS = Switch("totals for parts", "A total is tried in place of its parts as a parent.")


class Proposal(NamedTuple):
    """A finished search, which the tests may ask to go on."""

    search: OrderSearch
    score_inputs: ScoreInputs | None


def search(prior: Prior) -> Proposal:
    """Run the genetic search from the prior graph, under the user's score."""
    options = prior.options
    if options.score.make is not None:
        dataset = prior.dataset
        local_score = options.score.make(dataset)
        score = OutsideScore(local_score, dataset.labels, options.penalty, dataset.design.size)
        order_search = start_search(prior, score)
        order_search.evolve(prior.run.genetics)
        return Proposal(order_search, None)
    proposal = _search_growing_samples(prior)
    if prior.totals:
        _try_totals_for_parts(prior, proposal.search)
    return proposal


def start_search(prior: Prior, score: Score) -> OrderSearch:
    """A search whose first candidates are each column's neighbours in the prior graph."""
    low_order = prior.low_order
    level = max(_MAX_LOST_PAIRS / low_order.p_value.size, _ALWAYS_TRIED)
    # A pair that some column separated has that test's p-value, and was dependent without it.
    related = ~(low_order.p_value > level) | (low_order.separator > MARGINAL)
    associations = _associations(prior)
    if not PRIOR_GRAPH.is_on():
        shuffled = np.random.default_rng(0).random(associations.shape)
        associations = shuffled + shuffled.T
        related = np.ones_like(related)
    rules, active = _with_totals(prior)
    workers = prior.options.workers
    return OrderSearch(score, associations, related, rules, active, prior.run.rng, workers)


def resume_search(
    prior: Prior, inputs: ScoreInputs, order: Sequence[int], parents: Sequence[Sequence[int]]
) -> Proposal:
    """A new search from this graph, under a prior with other rules."""
    order_search = start_search(prior, likelihood_of(prior, inputs))
    with_required = [
        sorted({*family, *required})
        for family, required in zip(parents, order_search.rules.required, strict=True)
    ]
    order_search.start_from(list(order), with_required, range(len(order)))
    order_search.evolve(prior.run.genetics)
    return Proposal(order_search, inputs)


def likelihood_of(prior: Prior, inputs: ScoreInputs) -> Likelihood:
    """The built-in score."""
    return Likelihood(prior.features, inputs.counts, inputs.causes, prior.options.penalty)


def _search_growing_samples(prior: Prior) -> Proposal:
    """Search on a sample of a tall table, and then settle what is doubtful on ever more rows."""
    dataset = sample = prior.dataset
    rng = prior.run.rng
    if _counted(prior).any() and len(dataset.examples) > 2 * _FIRST_SAMPLE:
        sample = dataset.sampled(_FIRST_SAMPLE, rng)
    causes = find_causes(prior.low_order.separator, _beyond_chance(prior), _counted(prior))
    order_search, inputs = _search_sample(prior, sample, causes)
    while sample is not dataset:
        assert isinstance(order_search.score, Likelihood)
        is_additive = order_search.score.outcomes
        causes = {node: parents for node, parents in causes.items() if is_additive[node]}
        size = _GROWTH * int(sample.design.counts.sum())
        sample = dataset if 2 * size > len(dataset.examples) else dataset.sampled(size, rng)
        imputer = _imputer(prior, sample)
        if imputer is None:
            counts = sample.counts
        else:
            counts = imputer.redraw(_among_counted(prior, order_search.parents))
        inputs = ScoreInputs(counts, causes)
        order_search.on_more_rows(likelihood_of(prior, inputs))
    return Proposal(order_search, inputs)


def _search_sample(
    prior: Prior, sample: Dataset, causes: Mapping[int, list[int]]
) -> tuple[OrderSearch, ScoreInputs]:
    """Where counted cells are missing, the first generations take turns with filling them."""
    genetics = prior.run.genetics
    imputer = _imputer(prior, sample)
    if imputer is None:
        inputs = ScoreInputs(sample.counts, causes)
        order_search = start_search(prior, likelihood_of(prior, inputs))
    else:
        counted = _counted(prior)
        forest = strongest_forest(_associations(prior) * np.outer(counted, counted))
        inputs = ScoreInputs(imputer.redraw(forest), causes)
        order_search = start_search(prior, likelihood_of(prior, inputs))
        for _ in range(_IMPUTATIONS):
            order_search.evolve(replace(genetics, generations=1))
            counts = imputer.redraw(_among_counted(prior, order_search.parents))
            inputs = ScoreInputs(counts, causes)
            order_search.use(likelihood_of(prior, inputs))
    order_search.evolve(genetics)
    return order_search, inputs


def _try_totals_for_parts(prior: Prior, order_search: OrderSearch) -> None:
    assert isinstance(order_search.score, Likelihood)
    totals = {total: prior.derived[total] for total in prior.totals}
    parents = with_totals_for_parts(
        order_search.parents, totals, order_search.rules, order_search.score.of
    )
    if parents != order_search.parents and TOTALS_FOR_PARTS.is_on():
        order = nearest_order(order_search.order, arrows_of(parents)) or order_search.order
        order_search.start_from(order, parents, range(len(order)))
        order_search.evolve(prior.run.genetics)


def _with_totals(prior: Prior) -> tuple[Rules, np.ndarray]:
    """The rules and the active columns of a search in which each total has just its parts."""
    if not prior.totals:
        return prior.rules, prior.active
    allowed = prior.rules.allowed.copy()
    required = list(prior.rules.required)
    active = prior.active.copy()
    for total in prior.totals:
        parts = prior.derived[total]
        active[total] = True
        required[total] = parts
        allowed[:, total] = False
        allowed[parts, total] = True
    return replace(prior.rules, allowed=allowed, required=required), active


def _beyond_chance(prior: Prior) -> np.ndarray:
    """The prior graph, without the pairs that so many tests may have joined by chance."""
    by_chance = prior.low_order.p_value > _CHANCE_NEIGHBOURS / len(prior.active)
    return prior.low_order.adjacent & ~by_chance


def _associations(prior: Prior) -> np.ndarray:
    """The information in each pair that is adjacent beyond chance, which is never quite 0."""
    return np.where(_beyond_chance(prior), np.fmax(prior.low_order.strength, 0) + 1e-12, 0)


def _counted(prior: Prior) -> np.ndarray:
    return prior.features.counted & prior.active


def _imputer(prior: Prior, sample: Dataset) -> Imputer | None:
    """None unless some counted column has missing cells."""
    counted = _counted(prior)
    incomplete = prior.dataset.counts.incomplete[: len(counted)]
    if not (incomplete & counted).any():
        return None
    return Imputer(sample, counted, prior.run.rng)


def _among_counted(prior: Prior, parents: Sequence[Sequence[int]]) -> list[list[int]]:
    counted = _counted(prior).tolist()
    return [
        [parent for parent in family if counted[parent] and counted[child]]
        for child, family in enumerate(parents)
    ]
