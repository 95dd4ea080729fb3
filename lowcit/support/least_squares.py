"""Least squares, for terms that may be collinear.

A *Gram matrix* holds the products of some terms with each other, and `across` their products with
the targets. The slopes solve ``gram @ slopes = across``. The one tolerance follows from the
precision of the matrix, so no caller chooses its own.
"""

import math

import numpy as np

_SINGLE_TOLERANCE = 1e-6
"""About ten roundings of a float32. A direction with less of the variance is only rounding."""
_DOUBLE_TOLERANCE = 1e-10
"""The same for a float64, whose sums over a million rows lose some five of their sixteen digits."""
CASES_PER_TERM = 4
"""With fewer cases than this for each term, a regression would mostly fit noise."""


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


def invert_standardised(gram: np.ndarray) -> np.ndarray:
    """The matrix that turns any `across` into the slopes of `solve_standardised`."""
    return solve_standardised(gram, np.eye(len(gram)))


def solve_stepwise(
    gram: np.ndarray, across: np.ndarray, squares: float, cases: float
) -> np.ndarray:
    """The slopes of the terms that clearly help one target, and 0 for the others.

    `squares` is the target's product with itself. The best term joins while it pays BIC's cost
    and that of naming it among all the terms.
    """
    threshold = math.log(max(cases, 1)) + 2 * math.log(len(gram))
    floor = _SINGLE_TOLERANCE * gram.diagonal() + 1e-300
    # These are the products of what the chosen terms leave of the others and of the target.
    remaining_gram = gram.astype(float)
    remaining_across = across.astype(float)
    chosen: list[int] = []
    while len(chosen) + 1 <= cases / CASES_PER_TERM:
        variances = remaining_gram.diagonal()
        gains = np.where(variances > floor, remaining_across**2 / np.maximum(variances, floor), 0)
        best = int(gains.argmax())
        if gains[best] * cases <= threshold * max(squares, 0):
            break
        chosen.append(best)
        squares -= gains[best]
        on_best = remaining_gram[best] / variances[best]
        remaining_across -= on_best * remaining_across[best]
        remaining_gram -= np.outer(on_best, remaining_gram[best])
    slopes = np.zeros(len(gram))
    slopes[chosen] = solve_gram(gram[np.ix_(chosen, chosen)], across[chosen])
    return slopes


def solve_rows(terms: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, int]:
    """The slopes from the rows themselves, which are [row, term], and the rank of the terms."""
    slopes, _, rank, _ = np.linalg.lstsq(terms, targets, rcond=_tolerance(terms))
    return slopes, int(rank)


def inverse_root(gram: np.ndarray, scale: float | None = None) -> np.ndarray:
    """[term, direction]: the matrix W for which W W' is `invert_gram`. Its width is the rank.

    If the terms are what a regression left of others, `scale` is the largest sum of squares that
    those had, since rounding is a share of that.
    """
    if scale is None:
        scale = gram.diagonal().max(initial=0)
    values, vectors = np.linalg.eigh(gram)
    kept = values > _tolerance(gram) * scale
    return vectors[:, kept] / np.sqrt(values[kept])
