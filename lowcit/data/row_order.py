"""Telling rows in time order from those that are merely sorted, or grouped by some cluster."""

import math

import numpy as np

from lowcit.data._layout import MISSING
from lowcit.data.counts import take_rows
from lowcit.data.dataset import Dataset

_MIN_ROWS, _MAX_ROWS = 30, 3_000
_DISTANCES = (2, 3, 4, 6, 12)
_SOME, _STRONG = 0.2, 0.5
"""Autocorrelations. Two columns with the first have a twelfth more variance in a covariance."""
_MAX_DISORDER = 0.03
"""The share of its steps that a column may take backwards and still be the key of a sort."""


def find_drifting(dataset: Dataset, order: np.ndarray, units: np.ndarray) -> list[int]:
    """The columns in which each row resembles the one before, if that could make false edges.

    `order` lists the source's rows, each unit's together. Sorting gives each row a mean that moves
    slowly, about which the rows are independent. So only in a series is the next row clearly more
    alike than one a few places away.
    """
    order, nodes = order[:_MAX_ROWS], dataset.active.nonzero()[0]
    order = order[dataset.distinct_of[order] >= 0]
    if len(order) < _MIN_ROWS or len(nodes) < 2:
        return []
    rows, units = dataset.distinct_of[order], units[order]
    codes = take_rows(dataset.codes, rows)[nodes]
    # Most tables are cleared by how seldom a cell equals the one above.
    changes = [
        (codes[:, far:] != codes[:, :-far]).view(np.uint8).sum(1, np.uint16) / (len(rows) - far)
        for far in (1, 3, 12)
    ]
    apart, z = np.maximum(*changes[1:]), math.sqrt(2 * math.log(len(nodes))) + 1
    if (changes[0] < 0.98 * apart - z * np.sqrt(apart * (1 - apart) / len(rows))).sum() < 2:
        return []
    smooth = dataset.ordered[nodes]
    cells = np.where(codes == MISSING, np.nan, codes).astype(np.float32)
    for at in smooth.nonzero()[0]:
        cells[at] = dataset.measurements[nodes[at]].ranks[rows]
    sortable = np.where(smooth[:, None], cells, codes)  # a sort keeps missing cells together
    keys, unbroken = _find_keys(sortable, smooth, np.diff(units) == 0)
    runs = np.append(0, (~unbroken).cumsum())

    def distances(far: int) -> np.ndarray:
        steps = np.where(runs[far:] == runs[:-far], cells[:, far:] - cells[:, :-far], np.nan)
        return np.where(smooth[:, None], steps**2, abs(np.sign(steps)))

    near, further = distances(1), list(map(distances, _DISTANCES))
    enough = [np.isfinite(d).sum(axis=1) > np.isfinite(near).sum(axis=1) / 5 for d in further]
    apart = np.max([_mean(d) * usable for d, usable in zip(further, enough, strict=True)], axis=0)
    memory = 1 - _mean(near) / np.maximum(apart, 1e-12)
    moves = (near > 0).sum(axis=1)
    free = (moves >= _MIN_ROWS / 2) & ~np.isin(np.arange(len(nodes)), keys)
    drifting = free & (memory > np.maximum(_SOME, 4 / np.sqrt(np.maximum(moves, 1))))
    # A survey grouped by household or region has some columns that stay put and then jump. In a
    # series most columns remember, or else measurements move, and by small steps.
    wandering = drifting & smooth & (memory > _STRONG) & (_mean(np.sign(near)) > 0.5)
    stays = near[drifting][:, np.isfinite(near[drifting]).all(axis=0)] == 0
    by_chance = np.log(np.maximum(_mean(stays), 1e-3)).sum()
    together = stays.all(axis=0).sum() > max(stays.shape[1] * np.exp(by_chance / 2), 1)
    most = drifting.sum() > max(1, free.sum() / 2) and not together
    # Copies in other units count once.
    return nodes[drifting].tolist() if most or len(np.unique(memory[wandering])) > 1 else []


def _find_keys(
    cells: np.ndarray, smooth: np.ndarray, unbroken: np.ndarray
) -> tuple[list[int], np.ndarray]:
    """The columns that the table is sorted by, and the steps at which none of them jumps."""
    keys: list[int] = []
    while (key := _next_key(cells, smooth, keys, unbroken)) is not None:
        keys.append(key)
        steps = abs(np.nan_to_num(np.diff(cells[key])))
        if smooth[key] and (steps[unbroken] > 0).mean() > 0.02:
            # A fine key ends the search, unless a further column is clearly in order in its ties.
            tied = unbroken & (steps == 0)
            further = _next_key(cells, smooth, keys, tied)
            moves = 0 if further is None else np.nan_to_num(np.diff(cells[further]))[tied]
            if np.count_nonzero(moves) < _MIN_ROWS / 2:
                return keys, unbroken & (steps <= np.quantile(steps, 1 - _MAX_DISORDER))
        unbroken &= steps == 0
    return keys, unbroken


def _next_key(
    cells: np.ndarray, smooth: np.ndarray, keys: list[int], tied: np.ndarray
) -> int | None:
    """A column that is in order wherever the earlier keys tie, the coarsest first."""
    found = []
    runs = np.append(0, (~tied).cumsum())
    for node, own in enumerate(cells):
        steps = np.nan_to_num(np.diff(own))[tied]
        if node in keys or not (changes := np.count_nonzero(steps)):
            continue
        if smooth[node]:
            in_order = min((steps > 0).sum(), (steps < 0).sum()) <= _MAX_DISORDER * changes
        else:
            in_order = len(np.unique(runs * 2.0**17 + own)) == changes + runs[-1] + 1
        if in_order:
            found.append((changes, node))
    return min(found)[1] if found else None


def _mean(values: np.ndarray) -> np.ndarray:
    """Of each row's numbers; 0 if it has none."""
    return np.asarray(np.nansum(values, axis=1) / np.maximum(np.isfinite(values).sum(axis=1), 1))
