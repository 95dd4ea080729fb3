"""The mean outcomes that a regression predicts over some rows, and each row's influence on them."""

from dataclasses import dataclass

import numpy as np

from lowcit.analysis.effects.overlap import Balance
from lowcit.analysis.effects.question import Question
from lowcit.analysis.effects.regression import AdaptiveRegression, Prediction
from lowcit.analysis.effects.sample import Sample

_SHIFT = 0.1
"""A slope is taken between doses this many standard deviations below and above each row's own."""


@dataclass(frozen=True)
class Means:
    """The outcome's mean under two doses, the reference first, with what their errors come from."""

    values: np.ndarray
    influence: np.ndarray
    """[dose, row]: what each of its cases adds to the value's error, per unit of its weight."""
    outcome_factors: np.ndarray
    """[dose, row]: the factor by which a case's outcome enters that."""

    def toward(self, other: "Means", share: float) -> "Means":
        """The estimate that lies this share of the way to the other."""
        return Means(
            self.values + share * (other.values - self.values),
            self.influence + share * (other.influence - self.influence),
            self.outcome_factors + share * (other.outcome_factors - self.outcome_factors),
        )


class Standardiser:
    """Averages what one fit predicts under the two doses of a question."""

    def __init__(self, sample: Sample, question: Question, fit: AdaptiveRegression) -> None:
        self._sample = sample
        self._fit = fit
        doses = contrasted_doses(sample, question)
        self._predictions = [fit.predict(question.treatment, each) for each in doses]
        before, after = doses
        self._scales = 1 / (after - before) if question.contrast is None else np.ones(len(sample))

    def means(self, balance: Balance) -> Means:
        """The mean of the predictions, plus the balanced mean of the residuals."""
        total_mass = self._sample.mass @ balance.population
        shares = balance.population / total_mass
        parts = [
            self._mean(prediction, shares, weights / total_mass)
            for prediction, weights in zip(self._predictions, balance.weights, strict=True)
        ]
        return Means(*map(np.array, zip(*parts, strict=True)))

    def _mean(
        self, prediction: Prediction, shares: np.ndarray, residual_weights: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        fit = self._fit
        mass = self._sample.mass
        predicted = self._scales * prediction.means
        predicted_mean = (mass * shares) @ predicted
        correction = (mass * residual_weights) @ fit.residuals

        # By the delta method, an outcome enters by its own residual and through the coefficients.
        by_prediction = mass * shares * self._scales * prediction.slopes
        by_predictor = by_prediction - mass * residual_weights * fit.link_slopes
        gradient = fit.design @ by_predictor
        gradient[prediction.changed] += prediction.shifts @ by_prediction
        through_fit = fit.whitener @ (gradient @ fit.whitener) @ fit.design
        if fit.sample.levels is not None:
            # The levels span the intercept, whose part is in both.
            through_fit += (
                fit.sample.levels.solve(by_predictor) - gradient[0] / fit.sample.mass.sum()
            )
        outcome_factors = residual_weights + fit.sample.mass / mass * through_fit
        from_outcomes = outcome_factors * fit.unshrunk_residuals
        from_population = shares * (predicted - predicted_mean)
        return predicted_mean + correction, from_outcomes + from_population, outcome_factors


def contrasted_doses(sample: Sample, question: Question) -> tuple[np.ndarray, np.ndarray]:
    """Each row's treatment before the change and after it. The fit codes two arms as 0 and 1."""
    if question.treatment in sample.states:
        return np.zeros(len(sample)), np.ones(len(sample))
    if question.contrast is None:
        doses = sample.cells[question.treatment]
        shift = _SHIFT * sample.mean((doses - sample.mean(doses)) ** 2) ** 0.5
        return np.maximum(doses - shift, doses.min()), np.minimum(doses + shift, doses.max())
    before, after = question.contrast
    return np.full(len(sample), before), np.full(len(sample), after)
