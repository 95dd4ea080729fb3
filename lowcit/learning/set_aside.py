"""The refinements that give arrows to the columns which the search left out."""

import math
from dataclasses import replace

from lowcit.data.kinds import MAX_STATES
from lowcit.data.units import resemblance
from lowcit.independence.decisions import Decision, Reason, pair
from lowcit.independence.protocol import Outcome
from lowcit.independence.refinement import as_parents
from lowcit.learning.draft import Draft

_MOST_EXPLAINED = 0.99
"""Of a column's variance by its unit, so that the arrow's strength stays finite."""


def with_derived_columns(draft: Draft) -> Draft:
    """Make each derived column a child of its sources. A total that is a cause becomes active."""
    prior = draft.prior.with_causal_totals(draft.parents)
    if not prior.derived:
        return draft
    idle_totals = {total: prior.derived[total] for total in prior.totals if not prior.active[total]}
    prior = replace(prior, low_order=prior.low_order.with_leaves(idle_totals))
    parents = list(draft.parents)
    decisions = dict(draft.decisions)
    for node, sources in prior.derived.items():
        parents[node] = tuple(sources)
        for source in sources:
            others = tuple(other for other in sources if other != source)
            testable = len(others) <= prior.max_order
            outcome = prior.tests.ask(source, node, others) if testable else None
            decisions[pair(source, node)] = Decision(Reason.DERIVED, others, outcome)
    return replace(draft, prior=prior, parents=as_parents(parents), decisions=decisions)


def with_found_unit(draft: Draft) -> Draft:
    """Give a unit that was found, not named, an arrow to each column in which it has a level."""
    dataset = draft.dataset
    unit = dataset.found_unit
    if unit is None or draft.prior.rules.order is not None:
        return draft
    if len(dataset.source.columns[unit].states) > MAX_STATES:
        return draft

    parents = list(draft.parents)
    decisions = dict(draft.decisions)
    losses = dict(draft.losses)
    for node, outcome in _columns_with_levels(draft, unit).items():
        parents[node] = tuple({*parents[node], unit})
        decisions[pair(unit, node)] = Decision(Reason.DEPENDENT, (), outcome)
        losses[unit, node] = -math.log(max(outcome.p_value, 1e-300)), 0.0
    order = draft.order
    if not parents[unit]:
        order = (unit, *(node for node in order if node != unit))
    return replace(
        draft, order=order, parents=as_parents(parents), decisions=decisions, losses=losses
    )


def _columns_with_levels(draft: Draft, unit: int) -> dict[int, Outcome]:
    """The columns whose means differ between the units, each with the test that shows it."""
    prior = draft.prior
    dataset = draft.dataset
    level = prior.alpha / len(dataset.labels)
    outcomes = {}
    for node in prior.active.nonzero()[0].tolist():
        # A column that is constant within units has the arrows of the table of units.
        if node in dataset.design.constant or not prior.rules.allowed[unit, node]:
            continue
        values = dataset.lead(node)
        share, p_value, _ = resemblance(values, dataset.design.unit_codes)
        if p_value < level:
            outcomes[node] = Outcome(
                p_value=p_value,
                strength=-math.log1p(-min(share, _MOST_EXPLAINED)) / 2,
                rows=len(values),
                degenerate=False,
                sign=0,
                independent=False,
            )
    return outcomes
