"""Sharing one alpha among the tests of the constraints and the test of the whole model."""

import numpy as np


def adjust(p_values: np.ndarray, passed_over: int = 0) -> np.ndarray:
    """Holm's adjustment among the constraints, then Hochberg's between them and the last test.

    The bootstrap and the constraints see much the same misfit, so halving alpha for each would
    waste power: under Hochberg's rule it is enough that both reach alpha, or either half of it.
    The constraints that the data led us to pass over count as tests with a p-value of 1.
    NaN marks a test that could not be made, and stays.
    """
    constraints = _holm(p_values[:-1], passed_over)
    whole_model = p_values[-1]
    if not np.isnan(whole_model) and not np.isnan(constraints).all():
        best_constraint = np.nanmin(constraints)
        constraints = _hochberg(constraints, other=whole_model)
        whole_model = _hochberg(whole_model, other=best_constraint)
    return np.minimum(np.append(constraints, whole_model), 1.0)


def _holm(p_values: np.ndarray, passed_over: int) -> np.ndarray:
    tested = np.flatnonzero(~np.isnan(p_values))
    smallest_first = tested[p_values[tested].argsort(kind="stable")]
    remaining_tests = np.arange(len(tested), 0, -1) + passed_over
    adjusted = p_values.copy()
    adjusted[smallest_first] = np.maximum.accumulate(p_values[smallest_first] * remaining_tests)
    return adjusted


def _hochberg(p_values: np.ndarray, other: float) -> np.ndarray:
    """Each p-value, adjusted for one other test."""
    return np.minimum(2 * p_values, np.maximum(p_values, other))
