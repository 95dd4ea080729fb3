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

CONTEXT_INDICATORS = 3
"""A category with so many, such as a site or a condition, may give each state a law of its own."""
_MAX_BINS, _MAX_CURVES = 256, 6
_MAX_DOUBTED_ROWS = 100_000
_LEVEL = 0.01
_LEAST_SHARE = 0.03
"""Of what the groups explain. Cubics leave a tenth of a step, and far less of a smooth bend."""
_LEAST_NOISE = 0.02
"""A column that is nearly a function of this one would show every ripple of that function."""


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
    owners, found = pilot.leads[0], {}
    level = _LEVEL / len(owners) ** 2
    for node, cells in pilot.measurements.items():
        if cells.distinct <= cells.width + 1 or len(pilot.nodes) < 2:
            continue
        groups = _fine_groups(cells, pilot.cases)
        shares, sums = np.bincount(groups, pilot.shares), pilot.group_sums(groups)
        smooth = _Smooth(cells, groups, pilot.shares, measurements[node].values[pilot.rows])
        rough, explained = smooth.split(sums, shares[:, None])
        statistics = pilot.cases * (rough**2).sum(axis=0) * (owners != node)
        # The pilot's rows are a sample, so all the rows may show what they only leave open.
        possible = statistics - smooth.degrees + 2 * math.sqrt(2 * smooth.degrees)
        growth = pilot.all_cases / pilot.cases
        needed = chdtri(max(smooth.degrees, 1) * math.sqrt(growth), level)
        if not smooth.degrees or possible.max() * growth < needed:
            continue
        priority = np.where(owners == node, -np.inf, statistics + pilot.cases**0.5 * explained)
        targets = (-priority).argsort(kind="stable")[: min(2 * _MAX_CURVES, (owners != node).sum())]
        # Most columns have no step, which a larger sample shows as well as millions of rows do.
        steps = _steps(dataset, pilot, measurements, node, targets, slice(_MAX_DOUBTED_ROWS))
        if steps and len(dataset.design.mass) > _MAX_DOUBTED_ROWS:
            steps = _steps(dataset, pilot, measurements, node, targets, slice(None))
        if steps:
            found[node] = steps
    return found


def _steps(
    dataset: Dataset,
    pilot: Pilot,
    measurements: dict[int, Measurement],
    node: int,
    targets: np.ndarray,
    rows: slice,
) -> Curves | None:
    """The means along a measurement of those targets that are too rough for its cubics."""
    cells, mass = measurements[node].on(rows), dataset.design.mass[rows]
    groups = _fine_groups(cells, mass.sum())
    sums, shares = _group_sums(dataset, pilot, measurements, groups, targets)
    smooth = _Smooth(cells, groups, mass, cells.values)
    for category in [other for other in pilot.neighbours[node] if other not in measurements][:1]:
        codes, width = dataset.codes[category, rows], len(pilot.spans[category])
        smooth.allow_for_clusters(codes, width, groups, mass)
    rough, explained = smooth.split(sums, shares)
    noise = np.maximum(1 - explained, _LEAST_NOISE)
    material = (rough**2).sum(axis=0) * noise > _LEAST_SHARE * explained
    rough *= math.sqrt(mass.sum()) * material
    # Each curve brings about as much noise to the next as that one has of its own.
    threshold = chdtri(max(smooth.degrees, 1), _LEVEL / len(pilot.leads[0]) ** 2) + smooth.degrees
    if not (chosen := _most_varied(rough, _MAX_CURVES, threshold)):
        return None
    return _curves(groups, sums[:, chosen], shares[:, chosen], ordered=True)


def learn_effects(
    dataset: Dataset,
    pilot: Pilot,
    measurements: dict[int, Measurement],
    featured: np.ndarray,
    node: int,
    width: int,
) -> Curves:
    """For a category, the means of the `featured` columns that differ most among its states.

    Its states from `width` on are rare, and share a group.
    """
    codes = dataset.codes[node]
    groups = np.where(codes == MISSING, 0, np.minimum(codes, width) + 1).astype(np.uint16)
    targets = featured[pilot.leads[0]].nonzero()[0]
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
        lead, ranks = (np.bincount(groups, mass * x)[1:] / sizes for x in (lead, cells.ranks))
        self.terms = np.array([np.ones(len(sizes)), lead, ranks**2, ranks**3]).T
        self.degrees = max(int((sizes > 1e-300).sum()) - self.terms.shape[1], 0)

    def allow_for_clusters(
        self, codes: np.ndarray, width: int, groups: np.ndarray, mass: np.ndarray
    ) -> None:
        """Add the chances of a category's states, were the measurement normal in each.

        A category that shifts a measurement far leaves steps in it, which are no thresholds. A
        context's chances are taken as they are observed.
        """
        cells = groups.astype(np.intp) * (width + 1) + np.minimum(codes, width)
        counts = np.bincount(cells, mass * (codes != MISSING), (len(self.terms) + 1) * (width + 1))
        table, lead = counts.reshape(-1, width + 1)[1:] + 1e-12, self.terms[:, 1:2]
        sizes = table.sum(axis=0)
        squares = (lead - lead.T @ table / sizes) ** 2
        variances = (squares * table).sum(axis=0) / sizes + 1e-6 * lead.var() + 1e-300
        chances = softmax(np.log(sizes / variances**0.5) - squares / variances / 2, axis=1)
        if width >= CONTEXT_INDICATORS:
            chances = table / table.sum(axis=1, keepdims=True)
        self.terms = np.hstack([self.terms, chances[:, 1:]])

    def split(self, sums: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[group, target] of what the smooth curves leave, in units of each target's noise.

        Also the share of each target that the groups explain. `shares` has one column for all the
        targets, or one for each.
        """
        roots = np.sqrt(np.maximum(shares[1:], 1e-300))
        spread, bases = sums[1:] / roots, np.linalg.qr(roots.T[:, :, None] * self.terms)[0]
        explained = (spread**2).sum(axis=0)
        rough = spread - (spread.T[:, None] @ bases @ bases.transpose(0, 2, 1))[:, 0].T
        return rough / np.sqrt(np.maximum(1 - explained, _LEAST_NOISE)), explained


def _fine_groups(cells: Measurement, cases: float) -> np.ndarray:
    """From 1 on, with 0 for missing cells. Values that are few enough each get their own."""
    count = count_fine_bins(cases)
    count *= 4 if cells.distinct <= 2 * count else 1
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
    (owners, _), sums, held, groups = pilot.leads, [], [], groups.astype(np.intp)
    rows = slice(len(groups))
    shares = dataset.design.mass[rows] / dataset.design.mass[rows].sum()
    whole = np.bincount(groups, shares)
    for target in targets.tolist():
        if (owner := owners[target]) in measurements:
            values = measurements[owner].values[rows]
        else:
            codes, state = dataset.codes[owner, rows], 1 + target - owners.searchsorted(owner)
            values = np.where(codes == MISSING, np.nan, codes == state)
        weights = shares
        if dataset.counts.incomplete[owner]:
            weights, values = shares * np.isfinite(values), np.nan_to_num(values)
        if (row_filter := dataset.filter_of[owner]) >= 0:
            weights = weights * (dataset.codes[row_filter, rows] == 0)
        held.append(whole if weights is shares else np.bincount(groups, weights))
        totals = np.bincount(groups, weighted := weights * values)
        mean = totals.sum() / (held[-1].sum() or 1)
        variance = weighted @ values - mean * totals.sum()
        sums.append(
            (totals - mean * held[-1]) / math.sqrt(variance if variance > 1e-12 else np.inf)
        )
    return np.array(sums).T, np.array(held).T


def _most_varied(spread: np.ndarray, most: int, threshold: float) -> list[int]:
    """The targets whose sum of squares passes the threshold once the earlier ones are taken out."""
    chosen: list[int] = []
    while len(chosen) < most and (squares := (spread**2).sum(axis=0)).max() > threshold:
        chosen.append(best := int(squares.argmax()))
        spread = spread - np.outer(spread[:, best], spread[:, best] @ spread / squares[best])
    return chosen


def _curves(groups: np.ndarray, sums: np.ndarray, shares: np.ndarray, ordered: bool) -> Curves:
    means = (sums / np.maximum(shares, 1e-300)).T
    for curve, held in zip(means, shares.T, strict=True) if ordered else ():
        seen = held[1:].nonzero()[0] + 1
        curve[:] = np.interp(np.arange(len(curve)), seen, curve[seen])
    means[:, 0] = np.nan
    return Curves(groups, means)
