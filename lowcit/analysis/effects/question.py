"""What is asked of the rows, and what they answer under one adjustment set."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, stdtrit

from lowcit.support.least_squares import inverse_root


class NotIdentifiedError(ValueError):
    """The rows hold no comparison from which the effect follows."""


@dataclass(frozen=True, repr=False)
class Added:
    """The label of a column that the user's table does not have. No user's label equals it."""

    name: str

    def __repr__(self) -> str:
        return self.name


TIME = Added("the time")
"""Each row's step, as a measurement."""
SUBGROUP = Added("the subgroup")
"""Each row's subgroup, as a code."""


@dataclass(frozen=True)
class Question:
    """The effect that is wanted, in the terms of a `Sample`."""

    treatment: Hashable
    outcome: Hashable
    contrast: tuple[float, float] | None
    """The treatment's two codes or amounts, the reference first. None asks for the mean slope."""
    among_treated: bool = False
    ratio: bool = False
    subgroups: int = 0
    """How many states the column `SUBGROUP` has, if there is one."""


@dataclass(frozen=True)
class Adjustment:
    """The columns of a `Sample` that are adjusted for."""

    columns: tuple[Hashable, ...]
    """These may act along curves, and together. The likeliest confounders come first."""
    lines: tuple[Hashable, ...] = ()
    """These only get a straight line each, like the waves of a season."""
    weak: frozenset[Hashable] = frozenset()
    """Those of the `columns` that the graph gives no part in the effect."""

    @property
    def labels(self) -> list[Hashable]:
        return [*self.columns, *self.lines]


@dataclass(frozen=True)
class AdjustedEffect:
    """The effect under one adjustment set: a difference, or the logarithm of a ratio.

    A *population* is a set of rows over which it is averaged. The first is all that were asked
    for, and any subgroups follow. A subgroup in which nothing can be compared has NaN.
    """

    estimates: np.ndarray
    """[population]"""
    centres: np.ndarray
    """[population]: the middle of the interval, from a model that assumes less."""
    covariance: np.ndarray
    """[population, population]: of the centres."""
    degrees_of_freedom: np.ndarray
    """[population]"""
    means: np.ndarray
    """The outcome's two means in the first population, the reference first."""
    partial_f: float = np.nan
    """Cohen's f: the difference, scaled by what the adjustment leaves of the two columns."""
    overlap: float = 1.0
    """The share of the rows asked for that have like rows in the other arm."""
    extrapolated: bool = False
    """Whether the adjustment leaves a measured treatment hardly any variation."""
    serial: bool = False
    """Whether the variance came from the course of time."""
    imputed: bool = False
    filled: tuple[Hashable, ...] = ()
    """The columns that were adjusted for only where their cells were seen."""
    shrunk: tuple[Hashable, ...] = ()
    """The columns whose coefficients were shrunk."""
    unrepresented: float = 0.0
    """The share of the rows that are of a kind that is almost never complete."""

    @property
    def estimate(self) -> float:
        return float(self.estimates[0])

    def interval(self, confidence: float, population: int = 0) -> tuple[float, float]:
        """Student's interval around the centre, widened if need be to hold the estimate."""
        quantile = stdtrit(self.degrees_of_freedom[population], (1 + confidence) / 2)
        half_width = quantile * self.covariance[population, population] ** 0.5
        low = min(self.centres[population] - half_width, self.estimates[population])
        high = max(self.centres[population] + half_width, self.estimates[population])
        return float(low), float(high)

    @property
    def heterogeneity(self) -> float:
        """The p-value of Wald's test that the subgroups which have an effect all have the same."""
        known = 1 + np.flatnonzero(np.isfinite(self.centres[1:]))
        if len(known) < 2:
            return np.nan
        differences = np.diff(np.eye(len(self.centres))[known], axis=0)
        whitener = inverse_root(differences @ np.nan_to_num(self.covariance) @ differences.T)
        rank = whitener.shape[1]
        if rank == 0:
            return np.nan
        statistic = ((differences @ np.nan_to_num(self.centres) @ whitener) ** 2).sum()
        # Hotelling's form allows for the error of a covariance that rests on few units.
        degrees = max(self.degrees_of_freedom[known].mean(), rank)
        spare_degrees = degrees - rank + 1
        return float(fdtrc(rank, spare_degrees, statistic * spare_degrees / (rank * degrees)))

    @property
    def robustness(self) -> float:
        """The robustness value of Cinelli and Hazlett (2020), in a form that holds for any f."""
        if self.partial_f == 0:
            return 0.0
        return float(2 / (1 + np.sqrt(1 + 4 / self.partial_f**2)))
