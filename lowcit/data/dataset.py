"""`Dataset`: a user's table, read once for every test, score and search."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lowcit.data._layout import MAX_LEVELS, MISSING, Counts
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
    levels: np.ndarray
    filter_of: np.ndarray
    """These four are as in `Counts`."""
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

    @property
    def labels(self) -> list[Hashable]:
        return self.source.labels

    @property
    def active(self) -> np.ndarray:
        usable = np.ones(len(self.kinds), bool)
        usable[list(self.set_aside)] = False
        return usable

    @property
    def varying(self) -> list[int]:
        """The active columns that are not constant within units."""
        return [n for n in self.active.nonzero()[0].tolist() if n not in self.design.constant]

    @property
    def ordered(self) -> np.ndarray:
        """Whether each column's cells are measurements."""
        ordered = np.zeros(len(self.kinds), bool)
        ordered[list(self.measurements)] = True
        return ordered

    @property
    def linear(self) -> bool:
        """Whether every column was read as a plain measurement, with no curves."""
        return bool(self.measurements) and not any(m.curved for m in self.measurements.values())

    @cached_property
    def counts(self) -> Counts:
        countable = self.active & ~self.binned
        return prepare_counts(
            self.codes,
            self.states,
            *self.design.whole_weights,
            filter_of=self.filter_of,
            levels=self.levels,
            planed=bool(countable.any()),
        )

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
        return indicators(
            self.codes[node], min(self.states[node] - 1, MAX_INDICATORS) * (not curved)
        )

    def sequence(self, node: int, coded: bool = False) -> np.ndarray:
        """A column's ranks or its lead, or if `coded` its codes, for each row of the source."""
        cells = self.measurements.get(node)
        values = cells.ranks if cells else self.lead(node)
        if coded and not cells:
            values = np.where(values == values, self.codes[node], np.nan)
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
    width, nothing = len(source.labels), np.empty(0, np.int64)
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
