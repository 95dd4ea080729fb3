"""An adjustment of more coefficients than can be fitted, summed up by two ridge regressions."""

from collections.abc import Hashable

import numpy as np
from scipy import sparse

from lowcit.analysis.effects.levels import indicators
from lowcit.analysis.effects.question import SUBGROUP, Added, Adjustment, Question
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
"""Each row is predicted from the other folds, since a ridge regression partly fits noise."""
_NOISE_TO_SIGNAL = (0.01, 0.1, 1.0, 10.0)
"""The best penalty is the number of columns times this ratio, which held-out rows choose."""
_TOLERANCE = 1e-4
"""The relative error at which the iterations of a ridge regression stop."""


def within_limits(
    sample: Sample, question: Question, adjustment: Adjustment
) -> tuple[Sample, Adjustment, tuple[Hashable, ...]]:
    """The sample and an adjustment that can be fitted, with the columns that were shrunk for it.

    Those give way to what they predict of the treatment and of the outcome, as in the double
    machine learning of Chernozhukov and others (2018).
    """
    cases = sample.size - (0 if sample.levels is None else sample.levels.count)
    limit = min(_MAX_COEFFICIENTS, max(cases / _MIN_CASES_PER_COEFFICIENT, _ALWAYS_FITTED))
    if sample.width(adjustment.labels) <= limit:
        return sample, adjustment, ()

    kept = []
    shrunk = []
    room = _KEPT_SHARE * limit
    for label in adjustment.columns:
        width = sample.width([label])
        if label == SUBGROUP or (label not in adjustment.weak and width <= room):
            kept.append(label)
            room -= width
        else:
            shrunk.append(label)
    if not shrunk:
        return sample, adjustment, ()

    doses = sample.cells[question.treatment]
    if question.treatment in sample.states:
        assert question.contrast is not None
        before, after = question.contrast
        doses = (doses == after).astype(float) - (doses == before)
    targets = np.array([doses, sample.cells[question.outcome]])
    lines = list(adjustment.lines)
    predicted = _predict_out_of_fold(sample, [*kept, *lines], shrunk, targets)
    for role, values in zip(("treatment", "outcome"), predicted, strict=True):
        label = Added(f"what the shrunken columns predict of the {role}")
        sample = sample.with_column(label, values)
        lines.append(label)
    return sample, Adjustment(tuple(kept), tuple(lines)), tuple(shrunk)


def _predict_out_of_fold(
    sample: Sample, kept: list[Hashable], shrunk: list[Hashable], targets: np.ndarray
) -> np.ndarray:
    """[target, row]: what the shrunken columns predict of that which the kept ones leave."""
    from scipy.sparse.linalg import LinearOperator, lsqr  # Few effects need it.

    amounts = [main_term(sample, label)(sample) for label in shrunk if label not in sample.states]
    dense = np.vstack([np.empty((0, len(sample))), *amounts])
    coded = [
        indicators(sample.cells[label].astype(int)) for label in shrunk if label in sample.states
    ]
    states = sparse.vstack([sparse.csr_array((0, len(sample))), *coded], format="csr")
    target = Added("the target")
    base = AdaptiveRegression(
        sample.with_column(target, targets[0]), target, [main_term(sample, label) for label in kept]
    )

    def less_kept(values: np.ndarray) -> np.ndarray:
        values = sample.less_levels(values)
        whitened = base.design @ (sample.mass * values) @ base.whitener
        return values - base.whitener @ whitened @ base.design

    def predict(slopes: np.ndarray) -> np.ndarray:
        return less_kept(slopes[: len(dense)] @ dense + slopes[len(dense) :] @ states)

    def fit(values: np.ndarray, training: np.ndarray, ratio: float) -> np.ndarray:
        roots = np.sqrt(sample.mass * training)

        def transposed(residuals: np.ndarray) -> np.ndarray:
            weighted = sample.mass * less_kept(residuals * roots / sample.mass)
            return np.concatenate([dense @ weighted, states @ weighted])

        shape = len(sample), len(dense) + states.shape[0]
        design = LinearOperator(
            shape, lambda slopes: roots * predict(slopes), transposed, dtype=float
        )
        damping = np.sqrt(ratio * len(shrunk))
        return predict(lsqr(design, roots * values, damping, _TOLERANCE, _TOLERANCE)[0])

    residuals = [less_kept(values) for values in targets]
    folds = np.random.default_rng(0).permutation(len(sample)) % _FOLDS
    trial = folds < _FOLDS / 4

    def loss(ratio: float) -> float:
        errors = np.array([values - fit(values, ~trial, ratio) for values in residuals])
        return float(np.prod(errors**2 @ (sample.mass * trial)))

    # One penalty serves both, so that the noise which the outcome has from the treatment cancels.
    best_ratio = min(_NOISE_TO_SIGNAL, key=loss)
    predicted = np.empty_like(targets)
    for fold in range(_FOLDS):
        held = folds == fold
        predicted[:, held] = [fit(values, ~held, best_ratio)[held] for values in residuals]
    return predicted
