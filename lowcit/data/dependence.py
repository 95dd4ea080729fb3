"""Giving a dataset the design of rows that depend on each other, as told or as they show."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowcit.data.dataset import Dataset
from lowcit.data.row_order import find_drifting
from lowcit.data.seasons import find_trends
from lowcit.data.timeline import Past, Timeline
from lowcit.data.units import find_constant, find_unit, outgrows_a_category
from lowcit.support.arguments import check_count
from lowcit.support.warnings import listed, warn

UNIT, OF_TIME = "the unit of the rows", "fixed by the time"
_UNTOLD_LAGS, _ROWS_PER_TERM, _MAX_PAST_TERMS = 3, 8, 300
_MIN_VARIATION = 1e-4
_FEW_CLASSES, _MILD_MEMORY = 4, 0.5


@dataclass(frozen=True)
class Dependence:
    """The user's `time`, `groups` and `lags`."""

    time: Hashable = None
    groups: Hashable = None
    lags: Any = "auto"
    allowed_for: bool = False
    """Whether the test and the score can allow for dependent rows. If not, they get a warning."""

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


def with_dependence(dataset: Dataset, told: Dependence) -> Dataset:
    """The dataset with a row for each of the source's, if those depend on each other."""
    source, steps = dataset.source, None
    timed = told.time is not None and told.lags != 0
    timeline = Timeline.of(source.frame, told.time if timed else None, told.unit)
    units, unit = timeline.units(source.frame), None
    if told.groups is None and not timed and told.allowed_for:
        unit = find_unit(dataset)
    drifting: list[int] = []
    if timed:
        steps = timeline.steps(source.frame)
    elif told.lags != 0:
        steps, drifting = _untold_steps(dataset, unit.codes if unit else units)
        if unit and not drifting and not outgrows_a_category(dataset, unit):
            unit = None
            steps, drifting = _untold_steps(dataset, units)
    if unit and (drifting or outgrows_a_category(dataset, unit)):
        units = unit.codes
        dataset = _without_unit(dataset, unit.node)
    else:
        unit = None
    if drifting:
        _warn_of_order([dataset.labels[node] for node in drifting], told.allowed_for)
    if told.labels:
        dataset = replace(dataset, source=replace(source, timeline=timeline))
    grouped = 0 < units.max() < len(units) - 1
    if not told.allowed_for or not (timed or drifting or grouped):
        return dataset
    dataset = _row_by_row(dataset, units * grouped, steps if timed or drifting else None)
    if unit and (constant := [dataset.labels[node] for node in dataset.design.constant]):
        warn(
            f"The rows are not independent: {listed(constant)} never change within "
            f"{dataset.labels[unit.node]!r}, so among them each of its values counts once. Say so "
            f"with groups={dataset.labels[unit.node]!r}, or turn this off with groups=False."
        )
    if timed or drifting:
        dataset = _with_trends(dataset)
    if not drifting:
        return dataset
    return _within_sorted_classes(_with_past(dataset, drifting, told.lags), drifting)


def _untold_steps(dataset: Dataset, units: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Each row's step and the drifting columns, by regular dates or else by its place."""
    source = dataset.source
    for node, sketch in source.sketches.items():
        if sketch.unit == "date" and dataset.active[node] and not units.any():
            try:
                steps = Timeline.of(source.frame, source.labels[node], None).steps(source.frame)
            except ValueError:  # these dates are no clock
                continue
            return steps, find_drifting(dataset, steps.argsort(), units)
    if not units.any():
        return (steps := np.arange(len(units))), find_drifting(dataset, steps, units)
    order, steps = units.argsort(kind="stable"), np.empty(len(units), np.int64)
    steps[order] = np.arange(len(units)) - units[order].searchsorted(units[order])
    return steps, find_drifting(dataset, order, units)


def _warn_of_order(drifting: list[Hashable], allowed_for: bool) -> None:
    warn(
        f"The rows are not independent: each resembles the one before in {listed(drifting)}. "
        + (
            "They are taken for a series, and the graph is of what the rows before do not explain. "
            "Name a column as time= to see the lags, or pass lags=0 if the order means nothing."
            if allowed_for
            else "This method cannot allow for that, so columns that drift get false arrows. Use "
            "lowcit.learn with its default test and score, and name a column as time=."
        )
    )


def _without_unit(dataset: Dataset, node: int) -> Dataset:
    kinds, measurements = list(dataset.kinds), dict(dataset.measurements)
    kinds[node] = "nominal"
    measurements.pop(node, None)
    sketches = {other: s for other, s in dataset.source.sketches.items() if other != node}
    return replace(
        dataset,
        source=replace(dataset.source, sketches=sketches),
        kinds=kinds,
        measurements=measurements,
        set_aside=dataset.set_aside | {node: UNIT},
        linear_relations=[terms for terms in dataset.linear_relations if node not in terms],
    )


def _row_by_row(dataset: Dataset, units: np.ndarray, steps: np.ndarray | None) -> Dataset:
    """With no rows merged, in a random order that owes nothing to the source's."""
    rows = np.lexsort([dataset.distinct_of, units] if steps is None else [steps, units])
    rows = np.random.default_rng(0).permutation(rows[dataset.distinct_of[rows] >= 0])
    constant: tuple[int, ...] = ()
    if units.any():
        nodes = dataset.active.nonzero()[0].tolist()
        constant = tuple(n for n in nodes if find_constant(dataset.sequence(n, coded=True), units))
    design = dataset.source.design.on(rows)
    design = replace(
        design,
        counts=design.counts.astype(np.int64),
        units=units[rows] if units.any() else None,
        steps=None if steps is None else steps[rows],
        constant=constant,
    )
    return replace(dataset.on(dataset.distinct_of[rows]), examples=rows, design=design)


def _with_trends(dataset: Dataset) -> Dataset:
    """With the trend and the seasons, and without the columns that those determine."""
    design = dataset.design
    assert design.steps is not None
    nodes = dataset.varying
    if not nodes:
        return dataset
    values = np.nan_to_num(dataset.lead_deviations(nodes))
    spreads = np.maximum(values.std(axis=1), 1e-12)
    trends = find_trends(values / spreads[:, None], design.unit_codes, design.steps)
    dataset = replace(dataset, design=replace(design, trends=trends))
    left = np.nanvar(dataset.lead_deviations(nodes), axis=1)
    fixed = dict.fromkeys(np.array(nodes)[left < _MIN_VARIATION * spreads**2].tolist(), OF_TIME)
    return replace(dataset, set_aside=dataset.set_aside | fixed)


def _with_past(dataset: Dataset, drifting: list[int], lags: Any) -> Dataset:
    """With the rows before among the terms that are allowed for, as many as the rows can bear.

    The nearest row of the drifting columns comes first, and curves of earlier rows come last.
    """
    design = dataset.design
    assert design.steps is not None and design.trends is not None
    past, room = Past(design.unit_codes, design.steps), len(design.counts) // _ROWS_PER_TERM
    longest = min(_UNTOLD_LAGS if lags == "auto" else lags, max(int(np.median(past.age)) // 2, 1))
    nodes = sorted(dataset.varying, key=lambda node: node not in drifting)
    terms: list[np.ndarray] = []
    for curved in (False, True):
        for rows in map(past.rows, range(1, longest + 1)):
            for node in nodes:
                block = dataset.shapes(node, curved)
                needed = (
                    node in drifting and not curved and len(terms) < min(len(drifting), 4 * room)
                )
                if needed or len(terms) + len(block) <= min(room, _MAX_PAST_TERMS):
                    terms += list(np.where(rows >= 0, block[:, rows], np.nan))
    before = np.array(terms, np.float32).reshape(-1, len(design.counts))
    # A row whose past is unknown would bring the dependence back.
    known = (past.age >= longest) & (past.rows(1) >= 0)
    before = np.where(before == before, before, np.nanmean(before, axis=1, keepdims=True))
    design = replace(design, trends=np.vstack([design.trends, np.nan_to_num(before)]))
    return replace(dataset, design=design).recounted(design.counts * known)


def _within_sorted_classes(dataset: Dataset, drifting: list[int]) -> Dataset:
    """If rows are sorted by a class and drift only mildly, the class keeps its effects.

    A strong drift parts early rows from late ones by itself, so the class then gets no credit.
    """
    design = dataset.design
    assert design.steps is not None and design.trends is not None
    if design.units is not None:
        return dataset
    order = design.steps.argsort()
    for node in dataset.active.nonzero()[0].tolist():
        codes, states = dataset.codes[node], dataset.states[node]
        few = dataset.kinds[node] == "nominal" or states <= _FEW_CLASSES
        if dataset.binned[node] or not few or np.count_nonzero(np.diff(codes[order])) >= states:
            continue
        classes = replace(design, units=np.unique(codes, return_inverse=True)[1], trends=None)
        left = np.nan_to_num(replace(dataset, design=classes).lead_deviations(drifting))
        memory = (left[:, order[1:]] * left[:, order[:-1]]).sum(axis=1)
        if (memory < _MILD_MEMORY * (left**2).sum(axis=1)).all():
            trends = np.nan_to_num(classes.deviations(design.trends)).astype(np.float32)
            return replace(dataset, design=replace(design, trends=trends))
    return dataset
