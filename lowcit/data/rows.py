"""`Rows`: further rows of a learned table, with their cells and their design."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lowcit.data.arrangement import INDEPENDENT, Arrangement, number_units, places_in_units
from lowcit.data.cells import Notation
from lowcit.data.columns import Column, read_column, read_columns
from lowcit.data.design import Design
from lowcit.data.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Rows:
    """Row for row with the table that was given. Units and steps are read when first asked for."""

    frame: pd.DataFrame
    """With its cells as the learned table's were read, and a column for each lag in use."""
    cases: Design
    """The counts, weights and set cells alone, as if the rows were independent."""
    arrangement: Arrangement = INDEPENDENT

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        notation: Notation,
        timeline: Timeline | None = None,
        arrangement: Arrangement = INDEPENDENT,
    ) -> "Rows":
        """Each row as one case in which nothing was set. `timeline` says which lags are in use."""
        frame = arrangement.timeline.with_time(notation.apply(frame))
        if timeline is not None:
            frame = timeline.with_absent_lags(frame)
        return cls(frame, Design(np.ones(len(frame)), None, {}), arrangement)

    def columns(self, labels: Iterable[Hashable]) -> dict[Hashable, Column]:
        """These columns as they stand, in this order."""
        position_of = {label: position for position, label in enumerate(self.frame.columns)}
        chosen = self.frame.iloc[:, [position_of[label] for label in labels]]
        return {column.label: column for column in read_columns(chosen)}

    @cached_property
    def design(self) -> Design:
        """The `cases` with their units, their steps, and the terms of the trend and seasons."""
        trend = self.arrangement.trend
        trends = None if trend is None or self.steps is None else trend.terms(self.steps)
        return replace(self.cases, units=self.units, steps=self.steps, trends=trends)

    @cached_property
    def units(self) -> np.ndarray | None:
        """Each row's place in `unit_names`, or a number past them if it names no unit.

        None if the learned rows had no units, or these lack the column.
        """
        return None if self.unit_column is None else number_units(self.unit_column)

    @property
    def unit_names(self) -> list[Hashable]:
        """Those that occur in these rows. Another table's units are matched to them by name."""
        return [] if self.unit_column is None else self.unit_column.states.tolist()

    @cached_property
    def steps(self) -> np.ndarray | None:
        """Each row's step, where 0 is the first learned one; or its place, if there was no time.

        None if the learned rows were no series, or these lack the time. Rows that lack the column
        of the units are taken for one unit.
        """
        if self.arrangement.by_row_order:
            return np.arange(len(self.frame)) if self.units is None else places_in_units(self.units)
        timeline = self.arrangement.timeline
        if not self._holds(timeline.time):
            return None
        if self.units is None:
            timeline = replace(timeline, groups=None)
        return timeline.steps(self.frame)

    @cached_property
    def unit_column(self) -> Column | None:
        """None if the learned rows had no units, or these lack the column."""
        label = self.arrangement.unit
        return read_column(label, self.frame[label]) if self._holds(label) else None

    def _holds(self, label: Hashable) -> bool:
        return label is not None and label in self.frame.columns
