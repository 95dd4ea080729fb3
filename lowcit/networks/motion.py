"""Whether a measurement of dependent rows is modelled in logarithms, and by its changes."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lowcit.networks._memory_kernels import Memory
from lowcit.networks.clock import Clock
from lowcit.networks.grid import Grid
from lowcit.networks.memory import SmoothedFit, is_long, regress
from lowcit.networks.within import Units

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
_MIN_KEPT = 0.1
"""A smoothed level that keeps less of each surprise cannot be told from a fixed one."""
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

    A column also wanders if, by BIC, smoothing its changes exponentially beats any such fit.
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
            table, units = _complete(values[None], grid, mass)
            fit = regress(table, units, grid, None, [], [], blank=None)
            return cls(units.mass, fit.variance, wanders=False)
        previous = grid.earlier(values, 1)
        changes = values - previous
        earlier = [grid.earlier(changes, lag) for lag in range(1, _EARLIER_CHANGES + 1)]
        lines = np.vstack([previous, np.nan_to_num(earlier), clock.terms(grid.steps), changes])
        table, units = _complete(lines, grid, mass)
        # These are the places in the table of the value before, and of the clock's first term.
        pull = 0
        trend = 1 + _EARLIER_CHANGES
        # A parabola would pass for much of a random walk, so it is not offered.
        seasons = [[trend + term for term in season] for season in clock.seasons]
        optional = seasons + [[lag] for lag in range(1, trend)]
        pulled = regress(table, units, grid, clock, [pull, trend], optional, blank=None)
        others = np.flatnonzero(pulled.slopes)[1:].tolist()
        unpulled = regress(table, units, grid, clock, others, [], blank=None)
        degrees = max(units.cases - len(others) - 1, 1)
        t_squared = max(unpulled.variance / pulled.variance * (degrees + 1) - degrees, 0)
        # The units' means move the statistic as the root of their number (Levin and Lin).
        bound = _BOUND + math.sqrt(15 / 8 * np.count_nonzero(units.sizes))
        returns = pulled.slopes[pull] < 0 and math.sqrt(t_squared) > bound
        # Less its unit's mean, a random walk seems to return so much (Harris and Tzavalis 1999).
        usual_steps = units.mass.sum() / max(np.count_nonzero(units.sizes), 1)
        seeming_pull = 3 / (usual_steps + 1)
        has_memory = units.mass.any() and 1 + pulled.slopes[pull] + seeming_pull > _MIN_MEMORY
        if not is_long(grid, units.mass):
            return cls(units.mass, pulled.variance, bool(has_memory and not returns))

        # Under much noise, the test takes a level that wanders for one that returns.
        smoothed = regress(table, units, grid, clock, [], seasons, Memory(of_changes=True))
        of_values = np.vstack([table[:-1], table[-1] + table[pull]])
        rival = regress(of_values, units, grid, clock, [], [[pull], [trend], *optional], blank=None)
        is_smoother = _bic(smoothed, units.cases) < _bic(rival, units.cases)
        keeps_surprises = 1 + smoothed.memory.echo > _MIN_KEPT
        wanders = (is_smoother and keeps_surprises) or (has_memory and not returns)
        return cls(units.mass, min(smoothed.variance, pulled.variance), bool(wanders))


def _bic(fit: SmoothedFit, cases: float) -> float:
    return cases * math.log(fit.variance) + np.count_nonzero(fit.slopes) * math.log(cases)


def _complete(table: np.ndarray, grid: Grid, mass: np.ndarray) -> tuple[np.ndarray, Units]:
    """The table without NaN, and its units, in which only the complete slots have mass."""
    mass = np.where(np.isnan(table).any(axis=0), 0, mass)
    return np.nan_to_num(table), Units(grid.units + 1, mass, grid.units.max() + 2)
