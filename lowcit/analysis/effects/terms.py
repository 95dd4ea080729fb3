"""The terms of a regression: lines, states, curves and their products."""

import itertools
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from scipy.interpolate import CubicSpline

from lowcit.analysis.effects.sample import Sample

Term = Callable[[Sample], np.ndarray]
"""Gives some columns of a design matrix, for these rows or for the same with other cells."""

_KNOTS = (3, 5, 9, 17, 33)
"""Each spline has twice the pieces of the last, so that more rows can buy a closer fit."""
_ROWS_PER_KNOT = 10
_MAX_PAIRED = 20
"""Only so many columns are multiplied in pairs, which keeps the work linear in the columns."""
_MAX_WIDTH = 100
"""The most columns in one product."""
_FOLDS, _BINS, _LEAF = 3, 255, 20


def plain(sample: Sample, label: Hashable) -> Term:
    """A line in an amount, or a level for each state."""
    if label in sample.states:
        seen = np.unique(sample.cells[label])[1:]
        return lambda rows: (rows.cells[label][:, None] == seen).astype(float)
    centre, scale = _standard(sample, label)
    return lambda rows: ((rows.cells[label] - centre) / scale)[:, None]


def curves(sample: Sample, label: Hashable) -> list[Term]:
    """Natural splines of ever more knots, which go on straight beyond the rows, and a parabola."""
    values = sample.cells[label]
    if label in sample.states or len(distinct := np.unique(values)) < 3:
        return []
    found = []
    for count in _KNOTS:
        levels = np.linspace(0, 1, 2 * count + 1)[1::2]
        levels[[0, -1]] = levels[0] / 2, 1 - levels[0] / 2
        knots = np.unique(np.quantile(values, levels, weights=sample.mass, method="inverted_cdf"))
        if len(knots) < 3 or len(distinct) <= count:  # a few values, or most rows on one
            knots = distinct[
                np.unique(np.rint(np.linspace(0, len(distinct) - 1, count)).astype(int))
            ]
        found.append(_spline(label, knots))
        if len(distinct) <= count or 2 * count * _ROWS_PER_KNOT > sample.size:
            break
    line = plain(sample, label)
    return [*found, product(line, line)]


def product(first: Term, second: Term) -> Term:
    return lambda rows: (first(rows)[:, :, None] * second(rows)[:, None]).reshape(len(rows), -1)


def refinements(sample: Sample, labels: Sequence[Hashable], target: Hashable) -> list[Term]:
    """The curves and products that a regression of the target on these columns may need."""
    lines = {label: plain(sample, label) for label in labels}
    deviations = sample.mass * (sample.cells[target] - sample.mean(sample.cells[target]))
    strongest = sorted(labels, key=lambda label: -np.abs(deviations @ lines[label](sample)).sum())
    pairs = [
        product(lines[a], lines[b])
        for a, b in itertools.combinations(strongest[:_MAX_PAIRED], 2)
        if sample.states.get(a, 1) * sample.states.get(b, 1) <= _MAX_WIDTH
    ]
    return [*(curve for label in labels for curve in curves(sample, label)), *pairs]


def trees(sample: Sample, labels: list[Hashable], values: np.ndarray) -> Term:
    """For these rows only: each one's value as trees predict it, grown on the other folds.

    Boosted trees follow any shape, in bins. A single tree beside them places thresholds exactly.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.tree import DecisionTreeRegressor

    ranks = np.column_stack([np.unique(sample.cells[c], return_inverse=True)[1] for c in labels])
    # Cut here, since boosting's own weighted quantiles take longer than its fit.
    bins = ranks * _BINS // (ranks.max(axis=0) + 1)
    patterns = sample.patterns(labels)
    folds = np.random.default_rng(0).permutation(patterns.max() + 1)[patterns] % _FOLDS
    scaled = (values - sample.mean(values)) / (values.std() or 1)
    shared = {"min_samples_leaf": _LEAF, "random_state": 0}
    boosted = HistGradientBoostingRegressor(
        learning_rate=0.4,
        max_leaf_nodes=6,
        early_stopping=True,
        n_iter_no_change=4,
        validation_fraction=0.2,
        **shared,
    )
    # A split must gain twice the BIC's penalty: once for its level, and once for its place.
    least_gain = 2 * np.log(sample.size) / sample.size
    single = DecisionTreeRegressor(max_leaf_nodes=16, min_impurity_decrease=least_gain, **shared)
    predicted = np.zeros((len(sample), 2))
    for fold in np.unique(folds):
        if (rows := (sample.mass > 0) & (folds != fold)).sum() > 2 * _LEAF:
            for at, (model, table) in enumerate([(boosted, bins), (single, ranks)]):
                model.fit(table[rows], scaled[rows], sample.mass[rows])
                predicted[folds == fold, at] = model.predict(table[folds == fold])
    return lambda _: predicted


def _standard(sample: Sample, label: Hashable) -> tuple[float, float]:
    centre = sample.mean(sample.cells[label])
    varies = np.ptp(sample.cells[label]) > 0
    return centre, (sample.mean((sample.cells[label] - centre) ** 2) ** 0.5 if varies else np.inf)


def _spline(label: Hashable, knots: np.ndarray) -> Term:
    """Only the bends: each column is 1 at one inner knot, and 0 at the other knots."""
    basis = CubicSpline(knots, np.eye(len(knots))[:, 1:-1], bc_type="natural")

    def columns(rows: Sample) -> np.ndarray:
        values = rows.cells[label]
        inside = values.clip(knots[0], knots[-1])
        return basis(inside) + basis(inside, 1) * (values - inside)[:, None]

    return columns
