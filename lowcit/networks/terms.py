"""The terms of a regression: lines, curves, steps, effects of states, and products of two.

Every term is a table over the knots of at most two parents, read by linear interpolation and level
beyond the outer knots. A category's knots are its codes. Cells are indexed [parent, row].
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

MAX_DENSE_STATES = 64
"""Beyond this a category's effects are not centred, which keeps their information diagonal."""
_MAX_KNOTS, _PRODUCT_KNOTS = 48, 5
_LEAST_ROWS_BESIDE_A_STEP = 10


class Axis(NamedTuple):
    parent: int
    knots: np.ndarray
    basis: np.ndarray | None = None
    """[knot, feature], such that the features' coefficients are alike a priori; None for each
    knot on its own."""


class Term(NamedTuple):
    axes: tuple[Axis, ...]
    values: np.ndarray
    """[cell of the axes' grid, output]"""


def interpolation(axes: Sequence[Axis], cells: np.ndarray) -> sparse.csr_array:
    """[row, cell of the axes' grid]: the weights with which a row reads a term's table."""
    rows = cells.shape[1]
    places, shares, size = np.zeros((rows, 1), np.int32), np.ones((rows, 1)), 1
    for parent, knots, _ in axes:
        position = np.interp(cells[parent], knots, np.arange(len(knots)))[:, None]
        below = position.astype(np.int32)
        near, weights = below, np.ones((rows, 1))
        if (beyond := position - below).any():
            near, weights = (
                np.hstack([below, below + (beyond > 0)]),
                np.hstack([1 - beyond, beyond]),
            )
        places = (places[:, :, None] * len(knots) + near[:, None]).reshape(rows, -1)
        shares, size = (shares[:, :, None] * weights[:, None]).reshape(rows, -1), size * len(knots)
    ends = np.arange(rows + 1, dtype=np.int32) * places.shape[1]
    return sparse.csr_array((shares.ravel(), places.ravel(), ends), (rows, size))


def evaluate(terms: Sequence[Term], cells: np.ndarray) -> np.ndarray:
    """The sum of the terms, as [row, output]."""
    return np.sum([interpolation(axes, cells) @ values for axes, values in terms], axis=0)


class Parent:
    """The ways in which one parent may act. `states` is 0 for a measurement."""

    def __init__(
        self, at: int, cells: np.ndarray, mass: np.ndarray, states: int, ordered: bool
    ) -> None:
        self.at, self.cells, self.states, self.ordered = at, cells, states, ordered
        self.shares, self.cases = mass / mass.sum(), mass.sum()
        self.mean = self.shares @ cells[at]
        self.spread = math.sqrt(self.shares @ (cells[at] - self.mean) ** 2)
        low, high = cells[at].min(), cells[at].max()
        self.ends = np.array([low - 10 * (high - low), high + 10 * (high - low)])
        """How far a line is followed."""

    @cached_property
    def plain(self) -> Axis:
        """A line if the parent has an order, and else an effect for each state."""
        if self.states > 2 and not self.ordered:
            return self.rich
        knots = np.arange(self.states, dtype=float) if self.states else self.ends
        return Axis(self.at, knots, (knots[:, None] - self.mean) / self.spread)

    @cached_property
    def rich(self) -> Axis:
        """An effect for each state, or a curve that is coarse enough to enter a product."""
        if not self.states:
            return self._centred(*self._waves(_PRODUCT_KNOTS), line=False)
        if self.states == 2:
            return self.plain
        knots = np.arange(self.states, dtype=float)
        if self.states > MAX_DENSE_STATES:
            return Axis(self.at, knots)
        return self._centred(knots, np.eye(self.states), line=False)

    @cached_property
    def curve(self) -> Axis:
        """What a smoothing spline adds to the line."""
        count = min(max(round(math.sqrt(self.cases) / 2), _PRODUCT_KNOTS), _MAX_KNOTS)
        return self._centred(*self._waves(count), line=True)

    def step(self, slopes: np.ndarray, weights: np.ndarray) -> Axis | None:
        """The threshold that would add most to the line, for these working residuals."""
        order = self._order
        values, weights = self.cells[self.at, order], weights[order]
        centred = values - weights @ values / weights.sum()
        left, lever = weights.cumsum(), (weights * centred).cumsum()
        information = left * (1 - left / left[-1]) - lever**2 / (weights @ centred**2 + 1e-300)
        cases = self.shares[order].cumsum() * self.cases
        enough = np.minimum(cases, self.cases - cases) >= _LEAST_ROWS_BESIDE_A_STEP
        cuts = np.flatnonzero(
            (np.diff(values) > 0) & (enough & (information > 1e-6 * left[-1]))[:-1]
        )
        if not len(cuts):
            return None
        gains = (slopes[order].cumsum(axis=0)[cuts] ** 2).sum(axis=1) / information[cuts]
        best = cuts[gains.argmax()]
        knots = np.array([self.ends[0], values[best], values[best + 1], self.ends[1]])
        return self._centred(knots, np.array([[0.0], [0], [1], [1]]), line=True)

    @cached_property
    def _order(self) -> np.ndarray:
        return self.cells[self.at].argsort(kind="stable")

    def _waves(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Knots near quantiles, and cosines that shrink as under a penalty on curvature."""
        values, reached = self.cells[self.at, self._order], self.shares[self._order].cumsum()
        # Halfway to even spacing, or the tails would have next to no knots.
        reached = (reached + (values - values[0]) / (values[-1] - values[0])) / 2
        levels = np.linspace(1e-9, 1 - 1e-9, count)
        knots = np.unique(values[reached.searchsorted(levels).clip(max=len(values) - 1)])
        waves = np.arange(1, len(knots))
        return knots, np.cos(np.pi * np.outer(np.linspace(0, 1, len(knots)), waves)) / waves**2

    def _centred(self, knots: np.ndarray, basis: np.ndarray, line: bool) -> Axis:
        """Less the features' means, and perhaps their lines, which other terms hold."""
        reading = interpolation([Axis(self.at, knots)], self.cells)
        basis = basis - (self.shares @ reading) @ basis
        if line:
            standard = (self.cells[self.at] - self.mean) / self.spread
            slopes = (self.shares * standard) @ reading @ basis
            basis = basis - np.outer((knots - self.mean) / self.spread, slopes)
        return Axis(self.at, knots, basis)
