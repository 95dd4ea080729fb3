"""Testing a rank constraint that holds after fixing, such as a Verma constraint.

The delta method carries the covariance of the counts through the fixings. The entries of the
fixed table then differ widely in precision, so the statistic is their generalised least-squares
distance from the tables of low rank.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from lowcit.latent.algebra.constraint import RankConstraint
from lowcit.latent.algebra.fixing import REAL, apply_fixings, margins, pull_back
from lowcit.latent.checks.rank_tests import (
    as_distribution,
    chi_squared_finding,
    covariance,
    pool,
    split_at_rank,
    whitener,
)
from lowcit.latent.checks.report import Finding
from lowcit.latent.observations import Observations

_MIN_CONDITIONING_CASES = 5
_SPREAD_CASES = 0.5
_SMOOTHING = 1e-9
_MAX_ENTRIES = 600
_REFITS = 6


class _Slice(NamedTuple):
    """One matrix of the fixed table, without its doubtful lines and with its rare ones pooled."""

    matrix: np.ndarray
    noise: np.ndarray
    cases: float


def fixed_rank_test(constraint: RankConstraint, margin: Observations) -> Finding:
    """The test of a constraint with fixings, on complete rows of its variables."""
    counts, size, fixings = margin.table(), margin.size, constraint.fixings
    stages = apply_fixings((counts + _SMOOTHING) / size, fixings, REAL)
    slices, entry_of = _usable_slices(constraint, counts, stages)
    if not slices:
        return chi_squared_finding(0.0, 0, size, [])
    entries = np.concatenate([piece.matrix.ravel() for piece in slices])
    picks = constraint.unslice(
        entry_of == np.arange(len(entries))[:, None, None, None], counts.shape
    )
    influence = pull_back(picks, stages, fixings, REAL).reshape(len(entries), -1)

    # The counts are moved towards the constraint, and a case is spread over every two cells: one
    # that is nearly empty may have a large weight, yet show no variance.
    fitted = [
        as_distribution(split_at_rank(matrix, constraint.bound, noise)[0], matrix, cases).ravel()
        for matrix, noise, cases in slices
    ]
    change = np.append(np.concatenate(fitted) / entries, 1.0)[entry_of]
    occupied = reduce(np.multiply, (margins(counts, f, counts.ndim)[1] > 0 for f in fixings))
    law = stages[0] * constraint.unslice(change, counts.shape)[0] + _SPREAD_CASES / size * occupied
    value, df = _distance(entries, covariance(influence, law.ravel()), slices, constraint.bound)
    return chi_squared_finding(size * value, df, size, [piece.cases for piece in slices])


def _distance(
    entries: np.ndarray, spread: np.ndarray, slices: list[_Slice], rank: int
) -> tuple[float, int]:
    """Gauss-Newton steps from the SVD, which can miss the nearest table when the rank is weak."""
    ends = np.cumsum([piece.matrix.size for piece in slices])[:-1]

    def matrices(flat: np.ndarray) -> list[np.ndarray]:
        return [
            x.reshape(s.matrix.shape) for x, s in zip(np.split(flat, ends), slices, strict=True)
        ]

    noises, nearest, found = matrices(spread.diagonal() + _SMOOTHING), entries, []
    for _ in range(_REFITS):
        pieces = zip(matrices(nearest), noises, strict=True)
        contrasts = block_diag(*(split_at_rank(x, rank, noise)[1] for x, noise in pieces))
        whitened = whitener(contrasts @ spread @ contrasts.T) @ contrasts
        residuals = whitened @ entries
        found.append((float(residuals @ residuals), len(residuals)))
        nearest = entries - spread @ whitened.T @ residuals
    return min(found)


def _usable_slices(
    constraint: RankConstraint, counts: np.ndarray, stages: list[np.ndarray]
) -> tuple[list[_Slice], np.ndarray]:
    """The slices, and for each cell of the fixed table the entry that it joins, or -1."""
    matrices, cases = constraint.slices(stages[-1]), constraint.slices(counts)
    noise = constraint.slices(stages[-1] ** 2 / stages[0])
    doubtful = constraint.slices(_poorly_known(constraint, counts)) > 0
    slices: list[_Slice] = []
    entry_of, used = np.full(matrices.shape, -1), 0
    for at in np.argsort(-cases.sum(axis=(1, 2)), kind="stable"):
        block = _known_block(doubtful[at], cases[at])
        matrix, seen = matrices[at][block], cases[at][block].sum()
        expected = seen * matrix / matrix.sum()
        if groups := pool(expected.sum(axis=1), expected.sum(axis=0), constraint.bound):
            height, width = (group.max() + 1 for group in groups)
            if used + height * width > _MAX_ENTRIES and slices:
                break
            entry = groups[0][:, None] * width + groups[1]
            pooled = (np.bincount(entry.ravel(), x.ravel()) for x in (matrix, noise[at][block]))
            values, variances = (x.reshape(height, width) for x in pooled)
            slices.append(_Slice(values, variances, seen))
            entry_of[at][block], used = used + entry, used + height * width
    return slices, entry_of


def _poorly_known(constraint: RankConstraint, counts: np.ndarray) -> np.ndarray:
    """The cells of the fixed table that rest on a distribution conditioned on too few cases.

    Above rank 1, one noisy cell can turn the singular vectors, so a single case is too few.
    """
    least = 1 if constraint.bound == 1 else _MIN_CONDITIONING_CASES
    unknown = np.zeros(counts.shape, np.bool_)
    for fixing in constraint.fixings:
        given, joint = margins(counts, fixing, counts.ndim)
        tainted = margins(unknown, fixing, counts.ndim)[0] > 0
        unknown = tainted | (given > 0) & (joint < least)
    return np.broadcast_to(unknown, counts.shape)


def _known_block(unknown: np.ndarray, cases: np.ndarray) -> tuple[np.ndarray, ...]:
    """The index of a submatrix with no unknown entry and no empty line; it keeps the bound."""
    lines = [np.flatnonzero(cases.any(axis=1)), np.flatnonzero(cases.any(axis=0))]
    while (left := unknown[np.ix_(*lines)]).any():
        shares = left.mean(axis=1), left.mean(axis=0)
        side = int(shares[1].max() > shares[0].max())
        lines[side] = np.delete(lines[side], shares[side].argmax())
    return np.ix_(*lines)
