"""Testing the instrumental inequality.

It says that, for each x and each choice of an arm z(y) for every outcome y, proportions from
separate arms add up to at most one. Each such sum is tested, and Bonferroni's bound covers all.
An arm is a state of the instrument.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, rel_entr
from scipy.stats import hypergeom

from lowcit.latent.algebra.constraint import InstrumentalInequality
from lowcit.latent.checks.report import Finding
from lowcit.latent.observations import Observations
from lowcit.networks.patterns import number_rows

_MAX_PAIRED_ARMS = 16
"""The most arms that are also compared two at a time, since the pairs grow with their square."""
_MAX_LOG_CHOICES = 600
"""The log of the most choices of arms that are counted, so that their number fits in a float."""


def inequality_test(constraint: InstrumentalInequality, margin: Observations) -> Finding:
    """The statistic is the largest sum, which the model keeps at or below 1."""
    largest_sum = 0.0
    least_p_value = 1.0
    comparisons = 0.0
    slice_sizes = []
    for codes, cases in _slices(constraint, margin):
        arms, treatments, outcomes = (_renumbered(line) for line in codes)
        arm_sizes = np.bincount(arms, cases)
        outcome_count = int(outcomes.max(initial=0)) + 1
        if len(arm_sizes) < 2 or outcome_count < 2:
            continue
        slice_sizes.append(cases.sum())
        for treatment in range(treatments.max() + 1):
            treated = treatments == treatment
            table = np.zeros((len(arm_sizes), outcome_count))
            table[arms[treated], outcomes[treated]] = cases[treated]
            comparisons += _count_choices(len(arm_sizes), outcome_count)
            total = (table / arm_sizes[:, None]).max(axis=0).sum()
            largest_sum = max(largest_sum, total)
            if total > 1:
                least_p_value = min(least_p_value, _least_p_value(table, arm_sizes))
    if not slice_sizes:
        return Finding(rows=margin.size, note="the instrument or the outcome never varies")
    return Finding(
        statistic=largest_sum,
        p_value=min(1.0, least_p_value * comparisons),
        rows=margin.size,
        rows_per_slice=float(np.mean(slice_sizes)),
    )


def _slices(
    constraint: InstrumentalInequality, margin: Observations
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each state of what is given, the codes of the other three variables, and the cases."""
    given_codes, other_codes = np.split(margin.codes, [len(constraint.given)])
    slice_of, _ = number_rows(given_codes)
    # The rows of data are sorted, so each slice is one run.
    starts = np.flatnonzero(np.diff(slice_of)) + 1
    for run in np.split(np.arange(len(slice_of)), starts):
        yield other_codes[:, run], margin.weights[run]


def _renumbered(codes: np.ndarray) -> np.ndarray:
    """One variable's codes, counting only the states that occur."""
    numbers, _ = number_rows(codes[None])
    return numbers


def _count_choices(arms: int, outcomes: int) -> float:
    """The ways to give each outcome an arm, less those that give them all the same one."""
    return math.exp(min(outcomes * math.log(arms), _MAX_LOG_CHOICES)) - arms


def _least_p_value(table: np.ndarray, arm_sizes: np.ndarray) -> float:
    """Give each outcome to the arm where it is most common, among all arms and among each two.

    The table counts the cases with one treatment, indexed [arm, outcome].
    """
    arm_count, outcome_count = table.shape
    fullest = np.argsort(-table.sum(axis=1), kind="stable")[:_MAX_PAIRED_ARMS]
    pairs = map(np.array, itertools.combinations(fullest, 2))
    least = 1.0
    for arms in (np.arange(arm_count), *pairs):
        shares = table[arms] / arm_sizes[arms, None]
        arm_by_outcome = arms[shares.argmax(axis=0)]
        cases_by_outcome = table[arm_by_outcome, np.arange(outcome_count)]
        hits = np.bincount(arm_by_outcome, cases_by_outcome, arm_count)
        used = hits > 0
        if used.sum() > 1 and (hits / arm_sizes).sum() > 1:
            least = min(least, _p_value_of_excess(hits[used], arm_sizes[used]))
    return least


def _p_value_of_excess(hits: np.ndarray, arm_sizes: np.ndarray) -> float:
    """The p-value against the hypothesis that the arms' shares of hits add up to at most one.

    For two arms it is Fisher's exact test; for more, it takes the root of the likelihood ratio.
    """
    if len(arm_sizes) == 2:
        # Two shares exceed one if hits are more common in one arm than misses in the other.
        first_hits, second_hits = hits
        first_size, second_size = arm_sizes
        marked = first_hits + second_size - second_hits
        return float(hypergeom.sf(first_hits - 1, M=arm_sizes.sum(), n=marked, N=first_size))
    shares = (hits - 0.5) / arm_sizes  # Half a case corrects for continuity.
    if shares.sum() <= 1:
        return 1.0

    def shares_at(slope: float) -> np.ndarray:
        """The share at which each arm's log-likelihood has this slope: a quadratic's root."""
        middle = arm_sizes + slope
        discriminant = middle**2 - 4 * slope * arm_sizes * shares
        return 2 * arm_sizes * shares / (middle + np.sqrt(discriminant))

    # The likeliest shares that add up to one have a common slope, their Lagrange multiplier.
    multiplier = brentq(lambda slope: shares_at(slope).sum() - 1, 0, 2 * arm_sizes.sum())
    null_shares = shares_at(multiplier)
    divergences = rel_entr(shares, null_shares) + rel_entr(1 - shares, 1 - null_shares)
    deviance = 2 * arm_sizes @ divergences
    return float(ndtr(-math.sqrt(max(deviance, 0))))
