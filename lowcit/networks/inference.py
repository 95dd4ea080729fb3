"""Rows with missing cells under a discrete network: their probability and expected counts."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lowcit.networks._kernels import Layout, complete, expect, new_scratch
from lowcit.support.jit import new_seed
from lowcit.support.workers import spans

_WORK_FOR_A_PASS = 2**26
_MAX_WORK_FOR_A_ROW = 2**22
_MAX_TRACKED_NEIGHBOURS = 30
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)
"""Their roots are in no rational relation, so as steps they fill a cube evenly."""


class Inference:
    """Exact, wherever a row's missing cells can be summed out within its share of the work.

    Nodes are numbered in topological order, and each family lists its child last.
    """

    def __init__(
        self,
        families: Sequence[Sequence[int]],
        states: Sequence[int],
        codes: np.ndarray,
        is_set: np.ndarray,
        passes_worth: int = 1,
    ) -> None:
        shapes = [[states[member] for member in family] for family in families]
        order = _elimination_order(families, states, codes.min(axis=0) < 0)
        self.layout = Layout(
            np.array(states),
            np.cumsum([0, *map(len, families)]),
            np.concatenate(families),
            np.array([math.prod(shape[at + 1 :]) for shape in shapes for at in range(len(shape))]),
            np.cumsum([0, *map(math.prod, shapes)]),
            order,
            np.argsort(order),
        )
        # Any one cell can always be summed out, and so can a chain of them all.
        least = 4 * sum(size * max(shape) for shape in shapes for size in shape)
        self.budget = min(
            max(passes_worth * _WORK_FOR_A_PASS // len(codes), least), _MAX_WORK_FOR_A_ROW
        )
        self.scratch = new_scratch(self.layout, self.budget)
        self.codes, self.is_set = np.ascontiguousarray(codes), np.ascontiguousarray(is_set)
        self._rng = np.random.default_rng(0)
        self.seed = new_seed(self._rng)

    @cached_property
    def draws(self) -> np.ndarray:
        """The rows with their missing cells as last drawn."""
        draws = self.codes.copy()
        for cells in draws.T:
            cells[cells < 0] = self._rng.choice(np.append(cells[cells >= 0], 0), (cells < 0).sum())
        return draws

    def run(
        self, tables: Sequence[np.ndarray], mass: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each row's log-probability (NaN if out of reach), and with `mass` expected counts."""
        values = np.concatenate([*(table.ravel() for table in tables), np.zeros(self.budget)])
        flows, scores = np.zeros(len(values)), np.empty(len(self.codes))
        for start, stop in spans(len(scores), 2e-9 * self.budget):
            part = slice(start, stop)
            rows = self.codes[part], self.is_set[part], np.empty(0) if mass is None else mass[part]
            state = self.draws[part], self.seed, scores[part]
            expect(self.layout, self.scratch, values, flows, *rows, *state)
        parts = np.split(flows, self.layout.starts[1:])[:-1]
        return scores, [p.reshape(table.shape) for p, table in zip(parts, tables, strict=True)]

    def complete(
        self, tables: Sequence[np.ndarray], copies: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | None:
        """So many copies of each row, filled from its posterior; None if a row is out of reach."""
        values = np.concatenate([*(table.ravel() for table in tables), np.zeros(self.budget)])
        ends, seed = np.append(0, copies.cumsum()), new_seed(rng)
        drawn = np.empty((ends[-1], len(tables)), np.int32)
        steps = np.sqrt(np.resize(_PRIMES, len(tables))) + np.arange(len(tables)) // 8 * np.pi
        for start, stop in spans(len(copies), 2e-10 * self.budget):
            rows = self.codes[start:stop], ends[start : stop + 1]
            if not complete(self.layout, self.scratch, values, *rows, steps, seed, drawn):
                return None
        return drawn


def _elimination_order(
    families: Sequence[Sequence[int]], states: Sequence[int], missing: np.ndarray
) -> np.ndarray:
    """The columns with missing cells, each time the one that leaves the smallest table."""
    near: dict[int, set[int]] = {node: set() for node in np.flatnonzero(missing).tolist()}
    for family in families:
        for member in (members := near.keys() & family):
            near[member] |= members - {member}

    def size(node: int) -> int:
        return math.prod(states[other] for other in near[node])

    order, sizes = np.flatnonzero(~missing).tolist(), {node: size(node) for node in near}
    while sizes:
        order.append(node := min(sizes, key=sizes.__getitem__))
        del sizes[node]
        for other in near[node]:
            # A row lacks only some of these cells, so the fill of a huge clique says little.
            if len(near[node]) <= _MAX_TRACKED_NEIGHBOURS:
                near[other] |= near[node]
            near[other] -= {node, other}
            sizes[other] = size(other)
    return np.array(order)
