"""The terms of the regression in `residuals`: which ones the rows can bear, and their values."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowcit.data._layout import MISSING
from lowcit.data.measurements import CURVES
from lowcit.families.features import Features

_ROWS_PER_TERM = 12
"""Each term or stratum needs so many rows, so that the fit takes little of their noise."""
_FURTHER_SHAPES = 4
"""Beyond its features, a measurement has its rank, two higher polynomials and its square."""
_CELLS_PER_ROOT = 4
"""A grid has so many cells per root of the cases, since b bins of a step fake cases / b**2 nats."""
_MIN_GRID_ROWS = 10_000
"""With fewer rows than this, only measurements with a known step get a grid."""

Rows = np.ndarray | slice
Precision = type[np.floating]


class TermPlan(NamedTuple):
    strata: np.ndarray
    """Each row's stratum, which has a mean of its own."""
    columns: list[int]
    """Those whose features are terms."""
    rich: bool
    """Whether the rows suffice for more curves than a column's own features."""
    products: list[tuple[int, int, int, int]]
    """Two columns and the shape of each. A category's shape is all its features."""


def plan_terms(features: Features, given: list[int], rows: Rows, cases: float) -> TermPlan:
    """As many interactions as the rows can bear, those of categories first."""
    measured = features.measurements
    strata, size, columns = _stratify(features, given, rows, cases)
    ordered = [node for node in columns if node in measured]
    gridded = _gridded(features, ordered, cases)
    if gridded:
        cells = min(_CELLS_PER_ROOT * math.sqrt(cases), cases / _ROWS_PER_TERM / size, MISSING - 1)
        bins = max(int(cells ** (1 / len(gridded))), 1)
        for node in gridded:
            strata = strata * bins + measured[node].on(rows).bins(bins)
        strata, seen = pd.factorize(strata)
        size = len(seen)

    room = min((cases - size) / _ROWS_PER_TERM, 60 + math.sqrt(cases) / 2)
    room -= features.widths[columns].sum()
    categories = [node for node in given if node not in measured]
    pairs = [*itertools.combinations(ordered, 2), *itertools.product(categories, ordered)]
    shapes = {node: _count_shapes(features, node) for node in given}
    products = []
    rich = False
    for order in range(max(round(math.log(cases) / 2) - 1, 2)):
        for (a, b), shape_a in itertools.product(pairs, range(order + 1)):
            if room < 1:
                break
            shape_b = order - shape_a
            cost = 1 if a in measured else features.widths[a]
            if shape_a < shapes[a] and shape_b < shapes[b] and cost <= room:
                products.append((a, b, shape_a, shape_b))
                room -= cost
        # Further curves come after the plain products, and before the products of curves.
        if order == 0 and room >= _FURTHER_SHAPES * len(ordered):
            rich = True
            room -= _FURTHER_SHAPES * len(ordered)
    return TermPlan(strata, columns, rich, products)


def _stratify(
    features: Features, given: list[int], rows: Rows, cases: float
) -> tuple[np.ndarray, int, list[int]]:
    """Each row's joint state of some given columns, the number of those, and the other columns."""
    dataset = features.dataset
    strata = np.zeros(len(dataset.design.mass[rows]), np.int64)
    size = 1
    others = []
    for node in sorted(given, key=lambda node: (-dataset.states[node], node)):
        counted = features.counted[node]
        has_curves = node in features.measurements and (dataset.binned[node] or not counted)
        has_deviations = node in features.categories and not counted
        if has_curves or has_deviations:
            others.append(node)
            continue
        joint, seen = pd.factorize(strata * dataset.states[node] + dataset.codes[node, rows])
        if size == 1 or len(seen) * _ROWS_PER_TERM <= cases:
            strata = joint
            size = len(seen)
        else:
            others.append(node)
    return strata, size, others


def _gridded(features: Features, ordered: list[int], cases: float) -> list[int]:
    """The measurements whose fine bins are strata too, for what no smooth curve can follow."""
    stepped = [node for node in ordered if node in features.curves]
    if stepped or cases < _MIN_GRID_ROWS or not 2 <= len(ordered) <= 3:
        return stepped
    return ordered


def _count_shapes(features: Features, node: int) -> int:
    cells = features.measurements.get(node)
    return min(cells.distinct - 1, CURVES + _FURTHER_SHAPES) if cells and cells.curved else 1


def make_terms(features: Features, plan: TermPlan, rows: Rows, dtype: Precision) -> np.ndarray:
    """[term, row]. The measurements' first features come first."""
    involved = set(plan.columns)
    for a, b, _, _ in plan.products:
        involved.update((a, b))
    shapes = {}
    lines = []
    blocks = []
    for node in sorted(involved):
        block = features.features(node, rows, dtype)
        further_count = _count_shapes(features, node) - CURVES
        if further_count > 0:
            lead = block[0]
            square, cube = block[-2:]
            ranks = features.measurements[node].ranks[rows]
            further = [ranks, square * square, square * cube, lead * lead][:further_count]
            shapes[node] = [lead, square, ranks, cube, *further[1:]]
            if plan.rich:
                blocks.append(np.array(further))
        else:
            shapes[node] = list(block)
        if node in plan.columns:
            line_count = 1 if node in features.measurements else 0
            lines.append(block[:line_count])
            blocks.append(block[line_count:])

    factors = []
    for a, b, shape_a, shape_b in plan.products:
        of_a = shapes[a][shape_a : shape_a + 1] if a in features.measurements else shapes[a]
        factors += [(first, shapes[b][shape_b]) for first in of_a]
    plain = sum(map(len, lines + blocks))
    terms = np.empty((plain + len(factors), block.shape[1]), dtype)
    np.concatenate(lines + blocks, out=terms[:plain])
    for term, (first, second) in zip(terms[plain:], factors, strict=True):
        np.multiply(first, second, out=term)
    return terms
