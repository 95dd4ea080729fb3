"""Testing a rank constraint: the Kleibergen-Paap statistic, its covariance taken at the fit.

For independence this is Pearson's test. Rare rows and columns are pooled first, which keeps the
constraint true and the chi-squared reference accurate in the far tail, where many tests are read.
"""

import heapq
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, xlogy

from lowcit.latent.algebra.constraint import RankConstraint
from lowcit.latent.checks.report import Finding
from lowcit.latent.observations import Observations
from lowcit.networks.patterns import number_rows

_MIN_EXPECTED = 0.5
_MAX_STATES = 25
_PSEUDO_CASES = 0.5
_MIN_VARIANCE = 1e-2


def rank_test(constraint: RankConstraint, margin: Observations, floor: float = 0.0) -> Finding:
    """The test of a constraint with no fixings, on complete rows of its variables.

    Above rank 1, each cell is taken to vary as if at least `floor` cases were expected in it.
    """
    statistic, df, sizes = 0.0, 0, []
    for table in _pooled_slices(constraint, margin):
        value, count = slice_statistic(table, constraint.bound, floor)
        statistic, df = statistic + value, df + count
        sizes.append(table.sum())
    return chi_squared_finding(statistic, df, margin.size, sizes)


def slice_statistic(table: np.ndarray, rank: int, floor: float = 0.0) -> tuple[float, int]:
    """The statistic and its degrees of freedom, for counts with no empty row or column."""
    size = table.sum()
    shares = table / size
    if rank == 1:
        fitted = np.outer(shares.sum(axis=1), shares.sum(axis=0))
        value = ((shares - fitted) ** 2 / fitted).sum()
        df = (table.shape[0] - 1) * (table.shape[1] - 1)
    else:
        truncated, contrasts = split_at_rank(shares, rank, noise=shares)
        fitted = as_distribution(truncated, shares, size)
        law = fitted.ravel().clip(floor / size)
        whitened = whitener(covariance(contrasts, law)) @ contrasts @ shares.ravel()
        value, df = whitened @ whitened, len(whitened)
    # One case in a cell where none is expected inflates the statistic, but not the deviance.
    deviance = 2 * size * xlogy(shares, shares / fitted).sum()
    return max(0.0, min((size - 1) * value, deviance)), df


def split_at_rank(
    matrix: np.ndarray, rank: int, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The truncated SVD, and flattened contrasts of the entries that vanish at this rank.

    Rows and columns are scaled by the margins of `noise`, the entries' variances, so that each
    contrast has a variance of about one.
    """
    rows = np.sqrt(noise.sum(axis=1))[:, None]
    columns = np.sqrt(noise.sum(axis=0) / noise.sum())[None]
    left, values, right = np.linalg.svd(matrix / rows / columns)
    truncated = (left[:, :rank] * values[:rank]) @ right[:rank] * rows * columns
    contrasts = np.einsum("ia,bj->abij", left[:, rank:] / rows, right[rank:] / columns)
    return truncated, contrasts.reshape(-1, matrix.size)


def as_distribution(truncated: np.ndarray, matrix: np.ndarray, cases: float) -> np.ndarray:
    """A truncation made positive, with the total of the matrix that it came from."""
    independent = np.outer(matrix.sum(axis=1), matrix.sum(axis=0)) / matrix.sum()
    fitted = truncated.clip(0) + independent * _PSEUDO_CASES / cases
    return fitted * (matrix.sum() / fitted.sum())


def covariance(scores: np.ndarray, law: np.ndarray) -> np.ndarray:
    centred = scores - (scores @ law / law.sum())[:, None]
    return (centred * law) @ centred.T


def whitener(matrix: np.ndarray) -> np.ndarray:
    """The map to unit variances, leaving out the directions that barely vary."""
    variances, directions = np.linalg.eigh(matrix)
    kept = variances > _MIN_VARIANCE
    return (directions[:, kept] / np.sqrt(variances[kept])).T


def pool(
    rows: np.ndarray, columns: np.ndarray, rank: int, widest: float = _MAX_STATES
) -> list[np.ndarray] | None:
    """A group for each row and each column, given their totals; None if too few are occupied."""
    heaps = [
        sorted((total, [at]) for at, total in enumerate(side.tolist()) if total)
        for side in (rows, columns)
    ]
    if min(map(len, heaps)) <= rank:
        return None
    least = _MIN_EXPECTED * rows.sum()
    while True:
        sparse = heaps[0][0][0] * heaps[1][0][0] < least
        excess = [
            heap for heap in heaps if len(heap) > (rank + 1 if sparse else max(widest, rank + 2))
        ]
        if not excess:
            break
        heap = min(excess, key=lambda heap: heap[0][0])
        (first, some), (second, others) = heapq.heappop(heap), heapq.heappop(heap)
        heapq.heappush(heap, (first + second, some + others))
    groups = [np.zeros(len(rows), np.int64), np.zeros(len(columns), np.int64)]
    for group, heap in zip(groups, heaps, strict=True):
        for number, (_, states) in enumerate(heap):
            group[states] = number
    return groups


def _pooled_slices(constraint: RankConstraint, margin: Observations) -> Iterator[np.ndarray]:
    ends = np.cumsum([len(constraint.given), len(constraint.left)])
    slices, rows, columns = (number_rows(codes)[0] for codes in np.split(margin.codes, ends))
    widest = math.inf if constraint.bound == 1 else _MAX_STATES
    # The rows are sorted, so each slice is one run.
    bounds = np.flatnonzero(np.diff(slices, prepend=-1, append=-1))
    for at in np.flatnonzero(np.diff(bounds) > constraint.bound):
        run = slice(bounds[at], bounds[at + 1])
        weights = margin.weights[run]
        totals = np.bincount(rows[run], weights), np.bincount(columns[run], weights)
        if groups := pool(*totals, constraint.bound, widest):
            table = np.zeros([group.max() + 1 for group in groups])
            np.add.at(table, (groups[0][rows[run]], groups[1][columns[run]]), weights)
            yield table


def chi_squared_finding(statistic: float, df: int, rows: int, sizes: list[float]) -> Finding:
    if not df:
        return Finding(rows=rows, note="too few states occur together")
    return Finding(statistic, df, float(chdtrc(df, statistic)), rows, float(np.mean(sizes)))
