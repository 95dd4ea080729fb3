"""A series with the earlier rows of some columns as further columns."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from lowcit.data._layout import MISSING
from lowcit.data.dataset import Dataset
from lowcit.data.frames import MAX_CELLS, MAX_COLUMNS
from lowcit.data.timeline import Past, name_lag, surprises_in

_USUAL_LAGS, _LONGEST_SOUGHT, _LEVEL = 6, 31, 0.01
_ROWS_PER_LAG = 2

Lag = tuple[int, int]
"""A numbered column, and how many steps back."""


def offer_lags(dataset: Dataset, lags: Any) -> list[Lag]:
    """The first few lags of each column that varies, and any longer one that the rows point to."""
    design = dataset.design
    assert design.steps is not None
    nodes = dataset.varying
    past = Past(design.unit_codes, design.steps)
    length = 2 * float(np.median(past.age)) + 1
    if not nodes or length < 2 + (design.units is not None):
        return []
    if lags != "auto":
        width = len(dataset.labels) + lags * len(nodes)
        if lags > past.age.max() - 1 or width > MAX_COLUMNS or width * len(past.age) > MAX_CELLS:
            raise ValueError(
                f"lags={lags} is too long for {len(nodes):,} series of at most "
                f"{past.age.max() + 1:,} steps. Two steps must remain, and the limit is "
                f"{MAX_COLUMNS:,} columns with their lags."
            )
        return [(node, lag) for lag in range(1, lags + 1) for node in nodes]
    room = min(MAX_COLUMNS - len(dataset.labels), MAX_CELLS // len(past.age) - len(dataset.labels))
    affordable = min(room, max(len(past.age) // _ROWS_PER_LAG, len(nodes))) // len(nodes)
    usual = min(_USUAL_LAGS, max(int(length) // 5, 1), affordable)
    offered = [(node, lag) for lag in range(1, usual + 1) for node in nodes]
    longer = range(usual + 1, min(_LONGEST_SOUGHT, int(length) // 5) + 1)
    return (offered + _pointed_to(dataset, nodes, past, longer))[:room]


def with_lags(dataset: Dataset, lags: Iterable[Lag]) -> Dataset:
    """Further columns, numbered after the others. A unit's first rows lack them, and go."""
    source, design, lags = dataset.source, dataset.design, list(lags)
    assert design.steps is not None and source.timeline is not None
    if not lags:
        return dataset
    past, width = Past(design.unit_codes, design.steps), len(source.labels)
    earlier = {lag: past.rows(lag) for lag in {lag for _, lag in lags}}
    names = {name_lag(source.labels[n], lag): (source.labels[n], lag) for n, lag in lags}
    if len(names) < len(lags) or names.keys() & set(source.labels):
        raise ValueError(
            f"The columns' names clash with those of their lags, such as {next(iter(names))!r}."
        )
    timeline = replace(source.timeline, lags=names)
    in_source = Past(timeline.units(source.frame), timeline.steps(source.frame))
    source_rows = {lag: in_source.rows(lag) for lag in earlier}
    codes = np.empty((len(lags), len(past.age)), np.uint16)
    measurements, columns, sketches = (
        dict(dataset.measurements),
        dict(source.columns),
        dict(source.sketches),
    )
    for at, (name, (node, lag)) in enumerate(zip(names, lags, strict=True)):
        rows = earlier[lag]
        codes[at] = np.where(rows >= 0, dataset.codes[node, rows], MISSING)
        if cells := dataset.measurements.get(node):
            values, ranks = (
                np.where(rows >= 0, x[rows], np.nan) for x in (cells.values, cells.ranks)
            )
            measurements[width + at] = replace(cells, values=values, ranks=ranks)
        if column := source.columns.get(node):
            shifted = np.append(column.codes, np.int32(-1))[source_rows[lag]]
            columns[width + at] = replace(column, label=name, codes=shifted)
        if node in source.sketches:
            sketches[width + at] = source.sketches[node]
    like = [*range(width), *(node for node, _ in lags)]
    filter_of = np.where(dataset.filter_of >= 0, dataset.filter_of + len(lags), -1)
    extended = replace(
        dataset,
        source=replace(
            source,
            frame=timeline.with_lags(source.frame),
            labels=[*source.labels, *names],
            positions=np.append(source.positions, np.arange(width, len(like))),
            columns=columns,
            sketches=sketches,
            timeline=timeline,
        ),
        kinds=[dataset.kinds[node] for node in like],
        codes=np.vstack([dataset.codes[:width], codes, dataset.codes[width:]]),
        states=np.append(dataset.states[like], dataset.states[width:]),
        levels=dataset.levels[like],
        filter_of=np.append(filter_of, np.full(len(lags), -1)),
        binned=dataset.binned[like],
        measurements=measurements,
        lags=dict(enumerate(lags, width)),
    )
    return extended.recounted(design.counts * (past.age >= max(earlier)))


def _pointed_to(dataset: Dataset, nodes: list[int], past: Past, lags: range) -> list[Lag]:
    """The lags at which what was new in one column goes with what is later new in any."""
    if not lags:
        return []
    values = np.nan_to_num(dataset.lead_deviations(nodes))
    surprises = surprises_in(values, past.rows(1)).astype(np.float32)
    surprises /= np.maximum(surprises.std(axis=1, keepdims=True), 1e-12)
    threshold, found = math.sqrt(chdtri(1, _LEVEL / len(nodes) ** 2 / len(lags))), []
    for lag in lags:
        rows = past.rows(lag)
        z = (surprises.take(rows, axis=1) * (rows >= 0)) @ surprises.T / math.sqrt(len(rows))
        found += [(nodes[at], lag) for at in (abs(z).max(axis=1) > threshold).nonzero()[0]]
    return found
