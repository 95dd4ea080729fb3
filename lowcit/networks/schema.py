"""What a result remembers of its table, so that rows are always put into the same states."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from lowcit.data import Dataset, as_frame, label_key
from lowcit.data.bins import Bins, Sketch, measure
from lowcit.data.cells import Notation
from lowcit.data.columns import Column, read_column, read_columns
from lowcit.data.design import Design, read_design
from lowcit.data.kinds import UNDECIDED, classify
from lowcit.data.timeline import Timeline
from lowcit.networks.experiments import Experiments
from lowcit.support.warnings import abridged, listed, warn

MAX_BINS = 8
_BIN_BUDGETS = ((2**16, 3), (2**20, 2))
"""While a table has more cells than the first number, its columns lose bins, down to the second."""


@dataclass(frozen=True)
class States:
    """The states of a column that is not binned."""

    names: list[Any]
    ordered: bool = False
    """Whether their order may mean something, as that of numbers does."""

    def place(self, column: Column) -> np.ndarray:
        """The position of each of the column's states, or -1. A file turns 1 into "1" and back."""
        places = {_as_text(name): at for at, name in enumerate(self.names)}
        places.update((name, at) for at, name in enumerate(self.names))
        found = (
            places.get(state, places.get(_as_text(state), -1)) for state in _plain(column.states)
        )
        return np.fromiter(found, int)


Coding = Bins | States


@dataclass(frozen=True)
class Variable:
    """A column that stands in the network."""

    seen: np.ndarray
    """Its states; left empty where there is a sketch."""
    declared: pd.Index | None
    """A categorical's categories."""
    sketch: Sketch | None
    """Where a continuous column that is not constant may be cut."""
    ranked: bool = False
    """Whether a categorical declares an order."""

    @classmethod
    def of(cls, column: Column, dtype: Any) -> "Variable":
        """A column that keeps its states."""
        return cls(column.states, getattr(dtype, "categories", None), None, column.ordered)

    @property
    def varies(self) -> bool:
        return self.sketch is not None or len(self.seen) > 1

    @property
    def ordered(self) -> bool:
        return self.ranked or all(isinstance(state, Real) for state in self.states())

    def states(self) -> list[Any]:
        if self.declared is None:
            return _plain(self.seen)
        tidied = read_column(None, pd.Series(self.declared))
        return _plain(tidied.states[pd.unique(tidied.codes[tidied.codes >= 0])])


@dataclass(frozen=True)
class Schema:
    """Each column's states or quantiles, and the design of the table. It holds no row."""

    variables: dict[Hashable, Variable]
    size: float
    """The effective number of rows."""
    counts: Hashable
    weights: Hashable
    experiments: Experiments | None
    notation: Notation
    timeline: Timeline | None
    repeats: tuple[int, float] = (0, 1.0)
    """The length of the learned table, and how many times it held each case."""

    @classmethod
    def of(cls, dataset: Dataset) -> "Schema":
        source, variables = dataset.source, {}
        typed = source.sketches or any(column.categorical for column in source.columns.values())
        dtypes = source.frame.dtypes.tolist() if typed else [None] * len(source.labels)
        for node in np.argsort(source.positions).tolist():
            label, dtype = source.labels[node], dtypes[source.positions[node]]
            sketch = source.sketches.get(node)
            # A test such as Fisher's z reads categories as numbers, but they are fitted as states.
            read = dataset.measurements.get(node)
            forced = isinstance(dtype, pd.CategoricalDtype) and read and not read.curved
            if sketch is not None and not forced:
                variables[label] = Variable(np.empty(0), None, sketch)
            elif dataset.kinds[node] != "ignored" and (forced or node in source.columns):
                variables[label] = Variable.of(
                    source.columns.get(node) or source.column(node), dtype
                )
            elif dataset.kinds[node] != "ignored":
                variables[label] = Variable(np.empty(0), None, None)
        for name, (label, _) in lags_of(source.timeline).items():
            if name in variables and label in variables:
                variables[name] = variables[label]
        is_set, size = source.design.is_set, (source.design.size / dataset.design.repeats)
        experiments = Experiments.of(source.frame, is_set) if is_set else None
        return cls(
            variables,
            size,
            source.design.counts_label,
            source.design.weights_label,
            experiments,
            source.notation,
            source.timeline,
            (len(source.frame), dataset.design.repeats),
        )

    @property
    def continuous(self) -> bool:
        """Whether every column that varies is continuous."""
        varied = [variable for variable in self.variables.values() if variable.varies]
        return bool(varied) and all(variable.sketch is not None for variable in varied)

    @property
    def units(self) -> dict[Hashable, str]:
        """Of the measurements that vary."""
        return {label: v.sketch.unit for label, v in self.variables.items() if v.sketch}

    @property
    def time(self) -> Hashable:
        return self.timeline and self.timeline.time

    @property
    def groups(self) -> Hashable:
        return self.timeline and self.timeline.groups

    def in_use(self, dag: nx.DiGraph) -> "Schema":
        """Without the lags that act on nothing."""
        idle = {name for name in lags_of(self.timeline) if name not in dag or not dag.succ[name]}
        return replace(self, variables={n: v for n, v in self.variables.items() if n not in idle})

    def reader(self, codings: Mapping[Hashable, Any]) -> "Reader":
        return Reader(self.notation, codings, self.timeline)

    def rows_of(self, frame: pd.DataFrame, interventions: Any) -> Design:
        """The design of a table to be fitted. None stands for the interventions of the learning."""
        if interventions is None and self.experiments is not None:
            interventions = self.experiments.mask_for(frame)
        mask = None if interventions is False else interventions
        rows = read_design(frame, self.counts, self.weights, mask)
        length, times = self.repeats
        return rows.recounted(rows.counts / times) if len(frame) == length else rows

    def widened(self, frame: pd.DataFrame, columns: Iterable[Column]) -> "Schema":
        """With room for the states that another table holds or declares, and this one lacked."""
        variables = dict(self.variables)
        for column in columns:
            known, dtype = variables[column.label], frame[column.label].dtype
            if known.sketch is not None:
                continue
            if not known.varies and known.declared is None and len(column.states) > 1:
                if (kind := classify(column)[0]) == "ignored":
                    del variables[column.label]
                    continue
                if kind == "continuous" or (kind == UNDECIDED and column.measurement):
                    sketch = Sketch.of(column, column.counts)
                    variables[column.label] = Variable(np.empty(0), None, sketch)
                    continue
            states, other = known.states(), Variable.of(column, dtype)
            if known.declared is None and set(states) <= set(other.states()):
                variables[column.label] = other
            elif new := _plain(column.states[States(states).place(column) < 0]):
                every = states + new
                every = sorted(every, key=label_key) if known.declared is None else every
                variables[column.label] = Variable(np.fromiter(every, object), None, None)
        return replace(self, variables=variables)

    def codings(self, dag: nx.DiGraph, max_bins: int = MAX_BINS) -> dict[Hashable, Coding]:
        """The states of each variable, with fewer bins where the DAG's tables would be huge."""
        wanted = min(max(round(self.size**0.25), 2), max_bins)
        # A column with no value at all still needs one state to stand in the network.
        states = {
            label: variable.states() or ["missing"]
            for label, variable in self.variables.items()
            if variable.sketch is None
        }
        sizes = {
            label: min(wanted, len(v.sketch.shares) + 1) if v.sketch else len(states[label])
            for label, v in self.variables.items()
        }
        families = [
            sorted((label for label in (node, *dag.pred[node]) if label in sizes), key=label_key)
            for node in sorted(sizes.keys() & dag, key=label_key)
        ]
        for (cells, fewest), family in ((b, f) for b in _BIN_BUDGETS for f in families):
            binned = [label for label in family if label not in states]
            while binned and math.prod(sizes[label] for label in family) > cells:
                if sizes[finest := max(binned, key=sizes.__getitem__)] <= fewest:
                    break
                sizes[finest] -= 1
        # A column has the same bins at every lag.
        for _ in range(2):
            for name, (label, _) in lags_of(self.timeline).items():
                if name not in states and {name, label} <= sizes.keys():
                    sizes[name] = sizes[label] = min(sizes[name], sizes[label])
        return {
            label: variable.sketch.bins(sizes[label])
            if variable.sketch
            else States(states[label], variable.ordered)
            for label, variable in self.variables.items()
        }

    def discretize(self, dag: nx.DiGraph, data: Any) -> pd.DataFrame:
        """The network's columns of `data`, as categoricals over its states."""
        return self.reader(self.in_use(dag).codings(dag)).discretize(data)


@dataclass(frozen=True)
class Reader:
    """Puts new rows into a network's terms."""

    notation: Notation
    codings: Mapping[Hashable, Any]
    """Each column's `States` or `Bins`, or the unit of a measurement that stays a number."""
    timeline: Timeline | None

    def with_lags(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Rows that lack the time column have no past, and a lag that is given stays as it is."""
        lags = {n: lag for n, lag in lags_of(self.timeline).items() if n in self.codings}
        wanted = {n: lag for n, lag in lags.items() if n not in frame and lag[0] in frame}
        if self.timeline is None or not wanted or self.timeline.time not in frame:
            return frame
        return replace(self.timeline, lags=wanted).with_lags(frame)

    def discretize(self, data: Any) -> pd.DataFrame:
        frame = self._select(data, ())
        binned = frame.copy(deep=False)
        for at, (label, cells) in enumerate(self._read(frame).items()):
            coding = self.codings[label]
            ordered = isinstance(coding, Bins) or getattr(frame.dtypes.iloc[at], "ordered", False)
            names, codes = pd.Index(coding.names, tupleize_cols=False), np.nan_to_num(cells, nan=-1)
            binned.isetitem(at, pd.Categorical.from_codes(codes.astype(int), names, ordered))
        return binned

    def values(
        self, data: Any, labels: Sequence[Hashable], unread: Sequence[Hashable] = ()
    ) -> tuple[np.ndarray, pd.Index]:
        """[label, row] of codes and measurements, NaN where missing or absent; and the index."""
        frame = self._select(data, unread)
        cells, absent = self._read(frame), np.full(len(frame), np.nan)
        return np.array([cells.get(label, absent) for label in labels]), frame.index

    def _select(self, data: Any, unread: Sequence[Hashable]) -> pd.DataFrame:
        frame = as_frame(data, least_rows=0)
        if not (labels := [label for label in frame.columns if label in self.codings]):
            raise ValueError(f"data has none of the network's columns, {listed(self.codings)}.")
        if self.timeline is None:
            return self.notation.apply(frame[[label for label in labels if label not in unread]])
        frame = self.with_lags(self.notation.apply(frame))
        return frame[[n for n in frame.columns if n in self.codings and n not in unread]]

    def _read(self, frame: pd.DataFrame) -> dict[Hashable, np.ndarray]:
        cells, unknown = {}, []
        for column in read_columns(frame):
            cells[column.label] = read = encode(column, self.codings[column.label])
            if len(lost := np.unique(column.codes[np.isnan(read) & (column.codes >= 0)])):
                unknown.append(f"{column.label!r} ({listed(_plain(column.states[lost]))})")
        if unknown:
            warn(
                f"States that the learned table did not have are made missing in "
                f"{abridged(unknown)}. To keep one, declare it as a category before learning."
            )
        return cells


def lags_of(timeline: Timeline | None) -> Mapping[Any, tuple[Hashable, int]]:
    return {} if timeline is None else timeline.lags


def is_ordered(coding: Coding | str) -> bool:
    return not isinstance(coding, States) or coding.ordered


def encode(column: Column, coding: Coding | str) -> np.ndarray:
    """A column's codes, or its measurements in a unit; NaN where missing or unknown."""
    if isinstance(coding, str):
        return np.append(measure(column, coding), np.nan)[column.codes]
    places = coding.place(column)
    return np.append(np.where(places < 0, np.nan, places), np.nan)[column.codes]


def _as_text(state: Any) -> str:
    return str(state).removesuffix(".0")


def _plain(states: np.ndarray) -> list[Any]:
    """Python's own values, and 1 for the 1.0 that a missing cell makes of a whole number."""
    if states.dtype.kind in "mM":
        return list(pd.Index(states))
    values = [state.item() if isinstance(state, np.generic) else state for state in states.tolist()]
    whole = all(isinstance(value, float) and value.is_integer() for value in values)
    return list(map(int, values)) if whole else values
