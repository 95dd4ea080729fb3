"""What is asked of the rows, and what they answer under one adjustment set."""

from collections.abc import Hashable
from dataclasses import dataclass

from scipy.special import stdtrit


class NotIdentifiedError(ValueError):
    """The rows hold no comparison from which the effect follows."""


@dataclass(frozen=True)
class Question:
    """The effect that is wanted, in the terms of a `Sample`."""

    treatment: Hashable
    outcome: Hashable
    contrast: tuple[float, float] | None
    """The treatment's two codes or amounts, the reference first. None is one unit more."""


@dataclass(frozen=True)
class AdjustedEffect:
    """The effect under one adjustment set."""

    estimate: float
    centre: float
    """The middle of the interval, which is the estimate of a model that assumes less."""
    variance: float
    degrees_of_freedom: float
    overlap: float = 1.0
    """The share of the rows that could be in either arm. The mean is taken over those."""
    extrapolated: bool = False
    """Whether the adjustment leaves a measured treatment hardly any variation."""
    imputed: bool = False
    unrepresented: float = 0.0
    """The share of the rows that are of a kind that is almost never complete."""

    def interval(self, confidence: float) -> tuple[float, float]:
        """Student's interval around the centre, widened if need be to hold the estimate."""
        quantile = stdtrit(self.degrees_of_freedom, (1 + confidence) / 2)
        half_width = float(quantile * self.variance**0.5)
        low = min(self.centre - half_width, self.estimate)
        high = max(self.centre + half_width, self.estimate)
        return low, high
