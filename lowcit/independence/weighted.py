"""Pearson's test of counted columns under survey weights. Tables are [stratum, x, y]."""

import math

import numpy as np
import pandas as pd
from scipy.special import gammaincc

from lowcit.families import Features
from lowcit.families.residuals import usable_rows

_MAX_CELLS = 2_000_000
"""A table of more cells is left to the regression, since a dozen of its size are held at once."""


def weighted_pearson(features: Features, query: list[int]) -> float | None:
    """The p-value of Pearson's test under survey weights; None if the table is too large.

    As in Rao and Scott (1984), the statistic's mean and variance follow from the squared weights in
    each cell. Each case's pairing with itself is left out, as in the calibrated test.
    """
    tables = _tabulate(features, query)
    if tables is None:
        return None
    mass, squares = tables
    stratum_mass = _sum_over_both(mass)
    stratum_squares = _sum_over_both(squares)
    share_x = _ratio(_sum_over_y(mass), stratum_mass)
    share_y = _ratio(_sum_over_x(mass), stratum_mass)
    expected = stratum_mass * share_x * share_y
    rarity_x = _ratio(1, share_x)
    rarity_y = _ratio(1, share_y)

    # The residuals of a stratum sum to zero, which its effective size corrects for.
    freedom = 1 - _ratio(stratum_squares, stratum_mass**2)
    free_mass = np.where(freedom > 1e-9, stratum_mass * freedom, 0.0)
    with_itself = _ratio((rarity_x - 1) * (rarity_y - 1), free_mass)
    statistic = _ratio((mass - expected) ** 2, expected).sum() - (squares * with_itself).sum()

    # The squared weights that each cell would hold under independence give the law.
    mean_weight = np.where(mass > 0, _ratio(squares, mass), _ratio(stratum_squares, stratum_mass))
    by_chance = expected * mean_weight
    same_x = rarity_x * (rarity_x - 2)
    same_y = rarity_y * (rarity_y - 2)
    pairs = _sum_over_both(by_chance) ** 2
    pairs += _sum_over_both(same_x * same_y * by_chance**2)
    pairs += _sum_over_x(same_x * _sum_over_y(by_chance) ** 2)
    pairs += _sum_over_y(same_y * _sum_over_x(by_chance) ** 2)
    mean = (by_chance * with_itself * freedom).sum()
    variance = 2 * _ratio(pairs, stratum_mass**2).sum()
    if not variance > 1e-9:
        return 1.0
    return float(gammaincc(mean**2 / variance, max(mean + statistic, 0) * mean / variance))


def _tabulate(features: Features, query: list[int]) -> tuple[np.ndarray, np.ndarray] | None:
    """The sums of the weights, and of their squares, in each cell; None if there are too many."""
    dataset = features.dataset
    *given, x, y = query
    rows = usable_rows(features, query)
    mass = dataset.design.mass[rows]
    squares = dataset.design.squares[rows]
    strata = np.zeros(len(mass), np.int64)
    for node in given:
        strata, _ = pd.factorize(strata * dataset.states[node] + dataset.codes[node, rows])
    shape = (strata.max(initial=0) + 1, dataset.states[x], dataset.states[y])
    size = math.prod(shape)
    if size > _MAX_CELLS:
        return None
    cells = strata * dataset.states[x] + dataset.codes[x, rows]
    cells = cells * dataset.states[y] + dataset.codes[y, rows]
    return (
        np.bincount(cells, mass, size).reshape(shape),
        np.bincount(cells, squares, size).reshape(shape),
    )


def _sum_over_x(table: np.ndarray) -> np.ndarray:
    return table.sum(axis=1, keepdims=True)


def _sum_over_y(table: np.ndarray) -> np.ndarray:
    return table.sum(axis=2, keepdims=True)


def _sum_over_both(table: np.ndarray) -> np.ndarray:
    return table.sum(axis=(1, 2), keepdims=True)


def _ratio(top: np.ndarray | float, bottom: np.ndarray) -> np.ndarray:
    """The quotient, or 0 where the bottom is not positive."""
    return top / np.where(bottom > 0, bottom, np.inf)
