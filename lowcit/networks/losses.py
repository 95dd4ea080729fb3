"""What a regression is fitted for: a measurement's mean, its spread, or the logits of states.

`sums` are the regression's outputs, as [output, row] in single precision.
"""

from typing import NamedTuple, Protocol

import numpy as np

LEAST_NOISE = 1e-3
"""The noise is at least this share of the column's spread, since a column that its parents
determine still needs a density."""
_LEAST_LOG_ODDS = -30.0
"""Lower odds count as these, since arithmetic on numbers near underflow is very slow."""


class Way:
    """How a term moves the outputs: each on its own, or all by one number times a loading."""

    def __init__(self, outputs: int, loading: np.ndarray | None = None) -> None:
        self.directions = outputs if loading is None else 1
        self.loading = None if loading is None else loading.astype(np.float32)[None]

    def to_outputs(self, moves: np.ndarray) -> np.ndarray:
        """From [direction, ...] to [output, ...]."""
        return moves if self.loading is None else self.loading.T * moves

    def to_directions(self, slopes: np.ndarray) -> np.ndarray:
        """From slopes by the outputs, as [output, row], to those by the directions."""
        return slopes if self.loading is None else self.loading @ slopes


class Evaluation(NamedTuple):
    """A loss at some sums."""

    value: float
    """Minus the log-likelihood."""
    slopes: np.ndarray
    """The log-likelihood's slope by each of the sums."""
    chances: np.ndarray | None = None
    """For logits, each state's probability."""


class Information(NamedTuple):
    """Fisher's information, as the product of a weight for each row and one for each direction."""

    rows: np.ndarray
    total: float
    """The sum of the rows' weights."""
    directions: np.ndarray


class Loss(Protocol):
    mass: np.ndarray
    start: np.ndarray
    """The outputs of a model with no parent."""
    ways: list[Way]
    """The simplest first. The last moves each output on its own, or else there are but two."""

    def evaluate(self, sums: np.ndarray) -> Evaluation: ...

    def information(self, at: Evaluation, way: Way) -> Information:
        """The same array of the rows' weights is returned for as long as they stay the same."""

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        """Estimate any dispersion again, after a fit with so many degrees of freedom."""


class MeanLoss:
    """Least squares, in units of the residual variance."""

    def __init__(self, values: np.ndarray, mass: np.ndarray) -> None:
        self.mass = mass
        self.ways = [Way(1)]
        self.start = np.array([mass @ values / mass.sum()])
        self._values = values.astype(np.float32)[None]
        self._row_weights = mass.astype(np.float32)
        self.rescale(self.start, degrees=1)

    def evaluate(self, sums: np.ndarray) -> Evaluation:
        residuals = self._values - sums
        slopes = self._row_weights * residuals * self._precision
        return Evaluation(float((slopes * residuals).sum(dtype=float)) / 2, slopes)

    def information(self, at: Evaluation, way: Way) -> Information:
        return Information(self._row_weights, self.mass.sum(), np.array([self._precision]))

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        residuals = (self._values - sums)[0]
        variance = self.mass @ residuals**2 / max(self.mass.sum() - degrees, 1)
        self._precision = 1 / max(float(variance), LEAST_NOISE**2)


class SpreadLoss:
    """The log of the mean absolute residual, which unlike the variance a far value cannot rule."""

    def __init__(self, sizes: np.ndarray, mass: np.ndarray) -> None:
        self.mass = mass
        self.ways = [Way(1)]
        self.start = np.log([mass @ sizes / mass.sum()])
        self._sizes = sizes.astype(np.float32)[None]
        self._row_weights = mass.astype(np.float32)

    def evaluate(self, sums: np.ndarray) -> Evaluation:
        # The limit keeps the exponential finite when the optimiser tries a wild point.
        sums = np.maximum(sums, _LEAST_LOG_ODDS)
        ratios = self._sizes * np.exp(-sums)
        return Evaluation(float((sums + ratios)[0] @ self.mass), self._row_weights * (ratios - 1))

    def information(self, at: Evaluation, way: Way) -> Information:
        return Information(self._row_weights, self.mass.sum(), np.ones(1))

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        pass


class LogitLoss:
    """The multinomial logistic loss, with an output for each state.

    States with an order can also be moved along it as a whole, by one number for each term.
    """

    def __init__(self, codes: np.ndarray, mass: np.ndarray, states: int, ordered: bool) -> None:
        self.mass = mass
        self._row_weights = mass.astype(np.float32)
        codes = codes.astype(int)
        self._observed = codes * len(codes) + np.arange(len(codes))
        # A share of one imaginary row keeps a state without rows possible.
        self.start = np.log(np.bincount(codes, mass, states) + 1 / states)
        self.ways = []
        if ordered or states == 2:
            ranks = np.arange(states)
            mean_rank = np.exp(self.start) @ ranks / (mass.sum() + 1)
            self.ways.append(Way(states, (ranks - mean_rank) / (states - 1) ** 0.5))
        if states != 2:
            self.ways.append(Way(states))

    def evaluate(self, sums: np.ndarray) -> Evaluation:
        chances = sums - sums.max(axis=0)
        observed_log_odds = chances.take(self._observed)
        np.maximum(chances, _LEAST_LOG_ODDS, out=chances)
        np.exp(chances, out=chances)
        totals = chances.sum(axis=0)
        chances *= 1 / totals
        slopes = chances * -self._row_weights
        slopes.ravel()[self._observed] += self._row_weights
        return Evaluation(float(self.mass @ (np.log(totals) - observed_log_odds)), slopes, chances)

    def information(self, at: Evaluation, way: Way) -> Information:
        assert at.chances is not None
        if way.loading is None:
            variances = at.chances * (1 - at.chances)
        else:
            variances = way.loading**2 @ at.chances - (way.loading @ at.chances) ** 2
        # Below this, single precision leaves nothing of a variance but its rounding.
        np.maximum(variances, 1e-7, out=variances)
        by_direction = (variances @ self._row_weights).astype(float)
        by_row = variances.sum(axis=0) * self._row_weights
        total = by_direction.sum()
        return Information(by_row, total, by_direction / total)

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        pass
