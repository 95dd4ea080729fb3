"""The terms of a regression: lines, states, curves, their products, and trees."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from lowcit.analysis.effects.sample import Sample

Term = Callable[[Sample], np.ndarray]
"""A term gives some columns of a design matrix, for these rows or for the same with other cells."""

_KNOT_COUNTS = (3, 5, 9, 17, 33)
"""Each spline has twice the pieces of the last, so that more rows can buy a closer fit."""
_CASES_PER_KNOT = 10
"""A finer spline is offered only if about this many cases would hold each of its knots in place."""
_MAX_PAIRED = 20
"""Only this many columns are multiplied in pairs, which keeps the work linear in the columns."""
_MAX_PRODUCT_WIDTH = 100
"""Two columns are multiplied only up to this many combinations of states, to keep fits small."""
_MAX_JOINT_LEVELS = 200
"""Up to this many combinations of several columns' states may each get a level of their own."""
_FOLDS = 3
"""The rows are split into this many folds, so that no tree predicts a row that it was grown on."""
_BOOSTING_BINS = 255
"""A column is cut into this many bins for boosting, which is the most that scikit-learn takes."""
_MIN_LEAF_ROWS = 20
"""A tree's leaf holds at least this many rows, as by default in scikit-learn's boosting."""


def main_term(sample: Sample, label: Hashable) -> Term:
    """A line in a standardised amount, or an indicator for each state but the first."""
    values = sample.cells[label]
    if label in sample.states:
        later_states = np.unique(values)[1:]
        return lambda rows: (rows.cells[label][:, None] == later_states).astype(float)
    centre = sample.mean(values)
    # An infinite scale turns a constant column into zeros.
    scale = sample.mean((values - centre) ** 2) ** 0.5 if np.ptp(values) > 0 else np.inf
    return lambda rows: ((rows.cells[label] - centre) / scale)[:, None]


def curves(sample: Sample, label: Hashable) -> list[Term]:
    """Natural splines of ever more knots, which go on straight beyond the rows, and a parabola."""
    if label in sample.states:
        return []
    distinct = np.unique(sample.cells[label])
    if len(distinct) < 3:
        return []
    splines = []
    for count in _KNOT_COUNTS:
        splines.append(_spline(label, _place_knots(sample, label, distinct, count)))
        if len(distinct) <= count or 2 * count * _CASES_PER_KNOT > sample.size:
            break
    line = main_term(sample, label)
    return [*splines, product(line, line)]


def _place_knots(sample: Sample, label: Hashable, distinct: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` knots at the column's quantiles, or else spread over its distinct values."""
    # The knots are the middles of equal shares of the rows, the outer two moved halfway outwards.
    levels = np.linspace(0, 1, 2 * count + 1)[1::2]
    levels[0] /= 2
    levels[-1] = 1 - levels[0]
    quantiles = np.quantile(sample.cells[label], levels, weights=sample.mass, method="inverted_cdf")
    knots = np.unique(quantiles)
    if len(knots) >= 3 and len(distinct) > count:
        return knots
    # The column has only a few values, or most of its rows share one.
    ranks = np.rint(np.linspace(0, len(distinct) - 1, count)).astype(int)
    return distinct[np.unique(ranks)]


def _spline(label: Hashable, knots: np.ndarray) -> Term:
    """Only the bends: each column is 1 at one inner knot, and 0 at the other knots."""
    from scipy.interpolate import CubicSpline  # It loads scipy.optimize, which is slow to import.

    basis = CubicSpline(knots, np.eye(len(knots))[:, 1:-1], bc_type="natural")

    def columns(rows: Sample) -> np.ndarray:
        values = rows.cells[label]
        inside = values.clip(knots[0], knots[-1])
        slopes = basis(inside, nu=1)
        return basis(inside) + slopes * (values - inside)[:, None]

    return columns


def product(first: Term, second: Term) -> Term:
    """Each column of one term times each column of the other."""
    return lambda rows: (first(rows)[:, :, None] * second(rows)[:, None]).reshape(len(rows), -1)


def refinements(sample: Sample, labels: Sequence[Hashable], target: Hashable) -> list[Term]:
    """The curves and products that a regression of the target on these columns may need."""
    main_terms = {label: main_term(sample, label) for label in labels}
    deviations = sample.mass * (sample.cells[target] - sample.mean(sample.cells[target]))

    def covariance_with_target(label: Hashable) -> float:
        return np.abs(deviations @ main_terms[label](sample)).sum()

    candidates = []
    for label in labels:
        candidates += curves(sample, label)
    strongest = sorted(labels, key=covariance_with_target, reverse=True)[:_MAX_PAIRED]
    for first, second in itertools.combinations(strongest, 2):
        if sample.states.get(first, 1) * sample.states.get(second, 1) <= _MAX_PRODUCT_WIDTH:
            candidates.append(product(main_terms[first], main_terms[second]))
    return candidates


def joint_levels(sample: Sample, labels: Sequence[Hashable]) -> list[Term]:
    """For these rows only: a term with a level for each combination of the cells, if they are few.

    Two columns need none, since their product does as much.
    """
    if len(labels) <= 2:
        return []
    patterns = sample.patterns(labels)
    count = patterns.max() + 1
    if count > _MAX_JOINT_LEVELS:
        return []
    return [lambda _: np.eye(count)[patterns]]


def trees(sample: Sample, labels: list[Hashable], values: np.ndarray) -> Term:
    """For these rows only: each one's value as trees predict it, grown on the other folds.

    Boosted trees follow any shape, in bins. A single tree beside them places thresholds exactly.
    """
    ranks = np.column_stack([_ranks(sample.cells[label]) for label in labels])
    # The bins are cut here, since boosting's own weighted quantiles take longer than its fit.
    bins = ranks * _BOOSTING_BINS // (ranks.max(axis=0) + 1)
    # Rows with the same cells share a fold.
    patterns = sample.patterns(labels)
    folds = np.random.default_rng(0).permutation(patterns.max() + 1)[patterns] % _FOLDS
    scaled = (values - sample.mean(values)) / (values.std() or 1)

    def predict_out_of_fold(model: Any, features: np.ndarray) -> np.ndarray:
        predicted = np.zeros(len(sample))
        for fold in np.unique(folds):
            held = folds == fold
            training = (sample.mass > 0) & ~held
            if training.sum() > 2 * _MIN_LEAF_ROWS:
                model.fit(features[training], scaled[training], sample.mass[training])
                predicted[held] = model.predict(features[held])
        return predicted

    by_boosting = predict_out_of_fold(_boosted_trees(), bins)
    by_single_tree = predict_out_of_fold(_single_tree(sample.size), ranks)
    columns = np.column_stack([by_boosting, by_single_tree])
    return lambda _: columns


def _ranks(values: np.ndarray) -> np.ndarray:
    _, ranks = np.unique(values, return_inverse=True)
    return ranks


def _boosted_trees() -> Any:
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(
        learning_rate=0.4,
        max_leaf_nodes=6,
        min_samples_leaf=_MIN_LEAF_ROWS,
        early_stopping=True,
        n_iter_no_change=4,
        validation_fraction=0.2,
        random_state=0,
    )


def _single_tree(cases: float) -> Any:
    from sklearn.tree import DecisionTreeRegressor

    # A split must gain twice the BIC's penalty: once for its level, and once for its place.
    return DecisionTreeRegressor(
        max_leaf_nodes=16,
        min_samples_leaf=_MIN_LEAF_ROWS,
        min_impurity_decrease=2 * np.log(cases) / cases,
        random_state=0,
    )
