"""Factoring the covariance of a few columns' features."""

import math

import numpy as np

from lowcit.data._layout import Moments
from lowcit.support.jit import inlined_kernel, inner_kernel

RIDGE = 1e-9
"""Added to every variance, so that a feature which others determine has a finite likelihood."""
LEAST_PRODUCT = 1e-200
"""Variances are multiplied, which spares logarithms, until their product comes near underflow."""


@inner_kernel
def layer_of(moments: Moments, row_filter: int) -> int:
    """The layer of the covariance that holds a filter's rows."""
    return 0 if row_filter < 0 else row_filter - len(moments.counted) + 1


@inner_kernel
def gather(covariance: np.ndarray, features: np.ndarray, matrix: np.ndarray) -> None:
    """Copy these features' covariances into the lower triangle of `matrix`."""
    for i in range(len(features)):
        row = covariance[np.uint64(features[i])]
        for j in range(i + 1):
            matrix[i, j] = row[np.uint64(features[j])]


@inlined_kernel
def _dot(a: np.ndarray, b: np.ndarray, size: np.uint64) -> float:
    """Four sums run side by side, since each addition to a single sum waits for the last."""
    first = second = third = fourth = 0.0
    done = np.uint64(0)
    while done + np.uint64(4) <= size:
        first += a[done] * b[done]
        second += a[done + np.uint64(1)] * b[done + np.uint64(1)]
        third += a[done + np.uint64(2)] * b[done + np.uint64(2)]
        fourth += a[done + np.uint64(3)] * b[done + np.uint64(3)]
        done += np.uint64(4)
    for k in range(done, size):
        first += a[k] * b[k]
    return (first + third) + (second + fourth)


@inner_kernel
def factor(matrix: np.ndarray, size: int, start: int) -> float:
    """Replace a covariance by its Cholesky factor.

    Returns the log-determinant of the features from `start` on, given the earlier ones. The last
    row of `matrix` is working memory.
    """
    inverse_diagonal = matrix[len(matrix) - 1]
    logarithm = 0.0
    product = 1.0
    for i in range(size):
        row = matrix[np.uint64(i)]
        variance = matrix[i, i]
        for j in range(i):
            earlier_row = matrix[np.uint64(j)]
            entry = row[np.uint64(j)] - _dot(row, earlier_row, np.uint64(j))
            entry *= inverse_diagonal[np.uint64(j)]
            row[np.uint64(j)] = entry
            variance -= entry * entry
        variance = max(variance, 0.0) + RIDGE
        row[i] = math.sqrt(variance)
        inverse_diagonal[i] = 1 / row[i]
        if i >= start:
            product *= variance
        if product < LEAST_PRODUCT:
            logarithm += math.log(product)
            product = 1.0
    return logarithm + math.log(product)
