"""On which scale a measurement is most nearly linear: its values, or its normal scores."""

import math
from dataclasses import replace

import numpy as np

from lowcit.data.measurements import Measurement, whitened
from lowcit.data.pilot import Pilot, explained_shares
from lowcit.support.switches import Switch

RANKS_AMONG_ALL = Switch(
    "ranks among all", "A measurement with selective gaps gets the ranks it would have without any."
)

_QUANTILE_STEPS = 20
"""Two scales are compared over so many steps between quantiles, since single rows are noisy."""
_MAX_KURTOSIS = 4
"""A kurtosis above this means long tails. A normal column's is 3."""
_SELECTED = 2
"""From this value of Kolmogorov and Smirnov's statistic, its level is under 0.001."""


def choose_linear(pilot: Pilot) -> set[int]:
    """The measurements whose neighbours explain their values at least as well as their scores.

    The two likelihoods are on one scale once the scores' has the Jacobian, as in Box and Cox.
    """
    values = {
        node: whitened(cells.tamed()[None].astype(float), pilot.shares).astype(np.float32)
        for node, cells in pilot.measurements.items()
    }
    roots = np.sqrt(pilot.shares).astype(np.float32)
    linear = set()
    for node, cells in pilot.measurements.items():
        neighbours = pilot.neighbours[node]
        their_features = [pilot.features[pilot.spans[other]] for other in neighbours]
        their_values = [values[other] for other in neighbours if other in values]
        terms = np.vstack([roots, *their_features, *their_values])
        present = np.isfinite(cells.ranks)
        cases = pilot.cases * (pilot.shares @ present)
        if not neighbours or 2 * len(terms) > cases:
            continue
        scales = np.vstack([values[node], pilot.features[pilot.spans[node][0]]])
        if not present.all():  # Its rows may be a selection.
            terms = terms[:, present]
            scales = scales[:, present]
        explained = explained_shares(terms @ terms.T, terms @ scales.T)
        noise_of_values, noise_of_scores = np.maximum(1 - explained, 1e-6)
        # The Jacobian guards against long tails. Without any, it would only reward closing the
        # gaps between clusters, which bends every line.
        kurtosis = ((scales[0] ** 2 / roots[present]) ** 2).sum() * cases / pilot.cases
        jacobian = 0.0
        if kurtosis > _MAX_KURTOSIS:
            jacobian = _log_jacobian(cells.ranks[present], scales, roots[present])
        gain_of_values = cases * (math.log(noise_of_scores / noise_of_values) / 2 - jacobian)
        # Noise alone adds half a nat to the Jacobian for each step between quantiles.
        if gain_of_values > -_QUANTILE_STEPS / 2:
            linear.add(node)
    return linear


def _log_jacobian(ranks: np.ndarray, scales: np.ndarray, roots: np.ndarray) -> float:
    """The mean log-slope of the normal scores against the values, between some quantiles."""
    knots = ranks.argsort()[np.linspace(0, len(ranks) - 1, _QUANTILE_STEPS + 1).astype(int)]
    steps = np.diff(scales[:, knots] / roots[knots])
    values, scores = steps[:, (steps > 0).all(axis=0)]
    return max(float(np.log(scores / values).mean()), 0.0) if len(values) else 0.0


def ranked_among_all(pilot: Pilot, node: int, cells: Measurement) -> Measurement:
    """With the ranks that its cells would have, were none missing, as its neighbours tell.

    Among a selection, its curves would be other ones than those of the columns that follow it.
    """
    present = np.isfinite(pilot.measurements[node].ranks)
    if present.all() or not pilot.neighbours[node]:
        return cells
    roots = np.sqrt(pilot.shares)
    their_features = [pilot.features[pilot.spans[other]] for other in pilot.neighbours[node]]
    terms = np.vstack([roots, *their_features])
    if 4 * len(terms) > present.sum():
        return cells

    # Every row gets its fit and another row's residual, as a draw of the whole column.
    scores = pilot.measurements[node].normal_scores()
    seen = terms[:, present]
    # The features were rounded to single precision, which this tolerance allows for.
    slopes = np.linalg.lstsq(seen @ seen.T, seen @ (roots * scores)[present], rcond=1e-6)[0]
    fits = slopes @ terms / np.maximum(roots, 1e-300)
    noise = np.resize(np.roll((scores - fits)[present], 1), len(fits))
    order = (fits + noise).argsort()

    share = pilot.shares @ present
    knots = np.linspace(0, 1, _QUANTILE_STEPS + 1)
    among_present = (pilot.shares * present)[order].cumsum() / share
    among_all = np.interp(knots, among_present, pilot.shares[order].cumsum())
    among_all[[0, -1]] = 0, 1
    by_chance = _SELECTED * math.sqrt(max(1 / share - 1, 0) / pilot.cases)
    if abs(among_all - knots).max() < by_chance or not RANKS_AMONG_ALL.is_on():
        return cells
    ranks = np.interp(cells.ranks, 2 * knots - 1, 2 * among_all - 1).clip(-1 + 1e-7, 1 - 1e-7)
    return replace(cells, ranks=ranks.astype(np.float32))
