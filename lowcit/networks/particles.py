"""Rows with missing cells under a network of any families, by sequential Monte Carlo."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lowcit.networks._family_kernels import CANDIDATES
from lowcit.networks._particle_kernels import Task, new_scratch, sample
from lowcit.networks.families import MAX_COMPONENTS, MAX_PILES, Family
from lowcit.networks.packing import pack
from lowcit.networks.structure import Structure
from lowcit.support.jit import new_seed
from lowcit.support.workers import spans

_PARTICLES = 128
"""So many particles serve each row of a prediction or a score. docs/networks.md gives the error
that is left."""
_FIRST_CANDIDATES = 256
"""A block's first cell has about so many candidates. All particles share them, so they are cheap,
and for a lone missing cell they are the whole quadrature."""
_PARTICLES_FOR_A_DRAW = 8
"""A row that is filled in keeps only one particle, so this few particles and candidates serve."""

_FURTHER_CANDIDATES = MAX_PILES + MAX_COMPONENTS + 1
"""Each pile and each component adds a candidate, and so does the component for outliers."""


class Outcomes(NamedTuple):
    """A column's distribution in each row, as values with weights. Both are [row, outcome]."""

    values: np.ndarray
    weights: np.ndarray


class Particles:
    """Cells are [row, node], NaN where missing. A measurement has 0 for its size in `structure`."""

    def __init__(self, structure: Structure, families: Sequence[Family]) -> None:
        self._model = pack(structure, families)

    def log_likelihoods(self, cells: np.ndarray, is_set: np.ndarray | None = None) -> np.ndarray:
        """For each row, the log-probability of the cells that are observed and not set."""
        return self._run(Task(_FIRST_CANDIDATES), cells, is_set, particles=_PARTICLES)[:, 0]

    def expect(
        self,
        cells: np.ndarray,
        target: int,
        *,
        growth: float = 0.0,
        floor: float = 0.0,
        ceiling: float = 0.0,
    ) -> np.ndarray:
        """For each row, the target's probabilities or its mean, through any curve as in `Task`."""
        task = Task(
            _FIRST_CANDIDATES,
            target=target,
            growth=float(growth),
            floor=float(floor),
            ceiling=float(ceiling),
        )
        return self._run(task, cells, particles=_PARTICLES)

    def outcomes(self, cells: np.ndarray, target: int, pool_seed: int | None = None) -> Outcomes:
        """The target's distribution in each row.

        Rows that will be pooled come with a seed. Each then gets a rough answer from draws of its
        own, and their errors cancel.
        """
        if pool_seed is None:
            task = Task(_FIRST_CANDIDATES, target=target, lists=True)
            answers = self._run(task, cells, particles=_PARTICLES)
        else:
            task = Task(_PARTICLES_FOR_A_DRAW, target=target, lists=True, varies=True)
            particles = self._particles_for_a_draw(cells)
            answers = self._run(task, cells, particles=particles, seed=pool_seed)
        if self._model.states[target]:
            return Outcomes(np.broadcast_to(np.arange(answers.shape[1]), answers.shape), answers)
        end = 1 + 2 * int(answers[:, 0].max(initial=1))
        return Outcomes(answers[:, 1:end:2], answers[:, 2:end:2])

    def draw(self, cells: np.ndarray, is_set: np.ndarray, seed: int) -> np.ndarray:
        """A copy of the cells, with a draw for every missing one."""
        drawn = np.array(cells, order="C")
        task = Task(_PARTICLES_FOR_A_DRAW, fills=True, fills_all=True)
        particles = self._particles_for_a_draw(cells, is_set)
        self._run(task, drawn, is_set, particles=particles, seed=seed)
        return drawn

    def fill(self, cells: np.ndarray, is_set: np.ndarray, seed: int) -> np.ndarray:
        """A copy of the cells, with a draw for each missing one that has an observed descendant."""
        filled = np.array(cells, order="C")
        task = Task(_PARTICLES_FOR_A_DRAW, fills=True)
        self._run(task, filled, is_set, particles=_PARTICLES_FOR_A_DRAW, seed=seed)
        return filled

    def simulate(self, rows: int) -> np.ndarray:
        """So many whole rows, drawn from the network."""
        blank = np.full((rows, len(self._model.states)), np.nan)
        return self.draw(blank, np.zeros(blank.shape, bool), seed=0)

    def _particles_for_a_draw(self, cells: np.ndarray, is_set: np.ndarray | bool = False) -> int:
        """Only an observed child weighs a missing cell's draw. With none, one particle serves."""
        is_missing = np.isnan(cells)
        is_observed = ~(is_missing | is_set)
        for node, (first, stop, _) in enumerate(self._model.bounds):
            parents = self._model.links[first:stop]
            if is_missing[:, parents][is_observed[:, node]].any():
                return _PARTICLES_FOR_A_DRAW
        return 1

    def _run(
        self,
        task: Task,
        cells: np.ndarray,
        is_set: np.ndarray | None = None,
        *,
        particles: int,
        seed: int = 0,
    ) -> np.ndarray:
        """The answers as [row, state of the target], or as one column."""
        states = self._model.states
        cells = np.require(cells, float, ["C", "W"])
        is_set = np.zeros(cells.shape, bool) if is_set is None else np.array(is_set, order="C")
        most_candidates = task.first_candidates + _FURTHER_CANDIDATES
        scratch = new_scratch(self._model, particles, max(states.max(), most_candidates))
        answer_width = max(states[task.target], 1) if task.target >= 0 else 1
        if task.lists and not states[task.target]:
            most_listed = max(most_candidates, particles * (CANDIDATES + _FURTHER_CANDIDATES))
            answer_width = 1 + 2 * most_listed
        answers = np.zeros((len(cells), answer_width))
        random_state = new_seed(np.random.default_rng(seed))
        seconds_for_a_row = 3e-7 * particles * len(states)
        for start, stop in spans(len(cells), seconds_for_a_row):
            rows = slice(start, stop)
            sample(
                self._model, scratch, task, cells[rows], is_set[rows], answers[rows], random_state
            )
        return answers
