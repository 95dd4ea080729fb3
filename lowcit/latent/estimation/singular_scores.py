"""Approximations to the marginal likelihood that stay valid where a model has too many classes."""

import math

import numpy as np
from scipy.special import logsumexp

from lowcit.latent.estimation.result import Fit


def rusakov_geiger(fitted: Fit, dependent_features: int) -> float:
    """The log marginal likelihood of two classes and binary features, up to a constant.

    This is Theorem 4 of Rusakov and Geiger (JMLR 6, 2005). It assumes a positive table.
    """
    features = len(fitted.model.observed)
    log_size = math.log(fitted.effective_sample_size)
    if features == 1:
        penalty = log_size / 2
    elif features == 2 and dependent_features < 2:
        penalty = 3 / 2 * log_size - 2 * math.log(log_size)
    elif features == 2:
        penalty = 3 / 2 * log_size
    elif dependent_features < 2:
        penalty = (features + 1) / 2 * log_size
    elif dependent_features == 2:
        penalty = (2 * features - 1) / 2 * log_size
    else:
        penalty = (2 * features + 1) / 2 * log_size
    return fitted.log_likelihood - penalty


def singular_bic(fitted: Fit) -> float:
    """The sBIC of a latent class model, which needs the fit of every smaller number of classes.

    With L_ij the approximation for i classes when j are true, S_i is the mean of L_ij over
    j <= i weighted by S_j: a quadratic in S_i, solved here on the log scale.
    """
    model = fitted.model
    hidden = model.hidden[0]
    scores: list[float] = []
    for classes in range(1, model.cardinalities[hidden] + 1):
        smaller = fitted.refit(model.with_cardinalities({hidden: classes}))
        *singular, regular = _approximations(smaller, classes)
        scores.append(_solve_sbic(regular, np.array(singular), np.array(scores)))
    return scores[-1]


def _approximations(fitted: Fit, classes: int) -> np.ndarray:
    """ln L_ij for a fit of i classes, and each true number j from 1 to i."""
    model = fitted.model
    per_class = sum(size - 1 for size in model.shape(model.visible))
    true_classes = np.arange(1, classes + 1)
    # A class that is not needed costs fewer parameters than a true one.
    per_spare_class = min((per_class + 1) / 2, per_class)
    in_classes = true_classes * per_class + (classes - true_classes) * per_spare_class
    in_shares = true_classes - 1
    parameters = np.minimum(in_classes + in_shares, fitted.effective_dimension)
    return fitted.log_likelihood - parameters / 2 * math.log(fitted.effective_sample_size)


def _solve_sbic(regular: float, singular: np.ndarray, smaller: np.ndarray) -> float:
    """ln S, where S**2 + b S = c, b = sum(S_j) - L_ii and c = sum(L_ij S_j)."""
    if not len(smaller):
        return float(regular)
    log_c = logsumexp(singular + smaller)
    signs = [1] * len(smaller) + [-1]
    log_b, sign = logsumexp([*smaller, regular], b=signs, return_sign=True)
    log_root = np.logaddexp(2 * log_b, math.log(4) + log_c) / 2
    log_half_sum = np.logaddexp(log_root, log_b) - math.log(2)
    # Each form of the positive root avoids a subtraction, which would lose digits.
    return float(log_c - log_half_sum if sign > 0 else log_half_sum)
