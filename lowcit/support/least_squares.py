"""Least squares, for terms that may be collinear.

A *Gram matrix* holds the products of some terms with each other, and `across` their products with
the targets. The slopes solve ``gram @ slopes = across``. The one tolerance follows from the
precision of the matrix, so no caller chooses its own.
"""

import numpy as np

_SINGLE_TOLERANCE = 1e-6
"""About ten roundings of a float32. A direction with less of the variance is only rounding."""
_DOUBLE_TOLERANCE = 1e-10
"""The same for a float64, whose sums over a million rows lose some five of their sixteen digits."""


def _tolerance(matrix: np.ndarray) -> float:
    return _SINGLE_TOLERANCE if matrix.dtype == np.float32 else _DOUBLE_TOLERANCE


def solve_gram(gram: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The slopes, as [term] or [term, target]. Collinear terms get the smallest that fit."""
    return np.linalg.lstsq(gram, across, rcond=_tolerance(gram))[0]


def invert_gram(gram: np.ndarray) -> np.ndarray:
    """The matrix that turns any `across` into the slopes of `solve_gram`."""
    return np.linalg.pinv(gram, _tolerance(gram), hermitian=True)


def solve_standardised(gram: np.ndarray, across: np.ndarray) -> np.ndarray:
    """As `solve_gram`, but ten times as fast, for terms that were scaled to a variance near 1.

    A slight ridge takes the place of the search for collinear terms. It is that of single
    precision, in which standardised features are kept.
    """
    return np.linalg.solve(gram + _SINGLE_TOLERANCE * np.eye(len(gram)), across)


def solve_rows(terms: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, int]:
    """The slopes from the rows themselves, which are [row, term], and the rank of the terms."""
    slopes, _, rank, _ = np.linalg.lstsq(terms, targets, rcond=_tolerance(terms))
    return slopes, int(rank)
