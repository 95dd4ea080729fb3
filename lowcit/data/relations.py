"""Exact linear relations among columns, such as a total and its parts."""

import numpy as np
from scipy.linalg import lapack

from lowcit.data.columns import FEW_VALUES
from lowcit.data.dataset import Dataset

_SAMPLED_ROWS = 5_000
_MAX_UNEXPLAINED = 1e-3


def _as_numbers(dataset: Dataset) -> dict[int, np.ndarray]:
    """The columns that could be terms of a sum, NaN where missing or wild."""
    numbers = {}
    for node in dataset.active.nonzero()[0].tolist():
        if own := dataset.measurements.get(node):
            wild = (own.values < own.tame[0]) | (own.values > own.tame[1])
            numbers[node] = np.where(wild, np.nan, own.values) if wild.any() else own.values
        elif dataset.states[node] == 2:
            places = np.append(dataset.levels[node, :2], np.nan).astype(np.float32)
            numbers[node] = places.take(dataset.codes[node], mode="clip")
    return numbers


def find_linear_relations(dataset: Dataset) -> list[dict[int, float]]:
    """The linear relations that are exact but for rounding, each as a coefficient for its members.

    A column that is often missing or wild takes no part.
    """
    numbers = _as_numbers(dataset)
    usable = {n: own for n, own in numbers.items() if 2 * np.isnan(own[:_SAMPLED_ROWS]).mean() < 1}
    if len(usable) < 3:
        return []
    nodes = list(usable)
    sample = np.array([own[: _SAMPLED_ROWS + len(nodes)] for own in usable.values()], float)
    sample = sample[:, ~np.isnan(sample).any(axis=0)]
    if sample.shape[1] < len(nodes) + FEW_VALUES:
        return []
    sample -= sample.mean(axis=1, keepdims=True)
    scale = np.linalg.norm(sample, axis=1)
    sample /= np.where(scale > 0, scale, 1)[:, None]
    correlation = sample @ sample.T + 1e-13 * np.eye(len(nodes))
    factor, failed = lapack.dpotrf(correlation + 1e-11 * np.eye(len(nodes)), lower=True)
    spanned, relations = factor.diagonal() ** 2 < _MAX_UNEXPLAINED, []
    for last in (spanned & (scale > 0)).nonzero()[0] if not failed else ():
        basis = (~spanned[:last]).nonzero()[0]
        weights = np.linalg.solve(correlation[np.ix_(basis, basis)], correlation[basis, last])
        terms = np.append(basis[abs(weights) > max(factor[last, last] / 2, 1e-4)], last)
        weights = np.linalg.solve(
            correlation[np.ix_(terms[:-1], terms[:-1])], correlation[terms[:-1], last]
        )
        slopes = np.append(weights, -1) / scale[terms] * scale[last]
        relation = {nodes[at]: float(slope) for at, slope in zip(terms, slopes, strict=True)}
        total = sum(slope * usable[node].astype(float) for node, slope in relation.items())
        # Rounding to a step adds a twelfth of its square. A few values are not rounded at all.
        steps = (
            np.diff(np.unique(own[np.isfinite(own)])) for own in map(usable.__getitem__, relation)
        )
        rounding = slopes**2 @ [own.min() ** 2 / 12 * (len(own) > FEW_VALUES) for own in steps]
        if len(relation) > 2 and np.nanvar(total) < 1.5 * rounding + 1e-8 * np.nanvar(
            usable[nodes[last]]
        ):
            relations.append(relation)
    return relations
