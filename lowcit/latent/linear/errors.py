"""Standard errors of a linear fit, and which of its parameters have none."""

from dataclasses import replace

import numpy as np

from lowcit.latent.linear.gaps import row_gradients
from lowcit.latent.linear.measurements import Measurements
from lowcit.networks.covariance import CovarianceFit, Pattern, differentiate
from lowcit.support.least_squares import invert_gram

_FLAT = 1e-8
"""A direction with less of the greatest information is flat, to the precision of a fit."""
_INVOLVED = 1e-3
"""A parameter that moves by more than this along a flat direction of length 1 is undetermined."""
_STEP = 1e-6
"""The step of a finite difference of gradients, which leaves it some six digits."""


class Curvature:
    """The likelihood around a fit, in the directions that keep each hidden node's variance at 1.

    A variance that is held at zero stays there too.
    """

    def __init__(self, pattern: Pattern, fit: CovarianceFit) -> None:
        from scipy.linalg import null_space

        self._pattern = pattern
        self._point = pattern.pack(fit.slopes, fit.errors)
        self._derivatives = differentiate(pattern, fit.slopes, fit.errors)
        self.is_held = pattern.is_variance & (self._point == 0)
        of_all = differentiate(replace(pattern, observed=len(fit.slopes)), fit.slopes, fit.errors)
        hidden_variances = (of_all.left * of_all.right)[pattern.observed :]
        kept = np.vstack([hidden_variances, np.eye(len(self._point))[self.is_held]])
        directions = null_space(kept) if len(kept) else np.eye(len(self._point))

        expected = self._derivatives.information()
        along = directions.T @ expected @ directions
        information, axes = np.linalg.eigh(along)
        is_flat = information < _FLAT * np.median(expected.diagonal())
        flat = directions @ axes[:, is_flat]
        self.is_undetermined = np.linalg.norm(flat, axis=1) > _INVOLVED
        self._directions = directions @ axes[:, ~is_flat] / np.sqrt(information[~is_flat])
        """[parameter, direction], in each of which one complete row has an information of 1."""

    def standard_errors(self, measurements: Measurements) -> np.ndarray:
        """From the expected information; with gaps the observed one; with weights a sandwich."""
        directions = self._directions
        inverse = np.eye(directions.shape[1])
        if measurements.missing_share:
            inverse = invert_gram(self._observed_information(measurements))
        if measurements.design.weighted:
            covariance = inverse @ self._gradient_covariance(measurements) @ inverse
        else:
            covariance = inverse / measurements.size
        variances = ((directions @ covariance) * directions).sum(axis=1)
        is_known = ~self.is_held & ~self.is_undetermined & (variances > _FLAT / measurements.size)
        return np.sqrt(np.where(is_known, variances, np.nan))

    def _observed_information(self, measurements: Measurements) -> np.ndarray:
        """The expected information would hold only if cells were missing completely at random."""

        def gradient(point: np.ndarray) -> np.ndarray:
            derivatives = differentiate(self._pattern, *self._pattern.unpack(point))
            return derivatives.chain(measurements.likelihood(derivatives.implied)[1])

        at_fit = gradient(self._point)
        changes = [at_fit - gradient(self._point + _STEP * step) for step in self._directions.T]
        information = np.array(changes) @ self._directions / _STEP
        return (information + information.T) / 2

    def _gradient_covariance(self, measurements: Measurements) -> np.ndarray:
        """The variance, from sample to sample, of the weighted mean of the rows' gradients."""
        implied = self._derivatives.implied
        values, _, squares = measurements.some_rows()
        gradients, _ = row_gradients(values - measurements.rows.best_mean(implied), implied)
        _, left, right = self._derivatives
        by_parameter = (left[:, None] * right).reshape(-1, left.shape[1])
        scores = 2 * gradients.reshape(len(values), -1) @ by_parameter @ self._directions
        return (scores.T * squares) @ scores
