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

from lowcit.networks.families import fit_logits
from lowcit.networks.terms import ColumnKind

_ROWS_IN_A_FULL_CELL = 50
"""With so many rows for each cell, a table has little to gain from a regression."""
_REGRESSION_SHARES = np.linspace(0, 0.98, 15)
"""These shares of the regression are weighed. The chains always keep some, as they follow the
counts."""
_STRATUM_PRIORS = 2.0 ** np.arange(-10, 15)
"""These values of `Prior.stratum` are weighed, in rows: from a strict rule to an idle parent."""
_EFFECT_PRIORS = 4.0 ** np.arange(6)
"""These values of `Prior.effect` are weighed, in rows: from a free main effect to next to none."""
_FLAT_SHARES = np.array([0, 0.03, 0.1, 0.3, 1])
"""These values of `Prior.flat` are weighed: from following the simpler table to ignoring it."""
_MAX_CHAINS = 4
"""A table is the mean of at most so many chains, since each costs as much as the first."""
_MAX_CELLS_OF_ALL_CHAINS = 2**22
"""A large table has fewer chains, so that together they have at most so many cells."""
_MAX_LEFT_OUT_ENTRIES = 1_000_000
"""Tuning leaves rows out of only a sample of the cells, to keep its arrays to about this size."""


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

    def table(self, counts: np.ndarray) -> np.ndarray:
        margin, *levels = _levels(counts, self.order)
        table = _shrink(margin, 1 / counts.shape[-1], self.margin)
        for level, prior in zip(levels, self.priors, strict=True):
            table = _extend(table, level, prior)
        axes = [*self.order, counts.ndim - 1]
        return table.reshape([counts.shape[axis] for axis in axes]).transpose(np.argsort(axes))


class Smoother:
    """How one table is smoothed, as chosen on the counts of complete rows.

    `squares` holds each cell's sum of squared weights, which tells how much one row weighs.
    """

    def __init__(
        self, counts: np.ndarray, squares: np.ndarray, kinds: Sequence[ColumnKind]
    ) -> None:
        self._kinds = kinds
        self._tuned_on = counts
        left_out = _LeftOutRows(counts, squares)
        tuned = [_tune(counts, order, left_out) for order in _chain_orders(counts)]
        self._chains = [chain for chain, _ in tuned]
        self.regression_share = 0.0
        """The share of a logistic regression in the table."""
        parent_count = counts.ndim - 1
        if parent_count > 1 and 0 < counts.sum() < _ROWS_IN_A_FULL_CELL * counts.size:
            self._regressed, optimism = _regress(counts, kinds)
            by_chains = np.mean([chances for _, chances in tuned], axis=0)
            by_regression = self._regressed[left_out.cells] / optimism
            self.regression_share = _choose_share(by_chains, by_regression, left_out)

    def chained(self, counts: np.ndarray) -> np.ndarray:
        """The mean of the chains' tables."""
        total = np.zeros(counts.shape)
        for chain in self._chains:
            total += chain.table(counts)
        return total / len(self._chains)

    def table(self, counts: np.ndarray) -> np.ndarray:
        """The chains and the regression, each with its share."""
        share = self.regression_share
        if not share:
            return self.chained(counts)
        if counts is self._tuned_on:
            regressed = self._regressed
        else:
            regressed, _ = _regress(counts, self._kinds)
        return (1 - share) * self.chained(counts) + share * regressed


def information(pairs: np.ndarray) -> float:
    """What the rows of a two-way table say about its columns, in nats, less Akaike's penalty."""
    rows = pairs.sum(axis=1)
    columns = pairs.sum(axis=0)
    gain = _n_log_n(pairs) - _n_log_n(rows) - _n_log_n(columns) + _n_log_n(rows.sum())
    degrees = np.count_nonzero(pairs) - np.count_nonzero(rows) - np.count_nonzero(columns) + 1
    # Rounding makes ties exact, so that they break the same way whatever the order of the rows.
    return round(float(gain - max(int(degrees), 0)), 6)


def _n_log_n(counts: np.ndarray) -> float:
    return xlogy(counts, counts).sum()


def _chain_orders(counts: np.ndarray) -> list[list[int]]:
    """Orders of the parents, strongest first but for the last.

    A chain ends in each of the weakest parents, so that a stratum borrows from many sides.
    """
    parents = range(counts.ndim - 1)
    if not parents:
        return [[]]

    def strength(parent: int) -> float:
        others = tuple(other for other in parents if other != parent)
        return information(counts.sum(axis=others))

    strongest_first = sorted(parents, key=strength, reverse=True)
    chain_count = min(_MAX_CHAINS, max(_MAX_CELLS_OF_ALL_CHAINS // counts.size, 1))
    orders = []
    for last in strongest_first[::-1][:chain_count]:
        earlier = [parent for parent in strongest_first if parent != last]
        orders.append([*earlier, last])
    return orders


def _regress(counts: np.ndarray, kinds: Sequence[ColumnKind]) -> tuple[np.ndarray, float]:
    """The table of a logistic regression, and its optimism.

    That is, by Akaike, how many times likelier it makes a fitted row than a new one.
    """
    filled = counts.nonzero()
    terms, degrees = fit_logits(np.array(filled, float), kinds, counts[filled])
    logits = np.zeros(counts.shape)
    for term in terms:
        parents = [axis.parent for axis in term.axes]
        grid = term.values.reshape(*(counts.shape[parent] for parent in parents), -1)
        # The grid is turned to the table's order of axes, and broadcast over the other parents.
        shape = [size if axis in parents else 1 for axis, size in enumerate(counts.shape[:-1])]
        logits += grid.transpose(*np.argsort(parents), -1).reshape(*shape, -1)
    return softmax(logits, axis=-1), math.exp(min(degrees / counts.sum(), 50))


def _levels(counts: np.ndarray, order: list[int]) -> list[np.ndarray]:
    """The child's margin, then for each step the counts as [earlier strata, parent, child]."""
    states = counts.shape[-1]
    levels = []
    summed = np.ascontiguousarray(counts.transpose([*order, counts.ndim - 1]))
    for axis in reversed(order):
        level = summed.reshape(-1, counts.shape[axis], states)
        levels.append(level)
        summed = level.sum(axis=1)
    return [summed.reshape(1, states), *reversed(levels)]


def _shrink(counts: np.ndarray, base: np.ndarray | float, prior: float) -> np.ndarray:
    """The distributions after adding `prior` imaginary rows that follow `base`."""
    return (counts + prior * base) / (counts.sum(axis=-1, keepdims=True) + prior)


def _shrink_strata(counts: np.ndarray, simpler: np.ndarray, prior: Prior) -> np.ndarray:
    base = (1 - prior.flat) * simpler + prior.flat / counts.shape[-1]
    return _shrink(counts, base, prior.stratum)


def _tilt(
    table: np.ndarray, observed: np.ndarray, expected: np.ndarray, prior: np.ndarray | float
) -> np.ndarray:
    """A table times a parent's main effect: the shrunk ratio of observed to expected counts."""
    tilted = table * ((observed + prior) / (expected + prior))
    return tilted / tilted.sum(axis=-1, keepdims=True)


def _extend(table: np.ndarray, level: np.ndarray, prior: Prior) -> np.ndarray:
    """One step of a chain: the table as [stratum, child], with one parent more."""
    observed = level.sum(axis=0)
    expected = level.sum(axis=2).T @ table
    tilted = _tilt(table[:, None], observed, expected, prior.effect)
    return _shrink_strata(level, tilted, prior).reshape(-1, table.shape[1])


class _LeftOutRows:
    """One row from each of a sample of a table's filled cells, to be left out in turn."""

    def __init__(self, counts: np.ndarray, squares: np.ndarray) -> None:
        states = counts.shape[-1]
        filled = np.flatnonzero(counts)
        entries_for_a_cell = max(states, 2 * len(_STRATUM_PRIORS))
        self.stride = 1 + len(filled) * entries_for_a_cell // _MAX_LEFT_OUT_ENTRIES
        """The number of filled cells that each stands for."""
        self.cells = np.unravel_index(filled[:: self.stride], counts.shape)
        """For each axis, the rows' states."""
        self.mass = counts[self.cells]
        """The mass of each row's cell."""
        self.weights = np.minimum(squares[self.cells] / self.mass, self.mass)
        """The mass of each row itself."""
        self._observed = np.arange(len(self.mass)), self.cells[-1]
        self._counts = np.zeros((len(self.mass), states))
        self._counts[self._observed] = self.weights
        # The hyperprior keeps a table with no exception so far from calling one impossible.
        self._hyperprior = np.log(_STRATUM_PRIORS) - 1.25 * np.log(_STRATUM_PRIORS + states)

    def removed_from(self, counts: np.ndarray) -> np.ndarray:
        """Counts as [row, child], each line without its own row."""
        return np.maximum(counts - self._counts, 0)

    def chances(self, tables: np.ndarray) -> np.ndarray:
        """From distributions as [..., row, child], the probability of each row's own state."""
        rows, states = self._observed
        return tables[..., rows, states]

    def log_posteriors(self, others: np.ndarray, base_chances: np.ndarray) -> np.ndarray:
        """[base, stratum prior]: how well shrinking towards each base predicts the rows.

        `others` are the counts of each row's stratum without it; `base_chances` is [base, row].
        """
        priors = _STRATUM_PRIORS[:, None]
        numerators = priors * base_chances[:, None]
        numerators += others[self._observed]
        log_numerators = np.log(numerators, out=numerators) @ self.mass
        log_denominators = np.log(others.sum(axis=1) + priors) @ self.mass
        return self.stride * (log_numerators - log_denominators) + self._hyperprior


def _tune(counts: np.ndarray, order: list[int], left_out: _LeftOutRows) -> tuple[Chain, np.ndarray]:
    """Choose a chain's priors step by step, following the table that one row fewer would give.

    Returns the chain, and the probability that it gives to each row that was left out.
    """
    states = counts.shape[-1]
    row_count = len(left_out.mass)
    margin, *levels = _levels(counts, order)
    others = left_out.removed_from(margin)
    (log_posteriors,) = left_out.log_posteriors(others, np.full((1, row_count), 1 / states))
    margin_prior = min(_geometric_mean(log_posteriors, _STRATUM_PRIORS), states)
    # `table` is that of all the rows. `predicted` has each row's line of it, had it been left out.
    table = _shrink(margin, 1 / states, margin_prior)
    predicted = _shrink(others, 1 / states, margin_prior)
    stratum = np.zeros(row_count, np.int64)
    priors = []
    for axis, level in zip(order, levels, strict=True):
        parent = left_out.cells[axis]
        observed = left_out.removed_from(level.sum(axis=0)[parent])
        # The row leaves the expected counts twice: itself, and through the table that it moved.
        totals = level.sum(axis=2)
        alike = totals[stratum, parent][:, None]
        from_other_strata = (totals.T @ table)[parent] - alike * table[stratum]
        expected = from_other_strata + (alike - left_out.weights[:, None]) * predicted
        expected = np.maximum(expected, 0)
        others = left_out.removed_from(level[stratum, parent])

        every_tilt = _tilt(predicted, observed, expected, _EFFECT_PRIORS[:, None, None])
        effect = _choose_effect_prior(every_tilt, others, left_out)
        tilted = _tilt(predicted, observed, expected, effect)
        prior = _choose_stratum_prior(effect, tilted, others, left_out)

        priors.append(prior)
        table = _extend(table, level, prior)
        predicted = _shrink_strata(others, tilted, prior)
        stratum = stratum * counts.shape[axis] + parent
    return Chain(order, margin_prior, priors), left_out.chances(predicted)


def _choose_effect_prior(tilted: np.ndarray, others: np.ndarray, left_out: _LeftOutRows) -> float:
    """`Prior.effect`, given the predictions under each as [effect prior, row, child]."""
    log_posteriors = left_out.log_posteriors(others, left_out.chances(tilted))
    return _geometric_mean(np.logaddexp.reduce(log_posteriors, axis=1), _EFFECT_PRIORS)


def _choose_stratum_prior(
    effect: float, tilted: np.ndarray, others: np.ndarray, left_out: _LeftOutRows
) -> Prior:
    """The rest of a step's prior, given the predictions under its main effect as [row, child]."""
    flat = _FLAT_SHARES[:, None]
    base_chances = (1 - flat) * left_out.chances(tilted) + flat / tilted.shape[-1]
    log_posteriors = left_out.log_posteriors(others, base_chances)
    return Prior(
        effect=effect,
        stratum=_geometric_mean(np.logaddexp.reduce(log_posteriors, axis=0), _STRATUM_PRIORS),
        flat=_posterior_mean(np.logaddexp.reduce(log_posteriors, axis=1), _FLAT_SHARES),
    )


def _choose_share(
    by_chains: np.ndarray, by_regression: np.ndarray, left_out: _LeftOutRows
) -> float:
    """The regression's share, given the probability that each model gives to the rows left out."""
    shares = _REGRESSION_SHARES
    mixed = np.outer(1 - shares, by_chains) + np.outer(shares, by_regression)
    log_posteriors = left_out.stride * np.log(mixed + 1e-300) @ left_out.mass
    return _posterior_mean(log_posteriors, shares)


def _posterior_mean(log_posteriors: np.ndarray, grid: np.ndarray) -> float:
    """The mean over a grid, which unlike the best point does not jump with the rounding."""
    weights = np.exp(log_posteriors - log_posteriors.max())
    return float(weights @ grid / weights.sum())


def _geometric_mean(log_posteriors: np.ndarray, grid: np.ndarray) -> float:
    return math.exp(_posterior_mean(log_posteriors, np.log(grid)))
