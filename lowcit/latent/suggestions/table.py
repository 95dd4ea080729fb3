"""The data as the search for hidden nodes sees them: usable columns of few states.

A *row* is a distinct row of the table, and its *mass* is the number of cases that it stands for.
A row is repeated as several *draws*, which share its mass. Each draw takes its own values for the
hidden nodes and the missing cells, so that together they stand for the row's posterior.
"""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from lowcit.graphs.knowledge import Rules
from lowcit.latent.suggestions.binning import searched_codes
from lowcit.learning.draft import Prior
from lowcit.networks.likelihood import DistrictLikelihood
from lowcit.networks.patterns import number_rows
from lowcit.networks.structure import Structure

_MIN_DRAWS = 4_000
"""A small table gets at least this many draws, so that several show each case's posterior."""
_MAX_DRAWS = 20_000
"""A huge table gets about this many draws, or one for each row, to limit the cost of a step."""
_MAX_ASSOCIATES = 12
"""A column's parents are sought first among this many columns, to limit the cost of a step."""
_CACHED_DRAWS = 2**19
"""To limit memory, each cache keeps as many entries as hold about this many draws in all."""


class MergedRows(NamedTuple):
    """A table's rows, merged where they agree on some columns."""

    examples: np.ndarray
    """For each merged row, one of the table's rows."""
    mass: np.ndarray
    """The cases in each merged row."""
    copies: np.ndarray
    """The number of draws in each merged row."""
    draws: np.ndarray
    """The table's draws, in the order of their merged rows."""


class SearchTable:
    """The active columns, numbered from 0. Hidden nodes take the numbers from `width` on."""

    def __init__(self, prior: Prior) -> None:
        # These lines take all that the search needs from the learner.
        self.dataset = prior.dataset
        self.nodes: list[int] = prior.active.nonzero()[0].tolist()
        """Each column's number in the dataset."""
        self.derived = prior.derived
        """The sources of each column that is a function of others, in the dataset's numbers."""
        self.tests = prior.tests
        """The learner's tests, which take the dataset's numbers and see the columns unbinned."""
        self.alpha = prior.alpha
        self.workers = prior.options.workers
        counted = prior.features.counted
        rules = prior.rules
        screening = prior.low_order

        self.width = len(self.nodes)
        self.mass = self.dataset.design.mass
        searched = [searched_codes(self.dataset, node, counted[node]) for node in self.nodes]
        self.codes = np.array([codes for codes, _ in searched])
        """[column, row], with -1 for a missing cell."""
        self.binned = [binned for _, binned in searched]
        """For each column, whether some of its values share a code."""
        self.sizes: tuple[int, ...] = tuple((self.codes.max(axis=1) + 1).tolist())
        self.incomplete = bool((self.codes < 0).any())
        self.missing_shares = (self.codes < 0) @ self.mass / self.mass.sum()
        self.penalty = math.log(max(self.dataset.design.size, math.e**2)) / 2
        """What BIC charges for a parameter, and never less than AIC does."""
        self.margin = -math.log(self.alpha)
        """The gain in score that counts as evidence."""

        pairs = np.ix_(self.nodes, self.nodes)
        self.rules = Rules(
            allowed=rules.allowed[pairs],
            required=self.renumbered(rules.required),
            tier=rules.tier[self.nodes],
            exogenous=rules.exogenous[self.nodes],
            order=None,
        )
        self.adjacent = screening.adjacent[pairs]
        """The dependent pairs that no one column separates: the prior graph."""
        self.explained = screening.separator[pairs] >= 0
        """The dependent pairs that some one column separates."""
        self.dependent = self.adjacent | self.explained
        self.strength = np.nan_to_num(screening.strength[pairs])
        """The mutual information of each pair."""
        self.associates = [
            self.strongest(column, dependent.nonzero()[0].tolist())
            for column, dependent in enumerate(self.dependent)
        ]
        """For each column, those that depend on it most, the strongest first."""
        self._lay_out_draws()

    def _lay_out_draws(self) -> None:
        """Repeat each row in proportion to its mass, and share that mass among the draws."""
        cases = self.mass.sum()
        parts_per_case = math.ceil(_MIN_DRAWS / cases)
        draws_per_case = min(parts_per_case, max(_MAX_DRAWS, len(self.mass)) / cases)
        # The small subtraction keeps a rounding error from adding a draw.
        copies = np.ceil(self.mass * draws_per_case - 1e-9).astype(np.int64).clip(1)
        self.row_of_draw = np.arange(len(copies)).repeat(copies)
        self.first_draws = copies.cumsum() - copies
        """For each row, the first of its draws."""
        self.draw_mass = (self.mass / copies)[self.row_of_draw]

        # The score counts whole units, so a row's first draws take what does not divide evenly.
        counts = self.dataset.counts
        units_each, spare_units = np.divmod(counts.weights * parts_per_case, copies)
        rank_in_row = np.arange(len(self.row_of_draw)) - self.first_draws[self.row_of_draw]
        self.draw_units = units_each[self.row_of_draw]
        self.draw_units[rank_in_row < spare_units[self.row_of_draw]] += 1
        self.unit = counts.unit / parts_per_case
        """The cases that one of `draw_units` stands for."""

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy leaves the caches behind."""
        caches = ("_cached_merge", "likelihood")
        return {name: value for name, value in vars(self).items() if name not in caches}

    def filled(self, codes: np.ndarray) -> "SearchTable":
        """The complete table with a row for each of these draws. A draft fits either table."""
        table = copy.copy(self)
        table.codes = codes[: self.width].astype(np.int16)
        table.incomplete = False
        table.missing_shares = np.zeros(self.width)
        table.mass = self.draw_mass
        table.row_of_draw = np.arange(len(self.row_of_draw))
        table.first_draws = table.row_of_draw
        return table

    def renumbered(self, parents: Sequence[Sequence[int]]) -> list[list[int]]:
        """A graph on the dataset's columns, as one on these."""
        column_of = {node: column for column, node in enumerate(self.nodes)}
        return [
            [column_of[parent] for parent in parents[node] if parent in column_of]
            for node in self.nodes
        ]

    def strongest(self, column: int, others: Iterable[int]) -> list[int]:
        """The few of `others` that say most about a column, the strongest first."""
        ranked = sorted(others, key=lambda other: (-self.strength[column, other], other))
        return ranked[:_MAX_ASSOCIATES]

    def merged_on(self, nodes: Iterable[int]) -> MergedRows:
        """The rows that differ in the columns among these nodes."""
        columns = {node for node in nodes if node < self.width}
        return self._cached_merge(tuple(sorted(columns)))

    @cached_property
    def likelihood(self) -> Callable[..., tuple[DistrictLikelihood, np.ndarray]]:
        """`_build_likelihood`, with its latest answers kept."""
        return lru_cache(self._cache_size)(self._build_likelihood)

    @cached_property
    def _cached_merge(self) -> Callable[[tuple[int, ...]], MergedRows]:
        return lru_cache(self._cache_size)(self._merge)

    @property
    def _cache_size(self) -> int:
        return 1 + _CACHED_DRAWS // len(self.row_of_draw)

    def _merge(self, columns: tuple[int, ...]) -> MergedRows:
        merged_of_row, examples = number_rows(self.codes[list(columns)])
        # The narrowest integers sort fastest.
        narrowest = np.min_scalar_type(len(examples))
        merged_of_draw = merged_of_row.astype(narrowest)[self.row_of_draw]
        return MergedRows(
            examples=examples,
            mass=np.bincount(merged_of_row, self.mass),
            copies=np.bincount(merged_of_draw),
            draws=merged_of_draw.argsort(kind="stable"),
        )

    def _build_likelihood(
        self, families: tuple[tuple[int, ...], ...], states: tuple[int, ...]
    ) -> tuple[DistrictLikelihood, np.ndarray]:
        """A district's likelihood on the rows that differ within it, and the mass of those rows.

        Each family lists the parents and then the node. `states` are those of these nodes.
        """
        parents = {family[-1]: family[:-1] for family in families}
        sizes = dict(enumerate(self.sizes))
        sizes.update(zip(parents, states, strict=True))
        nodes = range(max(sizes) + 1)
        structure = Structure(
            (sizes.get(node, 1) for node in nodes), (parents.get(node, ()) for node in nodes)
        )
        members = {member for family in families for member in family}
        merged = self.merged_on(members)
        codes = {node: self.codes[node, merged.examples] for node in members if node < self.width}
        return DistrictLikelihood(structure, list(parents), codes), merged.mass
