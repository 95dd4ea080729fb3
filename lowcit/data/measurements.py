"""The few numbers that stand for a cell wherever a column is not counted.

A category has an indicator for each state but its commonest. An ordered column has its normal
score or its own value, and the Legendre polynomials of degree 2 and 3 of its rank.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from lowcit.data._layout import MISSING
from lowcit.data.columns import Column
from lowcit.data.kinds import MIN_ROWS_PER_STATE
from lowcit.support.switches import Switch

WILD_VALUES = Switch(
    "wild values", "Values beyond a gap as wide as most of their column are clipped to its edge."
)
LONG_TAILS = Switch(
    "long tails", "Where one number stands for a cell, long tails give way to normal scores."
)

CURVES = 3
"""An ordered column has at most so many features: a line, a parabola and a cubic."""
MAX_INDICATORS = 12
"""A category has at most so many features, which bounds the size of a regression."""
_TAIL = 0.05
"""This share of the cases at each end is left out of a column's scale, which outliers would set."""
_LONG_TAILS = 8
"""A kurtosis above this means long tails. A normal column's is 3, and an exponential one's 9."""


@dataclass(frozen=True)
class Measurement:
    """An ordered column, row for row, NaN where missing."""

    values: np.ndarray
    """Centred and scaled; later the first feature, which may be the normal scores."""
    ranks: np.ndarray
    """Mid-ranks, from -1 to 1."""
    tame: tuple[float, float]
    """The range of the values that lie near the rest; unbounded where all do."""
    distinct: int
    """How many different values it has."""
    curved: bool = True
    """Whether it has the polynomials as features too, or is only a line."""

    @classmethod
    def of(cls, column: Column, mass: np.ndarray, curved: bool = True) -> "Measurement":
        """`mass` is the weight of each of the column's states."""
        numbers = column.numbers
        codes = column.codes
        if numbers is None or (column.ordered and curved):
            numbers = np.arange(len(mass), dtype=float)
        elif not column.in_numeric_order:
            numbers, place_of_state = np.unique(numbers, return_inverse=True)
            mass = np.bincount(place_of_state, mass)
            codes = np.append(place_of_state, -1)[codes]
        share_up_to = mass.cumsum() / (mass.sum() or 1)
        ranks = 2 * share_up_to - np.diff(share_up_to, prepend=0) - 1
        ranks = np.clip(ranks, -1 + 1e-7, 1 - 1e-7)  # A rank of 1 has no normal score.
        quantiles = share_up_to.searchsorted([_TAIL, 0.5, 1 - _TAIL])
        low, middle, high = np.minimum(quantiles, len(mass) - 1)
        scaled = numbers - numbers[middle]
        scaled /= (scaled[high] - scaled[low]) or abs(scaled).max() or 1
        # The last entry is for missing cells. The bound keeps squares within single precision.
        values = np.append(scaled.clip(-1e15, 1e15), np.nan).astype(np.float32 if curved else float)
        ranks = np.append(ranks, np.nan).astype(np.float32)
        return cls(
            values=values.take(codes, mode="wrap"),
            ranks=ranks.take(codes, mode="wrap"),
            tame=_tame_range(scaled, values, low, high),
            distinct=len(mass),
            curved=curved,
        )

    @property
    def width(self) -> int:
        """How many features it has."""
        return min(CURVES, self.distinct - 1) if self.curved else 1

    def on(self, rows: np.ndarray | slice) -> "Measurement":
        return replace(self, values=self.values[rows], ranks=self.ranks[rows])

    def tamed(self) -> np.ndarray:
        """The values, with the wild ones moved to the edge of the rest."""
        return self.values.clip(*self.tame) if np.isfinite(self.tame).any() else self.values

    def normal_scores(self) -> np.ndarray:
        """The normal quantiles of the ranks, as far as single precision tells them apart."""
        return ndtri((self.ranks + 1) / 2).clip(-5.2, 5.2)

    def steady(self) -> np.ndarray:
        """The values, or if they have long tails their normal scores, which would bend a drift."""
        values = self.tamed()
        squares = (values[values == values].astype(float) - np.nanmean(values)) ** 2
        long_tails = (squares @ squares) * len(squares) > _LONG_TAILS * squares.sum() ** 2
        if long_tails and self.curved and LONG_TAILS.is_on():
            return self.normal_scores()
        return values

    def bins(self, count: int) -> np.ndarray:
        """Codes of about equally full bins, some of which ties may leave empty."""
        # Of NaN and a number, fmin gives the number.
        codes = np.fmin((self.ranks + 1) * (count / 2), MISSING).astype(np.uint16)
        return np.where(codes == count, np.uint16(count - 1), codes)

    def features(self, rows: np.ndarray | slice, dtype: type = float) -> np.ndarray:
        """[feature, row]: the values, then the Legendre polynomials of the ranks."""
        values = self.values[rows]
        block: np.ndarray = np.empty((self.width, len(values)), dtype)
        block[0] = values
        if self.width > 1:
            ranks = self.ranks[rows]
            squares = ranks * ranks
            block[1] = 1.5 * squares - 0.5
            block[2:] = (2.5 * squares - 1.5) * ranks
        return block


def _tame_range(scaled: np.ndarray, values: np.ndarray, low: int, high: int) -> tuple[float, float]:
    """The last values before a gap as wide as the middle of the column, on either side of it.

    `scaled` is sorted, and that middle runs from its place `low` to `high`, a width of 1. `values`
    is the same in the precision that is kept.
    """
    least, most = -math.inf, math.inf
    if high - low <= 1:
        return least, most
    gaps = np.flatnonzero(np.diff(scaled) > 1)
    gaps_below = gaps[gaps < low]
    gaps_above = gaps[gaps >= high]
    if len(gaps_below) and WILD_VALUES.is_on():
        least = float(values[gaps_below[-1] + 1])
    if len(gaps_above) and WILD_VALUES.is_on():
        most = float(values[gaps_above[0]])
    return least, most


def count_bins(cases: float) -> int:
    """How many states a measurement gets wherever it is counted."""
    return min(max(round(math.log(max(cases, 1)) / 2), 2), 6)


def indicators(codes: np.ndarray, width: int, dtype: type = float) -> np.ndarray:
    """[state, row], for states 1 to `width`. Any rarer ones share the last."""
    block: np.ndarray = (np.minimum(codes, width) == np.arange(1, width + 1)[:, None]).astype(dtype)
    block[:, codes == MISSING] = np.nan
    return block


def count_indicators(codes: np.ndarray, mass: np.ndarray) -> int:
    """How many indicators a column needs if its rare states merge. The commonest come first."""
    # Adding 1 wraps a missing cell round to 0.
    cases = np.bincount(codes + np.uint16(1), mass)[1:]
    states = int((cases >= MIN_ROWS_PER_STATE).sum())
    if cases[states:].sum() >= MIN_ROWS_PER_STATE:
        states += 1  # The rare ones make a state together.
    return max(1, states - 1)


def whitened(block: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Centred features, scaled by the roots of the rows' shares and made orthonormal in order.

    `block` is [feature, row], or a stack of such. A missing cell is put at the mean, and a feature
    that the earlier ones span becomes zero.
    """
    present = np.isfinite(block[..., :1, :])
    if present.all():
        total = shares.sum()
        roots = np.sqrt(shares)
    else:
        block = np.where(present, block, 0)
        total = np.maximum(present @ shares, 1e-300)
        roots = np.where(present, np.sqrt(shares), 0)
    block = block - (block @ shares / total)[..., None]
    block *= roots
    gram = block @ block.mT
    norms = np.sqrt(np.maximum(gram.diagonal(axis1=-2, axis2=-1), 1e-300))[..., None, :]
    # The ridge lets collinear features be factored. Their pivots come out near its root.
    factor = np.linalg.cholesky(gram / norms / norms.mT + 1e-10 * np.eye(gram.shape[-1]))
    independent = factor.diagonal(axis1=-2, axis2=-1) > 1e-4
    whitening = np.where(independent[..., None], np.linalg.inv(factor) / norms, 0)
    return whitening @ block
