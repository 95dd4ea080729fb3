"""Looking back from each row of a series to the earlier rows of its unit."""

import numpy as np


class Past:
    """Finds the earlier rows of each row's unit. The rows may come in any order."""

    def __init__(self, units: np.ndarray, steps: np.ndarray) -> None:
        self._steps = steps - steps.min() if len(steps) else steps
        span = int(self._steps.max(initial=0)) + 1
        keys = units * span + self._steps
        self._order = keys.argsort()
        self._sorted_keys = keys[self._order]

        sorted_steps = steps[self._order]
        starts_unit = np.diff(units[self._order], prepend=-1) > 0
        first_steps = sorted_steps[starts_unit][starts_unit.cumsum() - 1]
        self.age = np.empty_like(steps)
        """The steps since the first row of the unit."""
        self.age[self._order] = sorted_steps - first_steps

    def rows(self, lag: int) -> np.ndarray:
        """The row so many steps before each, or -1."""
        wanted = self._sorted_keys - lag
        places = self._sorted_keys.searchsorted(wanted)
        rows = np.empty_like(self._order)
        rows[self._order] = np.where(self._sorted_keys[places] == wanted, self._order[places], -1)
        # A longer lag would reach the keys of the unit before.
        return np.where(self._steps >= lag, rows, -1)


def earlier_values(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[..., row]: the values in the rows that `Past.rows` gave, and NaN where there is none."""
    return np.where(rows >= 0, values[..., rows], np.nan)


def innovations(values: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """[column, row]: each value less its regression on the `previous` row; 0 if that is -1."""
    has_previous = previous >= 0
    earlier = np.where(has_previous, values[:, previous], 0)
    slopes = (values * earlier).sum(axis=1) / np.maximum((earlier**2).sum(axis=1), 1e-12)
    return np.where(has_previous, values - slopes[:, None] * earlier, 0)
