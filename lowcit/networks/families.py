"""The fitted model of one node: a table, a regression of logits, or one of a mean and a spread.

Cells are indexed [member, row] with the child last, and so are the kinds. Cells are codes, or for a
measurement the numbers that its `Scale` gives. A pile is a value of a measurement that so many rows
share that it gets a probability of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lowcit.data.kinds import MIN_ROWS_PER_STATE
from lowcit.networks._family_kernels import PILE_TOLERANCE
from lowcit.networks._noise_kernels import fit_mixture
from lowcit.networks.losses import LEAST_NOISE, LogitLoss, MeanLoss, SpreadLoss
from lowcit.networks.patterns import sample_by_mass
from lowcit.networks.regression import FittedTerms, Regression
from lowcit.networks.terms import ColumnKind, Term, parents_of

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


class Offset(NamedTuple):
    """Terms of a `Measured` that are given and not fitted. Each is on at most one parent."""

    mean: Sequence[Term] = ()
    spread: Sequence[Term] = ()
    is_shrunk: bool = False
    """Whether the mean's intercept was shrunk on purpose, and so must not be fitted again."""


class LogitFitter:
    """The logistic regression of a child with states. Each fit starts from the last."""

    def __init__(self, kinds: Sequence[ColumnKind]) -> None:
        self._kinds = kinds
        self._regression = Regression()

    def fit(self, cells: np.ndarray, mass: np.ndarray) -> FittedTerms:
        child = self._kinds[-1]
        cells, mass = _thinned(cells, mass, outputs=child.states)
        loss = LogitLoss(cells[-1], mass, child.states, child.ordered)
        return self._regression.fit(cells[:-1], parents_of(cells[:-1], self._kinds, mass), loss)


def find_piles(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The values that many rows share, such as no visits, or forty hours a week."""
    distinct, places = np.unique(values, return_inverse=True)
    sizes = np.bincount(places, mass)
    is_pile = (sizes > mass.sum() / MAX_PILES) & (sizes >= MIN_ROWS_PER_STATE)
    if np.count_nonzero(~is_pile) <= MAX_PILES:
        return np.empty(0)  # Too few values would be left to fit a density to.
    return distinct[is_pile]


class MeasuredFitter:
    """The model of a measurement with these piles. Each fit starts from the last."""

    def __init__(self, kinds: Sequence[ColumnKind], piles: np.ndarray, offset: Offset) -> None:
        self._offset = offset
        self._kinds = kinds
        self._piles = piles
        which_pile = ColumnKind(states=len(piles) + 1, ordered=False)
        self._logits = LogitFitter([*kinds[:-1], which_pile])
        self._mean = Regression(sparse=bool(offset.mean))
        self._spread = Regression(detailed=False, sparse=True)

    def fit_density(self, cells: np.ndarray, mass: np.ndarray) -> Measured:
        """The mean by least squares, so that it holds whatever the noise; then spread and shape.

        The logits are left empty, for `with_logits`.
        """
        off_piles = self._pile_codes(cells[-1]) == len(self._piles)
        # The density needs some rows, however rarely it will be used.
        if off_piles.any() and not off_piles.all():
            cells = cells.compress(off_piles, axis=1)
            mass = mass[off_piles]
        cells, mass = _thinned(cells, mass, outputs=1)
        parents = parents_of(cells[:-1], self._kinds, mass)
        child = cells[-1]
        cases = mass.sum()

        beyond_offset = child - _sum_of(self._offset.mean, cells)
        if self._offset.is_shrunk:
            beyond_offset -= mass @ beyond_offset / cases
        mean = self._mean.fit(cells[:-1], parents, MeanLoss(beyond_offset, mass))
        residuals = beyond_offset - mean.sums[0] + _dither(child)
        mean_terms = mean.terms
        if self._offset.mean:
            # A series leaves its fitted range, and a product that went on there could explode.
            mean_terms = [*self._offset.mean, *(term.levelled(cells) for term in mean.terms)]

        least_size = max(_NARROWEST * (mass @ abs(residuals)) / cases, LEAST_NOISE)
        given_spreads = _sum_of(self._offset.spread, cells)
        sizes = (abs(residuals) + least_size) * np.exp(-given_spreads)
        spread = self._spread.fit(cells[:-1], parents, SpreadLoss(sizes, mass))
        log_spreads = given_spreads + spread.sums[0]

        noise, noise_bic = _fit_noise(residuals * np.exp(-log_spreads), mass)
        penalty = bic_penalty(mean.degrees + spread.degrees - 1, cases)
        return Measured(
            piles=self._piles,
            logits=[],
            mean=mean_terms,
            # The noise grows exponentially with these terms, so they stop where the rows do.
            spread=[*self._offset.spread, *(term.levelled(cells) for term in spread.terms)],
            noise=_for_new_rows(noise, cases, mean.degrees),
            bic=noise_bic - mass @ log_spreads - penalty,
        )

    def with_logits(self, density: Measured, cells: np.ndarray, mass: np.ndarray) -> Measured:
        """With the logits of being on each pile, and last of being on none."""
        if not len(self._piles):
            return density
        coded = np.vstack([cells[:-1], self._pile_codes(cells[-1])])
        return replace(density, logits=self._logits.fit(coded, mass).terms)

    def _pile_codes(self, values: np.ndarray) -> np.ndarray:
        """The pile that each value is on, or else the number of piles."""
        codes = np.full(len(values), len(self._piles))
        for code, pile in enumerate(self._piles):
            codes[abs(values - pile) < PILE_TOLERANCE] = code
        return codes


def bic_penalty(parameters: float, cases: float) -> float:
    """What BIC charges for so many parameters, in nats."""
    return parameters * math.log1p(cases) / 2


def _sum_of(terms: Sequence[Term], cells: np.ndarray) -> np.ndarray:
    """For each row. The terms are those of an `Offset`."""
    total = np.zeros(cells.shape[1])
    for axes, values in terms:
        if axes:
            total += np.interp(cells[axes[0].parent], axes[0].knots, values[:, 0])
        else:
            total += values[0]
    return total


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
    shares = np.full(components, 1 / components)
    means = points[quantiles.searchsorted((ranks + 0.5) / components)]
    spreads = spread * (1 + ranks / 2) / components
    noise = np.array([shares, means, spreads])
    room = np.empty((5, components))
    log_likelihood = fit_mixture(points, counts, _NARROWEST * spread, noise, room)
    return Noise(*noise), log_likelihood


def thin(mass: np.ndarray, most_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """At most so many rows, drawn by their mass; and a mass for them that claims no more rows."""
    drawn, drawn_mass = sample_by_mass(mass, most_rows)
    return drawn, drawn_mass * min(most_rows / max(len(mass), 1), 1)


def _thinned(cells: np.ndarray, mass: np.ndarray, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows, or a sample if they are too many for a regression with so many outputs."""
    most_rows = min(_MAX_FITTED_ROWS, _MAX_FITTED_CELLS // outputs)
    if len(mass) <= most_rows:
        return cells, mass
    drawn, drawn_mass = thin(mass, most_rows)
    return cells.take(drawn, axis=1), drawn_mass
