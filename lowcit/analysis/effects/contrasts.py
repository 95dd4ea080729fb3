"""The effect given one adjustment set, on complete rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from lowcit.analysis.effects.regression import Regression
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import Term, curves, plain, product, refinements
from lowcit.support.warnings import listed

_POOR_OVERLAP = ((0.1, 0.1), (0.01, 0.02))
"""Overlap is poor if an arm's chance, over its share of all rows, falls below a first number in
more than the second number of the rows. For equal arms: below 5% in a tenth of the rows."""
_NEARLY_DETERMINED = 0.05
"""The share of a measured treatment's variance below which its contrast rests on the model."""
_MAX_COLUMNS = 2_000
_MAX_CELLS = 200
"""Up to so many combinations of states may each get a level of their own."""


class NotIdentifiedError(ValueError):
    """The rows hold no comparison from which the effect follows."""


@dataclass(frozen=True)
class Question:
    treatment: Hashable
    outcome: Hashable
    contrast: tuple[float, float] | None
    """Two codes or amounts; None for one unit more."""


@dataclass(frozen=True)
class Answer:
    estimate: float
    centre: float
    """The middle of the interval: the estimate of a model that assumes less."""
    variance: float
    degrees_of_freedom: float
    share: float = 1.0
    """Of the rows that could be in either arm, over which the mean is taken."""
    extrapolated: bool = False
    """Whether the adjustment leaves a measured treatment hardly any variation."""
    imputed: bool = False
    unrepresented: float = 0.0
    """The share of the rows whose like are hardly ever complete."""

    def interval(self, confidence: float) -> tuple[float, float]:
        reach = stdtrit(self.degrees_of_freedom, (1 + confidence) / 2) * self.variance**0.5
        low, high = self.centre - float(reach), self.centre + float(reach)
        return min(low, self.estimate), max(high, self.estimate)


def compare(
    sample: Sample, question: Question, adjustment: list[Hashable], straight: bool = False
) -> Answer:
    """Standardise a regression of the outcome over the rows.

    Its terms are those that predict the outcome or the treatment. Terms that are too weak to be
    chosen may still bias it, so the interval is that of a model that assumes less: the doubly
    robust one for two arms, and one that bends more for a measured treatment. With `straight`,
    no terms are chosen.
    """
    treatment, outcome = question.treatment, question.outcome
    sample = sample.merged([*adjustment, treatment, outcome])
    if (width := sum(sample.states.get(label, 1) for label in adjustment)) > _MAX_COLUMNS:
        raise ValueError(
            f"The adjustment for {listed(adjustment)} needs {width:,} coefficients, and the limit "
            f"is {_MAX_COLUMNS:,}. Merge the rare states of these columns."
        )
    arms = _arms(sample, question)
    compared = _compared(sample, question, arms)
    lines = [plain(compared, label) for label in adjustment]
    _check_variation(compared, question, adjustment, lines)

    # The chance of an arm is needed for every row, so it is found without the units' levels.
    pooled = compared if arms is None else replace(compared, within=False)
    assignment = Regression(pooled, treatment, lines)
    dose, bends = plain(compared, treatment), curves(compared, treatment)
    if straight:
        regression = Regression(compared, outcome, [dose, *lines])
    else:
        assignment = _refined(assignment, adjustment).with_trees(adjustment, treatment)
        modifiers = lines + [term for label in adjustment for term in curves(compared, label)[:1]]
        costly = [*bends, *(product(dose, modifier) for modifier in modifiers)]
        regression = Regression(compared, outcome, [dose, *assignment.terms])
        regression = _refined(regression, adjustment, costly).with_trees(adjustment, treatment)

    population, balancing = np.ones(len(sample)), np.zeros(len(sample))
    if arms is not None:
        population, balancing = _balance(sample, question, adjustment, arms, assignment)
    simple = _standardise(sample, question, regression, population, 0 * balancing)
    bent = _bent_further(regression, bends[:-1])
    cautious = _standardise(sample, question, bent, population, balancing)

    gap = cautious.value - simple.value
    noise = float(_squares(sample, cautious.influence - simple.influence).sum())
    # Limited translation (Efron and Morris 1971): nearly as precise as the simple model where
    # that holds, and never further from the cautious one than chance would put it.
    estimate = cautious.value - float(np.clip(gap, -(noise**0.5), noise**0.5))
    if arms is not None and noise > 0:
        # Weights are noisy, so a correction that chance could explain counts for as little as half.
        cautious = simple.toward(cautious, (noise + gap**2) / (2 * noise + gap**2))
    return Answer(
        estimate,
        cautious.value,
        *_variance(sample, cautious, bent, arms),
        share=sample.mean(population),
        extrapolated=arms is None and _nearly_determined(assignment),
    )


def _bent_further(fit: Regression, splines: list[Term]) -> Regression:
    """With the next finer spline, so that the curve's own error is small beside chance."""
    used = max((at for at, spline in enumerate(splines) if spline in fit.terms), default=-1)
    finer = splines[used + 1 : used + 2]
    # The coarsest has one bend. An S-shape needs the next, which enters here on less evidence.
    fit = fit.extended(splines[1:2]) if used < 0 else fit
    return Regression(fit.sample, fit.target, [*fit.terms, *finer]) if finer else fit


def _nearly_determined(fit: Regression) -> bool:
    return fit.dispersion < _NEARLY_DETERMINED * Regression(fit.sample, fit.target, []).dispersion


def _arms(sample: Sample, question: Question) -> np.ndarray | None:
    """[arm, row]; None for a measured treatment."""
    if question.treatment not in sample.states:
        return None
    arms = sample.cells[question.treatment] == np.array(question.contrast)[:, None]
    if (arms @ sample.mass == 0).any():
        raise NotIdentifiedError(
            "one of the two arms has no row with all the cells that are needed"
        )
    return arms


def _compared(sample: Sample, question: Question, arms: np.ndarray | None) -> Sample:
    """The rows as the outcome's model weighs them: only the two arms, coded 0 and 1."""
    if arms is None:
        return sample
    factors = arms.any(axis=0).astype(float)
    if sample.within:
        # Equal arms in each unit make it count by its rows, not by its balance (Imai and Kim 2019).
        shares = np.array([sample.unit_means(arm) for arm in arms])
        factors = (arms / np.where(shares.all(axis=0), shares, np.inf)).sum(axis=0)
        if not factors.any():
            raise NotIdentifiedError("no unit has rows in both arms")
    return sample.with_column(question.treatment, arms[1]).reweighted(factors)


def _check_variation(
    compared: Sample, question: Question, adjustment: list[Hashable], lines: list[Term]
) -> None:
    for label in (question.treatment, question.outcome):
        if np.ptp(compared.cells[label][compared.mass > 0]) == 0:
            raise NotIdentifiedError(f"{label!r} is the same in all the rows that can be compared")
    linear = Regression(replace(compared, states={}), question.treatment, lines)
    if linear.degrees_of_freedom < 3:
        raise NotIdentifiedError(
            f"{compared.size:.0f} usable rows are too few to adjust for "
            f"{listed(adjustment) or 'nothing'}"
        )
    if linear.exact:
        raise NotIdentifiedError(_determined(adjustment))


def _determined(adjustment: list[Hashable]) -> str:
    return f"there is no overlap, since the treatment is determined by {listed(adjustment)}"


def _refined(fit: Regression, labels: list[Hashable], costly: Sequence[Term] = ()) -> Regression:
    """With whatever else of these columns predicts the fit's target."""
    candidates = refinements(fit.sample, labels, fit.target)
    if len(labels) > 2 and (cells := fit.sample.patterns(labels)).max() < _MAX_CELLS:
        candidates.append(lambda _: np.eye(cells.max() + 1)[cells])
    return fit.extended(candidates, costly)


def _balance(
    sample: Sample,
    question: Question,
    adjustment: list[Hashable],
    arms: np.ndarray,
    assignment: Regression,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that could be in either arm, and their signed inverse-probability weights."""
    second = assignment.fitted
    used = arms & (assignment.sample.mass > 0)
    if adjustment and second[used[0]].max() < second[used[1]].min():
        raise NotIdentifiedError(_determined(adjustment))
    chances, shares = np.array([1 - second, second]), arms @ sample.mass / sample.mass.sum()
    if sample.within:
        shares = np.full(2, 0.5)
    elif not arms.any(axis=0).all():
        either = sample.with_column(question.treatment, arms[0] | arms[1])
        lines = [plain(sample, label) for label in adjustment]
        chances *= _refined(Regression(either, question.treatment, lines), adjustment).fitted
    ratios = chances / shares[:, None]
    rarer = ratios.min(axis=0)
    poor = any(sample.mean(rarer < ratio) > share for ratio, share in _POOR_OVERLAP)
    population = _trim(sample, chances) if poor else np.ones(len(sample), bool)
    if sample.within:
        population &= sample.unit_means(used[0]) > 0
    if not (used & population).any(axis=1).all():
        raise NotIdentifiedError(_determined(adjustment))
    if sample.within:
        return population, np.zeros(len(sample))
    # The bound of Gruber and others (2022) trades a little bias for much less variance.
    least = min(10 / (np.sqrt(sample.size) * np.log(sample.size)), 1)
    weights = arms * population / np.maximum(ratios, least)
    weights *= sample.mass @ population / (weights @ sample.mass)[:, None]
    return population, weights[1] - weights[0]


def _trim(sample: Sample, chances: np.ndarray) -> np.ndarray:
    """The rows over which the mean effect is estimated most precisely (Crump and others 2009)."""
    costs = (1 / np.maximum(chances, np.finfo(float).eps)).sum(axis=0)
    order = costs.argsort()
    variances = (sample.mass * costs)[order].cumsum() / sample.mass[order].cumsum() ** 2
    return costs <= costs[order[variances.argmin()]]


@dataclass(frozen=True)
class _Estimate:
    value: float
    influence: np.ndarray
    """What each case adds to the value, per unit of its weight."""
    factors: np.ndarray
    """The factor on the case's outcome in that."""

    def toward(self, other: "_Estimate", share: float) -> "_Estimate":
        return _Estimate(
            self.value + share * (other.value - self.value),
            self.influence + share * (other.influence - self.influence),
            self.factors + share * (other.factors - self.factors),
        )


def _standardise(
    sample: Sample,
    question: Question,
    fit: Regression,
    population: np.ndarray,
    balancing: np.ndarray,
) -> _Estimate:
    """The mean change that the fit predicts, plus the balanced mean of its residuals."""
    doses = sample.cells[question.treatment]
    pair = (0, 1) if question.treatment in sample.states else question.contrast
    (before, slope_before), (after, slope_after) = (
        fit.predict(sample.with_column(question.treatment, dose))
        for dose in ((doses, doses + 1) if pair is None else np.outer(pair, np.ones(len(doses))))
    )
    total = sample.mass @ population
    shares, balancing = population / total, balancing / total
    change = (sample.mass * shares) @ (after - before)
    estimate = float(change + (sample.mass * balancing) @ fit.residuals)

    relative = fit.sample.mass / sample.mass
    sensitivity = fit.fitted * (1 - fit.fitted) if fit.logistic else 1
    gradient = (sample.mass * shares) @ (slope_after - slope_before)
    gradient -= (sample.mass * balancing * sensitivity) @ fit.design
    factors = balancing + relative * (fit.design @ (fit.whitener @ (gradient @ fit.whitener)))
    influence = factors * fit.unshrunk_residuals() + shares * (after - before - change)
    return _Estimate(estimate, influence, factors)


def _squares(sample: Sample, influence: np.ndarray) -> np.ndarray:
    """The variance that each independent part of the sample adds."""
    if sample.units is None:
        return sample.squares * influence**2
    return np.bincount(sample.units, sample.mass * influence) ** 2


def _variance(
    sample: Sample, estimate: _Estimate, fit: Regression, arms: np.ndarray | None
) -> tuple[float, float]:
    """The sandwich variance, and Satterthwaite's degrees of freedom for it."""
    variance = float(_squares(sample, estimate.influence).sum())
    expected = sample.squares * estimate.factors**2
    if arms is not None and fit.target in sample.states:
        # One more event in each arm, as in Agresti and Caffo (2000): an arm with none is not sure.
        variance += float(((arms @ expected) ** 2).sum())
    if sample.units is None:
        cases = sample.mass**2 / sample.squares
    else:
        expected, cases = np.bincount(sample.units, expected), np.ones(1)
        if sample.within and np.count_nonzero(expected > 1e-12 * expected.max()) < 2:
            raise NotIdentifiedError("the treatment varies within only one unit")
    degrees = expected.sum() ** 2 / ((expected**2 / cases).sum() or 1)
    return variance, max(min(degrees - 1, fit.degrees_of_freedom), 1)
