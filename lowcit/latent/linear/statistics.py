"""Tests of one vanishing minor and of a whole linear model. Neither assumes normal errors."""

import math

import numpy as np
from scipy.special import chdtrc

from lowcit.latent.checks.report import Finding
from lowcit.latent.linear.model import LinearModel
from lowcit.latent.linear.moments import Moments
from lowcit.latent.linear.parameters import pattern_of
from lowcit.latent.linear.treks import VanishingMinor
from lowcit.networks.covariance import CovarianceFit, differentiate, normal_likelihood

_FLAT = 1e-7
"""A direction with less of the Jacobian's largest singular value is not one that the fit has."""
_NO_MISFIT = 1e-9
"""The least mean that a statistic must have by chance for there to be anything to test."""


def minor_test(constraint: VanishingMinor, moments: Moments) -> Finding:
    """Wald's test of the determinant.

    Its variance is at least that for normal columns, since a sample that lacks the rare large
    products of skewed columns would otherwise make the far tail too heavy.
    """
    left = [constraint.model.position[column] for column in constraint.left]
    right = [constraint.model.position[column] for column in constraint.right]
    covariance = moments.covariance
    block = covariance[np.ix_(left, right)]
    # The determinant and its gradient share a factor, which is left out of both.
    first_axes, singular_values, second_axes = np.linalg.svd(block)
    smallest = singular_values[-1]
    ratios = np.append(smallest / np.maximum(singular_values[:-1], np.finfo(float).tiny), 1)
    gradient = (first_axes * ratios) @ second_axes

    influence = np.tensordot(moments.influence[:, np.array(left)[:, None], right], gradient)
    within = covariance[np.ix_(left, left)] @ gradient @ covariance[np.ix_(right, right)]
    normal = (gradient * (within + block @ gradient.T @ block)).sum() / moments.size
    statistic = smallest**2 / max(moments.squares @ influence**2, normal)
    return Finding(statistic, 1, float(chdtrc(1, statistic)), round(moments.size))


def whole_model_test(model: LinearModel, fit: CovarianceFit, moments: Moments) -> Finding:
    """The likelihood ratio, scaled to the mean and variance that these rows give it.

    That is Satorra and Bentler's (1994) adjusted test, with Bartlett's correction for small
    samples. A variance that is held at zero counts as fixed, and adds a degree of freedom.
    """
    residuals = _residual_influence(model, fit, moments)
    shorter = residuals if len(residuals) < residuals.shape[1] else residuals.T
    products = shorter @ shorter.T
    mean = products.trace()
    if mean < _NO_MISFIT:
        return Finding(note="it can fit the covariances exactly")
    saturated, _ = normal_likelihood(moments.covariance, moments.covariance)
    bartlett = 1 + (2 * len(model.observed) + 5) / 6 + 2 * len(model.hidden) / 3
    ratio = 2 * max(moments.size - bartlett, 0) * max(saturated - fit.log_likelihood, 0)
    df = mean**2 / (products**2).sum()
    statistic = ratio * df / mean
    return Finding(statistic, df, float(chdtrc(df, statistic)), round(moments.size))


def _residual_influence(model: LinearModel, fit: CovarianceFit, moments: Moments) -> np.ndarray:
    """[row, entry]: the part of each row's influence that the model cannot follow.

    In these units, the likelihood ratio is about the squared length of a sum of the rows with
    random signs.
    """
    from scipy.linalg import orth

    whiten = np.linalg.inv(np.linalg.cholesky(moments.covariance))
    first, second = np.triu_indices_from(whiten)
    lengths = np.where(first == second, math.sqrt(0.5), 1)
    influence = (whiten @ moments.influence @ whiten.T)[:, first, second] * lengths
    influence *= np.sqrt(moments.size * moments.squares)[:, None]

    pattern = pattern_of(model)
    is_free = ~pattern.is_variance | (pattern.pack(fit.slopes, fit.errors) > 0)
    _, left, right = differentiate(pattern, fit.slopes, fit.errors)
    left = whiten @ left[:, is_free]
    right = whiten @ right[:, is_free]
    jacobian = (left[first] * right[second] + left[second] * right[first]) * lengths[:, None]
    tangent = orth(jacobian, _FLAT)
    return influence - influence @ tangent @ tangent.T
