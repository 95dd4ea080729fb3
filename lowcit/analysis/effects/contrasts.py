"""The effect given one adjustment set, on complete rows."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from lowcit.analysis.effects.overlap import Balance, balance_arms, no_overlap
from lowcit.analysis.effects.question import AdjustedEffect, NotIdentifiedError, Question
from lowcit.analysis.effects.regression import AdaptiveRegression
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.standardisation import (
    MeanChange,
    degrees_of_freedom,
    sandwich_variance,
    standardise,
    variance_of_unseen_events,
)
from lowcit.analysis.effects.terms import Term, curves, main_term, product
from lowcit.support.warnings import listed

_NEARLY_DETERMINED = 0.05
"""If the adjustment leaves less than this share of a measured treatment's variance, the effect
rests more on the model than on like rows, and the user is warned."""
_MAX_COEFFICIENTS = 2_000
"""An adjustment may need this many coefficients, since a fit's time grows with their cube."""


def estimate_on_complete_rows(
    sample: Sample, question: Question, adjustment: list[Hashable], linear: bool = False
) -> AdjustedEffect:
    """Standardise a regression of the outcome over the rows.

    Its terms are those that predict the outcome or the treatment. Terms that are too weak to be
    chosen may still bias it, so the interval is that of a model that assumes less: the doubly
    robust one for two arms, and one that bends more for a measured treatment. With `linear`,
    no terms are chosen.
    """
    treatment = question.treatment
    sample = sample.merged([*adjustment, treatment, question.outcome])
    _check_width(sample, adjustment)
    arms = _find_arms(sample, question)
    compared = sample if arms is None else _keep_two_arms(sample, treatment, arms)
    main_terms = [main_term(compared, label) for label in adjustment]
    _check_variation(compared, question, adjustment, main_terms)

    # The chance of an arm is needed for every row, so it is found without the units' levels.
    pooled = compared if arms is None else replace(compared, within=False)
    assignment = AdaptiveRegression(pooled, treatment, main_terms)
    if not linear:
        assignment = assignment.refined(adjustment).with_trees(adjustment, treatment)
    dose = main_term(compared, treatment)
    dose_curves = curves(compared, treatment)
    fit = AdaptiveRegression(compared, question.outcome, [dose, *assignment.terms])
    if not linear:
        costly = [*dose_curves, *_effect_modifiers(compared, dose, adjustment)]
        fit = fit.refined(adjustment, costly).with_trees(adjustment, treatment)

    if arms is None:
        balance = Balance.unweighted(np.ones(len(sample), bool))
    else:
        balance = balance_arms(sample, adjustment, arms, assignment)
    simple = standardise(sample, question, fit, Balance.unweighted(balance.population))
    dose_splines = dose_curves[:-1]  # The last curve is the parabola.
    cautious_fit = _with_finer_spline(fit, dose_splines)
    cautious = standardise(sample, question, cautious_fit, balance)
    estimate, centre = _reconcile(sample, simple, cautious, is_weighted=arms is not None)

    variance = sandwich_variance(sample, centre.influence)
    if arms is not None and question.outcome in sample.states:
        variance += variance_of_unseen_events(sample, centre, arms)
    return AdjustedEffect(
        estimate=estimate,
        centre=centre.value,
        variance=variance,
        degrees_of_freedom=degrees_of_freedom(sample, centre, cautious_fit),
        overlap=sample.mean(balance.population),
        extrapolated=arms is None and _is_nearly_determined(assignment),
    )


def _check_width(sample: Sample, adjustment: list[Hashable]) -> None:
    width = sum(sample.states.get(label, 1) for label in adjustment)
    if width > _MAX_COEFFICIENTS:
        raise ValueError(
            f"The adjustment for {listed(adjustment)} needs {width:,} coefficients, and the limit "
            f"is {_MAX_COEFFICIENTS:,}. Merge the rare states of these columns."
        )


def _find_arms(sample: Sample, question: Question) -> np.ndarray | None:
    """[arm, row]: whether the row is in it, the reference first. None for a measured treatment."""
    if question.treatment not in sample.states:
        return None
    arms = sample.cells[question.treatment] == np.array(question.contrast)[:, None]
    if (arms @ sample.mass == 0).any():
        raise NotIdentifiedError(
            "one of the two arms has no row with all the cells that are needed"
        )
    return arms


def _keep_two_arms(sample: Sample, treatment: Hashable, arms: np.ndarray) -> Sample:
    """The rows as the outcome's model weighs them: only the two arms count, coded 0 and 1."""
    if sample.within:
        # Equal arms in each unit make it count by its rows, not by its balance (Imai and Kim 2019).
        shares_of_unit = np.array([sample.unit_means(arm) for arm in arms])
        unit_has_both = shares_of_unit.all(axis=0)
        if not unit_has_both.any():
            raise NotIdentifiedError("no unit has rows in both arms")
        factors = (arms / np.where(unit_has_both, shares_of_unit, np.inf)).sum(axis=0)
    else:
        factors = arms.any(axis=0).astype(float)
    _, in_treated = arms
    return sample.with_column(treatment, in_treated).reweighted(factors)


def _check_variation(
    compared: Sample, question: Question, adjustment: list[Hashable], main_terms: list[Term]
) -> None:
    """Refuse rows in which, after the adjustment, nothing is left to compare."""
    for label in (question.treatment, question.outcome):
        if np.ptp(compared.cells[label][compared.mass > 0]) == 0:
            raise NotIdentifiedError(f"{label!r} is the same in all the rows that can be compared")
    # Without its states the treatment is fitted by least squares, which can be exact.
    fit = AdaptiveRegression(replace(compared, states={}), question.treatment, main_terms)
    if fit.degrees_of_freedom < 3:
        raise NotIdentifiedError(
            f"{compared.size:.0f} usable rows are too few to adjust for "
            f"{listed(adjustment) or 'nothing'}"
        )
    if fit.is_exact:
        raise no_overlap(adjustment)


def _effect_modifiers(sample: Sample, dose: Term, adjustment: list[Hashable]) -> list[Term]:
    """The treatment's products with each column, and with that column's coarsest spline."""
    modifiers = [main_term(sample, label) for label in adjustment]
    for label in adjustment:
        modifiers += curves(sample, label)[:1]
    return [product(dose, modifier) for modifier in modifiers]


def _with_finer_spline(fit: AdaptiveRegression, splines: list[Term]) -> AdaptiveRegression:
    """The fit with the next finer spline, so that the curve's own error is small beside chance."""
    used = [rank for rank, spline in enumerate(splines) if spline in fit.terms]
    if used:
        next_rank = max(used) + 1
    else:
        next_rank = 0
        # The coarsest has one bend. An S-shape needs the next, which enters here on less evidence.
        fit = fit.extended(splines[1:2])
    return fit.with_term(splines[next_rank]) if next_rank < len(splines) else fit


def _reconcile(
    sample: Sample, simple: MeanChange, cautious: MeanChange, is_weighted: bool
) -> tuple[float, MeanChange]:
    """The point estimate, and the estimate on which the interval is centred."""
    gap = cautious.value - simple.value
    gap_variance = sandwich_variance(sample, cautious.influence - simple.influence)
    gap_error = gap_variance**0.5
    # Limited translation (Efron and Morris 1971) is nearly as precise as the simple model where
    # that holds, and never further from the cautious one than chance would put it.
    estimate = cautious.value - float(np.clip(gap, -gap_error, gap_error))
    if is_weighted and gap_variance > 0:
        # Weights are noisy, so a correction that chance could explain counts for as little as half.
        share = (gap_variance + gap**2) / (2 * gap_variance + gap**2)
        return estimate, simple.toward(cautious, share)
    return estimate, cautious


def _is_nearly_determined(assignment: AdaptiveRegression) -> bool:
    unadjusted = AdaptiveRegression(assignment.sample, assignment.target, [])
    return assignment.dispersion < _NEARLY_DETERMINED * unadjusted.dispersion
