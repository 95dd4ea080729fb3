"""Exponential smoothing of a column's residuals, in the form that Hyndman and others (2008) give.

A *state* holds what the earlier residuals foretell, at the places that are named below. A
*surprise* is a residual less what was foretold of it. A missing residual is no surprise.
"""

from typing import NamedTuple

import numpy as np

from lowcit.support.jit import inner_kernel, lean_kernel

FORETOLD, SIZE, _DRIFT, _SEASON_NOW, SEASONS = range(5)
"""In a state: the next residual's mean, the moving mean of the surprises' size, the level that the
residuals have drifted to, the next step's season, and from there on what each season adds."""
_SIZE_RATE = 0.06
"""The weight of the last surprise in their size. It is the customary one for daily returns."""


class Memory(NamedTuple):
    """How much of a surprise is expected again. The default remembers nothing."""

    echo: float = 0.0
    """The share that is expected at the next step alone."""
    drift: float = 0.0
    """The share that moves the level."""
    persistence: float = 0.0
    """The share of that level which each step keeps."""
    seasonal: float = 0.0
    """The share that is expected once in every cycle."""
    cycle: int = 1
    """In steps."""
    of_changes: bool = False
    """Whether the residuals are changes, so that what a season adds it takes back a step later."""


@inner_kernel
def _start(state: np.ndarray, usual_size: float) -> None:
    for place in range(len(state)):
        state[place] = 0.0
    state[SIZE] = usual_size


@inner_kernel
def _advance(memory: Memory, state: np.ndarray, residual: float) -> float:
    """Move the state on by one step; returns the surprise."""
    surprise = 0.0
    if not np.isnan(residual):
        surprise = residual - state[FORETOLD]
        state[SIZE] += _SIZE_RATE * (abs(surprise) - state[SIZE])
    season = int(state[_SEASON_NOW])
    next_season = season + 1 if season + 1 < memory.cycle else 0
    state[_SEASON_NOW] = next_season
    state[SEASONS + season] += memory.seasonal * surprise
    echo = memory.echo
    if memory.of_changes:
        state[SEASONS + next_season] -= memory.seasonal * surprise
        echo += memory.seasonal
    state[_DRIFT] = memory.persistence * state[_DRIFT] + memory.drift * surprise
    state[FORETOLD] = echo * surprise + state[_DRIFT] + state[SEASONS + next_season]
    return surprise


@lean_kernel
def advance_each(memory: Memory, states: np.ndarray, residuals: np.ndarray) -> None:
    """Move each of the states, which are [path, place], on by its own residual."""
    for path in range(len(residuals)):
        _advance(memory, states[path], residuals[path])


@lean_kernel
def follow(
    memory: Memory,
    residuals: np.ndarray,
    ages: np.ndarray,
    usual_size: float,
    state: np.ndarray,
    states: np.ndarray,
) -> None:
    """Write the state before each slot, as far as `states` has places. Age 0 starts afresh."""
    for slot in range(len(residuals)):
        if ages[slot] <= 0:
            _start(state, usual_size)
        for place in range(states.shape[1]):
            states[slot, place] = state[place]
        _advance(memory, state, residuals[slot])


@lean_kernel
def find_surprises(
    memory: Memory, table: np.ndarray, ages: np.ndarray, state: np.ndarray, surprises: np.ndarray
) -> None:
    """Write the surprises of each line of the table, as if it held residuals."""
    for line in range(len(table)):
        for slot in range(len(ages)):
            if slot == 0 or ages[slot] <= 0:
                _start(state, 0.0)
            surprises[line, slot] = _advance(memory, state, table[line, slot])
