"""The correlations of the normal variables that ratings were cut from.

Ratings with uneven steps bend their covariances, so that a true model seems to fail. A rating is a
step function of a normal variable, and has coefficients ``a[k]`` in that variable's Hermite
polynomials. If two such variables have the correlation r, the ratings have the covariance
``sum(a[k] * b[k] * r**k)`` (Mehler's formula). Solving that for r estimates what is called the
polychoric, or polyserial, correlation.
"""

import numpy as np
from scipy.special import ndtri

from lowcit.latent.linear.measurements import Measurements
from lowcit.latent.linear.moments import Moments

MAX_LEVELS = 11
"""A column with more values is hardly bent by its steps. A scale from 0 to 10 has this many."""
_ORDERS = np.arange(1, 81)
"""The terms of the series that are kept. At r = 0.95, the rest add up to less than 0.0001."""
_MAX_CORRELATION = 0.99
"""Beyond this the series converges too slowly, and the estimate stops here."""
_BISECTIONS = 40
"""So many halvings find a correlation to twelve digits."""
_RIDGES = (0.0, 0.1, 0.3, 1.0)
"""What may be added to the ratings' variances, to make the estimates a covariance matrix."""
_LEAST_EIGENVALUE = 0.02
"""A matrix of estimates that is nearer to singular owes that to their errors, and gets a ridge."""


def is_rating(measurements: Measurements, column: int) -> bool:
    cells = measurements.values[:, column]
    return len(np.unique(cells[~np.isnan(cells)])) <= MAX_LEVELS


def uncut(measurements: Measurements, moments: Moments, ratings: list[int]) -> Moments | None:
    """The moments with these columns read as cuts of normal variables; None if they cannot be.

    The ratings must have no children in the model, since their variances may be raised.
    """
    values, _, _ = measurements.some_rows()
    columns = len(moments.covariance)
    coefficients = np.zeros((columns, len(_ORDERS)))
    steps = {column: _Steps(measurements, column) for column in ratings}
    coefficients[:, 0] = np.sqrt(moments.covariance.diagonal())
    for column, rating in steps.items():
        coefficients[column] = rating.coefficients
    products = coefficients[:, None] * coefficients
    correlation = _solve_series(products, moments.covariance)
    powers = correlation[:, :, None] ** (_ORDERS - 1)
    slopes = (products * _ORDERS * powers).sum(axis=2)

    # Part of a row's influence on a covariance is its influence on the two sets of coefficients.
    influence = moments.influence.copy()
    for column in range(columns):
        by_coefficient = coefficients * powers[column] * correlation[column, :, None]
        if column in steps:
            change = steps[column].influence(values[:, column]) @ by_coefficient.T
        else:
            on_spread = moments.influence[:, column, column] / (2 * coefficients[column, 0])
            change = np.outer(on_spread, by_coefficient[:, 0])
        influence[:, column] -= change
        influence[:, :, column] -= change
    influence /= slopes
    diagonal = np.arange(columns)
    influence[:, diagonal, diagonal] = 0

    for ridge in _RIDGES:
        correlation[diagonal, diagonal] = 1 + ridge * np.isin(diagonal, ratings)
        if np.linalg.eigvalsh(correlation)[0] > _LEAST_EIGENVALUE:
            return moments._replace(covariance=correlation, influence=influence)
    return None


class _Steps:
    """A rating as a step function of a standard normal variable."""

    def __init__(self, measurements: Measurements, column: int) -> None:
        cells = measurements.values[:, column]
        known = ~np.isnan(cells)
        levels, codes = np.unique(cells[known], return_inverse=True)
        mass = np.bincount(codes, measurements.design.mass[known])
        self._levels = levels[:-1]
        self._known_share = measurements.known_shares[column]
        self._share_below = mass.cumsum()[:-1] / mass.sum()
        thresholds = ndtri(self._share_below)
        polynomials = _hermite(thresholds) * np.diff(levels)
        densities = np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi)
        self.coefficients = polynomials[:-1] @ densities / np.sqrt(_ORDERS)
        self._by_share = -polynomials[1:]
        """[order, threshold]: a coefficient's derivative in the share below a threshold."""

    def influence(self, cells: np.ndarray) -> np.ndarray:
        """[row, order]: the influence of these cells on the coefficients."""
        on_shares = ((cells[:, None] <= self._levels) - self._share_below) / self._known_share
        on_shares[np.isnan(cells)] = 0
        return on_shares @ self._by_share.T


def _hermite(points: np.ndarray) -> np.ndarray:
    """[order, point]: the Hermite polynomials from order 0 on, scaled to a variance of 1."""
    values = [np.ones_like(points), points]
    for order in _ORDERS[:-1]:
        values.append((points * values[-1] - np.sqrt(order) * values[-2]) / np.sqrt(order + 1))
    return np.array(values)


def _solve_series(products: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The correlations at which the series give these covariances. Each series only rises."""
    by_order = np.moveaxis(products, 2, 0)
    correlation = np.zeros_like(covariance)
    for halving in range(1, _BISECTIONS + 1):
        series = correlation * np.polynomial.polynomial.polyval(correlation, by_order, tensor=False)
        correlation += np.sign(covariance - series) * _MAX_CORRELATION / 2**halving
    return correlation
