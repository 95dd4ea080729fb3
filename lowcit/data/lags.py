"""A series with the earlier rows of some columns as further columns."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from lowcit.data._layout import MISSING
from lowcit.data.dataset import Dataset, Source
from lowcit.data.frames import MAX_CELLS, MAX_COLUMNS
from lowcit.data.past import earlier_values, innovations
from lowcit.data.timeline import name_lag
from lowcit.support.switches import Switch

LONGER_LAGS = Switch("longer lags", "A long lag is offered too, if the rows point to it.")

_USUAL_LAGS = 6
"""In steps. Lags up to this one are offered for every column."""
_LONGEST_SOUGHT = 31
"""In steps. A longer lag is sought up to this one, which is a month of days."""
_LEVEL = 0.01
"""The chance that a longer lag is offered for nothing, among all the pairs and lags."""
_ROWS_PER_LAG = 2
"""The rows that each lagged column needs, beyond those of the first lag."""

Lag = tuple[int, int]
"""A numbered column, and how many steps back."""


def offer_lags(dataset: Dataset, lags: Any) -> list[Lag]:
    """The first few lags of each column that varies, and any longer one that the rows point to."""
    nodes = dataset.varying
    ages = dataset.design.past.age
    usual_length = 2 * float(np.median(ages)) + 1
    # A unit's level takes one more step.
    least_length = 3 if dataset.design.has_units else 2
    if not nodes or usual_length < least_length:
        return []
    if lags != "auto":
        _check_length(dataset, lags)
        return _first_lags(nodes, lags)

    room = min(MAX_COLUMNS, MAX_CELLS // len(ages)) - len(dataset.labels)
    affordable_columns = min(room, max(len(ages) // _ROWS_PER_LAG, len(nodes)))
    fifth = int(usual_length) // 5
    usual = min(_USUAL_LAGS, max(fifth, 1), affordable_columns // len(nodes))
    offered = _first_lags(nodes, usual)
    longer = _pointed_to(dataset, nodes, range(usual + 1, min(_LONGEST_SOUGHT, fifth) + 1))
    if longer and LONGER_LAGS.is_on():
        offered += longer
    return offered[:room]


def with_lags(dataset: Dataset, lags: Iterable[Lag]) -> Dataset:
    """Further columns, numbered after the others. A unit's first rows lack them, and go."""
    width = len(dataset.labels)
    lagged = dict(enumerate(lags, width))
    if not lagged:
        return dataset
    source = _lagged_source(dataset.source, lagged)
    past = dataset.design.past
    rows_before = {lag: past.rows(lag) for lag in {lag for _, lag in lagged.values()}}

    codes = np.empty((len(lagged), len(past.age)), np.uint16)
    measurements = dict(dataset.measurements)
    for new_node, (node, lag) in lagged.items():
        rows = rows_before[lag]
        codes[new_node - width] = np.where(rows >= 0, dataset.codes[node, rows], MISSING)
        if cells := dataset.measurements.get(node):
            measurements[new_node] = replace(
                cells,
                values=earlier_values(cells.values, rows),
                ranks=earlier_values(cells.ranks, rows),
            )

    originals = [*range(width), *(node for node, _ in lagged.values())]
    # The filters of the experiments stay after all the columns, so they move down.
    filter_of = np.where(dataset.filter_of >= 0, dataset.filter_of + len(lagged), -1)
    extended = replace(
        dataset,
        source=source,
        kinds=[dataset.kinds[node] for node in originals],
        codes=np.vstack([dataset.codes[:width], codes, dataset.codes[width:]]),
        states=np.append(dataset.states[originals], dataset.states[width:]),
        levels=dataset.levels[originals],
        filter_of=np.append(filter_of, np.full(len(lagged), -1)),
        binned=dataset.binned[originals],
        measurements=measurements,
        lags=lagged,
    )
    old_enough = past.age >= max(rows_before)
    return extended.recounted(np.where(old_enough, dataset.design.counts, 0))


def _lagged_source(source: Source, lagged: dict[int, Lag]) -> Source:
    """The table with these further columns, each of which is given by its number."""
    assert source.timeline is not None
    labelled = [(source.labels[node], lag) for node, lag in lagged.values()]
    names = {name_lag(label, lag): (label, lag) for label, lag in labelled}
    if len(names) < len(lagged) or names.keys() & set(source.labels):
        raise ValueError(
            f"The columns' names clash with those of their lags, such as {next(iter(names))!r}."
        )
    labels = [*source.labels, *names]
    timeline = replace(source.timeline, lags=names)
    past = timeline.past(source.frame)
    rows_before = {lag: past.rows(lag) for lag in {lag for _, lag in labelled}}

    columns = dict(source.columns)
    sketches = dict(source.sketches)
    for new_node, (node, lag) in lagged.items():
        if column := source.columns.get(node):
            codes = np.append(column.codes, np.int32(-1))[rows_before[lag]]
            columns[new_node] = replace(column, label=labels[new_node], codes=codes)
        if node in source.sketches:
            sketches[new_node] = source.sketches[node]
    return replace(
        source,
        frame=timeline.with_lags(source.frame),
        labels=labels,
        positions=np.append(source.positions, list(lagged)),
        columns=columns,
        sketches=sketches,
        timeline=timeline,
    )


def _first_lags(nodes: list[int], longest: int) -> list[Lag]:
    return [(node, lag) for lag in range(1, longest + 1) for node in nodes]


def _check_length(dataset: Dataset, longest: int) -> None:
    """Refuse the user's `lags` if it leaves too few steps, or makes too many columns."""
    ages = dataset.design.past.age
    series = len(dataset.varying)
    width = len(dataset.labels) + longest * series
    if longest >= ages.max() or width > MAX_COLUMNS or width * len(ages) > MAX_CELLS:
        raise ValueError(
            f"lags={longest} is too long for {series:,} series of at most "
            f"{ages.max() + 1:,} steps. Two steps must remain, and the limit is "
            f"{MAX_COLUMNS:,} columns with their lags."
        )


def _pointed_to(dataset: Dataset, nodes: list[int], lags: range) -> list[Lag]:
    """The lags at which what was new in one column goes with what is later new in any."""
    if not lags:
        return []
    past = dataset.design.past
    values = np.nan_to_num(dataset.lead_deviations(nodes))
    shocks = innovations(values, past.rows(1)).astype(np.float32)
    shocks /= np.maximum(shocks.std(axis=1, keepdims=True), 1e-12)
    least_z = math.sqrt(chdtri(1, _LEVEL / len(nodes) ** 2 / len(lags)))
    pointed = []
    for lag in lags:
        rows = past.rows(lag)
        earlier = shocks.take(rows, axis=1)
        earlier[:, rows < 0] = 0
        z = earlier @ shocks.T / math.sqrt(len(rows))
        causes = (abs(z).max(axis=1) > least_z).nonzero()[0]
        pointed += [(nodes[cause], lag) for cause in causes]
    return pointed
