"""One regression tree, grown on binned columns, the best split first."""

import numpy as np

from lowcit.support.jit import inner_kernel, lean_kernel

MASS = 0
"""In the last axis of a histogram, this is the place of the rows' weight."""
SUM = 1
"""This is the place of their weighted targets."""
_MIN_LEAF_CASES = 20
"""A leaf holds at least this many cases, as by default in scikit-learn's boosting."""


@inner_kernel
def _find_split(
    histograms: np.ndarray, leaf: int, widths: np.ndarray, gains: np.ndarray, cuts: np.ndarray
) -> None:
    """Store by how much the leaf's best cut lowers the sum of squares, and its column and bin."""
    mass = 0.0
    total = 0.0
    for place in range(widths[0]):
        mass += histograms[leaf, 0, place, MASS]
        total += histograms[leaf, 0, place, SUM]
    best = 0.0
    for column in range(len(widths)):
        lower_mass = 0.0
        lower_total = 0.0
        for place in range(widths[column] - 1):
            lower_mass += histograms[leaf, column, place, MASS]
            lower_total += histograms[leaf, column, place, SUM]
            upper_mass = mass - lower_mass
            if lower_mass < _MIN_LEAF_CASES or upper_mass < _MIN_LEAF_CASES:
                continue
            excess = lower_total * mass - total * lower_mass
            spread = lower_mass * upper_mass * mass
            if excess * excess > best * spread:
                best = excess * excess / spread
                cuts[leaf, 0] = column
                cuts[leaf, 1] = place
    gains[leaf] = best


@inner_kernel
def _count_leaf(
    bins: np.ndarray,
    targets: np.ndarray,
    mass: np.ndarray,
    leaves: np.ndarray,
    leaf: int,
    widths: np.ndarray,
    histograms: np.ndarray,
) -> None:
    for column in range(len(widths)):
        for place in range(widths[column]):
            histograms[leaf, column, place, MASS] = 0.0
            histograms[leaf, column, place, SUM] = 0.0
    for row in range(len(leaves)):
        weight = mass[row]
        if leaves[row] != leaf or weight == 0:
            continue
        weighted = weight * targets[row]
        for column in range(len(widths)):
            place = bins[row, column]
            histograms[leaf, column, place, MASS] += weight
            histograms[leaf, column, place, SUM] += weighted


@lean_kernel
def grow_tree(
    bins: np.ndarray,
    widths: np.ndarray,
    targets: np.ndarray,
    mass: np.ndarray,
    least_gain: float,
    histograms: np.ndarray,
    gains: np.ndarray,
    cuts: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Put each row's leaf into `leaves`, also for the rows of no mass, which are held out.

    `bins` is [row, column], and `widths` gives each column's number of bins. The buffers
    `histograms`, `gains` and `cuts` have an entry for each leaf that the tree may have.
    """
    for row in range(len(leaves)):
        leaves[row] = 0
    _count_leaf(bins, targets, mass, leaves, 0, widths, histograms)
    _find_split(histograms, 0, widths, gains, cuts)
    for new_leaf in range(1, len(gains)):
        leaf = 0
        for other in range(new_leaf):
            if gains[other] > gains[leaf]:
                leaf = other
        if gains[leaf] <= least_gain:
            return

        # The lighter side moves, so that it alone is counted, and the other side is what remains.
        cut_column = cuts[leaf, 0]
        cut = cuts[leaf, 1]
        balance = 0.0
        for place in range(widths[cut_column]):
            weight = histograms[leaf, cut_column, place, MASS]
            balance += weight if place > cut else -weight
        upper_moves = balance < 0
        for row in range(len(leaves)):
            moves = (leaves[row] == leaf) & ((bins[row, cut_column] > cut) == upper_moves)
            leaves[row] = new_leaf if moves else leaves[row]
        if new_leaf == len(gains) - 1:
            return

        _count_leaf(bins, targets, mass, leaves, new_leaf, widths, histograms)
        for column in range(len(widths)):
            for place in range(widths[column]):
                for kind in (MASS, SUM):
                    moved = histograms[new_leaf, column, place, kind]
                    histograms[leaf, column, place, kind] -= moved
        _find_split(histograms, leaf, widths, gains, cuts)
        _find_split(histograms, new_leaf, widths, gains, cuts)
