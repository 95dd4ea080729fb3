"""Tests that go back to the rows, and use those that are complete for the query.

A *block* is the features of one column, or their residuals, as [feature, row]. Its *leads* are the
features that carry the column's plain value: the first of a measurement, and all of a category.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, entr, gammaincc

from lowcit.data import Dataset
from lowcit.families import Features
from lowcit.families.residuals import (
    ROWS_AT_ONCE,
    StratifiedRegression,
    orthonormal,
    standardised,
    usable_rows,
)
from lowcit.independence._kernels import CLEAR_SLOPE
from lowcit.support.least_squares import solve_gram, solve_rows
from lowcit.support.switches import Switch

MISSED_CURVES = Switch(
    "missed curves",
    "Two columns that closely follow the given ones are also regressed on curves of their fits.",
)

_MAX_EXACT_PRODUCTS = 64
"""Up to so many pairs of features, the covariance of their products is estimated whole. Its cost
grows as their square."""
_BEYOND_DOUBT = 6
"""A z-score that exceeds what missed curves could make by this much shows a true dependence."""
_MAX_LEVERAGE = 0.9
"""A row's leverage counts as at most this, or one that is fitted exactly would swamp the others."""
_CURVATURE_LEVEL = 1e-3
"""A curve is searched for a turn only if it departs from a line with this p-value."""
_MAX_FALL = 0.15
"""A curve that falls by less than this share of its rise counts as rising."""
_SIGN_BINS = 10
"""Tenths of a measurement show any turn that a cubic shows over its middle nine tenths."""
_MAX_OVERSHOOT = 0.3
"""The same share where one end has two values. It can follow only a step, which a cubic
overshoots."""


class RowOutcome(NamedTuple):
    """The fields of an `Outcome`, but for the verdict. The defaults say that nothing was found."""

    p_value: float = 1.0
    strength: float = 0.0
    rows: float = 0.0
    degenerate: bool = False
    sign: float = 0.0


def fisher_z(features: Features, query: list[int]) -> RowOutcome:
    """The test of the partial correlation of x and y."""
    rows = usable_rows(features, query)
    mass = features.dataset.design.mass[rows]
    cases = mass.sum()
    given = len(query) - 2
    spare = cases - given - 3
    if spare <= 0:
        return RowOutcome(rows=cases)
    values = np.vstack([features.basis(node, rows) for node in query])
    values -= (values @ mass / cases)[:, None]
    gram = (values * mass) @ values.T
    slopes = solve_gram(gram[:-2, :-2], gram[:-2, -2:])
    residual = gram[-2:, -2:] - gram[-2:, :-2] @ slopes
    if (residual.diagonal() <= 1e-8 * gram.diagonal()[-2:] + 1e-20).any():
        return RowOutcome(rows=cases, degenerate=True)
    correlation = residual[0, 1] / math.sqrt(residual[0, 0] * residual[1, 1])
    correlation = float(np.clip(correlation, 1e-16 - 1, 1 - 1e-16))
    return RowOutcome(
        p_value=math.erfc(math.atanh(abs(correlation)) * math.sqrt(spare / 2)),
        strength=max(-0.5 * math.log1p(-(correlation**2)) - 0.5 / spare, 0),
        rows=cases,
        sign=np.sign(correlation),
    )


def covariance_test(
    features: Features, query: Sequence[int], first_rows: int | None, moderators: Sequence[int]
) -> RowOutcome:
    """Whether the features of x and of y still covary once both are regressed on the given ones.

    It is the generalised covariance measure of Shah and Peters (2020) for blocks of features. The
    regression has curves and interactions, and the statistic's law is estimated from the rows'
    own products, so it holds under unequal variances and survey weights.
    """
    dataset = features.dataset
    *given, x, y = query
    rows = usable_rows(features, list(query), first_rows)
    mass = dataset.design.mass[rows]
    cases = float(mass.sum() ** 2 / dataset.design.squares[rows].sum()) if len(mass) else 0.0
    if cases < 4:  # as for Fisher's z, three rows leave nothing to spare
        return RowOutcome(rows=cases)
    fit = StratifiedRegression(features, given, rows, cases)
    block_x, block_y = _residual_blocks(features, fit, x, y, cases)
    if not len(block_x) or not len(block_y):
        return RowOutcome(rows=cases, degenerate=True)
    residuals = _ResidualPair(x, y, block_x, block_y, cross=(block_x * fit.mass) @ block_y.T)
    # Each form of dependence has more power alone than among the others, so they share the level.
    p_values = _test_each_form(features, fit, residuals, moderators)
    spare = max(cases - fit.terms, 1)
    is_ordered = dataset.has_order(x) and dataset.has_order(y)
    return RowOutcome(
        p_value=min(1.0, len(p_values) * min(p_values)),
        strength=_information(dataset, residuals, spare),
        rows=cases,
        sign=_sign(features, residuals, fit.rows, spare) if is_ordered else 0,
    )


class _ResidualPair(NamedTuple):
    """The two tested columns, with the orthonormal blocks that the regression leaves of them."""

    x: int
    y: int
    block_x: np.ndarray
    block_y: np.ndarray
    cross: np.ndarray
    """[feature of x, feature of y]: their correlations."""


def _leads(dataset: Dataset, node: int, block: np.ndarray) -> np.ndarray:
    return block[:1] if node in dataset.measurements else block


def _residual_blocks(
    features: Features, fit: StratifiedRegression, x: int, y: int, cases: float
) -> tuple[np.ndarray, np.ndarray]:
    """What the regression leaves of the features of x and of y, each made orthonormal.

    Columns that follow one function of the given ones share what is missed of its curves. Those
    are fitted too, unless the leads covary far more than that could make them.
    """
    basis_x = features.basis(x, fit.rows)
    basis_y = features.basis(y, fit.rows)
    targets = standardised(np.concatenate([basis_x, basis_y]), fit.mass)
    residuals = fit.residuals(targets)
    split = len(basis_x)
    if fit.may_miss:
        leads_x = np.arange(split)
        leads_y = np.arange(split, len(targets))
        if x in features.measurements:
            leads_x = leads_x[:1]
        if y in features.measurements:
            leads_y = leads_y[:1]
        gram = (residuals * fit.mass) @ residuals.T
        noise = np.maximum(gram.diagonal(), 1e-12)
        z = abs(gram) * np.sqrt(cases / noise / noise[:, None])
        # A curve of the fit holds about the square of the share that the fit itself explains.
        missed = (1 - noise) / np.sqrt(noise)
        z_if_missed = math.sqrt(cases) * missed[leads_x].max() * missed[leads_y].max()
        looks_dependent = z[:split, split:].max() > 2
        is_in_doubt = z_if_missed > 1 and z[leads_x][:, leads_y].max() < z_if_missed + _BEYOND_DOUBT
        if looks_dependent and is_in_doubt and MISSED_CURVES.is_on():
            residuals = fit.along_fits(targets, residuals, np.append(leads_x, leads_y), (x, y))
    return orthonormal(residuals[:split], fit.mass), orthonormal(residuals[split:], fit.mass)


def _test_each_form(
    features: Features,
    fit: StratifiedRegression,
    residuals: _ResidualPair,
    moderators: Sequence[int],
) -> list[float]:
    """A p-value for the whole blocks, the leads alone, each column of groups and each moderator."""
    dataset = features.dataset
    x, y, block_x, block_y, cross = residuals
    rows = fit.rows
    mass = fit.mass
    squares = dataset.design.squares[rows]
    leverage = fit.leverage() * squares / mass
    variances = squares / (1 - np.minimum(leverage, _MAX_LEVERAGE))
    p_values = [_test_blocks(block_x, block_y, cross, variances)]

    leads_x = _leads(dataset, x, block_x)
    leads_y = _leads(dataset, y, block_y)
    of_leads = cross[: len(leads_x), : len(leads_y)]
    if of_leads.size < cross.size:
        p_values.append(_test_blocks(leads_x, leads_y, of_leads, variances))

    for node, other_leads in ((x, leads_y), (y, leads_x)):
        if node in features.curves:
            groups = features.curves[node].groups[rows].astype(np.intp)
            counts = dataset.design.counts[rows]
            p_values.append(_test_groups(groups, other_leads, mass, variances, counts))

    for moderator in moderators:
        centred = features.basis(moderator, rows)[: features.moments.leads[moderator]]
        centred -= (centred @ mass / mass.sum())[:, None]
        products = orthonormal((centred[:, None] * leads_x).reshape(-1, len(mass)), mass)
        if not len(products):  # The moderator never varies where both columns are filled.
            continue
        p_values.append(_test_blocks(products, leads_y, (products * mass) @ leads_y.T, variances))
    return p_values


def _squared_lengths(block: np.ndarray) -> np.ndarray:
    """For each row of the table, the sum of its squared features."""
    return np.einsum("ij,ij->j", block, block)


def _test_blocks(a: np.ndarray, b: np.ndarray, cross: np.ndarray, variances: np.ndarray) -> float:
    """The p-value of two blocks' squared covariances, less each case's pairing with itself.

    That leaves a sum over pairs of cases with mean zero, whose variance and third moment follow
    from the covariance of the products of a's and b's features.
    """
    lengths_a = _squared_lengths(a)
    lengths_b = _squared_lengths(b)
    with_itself = (variances * lengths_a * lengths_b).sum()
    statistic = (cross**2).sum() - with_itself
    if cross.size <= _MAX_EXACT_PRODUCTS:
        covariance = np.zeros((cross.size, cross.size))
        for start in range(0, len(variances), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            scaled_b = b[:, part] * np.sqrt(variances[part])
            products = (a[:, None, part] * scaled_b).reshape(cross.size, -1)
            covariance += products @ products.T
        spectrum = np.linalg.eigvalsh(covariance)
    else:  # the covariance is taken for the Kronecker product of one matrix for each block
        spectrum_a = np.linalg.eigvalsh((a * (variances * lengths_b)) @ a.T)
        spectrum_b = np.linalg.eigvalsh((b * (variances * lengths_a)) @ b.T)
        spectrum = np.outer(spectrum_a, spectrum_b).ravel() / with_itself
    return _tail_by_moments(statistic, 2 * (spectrum**2).sum(), 8 * (spectrum**3).sum())


def _test_groups(
    groups: np.ndarray,
    block: np.ndarray,
    mass: np.ndarray,
    variances: np.ndarray,
    counts: np.ndarray,
) -> float:
    """As `_test_blocks`, with an indicator for each of hundreds of groups in place of one block."""
    group_mass = np.maximum(np.bincount(groups, mass), 1e-300)
    with_itself = variances * _squared_lengths(block) / group_mass[groups]
    between = sum(np.bincount(groups, mass * feature) ** 2 @ (1 / group_mass) for feature in block)
    within = np.empty((len(group_mass), len(block), len(block)))
    for i, j in np.ndindex(len(block), len(block)):
        within[:, i, j] = np.bincount(groups, variances * block[i] * block[j]) / group_mass
    spectra = np.linalg.eigvalsh(within)
    squares = (spectra**2).sum()
    variance = 2 * (squares - with_itself**2 @ (1 / counts))
    skew = 8 * (spectra**3).sum() / max(2 * squares, 1e-300) ** 1.5
    return _tail_by_moments(between - with_itself.sum(), variance, skew * max(variance, 0) ** 1.5)


def _tail_by_moments(statistic: float, variance: float, third: float) -> float:
    """The p-value under the gamma law that has mean zero and these moments."""
    if not (variance > 0 and third > 0):
        return 1.0
    shape = 4 * variance**3 / third**2
    return float(gammaincc(shape, max(shape + statistic * math.sqrt(shape / variance), 0)))


def _information(dataset: Dataset, residuals: _ResidualPair, spare: float) -> float:
    """The mutual information that the canonical correlations imply, less its mean by chance."""
    squares = np.linalg.svd(residuals.cross, compute_uv=False) ** 2
    categories = [node for node in (residuals.x, residuals.y) if node not in dataset.measurements]
    if len(categories) < 2:  # an ordered column's further pairs only echo the first
        squares = squares[:1]
    information = -0.5 * np.log1p(-np.minimum(squares, 1 - 1e-12)).sum()
    information -= residuals.cross.size / (2 * spare)
    for node in categories:  # no column can tell more than its own entropy
        shares = np.bincount(dataset.codes[node], dataset.design.mass)[: dataset.states[node]]
        information = min(information, entr(shares / shares.sum()).sum())
    return max(float(information), 0.0)


def _sign(
    features: Features, residuals: _ResidualPair, rows: np.ndarray | slice, spare: float
) -> float:
    """The direction of the slope, unless the mean of either column turns back along the other."""
    dataset = features.dataset
    x, y, block_x, block_y, cross = residuals
    if spare * cross[0, 0] ** 2 < CLEAR_SLOPE**2:
        return 0
    sign = np.sign(cross[0, 0])
    allowed_turn = _MAX_FALL if min(cross.shape) > 1 else _MAX_OVERSHOOT
    for node, block, slopes, other in (
        (x, block_x, cross[:, 0], block_y[0]),
        (y, block_y, cross[0], block_x[0]),
    ):
        if node not in dataset.measurements:
            if not dataset.levels[node, 1]:  # the indicator is of the rarer state, here the lower
                sign = -sign
            continue
        bends = slopes[1:]
        is_curved = len(bends) and chdtrc(len(bends), spare * (bends**2).sum()) < _CURVATURE_LEVEL
        if is_curved:
            rise, fall = _rise_and_fall(features, node, block, slopes, rows)
            turns = min(rise, fall) > allowed_turn * max(rise, fall)
            if turns and _means_turn(features.measurements[node].ranks[rows], other):
                return 0
    return sign


def _means_turn(ranks: np.ndarray, residuals: np.ndarray) -> bool:
    """Whether the residuals' means turn back along a measurement. A cubic overshoots a step."""
    bins = ((ranks + 1) * (_SIGN_BINS / 2)).astype(np.intp).clip(0, _SIGN_BINS - 1)
    sizes = np.bincount(bins)
    steps = np.diff(np.bincount(bins, residuals)[sizes > 0] / sizes[sizes > 0])
    rise = np.maximum(steps, 0).sum()
    fall = np.maximum(-steps, 0).sum()
    return bool(min(rise, fall) > _MAX_FALL * max(rise, fall))


def _rise_and_fall(
    features: Features, node: int, block: np.ndarray, slopes: np.ndarray, rows: np.ndarray | slice
) -> tuple[float, float]:
    """How far a curve rises and falls in all, over the middle nine tenths of a measurement.

    The curve has these `slopes` on the measurement's residual `block`.
    """
    sample = np.arange(0, block.shape[1], 1 + block.shape[1] // ROWS_AT_ONCE)
    basis = features.basis(node, sample if isinstance(rows, slice) else rows[sample])
    block = block[:, sample]
    slopes_on_basis, _ = solve_rows(block @ basis.T, block @ block.T @ slopes)
    curve = (slopes_on_basis @ basis)[basis[0].argsort()]
    steps = np.diff(curve[len(curve) // 20 : -len(curve) // 20])
    return np.maximum(steps, 0).sum(), np.maximum(-steps, 0).sum()
