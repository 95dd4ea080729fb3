"""The sandwich variance of an estimate, for independent rows, for units and for a series."""

import numpy as np

from lowcit.analysis.effects.levels import indicators
from lowcit.analysis.effects.sample import Sample

_NEGLIGIBLE_UNIT = 1e-12
"""A unit that adds less than this share of the largest unit's variance adds only rounding."""


def count_waves(periods: int) -> int:
    """How many slow cosines a series' variance comes from (Lazarus and others 2018)."""
    return max(round(0.4 * periods ** (2 / 3)), 1)


def sandwich_covariance(sample: Sample, influence: np.ndarray) -> np.ndarray:
    """[estimate, estimate], from the influences of independent parts, given [estimate, row].

    The parts are the cases, or the units. In a series they are the slowest waves of the influence,
    which are nearly independent however neighbouring rows depend on each other.
    """
    if sample.serial:
        from scipy.fft import dct  # Only a series needs it.

        by_period = (influence * sample.mass) @ indicators(sample.periods).T
        periods = by_period.shape[1]
        waves = count_waves(periods)
        parts = dct(by_period, norm="ortho")[:, 1 : waves + 1] * np.sqrt(periods / waves)
    elif sample.units is not None:
        parts = (influence * sample.mass) @ indicators(sample.units).T
    else:
        parts = influence * np.sqrt(sample.squares)
    return parts @ parts.T


def sandwich_variance(sample: Sample, influence: np.ndarray) -> float:
    return float(sandwich_covariance(sample, influence[None])[0, 0])


def variance_of_unseen_events(
    sample: Sample, factors: np.ndarray, arms: np.ndarray, gradient: np.ndarray
) -> float:
    """The variance from one more event in each arm, as in Agresti and Caffo (2000).

    Without it, an arm in which a yes/no outcome never occurs would seem to be known exactly.
    `gradient` says how fast the effect moves with the mean of each arm.
    """
    by_arm = arms @ (sample.squares * factors**2) / gradient
    return float((by_arm**2).sum())


def degrees_of_freedom(sample: Sample, factors: np.ndarray) -> float:
    """Satterthwaite's, for outcomes that enter by these factors; 0 if one unit holds them all."""
    # This is what each row would add to the variance if all outcomes were equally noisy.
    expected = sample.squares * factors**2
    if not sample.dependent:
        squares = expected**2 / sample.cases
    else:
        parts = sample.periods if sample.serial else sample.units
        assert parts is not None
        expected = np.bincount(parts, expected)
        squares = expected**2
        if np.count_nonzero(expected > _NEGLIGIBLE_UNIT * expected.max()) < 2:
            return 0.0
    degrees = max(expected.sum() ** 2 / (squares.sum() or 1) - 1, 1)
    return min(degrees, count_waves(len(expected))) if sample.serial else degrees
