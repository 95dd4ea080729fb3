"""Tests that go back to the rows, and use those that are complete for the query."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, entr, gammaincc

from lowcit.data import Dataset
from lowcit.families import Features
from lowcit.families.residuals import (
    ROWS_AT_ONCE,
    Regression,
    orthonormal,
    standardised,
    usable_rows,
)

_MAX_EXACT_PRODUCTS = 64
"""The pairs of features up to which the covariance of their products is estimated whole."""
_BEYOND_DOUBT = 6
"""A z-score."""
_MAX_CELLS = 2_000_000
_MAX_FALL, _MAX_OVERSHOOT = 0.15, 0.3
"""A curve that falls by less than this share of its rise counts as rising."""

Finding = tuple[float, float, float, bool, float]
"""The first five fields of an `Outcome`."""


def fisher_z(families: Features, query: list[int]) -> Finding:
    dataset = families.dataset
    *given, x, y = query
    rows = usable_rows(families, query)
    mass = dataset.design.mass[rows]
    if (spare := mass.sum() - len(given) - 3) <= 0:
        return 1.0, 0.0, mass.sum(), False, 0
    values = np.vstack([families.basis(node, rows) for node in (*given, x, y)])
    values -= (values @ mass / mass.sum())[:, None]
    gram = (values * mass) @ values.T
    rest = gram[-2:, -2:] - gram[-2:, :-2] @ np.linalg.lstsq(gram[:-2, :-2], gram[:-2, -2:])[0]
    if (rest.diagonal() <= 1e-8 * gram.diagonal()[-2:] + 1e-20).any():
        return 1.0, 0.0, mass.sum(), True, 0
    r = float(np.clip(rest[0, 1] / math.sqrt(rest[0, 0] * rest[1, 1]), 1e-16 - 1, 1 - 1e-16))
    strength = max(-0.5 * math.log1p(-(r**2)) - 0.5 / spare, 0)
    return (
        math.erfc(math.atanh(abs(r)) * math.sqrt(spare / 2)),
        strength,
        mass.sum(),
        False,
        np.sign(r),
    )


def covariance_test(
    families: Features, query: Sequence[int], first_rows: int | None, moderators: Sequence[int]
) -> Finding:
    """Whether the features of x and of y still covary once both are regressed on the given ones.

    It is the generalised covariance measure of Shah and Peters (2020) for blocks of features. The
    regression has curves and interactions, and the statistic's law is estimated from the rows'
    own products, so it holds under unequal variances and survey weights.
    """
    dataset, (*given, x, y) = families.dataset, query
    rows = usable_rows(families, list(query), first_rows)
    mass, squares = dataset.design.mass[rows], dataset.design.squares[rows]
    cases = float(mass.sum() ** 2 / squares.sum()) if len(mass) else 0.0
    if cases < 4:
        return 1.0, 0.0, cases, False, 0
    fit = Regression(families, given, rows, cases)
    rows, mass, squares = fit.rows, fit.mass, dataset.design.squares[fit.rows]
    a, b = _residual_ends(fit, (x, y), cases)
    if not len(a) or not len(b):
        return 1.0, 0.0, cases, True, 0
    leverage = fit.leverage() * squares / mass
    cross, variances = (a * mass) @ b.T, squares / np.maximum(1 - leverage, 0.1)
    # Each form of dependence has more power alone than among the others, so they share the level.
    p_values = [_tail(a, b, cross, variances)]
    lead_a, lead_b = (
        a[: 1 if x in dataset.measurements else None],
        b[: 1 if y in dataset.measurements else None],
    )
    if len(lead_a) * len(lead_b) < cross.size:
        p_values.append(_tail(lead_a, lead_b, cross[: len(lead_a), : len(lead_b)], variances))
    for node, other in ((x, lead_b), (y, lead_a)):
        if node in families.curves:
            groups = families.curves[node].groups[rows].astype(np.intp)
            p_values.append(
                _between_groups(groups, other, mass, variances, dataset.design.counts[rows])
            )
    for moderator in moderators:
        lead = families.basis(moderator, rows)[: families.moments.leads[moderator]]
        lead -= (lead @ mass / mass.sum())[:, None]
        moderated = orthonormal((lead[:, None] * lead_a).reshape(-1, len(mass)), mass)
        p_values.append(_tail(moderated, lead_b, (moderated * mass) @ lead_b.T, variances))
    p_value, spare = min(1.0, len(p_values) * min(p_values)), max(cases - fit.terms, 1)
    ordered = dataset.has_order(x) and dataset.has_order(y)
    sign = _sign(families, (x, y), (a, b), cross, rows, spare) if ordered else 0
    return p_value, _information(dataset, x, y, cross, spare), cases, False, sign


def weighted_pearson(families: Features, query: list[int]) -> float | None:
    """The p-value of Pearson's test under survey weights; None if the table is too large.

    As in Rao and Scott (1984), the statistic's mean and variance follow from the squared weights in
    each cell. Each case's pairing with itself is left out, as in the calibrated test.
    """
    dataset = families.dataset
    rows, (*given, x, y) = usable_rows(families, query), query
    cells = np.zeros(len(dataset.design.mass[rows]), np.int64)
    for node in given:
        cells = pd.factorize(cells * dataset.states[node] + dataset.codes[node, rows])[0]
    shape = cells.max(initial=0) + 1, dataset.states[x], dataset.states[y]
    if math.prod(shape) > _MAX_CELLS:
        return None
    cells = (cells * shape[1] + dataset.codes[x, rows]) * shape[2] + dataset.codes[y, rows]
    mass, squares = (
        np.bincount(cells, own[rows], math.prod(shape)).reshape(shape)
        for own in (dataset.design.mass, dataset.design.squares)
    )

    def total(table: np.ndarray, *axes: int) -> np.ndarray:
        return table.sum(axis=axes, keepdims=True)

    def ratio(top: np.ndarray | float, bottom: np.ndarray) -> np.ndarray:
        return top / np.where(bottom > 0, bottom, np.inf)

    whole = total(mass, 1, 2)
    share_x, share_y = ratio(total(mass, 2), whole), ratio(total(mass, 1), whole)
    expected, a, b = whole * share_x * share_y, ratio(1, share_x), ratio(1, share_y)
    # The residuals of a stratum sum to zero, which its effective size corrects for.
    freedom = 1 - ratio(total(squares, 1, 2), whole**2)
    alone = ratio((a - 1) * (b - 1), whole * freedom * (freedom > 1e-9))
    statistic = ratio((mass - expected) ** 2, expected).sum() - (squares * alone).sum()
    by_chance = expected * np.where(
        mass > 0, ratio(squares, mass), ratio(total(squares, 1, 2), whole)
    )
    a, b = a * (a - 2), b * (b - 2)
    pairs = total(by_chance, 1, 2) ** 2 + total(a * b * by_chance**2, 1, 2)
    pairs += total(a * total(by_chance, 2) ** 2, 1) + total(b * total(by_chance, 1) ** 2, 2)
    mean, variance = (by_chance * alone * freedom).sum(), 2 * ratio(pairs, whole**2).sum()
    if not variance > 1e-9:
        return 1.0
    return float(gammaincc(mean**2 / variance, max(mean + statistic, 0) * mean / variance))


def _residual_ends(fit: Regression, nodes: tuple[int, int], cases: float) -> list[np.ndarray]:
    """What the regression leaves of each end's features, made orthonormal.

    Ends that follow one function of the given columns share what is missed of its curves. Those
    are fitted too, unless the leads covary far more than that could make them.
    """
    families, mass = fit.families, fit.mass
    blocks = [families.basis(node, fit.rows) for node in nodes]
    ends, split = standardised(np.concatenate(blocks), mass), len(blocks[0])
    left, places = fit.residuals(ends), np.arange(len(ends))
    of_x, of_y = (
        own[: 1 if node in families.measurements else None]
        for node, own in zip(nodes, (places[:split], places[split:]), strict=True)
    )
    if fit.may_miss:
        gram = (left * mass) @ left.T
        noise = np.maximum(gram.diagonal(), 1e-12)
        z = abs(gram) * np.sqrt(cases / noise / noise[:, None])
        # A curve of the fit holds about the square of the share that the fit itself explains.
        missed = (1 - noise) / np.sqrt(noise)
        doubt = math.sqrt(cases) * missed[of_x].max() * missed[of_y].max()
        if (
            doubt > 1
            and z[:split, split:].max() > 2
            and z[of_x][:, of_y].max() < doubt + _BEYOND_DOUBT
        ):
            left = fit.along_fits(ends, left, np.append(of_x, of_y), nodes)
    return [orthonormal(left[:split], mass), orthonormal(left[split:], mass)]


def _tail(a: np.ndarray, b: np.ndarray, cross: np.ndarray, own: np.ndarray) -> float:
    """The p-value of the squared covariances, less each case's pairing with itself.

    That leaves a sum over pairs of cases with mean zero, whose variance and third moment follow
    from the covariance of the products of a's and b's features.
    """
    alone = own * np.einsum("ij,ij->j", a, a) * np.einsum("ij,ij->j", b, b)
    statistic = (cross**2).sum() - alone.sum()
    if cross.size <= _MAX_EXACT_PRODUCTS:
        covariance = np.zeros((cross.size,) * 2)
        for at in range(0, len(own), ROWS_AT_ONCE):
            part = slice(at, at + ROWS_AT_ONCE)
            products = (a[:, None, part] * (b[:, part] * np.sqrt(own[part]))).reshape(
                cross.size, -1
            )
            covariance += products @ products.T
        spectrum = np.linalg.eigvalsh(covariance)
    else:
        margins = ((p * (own * np.einsum("ij,ij->j", q, q))) @ p.T for p, q in ((a, b), (b, a)))
        spectrum = np.outer(*map(np.linalg.eigvalsh, margins)).ravel() / alone.sum()
    return _gamma_tail(statistic, 2 * (spectrum**2).sum(), 8 * (spectrum**3).sum())


def _between_groups(
    groups: np.ndarray,
    residuals: np.ndarray,
    mass: np.ndarray,
    variances: np.ndarray,
    counts: np.ndarray,
) -> float:
    """As `_tail`, with an indicator for each of hundreds of groups in place of one end."""
    totals = np.maximum(np.bincount(groups, mass), 1e-300)
    alone = variances * np.einsum("ij,ij->j", residuals, residuals) / totals[groups]
    statistic = (
        sum(np.bincount(groups, mass * r) ** 2 @ (1 / totals) for r in residuals) - alone.sum()
    )
    within = np.array(
        [[np.bincount(groups, variances * r * s) for r in residuals] for s in residuals]
    )
    spectra = np.linalg.eigvalsh((within / totals).T)
    variance = 2 * ((spectra**2).sum() - alone**2 @ (1 / counts))
    skew = 8 * (spectra**3).sum() / max(2 * (spectra**2).sum(), 1e-300) ** 1.5
    return _gamma_tail(statistic, variance, skew * max(variance, 0) ** 1.5)


def _gamma_tail(statistic: float, variance: float, third: float) -> float:
    """For a statistic of mean zero with these moments."""
    if not (variance > 0 and third > 0):
        return 1.0
    shape = 4 * variance**3 / third**2
    return float(gammaincc(shape, max(shape + statistic * math.sqrt(shape / variance), 0)))


def _information(dataset: Dataset, x: int, y: int, cross: np.ndarray, spare: float) -> float:
    """The mutual information that the canonical correlations imply, less its mean by chance."""
    squares = np.linalg.svd(cross, compute_uv=False) ** 2
    categories = [node for node in (x, y) if node not in dataset.measurements]
    if len(categories) < 2:  # an ordered column's further pairs only echo the first
        squares = squares[:1]
    information = -0.5 * np.log1p(-np.minimum(squares, 1 - 1e-12)).sum() - cross.size / (2 * spare)
    for node in categories:
        shares = np.bincount(dataset.codes[node], dataset.design.mass)[: dataset.states[node]]
        information = min(information, entr(shares / shares.sum()).sum())
    return max(float(information), 0.0)


def _sign(
    families: Features,
    nodes: tuple[int, int],
    residuals: tuple[np.ndarray, np.ndarray],
    cross: np.ndarray,
    rows: np.ndarray | slice,
    spare: float,
) -> float:
    """The direction of the slope, unless the mean of either end turns back along the other."""
    dataset = families.dataset
    if spare * cross[0, 0] ** 2 < 4:
        return 0
    sign = np.sign(cross[0, 0])
    for node, own, slopes in zip(nodes, residuals, (cross[:, 0], cross[0]), strict=True):
        if node not in dataset.measurements:
            sign *= 1 if dataset.levels[node, 1] else -1  # the indicator is of the rarer state
        elif len(slopes) > 1 and chdtrc(len(slopes) - 1, spare * (slopes[1:] ** 2).sum()) < 1e-3:
            some = np.arange(0, own.shape[1], 1 + own.shape[1] // ROWS_AT_ONCE)
            features = families.basis(node, some if isinstance(rows, slice) else rows[some])
            own = own[:, some]
            curve = np.linalg.lstsq(own @ features.T, own @ own.T @ slopes)[0] @ features
            steps = np.diff(curve[features[0].argsort()][len(some) // 20 : -len(some) // 20])
            rise, fall = np.maximum(steps, 0).sum(), np.maximum(-steps, 0).sum()
            # A cubic overshoots a step, which is all that a two-valued end can follow.
            allowed = _MAX_FALL if len(cross) > 1 < len(cross[0]) else _MAX_OVERSHOOT
            if min(rise, fall) > allowed * max(rise, fall):
                return 0
    return sign
