"""The learner's `Problem` as the search for hidden nodes sees it: usable columns of few states."""

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from lowcit.data import Dataset
from lowcit.data.bins import Bins, Sketch
from lowcit.data.columns import FEW_VALUES, Column
from lowcit.data.measurements import count_bins
from lowcit.graphs.knowledge import Rules
from lowcit.learning.problem import Problem
from lowcit.networks.likelihood import DistrictLikelihood
from lowcit.networks.patterns import number_rows
from lowcit.networks.structure import Structure

_MIN_DRAWS, _MAX_DRAWS = 4_000, 20_000
"""Draws stand for a posterior: several for each case of a small table, fewer in a huge one."""
_MAX_ASSOCIATES = 12
_CACHED_DRAWS = 2**19
"""Margins and likelihoods are kept, as many of each as hold about so many draws in all."""


class Margin(NamedTuple):
    """A table's rows, merged where they agree on some columns."""

    examples: np.ndarray
    """For each merged row, one of the table's."""
    mass: np.ndarray
    copies: np.ndarray
    draws: np.ndarray
    """The table's draws, in the order of their merged rows."""


def bins_for(dataset: Dataset) -> int:
    """Two bins would hide a third state, and six make the children's tables too large."""
    return min(max(count_bins(dataset.design.size), 3), 5)


def choose_bins(dataset: Dataset, node: int) -> Bins | None:
    """The bins of a column that has too many values to be a node of a discrete network."""
    source = dataset.source
    if node in source.sketches:
        return source.sketches[node].bins(bins_for(dataset))
    column = source.column(node)
    if dataset.kinds[node] == "ordinal" and len(column.states) > FEW_VALUES and not column.ordered:
        return None if column.numbers is None else _even_bins(dataset, column)
    return None


def as_states(column: Column, bins: Bins | None) -> Column:
    """The column in its bins, if it has any."""
    if bins is None:
        return column
    codes = np.append(bins.place(column), -1).astype(np.int32)[column.codes]
    counts = np.bincount(codes + 1, minlength=len(bins.names) + 1)[1:]
    return Column(column.label, codes, np.array(bins.names, object), counts, True, False, True)


def _even_bins(dataset: Dataset, column: Column) -> Bins:
    mass = np.bincount(
        column.codes[dataset.examples] + 1, dataset.design.mass, len(column.states) + 1
    )
    return Sketch.of(column, mass[1:]).bins(bins_for(dataset))


def _searched_codes(dataset: Dataset, node: int, counted: bool) -> tuple[np.ndarray, bool]:
    """A column's codes, -1 where missing, and whether neighbouring values share one."""
    if dataset.kinds[node] == "nominal":
        return dataset.codes[node].astype(np.int16), False
    column = dataset.source.column(node)
    values, bins = len(column.states), choose_bins(dataset, node)
    if bins is None and values > bins_for(dataset) and not counted:
        if column.ordered or column.numbers is None:
            column = replace(column, states=np.arange(values))
        bins = _even_bins(dataset, column)
    column = as_states(column, bins)
    return column.codes[dataset.examples].astype(np.int16), len(column.states) < values


class Table:
    """The active columns, numbered from 0. Hidden nodes take the numbers from `width` on."""

    def __init__(self, problem: Problem) -> None:
        dataset, self.problem = problem.dataset, problem
        self.nodes: list[int] = problem.active.nonzero()[0].tolist()
        """Each column's number in the dataset."""
        self.width, self.mass = len(self.nodes), dataset.design.mass
        codes, self.pooled = zip(
            *(_searched_codes(dataset, n, problem.families.counted[n]) for n in self.nodes),
            strict=True,
        )
        self.codes = np.array(codes)
        self.sizes: tuple[int, ...] = tuple((self.codes.max(axis=1) + 1).tolist())
        self.incomplete = bool((self.codes < 0).any())
        self.missing_shares = (self.codes < 0) @ self.mass / self.mass.sum()
        self.penalty = math.log(max(dataset.design.size, math.e**2)) / 2
        """What BIC charges for a parameter, and never less than AIC does."""
        self.margin = -math.log(problem.options.alpha)
        """The gain in score that counts as evidence."""

        rules, among = problem.rules, np.ix_(self.nodes, self.nodes)
        required, nodes = self.renumbered(rules.required), self.nodes
        self.rules = Rules(
            rules.allowed[among], required, rules.tier[nodes], rules.exogenous[nodes], None
        )
        self.adjacent = problem.low_order.adjacent[among]
        self.explained = problem.low_order.separator[among] >= 0
        """The dependent pairs that some one column separates."""
        self.dependent = self.adjacent | self.explained
        self.strength = np.nan_to_num(problem.low_order.strength[among])
        """The mutual information of each pair."""
        self.associates = [
            self.strongest(column, flags.nonzero()[0].tolist())
            for column, flags in enumerate(self.dependent)
        ]
        self._lay_out_draws(dataset)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not callable(value)}

    def filled(self, codes: np.ndarray) -> "Table":
        """The complete table with a row for each of these draws. A draft fits either table."""
        table = copy.copy(self)  # without the caches, by __getstate__
        table.codes, table.incomplete = codes[: self.width].astype(np.int16), False
        table.mass, table.rows = self.draw_mass, np.arange(len(self.rows))
        table.firsts, table.missing_shares = table.rows, np.zeros(self.width)
        return table

    def merged_on(self, nodes: Iterable[int]) -> Margin:
        """The rows that differ in the columns among these nodes."""
        return self._margin(tuple(sorted({node for node in nodes if node < self.width})))

    @cached_property
    def _margin(self) -> Callable[[tuple[int, ...]], Margin]:
        def merge(columns: tuple[int, ...]) -> Margin:
            ranks, examples = number_rows(self.codes[list(columns)])
            # The narrowest integers sort fastest.
            merged = ranks.astype(np.min_scalar_type(len(examples)))[self.rows]
            draws = merged.argsort(kind="stable")
            return Margin(examples, np.bincount(ranks, self.mass), np.bincount(merged), draws)

        return lru_cache(1 + _CACHED_DRAWS // len(self.rows))(merge)

    @cached_property
    def likelihood(self) -> Callable[..., tuple[DistrictLikelihood, np.ndarray]]:
        """From a district's families and its nodes' states to its likelihood and rows' mass."""

        def build(families: Any, states: tuple[int, ...]) -> tuple[DistrictLikelihood, np.ndarray]:
            given = {family[-1]: family[:-1] for family in families}
            sizes = dict(enumerate(self.sizes)) | dict(zip(given, states, strict=True))
            nodes = range(max(sizes) + 1)
            model = Structure((sizes.get(n, 1) for n in nodes), (given.get(n, ()) for n in nodes))
            members = {member for family in families for member in family}
            merged = self.merged_on(members)
            codes = {n: self.codes[n, merged.examples] for n in members if n < self.width}
            return DistrictLikelihood(model, list(given), codes), merged.mass

        return lru_cache(1 + _CACHED_DRAWS // len(self.rows))(build)

    def renumbered(self, parents: list[list[int]]) -> list[list[int]]:
        """A graph on the dataset's columns, as one on these."""
        place = {node: at for at, node in enumerate(self.nodes)}
        return [[place[other] for other in parents[node] if other in place] for node in self.nodes]

    def strongest(self, column: int, others: Iterable[int]) -> list[int]:
        """The few of `others` that say most about a column, the strongest first."""
        ranked = sorted(others, key=lambda other: (-self.strength[column, other], other))
        return ranked[:_MAX_ASSOCIATES]

    def _lay_out_draws(self, dataset: Dataset) -> None:
        cases = self.mass.sum()
        finer = math.ceil(_MIN_DRAWS / cases)
        per_case = min(finer, max(_MAX_DRAWS, len(self.mass)) / cases)
        units, self.unit = dataset.counts.weights * finer, dataset.counts.unit / finer
        copies = np.ceil(self.mass * per_case - 1e-9).astype(np.int64).clip(1)
        self.rows = np.arange(len(units)).repeat(copies)
        """For each draw, its distinct row."""
        self.firsts = copies.cumsum() - copies
        rank = np.arange(len(self.rows)) - self.firsts[self.rows]
        self.units = (units // copies)[self.rows] + (rank < (units % copies)[self.rows])
        self.draw_mass = (self.mass / copies)[self.rows]
