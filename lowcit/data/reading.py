"""From a user's table to a `Dataset`: its cells, its kinds, its repeats and its dependence."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lowcit.data import diagnostics
from lowcit.data.cells import CellReader, check_literal, only_cases
from lowcit.data.codes import settle_kinds
from lowcit.data.columns import NEARLY_ALL, Column, read_column
from lowcit.data.dataset import Dataset, Source
from lowcit.data.dependence import Dependence, with_dependence
from lowcit.data.design import read_design
from lowcit.data.encoding import TableEncoder
from lowcit.data.frames import as_frame, label_key
from lowcit.data.kinds import IDENTIFIER, IGNORED, Reading, check_kinds, classify
from lowcit.data.repeats import undo_repeats
from lowcit.data.timeline import has_index_of_dates, with_index_as_column
from lowcit.support.warnings import listed, warn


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
    named_kinds = check_kinds(kinds, frame)
    literal = check_literal(literal, frame)
    dependence = dependence or Dependence()
    if dependence.needs_index:
        frame, dependence = timed_by_index(frame, dependence)
    _check_time_and_groups(data, frame, dependence, describing=(counts, weights))
    frame, layout = only_cases(frame, literal)
    source = read_source(frame, counts, weights, interventions)

    implied_kinds = dict.fromkeys(source.labels, "nominal") if reading == "nominal" else {}
    cases = None if counts is None else source.design.counts
    cells = CellReader(source.frame, literal, implied_kinds | named_kinds, cases)
    if dependence.time is not None:  # It is no variable, but its dates may need rewriting.
        cells.read(source.frame.columns.get_loc(dependence.time), dependence.time)
    named_kinds |= dict.fromkeys(dependence.labels, IGNORED)
    columns: Iterable[Column] = _read_columns(source, cells, named_kinds)
    usable_as = reading
    if plain and not named_kinds:
        columns = list(columns)
        usable_as = _plainest_reading(columns)

    encoder = TableEncoder(source, reading, usable_as)
    for column in columns:
        encoder.add(column, named_kinds.get(column.label))
    frame, notation = cells.finish(layout)
    rewritten = bool(notation.rules or notation.header or notation.totals)
    dataset = encoder.finish(replace(source, frame=frame, notation=notation, tidied=rewritten))

    if dataset.active.any() and len(dataset.examples):
        if counts is None and not dependence.labels:
            dataset = _without_repeats(dataset)
        dataset = settle_kinds(dataset, usable_as, encoder.mass)
        # Rows that stand for several cases have no order or unit to be found.
        if dependence.labels or (counts is None and not dataset.design.repeated):
            dataset = with_dependence(dataset, dependence)
    diagnostics.warn_of_set_aside(source.labels, dataset.set_aside)
    return dataset


def read_source(
    frame: pd.DataFrame,
    counts: Hashable = None,
    weights: Hashable = None,
    interventions: Any = None,
) -> Source:
    """Number the columns, and take out those that describe the rows."""
    design = read_design(frame, counts, weights, interventions)
    describing = [label for label in (counts, weights) if label is not None]
    if describing:
        frame = as_frame(frame.drop(columns=describing))
    given = frame.columns.tolist()
    positions = sorted(range(len(given)), key=lambda position: label_key(given[position]))
    labels = [given[position] for position in positions]
    return Source(frame, labels, np.array(positions), design)


def timed_by_index(frame: pd.DataFrame, told: Dependence) -> tuple[pd.DataFrame, Dependence]:
    """For lags that were asked for without time=: the index of dates as a column, named so."""
    if not has_index_of_dates(frame):
        raise ValueError(
            f"lags={told.lags} needs to know each row's time. Name its column as time=, or give "
            "data an index of dates."
        )
    label = "time" if frame.index.name is None else frame.index.name
    while label in frame.columns:
        label = f"{label} (index)"
    return with_index_as_column(frame, label), replace(told, time=label, indexed=True)


def _check_time_and_groups(
    data: Any, frame: pd.DataFrame, dependence: Dependence, describing: Iterable[Any]
) -> None:
    """Each must be a column, and none of those that are `describing` the counts or the weights."""
    taken = [label for label in describing if isinstance(label, Hashable)]
    absent = [label for label in dependence.labels if label not in frame.columns or label in taken]
    if absent:
        indexed = isinstance(data, pd.DataFrame) and set(absent) & set(data.index.names)
        remedy = " It is in the index: pass data.reset_index()." if indexed else ""
        raise ValueError(f"data has no variable {listed(absent)} for time= or groups=.{remedy}")


def _read_columns(
    source: Source, cells: CellReader, named_kinds: Mapping[Hashable, str]
) -> Iterator[Column]:
    """In the order of their numbers. An ignored column may hold anything, so it is not read."""
    for position, label in zip(source.positions.tolist(), source.labels, strict=True):
        if named_kinds.get(label) == IGNORED:
            yield read_column(label, np.zeros(len(source.frame)))
        else:
            yield cells.read(position, label)


def _plainest_reading(columns: list[Column]) -> Reading:
    """States if no usable column is a measurement, lines if all are, and else each as it is."""
    measured = []
    for column in columns:
        _, cause = classify(column)
        if not cause:
            measured.append(column.measurement)
    if not any(measured):
        return "nominal"
    return "continuous" if all(measured) else "auto"


def _identifiers(dataset: Dataset) -> list[Column]:
    """The columns that tell nearly all the rows apart."""
    causes = dataset.set_aside
    columns = [dataset.source.columns[node] for node in causes if causes[node] == IDENTIFIER]
    return [column for column in columns if len(column.states) > NEARLY_ALL * len(column.codes)]


def _without_repeats(dataset: Dataset) -> Dataset:
    """With the counts from before the rows were copied, if they were."""
    given = dataset.design.counts
    if given.max() == 1:
        return dataset
    identifiers = _identifiers(dataset)
    # A copy repeats its row's name. Numbers may have been added later, but only a file that was
    # copied as a whole outweighs them.
    named = any(column.numbers is None for column in identifiers)
    if named or (identifiers and np.gcd.reduce(given) == 1):
        return dataset
    used = dataset.active_nodes
    fineness = np.ones(len(dataset.labels))
    for node, measurement in dataset.measurements.items():
        fineness[node] = max(_effective_values(measurement.ranks) / dataset.states[node], 1)
    codes = dataset.codes if len(used) == len(dataset.codes) else dataset.codes[used]
    cases = undo_repeats(codes, dataset.states[used], fineness[used], given)
    if cases is None:
        return dataset
    warn(
        "Rows are repeated far beyond chance, as in a doubled file, a bootstrap or a bad join, "
        f"so the {given.sum():,} rows count as {cases.sum():,}. If each "
        "repeat is a case of its own, add a column of ones and name it as counts=."
    )
    repeats = float(given.sum() / cases.sum())
    return replace(dataset, design=replace(dataset.design, counts=cases, repeats=repeats))


def _effective_values(ranks: np.ndarray) -> float:
    """The number of equally common values with which two distinct rows would tie as often."""
    _, counts = np.unique(ranks[~np.isnan(ranks)], return_counts=True)
    return float(counts.sum() ** 2 / max(counts @ counts, 1))
