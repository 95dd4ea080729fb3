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

from lowcit.networks._circuit_kernels import PLAIN, RESCALED, ROOT, Step
from lowcit.networks.patterns import number_keys
from lowcit.networks.structure import MAX_EM_CELLS, Structure, TooLargeError, strides_of
from lowcit.support.warnings import listed

_MAX_STORED = 2**28
"""A circuit holds at most so many values, which take 2 GB, and their slopes as much again."""
_MAX_PRODUCTS = 2**31
"""A pass takes at most so many products, since EM makes thousands of passes."""
_FACTORS_BETWEEN_RESCALINGS = 10
"""A product of more probabilities is rescaled. Twice so many at the kernels' floor still fit in a
float."""


class Circuit(NamedTuple):
    steps: np.ndarray
    """A row of `Step` for each step."""
    starts: np.ndarray
    """Where the two factors and the result start, for each distinct case of each step."""
    entries: np.ndarray
    """The offsets from those three starts, for each term of each step."""


@dataclass(frozen=True, eq=False)
class Factor:
    strides: dict[int, int]
    """How far one state of each unknown variable moves in the table."""
    starts: np.ndarray
    """The distinct places at which the rows' tables start."""
    cases: np.ndarray
    """For each row, which of the starts it uses."""
    depth: int = 1
    """How many probabilities were multiplied since the last rescaling."""


class CircuitBuilder:
    """Writes the steps of a circuit whose array begins with so many parameters and ones."""

    def __init__(self, model: Structure, parameters: int, ones: int) -> None:
        self.stored = parameters + ones
        """The length of the array so far."""
        self.products = 0
        """The products in one pass so far."""
        self._model = model
        self._ones_start = parameters
        self._steps: list[Step] = []
        self._starts: list[np.ndarray] = []
        self._entries: list[np.ndarray] = []
        self._factors_with: dict[int, list[Factor]] = {}
        """For each variable that is yet to be summed out, the factors that range over it."""

    def build(self) -> Circuit:
        return Circuit(
            steps=np.array(self._steps, np.uint32),
            starts=np.ascontiguousarray(np.concatenate(self._starts)),
            entries=np.concatenate(self._entries),
        )

    def eliminate(self, factors: Sequence[Factor]) -> np.ndarray:
        """Add the steps that sum a connected product down to one number for each row.

        Variables go smallest clique first. Returns each row's index into the circuit's `starts`.
        """
        for factor in factors:
            for variable in factor.strides:
                self._factors_with.setdefault(variable, []).append(factor)
        # A step needs two factors, so one that stands alone is multiplied by this.
        one = Factor({}, np.array([self._ones_start]), np.zeros_like(factors[0].cases), depth=0)
        if not self._factors_with:
            result = self._multiply(factors[0], one)
        costs = {variable: self._clique_cells(variable) for variable in self._factors_with}
        while self._factors_with:
            cheapest = min(self._factors_with, key=costs.__getitem__)
            bucket = self._factors_with[cheapest]
            result = self._multiply_all(bucket if len(bucket) > 1 else [*bucket, one])
            for variable in result.strides:
                costs[variable] = self._clique_cells(variable)
        return result.cases + self._steps[-1].first_case

    def _clique_cells(self, variable: int) -> int:
        """The cells of the product of all the factors that range over a variable."""
        clique: set[int] = set()
        for factor in self._factors_with[variable]:
            clique.update(factor.strides)
        return self._model.cells(clique)

    def _multiply_all(self, bucket: list[Factor]) -> Factor:
        """Pair the smallest factors first, so that few steps see every row as distinct."""

        def queued(factor: Factor, tie_breaker: int) -> tuple[int, int, Factor]:
            return len(factor.starts) * self._model.cells(factor.strides), tie_breaker, factor

        queue = sorted(queued(factor, place) for place, factor in enumerate(bucket))
        while len(queue) > 1:
            _, tie_breaker, left = heapq.heappop(queue)
            _, _, right = heapq.heappop(queue)
            heapq.heappush(queue, queued(self._multiply(left, right), tie_breaker))
        _, _, product = queue[0]
        return product

    def _multiply(self, left: Factor, right: Factor) -> Factor:
        """Add the step that multiplies two factors, and sums out what no other mentions."""
        scope = sorted(left.strides | right.strides)
        kept = self._retire(left, right, scope)
        pairs = left.cases * len(right.starts) + right.cases
        cases, example_rows = number_keys(pairs, len(left.starts) * len(right.starts))

        terms = self._model.cells(scope)
        size = self._model.cells(kept) if kept else 0
        starts = self.stored + size * np.arange(len(example_rows))
        self.stored += size * len(example_rows)
        self.products += terms * len(example_rows)
        self._refuse_excess(scope, terms)

        depth = left.depth + right.depth
        if not kept:
            kind = ROOT
        elif depth > _FACTORS_BETWEEN_RESCALINGS:
            kind = RESCALED
        else:
            kind = PLAIN
        result = Factor(strides_of(self._model, kept), starts, cases, depth if kind == PLAIN else 1)
        for variable in kept:
            self._factors_with[variable].append(result)
        self._write_step((left, right, result), scope, example_rows, size, kind)
        return result

    def _retire(self, left: Factor, right: Factor, scope: list[int]) -> list[int]:
        """Forget two factors; returns the variables of their scope that others still mention."""
        kept = []
        for variable in scope:
            factors = self._factors_with[variable]
            others = [factor for factor in factors if factor is not left and factor is not right]
            if others:
                self._factors_with[variable] = others
                kept.append(variable)
            else:
                del self._factors_with[variable]
        return kept

    def _write_step(
        self,
        factors: tuple[Factor, Factor, Factor],
        scope: list[int],
        example_rows: np.ndarray,
        size: int,
        kind: int,
    ) -> None:
        """Append a step's starts and entries. `factors` are its two operands and its result."""
        entries = np.zeros((1, len(factors)), np.uint32)
        for variable in scope:
            strides = [factor.strides.get(variable, 0) for factor in factors]
            offsets = np.outer(np.arange(self._model.sizes[variable]), strides).astype(np.uint32)
            entries = (entries[:, None] + offsets).reshape(-1, len(factors))
        self._entries.append(entries)
        starts = [factor.starts[factor.cases[example_rows]] for factor in factors]
        self._starts.append(np.array(starts, np.uint32).T)
        first_case = self._steps[-1].end_case if self._steps else 0
        first_term = self._steps[-1].end_term if self._steps else 0
        step = Step(
            first_case=first_case,
            end_case=first_case + len(example_rows),
            first_term=first_term,
            end_term=first_term + len(entries),
            size=size,
            kind=kind,
        )
        self._steps.append(step)

    def _refuse_excess(self, scope: list[int], terms: int) -> None:
        if terms > MAX_EM_CELLS or self.stored > _MAX_STORED or self.products > _MAX_PRODUCTS:
            raise TooLargeError(
                f"The model is too large for exact inference: summing over "
                f"{listed(self._model.labels(scope))} takes {self.products:,} products a pass. "
                "Use fewer hidden nodes or states, or fewer rows, or drop the rows in which "
                "these columns are missing."
            )
