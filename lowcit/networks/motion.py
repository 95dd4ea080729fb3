"""Whether a measurement of dependent rows is modelled in logarithms, and by its changes."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lowcit.networks.baselines import regress_by_bic
from lowcit.networks.clock import Clock
from lowcit.networks.grid import Grid

_NATS_FOR_LOGS = 2.0
"""Logarithms must be likelier by so much, since effects are more often meant in plain units."""
_LOSS_FOR_FACTORS = 0.05
"""In nats a row. A positive column that wanders can stay positive only by moving in factors, so it
is modelled in logarithms unless they lose more than this."""
_BOUND = 2.6
"""For one series this puts the test at its 1% point, 3.97. A false trend forecasts far worse than
a false random walk."""
_EARLIER_CHANGES = 4
"""So many earlier changes may enter the test for a unit root."""
_MIN_MEMORY = 0.6
"""A column that keeps less of each deviation does not wander, however weak the test is."""
_ROWS_IN_AN_ANCHOR = 3
"""A unit's last level is the mean of so many rows, since a network must hold none of them."""
_MAX_EXPONENT = 100.0
"""A simulated logarithm is cut off here, so that sums of its exponentials stay finite."""


@dataclass(frozen=True)
class Motion:
    """The default changes nothing."""

    log_centre: float | None = None
    """If logarithms are taken, this is subtracted from them."""
    least: float = 0.0
    """Under logarithms, what a cell counts as if it is not positive."""
    wanders: bool = False
    """Whether it does not return to a trend, so that its changes are modelled."""

    @property
    def logged(self) -> bool:
        return self.log_centre is not None

    def scaled(self, values: np.ndarray) -> np.ndarray:
        if self.log_centre is None:
            return values
        return np.asarray(np.log(np.where(values <= 0, self.least, values)) - self.log_centre)

    def original(self, scaled: np.ndarray) -> np.ndarray:
        if self.log_centre is None:
            return scaled
        return np.asarray(np.exp(np.minimum(scaled, _MAX_EXPONENT) + self.log_centre))

    def log_slopes(self, values: np.ndarray) -> np.ndarray:
        """The log of the derivative of `scaled`."""
        if self.log_centre is None:
            return np.zeros(values.shape)
        return -self.scaled(values) - self.log_centre


@dataclass(frozen=True)
class Anchor:
    """Where a wandering column last stood, for rows that come without their past."""

    levels: np.ndarray
    """For each known unit, and last for any other, as of `step`."""
    doubts: np.ndarray
    """The standard deviation of each level."""
    step: int
    drift: float
    noise: float
    """The mean and the standard deviation of a change."""

    @classmethod
    def of(cls, scaled: np.ndarray, grid: Grid, step: int, unit_count: int) -> "Anchor":
        assert grid.steps is not None
        changes = scaled - grid.earlier(scaled, 1)
        drift = float(np.nanmean(changes))
        noise = float(np.nanstd(changes))
        projected = pd.Series(scaled + drift * (step - grid.steps)).dropna()
        latest = projected.groupby(grid.units[projected.index]).tail(_ROWS_IN_AN_ANCHOR)
        means = latest.groupby(grid.units[latest.index]).mean()
        levels = means.reindex(range(unit_count + 1)).to_numpy()
        doubts = np.where(np.isnan(levels), means.std(ddof=0), 0)
        return cls(np.where(np.isnan(levels), means.mean(), levels), doubts, step, drift, noise)

    def at(self, units: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of the column."""
        ahead = steps - self.step
        spreads = np.hypot(self.doubts[units], self.noise * np.sqrt(abs(ahead) + 1))
        return self.levels[units] + self.drift * ahead, spreads


def choose_motion(
    values: np.ndarray, grid: Grid, mass: np.ndarray, clock: Clock | None, may_wander: bool
) -> Motion:
    """The scale on which the steps of a column are likelier; and on it, a test for a unit root."""
    motion = Motion()
    test = _UnitRootTest.of(values, grid, mass, clock)
    if np.nanmin(values) > 0:
        in_logs = Motion(float(np.nanmean(np.log(values))), least=float(np.nanmin(values)) / 2)
        log_test = _UnitRootTest.of(in_logs.scaled(values), grid, mass, clock)
        jacobian = test.mass @ np.nan_to_num(in_logs.log_slopes(values))
        gain = test.mass.sum() * math.log(test.variance / log_test.variance) / 2 + jacobian
        is_favoured = may_wander and log_test.wanders
        if gain > (-_LOSS_FOR_FACTORS * test.mass.sum() if is_favoured else _NATS_FOR_LOGS):
            motion = in_logs
            test = log_test
    return replace(motion, wanders=may_wander and test.wanders)


@dataclass(frozen=True)
class _UnitRootTest:
    """Dickey and Fuller's regression of a change on the value before, a line and the seasons.

    Without a clock it is only the variance within units.
    """

    mass: np.ndarray
    variance: float
    wanders: bool

    @classmethod
    def of(
        cls, values: np.ndarray, grid: Grid, mass: np.ndarray, clock: Clock | None
    ) -> "_UnitRootTest":
        if clock is None or grid.steps is None:
            within, mass, units = _within_units(values[None], grid, mass)
            _, variance = regress_by_bic(within, mass, mass.sum() - units, [], [])
            return cls(mass, variance, wanders=False)
        previous = grid.earlier(values, 1)
        changes = values - previous
        earlier = [grid.earlier(changes, lag) for lag in range(1, _EARLIER_CHANGES + 1)]
        terms = clock.terms(grid.steps)
        table = np.vstack([terms, np.nan_to_num(earlier), previous, changes])
        within, mass, units = _within_units(table, grid, mass)
        cases = mass.sum() - units
        # A parabola would pass for much of a random walk, so it is not offered.
        optional = clock.seasons + [[len(terms) + lag] for lag in range(_EARLIER_CHANGES)]
        pull = len(table) - 2
        slopes, variance = regress_by_bic(within, mass, cases, [0, pull], optional)
        others = np.flatnonzero(slopes[:pull]).tolist()
        _, variance_without = regress_by_bic(within, mass, cases, others, [])
        degrees = max(cases - len(others) - 1, 1)
        t_squared = max(variance_without / variance * (degrees + 1) - degrees, 0)
        # The units' means move the statistic as the root of their number (Levin and Lin).
        returns = slopes[pull] < 0 and math.sqrt(t_squared) > _BOUND + math.sqrt(15 / 8 * units)
        has_memory = mass.any() and 1 + slopes[pull] > _MIN_MEMORY
        return cls(mass, variance, wanders=bool(has_memory and not returns))


def _within_units(
    table: np.ndarray, grid: Grid, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """The table less each unit's means, the mass of its complete rows, and the number of units."""
    mass = np.where(np.isnan(table).any(axis=0), 0, mass)
    table = np.nan_to_num(table)
    units = grid.units + 1
    sizes = np.bincount(units, mass)
    means = np.array([np.bincount(units, mass * cells) for cells in table])
    return table - (means / np.maximum(sizes, 1e-300))[:, units], mass, int(np.count_nonzero(sizes))
