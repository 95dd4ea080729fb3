"""An adjustment of more coefficients than can be fitted, summed up by two ridge regressions."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from lowcit.analysis.effects.levels import indicators
from lowcit.analysis.effects.question import SUBGROUP, Added, AdjustedEffect, Adjustment, Question
from lowcit.analysis.effects.regression import AdaptiveRegression
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import main_term

_MAX_COEFFICIENTS = 2_000
"""So many coefficients may be fitted in full, since a fit's time grows with their cube."""
_MIN_CASES_PER_COEFFICIENT = 1.5
"""With fewer cases than this for each, least squares has over three times the variance."""
_ALWAYS_FITTED = 10
"""Up to this many coefficients are never shrunk. Rows that are too few for them are refused."""
_KEPT_SHARE = 0.25
"""Once some columns are shrunk, the likeliest confounders keep this share of the coefficients."""
_FOLDS = 10
"""Where the rows are few, each is predicted from the other folds, or the fit would take it all."""
_NOISE_TO_SIGNAL = (0.01, 0.1, 1.0, 10.0)
"""The best penalty is the number of columns times this ratio, which held-out rows choose."""
_TOLERANCE = 1e-5
"""The relative error at which the iterations of a ridge regression stop."""


@dataclass(frozen=True)
class Narrowed:
    """A sample with an adjustment that can be fitted, and what was done to make it so."""

    sample: Sample
    adjustment: Adjustment
    shrunk: tuple[Hashable, ...] = ()
    """The columns that were shrunk so much that some of their confounding may remain."""
    spent_share: float = 0.0
    """The share of the cases that went into coefficients which the adjustment no longer shows."""

    def account_for(self, answer: AdjustedEffect) -> AdjustedEffect:
        covariance = answer.covariance / (1 - self.spent_share)
        return replace(answer, covariance=covariance, shrunk=self.shrunk)


def narrow(sample: Sample, question: Question, adjustment: Adjustment) -> Narrowed:
    """Let columns that are too many give way to what they predict of the treatment and outcome.

    With enough rows they are hardly shrunk, and the effect is that of least squares on them all.
    With fewer, this is the double machine learning of Chernozhukov and others (2018).
    """
    cases = sample.size - (0 if sample.levels is None else sample.levels.count)
    affordable = max(cases / _MIN_CASES_PER_COEFFICIENT, _ALWAYS_FITTED)
    limit = min(_MAX_COEFFICIENTS, affordable)
    width = sample.width(adjustment.labels)
    if width <= limit:
        return Narrowed(sample, adjustment)
    kept, shrunk = _split(sample, adjustment, room=_KEPT_SHARE * limit)
    if not shrunk:
        return Narrowed(sample, adjustment)

    doses = sample.cells[question.treatment]
    if question.treatment in sample.states:
        assert question.contrast is not None
        before, after = question.contrast
        doses = (doses == after).astype(float) - (doses == before)
    ridge = _Ridge(sample, question.outcome, [*kept, *adjustment.lines], shrunk)
    targets = [ridge.less_kept(values) for values in (doses, sample.cells[question.outcome])]
    if width <= affordable:
        all_rows = np.ones(len(sample), bool)
        predicted = [ridge.predict(each, all_rows, min(_NOISE_TO_SIGNAL)) for each in targets]
    else:
        predicted = list(ridge.predict_out_of_fold(targets))

    added = [Added(f"what the shrunken columns say of the {role}") for role in ("dose", "outcome")]
    for label, values in zip(added, predicted, strict=True):
        sample = sample.with_column(label, values)
    adjustment = Adjustment(tuple(kept), (*adjustment.lines, *added))
    if width <= affordable:
        return Narrowed(sample, adjustment, spent_share=sample.width(shrunk) / cases)
    return Narrowed(sample, adjustment, shrunk=tuple(shrunk))


def _split(
    sample: Sample, adjustment: Adjustment, room: float
) -> tuple[list[Hashable], list[Hashable]]:
    """The columns with arrows that fit into so many coefficients, and the others."""
    kept = []
    shrunk = []
    for label in adjustment.columns:
        width = sample.width([label])
        if label == SUBGROUP or (label not in adjustment.weak and width <= room):
            kept.append(label)
            room -= width
        else:
            shrunk.append(label)
    return kept, shrunk


class _Ridge:
    """Regresses on what some kept columns leave of many others, and forms no Gram matrix."""

    def __init__(
        self, sample: Sample, outcome: Hashable, kept: list[Hashable], shrunk: list[Hashable]
    ) -> None:
        self._sample = sample
        self._columns = len(shrunk)
        amounts = [label for label in shrunk if label not in sample.states]
        lines = [main_term(sample, label)(sample) for label in amounts]
        self._lines = np.vstack([np.empty((0, len(sample))), *lines])
        coded = [sample.cells[label].astype(int) for label in shrunk if label in sample.states]
        no_states = sparse.csr_array((0, len(sample)))
        self._states = sparse.vstack([no_states, *map(indicators, coded)], format="csr")
        kept_lines = [main_term(sample, label) for label in kept]
        self._kept = AdaptiveRegression(replace(sample, states={}), outcome, kept_lines)

    def less_kept(self, values: np.ndarray) -> np.ndarray:
        """What the levels and the kept columns leave of a value for each row."""
        kept = self._kept
        values = self._sample.less_levels(values)
        whitened = kept.design @ (self._sample.mass * values) @ kept.whitener
        return values - kept.whitener @ whitened @ kept.design

    def predict(self, values: np.ndarray, training: np.ndarray, ratio: float) -> np.ndarray:
        """For every row, from the training rows, under the penalty of this ratio of noise."""
        from scipy.sparse.linalg import LinearOperator, lsqr  # Few effects need it.

        mass = self._sample.mass
        roots = np.sqrt(mass * training)
        factors = np.divide(roots, mass, out=np.zeros(len(mass)), where=mass > 0)

        def transposed(residuals: np.ndarray) -> np.ndarray:
            weighted = mass * self.less_kept(residuals * factors)
            return np.concatenate([self._lines @ weighted, self._states @ weighted])

        shape = len(mass), len(self._lines) + self._states.shape[0]
        design = LinearOperator(
            shape, lambda slopes: roots * self._apply(slopes), transposed, dtype=float
        )
        slopes, *_ = lsqr(
            design, roots * values, np.sqrt(ratio * self._columns), _TOLERANCE, _TOLERANCE
        )
        return self._apply(slopes)

    def predict_out_of_fold(self, targets: list[np.ndarray]) -> np.ndarray:
        """[target, row]: from the other folds, under the penalty that suits held-out rows best."""
        mass = self._sample.mass
        folds = np.random.default_rng(0).permutation(len(mass)) % _FOLDS
        trial = folds < _FOLDS / 4

        def loss(ratio: float) -> float:
            errors = np.array([each - self.predict(each, ~trial, ratio) for each in targets])
            return float(np.prod(errors**2 @ (mass * trial)))

        # One penalty serves both, so the noise that the outcome has from the treatment cancels.
        best_ratio = min(_NOISE_TO_SIGNAL, key=loss)
        predicted = np.empty((len(targets), len(mass)))
        for fold in range(_FOLDS):
            held = folds == fold
            predicted[:, held] = [self.predict(each, ~held, best_ratio)[held] for each in targets]
        return predicted

    def _apply(self, slopes: np.ndarray) -> np.ndarray:
        of_lines, of_states = np.split(slopes, [len(self._lines)])
        return self.less_kept(of_lines @ self._lines + of_states @ self._states)
