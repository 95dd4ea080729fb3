"""What a regression is fitted for: a measurement's mean, its spread, or the logits of states.

`sums` are the regression's outputs, as [row, output].
"""

from typing import Protocol

import numpy as np

LEAST_NOISE = 1e-3
"""As a share of the column's spread. A column that its parents determine still needs a density."""


class Loss(Protocol):
    mass: np.ndarray
    start: np.ndarray
    """The outputs of a model with no parent."""
    loadings: list[np.ndarray]
    """The ways in which a term may move the outputs, as [direction, output]; the simplest first."""

    def evaluate(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log-likelihood, and the log-likelihood's slope by each of the sums."""

    def information(self, sums: np.ndarray, loading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fisher's, as the product of a weight for each row and one for each direction."""

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        """Estimate any dispersion again, after a fit with so many degrees of freedom."""


class Mean:
    def __init__(self, values: np.ndarray, mass: np.ndarray) -> None:
        self.values, self.mass, self.loadings = values[:, None], mass, [np.ones((1, 1))]
        self.start = mass @ self.values / mass.sum()
        self.rescale(self.start, 1)

    def evaluate(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = self.weights[:, None] * (residuals := self.values - sums)
        return float(np.vdot(slopes, residuals)) / 2, slopes

    def information(self, sums: np.ndarray, loading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.weights, np.ones(1)

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        variance = self.mass @ (self.values - sums)[:, 0] ** 2 / max(self.mass.sum() - degrees, 1)
        self.weights = self.mass / max(variance, LEAST_NOISE**2)


class Spread:
    """The log of the mean absolute residual, which unlike the variance a far value cannot rule."""

    def __init__(self, sizes: np.ndarray, mass: np.ndarray) -> None:
        self.sizes, self.mass, self.loadings = sizes[:, None], mass, [np.ones((1, 1))]
        self.start = np.log(mass @ self.sizes / mass.sum())

    def evaluate(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        ratios = self.sizes * np.exp(-sums.clip(-50))
        return float(self.mass @ (sums + ratios)[:, 0]), self.mass[:, None] * (ratios - 1)

    def information(self, sums: np.ndarray, loading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.mass, np.ones(1)

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        pass


class Logits:
    """States with an order can also be moved along it as a whole, by one number for each term."""

    def __init__(self, codes: np.ndarray, mass: np.ndarray, states: int, ordered: bool) -> None:
        self.mass, self.seen = mass, (np.arange(len(codes)), codes.astype(int))
        # A share of one imaginary row keeps a state without rows possible.
        self.start = np.log(np.bincount(self.seen[1], mass, states) + 1 / states)
        ranks = np.arange(states) - np.exp(self.start) @ np.arange(states) / (mass.sum() + 1)
        along = [ranks[None] / (states - 1) ** 0.5] if ordered or states == 2 else []
        self.loadings = along + [np.eye(states)] * (states > 2)

    def evaluate(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        chances = _softmax(sums)
        loss = -self.mass @ np.log(chances[self.seen] + 1e-300)
        chances[self.seen] -= 1
        return float(loss), chances * -self.mass[:, None]

    def information(self, sums: np.ndarray, loading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = _softmax(sums)
        if len(loading) == 1:
            variances = chances @ loading.T**2 - (chances @ loading.T) ** 2
        else:
            variances = chances * (1 - chances)
        variances = self.mass[:, None] * variances.clip(1e-9)
        return variances.sum(axis=1), variances.sum(axis=0) / variances.sum()

    def rescale(self, sums: np.ndarray, degrees: float) -> None:
        pass


def _softmax(sums: np.ndarray) -> np.ndarray:
    """SciPy's is slow along short rows."""
    chances = np.ascontiguousarray(sums.T)
    chances = np.exp(chances - chances.max(axis=0))
    return (chances / chances.sum(axis=0)).T
