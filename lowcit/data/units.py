"""Finding the column that names each row's person, firm or site, when the user named none."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from lowcit.data.amounts import are_balanced, holds_amounts
from lowcit.data.arrangement import number_units
from lowcit.data.columns import NEARLY_ALL, Column
from lowcit.data.dataset import Dataset
from lowcit.data.kinds import IDENTIFIER, IGNORED, RARE
from lowcit.data.measurements import MAX_INDICATORS
from lowcit.support.switches import Switch

AMOUNT_IS_NO_UNIT = Switch(
    "amount is no unit", "Numbers that are spread or act like amounts, such as ages, are no unit."
)

_MIN_UNITS = 13
"""The fewest states of a unit. The months of a year are one too few."""
_MIN_ROWS_EACH = 2
"""The rows that a unit must have on average, since one row resembles no other."""
_MIN_NAMED = 0.95
"""The share of the rows that must name their unit."""
_MAX_CANDIDATES = 4
"""The most columns that are tried as the unit. This limits the work."""
_MAX_COMPARED = 40
"""The most columns in which the rows of a unit are compared. This limits the work."""
_MANY_UNITS = 100
"""With more states than this, a category's few learned features cannot hold its levels."""
_LEVEL = 1e-4
"""The p-value below which the rows of a unit resemble each other beyond chance."""
_MIN_RESEMBLANCE = 0.1
"""The intraclass correlation below which they resemble each other too little to matter."""


class Unit(NamedTuple):
    """A column that may name the units, and the evidence for that."""

    node: int
    codes: np.ndarray
    """For each row of the source. A row whose cell is missing is a unit of its own."""
    constant: list[int]
    """The columns that never change within it."""
    resembling: list[int]
    """The others in which its rows resemble each other."""

    @property
    def support(self) -> int:
        return len(self.constant) + len(self.resembling)


class Resemblance(NamedTuple):
    """How alike the rows of a unit are in one column."""

    correlation: float
    """The intraclass correlation."""
    p_value: float
    means: np.ndarray
    """Of the units that have a cell, less the mean of all the rows."""


def find_unit(dataset: Dataset) -> Unit | None:
    """The column of many states whose rows resemble each other in most other columns."""
    columns = dataset.source.columns
    candidates = [node for node in columns if _may_be_unit(dataset, node)]
    candidates.sort(key=lambda node: -len(columns[node].states))
    compared = min(dataset.active.sum(), _MAX_COMPARED)
    half = max((compared - 1) / 2, 1)
    tried = (_as_unit(dataset, node, half) for node in candidates[:_MAX_CANDIDATES])
    units = [unit for unit in tried if unit is not None]
    return max(units, key=lambda unit: unit.support, default=None)


def outgrows_a_category(dataset: Dataset, unit: Unit) -> bool:
    """Whether the unit does more than a category's tables and few learned features allow for."""
    if dataset.kinds[unit.node] != "nominal":
        return True
    constant_measurements = dataset.binned[unit.constant].sum()
    resembling_measurements = dataset.binned[unit.resembling].sum()
    if constant_measurements > 1 or resembling_measurements > MAX_INDICATORS:
        return True
    mostly_measured = resembling_measurements > len(unit.resembling) / 2
    return bool(dataset.states[unit.node] > _MANY_UNITS and mostly_measured)


def is_constant_within(values: np.ndarray, units: np.ndarray) -> bool:
    """Whether these cells, NaN where missing, never change within a unit that has several."""
    present = ~np.isnan(values)
    units = units[present]
    values = values[present]
    one_of_each = np.zeros(units.max(initial=0) + 1, values.dtype)
    one_of_each[units] = values
    return bool((one_of_each[units] == values).all() and np.bincount(units).max(initial=0) > 1)


def resemblance(values: np.ndarray, units: np.ndarray) -> Resemblance:
    """A one-way analysis of variance of these cells, which are NaN where missing."""
    present = ~np.isnan(values)
    units = units[present]
    centred = values[present] - values[present].mean(dtype=float)
    sizes = np.bincount(units)
    sums = np.bincount(units, centred)[sizes > 0]
    sizes = sizes[sizes > 0]
    means = sums / sizes

    degrees_between = len(sizes) - 1
    degrees_within = len(centred) - len(sizes)
    if degrees_between < 1 or degrees_within < 1:
        return Resemblance(0.0, 1.0, means)
    squares_between = sizes @ means**2
    variance_within = max((centred @ centred - squares_between) / degrees_within, 1e-12)
    f_ratio = squares_between / degrees_between / variance_within
    correlation = (f_ratio - 1) / (f_ratio - 1 + sizes.mean())
    return Resemblance(correlation, fdtrc(degrees_between, degrees_within, f_ratio), means)


def _may_be_unit(dataset: Dataset, node: int) -> bool:
    """Whether the column alone looks like names or numbers of units."""
    column = dataset.source.columns[node]
    rows = len(dataset.source.frame)
    if not _MIN_UNITS <= len(column.states) <= rows / _MIN_ROWS_EACH:
        return False
    if column.present <= _MIN_NAMED * rows:
        return False
    if dataset.set_aside.get(node) not in (None, RARE, IDENTIFIER):
        return False
    if dataset.kinds[node] in ("nominal", IGNORED):
        return True
    # An ordinal column has few values, or else an order that the user declared.
    if dataset.kinds[node] == "ordinal":
        return False
    if _is_laid_out_by_unit(column):
        return True
    return not (holds_amounts(column) and AMOUNT_IS_NO_UNIT.is_on())


def _is_laid_out_by_unit(column: Column) -> bool:
    """Whether nearly all values have as many rows as each other, or have theirs in one stretch."""
    stretches = int(np.count_nonzero(np.diff(column.codes))) + 1
    return are_balanced(column.counts) or len(column.states) > NEARLY_ALL * stretches


def _as_unit(dataset: Dataset, node: int, half: float) -> Unit | None:
    """This column as the unit, if its rows resemble each other in over `half` so many others."""
    column = dataset.source.columns[node]
    codes = number_units(column)
    others = [other for other in dataset.active_nodes[:_MAX_COMPARED] if other != node]
    constant: list[int] = []
    resembling: list[int] = []
    smooth = 0
    attainable = len(others)
    for other in others:
        if attainable <= half:
            break
        correlation, p_value, means = resemblance(dataset.sequence(other), codes)
        if not (correlation > _MIN_RESEMBLANCE and p_value < _LEVEL):
            attainable -= 1
            continue
        if correlation > 0.999 and is_constant_within(dataset.sequence(other, coded=True), codes):
            constant.append(other)
        else:
            resembling.append(other)
        if _follow_a_curve(means[: len(column.states)]):
            smooth += 1
    if attainable <= half:
        return None

    unit = Unit(node, codes, constant, resembling)
    # An age or a month acts through a curve, but the next code is no more like this than any other.
    amount = dataset.kinds[node] == "continuous" and smooth >= unit.support / 4
    return None if amount and AMOUNT_IS_NO_UNIT.is_on() else unit


def _follow_a_curve(means: np.ndarray) -> bool:
    """Whether each of these centred means is clearly like the next."""
    least_correlation = max(0.3, 2.5 / len(means) ** 0.5)
    return bool(means[1:] @ means[:-1] > least_correlation * means @ means)
