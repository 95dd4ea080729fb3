"""Cross-fitted trees, which hold the thresholds and joint effects that other terms lack."""

import numpy as np

from lowcit.analysis.effects._tree_kernels import grow_tree

_FOLDS = 3
"""The rows are split into this many folds, so that no tree predicts a row that it was grown on."""
_BOOSTING_BINS = 64
"""Boosting sees at most this many bins of a column. The single tree places thresholds finely."""
_BOOSTING_LEAVES = 6
"""A boosted tree has up to this many leaves, which lets a few columns act together."""
_SINGLE_LEAVES = 16
"""The single tree has up to this many."""
_LEARNING_RATE = 0.4
"""Each boosted tree counts by this share. It is large, so that few trees are needed."""
_MAX_ROUNDS = 100
"""Boosting stops after this many trees for each fold, which limits the work."""
_PATIENCE = 3
"""It stops earlier once this many rounds in a row have not helped the held-out rows."""
_LEAST_PROGRESS = 0.002
"""A round helps if it lowers their sum of squares by this share."""


class Trees:
    """Predicts values from the binned columns of some rows, each row by trees of other folds."""

    def __init__(self, bins: np.ndarray, patterns: np.ndarray) -> None:
        """`bins` is [column, row]. Rows of the same pattern share a fold."""
        widths = bins.max(axis=1, keepdims=True).astype(np.int64) + 1
        coarse_bins = bins * np.minimum(widths, _BOOSTING_BINS) // widths
        self._single = _Grower(bins, _SINGLE_LEAVES)
        self._boosted = _Grower(coarse_bins, _BOOSTING_LEAVES)
        self._folds = np.random.default_rng(0).permutation(patterns.max() + 1)[patterns] % _FOLDS

    def predict(self, values: np.ndarray, mass: np.ndarray) -> np.ndarray:
        """[2, row]: in standard deviations, by boosted trees and by a single one.

        Boosted trees follow any shape. A single tree beside them places thresholds exactly.
        """
        centred = values - np.average(values, weights=mass)
        targets = centred / (np.average(centred**2, weights=mass) ** 0.5 or 1)
        training = np.array([mass * (self._folds != fold) for fold in range(_FOLDS)])
        # A split must gain twice the BIC's penalty: once for its level, and once for its place.
        least_gain = 2 * np.log(max(mass.sum(), 2))
        single = np.array([self._single.fit(targets, each, least_gain) for each in training])
        return np.array([self._boost(targets, mass, training), self._held_out(single)])

    def _boost(self, targets: np.ndarray, mass: np.ndarray, training: np.ndarray) -> np.ndarray:
        residuals = np.tile(targets, (_FOLDS, 1))
        best_residuals = targets
        best_loss = mass @ targets**2
        idle_rounds = 0
        for _ in range(_MAX_ROUNDS):
            for fold in range(_FOLDS):
                tree = self._boosted.fit(residuals[fold], training[fold], least_gain=0.0)
                residuals[fold] -= _LEARNING_RATE * tree
            held_out = self._held_out(residuals)
            loss = mass @ held_out**2
            idle_rounds = 0 if loss < (1 - _LEAST_PROGRESS) * best_loss else idle_rounds + 1
            if loss < best_loss:
                best_residuals = held_out
                best_loss = loss
            if idle_rounds == _PATIENCE:
                break
        return targets - best_residuals

    def _held_out(self, by_fold: np.ndarray) -> np.ndarray:
        """Each row's value in the fold that holds it out."""
        return np.take_along_axis(by_fold, self._folds[None], axis=0)[0]


class _Grower:
    """Grows trees of one size on one binning, in buffers that serve them all."""

    def __init__(self, bins: np.ndarray, most_leaves: int) -> None:
        self._bins = np.ascontiguousarray(bins.T, np.uint16)
        self._widths = bins.max(axis=1).astype(np.int64) + 1
        self._histograms = np.empty((most_leaves, len(bins), self._widths.max(), 2))
        self._gains = np.empty(most_leaves)
        self._cuts = np.empty((most_leaves, 2), np.int64)
        self._leaves = np.empty(len(self._bins), np.int64)

    def fit(self, targets: np.ndarray, mass: np.ndarray, least_gain: float) -> np.ndarray:
        """For each row, the mean target of its leaf; or 0, if no split gains enough."""
        buffers = self._histograms, self._gains, self._cuts, self._leaves
        grow_tree(self._bins, self._widths, targets, mass, least_gain, *buffers)
        totals = np.bincount(self._leaves, mass)
        if len(totals) == 1:
            return np.zeros(len(targets))
        return (np.bincount(self._leaves, mass * targets) / totals)[self._leaves]
