"""Testing the instrumental inequality.

It says that, for each x and each choice of an arm z(y) for every outcome y, proportions from
separate arms add up to at most one. Each such sum is tested, and Bonferroni's bound covers all.
"""

import itertools
import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, rel_entr
from scipy.stats import hypergeom

from lowcit.latent.algebra.constraint import InstrumentalInequality
from lowcit.latent.checks.report import Finding
from lowcit.latent.observations import Observations
from lowcit.networks.patterns import number_rows

_MAX_PAIRED_ARMS = 16


def inequality_test(constraint: InstrumentalInequality, margin: Observations) -> Finding:
    """The statistic is the largest sum, which the model keeps at or below 1."""
    slices = number_rows(margin.codes[:-3])[0]
    largest, least, comparisons, sizes = 0.0, 1.0, 0.0, []
    for run in np.split(np.arange(len(slices)), np.flatnonzero(np.diff(slices)) + 1):
        z, x, y = (number_rows(line[None, run])[0] for line in margin.codes[-3:])
        weights = margin.weights[run]
        arms, outcomes = np.bincount(z, weights), int(y.max(initial=0)) + 1
        if len(arms) < 2 or outcomes < 2:
            continue
        sizes.append(weights.sum())
        for treatment in range(x.max() + 1):
            table, chosen = np.zeros((len(arms), outcomes)), x == treatment
            table[z[chosen], y[chosen]] = weights[chosen]
            comparisons += math.exp(min(outcomes * math.log(len(arms)), 600)) - len(arms)
            total = (table / arms[:, None]).max(axis=0).sum()
            largest = max(largest, total)
            if total > 1:
                least = min(least, _least_p_value(table, arms))
    if not sizes:
        return Finding(rows=margin.size, note="the instrument or the outcome never varies")
    p_value = min(1.0, least * comparisons)
    return Finding(largest, math.nan, p_value, margin.size, float(np.mean(sizes)))


def _least_p_value(table: np.ndarray, arms: np.ndarray) -> float:
    """Give each outcome to the arm where it is most common, among all arms and among each two."""
    fullest = np.argsort(-table.sum(axis=1), kind="stable")[:_MAX_PAIRED_ARMS]
    least = 1.0
    for among in (np.arange(len(arms)), *map(np.array, itertools.combinations(fullest, 2))):
        chosen = among[(table[among] / arms[among, None]).argmax(axis=0)]
        hits = np.bincount(chosen, table[chosen, np.arange(len(chosen))], len(arms))
        if np.count_nonzero(hits) > 1 and (hits / arms).sum() > 1:
            least = min(least, _sum_exceeds_one(hits[hits > 0], arms[hits > 0]))
    return least


def _sum_exceeds_one(hits: np.ndarray, arms: np.ndarray) -> float:
    """Fisher's exact test for two proportions; for more, the root of the likelihood ratio."""
    if len(arms) == 2:
        return float(hypergeom.sf(hits[0] - 1, arms.sum(), hits[0] + arms[1] - hits[1], arms[0]))
    shares = (hits - 0.5) / arms  # corrected for continuity
    if shares.sum() <= 1:
        return 1.0

    def nearest(multiplier: float) -> np.ndarray:
        """Where each arm's log-likelihood has this slope."""
        middle = arms + multiplier
        return 2 * arms * shares / (middle + np.sqrt(middle**2 - 4 * multiplier * arms * shares))

    null = nearest(brentq(lambda multiplier: nearest(multiplier).sum() - 1, 0, 2 * arms.sum()))
    ratio = 2 * arms @ (rel_entr(shares, null) + rel_entr(1 - shares, 1 - null))
    return float(ndtr(-math.sqrt(max(ratio, 0))))
