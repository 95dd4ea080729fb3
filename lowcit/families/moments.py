"""The covariance of the columns' features, allowing for missing cells."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from lowcit.data._layout import CHILD_BONUS, Moments
from lowcit.families.completions import draw_completions
from lowcit.support.least_squares import invert_gram
from lowcit.support.switches import Switch

MEDIATING_CURVES = Switch(
    "mediating curves", "A curve is scored if it carries the link between two others' curves."
)

MAX_MOMENTS = 500_000_000
"""The most covariances of a table, which take 4 GB."""
_CELLS_AT_ONCE = 2**21
"""About so many numbers of features are made at a time, which bounds the memory."""
_MAX_KEPT = 12
"""The most completions of the missing cells that are averaged, which bounds the work."""
_IMPUTED_WORK = 2e10
"""This bounds incomplete rows times features squared times completions. Many rows need few."""
_CURVE_LEVEL = 0.01
"""This is the chance that some other column seems to follow a given curve by luck."""
_MIN_CURVE_SHARE = 0.05
"""A curve must explain this share of what its line does, since skewed noise bends any line."""
_BENT = 0.15
"""A missing cell's curves are drawn freely if an ordered column follows them by this share."""
_BENT_BY_STATES = 1.0
"""A category must follow them by this share, since states that shift a column always bend it."""
_MIN_CARRIED = 0.75
"""A mediator carries this share of a correlation. One that lies between two carries all of it."""

FeatureReader = Callable[[int, np.ndarray | slice], np.ndarray]
"""Gives a column's features in some rows, as [feature, row]."""


def compute_moments(
    features: FeatureReader,
    widths: np.ndarray,
    least: np.ndarray,
    indicated: np.ndarray,
    mass: np.ndarray,
    kept: np.ndarray,
) -> Moments:
    """The moments of all the rows, and of those that each row of `kept` marks.

    The score uses at `least` so many of each column's features. Those of the `indicated` columns
    are indicators.
    """
    starts = np.append(0, widths.cumsum())
    size = int(starts[-1])
    blank = Moments(
        counted=widths == 0,
        starts=starts,
        scored=widths,
        covariance=np.empty((0, 0, 0)),
        cases=np.empty(0),
        observed=np.empty((0, 0), np.float32),
        leads=least,
        absorbed=least,
        interactions=np.empty((0, CHILD_BONUS + 1), np.int64),
    )
    if not size:
        return blank
    if (len(kept) + 1) * size**2 > MAX_MOMENTS:
        raise ValueError(
            f"These columns have {size:,} features, and with {len(kept):,} distinct targets of "
            f"experiments their covariances would pass the limit of {MAX_MOMENTS:,} numbers. "
            "Select fewer columns, or merge rare states."
        )
    table = _FeatureRows(features, starts, mass, kept)
    sums, incomplete = table.sum_complete()
    observed = blank.observed
    if len(incomplete):
        sums, observed = _add_completed(table, sums, incomplete, least, ordered=~indicated)
    covariance, cases = _standardise(sums)
    scored = count_scored(covariance[0], starts, least, cases[0], observed)
    return replace(blank, scored=scored, covariance=covariance, cases=cases, observed=observed)


@dataclass(frozen=True)
class _FeatureRows:
    """All the columns' features, made for some rows at a time, with a last feature of ones.

    Their sums of products are [layer, feature, feature]. Layer 0 has all the rows, and each other
    layer those that its filter leaves out.
    """

    features: FeatureReader
    starts: np.ndarray
    mass: np.ndarray
    kept: np.ndarray

    @property
    def nodes(self) -> list[int]:
        """The columns that have features."""
        return np.diff(self.starts).nonzero()[0].tolist()

    def block(self, rows: np.ndarray | slice) -> np.ndarray:
        """[feature, row]"""
        block = np.empty((self.starts[-1] + 1, len(self.mass[rows])))
        block[-1] = 1
        for node in self.nodes:
            block[self.starts[node] : self.starts[node + 1]] = self.features(node, rows)
        return block

    def add(self, sums: np.ndarray, block: np.ndarray, rows: np.ndarray, share: float = 1) -> None:
        """Add a share of the products of these rows' block to the sums."""
        if (self.mass[rows] != 1).any():
            block = block * np.sqrt(self.mass[rows])
        sums[0] += share * (block @ block.T)
        for layer, is_kept in enumerate(self.kept, 1):
            left_out = block[:, ~is_kept[rows]]
            sums[layer] += share * (left_out @ left_out.T)

    def sum_complete(self) -> tuple[np.ndarray, np.ndarray]:
        """The sums of the complete rows, and the other rows."""
        size = int(self.starts[-1])
        sums = np.zeros((len(self.kept) + 1, size + 1, size + 1))
        incomplete = []
        step = max(_CELLS_AT_ONCE // size, 2_000)
        for start in range(0, len(self.mass), step):
            block = self.block(slice(start, start + step))
            rows = start + np.arange(block.shape[1])
            lacking = np.isnan(block[self.starts[self.nodes]]).any(axis=0)
            incomplete.append(rows[lacking])
            if lacking.any():
                block = block[:, ~lacking]
            self.add(sums, block, rows[~lacking])
        return sums, np.concatenate(incomplete)


def _add_completed(
    table: _FeatureRows,
    complete: np.ndarray,
    rows: np.ndarray,
    least: np.ndarray,
    ordered: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The `complete` sums with those of the incomplete `rows`, and `Moments.observed`."""
    starts = table.starts
    widths = np.diff(starts)
    mass = table.mass[rows]
    present = ~np.isnan(table.block(rows)[starts[:-1]])
    shared_cases = (present * mass) @ present.T + complete[0, -1, -1]
    observed = (np.maximum(shared_cases, 1) / table.mass.sum()).astype(np.float32)

    def completions(derived: np.ndarray) -> Iterator[np.ndarray]:
        nodes = derived.nonzero()[0].tolist()
        curves = {node: table.features(node, slice(2_000)) for node in nodes}
        return draw_completions(table.block(rows), mass, starts, ordered, curves, complete[0])

    # Curves follow from the drawn line unless they prove to matter: a sum of lines fits them badly.
    derived = ~present.all(axis=1) & (least == 1) & (widths > 1)
    blocks = completions(derived)
    if derived.any():
        trial = complete.copy()
        table.add(trial, next(blocks), rows)
        covariance, cases = _standardise(trial)
        shares = np.where(ordered[table.nodes], _BENT, _BENT_BY_STATES)
        is_bent = _followed(covariance[0], starts, least, cases[0], observed, shares) > 1
        if (derived & is_bent).any():
            blocks = completions(derived & ~is_bent)
    count = int(np.clip(_IMPUTED_WORK / len(rows) / int(starts[-1]) ** 2, 1, _MAX_KEPT))
    sums = complete.copy()
    for block in itertools.islice(blocks, count):
        table.add(sums, block, rows, 1 / count)
    return sums, observed


def _standardise(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each layer's covariance, in units of the first layer's spread, and its number of cases."""
    sums[1:] = sums[0] - sums[1:]
    cases = np.maximum(sums[:, -1, -1], 1e-9)
    covariance = sums[:, :-1, :-1] / cases[:, None, None]
    for layer, means in zip(covariance, sums[:, -1, :-1] / cases[:, None], strict=True):
        for row, mean in zip(layer, means, strict=True):  # This spares a second large matrix.
            row -= mean * means
    variances = covariance[0].diagonal()
    spreads = np.sqrt(np.where(variances > 1e-13, variances, np.inf))
    covariance /= spreads
    covariance /= spreads[:, None]
    return covariance, cases


def count_scored(
    correlation: np.ndarray,
    starts: np.ndarray,
    least: np.ndarray,
    cases: float,
    observed: np.ndarray,
) -> np.ndarray:
    """How many of each column's features are worth their penalty.

    An ordered column keeps a curve only if some other column's mean follows it: significantly,
    and by more than the slight bends that noise which is not normal gives to a line.
    """
    scored = _followed(correlation, starts, least, cases, observed, _MIN_CURVE_SHARE)
    with_mediators = _with_mediators(correlation, starts, least, scored, cases)
    if (with_mediators != scored).any() and MEDIATING_CURVES.is_on():
        return with_mediators
    return scored


def count_scored_given_past(moments: Moments, lags: Iterable[int]) -> np.ndarray:
    """As `count_scored`, given the lags: any two drifting series seem to follow curves."""
    cases = moments.cases[0]
    past = [moments.starts[node] + lead for node in lags for lead in range(moments.leads[node])]
    past = past[: int(cases) // 3]
    covariance = moments.covariance[0]
    inverse = invert_gram(covariance[np.ix_(past, past)])
    partial = covariance - covariance[:, past] @ inverse @ covariance[past]
    spreads = np.sqrt(np.where(partial.diagonal() > 1e-6, partial.diagonal(), np.inf))
    correlation = partial / spreads / spreads[:, None]
    spare_cases = cases - len(past)
    return count_scored(correlation, moments.starts, moments.leads, spare_cases, moments.observed)


def _followed(
    correlation: np.ndarray,
    starts: np.ndarray,
    least: np.ndarray,
    cases: float,
    observed: np.ndarray,
    share: float | np.ndarray,
) -> np.ndarray:
    """Each column's features up to the last that another follows, by this share of its line."""
    widths = np.diff(starts)
    nodes = widths.nonzero()[0]
    sizes = least[nodes]
    leads = np.concatenate([starts[node] + np.arange(least[node]) for node in nodes])
    first_leads = sizes.cumsum() - sizes
    critical = chdtri(sizes, _CURVE_LEVEL / len(nodes))
    scored = least.copy()
    for node in (widths > least).nonzero()[0]:
        features = slice(starts[node], starts[node + 1])
        factor = np.linalg.cholesky(correlation[features, features] + 1e-9 * np.eye(widths[node]))
        correlations = np.linalg.inv(factor) @ correlation[features, leads]
        explained = np.add.reduceat(correlations**2, first_leads, axis=1)  # [feature, column]
        rows = cases * observed[node, nodes] if len(observed) else cases
        is_significant = rows * explained > critical * (1 - explained[0] / sizes)
        is_material = explained > share * explained[: least[node]].sum(axis=0)
        is_followed = (is_significant & is_material & (nodes != node)).any(axis=1)
        scored[node] = 1 + is_followed.nonzero()[0].max(initial=least[node] - 1)
    return scored


def _with_mediators(
    correlation: np.ndarray, starts: np.ndarray, least: np.ndarray, scored: np.ndarray, cases: float
) -> np.ndarray:
    """`scored`, with each curve that carries the dependence between two other columns' curves.

    Without it, its column could not separate those two.
    """
    owners = np.arange(len(scored)).repeat(np.diff(starts))
    places = np.arange(len(owners)) - starts[owners]
    curves = ((places >= least[owners]) & (places < scored[owners])).nonzero()[0]
    spare = (places >= scored[owners]).nonzero()[0]
    if len(curves) < 2 or not len(spare):
        return scored

    def with_curves_of_others(features: np.ndarray) -> np.ndarray:
        is_other = owners[features, None] != owners[curves]
        return np.where(is_other, correlation[np.ix_(features, curves)], 0)

    # Each spare feature is tried between its nearest curve and every other one.
    across = with_curves_of_others(spare)
    nearest = curves[abs(across).argmax(axis=1)]
    between = with_curves_of_others(nearest)
    carried = across * correlation[spare, nearest][:, None]
    worth_an_arrow = cases * between**2 > 3 * np.log1p(cases)
    needed = worth_an_arrow & (carried * between > _MIN_CARRIED * between**2)
    extended = scored.copy()
    for feature in spare[needed.any(axis=1)]:
        extended[owners[feature]] = places[feature] + 1
    return extended
