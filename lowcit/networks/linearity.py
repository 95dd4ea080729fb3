"""Finding the arrows that a straight line cannot represent."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy.special import betaincc

from lowcit.data.design import Design
from lowcit.networks.structure import Structure
from lowcit.support.least_squares import solve_rows

_ALPHA = 0.001
"""This is the chance of naming any arrow of a network that is linear."""
_MATERIAL_SHARE = 0.1
"""A curve must explain this share of the residual variance, as many rows show even a slight one."""
_MAX_ROWS = 20_000
"""A family is checked on at most so many rows, which are plenty to show a material curve."""
_LEAST_ROWS = 30
"""A family is not checked with fewer cases than this, and two more for each parent's terms."""


def nonlinear_arrows(
    structure: Structure, values: np.ndarray, rows: Design
) -> list[tuple[Hashable, ...]]:
    """The arrows whose line leaves out something that is both significant and large.

    That is a curve or an interaction which explains a tenth of the residual variance, or more than
    the line did; or a change in the child's spread, if that explains more than the line did.
    """
    test_count = 2 * sum(map(len, structure.parents))
    level = _ALPHA / max(test_count, 1)
    mass = rows.mass
    arrows = []
    for child, parents in enumerate(structure.parents):
        if not parents:
            continue
        cells = values[[*parents, child]].T
        is_set = rows.is_set.get(structure.nodes[child], np.False_)
        usable = np.flatnonzero(~np.isnan(cells).any(axis=1) & (mass > 0) & ~is_set)
        # A sample along the child's values does not depend on the order of the rows.
        stride = 1 + len(usable) // _MAX_ROWS
        sample = usable[np.argsort(cells[usable, -1])][::stride]
        if mass[sample].sum() >= _LEAST_ROWS + 2 * len(parents):
            for position in _nonlinear_parents(cells[sample], mass[sample], level):
                arrows.append(structure.labels((parents[position], child)))
    return arrows


def _nonlinear_parents(cells: np.ndarray, mass: np.ndarray, level: float) -> list[int]:
    """The positions of the parents that a line misses. `cells` is [row, member], the child last."""
    # Every column below is multiplied by the root of the mass, which makes the squares weighted.
    root_mass = np.sqrt(mass)[:, None]
    spreads = cells.std(axis=0)
    standard = (cells - cells.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    design = np.hstack([root_mass, root_mass * standard[:, :-1]])
    child = root_mass * standard[:, -1:]
    inverse = np.linalg.pinv(design)
    slopes = inverse @ child
    residuals = child - design @ slopes
    unexplained = (residuals**2).sum()
    if unexplained < 1e-10 * mass.sum():
        return []
    # This is the sum of squares that each parent's line explains, given the others.
    explained = slopes[1:, 0] ** 2 / np.maximum((inverse[1:] ** 2).sum(axis=1), 1e-300)
    line_shares = explained / (explained + unexplained)
    degrees = mass.sum() - design.shape[1]

    def centred(columns: np.ndarray) -> np.ndarray:
        return columns - root_mass @ (root_mass.T @ columns) / mass.sum()

    def explains(features: np.ndarray, target: np.ndarray, least_share: float) -> bool:
        """Whether the features explain more than this share, and pass the F test."""
        weights, rank = solve_rows(features, target)
        share = ((features @ weights) ** 2).sum() / max((target**2).sum(), 1e-300)
        if share <= least_share or degrees <= rank:
            return False
        return betaincc(rank / 2, (degrees - rank) / 2, min(share, 1)) < level

    # Curves are polynomials in the ranks, which run from -1 to 1 and so have no outliers.
    ranks = 2 * _ranks(cells[:, :-1]) / (len(cells) + 1) - 1
    residual_sizes = centred(root_mass * _ranks(abs(residuals / root_mass)))
    nonlinear = []
    for position, line_share in enumerate(line_shares):
        parent_ranks = ranks[:, [position]]
        curves = root_mass * parent_ranks ** [1, 2, 3, 4]
        products = root_mass * parent_ranks * np.delete(ranks, position, axis=1)
        terms = np.hstack([curves, products])
        beyond_lines = terms - design @ (inverse @ terms)
        bends_mean = explains(beyond_lines, residuals, min(_MATERIAL_SHARE, line_share))
        if bends_mean or explains(centred(curves), residual_sizes, line_share):
            nonlinear.append(position)
    return nonlinear


def _ranks(columns: np.ndarray) -> np.ndarray:
    """Each column's ranks from 1 up; ties share their mean. SciPy's version is slow to import."""
    return pd.DataFrame(columns).rank().to_numpy()
