"""`estimate_effect`: from a learned graph and its rows to a number."""

import itertools
import math
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from lowcit.analysis.adjustment import check_roles
from lowcit.analysis.confounders import Roles, find_roles
from lowcit.analysis.effects.contrasts import Answer, NotIdentifiedError
from lowcit.analysis.effects.effect import Effect
from lowcit.analysis.effects.missing import compare_with_gaps
from lowcit.analysis.effects.reading import Table
from lowcit.analysis.effects.sample import Sample
from lowcit.data import label_key
from lowcit.data.kinds import PARTLY_TEXT, RARE, UNREAD_DATES
from lowcit.learning.result import Result
from lowcit.support.arguments import check_alpha
from lowcit.support.warnings import listed, warn

_MAX_ENUMERATED = 4
"""Up to so many open columns, every combination of their orders is estimated."""
_MANY_STATES = 50
"""A column of more states is adjusted for as a unit is, which needs no coefficient for each."""
_MIN_VARYING_UNITS = 10
"""The treatment varies within units if it does so in this many, or in half of them."""
_MAX_UNREPRESENTED = 0.02
"""The share of the rows that the complete ones may fail to stand for, without a warning."""
_CONTRADICTION = 0.999
"""The confidence with which an experiment must exclude the estimate from all rows to replace it."""


def estimate_effect(
    result: Result,
    data: Any,
    treatment: Hashable,
    outcome: Hashable,
    *,
    contrast: Any = None,
    confidence: float = 0.95,
) -> Effect:
    """Estimate how much a treatment changes an outcome, with a confidence interval.

    The graph says what to adjust for, as in `find_adjustment_set`, and the rows give the effect,
    whether or not the graph has an arrow for it. The regression takes on the curves and products
    that the rows call for. It assumes that every common cause of the two is a column.

    Parameters
    ----------
    result : Result
        What `learn` returned. Its counts, weights, interventions and groups apply here too.
    data : DataFrame or 2-D array
        The learned table, or other rows of its columns. Cells may be missing at random.
    treatment : label
        A column of any kind.
    outcome : label
        A column of numbers, or one of two states. The effect on the latter is the difference in
        the probability of its later state.
    contrast : (a, b), optional
        The effect is the mean outcome if the treatment were b in every row, less that if it were
        a. The default is its two states in sorted order, or one unit more of a measurement.
    confidence : float
        The level of the interval.

    Returns
    -------
    Effect
        Where the unknown order of some columns against the treatment changes the answer, its
        interval spans the answers, `unsettled` names the columns and `estimate` is NaN.

    Raises
    ------
    ValueError
        With the reason, if the effect cannot be identified: the outcome comes first, say, or the
        adjustment determines the treatment.

    Warns
    -----
    LowcitWarning
        If the answer is unsettled, or the arms overlap poorly.

    Examples
    --------
    >>> import lowcit
    >>> z, u, v = np.random.default_rng(0).normal(size=(3, 2000))
    >>> table = np.column_stack([z, z + u, 0.5 * (z + u) + z**2 - z + v])
    >>> effect = estimate_effect(lowcit.learn(table, order=[0, 1, 2]), table, 1, 2)
    >>> effect.adjustment, round(effect.estimate, 1)
    ({0}, 0.5)
    """
    confidence = check_alpha(confidence, "confidence")
    _check_question(result, treatment, outcome)
    try:
        return _Study(result, data, treatment, outcome, contrast, confidence).effect()
    except NotIdentifiedError as reason:
        raise ValueError(
            f"The effect of {treatment!r} on {outcome!r} cannot be identified: {reason}."
        ) from None


def _check_question(result: Any, treatment: Any, outcome: Any) -> None:
    if not isinstance(result, Result):
        raise TypeError(
            f"result must be what lowcit.learn returns, not {type(result).__name__}. To use a "
            "graph of your own, give learn its order, or its arrows as required knowledge."
        )
    if result.schema.time is not None:
        raise ValueError(
            "estimate_effect does not take a result learned with time=, since its interval does "
            "not allow for rows that depend on those before them. Use a regression with "
            "Newey-West errors on the parents in result.dag and result.lagged."
        )
    for name, label in (("treatment", treatment), ("outcome", outcome)):
        if not isinstance(label, Hashable) or label not in result.kinds:
            raise ValueError(
                f"{name} must be one of the columns {listed(result.kinds)}, not {label!r}."
            )
    check_roles({treatment}, {outcome}, result.kinds.keys() - result.schema.variables.keys())


class _Study:
    """One question, answered under each order of the columns that the graph leaves open."""

    def __init__(
        self,
        result: Result,
        data: Any,
        treatment: Hashable,
        outcome: Hashable,
        contrast: Any,
        confidence: float,
    ) -> None:
        self.table, self.confidence = Table(result, data), confidence
        self.roles = roles = find_roles(result, treatment, outcome)
        needed = _sorted({treatment, outcome, *roles.adjustment, *roles.unsettled, *roles.doubtful})
        self.sample, self.question, self.contrast = self.table.ask(
            self.table.sample([*needed, *self._auxiliary(needed)]), treatment, outcome, contrast
        )
        # Setting the outcome, or a column on the way to it, cuts off some of the effect.
        self.usable = (self.sample.mass > 0) & ~self.table.set_in([outcome, *roles.mediators])
        self.notes: list[str] = []
        if self.table.column(outcome).unit != "number" and outcome not in self.sample.states:
            self.notes.append("The effect is in seconds.")
        if cut := _sorted({outcome, *roles.mediators} & self.table.design.is_set.keys()):
            self.notes.append(f"Rows in which an experimenter set {listed(cut)} were left out.")

    def effect(self) -> Effect:
        roles, treatment = self.roles, self.question.treatment
        if (experiment := self._experiment()) is not None and not self._all_rows_agree(experiment):
            self.notes.append(
                f"Only the rows in which an experimenter set {treatment!r} were used."
            )
            self.usable &= self.table.set_in([treatment])
            return self._describe(experiment, [experiment], set())
        if roles.reverse:
            raise NotIdentifiedError(
                "the result puts the outcome before the treatment, which leaves no room for an "
                "effect. If that is wrong, learn again with tiers"
            )
        answer = self._answer(self.usable, roles.adjustment)
        others = self._other_orders(answer, roles)
        low, high = answer.interval(self.confidence)
        unsettled = set(roles.unsettled)
        for moved, other in others.items():
            other_low, other_high = other.interval(self.confidence)
            if len(moved) == 1 and (other_low > high or other_high < low):
                unsettled |= moved
        if not unsettled and roles.doubtful:
            self.notes.append(
                f"The interval allows for {listed(_sorted(roles.doubtful))} to come before or "
                "after the treatment. Tiers would narrow it."
            )
        return self._describe(answer, [answer, *others.values()], unsettled)

    def _auxiliary(self, needed: list[Hashable]) -> list[Hashable]:
        """The graph's neighbours of the needed columns, which may explain their gaps."""
        table, dag = self.table, self.table.result.dag
        if all(table.column(label).codes.min() >= 0 for label in needed):
            return []
        near = {other for label in needed for other in (*dag.pred[label], *dag.succ[label])}
        return _sorted(near.intersection(table.frame.columns).difference(needed))

    def _experiment(self) -> Answer | None:
        """The answer from the rows in which the treatment was set, if they have one."""
        rows = self.usable & self.table.set_in([self.question.treatment])
        try:
            return self._answer(rows, self.roles.adjustment) if rows.any() else None
        except NotIdentifiedError:
            return None

    def _all_rows_agree(self, experiment: Answer) -> bool:
        if self.roles.unsettled or self.roles.reverse:
            return False
        low, high = experiment.interval(_CONTRADICTION)
        return low <= self._answer(self.usable, self.roles.adjustment).estimate <= high

    def _answer(self, rows: np.ndarray, adjustment: set[Hashable]) -> Answer:
        if not rows.any():
            raise NotIdentifiedError(
                "the outcome, or a column that leads to it, was set in every row"
            )
        sample, labels = self._with_units(self.sample.on(rows), _sorted(adjustment))
        ends = (self.question.treatment, self.question.outcome)
        auxiliary = [
            label
            for label in sample.cells
            if label not in (*adjustment, *ends) and sample.states.get(label, 0) <= _MANY_STATES
        ]
        return compare_with_gaps(sample, self.question, labels, auxiliary)

    def _with_units(self, sample: Sample, labels: list[Hashable]) -> tuple[Sample, list[Hashable]]:
        """The sample as it is compared, and the columns that its units' levels do not cover."""
        if sample.units is not None:
            return replace(sample, within=self._varies_within(sample)), labels
        largest = max(labels, key=lambda label: sample.states.get(label, 0), default=None)
        if sample.states.get(largest, 0) <= _MANY_STATES:
            return sample, labels
        sample = replace(sample, units=sample.cells[largest], within=True)
        sample = sample.on(sample.present([largest]))
        if not self._varies_within(sample):
            raise NotIdentifiedError(
                f"the treatment hardly varies within the states of {largest!r}. If that column "
                "names units, learn again with groups="
            )
        return sample, [label for label in labels if label != largest]

    def _varies_within(self, sample: Sample) -> bool:
        treatment = self.question.treatment
        units = sample.on(sample.present([treatment])).merged([treatment]).units
        assert units is not None
        values = np.bincount(units)
        return bool((values > 1).sum() >= min(_MIN_VARYING_UNITS, len(values) / 2))

    def _other_orders(self, answer: Answer, roles: Roles) -> dict[frozenset[Hashable], Answer]:
        """The answers with some open columns moved to the other side of the treatment."""
        found: dict[frozenset[Hashable], Answer] = {}

        def move(labels: Iterable[Hashable]) -> None:
            if (moved := frozenset(labels)) and moved not in found:
                try:
                    found[moved] = self._answer(self.usable, roles.adjustment ^ moved)
                except NotIdentifiedError:
                    if moved <= roles.unsettled:  # in that order, the rows allow any effect
                        found[moved] = Answer(answer.estimate, answer.centre, math.inf, 1)

        movable = _sorted((roles.unsettled | roles.doubtful) - {self.question.outcome})
        for size in range(1, len(movable) + 1 if len(movable) <= _MAX_ENUMERATED else 2):
            for labels in itertools.combinations(movable, size):
                move(labels)
        # The extremes come from moving together all that raise the answer, or all that lower it.
        alone = {label: found.get(frozenset([label]), answer).estimate for label in movable}
        move(label for label in movable if alone[label] > answer.estimate)
        move(label for label in movable if alone[label] < answer.estimate)
        move(movable)
        move(roles.unsettled - {self.question.outcome})
        if self.question.outcome in roles.unsettled:
            found[frozenset([self.question.outcome])] = Answer(0.0, 0.0, 0.0, 1)
        return found

    def _describe(self, answer: Answer, answers: list[Answer], unsettled: set[Hashable]) -> Effect:
        treatment, outcome = self.question.treatment, self.question.outcome
        sample = self.sample.on(self.usable)
        doubts = self._doubts(sample, answer)
        if unsettled:
            doubts.insert(
                0,
                f"The effect of {treatment!r} depends on whether it comes before or after "
                f"{listed(_sorted(unsettled))}, which the rows do not settle, so the interval "
                "spans the answers. Learn again with tiers that say which comes first.",
            )
        for doubt in doubts:
            warn(doubt)
        notes, assumptions = self._methods(sample, answer)
        ends = np.array([each.interval(self.confidence) for each in answers])
        if outcome in sample.states:
            ends = ends.clip(-1, 1)
        return Effect(
            treatment,
            outcome,
            self.contrast,
            math.nan if unsettled else answer.estimate,
            (float(ends.min()), float(ends.max())),
            self.confidence,
            None if unsettled else self.roles.adjustment,
            _sorted(unsettled),
            self.table.states(outcome)[1] if outcome in sample.states else None,
            answer.share,
            (*doubts, *self.notes, *notes),
            tuple(assumptions),
        )

    def _doubts(self, sample: Sample, answer: Answer) -> list[str]:
        """Where the rows hold few comparisons for what was asked."""
        treatment, contrast, found = self.question.treatment, self.question.contrast, []
        evidence = self.table.result.evidence
        causes = (PARTLY_TEXT, UNREAD_DATES, RARE)
        if unread := [evidence.labels[n] for n, why in evidence.set_aside.items() if why in causes]:
            found.append(
                f"The result could not read {listed(_sorted(unread))}, so the effect is not "
                "adjusted for that. If it may be a confounder, convert it and learn again."
            )
        if answer.share < 1:
            found.append(
                f"The arms of {treatment!r} overlap poorly, so the effect is the mean over the "
                f"{math.floor(100 * answer.share)}% of the rows that could be in either."
            )
        if answer.unrepresented > _MAX_UNREPRESENTED:
            found.append(
                f"Rows like {answer.unrepresented:.0%} of these hardly ever have all the cells "
                "that are needed, so the effect is that in the other rows."
            )
        if answer.extrapolated:
            found.append(
                f"The adjustment nearly determines {treatment!r}, so overlap is poor, and the "
                "effect rests on small differences between like rows."
            )
        if treatment not in sample.states:
            least, most = np.nanmin(sample.cells[treatment]), np.nanmax(sample.cells[treatment])
            if (
                most - least < 1
                if contrast is None
                else min(contrast) < least or max(contrast) > most
            ):
                found.append(
                    f"The contrast reaches beyond the values of {treatment!r}, which run from "
                    f"{least:g} to {most:g}, so the effect is extrapolated. Pass a contrast that "
                    "overlaps them."
                )
        return found

    def _methods(self, sample: Sample, answer: Answer) -> tuple[list[str], list[str]]:
        """What was done about units and gaps, and all that is assumed."""
        notes, groups = [], self.table.result.schema.groups
        within = groups is not None and self._varies_within(sample)
        causes = "every common cause of the two is a column" + ", or is fixed in each unit" * within
        if self.table.set_in([self.question.treatment])[self.usable].all():
            causes = (
                "the experimenter chose the treatment by chance, or by the columns adjusted for"
            )
        assumptions = [
            causes,
            "the order that was given or surely learned is right",
            f"the {'rows' if groups is None else 'units'} are independent",
        ]
        if groups is not None:
            notes.append(
                f"Rows were compared {'within' if within else 'between'} the units of {groups!r}, "
                "and the interval allows for their clustering."
            )
        if self.table.design.weighted:
            notes.append(f"The mean is weighted by {self.table.design.weights_label!r}.")
        needed = [self.question.treatment, self.question.outcome, *self.roles.adjustment]
        if gaps := sample.mean(~sample.present(needed)):
            remedy = (
                "they were imputed" if answer.imputed else "the complete rows stand in for them"
            )
            notes.append(f"Cells are missing in {gaps:.1%} of the rows; {remedy}.")
            assumptions.append("cells are missing at random, given those that were seen")
        return notes, assumptions


def _sorted(labels: Iterable[Hashable]) -> list[Hashable]:
    return sorted(labels, key=label_key)
