"""`Grid`: the rows of a series laid out step by step, so that a lag is a fixed distance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

_LONGEST_GAP = 1_000
"""In steps. After a longer gap a unit starts afresh, since each absent step must be simulated."""


class Placement(NamedTuple):
    """Where some rows stand among the units and in time."""

    series: np.ndarray
    """A number for each row, shared by the rows of one unit."""
    units: np.ndarray
    """Each row's place among the units that the network knows, or -1."""
    steps: np.ndarray | None
    """None if the rows have no time."""


@dataclass(frozen=True)
class Grid:
    """Each unit has a stretch of slots: a blank lead-in, and then one slot for every step.

    Rows that have no time are each a slot with no past.
    """

    slots: np.ndarray
    """For each row."""
    rows: np.ndarray
    """For each slot, its row or -1."""
    stretches: np.ndarray
    """For each slot, the number of its stretch."""
    ages: np.ndarray
    """For each slot, the steps since the first row of its stretch; negative in the lead-in."""
    units: np.ndarray
    steps: np.ndarray | None

    @classmethod
    def of(cls, placement: Placement, lead_in: int) -> "Grid":
        series, units, steps = placement
        if steps is None or not len(steps):
            rows = np.arange(len(units))
            return cls(rows, rows, rows, np.zeros_like(rows), units, None)
        order = np.lexsort([steps, series])
        gaps = np.diff(steps[order], prepend=0)
        is_first = (np.diff(series[order], prepend=-1) != 0) | (gaps > _LONGEST_GAP)
        sorted_slots = np.where(is_first, lead_in + 1, gaps).cumsum() - 1
        slots = np.empty_like(order)
        slots[order] = sorted_slots
        rows = np.full(sorted_slots[-1] + 1, -1)
        rows[sorted_slots] = order

        first_rows = order[is_first]
        every_slot = np.arange(len(rows))
        stretches = (slots[first_rows] - lead_in).searchsorted(every_slot, "right") - 1
        firsts = first_rows[stretches]
        ages = every_slot - slots[firsts]
        return cls(slots, rows, stretches, ages, units[firsts], steps[firsts] + ages)

    def spread(self, values: np.ndarray, blank: float = np.nan) -> np.ndarray:
        """From [..., row] to [..., slot]."""
        spread = np.full((*values.shape[:-1], len(self.rows)), blank, values.dtype)
        spread[..., self.slots] = values
        return spread

    def earlier(self, values: np.ndarray, lag: int) -> np.ndarray:
        """[..., slot]: the values so many steps before, or NaN before the stretch's first row."""
        return np.where(self.ages >= lag, np.roll(values, lag, axis=-1), np.nan)

    def sums_before(self, values: np.ndarray) -> np.ndarray:
        """For each slot, the sum of the values in the earlier slots of its stretch."""
        sums = pd.Series(values).groupby(self.stretches).cumsum().to_numpy(float)
        return np.nan_to_num(self.earlier(sums, 1))

    def carried(self, values: np.ndarray) -> np.ndarray:
        """The values, with each gap filled from the first slot of its stretch that has one."""
        firsts = pd.Series(values).groupby(self.stretches).transform("first")
        return np.where(np.isnan(values), firsts, values)
