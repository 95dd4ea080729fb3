"""`Arrangement`: what `learn` knew of how the rows depend on each other, told or found."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from lowcit.data.columns import Column
from lowcit.data.seasons import Trend
from lowcit.data.timeline import Timeline


@dataclass(frozen=True)
class Arrangement:
    """The units and the series of a table. It holds no row, so it serves further rows too."""

    timeline: Timeline = field(default_factory=Timeline)
    """The columns of the time and of the units, whether they were named or found."""
    unit_found: bool = False
    """Whether the units were found, and not named as groups=."""
    drifting: tuple[Hashable, ...] = ()
    """The columns in which a series was found, if none was named."""
    memory: int = 0
    """How many steps back such a series was allowed for."""
    trend: Trend | None = None
    """With the seasons."""
    constant: tuple[Hashable, ...] = ()
    """The columns that never change within a unit."""
    date_parts: tuple[tuple[Hashable, str], ...] = ()
    """Each column that only repeats a part of the date, with that part, such as "month"."""

    @classmethod
    def named(cls, timeline: Timeline | None) -> "Arrangement":
        """Only what time= and groups= say."""
        return cls() if timeline is None else cls(replace(timeline, lags={}))

    @property
    def unit(self) -> Hashable:
        """The column that names each row's unit, or None."""
        return self.timeline.groups

    @property
    def time(self) -> Hashable:
        """The column of each row's time, or None."""
        return self.timeline.time

    @property
    def labels(self) -> list[Hashable]:
        """Of the columns that only say where a row belongs: the time, its parts, and the unit."""
        named = [label for label in (self.time, self.unit) if label is not None]
        return named + [label for label, _ in self.date_parts]

    @property
    def series_found(self) -> bool:
        return bool(self.drifting)

    @property
    def by_row_order(self) -> bool:
        """Whether the rows were a series in the order in which they stood."""
        return self.series_found and self.time is None


INDEPENDENT = Arrangement()
"""The arrangement of rows that do not depend on each other."""


def number_units(column: Column) -> np.ndarray:
    """Each row's code. A row that names no unit is one by itself, with a number past the codes."""
    unnamed = column.codes < 0
    return np.where(unnamed, len(column.states) + unnamed.cumsum(), column.codes)


def places_in_units(units: np.ndarray) -> np.ndarray:
    """How many rows of its own unit stand above each row."""
    order = units.argsort(kind="stable")
    first_of_unit = units[order].searchsorted(units[order])
    places = np.empty(len(units), np.int64)
    places[order] = np.arange(len(units)) - first_of_unit
    return places
