"""Where two arms overlap, and the inverse-probability weights that make them alike there."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from lowcit.analysis.effects.question import NotIdentifiedError
from lowcit.analysis.effects.sample import Sample
from lowcit.support.warnings import listed

_POOR_OVERLAP = {0.1: 0.1, 0.01: 0.02}
"""Overlap is poor if an arm's chance, over its share of all rows, is below a key in more than that
key's share of the rows. For equal arms, the first entry means below 5% in a tenth of the rows."""
_NO_MATCH = 0.01
"""A treated row has no like in the reference arm if it is in that with less than this chance."""


class Balance(NamedTuple):
    """How the rows enter the two means."""

    population: np.ndarray
    """[row]: whether the means are taken over it."""
    weights: np.ndarray
    """[arm, row]: the weight of its residual in that arm's mean, the reference first."""

    @classmethod
    def unweighted(cls, population: np.ndarray) -> "Balance":
        """These rows, with no correction by their residuals."""
        return cls(population, np.zeros((2, len(population))))

    def among(self, rows: np.ndarray, mass: np.ndarray) -> "Balance":
        """Only these rows, with each arm's weights adding up to their population."""
        population = self.population & rows
        weights = self.weights * rows
        totals = weights @ mass
        factors = np.divide(mass @ population, totals, out=np.zeros(2), where=totals > 0)
        return Balance(population, weights * factors[:, None])


def no_overlap(adjustment: list[Hashable]) -> NotIdentifiedError:
    """The error for a treatment that the adjustment leaves no freedom."""
    return NotIdentifiedError(
        f"there is no overlap, since the treatment is determined by {listed(adjustment)}"
    )


def balance_arms(
    sample: Sample, arms: np.ndarray, chances: np.ndarray, among_treated: bool
) -> Balance:
    """The rows that have their like in the other arm, and the weights that make the arms alike.

    `arms` and their `chances` are [arm, row], the reference first. The weights have no scale until
    `Balance.among` gives them one.
    """
    # Within units, the two arms were already given equal weight.
    arm_shares = np.full(2, 0.5) if sample.within else arms @ sample.mass / sample.mass.sum()
    relative_chances = chances / arm_shares[:, None]
    if among_treated:
        comparable = relative_chances[0] >= _NO_MATCH
    elif _overlaps_poorly(sample, relative_chances):
        comparable = _trim(sample, chances)
    else:
        comparable = np.ones(len(sample), bool)
    population = comparable & arms[1] if among_treated else comparable
    if sample.within:
        unit_has_both = (sample.unit_means(arms[0]) > 0) & (sample.unit_means(arms[1]) > 0)
        return Balance.unweighted(population & unit_has_both)

    # The bound of Gruber and others (2022) trades a little bias for much less variance.
    bound = min(10 / (np.sqrt(sample.size) * np.log(sample.size)), 1)
    weights = (arms & comparable) / np.maximum(relative_chances, bound)
    if among_treated:
        weights = np.array([weights[0] * chances[1], population])
    return Balance(population, weights)


def _overlaps_poorly(sample: Sample, relative_chances: np.ndarray) -> bool:
    rarer = relative_chances.min(axis=0)
    return any(sample.mean(rarer < ratio) > share for ratio, share in _POOR_OVERLAP.items())


def _trim(sample: Sample, chances: np.ndarray) -> np.ndarray:
    """The rows over which the mean effect is estimated most precisely (Crump and others 2009)."""
    costs = (1 / np.maximum(chances, np.finfo(float).eps)).sum(axis=0)
    order = costs.argsort()
    variances = (sample.mass * costs)[order].cumsum() / sample.mass[order].cumsum() ** 2
    return costs <= costs[order[variances.argmin()]]
