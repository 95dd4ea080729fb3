"""A linear or logistic regression that takes on the terms that the rows call for."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, expit

from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import Term
from lowcit.support.least_squares import inverse_root, solve_standardised

_ROUNDING = 1e-10
"""Residuals with a smaller share of the variance than this are only rounding."""
_RIDGE = 0.04
"""This is the precision of a normal prior of scale 5 on each log-odds ratio, which keeps the ratio
finite under separation."""
_MAX_NEWTON_STEPS = 50
"""Newton's method needs about five steps, or twenty under separation."""
_CONVERGED = 1e-6
"""It stops after a step that promises less than this gain in log-likelihood."""
_CASES_PER_COEFFICIENT = 5
"""A term enters only if the fit keeps this many cases for each coefficient, against overfitting."""
_MAX_LEVERAGE = 0.99
"""A leverage is capped at this, since a residual is divided by the root of one less it."""
_MAX_BLOCKS = 1_000
"""Among more units or periods than this, none has much more leverage than its rows have singly."""


class Offer(NamedTuple):
    """A term that may enter a fit, if its score statistic passes both bars."""

    term: Term
    level: float
    """Of the test."""
    penalty: float = 0.0
    """What the statistic must reach for each new coefficient."""

    def critical_value(self, rank: int) -> float:
        return max(chdtri(rank, self.level), self.penalty * rank)


class Prediction(NamedTuple):
    """What a fit expects of its own rows, if one of their columns had other values."""

    means: np.ndarray
    slopes: np.ndarray | float
    """How fast each row's mean moves with its linear predictor."""
    changed: np.ndarray
    """The coefficients whose columns of the design differ."""
    shifts: np.ndarray
    """[changed coefficient, row]: by how much they do."""


class AdaptiveRegression:
    """A regression of one column on some terms. It is logistic for states, unless within units."""

    def __init__(
        self,
        sample: Sample,
        target: Hashable,
        terms: Sequence[Term],
        start: "AdaptiveRegression | None" = None,
    ) -> None:
        """`start` is a fit of the same rows and target, to which these terms are added."""
        self.sample = sample
        self.target = target
        self.logistic = target in sample.states and not sample.within
        blocks = [term(sample) for term in terms]
        self.terms: list[Term] = [*(start.terms if start else ()), *terms]
        self._widths: list[int] = [*(start._widths if start else ()), *map(len, blocks)]
        first = start.design if start else np.ones((1, len(sample)))
        self.design: np.ndarray = np.vstack([first, *map(sample.less_levels, blocks)])
        """[coefficient, row]: the intercept, and then the terms, less any levels."""

        values = sample.cells[target]
        if self.logistic:
            guess = np.zeros(len(self.design))
            if start:
                guess[: len(first)] = start.coefficients
            self.coefficients: np.ndarray = _fit_logistic(self.design, values, sample.mass, guess)
            self.predictor = self.coefficients @ self.design
            self.fitted = expit(self.predictor)
        else:
            self._gram: np.ndarray = _extended_gram(
                self.design, sample.mass, start._gram if start else None
            )
            deviations = sample.less_levels(values)
            moments = self.design @ (sample.mass * deviations)
            self.coefficients = self.whitener @ (moments @ self.whitener)
            self.predictor = self.coefficients @ self.design + (values - deviations)
            self.fitted = self.predictor
        self.residuals = values - self.fitted

    def predict(self, label: Hashable, values: np.ndarray) -> Prediction:
        """Each row's mean, if this column had these values."""
        rows = self.sample.with_column(label, values)
        ends = 1 + np.cumsum(self._widths)
        changed: list[int] = []
        blocks = [np.empty((0, len(rows)))]
        for term, width, end in zip(self.terms, self._widths, ends, strict=True):
            if label in term.labels:
                changed += range(end - width, end)
                blocks.append(term(rows) - term(self.sample))
        shifts = np.vstack(blocks)
        predictor = self.predictor + self.coefficients[changed] @ shifts
        if not self.logistic:
            return Prediction(predictor, 1.0, np.array(changed, int), shifts)
        chances = expit(predictor)
        return Prediction(chances, chances * (1 - chances), np.array(changed, int), shifts)

    @property
    def link_slopes(self) -> np.ndarray | float:
        """How fast each row's mean moves with its linear predictor."""
        return self.fitted * (1 - self.fitted) if self.logistic else 1.0

    @cached_property
    def information(self) -> np.ndarray:
        """Each row's weight in the normal equations."""
        return self.sample.mass * self.link_slopes

    @cached_property
    def scores(self) -> np.ndarray:
        """Each row's weighted residual."""
        return self.sample.mass * self.residuals

    @cached_property
    def whitener(self) -> np.ndarray:
        """The matrix W for which W W' is the pseudo-inverse of the information matrix."""
        if not self.logistic:
            return inverse_root(self._gram)
        gram = _weighted_gram(self.design, self.information)
        return inverse_root(gram + _RIDGE * np.eye(len(gram)))

    @property
    def degrees_of_freedom(self) -> float:
        """The cases less the coefficients and the levels."""
        rank = self.whitener.shape[1]
        levels = self.sample.levels
        # The levels span the intercept.
        return self.sample.size - rank - (0 if levels is None else levels.count - 1)

    @cached_property
    def residual_variance(self) -> float:
        return float(self.scores @ self.residuals / max(self.degrees_of_freedom, 1))

    @property
    def dispersion(self) -> float:
        """The most by which the scores may vary more than the information says, as a factor."""
        return self.sample.clustering * (1.0 if self.logistic else self.residual_variance)

    @cached_property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding."""
        values = self.sample.cells[self.target]
        variance = self.sample.mean((values - self.sample.mean(values)) ** 2)
        return self.sample.mean(self.residuals**2) <= _ROUNDING * variance

    def with_terms(self, terms: Sequence[Term]) -> "AdaptiveRegression":
        """The fit with more terms, whether or not they are needed."""
        return AdaptiveRegression(self.sample, self.target, terms, start=self) if terms else self

    def extended(self, offers: Iterable[Offer]) -> "AdaptiveRegression":
        """The fit with the offers that a score test calls for; or this very fit, if none is."""
        return self.with_terms(self.choose(offers))

    def choose(self, offers: Iterable[Offer]) -> list[Term]:
        """The terms that a score test calls for, each given the stronger ones."""
        offers = list(offers)
        if not offers or self.is_exact:
            return []
        selection = _Selection(self, offers)
        margins = {offer: selection.margin(offer) for offer in offers}
        significant = [offer for offer, margin in margins.items() if margin > 0]
        chosen = []
        for offer in sorted(significant, key=margins.__getitem__, reverse=True):
            # A stronger term may have explained the same thing in the meantime.
            if selection.margin(offer) > 0:
                selection.take(offer)
                chosen.append(offer.term)
        return chosen

    @cached_property
    def unshrunk_residuals(self) -> np.ndarray:
        """The residuals, scaled up by what the fit took from each case, unit or period.

        These are the residuals of Bell and McCaffrey (2002).
        """
        sample = self.sample
        root_weights = np.sqrt(self.information)
        whitened = self.whitener.T @ self.design * root_weights
        in_fit = root_weights > 0
        blocks = sample.periods if sample.serial and sample.units is not None else sample.units
        if blocks is None or blocks.max() >= _MAX_BLOCKS:
            # A row's leverage is shared among its cases.
            case_share = np.zeros(len(sample))
            np.divide(sample.squares, sample.mass**2, where=in_fit, out=case_share)
            leverage = np.einsum("ij,ij->j", whitened, whitened) * np.minimum(case_share, 1)
            return self.residuals / np.sqrt(1 - np.minimum(leverage, _MAX_LEVERAGE))

        residuals = self.residuals.copy()
        block_ends = np.bincount(blocks).cumsum()
        for block in np.split(blocks.argsort(), block_ends[:-1]):
            rows = block[in_fit[block]]
            # The fit shrinks a block's residuals only along these axes, each by its own leverage.
            axes, singular_values, _ = np.linalg.svd(whitened[:, rows].T, full_matrices=False)
            leverage = np.minimum(singular_values**2, _MAX_LEVERAGE)
            scale = root_weights[rows] / sample.mass[rows]
            shrunk = axes.T @ (residuals[rows] / scale)
            residuals[rows] += scale * (axes @ (shrunk / np.sqrt(1 - leverage) - shrunk))
        if sample.period_levels and not sample.serial:
            rows_in_period = np.bincount(sample.periods, in_fit)[sample.periods]
            residuals /= np.sqrt(1 - 1 / np.maximum(rows_in_period, 2))
        return residuals


class _Selection:
    """Tests terms one after another against a fit. The rows are gone through only once."""

    def __init__(self, fit: AdaptiveRegression, offers: list[Offer]) -> None:
        self._fit = fit
        blocks = [offer.term(fit.sample) for offer in offers]
        ends = np.cumsum([len(block) for block in blocks])
        self._places = {
            offer: slice(end - len(block), end)
            for offer, block, end in zip(offers, blocks, ends, strict=True)
        }
        columns = np.vstack(blocks)
        self._scales = np.einsum("ij,ij,j->i", columns, columns, fit.information)
        columns = fit.sample.less_levels(columns)
        weighted = columns * fit.information
        # Only the part of a term that the fit's own terms do not span is tested.
        spanned = weighted @ fit.design.T @ fit.whitener
        self._gram = weighted @ columns.T - spanned @ spanned.T
        self._scores = columns @ fit.scores
        if fit.logistic:  # The ridge keeps the scores of the fit's own terms from 0.
            self._scores -= spanned @ (_RIDGE * fit.coefficients @ fit.whitener)
        self._width = len(fit.design)
        self._dispersion = fit.dispersion

    def margin(self, offer: Offer) -> float:
        """By how much the term's score statistic passes its critical value."""
        whitener = self._whitener(offer)
        columns, rank = whitener.shape
        if rank == 0 or (self._width + columns) * _CASES_PER_COEFFICIENT > self._fit.sample.draws:
            return 0.0
        scores = self._scores[self._places[offer]] @ whitener
        return float(scores @ scores / self._dispersion - offer.critical_value(rank))

    def take(self, offer: Offer) -> None:
        """Leave of the other terms only what this one does not span."""
        places = self._places[offer]
        whitener = self._whitener(offer)
        spanned = self._gram[:, places] @ whitener
        scores = self._scores[places] @ whitener
        self._gram -= spanned @ spanned.T
        self._scores -= spanned @ scores
        self._width += len(whitener)
        if not self._fit.logistic:
            explained = scores @ scores / max(self._fit.degrees_of_freedom, 1)
            self._dispersion = max(self._dispersion - explained, _ROUNDING * self._fit.dispersion)

    def _whitener(self, offer: Offer) -> np.ndarray:
        places = self._places[offer]
        return inverse_root(self._gram[places, places], self._scales[places].max(initial=0))


def _weighted_gram(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[column, column]: the weighted sums of products of columns that are [column, row]."""
    scaled = columns * np.sqrt(weights)
    return scaled @ scaled.T


def _extended_gram(
    columns: np.ndarray, weights: np.ndarray, known: np.ndarray | None
) -> np.ndarray:
    """As `_weighted_gram`, where that of the first columns may be known."""
    if known is None:
        return _weighted_gram(columns, weights)
    first = len(known)
    added = (columns[first:] * weights) @ columns.T
    return np.block([[known, added[:, :first].T], [added]])


def _fit_logistic(
    design: np.ndarray, values: np.ndarray, mass: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Newton's method from these coefficients, with each step halved until it does no harm."""

    def loss_at(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        predictor = coefficients @ design
        misfit = mass @ (np.logaddexp(0, predictor) - values * predictor)
        return misfit + _RIDGE / 2 * coefficients @ coefficients, expit(predictor)

    loss, chances = loss_at(coefficients)
    for _ in range(_MAX_NEWTON_STEPS):
        gradient = design @ (mass * (values - chances)) - _RIDGE * coefficients
        gram = _weighted_gram(design, mass * chances * (1 - chances))
        step = solve_standardised(gram + _RIDGE * np.eye(len(gram)), gradient)
        while step @ gradient > _CONVERGED:
            next_loss, chances = loss_at(coefficients + step)
            if next_loss <= loss:
                break
            step /= 2
        else:
            return coefficients + step
        coefficients = coefficients + step
        loss = next_loss
    return coefficients
