"""The effect given one adjustment set, on complete rows."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from lowcit.analysis.effects import models
from lowcit.analysis.effects.candidates import BinnedColumn, Candidates
from lowcit.analysis.effects.overlap import Balance, balance_arms, no_overlap
from lowcit.analysis.effects.question import (
    SUBGROUP,
    AdjustedEffect,
    Adjustment,
    NotIdentifiedError,
    Question,
)
from lowcit.analysis.effects.regression import AdaptiveRegression
from lowcit.analysis.effects.sample import Sample, ranks
from lowcit.analysis.effects.shrinkage import narrow
from lowcit.analysis.effects.standardisation import Means, Standardiser
from lowcit.analysis.effects.summary import (
    Estimates,
    list_populations,
    partial_f,
    reconcile,
    summarise,
)
from lowcit.analysis.effects.terms import Term, main_term
from lowcit.data.arrangement import places_in_units
from lowcit.support.warnings import listed

_NEARLY_DETERMINED = 0.05
"""If the adjustment leaves less than this share of a measured treatment's variance, the effect
rests more on the model than on like rows, and the user is warned."""
_MIN_ROWS_TO_HALVE = 4
"""A unit's rows are halved only if each half keeps two, since its level takes one."""


def estimate_on_complete_rows(
    sample: Sample, question: Question, adjustment: Adjustment, linear: bool = False
) -> AdjustedEffect:
    """Standardise a regression of the outcome over the rows.

    Its terms are those that predict the outcome or the treatment. Terms that are too weak to be
    chosen may still bias it, so the interval is that of a model that assumes less: the doubly
    robust one for two arms, and one that bends more for a measured treatment. With `linear`,
    no terms are chosen.
    """
    treatment = question.treatment
    sample = sample.merged([*adjustment.labels, treatment, question.outcome])
    narrowed = narrow(sample, question, adjustment)
    sample = narrowed.sample
    adjustment = narrowed.adjustment
    arms = _find_arms(sample, question)
    compared = sample if arms is None else _keep_two_arms(sample, question, arms)
    lines = [main_term(compared, label) for label in adjustment.labels]
    straight = _check_variation(compared, question, adjustment, lines)

    candidates = None if linear else Candidates(compared, adjustment.columns)
    # The chance of an arm is needed for every row, so it is found without the units' levels.
    pooled = compared if arms is None else replace(compared, within=False)
    assignment = models.fit_assignment(pooled, treatment, lines, candidates)
    dose = BinnedColumn(compared, treatment)
    terms = [dose.line, *dict.fromkeys([*lines, *assignment.terms])]
    if question.subgroups:
        terms.append(dose.line * main_term(compared, SUBGROUP))
    fit = models.fit_lines(compared, question.outcome, terms)
    if candidates is not None:
        fit = models.refine_outcome(fit, dose, candidates)
    cautious_fit = models.with_finer_spline(fit, dose.splines)

    asked = _rows_asked_for(sample, question)
    if arms is None:
        balance = Balance.unweighted(asked)
    else:
        chances = _chances_of_arms(sample, adjustment, arms, assignment)
        balance = balance_arms(sample, arms, chances, question.among_treated)
    simple = _Model(sample, question, fit)
    cautious = simple if cautious_fit is fit else _Model(sample, question, cautious_fit)
    populations: list[Estimates | None] = []
    for rows in list_populations(sample, question):
        own = balance.among(rows, sample.mass)
        if _has_comparisons(compared, treatment, own, rows):
            simple_means = simple.means(Balance.unweighted(own.population))
            populations.append(
                reconcile(sample, simple_means, cautious.means(own), arms is not None)
            )
        else:
            populations.append(None)
    if populations[0] is None:
        raise no_overlap(adjustment.labels)

    answer = summarise(sample, question, populations, arms, cautious_fit.degrees_of_freedom)
    treatment_variance = min(straight.residual_variance, assignment.residual_variance)
    per_unit = np.ptp(answer.means)
    if arms is None and question.contrast is not None:
        per_unit /= np.ptp(question.contrast)
    return replace(
        narrowed.account_for(answer),
        partial_f=partial_f(per_unit, treatment_variance, fit.residual_variance),
        overlap=sample.mean(balance.population) / sample.mean(asked),
        extrapolated=arms is None and _is_nearly_determined(assignment),
    )


class _Model:
    """The means that one fit gives, without the bias of a short panel.

    A unit's level is estimated from all its rows, later ones too, which biases a regression on
    earlier rows by about one over their number (Nickell 1981). With a level for each half of a
    unit's rows the bias doubles, and so it can be taken off (Dhaene and Jochmans 2015).
    """

    def __init__(self, sample: Sample, question: Question, fit: AdaptiveRegression) -> None:
        self._whole = Standardiser(sample, question, fit)
        self._halved = None
        if sample.within and sample.looks_back:
            halves = replace(fit.sample, units=_halves_of_units(sample))
            halved_fit = AdaptiveRegression(halves, fit.target, fit.terms)
            self._halved = Standardiser(sample, question, halved_fit)

    def means(self, balance: Balance) -> Means:
        means = self._whole.means(balance)
        return means if self._halved is None else means.toward(self._halved.means(balance), -1)


def _halves_of_units(sample: Sample) -> np.ndarray:
    """A number for the earlier rows of each unit, and another for its later rows."""
    assert sample.units is not None and sample.steps is not None
    order = sample.steps.argsort(kind="stable")
    places = np.empty(len(sample), np.int64)
    places[order] = places_in_units(sample.units[order])
    lengths = np.bincount(sample.units)[sample.units]
    is_later = (2 * places >= lengths) & (lengths >= _MIN_ROWS_TO_HALVE)
    return ranks(2 * sample.units + is_later)


def _find_arms(sample: Sample, question: Question) -> np.ndarray | None:
    """[arm, row]: whether the row is in it, the reference first. None for a measured treatment."""
    if question.treatment not in sample.states:
        return None
    arms = sample.cells[question.treatment] == np.array(question.contrast)[:, None]
    if (arms @ sample.mass == 0).any():
        raise NotIdentifiedError(
            "one of the two values of the treatment has no row with all the cells that are needed"
        )
    return arms


def _rows_asked_for(sample: Sample, question: Question) -> np.ndarray:
    if not question.among_treated:
        return np.ones(len(sample), bool)
    assert question.contrast is not None
    treated = sample.cells[question.treatment] == question.contrast[1]
    if not treated.any():
        raise NotIdentifiedError(
            'among="treated" asks for the rows that had the second value of the contrast, and no '
            "usable row had it"
        )
    return treated


def _keep_two_arms(sample: Sample, question: Question, arms: np.ndarray) -> Sample:
    """The rows as the outcome's model weighs them: only the two arms count, coded 0 and 1."""
    if sample.within:
        # Equal arms in each unit make it count by its rows, not by its balance (Imai and Kim 2019).
        shares_of_unit = np.array([sample.unit_means(arm) for arm in arms])
        unit_has_both = shares_of_unit.all(axis=0)
        if not unit_has_both.any():
            raise NotIdentifiedError("no unit has rows with both values of the treatment")
        factors = (arms / np.where(unit_has_both, shares_of_unit, np.inf)).sum(axis=0)
        if question.among_treated:
            factors *= shares_of_unit[1]
    else:
        factors = arms.any(axis=0).astype(float)
    _, in_treated = arms
    return sample.with_column(question.treatment, in_treated).reweighted(factors)


def _check_variation(
    compared: Sample, question: Question, adjustment: Adjustment, lines: list[Term]
) -> AdaptiveRegression:
    """The least squares of the treatment on the lines. Refused if it leaves nothing to compare."""
    for label in (question.treatment, question.outcome):
        if np.ptp(compared.cells[label][compared.mass > 0]) == 0:
            raise NotIdentifiedError(f"{label!r} is the same in all the rows that can be compared")
    # Without its states the treatment is fitted by least squares, which can be exact.
    fit = AdaptiveRegression(replace(compared, states={}), question.treatment, lines)
    if fit.degrees_of_freedom < 3:
        raise NotIdentifiedError(
            f"{compared.size:.0f} usable rows are too few to adjust for "
            f"{listed(adjustment.labels) or 'nothing'}"
        )
    if fit.is_exact:
        raise no_overlap(adjustment.labels)
    return fit


def _chances_of_arms(
    sample: Sample, adjustment: Adjustment, arms: np.ndarray, assignment: AdaptiveRegression
) -> np.ndarray:
    """[arm, row]: the chance of being in it. If there are further arms, the two sum to below 1."""
    in_reference, in_treated = arms & (assignment.sample.mass > 0)
    separated = assignment.fitted[in_reference].max() < assignment.fitted[in_treated].min()
    if assignment.terms and separated:
        raise no_overlap(adjustment.labels)
    chances = np.array([1 - assignment.fitted, assignment.fitted])
    in_either = np.logical_or.reduce(arms)
    if sample.within or in_either.all():
        return chances
    treatment = assignment.target
    lines = [main_term(sample, label) for label in adjustment.labels]
    either = AdaptiveRegression(sample.with_column(treatment, in_either), treatment, lines)
    return (
        chances * models.refine(either, Candidates(sample, adjustment.columns).refinements).fitted
    )


def _has_comparisons(
    compared: Sample, treatment: Hashable, balance: Balance, rows: np.ndarray
) -> bool:
    """Whether these rows have a population, and more than one value of the treatment."""
    if balance.weights.any():
        return bool(balance.weights.any(axis=1).all())
    doses = compared.cells[treatment][rows & (compared.mass > 0)]
    return bool(balance.population.any() and len(doses) and np.ptp(doses) > 0)


def _is_nearly_determined(assignment: AdaptiveRegression) -> bool:
    unadjusted = AdaptiveRegression(assignment.sample, assignment.target, [])
    return assignment.dispersion < _NEARLY_DETERMINED * unadjusted.dispersion
