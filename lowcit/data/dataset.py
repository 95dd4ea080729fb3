"""`Dataset`: a user's table, read once for every test, score and search."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import entr

from lowcit.data._layout import MAX_LEVELS, MISSING, Counts
from lowcit.data.arrangement import INDEPENDENT, Arrangement
from lowcit.data.bins import Sketch
from lowcit.data.cells import Notation
from lowcit.data.columns import Column, read_column
from lowcit.data.counts import prepare_counts, take_rows
from lowcit.data.design import Design, draw_cases
from lowcit.data.measurements import MAX_INDICATORS, Measurement, indicators
from lowcit.data.timeline import Timeline


@dataclass(frozen=True)
class Source:
    """The table, with its columns numbered by their sorted labels.

    That numbering is what makes a result independent of the order of the columns.
    """

    frame: pd.DataFrame
    """With its cells as they were read, and without the columns of counts and weights."""
    labels: list[Hashable]
    positions: np.ndarray
    """Where each numbered column stands in `frame`."""
    design: Design
    columns: dict[int, Column] = field(default_factory=dict)
    """Those that are not plainly continuous, and so are small enough to keep. Codes may be int8."""
    sketches: dict[int, Sketch] = field(default_factory=dict)
    """The quantiles of the continuous columns."""
    missing_share: float = 0.0
    tidied: bool = False
    """Whether the raw cells of some column say something else than was read."""
    notation: Notation = field(default_factory=Notation)
    """How the cells were written, so that new rows are read alike."""
    timeline: Timeline | None = None
    """If the user named a column as the time or the groups."""

    def column(self, node: int) -> Column:
        if node in self.columns:
            return self.columns[node].with_codes(np.int32)
        return read_column(self.labels[node], self.frame.iloc[:, self.positions[node]])


@dataclass(frozen=True)
class Dataset:
    """The distinct rows of a table, in an order that depends on their content alone.

    That order is as good as random, so the first rows are a sample of the rest.
    """

    source: Source
    kinds: list[str]
    set_aside: dict[int, str]
    """The columns that no test or score may touch, with the cause."""
    examples: np.ndarray
    """For each distinct row, a row of `source.frame` that it stands for."""
    design: Design
    codes: np.ndarray
    """[column, row]: the states of each column, then a filter for each experiment."""
    states: np.ndarray
    """How many states each line of `codes` has."""
    levels: np.ndarray
    """[column, state]: the state's place in the column's order, or -1 if there is none."""
    filter_of: np.ndarray
    """For each column, the line of `codes` that is missing where it was set; -1 if it never was."""
    binned: np.ndarray
    """Whether a column's states are bins, which leave some of its variation out."""
    measurements: dict[int, Measurement]
    """The ordered columns; left out where the table holds nothing but a few states in each."""
    linear_relations: list[dict[int, float]] = field(default_factory=list)
    """Groups of columns whose sum with these coefficients is the same in every row."""
    distinct_of: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """As the table is read: the distinct row of each of the source's, or -1."""
    lags: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For each lagged column, the column that it repeats and how many steps later."""
    arrangement: Arrangement = INDEPENDENT
    """What gave `design` its units, steps and trends, in a form that serves further rows."""

    @property
    def labels(self) -> list[Hashable]:
        return self.source.labels

    @property
    def is_blank(self) -> bool:
        """Whether the table was left unread, as it is for an oracle."""
        return not len(self.design.counts)

    @property
    def given_labels(self) -> list[Hashable]:
        """Of the user's columns, in the table's own order and without the lags."""
        return list(self.source.frame.columns.tolist()[: len(self.labels) - len(self.lags)])

    @property
    def active(self) -> np.ndarray:
        """Whether each column is in use, and not set aside."""
        usable = np.ones(len(self.kinds), bool)
        usable[list(self.set_aside)] = False
        return usable

    @property
    def active_nodes(self) -> list[int]:
        return [node for node in range(len(self.kinds)) if node not in self.set_aside]

    @property
    def varying(self) -> list[int]:
        """The active columns that are not constant within units."""
        return [node for node in self.active_nodes if node not in self.design.constant]

    @property
    def takes_lags(self) -> bool:
        """Whether the rows are a series that the user named, and so may get lagged columns."""
        return self.design.is_series and not self.arrangement.series_found

    @property
    def found_unit(self) -> int | None:
        """The column that names the units, if it was found and not named."""
        return self.labels.index(self.arrangement.unit) if self.arrangement.unit_found else None

    @property
    def possible_arrows(self) -> np.ndarray:
        """[tail, head]. Nothing causes the past, and only a unit's constants cause its others."""
        constant = np.zeros(len(self.labels), bool)
        constant[list(self.design.constant)] = True
        possible = ~np.outer(~constant, constant)
        possible[:, list(self.lags)] = False
        return possible

    @property
    def ordered(self) -> np.ndarray:
        """Whether each column's cells are measurements."""
        ordered = np.zeros(len(self.kinds), bool)
        ordered[list(self.measurements)] = True
        return ordered

    @property
    def linear(self) -> bool:
        """Whether every column was read as a plain measurement, with no curves."""
        measurements = self.measurements.values()
        return bool(measurements) and not any(cells.curved for cells in measurements)

    @cached_property
    def counts(self) -> Counts:
        countable = self.active & ~self.binned
        weights, cases_per_weight = self.design.whole_weights
        return prepare_counts(
            self.codes,
            self.states,
            weights,
            cases_per_weight,
            filter_of=self.filter_of,
            levels=self.levels,
            planed=bool(countable.any()),
        )

    def entropies(self, nodes: list[int]) -> np.ndarray:
        """The information in each of these columns' states, in nats."""
        if not nodes:
            return np.empty(0)
        margins = [self._margin(node) for node in nodes]
        owners = np.arange(len(nodes)).repeat(list(map(len, margins)))
        cases = np.concatenate(margins)
        shares = cases / np.maximum(np.bincount(owners, cases), 1e-300)[owners]
        return np.bincount(owners, entr(shares), len(nodes))

    def _margin(self, node: int) -> np.ndarray:
        """The cases in each of a column's states."""
        if self.source.design.plain and node in self.source.columns:
            return self.source.columns[node].counts
        return np.bincount(self.codes[node], self.design.mass)[: self.states[node]]

    def has_order(self, node: int) -> bool:
        """Whether an effect on or of this column can have a sign."""
        return node in self.measurements or bool(self.levels[node, 0] >= 0)

    def lead(self, node: int) -> np.ndarray:
        """One number for each row: a measurement's, or whether a category is at its commonest."""
        if node in self.measurements:
            return self.measurements[node].steady()
        return np.where(self.codes[node] == MISSING, np.nan, self.codes[node] == 0)

    def lead_deviations(self, nodes: list[int]) -> np.ndarray:
        """[node, row]: what the units' levels and the trends leave of each `lead`."""
        return self.design.deviations(np.array([self.lead(node) for node in nodes]))

    def shapes(self, node: int, curved: bool) -> np.ndarray:
        """[feature, row]: a measurement's lead or a category's indicators, or else the curves."""
        if node in self.measurements:
            cells = self.measurements[node]
            return cells.features(slice(None))[1:] if curved else cells.steady()[None]
        if curved:
            return np.empty((0, self.codes.shape[1]))
        return indicators(self.codes[node], min(self.states[node] - 1, MAX_INDICATORS))

    def sequence(self, node: int, coded: bool = False) -> np.ndarray:
        """For each row of the source: a measurement's rank, or else a category's lead.

        With `coded`, a category gives its code. A missing cell is NaN.
        """
        if node in self.measurements:
            values = self.measurements[node].ranks
        elif coded:
            values = np.where(self.codes[node] == MISSING, np.nan, self.codes[node])
        else:
            values = self.lead(node)
        return np.append(values, np.nan)[self.distinct_of]

    def on(self, rows: np.ndarray) -> "Dataset":
        return replace(
            self,
            examples=self.examples[rows],
            design=self.design.on(rows),
            codes=take_rows(self.codes, rows),
            measurements={node: cells.on(rows) for node, cells in self.measurements.items()},
        )

    def recounted(self, cases: np.ndarray) -> "Dataset":
        """The same table with other numbers of cases, such as a resample's. Kinds stay."""
        return replace(self, design=self.design.recounted(cases)).on(cases.nonzero()[0])

    def half(self, rng: np.random.Generator) -> "Dataset":
        return self.recounted(self.design.half(rng))

    def sampled(self, size: int, rng: np.random.Generator) -> "Dataset":
        """So many of the cases, drawn without replacement."""
        return self.recounted(draw_cases(self.design.counts, size, rng))


def blank_dataset(source: Source) -> Dataset:
    """The columns with no rows, for a test that never reads them."""
    width = len(source.labels)
    nothing = np.empty(0, np.int64)
    return Dataset(
        source,
        kinds=["nominal"] * width,
        set_aside={},
        examples=nothing,
        design=Design(nothing, None, {}),
        codes=np.empty((width, 0), np.uint16),
        states=np.ones(width, np.int64),
        levels=np.full((width, MAX_LEVELS), -1),
        filter_of=np.full(width, -1),
        binned=np.zeros(width, bool),
        measurements={},
    )
