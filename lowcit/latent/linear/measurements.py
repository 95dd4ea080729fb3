"""A linear model's view of a table: its columns as standardised numbers."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowcit.data import as_frame
from lowcit.data.cells import Notation
from lowcit.data.columns import Column
from lowcit.data.dataset import Source
from lowcit.data.design import Design
from lowcit.data.rows import Rows
from lowcit.latent.linear.gaps import GappedRows, first_dependent_column
from lowcit.latent.observations import codes_in, read_named_columns, require_columns
from lowcit.networks.covariance import Likelihood, normal_likelihood
from lowcit.support.least_squares import solve_gram
from lowcit.support.warnings import listed

_MAX_ENTRIES = 10**7
"""A matrix for each row is kept for only so many rows as fill this many floats, which is 80 MB."""
_MIN_ROWS_KEPT = 2_000
"""But it is kept for at least so many, which estimate a variance to within a few per cent."""
_NOTABLE_SLOPE = 1e-3
"""A column with a smaller standardised slope is not named as part of a sum."""


class Flaw(NamedTuple):
    """Why a column leaves the covariance matrix undefined or singular."""

    column: Hashable
    reason: str
    """It follows the column's name in a sentence."""


@dataclass(frozen=True, eq=False)
class Measurements:
    """The rows that have some cell, sorted, so that no result depends on their order."""

    columns: tuple[Hashable, ...]
    values: np.ndarray
    """[row, column]: (cell - centre) / scale, or NaN."""
    centre: np.ndarray
    scale: np.ndarray
    design: Design
    states: dict[Hashable, tuple[Any, ...]]
    """For each column of labels, those that 0, 1, 2 and so on stand for."""
    notation: Notation

    @classmethod
    def of(cls, source: Source, columns: Sequence[Column]) -> "Measurements":
        """These columns, which run row for row with the source."""
        cells = np.column_stack([column.as_numbers() for column in columns])
        kept = np.flatnonzero(~np.isnan(cells).all(axis=1) & (source.design.mass > 0))
        kept = kept[np.lexsort((source.design.mass[kept], *cells[kept].T))]
        design = source.design.on(kept)
        cells = cells[kept]
        cases = design.mass @ ~np.isnan(cells)
        centre = design.mass @ np.nan_to_num(cells) / cases
        scale = np.sqrt(design.mass @ np.nan_to_num(cells - centre) ** 2 / cases)
        labelled = [column for column in columns if column.numbers is None]
        return cls(
            columns=tuple(column.label for column in columns),
            values=(cells - centre) / scale,
            centre=centre,
            scale=scale,
            design=design,
            states={column.label: tuple(column.states.tolist()) for column in labelled},
            notation=source.notation,
        )

    @property
    def size(self) -> float:
        """The cases or, with survey weights, Kish's effective number of them."""
        return self.design.size

    @cached_property
    def known_shares(self) -> np.ndarray:
        """For each column, the share of the cases that have it."""
        return np.average(~np.isnan(self.values), axis=0, weights=self.design.mass)

    @cached_property
    def missing_share(self) -> float:
        return float(np.average(np.isnan(self.values).mean(axis=1), weights=self.design.mass))

    @cached_property
    def rows(self) -> GappedRows:
        return GappedRows(self.values, self.design.mass)

    @cached_property
    def _estimate(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rows.estimate()

    @property
    def mean(self) -> np.ndarray:
        """Of `values`, under no model. It is zero unless cells are missing."""
        return self._estimate[0]

    @property
    def covariance(self) -> np.ndarray:
        """Of `values`, under no model."""
        return self._estimate[1]

    @property
    def likelihood(self) -> Likelihood:
        """Of `values`, per case."""
        if self.missing_share:
            return self.rows.likelihood
        return lambda implied: normal_likelihood(self.covariance, implied)

    def some_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All the rows, or a random part if a matrix for each would take too much memory.

        With their values come the weights by which they make up a mean over all the cases, and
        those by which their squares make up that mean's variance.
        """
        total = len(self.values)
        count = min(total, max(_MAX_ENTRIES // len(self.columns) ** 2, _MIN_ROWS_KEPT))
        rows = np.random.default_rng(0).permutation(total)[:count]
        mass = self.design.mass[rows]
        shares = mass / mass.sum()
        return self.values[rows], shares, self.design.squares[rows] / mass.sum() / self.size

    def read_new_rows(self, data: Any) -> tuple[np.ndarray, pd.Index]:
        """Every row of a table in the units of `values`, and its index."""
        rows = Rows.of(as_frame(data, least_rows=0), self.notation)
        require_columns(rows.frame, self.columns, "Add it, filled with NaN if it is not known.")
        cells = np.empty((len(rows.frame), len(self.columns)))
        if len(rows.frame):
            for place, column in enumerate(rows.columns(self.columns).values()):
                cells[:, place] = self._numbers_of(column)
        return (cells - self.centre) / self.scale, rows.frame.index

    def _numbers_of(self, column: Column) -> np.ndarray:
        if column.label in self.states:
            codes = codes_in(self.states[column.label], column)
            return np.where(codes < 0, np.nan, codes)
        if column.numbers is None:
            raise ValueError(
                f"Column {column.label!r} holds {column.first_text()!r}, but the model was fitted "
                "to numbers. Correct that cell, or mark it as missing (NaN)."
            )
        return column.values()

    def find_flaw(self) -> Flaw | None:
        """A column that must go before any model can be fitted, if there is one."""
        if self.design.counts.sum() <= len(self.columns):
            raise ValueError(
                f"A linear model of {len(self.columns):,} columns needs more cases than columns, "
                f"but data has {int(self.design.counts.sum()):,}. Use fewer columns."
            )
        if self.missing_share:
            known = ~np.isnan(self.values)
            apart = (known.T * self.design.counts.astype(float)) @ known < 2
            if apart.any():
                worst = np.lexsort((-self.known_shares, apart.sum(axis=1)))[-1]
                others = [self.columns[other] for other in apart[worst].nonzero()[0]]
                return Flaw(self.columns[worst], f"is never known together with {listed(others)}")
        column = first_dependent_column(self.covariance)
        if column is None:
            return None
        slopes = solve_gram(self.covariance[:column, :column], self.covariance[:column, column])
        parts = [self.columns[part] for part in np.flatnonzero(np.abs(slopes) > _NOTABLE_SLOPE)]
        return Flaw(self.columns[column], f"is a linear function of {listed(parts)}")


def is_numeric(column: Column) -> bool:
    """Whether the cells are numbers, or labels that are in an order or only two."""
    return column.numbers is not None or column.ordered or len(column.states) <= 2


def read_measurements(
    data: Any,
    labels: Sequence[Hashable],
    counts: Hashable = None,
    weights: Hashable = None,
    literal: Any = (),
) -> Measurements:
    """The named columns of a table, as numbers. No other column is read."""
    source, columns = read_named_columns(data, labels, "continuous", counts, weights, literal)
    for column in columns:
        if not is_numeric(column):
            raise ValueError(
                f"A linear model needs numbers, but column {column.label!r} holds "
                f"{column.first_text()!r}. Convert it, or make it an ordered categorical."
            )
        if np.nanmin(column.as_numbers()) == np.nanmax(column.as_numbers()):
            raise ValueError(f"Column {column.label!r} is constant. Take it out of the model.")
    measurements = Measurements.of(source, columns)
    flaw = measurements.find_flaw()
    if flaw:
        raise ValueError(f"Column {flaw.column!r} {flaw.reason}. Take it out of the model.")
    return measurements
