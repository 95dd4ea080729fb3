"""What a regression on some columns leaves of others.

Its terms are the means of strata, each column's curves, and products of two columns' curves. More
rows get more terms, so that what the regression misses stays too small for them to show.
"""

import itertools
import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from lowcit.data._layout import MISSING
from lowcit.families.features import Features

ROWS_AT_ONCE = 8_192
_ROWS_PER_TERM = 12
_SHAPES = 7
_CELLS_PER_ROOT, _MIN_GRID_ROWS = 4, 10_000
"""What b bins leave of a step fakes about cases / b**2 nats."""
_EVEN_LEVERAGE = 100
"""With so many rows for each term, leverage is too small to be worth a product for each row."""
_RANK_BINS, _MAX_DEGREE = 1_024, 80
_MAX_KEPT_CELLS = 2**24
_SPANNED: dict[type[np.floating], float] = {np.float32: 1e-5, np.float64: 1e-10}
"""The share of a term that rounding may leave of it, if the others determine it."""
_NEARLY_SPANNED = 1e-3

Rows = np.ndarray | slice
Precision = type[np.floating]


class _Plan(NamedTuple):
    strata: np.ndarray
    columns: list[int]
    rich: bool
    """Whether the rows suffice for more curves than a column's own features."""
    products: list[tuple[int, int, int, int]]
    """Two columns and the shape of each. A category's shape is all its features."""


def usable_rows(families: Features, nodes: list[int], stop: int | None = None) -> Rows:
    """The first rows that are complete for these columns, and in which the last was not set."""
    counts = families.dataset.counts
    lacking = [node for node in nodes if counts.incomplete[node]]
    lacking += [row_filter] if (row_filter := counts.filter_of[nodes[-1]]) >= 0 else []
    if not lacking:
        return slice(stop)
    return (counts.codes[lacking, :stop] != MISSING).all(axis=0).nonzero()[0]


class Regression:
    """Of any targets on the given columns. Its `rows` are those that it got, in another order.

    It works in single precision, which is twice as fast, unless measurements are nearly collinear.
    """

    def __init__(self, families: Features, given: list[int], rows: Rows, cases: float) -> None:
        self.families, self._plan = families, _plan(families, given, rows, cases)
        self._given, self._cases, strata = given, cases, self._plan.strata
        self._sizes = np.bincount(strata)
        self._starts, self.terms = self._sizes.cumsum() - self._sizes, len(self._sizes)
        if self.terms > 1:  # each stratum becomes a run of rows
            order = strata.astype(np.min_scalar_type(self.terms)).argsort(kind="stable")
            rows = order if isinstance(rows, slice) else rows[order]
        self.rows, self.mass = rows, families.dataset.design.mass[rows]
        self._totals = np.add.reduceat(self.mass, self._starts)
        self._spans = [
            slice(at, min(at + ROWS_AT_ONCE, len(strata)))
            for at in range(0, len(strata), ROWS_AT_ONCE)
        ]
        self._basis = np.empty((0, 0))
        """[direction, term]: the combinations that are orthonormal within the strata."""
        if self._plan.columns:
            self._fit(np.float64 if families.dataset.linear else np.float32)
        self.terms += len(self._basis)

    @property
    def may_miss(self) -> bool:
        """Whether several columns are given, and not just as strata."""
        return len(self._given) > 1 and len(self._basis) > 0

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        """Of standardised targets, which are [target, row]."""
        left = self._subtract_fit(targets)
        if (np.vecdot(left * self.mass, left) < _NEARLY_SPANNED).any():
            return self._subtract_fit(left)  # since rounding may be much of what is left
        return left

    def along_fits(
        self, targets: np.ndarray, left: np.ndarray, leads: np.ndarray, nodes: Sequence[int]
    ) -> np.ndarray:
        """What is `left` of the targets, once each one's curve along the leads' fit is a term too.

        No few products can follow a curve of a sum. The sum is found best by a fit of lines alone,
        and any other function of the given columns by the whole fit, so both are used. The targets
        are the features of these `nodes`.
        """
        mass, weighted = self.mass, targets * self.mass
        scales = (self._fit_lines(nodes, raw) for raw in (False, True))
        by_lines = max(scales, key=lambda fits: (fits**2 @ mass).sum())
        degree, curves = min(round(2 * self._cases ** (1 / 3)), _MAX_DEGREE), []
        for fits in (by_lines, targets[leads] - left[leads]):
            shared = np.linalg.eigh((fits * mass) @ fits.T)[1][:, -1] @ fits
            curves.append(_smoothed(weighted, shared, mass, degree, self._dtype))
        further = self._subtract_fit(np.concatenate(curves))
        weighted = further * mass.astype(self._dtype)
        basis = _whitening(weighted @ further.T, _SPANNED[self._dtype] / 10)
        directions = left.astype(self._dtype) @ weighted.T @ basis.T
        # A target that gains no more than by chance stays as it is, and loses no power.
        spent = 2 * degree
        chance = (spent + 2 * math.sqrt(spent)) / max(self._cases - self.terms, 1)
        missed = (directions**2).sum(axis=1) > chance * np.vecdot(left * mass, left)
        self.terms += spent * missed[leads].any()
        return left - (missed[:, None] * directions @ basis).astype(self._dtype) @ further

    def _fit_lines(self, nodes: Sequence[int], raw: bool) -> np.ndarray:
        """The nodes' leading features, fitted on the given columns'; if `raw`, their own values."""
        dataset = self.families.dataset
        measured = dataset.measurements if raw and not dataset.design.dependent else {}

        def lead(node: int) -> np.ndarray:
            if node in measured:
                return measured[node].values[self.rows][None]
            return self.families.lead(node, self.rows)

        ends, lines = (
            standardised(np.concatenate(list(map(lead, own)), dtype=float), self.mass)
            for own in (nodes, self._given)
        )
        basis = _whitening((lines * self.mass) @ lines.T, _SPANNED[np.float64])
        return (ends * self.mass) @ lines.T @ basis.T @ basis @ lines

    def leverage(self) -> np.ndarray:
        """Of a unit of weight in each row."""
        learned = self.terms - len(self._sizes) - len(self._basis)
        leverage = (1 / self._totals + learned / self._totals.sum()).repeat(self._sizes)
        if len(leverage) >= _EVEN_LEVERAGE * len(self._basis):
            return leverage + len(self._basis) / self._totals.sum()
        basis, centres = (m.astype(self._dtype) for m in (self._basis, self._basis @ self._means))
        for span in self._spans:
            strata, starts = self._runs(span)
            directions = basis @ self._terms(span)
            sizes = np.diff(starts, append=directions.shape[1])
            directions -= centres[:, strata].repeat(sizes, axis=1)
            leverage[span] += np.einsum("ij,ij->j", directions, directions)
        return leverage

    def _subtract_fit(self, targets: np.ndarray) -> np.ndarray:
        weighted = targets * self.mass.astype(targets.dtype, copy=False)
        sums = np.add.reduceat(weighted, self._starts, axis=1)
        means: np.ndarray = sums / self._totals
        if not len(self._basis):
            return targets - means.repeat(self._sizes, axis=1)
        weighted = weighted.astype(self._dtype, copy=False)
        across = sum(self._terms(span) @ weighted[:, span].T for span in self._spans)
        slopes = (self._basis @ (across - self._means @ sums.T)).T @ self._basis
        means = np.asarray(means - slopes @ self._means, self._dtype)
        fits = means.repeat(self._sizes, axis=1)
        for span in self._spans:
            fits[:, span] += slopes.astype(self._dtype) @ self._terms(span)
        return targets - fits

    def _fit(self, dtype: Precision) -> None:
        self._dtype, self._kept = dtype, dict[int, np.ndarray]()
        size = len(terms := self._terms(self._spans[0]))
        gram, sums = np.zeros((size, size)), np.zeros((size, len(self._sizes)))
        for span in self._spans:
            terms, roots = self._terms(span), np.sqrt(self.mass[span]).astype(dtype)
            scaled = terms if (even := (roots == 1).all()) else terms * roots
            gram += scaled @ scaled.T
            strata, starts = self._runs(span)
            sums[:, strata] += np.add.reduceat(terms if even else scaled * roots, starts, axis=1)
        self._means, scale = sums / self._totals, 1 / np.sqrt(gram.diagonal() + 1e-20)
        lines = sum(node in self.families.measurements for node in self._plan.columns)
        if dtype is np.float32 and lines > 1:
            totals = sums[:lines].sum(axis=1)
            among = gram[:lines, :lines] - totals * totals[:, None] / self._totals.sum()
            if len(_whitening(among * scale[:lines] * scale[:lines, None], 1e-4)) < lines:
                return self._fit(np.float64)
        gram = (gram - self._means @ sums.T) * scale * scale[:, None]
        self._basis = _whitening(gram, _SPANNED[dtype]) * scale

    def _runs(self, span: slice) -> tuple[slice, np.ndarray]:
        """The strata that have rows in a span, and where in it each starts."""
        first, stop = self._starts.searchsorted([span.start + 1, span.stop])
        return slice(first - 1, stop), np.maximum(self._starts[first - 1 : stop] - span.start, 0)

    def _terms(self, span: slice) -> np.ndarray:
        if (terms := self._kept.get(span.start)) is None:
            rows = span if isinstance(self.rows, slice) else self.rows[span]
            terms = _terms(self.families, self._plan, rows, self._dtype)
            if len(terms) * span.stop <= _MAX_KEPT_CELLS:
                self._kept[span.start] = terms
        return terms


def standardised(block: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """In place: centred, and with weighted squares that sum to one."""
    block -= (block @ mass / mass.sum())[:, None]
    block /= np.sqrt(np.maximum(block**2 @ mass, 1e-20))[:, None]
    return block


def orthonormal(block: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """In order, and without the standardised features that a fit or the earlier ones determine."""
    gram = (block * mass) @ block.T
    gram.flat[:: len(gram) + 1] += 1e-12
    factor = lapack.dpotrf(gram, lower=True)[0]
    return lapack.dtrtri(factor, lower=True)[0][factor.diagonal() > 1e-4] @ block


def _whitening(gram: np.ndarray, spanned: float) -> np.ndarray:
    """[direction, term]: orthonormal sums of terms, but none of those that the others determine."""
    if gram.diagonal().max() <= spanned:  # LAPACK takes any first pivot
        return np.zeros((0, len(gram)))
    factor, pivots, rank, _ = lapack.dpstrf(gram, spanned, lower=True)
    inverse = lapack.dtrtrs(factor[:rank, :rank], np.eye(rank), lower=True)[0]
    basis = np.zeros((rank, len(gram)))
    basis[:, pivots[:rank] - 1] = inverse
    return basis


def _smoothed(
    weighted: np.ndarray, along: np.ndarray, mass: np.ndarray, degree: int, dtype: Precision
) -> np.ndarray:
    """Each target's polynomial in the rank of another number. The targets come times the mass."""
    order, bins = along.argsort(), np.empty(len(mass), np.intp)
    below = (ordered := mass[order]).cumsum()
    bins[order] = (below - ordered / 2) * ((_RANK_BINS - 1e-6) / below[-1])
    polynomials = _polynomials()[: degree + 1]
    gram = (polynomials * np.bincount(bins, mass, _RANK_BINS)) @ polynomials.T
    gram.flat[:: len(gram) + 1] += 1e-9 * below[-1]
    sums = np.array([np.bincount(bins, target, _RANK_BINS) for target in weighted])
    curves = lapack.dposv(gram, polynomials @ sums.T)[1].T @ polynomials
    return curves.astype(dtype).take(bins, axis=1, mode="clip")


@cache
def _polynomials() -> np.ndarray:
    """[degree, bin of the rank]"""
    return np.polynomial.legendre.legvander(np.linspace(-1, 1, _RANK_BINS), _MAX_DEGREE).T.copy()


def _plan(families: Features, given: list[int], rows: Rows, cases: float) -> _Plan:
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
        cells = min(_CELLS_PER_ROOT * math.sqrt(cases), cases / _ROWS_PER_TERM / size, MISSING - 1)
        count = max(int(cells ** (1 / len(gridded))), 1)
        for node in gridded:
            strata = strata * count + measured[node].on(rows).bins(count)
        strata, seen = pd.factorize(strata)
        size = len(seen)
    room = min((cases - size) / _ROWS_PER_TERM, 60 + math.sqrt(cases) / 2)
    room -= families.widths[columns].sum()
    pairs = list(itertools.combinations(ordered, 2))
    pairs += [(other, node) for other in given if other not in measured for node in ordered]
    products, rich, shapes = [], False, {node: _count_shapes(families, node) for node in given}
    for level in range(max(round(math.log(cases) / 2) - 1, 2)):
        for (a, b), shape in itertools.product(pairs, range(level + 1)):
            if room < 1:
                break
            cost = 1 if a in measured else families.widths[a]
            if shape < shapes[a] and level - shape < shapes[b] and cost <= room:
                products.append((a, b, shape, level - shape))
                room -= cost
        if not level and (rich := room >= 4 * len(ordered)):
            room -= 4 * len(ordered)
    return _Plan(strata, columns, rich, products)


def _gridded(families: Features, ordered: list[int], cases: float) -> list[int]:
    """The measurements whose fine bins are strata too, for what no smooth curve can follow."""
    stepped = [node for node in ordered if node in families.curves]
    if stepped or cases < _MIN_GRID_ROWS or not 2 <= len(ordered) <= 3:
        return stepped
    return ordered


def _count_shapes(families: Features, node: int) -> int:
    cells = families.measurements.get(node)
    return min(cells.distinct - 1, _SHAPES) if cells and cells.curved else 1


def _terms(families: Features, plan: _Plan, rows: Rows, dtype: Precision) -> np.ndarray:
    """[term, row]. The measurements' first features come first."""
    involved = {*plan.columns, *(node for product in plan.products for node in product[:2])}
    shapes, lines, blocks = {}, [], []
    for node in sorted(involved):
        features, count = families.features(node, rows, dtype), _count_shapes(families, node)
        if count > 3:
            lead, square, cube = features[0], *features[-2:]
            ranks = families.measurements[node].ranks[rows]
            further = [ranks, square * square, square * cube, lead * lead][: count - 3]
            shapes[node] = [lead, square, ranks, cube, *further[1:]]
            if plan.rich:
                blocks.append(np.array(further))
        else:
            shapes[node] = list(features)
        if node in plan.columns:
            lines.append(features[: node in families.measurements])
            blocks.append(features[node in families.measurements :])
    factors = [
        (first, shapes[b][shape_b])
        for a, b, shape_a, shape_b in plan.products
        for first in (shapes[a][shape_a : shape_a + 1] if a in families.measurements else shapes[a])
    ]
    plain = sum(map(len, lines + blocks))
    terms = np.empty((plain + len(factors), features.shape[1]), dtype)
    np.concatenate(lines + blocks, out=terms[:plain])
    for term, (first, second) in zip(terms[plain:], factors, strict=True):
        np.multiply(first, second, out=term)
    return terms
