"""A linear or logistic regression that takes on the terms that the rows call for."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
from scipy.special import chdtri, expit

from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import Term, trees

_ROUNDING = 1e-10
"""Directions with a smaller share of the sum of squares are taken for collinear."""
_RIDGE = 0.04
"""A normal prior of scale 5 on each log-odds ratio, which keeps it finite under separation."""
_MAX_LEVEL = 0.01
"""A term enters at this level, or at one over the number of candidates if that is less."""
_CASES_PER_COLUMN = 5
_PASSES = 3
_MAX_LEVERAGE = 0.99
_MAX_BLOCKS = 1_000
"""Among more units than this, none has much more leverage than its rows have singly."""
_MIN_ROWS_FOR_TREES = 500
"""With fewer rows, trees find nothing that splines and products have not."""


class Regression:
    """Of one column on some terms. It is logistic for two states, unless within units."""

    def __init__(self, sample: Sample, target: Hashable, terms: Sequence[Term]) -> None:
        self.sample, self.target, self.terms = sample, target, list(terms)
        self.logistic = target in sample.states and not sample.within
        self.design = self._centred(self.columns(sample))
        values = self._centred(sample.cells[target][:, None])[:, 0]
        if self.logistic:
            self.coefficients = _fit_logistic(self.design, values, sample.mass)
            self.fitted = expit(self.design @ self.coefficients)
        else:
            scores = self.design.T @ (sample.mass * values)
            self.coefficients = self.whitener @ (self.whitener.T @ scores)
            self.fitted = self.design @ self.coefficients
        self.residuals = values - self.fitted

    def columns(self, rows: Sample) -> np.ndarray:
        return np.column_stack([np.ones(len(rows)), *(term(rows) for term in self.terms)])

    def predict(self, rows: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Each row's mean, and its gradient in the coefficients."""
        columns = self.columns(rows)
        if not self.logistic:
            return columns @ self.coefficients, columns
        chances = expit(columns @ self.coefficients)
        return chances, columns * (chances * (1 - chances))[:, None]

    @cached_property
    def information(self) -> np.ndarray:
        """Each row's weight in the normal equations."""
        return self.sample.mass * (self.fitted * (1 - self.fitted) if self.logistic else 1)

    @cached_property
    def whitener(self) -> np.ndarray:
        """Times its own transpose, the pseudo-inverse of the information matrix."""
        gram = self.design.T @ (self.information[:, None] * self.design)
        gram += _RIDGE * self.logistic * np.eye(len(gram))
        return _inverse_root(gram, gram.diagonal().max())

    @property
    def degrees_of_freedom(self) -> float:
        """The cases less the coefficients, the levels of units among them."""
        units = 0 if self.sample.units is None else len(np.unique(self.sample.units))
        return self.sample.size - self.whitener.shape[1] - units * self.sample.within

    @cached_property
    def dispersion(self) -> float:
        if self.logistic:
            return 1.0
        return float(self.sample.mass @ self.residuals**2 / max(self.degrees_of_freedom, 1))

    def extended(self, candidates: Sequence[Term], costly: Sequence[Term] = ()) -> "Regression":
        """With the candidates that a score test calls for, the strongest first.

        A `costly` one does harm if it is needless, and must pass the BIC and the AIC added up.
        """
        penalties = dict.fromkeys(candidates, 0.0)
        penalties |= dict.fromkeys(costly, np.log(self.sample.size) + 2)
        fit, level = self, min(_MAX_LEVEL, 1 / max(len(penalties), 1))
        for _ in range(_PASSES):
            excess = {term: fit._excess(term, level, cost) for term, cost in penalties.items()}
            if not (called := [term for term in penalties if excess[term] > 0]):
                break
            for term in sorted(called, key=excess.__getitem__, reverse=True):
                if fit._excess(term, level, penalties[term]) > 0:
                    fit = Regression(fit.sample, fit.target, [*fit.terms, term])
                    del penalties[term]
        return fit

    def unshrunk_residuals(self) -> np.ndarray:
        """Scaled up by what the fit took from each case or unit (Bell and McCaffrey 2002)."""
        sample, root = self.sample, np.sqrt(self.information)
        whitened = root[:, None] * self.design @ self.whitener
        if sample.units is None or sample.units.max() >= _MAX_BLOCKS:
            share = np.divide(sample.squares, sample.mass**2, where=root > 0, out=0 * root)
            leverage = (whitened**2).sum(axis=1) * np.minimum(share, 1)
            return self.residuals / np.sqrt(1 - np.minimum(leverage, _MAX_LEVERAGE))
        residuals = self.residuals.copy()
        for rows in np.split(sample.units.argsort(), np.bincount(sample.units).cumsum()[:-1]):
            rows = rows[root[rows] > 0]
            axes, singular, _ = np.linalg.svd(whitened[rows], full_matrices=False)
            leverage = np.minimum(singular**2, _MAX_LEVERAGE)
            scale = root[rows] / sample.mass[rows]
            along = axes.T @ (residuals[rows] / scale)
            residuals[rows] += scale * (axes @ (along / np.sqrt(1 - leverage) - along))
        return residuals

    def calls_for(self, candidates: Sequence[Term]) -> bool:
        """Whether some candidate is needed, beyond what chance gives among so many."""
        return any(self._excess(term, _MAX_LEVEL / len(candidates), 0) > 0 for term in candidates)

    def with_trees(self, labels: list[Hashable], treatment: Hashable) -> "Regression":
        """With the predictions of trees in these columns, where a test calls for them.

        Trees hold the thresholds and joint effects that other terms lack. They are grown on all
        that the treatment leaves of the target, and then on what the fit still leaves.
        """
        fit, sample = self, self.sample
        if not labels or self.exact or np.count_nonzero(sample.mass) < _MIN_ROWS_FOR_TREES:
            return fit
        fixed = np.full(len(sample), np.sort(sample.cells[treatment])[len(sample) // 2])
        for explained in (self.predict(sample.with_column(treatment, fixed))[0], 0):
            fit = fit.extended([trees(sample, labels, fit.residuals + explained)])
        return fit

    def _excess(self, term: Term, level: float, penalty: float) -> float:
        """By how much the score statistic of a further term passes its critical value."""
        columns = self._centred(term(self.sample))
        width = self.design.shape[1] + columns.shape[1]
        if not columns.size or width * _CASES_PER_COLUMN > self.sample.size or self.exact:
            return 0.0
        weighted = self.information[:, None] * columns
        gram, shared = columns.T @ weighted, self.whitener.T @ (self.design.T @ weighted)
        root = _inverse_root(gram - shared.T @ shared, gram.diagonal().max())
        if not root.size:
            return 0.0
        scores = (self.sample.mass * self.residuals) @ columns - self._scores @ shared
        critical = max(chdtri(root.shape[1], level), penalty * root.shape[1])
        return float(((scores @ root) ** 2).sum() / self.dispersion - critical)

    @cached_property
    def _scores(self) -> np.ndarray:
        """Of the terms in the fit. Only the ridge keeps them from 0."""
        return (self.sample.mass * self.residuals) @ self.design @ self.whitener

    @cached_property
    def exact(self) -> bool:
        return self.residuals.var() <= _ROUNDING * self.sample.cells[self.target].var()

    def _centred(self, columns: np.ndarray) -> np.ndarray:
        if not self.sample.within or not columns.size:
            return columns
        return columns - np.column_stack([self.sample.unit_means(column) for column in columns.T])


def _inverse_root(gram: np.ndarray, scale: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(gram)
    kept = values > _ROUNDING * scale
    return vectors[:, kept] / np.sqrt(values[kept])


def _fit_logistic(design: np.ndarray, values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(
        C=1 / _RIDGE, fit_intercept=False, solver="newton-cholesky", tol=1e-7
    )
    return model.fit(design, values, mass).coef_[0]
