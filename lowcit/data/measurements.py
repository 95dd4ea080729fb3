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

CURVES = 3
MAX_INDICATORS = 12
_TAIL, _LONG_TAILS = 0.05, 8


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
    curved: bool = True

    @classmethod
    def of(cls, column: Column, mass: np.ndarray, curved: bool = True) -> "Measurement":
        """`mass` is the weight of each of the column's states."""
        numbers, codes = column.numbers, column.codes
        if numbers is None or (column.ordered and curved):
            numbers = np.arange(len(mass), dtype=float)
        elif column.states.dtype == object or column.categorical:
            numbers, place = np.unique(numbers, return_inverse=True)
            mass, codes = np.bincount(place, mass), np.append(place, -1)[codes]
        below = mass.cumsum() / (mass.sum() or 1)
        ranks = np.clip(2 * below - np.diff(below, prepend=0) - 1, -1 + 1e-7, 1 - 1e-7)
        low, middle, high = np.minimum(below.searchsorted([_TAIL, 0.5, 1 - _TAIL]), len(mass) - 1)
        scaled = numbers - numbers[middle]
        scaled /= (scaled[high] - scaled[low]) or abs(scaled).max() or 1
        # A value is wild beyond a gap as wide as the middle nine tenths of the column.
        gaps = (np.diff(scaled) > 1).nonzero()[0] if high - low > 1 else np.empty(0, int)
        first = gaps[gaps < low].max(initial=-1) + 1
        last = gaps[gaps >= high].min(initial=len(mass) - 1)
        values = np.append(scaled.clip(-1e15, 1e15), np.nan).astype(np.float32 if curved else float)
        least, most = (
            values[first] if first else -np.inf,
            values[last] if last + 1 < len(mass) else np.inf,
        )
        tame = float(least), float(most)
        by_row = np.append(ranks, np.nan).astype(np.float32).take(codes, mode="wrap")
        return cls(values.take(codes, mode="wrap"), by_row, tame, len(mass), curved)

    @property
    def width(self) -> int:
        return min(CURVES, self.distinct - 1) if self.curved else 1

    def on(self, rows: np.ndarray | slice) -> "Measurement":
        return replace(self, values=self.values[rows], ranks=self.ranks[rows])

    def tamed(self) -> np.ndarray:
        return self.values.clip(*self.tame) if np.isfinite(self.tame).any() else self.values

    def normal_scores(self) -> np.ndarray:
        return ndtri((self.ranks + 1) / 2).clip(-5.2, 5.2)

    def steady(self) -> np.ndarray:
        """The values, or if they have long tails their normal scores, which would bend a drift."""
        values = self.tamed()
        squares = (values[values == values].astype(float) - np.nanmean(values)) ** 2
        long_tails = (squares @ squares) * len(squares) > _LONG_TAILS * squares.sum() ** 2
        return self.normal_scores() if long_tails and self.curved else values

    def bins(self, count: int) -> np.ndarray:
        """Codes of about equally full bins, some of which ties may leave empty."""
        codes = np.fmin((self.ranks + 1) * (count / 2), MISSING).astype(np.uint16)
        return np.where(codes == count, np.uint16(count - 1), codes)

    def features(self, rows: np.ndarray | slice, dtype: type = float) -> np.ndarray:
        block: np.ndarray = np.empty((self.width, len(values := self.values[rows])), dtype)
        block[0] = values
        if self.width > 1:
            ranks = self.ranks[rows]
            squares = ranks * ranks
            block[1] = 1.5 * squares - 0.5
            block[2:] = (2.5 * squares - 1.5) * ranks
        return block


def count_bins(cases: float) -> int:
    """How many states a measurement gets wherever it is counted."""
    return min(max(round(math.log(max(cases, 1)) / 2), 2), 6)


def indicators(codes: np.ndarray, width: int, dtype: type = float) -> np.ndarray:
    """For states 1 to `width`. Any rarer ones share the last."""
    block: np.ndarray = (np.minimum(codes, width) == np.arange(1, width + 1)[:, None]).astype(dtype)
    block[:, codes == MISSING] = np.nan
    return block


def count_indicators(codes: np.ndarray, mass: np.ndarray) -> int:
    """How many a column needs if its rare states merge."""
    # Adding 1 wraps a missing cell round to 0.
    cases, least = np.bincount(codes + np.uint16(1), mass)[1:], MIN_ROWS_PER_STATE
    common = int((cases >= least).sum())
    return max(1, common - int(cases[common:].sum() < least))


def whitened(block: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Centred features, scaled by the roots of the rows' shares and made orthonormal in order.

    `block` is [feature, row], or a stack of such. A missing cell is put at the mean, and a feature
    that the earlier ones span becomes zero.
    """
    present = np.isfinite(block[..., :1, :])
    if not (complete := present.all()):
        block = np.where(present, block, 0)
    total = shares.sum() if complete else np.maximum(present @ shares, 1e-300)
    block = block - (block @ shares / total)[..., None]
    block *= np.sqrt(shares) if complete else np.sqrt(shares) * present
    gram = block @ block.mT
    scale = np.sqrt(np.maximum(gram.diagonal(0, -2, -1), 1e-300))[..., None, :]
    factor = np.linalg.cholesky(gram / scale / scale.mT + 1e-10 * np.eye(gram.shape[-1]))
    return np.linalg.inv(factor) / scale * (factor.diagonal(0, -2, -1) > 1e-4)[..., None] @ block
