"""Variable elimination, planned once and written out as arrays for the kernels to run.

A circuit is a list of steps. Each multiplies two factors and sums out the variables that no
other factor mentions. Factors range over unknown variables only: the known ones select, for each
row of data, where in a table the factor starts. A step runs once for each distinct pair of
starts, so rows that agree on some columns share that part of the work.

That suits many passes over the same rows, as in EM from many starts. `inference` plans as it goes,
which suits few passes over rows that each lack other cells.

Every table lives in one array: the parameters, then a run of ones, then the steps' results.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowcit.networks._circuit_kernels import PLAIN, RESCALED, ROOT
from lowcit.networks.patterns import number_keys
from lowcit.networks.structure import MAX_TABLE_CELLS, Structure, TooLargeError, strides_of
from lowcit.support.warnings import listed

MAX_STORED = 2**28
MAX_PRODUCTS = 2**31
_FACTORS_BETWEEN_RESCALINGS = 10


class Circuit(NamedTuple):
    steps: np.ndarray
    """For each step: its range of `starts`, its range of `entries`, its result's size, its kind."""
    starts: np.ndarray
    """Where the two factors and the result start, for each distinct case of each step."""
    entries: np.ndarray
    """The offsets from those three starts, for each term of each step."""


@dataclass(frozen=True, eq=False)
class Factor:
    strides: dict[int, int]
    """How far one state of each unknown variable moves in the table."""
    starts: np.ndarray
    cases: np.ndarray
    """For each row, which of the starts it uses."""
    depth: int = 1
    """How many probabilities were multiplied since the last rescaling."""


class CircuitBuilder:
    def __init__(self, model: Structure, parameters: int, ones: int) -> None:
        self._model, self._one = model, parameters
        self.stored = parameters + ones
        self.products = 0
        self._steps: list[tuple[int, ...]] = []
        self._starts: list[np.ndarray] = []
        self._entries: list[np.ndarray] = []
        self._ends = (0, 0)

    def build(self) -> Circuit:
        steps = np.array(self._steps, np.uint32)
        starts = np.ascontiguousarray(np.concatenate(self._starts))
        return Circuit(steps, starts, np.concatenate(self._entries))

    def eliminate(self, factors: Sequence[Factor]) -> np.ndarray:
        """Add the steps that sum a connected product down to one number for each row.

        Variables go smallest clique first. Returns each row's index into the circuit's `starts`.
        """
        self._users: dict[int, list[Factor]] = {}
        for factor in factors:
            for variable in factor.strides:
                self._users.setdefault(variable, []).append(factor)
        unit = Factor({}, np.array([self._one]), np.zeros_like(factors[0].cases), depth=0)
        last = factors[0] if self._users else self._multiply(factors[0], unit)
        cost = {variable: self._clique_cells(variable) for variable in self._users}
        while self._users:
            variable = min(self._users, key=cost.__getitem__)
            bucket = self._users[variable]
            last = self._multiply_all(bucket if len(bucket) > 1 else [*bucket, unit])
            cost.update((other, self._clique_cells(other)) for other in last.strides)
        return last.cases + self._steps[-1][0]

    def _clique_cells(self, variable: int) -> int:
        return self._model.cells({v for factor in self._users[variable] for v in factor.strides})

    def _multiply_all(self, bucket: list[Factor]) -> Factor:
        """Pair the smallest factors first, so that few steps see every row as distinct."""

        def queued(factor: Factor, tie: int) -> tuple[int, int, Factor]:
            return len(factor.starts) * self._model.cells(factor.strides), tie, factor

        queue = sorted(queued(factor, tie) for tie, factor in enumerate(bucket))
        while len(queue) > 1:
            (_, tie, left), (_, _, right) = heapq.heappop(queue), heapq.heappop(queue)
            heapq.heappush(queue, queued(self._multiply(left, right), tie))
        return queue[0][2]

    def _multiply(self, left: Factor, right: Factor) -> Factor:
        scope = sorted(left.strides | right.strides)
        for variable in scope:
            others = [f for f in self._users[variable] if f is not left and f is not right]
            if others:
                self._users[variable] = others
            else:
                del self._users[variable]
        kept = [variable for variable in scope if variable in self._users]
        width = len(right.starts)
        cases, examples = number_keys(left.cases * width + right.cases, len(left.starts) * width)

        terms, size = self._model.cells(scope), self._model.cells(kept) if kept else 0
        first = self.stored
        self.stored += size * len(examples)
        self.products += terms * len(examples)
        self._refuse_excess(scope, terms)
        depth = left.depth + right.depth
        kind = ROOT if not kept else RESCALED if depth > _FACTORS_BETWEEN_RESCALINGS else PLAIN
        starts = first + size * np.arange(len(examples))
        result = Factor(strides_of(self._model, kept), starts, cases, depth if kind == PLAIN else 1)
        for variable in kept:
            self._users[variable].append(result)

        trio = (left, right, result)
        entries = np.zeros((1, 3), np.uint32)
        for variable in scope:
            move = [factor.strides.get(variable, 0) for factor in trio]
            moves = np.outer(np.arange(self._model.sizes[variable]), move).astype(np.uint32)
            entries = (entries[:, None] + moves).reshape(-1, 3)
        self._entries.append(entries)
        self._starts.append(np.array([f.starts[f.cases[examples]] for f in trio], np.uint32).T)
        cases_end, entries_end = self._ends
        self._ends = cases_end + len(examples), entries_end + terms
        self._steps.append((cases_end, self._ends[0], entries_end, self._ends[1], size, kind))
        return result

    def _refuse_excess(self, scope: list[int], terms: int) -> None:
        if terms > MAX_TABLE_CELLS or self.stored > MAX_STORED or self.products > MAX_PRODUCTS:
            raise TooLargeError(
                f"The model is too large for exact inference: summing over "
                f"{listed(self._model.labels(scope))} takes {self.products:,} products a pass. "
                "Use fewer hidden nodes or states, or fewer rows, or drop the rows in which "
                "these columns are missing."
            )
