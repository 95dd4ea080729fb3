"""The effect where cells are missing at random."""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from lowcit.analysis.effects.candidates import LEVEL, Candidates
from lowcit.analysis.effects.contrasts import estimate_on_complete_rows
from lowcit.analysis.effects.imputation import impute, pool
from lowcit.analysis.effects.models import refine
from lowcit.analysis.effects.question import (
    Added,
    AdjustedEffect,
    Adjustment,
    NotIdentifiedError,
    Question,
)
from lowcit.analysis.effects.regression import AdaptiveRegression, Offer
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import main_term
from lowcit.support.warnings import listed

_ENOUGH_SHARE = 0.5
"""If this share of the rows with a treatment and an outcome is complete, imputing would narrow the
interval too little to risk its model."""
_ENOUGH_CASES = 10_000
"""This many complete cases are also enough, whatever their share."""
_MAX_IMPUTED_CASES = 200_000
"""Imputing needs a row for each case in each of its tables, so it stops at this many cases."""
_MIN_RELATIVE_CHANCE = 0.05
"""A row's chance of being complete counts as at least this share of the mean chance. So no complete
row stands for more than 20 times as many rows as the average one."""
_MAX_IMPUTED_WIDTH = 60
"""Imputing regresses each column on all the others many times, so it stops at this many terms."""
_IS_PRESENT = Added("whether the cell is present")

Estimator = Callable[[Sample, Question, Adjustment], AdjustedEffect]
"""Gives the effect on complete rows."""


def estimate_with_gaps(
    sample: Sample,
    question: Question,
    adjustment: Adjustment,
    auxiliary: list[Hashable],
    estimator: Estimator,
) -> AdjustedEffect:
    """Weigh the complete rows, or if they are few, impute the adjustment's cells.

    Weights need no model of the missing values, so they hold under any curve. Imputed values follow
    straight lines, and serve only if no curve shows. `auxiliary` columns help to explain the gaps.
    """
    needed = [*adjustment.labels, question.treatment, question.outcome]
    if sample.present(needed).all():
        return estimator(sample, question, adjustment)
    if empty := [label for label in needed if not sample.present([label]).any()]:
        raise NotIdentifiedError(f"every cell of {listed(empty)} is missing")

    filled: list[Hashable] = []
    if _has_few_complete_rows(sample, question, needed):
        answer = _estimate_by_imputing(sample, question, adjustment, auxiliary)
        if answer is not None:
            return answer
        weak = [label for label in adjustment.columns if label in adjustment.weak]
        filled = [label for label in weak if not sample.present([label]).all()]
        sample, adjustment = _with_gaps_as_values(sample, adjustment, filled)

    rows, unrepresented = _weigh_complete_rows(sample, needed, auxiliary)
    answer = estimator(rows, question, adjustment)
    return replace(answer, unrepresented=unrepresented, filled=tuple(filled))


def _has_few_complete_rows(sample: Sample, question: Question, needed: list[Hashable]) -> bool:
    usable_cases = sample.mass @ sample.present([question.treatment, question.outcome])
    return sample.mass @ sample.present(needed) < min(_ENOUGH_SHARE * usable_cases, _ENOUGH_CASES)


def _estimate_by_imputing(
    sample: Sample, question: Question, adjustment: Adjustment, auxiliary: list[Hashable]
) -> AdjustedEffect | None:
    """None if the rows depend on each other, are too many or too wide, or show a curve."""
    needed = [*adjustment.labels, question.treatment, question.outcome]
    too_large = sample.size > _MAX_IMPUTED_CASES or sample.width(needed) > _MAX_IMPUTED_WIDTH
    if sample.units is not None or sample.looks_back or too_large:
        return None
    if _is_curved(sample.on(sample.present(needed)), question, adjustment):
        return None
    tables = []
    for filled in impute(sample, [*needed, *auxiliary], filled=adjustment.labels):
        # The treatment and the outcome keep their gaps.
        rows, _ = _weigh_complete_rows(filled, needed, auxiliary)
        tables.append(rows)
    if _is_curved(tables[0], question, adjustment):
        return None
    return pool(
        [estimate_on_complete_rows(rows, question, adjustment, linear=True) for rows in tables]
    )


def _is_curved(sample: Sample, question: Question, adjustment: Adjustment) -> bool:
    """Whether the treatment or the outcome plainly needs more than a line in each of its causes."""
    causes_of = {
        question.treatment: [*adjustment.columns],
        question.outcome: [question.treatment, *adjustment.columns],
    }
    for target, causes in causes_of.items():
        varies = len(np.unique(sample.cells[target])) > 1
        has_a_mean = target not in sample.states or sample.states[target] == 2
        if varies and has_a_mean:
            fit = AdaptiveRegression(sample, target, [main_term(sample, label) for label in causes])
            if fit.choose(Candidates(sample, causes).refinements(fit, strict=True)):
                return True
    return False


def _with_gaps_as_values(
    sample: Sample, adjustment: Adjustment, labels: list[Hashable]
) -> tuple[Sample, Adjustment]:
    """With each gap of these columns as a state of its own, or as the mean with a level of its own.

    That leaves a little of a weak confounder, where leaving out its rows would leave hardly any.
    """
    lines = list(adjustment.lines)
    for label in labels:
        present = sample.present([label])
        cells = sample.cells[label]
        if label in sample.states:
            states = sample.states[label]
            sample = sample.with_column(label, np.where(present, cells, states), states + 1)
        else:
            mean = np.average(cells[present], weights=sample.mass[present])
            lines.append(Added(f"the gaps of {label!r}"))
            sample = sample.with_column(label, np.where(present, cells, mean))
            sample = sample.with_column(lines[-1], present, states=2)
    return sample, replace(adjustment, lines=tuple(lines))


def _weigh_complete_rows(
    sample: Sample, needed: list[Hashable], auxiliary: list[Hashable]
) -> tuple[Sample, float]:
    """The complete rows over their chances of being so, and the share with hardly any chance.

    That chance is a product over the columns, from the fullest to the emptiest, each explained by
    those before it.
    """
    present_shares = {label: sample.mean(sample.present([label])) for label in needed}
    predictors = [label for label in auxiliary if sample.present([label]).all()]
    chances = np.ones(len(sample))
    unrepresented = 0.0
    for label in sorted(needed, key=lambda label: present_shares[label], reverse=True):
        present = sample.present([label])
        if not present.any():
            raise NotIdentifiedError(f"no row has all the cells of {listed(needed)}")
        if not present.all():
            cell_chances = _chances_of_presence(sample, present, predictors)
            hardly_ever = cell_chances < _MIN_RELATIVE_CHANCE * sample.mean(present)
            unrepresented = max(unrepresented, sample.mean(hardly_ever))
            chances = (chances * cell_chances)[present]
            sample = sample.on(present)
        predictors.append(label)
    least_chance = _MIN_RELATIVE_CHANCE * sample.mean(chances)
    return sample.reweighted(1 / np.maximum(chances, least_chance)), unrepresented


def _chances_of_presence(
    sample: Sample, present: np.ndarray, predictors: list[Hashable]
) -> np.ndarray:
    """Each row's chance of having a cell, from the terms of the predictors that bear on it."""
    rows = replace(sample.with_column(_IS_PRESENT, present, states=2), within=False, clustering=1.0)
    fit = AdaptiveRegression(rows, _IS_PRESENT, [])
    level = min(LEVEL, 1 / max(len(predictors), 1))
    fit = refine(fit, lambda _: [Offer(main_term(rows, label), level) for label in predictors])
    return refine(fit, Candidates(rows, predictors).refinements).fitted
