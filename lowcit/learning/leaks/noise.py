"""Leaks past columns that are measured with noise.

Each measurement is its true value, which follows the graph, plus an error of its own. One share of
noise for all the columns decides whether a table is noisy: an exact table can match a few weak
arrows by the noise of single columns, but not many arrows by one number. Which arrows are leaks is
then judged with a noise for each column.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowcit.learning.leaks.lines import Arrow, Lines
from lowcit.networks.covariance import (
    CovarianceFit,
    Pattern,
    differentiate,
    normal_likelihood,
    total_effects,
)
from lowcit.support.least_squares import invert_standardised

_MIN_LEAKS = 2
"""One share of noise must explain more dependences than one, or an edge does as well."""
_MIN_ARROWS_PAID = 3
"""It must gain what so many arrows cost. Each suspect was chosen for gaining the cost of one."""
_MOST = 0.5
"""Noise must explain most of each leak, and win back most of the likelihood lost without them."""
_WORTH_TRYING = 0.05
"""Unless it wins back this share of what all the suspects gain, no more time is spent on it."""
_FIRST_GUESS = 0.4
"""Of the most noise that the correlations allow. If it gains nothing, no other share is tried."""
_OTHER_GUESSES = (0.1, 0.25, 0.55, 0.7, 0.82, 0.92)
"""They lie closer where the likelihood bends most."""
_ROUNDS = 25
"""Each gives back arrows all over the graph, so only a hub with as many can need more."""
_NEARLY_AS_NEEDED = 0.25
"""A round gives back no arrow that gains less than this share of the best, which may explain it."""


class NoiseLeaks(NamedTuple):
    arrows: list[tuple[int, int]]
    """Between numbered columns, in either direction."""
    lead: float
    """By how many nats per case one share of noise has a better BIC than those arrows."""


NO_LEAKS = NoiseLeaks([], 0.0)


class _CommonNoise(NamedTuple):
    share: float
    """Of each measurement's variance."""
    gain: float
    """In nats per case, over the same arrows with no noise."""
    lost: float
    """The nats per case that the graph's other arrows gain over those."""


def guess_noise(lines: Lines) -> float:
    """A quick look: a share of noise that wins back some of the dwarfed arrows' gain, or 0."""
    if len(lines.dwarfed) < _MIN_LEAKS:
        return 0.0
    noise = _fit_common_noise(lines, lines.dwarfed)
    return noise.share if _wins_back(lines, noise, _WORTH_TRYING) else 0.0


def find_noise_leaks(
    learned: Lines, order: Sequence[int], parents: Sequence[Sequence[int]]
) -> NoiseLeaks:
    """The arrows that noise explains; none unless it explains several, and clearly.

    The ordering and the parents are a first guess at the graph of the true values. The suspects
    are the arrows that it lacks.
    """
    lines = learned.directed_by(order)
    in_guess = lines.arrows_of(parents)
    turned = [(a, b) if lines.arrows[a, b] else (b, a) for a, b in learned.explainable]
    suspects = [arrow for arrow in turned if not in_guess[arrow]]
    if len(suspects) < _MIN_LEAKS:
        return NO_LEAKS
    leaks = _explained(lines, suspects, _fit_common_noise(lines, suspects).share)
    if len(leaks) < _MIN_LEAKS:
        return NO_LEAKS
    common = _fit_common_noise(lines, leaks)
    if not _wins_back(lines, common, _MOST):
        return NO_LEAKS
    saved = len(leaks) * lines.arrow_cost - lines.slope_cost
    lost_by_turning = learned.whole_fit.log_likelihood - lines.whole_fit.log_likelihood
    lead = common.gain - common.lost - lost_by_turning + saved
    return NoiseLeaks(lines.columns_of(leaks), lead)


def _wins_back(lines: Lines, noise: _CommonNoise, share: float) -> bool:
    return noise.gain > max(share * noise.lost, _MIN_ARROWS_PAID * lines.arrow_cost)


def _fit_common_noise(lines: Lines, absent: list[Arrow]) -> _CommonNoise:
    """The best share of noise for the graph without these arrows."""
    arrows = lines.without(absent)
    exact = lines.fit(arrows).log_likelihood
    lost = lines.whole_fit.log_likelihood - exact

    def with_noise(share: float) -> _CommonNoise:
        fit = lines.fit(arrows, share)
        effects = total_effects(fit.slopes)
        implied = effects @ fit.errors @ effects.T + np.diag(share * lines.is_measured)
        log_likelihood, _ = normal_likelihood(lines.correlation, implied)
        return _CommonNoise(share, log_likelihood - exact, lost)

    most = _most_noise(lines)
    first = with_noise(_FIRST_GUESS * most)
    if first.gain <= 0:
        return first
    others = (with_noise(guess * most) for guess in _OTHER_GUESSES)
    return max(first, *others, key=lambda noise: noise.gain)


def _most_noise(lines: Lines) -> float:
    """The share beyond which some sum of the true values would have a negative variance."""
    measured = np.ix_(lines.is_measured, lines.is_measured)
    return float(1 / np.linalg.eigvalsh(invert_standardised(lines.correlation)[measured])[-1])


def _explained(lines: Lines, suspects: list[Arrow], share: float) -> list[Arrow]:
    """Fit the model without the suspects, and give back those that it misses, until none is."""
    pattern = _noise_pattern(lines, suspects, share)
    strengths = np.array([lines.whole_fit.strengths[arrow] for arrow in suspects])
    between_true_values = np.array(suspects) + len(lines)
    is_back = np.zeros(len(suspects), bool)
    fit = lines.fit_hidden(pattern, pattern.fixed_slopes, pattern.fixed_errors)
    for _ in range(_ROUNDS):
        gains = _gains(lines, _with_arrows(pattern, between_true_values), fit, is_back)
        is_missed = ~is_back & (gains > _MOST * strengths)
        if not is_missed.any():
            return [suspects[place] for place in np.flatnonzero(~is_back)]
        is_back[_most_missed(suspects, np.where(is_missed, gains, 0))] = True
        wider = _with_arrows(pattern, between_true_values[is_back])
        fit = lines.fit_hidden(wider, fit.slopes, fit.errors)
    return []


def _noise_pattern(lines: Lines, suspects: list[Arrow], share: float) -> Pattern:
    """The features, and then their true values. Its free cells hold the values to start from."""
    size = len(lines)
    arrows = lines.without(suspects)
    start = lines.fit(arrows, share)
    slopes = np.zeros((2 * size, 2 * size))
    slopes[size:, :size] = np.eye(size)
    slopes[size:, size:] = start.slopes
    errors = np.zeros_like(slopes)
    errors[:size, :size] = np.diag(share * lines.is_measured)
    errors[size:, size:] = start.errors

    # The others keep the common share. A childless column's noise is one with its own error.
    has_own_noise = lines.is_measured & ~lines.is_past & arrows.any(axis=1)
    variances = np.flatnonzero(np.append(has_own_noise, ~lines.is_past))
    return Pattern(
        observed=size,
        free_arrows=np.argwhere(arrows) + size,
        fixed_slopes=slopes,
        free_errors=np.column_stack([variances, variances]),
        fixed_errors=errors,
    )


def _with_arrows(pattern: Pattern, arrows: np.ndarray) -> Pattern:
    """These arrows' slopes come first among the free parameters."""
    return replace(pattern, free_arrows=np.vstack([arrows, pattern.free_arrows]))


def _gains(lines: Lines, whole: Pattern, fit: CovarianceFit, is_back: np.ndarray) -> np.ndarray:
    """The nats per case that each suspect would gain, by Rao's score test. They lead `whole`."""
    derivatives = differentiate(whole, fit.slopes, fit.errors)
    _, gradient = normal_likelihood(lines.correlation, derivatives.implied)
    information = derivatives.information()
    scales = np.sqrt(np.maximum(information.diagonal(), 1e-12))
    scores = derivatives.chain(gradient) / scales
    information = information / scales / scales[:, None]

    # The fitted parameters would take up some of an arrow's effect, unless they are at a bound.
    suspects = slice(len(is_back))
    is_fitted = ~whole.is_variance | (whole.pack(fit.slopes, fit.errors) > 0)
    is_fitted[suspects] = is_back
    across = information[suspects, is_fitted]
    taken_up = across @ invert_standardised(information[np.ix_(is_fitted, is_fitted)])
    net_scores = scores[suspects] - taken_up @ scores[is_fitted]
    net_information = 1 - (taken_up * across).sum(axis=1)
    return net_scores**2 / np.maximum(net_information, 1e-3) / 2


def _most_missed(suspects: list[Arrow], gains: np.ndarray) -> list[int]:
    """The places of the arrows that gain most, of which no two share an end."""
    chosen = []
    touched: set[int] = set()
    for place in np.argsort(-gains, kind="stable").tolist():
        if gains[place] < _NEARLY_AS_NEEDED * gains.max():
            break
        if touched.isdisjoint(suspects[place]):
            chosen.append(place)
            touched.update(suspects[place])
    return chosen
