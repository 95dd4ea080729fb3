"""`Dataset`: a user's table, read once for every test, score and search."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lowcit.data._layout import MAX_LEVELS, Counts, Moments
from lowcit.data.bins import Sketch
from lowcit.data.columns import Column, read_column
from lowcit.data.counts import prepare_counts
from lowcit.data.design import Rows, draw_cases
from lowcit.data.features import Measurement, indicators
from lowcit.data.moments import compute_moments

_UNITS_PER_ROW = 8
"""Survey weights are counted in whole units, of which an average row has at least so many."""


@dataclass(frozen=True)
class Source:
    """The table as it was given, with its columns numbered by their sorted labels.

    That numbering is what makes a result independent of the order of the columns.
    """

    frame: pd.DataFrame
    """Without the columns of counts and weights."""
    labels: list[Hashable]
    positions: np.ndarray
    """Where each numbered column stands in `frame`."""
    rows: Rows
    design: tuple[Hashable, Hashable] = (None, None)
    """The labels of the counts and of the weights."""
    columns: dict[int, Column] = field(default_factory=dict)
    """Those that are not plainly continuous, and so are small enough to keep."""
    sketches: dict[int, Sketch] = field(default_factory=dict)
    missing_share: float = 0.0
    tidied: bool = False
    """Whether the raw cells of some column say something else than was read."""

    def column(self, node: int) -> Column:
        if node in self.columns:
            return self.columns[node]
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
    cases: np.ndarray
    """How many cases it stands for."""
    survey: np.ndarray | None
    """With survey weights, the mean weight of those cases and the mean of its square."""
    codes: np.ndarray
    """[column, row]: the states of each column, then a filter for each experiment."""
    states: np.ndarray
    levels: np.ndarray
    filter_of: np.ndarray
    """These four are as in `Counts`."""
    binned: np.ndarray
    """Whether a column's states are bins, which leave some of its variation out."""
    counted: np.ndarray
    """Whether a column is judged by its counts rather than by its features."""
    widths: np.ndarray
    """The number of each column's features."""
    measurements: dict[int, Measurement]
    """The ordered columns; left out where nothing needs their features."""
    linear_relations: list[dict[int, float]] = field(default_factory=list)
    """Groups of columns whose sum with these coefficients is the same in every row."""
    repeats: float = 1.0
    """How many times the source holds each case, if its rows are repeated beyond chance."""

    @property
    def labels(self) -> list[Hashable]:
        return self.source.labels

    @property
    def active(self) -> np.ndarray:
        usable = np.ones(len(self.kinds), bool)
        usable[list(self.set_aside)] = False
        return usable

    @property
    def ordered(self) -> np.ndarray:
        """Whether each column's features are curves rather than indicators."""
        ordered = np.zeros(len(self.kinds), bool)
        ordered[list(self.measurements)] = True
        return ordered

    @property
    def linear(self) -> bool:
        """Whether every column was read as a plain measurement, with no curves."""
        return bool(self.measurements) and not any(own.curved for own in self.measurements.values())

    @cached_property
    def mass(self) -> np.ndarray:
        """The weight of each distinct row. The weights add up to the effective number of cases."""
        if self.survey is None:
            return self.cases.astype(float)
        return self.cases * self.survey[0] * self._survey_scale

    @cached_property
    def squares(self) -> np.ndarray:
        """The sum of the squared weights of each distinct row's cases."""
        if self.survey is None:
            return self.mass
        return self.cases * self.survey[1] * self._survey_scale**2

    @cached_property
    def counts(self) -> Counts:
        weights, unit = self.cases, 1.0
        if self.survey is not None:
            unit = min(self.mass.mean() / _UNITS_PER_ROW, 1)
            weights = np.rint(self.mass / unit).astype(np.int64)
        known = {"filter_of": self.filter_of, "levels": self.levels}
        planed = bool(self.counted[self.active].any())
        return prepare_counts(self.codes, self.states, weights, unit, **known, planed=planed)

    @cached_property
    def moments(self) -> Moments:
        widths = np.where(self.counted | ~self.active, 0, self.widths)
        kept = self.codes[len(self.kinds) :] == 0
        return compute_moments(self.features, widths, self.ordered, self.mass, kept)._replace(
            counted=self.counted
        )

    def features(self, node: int, rows: np.ndarray | slice) -> np.ndarray:
        """[feature, row] of one column, NaN where it is missing."""
        if node in self.measurements:
            return self.measurements[node].features(rows)
        return indicators(self.codes[node, rows], int(self.widths[node]))

    def has_order(self, node: int) -> bool:
        """Whether an effect on or of this column can have a sign."""
        return node in self.measurements or bool(self.levels[node, 0] >= 0)

    def recounted(self, cases: np.ndarray) -> "Dataset":
        """The same table with other numbers of cases, such as a resample's. Kinds stay."""
        kept = cases.nonzero()[0]
        return replace(
            self,
            examples=self.examples[kept],
            cases=cases[kept],
            survey=None if self.survey is None else self.survey[:, kept],
            codes=self.codes.take(kept, axis=1),
            measurements={node: own.on(kept) for node, own in self.measurements.items()},
        )

    def sampled(self, size: int, rng: np.random.Generator) -> "Dataset":
        """So many of the cases, drawn without replacement."""
        return self.recounted(draw_cases(self.cases, size, rng))

    @property
    def _survey_scale(self) -> float:
        """What makes the weights add up to Kish's effective size."""
        assert self.survey is not None
        return float((self.cases @ self.survey[0]) / (self.cases @ self.survey[1]))


def blank_dataset(source: Source) -> Dataset:
    """The columns with no rows, for a test that never reads them."""
    width, nothing = len(source.labels), np.empty(0, np.int64)
    return Dataset(
        source,
        kinds=["nominal"] * width,
        set_aside={},
        examples=nothing,
        cases=nothing,
        survey=None,
        codes=np.empty((width, 0), np.uint16),
        states=np.ones(width, np.int64),
        levels=np.full((width, MAX_LEVELS), -1),
        filter_of=np.full(width, -1),
        binned=np.zeros(width, bool),
        counted=np.ones(width, bool),
        widths=np.zeros(width, np.int64),
        measurements={},
    )
