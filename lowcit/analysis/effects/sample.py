"""The rows behind an effect, as numbers."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lowcit.analysis.effects.levels import Levels

_MAX_PATTERN = 2**62
"""The numbers of the patterns are made consecutive before they could overflow."""


@dataclass(frozen=True)
class Sample:
    """Rows with the evidence that each carries. NaN is a missing cell."""

    cells: dict[Hashable, np.ndarray]
    states: dict[Hashable, int]
    """The number of states of each column whose cells are codes, not amounts."""
    mass: np.ndarray
    """The sum of the weights of each row's cases, as in `Design`."""
    squares: np.ndarray
    """The sum of their squared weights."""
    units: np.ndarray | None = None
    """Each row's unit, numbered from 0, where the rows of a unit depend on each other."""
    steps: np.ndarray | None = None
    """Each row's time, if it has one."""
    within: bool = False
    """Whether each unit has a level of its own, so that only its own rows are compared."""
    period_levels: bool = False
    """Whether each step then has a level too."""
    serial: bool = False
    """Whether the variance comes from the course of time, and not from the units or the cases."""
    looks_back: bool = False
    """Whether the columns include earlier or later rows of the same unit."""
    clustering: float = 1.0
    """How many rows get their treatment together, as those of one unit or one period may."""

    def __len__(self) -> int:
        return len(self.mass)

    @cached_property
    def size(self) -> float:
        """The effective number of cases."""
        return float(self.mass.sum() ** 2 / self.squares.sum())

    @property
    def cases(self) -> np.ndarray:
        """The effective number of cases in each row."""
        return self.mass**2 / self.squares

    @property
    def draws(self) -> float:
        """How often the treatment was chosen, which limits the terms that the rows can bear."""
        return self.size / self.clustering

    @property
    def dependent(self) -> bool:
        return self.units is not None or self.serial

    @cached_property
    def periods(self) -> np.ndarray:
        """The steps that occur, numbered from 0."""
        assert self.steps is not None
        return ranks(self.steps)

    @cached_property
    def levels(self) -> Levels | None:
        if not self.within:
            return None
        assert self.units is not None
        return Levels(self.mass, self.units, self.periods if self.period_levels else None)

    def less_levels(self, columns: np.ndarray) -> np.ndarray:
        """[column, row] or [row]: what the levels, if there are any, leave of these."""
        if self.levels is None or not columns.size:
            return columns
        return columns - self.levels.fitted(columns)

    def mean(self, values: np.ndarray) -> float:
        """The weighted mean of a value for each row."""
        return float(self.mass @ values / self.mass.sum())

    def width(self, labels: Iterable[Hashable]) -> int:
        """The coefficients that a line in each of these columns needs."""
        return sum(self.states.get(label, 2) - 1 for label in labels)

    def present(self, labels: Iterable[Hashable]) -> np.ndarray:
        """The rows that have all of these cells."""
        present = np.ones(len(self), bool)
        for label in labels:
            present &= np.isfinite(self.cells[label])
        return present

    def on(self, rows: np.ndarray) -> "Sample":
        """Only these rows, with their units numbered anew."""
        if rows.dtype == bool and rows.all():
            return self
        return replace(
            self,
            cells={label: values[rows] for label, values in self.cells.items()},
            mass=self.mass[rows],
            squares=self.squares[rows],
            units=None if self.units is None else ranks(self.units[rows]),
            steps=None if self.steps is None else self.steps[rows],
        )

    def with_column(self, label: Hashable, values: np.ndarray, states: int = 0) -> "Sample":
        """The rows with a column added or replaced. With `states`, its cells are codes."""
        cells = self.cells | {label: np.asarray(values, float)}
        if states:
            return replace(self, cells=cells, states=self.states | {label: states})
        return replace(self, cells=cells)

    def reweighted(self, factors: np.ndarray) -> "Sample":
        """With each case's weight multiplied, and the masses again adding up to `size`."""
        mass = self.mass * factors
        squares = self.squares * factors**2
        scale = mass.sum() / squares.sum()
        return replace(self, mass=mass * scale, squares=squares * scale**2)

    def patterns(self, labels: Iterable[Hashable]) -> np.ndarray:
        """A number for each combination of these cells, whatever the order of the rows."""
        return _number_patterns(len(self), (self.cells[label] for label in labels))

    def merged(self, labels: list[Hashable]) -> "Sample":
        """These columns' distinct rows, sorted, so that counts and the order of rows are moot."""
        cells = {label: self.cells[label] for label in labels}
        # Rows of different units or times stay apart.
        places = [place for place in (self.units, self.steps) if place is not None]
        patterns = _number_patterns(len(self), [*cells.values(), *places])
        _, examples = np.unique(patterns, return_index=True)
        return replace(
            replace(self, cells=cells).on(examples),
            mass=np.bincount(patterns, self.mass),
            squares=np.bincount(patterns, self.squares),
        )

    def unit_means(self, values: np.ndarray) -> np.ndarray:
        """For each row, the mean of its unit."""
        assert self.units is not None
        totals = np.bincount(self.units, self.mass)
        sums = np.bincount(self.units, self.mass * values)
        return np.divide(sums, totals, out=np.zeros(len(sums)), where=totals > 0)[self.units]


def ranks(values: np.ndarray) -> np.ndarray:
    """Each value's place among the distinct ones. All NaN share the last."""
    return np.unique(values, return_inverse=True)[1]


def _number_patterns(rows: int, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Each row's place among the distinct ones, when they are sorted by these columns in turn."""
    patterns = np.zeros(rows, np.int64)
    for column in columns:
        codes = ranks(column)
        count = int(codes.max(initial=0)) + 1
        patterns = patterns * count + codes
        largest = int(patterns.max(initial=0))
        if count * count > rows or largest * rows > _MAX_PATTERN:
            patterns = ranks(patterns)
            if patterns.max(initial=0) == rows - 1:  # Further columns can part no more rows.
                return patterns
    return ranks(patterns)
