"""Which columns are counted, and on which scale a measurement is linear."""

import math
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from lowcit.data import Dataset
from lowcit.data.columns import FEW_VALUES
from lowcit.data.measurements import Measurement, whitened
from lowcit.data.pilot import Pilot, explained_shares

_QUANTILE_STEPS, _MAX_KURTOSIS = 20, 4
_SELECTED = 2
"""Kolmogorov and Smirnov's statistic, at a level under 0.001."""
_MAX_GRADES, _MOSTLY = 100, 0.5
_MIN_GROUP = 5
"""Fewer columns than this, cut off from the rest, may only seem so, and are treated like them."""
_MAX_MEASURED_SHARE, _MAX_VOTING_SHARE = 0.25, 0.125
"""A table misjudges two categories that a measurement links, so among many it is not used."""


def choose_counted(dataset: Dataset, pilot: Pilot) -> list[int]:
    """The columns of a few states whose dependences on each other are read from tables.

    Those that depend on each other are treated alike, since a table and a sum of features measure
    one strong dependence differently.
    """
    nodes = np.array(pilot.nodes)
    binned, ordered = dataset.binned[nodes], dataset.ordered[nodes]
    if binned.all():
        return []
    if binned.mean() <= _MAX_MEASURED_SHARE and _are_grades(dataset, pilot, nodes[binned].tolist()):
        binned = np.zeros_like(binned)
    # The largest z among so many independent pairs of one degree of freedom, and some more.
    chance = 2 * math.sqrt(2) * math.log(len(nodes) + 1) + 8
    linked = pilot.associations > chance
    nearest = (-pilot.associations).argsort(axis=1, kind="stable")[:, :2]
    near = np.take_along_axis(linked, nearest, axis=1)
    groups = connected_components(linked & ~binned & ~binned[:, None], directed=False)[1]
    measured, links = (np.bincount(groups, x.sum(axis=1)) for x in (binned[nearest] & near, near))
    countable = ~binned & (measured <= _MAX_MEASURED_SHARE * links)[groups]
    sizes = np.bincount(groups, countable)
    groups[sizes[groups] < _MIN_GROUP] = sizes.argmax()
    counted, categories = [], ~ordered & (dataset.states[nodes] > 2)
    for group in np.unique(groups[countable]):
        members = countable & (groups == group)
        # The vote cannot see the harm of measured links, and ordinals gain little from a table.
        apart = (binned[nearest] & near)[members].sum() <= _MAX_VOTING_SHARE * near[members].sum()
        if categories[members].sum() >= ordered[members].sum() or (
            apart and pilot.prefers_tables(nodes[members])
        ):
            counted += nodes[members].tolist()
    return counted


def _are_grades(dataset: Dataset, pilot: Pilot, nodes: list[int]) -> bool:
    """Whether these measurements all have few values, which their neighbours mostly fix.

    Beside tables, features overrate so strong a dependence. A few that spread evenly may still be
    ages and the like, which fix flags by thresholds that bins would miss.
    """
    for node in nodes:
        cells, near = pilot.measurements[node], pilot.neighbours[node][:2]
        if not near or dataset.measurements[node].distinct > _MAX_GRADES:
            return False
        if pilot.between(pilot.cells(near)[0])[pilot.leads[0].searchsorted(node)] < _MOSTLY:
            return False
        shares = np.bincount(np.unique(cells.ranks, return_inverse=True)[1], pilot.shares)
        if len(nodes) < _MIN_GROUP and shares @ shares < 1 / FEW_VALUES:
            return False
    return True


def choose_linear(pilot: Pilot) -> set[int]:
    """The measurements whose neighbours explain their values at least as well as their scores.

    The two likelihoods are on one scale once the scores' has the Jacobian, as in Box and Cox.
    """
    values = {
        node: whitened(cells.tamed()[None].astype(float), pilot.shares).astype(np.float32)
        for node, cells in pilot.measurements.items()
    }
    linear, roots = set(), np.sqrt(pilot.shares).astype(np.float32)
    for node, cells in pilot.measurements.items():
        near, present = pilot.neighbours[node], np.isfinite(cells.ranks)
        blocks = [pilot.features[pilot.spans[other]] for other in near]
        terms = np.vstack([roots, *blocks, *(values[other] for other in near if other in values)])
        cases = pilot.cases * (pilot.shares @ present)
        if not near or 2 * len(terms) > cases:
            continue
        scales = np.vstack([values[node], pilot.features[pilot.spans[node][0]]])
        if not present.all():  # its own rows, which may be a selection
            terms, scales = terms[:, present], scales[:, present]
        explained = explained_shares(terms @ terms.T, terms @ scales.T)
        by_values, by_scores = np.maximum(1 - explained, 1e-6)
        # The Jacobian guards against long tails. Without any, it would only reward closing the
        # gaps between clusters, which bends every line.
        kurtosis = ((scales[0] ** 2 / roots[present]) ** 2).sum() * cases / pilot.cases
        jacobian = 0.0
        if kurtosis > _MAX_KURTOSIS:
            jacobian = _log_jacobian(cells.ranks[present], scales, roots[present])
        # Noise alone adds half a nat to the Jacobian for each step between quantiles.
        if cases * (math.log(by_scores / by_values) / 2 - jacobian) > -_QUANTILE_STEPS / 2:
            linear.add(node)
    return linear


def ranked_among_all(pilot: Pilot, node: int, cells: Measurement) -> Measurement:
    """With the ranks that its cells would have, were none missing, as its neighbours tell.

    Among a selection, its curves would be other ones than those of the columns that follow it.
    """
    present = np.isfinite(pilot.measurements[node].ranks)
    if present.all() or not (near := pilot.neighbours[node]):
        return cells
    scores, roots = pilot.measurements[node].normal_scores(), np.sqrt(pilot.shares)
    terms = np.vstack([roots, *(pilot.features[pilot.spans[other]] for other in near)])
    held, share = terms[:, present], pilot.shares @ present
    if 4 * len(terms) > present.sum():
        return cells
    slopes = np.linalg.lstsq(held @ held.T, held @ (roots * scores)[present], 1e-6)[0]
    fits = slopes @ terms / np.maximum(roots, 1e-300)
    order = (fits + np.resize(np.roll((scores - fits)[present], 1), len(fits))).argsort()
    knots = np.linspace(0, 1, _QUANTILE_STEPS + 1)
    among_all = np.interp(
        knots, (pilot.shares * present)[order].cumsum() / share, pilot.shares[order].cumsum()
    )
    among_all[[0, -1]] = 0, 1
    if abs(among_all - knots).max() < _SELECTED * math.sqrt(max(1 / share - 1, 0) / pilot.cases):
        return cells
    ranks = np.interp(cells.ranks, 2 * knots - 1, 2 * among_all - 1).clip(-1 + 1e-7, 1 - 1e-7)
    return replace(cells, ranks=ranks.astype(np.float32))


def _log_jacobian(ranks: np.ndarray, scales: np.ndarray, roots: np.ndarray) -> float:
    """The mean log-slope of the normal scores against the values, between some quantiles."""
    knots = ranks.argsort()[np.linspace(0, len(ranks) - 1, _QUANTILE_STEPS + 1).astype(int)]
    steps = np.diff(scales[:, knots] / roots[knots])
    values, scores = steps[:, (steps > 0).all(axis=0)]
    return max(float(np.log(scores / values).mean()), 0.0) if len(values) else 0.0
