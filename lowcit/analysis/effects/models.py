"""The regressions of the treatment and of the outcome, each with the terms that it needs."""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from lowcit.analysis.effects.candidates import LEVEL, BinnedColumn, Candidates
from lowcit.analysis.effects.question import Added
from lowcit.analysis.effects.regression import AdaptiveRegression, Offer
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import Term, fixed_term

_PASSES = 3
"""The candidates are gone through up to this many times, since one term can reveal another."""
_EVENTS_PER_COEFFICIENT = 10
"""With fewer cases of its rarer state than this for each coefficient, a logistic regression gives
chances that are too extreme (Peduzzi and others 1996)."""
_FEWEST_EVENTS_PER_COEFFICIENT = 3
"""With fewer than this it nearly separates the states, and its residuals hide the noise."""
_LINE_LEVEL = 0.05
"""Where a treatment's regression cannot afford all the lines, each enters at this level."""
_INDEX = Added("the index")
"""What a fit makes of all the columns but the treatment, on the scale of its linear predictor."""


def refine(
    fit: AdaptiveRegression, offers: Callable[[AdaptiveRegression], list[Offer]]
) -> AdaptiveRegression:
    """The fit with all that it needs of what is offered, anew, to each better fit."""
    for _ in range(_PASSES):
        extended = fit.extended(offers(fit))
        if extended is fit:
            break
        fit = extended
    return fit


def fit_assignment(
    sample: Sample, treatment: Hashable, lines: list[Term], candidates: Candidates | None
) -> AdaptiveRegression:
    """The treatment given the adjustment. Without candidates, it only gets lines."""
    fit = AdaptiveRegression(sample, treatment, [])
    width = sum(sample.width(line.labels) for line in lines)
    if fit.logistic and _rarer_cases(sample, treatment) < _EVENTS_PER_COEFFICIENT * width:
        # Overfitted chances would feign poor overlap. The outcome's fit still has every line.
        fit = refine(fit, lambda _: [Offer(line, _LINE_LEVEL) for line in lines])
    else:
        fit = fit.with_terms(lines)
    if candidates is None:
        return fit
    fit = refine(fit, candidates.refinements)
    return _with_trees(fit, candidates, fit.fitted, [sample.mass])


def fit_lines(sample: Sample, outcome: Hashable, terms: list[Term]) -> AdaptiveRegression:
    """The outcome on these terms; by least squares, if it is yes/no but has too few events."""
    if outcome in sample.states:
        width = sum(len(term(sample)) for term in terms[1:])
        if _rarer_cases(sample, outcome) < _FEWEST_EVENTS_PER_COEFFICIENT * width:
            states = {label: count for label, count in sample.states.items() if label != outcome}
            sample = replace(sample, states=states)
    return AdaptiveRegression(sample, outcome, terms)


def refine_outcome(
    fit: AdaptiveRegression, dose: BinnedColumn, candidates: Candidates
) -> AdaptiveRegression:
    """The outcome's fit with the curves, products and trees that it needs, in either arm."""
    sample = fit.sample
    # A needless term in the treatment does harm, so it must pass the BIC and the AIC added up.
    penalty = np.log(sample.size) + 2

    def offers(fit: AdaptiveRegression) -> list[Offer]:
        of_dose = [*dose.curves, *candidates.modifiers(fit, dose.line)]
        found = [*candidates.refinements(fit), *(Offer(term, LEVEL, penalty) for term in of_dose)]
        if len(candidates.columns) > 1:
            found += _index_offers(fit, dose, penalty)
        return found

    fit = refine(fit, offers)
    explained = fit.predict(dose.label, _typical_dose(sample, dose.label)).means
    if dose.label not in sample.states:
        return _with_trees(fit, candidates, explained, [sample.mass])
    in_treated = sample.cells[dose.label]
    arm_masses = [sample.mass * (1 - in_treated), sample.mass * in_treated]
    return _with_trees(fit, candidates, explained, arm_masses, dose.line)


def with_finer_spline(fit: AdaptiveRegression, splines: list[Term]) -> AdaptiveRegression:
    """The fit with the next finer spline, so that the curve's own error is small beside chance."""
    used = [rank for rank, spline in enumerate(splines) if spline in fit.terms]
    if used:
        next_rank = max(used) + 1
    else:
        next_rank = 0
        # The coarsest has one bend. An S-shape needs the next, which enters here on less evidence.
        fit = fit.extended(Offer(spline, LEVEL) for spline in splines[1:2])
    return fit.with_terms(splines[next_rank : next_rank + 1])


def _index_offers(fit: AdaptiveRegression, dose: BinnedColumn, penalty: float) -> list[Offer]:
    """Curves in the fit's own index, and their products with the treatment.

    Where many columns act through one curve, or an effect grows with the outcome that is expected
    anyway, each single product is too weak to be found. Their sum has few coefficients, as in
    Tukey's (1949) test of additivity.
    """
    sample = fit.sample
    at_typical_dose = fit.predict(dose.label, _typical_dose(sample, dose.label))
    changed = at_typical_dose.changed
    index = fit.coefficients @ fit.design + fit.coefficients[changed] @ at_typical_dose.shifts
    indexed = sample.with_column(_INDEX, index)
    column = BinnedColumn(indexed, _INDEX)
    line = fixed_term(column.line(indexed))
    offers = [Offer(dose.line * line, LEVEL, penalty)]
    for spline in column.splines[:2]:
        curve = fixed_term(spline(indexed))
        offers.append(Offer(curve, LEVEL, penalty))
        offers.append(Offer(curve + dose.line * (line + curve), LEVEL, penalty))
    return offers


def _with_trees(
    fit: AdaptiveRegression,
    candidates: Candidates,
    explained: np.ndarray,
    arm_masses: list[np.ndarray],
    in_treated: Term | None = None,
) -> AdaptiveRegression:
    """The fit with the predictions of trees, where a test calls for them.

    They are grown first on all that the columns have `explained` and may yet explain, and then on
    what the fit still leaves, in each arm apart.
    """
    if fit.is_exact:
        return fit
    sample = fit.sample
    overall = candidates.trees(sample.less_levels(fit.residuals + explained), sample.mass)
    if overall is not None:
        fit = fit.extended([Offer(overall, LEVEL)])
    offers = []
    for arm, mass in enumerate(arm_masses):
        trees = candidates.trees(fit.residuals, mass)
        if trees is None:
            continue
        if in_treated is not None:
            trees *= in_treated if arm else _complement(in_treated)
        offers.append(Offer(trees, LEVEL))
    return fit.extended(offers)


def _complement(indicator: Term) -> Term:
    return Term(lambda rows: 1 - indicator(rows), indicator.labels)


def _typical_dose(sample: Sample, treatment: Hashable) -> np.ndarray:
    """The median treatment, for every row."""
    doses = sample.cells[treatment]
    return np.full(len(sample), np.quantile(doses, 0.5, method="lower"))


def _rarer_cases(sample: Sample, label: Hashable) -> float:
    """The effective number of cases in the rarer state of a yes/no column."""
    share = sample.mean(sample.cells[label])
    return min(share, 1 - share) * sample.size
