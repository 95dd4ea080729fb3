"""Finding the arrows that a straight line cannot represent."""

from collections.abc import Hashable

import numpy as np
from scipy import stats

from lowcit.data.design import Design
from lowcit.networks.structure import Structure

_ALPHA = 0.001
"""The chance of naming any arrow of a network that is linear."""
_MATERIAL_SHARE = 0.1
_MAX_ROWS = 20_000
_LEAST_ROWS = 30


def nonlinear_arrows(
    structure: Structure, values: np.ndarray, rows: Design
) -> list[tuple[Hashable, ...]]:
    """The arrows whose line leaves out something that is both significant and large.

    That is a curve or an interaction which explains a tenth of the residual variance, or more than
    the line did; or a change in the child's spread, if that explains more than the line did.
    """
    level, found, mass = _ALPHA / (2 * sum(map(len, structure.parents)) or 1), [], rows.mass
    for child, given in enumerate(structure.parents):
        cells = values[[*given, child]].T
        usable = (
            ~np.isnan(cells).any(axis=1)
            & (mass > 0)
            & ~rows.is_set.get(structure.nodes[child], np.False_)
        )
        kept = np.flatnonzero(usable)
        kept = kept[np.argsort(cells[kept, -1])][:: 1 + len(kept) // _MAX_ROWS]
        if given and mass[kept].sum() >= _LEAST_ROWS + 2 * len(given):
            found += [
                structure.labels((given[at], child))
                for at in _misfits(cells[kept], mass[kept], level)
            ]
    return found


def _misfits(cells: np.ndarray, mass: np.ndarray, level: float) -> list[int]:
    root = np.sqrt(mass)[:, None]
    spreads = cells.std(axis=0)
    standard = (cells - cells.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    ranks = 2 * stats.rankdata(cells[:, :-1], axis=0) / (len(cells) + 1) - 1
    design, child = np.hstack([root, root * standard[:, :-1]]), root * standard[:, -1:]
    inverse = np.linalg.pinv(design)
    slopes = inverse @ child
    residual = child - design @ slopes
    if (left := (residual**2).sum()) < 1e-10 * mass.sum():
        return []
    by_line = slopes[1:, 0] ** 2 / np.maximum((inverse[1:] ** 2).sum(axis=1), 1e-300)
    sizes = root * stats.rankdata(abs(residual / root), axis=0)
    degrees = mass.sum() - design.shape[1]

    def centred(columns: np.ndarray) -> np.ndarray:
        return columns - root @ (root.T @ columns) / mass.sum()

    def explains(features: np.ndarray, target: np.ndarray, least: float) -> bool:
        weights, _, rank, _ = np.linalg.lstsq(features, target, rcond=1e-8)
        share = ((features @ weights) ** 2).sum() / max((target**2).sum(), 1e-300)
        return share > least and stats.beta.sf(share, rank / 2, (degrees - rank) / 2) < level

    found = []
    for at, line_share in enumerate(by_line / (by_line + left)):
        curves = root * ranks[:, [at]] ** [1, 2, 3, 4]
        terms = np.hstack([curves, root * ranks[:, [at]] * np.delete(ranks, at, axis=1)])
        bends = terms - design @ (inverse @ terms)
        if explains(bends, residual, min(_MATERIAL_SHARE, line_share)) or explains(
            centred(curves), centred(sizes), line_share
        ):
            found.append(at)
    return found
