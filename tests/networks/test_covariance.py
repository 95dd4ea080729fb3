"""The fit of a linear model with hidden nodes, against closed forms and finite differences."""

import numpy as np
import pytest
from scipy import stats

from lowcit.networks.covariance import Pattern, differentiate, fit_covariance, normal_likelihood


def one_factor(columns):
    nodes = columns + 1
    return Pattern(
        observed=columns,
        free_arrows=np.array([(columns, column) for column in range(columns)]),
        fixed_slopes=np.zeros((nodes, nodes)),
        free_errors=np.array([(column, column) for column in range(columns)]),
        fixed_errors=np.eye(nodes),
    )


def fit_one_factor(covariance, **options):
    nodes = len(covariance) + 1
    start = np.full((nodes, nodes), 0.5)
    return fit_covariance(one_factor(len(covariance)), covariance, start, start, **options)


def test_three_columns_give_spearmans_loadings():
    covariance = np.array([[1, 0.48, 0.4], [0.48, 1, 0.3], [0.4, 0.3, 1]])
    fit = fit_one_factor(covariance)
    assert fit.converged
    assert fit.slopes[3, :3] == pytest.approx([0.8, 0.6, 0.5], abs=1e-4)
    assert fit.log_likelihood == pytest.approx(-stats.multivariate_normal(cov=covariance).entropy())


def test_a_variance_stops_at_zero():
    fit = fit_one_factor(np.array([[1, 0.8, 0.7], [0.8, 1, 0.4], [0.7, 0.4, 1]]))
    assert fit.converged
    assert fit.errors[0, 0] == 0
    assert fit.slopes[3, :3] == pytest.approx([1, 0.8, 0.7], abs=1e-4)


def test_a_fit_that_runs_out_of_steps_says_so():
    assert not fit_one_factor(np.eye(4) + 3, max_steps=1).converged


def test_the_gradient_is_that_of_finite_differences():
    rng = np.random.default_rng(0)
    fixed_slopes = np.zeros((5, 5))
    fixed_slopes[4, 0] = 1
    pattern = Pattern(
        observed=4,
        free_arrows=np.array([(4, 1), (4, 2), (2, 3)]),
        fixed_slopes=fixed_slopes,
        free_errors=np.array([(0, 1), (1, 1), (4, 4), (3, 3)]),
        fixed_errors=np.eye(5),
    )
    covariance = np.cov(rng.normal(size=(4, 20)))

    def evaluate(parameters):
        derivatives = differentiate(pattern, *pattern.unpack(parameters))
        value, gradient = normal_likelihood(covariance, derivatives.implied)
        return value, derivatives.chain(gradient)

    point = rng.uniform(0.3, 0.6, 7)
    steps = 1e-6 * np.eye(7)
    expected = [(evaluate(point + step)[0] - evaluate(point - step)[0]) / 2e-6 for step in steps]
    assert evaluate(point)[1] == pytest.approx(expected, abs=1e-6)
