"""Exact linear relations among columns, such as a total and its parts."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from lowcit.data.columns import FEW_VALUES
from lowcit.data.dataset import Dataset
from lowcit.support.switches import Switch

LINEAR_RELATIONS = Switch(
    "linear relations", "Columns that add up exactly are known to be a total and its parts."
)

_SAMPLED_ROWS = 5_000
"""The rows in which relations are sought, before they are checked in all. This limits the work."""
_MAX_UNEXPLAINED = 1e-3
"""The share of its variance that earlier columns may leave of a sum, which allows for rounding."""
_CANCELLED = 0.01
"""Two coefficients cancel if they differ by less than this share, which allows for rounding."""

Relation = dict[int, float]
"""A coefficient for each of some columns, with which their sum is the same in every row."""


def find_linear_relations(dataset: Dataset) -> list[Relation]:
    """The linear relations that are exact but for rounding.

    A column that is often missing or wild takes no part.
    """
    numbers = {
        node: values
        for node, values in _as_numbers(dataset).items()
        if np.isnan(values[:_SAMPLED_ROWS]).mean() < 0.5
    }
    if len(numbers) < 3:
        return []
    relations = [
        relation
        for relation in _near_relations(numbers)
        if len(relation) > 2 and _is_exact(relation, numbers)
    ]
    return _shortened(relations) if relations and LINEAR_RELATIONS.is_on() else []


def _shortened(relations: list[Relation]) -> list[Relation]:
    """With a subtotal in place of its parts, and so on wherever one relation shortens another.

    As they are found, the relations are in terms of whichever columns come first by name.
    """
    relations = list(relations)
    changed = True
    while changed:
        changed = False
        for place, other in itertools.permutations(range(len(relations)), 2):
            shortest = min(_combinations(relations[place], relations[other]), key=len, default={})
            if 2 < len(shortest) < len(relations[place]):
                relations[place] = shortest
                changed = True
    return relations


def _combinations(relation: Relation, other: Relation) -> Iterator[Relation]:
    """The relation less each multiple of the other that cancels a column, if most are shared."""
    shared = sorted(relation.keys() & other.keys())
    if 2 * len(shared) <= len(other):
        return
    for cancelled in shared:
        factor = relation[cancelled] / other[cancelled]
        combined = dict(relation)
        for node, weight in other.items():
            combined[node] = relation.get(node, 0) - factor * weight
            if abs(combined[node]) < _CANCELLED * abs(factor * weight):
                del combined[node]
        yield combined


def _as_numbers(dataset: Dataset) -> dict[int, np.ndarray]:
    """The columns that could be terms of a sum, NaN where missing or wild."""
    numbers = {}
    for node in dataset.active_nodes:
        if cells := dataset.measurements.get(node):
            least, greatest = cells.tame
            wild = (cells.values < least) | (cells.values > greatest)
            numbers[node] = np.where(wild, np.nan, cells.values) if wild.any() else cells.values
        elif dataset.states[node] == 2:
            levels = np.append(dataset.levels[node, :2], np.nan).astype(np.float32)
            numbers[node] = levels.take(dataset.codes[node], mode="clip")
    return numbers


def _near_relations(numbers: dict[int, np.ndarray]) -> list[Relation]:
    """One for each column that earlier ones nearly span in the first rows. It comes last, at -1."""
    nodes = list(numbers)
    sample = np.array([values[: _SAMPLED_ROWS + len(nodes)] for values in numbers.values()], float)
    sample = sample[:, ~np.isnan(sample).any(axis=0)]
    if sample.shape[1] < len(nodes) + FEW_VALUES:
        return []
    sample -= sample.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(sample, axis=1)
    sample /= np.where(norms > 0, norms, 1)[:, None]
    identity = np.eye(len(nodes))
    correlation = sample @ sample.T + 1e-13 * identity
    factor, failed = lapack.dpotrf(correlation + 1e-11 * identity, lower=True)
    if failed:
        return []
    residual_spreads = factor.diagonal()
    spanned = residual_spreads**2 < _MAX_UNEXPLAINED

    def regress(total: int, parts: np.ndarray) -> np.ndarray:
        return np.linalg.solve(correlation[np.ix_(parts, parts)], correlation[parts, total])

    relations = []
    for total in (spanned & (norms > 0)).nonzero()[0]:
        basis = (~spanned[:total]).nonzero()[0]
        # A column whose weight is below the rounding is no part.
        parts = basis[abs(regress(total, basis)) > max(residual_spreads[total] / 2, 1e-4)]
        members = np.append(parts, total)
        slopes = np.append(regress(total, parts), -1) / norms[members] * norms[total]
        relations.append(dict(zip([nodes[m] for m in members], slopes.tolist(), strict=True)))
    return relations


def _is_exact(relation: Relation, numbers: dict[int, np.ndarray]) -> bool:
    """Whether, in all the rows, the sum varies no more than the rounding of its terms explains."""
    residuals = sum(slope * numbers[node].astype(float) for node, slope in relation.items())
    rounding = sum(slope**2 * _rounding_variance(numbers[node]) for node, slope in relation.items())
    total = numbers[list(relation)[-1]]
    return bool(np.nanvar(residuals) < 1.5 * rounding + 1e-8 * np.nanvar(total))


def _rounding_variance(values: np.ndarray) -> float:
    """Rounding to a step adds a twelfth of its square. A few values are not rounded at all."""
    steps = np.diff(np.unique(values[np.isfinite(values)]))
    return float(steps.min() ** 2 / 12) if len(steps) > FEW_VALUES else 0.0
