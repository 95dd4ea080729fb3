"""What a regression on some columns leaves of others.

Its terms are the means of strata, each column's curves, and products of two columns' curves. More
rows get more terms, so that what the regression misses stays too small for them to show.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.linalg import lapack

from lowcit.data._layout import MISSING
from lowcit.families.features import Features
from lowcit.families.terms import Precision, Rows, make_terms, plan_terms

ROWS_AT_ONCE = 8_192
"""Terms are made for so many rows at a time, which bounds the memory."""
_EVEN_LEVERAGE = 100
"""With so many rows for each term, leverage is too small to be worth a product for each row."""
_RANK_BINS = 1_024
"""A curve along a rank is fitted to so many bins, which is quicker than to the rows."""
_MAX_DEGREE = 80
"""The highest degree of that curve, which leaves it a dozen bins for each term."""
_MAX_KEPT_CELLS = 2**24
"""So many numbers of terms are kept between passes. Further ones are made again."""
_SPANNED: dict[type[np.floating], float] = {np.float32: 1e-5, np.float64: 1e-10}
"""Rounding may leave this share of a term, if the others determine it."""
_NEARLY_SPANNED = 1e-3
"""A target of which less than this share is left is fitted again, to remove the rounding."""


def usable_rows(features: Features, nodes: list[int], stop: int | None = None) -> Rows:
    """The first rows that are complete for these columns, and in which the last was not set."""
    counts = features.dataset.counts
    lacking = [node for node in nodes if counts.incomplete[node]]
    row_filter = counts.filter_of[nodes[-1]]
    if row_filter >= 0:
        lacking.append(row_filter)
    if not lacking:
        return slice(stop)
    return (counts.codes[lacking, :stop] != MISSING).all(axis=0).nonzero()[0]


class StratifiedRegression:
    """Of any targets on the given columns. Its `rows` are those that it got, in another order.

    It works in single precision, which is twice as fast, unless measurements are nearly collinear.
    """

    def __init__(self, features: Features, given: list[int], rows: Rows, cases: float) -> None:
        self._features = features
        self._plan = plan_terms(features, given, rows, cases)
        self._given = given
        self._cases = cases
        strata = self._plan.strata
        self._sizes = np.bincount(strata)
        self._starts = self._sizes.cumsum() - self._sizes
        self.terms = len(self._sizes)
        if self.terms > 1:  # Each stratum becomes a run of rows.
            order = strata.astype(np.min_scalar_type(self.terms)).argsort(kind="stable")
            rows = order if isinstance(rows, slice) else rows[order]
        self.rows = rows
        self.mass = features.dataset.design.mass[rows]
        self._totals = np.add.reduceat(self.mass, self._starts)
        self._spans = [
            slice(start, min(start + ROWS_AT_ONCE, len(strata)))
            for start in range(0, len(strata), ROWS_AT_ONCE)
        ]
        self._basis = np.empty((0, 0))
        """[direction, term]: the combinations that are orthonormal within the strata."""
        if self._plan.columns:
            self._fit(np.float64 if features.dataset.linear else np.float32)
        self.terms += len(self._basis)

    @property
    def may_miss(self) -> bool:
        """Whether several columns are given, and not just as strata."""
        return len(self._given) > 1 and len(self._basis) > 0

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        """Of standardised targets, which are [target, row]."""
        residuals = self._subtract_fit(targets)
        if (np.vecdot(residuals * self.mass, residuals) < _NEARLY_SPANNED).any():
            return self._subtract_fit(residuals)  # Rounding may be much of them.
        return residuals

    def along_fits(
        self, targets: np.ndarray, residuals: np.ndarray, leads: np.ndarray, nodes: Sequence[int]
    ) -> np.ndarray:
        """The targets' `residuals`, once each one's curve along the leads' fit is a term too.

        No few products can follow a curve of a sum. The sum is found best by a fit of lines alone,
        and any other function of the given columns by the whole fit, so both are used. The targets
        are the features of these `nodes`.
        """
        mass = self.mass
        weighted = targets * mass
        scales = (self._fit_lines(nodes, raw) for raw in (False, True))
        by_lines = max(scales, key=lambda fits: (fits**2 @ mass).sum())
        degree = min(round(2 * self._cases ** (1 / 3)), _MAX_DEGREE)
        curves = []
        for fits in (by_lines, targets[leads] - residuals[leads]):
            first_component = np.linalg.eigh((fits * mass) @ fits.T).eigenvectors[:, -1] @ fits
            curves.append(_smoothed(weighted, first_component, mass, degree, self._dtype))
        further = self._subtract_fit(np.concatenate(curves))
        weighted = further * mass.astype(self._dtype)
        basis = _whitening(weighted @ further.T, _SPANNED[self._dtype] / 10)
        directions = residuals.astype(self._dtype) @ weighted.T @ basis.T
        # A target that gains no more than by chance stays as it is, and loses no power.
        spent = 2 * degree
        chance = (spent + 2 * math.sqrt(spent)) / max(self._cases - self.terms, 1)
        missed = (directions**2).sum(axis=1) > chance * np.vecdot(residuals * mass, residuals)
        if missed[leads].any():
            self.terms += spent
        slopes = np.where(missed[:, None], directions, 0) @ basis
        return residuals - slopes.astype(self._dtype) @ further

    def _fit_lines(self, nodes: Sequence[int], raw: bool) -> np.ndarray:
        """The nodes' leading features, fitted on the given columns'; if `raw`, their own values."""
        dataset = self._features.dataset
        measured = dataset.measurements if raw and not dataset.design.dependent else {}

        def lead(node: int) -> np.ndarray:
            if node in measured:
                return measured[node].values[self.rows][None]
            return self._features.lead(node, self.rows)

        def leads(columns: Sequence[int]) -> np.ndarray:
            block = np.concatenate([lead(node) for node in columns], dtype=float)
            return standardised(block, self.mass)

        ends = leads(nodes)
        lines = leads(self._given)
        basis = _whitening((lines * self.mass) @ lines.T, _SPANNED[np.float64])
        return (ends * self.mass) @ lines.T @ basis.T @ basis @ lines

    def leverage(self) -> np.ndarray:
        """Of a unit of weight in each row."""
        learned = self.terms - len(self._sizes) - len(self._basis)
        leverage = (1 / self._totals + learned / self._totals.sum()).repeat(self._sizes)
        if len(leverage) >= _EVEN_LEVERAGE * len(self._basis):
            return leverage + len(self._basis) / self._totals.sum()
        basis = self._basis.astype(self._dtype)
        centres = (self._basis @ self._means).astype(self._dtype)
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
        """Find the terms' means in the strata, and their orthonormal basis."""
        self._dtype = dtype
        self._kept: dict[int, np.ndarray] = {}
        size = len(self._terms(self._spans[0]))
        gram = np.zeros((size, size))
        sums = np.zeros((size, len(self._sizes)))
        for span in self._spans:
            terms = self._terms(span)
            roots = np.sqrt(self.mass[span]).astype(dtype)
            unweighted = (roots == 1).all()
            scaled = terms if unweighted else terms * roots
            weighted = terms if unweighted else scaled * roots
            gram += scaled @ scaled.T
            strata, starts = self._runs(span)
            sums[:, strata] += np.add.reduceat(weighted, starts, axis=1)
        self._means = sums / self._totals
        scale = 1 / np.sqrt(gram.diagonal() + 1e-20)
        lines = sum(node in self._features.measurements for node in self._plan.columns)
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
        terms = self._kept.get(span.start)
        if terms is None:
            rows = span if isinstance(self.rows, slice) else self.rows[span]
            terms = make_terms(self._features, self._plan, rows, self._dtype)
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
    order = along.argsort()
    ordered = mass[order]
    below = ordered.cumsum()
    bins = np.empty(len(mass), np.intp)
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
