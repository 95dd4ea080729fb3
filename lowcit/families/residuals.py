"""What a regression on some columns leaves of others.

Its terms are the means of strata, each column's curves, and products of two columns' curves. More
rows get more terms, so that what the regression misses stays too small for them to show.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowcit.data._layout import MISSING
from lowcit.families.families import Families

ROWS_AT_ONCE = 8_192
_ROWS_PER_TERM = 12
_SHAPES = 7
_CELLS_PER_ROOT, _MIN_GRID_ROWS = 4, 10_000
"""What b bins leave of a step fakes about cases / b**2 nats."""
_EVEN_LEVERAGE = 200
"""With so many rows for each term, leverage is too small to be worth a product for each row."""

Rows = np.ndarray | slice


class Residuals(NamedTuple):
    values: np.ndarray
    """[target, row], in units of each target's spread before the regression."""
    leverage: np.ndarray
    """Of each of a row's cases."""
    terms: int


class _Plan(NamedTuple):
    strata: np.ndarray
    columns: list[int]
    rich: bool
    """Whether the rows suffice for more curves than a column's own features."""
    products: list[tuple[int, int, int, int]]
    """Two columns and the shape of each. A category's shape is all its features."""


def usable_rows(families: Families, nodes: list[int], stop: int | None = None) -> Rows:
    """The first rows that are complete for these columns, and in which the last was not set."""
    counts = families.dataset.counts
    lacking = [node for node in nodes if counts.incomplete[node]]
    lacking += [row_filter] if (row_filter := counts.filter_of[nodes[-1]]) >= 0 else []
    if not lacking:
        return slice(stop)
    return (counts.codes[lacking, :stop] != MISSING).all(axis=0).nonzero()[0]


def regress(families: Families, targets: np.ndarray, given: list[int], rows: Rows) -> Residuals:
    """Regress the targets, which are [target, one of `rows`], on the given columns."""
    design = families.dataset.design
    mass, squares = design.mass[rows], design.squares[rows]
    plan = _plan(families, given, rows, mass.sum() ** 2 / squares.sum())
    strata, totals = plan.strata, np.bincount(plan.strata, mass)
    targets = targets - (targets @ mass / mass.sum())[:, None]
    targets /= np.sqrt(np.maximum(targets**2 @ mass, 1e-20))[:, None]
    if len(totals) > 1:
        targets -= np.array([np.bincount(strata, mass * t) / totals for t in targets])[:, strata]
    leverage = 1 / totals[strata]
    if not plan.columns:
        return Residuals(targets, squares / mass * leverage, len(totals))

    spans = [
        slice(at, min(at + ROWS_AT_ONCE, len(mass))) for at in range(0, len(mass), ROWS_AT_ONCE)
    ]

    def terms_at(span: slice) -> np.ndarray:
        return _terms(families, plan, span if isinstance(rows, slice) else rows[span])

    gram = across = sums = np.zeros(())
    for span in spans:
        terms, roots = terms_at(span), np.sqrt(mass[span])
        scaled = terms if (roots == 1).all() else terms * roots
        gram, across = gram + scaled @ scaled.T, across + scaled @ (targets[:, span] * roots).T
        if len(totals) == 1:
            sums = sums + scaled @ roots[:, None]
        else:
            sums = sums + np.array(
                [np.bincount(strata[span], term * mass[span], len(totals)) for term in terms]
            )
    means = sums / totals
    scale = 1 / np.sqrt(np.maximum(np.diagonal(gram), 1e-20))
    variances, axes = np.linalg.eigh((gram - means @ np.transpose(sums)) * scale * scale[:, None])
    kept = variances > 1e-10
    basis = (axes[:, kept] / np.sqrt(variances[kept])).T * scale
    slopes = (basis @ across).T @ basis
    targets += (slopes @ means)[:, strata]
    even = len(spans) > 1 and len(mass) >= _EVEN_LEVERAGE * len(basis)
    for span in spans:
        terms = terms if len(spans) == 1 else terms_at(span)
        targets[:, span] -= slopes @ terms
        if even:
            leverage[span] += len(basis) / totals.sum()
        else:
            directions = basis @ (terms - (means if len(totals) == 1 else means[:, strata[span]]))
            leverage[span] += np.einsum("ij,ij->j", directions, directions)
    return Residuals(targets, squares / mass * leverage, len(totals) + int(kept.sum()))


def _plan(families: Families, given: list[int], rows: Rows, cases: float) -> _Plan:
    """As many interactions as the rows can bear, those of categories first."""
    dataset, measured = families.dataset, families.measurements
    strata, size, columns = np.zeros(len(dataset.design.mass[rows]), np.int64), 1, []
    for node in sorted(given, key=lambda node: (-dataset.states[node], node)):
        curved = node in measured and (dataset.binned[node] or not families.counted[node])
        if curved or (node in families.categories and not families.counted[node]):
            columns.append(node)
            continue
        joint, seen = pd.factorize(strata * dataset.states[node] + dataset.codes[node, rows])
        if size == 1 or len(seen) * _ROWS_PER_TERM <= cases:
            strata, size = joint, len(seen)
        else:
            columns.append(node)
    ordered = [node for node in columns if node in measured]
    if gridded := _gridded(families, ordered, cases):
        cells = min(_CELLS_PER_ROOT * math.sqrt(cases), cases / _ROWS_PER_TERM / size)
        count = max(int(cells ** (1 / len(gridded))), 1)
        for node in gridded:
            strata = strata * count + measured[node].on(rows).bins(count)
        strata, seen = pd.factorize(strata)
        size = len(seen)
    room = min((cases - size) / _ROWS_PER_TERM, 60 + math.sqrt(cases) / 2)
    room -= families.widths[columns].sum()
    pairs = list(itertools.combinations(ordered, 2))
    pairs += [(other, node) for other in given if other not in measured for node in ordered]
    products, rich = [], False
    for level in range(max(round(math.log(cases) / 2) - 1, 2)):
        for (a, b), shape in itertools.product(pairs, range(level + 1)):
            shapes = _count_shapes(families, a), _count_shapes(families, b)
            cost = 1 if a in measured else families.widths[a]
            if shape < shapes[0] and level - shape < shapes[1] and cost <= room:
                products.append((a, b, shape, level - shape))
                room -= cost
        if not level and (rich := room >= 4 * len(ordered)):
            room -= 4 * len(ordered)
    return _Plan(strata, columns, rich, products)


def _gridded(families: Families, ordered: list[int], cases: float) -> list[int]:
    """The measurements whose fine bins are strata too, for what no smooth curve can follow."""
    stepped = [node for node in ordered if node in families.curves]
    if stepped or cases < _MIN_GRID_ROWS or not 2 <= len(ordered) <= 3:
        return stepped
    return ordered


def _count_shapes(families: Families, node: int) -> int:
    cells = families.measurements.get(node)
    return min(cells.distinct - 1, _SHAPES) if cells and cells.curved else 1


def _terms(families: Families, plan: _Plan, rows: Rows) -> np.ndarray:
    involved = {*plan.columns, *(node for product in plan.products for node in product[:2])}
    shapes, blocks = {}, []
    for node in sorted(involved):
        features, count = families.features(node, rows), _count_shapes(families, node)
        if node not in families.measurements:
            shapes[node] = [features]
        elif count > 3:
            lead, square, cube = features[0], *features[-2:]
            ranks = families.measurements[node].ranks[rows]
            further = [ranks, square * square, square * cube, lead * lead][: count - 3]
            shapes[node] = [lead, square, ranks, cube, *further[1:]]
            if plan.rich:
                blocks.append(np.array(further))
        else:
            shapes[node] = list(features)
        if node in plan.columns:
            blocks.append(features)
    factors = [
        (first, shapes[b][shape_b])
        for a, b, shape_a, shape_b in plan.products
        for first in np.atleast_2d(shapes[a][shape_a])
    ]
    plain = sum(map(len, blocks))
    terms = np.empty((plain + len(factors), features.shape[1]))
    np.concatenate(blocks, out=terms[:plain])
    for term, (first, second) in zip(terms[plain:], factors, strict=True):
        np.multiply(first, second, out=term)
    return terms
