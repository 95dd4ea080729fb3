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
"""A category of more states has effects that are not centred, which keeps their information
diagonal and so cheap."""
_MAX_KNOTS = 48
"""A curve has at most so many knots, since the work on it grows with their cube."""
_PRODUCT_KNOTS = 5
"""A curve in a product has so many knots, since their numbers multiply. No curve asks for fewer."""
_LEAST_ROWS_BESIDE_A_STEP = 10
"""A step needs so many cases on each side, or it would single out a few extreme rows."""


class ColumnKind(NamedTuple):
    """What a regression needs to know about a parent, or about its child."""

    states: int
    """0 for a measurement."""
    ordered: bool


class Axis(NamedTuple):
    """One parent's side of a term."""

    parent: int
    """Its position among the family's parents."""
    knots: np.ndarray
    basis: np.ndarray | None = None
    """[knot, feature], such that the features' coefficients are alike a priori; None for each
    knot on its own."""


class Term(NamedTuple):
    """A fitted term. One with no axis is a constant."""

    axes: tuple[Axis, ...]
    values: np.ndarray
    """[cell of the axes' grid, output]"""


def interpolation(axes: Sequence[Axis], cells: np.ndarray) -> sparse.csr_array:
    """[row, cell of the axes' grid]: the weights with which a row reads a term's table."""
    rows = cells.shape[1]
    grid_size = 1
    # Both are [row, corner]: the cells of the grid around each row, and its weight on each.
    corners = np.zeros((rows, 1), np.int32)
    weights = np.ones((rows, 1))
    for axis in axes:
        near_knots, shares = _nearest_knots(axis.knots, cells[axis.parent])
        corners = (corners[:, :, None] * len(axis.knots) + near_knots[:, None]).reshape(rows, -1)
        weights = (weights[:, :, None] * shares[:, None]).reshape(rows, -1)
        grid_size *= len(axis.knots)
    row_bounds = np.arange(rows + 1, dtype=np.int32) * corners.shape[1]
    return sparse.csr_array((weights.ravel(), corners.ravel(), row_bounds), (rows, grid_size))


def _nearest_knots(knots: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two knots around each value and its share of each; or one, if all values are on knots."""
    position = np.interp(values, knots, np.arange(len(knots)))[:, None]
    below = position.astype(np.int32)
    fraction = position - below
    if not fraction.any():
        return below, np.ones((len(values), 1))
    above = np.where(fraction > 0, below + 1, below)
    return np.hstack([below, above]), np.hstack([1 - fraction, fraction])


def evaluate(terms: Sequence[Term], cells: np.ndarray) -> np.ndarray:
    """The sum of the terms, as [row, output]."""
    return np.sum([interpolation(term.axes, cells) @ term.values for term in terms], axis=0)


class Parent:
    """The ways in which one parent may act, each as the axis of a term."""

    def __init__(
        self, position: int, cells: np.ndarray, mass: np.ndarray, kind: ColumnKind
    ) -> None:
        self.states = kind.states
        self.cases = mass.sum()
        self._position = position
        self._ordered = kind.ordered
        self._cells = cells
        self._values = cells[position]
        self._shares = mass / self.cases
        self._mean = self._shares @ self._values
        self._spread = math.sqrt(self._shares @ (self._values - self._mean) ** 2)
        # A term is level beyond its knots, so those of a line lie ten ranges outside the rows.
        low = self._values.min()
        high = self._values.max()
        margin = 10 * (high - low)
        self._line_ends = np.array([low - margin, high + margin])

    @cached_property
    def plain(self) -> Axis:
        """A line if the parent has an order, and else an effect for each state."""
        if self.states > 2 and not self._ordered:
            return self.rich
        knots = np.arange(self.states, dtype=float) if self.states else self._line_ends
        return Axis(self._position, knots, self._standard(knots)[:, None])

    @cached_property
    def rich(self) -> Axis:
        """An effect for each state, or a curve that is coarse enough to enter a product."""
        if not self.states:
            knots, cosines = self._cosines(_PRODUCT_KNOTS)
            return self._centred(knots, cosines, without_line=False)
        if self.states == 2:
            return self.plain
        knots = np.arange(self.states, dtype=float)
        if self.states > MAX_DENSE_STATES:
            return Axis(self._position, knots)
        return self._centred(knots, np.eye(self.states), without_line=False)

    @cached_property
    def curve(self) -> Axis:
        """What a smoothing spline adds to the line."""
        wanted = round(math.sqrt(self.cases) / 2)
        knots, cosines = self._cosines(min(max(wanted, _PRODUCT_KNOTS), _MAX_KNOTS))
        return self._centred(knots, cosines, without_line=True)

    def step(self, slopes: np.ndarray, weights: np.ndarray) -> Axis | None:
        """The threshold that would add most to the line, by the score test.

        `slopes` are the log-likelihood's, as [row, direction]; `weights` are the information.
        """
        values = self._values[self._order]
        weights = weights[self._order]
        # This is the information about a step after each row that the mean and the line leave.
        centred = values - weights @ values / weights.sum()
        weight_below = weights.cumsum()
        total_weight = weight_below[-1]
        line_overlap = (weights * centred).cumsum()
        taken_by_line = line_overlap**2 / (weights @ centred**2 + 1e-300)
        information = weight_below * (1 - weight_below / total_weight) - taken_by_line

        cases_below = self._shares[self._order].cumsum() * self.cases
        has_rows = np.minimum(cases_below, self.cases - cases_below) >= _LEAST_ROWS_BESIDE_A_STEP
        allowed = has_rows & (information > 1e-6 * total_weight)
        cuts = np.flatnonzero((np.diff(values) > 0) & allowed[:-1])
        if not len(cuts):
            return None
        slopes_below = slopes[self._order].cumsum(axis=0)
        gains = (slopes_below[cuts] ** 2).sum(axis=1) / information[cuts]
        best = cuts[gains.argmax()]
        far_below, far_above = self._line_ends
        knots = np.array([far_below, values[best], values[best + 1], far_above])
        return self._centred(knots, np.array([[0.0], [0], [1], [1]]), without_line=True)

    @cached_property
    def _order(self) -> np.ndarray:
        """The rows, by rising value."""
        return self._values.argsort(kind="stable")

    def _standard(self, values: np.ndarray) -> np.ndarray:
        return (values - self._mean) / self._spread

    def _cosines(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Knots near quantiles, and cosines that shrink as under a penalty on curvature."""
        values = self._values[self._order]
        quantiles = self._shares[self._order].cumsum()
        # The knots move halfway to even spacing, or the tails would have next to none.
        positions = (quantiles + (values - values[0]) / (values[-1] - values[0])) / 2
        levels = np.linspace(1e-9, 1 - 1e-9, count)
        knots = np.unique(values[positions.searchsorted(levels).clip(max=len(values) - 1)])
        frequencies = np.arange(1, len(knots))
        phases = np.pi * np.outer(np.linspace(0, 1, len(knots)), frequencies)
        return knots, np.cos(phases) / frequencies**2

    def _centred(self, knots: np.ndarray, basis: np.ndarray, *, without_line: bool) -> Axis:
        """An axis less its features' means, and perhaps their lines, which other terms hold."""
        row_weights = interpolation([Axis(self._position, knots)], self._cells)
        basis = basis - (self._shares @ row_weights) @ basis
        if without_line:
            slopes = (self._shares * self._standard(self._values)) @ row_weights @ basis
            basis = basis - np.outer(self._standard(knots), slopes)
        return Axis(self._position, knots, basis)
