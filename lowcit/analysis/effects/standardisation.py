"""The mean change that a regression predicts over the rows, and its sandwich variance."""

from dataclasses import dataclass

import numpy as np

from lowcit.analysis.effects.overlap import Balance
from lowcit.analysis.effects.question import NotIdentifiedError, Question
from lowcit.analysis.effects.regression import AdaptiveRegression
from lowcit.analysis.effects.sample import Sample

_NEGLIGIBLE_UNIT = 1e-12
"""A unit that adds less than this share of the largest unit's variance adds only rounding."""


@dataclass(frozen=True)
class MeanChange:
    """An estimate of the effect, with what its variance is computed from."""

    value: float
    influence: np.ndarray
    """[row]: what each of its cases adds to the value's error, per unit of its weight."""
    outcome_factors: np.ndarray
    """[row]: the factor by which a case's outcome enters that."""

    def toward(self, other: "MeanChange", share: float) -> "MeanChange":
        """The estimate that lies this share of the way to the other."""
        return MeanChange(
            self.value + share * (other.value - self.value),
            self.influence + share * (other.influence - self.influence),
            self.outcome_factors + share * (other.outcome_factors - self.outcome_factors),
        )


def standardise(
    sample: Sample, question: Question, fit: AdaptiveRegression, balance: Balance
) -> MeanChange:
    """The mean change that the fit predicts, plus the balanced mean of its residuals."""
    dose_before, dose_after = _contrasted_doses(sample, question)
    before, gradient_before = fit.predict(sample.with_column(question.treatment, dose_before))
    after, gradient_after = fit.predict(sample.with_column(question.treatment, dose_after))
    total_mass = sample.mass @ balance.population
    shares = balance.population / total_mass
    residual_weights = balance.weights / total_mass
    predicted_change = (sample.mass * shares) @ (after - before)
    correction = (sample.mass * residual_weights) @ fit.residuals

    # By the delta method, an outcome enters through its own residual and through the coefficients.
    gradient = (sample.mass * shares) @ (gradient_after - gradient_before)
    gradient -= (sample.mass * residual_weights * fit.link_slopes) @ fit.design
    through_coefficients = fit.design @ (fit.whitener @ (gradient @ fit.whitener))
    weight_in_fit = fit.sample.mass / sample.mass
    outcome_factors = residual_weights + weight_in_fit * through_coefficients
    from_outcomes = outcome_factors * fit.unshrunk_residuals()
    from_population = shares * (after - before - predicted_change)
    return MeanChange(
        value=float(predicted_change + correction),
        influence=from_outcomes + from_population,
        outcome_factors=outcome_factors,
    )


def _contrasted_doses(sample: Sample, question: Question) -> tuple[np.ndarray, np.ndarray]:
    """Each row's treatment before the change and after it. The fit codes two arms as 0 and 1."""
    if question.treatment in sample.states:
        return np.zeros(len(sample)), np.ones(len(sample))
    if question.contrast is None:
        doses = sample.cells[question.treatment]
        return doses, doses + 1
    before, after = question.contrast
    return np.full(len(sample), before), np.full(len(sample), after)


def sandwich_variance(sample: Sample, influence: np.ndarray) -> float:
    """The sum of the squared influences of the independent parts: the units, or else the cases."""
    if sample.units is None:
        return float((sample.squares * influence**2).sum())
    return float((np.bincount(sample.units, sample.mass * influence) ** 2).sum())


def variance_of_unseen_events(sample: Sample, change: MeanChange, arms: np.ndarray) -> float:
    """The variance from one more event in each arm, as in Agresti and Caffo (2000).

    Without it, an arm in which a yes/no outcome never occurs would seem to be known exactly.
    """
    by_arm = arms @ (sample.squares * change.outcome_factors**2)
    return float((by_arm**2).sum())


def degrees_of_freedom(sample: Sample, change: MeanChange, fit: AdaptiveRegression) -> float:
    """Satterthwaite's degrees of freedom for the sandwich variance, but no more than the fit's."""
    # This is what each row would add to the variance if all outcomes were equally noisy.
    expected = sample.squares * change.outcome_factors**2
    if sample.units is None:
        squares = expected**2 / sample.cases
    else:
        expected = np.bincount(sample.units, expected)
        squares = expected**2
        if sample.within and np.count_nonzero(expected > _NEGLIGIBLE_UNIT * expected.max()) < 2:
            raise NotIdentifiedError("the treatment varies within only one unit")
    effective_parts = expected.sum() ** 2 / (squares.sum() or 1)
    return max(min(effective_parts - 1, fit.degrees_of_freedom), 1)
