"""What a result remembers of its table, so that further rows are read as the learned ones were.

`Schema.read` gives further rows their cells and their design. A fitted network keeps only a
`Reader`, which also puts the cells into its states, bins or units.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from lowcit.data import Dataset, as_frame, label_key
from lowcit.data.arrangement import INDEPENDENT, Arrangement
from lowcit.data.bins import Bins, Sketch, measure
from lowcit.data.cells import Notation
from lowcit.data.columns import Column, read_column, read_columns
from lowcit.data.design import Design, read_design
from lowcit.data.kinds import IDENTIFIER, IGNORED, UNDECIDED, classify
from lowcit.data.rows import Rows
from lowcit.data.timeline import Timeline
from lowcit.networks.experiments import Experiments
from lowcit.networks.grid import Placement
from lowcit.support.warnings import abridged, listed, warn

MAX_BINS = 8
"""The most bins of a measurement in a discrete network, whose tables grow as a power of it."""
_BIN_BUDGETS = ((2**16, 3), (2**20, 2))
"""While a table has more cells than the first number, its columns lose bins, down to the second."""


@dataclass(frozen=True)
class States:
    """The states of a column that is not binned."""

    names: list[Any]
    ordered: bool = False
    """Whether their order may mean something, as that of numbers does."""
    amounts: bool = False
    """Whether they are rising numbers that measure something, so that others may lie between."""

    def place(self, column: Column) -> np.ndarray:
        """The position of each of the column's states, or -1. A file turns 1 into "1" and back."""
        places = {_as_text(name): place for place, name in enumerate(self.names)}
        places |= {name: place for place, name in enumerate(self.names)}

        def place_of(state: Any) -> int:
            return places[state] if state in places else places.get(_as_text(state), -1)

        return np.fromiter(map(place_of, _plain(column.states)), int)

    def place_between(self, column: Column) -> np.ndarray:
        """As `place`, but NaN for an unknown state. Among amounts, a new number gets a fraction.

        One beyond them all gets the place of the nearest.
        """
        places = self.place(column)
        unknown = np.full(len(places), np.nan)
        if self.amounts and column.numbers is not None:
            unknown = np.interp(column.numbers, self.names, range(len(self.names)))
        return np.where(places < 0, unknown, places)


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
    ordinal: bool = False
    """Whether it was learned by the order of its states."""

    @classmethod
    def of(cls, column: Column, dtype: Any, ordinal: bool = False) -> "Variable":
        """A column that keeps its states."""
        return cls(column.states, getattr(dtype, "categories", None), None, column.ordered, ordinal)

    @classmethod
    def measured(cls, sketch: Sketch | None) -> "Variable":
        """A continuous column."""
        return cls(np.empty(0), None, sketch)

    @property
    def varies(self) -> bool:
        return self.sketch is not None or len(self.seen) > 1

    @property
    def ordered(self) -> bool:
        return self.ranked or all(isinstance(state, Real) for state in self.states())

    @property
    def holds_amounts(self) -> bool:
        """As `States.amounts`. Two states are a choice, whatever their names."""
        states = self.states()
        are_numbers = all(isinstance(state, Real) for state in states)
        return self.ordinal and len(states) > 2 and are_numbers and states == sorted(states)

    def states(self) -> list[Any]:
        if self.declared is None:
            return _plain(self.seen)
        tidied = read_column(None, pd.Series(self.declared))
        in_declared_order = pd.unique(tidied.codes[tidied.codes >= 0])
        return _plain(tidied.states[in_declared_order])

    def widened(self, column: Column, dtype: Any) -> "Variable | None":
        """With room for the states of another table's column; None if that is of no use."""
        if self.sketch is not None:
            return self
        if not self.varies and self.declared is None and len(column.states) > 1:
            # A column that was constant had no kind, so the new cells decide it.
            kind, _ = classify(column)
            if kind == IGNORED:
                return None
            if kind == "continuous" or (kind == UNDECIDED and column.measurement):
                return Variable.measured(Sketch.of(column, column.counts))
        states = self.states()
        other = Variable.of(column, dtype, self.ordinal)
        if self.declared is None and set(states) <= set(other.states()):
            return other
        new_states = _plain(column.states[States(states).place(column) < 0])
        if not new_states:
            return self
        states += new_states
        if self.declared is None:
            states.sort(key=label_key)
        return Variable(np.fromiter(states, object), None, None, ordinal=self.ordinal)


@dataclass(frozen=True)
class Schema:
    """Each column's states or quantiles, and all that `learn` knew of the rows. It holds no row."""

    variables: dict[Hashable, Variable]
    size: float
    """The effective number of rows."""
    counts: Hashable
    weights: Hashable
    experiments: Experiments | None
    notation: Notation
    timeline: Timeline | None
    """What the user named as the time and the groups, with the lags that were learned."""
    repeats: tuple[int, float] = (0, 1.0)
    """The length of the learned table, and how many times it held each case."""
    arrangement: Arrangement = INDEPENDENT
    """The units, the series, its trend and its seasons, whether they were named or found."""
    set_aside: Mapping[Hashable, str] | None = None
    """The columns that no test or score touched, with the cause; None if that was not kept."""
    row_numbers: tuple[Hashable, ...] = ()
    """The columns that were set aside as identifiers, but hold numbers and not text."""
    labels: tuple[Hashable, ...] = ()
    """Of all the learned table's columns, in its order; empty if they were not kept."""

    @classmethod
    def of(cls, dataset: Dataset) -> "Schema":
        source = dataset.source
        design = source.design
        describing = (design.counts_label, design.weights_label)
        return cls(
            variables=_variables_of(dataset),
            size=design.size / dataset.design.repeats,
            counts=design.counts_label,
            weights=design.weights_label,
            experiments=Experiments.of(source.frame, design.is_set) if design.is_set else None,
            notation=source.notation,
            timeline=source.timeline,
            repeats=(len(source.frame), dataset.design.repeats),
            arrangement=dataset.arrangement,
            set_aside={source.labels[node]: cause for node, cause in dataset.set_aside.items()},
            row_numbers=tuple(
                source.labels[node]
                for node, cause in dataset.set_aside.items()
                if cause == IDENTIFIER and source.column(node).numbers is not None
            ),
            labels=(*dataset.given_labels, *(label for label in describing if label is not None)),
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_with_arrangement(state))

    @property
    def continuous(self) -> bool:
        """Whether every column that varies is continuous."""
        varied = [variable for variable in self.variables.values() if variable.varies]
        return bool(varied) and all(variable.sketch is not None for variable in varied)

    @property
    def scales(self) -> dict[Hashable, str]:
        """Of the measurements that vary: "number", "date" or "duration"."""
        return {
            label: variable.sketch.unit
            for label, variable in self.variables.items()
            if variable.sketch
        }

    @property
    def time(self) -> Hashable:
        """The column that was named as time=, or None."""
        return None if self.timeline is None else self.timeline.time

    @property
    def groups(self) -> Hashable:
        """The column that was named as groups=, or None."""
        return None if self.timeline is None else self.timeline.groups

    def read(self, data: Any, interventions: Any = None, *, complete: bool = False) -> Rows:
        """The learned table or further rows of it, with their cells and their design.

        `interventions` is a mask, or False for none, or None for those of the learning. With
        `complete`, a table that lacks one of the variables is refused.
        """
        rows = self.reader(self.variables).read(as_frame(data))
        if complete:
            self._refuse_absent_columns(rows.frame)
        return replace(rows, cases=self.cases_of(rows.frame, interventions))

    def cases_of(self, frame: pd.DataFrame, interventions: Any) -> Design:
        """The counts, weights and set cells of a table whose cells are read already."""
        if interventions is None and self.experiments is not None:
            interventions = self.experiments.mask_for(frame)
        mask = None if interventions is False else interventions
        cases = read_design(frame, self.counts, self.weights, mask)
        # A table of the learned one's length is taken to hold the same copies of its rows.
        learned_length, copies = self.repeats
        return cases.recounted(cases.counts / copies) if len(frame) == learned_length else cases

    def reader(self, codings: Mapping[Hashable, Any]) -> "Reader":
        return Reader(self.notation, codings, self.timeline, self.arrangement, self.labels)

    def in_use(self, dag: nx.DiGraph) -> "Schema":
        """Without the lags that act on nothing, and the columns of the time and the units."""
        idle = {name for name in lags_of(self.timeline) if name not in dag or not dag.succ[name]}
        idle.update(self.arrangement.labels)
        variables = {
            label: variable for label, variable in self.variables.items() if label not in idle
        }
        return replace(self, variables=variables)

    def widened(self, frame: pd.DataFrame, columns: Iterable[Column]) -> "Schema":
        """With room for the states that another table holds or declares, and this one lacked."""
        variables = dict(self.variables)
        for column in columns:
            widened = variables[column.label].widened(column, frame[column.label].dtype)
            if widened is None:
                del variables[column.label]
            else:
                variables[column.label] = widened
        return replace(self, variables=variables)

    def codings(self, dag: nx.DiGraph, max_bins: int = MAX_BINS) -> dict[Hashable, Coding]:
        """The states of each variable, with fewer bins where the DAG's tables would be huge."""
        wanted_bins = min(max(round(self.size**0.25), 2), max_bins)
        states: dict[Hashable, list[Any]] = {}
        bins: dict[Hashable, int] = {}
        for label, variable in self.variables.items():
            if variable.sketch is None:
                # A column with no value at all still needs one state to stand in the network.
                states[label] = variable.states() or ["missing"]
            else:
                bins[label] = min(wanted_bins, len(variable.sketch.shares) + 1)
        bins = _within_budget(dag, bins, {label: len(names) for label, names in states.items()})
        bins = _alike_at_every_lag(bins, lags_of(self.timeline))

        codings: dict[Hashable, Coding] = {}
        for label, variable in self.variables.items():
            if variable.sketch is None:
                codings[label] = States(states[label], variable.ordered, variable.holds_amounts)
            else:
                codings[label] = variable.sketch.bins(bins[label])
        return codings

    def discretize(self, dag: nx.DiGraph, data: Any) -> pd.DataFrame:
        """The network's columns of `data`, as categoricals over its states."""
        return self.reader(self.in_use(dag).codings(dag)).discretize(data)

    def _refuse_absent_columns(self, frame: pd.DataFrame) -> None:
        absent = [label for label in self.variables if label not in frame.columns]
        if not absent:
            return
        if self.time is not None and self.time not in frame.columns:
            absent = [self.time]  # The lags are absent only because the time is.
        unknown = self.reader(self.variables).unknown_columns(frame)
        hint = f" It has {listed(unknown)}, which the learned table had not." if unknown else ""
        raise ValueError(f"data lacks the columns {listed(absent)} of the learned graph.{hint}")


@dataclass(frozen=True)
class Reader:
    """Puts new rows into a network's terms."""

    notation: Notation
    codings: Mapping[Hashable, Any]
    """Each column's `States` or `Bins`, or the unit of a measurement that stays a number."""
    timeline: Timeline | None
    arrangement: Arrangement = INDEPENDENT
    labels: tuple[Hashable, ...] = ()
    """As in `Schema`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_with_arrangement(state))

    def unknown_columns(self, frame: pd.DataFrame) -> list[Hashable]:
        """Those that the learned table did not have."""
        known = {*self.labels, *lags_of(self.timeline)}
        return [label for label in frame.columns if label not in known] if self.labels else []

    def has_time(self, data: Any) -> bool:
        timeline = self.arrangement.timeline
        return timeline.time in timeline.with_time(as_frame(data, least_rows=0)).columns

    def place(self, frame: pd.DataFrame, known_units: list[Any]) -> Placement:
        """Each row's unit and step. The order of the rows never counts as a time."""
        arrangement = replace(self.arrangement, drifting=())
        frame = arrangement.timeline.with_time(frame)
        labels = [label for label in arrangement.labels if label in frame.columns]
        rows = Rows.of(frame[labels], self.notation, arrangement=arrangement)
        everyone = np.zeros(len(rows.frame), np.int64)
        if rows.unit_column is None or rows.units is None:
            return Placement(everyone, everyone - 1 if known_units else everyone, rows.steps)
        places = np.append(States(known_units).place(rows.unit_column), -1)
        return Placement(rows.units, places[rows.unit_column.codes], rows.steps)

    def read(self, frame: pd.DataFrame) -> Rows:
        """As `Schema.read`, but with each row as one case in which nothing was set."""
        return Rows.of(frame, self.notation, self._timeline_in_use(), self.arrangement)

    def with_lags(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A table whose cells are read already, with the lags that the network uses."""
        timeline = self._timeline_in_use()
        return frame if timeline is None else timeline.with_absent_lags(frame)

    def discretize(self, data: Any) -> pd.DataFrame:
        frame = self._select(data, ())
        binned = frame.copy(deep=False)
        for position, (label, cells) in enumerate(self._encode(frame).items()):
            coding = self.codings[label]
            declares_order = getattr(frame.dtypes.iloc[position], "ordered", False)
            categorical = pd.Categorical.from_codes(
                np.nan_to_num(cells, nan=-1).astype(int),
                pd.Index(coding.names, tupleize_cols=False),
                ordered=isinstance(coding, Bins) or declares_order,
            )
            binned.isetitem(position, categorical)
        return binned

    def values(
        self,
        data: Any,
        labels: Sequence[Hashable],
        unread: Sequence[Hashable] = (),
        between: bool = False,
    ) -> tuple[np.ndarray, pd.Index]:
        """[label, row] of codes and measurements, NaN where missing or absent; and the index.

        With `between`, codes are as `States.place_between` gives them.
        """
        frame = self._select(data, unread)
        cells = self._encode(frame, between)
        absent = np.full(len(frame), np.nan)
        return np.array([cells.get(label, absent) for label in labels]), frame.index

    def _timeline_in_use(self) -> Timeline | None:
        if self.timeline is None:
            return None
        lags = {name: lag for name, lag in self.timeline.lags.items() if name in self.codings}
        return replace(self.timeline, lags=lags)

    def _select(self, data: Any, unread: Sequence[Hashable]) -> pd.DataFrame:
        """The network's columns of `data`, but for the `unread`, with their cells as meant."""

        def wanted_columns(table: pd.DataFrame) -> pd.DataFrame:
            coded = [label for label in table.columns if label in self.codings]
            return table[[label for label in coded if label not in unread]]

        frame = as_frame(data, least_rows=0)
        frame = self.arrangement.timeline.with_time(frame)
        readable = {*self.codings, *self.arrangement.labels}
        if not any(label in readable for label in frame.columns):
            raise ValueError(f"data has none of the network's columns, {listed(self.codings)}.")
        if self.timeline is None:
            return self.read(wanted_columns(frame)).frame
        # The lags need the time, the units and the earlier cells of an unread column too.
        return wanted_columns(self.read(frame).frame)

    def _encode(self, frame: pd.DataFrame, between: bool = False) -> dict[Hashable, np.ndarray]:
        """Each column as `encode` gives it, with one warning for all the unknown states."""
        cells = {}
        unknown = []
        beyond = []
        for column in read_columns(frame):
            coding = self.codings[column.label]
            if between and isinstance(coding, States) and coding.amounts:
                encoded = np.append(coding.place_between(column), np.nan)[column.codes]
                numbers = np.empty(0) if column.numbers is None else column.numbers
                outside = numbers[(numbers < coding.names[0]) | (numbers > coding.names[-1])]
                if len(outside):
                    beyond.append(f"{column.label!r} ({listed(_plain(outside))})")
            else:
                encoded = encode(column, coding)
            cells[column.label] = encoded
            lost_codes = np.unique(column.codes[np.isnan(encoded) & (column.codes >= 0)])
            if len(lost_codes):
                unknown.append(f"{column.label!r} ({listed(_plain(column.states[lost_codes]))})")
        if unknown:
            warn(
                f"States that the learned table did not have are made missing in "
                f"{abridged(unknown)}. To keep one, declare it as a category before learning."
            )
        if beyond:
            warn(
                f"Some numbers lie beyond all the learned ones, in {abridged(beyond)}. Each is "
                "taken for the nearest learned value. To extrapolate instead, learn again with "
                "that column named as 'continuous' in kinds=."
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


def _with_arrangement(state: dict[str, Any]) -> dict[str, Any]:
    """The fields of a pickle. One of release 0.3.0 knows only the time and groups as named."""
    return {"arrangement": Arrangement.named(state["timeline"])} | state


def _variables_of(dataset: Dataset) -> dict[Hashable, Variable]:
    """In the table's own order, and without the ignored columns."""
    source = dataset.source
    # Listing the dtypes is slow, and only a categorical's matters.
    typed = source.sketches or any(column.categorical for column in source.columns.values())
    dtypes = source.frame.dtypes.tolist() if typed else [None] * len(source.labels)
    variables = {}
    for node in np.argsort(source.positions).tolist():
        variable = _variable_of(dataset, node, dtypes[source.positions[node]])
        if variable is not None:
            variables[source.labels[node]] = variable
    for name, (label, _) in lags_of(source.timeline).items():
        if name in variables and label in variables:
            variables[name] = variables[label]
    return variables


def _variable_of(dataset: Dataset, node: int, dtype: Any) -> Variable | None:
    source = dataset.source
    measurement = dataset.measurements.get(node)
    as_line = measurement is not None and not measurement.curved
    # A test such as Fisher's z reads categories as numbers, but they are fitted as states.
    keeps_categories = as_line and isinstance(dtype, pd.CategoricalDtype)
    if node in source.sketches and not keeps_categories:
        return Variable.measured(source.sketches[node])
    if dataset.kinds[node] == IGNORED:
        return None
    if node in source.columns:
        return Variable.of(source.columns[node], dtype, dataset.kinds[node] == "ordinal")
    if keeps_categories:
        return Variable.of(source.column(node), dtype)
    return Variable.measured(None)


def _within_budget(
    dag: nx.DiGraph, bins: Mapping[Hashable, int], states: Mapping[Hashable, int]
) -> dict[Hashable, int]:
    """The bins of each measurement, once the finest of each family have given up enough."""
    sizes = {**states, **bins}
    families = []
    for node in sorted(sizes.keys() & dag, key=label_key):
        families.append(sorted(sizes.keys() & {node, *dag.pred[node]}, key=label_key))
    for most_cells, fewest_bins in _BIN_BUDGETS:
        for family in families:
            binned = [label for label in family if label in bins]
            while binned and math.prod(sizes[label] for label in family) > most_cells:
                finest = max(binned, key=sizes.__getitem__)
                if sizes[finest] <= fewest_bins:
                    break
                sizes[finest] -= 1
    return {label: sizes[label] for label in bins}


def _alike_at_every_lag(
    bins: Mapping[Hashable, int], lags: Mapping[Any, tuple[Hashable, int]]
) -> dict[Hashable, int]:
    """A measurement and its lags all get the fewest bins that any of them has."""
    bins = dict(bins)
    column_of = {name: label for name, (label, _) in lags.items() if {name, label} <= bins.keys()}
    for name, label in column_of.items():
        bins[label] = min(bins[label], bins[name])
    for name, label in column_of.items():
        bins[name] = bins[label]
    return bins


def _as_text(state: Any) -> str:
    return str(state).removesuffix(".0")


def _plain(states: np.ndarray) -> list[Any]:
    """Python's own values, and 1 for the 1.0 that a missing cell makes of a whole number."""
    if states.dtype.kind in "mM":
        return list(pd.Index(states))
    values = [state.item() if isinstance(state, np.generic) else state for state in states.tolist()]
    whole = all(isinstance(value, float) and value.is_integer() for value in values)
    return list(map(int, values)) if whole else values
