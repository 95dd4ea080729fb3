"""The effect where cells are missing at random."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from lowcit.analysis.effects.contrasts import Answer, NotIdentifiedError, Question, compare
from lowcit.analysis.effects.regression import Regression
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import plain, refinements
from lowcit.support.warnings import listed

_ENOUGH_SHARE, _ENOUGH_CASES = 0.5, 10_000
"""With so many complete rows, imputing would narrow the interval too little to risk its model."""
_MAX_IMPUTED_CASES = 200_000
_IMPUTATIONS, _BURN_IN, _SWEEPS = 20, 6, 2
_DONORS = 5
_LEAST_CHANCE = 0.05
"""No complete row stands for more than 20 times as many rows as the average one."""
_SEEN = object()


def compare_with_gaps(
    sample: Sample, question: Question, adjustment: list[Hashable], auxiliary: list[Hashable]
) -> Answer:
    """Weigh the complete rows, or if they are few, impute the adjustment's cells.

    Weights need no model of the missing values, so they hold under any curve. Imputed values follow
    straight lines, and serve only if no curve shows. `auxiliary` columns help to explain the gaps.
    """
    ends = [question.treatment, question.outcome]
    needed = [*adjustment, *ends]
    complete = sample.present(needed)
    if complete.all():
        return compare(sample, question, adjustment)
    known = sample.present(ends)
    few = sample.mass @ complete < min(_ENOUGH_SHARE * sample.mass @ known, _ENOUGH_CASES)
    if empty := [label for label in needed if not sample.present([label]).any()]:
        raise NotIdentifiedError(f"every cell of {listed(empty)} is missing")
    if few and sample.units is None and sample.size <= _MAX_IMPUTED_CASES:
        imputed = _imputations(sample, needed, auxiliary, adjustment)
        tables = [_complete_rows(filled, needed, auxiliary)[0] for filled in imputed]
        if not any(
            _curved(rows, question, adjustment) for rows in (sample.on(complete), tables[0])
        ):
            return _pooled([compare(rows, question, adjustment, straight=True) for rows in tables])
    rows, unrepresented = _complete_rows(sample, needed, auxiliary)
    return replace(compare(rows, question, adjustment), unrepresented=unrepresented)


def _curved(sample: Sample, question: Question, adjustment: list[Hashable]) -> bool:
    """Whether the treatment or the outcome plainly needs more than a line in each of its causes."""
    causes = list(adjustment)
    for target in (question.treatment, question.outcome):
        if len(np.unique(sample.cells[target])) > 1 and sample.states.get(target, 2) == 2:
            fit = Regression(sample, target, [plain(sample, label) for label in causes])
            if fit.calls_for(refinements(sample, causes, target)):
                return True
        causes.append(target)
    return False


def _complete_rows(
    sample: Sample, needed: list[Hashable], auxiliary: list[Hashable]
) -> tuple[Sample, float]:
    """Each weighted by one over its chance of being complete, and the share with hardly any chance.

    That chance is a product over the columns, from the fullest to the emptiest, each explained by
    those before it.
    """
    shares = {label: sample.mean(sample.present([label])) for label in needed}
    earlier = [label for label in auxiliary if sample.present([label]).all()]
    chances, unrepresented = np.ones(len(sample)), 0.0
    for label in sorted(needed, key=lambda label: -shares[label]):
        if not (seen := sample.present([label])).any():
            raise NotIdentifiedError(f"no row has all the cells of {listed(needed)}")
        if not seen.all():
            rows = replace(sample.with_column(_SEEN, seen, 2), within=False)
            lines = [plain(rows, other) for other in earlier]
            fit = Regression(rows, _SEEN, []).extended(lines)
            fitted = fit.extended(refinements(rows, earlier, _SEEN)).fitted
            hopeless = fitted < _LEAST_CHANCE * sample.mean(seen)
            unrepresented = max(unrepresented, sample.mean(hopeless))
            sample, chances = sample.on(seen), (chances * fitted)[seen]
        earlier.append(label)
    least = _LEAST_CHANCE * sample.mean(chances)
    return sample.reweighted(1 / np.maximum(chances, least)), unrepresented


def _imputations(
    sample: Sample, needed: list[Hashable], auxiliary: list[Hashable], adjustment: list[Hashable]
) -> list[Sample]:
    """Chained equations with predictive mean matching, under the Bayesian bootstrap."""
    rng, labels = np.random.default_rng(0), [*needed, *auxiliary]
    cases = np.maximum(np.rint(sample.mass**2 / sample.squares), 1).astype(int)
    sample = replace(sample, mass=sample.mass / cases, squares=sample.squares / cases)
    order = np.lexsort((sample.mass, sample.patterns(labels)))
    sample = sample.on(np.repeat(order, cases[order]))

    seen = {label: sample.present([label]) for label in labels}
    seen = {label: rows for label, rows in seen.items() if rows.any()}
    # For each cell, the row whose value it holds.
    sources = {
        label: np.where(rows, np.arange(len(rows)), rng.choice(rows.nonzero()[0], len(rows)))
        for label, rows in seen.items()
    }
    columns = {label: plain(sample.on(rows), label)(sample) for label, rows in seen.items()}
    found = []
    for sweep in range(_BURN_IN + _SWEEPS * _IMPUTATIONS):
        for label in (
            label for label, rows in seen.items() if not rows.all() and columns[label].size
        ):
            others = (columns[other][sources[other]] for other in seen if other != label)
            design = np.column_stack([np.ones(len(sample)), *others])
            donors, gaps = seen[label].nonzero()[0], ~seen[label]
            root = np.sqrt(sample.mass[donors] * [[1], [1]])
            root[1] *= np.sqrt(rng.exponential(size=len(donors)))
            best, drawn = (
                np.linalg.lstsq(r[:, None] * design[donors], r[:, None] * columns[label][donors])[0]
                for r in root
            )
            # The jitter chooses at random among donors that are predicted alike.
            predicted = design[donors] @ best + 1e-6 * rng.normal(size=(len(donors), 1))
            wanted = design[gaps] @ drawn + 1e-6 * rng.normal(size=(gaps.sum(), 1))
            nearest = KDTree(predicted).query(wanted, range(1, min(_DONORS, len(donors)) + 1))[1]
            sources[label][gaps] = donors[rng.permuted(nearest, axis=1)[:, 0]]
        if sweep >= _BURN_IN and sweep % _SWEEPS == 0:
            filled = {label: sample.cells[label][sources[label]] for label in adjustment}
            found.append(replace(sample, cells=sample.cells | filled))
    return found


def _pooled(answers: list[Answer]) -> Answer:
    """Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."""
    count, centres = len(answers), np.array([answer.centre for answer in answers])
    between = (1 + 1 / count) * float(centres.var(ddof=1))
    variance = between + float(np.mean([answer.variance for answer in answers]))
    lost = between / (variance or 1)
    observed = (1 - lost) * float(np.mean([answer.degrees_of_freedom for answer in answers]))
    return Answer(
        float(np.mean([answer.estimate for answer in answers])),
        float(centres.mean()),
        variance,
        1 / (lost**2 / (count - 1) + 1 / max(observed, 1)),
        float(np.median([answer.share for answer in answers])),
        answers[0].extrapolated,
        imputed=True,
    )
