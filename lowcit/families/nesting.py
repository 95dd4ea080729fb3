"""Measurements that repeat together, as the indices of a date do in each of its rows.

Their dependence rests on the dates, not on the rows. Counted by the rows, a few dozen features
would fit any of them exactly, and the search would be led to such families.
"""

from dataclasses import replace

import numpy as np

from lowcit.data._layout import Moments
from lowcit.data.measurements import Measurement

_ROWS, _PROBES = 4_000, 32
_UNITS_PER_FEATURE = 40
"""Curves were chosen by the rows, so among few units they follow noise."""
_LEAST_UNITS, _LEAST_COLUMNS = 20, 4
"""Fewer values may be states, and fewer columns one measurement in several forms."""


def discount_nested(
    moments: Moments, measurements: dict[int, Measurement], mass: np.ndarray
) -> Moments:
    """The moments with each block's pairs, and its curves, judged by the number of its units."""
    if not (blocks := _find_nested(measurements, mass)):
        return moments
    scored = moments.scored.copy()
    whole = np.ones((len(scored),) * 2, np.float32)
    observed = moments.observed.copy() if len(moments.observed) else whole
    for members, share in blocks:
        within, most = np.ix_(members, members), int(share * mass.sum() / _UNITS_PER_FEATURE)
        observed[within] = np.minimum(observed[within], share)
        scored[members] = np.minimum(scored[members], max(most, 1))
    return replace(moments, scored=scored, observed=observed)


def _find_nested(
    measurements: dict[int, Measurement], mass: np.ndarray
) -> list[tuple[list[int], float]]:
    """Blocks of columns that are constant within one of them, and each one's share of the rows."""
    nodes = [node for node, cells in measurements.items() if 2 * cells.distinct <= len(mass)]
    units = [node for node in nodes if measurements[node].distinct >= _LEAST_UNITS]
    if len(nodes) < _LEAST_COLUMNS or not units:
        return []
    ranks, blocks = np.array([measurements[node].ranks[:_ROWS] for node in nodes]), []
    free = np.ones(len(nodes), bool)
    for unit in sorted(units, key=lambda node: -measurements[node].distinct):
        if not free[at := nodes.index(unit)]:
            continue
        rows = ranks[at].argsort()
        repeats = (np.diff(ranks[at, rows]) == 0).nonzero()[0]
        members = free.nonzero()[0]
        for tried in (repeats[:: 1 + len(repeats) // _PROBES], repeats):
            steps = ranks[members[:, None], rows[tried]] - ranks[members[:, None], rows[tried + 1]]
            members = members[(steps == 0).any(axis=1) & ~(np.abs(steps) > 0).any(axis=1)]
        if len(members) >= _LEAST_COLUMNS:
            present = ~np.isnan(cells := measurements[unit].ranks)
            sizes = np.bincount(np.unique(cells[present], return_inverse=True)[1], mass[present])
            free[members] = False
            blocks.append(([nodes[member] for member in members], sizes.sum() / (sizes @ sizes)))
    return blocks
