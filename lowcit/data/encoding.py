"""Turning a table's columns into codes, and its rows into distinct rows with counts.

Each column is folded into a 64-bit digest of every row as it is coded. Sorting by the digests then
brings equal rows together, in an order that depends on their content alone.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowcit.data import diagnostics
from lowcit.data._count_kernels import MULTIPLIER, recode_column
from lowcit.data._layout import MAX_LEVELS, MISSING
from lowcit.data.bins import Sketch
from lowcit.data.columns import Column
from lowcit.data.counts import take_rows
from lowcit.data.dataset import Dataset, Source
from lowcit.data.design import Design
from lowcit.data.kinds import UNDECIDED, Reading, classify
from lowcit.data.measurements import Measurement, count_bins

_MAY_HAVE_ORDER = ("ordinal", "continuous", UNDECIDED)
"""The kinds whose states keep their places in an order, so that an effect can have a sign."""
_TALL = 100_000
"""From so many rows, the codes of the kept columns are narrowed to a byte, to save memory."""


class _DistinctRows(NamedTuple):
    """These three are as in `Dataset`."""

    examples: np.ndarray
    design: Design
    distinct_of: np.ndarray


class TableEncoder:
    """Takes one column at a time, so that a large continuous one need not be kept whole.

    `reading` decides which columns are set aside, and `usable_as` how the others are read.
    """

    def __init__(self, source: Source, reading: Reading, usable_as: Reading) -> None:
        width = len(source.labels)
        rows = len(source.frame)
        self._design = source.design
        self._reading = reading
        self._usable_as = usable_as
        self.mass = None if source.design.plain else source.design.mass
        """The weight of each of the source's rows, unless that is 1."""
        self._size = rows if self.mass is None else float(self.mass.sum())
        self._bins = count_bins(self._size)

        self._kinds: list[str] = []
        self._set_aside: dict[int, str] = {}
        self._codes = np.zeros((width, rows), np.uint16)
        self._states = np.ones(width, np.int64)
        self._levels = np.full((width, MAX_LEVELS), -1)
        self._binned = np.zeros(width, bool)
        self._measurements: dict[int, Measurement] = {}
        self._columns: dict[int, Column] = {}
        self._sketches: dict[int, Sketch] = {}
        self._digests = np.zeros(rows, np.uint64)
        self._tidied = False
        self._missing_cases: dict[Hashable, float] = {}
        self._whole_amounts: Column | None = None
        """The last continuous column of whole numbers, which may be a table's frequencies."""

    def add(self, column: Column, named_kind: str | None) -> None:
        """Encode the next column."""
        node = len(self._kinds)
        if self.mass is not None:
            column = _without_unseen(column, self.mass)
        kind, cause = classify(self._in_cases(column), self._reading, named_kind)
        if not cause and self._usable_as != "auto":
            kind = named_kind or self._usable_as
        self._kinds.append(kind)
        self._tidied |= column.tidied
        if cause or kind != "continuous":
            self._columns[node] = _narrowed(column)
        elif column.numbers is not None and (column.numbers == column.numbers.round()).all():
            self._whole_amounts = column
        if cause:
            self._set_aside[node] = cause
        else:
            self._encode(node, column, kind)

    def finish(self, source: Source) -> Dataset:
        """The dataset of the added columns. `source` has the cells as they were read."""
        used = [node for node in range(len(self._kinds)) if node not in self._set_aside]
        kept = [self._columns[node] for node in used if node in self._columns]
        diagnostics.warn_of_twins(column for column in kept if not column.measurement)
        missing_share = diagnostics.warn_of_missing(self._missing_cases, self._size)

        filter_of, filters = _experiment_filters(source)
        examples, design, distinct_of = self._merge_rows(used, filters)
        if self._whole_amounts is not None:
            kept.append(self._whole_amounts)
        none_repeated = len(examples) == len(source.frame)
        if self._design.counts_label is None and len(kept) == len(used) and none_repeated:
            diagnostics.warn_of_frequencies(kept)

        # Each buffer is replaced in turn, so that a tall table is never held twice.
        if filters:
            self._codes = np.vstack([self._codes, *filters])
        self._codes = take_rows(self._codes, examples)
        for node, measurement in self._measurements.items():
            self._measurements[node] = measurement.on(examples)
        return Dataset(
            source=replace(
                source,
                columns=self._columns,
                sketches=self._sketches,
                missing_share=missing_share,
                tidied=source.tidied or self._tidied,
            ),
            kinds=self._kinds,
            set_aside=self._set_aside,
            examples=examples,
            design=design,
            codes=self._codes,
            states=np.append(self._states, np.ones(len(filters), np.int64)),
            levels=self._levels,
            filter_of=filter_of,
            binned=self._binned,
            measurements=self._measurements,
            distinct_of=distinct_of,
        )

    def _in_cases(self, column: Column) -> Column:
        """The column with the cases in each state, where a row stands for several."""
        if self._design.counts_label is None:
            return column
        return replace(column, counts=column.mass(self._design.counts).astype(np.int64))

    def _encode(self, node: int, column: Column, kind: str) -> None:
        if self.mass is None:
            self._missing_cases[column.label] = self._size - column.present
        else:
            self._missing_cases[column.label] = self.mass @ (column.codes < 0)
        state_mass = column.mass(self.mass)
        continuous = kind == "continuous"
        long_ordinal = kind == "ordinal" and len(state_mass) > MAX_LEVELS
        if continuous:
            self._sketches[node] = Sketch.of(column, state_mass)
        if continuous or long_ordinal:
            curved = self._usable_as == "auto"
            self._measurements[node] = Measurement.of(column, state_mass, curved)
        if long_ordinal or (continuous and len(state_mass) > self._bins):
            self._code_bins(node, column)
        else:
            self._code_states(node, column, state_mass)

    def _code_bins(self, node: int, column: Column) -> None:
        self._codes[node] = self._measurements[node].bins(self._bins)
        self._states[node] = self._bins
        self._levels[node, : self._bins] = range(self._bins)
        self._binned[node] = True
        # Rows are equal only if their values are, and not merely their bins.
        self._digests *= MULTIPLIER
        np.add(self._digests, column.codes, out=self._digests, casting="unsafe", dtype=np.uint64)

    def _code_states(self, node: int, column: Column, state_mass: np.ndarray) -> None:
        """Put the commonest state first, so that nothing depends on what states are called."""
        states = len(state_mass)
        by_frequency = (-state_mass).argsort(kind="stable")
        self._states[node] = states
        if states == 2 or (self._kinds[node] in _MAY_HAVE_ORDER and states <= MAX_LEVELS):
            self._levels[node, :states] = _ranks_of_states(column)[by_frequency]
        recode = np.empty(states + 1, np.uint16)
        recode[0] = MISSING
        recode[1:] = by_frequency.argsort()
        recode_column(column.codes, recode, self._codes[node], self._digests)

    def _merge_rows(self, used: list[int], filters: list[np.ndarray]) -> _DistinctRows:
        """Rows that stand for no case, or have no cell, are left out."""
        digests = self._digests
        for set_rows in filters:
            digests = digests * MULTIPLIER + set_rows
        digests = (digests + np.uint64(1)) * MULTIPLIER
        scrambled = (digests ^ (digests >> np.uint64(32))) * MULTIPLIER
        order = scrambled.argsort()
        del scrambled
        if self.mass is not None:
            order = order[self.mass[order] > 0]
        if used and all(self._missing_cases.values()):
            has_cell = (self._codes[used] != MISSING).any(axis=0)
            order = order[has_cell[order]]

        digests = digests[order]
        is_new = np.append(True, digests[1:] != digests[:-1])
        starts = is_new.nonzero()[0]
        distinct_of = np.full(len(self._digests), -1, np.int32)
        distinct_of[order] = is_new.cumsum() - 1
        return _DistinctRows(order[starts], self._design.merged(order, starts), distinct_of)


def _experiment_filters(source: Source) -> tuple[np.ndarray, list[np.ndarray]]:
    """`Dataset.filter_of`, and a filter for each distinct set of rows in which a column was set."""
    width = len(source.labels)
    filter_of = np.full(width, -1)
    numbers: dict[bytes, int] = {}
    for node, label in enumerate(source.labels):
        if label in source.design.is_set:
            set_rows = source.design.is_set[label].tobytes()
            filter_of[node] = numbers.setdefault(set_rows, width + len(numbers))
    filters = [
        np.where(np.frombuffer(set_rows, bool), np.uint16(MISSING), np.uint16(0))
        for set_rows in numbers
    ]
    return filter_of, filters


def _ranks_of_states(column: Column) -> np.ndarray:
    """The states are in order already, unless they are numbers that were saved as text."""
    if column.states.dtype == object and not column.categorical and column.numbers is not None:
        return column.numbers.argsort().argsort()
    return np.arange(len(column.states))


def _narrowed(column: Column) -> Column:
    fits_a_byte = len(column.states) < np.iinfo(np.int8).max
    return column.with_codes(np.int8) if fits_a_byte and len(column.codes) >= _TALL else column


def _without_unseen(column: Column, mass: np.ndarray) -> Column:
    """The column as if the rows that stand for no case were not there."""
    if mass.all():
        return column
    counts = np.bincount(column.codes[mass > 0] + 1, minlength=len(column.states) + 1)[1:]
    seen = counts > 0
    new_codes = np.where(seen, seen.cumsum() - 1, -1)
    codes = np.append(new_codes, -1).astype(np.int32)[column.codes]
    return replace(column, codes=codes, states=column.states[seen], counts=counts[seen])
