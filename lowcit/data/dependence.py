"""Giving a dataset the design of rows that depend on each other, as told or as they show.

`with_dependence` first settles the units and the steps. Then it undoes the merging of equal rows,
and adds the terms that every column is learned apart from: the trend and the seasons, and in a
series that was not named, the rows before. What it settled stays in `Dataset.arrangement`.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowcit.data.arrangement import Arrangement
from lowcit.data.calendar_parts import with_date_parts
from lowcit.data.dataset import Dataset
from lowcit.data.growth import with_logarithms
from lowcit.data.memory import with_past
from lowcit.data.row_order import Series, find_series
from lowcit.data.seasons import find_trend
from lowcit.data.timeline import Timeline
from lowcit.data.units import Unit, find_unit, is_constant_within, outgrows_a_category
from lowcit.support.arguments import check_count
from lowcit.support.switches import Switch
from lowcit.support.warnings import listed, warn

FOUND_UNIT = Switch(
    "found unit", "A column whose rows resemble each other is taken for the unit of the rows."
)
UNIT_AS_CATEGORY = Switch(
    "unit as category", "A found unit stays a column if an ordinary category can account for it."
)
FIXED_BY_TIME = Switch(
    "fixed by time", "A column that the trend and the seasons determine is set aside."
)

UNIT = "the unit of the rows"
"""Why a column that was found to name the units is set aside."""
OF_TIME = "fixed by the time"
"""Why a column that the trend and the seasons determine is set aside."""

_MIN_VARIATION = 1e-4
"""The share of its variance that the trend must leave of a column, or else it determines it."""


@dataclass(frozen=True)
class Dependence:
    """The user's `time`, `groups` and `lags`."""

    time: Hashable = None
    groups: Hashable = None
    lags: Any = "auto"
    allowed_for: bool = False
    """Whether the test and the score can allow for dependent rows. If not, they get a warning."""
    indexed: bool = False
    """Whether `time` is a column that was made from the table's index."""

    def __post_init__(self) -> None:
        if not (isinstance(self.lags, str) and self.lags == "auto"):
            check_count(self.lags, "lags, unless it is 'auto',", least=0)
        for name, label in (("time", self.time), ("groups", self.groups)):
            if not isinstance(label, Hashable) or label is True:
                raise TypeError(
                    f"{name} must be the label of a column, not {type(label).__name__}."
                )
        if self.time is not None and self.time == self.unit:
            raise ValueError(f"The column {self.time!r} cannot be both time= and groups=.")

    @property
    def unit(self) -> Hashable:
        return None if self.groups is False else self.groups

    @property
    def labels(self) -> list[Hashable]:
        return [label for label in (self.time, self.unit) if label is not None]

    @property
    def names_series(self) -> bool:
        return self.time is not None and self.lags != 0

    @property
    def needs_index(self) -> bool:
        """Whether lags were asked for without time=, so that an index of dates must be the time."""
        return self.time is None and self.lags not in ("auto", 0)

    @property
    def seeks_series(self) -> bool:
        return self.time is None and self.lags != 0

    @property
    def seeks_unit(self) -> bool:
        return self.groups is None and not self.names_series and self.allowed_for


def with_dependence(dataset: Dataset, told: Dependence) -> Dataset:
    """The dataset with a row for each of the source's, if those depend on each other."""
    source = dataset.source
    timeline = Timeline.of(source.frame, told.time if told.names_series else None, told.unit)
    timeline = replace(timeline, indexed=told.indexed)
    units = timeline.units(source.frame)
    steps = timeline.steps(source.frame) if told.names_series else None

    unit, series = _find_untold(dataset, told, units)
    if unit is not None:
        units = unit.codes
        dataset = _without_unit(dataset, unit.node)
    if series is not None:
        steps = series.steps
        _warn_of_order([dataset.labels[node] for node in series.drifting], told.allowed_for)
    if told.labels:
        dataset = replace(dataset, source=replace(dataset.source, timeline=timeline))
    if not told.allowed_for:
        return dataset
    dataset = replace(dataset, arrangement=_arrange(dataset.labels, timeline, unit, series))

    # One unit for all the rows, or one for each, groups nothing.
    grouped = 0 < units.max() < len(units) - 1
    if steps is None and not grouped:
        return dataset
    dataset = _row_by_row(dataset, units if grouped else np.zeros_like(units), steps)
    if unit is not None:
        _warn_of_unit(dataset.arrangement)
    if steps is not None:
        dataset = _with_trend(dataset)
        in_logarithms = with_logarithms(dataset)
        if in_logarithms is not dataset:
            without_trend = replace(dataset.design, trends=None)
            dataset = _with_trend(replace(in_logarithms, design=without_trend))
        if dataset.arrangement.trend is not None:
            dataset = with_date_parts(dataset, OF_TIME)
    if series is not None:
        dataset = with_past(dataset, series.drifting, told.lags)
    return dataset


def _find_untold(
    dataset: Dataset, told: Dependence, named_units: np.ndarray
) -> tuple[Unit | None, Series | None]:
    """The unit and the series that the rows show, of those that the user left open."""

    def series_within(units: np.ndarray) -> Series | None:
        return find_series(dataset, units) if told.seeks_series else None

    unit = find_unit(dataset) if told.seeks_unit else None
    if unit is not None:
        series = series_within(unit.codes)
        mere_category = series is None and not outgrows_a_category(dataset, unit)
        stays_column = mere_category and UNIT_AS_CATEGORY.is_on()
        if not stays_column and FOUND_UNIT.is_on():
            return unit, series
    return None, series_within(named_units)


def _arrange(
    labels: list[Hashable], named: Timeline, unit: Unit | None, series: Series | None
) -> Arrangement:
    """What was named and what was found, as one description."""
    timeline = named
    drifting: tuple[Hashable, ...] = ()
    if series is not None:
        timeline = series.dates or timeline
        drifting = tuple(labels[node] for node in series.drifting)
    if unit is not None:
        timeline = replace(timeline, groups=labels[unit.node])
    return Arrangement(timeline, unit_found=unit is not None, drifting=drifting)


def _warn_of_order(drifting: list[Hashable], allowed_for: bool) -> None:
    if allowed_for:
        outcome = (
            "They are taken for a series, and the graph is of what the rows before do not explain. "
            "Name a column as time= to see the lags, or pass lags=0 if the order means nothing."
        )
    else:
        outcome = (
            "This method cannot allow for that, so columns that drift get false arrows. Use "
            "lowcit.learn with its default test and score, and name a column as time=."
        )
    warn(
        f"The rows are not independent: each resembles the one before in {listed(drifting)}. "
        + outcome
    )


def _warn_of_unit(arrangement: Arrangement) -> None:
    if arrangement.constant:
        warn(
            f"The rows are not independent: {listed(arrangement.constant)} never change within "
            f"{arrangement.unit!r}, so among them each of its values counts once. Say so "
            f"with groups={arrangement.unit!r}, or turn this off with groups=False."
        )
    elif not arrangement.series_found:
        warn(
            f"Rows with the same {arrangement.unit!r} resemble each other, so it is taken for "
            "their unit, and the graph is of what changes within units. Say so with "
            f"groups={arrangement.unit!r}, or turn this off with groups=False."
        )


def _without_unit(dataset: Dataset, unit: int) -> Dataset:
    """With this column set aside, as labels and not as numbers."""
    kinds = list(dataset.kinds)
    kinds[unit] = "nominal"
    sketches = {node: sketch for node, sketch in dataset.source.sketches.items() if node != unit}
    return replace(
        dataset,
        source=replace(dataset.source, sketches=sketches),
        kinds=kinds,
        measurements={node: cells for node, cells in dataset.measurements.items() if node != unit},
        set_aside=dataset.set_aside | {unit: UNIT},
        linear_relations=[terms for terms in dataset.linear_relations if unit not in terms],
    )


def _row_by_row(dataset: Dataset, units: np.ndarray, steps: np.ndarray | None) -> Dataset:
    """With no rows merged, in a random order that owes nothing to the source's."""
    within_unit = dataset.distinct_of if steps is None else steps
    rows = np.lexsort([within_unit, units])
    rows = rows[dataset.distinct_of[rows] >= 0]
    rows = np.random.default_rng(0).permutation(rows)

    constant = _constant_columns(dataset, units) if units.any() else ()
    design = dataset.source.design.on(rows)
    design = replace(
        design,
        counts=design.counts.astype(np.int64),
        units=units[rows] if units.any() else None,
        steps=None if steps is None else steps[rows],
        constant=constant,
    )
    constant_labels = tuple(dataset.labels[node] for node in constant)
    return replace(
        dataset.on(dataset.distinct_of[rows]),
        examples=rows,
        design=design,
        arrangement=replace(dataset.arrangement, constant=constant_labels),
    )


def _constant_columns(dataset: Dataset, units: np.ndarray) -> tuple[int, ...]:
    return tuple(
        node
        for node in dataset.active_nodes
        if is_constant_within(dataset.sequence(node, coded=True), units)
    )


def _with_trend(dataset: Dataset) -> Dataset:
    """With the trend and the seasons, and without the columns that those determine."""
    design = dataset.design
    assert design.steps is not None
    nodes = dataset.varying
    if not nodes:
        return dataset
    values = np.nan_to_num(dataset.lead_deviations(nodes))
    spreads = np.maximum(values.std(axis=1), 1e-12)
    trend = find_trend(values / spreads[:, None], design.steps, design.past)
    dataset = replace(
        dataset,
        design=replace(design, trends=trend.terms(design.steps)),
        arrangement=replace(dataset.arrangement, trend=trend),
    )

    unexplained = np.nanvar(dataset.lead_deviations(nodes), axis=1)
    determined = np.array(nodes)[unexplained < _MIN_VARIATION * spreads**2].tolist()
    if determined and FIXED_BY_TIME.is_on():
        return replace(dataset, set_aside=dataset.set_aside | dict.fromkeys(determined, OF_TIME))
    return dataset
