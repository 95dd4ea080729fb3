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
    squares: np.ndarray
    """These two are as in `Design`."""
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

    def mean(self, values: np.ndarray) -> float:
        return float(self.mass @ values / self.mass.sum())

    def present(self, labels: Iterable[Hashable]) -> np.ndarray:
        """The rows that have all of these cells."""
        return np.isfinite(sum((self.cells[label] for label in labels), np.zeros(len(self))))

    def on(self, rows: np.ndarray) -> "Sample":
        cells = {label: values[rows] for label, values in self.cells.items()}
        units = None if self.units is None else pd.factorize(self.units[rows])[0]
        mass, squares = self.mass[rows], self.squares[rows]
        return replace(self, cells=cells, mass=mass, squares=squares, units=units)

    def with_column(self, label: Hashable, values: np.ndarray, states: int = 0) -> "Sample":
        coded = self.states | {label: states} if states else self.states
        return replace(self, cells=self.cells | {label: values.astype(float)}, states=coded)

    def reweighted(self, factors: np.ndarray) -> "Sample":
        """With each case's weight multiplied, and the masses again adding up to `size`."""
        mass, squares = self.mass * factors, self.squares * factors**2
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
            patterns = patterns * len(self) + self.units
        _, examples, rows = np.unique(patterns, return_index=True, return_inverse=True)
        kept = replace(self, cells={label: self.cells[label] for label in labels}).on(examples)
        mass, squares = np.bincount(rows, self.mass), np.bincount(rows, self.squares)
        return replace(kept, mass=mass, squares=squares)

    def unit_means(self, values: np.ndarray) -> np.ndarray:
        """For each row, the mean of its unit."""
        assert self.units is not None
        totals = np.bincount(self.units, self.mass)
        sums = np.bincount(self.units, self.mass * values)
        return np.divide(sums, totals, out=np.zeros(len(sums)), where=totals > 0)[self.units]
