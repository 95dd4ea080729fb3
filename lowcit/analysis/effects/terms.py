"""The terms of a regression: lines, states, curves and their products."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from lowcit.analysis.effects.sample import Sample

_KNOT_COUNTS = (3, 5, 9, 17, 33)
"""Each spline has twice the pieces of the last, so that more rows can buy a closer fit."""
_CASES_PER_KNOT = 10
"""A finer spline is offered only if about this many cases would hold each of its knots in place."""


@dataclass(frozen=True, eq=False)
class Term:
    """Some columns of a design matrix, for the rows of a sample or the same with other cells."""

    build: Callable[[Sample], np.ndarray]
    """Gives [column, row]."""
    labels: frozenset[Hashable] = frozenset()
    """The columns of the sample that it reads."""

    def __call__(self, rows: Sample) -> np.ndarray:
        return self.build(rows)

    def __mul__(self, other: "Term") -> "Term":
        """Each column of this term times each column of the other."""
        return Term(
            lambda rows: (self(rows)[:, None] * other(rows)).reshape(-1, len(rows)),
            self.labels | other.labels,
        )

    def __add__(self, other: "Term") -> "Term":
        """The columns of both, to be taken or left together."""
        return Term(lambda rows: np.vstack([self(rows), other(rows)]), self.labels | other.labels)


def fixed_term(columns: np.ndarray) -> Term:
    """These very columns, which no change of the treatment moves."""
    return Term(lambda _: columns)


def main_term(sample: Sample, label: Hashable) -> Term:
    """A line in a standardised amount, or an indicator for each state but the first."""
    values = sample.cells[label]
    labels = frozenset([label])
    if label in sample.states:
        later_states = np.flatnonzero(np.bincount(values.astype(int)))[1:, None]
        return Term(lambda rows: (rows.cells[label] == later_states).astype(float), labels)
    centre = sample.mean(values)
    # An infinite scale turns a constant column into zeros.
    scale = sample.mean((values - centre) ** 2) ** 0.5 if np.ptp(values) > 0 else np.inf
    return Term(lambda rows: ((rows.cells[label] - centre) / scale)[None], labels)


def splines(label: Hashable, values: np.ndarray, mass: np.ndarray, cases: float) -> list[Term]:
    """Natural splines of ever more knots, for a column with these sorted, distinct values."""
    if len(values) < 3:
        return []
    found = []
    for count in _KNOT_COUNTS:
        found.append(_spline(label, _place_knots(values, mass, count)))
        if len(values) <= count or 2 * count * _CASES_PER_KNOT > cases:
            break
    return found


def _place_knots(values: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` knots at the column's quantiles, or else spread over its distinct values."""
    # The knots are the middles of equal shares of the rows, the outer two moved halfway outwards.
    shares = (np.arange(count) + 0.5) / count
    shares[0] /= 2
    shares[-1] = 1 - shares[0]
    below = mass.cumsum()
    knots = np.unique(values[below.searchsorted(shares * below[-1])])
    if len(knots) >= 3 and len(values) > count:
        return knots
    # The column has only a few values, or most of its rows share one.
    places = np.rint(np.linspace(0, len(values) - 1, count)).astype(int)
    return values[np.unique(places)]


def _spline(label: Hashable, knots: np.ndarray) -> Term:
    """Only the bends: each column is 1 at one inner knot, and 0 at the other knots.

    Beyond the outer knots it goes on straight.
    """
    from scipy.interpolate import CubicSpline  # It loads scipy.optimize, which is slow to import.

    basis = CubicSpline(knots, np.eye(len(knots))[1:-1], axis=1, bc_type="natural")
    end_slopes = basis(knots[[0, -1]], nu=1)

    def build(rows: Sample) -> np.ndarray:
        values = rows.cells[label]
        inside = values.clip(knots[0], knots[-1])
        columns = basis(inside)
        beyond = np.flatnonzero(values != inside)
        distances = values[beyond] - inside[beyond]
        columns[:, beyond] += end_slopes[:, (distances > 0).astype(int)] * distances
        return columns

    return Term(build, frozenset([label]))
