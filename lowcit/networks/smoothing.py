"""A conditional table that falls back on simpler ones where its rows are few.

The table is built a parent at a time. Each step takes the table so far, multiplies it by the new
parent's main effect (one step of iterative proportional fitting), and uses that as the mean of a
Dirichlet prior for each stratum. So a sparse stratum follows an additive model, and a full one
its own counts. The amounts of shrinkage are chosen by leave-one-out likelihood. So is the share of
a logistic regression, which does better where many parents add up or states have an order.

Counts and tables have an axis for each parent, and then one for the child.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax, xlogy

from lowcit.networks.families import Kind, fit_logits

_ROWS_IN_A_FULL_CELL = 50
"""With so many rows for each cell, a table has little to gain from a regression."""
_SHARES = np.linspace(0, 0.98, 15)
_STRATUM_PRIORS = 2.0 ** np.arange(-10, 15)
_EFFECT_PRIORS = 4.0 ** np.arange(6)
_FLAT_SHARES = np.array([0, 0.03, 0.1, 0.3, 1])
_MAX_CHAINS = 4
_MAX_CELLS_OF_ALL_CHAINS = 2**22
_MAX_LEFT_OUT_ENTRIES = 1_000_000


class Prior(NamedTuple):
    """How one step shrinks."""

    effect: float
    """The imaginary rows that pull the new parent's main effect towards none."""
    stratum: float
    """The imaginary rows in each stratum."""
    flat: float
    """The share of those that is spread evenly, and does not follow the simpler table."""


class Chain(NamedTuple):
    """An order in which to add the parents, and the priors of the margin and of each step."""

    order: list[int]
    margin: float
    priors: list[Prior]


class Smoother:
    """How one table is smoothed, as chosen on the counts of complete rows.

    `squares` holds each cell's sum of squared weights, which tells how much one row weighs.
    """

    def __init__(self, counts: np.ndarray, squares: np.ndarray, kinds: Sequence[Kind]) -> None:
        # A chain ends in each of the weakest parents, so that a stratum borrows from many sides.
        axes = range(counts.ndim - 1)
        order = sorted(axes, key=lambda axis: -information(sum_to(counts, [axis])))
        chains = min(_MAX_CHAINS, max(_MAX_CELLS_OF_ALL_CHAINS // counts.size, 1))
        orders = [[*(a for a in order if a != last), last] for last in order[::-1][:chains]]
        cells = np.flatnonzero(counts)
        width = max(counts.shape[-1], 2 * len(_STRATUM_PRIORS))
        stride = 1 + len(cells) * width // _MAX_LEFT_OUT_ENTRIES
        place = np.unravel_index(cells[::stride], counts.shape)
        tuned = [_tune(counts, squares, order, place, stride) for order in orders or [[]]]
        self._chains, self._kinds = [chain for chain, _ in tuned], kinds
        self.logistic = 0.0
        """The share of a logistic regression in the table."""
        if len(axes) > 1 and 0 < counts.sum() < _ROWS_IN_A_FULL_CELL * counts.size:
            self._regressed = counts, *self._regress(counts)
            _, table, optimism = self._regressed
            chances = np.mean([chances for _, chances in tuned], axis=0), table[place] / optimism
            mixed = np.outer(1 - _SHARES, chances[0]) + np.outer(_SHARES, chances[1])
            self.logistic = _mean(stride * np.log(mixed + 1e-300) @ counts[place], _SHARES)

    def chained(self, counts: np.ndarray) -> np.ndarray:
        """The mean of the chains' tables."""
        mean = np.zeros(counts.shape)
        for chain in self._chains:
            margin, *levels = _levels(counts, chain.order)
            table = _shrink(margin, 1 / counts.shape[-1], chain.margin)
            for level, prior in zip(levels, chain.priors, strict=True):
                table = _extend(table, level, prior)
            axes = [*chain.order, counts.ndim - 1]
            mean += table.reshape([counts.shape[a] for a in axes]).transpose(np.argsort(axes))
        return mean / len(self._chains)

    def table(self, counts: np.ndarray) -> np.ndarray:
        """The chains and the regression, each with its share."""
        if not self.logistic:
            return self.chained(counts)
        tuned_on, regressed, _ = self._regressed
        regressed = regressed if counts is tuned_on else self._regress(counts)[0]
        return (1 - self.logistic) * self.chained(counts) + self.logistic * regressed

    def _regress(self, counts: np.ndarray) -> tuple[np.ndarray, float]:
        """The table, and by Akaike how much likelier it makes a fitted row than a new one."""
        filled = counts.nonzero()
        terms, degrees = fit_logits(np.array(filled, float), self._kinds, counts[filled])
        logits = np.zeros(counts.shape)
        for axes, values in terms:
            parents = [axis.parent for axis in axes]
            shape = [size if at in parents else 1 for at, size in enumerate(counts.shape[:-1])]
            grid = values.reshape(*(counts.shape[at] for at in parents), -1)
            logits += grid.transpose(*np.argsort(parents), -1).reshape(*shape, -1)
        return softmax(logits, axis=-1), math.exp(min(degrees / counts.sum(), 50))


def sum_to(counts: np.ndarray, parents: list[int]) -> np.ndarray:
    """The counts of the child and these parents alone."""
    return counts.sum(axis=tuple(a for a in range(counts.ndim - 1) if a not in parents))


def information(pairs: np.ndarray) -> float:
    """What the rows of a two-way table say about its columns, in nats, less Akaike's penalty."""
    rows, columns = pairs.sum(axis=1), pairs.sum(axis=0)
    joint, by_row, by_column, total = (
        xlogy(n, n).sum() for n in (pairs, rows, columns, rows.sum())
    )
    free = np.count_nonzero(pairs) - np.count_nonzero(rows) - np.count_nonzero(columns) + 1
    return round(float(joint - by_row - by_column + total - max(free, 0)), 6)


def _levels(counts: np.ndarray, order: list[int]) -> list[np.ndarray]:
    """The child's margin, then for each step the counts as [earlier strata, parent, child]."""
    levels, states = [], counts.shape[-1]
    level = np.ascontiguousarray(counts.transpose([*order, counts.ndim - 1]))
    for axis in order[::-1]:
        levels.append(level.reshape(-1, counts.shape[axis], states))
        level = levels[-1].sum(axis=1)
    return [level.reshape(1, states), *levels[::-1]]


def _shrink(counts: np.ndarray, base: np.ndarray | float, prior: float) -> np.ndarray:
    return (counts + prior * base) / (counts.sum(axis=-1, keepdims=True) + prior)


def _step(counts: np.ndarray, simpler: np.ndarray, prior: Prior) -> np.ndarray:
    base = (1 - prior.flat) * simpler + prior.flat / counts.shape[-1]
    return _shrink(counts, base, prior.stratum)


def _tilt(
    table: np.ndarray, observed: np.ndarray, expected: np.ndarray, prior: np.ndarray | float
) -> np.ndarray:
    tilted = table * ((observed + prior) / (expected + prior))
    return tilted / tilted.sum(axis=-1, keepdims=True)


def _extend(table: np.ndarray, level: np.ndarray, prior: Prior) -> np.ndarray:
    tilted = _tilt(table[:, None], level.sum(axis=0), level.sum(axis=2).T @ table, prior.effect)
    return _step(level, tilted, prior).reshape(-1, table.shape[1])


def _tune(
    counts: np.ndarray,
    squares: np.ndarray,
    order: list[int],
    place: tuple[np.ndarray, ...],
    stride: int,
) -> tuple[Chain, np.ndarray]:
    """Follow, for each cell in `place`, the table that one row fewer would have given.

    Returns the chain, and the probability that it gives to each row that was left out.
    """
    states = counts.shape[-1]
    *parents, child = place
    mass = counts[place]
    unit = np.minimum(squares[place] / mass, mass)[:, None]
    seen = np.arange(len(child)), child
    left_out = np.zeros((len(child), states))
    left_out[seen] = unit[:, 0]
    # The hyperprior keeps a table with no exception so far from calling one impossible.
    hyperprior = np.log(_STRATUM_PRIORS) - 1.25 * np.log(_STRATUM_PRIORS + states)

    def scores(others: np.ndarray, base: np.ndarray) -> np.ndarray:
        """[base, stratum prior]: the log posterior, given each base's chance of each row."""
        priors = _STRATUM_PRIORS[:, None]
        chances = priors * base[:, None]
        chances += others[seen]
        totals = np.log(others.sum(axis=1) + priors) @ mass
        return stride * (np.log(chances, out=chances) @ mass - totals) + hyperprior

    margin, *levels = _levels(counts, order)
    others = np.maximum(margin - left_out, 0)
    strength = _posterior_mean(
        scores(others, np.full((1, len(mass)), 1 / states))[0], _STRATUM_PRIORS
    )
    chain = Chain(order, min(strength, states), [])
    table = _shrink(margin, 1 / states, chain.margin)
    predicted = _shrink(others, 1 / states, chain.margin)
    stratum = np.zeros(len(child), np.int64)
    for axis, level in zip(order, levels, strict=True):
        parent = parents[axis]
        observed = np.maximum(level.sum(axis=0)[parent] - left_out, 0)
        # The row leaves the expected counts twice: itself, and through the table that it moved.
        totals = level.sum(axis=2)
        mates = totals[stratum, parent][:, None]
        expected = (totals.T @ table)[parent] - mates * table[stratum] + (mates - unit) * predicted
        expected = np.maximum(expected, 0)
        others = np.maximum(level[stratum, parent] - left_out, 0)
        tilted = _tilt(predicted, observed, expected, _EFFECT_PRIORS[:, None, None])
        by_effect = np.logaddexp.reduce(scores(others, tilted[:, seen[0], child]), axis=1)
        effect = _posterior_mean(by_effect, _EFFECT_PRIORS)
        tilted = _tilt(predicted, observed, expected, effect)
        flat = _FLAT_SHARES[:, None]
        by_share = scores(others, (1 - flat) * tilted[seen] + flat / states)
        prior = Prior(
            effect,
            _posterior_mean(np.logaddexp.reduce(by_share, axis=0), _STRATUM_PRIORS),
            _mean(np.logaddexp.reduce(by_share, axis=1), _FLAT_SHARES),
        )
        chain.priors.append(prior)
        table, predicted = _extend(table, level, prior), _step(others, tilted, prior)
        stratum = stratum * level.shape[1] + parent
    return chain, predicted[seen]


def _posterior_mean(scores: np.ndarray, grid: np.ndarray) -> float:
    """The geometric mean, which unlike the best point does not jump with the rounding."""
    return math.exp(_mean(scores, np.log(grid)))


def _mean(scores: np.ndarray, grid: np.ndarray) -> float:
    """Of a grid whose points have these log posteriors."""
    weights = np.exp(scores - scores.max())
    return float(weights @ grid / weights.sum())
