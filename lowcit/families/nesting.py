"""Measurements that repeat together, as the indices of a date do in each of its rows.

Their dependence rests on the dates, not on the rows. Counted by the rows, a few dozen features
would fit any of them exactly, and the search would be led to such families.
"""

from dataclasses import replace

import numpy as np

from lowcit.data._layout import Moments
from lowcit.data.measurements import Measurement
from lowcit.support.switches import Switch

NESTED_MEASUREMENTS = Switch(
    "nested measurements", "Measurements that repeat together count by their units, not their rows."
)

_ROWS = 4_000
"""Blocks are sought in so many rows, which bounds the work."""
_PROBES = 32
"""About so many pairs of rows are compared first, which rules out most columns cheaply."""
_UNITS_PER_FEATURE = 40
"""A feature needs so many units. Curves were chosen by the rows, so among few they follow noise."""
_LEAST_UNITS = 20
"""Fewer values than this may be states."""
_LEAST_COLUMNS = 4
"""Fewer columns than this may be one measurement in several forms."""


def discount_nested(
    moments: Moments, measurements: dict[int, Measurement], mass: np.ndarray
) -> Moments:
    """The moments with each block's pairs, and its curves, judged by the number of its units."""
    blocks = _find_nested(measurements, mass)
    if not blocks or not NESTED_MEASUREMENTS.is_on():
        return moments
    scored = moments.scored.copy()
    if len(moments.observed):
        observed = moments.observed.copy()
    else:
        observed = np.ones((len(scored), len(scored)), np.float32)
    for members, share in blocks:
        within = np.ix_(members, members)
        observed[within] = np.minimum(observed[within], share)
        most_features = max(int(share * mass.sum() / _UNITS_PER_FEATURE), 1)
        scored[members] = np.minimum(scored[members], most_features)
    return replace(moments, scored=scored, observed=observed)


def _find_nested(
    measurements: dict[int, Measurement], mass: np.ndarray
) -> list[tuple[list[int], float]]:
    """Blocks of columns that are constant within one of them, and each one's share of the rows."""
    nodes = [node for node, cells in measurements.items() if 2 * cells.distinct <= len(mass)]
    units = [node for node in nodes if measurements[node].distinct >= _LEAST_UNITS]
    if len(nodes) < _LEAST_COLUMNS or not units:
        return []
    ranks = np.array([measurements[node].ranks[:_ROWS] for node in nodes])
    free = np.ones(len(nodes), bool)
    blocks = []
    for unit in sorted(units, key=lambda node: -measurements[node].distinct):
        place = nodes.index(unit)
        if not free[place]:
            continue
        members = _constant_within(ranks, place, free.nonzero()[0])
        if len(members) >= _LEAST_COLUMNS:
            free[members] = False
            share = _units_per_case(measurements[unit].ranks, mass)
            blocks.append(([nodes[member] for member in members], share))
    return blocks


def _constant_within(ranks: np.ndarray, unit: int, candidates: np.ndarray) -> np.ndarray:
    """Those of these rows of `ranks` that repeat wherever the unit's row does."""
    order = ranks[unit].argsort()
    repeats = (np.diff(ranks[unit, order]) == 0).nonzero()[0]
    probes = repeats[:: 1 + len(repeats) // _PROBES]
    for tried in (probes, repeats):
        before = ranks[candidates[:, None], order[tried]]
        steps = before - ranks[candidates[:, None], order[tried + 1]]
        # A step from or to a missing cell is NaN, and so neither of these.
        repeated = (steps == 0).any(axis=1)
        changed = (np.abs(steps) > 0).any(axis=1)
        candidates = candidates[repeated & ~changed]
    return candidates


def _units_per_case(ranks: np.ndarray, mass: np.ndarray) -> float:
    """The effective number of a column's distinct values, over that of its cases."""
    present = ~np.isnan(ranks)
    _, unit_of_row = np.unique(ranks[present], return_inverse=True)
    sizes = np.bincount(unit_of_row, mass[present])
    return sizes.sum() / (sizes @ sizes)
