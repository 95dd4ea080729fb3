"""Tests that go back to the rows, and use those that are complete for the query."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, entr, gammaincc

from lowcit.data import Dataset
from lowcit.data._layout import MISSING
from lowcit.families import Families

_ROWS_AT_ONCE = 8_192
_ROWS_PER_TERM, _MAX_TERMS = 12, 90
_MAX_EXACT_PRODUCTS = 64
"""The pairs of features up to which the covariance of their products is estimated whole."""
_MAX_CELLS = 2_000_000
_MAX_FALL = 0.15
"""A curve that falls by less than this share of its rise counts as rising."""

Finding = tuple[float, float, float, bool, float]
"""The first five fields of an `Outcome`."""


def fisher_z(families: Families, query: list[int]) -> Finding:
    dataset = families.dataset
    *given, x, y = query
    rows = _usable_rows(dataset, query)
    mass = dataset.design.mass[rows]
    if (spare := mass.sum() - len(given) - 3) <= 0:
        return 1.0, 0.0, mass.sum(), False, 0
    values = np.vstack([families.features(node, rows) for node in (*given, x, y)])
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


def covariance_test(families: Families, query: list[int], first_rows: int | None = None) -> Finding:
    """Whether the features of x and of y still covary once both are regressed on the given ones.

    It is the generalised covariance measure of Shah and Peters (2020) for blocks of features. The
    regression has curves and interactions, and the statistic's law is estimated from the rows'
    own products, so it holds under unequal variances and survey weights.
    """
    dataset = families.dataset
    *given, x, y = query
    rows = _usable_rows(dataset, query, first_rows)
    mass, squares = dataset.design.mass[rows], dataset.design.squares[rows]
    cases = float(mass.sum() ** 2 / squares.sum()) if len(mass) else 0.0
    if cases < 4:
        return 1.0, 0.0, cases, False, 0
    ends, leverage, terms = _residuals(families, x, y, given, rows, mass, cases)
    first = int(families.widths[x])
    a, b = _orthonormal(ends[:first], mass), _orthonormal(ends[first:], mass)
    if not len(a) or not len(b):
        return 1.0, 0.0, cases, True, 0
    cross = (a * mass) @ b.T
    own = squares / np.maximum(1 - leverage, 0.1)
    p_value = _tail(a, b, cross, own)
    # A line has more power alone than among curves, so each gets half of the level.
    lead_a, lead_b = (1 if node in dataset.measurements else None for node in (x, y))
    if (lead := cross[:lead_a, :lead_b]).size < cross.size:
        p_value = min(1.0, 2 * min(p_value, _tail(a[:lead_a], b[:lead_b], lead, own)))
    spare = max(cases - terms, 1)
    ordered = dataset.has_order(x) and dataset.has_order(y)
    sign = _sign(families, (x, y), (a, b), cross, rows, spare) if ordered else 0
    return p_value, _information(dataset, x, y, cross, spare), cases, False, sign


def weighted_pearson(dataset: Dataset, query: list[int]) -> float | None:
    """The p-value of Pearson's test under survey weights; None if the table is too large.

    As in Rao and Scott (1984), the statistic's mean and variance follow from the squared weights in
    each cell. Each case's pairing with itself is left out, as in the calibrated test.
    """
    rows, (*given, x, y) = _usable_rows(dataset, query), query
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


def _usable_rows(dataset: Dataset, query: list[int], stop: int | None = None) -> np.ndarray | slice:
    counts = dataset.counts
    lacking = [node for node in query if counts.incomplete[node]]
    lacking += [own] if (own := counts.filter_of[query[-1]]) >= 0 else []
    return (
        (counts.codes[lacking, :stop] != MISSING).all(axis=0).nonzero()[0]
        if lacking
        else slice(stop)
    )


class _Design(NamedTuple):
    """A regression's terms: the means of some strata, columns' features, and their products."""

    strata: np.ndarray
    columns: list[int]
    products: list[tuple[int, int]]
    rich: bool
    """Whether the rows suffice for more curves than a column's own features."""


def _plan(families: Families, given: list[int], rows: np.ndarray | slice, cases: float) -> _Design:
    """As many interactions as the rows can bear, those of categories first."""
    dataset = families.dataset
    strata, size, columns = np.zeros(len(dataset.design.mass[rows]), np.int64), 1, []
    for node in sorted(given, key=lambda node: (-dataset.states[node], node)):
        if dataset.binned[node] or (node in dataset.measurements and not families.counted[node]):
            columns.append(node)
            continue
        joint, seen = pd.factorize(strata * dataset.states[node] + dataset.codes[node, rows])
        if size == 1 or families.counted[node] or len(seen) * _ROWS_PER_TERM <= cases:
            strata, size = joint, len(seen)
        else:
            columns.append(node)
    room = min((cases - size) / _ROWS_PER_TERM, _MAX_TERMS) - families.widths[columns].sum()
    ordered = [node for node in columns if node in dataset.measurements]
    pairs = list(itertools.combinations(ordered, 2))
    pairs += [(other, node) for other in given if other not in ordered for node in ordered]
    products = []
    for pair in pairs:
        if (cost := 1 if pair[0] in ordered else families.widths[pair[0]]) <= room:
            products.append(pair)
            room -= cost
    return _Design(strata, columns, products, room >= 3 * len(ordered) + 2 * len(products))


def _terms(families: Families, design: _Design, rows: np.ndarray | slice) -> Iterator[np.ndarray]:
    dataset = families.dataset
    involved = {*design.columns, *itertools.chain(*design.products)}
    features = {node: families.features(node, rows) for node in involved}
    for node in design.columns:
        yield features[node]
        if (
            design.rich
            and (own := dataset.measurements.get(node))
            and own.distinct > 4
            and own.curved
        ):
            ranks, (first, square, cube) = own.ranks[rows], features[node]
            yield np.array(
                [ranks, square * square, square * cube, first * first][: own.distinct - 4]
            )
    for a, b in design.products:
        lead = features[a][:1] if a in design.columns and a in dataset.measurements else features[a]
        yield lead * features[b][0]
        if design.rich and len(lead) == 1:
            yield lead * features[b][1:2]
            yield features[a][1:2] * features[b][0]


def _residuals(
    families: Families,
    x: int,
    y: int,
    given: list[int],
    rows: np.ndarray | slice,
    mass: np.ndarray,
    cases: float,
) -> tuple[np.ndarray, np.ndarray, int]:
    """The standardised features of x and y less their fit, each case's leverage, and the terms."""
    dataset = families.dataset
    design = _plan(families, given, rows, cases)
    strata, totals = design.strata, np.bincount(design.strata, mass)
    ends = np.vstack([families.features(x, rows), families.features(y, rows)])
    ends -= (ends @ mass / mass.sum())[:, None]
    ends /= np.sqrt(np.maximum(ends**2 @ mass, 1e-20))[:, None]
    if len(totals) > 1:
        ends -= np.array([np.bincount(strata, mass * own) / totals for own in ends]).take(strata, 1)
    weight = dataset.design.squares[rows] / mass
    if not design.columns:
        return ends, weight / totals[strata], len(totals)

    places = [
        slice(at, min(at + _ROWS_AT_ONCE, len(mass))) for at in range(0, len(mass), _ROWS_AT_ONCE)
    ]

    def terms_at(place: slice) -> np.ndarray:
        return np.vstack(
            list(_terms(families, design, place if isinstance(rows, slice) else rows[place]))
        )

    gram = across = sums = np.zeros(())
    for place in places:
        terms = terms_at(place)
        weighted = terms * mass[place]
        gram, across = gram + weighted @ terms.T, across + weighted @ ends[:, place].T
        if len(totals) == 1:
            sums = sums + weighted.sum(axis=1, keepdims=True)
        else:
            sums = sums + np.array([np.bincount(strata[place], w, len(totals)) for w in weighted])
    means = sums / totals
    scale = 1 / np.sqrt(np.maximum(np.diagonal(gram), 1e-20))
    variances, axes = np.linalg.eigh((gram - means @ np.transpose(sums)) * scale * scale[:, None])
    kept = variances > 1e-10
    basis = (axes[:, kept] / np.sqrt(variances[kept])).T * scale
    slopes, leverage = (basis @ across).T, 1 / totals[strata]
    for place in places:
        terms = terms if len(places) == 1 else terms_at(place)
        directions = basis @ (terms - (means if len(totals) == 1 else means[:, strata[place]]))
        ends[:, place] -= slopes @ directions
        leverage[place] += np.einsum("ij,ij->j", directions, directions)
    return ends, weight * leverage, len(totals) + int(kept.sum())


def _orthonormal(residuals: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """In order, and without the features that the regression or the earlier ones determine."""
    gram = (residuals * mass) @ residuals.T
    factor = np.linalg.cholesky(gram + 1e-12 * np.eye(len(gram)))
    return np.linalg.inv(factor)[factor.diagonal() > 1e-4] @ residuals


def _tail(a: np.ndarray, b: np.ndarray, cross: np.ndarray, own: np.ndarray) -> float:
    """The p-value of the squared covariances, less each case's pairing with itself.

    That leaves a sum over pairs of cases with mean zero, whose variance and third moment follow
    from the covariance of the products of a's and b's features.
    """
    alone = own * np.einsum("ij,ij->j", a, a) * np.einsum("ij,ij->j", b, b)
    statistic = (cross**2).sum() - alone.sum()
    if cross.size <= _MAX_EXACT_PRODUCTS:
        covariance = np.zeros((cross.size,) * 2)
        for at in range(0, len(own), _ROWS_AT_ONCE):
            part = slice(at, at + _ROWS_AT_ONCE)
            products = (a[:, None, part] * (b[:, part] * np.sqrt(own[part]))).reshape(
                cross.size, -1
            )
            covariance += products @ products.T
        spectrum = np.linalg.eigvalsh(covariance)
    else:
        margins = ((p * (own * np.einsum("ij,ij->j", q, q))) @ p.T for p, q in ((a, b), (b, a)))
        spectrum = np.outer(*map(np.linalg.eigvalsh, margins)).ravel() / alone.sum()
    variance, third = 2 * (spectrum**2).sum(), 8 * (spectrum**3).sum()
    if not variance > 0:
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
    families: Families,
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
            some = np.arange(min(own.shape[1], _ROWS_AT_ONCE))
            some = some if isinstance(rows, slice) else rows[some]
            features, own = families.features(node, some), own[:, : len(some)]
            curve = np.linalg.lstsq(own @ features.T, own @ own.T @ slopes)[0] @ features
            steps = np.diff(curve[features[0].argsort()][len(some) // 20 : -len(some) // 20])
            rise, fall = np.maximum(steps, 0).sum(), np.maximum(-steps, 0).sum()
            if min(rise, fall) > _MAX_FALL * max(rise, fall):
                return 0
    return sign
