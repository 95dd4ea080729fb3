"""The fitted model of one node: a table, a regression of logits, or one of a mean and a spread.

Cells are indexed [member, row] with the child last. They are codes, or for a measurement the
numbers that its `Scale` gives.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowcit.networks.losses import LEAST_NOISE, Logits, Mean, Spread
from lowcit.networks.regression import Regression, regress
from lowcit.networks.terms import Term, evaluate

Kind = tuple[int, bool]
"""A node's states (0 for a measurement), and whether they have an order."""

MAX_COMPONENTS = 4
MAX_PILES = 7
"""A value is a pile if more than one row in so many has it."""
_MAX_FITTED_ROWS, _MAX_FITTED_CELLS = 100_000, 2**21
_NARROWEST = 0.1
"""A component's least spread, as a share of the noise's."""
_OUTLYING = 5.0
"""The spread of the component that stands for one more row, which may lie anywhere."""


class Noise(NamedTuple):
    """A mixture of normal distributions."""

    shares: np.ndarray
    means: np.ndarray
    spreads: np.ndarray

    def log_densities(self, values: np.ndarray) -> np.ndarray:
        """[component, value], with the shares."""
        deviations = (values - self.means[:, None]) / self.spreads[:, None]
        return np.log(self.shares / self.spreads / math.tau**0.5)[:, None] - deviations**2 / 2


@dataclass(frozen=True)
class Measured:
    """The child is the sum of `mean`, and noise times the exponential of the sum of `spread`.

    That is, unless it lies on one of the piles, as `logits` decide.
    """

    piles: np.ndarray
    logits: list[Term]
    mean: list[Term]
    spread: list[Term]
    noise: Noise
    bic: float
    """The log-likelihood, less half the log of the rows for each parameter, off the piles."""


Family = np.ndarray | list[Term] | Measured
"""A table, the terms of the logits, or the model of a measurement."""


def fit_logits(cells: np.ndarray, kinds: Sequence[Kind], mass: np.ndarray) -> Regression:
    cells, mass = _thinned(cells, mass, kinds[-1][0])
    return regress(cells[:-1], kinds, Logits(cells[-1], mass, *kinds[-1]))


def find_piles(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The values that many rows share, such as no visits, or forty hours a week."""
    distinct, places = np.unique(values, return_inverse=True)
    piled = np.bincount(places, mass) > mass.sum() / MAX_PILES
    return distinct[piled & ((~piled).sum() > MAX_PILES)]


def fit_measured(
    cells: np.ndarray, kinds: Sequence[Kind], mass: np.ndarray, piles: np.ndarray
) -> Measured:
    """The mean by least squares, so that it holds whatever the noise; then the spread and shape."""
    logits: list[Term] = []
    piled = abs(cells[-1] - piles[:, None]) < 1e-12
    if len(piles):
        codes = np.vstack([piled, np.ones(len(mass))]).argmax(axis=0)
        states = [*kinds[:-1], (len(piles) + 1, False)]
        logits = fit_logits(np.vstack([cells[:-1], codes]), states, mass).terms
    apart = ~piled.any(axis=0) | piled.any(axis=0).all()
    cells, mass = _thinned(cells[:, apart], mass[apart], 1)
    parents, cases = cells[:-1], mass.sum()
    mean = regress(parents, kinds, Mean(cells[-1], mass))
    residuals = cells[-1] - evaluate(mean.terms, parents)[:, 0]
    residuals += _dither(cells[-1])
    sizes = abs(residuals) + max(_NARROWEST * (mass @ abs(residuals)) / cases, LEAST_NOISE)
    spread = regress(parents, kinds, Spread(sizes, mass), fine=False)
    logs = evaluate(spread.terms, parents)[:, 0]
    noise, fit = _fit_noise(residuals * np.exp(-logs), mass)
    bic = fit - mass @ logs - (mean.degrees + spread.degrees - 1) * math.log1p(cases) / 2
    # A new row lies further from the fit than these do.
    widening = math.sqrt((cases + mean.degrees) / max(cases - mean.degrees, 1))
    shares = np.append(noise.shares * cases, 1) / (cases + 1)
    means = np.append(noise.means, 0)
    spreads = np.append(noise.spreads * widening, _OUTLYING * widening)
    return Measured(piles, logits, mean.terms, spread.terms, Noise(shares, means, spreads), bic)


def _dither(values: np.ndarray) -> np.ndarray:
    """What rounding may have taken off equal values, or the noise would seem to be a comb."""
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) == 1:
        return np.zeros(len(values))
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    widths = np.minimum(gaps[:-1], gaps[1:]) * (counts > 1)
    return widths[places] * np.random.default_rng(0).uniform(-0.5, 0.5, len(values))


def _fit_noise(values: np.ndarray, mass: np.ndarray) -> tuple[Noise, float]:
    """The mixture of the best BIC, by EM on rounded values; and that BIC."""
    cases, centre = mass.sum(), mass @ values / mass.sum()
    spread = max(math.sqrt(mass @ (values - centre) ** 2 / cases), _NARROWEST)
    _, groups = np.unique(np.rint(values / (spread * _NARROWEST / 2)), return_inverse=True)
    counts = np.bincount(groups, mass)
    points, reached = np.bincount(groups, mass * values) / counts, counts.cumsum() / cases
    fits: list[tuple[Noise, float]] = []
    for size in range(1, MAX_COMPONENTS + 1):
        means, ranks = points[reached.searchsorted((np.arange(size) + 0.5) / size)], np.arange(size)
        noise, fit = Noise(np.full(size, 1 / size), means, spread * (1 + ranks / 2) / size), -np.inf
        for _ in range(200):
            logs = noise.log_densities(points)
            totals = np.logaddexp.reduce(logs, axis=0)
            before, fit = fit, counts @ totals
            if fit - before < 0.01:
                break
            weights = np.exp(logs - totals) * counts + 1e-300
            shares = weights.sum(axis=1)
            means = weights @ points / shares
            variances = (weights * (points - means[:, None]) ** 2).sum(axis=1) / shares
            noise = Noise(shares / cases, means, np.sqrt(variances).clip(_NARROWEST * spread))
        fits.append((noise, fit - (3 * size - 2) * math.log1p(cases) / 2))
        if size > 1 and fits[-1][1] < fits[-2][1]:
            break
    return max(fits, key=lambda fit: fit[1])


def _thinned(cells: np.ndarray, mass: np.ndarray, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """If the rows are too many, a systematic sample of their mass, whatever their order."""
    if len(mass) <= (most := min(_MAX_FITTED_ROWS, _MAX_FITTED_CELLS // outputs)):
        return cells, mass
    order = np.lexsort(cells)
    order = order[np.random.default_rng(0).permutation(len(order))]
    drawn = np.diff(np.floor(mass[order].cumsum() * most / mass.sum()), prepend=0)
    return cells[:, order[drawn > 0]], drawn[drawn > 0] * min(
        mass.sum() / len(mass), mass.sum() / most
    )
