"""Carrying a series through the steps whose cells are not given, along many simulated paths.

Most rows of a series have all the past that they need, and are answered exactly. An *episode* is a
run of slots in which some of it is lacking: before a unit's first rows, after a gap, or in the
future. Each path draws the lacking cells step by step, given the rest of their own row and the rows
before. All episodes take their steps together.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lowcit.networks._memory_kernels import advance_each
from lowcit.networks.dynamics import Dynamics, History
from lowcit.networks.memory import states_before
from lowcit.networks.mixed import MixedFit
from lowcit.networks.scenarios import Scenarios, draw

_FORECAST_PATHS = 1_000
"""The paths of an episode that ends in a blank. They settle a mean to 3% of the column's noise."""
_GAP_PATHS = 100
"""Those of an episode that ends in given cells, which soon outweigh what was drawn."""
_MIN_PATHS = 20
"""No episode has fewer paths, however many slots there are."""
_MAX_DRAWS = 200_000
"""Above the least number of paths, the slots times the paths are at most so many."""
_MAX_HELD = 2**23
"""Episodes are taken in batches whose paths hold about so many numbers, to bound the memory."""


class Step(NamedTuple):
    """One step of some episodes. The last two axes of each array but `slots` are [slot, path]."""

    slots: np.ndarray
    values: np.ndarray
    """The model's, with the past as it was drawn and the row's own cells as they were given."""
    previous: np.ndarray
    """For each node that wanders, its scaled value at the step before."""
    scaled: np.ndarray
    """Each node's scaled value, given or drawn."""


def scenarios_of(dynamics: Dynamics, model: MixedFit, history: History) -> Iterator[Scenarios]:
    """Every row once: by itself if its past is settled, and else with the paths that led to it."""
    grid = history.grid
    count = len(dynamics.motions)
    is_open = _lacks_past(dynamics, history) & (grid.rows >= 0)
    settled = np.flatnonzero(~is_open & (grid.rows >= 0))
    values = history.model_values(dynamics, settled)
    yield Scenarios.single(grid.rows[settled], values, history.cells[count:, settled])
    if not is_open.any():
        return

    is_incomplete = _is_incomplete(dynamics, history)
    starts, stops = _episodes(is_incomplete | is_open, history, dynamics.depth, wanted=is_open)
    ends_blank = is_incomplete[stops - 1]
    rng = np.random.default_rng(0)
    for chosen, most_paths in ((ends_blank, _FORECAST_PATHS), (~ends_blank, _GAP_PATHS)):
        slot_count = max((stops - starts)[chosen].sum(), 1)
        paths = int(np.clip(_MAX_DRAWS // slot_count, _MIN_PATHS, most_paths))
        for step in walk(dynamics, model, history, starts[chosen], stops[chosen], paths, rng):
            asked = is_open[step.slots]
            shares = np.full((asked.sum(), paths), 1 / paths)
            rows = grid.rows[step.slots[asked]]
            yield Scenarios(
                rows, step.values[:, asked], shares, step.previous[:, asked], drawn=True
            )


def continued(
    dynamics: Dynamics,
    model: MixedFit,
    history: History,
    is_set: np.ndarray,
    wanted: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """[node, slot]: the scaled values along one path, which covers the `wanted` slots."""
    is_active = wanted | _is_incomplete(dynamics, history) | _lacks_past(dynamics, history)
    starts, stops = _episodes(is_active, history, dynamics.depth, wanted)
    scaled = history.scaled.copy()
    for step in walk(dynamics, model, history, starts, stops, 1, rng, is_set):
        scaled[:, step.slots] = step.scaled[..., 0]
    return scaled


def walk(
    dynamics: Dynamics,
    model: MixedFit,
    history: History,
    starts: np.ndarray,
    stops: np.ndarray,
    paths: int,
    rng: np.random.Generator,
    is_set: np.ndarray | None = None,
) -> Iterator[Step]:
    """The steps of the episodes between these slots. `is_set` is [node, slot]."""
    if is_set is None:
        is_set = np.zeros(history.scaled.shape, bool)
    # With the longest first, the episodes that still run are always the first few.
    longest_first = (starts - stops).argsort(kind="stable")
    held_by_one = paths * (dynamics.depth + 4) * len(model.structure.nodes)
    batch_size = max(_MAX_HELD // held_by_one, 1)
    for first in range(0, len(starts), batch_size):
        batch = longest_first[first : first + batch_size]
        walker = _Walker(dynamics, model, history, starts[batch], paths, rng)
        lengths = (stops - starts)[batch]
        for age in range(lengths[0]):
            slots = starts[batch][lengths > age] + age
            yield walker.advance(slots, is_set[:, slots])


def _lacks_past(dynamics: Dynamics, history: History) -> np.ndarray:
    """Whether anything that a slot takes from the steps before is unknown."""
    grid = history.grid
    if grid.steps is None:
        return np.zeros(len(grid.rows), bool)
    previous = [len(dynamics.motions) + node for node in dynamics.recalled]
    lacks_cells = np.isnan(history.cells[[*dynamics.layout.lags, *previous]]).any(axis=0)
    lacks_residuals = np.roll(np.isnan(history.residuals).any(axis=0), 1) & (grid.ages > 0)
    is_doubtful = history.doubts.any(axis=0) | history.level_doubts.any(axis=0)
    return np.asarray(lacks_cells | lacks_residuals | is_doubtful)


def _is_incomplete(dynamics: Dynamics, history: History) -> np.ndarray:
    """Whether a slot lacks anything that later steps take from it."""
    needed = [*(source for source, _ in dynamics.layout.lags.values()), *dynamics.recalled]
    lacks_cells = np.isnan(history.cells[needed]).any(axis=0)
    return np.asarray(lacks_cells | np.isnan(history.residuals).any(axis=0))


def _episodes(
    is_active: np.ndarray, history: History, depth: int, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The starts and stops of the runs that join active slots within reach of each other.

    A run ends with its last wanted slot. It never starts in a lead-in.
    """
    grid = history.grid
    active = np.flatnonzero(is_active & (grid.ages >= 0))
    is_far = np.diff(active, prepend=-depth - 1) > depth
    is_first = is_far | (np.diff(grid.stretches[active], prepend=-1) != 0)
    stops = np.maximum.reduceat(np.where(wanted[active], active + 1, 0), np.flatnonzero(is_first))
    return active[is_first][stops > 0], stops[stops > 0]


class _Walker:
    """Holds each path's recent past. Its arrays' last axis has each episode's paths in turn."""

    def __init__(
        self,
        dynamics: Dynamics,
        model: MixedFit,
        history: History,
        starts: np.ndarray,
        paths: int,
        rng: np.random.Generator,
    ) -> None:
        self._dynamics = dynamics
        self._model = model
        self._history = history
        self._paths = paths
        self._rng = rng
        self._count = len(dynamics.motions)
        slots = starts.repeat(paths)
        self._states = [
            states_before(
                baseline.memory, residuals, history.grid.ages, baseline.usual_size, whole=True
            )[slots]
            for baseline, residuals in zip(dynamics.baselines, history.residuals, strict=True)
        ]
        self._recent = self._cells_before(slots)
        """For each lag from 1 up, the nodes' cells."""
        self._last = self._scaled_before(slots)
        """The scaled values at the step before."""
        self._luck = rng.normal(size=(len(dynamics.baselines), len(slots)))
        """How far the levels of future periods lie from their means, in standard deviations."""
        self._level_luck = rng.normal(size=self._luck.shape)
        """The same for the level of a unit that was not fitted."""
        self._levels = np.full(self._luck.shape, np.nan)
        """Each baseline's level at the step before."""

    def advance(self, slots: np.ndarray, is_set: np.ndarray) -> Step:
        """Take the next step of the first so many episodes."""
        dynamics = self._dynamics
        history = self._history
        count = self._count
        each = slots.repeat(self._paths)
        running = slice(len(each))
        states = [whole[running] for whole in self._states]
        timed = history.timed[:, each] + history.doubts[:, each] * self._luck[:, running]
        levels = history.levels[:, each]
        levels += history.level_doubts[:, each] * self._level_luck[:, running]
        levels = np.where(np.isnan(levels), self._levels[:, running], levels)
        is_set = is_set.repeat(self._paths, axis=1)
        cells = self._with_past(history.cells[:, each], history.scaled[:, each], is_set)
        values = dynamics.with_roots(cells, levels, timed, states)

        root_count = len(values) - count
        is_given = np.vstack([np.zeros((root_count, len(each)), bool), is_set])
        drawn = draw(self._model, values, is_given, self._rng)
        cells[:count] = drawn[root_count:]
        for root, (place, part) in enumerate(dynamics.roots):
            if part == "level":
                levels[place] = drawn[root]
        scaled = cells[:count].copy()
        scaled[dynamics.wandering] += cells[count:][dynamics.wandering]
        scaled = np.where(np.isnan(history.scaled[:, each]), scaled, history.scaled[:, each])
        for place, baseline in enumerate(dynamics.baselines):
            if baseline.remembers:
                residuals = baseline.residuals(cells, timed[place], levels[place])
                advance_each(baseline.memory, states[place], residuals)
        self._recent = [cells[:count], *self._recent[:-1]]
        self._last = scaled
        self._levels = levels

        by_path = (-1, len(slots), self._paths)
        return Step(
            slots, values.reshape(by_path), cells[count:].reshape(by_path), scaled.reshape(by_path)
        )

    def _with_past(self, cells: np.ndarray, scaled: np.ndarray, is_set: np.ndarray) -> np.ndarray:
        """The given cells, with each path's own past where they lack it."""
        layout = self._dynamics.layout
        running = slice(cells.shape[1])

        def complete(node: int, drawn: np.ndarray) -> None:
            cells[node] = np.where(np.isnan(cells[node]), drawn[running], cells[node])

        for node, (source, lag) in layout.lags.items():
            complete(node, self._recent[lag - 1][source])
        for node in layout.constant:
            complete(node, self._last[node])
        for node in self._dynamics.recalled:
            wanders = self._dynamics.motions[node].wanders
            complete(self._count + node, (self._last if wanders else self._recent[0])[node])
        for node in self._dynamics.wandering:
            # After a gap, the change is unknown if the value was seen, but not if it was set.
            complete(node, np.where(is_set[node], scaled[node] - cells[self._count + node], np.nan))
        return cells

    def _cells_before(self, slots: np.ndarray) -> list[np.ndarray]:
        """Before a unit's first row, a measurement is taken to have lain about its usual course."""
        dynamics = self._dynamics
        grid = self._history.grid
        recent = [
            self._history.cells[: self._count, slots - lag] for lag in range(1, dynamics.depth + 1)
        ]
        for node, usual in dynamics.usual.items():
            timed, _ = dynamics.timed(usual, grid)
            levels = usual.level_of(grid.units[slots])
            if usual.levels is not None:
                strangers = np.nanstd(usual.levels) * self._rng.normal(size=len(slots))
                levels = np.where(np.isnan(levels), strangers, levels)
            offsets = usual.intercept + levels + usual.noise * self._rng.normal(size=len(slots))
            for lag, cells in enumerate(recent, 1):
                cells[node] = np.where(
                    np.isnan(cells[node]), timed[slots - lag] + offsets, cells[node]
                )
        return recent

    def _scaled_before(self, slots: np.ndarray) -> np.ndarray:
        grid = self._history.grid
        assert grid.steps is not None
        scaled = self._history.scaled[:, slots - 1]
        for node, anchor in self._dynamics.anchors.items():
            drawn = self._rng.normal(*anchor.at(grid.units[slots], grid.steps[slots] - 1))
            scaled[node] = np.where(np.isnan(scaled[node]), drawn, scaled[node])
        return scaled
