"""Choosing how a column's residuals are smoothed, and following them through a series."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from lowcit.networks._memory_kernels import FORETOLD, SEASONS, SIZE, Memory, follow

_ECHOES = (0.0, -0.95, -0.85, -0.7, -0.55, -0.4, -0.25, -0.1, 0.1, 0.25, 0.4, 0.6)
_SHARES = (0.02, 0.05, 0.1, 0.15, 0.25, 0.35, 0.5, 0.7, 0.9)
_PERSISTENCES = (0.5, 0.7, 0.85, 0.93, 0.98)
"""These three are the values that are tried. The likelihood is flat between neighbouring ones."""
_COST_OF_A_PART = 4.0
"""An echo, a drift and a season must each lower the deviance by so much, as in a 5% test."""
_MAX_ROUNDS = 4
"""Each round tries every part in turn, and later ones seldom change anything."""
_MAX_SLOTS = 5_000
"""The memory is chosen on the last so many slots, which settle its few numbers well."""


def states_before(
    memory: Memory, residuals: np.ndarray, ages: np.ndarray, usual_size: float, whole: bool = False
) -> np.ndarray:
    """[slot, place]: the `whole` state before each slot, or else its places up to `SIZE`."""
    state = np.zeros(SEASONS + memory.cycle)
    states = np.empty((len(residuals), len(state) if whole else SIZE + 1))
    follow(memory, np.ascontiguousarray(residuals), ages, float(usual_size), state, states)
    return states


def surprises(memory: Memory, residuals: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """What the earlier residuals did not foretell of each; NaN where it is missing."""
    return np.asarray(residuals - states_before(memory, residuals, ages, 0)[:, FORETOLD])


def choose_memory(
    residuals: np.ndarray, ages: np.ndarray, mass: np.ndarray, cycles: Sequence[int], start: Memory
) -> Memory:
    """The memory with the smallest surprises, found one part at a time."""
    latest = slice(-_MAX_SLOTS, None)
    residuals, ages, mass = residuals[latest], ages[latest], mass[latest]

    def deviance(memory: Memory) -> float:
        # A memory that feeds on itself overflows, and so is never the best.
        with np.errstate(over="ignore", invalid="ignore"):
            squares = mass @ np.where(mass > 0, surprises(memory, residuals, ages), 0) ** 2
        parts = np.count_nonzero([memory.echo, memory.drift, memory.seasonal])
        fit = mass.sum() * math.log(squares + 1e-300) if np.isfinite(squares) else math.inf
        return float(fit + _COST_OF_A_PART * parts)

    best = start
    for _ in range(_MAX_ROUNDS):
        before = best
        drifts = [(0.0, 0.0), *itertools.product(_SHARES, _PERSISTENCES)]
        best = min(
            (best._replace(drift=share, persistence=kept) for share, kept in drifts), key=deviance
        )
        best = min((best._replace(echo=echo) for echo in _ECHOES), key=deviance)
        seasons = [(0.0, 1), *itertools.product(_SHARES, cycles)]
        best = min(
            (best._replace(seasonal=share, cycle=cycle) for share, cycle in seasons), key=deviance
        )
        if best == before:
            break
    return best


def remembers(memory: Memory) -> bool:
    return bool(memory.echo or memory.drift or memory.seasonal)
