"""The rows behind an effect, as numbers."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd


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
    within: bool = False
    """Whether each unit has a level of its own, so that only its own rows are compared."""

    def __len__(self) -> int:
        return len(self.mass)

    @property
    def size(self) -> float:
        """The effective number of cases."""
        return float(self.mass.sum() ** 2 / self.squares.sum())

    @property
    def cases(self) -> np.ndarray:
        """The effective number of cases in each row."""
        return self.mass**2 / self.squares

    def mean(self, values: np.ndarray) -> float:
        """The weighted mean of a value for each row."""
        return float(self.mass @ values / self.mass.sum())

    def present(self, labels: Iterable[Hashable]) -> np.ndarray:
        """The rows that have all of these cells."""
        present = np.ones(len(self), bool)
        for label in labels:
            present &= np.isfinite(self.cells[label])
        return present

    def on(self, rows: np.ndarray) -> "Sample":
        """Only these rows, with their units numbered anew."""
        cells = {label: values[rows] for label, values in self.cells.items()}
        units = None
        if self.units is not None:
            units, _ = pd.factorize(self.units[rows])
        return replace(
            self, cells=cells, mass=self.mass[rows], squares=self.squares[rows], units=units
        )

    def with_column(self, label: Hashable, values: np.ndarray, states: int = 0) -> "Sample":
        """The rows with a column added or replaced. With `states`, its cells are codes."""
        cells = self.cells | {label: values.astype(float)}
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
        table = pd.DataFrame(dict(enumerate(self.cells[label] for label in labels)))
        return table.groupby(list(table), dropna=False).ngroup().to_numpy()

    def merged(self, labels: list[Hashable]) -> "Sample":
        """These columns' distinct rows, sorted, so that counts and the order of rows are moot."""
        patterns = self.patterns(labels)
        if self.units is not None:
            patterns = patterns * len(self) + self.units  # Rows of different units stay apart.
        _, examples, merged_into = np.unique(patterns, return_index=True, return_inverse=True)
        distinct = replace(self, cells={label: self.cells[label] for label in labels}).on(examples)
        return replace(
            distinct,
            mass=np.bincount(merged_into, self.mass),
            squares=np.bincount(merged_into, self.squares),
        )

    def unit_means(self, values: np.ndarray) -> np.ndarray:
        """For each row, the mean of its unit."""
        assert self.units is not None
        totals = np.bincount(self.units, self.mass)
        sums = np.bincount(self.units, self.mass * values)
        return np.divide(sums, totals, out=np.zeros(len(sums)), where=totals > 0)[self.units]
