"""What a regression is fitted for: a measurement's mean, its spread, or the logits of states.

`sums` are the regression's outputs, as [row, output].
"""

from typing import Protocol

import numpy as np

LEAST_NOISE = 1e-3
"""The noise is at least this share of the column's spread, since a column that its parents
determine still needs a density."""


class Loss(Protocol):
    mass: np.ndarray
    start: np.ndarray
    """The outputs of a model with no parent."""
    loadings: list[np.ndarray]
    """The ways in which a term may move the outputs, as [direction, output]; the simplest first."""

    def evaluate(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log-likelihood, and the log-likelihood's slope by each of the sums."""

    def information(self, sums: np.ndarray, loading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fisher's information, as the product of a weight for each row and for each direction."""

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        """Estimate any dispersion again, after a fit with so many degrees of freedom."""


class MeanLoss:
    """Least squares, in units of the residual variance."""

    def __init__(self, values: np.ndarray, mass: np.ndarray) -> None:
        self.mass = mass
        self.loadings = [np.ones((1, 1))]
        self._values = values[:, None]
        self.start = mass @ self._values / mass.sum()
        self.rescale(self.start, degrees=1)

    def evaluate(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        residuals = self._values - sums
        slopes = self._precisions[:, None] * residuals
        return float(np.vdot(slopes, residuals)) / 2, slopes

    def information(self, sums: np.ndarray, loading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._precisions, np.ones(1)

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        residuals = (self._values - sums)[:, 0]
        variance = self.mass @ residuals**2 / max(self.mass.sum() - degrees, 1)
        self._precisions = self.mass / max(variance, LEAST_NOISE**2)


class SpreadLoss:
    """The log of the mean absolute residual, which unlike the variance a far value cannot rule."""

    def __init__(self, sizes: np.ndarray, mass: np.ndarray) -> None:
        self.mass = mass
        self.loadings = [np.ones((1, 1))]
        self._sizes = sizes[:, None]
        self.start = np.log(mass @ self._sizes / mass.sum())

    def evaluate(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        # The limit keeps the exponential finite when the optimiser tries a wild point.
        ratios = self._sizes * np.exp(-sums.clip(min=-50))
        loss = self.mass @ (sums + ratios)[:, 0]
        return float(loss), self.mass[:, None] * (ratios - 1)

    def information(self, sums: np.ndarray, loading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.mass, np.ones(1)

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        pass


class LogitLoss:
    """The multinomial logistic loss, with an output for each state.

    States with an order can also be moved along it as a whole, by one number for each term.
    """

    def __init__(self, codes: np.ndarray, mass: np.ndarray, states: int, ordered: bool) -> None:
        self.mass = mass
        codes = codes.astype(int)
        self._observed = np.arange(len(codes)), codes
        # A share of one imaginary row keeps a state without rows possible.
        self.start = np.log(np.bincount(codes, mass, states) + 1 / states)
        self.loadings = []
        if ordered or states == 2:
            ranks = np.arange(states)
            mean_rank = np.exp(self.start) @ ranks / (mass.sum() + 1)
            self.loadings.append((ranks - mean_rank)[None] / (states - 1) ** 0.5)
        if states > 2:
            self.loadings.append(np.eye(states))

    def evaluate(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        chances = _softmax(sums)
        loss = -self.mass @ np.log(chances[self._observed] + 1e-300)
        chances[self._observed] -= 1
        return float(loss), chances * -self.mass[:, None]

    def information(self, sums: np.ndarray, loading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = _softmax(sums)
        if len(loading) == 1:
            variances = chances @ loading.T**2 - (chances @ loading.T) ** 2
        else:
            variances = chances * (1 - chances)
        variances = self.mass[:, None] * variances.clip(min=1e-9)
        return variances.sum(axis=1), variances.sum(axis=0) / variances.sum()

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        pass


def _softmax(sums: np.ndarray) -> np.ndarray:
    """Each row's probabilities. SciPy's softmax is slow along short rows."""
    by_state = np.ascontiguousarray(sums.T)
    odds = np.exp(by_state - by_state.max(axis=0))
    return (odds / odds.sum(axis=0)).T
