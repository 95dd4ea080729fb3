"""The columns' covariance, with what each row adds to its error. Tests need no more than that."""

from typing import NamedTuple

import numpy as np

from lowcit.latent.linear.gaps import row_gradients
from lowcit.latent.linear.measurements import Measurements
from lowcit.support.least_squares import solve_standardised


class Moments(NamedTuple):
    """An estimate of a covariance matrix, and its sampling error under any distribution."""

    covariance: np.ndarray
    influence: np.ndarray
    """[row, column, column]: the estimate's error is about the mean of these over the cases."""
    squares: np.ndarray
    """For each row, the weight of its squared influence in the variance of that mean."""
    size: float
    """The effective number of cases."""


def moments_of(measurements: Measurements) -> Moments:
    """The likeliest covariance, whose influences are those of `Measurements.some_rows`."""
    covariance = measurements.covariance
    values, shares, squares = measurements.some_rows()
    deviations = values - measurements.mean
    if measurements.missing_share:
        influence = _influence_with_gaps(deviations, shares, covariance)
    else:
        influence = deviations[:, :, None] * deviations[:, None, :] - covariance
    return Moments(covariance, influence, squares, measurements.size)


def _influence_with_gaps(
    deviations: np.ndarray, shares: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """Each row's gradient, divided by the information that the rows have on the covariance."""
    gradients, precisions = row_gradients(deviations, covariance)
    first, second = np.triu_indices_from(covariance)
    entry = np.empty(covariance.shape, int)
    entry[first, second] = entry[second, first] = np.arange(len(first))
    flat = precisions[:, first, second]
    products = (flat.T * shares) @ flat
    # The information between the entries (a, b) and (c, d) is made of the means of
    # precision[a, c] * precision[b, d] and of precision[a, d] * precision[b, c].
    information = products[entry[first][:, first], entry[second][:, second]]
    information += products[entry[first][:, second], entry[second][:, first]]
    halves = solve_standardised(information, 2 * gradients[:, first, second].T).T
    # This counts a variance's cell twice, as it does the two cells of a covariance.
    return (halves * np.where(first == second, 2, 1))[:, entry]
