"""The dimensions that Garcia (2004) gives by formula, with the paper's errors corrected."""

import math
from itertools import permutations
from typing import NamedTuple

from lowcit.latent.model import LatentModel

_MAX_SPLITS = 20_000
"""The most heights of a matrix that are kept, since their number can double with each feature."""

_NETWORKS = {
    "5.1": {(4, 3), (4, 2), (3, 2), (2, 1)},
    "5.2": {(4, 3), (4, 2), (4, 1), (3, 2), (3, 1)},
    "5.3": {(4, 3), (4, 1), (3, 2), (2, 1)},
}
"""The arrows between the nodes X1, X2, X3 and the hidden X4, by section of the paper."""


class ClosedForm(NamedTuple):
    """A dimension, and where in the paper its formula stands."""

    name: str
    dimension: int


def closed_form(model: LatentModel) -> ClosedForm | None:
    """The first formula that applies to the model, if any does."""
    if not model.hidden:
        return ClosedForm("no hidden nodes", model.free_parameters(model.order))
    if model.is_naive_bayes:
        return _naive_bayes(*_classes_and_features(model))
    if len(model.hidden) == 1 and len(model.observed) == 3:
        return _three_observed(model)
    return None


def flattening_bound(model: LatentModel) -> int | None:
    """The bound dp for a latent class model: any split of the features gives a low-rank matrix.

    The squarest matrix gives the least dimension. If the features allow very many shapes, only
    some are tried, which still gives a bound.
    """
    if not model.is_naive_bayes:
        return None
    classes, features = _classes_and_features(model)
    cells = math.prod(features)
    square_height = math.isqrt(cells)
    heights = [1]
    for size in features:
        taller = [height * size for height in heights if height * size <= square_height]
        tallest_first = sorted({*heights, *taller}, reverse=True)
        stride = 1 + len(tallest_first) // _MAX_SPLITS
        heights = tallest_first[::stride]
    return _low_rank_dimension(classes, max(heights), cells // max(heights))


def _low_rank_dimension(rank: int, rows: int, columns: int) -> int:
    """The dimension of the probability tables of this shape and at most this rank."""
    rank = min(rank, rows, columns)
    return rank * (rows + columns - rank) - 1


def _classes_and_features(model: LatentModel) -> tuple[int, list[int]]:
    """The number of classes, and the rising sizes of the features that can vary."""
    features = sorted(size for size in model.shape(model.visible) if size > 1)
    return model.cardinalities[model.hidden[0]], features


def _naive_bayes(classes: int, features: list[int]) -> ClosedForm | None:
    *others, largest = features or [1]
    other_cells = math.prod(others)
    if len(features) <= 2:
        return ClosedForm(
            "Proposition 2.3 (i, ii)", _low_rank_dimension(classes, other_cells, largest)
        )
    per_class = sum(features) - len(features) + 1
    if classes <= features[0]:
        return ClosedForm("Proposition 2.3 (iii)", classes * per_class - 1)
    fewest_classes_for_matrices = other_cells - sum(others) + len(others) + 1
    if fewest_classes_for_matrices <= classes < min(largest, other_cells):
        return ClosedForm("Proposition 3.3", _low_rank_dimension(classes, other_cells, largest))
    if per_class // 2 >= max(largest, classes):
        return ClosedForm("Proposition 3.7", classes * per_class - 1)
    return None


def _three_observed(model: LatentModel) -> ClosedForm | None:
    """The formula of section 5, if some numbering makes the model one of its networks.

    In the formulas, r1 to r3 count the states of X1 to X3, and h the hidden states.
    """
    for observed in permutations(model.visible):
        nodes = (*observed, model.position[model.hidden[0]])
        number = {node: index for index, node in enumerate(nodes, start=1)}
        arrows: set[tuple[int, int]] = set()
        for node in nodes:
            arrows.update((number[parent], number[node]) for parent in model.parents[node])
        r1, r2, r3, h = model.shape(nodes)
        if arrows == _NETWORKS["5.1"]:
            return ClosedForm("section 5.1", r2 * (r1 + r3 - 1) - 1)
        if arrows == _NETWORKS["5.2"]:
            return ClosedForm("section 5.2", r3 * (_low_rank_dimension(h, r1, r2) + 1) - 1)
        if arrows == _NETWORKS["5.3"]:
            m = r2 * (r1 - 1)
            q = min(h - 1, m, r3 - 1)
            return ClosedForm("section 5.3", r2 * r3 - 1 + (q + 1) * (m - q) + q * r3)
    return None
