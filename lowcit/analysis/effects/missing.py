"""The effect where cells are missing at random."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from lowcit.analysis.effects.contrasts import estimate_on_complete_rows
from lowcit.analysis.effects.imputation import impute, pool
from lowcit.analysis.effects.question import AdjustedEffect, NotIdentifiedError, Question
from lowcit.analysis.effects.regression import AdaptiveRegression
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import main_term, refinements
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
_IS_PRESENT = object()
"""This labels an added column that says whether a cell is present. No user's label equals it."""


def estimate_with_gaps(
    sample: Sample, question: Question, adjustment: list[Hashable], auxiliary: list[Hashable]
) -> AdjustedEffect:
    """Weigh the complete rows, or if they are few, impute the adjustment's cells.

    Weights need no model of the missing values, so they hold under any curve. Imputed values follow
    straight lines, and serve only if no curve shows. `auxiliary` columns help to explain the gaps.
    """
    needed = [*adjustment, question.treatment, question.outcome]
    complete = sample.present(needed)
    if complete.all():
        return estimate_on_complete_rows(sample, question, adjustment)
    if empty := [label for label in needed if not sample.present([label]).any()]:
        raise NotIdentifiedError(f"every cell of {listed(empty)} is missing")

    if _is_worth_imputing(sample, question, complete):
        tables = []
        for filled in impute(sample, [*needed, *auxiliary], filled=adjustment):
            # The treatment and the outcome keep their gaps.
            rows, _ = _weigh_complete_rows(filled, needed, auxiliary)
            tables.append(rows)
        checked = (sample.on(complete), tables[0])
        if not any(_is_curved(rows, question, adjustment) for rows in checked):
            answers = [
                estimate_on_complete_rows(rows, question, adjustment, linear=True)
                for rows in tables
            ]
            return pool(answers)

    rows, unrepresented = _weigh_complete_rows(sample, needed, auxiliary)
    answer = estimate_on_complete_rows(rows, question, adjustment)
    return replace(answer, unrepresented=unrepresented)


def _is_worth_imputing(sample: Sample, question: Question, complete: np.ndarray) -> bool:
    """Whether the complete rows are few, and the rows are independent and not too many."""
    if sample.units is not None or sample.size > _MAX_IMPUTED_CASES:
        return False
    usable_cases = sample.mass @ sample.present([question.treatment, question.outcome])
    return sample.mass @ complete < min(_ENOUGH_SHARE * usable_cases, _ENOUGH_CASES)


def _is_curved(sample: Sample, question: Question, adjustment: list[Hashable]) -> bool:
    """Whether the treatment or the outcome plainly needs more than a line in each of its causes."""
    causes_of = {
        question.treatment: adjustment,
        question.outcome: [*adjustment, question.treatment],
    }
    for target, causes in causes_of.items():
        varies = len(np.unique(sample.cells[target])) > 1
        has_a_mean = target not in sample.states or sample.states[target] == 2
        if varies and has_a_mean:
            fit = AdaptiveRegression(sample, target, [main_term(sample, label) for label in causes])
            if fit.calls_for(refinements(sample, causes, target)):
                return True
    return False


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
    rows = replace(sample.with_column(_IS_PRESENT, present, states=2), within=False)
    fit = AdaptiveRegression(rows, _IS_PRESENT, [])
    fit = fit.extended([main_term(rows, label) for label in predictors])
    return fit.extended(refinements(rows, predictors, _IS_PRESENT)).fitted
