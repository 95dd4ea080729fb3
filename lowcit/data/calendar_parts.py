"""Columns that only repeat a part of the date, such as the month beside daily dates."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from lowcit.data.columns import Column
from lowcit.data.dataset import Dataset
from lowcit.data.measurements import MAX_INDICATORS, indicators
from lowcit.support.switches import Switch

DATE_PARTS = Switch("date parts", "A column that repeats a part of the date is part of the time.")

_PARTS = ("year", "quarter", "month", "week", "day", "day_of_week", "day_of_year", "hour")
"""As `part_of` knows them."""
_MIN_ROWS_PER_STATE = 2
"""With fewer dates for each state, any column would match some part by chance."""


def part_of(dates: pd.DatetimeIndex, part: str) -> np.ndarray:
    """One of the `_PARTS` of each date, as a number."""
    if part == "week":
        return dates.isocalendar()["week"].to_numpy(int)
    return np.asarray(getattr(dates, part))


def with_date_parts(dataset: Dataset, cause: str) -> Dataset:
    """With such columns set aside for this cause. Their states join the design's trends."""
    source = dataset.source
    timeline = dataset.arrangement.timeline
    dates = None if timeline.time is None else timeline.dates(source.frame)
    if dates is None:
        return dataset
    nodes = {source.labels[node]: node for node in dataset.varying}
    parts = _find_parts([source.column(node) for node in nodes.values()], dates)
    if not (parts and DATE_PARTS.is_on()):
        return dataset
    # A peak in December would otherwise link all the columns that have it.
    few_states = [nodes[label] for label in parts if dataset.states[nodes[label]] <= MAX_INDICATORS]
    levels = [indicators(dataset.codes[node], dataset.states[node] - 1) for node in few_states]
    assert dataset.design.trends is not None
    trends = np.nan_to_num(np.vstack([dataset.design.trends, *levels], dtype=np.float32))
    return replace(
        dataset,
        design=replace(dataset.design, trends=trends),
        set_aside=dataset.set_aside | {nodes[label]: cause for label in parts},
        arrangement=replace(dataset.arrangement, date_parts=tuple(parts.items())),
    )


def _find_parts(columns: list[Column], dates: pd.DatetimeIndex) -> dict[Hashable, str]:
    """The columns whose states match those of a part of the date one to one, in any spelling."""
    most_states = dates.nunique() // _MIN_ROWS_PER_STATE
    candidates = [column for column in columns if 1 < len(column.states) <= most_states]
    parts = {}
    for part in _PARTS if candidates else ():
        numbers = part_of(dates, part)
        distinct = len(np.unique(numbers))
        for column in candidates:
            if len(column.states) == distinct and _match(column.codes, numbers):
                parts[column.label] = part
    return parts


def _match(codes: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether each code goes with just one number."""
    present = codes >= 0
    number_of_code = np.zeros(codes.max() + 1, int)
    number_of_code[codes[present]] = numbers[present]
    return bool((number_of_code[codes[present]] == numbers[present]).all())
