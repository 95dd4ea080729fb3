"""The features of rows that depend on each other: what their unit and their time leave of them."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowcit.data import Dataset
from lowcit.data.design import Design
from lowcit.data.measurements import Measurement
from lowcit.support.least_squares import invert_gram, solve_stepwise
from lowcit.support.switches import Switch

SHORT_PANELS = Switch(
    "short panels", "In a panel, the bias that centring each unit gives to the lags is undone."
)
CONSTANTS_EXPLAIN_LEVELS = Switch(
    "constants explain levels", "What a unit's constant columns explain of its levels is kept."
)

_ROUNDS = 8
"""The most times that further slopes join those that are followed, which bounds the work."""
_STEPS = 40
"""The most steps of the iteration in one round, which bounds the work."""
_HORIZON = 60
"""A shock is followed for at most so many time steps, by which little is left of it."""
_TOLERANCE = 1e-2
"""The iteration ends once each step's chi-squared is below this, far less than the noise."""
_ROWS_PER_SLOPE = 4
"""With fewer rows or units than this for each slope, a regression would mostly fit noise."""
_CLEAR = 3.5
"""A slope is followed from this z-score on, which chance hardly ever gives."""
_SLOWEST = 0.95
"""A step is taken to be at most this share of the last one, so that their sum is finite."""
_FIRM_ROWS = 4_000
"""Up to so many rows few slopes are clear enough to follow, and a discount only loses links."""

Blocks = dict[int, np.ndarray]
"""For each column, its leading features as [feature, row]."""


def find_deviations(dataset: Dataset, leads: Blocks) -> tuple[Blocks, np.ndarray]:
    """The features that the search should see, and for each pair the share of the evidence it has.

    Pairs have less than all in a short panel, or where a column is constant within units. Else
    the shares are empty.
    """
    design = dataset.design
    varying = [node for node in leads if node not in design.constant]
    if not varying:
        return leads, _evidence_shares(dataset, {})
    stacked = design.deviations(np.vstack([leads[node] for node in varying]))
    if design.memory is not None and len(design.memory):
        stacked = _innovations(design, stacked)
    parts = np.split(stacked, np.cumsum([len(leads[node]) for node in varying])[:-1])
    deviations = leads | dict(zip(varying, parts, strict=True))
    firmness = 1.0
    if design.units is not None and dataset.lags and SHORT_PANELS.is_on():
        magnified = _undo_short_panel_bias(dataset, deviations)
        firmness = min(max(magnified**-2, _FIRM_ROWS / design.size), 1.0)
    if not design.constant and firmness == 1:
        return deviations, np.empty((0, 0), np.float32)
    ratios = {}
    if design.constant and CONSTANTS_EXPLAIN_LEVELS.is_on():
        ratios = _restore_constants(dataset, leads, deviations)
    return deviations, np.minimum(_evidence_shares(dataset, ratios), np.float32(firmness))


def _innovations(design: Design, features: np.ndarray) -> np.ndarray:
    """[feature, row]: what is new in each, given the terms of the past that it clearly follows.

    The other terms would remove nothing but chance, and with it some of what the columns share.
    """
    assert design.memory is not None
    terms = design.deviations(design.memory)
    weighted = terms * design.mass
    whole_gram = weighted @ terms.T
    known = np.nan_to_num(features)
    across = known @ weighted.T
    slopes = np.zeros_like(across)
    missing = np.zeros(len(design.mass), bool)
    gram = whole_gram
    for place, feature in enumerate(features):
        # The features of one column stand together, and have the same gaps.
        if (np.isnan(feature) != missing).any():
            missing = np.isnan(feature)
            gram = whole_gram - weighted[:, missing] @ terms[:, missing].T
        squares = design.mass @ known[place] ** 2
        cases = design.mass[~missing].sum()
        slopes[place] = solve_stepwise(gram, across[place], squares, cases)
    return features - slopes @ terms


def measured_anew(cells: Measurement, values: np.ndarray) -> Measurement:
    """With these values and their ranks, so that its curves owe nothing to a unit's own level."""
    present = np.isfinite(values)
    ranks = np.full(len(values), np.nan, np.float32)
    _, value_of_row, counts = np.unique(values[present], return_inverse=True, return_counts=True)
    mid_ranks = (2 * counts.cumsum() - counts) / present.sum() - 1
    ranks[present] = mid_ranks[value_of_row]
    return replace(cells, values=values, ranks=ranks)


def _undo_short_panel_bias(dataset: Dataset, deviations: Blocks) -> float:
    """Add to the present what makes its regression on the past unbiased (Nickell 1981).

    A unit's mean holds its later rows, so centring ties each shock to the lags. How much follows
    from the slopes themselves, which are found by iteration, as by Bun and Carree (2005).
    Returns how far that magnifies their errors: the sum of its steps, which shrink at some rate.
    """
    design = dataset.design
    lags = dataset.lags
    nodes = [node for node in deviations if node not in lags and node not in design.constant]
    sizes = np.array([len(deviations[node]) for node in nodes])
    first = dict(zip(nodes, sizes.cumsum() - sizes, strict=True))
    present = _stacked(deviations, nodes)
    past = _stacked(deviations, lags)
    lengths = np.bincount(design.unit_codes)
    spare_rows = len(design.counts) - int(np.count_nonzero(lengths))
    if len(past) * _ROWS_PER_SLOPE > spare_rows:
        return 1.0

    # Each feature of the past repeats a `source` among those of the present, after a `lag`.
    repeats = []
    for node, steps in lags.values():
        repeats += [(first[node] + feature, steps) for feature in range(len(deviations[node]))]
    source, lag = np.array(repeats).T
    fit = _PanelRegression(present, past, source, lag, lengths[lengths > 0], spare_rows)
    owners = np.repeat(nodes, sizes)
    change, rate = fit.find_bias(followed=(owners[:, None] == owners[source]) & (lag == 1))

    # The biased slopes also took their part of the shocks' covariance, which is given back.
    stretch = _root(fit.squares_with(change)) @ np.linalg.pinv(_root(fit.squares), 1e-6)
    added = change @ past + (stretch - np.eye(len(present))) @ (present - fit.slopes @ past)
    for node, start in first.items():
        deviations[node] += added[start : start + len(deviations[node])]
    return 1 / (1 - min(rate, _SLOWEST))


class _Solution(NamedTuple):
    change: np.ndarray
    """What is added to the biased slopes."""
    shocks: np.ndarray
    """Their covariance."""
    rate: float
    """The share of the last step that each further one had."""
    converged: bool
    """Whether the steps went on shrinking for most of the features."""


class _PanelRegression:
    """The biased regression of the present on the past, within units of these `lengths`."""

    def __init__(
        self,
        present: np.ndarray,
        past: np.ndarray,
        source: np.ndarray,
        lag: np.ndarray,
        lengths: np.ndarray,
        spare_rows: int,
    ) -> None:
        self._source = source
        self._lag = lag
        self._spare_rows = spare_rows
        self._gram = past @ past.T
        self._inverse = invert_gram(self._gram)
        self.slopes = present @ past.T @ self._inverse
        self.squares = present @ present.T - self.slopes @ self._gram @ self.slopes.T
        lengths, units = np.unique(lengths, return_counts=True)
        self._horizon = min(int(lengths.max()), _HORIZON)
        # For each distance, this sums the pairs of a unit's rows so far apart, over its length.
        distances = np.arange(self._horizon + lag.max())[:, None]
        pairs = np.maximum(lengths - distances, 0) / lengths @ units
        self._pairs = pairs[lag[:, None] + np.arange(self._horizon)]

    def squares_with(self, change: np.ndarray) -> np.ndarray:
        """The sums of the residuals' products, once the slopes have changed so."""
        return self.squares + change @ self._gram @ change.T

    def find_bias(self, followed: np.ndarray) -> tuple[np.ndarray, float]:
        """The change that makes the slopes unbiased, and the rate at which the steps shrank.

        The iteration magnifies noise, so it follows only the given slopes and the clear ones.
        """
        solution = self._settle(followed)
        for _ in range(_ROUNDS):
            variances = np.outer(solution.shocks.diagonal(), self._inverse.diagonal() + 1e-200)
            squared_z = (self.slopes + solution.change) ** 2 / variances
            clear = (squared_z >= _CLEAR**2) & ~followed
            if not clear.any():
                break
            followed = followed | (clear & (squared_z > squared_z[clear].max() / 2))
            wider = self._settle(followed)
            # Slopes with which the series would explode cannot be the true ones.
            if solution.converged and not wider.converged:
                break
            solution = wider
        return solution.change, solution.rate

    def _settle(self, followed: np.ndarray) -> _Solution:
        """Iterate to the change that these slopes imply."""
        change = np.zeros_like(self.slopes)
        last_moved = np.zeros(len(change))
        settling = np.ones(len(change), bool)
        rate = 0.0
        for step in range(_STEPS):
            slopes = _restricted(self.slopes + change, followed, self._gram)
            responses = _responses(slopes, self._source, self._lag, self._horizon)
            shocks = self.squares_with(change) / self._spare_rows
            overlaps = np.einsum("lh,hlf->fl", self._pairs, responses[:, self._source])
            target = shocks @ overlaps @ self._inverse
            move = target - change
            # Slopes with which the series would explode overflow, and so do not settle.
            with np.errstate(over="ignore", invalid="ignore"):
                moved = np.einsum("ij,jk,ik->i", move, self._gram, move, optimize=True)
            if step:
                # Chance may leave a row with no solution, and its steps then grow. It stays where
                # it came nearest to one.
                settling &= moved < last_moved
            if step and settling.any():
                rate = math.sqrt(moved[settling].sum() / max(last_moved[settling].sum(), 1e-200))
            change[settling] = target[settling]
            last_moved = moved
            if (moved < _TOLERANCE * shocks.diagonal())[settling].all():
                break
        return _Solution(change, shocks, rate, converged=bool(settling.mean() > 0.5))


def _stacked(blocks: Blocks, nodes: Iterable[int]) -> np.ndarray:
    return np.nan_to_num(np.vstack([blocks[node] for node in nodes]))


def _root(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.maximum(variances, 0)) @ axes.T


def _restricted(slopes: np.ndarray, kept: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The slopes of the regressions on the kept terms alone."""
    across = slopes @ gram
    restricted = np.zeros_like(slopes)
    for row, terms in enumerate(kept):
        among = gram[terms][:, terms]
        restricted[row, terms] = np.linalg.solve(
            among + 1e-9 * np.eye(len(among)), across[row, terms]
        )
    return restricted


def _responses(slopes: np.ndarray, source: np.ndarray, lag: np.ndarray, horizon: int) -> np.ndarray:
    """[step, feature, shock]: what is left of a shock so many steps later, which may not grow."""
    responses = np.zeros((horizon, len(slopes), len(slopes)))
    responses[0] = np.eye(len(slopes))
    for step in range(1, horizon):
        reached = lag <= step
        responses[step] = slopes[:, reached] @ responses[step - lag[reached], source[reached]]
        responses[step] /= np.maximum(abs(responses[step].diagonal()), 1)
    return responses


def _restore_constants(dataset: Dataset, leads: Blocks, deviations: Blocks) -> dict[int, float]:
    """Give back the part of each unit's level that the constant columns explain.

    In a panel the level is that left by the lags, or a constant would seem to act on all that its
    effects later act on. Returns each column's variance within units, over that of the levels'
    unexplained part.
    """
    design = dataset.design
    units = design.unit_codes
    varying = [n for n in leads if n not in design.constant and n not in dataset.lags]
    seen = np.bincount(units, design.mass) > 0

    def levels(nodes: list[int] | tuple[int, ...]) -> np.ndarray:
        means = design.unit_means(np.vstack([leads[node] for node in nodes]))[:, seen]
        return np.nan_to_num(means - np.nanmean(means, axis=1, keepdims=True))

    causes = levels(design.constant)
    means = levels(varying)
    if dataset.lags:
        present = _stacked(deviations, varying)
        past = _stacked(deviations, dataset.lags)
        means -= present @ past.T @ invert_gram(past @ past.T) @ levels(list(dataset.lags))
    # Chance fits of the levels would tie the columns to each other, so each cause must be clear
    # for the very feature that gets its part back.
    gram = causes @ causes.T
    slopes = [solve_stepwise(gram, causes @ level, level @ level, len(level)) for level in means]
    unexplained = means - np.array(slopes) @ causes
    place_of_unit = seen.cumsum() - 1
    explained = (means - unexplained)[:, place_of_unit[units]]
    ratios = {}
    start = 0
    for node in varying:
        features = slice(start, start + len(leads[node]))
        within = np.nanvar(deviations[node], axis=1).sum()
        ratios[node] = float(within / max(unexplained[features].var(axis=1).sum(), 1e-12))
        deviations[node] += explained[features]
        start = features.stop
    return ratios


def _evidence_shares(dataset: Dataset, ratios: dict[int, float]) -> np.ndarray:
    """[column, column]: 1, but less for a column that is constant, which only the units inform."""
    design = dataset.design
    constant = list(design.constant)
    totals = np.bincount(design.unit_codes, design.mass)
    units_per_case = totals.sum() ** 2 / (totals @ totals) / design.size
    shares = np.ones((len(dataset.labels),) * 2, np.float32)
    for node, ratio in ratios.items():
        share = min(max(units_per_case * ratio, 1e-6), 1)
        shares[node, constant] = share
        shares[constant, node] = share
    shares[np.ix_(constant, constant)] = min(units_per_case, 1)
    return shares
