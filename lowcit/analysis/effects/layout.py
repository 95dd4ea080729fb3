"""Each row's unit and time, from all that `learn` was told or found."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from lowcit.analysis.effects.reading import EffectRows
from lowcit.analysis.effects.sample import ranks
from lowcit.data.arrangement import Arrangement, number_units
from lowcit.data.columns import Column

MANY_STATES = 50
"""A column of more states is adjusted for as a unit is, which needs no coefficient for each."""
_MIN_DATES = 50
"""Fewer dates than this are waves of a survey. They are too few to show how rows depend in time."""


@dataclass(frozen=True)
class Layout:
    """Row for row with the table."""

    arrangement: Arrangement
    """What `learn` knew."""
    unit: Hashable = None
    """The column that names the units."""
    units: np.ndarray | None = None
    time: Hashable = None
    """The column that gives the steps. Steps without one are the order of the rows."""
    steps: np.ndarray | None = None
    is_series: bool = False
    """Whether `learn` took the rows for a series, so that they have a past to be adjusted for."""


def read_layout(table: EffectRows, earlier: list[Hashable], asked: Iterable[Hashable]) -> Layout:
    """The units and steps of the learning, or else those among the `earlier` columns.

    The `asked` columns are the treatment and the outcome, which are never the unit.
    """
    rows = table.rows
    timeline = table.result.schema.timeline
    if timeline is not None and rows.arrangement.unit is None and rows.arrangement.time is None:
        # A test that cannot allow for dependent rows leaves only what the user named.
        rows = replace(rows, arrangement=Arrangement.named(timeline))
    arrangement = rows.arrangement
    for label in (arrangement.unit, arrangement.time):
        if label is not None:
            table.column(label)  # This refuses a table that lacks the column.
    is_series = rows.steps is not None
    layout = Layout(arrangement, time=arrangement.time, steps=rows.steps, is_series=is_series)

    if arrangement.unit is not None and arrangement.unit not in asked:
        layout = _with_units(layout, table.column(arrangement.unit))
    elif not is_series:
        coded = [table.column(label) for label in earlier if table.is_coded(label)]
        largest = max(coded, key=lambda column: len(column.states), default=None)
        if largest is not None and len(largest.states) > MANY_STATES:
            layout = _with_units(layout, largest)
    if layout.time is not None:
        return layout

    columns = [table.column(label) for label in earlier if label != layout.unit]
    if layout.units is not None:
        times = [column for column in columns if _counts_periods(column, layout.units)]
    elif is_series:
        return layout
    else:
        times = [column for column in columns if _holds_many_dates(column)]
    if not times:
        return layout
    # An age counts a panel's periods too, but with more values than the year has.
    time = min(times, key=lambda column: len(column.states))
    return replace(layout, time=time.label, steps=ranks(time.values()))


def _with_units(layout: Layout, column: Column) -> Layout:
    """One unit for all the rows groups nothing."""
    units = ranks(number_units(column))
    return replace(layout, unit=column.label, units=units if units.any() else None)


def _holds_many_dates(column: Column) -> bool:
    complete = column.present == len(column.codes)
    return column.unit == "date" and complete and len(column.states) >= _MIN_DATES


def _counts_periods(column: Column, units: np.ndarray) -> bool:
    """Whether most of the column's values come once in each unit, and none twice."""
    if column.numbers is None or column.present < len(units):
        return False
    periods = len(column.states)
    if not 1 < periods <= 2 * np.bincount(units).max():
        return False
    shared = column.unit == "date" or 2 * np.median(np.bincount(units)) > periods
    return bool(shared) and len(np.unique(units * periods + column.codes)) == len(units)
