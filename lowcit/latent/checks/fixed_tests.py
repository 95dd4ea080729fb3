"""Testing a rank constraint that holds after fixing, such as a Verma constraint.

The delta method carries the covariance of the counts through the fixings. The entries of the
fixed table then differ widely in precision, so the statistic is their generalised least-squares
distance from the tables of low rank.

An *entry* is a cell of a slice after pooling. The entries of all slices are numbered in one run.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from lowcit.latent.algebra.constraint import RankConstraint
from lowcit.latent.algebra.fixing import REAL, apply_fixings, margins, pull_back
from lowcit.latent.checks.low_rank import as_distribution, covariance, split_at_rank, whitener
from lowcit.latent.checks.pooling import pool
from lowcit.latent.checks.rank_tests import chi_squared_finding
from lowcit.latent.checks.report import Finding
from lowcit.latent.observations import Observations

_MIN_CONDITIONING_CASES = 5
"""Above rank 1, the cases that a fixing must see in a cell to divide by it. One noisy cell can
turn the singular vectors, so a single case is too few."""
_SPREAD_CASES = 0.5
"""The cases added to each cell for the covariance. A cell that is nearly empty may have a large
weight, yet show no variance."""
_SMOOTHING = 1e-9
"""A trace added to each count and each variance, so that nothing is divided by zero."""
_MAX_ENTRIES = 600
"""The most entries of one test, whose cost is their number cubed. The fullest slices go first."""
_REFITS = 6
"""The Gauss-Newton steps towards the nearest table of low rank. The best of them counts."""
_NO_ENTRY = -1
"""The entry of a cell that the test leaves out. As an index, it picks a value appended last."""


class _PooledSlice(NamedTuple):
    """One matrix of the fixed table, without its doubtful lines and with its rare ones pooled."""

    matrix: np.ndarray
    noise: np.ndarray
    """The rough variance of each entry."""
    cases: float


def fixed_rank_test(constraint: RankConstraint, margin: Observations) -> Finding:
    """The test of a constraint with fixings, on complete rows of its variables."""
    counts = margin.table()
    stages = apply_fixings((counts + _SMOOTHING) / margin.size, constraint.fixings, REAL)
    slices, entry_of = _usable_slices(constraint, counts, stages)
    if not slices:
        return chi_squared_finding(statistic=0.0, df=0, rows=margin.size, slice_sizes=[])
    entries = np.concatenate([piece.matrix.ravel() for piece in slices])

    # An entry is a sum of cells of the fixed table, so its gradient there is 1 at those cells.
    is_part_of = entry_of == np.arange(len(entries))[:, None, None, None]
    slopes = constraint.unslice(is_part_of, counts.shape)
    influence = pull_back(slopes, stages, constraint.fixings, REAL).reshape(len(entries), -1)

    # The covariance is taken at counts that are moved towards the constraint.
    fitted = np.concatenate([_low_rank_fit(piece, constraint.bound).ravel() for piece in slices])
    factors = np.append(fitted / entries, 1.0)[entry_of]
    null_shares = stages[0] * constraint.unslice(factors, counts.shape)[0]
    null_shares += _SPREAD_CASES / margin.size * _seen_by_every_fixing(constraint, counts)
    entry_covariance = covariance(influence, null_shares.ravel())

    distance, df = _distance(entries, entry_covariance, slices, constraint.bound)
    slice_sizes = [piece.cases for piece in slices]
    return chi_squared_finding(margin.size * distance, df, margin.size, slice_sizes)


def _low_rank_fit(piece: _PooledSlice, rank: int) -> np.ndarray:
    truncated = split_at_rank(piece.matrix, rank, piece.noise).truncated
    return as_distribution(truncated, piece.matrix, piece.cases)


def _seen_by_every_fixing(constraint: RankConstraint, counts: np.ndarray) -> np.ndarray:
    """The cells in which each fixed variable's state occurs together with its blanket's."""
    seen = np.ones(counts.shape, np.bool_)
    for fixing in constraint.fixings:
        _, joint = margins(counts, fixing, counts.ndim)
        seen &= joint > 0
    return seen


def _distance(
    entries: np.ndarray, entry_covariance: np.ndarray, slices: list[_PooledSlice], rank: int
) -> tuple[float, int]:
    """The squared distance to the tables of this rank, and its degrees of freedom.

    Gauss-Newton steps start from the SVD, which can miss the nearest table when the rank is weak.
    """
    noises = _as_matrices(entry_covariance.diagonal() + _SMOOTHING, slices)
    nearest = entries
    attempts = []
    for _ in range(_REFITS):
        contrasts_by_slice = [
            split_at_rank(matrix, rank, noise).contrasts
            for matrix, noise in zip(_as_matrices(nearest, slices), noises, strict=True)
        ]
        contrasts = block_diag(*contrasts_by_slice)
        whitened = whitener(contrasts @ entry_covariance @ contrasts.T) @ contrasts
        residuals = whitened @ entries
        attempts.append((float(residuals @ residuals), len(residuals)))
        nearest = entries - entry_covariance @ whitened.T @ residuals
    return min(attempts)


def _as_matrices(by_entry: np.ndarray, slices: list[_PooledSlice]) -> list[np.ndarray]:
    """A value for each entry, arranged as the slices are."""
    ends = np.cumsum([piece.matrix.size for piece in slices])
    return [
        values.reshape(piece.matrix.shape)
        for values, piece in zip(np.split(by_entry, ends[:-1]), slices, strict=True)
    ]


def _usable_slices(
    constraint: RankConstraint, counts: np.ndarray, stages: list[np.ndarray]
) -> tuple[list[_PooledSlice], np.ndarray]:
    """The slices, and for each cell of the fixed table the entry that it joins."""
    shares = stages[0]
    fixed_table = stages[-1]
    matrices = constraint.slices(fixed_table)
    noise = constraint.slices(fixed_table**2 / shares)
    cases = constraint.slices(counts)
    doubtful = constraint.slices(_poorly_known(constraint, counts)) > 0

    slices: list[_PooledSlice] = []
    entry_of = np.full(matrices.shape, _NO_ENTRY)
    entry_count = 0
    for index in np.argsort(-cases.sum(axis=(1, 2)), kind="stable"):
        block = _known_block(doubtful[index], cases[index])
        matrix = matrices[index][block]
        block_cases = cases[index][block].sum()
        expected = block_cases * matrix / matrix.sum()
        pooled = pool(expected.sum(axis=1), expected.sum(axis=0), constraint.bound)
        if pooled is None:
            continue
        height, width = pooled.shape
        if slices and entry_count + height * width > _MAX_ENTRIES:
            break
        entry = pooled.row_groups[:, None] * width + pooled.column_groups
        values = np.bincount(entry.ravel(), matrix.ravel()).reshape(height, width)
        variances = np.bincount(entry.ravel(), noise[index][block].ravel()).reshape(height, width)
        slices.append(_PooledSlice(values, variances, block_cases))
        entry_of[index][block] = entry_count + entry
        entry_count += height * width
    return slices, entry_of


def _poorly_known(constraint: RankConstraint, counts: np.ndarray) -> np.ndarray:
    """The cells of the fixed table that rest on a distribution conditioned on too few cases."""
    least_cases = 1 if constraint.bound == 1 else _MIN_CONDITIONING_CASES
    unknown = np.zeros(counts.shape, np.bool_)
    for fixing in constraint.fixings:
        given, joint = margins(counts, fixing, counts.ndim)
        too_rare = (given > 0) & (joint < least_cases)
        unknown_in_stratum, _ = margins(unknown, fixing, counts.ndim)
        unknown = (unknown_in_stratum > 0) | too_rare
    return np.broadcast_to(unknown, counts.shape)


def _known_block(unknown: np.ndarray, cases: np.ndarray) -> tuple[np.ndarray, ...]:
    """The index of a submatrix with no unknown entry and no empty line; it keeps the bound."""
    rows = np.flatnonzero(cases.any(axis=1))
    columns = np.flatnonzero(cases.any(axis=0))
    while True:
        block = np.ix_(rows, columns)
        if not unknown[block].any():
            return block
        share_by_row = unknown[block].mean(axis=1)
        share_by_column = unknown[block].mean(axis=0)
        if share_by_column.max() > share_by_row.max():
            columns = np.delete(columns, share_by_column.argmax())
        else:
            rows = np.delete(rows, share_by_row.argmax())
