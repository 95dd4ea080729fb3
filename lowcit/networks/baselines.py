"""What is known of a column before its row is seen: its unit's level, and its course in time.

A linear regression within units finds both, beside the column's parents. They then become further
parents of the column, so that its family can have any form. The *course* is the trend and the
seasons, plus what the recent residuals foretell. The *unrest* is the size of those residuals.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lowcit.networks._memory_kernels import FORETOLD, SIZE, Memory
from lowcit.networks.clock import Clock
from lowcit.networks.grid import Grid
from lowcit.networks.memory import foretells, is_long, regress, surprises
from lowcit.networks.within import Units, regress_by_bic
from lowcit.support.least_squares import CASES_PER_TERM

_MANY_ROWS = 30
"""In a unit of so many rows, a row hardly moves the level by which it is itself predicted."""
LINE, HINGE, INDICATOR = range(3)
"""The forms of an input: the cell, its excess over a knot, or whether it equals the knot."""
Feature = tuple[int, int, float]
"""A node, a form and a knot."""


class Inputs(NamedTuple):
    """Features of a row's cells. Each array has an entry for each feature."""

    nodes: np.ndarray
    forms: np.ndarray
    knots: np.ndarray

    @classmethod
    def of(cls, features: list[Feature]) -> "Inputs":
        nodes, forms, knots = np.array(features, float).reshape(-1, 3).T
        return cls(nodes.astype(int), forms.astype(int), knots)

    def on(self, features: np.ndarray) -> "Inputs":
        return Inputs(self.nodes[features], self.forms[features], self.knots[features])

    def read(self, cells: np.ndarray) -> np.ndarray:
        """From [node, row] to [feature, row]. A missing cell stays NaN."""
        features = cells[self.nodes] - self.knots[:, None]
        features[self.forms == HINGE] = features[self.forms == HINGE].clip(min=0)
        features[self.forms == INDICATOR] = 1 - abs(np.sign(features[self.forms == INDICATOR]))
        return features


@dataclass(frozen=True)
class Baseline:
    """A column, or one state of it, as a sum of its inputs, the time and its unit's level."""

    signal: Inputs
    """The one feature that is explained."""
    inputs: Inputs
    slopes: np.ndarray
    is_earlier: np.ndarray
    """For each input, whether the family lacks it, so that it counts as part of the course."""
    time_slopes: np.ndarray
    """For each term of the clock."""
    intercept: float
    levels: np.ndarray | None
    """For each known unit, from the mean of them all; None if the units do not differ."""
    noise: float
    """The standard deviation of the residuals."""
    optimism: float
    """The factor by which a new row's residual is expected to exceed a fitted one's."""
    memory: Memory
    usual_size: float = 0.0
    """The mean size of the surprises, or 0 if their recent size is not followed."""

    @property
    def node(self) -> int:
        return int(self.signal.nodes[0])

    @property
    def has_course(self) -> bool:
        return bool(self.time_slopes.any() or foretells(self.memory) or self.is_earlier.any())

    @property
    def remembers(self) -> bool:
        """Whether it needs the residuals of earlier rows."""
        return bool(foretells(self.memory) or self.usual_size)

    def level_of(self, units: np.ndarray) -> np.ndarray:
        """NaN for a unit that was not fitted, and 0 if the units do not differ."""
        if self.levels is None:
            return np.zeros(len(units))
        return np.append(self.levels, np.nan)[units]

    def levels_so_far(
        self, cells: np.ndarray, timed: np.ndarray, grid: Grid
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each slot's level, and its standard deviation.

        A unit that was not fitted starts from the population, and learns from its earlier rows.
        Its level is NaN until it has one.
        """
        levels = self.level_of(grid.units)
        is_new = np.isnan(levels)
        if self.levels is None or not is_new.any():
            return levels, np.zeros(len(levels))
        residuals = self.residuals(cells, timed, np.zeros(len(levels)))
        earlier_rows = grid.sums_before(~np.isnan(residuals))
        prior_cases = self.noise**2 / max(np.nanvar(self.levels), 1e-300)
        cases = np.where(earlier_rows > 0, earlier_rows + prior_cases, np.nan)
        learned = grid.sums_before(np.nan_to_num(residuals)) / cases
        doubts = np.nan_to_num(self.noise / np.sqrt(cases))
        return np.where(is_new, learned, levels), np.where(is_new, doubts, 0)

    def residuals(self, cells: np.ndarray, timed: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """`timed` is the sum of the clock's terms in each row."""
        residuals = self.signal.read(cells)[0] - self.slopes @ self.inputs.read(cells)
        return np.asarray(residuals - levels - timed - self.intercept)

    def course(self, cells: np.ndarray, timed: np.ndarray, states: np.ndarray) -> np.ndarray:
        """`states` are those of the memory, as [row, place]."""
        earlier = self.slopes[self.is_earlier] @ self.inputs.on(self.is_earlier).read(cells)
        return np.asarray(timed + earlier + states[:, FORETOLD])

    def unrest(self, states: np.ndarray) -> np.ndarray:
        """In logarithms, and within bounds that keep a simulation from feeding on itself."""
        return np.asarray(np.log((states[:, SIZE] / self.usual_size).clip(0.1, 10)))


class Offer(NamedTuple):
    """The inputs of one regression."""

    inputs: Inputs
    is_earlier: np.ndarray
    """As in `Baseline`."""
    is_constant: np.ndarray
    """For each input, whether it never changes within a unit."""
    required: list[int]
    optional: list[list[int]]
    """These number the inputs, and after them the clock's terms. A group enters by BIC."""
    memory: Memory | None = None
    """A blank one, if the residuals may be remembered."""


class FittedBaseline(NamedTuple):
    baseline: Baseline
    fitted_levels: np.ndarray
    """For each slot, its unit's level as the other rows tell it, as it will be for a new row."""


@dataclass(frozen=True)
class BaselineFitter:
    """Holds the slots of a table. Cells are [node, slot], NaN where missing."""

    cells: np.ndarray
    grid: Grid
    clock: Clock | None
    terms: np.ndarray
    """[term, slot] of the clock."""
    unit_count: int

    def fit(self, signal: Inputs, offer: Offer, mass: np.ndarray) -> FittedBaseline:
        values = signal.read(self.cells)[0]
        features, mass = _usable(offer.inputs.read(self.cells), np.where(np.isnan(values), 0, mass))
        table = np.vstack([features, self.terms, np.nan_to_num(values)])
        units = Units(self.grid.units % (self.unit_count + 1), mass, self.unit_count + 1)
        # A change holds no level. Taking off its unit's mean would bias its slopes on the past.
        is_pooled = offer.memory is not None and offer.memory.of_changes and self.unit_count > 1
        groups = units.pooled() if is_pooled else units
        fit = regress(
            table, groups, self.grid, self.clock, offer.required, offer.optional, offer.memory
        )
        if is_pooled:
            fit = fit._replace(levels=units.within(table).levels)
        slopes = fit.slopes.copy()
        memory = fit.memory
        cases = units.cases

        width = len(features)
        residuals = table[-1] - slopes @ table[:-1]
        unit_residuals = fit.levels[-1] - slopes @ fit.levels[:-1]
        squares = mass @ (residuals - unit_residuals[units.of_slot]) ** 2
        variance = max(squares / max(cases, 1), fit.variance)
        between = _Between.of(
            unit_residuals, fit.levels[:width], units.sizes, variance, offer.is_constant
        )
        slopes[:width] += between.constant_slopes
        is_used = slopes[:width] != 0
        # The family allows for its own slopes, but not for those that are hidden in its roots.
        hidden_slopes = np.count_nonzero(
            [*slopes[width:], memory.echo, memory.drift, memory.seasonal]
        )
        intercept = between.intercept
        if memory.of_changes and intercept:
            # This is James and Stein's estimate of the part of the mean change that will go on.
            intercept *= max(1 - fit.level_variance / intercept**2, 0)
        baseline = Baseline(
            signal=signal,
            inputs=offer.inputs.on(is_used),
            slopes=slopes[:width][is_used],
            is_earlier=offer.is_earlier[is_used],
            time_slopes=slopes[width:],
            intercept=intercept,
            levels=between.levels()[:-1] if between.differ else None,
            noise=math.sqrt(variance),
            optimism=math.sqrt((max(cases, 1) + hidden_slopes) / max(cases - hidden_slopes, 1)),
            memory=memory,
        )
        return FittedBaseline(baseline, between.levels_from_others(units.of_slot, residuals, mass))

    def with_unrest(self, baseline: Baseline, mass: np.ndarray) -> Baseline:
        """With the usual size of its surprises, if the series is long enough to follow it."""
        timed = baseline.time_slopes @ self.terms
        residuals = baseline.residuals(self.cells, timed, baseline.level_of(self.grid.units))
        residuals[mass == 0] = np.nan
        mass = np.where(np.isnan(residuals), 0, mass)
        if not is_long(self.grid, mass):
            return baseline
        sizes = abs(surprises(baseline.memory, residuals[None], self.grid.ages)[0])
        return replace(baseline, usual_size=float(mass @ sizes / mass.sum()))


def _usable(features: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features without NaN, and the mass of the rows that have them all.

    If those rows are too few, the others stay too, and their gaps get each feature's mean.
    """
    is_missing = np.isnan(features)
    complete_mass = np.where(is_missing.any(axis=0), 0, mass)
    if complete_mass.sum() > CASES_PER_TERM * len(features):
        return np.nan_to_num(features), complete_mass
    means = np.nan_to_num(features) @ mass / np.maximum(~is_missing @ mass, 1e-300)
    return np.where(is_missing, means[:, None], features), mass


class _Between(NamedTuple):
    """How the units' mean residuals differ. Arrays are [unit].

    A level is shrunk towards what the unit's mean inputs lead one to expect, and not towards zero.
    That keeps the differences between units out of the slopes (Mundlak 1978).
    """

    intercept: float
    constant_slopes: np.ndarray
    """For each input; 0 unless it never changes within a unit."""
    expected: np.ndarray
    unexpected: np.ndarray
    """What the intercept, the constants and `expected` leave of each mean."""
    means: np.ndarray
    sizes: np.ndarray
    prior_cases: float
    """A unit of so many rows is shrunk halfway."""
    differ: bool

    @classmethod
    def of(
        cls,
        means: np.ndarray,
        mean_inputs: np.ndarray,
        sizes: np.ndarray,
        noise_variance: float,
        is_constant: np.ndarray,
    ) -> "_Between":
        weights = np.sign(sizes)
        count = weights.sum()
        shares = weights / max(count, 1)
        table = np.vstack([mean_inputs, means])
        centred = table - (table @ shares)[:, None]
        enough_units = count > CASES_PER_TERM * len(table)
        required = np.flatnonzero(is_constant | enough_units).tolist()
        slopes, variance = regress_by_bic(centred, weights, count - 1, required, [])
        constant_slopes = np.where(is_constant, slopes, 0)
        expected = (slopes - constant_slopes) @ centred[:-1]
        unexpected = centred[-1] - slopes @ centred[:-1]

        by_chance = noise_variance * shares @ (1 / np.maximum(sizes, 1e-300))
        prior_cases = noise_variance / max(variance - by_chance, 1e-9 * noise_variance)
        # This is the F test, at two standard errors.
        degrees = max(count - 1 - is_constant.sum(), 1)
        f_ratio = sizes @ (expected + unexpected) ** 2 / degrees / noise_variance
        return cls(
            intercept=float(shares @ (means - constant_slopes @ mean_inputs)),
            constant_slopes=constant_slopes,
            expected=expected,
            unexpected=unexpected,
            means=means,
            sizes=sizes,
            prior_cases=prior_cases if enough_units else 1e-9,
            differ=bool(count > 1 and f_ratio > 1 + 2 * math.sqrt(2 / degrees)),
        )

    def levels(self) -> np.ndarray:
        trust = self.sizes / (self.sizes + self.prior_cases)
        return np.where(self.sizes > 0, self.expected + trust * self.unexpected, np.nan)

    def levels_from_others(
        self, units: np.ndarray, residuals: np.ndarray, mass: np.ndarray
    ) -> np.ndarray:
        """Each row's level as if the row were new."""
        count = int(np.count_nonzero(self.sizes))
        # Among a few large units, a curve could read a row's own cell from that small difference.
        if self.sizes.sum() >= count * min(count, _MANY_ROWS):
            return np.asarray(self.levels()[units])
        sizes = self.sizes[units]
        own = np.minimum(mass, 1)  # The other cases of a counted row are other rows.
        surprises = residuals - self.means[units] + self.unexpected[units]
        totals = sizes * self.unexpected[units] - own * surprises
        shrunk = totals / (sizes - own + self.prior_cases)
        return np.where(sizes > 0, self.expected[units] + shrunk, np.nan)
