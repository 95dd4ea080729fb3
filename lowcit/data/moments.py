"""The covariance of the columns' features, allowing for missing cells."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri

from lowcit.data._layout import Moments

MAX_MOMENTS = 500_000_000
_CELLS_AT_ONCE = 2**21
_SWEEPS, _BURN_IN = 24, 8
_MAX_IMPUTED_WORK = 2e9
"""Incomplete rows times features squared, beyond which there are fewer sweeps."""
_CURVE_LEVEL, _MIN_CURVE_SHARE = 0.01, 0.05

Features = Callable[[int, np.ndarray | slice], np.ndarray]


def compute_moments(
    features: Features, widths: np.ndarray, ordered: np.ndarray, mass: np.ndarray, kept: np.ndarray
) -> Moments:
    """The moments of all the rows, and of those that each row of `kept` marks."""
    starts, nodes = np.append(0, widths.cumsum()), widths.nonzero()[0].tolist()
    size, unobserved = int(starts[-1]), np.empty((0, 0), np.float32)
    if not nodes:
        return Moments(widths == 0, starts, widths, np.empty((0, 0, 0)), np.empty(0), unobserved)
    if (len(kept) + 1) * size**2 > MAX_MOMENTS:
        raise ValueError(
            f"These columns have {size:,} features, and with {len(kept):,} distinct targets of "
            f"experiments their covariances would pass the limit of {MAX_MOMENTS:,} numbers. "
            "Select fewer columns, or merge rare states."
        )
    sums, incomplete = np.zeros((len(kept) + 1, size + 1, size + 1)), []

    def block_of(rows: np.ndarray | slice, count: int) -> np.ndarray:
        block = np.ones((size + 1, count))
        for node in nodes:
            block[starts[node] : starts[node + 1]] = features(node, rows)
        return block

    def add(block: np.ndarray, rows: np.ndarray, share: float = 1.0) -> None:
        block = block * np.sqrt(share * mass[rows])
        sums[0] += block @ block.T
        for layer, own in enumerate(kept, 1):
            part = block[:, ~own[rows]]
            sums[layer] -= part @ part.T

    step = max(_CELLS_AT_ONCE // size, 1000)
    for start in range(0, len(mass), step):
        rows = np.arange(start, min(start + step, len(mass)))
        block = block_of(slice(start, start + step), len(rows))
        if (lacking := np.isnan(block[starts[nodes]]).any(axis=0)).any():
            incomplete.append(rows[lacking])
            block, rows = block[:, ~lacking], rows[~lacking]
        add(block, rows)
    observed = unobserved
    if incomplete:
        rows = np.concatenate(incomplete)
        block = block_of(rows, len(rows))
        present = ~np.isnan(block[np.minimum(starts[:-1], size)])
        shared = (present * mass[rows]) @ present.T + sums[0, -1, -1]
        observed = (np.maximum(shared, 1) / mass.sum()).astype(np.float32)
        _impute(block, mass[rows], starts, sums[0].copy(), lambda share: add(block, rows, share))
    sums[1:] += sums[0]
    cases = np.maximum(sums[:, -1, -1], 1e-9)
    covariance = sums[:, :-1, :-1] / cases[:, None, None]
    for layer, means in zip(covariance, sums[:, -1, :-1] / cases[:, None], strict=True):
        layer -= np.outer(means, means)
    spread = np.sqrt(np.where((variance := covariance[0].diagonal()) > 1e-13, variance, np.inf))
    covariance /= spread
    covariance /= spread[:, None]
    scored = _count_scored(covariance[0], starts, ordered, cases[0], observed)
    return Moments(widths == 0, starts, scored, covariance, cases, observed)


def _impute(
    block: np.ndarray,
    mass: np.ndarray,
    starts: np.ndarray,
    complete: np.ndarray,
    keep: Callable[[float], None],
) -> None:
    """Stochastic EM: redraw each column's missing features from their regression on all others.

    `keep` is called with a share for each completion that counts. This is unbiased where cells are
    missing at random, given the other columns.
    """
    rng, size = np.random.default_rng(0), len(block) - 1
    owns = [slice(*ends) for ends in zip(starts[:-1], starts[1:], strict=True) if ends[0] < ends[1]]
    holes = [(own, rows) for own in owns if len(rows := np.isnan(block[own.start]).nonzero()[0])]
    np.nan_to_num(block, copy=False)
    totals = complete[-1] + block @ mass
    for own, rows in holes:
        seen = totals[-1] - mass[rows].sum()
        block[own, rows] = totals[own, None] / max(seen, 1e-9)
    # Many rows need few completions, since the noise of one is small beside their number.
    sweeps = int(
        np.clip(_MAX_IMPUTED_WORK * _SWEEPS / (len(mass) * size**2), _BURN_IN + 1, _SWEEPS)
    )
    for sweep in range(sweeps):
        scaled = block * np.sqrt(mass)
        sums = complete + scaled @ scaled.T
        means = sums[-1, :-1] / sums[-1, -1]
        covariance = sums[:-1, :-1] / sums[-1, -1] - np.outer(means, means)
        ridge = 1e-9 + 0.1 * (size / sums[-1, -1]) ** 2  # for more features than rows
        precision = np.linalg.inv(covariance + np.diag(ridge * covariance.diagonal() + 1e-12))
        for own, rows in holes:
            variances, axes = np.linalg.eigh(precision[own, own])
            root = axes / np.sqrt(np.maximum(variances, 1e-12))
            pull = precision[own] @ block[:-1, rows] - (precision[own] @ means)[:, None]
            block[own, rows] += root @ (rng.standard_normal(pull.shape) - root.T @ pull)
        if sweep >= _BURN_IN:
            keep(1 / (sweeps - _BURN_IN))


def _count_scored(
    correlation: np.ndarray,
    starts: np.ndarray,
    ordered: np.ndarray,
    cases: float,
    observed: np.ndarray,
) -> np.ndarray:
    """How many of each column's features are worth their penalty.

    An ordered column keeps a curve only if some other column's mean follows it: significantly,
    and by more than the slight bends that noise which is not normal gives to a line.
    """
    widths = np.diff(starts)
    nodes, scored = widths.nonzero()[0], np.where(ordered, widths > 0, widths)
    sizes = scored[nodes]
    leads = np.concatenate([starts[node] + np.arange(scored[node]) for node in nodes])
    critical, ends = chdtri(sizes, _CURVE_LEVEL / len(nodes)), sizes.cumsum() - sizes
    for node in (ordered & (widths > 1)).nonzero()[0]:
        own = slice(starts[node], starts[node + 1])
        factor = np.linalg.cholesky(correlation[own, own] + 1e-9 * np.eye(widths[node]))
        shares = np.add.reduceat((np.linalg.inv(factor) @ correlation[own, leads]) ** 2, ends, 1)
        rows = cases * (observed[node, nodes] if len(observed) else 1)
        significant = rows * shares > critical * (1 - shares[0] / sizes)
        followed = (significant & (shares > _MIN_CURVE_SHARE * shares[0]))[:, nodes != node]
        scored[node] = 1 + followed.any(axis=1).nonzero()[0].max(initial=0)
    return scored
