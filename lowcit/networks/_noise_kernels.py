"""EM for a mixture of normal distributions on a histogram."""

import math

import numpy as np

from lowcit.support.jit import lean_kernel

_MAX_STEPS = 200
"""Components that overlap part very slowly, and EM gains next to nothing after so many steps."""
_TOLERANCE = 0.01
"""EM stops when a step gains fewer nats than this."""


@lean_kernel
def fit_mixture(
    points: np.ndarray, counts: np.ndarray, least_spread: float, noise: np.ndarray, room: np.ndarray
) -> float:
    """Improve `noise`, whose rows are shares, means and spreads; returns the log-likelihood.

    `room` has five rows as long as those of `noise`.
    """
    shares = noise[0]
    means = noise[1]
    spreads = noise[2]
    log_heights = room[0]
    parts = room[1]
    sizes = room[2]
    sums = room[3]
    squares = room[4]
    log_likelihood = -np.inf
    for _ in range(_MAX_STEPS):
        for part in range(len(shares)):
            log_heights[part] = math.log(shares[part] / spreads[part] / math.sqrt(2 * math.pi))
            sizes[part] = 1e-300
            sums[part] = 0.0
            squares[part] = 0.0
        previous = log_likelihood
        log_likelihood = 0.0
        cases = 0.0
        for index in range(len(points)):
            point = points[index]
            largest = -np.inf
            for part in range(len(shares)):
                parts[part] = log_heights[part] - ((point - means[part]) / spreads[part]) ** 2 / 2
                largest = max(largest, parts[part])
            total = 0.0
            for part in range(len(shares)):
                parts[part] = math.exp(parts[part] - largest)
                total += parts[part]
            log_likelihood += counts[index] * (largest + math.log(total))
            cases += counts[index]
            for part in range(len(shares)):
                weight = parts[part] * counts[index] / total
                sizes[part] += weight
                sums[part] += weight * point
                squares[part] += weight * point**2
        if log_likelihood - previous < _TOLERANCE:
            break
        for part in range(len(shares)):
            shares[part] = sizes[part] / cases
            means[part] = sums[part] / sizes[part]
            variance = squares[part] / sizes[part] - means[part] ** 2
            spreads[part] = math.sqrt(max(variance, least_spread**2))
    return log_likelihood
