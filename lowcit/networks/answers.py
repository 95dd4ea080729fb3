"""`Question`: some rows that a network is asked about, and the answers in numbers."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtri

from lowcit.data import as_frame
from lowcit.networks.dynamics import Dynamics, History
from lowcit.networks.gaussian import GaussianFit
from lowcit.networks.grid import Grid
from lowcit.networks.intervals import central_interval, shortest_run
from lowcit.networks.mixed import MixedFit
from lowcit.networks.motion import Motion
from lowcit.networks.particles import Outcomes
from lowcit.networks.paths import scenarios_of
from lowcit.networks.scenarios import Model, Scenarios, as_mixed
from lowcit.networks.schema import Reader, lags_of
from lowcit.networks.structure import Structure
from lowcit.support.warnings import listed, warn

_SHARE_IN_A_MEAN = 0.98
"""Under logarithms, outcomes outside this central share count as its ends. Otherwise the mean of an
exponential would hang on a tail where no row was seen."""


@dataclass(frozen=True)
class Question:
    """The nodes are the last of the model's, after any roots of the dynamics."""

    model: Model
    dynamics: Dynamics | None
    values: np.ndarray
    """[node, row]"""
    index: pd.Index
    grid: Grid | None
    target: int
    """The node that is asked about, or -1 for whole rows."""
    lags: list[int]

    @classmethod
    def of(
        cls, reader: Reader, model: Model, dynamics: Dynamics | None, rows: Any, target: Hashable
    ) -> "Question":
        """A target of None asks about whole rows."""
        labels = structure_of(model, dynamics).nodes
        frame = as_frame(rows, least_rows=0)
        has_past = dynamics is not None and reader.has_time(frame)
        unread = [] if has_past else [target]
        values, index = reader.values(frame, labels, unread, between=target is not None)
        _warn_of_misspelling(reader, frame, target)
        grid = None
        if dynamics is not None:
            grid = Grid.of(reader.place(frame, dynamics.layout.units), dynamics.depth)
            _warn_of_negative_cells(dynamics, values)
        lags = [node for node, label in enumerate(labels) if label in lags_of(reader.timeline)]
        node = -1 if target is None else labels.index(target)
        return cls(model, dynamics, values, index, grid, node, lags)

    def expect(self) -> np.ndarray:
        """The target's probabilities as [row, state], or a column of its means."""
        states = self.model.structure.sizes[self._model_target]
        answers = self._gather(self._expect, max(states, 1))
        held = self._held_constants()
        is_held = ~np.isnan(held)
        if states:
            # A number between two states is shared between them.
            answers[is_held] = (1 - abs(held[is_held, None] - np.arange(states))).clip(min=0)
        else:
            answers[is_held] = held[is_held, None]
        return answers

    def interval(self, confidence: float) -> np.ndarray:
        """[row, low and high], as codes or as measurements."""
        if self.model.structure.sizes[self._model_target]:
            return shortest_run(self.expect(), confidence)
        ends = self._gather(lambda scenarios: self._interval(scenarios, confidence), 2)
        held = self._held_constants()[:, None]
        return np.where(np.isnan(held), ends, held)

    def log_likelihoods(self) -> np.ndarray:
        """Of each row's cells, given its past."""
        return self._gather(self._log_likelihoods, 1)[:, 0]

    @property
    def _root_count(self) -> int:
        return len(self.model.structure.nodes) - len(self.values)

    @property
    def _model_target(self) -> int:
        return self._root_count + self.target

    @property
    def _motion(self) -> Motion:
        return Motion() if self.dynamics is None else self.dynamics.motions[self.target]

    @cached_property
    def _mixed(self) -> MixedFit:
        return as_mixed(self.model)

    def _held_constants(self) -> np.ndarray:
        """For each row, a target that never changes within a unit, if an earlier row holds it."""
        grid = self.grid
        if (
            grid is None
            or self.dynamics is None
            or self.target not in self.dynamics.layout.constant
        ):
            return np.full(len(self.index), np.nan)
        cells = grid.spread(self.values[self.target])
        was_seen = grid.sums_before(~np.isnan(cells)) > 0
        return np.where(was_seen, grid.carried(cells), np.nan)[grid.slots]

    def _gather(self, answer: Callable[[Scenarios], np.ndarray], width: int) -> np.ndarray:
        answers = np.empty((len(self.index), width))
        sizes = self.model.structure.sizes
        with_states = [node for node, size in enumerate(sizes) if size]
        for given in self._scenarios():
            asked = given if self.target < 0 else given.without(self._model_target)
            for scenarios in asked.between_states(with_states):
                if len(scenarios.rows):
                    answers[scenarios.rows] = answer(scenarios)
        return answers

    def _scenarios(self) -> Iterator[Scenarios]:
        if self.dynamics is None or self.grid is None:
            yield Scenarios.single(np.arange(len(self.index)), self.values)
        elif len(self.index):
            history = History.of(self.dynamics, self.values, self.grid)
            yield from scenarios_of(self.dynamics, self._mixed, history)

    def _expect(self, scenarios: Scenarios) -> np.ndarray:
        if not scenarios.drawn and not self._motion.logged:
            means = self.model.expect(scenarios.flat, self._model_target)
            return scenarios.mean(
                self._original(means.reshape(*scenarios.shares.shape, -1), scenarios)
            )
        answers = []
        for chunk in scenarios.in_chunks():
            outcomes = self._outcomes(chunk)
            if self.model.structure.sizes[self._model_target]:
                answers.append(outcomes.weights.sum(axis=1))
            else:
                answers.append(_centre(outcomes, self._motion)[:, None])
        return np.vstack(answers)

    def _interval(self, scenarios: Scenarios, confidence: float) -> np.ndarray:
        model = self.model
        if isinstance(model, GaussianFit) and not scenarios.drawn:
            means = model.expect(scenarios.flat, self._model_target)
            spreads = model.spreads(scenarios.flat, self._model_target)
            ends = means + np.outer(spreads, [-1, 1]) * ndtri((1 + confidence) / 2)
            return self._original(ends[:, None], scenarios)[:, 0]
        chunks = scenarios.in_chunks()
        return np.vstack([central_interval(self._outcomes(chunk), confidence) for chunk in chunks])

    def _outcomes(self, scenarios: Scenarios) -> Outcomes:
        values, weights = scenarios.outcomes(self._mixed, self._model_target)
        return Outcomes(self._original(values, scenarios), weights)

    def _original(self, cells: np.ndarray, scenarios: Scenarios) -> np.ndarray:
        """From the target as the model sees it to its own units, as [row, scenario, any]."""
        if self._motion.wanders:
            assert scenarios.previous is not None
            cells = cells + scenarios.previous[self.target][..., None]
        return self._motion.original(cells)

    def _log_likelihoods(self, scenarios: Scenarios) -> np.ndarray:
        """The past and the baselines are given and not scored, like cells that were set."""
        roots = self._root_count
        own_values = self.values[:, scenarios.rows]
        is_known = ~np.isnan(scenarios.values)
        is_scored = np.zeros(is_known.shape, bool)
        is_scored[roots:] = is_known[roots:] & ~np.isnan(own_values)[..., None]
        is_scored[[roots + node for node in self.lags]] = False
        is_given = (is_known & ~is_scored).reshape(len(is_known), -1)
        scores = self.model.log_likelihoods(scenarios.flat, is_given).reshape(
            scenarios.shares.shape
        )
        for node, motion in enumerate([] if self.dynamics is None else self.dynamics.motions):
            on_pile = np.isin(
                scenarios.values[roots + node], self._mixed.scales[roots + node].piles
            )
            has_density = is_scored[roots + node] & ~on_pile
            scores += np.where(has_density, motion.log_slopes(own_values[node])[:, None], 0)
        return np.asarray(logsumexp(scores, axis=1, b=scenarios.shares, keepdims=True))


def _centre(outcomes: Outcomes, motion: Motion) -> np.ndarray:
    """Each row's mean, which is geometric if the column wanders in factors.

    The plain mean of such a column would soon follow a few runaway paths, and lie above most.
    """
    values, weights = outcomes
    if motion.logged and motion.wanders:
        return motion.original((motion.scaled(values) * weights).sum(axis=(1, 2)))
    if motion.logged:
        lows, highs = central_interval(outcomes, _SHARE_IN_A_MEAN).T[..., None, None]
        values = values.clip(lows, highs)
    return np.asarray((values * weights).sum(axis=(1, 2)))


def structure_of(model: Model, dynamics: Dynamics | None) -> Structure:
    """That of the network's own nodes."""
    return model.structure if dynamics is None else dynamics.structure


def _warn_of_negative_cells(dynamics: Dynamics, values: np.ndarray) -> None:
    logged = {node for node, motion in enumerate(dynamics.motions) if motion.logged}
    nodes = [
        node for node in sorted(logged - set(dynamics.layout.lags)) if (values[node] < 0).any()
    ]
    if labels := dynamics.structure.labels(nodes):
        warn(
            f"The rows have negative values in {listed(labels)}. The fitted rows had none, and "
            "were fitted in logarithms, so these count as small positive ones. Fit again with them."
        )


def _warn_of_misspelling(reader: Reader, frame: pd.DataFrame, target: Hashable) -> None:
    """An absent column is summed out, which is seldom meant if the rows have an unknown one."""
    unknown = reader.unknown_columns(frame)
    arrangement = reader.arrangement
    present = {
        *arrangement.timeline.with_time(frame).columns,
        *lags_of(reader.timeline),
        target,
        None,
    }
    wanted = [*reader.codings, arrangement.time, arrangement.unit]
    absent = [label for label in wanted if label not in present]
    if unknown and absent:
        warn(
            f"The rows lack {listed(absent)}, but have {listed(unknown)}, which the learned table "
            "had not. If that is another spelling, rename it: an absent column counts as missing."
        )
