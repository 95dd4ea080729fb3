"""The curves, products and trees that a regression on some columns may need.

An exact score test costs a pass over the whole design, so a term is offered to it only after a
quick test on sums over bins. That ignores what the other columns span, and so errs towards no.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from lowcit.analysis.effects.question import TIME
from lowcit.analysis.effects.regression import AdaptiveRegression, Offer
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import Term, fixed_term, main_term, splines
from lowcit.analysis.effects.trees import Trees
from lowcit.support.least_squares import solve_standardised

LEVEL = 0.01
"""A term enters at this level, or at one over the number of its like if that is less."""
_MAX_FLEXIBLE = 64
"""Only this many columns get more than a line, which keeps the work linear in the columns."""
_BINS_PER_ROOT_ROW = 8
"""A column's bins are this many times the root of the rows. The bias from a threshold that falls
inside a bin then shrinks as fast as the standard error does."""
_MAX_BINS = 2**13
"""This limits the memory of the trees."""
_MAX_PRODUCT_WIDTH = 100
"""Two columns are multiplied only up to this many combinations of states, to keep fits small."""
_MAX_PAIRED_STATES = 20
"""A column of more states than this is multiplied with no other but the treatment."""
_MAX_JOINT_LEVELS = 200
"""Up to this many combinations of several columns' states may each get a level of their own."""
_MIN_ROWS_FOR_TREES = 500
"""With fewer rows than this, trees find nothing that splines and products have not."""
_MAX_CLUSTERING = 2
"""If this many rows get their treatment together, trees would read it off the other folds."""


class BinnedColumn:
    """One column of a sample, with its terms, and with bins on which those are quickly tested."""

    def __init__(self, sample: Sample, label: Hashable) -> None:
        self.label = label
        self.line = main_term(sample, label)
        self.splines: list[Term] = []
        values = sample.cells[label]
        if label in sample.states:
            self.bins = values.astype(np.int64)
            middles = np.arange(self.bins.max() + 1.0)
            mass = np.bincount(self.bins, sample.mass)
        else:
            self.bins, middles = _cut(values)
            mass = np.bincount(self.bins, sample.mass)
            self.splines = splines(label, middles, mass, sample.size)
        self._middles = Sample({label: middles}, {}, mass, mass)
        self._bases: dict[Term, np.ndarray] = {}

    @cached_property
    def curves(self) -> list[Term]:
        """The splines, and a parabola."""
        return [*self.splines, self.line * self.line] if self.splines else []

    def statistics(
        self, terms: Sequence[Term], scores: np.ndarray, information: np.ndarray
    ) -> list[tuple[float, int]]:
        """Each term's score statistic beside a constant and the line, and the term's width."""
        binned_scores = np.bincount(self.bins, scores)
        weights = np.bincount(self.bins, information)
        weights_total = weights.sum() or 1
        statistics = []
        for term in terms:
            basis = self._basis(term)
            centred = basis - (basis @ weights / weights_total)[:, None]
            gram = (centred * weights) @ centred.T
            totals = centred @ binned_scores
            width = len(basis) if term is self.line else len(basis) - 1
            statistics.append((float(totals @ solve_standardised(gram, totals)), width))
        return statistics

    def _basis(self, term: Term) -> np.ndarray:
        """[column, bin] of the line, with those of a curve."""
        if term not in self._bases:
            with_line = term if term is self.line else self.line + term
            self._bases[term] = with_line(self._middles)
        return self._bases[term]


class Candidates:
    """The terms of some columns, for any fit to the rows of this sample."""

    def __init__(self, sample: Sample, labels: Sequence[Hashable]) -> None:
        self._sample = sample
        self.columns = [BinnedColumn(sample, label) for label in labels[:_MAX_FLEXIBLE]]

    def refinements(self, fit: AdaptiveRegression, strict: bool = False) -> list[Offer]:
        """The curves, products and joint levels that the fit seems to lack.

        With `strict`, they are tested so that even one false term is rare.
        """
        false_terms = LEVEL if strict else 1.0
        offers = [*self._curves(fit, false_terms), *self._products(fit, false_terms)]
        return offers if strict else offers + self._joint_levels(fit)

    def modifiers(self, fit: AdaptiveRegression, dose: Term) -> list[Term]:
        """The treatment's products with each line, or coarsest spline, that seem to matter."""
        (doses,) = dose(fit.sample)
        doses = doses - np.average(doses, weights=fit.information)
        scores = doses * fit.scores
        information = doses**2 * fit.information
        modifiers = []
        for column in self.columns:
            terms = [column.line, *column.splines[:1]]
            statistics = column.statistics(terms, scores, information)
            for term, (statistic, width) in zip(terms, statistics, strict=True):
                if width and statistic > fit.dispersion * chdtri(width, LEVEL):
                    modifiers.append(dose * term)
        return modifiers

    def trees(self, values: np.ndarray, mass: np.ndarray) -> Term | None:
        """The values as trees predict them from the rows of this mass; None if they cannot."""
        too_few = np.count_nonzero(self._sample.mass) < _MIN_ROWS_FOR_TREES
        if too_few or self._sample.clustering >= _MAX_CLUSTERING or self._trees is None:
            return None
        predicted = self._trees.predict(values, mass)
        useful = predicted.any(axis=1)
        return fixed_term(predicted[useful]) if useful.any() else None

    def _curves(self, fit: AdaptiveRegression, false_terms: float) -> list[Offer]:
        """The best curve of each column, if it seems to be needed."""
        count = sum(len(column.curves) for column in self.columns)
        level = min(LEVEL, false_terms / max(count, 1))
        offers = []
        for column in self.columns:
            if not column.curves:
                continue
            statistics = column.statistics(column.curves, fit.scores, fit.information)
            values, widths = np.transpose(statistics)
            margins = values - fit.dispersion * chdtri(widths, level)
            if margins.max() > 0:
                offers.append(Offer(column.curves[margins.argmax()], level))
        return offers

    def _products(self, fit: AdaptiveRegression, false_terms: float) -> list[Offer]:
        """The products of two lines that seem to be needed."""
        paired, lines, widths = self._paired
        if len(paired) < 2:
            return []
        totals = (lines * fit.scores) @ lines.T
        squares = lines**2
        variances = (squares * fit.information) @ squares.T
        by_coefficient = np.divide(totals**2, variances, np.zeros_like(totals), where=variances > 0)
        owners = np.repeat(np.eye(len(paired)), widths, axis=1)
        statistics = owners @ by_coefficient @ owners.T
        pair_widths = np.outer(widths, widths)
        level = min(LEVEL, 2 * false_terms / (len(paired) * (len(paired) - 1)))
        # Related columns span much of their own product, so half the critical value is enough here.
        promising = 2 * statistics > fit.dispersion * _critical_values(pair_widths, level)
        pairs = np.argwhere(np.triu(promising & (pair_widths <= _MAX_PRODUCT_WIDTH), 1))
        return [Offer(paired[first].line * paired[second].line, level) for first, second in pairs]

    def _joint_levels(self, fit: AdaptiveRegression) -> list[Offer]:
        """A level for each combination of the cells, if they are few. A product serves for two."""
        if len(self.columns) <= 2 or self._patterns.max() >= _MAX_JOINT_LEVELS:
            return []
        scores = np.bincount(self._patterns, fit.scores)
        information = np.bincount(self._patterns, fit.information)
        seen = information > 0
        statistic = (scores[seen] ** 2 / information[seen]).sum()
        if statistic <= fit.dispersion * chdtri(max(seen.sum() - len(fit.design), 1), LEVEL):
            return []
        return [Offer(fixed_term(np.eye(len(scores))[:, self._patterns]), LEVEL)]

    @cached_property
    def _paired(self) -> tuple[list[BinnedColumn], np.ndarray, np.ndarray]:
        """The columns that may be multiplied, their centred lines, and the width of each."""
        sample = self._sample
        paired = []
        blocks = []
        for column in self.columns:
            if sample.states.get(column.label, 0) <= _MAX_PAIRED_STATES:
                block = column.line(sample)
                if len(block):
                    paired.append(column)
                    blocks.append(block - np.average(block, 1, sample.mass, keepdims=True))
        lines = np.vstack([np.empty((0, len(sample))), *blocks])
        return paired, lines, np.array(list(map(len, blocks)))

    @cached_property
    def _patterns(self) -> np.ndarray:
        return self._sample.patterns(column.label for column in self.columns)

    @cached_property
    def _trees(self) -> Trees | None:
        # Trees on the time would predict a row from the rows after it, which the treatment moves.
        bins = [column.bins for column in self.columns if column.label != TIME]
        return Trees(np.array(bins), self._patterns) if bins else None


def _cut(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's bin, and each bin's mean value. The bins hold about equally many values."""
    distinct, places = np.unique(values, return_inverse=True)
    count = min(int(_BINS_PER_ROOT_ROW * len(values) ** 0.5), _MAX_BINS)
    if len(distinct) <= count:
        return places, distinct
    bins = np.arange(len(distinct)) * count // len(distinct)
    return bins[places], np.bincount(bins, distinct) / np.bincount(bins)


def _critical_values(degrees: np.ndarray, level: float) -> np.ndarray:
    """Of chi-squared. Each is computed once, since few of the degrees of freedom differ."""
    distinct, places = np.unique(degrees, return_inverse=True)
    return chdtri(distinct, level)[places].reshape(degrees.shape)
