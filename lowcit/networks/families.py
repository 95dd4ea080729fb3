"""The fitted model of one node: a table, a regression of logits, or one of a mean and a spread.

Cells are indexed [member, row] with the child last, and so are the kinds. Cells are codes, or for a
measurement the numbers that its `Scale` gives. A pile is a value of a measurement that so many rows
share that it gets a probability of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowcit.networks._family_kernels import PILE_TOLERANCE
from lowcit.networks.losses import LEAST_NOISE, LogitLoss, MeanLoss, SpreadLoss
from lowcit.networks.regression import FittedTerms, regress
from lowcit.networks.terms import ColumnKind, Term, evaluate

MAX_COMPONENTS = 4
"""The noise is a mixture of at most so many normal distributions, as each costs time in every
density."""
MAX_PILES = 7
"""A value is a pile if more than one row in so many has it, so there are never more piles."""
_MAX_FITTED_ROWS = 100_000
"""A regression is fitted to a sample of at most so many rows, which bounds its time."""
_MAX_FITTED_CELLS = 2**21
"""Its rows times its outputs are at most so many, which bounds the time for many states."""
_NARROWEST = 0.1
"""No component's spread, and no residual's size, is below this share of the noise's. Otherwise a
few equal values would get an infinite density."""
_OUTLYING_SPREAD = 5.0
"""One more row, which may lie anywhere, gets a component so many times as wide as the noise."""


class Noise(NamedTuple):
    """A mixture of normal distributions."""

    shares: np.ndarray
    means: np.ndarray
    spreads: np.ndarray

    def log_densities(self, values: np.ndarray) -> np.ndarray:
        """[component, value]: the log of the component's share times its density."""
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


def fit_logits(cells: np.ndarray, kinds: Sequence[ColumnKind], mass: np.ndarray) -> FittedTerms:
    """The logistic regression of a child with states."""
    child = kinds[-1]
    cells, mass = _thinned(cells, mass, outputs=child.states)
    return regress(cells[:-1], kinds, LogitLoss(cells[-1], mass, child.states, child.ordered))


def find_piles(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The values that many rows share, such as no visits, or forty hours a week."""
    distinct, places = np.unique(values, return_inverse=True)
    is_pile = np.bincount(places, mass) > mass.sum() / MAX_PILES
    if np.count_nonzero(~is_pile) <= MAX_PILES:
        return np.empty(0)  # Too few values would be left to fit a density to.
    return distinct[is_pile]


def fit_measured(
    cells: np.ndarray, kinds: Sequence[ColumnKind], mass: np.ndarray, piles: np.ndarray
) -> Measured:
    """The mean by least squares, so that it holds whatever the noise; then the spread and shape."""
    on_pile = abs(cells[-1] - piles[:, None]) < PILE_TOLERANCE
    logits = _fit_piles(cells[:-1], kinds[:-1], mass, on_pile) if len(piles) else []
    off_piles = ~on_pile.any(axis=0)
    if not off_piles.any():
        off_piles[:] = True  # The density needs some rows, however rarely it will be used.
    cells, mass = _thinned(cells[:, off_piles], mass[off_piles], outputs=1)
    parents = cells[:-1]
    child = cells[-1]
    cases = mass.sum()

    mean = regress(parents, kinds, MeanLoss(child, mass))
    residuals = child - evaluate(mean.terms, parents)[:, 0] + _dither(child)

    least_size = max(_NARROWEST * (mass @ abs(residuals)) / cases, LEAST_NOISE)
    spread = regress(parents, kinds, SpreadLoss(abs(residuals) + least_size, mass), detailed=False)
    log_spreads = evaluate(spread.terms, parents)[:, 0]

    noise, noise_bic = _fit_noise(residuals * np.exp(-log_spreads), mass)
    bic = noise_bic - mass @ log_spreads - bic_penalty(mean.degrees + spread.degrees - 1, cases)
    return Measured(
        piles=piles,
        logits=logits,
        mean=mean.terms,
        spread=spread.terms,
        noise=_for_new_rows(noise, cases, mean.degrees),
        bic=bic,
    )


def bic_penalty(parameters: float, cases: float) -> float:
    """What BIC charges for so many parameters, in nats."""
    return parameters * math.log1p(cases) / 2


def _fit_piles(
    parents: np.ndarray, kinds: Sequence[ColumnKind], mass: np.ndarray, on_pile: np.ndarray
) -> list[Term]:
    """The logits of being on each pile, and last of being on none. `on_pile` is [pile, row]."""
    codes = np.where(on_pile.any(axis=0), on_pile.argmax(axis=0), len(on_pile))
    which_pile = ColumnKind(states=len(on_pile) + 1, ordered=False)
    return fit_logits(np.vstack([parents, codes]), [*kinds, which_pile], mass).terms


def _dither(values: np.ndarray) -> np.ndarray:
    """What rounding may have taken off equal values, or the noise would seem to be a comb."""
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) == 1:
        return np.zeros(len(values))
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    nearest_gaps = np.minimum(gaps[:-1], gaps[1:])
    widths = np.where(counts > 1, nearest_gaps, 0)
    return widths[places] * np.random.default_rng(0).uniform(-0.5, 0.5, len(values))


def _for_new_rows(noise: Noise, cases: float, degrees: float) -> Noise:
    """The noise widened, as a new row lies further from the fit; and with room for an outlier."""
    widening = math.sqrt((cases + degrees) / max(cases - degrees, 1))
    return Noise(
        shares=np.append(noise.shares * cases, 1) / (cases + 1),
        means=np.append(noise.means, 0),
        spreads=np.append(noise.spreads, _OUTLYING_SPREAD) * widening,
    )


def _fit_noise(values: np.ndarray, mass: np.ndarray) -> tuple[Noise, float]:
    """The mixture of the best BIC, and that BIC. Components are added until one does harm."""
    cases = mass.sum()
    centre = mass @ values / cases
    spread = max(math.sqrt(mass @ (values - centre) ** 2 / cases), _NARROWEST)
    # EM runs on a histogram, whose bins are half as wide as the narrowest component.
    _, bins = np.unique(np.rint(values / (spread * _NARROWEST / 2)), return_inverse=True)
    counts = np.bincount(bins, mass)
    points = np.bincount(bins, mass * values) / counts
    mixtures = []
    bics: list[float] = []
    for components in range(1, MAX_COMPONENTS + 1):
        noise, log_likelihood = _fit_mixture(points, counts, cases, spread, components)
        mixtures.append(noise)
        bics.append(log_likelihood - bic_penalty(3 * components - 2, cases))
        if components > 1 and bics[-1] < bics[-2]:
            break
    best = bics.index(max(bics))
    return mixtures[best], bics[best]


def _fit_mixture(
    points: np.ndarray, counts: np.ndarray, cases: float, spread: float, components: int
) -> tuple[Noise, float]:
    """A mixture for a histogram with this spread, by EM; and its log-likelihood."""
    # The components start at even quantiles. Their spreads differ, or ties would never part.
    ranks = np.arange(components)
    quantiles = counts.cumsum() / cases
    noise = Noise(
        shares=np.full(components, 1 / components),
        means=points[quantiles.searchsorted((ranks + 0.5) / components)],
        spreads=spread * (1 + ranks / 2) / components,
    )
    log_likelihood = -np.inf
    for _ in range(200):
        log_parts = noise.log_densities(points)
        log_totals = np.logaddexp.reduce(log_parts, axis=0)
        previous = log_likelihood
        log_likelihood = counts @ log_totals
        if log_likelihood - previous < 0.01:
            break
        weights = np.exp(log_parts - log_totals) * counts + 1e-300
        sizes = weights.sum(axis=1)
        means = weights @ points / sizes
        variances = (weights * (points - means[:, None]) ** 2).sum(axis=1) / sizes
        noise = Noise(sizes / cases, means, np.sqrt(variances).clip(min=_NARROWEST * spread))
    return noise, log_likelihood


def _thinned(cells: np.ndarray, mass: np.ndarray, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """If the rows are too many, a systematic sample of their mass, whatever their order."""
    most_rows = min(_MAX_FITTED_ROWS, _MAX_FITTED_CELLS // outputs)
    if len(mass) <= most_rows:
        return cells, mass
    order = np.lexsort(cells)
    order = order[np.random.default_rng(0).permutation(len(order))]
    times_drawn = np.diff(np.floor(mass[order].cumsum() * most_rows / mass.sum()), prepend=0)
    is_drawn = times_drawn > 0
    mean_mass = mass.sum() / len(mass)
    return cells[:, order[is_drawn]], times_drawn[is_drawn] * mean_mass
