"""The features of rows that depend on each other: what their unit and their time leave of them."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lowcit.data import Dataset
from lowcit.data.measurements import Measurement
from lowcit.support.least_squares import invert_gram
from lowcit.support.switches import Switch

SHORT_PANELS = Switch(
    "short panels", "In a panel, the bias that centring each unit gives to the lags is undone."
)
CONSTANTS_EXPLAIN_LEVELS = Switch(
    "constants explain levels", "What a unit's constant columns explain of its levels is kept."
)

_ROUNDS, _STEPS, _HORIZON, _TOLERANCE = 8, 40, 60, 1e-2
_ROWS_PER_SLOPE = 4
_CLEAR, _SLOWEST = 3.5, 0.95
_FIRM_ROWS = 4_000
"""Up to here few slopes are clear enough to be followed, and a discount only loses true links."""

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


def measured_anew(cells: Measurement, values: np.ndarray) -> Measurement:
    """With these values and their ranks, so that its curves owe nothing to a unit's own level."""
    present = np.isfinite(values)
    ranks = np.full(len(values), np.nan, np.float32)
    places = np.unique(values[present], return_inverse=True, return_counts=True)[1:]
    ranks[present] = ((2 * places[1].cumsum() - places[1]) / present.sum() - 1)[places[0]]
    return replace(cells, values=values, ranks=ranks)


def _undo_short_panel_bias(dataset: Dataset, deviations: Blocks) -> float:
    """Add to the present what makes its regression on the past unbiased (Nickell 1981).

    A unit's mean holds its later rows, so centring ties each shock to the lags. How much follows
    from the slopes themselves, which are found by iteration, as by Bun and Carree (2005).
    Returns how far that magnifies their errors: the sum of its steps, which shrink at some rate.
    """
    design, lags = dataset.design, dataset.lags
    nodes = [n for n in deviations if n not in lags and n not in design.constant]
    sizes = np.array([len(deviations[node]) for node in nodes])
    first = dict(zip(nodes, sizes.cumsum() - sizes, strict=True))
    present, past = _stacked(deviations, nodes), _stacked(deviations, lags)
    source, lag = np.array(
        [(first[n] + at, k) for n, k in lags.values() for at in range(len(deviations[n]))]
    ).T
    lengths = np.bincount(design.unit_codes)
    spare = len(design.counts) - np.count_nonzero(lengths)
    if len(past) * _ROWS_PER_SLOPE > spare:
        return 1.0
    lengths, units = np.unique(lengths[lengths > 0], return_counts=True)
    horizon = min(int(lengths.max()), _HORIZON)
    # [distance]: the pairs of a unit's rows so far apart, over its length.
    pairs = np.maximum(lengths - np.arange(horizon + lag.max())[:, None], 0) / lengths @ units
    gram = past @ past.T
    inverse = invert_gram(gram)
    within = present @ past.T @ inverse
    squares, change = present @ present.T - within @ gram @ within.T, np.zeros_like(within)
    weights = pairs[lag[:, None] + np.arange(horizon)]
    # The iteration magnifies noise, so it follows only a column's own past and the clear slopes.
    owners = np.repeat(nodes, sizes)
    kept = (owners[:, None] == owners[source]) & (lag == 1)
    rate = 0.0
    for _ in range(_ROUNDS):
        change[:], nearest, settling = 0, np.zeros(len(present)), np.ones(len(present), bool)
        for step in range(_STEPS):
            slopes = _restricted(within + change, kept, gram)
            responses = _responses(slopes, source, lag, horizon)
            shocks = (squares + change @ gram @ change.T) / spare
            target = shocks @ np.einsum("lh,hlf->fl", weights, responses[:, source]) @ inverse
            # Chance may leave a row with no solution. It then stays where it came nearest to one.
            moved = np.einsum("ij,jk,ik->i", target - change, gram, target - change, optimize=True)
            settling &= (moved < nearest) | (step < 2)
            if step and settling.any():
                rate = math.sqrt(moved[settling].sum() / max(nearest[settling].sum(), 1e-200))
            change[settling], nearest = target[settling], moved
            if (moved < _TOLERANCE * shocks.diagonal())[settling].all():
                break
        clarity = (within + change) ** 2 / np.outer(shocks.diagonal(), inverse.diagonal() + 1e-200)
        clear = (clarity >= _CLEAR**2) & ~kept
        if not clear.any():
            break
        kept |= clear & (clarity > (clarity * clear).max() / 2)
    # The biased slopes also took their part of the shocks' covariance, which is given back.
    stretch = _root(squares + change @ gram @ change.T) @ np.linalg.pinv(_root(squares), 1e-6)
    added = change @ past + (stretch - np.eye(len(present))) @ (present - within @ past)
    for node, start in first.items():
        deviations[node] += added[start : start + len(deviations[node])]
    return 1 / (1 - min(rate, _SLOWEST))


def _stacked(blocks: Blocks, nodes: Iterable[int]) -> np.ndarray:
    return np.nan_to_num(np.vstack([blocks[node] for node in nodes]))


def _root(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.maximum(variances, 0)) @ axes.T


def _restricted(slopes: np.ndarray, kept: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The slopes of the regressions on the kept terms alone."""
    across, restricted = slopes @ gram, np.zeros_like(slopes)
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

    causes, means = levels(design.constant), levels(varying)
    if lags := list(dataset.lags):
        present, past = (_stacked(deviations, nodes) for nodes in (varying, lags))
        inverse = invert_gram(past @ past.T)
        means -= present @ past.T @ inverse @ levels(lags)
    left = means.copy()
    # Chance fits of the levels would tie the columns to each other, so each cause must be clear
    # for the very feature that gets its part back.
    threshold = math.log(seen.sum()) + 2 * math.log(len(causes))
    for level in left:
        unused = causes
        for _ in range(min(len(causes), seen.sum() // _ROWS_PER_SLOPE)):
            scales = ((unused**2).sum(axis=1) + 1e-9) * ((level**2).mean() + 1e-12)
            clarity = (unused @ level) ** 2 / scales
            if clarity.max() < threshold:
                break
            cause = unused[clarity.argmax()] / np.linalg.norm(unused[clarity.argmax()])
            unused = unused - np.outer(unused @ cause, cause)
            level -= (level @ cause) * cause
    explained, start, ratios = (means - left)[:, (seen.cumsum() - 1)[units]], 0, {}
    for node in varying:
        span = slice(start, start := start + len(leads[node]))
        within = np.nanvar(deviations[node], axis=1).sum()
        ratios[node] = float(within / max(left[span].var(axis=1).sum(), 1e-12))
        deviations[node] += explained[span]
    return ratios


def _evidence_shares(dataset: Dataset, ratios: dict[int, float]) -> np.ndarray:
    design, constant = dataset.design, list(dataset.design.constant)
    totals = np.bincount(design.unit_codes, design.mass)
    of_units = totals.sum() ** 2 / (totals @ totals) / design.size
    shares = np.ones((len(dataset.labels),) * 2, np.float32)
    for node, ratio in ratios.items():
        shares[node, constant] = shares[constant, node] = min(max(of_units * ratio, 1e-6), 1)
    shares[np.ix_(constant, constant)] = min(of_units, 1)
    return shares
