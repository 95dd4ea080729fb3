"""Features that are learned from the rows: the mean of another column in each fine group.

For a measurement the groups are narrow bins, and such a curve follows a threshold or a peak that
no cubic can. For a category of many states they are its states, and a few such features hold all
that it says of the measurements.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, softmax

from lowcit.data import Dataset
from lowcit.data._layout import MISSING
from lowcit.data.measurements import MAX_INDICATORS, Measurement
from lowcit.data.pilot import Pilot
from lowcit.support.switches import Switch

LEARNED_STEPS = Switch(
    "learned steps", "A measurement gets a feature for each threshold or peak that cubics miss."
)
CLUSTERS = Switch(
    "clusters are no steps", "Steps that a category's clusters leave in a measurement are ignored."
)

CONTEXT_INDICATORS = 3
"""A category with so many indicators, such as a site, may give each state a law of its own."""
_MAX_BINS = 256
"""The most fine bins of a measurement, which bounds the work."""
_MAX_CURVES = 6
"""The most learned features of a measurement, which bounds the size of a family."""
_MAX_DOUBTED_ROWS = 100_000
"""A step is first sought in so many rows, and only if it shows there in all of them."""
_LEVEL = 0.01
"""This is the chance of a false step anywhere in the table."""
_LEAST_SHARE = 0.03
"""Cubics must miss this share of what the groups explain. Of a step they miss a tenth."""
_LEAST_NOISE = 0.02
"""A target counts as having this share of noise, or a near function would show every ripple."""


class Curves(NamedTuple):
    groups: np.ndarray
    """Each row's group, from 1 on; 0 where the cell is missing."""
    means: np.ndarray
    """[feature, group]"""

    def features(self, rows: np.ndarray | slice, dtype: type = float) -> np.ndarray:
        return self.means.astype(dtype, copy=False).take(self.groups[rows], axis=1)


def count_fine_bins(cases: float) -> int:
    """What b bins leave of a step fakes about cases / b**2 nats, which this keeps small."""
    return min(max(round(math.sqrt(cases) / 2), 8), _MAX_BINS)


def learn_steps(
    dataset: Dataset, pilot: Pilot, measurements: dict[int, Measurement]
) -> dict[int, Curves]:
    """For each measurement that needs them, the curves that its cubics cannot hold."""
    curves = {}
    for node in pilot.measurements:
        targets = _possible_targets(pilot, node, measurements[node])
        if targets is None:
            continue
        # Most columns have no step, which a larger sample shows as well as millions of rows do.
        steps = _steps(dataset, pilot, measurements, node, targets, slice(_MAX_DOUBTED_ROWS))
        if steps and len(dataset.design.mass) > _MAX_DOUBTED_ROWS:
            steps = _steps(dataset, pilot, measurements, node, targets, slice(None))
        if steps and LEARNED_STEPS.is_on():
            curves[node] = steps
    return curves


def _possible_targets(pilot: Pilot, node: int, scaled: Measurement) -> np.ndarray | None:
    """The leading features that are likeliest to step along a measurement, unless none may."""
    cells = pilot.measurements[node]
    if cells.distinct <= cells.width + 1 or len(pilot.nodes) < 2:
        return None
    owners, _ = pilot.leads
    is_other = owners != node
    groups = _fine_groups(cells, pilot.cases)
    shares = np.bincount(groups, pilot.shares)
    smooth = _Smooth(cells, groups, pilot.shares, scaled.values[pilot.rows])
    rough, explained = smooth.split(pilot.group_sums(groups), shares[:, None])
    statistics = np.where(is_other, pilot.cases * (rough**2).sum(axis=0), 0)
    # The pilot's rows are a sample, so all the rows may show what they only leave open.
    possible = statistics.max() - smooth.degrees + 2 * math.sqrt(2 * smooth.degrees)
    growth = pilot.all_cases / pilot.cases
    needed = chdtri(max(smooth.degrees, 1) * math.sqrt(growth), _LEVEL / len(owners) ** 2)
    if not smooth.degrees or possible * growth < needed:
        return None
    priority = np.where(is_other, statistics + pilot.cases**0.5 * explained, -np.inf)
    return (-priority).argsort(kind="stable")[: min(2 * _MAX_CURVES, is_other.sum())]


def _steps(
    dataset: Dataset,
    pilot: Pilot,
    measurements: dict[int, Measurement],
    node: int,
    targets: np.ndarray,
    rows: slice,
) -> Curves | None:
    """The means along a measurement of those targets that are too rough for its cubics."""
    cells = measurements[node].on(rows)
    mass = dataset.design.mass[rows]
    groups = _fine_groups(cells, mass.sum())
    sums, shares = _group_sums(dataset, pilot, measurements, groups, targets)
    smooth = _Smooth(cells, groups, mass, cells.values)
    categories = [other for other in pilot.neighbours[node] if other not in measurements]
    if categories and CLUSTERS.is_on():
        nearest = categories[0]
        codes = dataset.codes[nearest, rows]
        smooth.allow_for_clusters(codes, len(pilot.spans[nearest]), groups, mass)
    rough, explained = smooth.split(sums, shares)
    noise = np.maximum(1 - explained, _LEAST_NOISE)
    is_material = (rough**2).sum(axis=0) * noise > _LEAST_SHARE * explained
    rough = np.where(is_material, rough * math.sqrt(mass.sum()), 0)
    # Each curve brings about as much noise to the next as that one has of its own.
    owners, _ = pilot.leads
    threshold = chdtri(max(smooth.degrees, 1), _LEVEL / len(owners) ** 2) + smooth.degrees
    chosen = _most_varied(rough, _MAX_CURVES, threshold)
    if not chosen:
        return None
    return _curves(groups, sums[:, chosen], shares[:, chosen], ordered=True)


def state_groups(codes: np.ndarray, width: int) -> np.ndarray:
    """A category's `Curves.groups`. Its states from `width` on are rare, and share a group."""
    return np.where(codes == MISSING, 0, np.minimum(codes, width) + 1).astype(np.uint16)


def learn_effects(
    dataset: Dataset,
    pilot: Pilot,
    measurements: dict[int, Measurement],
    featured: np.ndarray,
    node: int,
    width: int,
) -> Curves:
    """For a category, the means of the `featured` columns that differ most among its states."""
    groups = state_groups(dataset.codes[node], width)
    owners, _ = pilot.leads
    targets = featured[owners].nonzero()[0]
    if len(targets) > MAX_INDICATORS:
        between = pilot.between(groups[pilot.rows])[targets]
        targets = targets[(-between).argsort(kind="stable")[: 2 * MAX_INDICATORS]]
    sums, shares = _group_sums(dataset, pilot, measurements, groups, targets)
    spread = sums[1:] / np.sqrt(np.maximum(shares[1:], 1e-300))
    chosen = _most_varied(spread, min(MAX_INDICATORS, width), 1e-12) or [0]
    return _curves(groups, sums[:, chosen], shares[:, chosen], ordered=False)


class _Smooth:
    """A measurement's first feature and the cubics of its rank, as their means in its groups."""

    def __init__(
        self, cells: Measurement, groups: np.ndarray, mass: np.ndarray, lead: np.ndarray
    ) -> None:
        sizes = np.maximum(np.bincount(groups, mass)[1:], 1e-300)
        self.lead = np.bincount(groups, mass * lead)[1:] / sizes
        ranks = np.bincount(groups, mass * cells.ranks)[1:] / sizes
        self.terms = np.array([np.ones(len(sizes)), self.lead, ranks**2, ranks**3]).T
        self.degrees = max(int((sizes > 1e-300).sum()) - self.terms.shape[1], 0)

    def allow_for_clusters(
        self, codes: np.ndarray, width: int, groups: np.ndarray, mass: np.ndarray
    ) -> None:
        """Add the chances of a category's states, were the measurement normal in each.

        A category that shifts a measurement far leaves steps in it, which are no thresholds. A
        context's chances are taken as they are observed.
        """
        states = width + 1
        cells = groups.astype(np.intp) * states + np.minimum(codes, width)
        weights = np.where(codes == MISSING, 0, mass)
        counts = np.bincount(cells, weights, minlength=(len(self.terms) + 1) * states)
        table = counts.reshape(-1, states)[1:] + 1e-12
        if width >= CONTEXT_INDICATORS:
            chances = table / table.sum(axis=1, keepdims=True)
        else:
            sizes = table.sum(axis=0)
            squares = (self.lead[:, None] - self.lead @ table / sizes) ** 2
            variances = (squares * table).sum(axis=0) / sizes + 1e-6 * self.lead.var() + 1e-300
            chances = softmax(np.log(sizes / variances**0.5) - squares / variances / 2, axis=1)
        self.terms = np.hstack([self.terms, chances[:, 1:]])

    def split(self, sums: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[group, target] of what the smooth curves leave, in units of each target's noise.

        Also the share of each target that the groups explain. `shares` has one column for all the
        targets, or one for each.
        """
        roots = np.sqrt(np.maximum(shares[1:], 1e-300))
        spread = sums[1:] / roots
        bases = np.linalg.qr(roots.T[:, :, None] * self.terms).Q
        explained = (spread**2).sum(axis=0)
        smooth = spread.T[:, None] @ bases @ bases.mT
        rough = spread - smooth[:, 0].T
        return rough / np.sqrt(np.maximum(1 - explained, _LEAST_NOISE)), explained


def _fine_groups(cells: Measurement, cases: float) -> np.ndarray:
    """From 1 on, with 0 for missing cells. Values that are few enough each get their own."""
    count = count_fine_bins(cases)
    if cells.distinct <= 2 * count:
        count *= 4
    return cells.bins(count) + np.uint16(1)


def _group_sums(
    dataset: Dataset,
    pilot: Pilot,
    measurements: dict[int, Measurement],
    groups: np.ndarray,
    targets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """As `Pilot.group_sums`, for some leading features on the rows of `groups`; and the shares.

    Each target has the rows in which it is present and was not set. To put the others at its mean
    would make a step wherever they grow more common.
    """
    owners, _ = pilot.leads
    groups = groups.astype(np.intp)
    rows = slice(len(groups))
    shares = dataset.design.mass[rows] / dataset.design.mass[rows].sum()
    of_all_rows = np.bincount(groups, shares)
    sums = []
    group_shares = []
    for target in targets.tolist():
        owner = owners[target]
        if owner in measurements:
            values = measurements[owner].values[rows]
        else:
            codes = dataset.codes[owner, rows]
            state = 1 + target - owners.searchsorted(owner)
            values = np.where(codes == MISSING, np.nan, codes == state)
        weights = shares
        if dataset.counts.incomplete[owner]:
            weights = np.where(np.isfinite(values), weights, 0)
            values = np.nan_to_num(values)
        row_filter = dataset.filter_of[owner]
        if row_filter >= 0:
            weights = np.where(dataset.codes[row_filter, rows] == 0, weights, 0)
        in_groups = of_all_rows if weights is shares else np.bincount(groups, weights)
        weighted = weights * values
        totals = np.bincount(groups, weighted)
        mean = totals.sum() / (in_groups.sum() or 1)
        variance = weighted @ values - mean * totals.sum()
        spread = math.sqrt(variance) if variance > 1e-12 else np.inf
        sums.append((totals - mean * in_groups) / spread)
        group_shares.append(in_groups)
    return np.array(sums).T, np.array(group_shares).T


def _most_varied(spread: np.ndarray, most: int, threshold: float) -> list[int]:
    """The targets whose sum of squares passes the threshold once the earlier ones are taken out."""
    chosen = []
    for _ in range(most):
        squares = (spread**2).sum(axis=0)
        best = int(squares.argmax())
        if not squares[best] > threshold:
            break
        chosen.append(best)
        spread = spread - np.outer(spread[:, best], spread[:, best] @ spread / squares[best])
    return chosen


def _curves(groups: np.ndarray, sums: np.ndarray, shares: np.ndarray, ordered: bool) -> Curves:
    """The targets' means in the groups. If those are `ordered`, empty ones are interpolated."""
    means = (sums / np.maximum(shares, 1e-300)).T
    if ordered:
        for curve, in_groups in zip(means, shares.T, strict=True):
            seen = in_groups[1:].nonzero()[0] + 1
            curve[:] = np.interp(np.arange(len(curve)), seen, curve[seen])
    means[:, 0] = np.nan
    return Curves(groups, means)
