"""From a user's table to a `Dataset`."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lowcit.data import diagnostics
from lowcit.data._count_kernels import MULTIPLIER, recode_column
from lowcit.data._layout import MAX_LEVELS, MISSING
from lowcit.data.bins import Sketch
from lowcit.data.cells import CellReader, Notation, check_literal, without_header
from lowcit.data.codes import put_in_bins, settle_kinds
from lowcit.data.columns import Column, read_column
from lowcit.data.counts import take_rows
from lowcit.data.dataset import Dataset, Source, blank_dataset
from lowcit.data.dependence import Dependence, with_dependence
from lowcit.data.design import Design, read_design
from lowcit.data.frames import as_frame, label_key
from lowcit.data.kinds import Reading, check_kinds, classify
from lowcit.data.measurements import Measurement, count_bins
from lowcit.data.repeats import undo_repeats
from lowcit.support.warnings import listed, warn

_TALL = 100_000
"""From so many rows, the kept codes are worth narrowing."""


def read_dataset(
    data: Any,
    reading: Reading = "auto",
    *,
    kinds: Any = None,
    counts: Hashable = None,
    weights: Hashable = None,
    interventions: Any = None,
    literal: Any = (),
    plain: bool = False,
    dependence: Dependence | None = None,
) -> Dataset:
    """Check and encode a table, with one warning for each cause of doubt.

    With `plain`, a table with no measurements is read as states alone, and one with nothing else as
    linear.
    """
    frame = as_frame(data, least_rows=2 if counts is None else 1)
    named, literal = check_kinds(kinds, frame), check_literal(literal, frame)
    dependence = dependence or Dependence()
    describing = [label for label in (counts, weights) if isinstance(label, Hashable)]
    if absent := [
        label for label in dependence.labels if label not in frame.columns or label in describing
    ]:
        indexed = isinstance(data, pd.DataFrame) and set(absent) & set(data.index.names)
        remedy = " It is in the index: pass data.reset_index()." if indexed else ""
        raise ValueError(f"data has no variable {listed(absent)} for time= or groups=.{remedy}")
    frame, header = without_header(frame, literal)
    source = read_source(frame, counts, weights, interventions)
    cases = None if counts is None else source.design.counts
    implied = dict.fromkeys(source.labels, "nominal") if reading == "nominal" else {}
    cells = CellReader(source.frame, literal, implied | named, cases)
    named |= dict.fromkeys(dependence.labels, "ignored")
    if dependence.time is not None:
        cells.read(source.frame.columns.get_loc(dependence.time), dependence.time)
    reader = _Reader(source, reading)
    columns: Iterable[Column] = (
        read_column(label, np.zeros(len(frame)))
        if named.get(label) == "ignored"
        else cells.read(at, label)
        for at, label in zip(source.positions.tolist(), source.labels, strict=True)
    )
    if plain and not named:
        columns = list(columns)
        continuous = {column.measurement for column in columns if not classify(column)[1]}
        reader.plain = (
            "auto" if len(continuous) > 1 else "continuous" if True in continuous else "nominal"
        )
    for node, column in enumerate(columns):
        reader.add(node, column, named.get(column.label))
    return reader.finish(*cells.finish(header), dependence)


def read_source(
    frame: pd.DataFrame,
    counts: Hashable = None,
    weights: Hashable = None,
    interventions: Any = None,
) -> Source:
    """Number the columns, and take out those that describe the rows."""
    design = read_design(frame, counts, weights, interventions)
    if describing := [label for label in (counts, weights) if label is not None]:
        frame = as_frame(frame.drop(columns=describing))
    given = frame.columns.tolist()
    positions = sorted(range(len(given)), key=lambda at: label_key(given[at]))
    labels = [given[at] for at in positions]
    return Source(frame, labels, np.array(positions), design)


class _Reader:
    """Takes one column at a time, so that a large continuous one need not be kept whole."""

    def __init__(self, source: Source, reading: Reading) -> None:
        self.source, self.reading = source, reading
        self.plain: Reading = reading
        """The reading of the columns that `reading` does not set aside."""
        width, rows = len(source.labels), len(source.frame)
        self.blank = blank_dataset(source)
        self.kinds, self.set_aside = self.blank.kinds, self.blank.set_aside
        self.states, self.levels = self.blank.states, self.blank.levels
        self.codes = np.zeros((width, rows), np.uint16)
        self.measurements: dict[int, Measurement] = {}
        self.digest, self.tidied = np.zeros(rows, np.uint64), False
        self.mass = None if source.design.plain else source.design.mass
        self.size = rows if self.mass is None else float(self.mass.sum())
        self.bins = count_bins(self.size)
        self.absent: dict[Hashable, float] = {}
        self.amounts: list[Column] = []
        """The last continuous column of whole numbers, which may be a table's frequencies."""

    def add(self, node: int, column: Column, named: str | None) -> None:
        if self.mass is not None:
            column = _without_unseen(column, self.mass)
        cases = column if self.source.design.counts_label is None else self._as_cases(column)
        kind, cause = classify(cases, self.reading, named)
        kind = kind if cause or self.plain == "auto" else named or self.plain
        self.kinds[node], self.tidied = kind, self.tidied or column.tidied
        if kind != "continuous" or cause:
            narrow = len(column.codes) >= _TALL and len(column.states) < np.iinfo(np.int8).max
            self.source.columns[node] = column.with_codes(np.int8) if narrow else column
        elif column.numbers is not None and (column.numbers == column.numbers.round()).all():
            self.amounts = [column]
        if cause:
            self.set_aside[node] = cause
            return
        mass = column.mass(self.mass)
        if self.mass is None:
            self.absent[column.label] = self.size - column.present
        else:
            self.absent[column.label] = self.mass @ (column.codes < 0)
        if kind == "continuous":
            self.source.sketches[node] = Sketch.of(column, mass)
        if kind == "continuous" or (kind == "ordinal" and len(mass) > MAX_LEVELS):
            self.measurements[node] = Measurement.of(column, mass, self.plain == "auto")
        if node in self.measurements and len(mass) > (self.bins if kind == "continuous" else 0):
            put_in_bins(self.blank, self.codes, node, self.measurements[node], self.bins)
            self.digest *= MULTIPLIER
            np.add(self.digest, column.codes, out=self.digest, casting="unsafe", dtype=np.uint64)
        else:
            self._code(node, column, mass)

    def finish(self, frame: pd.DataFrame, notation: Notation, dependence: Dependence) -> Dataset:
        """`frame` is the table with its cells rewritten as `notation` says."""
        tidied = self.tidied or bool(notation.rules or notation.header)
        self.source = replace(self.source, frame=frame, notation=notation, tidied=tidied)
        source, used = self.source, self.blank.active.nonzero()[0].tolist()
        kept = [source.columns[node] for node in used if node in source.columns]
        diagnostics.warn_of_twins(c for c in kept if not c.measurement)
        share = diagnostics.warn_of_missing(self.absent, self.size)

        filter_of, filters = self._filters()
        examples, design, distinct_of = self._merge_rows(used, filters)
        kept += self.amounts
        if (
            source.design.counts_label is None
            and len(kept) == len(used)
            and len(examples) == len(source.frame)
        ):
            diagnostics.warn_of_frequencies(kept)
        self.codes = np.vstack([self.codes, *filters]) if filters else self.codes
        self.codes = take_rows(self.codes, examples)
        for node, measurement in self.measurements.items():
            self.measurements[node] = measurement.on(examples)
        dataset = replace(
            self.blank,
            source=replace(source, missing_share=share),
            examples=examples,
            design=design,
            codes=self.codes,
            states=np.append(self.states, np.ones(len(filters), np.int64)),
            filter_of=filter_of,
            measurements=self.measurements,
            distinct_of=distinct_of,
        )
        if used and len(examples):
            if source.design.counts_label is None and not dependence.labels:
                dataset = self._without_repeats(dataset, used)
            dataset = settle_kinds(dataset, self.plain, self.mass)
            if dependence.labels or (
                source.design.counts_label is None and dataset.design.repeats == 1
            ):
                dataset = with_dependence(dataset, dependence)
        diagnostics.warn_of_set_aside(source.labels, dataset.set_aside)
        return dataset

    def _as_cases(self, column: Column) -> Column:
        counts = np.bincount(column.codes + 1, self.source.design.counts)[1:]
        return replace(column, counts=counts.astype(np.int64))

    def _code(self, node: int, column: Column, mass: np.ndarray) -> None:
        """Put the commonest state first, so that nothing depends on what states are called."""
        by_frequency = (-mass).argsort(kind="stable")
        recode = np.empty(len(mass) + 1, np.uint16)
        recode[0], recode[1:] = MISSING, by_frequency.argsort()
        self.states[node] = len(mass)
        if len(mass) == 2 or (self.kinds[node] != "nominal" and len(mass) <= MAX_LEVELS):
            numbered = column.states.dtype == object and not column.categorical
            numbers = column.numbers if numbered else None
            places = by_frequency if numbers is None else numbers.argsort().argsort()[by_frequency]
            self.levels[node, : len(mass)] = places
        recode_column(column.codes, recode, self.codes[node], self.digest)

    def _filters(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """One filter for each distinct set of rows in which some column was set."""
        labels, filter_of = self.source.labels, self.blank.filter_of
        numbers: dict[bytes, int] = {}
        for node, label in enumerate(labels):
            if (is_set := self.source.design.is_set.get(label)) is not None:
                filter_of[node] = numbers.setdefault(is_set.tobytes(), len(labels) + len(numbers))
        return filter_of, [np.frombuffer(rows, bool) * np.uint16(MISSING) for rows in numbers]

    def _merge_rows(
        self, used: list[int], filters: list[np.ndarray]
    ) -> tuple[np.ndarray, Design, np.ndarray]:
        """An example of each distinct row, their design, and the distinct row of each row."""
        digest = self.digest
        for set_rows in filters:
            digest = digest * MULTIPLIER + set_rows
        digest = (digest + np.uint64(1)) * MULTIPLIER
        order = ((digest ^ digest >> np.uint64(32)) * MULTIPLIER).argsort()
        if self.mass is not None:
            order = order[self.mass[order] > 0]
        if used and all(self.absent.values()):
            order = order[(self.codes[used] != MISSING).any(axis=0)[order]]
        digest = digest[order]
        new, distinct_of = (
            np.append(True, digest[1:] != digest[:-1]),
            np.full(len(self.digest), -1, np.int32),
        )
        starts, distinct_of[order] = new.nonzero()[0], new.cumsum() - 1
        return order[starts], self.source.design.merged(order, starts), distinct_of

    def _without_repeats(self, dataset: Dataset, used: list[int]) -> Dataset:
        fineness = np.ones(len(self.states))
        for node, measurement in self.measurements.items():
            fineness[node] = max(measurement.distinct / self.states[node], 1)
        codes = dataset.codes if len(used) == len(dataset.codes) else dataset.codes[used]
        cases = undo_repeats(codes, self.states[used], fineness[used], dataset.design.counts)
        if cases is None:
            return dataset
        warn(
            "Rows are repeated far beyond chance, as in a doubled file, a bootstrap or a bad join, "
            f"so the {dataset.design.counts.sum():,} rows count as {cases.sum():,}. If each "
            "repeat is a case of its own, add a column of ones and name it as counts=."
        )
        repeats = float(dataset.design.counts.sum() / cases.sum())
        return replace(dataset, design=replace(dataset.design, counts=cases, repeats=repeats))


def _without_unseen(column: Column, mass: np.ndarray) -> Column:
    """The column as if the rows that stand for no case were not there."""
    if mass.all():
        return column
    counts = np.bincount(column.codes[mass > 0] + 1, minlength=len(column.states) + 1)[1:]
    recode = np.append(np.where(counts > 0, (counts > 0).cumsum() - 1, -1), -1).astype(np.int32)
    seen = counts > 0
    return replace(
        column, codes=recode[column.codes], states=column.states[seen], counts=counts[seen]
    )
