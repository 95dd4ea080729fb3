"""From the two means of each population to an effect with its variance."""

from typing import NamedTuple

import numpy as np

from lowcit.analysis.effects.question import (
    SUBGROUP,
    AdjustedEffect,
    NotIdentifiedError,
    Question,
)
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.standardisation import Means
from lowcit.analysis.effects.variance import (
    degrees_of_freedom,
    sandwich_covariance,
    sandwich_variance,
    variance_of_unseen_events,
)

_ROUNDING = 1e-9
"""A mean below this share of the other is 0 but for rounding."""


class Estimates(NamedTuple):
    """The means of one population."""

    point: Means
    centre: Means
    """Those on which the interval is centred."""


def list_populations(sample: Sample, question: Question) -> list[np.ndarray]:
    """Whether each row is in it: all the rows, and then each subgroup."""
    subgroups = [sample.cells[SUBGROUP] == code for code in range(question.subgroups)]
    return [np.ones(len(sample), bool), *subgroups]


def reconcile(sample: Sample, simple: Means, cautious: Means, is_weighted: bool) -> Estimates:
    """Between a simple model and one that assumes less, by how much their differences differ."""
    (gap,) = np.diff(cautious.values - simple.values)
    (gap_influence,) = np.diff(cautious.influence - simple.influence, axis=0)
    gap_variance = sandwich_variance(sample, gap_influence)
    if gap == 0:
        return Estimates(cautious, cautious)
    # Limited translation (Efron and Morris 1971) is nearly as precise as the simple model where
    # that holds, and never further from the cautious one than chance would put it.
    point = cautious.toward(simple, min(gap_variance**0.5 / abs(gap), 1))
    if not is_weighted:
        return Estimates(point, cautious)
    # Weights are noisy, so a correction that chance could explain counts for as little as half.
    share = (gap_variance + gap**2) / (2 * gap_variance + gap**2)
    return Estimates(point, simple.toward(cautious, share))


def summarise(
    sample: Sample,
    question: Question,
    populations: list[Estimates | None],
    arms: np.ndarray | None,
    most_degrees: float,
) -> AdjustedEffect:
    """The effect in each population. One that is None, or has too little to compare, gets NaN."""
    overall = populations[0]
    assert overall is not None
    if question.ratio and not _is_positive(overall):
        before, after = overall.point.values
        raise ValueError(
            f"A ratio needs two positive means, but those of {question.outcome!r} are about "
            f'{before:.3g} and {after:.3g}. Use scale="difference".'
        )
    estimates, centres, degrees = np.full((3, len(populations)), np.nan)
    unseen = np.zeros(len(populations))
    influence = np.zeros((len(populations), len(sample)))
    for place, means in enumerate(populations):
        if means is None or (question.ratio and not _is_positive(means)):
            continue
        gradient = np.array([-1, 1]) / (means.centre.values if question.ratio else 1)
        factors = gradient @ means.centre.outcome_factors
        own_degrees = degrees_of_freedom(sample, factors)
        if not own_degrees:
            continue
        estimates[place] = _effect(means.point, question)
        centres[place] = _effect(means.centre, question)
        degrees[place] = max(min(own_degrees, most_degrees), 1)
        influence[place] = gradient @ means.centre.influence
        if arms is not None and question.outcome in sample.states:
            unseen[place] = variance_of_unseen_events(sample, factors, arms, gradient)
    if np.isnan(estimates[0]):
        part = "step" if sample.serial else "unit"
        raise NotIdentifiedError(f"the treatment varies within only one {part}")
    covariance = sandwich_covariance(sample, influence) + np.diag(unseen)
    return AdjustedEffect(
        estimates, centres, covariance, degrees, overall.point.values, serial=sample.serial
    )


def partial_f(difference: float, treatment_variance: float, outcome_variance: float) -> float:
    """The classical t-value of a difference per unit, over the root of its degrees of freedom."""
    if outcome_variance == 0:
        return np.inf
    return abs(difference) * (treatment_variance / outcome_variance) ** 0.5


def _effect(means: Means, question: Question) -> float:
    before, after = means.values
    return float(np.log(after / before) if question.ratio else after - before)


def _is_positive(estimates: Estimates) -> bool:
    values = np.concatenate([means.values for means in estimates])
    return bool(values.min() > _ROUNDING * abs(values).max())
