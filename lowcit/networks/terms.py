"""The terms of a regression: lines, curves, steps, effects of states, and products of two.

Every term is a table over the knots of at most two parents, read by linear interpolation and level
beyond the outer knots. A category's knots are its codes. Cells are indexed [parent, row].

Whatever has a value for each row is in single precision, which halves the time of every pass.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lowcit.data.kinds import MIN_ROWS_PER_STATE
from lowcit.networks import _term_kernels as kernels

MAX_DENSE_STATES = 64
"""A category of more states has effects that are not centred, which keeps their information
diagonal and so cheap."""
_MAX_KNOTS = 48
"""A curve has at most so many knots, since the work on it grows with their cube."""
_PRODUCT_KNOTS = 5
"""A curve in a product has so many knots, since their numbers multiply. No curve asks for fewer."""
_LEAST_ROWS_BESIDE_A_STEP = 10
"""A step needs so many cases on each side, or it would single out a few extreme rows."""
_ONE_CORNER = np.zeros(1, np.int64)
_TWO_CORNERS = np.arange(2, dtype=np.int64)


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

    def levelled(self, cells: np.ndarray) -> "Term":
        """The same within the range of these cells of the parents, and level beyond it."""
        table = self.values.reshape(*(len(axis.knots) for axis in self.axes), -1)
        axes = []
        for dimension, axis in enumerate(self.axes):
            fitted = cells[axis.parent]
            knots = np.unique(axis.knots.clip(fitted.min(), fitted.max()))
            table = np.apply_along_axis(partial(np.interp, knots, axis.knots), dimension, table)
            axes.append(Axis(axis.parent, knots))
        return Term(tuple(axes), table.reshape(-1, self.values.shape[1]))


class Interpolation(NamedTuple):
    """The corners at which each row reads a grid, as `_term_kernels` describes them."""

    places: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray
    size: int
    """The cells of the grid."""

    @classmethod
    def between(cls, knots: np.ndarray, values: np.ndarray) -> "Interpolation":
        """Two corners for each row; or one, if all the values are on knots."""
        places = np.empty(len(values), np.uint32)
        weights = np.empty((2, len(values)), np.float32)
        if kernels.locate(knots, np.ascontiguousarray(values), places, weights):
            return cls(places, _TWO_CORNERS, weights, len(knots))
        places += weights[1] > 0
        return cls(places, _ONE_CORNER, np.ones((1, len(values)), np.float32), len(knots))

    @classmethod
    def scaled(cls, factors: np.ndarray) -> "Interpolation":
        """A grid of one cell, which each row multiplies by its factor."""
        return cls(
            np.zeros(len(factors), np.uint32), _ONE_CORNER, factors.astype(np.float32)[None], 1
        )

    def times(self, other: "Interpolation") -> "Interpolation":
        """The grid of both, along which the other's cells move fastest."""
        return Interpolation(
            places=self.places * np.uint32(other.size) + other.places,
            offsets=(self.offsets[:, None] * other.size + other.offsets).ravel(),
            weights=(self.weights[:, None] * other.weights).reshape(-1, len(self.places)),
            size=self.size * other.size,
        )

    def add_readings(self, tables: np.ndarray, out: np.ndarray) -> None:
        """Add to `out`, as [table, row], what the rows read in `tables`, as [cell, table]."""
        by_table = np.ascontiguousarray(tables.T, np.float32)
        kernels.add_readings(self.places, self.offsets, self.weights, by_table, out)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The rows' values, as [row, column], shared among the cells, as [cell, column]."""
        if self.size == 1:  # Lines and their products need no grid.
            return self.weights @ values
        totals = np.zeros((self.size, values.shape[1]), np.float32)
        kernels.add_to_grid(self.places, self.offsets, self.weights, values, totals)
        return totals

    def gram(self, mass: np.ndarray) -> np.ndarray:
        """[cell, cell]: the products of the rows' weights, summed by their mass."""
        if self.size == 1:
            return ((self.weights * mass) @ self.weights.T).astype(float)
        gram = np.zeros((self.size, self.size))
        kernels.add_grid_products(self.places, self.offsets, self.weights, mass, gram)
        return gram


class Reading:
    """An axis, and how some rows read its features."""

    def __init__(
        self, axis: Axis, values: np.ndarray, between: Interpolation | None = None
    ) -> None:
        self.axis = axis
        self.basis = axis.basis
        """[cell of `interpolation`, feature]"""
        if axis.basis is not None and axis.basis.shape[1] == 1:
            # The value of a lone feature takes one corner, where its knots would take two.
            self.interpolation = Interpolation.scaled(
                np.interp(values, axis.knots, axis.basis[:, 0])
            )
            self.basis = np.ones((1, 1))
        else:
            self.interpolation = between or Interpolation.between(axis.knots, values)

    @cached_property
    def features(self) -> np.ndarray:
        """[feature, row]. Only an axis with a basis has them."""
        assert self.basis is not None
        features = np.zeros((self.basis.shape[1], len(self.interpolation.places)), np.float32)
        self.interpolation.add_readings(self.basis, features)
        return features


class Parent:
    """The ways in which one parent may act, each as the axis of a term."""

    def __init__(
        self, position: int, values: np.ndarray, mass: np.ndarray, kind: ColumnKind
    ) -> None:
        self.position = position
        self.states = kind.states
        self.cases = mass.sum()
        self._ordered = kind.ordered
        self._values = values
        self._shares = mass / self.cases
        self._mean = self._shares @ values
        self._spread = math.sqrt(self._shares @ (values - self._mean) ** 2)
        # A term is level beyond its knots, so those of a line lie ten ranges outside the rows.
        low = values.min()
        high = values.max()
        margin = 10 * (high - low)
        self._line_ends = np.array([low - margin, high + margin])

    @cached_property
    def plain(self) -> Reading:
        """A line if the parent has an order, and else an effect for each state."""
        if self.states > 2 and not self._ordered:
            return self.rich
        knots = np.arange(self.states, dtype=float) if self.states else self._line_ends
        return Reading(Axis(self.position, knots, self._standard(knots)[:, None]), self._values)

    @cached_property
    def rich(self) -> Reading:
        """An effect for each state, or a curve that is coarse enough to enter a product."""
        if not self.states:
            knots, cosines = self._cosines(_PRODUCT_KNOTS)
            return self._centred(knots, cosines, without_line=False)
        if self.states == 2:
            return self.plain
        knots = np.arange(self.states, dtype=float)
        if self.states > MAX_DENSE_STATES:
            return Reading(Axis(self.position, knots), self._values)
        return self._centred(knots, np.eye(self.states), without_line=False)

    @cached_property
    def curve(self) -> Reading:
        """What a smoothing spline adds to the line."""
        wanted = round(math.sqrt(self.cases) / 2)
        knots, cosines = self._cosines(min(max(wanted, _PRODUCT_KNOTS), _MAX_KNOTS))
        return self._centred(knots, cosines, without_line=True)

    @cached_property
    def by_value(self) -> Reading | None:
        """An effect for each common value of a measurement with few values, such as a year."""
        distinct, starts = np.unique(self._sorted, return_index=True)
        shares = np.add.reduceat(self._shares[self._order], starts)
        is_common = shares * self.cases >= MIN_ROWS_PER_STATE
        knots = distinct[is_common]
        # A curve can pass through a few values by itself.
        has_few = _PRODUCT_KNOTS < len(knots) <= MAX_DENSE_STATES
        if not has_few or shares[is_common].sum() < shares[~is_common].sum():
            return None
        return self._centred(knots, np.eye(len(knots)), without_line=True)

    def step(
        self, slopes: np.ndarray, weights: np.ndarray, direction_weights: np.ndarray
    ) -> Reading | None:
        """The threshold that would add most to the line, by the score test.

        `slopes` are the log-likelihood's, as [row, direction]; the weights are the information.
        """
        values = self._sorted
        centred = values - weights @ self._values / weights.sum(dtype=float)
        scratch = np.zeros(len(direction_weights))
        best = kernels.best_step(
            self._order, centred, self._may_step, weights, slopes, direction_weights, scratch
        )
        if best < 0:
            return None
        far_below, far_above = self._line_ends
        knots = np.array([far_below, values[best], values[best + 1], far_above])
        shares_above = self._shares * (self._values > values[best])
        slope = shares_above @ self._standard(self._values)
        heights = np.array([0, 0, 1, 1]) - shares_above.sum() - slope * self._standard(knots)
        return Reading(Axis(self.position, knots, heights[:, None]), self._values)

    @cached_property
    def _order(self) -> np.ndarray:
        """The rows, by rising value."""
        return self._values.argsort()

    @cached_property
    def _sorted(self) -> np.ndarray:
        return self._values[self._order]

    @cached_property
    def _quantiles(self) -> np.ndarray:
        return self._shares[self._order].cumsum()

    @cached_property
    def _may_step(self) -> np.ndarray:
        """For each rank but the last, whether a step may follow it."""
        cases_aside = np.minimum(self._quantiles, 1 - self._quantiles)[:-1] * self.cases
        return (np.diff(self._sorted) > 0) & (cases_aside > _LEAST_ROWS_BESIDE_A_STEP - 1e-6)

    def _standard(self, values: np.ndarray) -> np.ndarray:
        return (values - self._mean) / self._spread

    def _cosines(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Knots near quantiles, and cosines that shrink as under a penalty on curvature."""
        values = self._sorted
        # The knots move halfway to even spacing, or the tails would have next to none.
        positions = (self._quantiles + (values - values[0]) / (values[-1] - values[0])) / 2
        levels = np.linspace(1e-9, 1 - 1e-9, count)
        knots = np.unique(values[positions.searchsorted(levels).clip(max=len(values) - 1)])
        if len(knots) < 2:
            knots = values[[0, -1]]
        frequencies = np.arange(1, len(knots))
        phases = np.pi / (len(knots) - 1) * np.outer(np.arange(len(knots)), frequencies)
        return knots, np.cos(phases) / frequencies**2

    def _centred(self, knots: np.ndarray, basis: np.ndarray, *, without_line: bool) -> Reading:
        """An axis less its features' means, and perhaps their lines, which other terms hold."""
        between = Interpolation.between(knots, self._values)
        gram = between.gram(self._shares.astype(np.float32))
        basis = basis - gram.sum(axis=0) @ basis
        if without_line:
            line = self._standard(knots)
            basis = basis - np.outer(line, line @ gram @ basis)
        return Reading(Axis(self.position, knots, basis), self._values, between)


def parents_of(cells: np.ndarray, kinds: Sequence[ColumnKind], mass: np.ndarray) -> list[Parent]:
    """The parents that vary in these rows."""
    varying = np.flatnonzero(np.ptp(cells, axis=1) > 0).tolist()
    return [Parent(position, cells[position], mass, kinds[position]) for position in varying]
