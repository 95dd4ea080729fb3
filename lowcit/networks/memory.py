"""Regression with residuals that are smoothed exponentially, as `_memory_kernels` describes."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowcit.networks._memory_kernels import SEASONS, SIZE, Memory, find_surprises, follow
from lowcit.networks.clock import Clock
from lowcit.networks.grid import Grid
from lowcit.networks.within import Units, Within, regress_by_bic

_ECHOES = (0.0, -0.95, -0.85, -0.7, -0.55, -0.4, -0.25, -0.1, 0.1, 0.25, 0.4, 0.6)
_SHARES = (0.02, 0.05, 0.1, 0.15, 0.25, 0.35, 0.5, 0.7, 0.9)
_PERSISTENCES = (0.5, 0.7, 0.85, 0.93, 0.98)
"""These three are the values that are tried. The likelihood is flat between neighbouring ones."""
_COST_OF_A_PART = 4.0
"""An echo, a drift and a season must each lower the deviance by so much, as in a 5% test."""
_MAX_ROUNDS = 4
"""Each round tries every part in turn, and later ones seldom change anything."""
_MAX_TURNS = 4
"""The terms and the memory are each chosen at most so many times."""
_MAX_SLOTS = 2_000
"""The memory is chosen on the last so many slots, which settle its few numbers well."""
_RIDGE = 1e-10
"""Each line keeps this share of its own squares, so that collinear ones have a likelihood too."""
_MIN_STEPS = 6
"""Fewer steps cannot tell a memory from a unit's own level and trend."""


def states_before(
    memory: Memory, residuals: np.ndarray, ages: np.ndarray, usual_size: float, whole: bool = False
) -> np.ndarray:
    """[slot, place]: the `whole` state before each slot, or else its places up to `SIZE`."""
    state = np.zeros(SEASONS + memory.cycle)
    states = np.empty((len(residuals), len(state) if whole else SIZE + 1))
    follow(memory, np.ascontiguousarray(residuals), ages, float(usual_size), state, states)
    return states


def surprises(memory: Memory, table: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """[line, slot]: what each line's earlier cells did not foretell; 0 where a cell is missing."""
    unforeseen = np.empty(table.shape)
    state = np.zeros(SEASONS + memory.cycle)
    find_surprises(memory, np.ascontiguousarray(table), ages, state, unforeseen)
    return unforeseen


def foretells(memory: Memory) -> bool:
    return bool(memory.echo or memory.drift or memory.seasonal)


def is_long(grid: Grid, mass: np.ndarray) -> bool:
    """Whether the usual unit has enough fitted steps to show a memory."""
    lengths = np.bincount(grid.stretches, mass > 0)
    return grid.steps is not None and bool(np.median(lengths) >= _MIN_STEPS)


class SmoothedFit(NamedTuple):
    """A regression within units, whose residuals may be remembered."""

    slopes: np.ndarray
    levels: np.ndarray
    """[line, unit]"""
    variance: float
    """Of the surprises."""
    level_variance: float
    """How far chance moves the mean of the units' levels."""
    memory: Memory


def regress(
    table: np.ndarray,
    units: Units,
    grid: Grid,
    clock: Clock | None,
    required: list[int],
    optional: list[list[int]],
    blank: Memory | None,
) -> SmoothedFit:
    """As `regress_by_bic`, within units. Given a `blank` memory, a long series gets one too.

    The table's last terms are the clock's. The terms and the memory are chosen in turn, the terms
    on what the memory does not foretell. Otherwise any slow drift would pass for a trend or a wave.
    """

    def fitted(within: Within, memory: Memory) -> SmoothedFit:
        slopes, variance = regress_by_bic(
            within.deviations, units.mass, units.cases, required, optional
        )
        level_variance = variance / max(within.sizes.sum(), 1e-300)
        return SmoothedFit(slopes, within.levels, variance, level_variance, memory)

    plain = units.within(table)
    if blank is None or clock is None or not is_long(grid, units.mass):
        return fitted(plain, Memory())
    fit = fitted(plain, blank)
    latest = slice(-_MAX_SLOTS, None)
    for _ in range(_MAX_TURNS):
        clock_first = np.flatnonzero(fit.slopes)[::-1]
        search = _MemorySearch(
            table=plain.deviations[[*clock_first, -1], latest],
            ages=grid.ages[latest],
            units=units.on(latest),
            clock=clock,
            time_slopes=fit.slopes[-clock.term_count :],
        )
        memory = search.likeliest(start=fit.memory)
        if memory == fit.memory:
            break
        within = _surprises_within(memory, plain.deviations, grid.ages, units)
        fit = fitted(within._replace(levels=plain.levels + within.levels), memory)
    return fit


def _feeds_on_itself(memory: Memory) -> bool:
    """Whether one residual causes ever larger surprises. A short series would not show that."""
    impulse = np.zeros((1, _MAX_SLOTS))
    impulse[0, 0] = 1
    late_surprises = surprises(memory, impulse, np.arange(_MAX_SLOTS))[0, _MAX_SLOTS // 2 :]
    return not abs(late_surprises).max() <= 1


def _surprises_within(memory: Memory, table: np.ndarray, ages: np.ndarray, units: Units) -> Within:
    """The surprises of a table's lines, less those that each unit's level causes."""
    with_constant = np.vstack([table, np.ones(len(ages))])
    with_constant[:, units.mass == 0] = np.nan
    unforeseen = surprises(memory, with_constant, ages)
    return units.within(unforeseen[:-1], loadings=unforeseen[-1])


@dataclass(frozen=True)
class _MemorySearch:
    """For the residuals of a regression on all of a table's terms, the clock's first."""

    table: np.ndarray
    ages: np.ndarray
    units: Units
    clock: Clock
    time_slopes: np.ndarray

    def likeliest(self, start: Memory) -> Memory:
        """The memory with the least deviance, found one part at a time.

        A trend or a season always keeps some room to change. A fixed one may fit the past as well,
        but it can never recover from being wrong.
        """
        deviance = functools.cache(self._deviance)
        has_trend = start.of_changes or self.time_slopes[0] != 0
        seasons = list(itertools.product(_SHARES[1:], self.clock.cycles_in(self.time_slopes)))
        if not seasons:
            seasons = [(0.0, 1), *itertools.product(_SHARES, self.clock.cycles)]
        best = start
        for _ in range(_MAX_ROUNDS):
            before = best
            best = min((best._replace(echo=echo) for echo in _ECHOES), key=deviance)
            # Of a surprise in a change, only what the echo leaves can move the slope.
            lasting = 1 + best.echo if best.of_changes else 1
            drifts = list(itertools.product(lasting * np.array(_SHARES), _PERSISTENCES))
            if not has_trend:
                drifts.insert(0, (0.0, 0.0))
            best = min(
                (best._replace(drift=float(share), persistence=kept) for share, kept in drifts),
                key=deviance,
            )
            best = min(
                (best._replace(seasonal=share, cycle=cycle) for share, cycle in seasons),
                key=deviance,
            )
            if best == before:
                break
        return best

    def _deviance(self, memory: Memory) -> float:
        """That of the restricted likelihood, and the cost of the memory's parts.

        Slopes and levels that are fitted to the same rows would make any memory look too weak.
        The restricted likelihood sums over them (Patterson and Thompson 1971). That holds only for
        terms that are fixed beforehand, as the clock's are and an earlier value is not.
        """
        if _feeds_on_itself(memory):
            return math.inf
        within = _surprises_within(memory, self.table, self.ages, self.units)
        gram = (within.deviations * self.units.mass) @ within.deviations.T
        gram += np.diag(_RIDGE * gram.diagonal() + 1e-300)
        *log_informations, log_squares = 2 * np.log(np.linalg.cholesky(gram).diagonal())
        of_clock = log_informations[: np.count_nonzero(self.time_slopes)]
        deviance = (self.units.cases - len(of_clock)) * log_squares
        deviance += sum(of_clock) + np.log(within.sizes[within.sizes > 0]).sum()
        deviance += _COST_OF_A_PART * np.count_nonzero([memory.echo, memory.drift, memory.seasonal])
        if memory.seasonal:
            deviance += 2 * math.log(len(self.clock.cycles))  # The cycle must be named.
        return float(deviance)
