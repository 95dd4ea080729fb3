"""Rows with missing cells under a network of any families, by sequential Monte Carlo."""

from collections.abc import Sequence

import numpy as np

from lowcit.networks._family_kernels import Model
from lowcit.networks._particle_kernels import Scratch, Task, sample
from lowcit.networks.families import MAX_COMPONENTS, MAX_PILES, Family, Measured
from lowcit.networks.structure import Structure
from lowcit.networks.terms import Term
from lowcit.support.jit import new_seed
from lowcit.support.workers import spans

_PARTICLES, _FIRST_CANDIDATES = 128, 256
_PARTICLES_FOR_A_DRAW = 8


class Particles:
    """Cells are [row, node], NaN where missing. A measurement has 0 for its size in `structure`."""

    def __init__(self, structure: Structure, families: Sequence[Family]) -> None:
        numbers: list[np.ndarray] = []
        terms: list[list[int]] = []
        stored = [0]

        def store(values: np.ndarray) -> int:
            numbers.append(np.ravel(values))
            stored.append(stored[-1] + values.size)
            return stored[-2]

        def list_terms(node: int, listed: Sequence[Term]) -> int:
            for axes, values in listed:
                given = [
                    [structure.parents[node][a.parent], store(a.knots), len(a.knots)] for a in axes
                ]
                first, second, *_ = *given, [0, 0, 1], [0, 0, 1]
                terms.append([*first, *second, store(values)])
            return len(terms)

        def describe(node: int, family: Family) -> list[int]:
            if isinstance(family, np.ndarray):
                return [store(np.log(family)), *[0] * 8]
            if not isinstance(family, Measured):
                return [-1, len(terms), list_terms(node, family), *[0] * 6]
            sums: Sequence[list[Term]] = [], family.logits, family.mean, family.spread
            noise = store(np.transpose(family.noise)), len(family.noise.shares)
            piles = store(family.piles), len(family.piles)
            return [-1, *(list_terms(node, listed) for listed in sums), *noise, *piles]

        described = np.array(list(map(describe, range(len(families)), families)))
        children: list[list[int]] = [[] for _ in families]
        for node, parents in enumerate(structure.parents):
            for parent in parents:
                children[parent].append(node)
        lists = [
            linked for pair in zip(structure.parents, children, strict=True) for linked in pair
        ]
        ends = np.cumsum([0, *map(len, lists)])
        self._model = Model(
            np.array(structure.sizes),
            np.column_stack([ends[:-1:2], ends[1::2], ends[2::2]]),
            np.array([node for linked in lists for node in linked], int),
            described,
            np.array(terms, int).reshape(-1, 7),
            np.concatenate(numbers),
        )

    def log_likelihoods(self, cells: np.ndarray, is_set: np.ndarray | None = None) -> np.ndarray:
        return self._run(cells, is_set, Task(-1, 0, _FIRST_CANDIDATES), _PARTICLES)[:, 0]

    def expect(self, cells: np.ndarray, target: int, *curve: float) -> np.ndarray:
        """For each row, the target's probabilities or its mean, through any curve as in `Task`."""
        task = Task(target, 0, _FIRST_CANDIDATES, *map(float, curve))
        return self._run(cells, None, task, _PARTICLES)

    def fill(self, cells: np.ndarray, is_set: np.ndarray, seed: int) -> np.ndarray:
        """With a draw for each missing cell that has an observed descendant."""
        filled, task = np.array(cells, order="C"), Task(-1, 1, _PARTICLES_FOR_A_DRAW)
        self._run(filled, is_set, task, _PARTICLES_FOR_A_DRAW, seed)
        return filled

    def simulate(self, rows: int) -> np.ndarray:
        drawn = np.full((rows, len(self._model.states)), np.nan)
        self._run(drawn, None, Task(-1, 2, _PARTICLES_FOR_A_DRAW), 1)
        return drawn

    def _run(
        self,
        cells: np.ndarray,
        is_set: np.ndarray | None,
        task: Task,
        particles: int,
        seed: int = 0,
    ) -> np.ndarray:
        states, cells = self._model.states, np.require(cells, float, ["C", "W"])
        is_set = np.zeros(cells.shape, bool) if is_set is None else np.array(is_set, order="C")
        scratch = Scratch(
            np.zeros((2, particles, len(states))),
            np.zeros(particles),
            np.zeros((4, len(states)), int),
            np.zeros((3, max(states.max(), task.candidates + MAX_COMPONENTS + MAX_PILES + 1))),
        )
        answers = np.zeros((len(cells), max(states[task.target], 1) if task.target >= 0 else 1))
        state = new_seed(np.random.default_rng(seed))
        for start, stop in spans(len(cells), 3e-7 * particles * len(states)):
            at = slice(start, stop)
            sample(self._model, scratch, task, cells[at], is_set[at], answers[at], state)
        return answers
