"""Where two arms overlap, and the inverse-probability weights that make them alike there."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from lowcit.analysis.effects.question import NotIdentifiedError
from lowcit.analysis.effects.regression import AdaptiveRegression
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import main_term
from lowcit.support.warnings import listed

_POOR_OVERLAP = {0.1: 0.1, 0.01: 0.02}
"""Overlap is poor if an arm's chance, over its share of all rows, is below a key in more than that
key's share of the rows. For equal arms, the first entry means below 5% in a tenth of the rows."""


class Balance(NamedTuple):
    """How the rows enter the mean effect."""

    population: np.ndarray
    """[row]: whether the mean is taken over it."""
    weights: np.ndarray
    """[row]: the weight of its residual, which is negative in the reference arm."""

    @classmethod
    def unweighted(cls, population: np.ndarray) -> "Balance":
        """These rows, with no correction by their residuals."""
        return cls(population, np.zeros(len(population)))


def no_overlap(adjustment: list[Hashable]) -> NotIdentifiedError:
    """The error for a treatment that the adjustment leaves no freedom."""
    return NotIdentifiedError(
        f"there is no overlap, since the treatment is determined by {listed(adjustment)}"
    )


def balance_arms(
    sample: Sample, adjustment: list[Hashable], arms: np.ndarray, assignment: AdaptiveRegression
) -> Balance:
    """The rows that could be in either arm, and their signed inverse-probability weights.

    `arms` is [arm, row], the reference first. `assignment` is the regression of the treatment on
    the adjustment, among the rows of the two arms.
    """
    compared_arms = arms & (assignment.sample.mass > 0)
    in_reference, in_treated = compared_arms
    if adjustment and assignment.fitted[in_reference].max() < assignment.fitted[in_treated].min():
        raise no_overlap(adjustment)

    chances = _chances_of_arms(sample, adjustment, arms, assignment)
    # Within units, the two arms were already given equal weight.
    arm_shares = np.full(2, 0.5) if sample.within else arms @ sample.mass / sample.mass.sum()
    relative_chances = chances / arm_shares[:, None]
    if _overlaps_poorly(sample, relative_chances):
        population = _trim(sample, chances)
    else:
        population = np.ones(len(sample), bool)
    if sample.within:
        population &= sample.unit_means(in_reference) > 0
    if not (compared_arms & population).any(axis=1).all():
        raise no_overlap(adjustment)
    if sample.within:
        return Balance.unweighted(population)

    # The bound of Gruber and others (2022) trades a little bias for much less variance.
    bound = min(10 / (np.sqrt(sample.size) * np.log(sample.size)), 1)
    weights = (arms & population) / np.maximum(relative_chances, bound)
    weights *= sample.mass @ population / (weights @ sample.mass)[:, None]
    reference_weights, treated_weights = weights
    return Balance(population, treated_weights - reference_weights)


def _chances_of_arms(
    sample: Sample, adjustment: list[Hashable], arms: np.ndarray, assignment: AdaptiveRegression
) -> np.ndarray:
    """[arm, row]: the chance of being in it. If there are further arms, the two sum to below 1."""
    chances = np.array([1 - assignment.fitted, assignment.fitted])
    in_either = np.logical_or.reduce(arms)
    if sample.within or in_either.all():
        return chances
    treatment = assignment.target
    main_terms = [main_term(sample, label) for label in adjustment]
    either = AdaptiveRegression(sample.with_column(treatment, in_either), treatment, main_terms)
    return chances * either.refined(adjustment).fitted


def _overlaps_poorly(sample: Sample, relative_chances: np.ndarray) -> bool:
    rarer = relative_chances.min(axis=0)
    return any(sample.mean(rarer < ratio) > share for ratio, share in _POOR_OVERLAP.items())


def _trim(sample: Sample, chances: np.ndarray) -> np.ndarray:
    """The rows over which the mean effect is estimated most precisely (Crump and others 2009)."""
    costs = (1 / np.maximum(chances, np.finfo(float).eps)).sum(axis=0)
    order = costs.argsort()
    variances = (sample.mass * costs)[order].cumsum() / sample.mass[order].cumsum() ** 2
    return costs <= costs[order[variances.argmin()]]
