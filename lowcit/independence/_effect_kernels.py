"""The size and the sign of a dependence, within one stratum of a table of counts."""

import math

import numpy as np

from lowcit.data._count_kernels import STATE_BITS, STATE_MASK
from lowcit.data._layout import Scratch
from lowcit.support.jit import inner_kernel

_LARGE_CELL = 12
_MAX_CELLS = 250_000


@inner_kernel
def chance_information(scratch: Scratch, seen_x: int, seen_y: int, rows: int, unit: float) -> float:
    """The mean of G / 2 over all tables with the margins in `scratch.margins`."""
    margins, total = scratch.margins, 0.0
    n, step = round(rows * unit), 1 + seen_x * seen_y // _MAX_CELLS
    for i in range(0, seen_x, step):
        a = round(margins[0, margins[2, i]] * unit)
        for j in range(seen_y):
            b = round(margins[1, margins[3, j]] * unit)
            expected = float(a) * b / max(n, 1)
            if expected > _LARGE_CELL:
                total += (n - a) / (n - 1) * (n - b) / (2 * n) * (1 + 1 / (6 * expected))
                continue
            # The hypergeometric law, each term from the one before.
            chance, whole, mean = 1.0, 0.0, 0.0
            for k in range(max(a + b - n, 0), min(a, b, 4 * _LARGE_CELL) + 1):
                whole += chance
                mean += chance * k * math.log(k / expected) if k else 0.0
                chance *= (a - k) / (k + 1) * (b - k) / (n - a - b + k + 1)
                if chance < 1e-9 * whole:
                    break
            total += mean / whole if whole else 0.0
    return total * step


@inner_kernel
def stratum_trend(
    scratch: Scratch, start: int, stop: int, levels_x: np.ndarray, levels_y: np.ndarray, unit: float
) -> tuple[float, float, float, float]:
    """The covariance of the two columns' levels, and its variance by chance.

    Then the z-scores of the largest rise and fall in the mean of either along the other.
    """
    sizes, sums = scratch.trends[0], scratch.trends[1]
    rise = fall = covariance = 0.0
    variances = 1.0
    for side in range(2):
        for level in range(len(sizes)):
            sizes[level] = sums[level] = 0.0
        n = total = squares = along = products = 0.0
        for cell in range(start, stop):
            x = levels_x[scratch.keys[cell] >> STATE_BITS & STATE_MASK]
            y = levels_y[scratch.keys[cell] & STATE_MASK]
            x, y = (y, x) if side else (x, y)
            count = scratch.counts[cell] * unit
            sizes[x] += count
            sums[x] += count * y
            n, total, squares = n + count, total + count * y, squares + count * y * y
            along, products = along + count * x, products + count * x * y
        variance, covariance = squares / n - (total / n) ** 2, products - along * total / n
        variances *= variance
        for low in range(len(sizes)):
            for high in range(low + 1, len(sizes) if sizes[low] else 0):
                if sizes[high]:
                    step = sums[high] / sizes[high] - sums[low] / sizes[low]
                    z = step / math.sqrt(variance * (1 / sizes[high] + 1 / sizes[low]))
                    rise, fall = max(rise, z), max(fall, -z)
    return covariance, n * variances, rise, fall
