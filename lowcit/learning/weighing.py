"""The last stage that needs the rows: it weighs the evidence, and builds the `Result`."""

import math
from collections.abc import Hashable

import numpy as np

from lowcit.evidence import Evidence
from lowcit.evidence.absences import screen_absences
from lowcit.independence.choice import default_test
from lowcit.independence.decisions import Decision, pair
from lowcit.independence.protocol import CITest
from lowcit.learning.diagnostics import report_functions, report_search, report_sparse_pairs
from lowcit.learning.draft import Draft
from lowcit.learning.orders import Ordering
from lowcit.learning.result import Result
from lowcit.networks import Schema


def describe(draft: Draft, warnings: list[str]) -> Result:
    """The result under the user's labels. `warnings` is gathering those of the run."""
    prior = draft.prior
    options = prior.options
    dataset = draft.dataset
    source = dataset.source
    report_search(draft)
    functions = report_functions(draft)
    evidence = weigh(draft)
    own_nodes = [node for node in np.argsort(source.positions).tolist() if node not in dataset.lags]
    return Result(
        kinds={source.labels[node]: dataset.kinds[node] for node in own_nodes},
        tests_by_order=dict(sorted(prior.tests.tests_by_order.items())),
        variant="paper" if options.paper else "robust",
        test=prior.tests.test.name,
        score=_name_score(draft),
        alpha=options.alpha,
        rows=int(source.design.counts.sum()),
        missing_share=source.missing_share,
        functions={label: functions[label] for label in functions if label not in evidence.lags},
        warnings=warnings,
        ordering=describe_order(draft) if options.order is None else None,
        knowledge=prior.knowledge,
        evidence=evidence,
        schema=Schema.of(dataset),
    )


def describe_order(draft: Draft) -> Ordering:
    order = [draft.dataset.labels[node] for node in draft.order]
    measure = "likelihood" if draft.is_scored else "g"
    return Ordering(order, draft.history[-1], measure, list(draft.history))


def weigh(draft: Draft, graph_only: bool = False) -> Evidence:
    """The record of the graph. With `graph_only`, nothing more is tested or reported."""
    prior = draft.prior
    dataset = draft.dataset
    labels = dataset.labels
    uses_rows = not dataset.is_blank and not graph_only
    test = _misfit_test(draft) if uses_rows else None
    lags: dict[Hashable, tuple[Hashable, int]] = {
        labels[node]: (labels[column], lag) for node, (column, lag) in dataset.lags.items()
    }
    return Evidence(
        labels=labels,
        lags=lags,
        positions=dataset.source.positions,
        order=list(draft.order),
        parents=[list(family) for family in draft.parents],
        decisions=_within_entropies(draft),
        losses=dict(draft.losses) if draft.is_scored else None,
        alpha=prior.alpha,
        separator=prior.low_order.separator,
        p_value=prior.low_order.p_value,
        absences=screen_absences(prior, draft.measured, test, dataset.lags),
        cases=float(dataset.design.mass.sum()),
        undersampled=report_sparse_pairs(draft) if uses_rows else set(),
        set_aside=dataset.set_aside,
        derived=dict(prior.derived),
        rules=prior.rules,
        experiment_of=dataset.source.design.experiments(labels),
        leaks=draft.leaks,
    )


def _within_entropies(draft: Draft) -> dict[tuple[int, int], Decision]:
    """The decisions, with no arrow stronger than the information that either of its ends holds.

    A strength from features is that of normal columns, which have no such bound.
    """
    dataset = draft.dataset
    decisions = dict(draft.decisions)
    if dataset.is_blank or draft.prior.features.counted.all():
        return decisions
    with_states = [node for node in dataset.active_nodes if dataset.kinds[node] != "continuous"]
    most = dict(zip(with_states, dataset.entropies(with_states).tolist(), strict=True))
    for arrow in draft.arrows:
        decision = decisions[pair(*arrow)]
        bound = min(most.get(end, math.inf) for end in arrow)
        if decision.outcome is not None and decision.outcome.strength > bound:
            outcome = decision.outcome._replace(strength=bound)
            decisions[pair(*arrow)] = decision._replace(outcome=outcome)
    return decisions


def _misfit_test(draft: Draft) -> CITest:
    """The misfit needs a test that is quick and keeps its level, whichever test made the graph."""
    prior = draft.prior
    if prior.options.test.name == "auto" and not prior.options.paper:
        return prior.tests.test
    return default_test(prior.features, prior.alpha)


def _name_score(draft: Draft) -> str | None:
    """The user's name for the score; for "auto", that of the model which it came to."""
    score = draft.prior.options.score
    if score is None or score.name != "auto":
        return score and score.name
    dataset = draft.dataset
    all_counted = draft.prior.features.counted[dataset.active].all()
    if all_counted and "continuous" not in dataset.kinds:
        return "multinomial"
    return "gaussian" if dataset.linear else "mixed"
