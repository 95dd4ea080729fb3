"""Finding the column that names each row's person, firm or site, when the user named none."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from lowcit.data.dataset import Dataset
from lowcit.data.kinds import IDENTIFIER, IGNORED, RARE
from lowcit.data.measurements import MAX_INDICATORS

_MIN_UNITS, _MIN_ROWS_EACH, _MAX_CANDIDATES = 13, 2, 4
_MANY_UNITS = 100
_LEVEL, _MIN_RESEMBLANCE = 1e-4, 0.1
_MAX_COMPARED, _MIN_NAMED = 40, 0.95


class Unit(NamedTuple):
    node: int
    codes: np.ndarray
    """For each row of the source. A row whose cell is missing is a unit of its own."""
    constant: list[int]
    """The columns that never change within it."""
    resembling: list[int]
    """The others in which its rows resemble each other."""


def find_unit(dataset: Dataset) -> Unit | None:
    """The column of many states whose rows resemble each other in most other columns."""
    columns, rows = dataset.source.columns, len(dataset.source.frame)
    candidates = [
        node
        for node, column in columns.items()
        if _MIN_UNITS <= len(column.states) <= rows / _MIN_ROWS_EACH
        and column.present > _MIN_NAMED * rows
        and dataset.set_aside.get(node, RARE) in (RARE, IDENTIFIER)
        and (dataset.kinds[node] in ("nominal", IGNORED) or _is_numbered(column.numbers))
    ]
    candidates.sort(key=lambda node: -len(columns[node].states))
    half = max((min(dataset.active.sum(), _MAX_COMPARED) - 1) / 2, 1)
    units = [_compare_rows(dataset, node, half) for node in candidates[:_MAX_CANDIDATES]]
    best = max(units, key=lambda unit: len(unit.resembling) + len(unit.constant), default=None)
    return best if best and len(best.resembling + best.constant) > half else None


def outgrows_a_category(dataset: Dataset, unit: Unit) -> bool:
    """Whether the unit does more than a category's tables and few learned features allow for."""
    if dataset.kinds[unit.node] != "nominal":
        return True
    joined, measured = (dataset.binned[nodes].sum() for nodes in (unit.constant, unit.resembling))
    many = dataset.states[unit.node] > _MANY_UNITS and measured > len(unit.resembling) / 2
    return bool(many or joined > 1 or measured > MAX_INDICATORS)


def find_constant(values: np.ndarray, units: np.ndarray) -> bool:
    """Whether these cells, NaN where missing, never change within a unit that has several."""
    present = values == values
    units, values = units[present], values[present]
    one_of_each = np.zeros(units.max(initial=0) + 1, values.dtype)
    one_of_each[units] = values
    return bool((one_of_each[units] == values).all() and np.bincount(units).max(initial=0) > 1)


def resemblance(values: np.ndarray, units: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The intraclass correlation, its p-value, and the centred means of the units seen."""
    present = values == values
    units, values = units[present], values[present] - values[present].mean(dtype=float)
    sizes = np.bincount(units)
    means = np.bincount(units, values)[sizes > 0] / (sizes := sizes[sizes > 0])
    between, degrees = sizes @ means**2, (len(sizes) - 1, len(values) - len(sizes))
    if min(degrees) < 1:
        return 0.0, 1.0, means
    within = max((values @ values - between) / degrees[1], 1e-12)
    ratio = between / degrees[0] / within
    return (ratio - 1) / (ratio - 1 + sizes.mean()), fdtrc(*degrees, ratio), means


def _is_numbered(numbers: np.ndarray | None) -> bool:
    return numbers is not None and len(numbers) > 20 and bool((numbers % 1 == 0).all())


def _compare_rows(dataset: Dataset, node: int, half: float) -> Unit:
    """It stops once no more than `half` columns could resemble."""
    column = dataset.source.columns[node]
    codes = np.where(
        column.codes < 0, len(column.states) + (column.codes < 0).cumsum(), column.codes
    )
    unit = Unit(node, codes, [], [])
    smooth: list[bool] = []
    others = [n for n in dataset.active.nonzero()[0][:_MAX_COMPARED].tolist() if n != node]
    for tried, other in enumerate(others):
        if len(smooth) + len(others) - tried <= half:
            break
        share, p_value, means = resemblance(dataset.sequence(other), codes)
        if share > _MIN_RESEMBLANCE and p_value < _LEVEL:
            constant = share > 0.999 and find_constant(dataset.sequence(other, coded=True), codes)
            (unit.constant if constant else unit.resembling).append(other)
            means = means[: len(column.states)]
            smooth.append(
                means[1:] @ means[:-1] > max(0.3, 2.5 / len(means) ** 0.5) * means @ means
            )
    # An age or a month acts through a curve, but the next code is no more like this than any other.
    amount = dataset.kinds[node] in ("ordinal", "continuous") and 4 * sum(smooth) >= len(smooth)
    return Unit(node, codes, [], []) if amount else unit
