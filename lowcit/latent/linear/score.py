"""The score of structural EM for linear models: BIC on the expected covariance of all the nodes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowcit.scores.calls import MAX_FLIPS, NAT, bind
from lowcit.scores.protocol import Score
from lowcit.support.structs import Struct

_LEAST_VARIANCE = 1e-6
"""A node keeps this much variance, since a hidden one may be an exact copy of a column."""
_SECONDS = 3e-7
"""The time to score a family of three or four."""


class CovarianceScore(Score):
    """A family's normal log-likelihood, less ``costs[parent, node]`` for each parent."""

    threadsafe = False
    seconds = _SECONDS

    def __init__(self, covariance: np.ndarray, cases: float, costs: np.ndarray) -> None:
        self.cases = cases
        self._context = _CovarianceContext(
            covariance=np.ascontiguousarray(covariance),
            costs=np.ascontiguousarray(costs),
            cases=float(cases),
            factor=np.empty((MAX_FLIPS + 1, MAX_FLIPS + 1)),
        )

    def bind(self) -> tuple[int, int]:
        return bind(_score_family, self._context)


@dataclass(frozen=True)
class _CovarianceContext(Struct):
    """What the calls of `_score_family` work with."""

    covariance: np.ndarray
    costs: np.ndarray
    cases: float
    factor: np.ndarray
    """Working memory for the Cholesky factor of the parents, and then the child."""


def _score_family(context: _CovarianceContext, node: int, parents: Any, size: int) -> int:
    """The score's compiled function, as `scores/calls.py` describes it."""
    factor = context.factor
    cost = 0.0
    for row in range(size):
        cost += context.costs[parents[row], node]
    for row in range(size + 1):
        member = parents[row] if row < size else node
        for column in range(row + 1):
            other = parents[column] if column < size else node
            unexplained = context.covariance[member, other]
            for earlier in range(column):
                unexplained -= factor[row, earlier] * factor[column, earlier]
            if column < row:
                factor[row, column] = unexplained / factor[column, column]
            else:
                factor[row, row] = math.sqrt(max(unexplained, _LEAST_VARIANCE))
    return math.floor((-context.cases * math.log(factor[size, size]) - cost) * NAT)
