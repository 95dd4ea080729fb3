"""The functions of the time that a fitted network may use, at past and future steps."""

import math
from dataclasses import dataclass

import numpy as np

from lowcit.data.amounts import are_years
from lowcit.data.seasons import Trend
from lowcit.data.timeline import Timeline

_DAY = 86_400
"""The seconds in a day."""
_YEAR = 365.2425
"""The days in a year."""
_USUAL_PERIODS = (4, 5, 7, 12, 24)
"""Steps that are only numbered may well be quarters, workdays, days, months or hours."""
_USUAL_YEARS = (_YEAR / 7, _YEAR)
"""If they are weeks or days, a year has so many."""
_MAX_HARMONICS = 12
"""So many waves give each of 24 hours a level of its own, and a longer cycle a fine outline."""
_MIN_CYCLES = 2
"""A cycle must have come round so often, or else it cannot be told from a trend."""
_MIN_ODD_CYCLES = 5
"""A wave that no calendar explains must have come round so often. A bend in the trend makes slower
ones, which do not come again."""
_BESIDE = 3
"""Two waves lie side by side if they part by at most so many cycles in the whole series."""
_MAX_CYCLE = 60
"""In steps. A longer cycle keeps its seasons fixed, as each step costs work in proportion."""


@dataclass(frozen=True)
class Clock:
    """Its terms are a line, a parabola, and then the waves or else the levels of the periods."""

    first: int
    last: int
    """The fitted rows lie in the steps from `first` to this one."""
    frequencies: tuple[float, ...] = ()
    """In cycles per step."""
    periods: tuple[int, ...] = ()
    """In a wide panel, the steps that have a level of their own."""
    cycles: tuple[int, ...] = ()
    """In steps: the short whole cycles, whose seasons may change as time goes on."""

    @classmethod
    def of(cls, steps: np.ndarray, trend: Trend | None, timeline: Timeline) -> "Clock":
        """With the waves that `learn` found, and all the harmonics of the calendar's cycles."""
        first = int(steps.min())
        last = int(steps.max())
        if trend is not None and trend.periods:
            return cls(first, last, periods=tuple(np.unique(steps).tolist()))
        span = last - first + 1
        found = [] if trend is None else [wave.frequency for wave in trend.seasons]
        if timeline.dated:
            cycles = _cycles_of(timeline)
        elif are_years((timeline.origin or 0) + timeline.step * steps):
            cycles = []  # Every cycle of the calendar fits within one such step.
        else:
            cycles = _likely_cycles(found, span)
        frequencies = [
            harmonic / cycle
            for cycle in cycles
            if _MIN_CYCLES * cycle <= span
            for harmonic in range(1, min(math.floor(cycle / 2 + 1e-9), _MAX_HARMONICS) + 1)
        ]
        # Seasons that change show as waves beside their own. A memory follows them better.
        others = [
            wave
            for wave in found
            if wave * span >= _MIN_ODD_CYCLES
            and all(abs(wave - known) * span > _BESIDE for known in frequencies)
        ]
        frequencies = np.unique(np.round(frequencies + others, 14)).tolist()
        whole = {
            round(cycle) for cycle in cycles if math.isclose(cycle, round(cycle), rel_tol=1e-3)
        }
        short = [
            cycle for cycle in sorted(whole) if 1 < cycle <= min(_MAX_CYCLE, span / _MIN_CYCLES)
        ]
        return cls(first, last, tuple(frequencies), cycles=tuple(short))

    @property
    def seasons(self) -> list[list[int]]:
        """The groups of terms that may enter together: each wave, each cycle, or the periods."""
        if self.periods:
            return [list(range(2, 1 + len(self.periods)))]
        waves = [[2 + 2 * at, 3 + 2 * at] for at in range(len(self.frequencies))]
        return [*waves, *map(self._terms_of, self.cycles)]

    @property
    def term_count(self) -> int:
        return 2 + 2 * len(self.frequencies) + len(self.periods[1:])

    def cycles_in(self, slopes: np.ndarray) -> list[int]:
        """The cycles that have any wave among the terms with these slopes."""
        return [cycle for cycle in self.cycles if slopes[self._terms_of(cycle)].any()]

    def _terms_of(self, cycle: int) -> list[int]:
        turns = np.array(self.frequencies) * cycle
        is_harmonic = np.isclose(turns, turns.round(), rtol=1e-9, atol=0)
        return (2 + np.flatnonzero(is_harmonic.repeat(2))).tolist()

    def terms(self, steps: np.ndarray) -> np.ndarray:
        """[term, row]. Outside the fitted steps the parabola goes on along its tangent."""
        progress = 2 * (steps - self.first) / max(self.last - self.first, 1) - 1
        inside = progress.clip(-1, 1)
        terms = [progress, inside * (2 * progress - inside)]
        for frequency in self.frequencies:
            phase = 2 * np.pi * (frequency * steps % 1)
            terms += [np.cos(phase), np.sin(phase).round(12)]  # The sine of two steps is just 0.
        terms += [steps == period for period in self.periods[1:]]
        return np.array(terms, float)

    def course(self, slopes: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the terms at these steps, and its standard deviation if it is not known.

        The levels of future periods are not known. They go on as a random walk with drift, or as
        independent draws, whichever describes the fitted ones better.
        """
        distinct, places = np.unique(steps, return_inverse=True)
        if len(self.periods) < 3 or not slopes[2:].any():
            return (slopes @ self.terms(distinct))[places], np.zeros(len(steps))
        periods = np.array(self.periods)
        levels = slopes @ self.terms(periods)
        changes = np.diff(levels)
        ahead = np.maximum(steps - self.last, 0)
        course = np.interp(steps, periods, levels)
        if changes.std() < levels.std():
            drift = (levels[-1] - levels[0]) / (self.last - self.first)
            return course + drift * ahead, changes.std(ddof=1) * np.sqrt(ahead)
        return np.where(ahead, levels.mean(), course), np.where(ahead, levels.std(ddof=1), 0)


def _likely_cycles(found: list[float], span: int) -> list[float]:
    """For numbered steps: the shortest usual cycle that holds most of the waves, and any year."""
    waves = np.array(found)
    years = [year for year in _USUAL_YEARS if (abs(waves - 1 / year) * span < 0.5).any()]
    shown = waves[waves * span >= _MIN_ODD_CYCLES]
    if not len(shown):
        return [*_USUAL_PERIODS, *years]

    def count_harmonics(cycle: int) -> int:
        harmonics = waves * cycle
        return int((abs(harmonics - harmonics.round().clip(min=1)) * span / cycle < 0.5).sum())

    best = max(_USUAL_PERIODS, key=count_harmonics)
    return [best, *years] if count_harmonics(best) else years or [1 / shown[0]]


def _cycles_of(timeline: Timeline) -> list[float]:
    """In steps: the day, the week and the year."""
    if timeline.calendar == "months":
        return [12 / timeline.step]
    if timeline.calendar == "workdays":
        week = timeline.week.count("1") / timeline.step
        return [week, week * _YEAR / 7]
    return [days * _DAY / timeline.step for days in (1, 7, _YEAR)]
