"""The normal likelihood of rows with missing cells, which are taken to be missing at random."""

from typing import NamedTuple

import numpy as np

from lowcit.networks.convergence import MAX_EM_STEPS, warn_of_slow_em
from lowcit.networks.covariance import normal_likelihood

_TOLERANCE = 1e-7
"""EM stops when no correlation moves by more, which leaves a chi-square its printed digits."""
_BATCH_ENTRIES = 2**20
"""Rows are solved in batches whose covariances have about so many entries, to bound the memory."""
_LEAST_UNEXPLAINED = 1e-6
"""A column with less of its variance to itself is a sum of others, written to three digits."""


class Completion(NamedTuple):
    """What a normal distribution expects of the missing cells."""

    deviations: np.ndarray
    """[row, column]: each cell, or its expectation, less the column's mean."""
    uncertainty: np.ndarray
    """The covariance of the missing cells around their expectations, averaged over the rows."""
    log_volume: float
    """The log-density of the known cells less that of the completed row, averaged likewise."""


class GappedRows:
    """Rows of numbers, [row, column] with NaN for a gap, and the weight of each."""

    def __init__(self, values: np.ndarray, mass: np.ndarray) -> None:
        self._values = values
        self._shares = mass / mass.sum()
        missing = np.isnan(values)
        gap_counts = missing.sum(axis=1)
        self._batches = []
        for gaps in np.unique(gap_counts[gap_counts > 0]).tolist():
            alike = np.flatnonzero(gap_counts == gaps)
            for rows in np.array_split(alike, 1 + len(alike) * gaps**2 // _BATCH_ENTRIES):
                self._batches.append((rows, missing[rows].nonzero()[1].reshape(-1, gaps)))

    def complete(self, mean: np.ndarray, covariance: np.ndarray) -> Completion:
        """The E step."""
        columns = len(mean)
        precision = np.linalg.inv(covariance)
        deviations = np.nan_to_num(self._values - mean)
        uncertainty = np.zeros(columns**2)
        log_volume = 0.0
        for rows, absent in self._batches:
            entries = absent[:, :, None] * columns + absent[:, None, :]
            covariances = np.linalg.inv(precision.ravel()[entries])
            pull = np.take_along_axis(deviations[rows] @ precision, absent, axis=1)
            deviations[rows[:, None], absent] = -np.einsum("rij,rj->ri", covariances, pull)
            shares = self._shares[rows]
            weighted = covariances * shares[:, None, None]
            uncertainty += np.bincount(entries.ravel(), weighted.ravel(), columns**2)
            log_volume += shares @ np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
        return Completion(deviations, uncertainty.reshape(columns, columns), log_volume)

    def best_mean(self, covariance: np.ndarray) -> np.ndarray:
        """The likeliest mean under this covariance, by generalised least squares."""
        at_zero = self.complete(np.zeros(len(covariance)), covariance)
        known_share = np.eye(len(covariance)) - at_zero.uncertainty @ np.linalg.inv(covariance)
        return np.linalg.solve(known_share, self._shares @ at_zero.deviations)

    def likelihood(self, implied: np.ndarray) -> tuple[float, np.ndarray]:
        """The `Likelihood` of `networks.covariance`, with the mean at its best.

        Its gradient is that of the completed rows, once their uncertainty is added to them.
        """
        completion = self.complete(self.best_mean(implied), implied)
        scatter = self._scatter(completion.deviations)
        value, _ = normal_likelihood(scatter, implied)
        _, gradient = normal_likelihood(scatter + completion.uncertainty, implied)
        return value + completion.log_volume, gradient

    def estimate(self) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest mean and covariance of standardised columns, by EM."""
        columns = self._values.shape[1]
        mean = np.zeros(columns)
        covariance = np.eye(columns)
        for _ in range(MAX_EM_STEPS):
            completion = self.complete(mean, covariance)
            shift = self._shares @ completion.deviations
            mean = mean + shift
            previous = covariance
            covariance = self._scatter(completion.deviations - shift) + completion.uncertainty
            if not self._batches or np.abs(covariance - previous).max() < _TOLERANCE:
                return mean, covariance
            if first_dependent_column(covariance) is not None:
                return mean, covariance
        warn_of_slow_em()
        return mean, covariance

    def _scatter(self, deviations: np.ndarray) -> np.ndarray:
        return (deviations.T * self._shares) @ deviations


def first_dependent_column(covariance: np.ndarray) -> int | None:
    """The first standardised column that those before it determine, up to rounding, if any."""
    from scipy.linalg.lapack import dpotrf

    factor, failed_order = dpotrf(covariance)
    unexplained = factor.diagonal()[: failed_order - 1 if failed_order else None] ** 2
    dependent = np.flatnonzero(unexplained < _LEAST_UNEXPLAINED)
    if len(dependent):
        return int(dependent[0])
    return failed_order - 1 if failed_order else None


def row_gradients(deviations: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's gradient of its log-density in the covariance, and the precision of its cells.

    Both are [row, column, column], with zeros for a missing cell.
    """
    missing = np.isnan(deviations)
    patterns, pattern_of_row = np.unique(missing, axis=0, return_inverse=True)
    both_known = ~patterns[:, :, None] & ~patterns[:, None, :]
    padded = np.where(both_known, covariance, np.eye(len(covariance)))
    precisions = (np.linalg.inv(padded) * both_known)[pattern_of_row.ravel()]
    pull = np.einsum("rij,rj->ri", precisions, np.nan_to_num(deviations))
    return (pull[:, :, None] * pull[:, None, :] - precisions) / 2, precisions
