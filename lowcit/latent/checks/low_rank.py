"""The arithmetic that the tests of rank share: the nearest table of low rank, and the misfit."""

from typing import NamedTuple

import numpy as np

_PSEUDO_CASES = 0.5
"""The cases that are spread over a fitted table, so that no cell is expected to be empty."""
_MIN_VARIANCE = 1e-2
"""The least variance of a contrast that is tested. Contrasts are scaled to have about 1, and
dividing by a far smaller estimate would magnify its error."""


class RankSplit(NamedTuple):
    truncated: np.ndarray
    """The matrix that the leading singular vectors give."""
    contrasts: np.ndarray
    """Combinations of the flattened entries that vanish at this rank, one in each row."""


def split_at_rank(matrix: np.ndarray, rank: int, noise: np.ndarray) -> RankSplit:
    """Divide a matrix's SVD into the part that a rank allows and the part that it forbids.

    Rows and columns are scaled by the margins of `noise`, the entries' variances, so that each
    contrast has a variance of about one.
    """
    row_scales = np.sqrt(noise.sum(axis=1))[:, None]
    column_scales = np.sqrt(noise.sum(axis=0) / noise.sum())[None]
    left, singular_values, right = np.linalg.svd(matrix / row_scales / column_scales)
    scaled_truncation = (left[:, :rank] * singular_values[:rank]) @ right[:rank]
    left_null = left[:, rank:] / row_scales
    right_null = right[rank:] / column_scales
    contrasts = np.einsum("ia,bj->abij", left_null, right_null)
    return RankSplit(
        truncated=scaled_truncation * row_scales * column_scales,
        contrasts=contrasts.reshape(-1, matrix.size),
    )


def as_distribution(truncated: np.ndarray, matrix: np.ndarray, cases: float) -> np.ndarray:
    """A truncation made positive, with the total of the matrix that it came from."""
    independent = np.outer(matrix.sum(axis=1), matrix.sum(axis=0)) / matrix.sum()
    fitted = truncated.clip(0) + independent * _PSEUDO_CASES / cases
    return fitted * (matrix.sum() / fitted.sum())


def covariance(scores: np.ndarray, cell_shares: np.ndarray) -> np.ndarray:
    """The covariance, for one case, of scores that are indexed [score, cell]."""
    means = scores @ cell_shares / cell_shares.sum()
    centred = scores - means[:, None]
    return (centred * cell_shares) @ centred.T


def whitener(matrix: np.ndarray) -> np.ndarray:
    """The map to unit variances, leaving out the directions that barely vary."""
    variances, directions = np.linalg.eigh(matrix)
    kept = variances > _MIN_VARIANCE
    return (directions[:, kept] / np.sqrt(variances[kept])).T
