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
from scipy.special import xlogy

from lowcit.networks import _smoothing_kernels as kernels
from lowcit.networks.families import LogitFitter
from lowcit.networks.patterns import sample_by_mass
from lowcit.networks.structure import count
from lowcit.networks.terms import ColumnKind, Term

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
_MAX_CELLS_OF_ALL_CHAINS = 2**19
"""A large table has fewer chains, so that together they have at most so many cells."""
_MAX_LEFT_OUT_ROWS = 4000
"""Tuning leaves out a sample of at most so many rows, which is plenty for three priors a step."""
_MAX_LEFT_OUT_ENTRIES = 2**18
"""Those rows times the child's states are at most so many, which bounds the time."""
_LEAST_REGRESSED_CELLS = 2000
"""EM spreads a row with gaps over many cells. A regression takes a sample of them, of two for each
case but no fewer than this."""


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

    order: tuple[int, ...]
    margin: float
    priors: tuple[Prior, ...]


class Smoother:
    """How one table is smoothed, as chosen on the counts of complete rows.

    `squares` holds each cell's sum of squared weights, which tells how much one row weighs.
    """

    def __init__(
        self, counts: np.ndarray, squares: np.ndarray, kinds: Sequence[ColumnKind]
    ) -> None:
        self._tuned_on = counts
        self._new_counts_seen = 0
        self._logits = LogitFitter(kinds)
        filled = _FilledCells.of(counts)
        left_out = _LeftOutRows(filled, squares)
        tuner = _Tuner(counts, left_out)
        tuned = [tuner.tune(order) for order in _chain_orders(filled)]
        self._chains = [tuning.chain for tuning in tuned]
        self.regression_share = 0.0
        """The share of a logistic regression in the table."""
        parent_count = counts.ndim - 1
        cases = filled.mass.sum()
        if parent_count > 1 and 0 < cases < _ROWS_IN_A_FULL_CELL * counts.size:
            self._regressed, degrees = self._regress(filled)
            # By Akaike, the regression makes a fitted row so many times likelier than a new one.
            optimism = math.exp(min(degrees / cases, 50))
            by_chains = np.mean([left_out.chances(tuning.predicted) for tuning in tuned], axis=0)
            by_regression = self._regressed[tuple(left_out.cells)] / optimism
            self.regression_share = _choose_share(by_chains, by_regression, left_out)

    def chained(self, counts: np.ndarray) -> np.ndarray:
        """The mean of the chains' tables."""
        levels = _Levels(counts)
        if counts.ndim == 1:
            return levels.margin_table(self._chains[0].margin)
        total = np.zeros(counts.shape)
        for chain in self._chains:
            levels.add_table(chain, total)
        total /= len(self._chains)
        return total

    def table(self, counts: np.ndarray) -> np.ndarray:
        """The chains and the regression, each with its share."""
        table = self.chained(counts)
        if not self.regression_share:
            return table
        if counts is not self._tuned_on:
            self._tuned_on = counts
            self._new_counts_seen += 1
            # Each refit jitters a little, and EM can settle only between two. So the regression
            # follows the first new counts, the second, the fourth and so on.
            if self._new_counts_seen.bit_count() == 1:
                self._regressed, _ = self._regress(_FilledCells.of(counts))
        table *= 1 - self.regression_share
        table += self.regression_share * self._regressed
        return table

    def _regress(self, filled: "_FilledCells") -> tuple[np.ndarray, float]:
        """The table of a logistic regression, and its effective number of parameters."""
        draws = max(2 * round(filled.mass.sum()), _LEAST_REGRESSED_CELLS)
        drawn, mass = sample_by_mass(filled.mass, draws)
        terms, degrees, _ = self._logits.fit(filled.cells(drawn).astype(float), mass)
        return _table_of_logits(terms, filled.shape), degrees


class _FilledCells(NamedTuple):
    """The cells of a table that have any mass."""

    shape: tuple[int, ...]
    places: np.ndarray
    """In the flattened table."""
    mass: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray) -> "_FilledCells":
        places = np.flatnonzero(counts > 0)
        return cls(counts.shape, places, counts.take(places))

    def cells(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The states of some, as [axis, cell]."""
        return np.array(np.unravel_index(self.places[chosen], self.shape))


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


def _chain_orders(filled: _FilledCells) -> list[tuple[int, ...]]:
    """Orders of the parents, strongest first but for the last.

    A chain ends in each of the weakest parents, so that a stratum borrows from many sides.
    """
    shape = filled.shape
    parents = range(len(shape) - 1)
    if len(parents) < 2:
        return [tuple(parents)]
    cells = filled.cells()

    def strength(parent: int) -> float:
        return information(count(cells[[parent, -1]], (shape[parent], shape[-1]), filled.mass))

    strongest_first = sorted(parents, key=strength, reverse=True)
    chain_count = min(_MAX_CHAINS, max(_MAX_CELLS_OF_ALL_CHAINS // math.prod(shape), 1))
    orders = []
    for last in strongest_first[::-1][:chain_count]:
        earlier = [parent for parent in strongest_first if parent != last]
        orders.append((*earlier, last))
    return orders


def _table_of_logits(terms: Sequence[Term], shape: tuple[int, ...]) -> np.ndarray:
    """A regression's probabilities in every cell of a table."""
    # The child's axis comes first and the parents join from the last on, so that most terms are
    # added to a small table, and along long runs of cells.
    logits = np.zeros((shape[-1], *[1] * (len(shape) - 1)))
    by_first_parent: dict[int, np.ndarray] = {}
    for term in terms:
        parents = [axis.parent for axis in term.axes]
        grid = term.values.reshape(*(shape[parent] for parent in parents), -1)
        sizes = [size if axis in parents else 1 for axis, size in enumerate(shape[:-1])]
        turned = grid.transpose(-1, *np.argsort(parents)).copy().reshape(-1, *sizes)
        first = min(parents, default=len(shape))
        by_first_parent[first] = by_first_parent.get(first, 0) + turned
    for first in sorted(by_first_parent, reverse=True):
        logits = logits + by_first_parent[first]
    logits -= logits.max(axis=0)
    odds = np.exp(logits, out=logits)
    odds /= odds.sum(axis=0)
    return np.broadcast_to(np.moveaxis(odds, 0, -1), shape)


class _Levels:
    """A table's counts given only some of the parents, and the tables that chains make of them.

    A parent that is summed out keeps an axis of length one. Chains that start alike share both.
    """

    def __init__(self, counts: np.ndarray) -> None:
        self._parents = frozenset(range(counts.ndim - 1))
        self._counts = {self._parents: np.ascontiguousarray(counts)}
        self._tables: dict[Chain, np.ndarray] = {}

    def counts(self, parents: Sequence[int]) -> np.ndarray:
        kept = frozenset(parents)
        if kept not in self._counts:
            nearest = min((known for known in self._counts if known > kept), key=len)
            parent = min(nearest - kept)
            finer = self.counts([*kept, parent])
            level = _around(finer, parent)
            summed = np.zeros((len(level), level[0, 0].size))
            kernels.sum_out_parent(level.reshape(*level.shape[:2], -1), summed)
            shape = [1 if axis == parent else size for axis, size in enumerate(finer.shape)]
            self._counts[kept] = summed.reshape(shape)
        return self._counts[kept]

    def sum_along(self, order: tuple[int, ...]) -> None:
        """Make a chain's levels from the finest down, so that each takes one pass over the last."""
        for steps in reversed(range(len(order))):
            self.counts(order[:steps])

    def margin_table(self, prior: float) -> np.ndarray:
        margin = self.counts(())
        return (margin + prior / margin.size) / (margin.sum() + prior)

    def table(self, chain: Chain) -> np.ndarray:
        if chain not in self._tables:
            if chain.order:
                table = np.zeros(self.counts(chain.order).shape)
                self.add_table(chain, table)
            else:
                table = self.margin_table(chain.margin)
            self._tables[chain] = table
        return self._tables[chain]

    def add_table(self, chain: Chain, out: np.ndarray) -> None:
        """The last step of a chain, which is added to `out`."""
        self.sum_along(chain.order)
        parent = chain.order[-1]
        prior = chain.priors[-1]
        shorter = Chain(chain.order[:-1], chain.margin, chain.priors[:-1])
        observed, expected = self.margins(shorter, parent)
        kernels.add_extended(
            _around(self.counts(chain.order), parent),
            _around(self.table(shorter), parent)[:, 0],
            _ratios(observed, expected, prior.effect),
            prior.stratum,
            prior.flat,
            _around(out, parent),
        )

    def margins(self, chain: Chain, parent: int) -> tuple[np.ndarray, np.ndarray]:
        """The counts as [a further parent, child], and those that the chain's table expects."""
        level = _around(self.counts((*chain.order, parent)), parent)
        observed = np.zeros((level.shape[1], level.shape[3]))
        expected = np.zeros(observed.shape)
        kernels.add_margins(level, _around(self.table(chain), parent)[:, 0], observed, expected)
        return observed, expected


def _around(table: np.ndarray, parent: int) -> np.ndarray:
    """A view as [earlier axes, parent, later axes, child]."""
    shape = table.shape
    return table.reshape(math.prod(shape[:parent]), shape[parent], -1, shape[-1])


def _ratios(observed: np.ndarray, expected: np.ndarray, prior: float) -> np.ndarray:
    """A parent's main effect: the shrunk ratio of observed to expected counts."""
    return (observed + prior) / (expected + prior)


class _LeftOutRows:
    """One row from each of a sample of a table's filled cells, to be left out in turn.

    Counts and distributions of the rows are [child, row].
    """

    def __init__(self, filled: _FilledCells, squares: np.ndarray) -> None:
        states = filled.shape[-1]
        draws = max(min(_MAX_LEFT_OUT_ROWS, _MAX_LEFT_OUT_ENTRIES // states), 1)
        drawn, mass = sample_by_mass(filled.mass, draws)
        # Rows of one mass are quicker to sum if they stand together.
        by_mass = mass.argsort(kind="stable")
        drawn = drawn[by_mass]
        self.mass = mass[by_mass]
        self.cells = filled.cells(drawn)
        """[axis, row]: the rows' states."""
        cell_mass = filled.mass[drawn]
        self.weights = np.minimum(squares.take(filled.places[drawn]) / cell_mass, cell_mass)
        """The mass of each row itself, where `mass` is all that it stands for."""
        self._observed = self.cells[-1] * len(drawn) + np.arange(len(drawn))
        # The hyperprior keeps a table with no exception so far from calling one impossible.
        self._hyperprior = np.log(_STRATUM_PRIORS) - 1.25 * np.log(_STRATUM_PRIORS + states)

    def lines_of(self, table: np.ndarray) -> np.ndarray:
        """Each row's line of a table, in which some parents may be summed out."""
        strata = np.zeros(len(self.mass), int)
        for size, states in zip(table.shape[:-1], self.cells, strict=False):
            if size > 1:
                strata = strata * size + states
        return _lines(table.reshape(-1, table.shape[-1]), strata)

    def removed_from(self, counts: np.ndarray) -> np.ndarray:
        """Each row's counts without the row itself."""
        others = counts.copy()
        others.put(self._observed, np.maximum(self.chances(counts) - self.weights, 0))
        return others

    def chances(self, distributions: np.ndarray) -> np.ndarray:
        """The entry of each row's own state."""
        return distributions.take(self._observed)

    def log_normalisers(self, others: np.ndarray) -> np.ndarray:
        """[stratum prior]: the part of the log-posterior that is the same for every base.

        `others` are the counts of each row's stratum without it.
        """
        return self._hyperprior - _summed_logs(others.sum(axis=0)[None], self.mass)[0]

    def log_fits(self, others: np.ndarray, base_chances: np.ndarray) -> np.ndarray:
        """[base, stratum prior]: the other part, given each base's chances as [base, row]."""
        alike = self.chances(others)
        # A row that is alone in its cell has a term that needs no logarithm for each prior.
        is_shared = alike > 0
        shared_mass = self.mass[is_shared]
        base_chances = np.maximum(base_chances, 1e-100)
        offsets = (alike / base_chances).compress(is_shared, axis=1)
        fits = _summed_logs(offsets, shared_mass)
        fits += np.log(_STRATUM_PRIORS) * (self.mass.sum() - shared_mass.sum())
        return fits + (np.log(base_chances) @ self.mass)[:, None]


def _summed_logs(offsets: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """[line of `offsets`, stratum prior]: the sum over the rows of log(offset + prior)."""
    sums = np.zeros((len(offsets), len(_STRATUM_PRIORS)))
    scratch = np.ones(len(_STRATUM_PRIORS))
    kernels.add_summed_logs(offsets, mass, _STRATUM_PRIORS, scratch, sums)
    return sums


def _lines(table: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Some lines of a table, as [child, line]."""
    return np.ascontiguousarray(table.take(chosen, axis=0).T)


class _Tuning(NamedTuple):
    chain: Chain
    predicted: np.ndarray
    """Each left-out row's line of the chain's table, had that been made without the row."""


class _Tuner:
    """Chooses a chain's priors step by step, following the table that one row fewer would give."""

    def __init__(self, counts: np.ndarray, left_out: _LeftOutRows) -> None:
        self._levels = _Levels(counts)
        self._left_out = left_out
        self._states = counts.shape[-1]
        self._tuned: dict[tuple[int, ...], _Tuning] = {}

    def tune(self, order: tuple[int, ...]) -> _Tuning:
        if order not in self._tuned:
            self._levels.sum_along(order)
            self._tuned[order] = self._step(order) if order else self._margin()
        return self._tuned[order]

    def _margin(self) -> _Tuning:
        left_out = self._left_out
        others = left_out.removed_from(left_out.lines_of(self._levels.counts(())))
        flat = np.full((1, len(left_out.mass)), 1 / self._states)
        log_posteriors = left_out.log_fits(others, flat)[0] + left_out.log_normalisers(others)
        prior = min(_geometric_mean(log_posteriors, _STRATUM_PRIORS), self._states)
        return _Tuning(Chain((), prior, ()), _shrink(others, flat, prior))

    def _step(self, order: tuple[int, ...]) -> _Tuning:
        left_out = self._left_out
        chain, predicted = self.tune(order[:-1])
        parent_states = left_out.cells[order[-1]]
        observed, expected = self._levels.margins(chain, order[-1])
        observed = left_out.removed_from(_lines(observed, parent_states))
        in_stratum = left_out.lines_of(self._levels.counts(order))
        others = left_out.removed_from(in_stratum)
        # The row leaves the expected counts twice: itself, and through the table that it moved.
        alike = in_stratum.sum(axis=0)
        expected = _lines(expected, parent_states)
        expected -= alike * left_out.lines_of(self._levels.table(chain))
        expected += (alike - left_out.weights) * predicted
        np.maximum(expected, 0, out=expected)

        def tilted(effect: float) -> np.ndarray:
            odds = predicted * _ratios(observed, expected, effect)
            return odds / odds.sum(axis=0)

        log_normalisers = left_out.log_normalisers(others)
        by_effect = np.array([left_out.chances(tilted(effect)) for effect in _EFFECT_PRIORS])
        log_posteriors = left_out.log_fits(others, by_effect) + log_normalisers
        effect = _geometric_mean(np.logaddexp.reduce(log_posteriors, axis=1), _EFFECT_PRIORS)

        simpler = tilted(effect)
        by_flat = self._flattened(left_out.chances(simpler), _FLAT_SHARES[:, None])
        log_posteriors = left_out.log_fits(others, by_flat) + log_normalisers
        prior = Prior(
            effect=effect,
            stratum=_geometric_mean(np.logaddexp.reduce(log_posteriors, axis=0), _STRATUM_PRIORS),
            flat=_posterior_mean(np.logaddexp.reduce(log_posteriors, axis=1), _FLAT_SHARES),
        )
        predicted = _shrink(others, self._flattened(simpler, prior.flat), prior.stratum)
        return _Tuning(Chain(order, chain.margin, (*chain.priors, prior)), predicted)

    def _flattened(self, chances: np.ndarray, share: np.ndarray | float) -> np.ndarray:
        return (1 - share) * chances + share / self._states


def _shrink(counts: np.ndarray, base: np.ndarray, prior: float) -> np.ndarray:
    """The distributions, as [child, row], with `prior` imaginary rows that follow `base`."""
    return (counts + prior * base) / (counts.sum(axis=0) + prior)


def _choose_share(
    by_chains: np.ndarray, by_regression: np.ndarray, left_out: _LeftOutRows
) -> float:
    """The regression's share, given the probability that each model gives to the rows left out."""
    shares = _REGRESSION_SHARES
    mixed = np.outer(1 - shares, by_chains) + np.outer(shares, by_regression)
    return _posterior_mean(np.log(mixed + 1e-300) @ left_out.mass, shares)


def _posterior_mean(log_posteriors: np.ndarray, grid: np.ndarray) -> float:
    """The mean over a grid, which unlike the best point does not jump with the rounding."""
    weights = np.exp(log_posteriors - log_posteriors.max())
    return float(weights @ grid / weights.sum())


def _geometric_mean(log_posteriors: np.ndarray, grid: np.ndarray) -> float:
    return math.exp(_posterior_mean(log_posteriors, np.log(grid)))
