"""The maximum-likelihood fit of a linear model with hidden nodes.

Each node is a linear function of its parents plus an error. With ``slopes[tail, head]``, the
errors' total effects on the nodes are ``effects = inv(I - slopes.T)``, and the nodes' covariance
is ``effects @ errors @ effects.T``. The observed nodes come first, so theirs is its upper left
corner.

`fit_covariance` fits that corner to a covariance matrix. It is `maximise` with the likelihood of
complete rows; any other likelihood of a covariance matrix, such as that of rows with gaps, can
take its place.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from lowcit.support.blas import one_blas_thread

_MAX_STEPS = 1000
"""An identified model takes some 20 to 200 steps. One that takes more is drifting along a ridge."""
_TOLERANCE = 1e-6
"""The gradient at which a fit ends, in standard errors of one row. For a million rows, that is a
thousandth of each estimate's standard error."""
_STALLED = 100
"""A fit that rounding stops within this many tolerances of a zero gradient has converged too."""
_LEAST_INFORMATION = 1e-2
"""A parameter that has no effect at the start is scaled as if it had this share of the median."""

Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From a covariance matrix to the log-likelihood per case and its gradient in that matrix. It
raises `numpy.linalg.LinAlgError` if the matrix is not positive definite."""


@dataclass(frozen=True, eq=False)
class Pattern:
    """Which slopes and error covariances of a linear model are free, and the others' values.

    A hidden node needs a scale: fix its error variance, or one of its slopes.
    """

    observed: int
    """The number of observed nodes. The hidden ones follow them."""
    free_arrows: np.ndarray
    """Integers, [arrow, 2]: the tail and the head of each arrow whose slope is fitted."""
    fixed_slopes: np.ndarray
    """[tail, head] for all nodes, with zero where there is no arrow. Free cells are ignored."""
    free_errors: np.ndarray
    """Integers, [pair, 2]: (i, i) frees a variance, and (i, j) a covariance. Each is named once."""
    fixed_errors: np.ndarray
    """The errors' covariance for all nodes. Free cells are ignored."""

    def pack(self, slopes: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The free cells as one vector: the slopes first, and then the errors."""
        free_slopes = slopes[tuple(self.free_arrows.T)]
        return np.concatenate([free_slopes, errors[tuple(self.free_errors.T)]])

    def unpack(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and the errors' covariance that have this vector in their free cells."""
        arrows = len(self.free_arrows)
        tails, heads = self.free_arrows.T
        slopes = self.fixed_slopes.astype(float)
        slopes[tails, heads] = parameters[:arrows]
        first, second = self.free_errors.T
        errors = self.fixed_errors.astype(float)
        errors[first, second] = parameters[arrows:]
        errors[second, first] = parameters[arrows:]
        return slopes, errors

    @property
    def is_variance(self) -> np.ndarray:
        """For each cell of the vector, whether it is a variance."""
        first, second = self.free_errors.T
        return np.concatenate([np.zeros(len(self.free_arrows), bool), first == second])


class CovarianceFit(NamedTuple):
    """A fitted linear model."""

    slopes: np.ndarray
    """[tail, head] for all nodes."""
    errors: np.ndarray
    """The errors' covariance for all nodes. A variance at its bound is exactly zero."""
    implied: np.ndarray
    """The covariance of the observed nodes."""
    log_likelihood: float
    """Per case, with the normal density's constant."""
    converged: bool


class Derivatives(NamedTuple):
    """The observed nodes' covariance, and how it changes with each free parameter.

    With ``u = left[:, k]`` and ``v = right[:, k]``, its derivative in parameter k is
    ``outer(u, v) + outer(v, u)``.
    """

    implied: np.ndarray
    left: np.ndarray
    right: np.ndarray

    def chain(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient in the parameters, from a symmetric one in the covariance."""
        return 2 * np.einsum("ik,ik->k", self.left, gradient @ self.right)

    def information(self) -> np.ndarray:
        """Fisher's information in one complete normal row, as [parameter, parameter]."""
        precision = np.linalg.inv(self.implied)
        left = precision @ self.left
        right = precision @ self.right
        across = self.left.T @ right
        return (self.left.T @ left) * (self.right.T @ right) + across * across.T


def total_effects(slopes: np.ndarray) -> np.ndarray:
    """[node, source]: how much a node moves when the error of the source moves by one."""
    return np.linalg.inv(np.eye(len(slopes)) - slopes.T)


def differentiate(pattern: Pattern, slopes: np.ndarray, errors: np.ndarray) -> Derivatives:
    """The implied covariance and its derivatives at these values."""
    effects = total_effects(slopes)
    on_observed = effects[: pattern.observed]
    with_nodes = on_observed @ errors @ effects.T
    tails, heads = pattern.free_arrows.T
    first, second = pattern.free_errors.T
    # A variance fills one cell of `errors`, where a covariance fills two.
    share = np.where(first == second, 0.5, 1.0)
    return Derivatives(
        implied=with_nodes[:, : pattern.observed],
        left=on_observed[:, np.concatenate([heads, first])],
        right=np.hstack([with_nodes[:, tails], on_observed[:, second] * share]),
    )


def normal_likelihood(covariance: np.ndarray, implied: np.ndarray) -> tuple[float, np.ndarray]:
    """The `Likelihood` of complete normal rows whose covariance is `covariance`."""
    factor = np.linalg.cholesky(implied)
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    # A nearly singular matrix, inverted as it stands, may not stay positive and then wins any fit.
    whiten = np.linalg.inv(factor)
    precision = whiten.T @ whiten
    ratio = precision @ covariance
    value = -0.5 * (len(implied) * np.log(2 * np.pi) + log_determinant + ratio.trace())
    return float(value), 0.5 * (ratio @ precision - precision)


@one_blas_thread()
def fit_covariance(
    pattern: Pattern,
    covariance: np.ndarray,
    slopes: np.ndarray,
    errors: np.ndarray,
    *,
    max_steps: int = _MAX_STEPS,
    tolerance: float = _TOLERANCE,
) -> CovarianceFit:
    """Fit a model to the observed nodes' covariance, from the free cells of `slopes` and `errors`.

    The start must imply a positive definite covariance, as it does when the errors are
    independent and those of the observed nodes have positive variances.
    """
    likelihood = partial(normal_likelihood, covariance)
    return maximise(pattern, likelihood, slopes, errors, max_steps=max_steps, tolerance=tolerance)


def maximise(
    pattern: Pattern,
    likelihood: Likelihood,
    slopes: np.ndarray,
    errors: np.ndarray,
    *,
    max_steps: int = _MAX_STEPS,
    tolerance: float = _TOLERANCE,
) -> CovarianceFit:
    """Climb to a local maximum of any likelihood by L-BFGS-B, with no variance below zero."""
    from scipy.optimize import Bounds, minimize

    start = pattern.pack(slopes, errors)
    at_start = differentiate(pattern, *pattern.unpack(start))
    start_value, _ = likelihood(at_start.implied)
    if not len(start):
        return CovarianceFit(*pattern.unpack(start), at_start.implied, start_value, True)
    units = _units(at_start)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            derivatives = differentiate(pattern, *pattern.unpack(scaled * units))
            value, gradient = likelihood(derivatives.implied)
        except np.linalg.LinAlgError:
            # The line search steps back from a loss above the start's, but gives up at infinity.
            return 1.0, np.zeros(len(scaled))
        return start_value - value, -derivatives.chain(gradient) * units

    found = minimize(
        loss,
        start / units,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(np.where(pattern.is_variance, 0.0, -np.inf), np.inf),
        options={"maxiter": max_steps, "gtol": tolerance, "ftol": 0.0},
    )
    slopes, errors = pattern.unpack(found.x * units)
    implied = differentiate(pattern, slopes, errors).implied
    is_held = pattern.is_variance & (found.x == 0) & (found.jac > 0)
    converged = np.abs(found.jac[~is_held]).max(initial=0) <= _STALLED * tolerance
    return CovarianceFit(slopes, errors, implied, likelihood(implied)[0], bool(converged))


def _units(derivatives: Derivatives) -> np.ndarray:
    """Each parameter's standard error in one row, were the others known.

    In these units the likelihood curves alike in every parameter, whatever the columns' scales.
    """
    implied, left, right = derivatives
    precision = np.linalg.inv(implied)
    weighted = precision @ right
    information = (left * (precision @ left)).sum(axis=0) * (right * weighted).sum(axis=0)
    information += (left * weighted).sum(axis=0) ** 2
    floor = _LEAST_INFORMATION * np.median(information) or 1.0
    return 1 / np.sqrt(np.maximum(information, floor))
