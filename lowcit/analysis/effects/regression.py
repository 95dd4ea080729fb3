"""A linear or logistic regression that takes on the terms that the rows call for."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
from scipy.special import chdtri, expit

from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import Term, joint_levels, refinements, trees

_ROUNDING = 1e-10
"""A direction with a smaller share of the sum of squares than this is taken for collinear."""
_RIDGE = 0.04
"""This is the precision of a normal prior of scale 5 on each log-odds ratio, which keeps the ratio
finite under separation."""
_MAX_LEVEL = 0.01
"""A term enters at this level, or at one over the number of candidates if that is less."""
_CASES_PER_COEFFICIENT = 5
"""A term enters only if the fit keeps this many cases for each coefficient, against overfitting."""
_PASSES = 3
"""The candidates are gone through up to this many times, since one term can reveal another."""
_MAX_LEVERAGE = 0.99
"""A leverage is capped at this, since a residual is divided by the root of one less it."""
_MAX_BLOCKS = 1_000
"""Among more units than this, none has much more leverage than its rows have singly."""
_MIN_ROWS_FOR_TREES = 500
"""With fewer rows than this, trees find nothing that splines and products have not."""


class AdaptiveRegression:
    """A regression of one column on some terms. It is logistic for states, unless within units."""

    def __init__(self, sample: Sample, target: Hashable, terms: Sequence[Term]) -> None:
        self.sample = sample
        self.target = target
        self.terms = list(terms)
        self.logistic = target in sample.states and not sample.within
        self.design = self._less_unit_means(self._design_of(sample))
        values = self._less_unit_means(sample.cells[target][:, None]).ravel()
        if self.logistic:
            self.coefficients = _fit_logistic(self.design, values, sample.mass)
            self.fitted = expit(self.design @ self.coefficients)
        else:
            moments = self.design.T @ (sample.mass * values)
            self.coefficients = self.whitener @ (self.whitener.T @ moments)
            self.fitted = self.design @ self.coefficients
        self.residuals = values - self.fitted

    def predict(self, rows: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Each row's mean, and its gradient in the coefficients."""
        design = self._design_of(rows)
        if not self.logistic:
            return design @ self.coefficients, design
        chances = expit(design @ self.coefficients)
        return chances, design * (chances * (1 - chances))[:, None]

    @property
    def link_slopes(self) -> np.ndarray | float:
        """How fast each row's mean moves with its linear predictor."""
        return self.fitted * (1 - self.fitted) if self.logistic else 1.0

    @cached_property
    def information(self) -> np.ndarray:
        """Each row's weight in the normal equations."""
        return self.sample.mass * self.link_slopes

    @cached_property
    def whitener(self) -> np.ndarray:
        """The matrix W for which W W' is the pseudo-inverse of the information matrix."""
        gram = self.design.T @ (self.information[:, None] * self.design)
        if self.logistic:
            gram += _RIDGE * np.eye(len(gram))
        return _inverse_root(gram, gram.diagonal().max())

    @property
    def degrees_of_freedom(self) -> float:
        """The cases less the coefficients, the levels of units among them."""
        rank = self.whitener.shape[1]
        if self.sample.within and self.sample.units is not None:
            return self.sample.size - rank - len(np.unique(self.sample.units))
        return self.sample.size - rank

    @cached_property
    def dispersion(self) -> float:
        """The variance of the residuals; 1 for a logistic fit."""
        if self.logistic:
            return 1.0
        return float(self.sample.mass @ self.residuals**2 / max(self.degrees_of_freedom, 1))

    @cached_property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding."""
        return self.residuals.var() <= _ROUNDING * self.sample.cells[self.target].var()

    def with_term(self, term: Term) -> "AdaptiveRegression":
        """The fit with one more term, whether or not it is needed."""
        return AdaptiveRegression(self.sample, self.target, [*self.terms, term])

    def extended(
        self, candidates: Sequence[Term], costly: Sequence[Term] = ()
    ) -> "AdaptiveRegression":
        """The fit with the candidates that a score test calls for, the strongest first.

        A `costly` one does harm if it is needless, and must pass the BIC and the AIC added up.
        """
        penalties = dict.fromkeys(candidates, 0.0)
        penalties |= dict.fromkeys(costly, np.log(self.sample.size) + 2)
        level = min(_MAX_LEVEL, 1 / max(len(penalties), 1))
        fit = self
        for _ in range(_PASSES):
            margins = {term: fit._margin(term, level, cost) for term, cost in penalties.items()}
            significant = [term for term, margin in margins.items() if margin > 0]
            if not significant:
                break
            for term in sorted(significant, key=margins.__getitem__, reverse=True):
                # A stronger term may have explained the same thing in the meantime.
                if fit._margin(term, level, penalties[term]) > 0:
                    fit = fit.with_term(term)
                    del penalties[term]
        return fit

    def refined(self, labels: list[Hashable], costly: Sequence[Term] = ()) -> "AdaptiveRegression":
        """The fit with whatever curves, products and joint levels of these columns it needs."""
        candidates = refinements(self.sample, labels, self.target)
        candidates += joint_levels(self.sample, labels)
        return self.extended(candidates, costly)

    def with_trees(self, labels: list[Hashable], treatment: Hashable) -> "AdaptiveRegression":
        """The fit with the predictions of trees in these columns, where a test calls for them.

        Trees hold the thresholds and joint effects that other terms lack. They are grown on all
        that the treatment leaves of the target, and then on what the fit still leaves.
        """
        sample = self.sample
        if not labels or self.is_exact or np.count_nonzero(sample.mass) < _MIN_ROWS_FOR_TREES:
            return self
        median_dose = np.sort(sample.cells[treatment])[len(sample) // 2]
        treated_alike = sample.with_column(treatment, np.full(len(sample), median_dose))
        explained_by_labels, _ = self.predict(treated_alike)
        fit = self.extended([trees(sample, labels, self.residuals + explained_by_labels)])
        return fit.extended([trees(sample, labels, fit.residuals)])

    def calls_for(self, candidates: Sequence[Term]) -> bool:
        """Whether some candidate is needed, beyond what chance gives among so many."""
        return any(
            self._margin(term, _MAX_LEVEL / len(candidates), penalty=0) > 0 for term in candidates
        )

    def unshrunk_residuals(self) -> np.ndarray:
        """The residuals, scaled up by what the fit took from each case or unit.

        These are the residuals of Bell and McCaffrey (2002).
        """
        sample = self.sample
        root_weights = np.sqrt(self.information)
        whitened = root_weights[:, None] * self.design @ self.whitener
        in_fit = root_weights > 0
        if sample.units is None or sample.units.max() >= _MAX_BLOCKS:
            # A row's leverage is shared among its cases.
            case_share = np.zeros(len(sample))
            np.divide(sample.squares, sample.mass**2, where=in_fit, out=case_share)
            leverage = (whitened**2).sum(axis=1) * np.minimum(case_share, 1)
            return self.residuals / np.sqrt(1 - np.minimum(leverage, _MAX_LEVERAGE))

        residuals = self.residuals.copy()
        unit_ends = np.bincount(sample.units).cumsum()
        for unit_rows in np.split(sample.units.argsort(), unit_ends[:-1]):
            rows = unit_rows[in_fit[unit_rows]]
            # The fit shrinks a unit's residuals only along these axes, each by its own leverage.
            axes, singular_values, _ = np.linalg.svd(whitened[rows], full_matrices=False)
            leverage = np.minimum(singular_values**2, _MAX_LEVERAGE)
            scale = root_weights[rows] / sample.mass[rows]
            shrunk = axes.T @ (residuals[rows] / scale)
            residuals[rows] += scale * (axes @ (shrunk / np.sqrt(1 - leverage) - shrunk))
        return residuals

    def _margin(self, term: Term, level: float, penalty: float) -> float:
        """By how much the score statistic of a further term passes its critical value.

        That value is the test's at this level, or `penalty` for each new coefficient if more.
        """
        columns = self._less_unit_means(term(self.sample))
        width = self.design.shape[1] + columns.shape[1]
        if not columns.size or width * _CASES_PER_COEFFICIENT > self.sample.size or self.is_exact:
            return 0.0
        weighted = self.information[:, None] * columns
        gram = columns.T @ weighted
        # Only the part of the term that the fit's own terms do not span is tested.
        spanned = self.whitener.T @ (self.design.T @ weighted)
        whitener = _inverse_root(gram - spanned.T @ spanned, gram.diagonal().max())
        rank = whitener.shape[1]
        if rank == 0:
            return 0.0
        scores = (self.sample.mass * self.residuals) @ columns - self._whitened_scores @ spanned
        statistic = ((scores @ whitener) ** 2).sum() / self.dispersion
        critical = max(chdtri(rank, level), penalty * rank)
        return float(statistic - critical)

    @cached_property
    def _whitened_scores(self) -> np.ndarray:
        """The scores of the terms in the fit. Only the ridge keeps them from 0."""
        return (self.sample.mass * self.residuals) @ self.design @ self.whitener

    def _design_of(self, rows: Sample) -> np.ndarray:
        """[row, coefficient]: the intercept, and then the terms."""
        return np.column_stack([np.ones(len(rows)), *(term(rows) for term in self.terms)])

    def _less_unit_means(self, columns: np.ndarray) -> np.ndarray:
        """The columns centred in each unit, which stands for a level for each; if within units."""
        if not self.sample.within or not columns.size:
            return columns
        return columns - np.column_stack([self.sample.unit_means(column) for column in columns.T])


def _inverse_root(gram: np.ndarray, scale: float) -> np.ndarray:
    """A root of the pseudo-inverse, with a column for each direction that is not rounding."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > _ROUNDING * scale
    return vectors[:, kept] / np.sqrt(values[kept])


def _fit_logistic(design: np.ndarray, values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(
        C=1 / _RIDGE, fit_intercept=False, solver="newton-cholesky", tol=1e-7
    )
    return model.fit(design, values, sample_weight=mass).coef_[0]
