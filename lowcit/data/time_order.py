"""Telling rows in time order from those that are merely sorted, or grouped by some cluster."""

from collections.abc import Hashable, Mapping

import numpy as np

from lowcit.data._layout import MISSING
from lowcit.support.warnings import listed, warn

_MIN_ROWS = 30
_MIN_AUTOCORRELATION, _STRONG_AUTOCORRELATION = 0.3, 0.6
_MAX_DISORDER = 0.03
"""The share of its steps that a column may take backwards and still be the key of a sort."""


def warn_of_time_order(series: Mapping[Hashable, np.ndarray], smooth: set[Hashable]) -> None:
    """Warn if each row resembles the one before, beyond what sorting explains.

    `series` holds each column in the given order of the rows: mid-ranks for those in `smooth`,
    else codes.
    """
    if len(series) < 2 or min(map(len, series.values())) < _MIN_ROWS:
        return
    cells = np.array(list(series.values()), np.float32)
    drifting = _find_drifting(cells, np.array([label in smooth for label in series]))
    if drifting.sum() > 1:
        named = listed(label for label, own in zip(series, drifting, strict=True) if own)
        warn(
            f"The rows are not independent: each resembles the one before in {named}, as in a time "
            "series, and unrelated columns that drift get false arrows. Learn from differences "
            "(DataFrame.diff), add lagged columns, or keep rows that lie far enough apart."
        )


def _find_drifting(cells: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """NaN where a cell is missing, since a run of missing cells says nothing of the values."""
        differ = np.where(np.fmax(a, b) == MISSING, np.nan, a != b)
        return np.where(smooth[:, None], (a - b) ** 2, differ)

    rows = cells.shape[1]
    near = distances(cells[:, 1:], cells[:, :-1])
    chance = distances(cells, cells[:, np.random.default_rng(0).permutation(rows)])
    alike = _is_less(near, chance) & (np.nansum(chance, axis=1) > _MIN_ROWS)
    if alike.sum() < 2:
        return alike
    keys, unbroken = _find_keys(cells, smooth)
    alike[keys] = False
    if keys:
        # Sorting gives each row a mean that moves slowly or in steps, about which the rows are
        # independent. So a row two places away is then no more different than the next one.
        within = unbroken[1:] & unbroken[:-1]
        one = (near[:, 1:] + near[:, :-1])[:, within] / 2
        two = distances(cells[:, 2:], cells[:, :-2])[:, within]
        alike &= _is_less(one, np.where(np.isnan(one), np.nan, two))
        alike &= smooth | (np.nansum(one, axis=1) > _MIN_ROWS)
    # A survey grouped by household or region has some columns that stay put and then jump. In a
    # time series most columns do so, or else measurements move, and by small steps.
    if 3 * alike.sum() > 2 * (len(cells) - len(keys)):
        return alike
    moves, apart = (np.where(own > 0, own, np.nan) for own in (near, chance))
    often = _mean(near > 0) > _mean(chance > 0) / 2
    return alike & smooth & often & _is_less(moves, apart, _STRONG_AUTOCORRELATION)


def _is_less(near: np.ndarray, far: np.ndarray, by: float = _MIN_AUTOCORRELATION) -> np.ndarray:
    """Whether each column's distances are less than the others by a clear share."""
    least = np.maximum(by, 4 / np.sqrt(np.isfinite(near).sum(axis=1) + 1))
    return np.asarray(_mean(near) < (1 - least) * _mean(far))


def _find_keys(cells: np.ndarray, smooth: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The columns that the table is sorted by, and the steps at which none of them jumps."""
    keys: list[int] = []
    unbroken = np.ones(cells.shape[1] - 1, bool)
    while (key := _next_key(cells, smooth, keys, unbroken)) is not None:
        keys.append(key)
        steps = abs(np.nan_to_num(np.diff(cells[key])))
        if smooth[key] and (steps[unbroken] > 0).mean() > 0.02:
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
