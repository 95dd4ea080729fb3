"""`estimate_effect`: from a learned graph and its rows to a number."""

import itertools
import math
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from lowcit.analysis.adjustment import check_roles
from lowcit.analysis.confounders import find_roles
from lowcit.analysis.effects.doubts import list_doubts
from lowcit.analysis.effects.effect import Effect
from lowcit.analysis.effects.missing import estimate_with_gaps
from lowcit.analysis.effects.question import AdjustedEffect, NotIdentifiedError
from lowcit.analysis.effects.reading import EffectRows
from lowcit.analysis.effects.sample import Sample
from lowcit.data import label_key
from lowcit.learning.result import Result
from lowcit.support.arguments import check_alpha
from lowcit.support.warnings import listed, warn

_MAX_ENUMERATED = 4
"""Every combination of orders is estimated for up to this many open columns. Each doubles them."""
_MANY_STATES = 50
"""A column of more states is adjusted for as a unit is, which needs no coefficient for each."""
_MIN_VARYING_UNITS = 10
"""The treatment varies within units if it does so in this many, or in half of them."""
_CONTRADICTION = 0.999
"""An experiment replaces the estimate from all rows if it excludes that with this confidence."""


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
        self.table = EffectRows(result, data)
        self.confidence = confidence
        self.roles = find_roles(result, treatment, outcome)
        open_columns = self.roles.unsettled | self.roles.doubtful
        needed = _sorted({treatment, outcome} | self.roles.adjustment | open_columns)
        sample = self.table.sample([*needed, *self._auxiliary(needed)])
        self.sample, self.question, self.contrast = self.table.ask(
            sample, treatment, outcome, contrast
        )
        # Setting the outcome, or a column on the way to it, cuts off some of the effect.
        is_cut_off = self.table.set_in([outcome, *self.roles.mediators])
        self.usable = (self.sample.mass > 0) & ~is_cut_off
        self.treatment_was_set = self.table.set_in([treatment])

    def effect(self) -> Effect:
        """The answer of an experiment if the other rows cannot confirm it, or else of all rows."""
        experiment = self._answer_of_experiment()
        if experiment is not None and not self._all_rows_agree(experiment):
            note = (
                f"Only the rows in which an experimenter set {self.question.treatment!r} were used."
            )
            rows = self.usable & self.treatment_was_set
            return self._describe(rows, experiment, alternatives=[], unsettled=[], notes=[note])
        if self.roles.reverse:
            raise NotIdentifiedError(
                "the result puts the outcome before the treatment, which leaves no room for an "
                "effect. If that is wrong, learn again with tiers"
            )
        answer = self._answer(self.usable, self.roles.adjustment)
        alternatives = self._answers_in_other_orders(answer)
        unsettled = _sorted(self.roles.unsettled | self._decisive_columns(answer, alternatives))
        notes = []
        if not unsettled and self.roles.doubtful:
            notes.append(
                f"The interval allows for {listed(_sorted(self.roles.doubtful))} to come before or "
                "after the treatment. Tiers would narrow it."
            )
        return self._describe(self.usable, answer, list(alternatives.values()), unsettled, notes)

    def _auxiliary(self, needed: list[Hashable]) -> list[Hashable]:
        """The graph's neighbours of the needed columns, which may explain their gaps."""
        if all(self.table.column(label).codes.min() >= 0 for label in needed):
            return []
        dag = self.table.result.dag
        neighbours: set[Hashable] = set()
        for label in needed:
            neighbours.update(dag.pred[label], dag.succ[label])
        return _sorted(neighbours.intersection(self.table.frame.columns).difference(needed))

    def _answer_of_experiment(self) -> AdjustedEffect | None:
        """The answer from the rows in which the treatment was set, if they have one."""
        rows = self.usable & self.treatment_was_set
        if not rows.any():
            return None
        try:
            return self._answer(rows, self.roles.adjustment)
        except NotIdentifiedError:
            return None

    def _all_rows_agree(self, experiment: AdjustedEffect) -> bool:
        """Whether all the rows have one answer, which the experiment does not contradict."""
        if self.roles.unsettled or self.roles.reverse:
            return False
        low, high = experiment.interval(_CONTRADICTION)
        return low <= self._answer(self.usable, self.roles.adjustment).estimate <= high

    def _answer(self, rows: np.ndarray, adjustment: set[Hashable]) -> AdjustedEffect:
        """The effect in these rows, adjusted for these columns."""
        if not rows.any():
            raise NotIdentifiedError(
                "the outcome, or a column that leads to it, was set in every row"
            )
        sample, covariates = self._with_units(self.sample.on(rows), _sorted(adjustment))
        needed = {self.question.treatment, self.question.outcome, *adjustment}
        auxiliary = [
            label
            for label in sample.cells
            if label not in needed and sample.states.get(label, 0) <= _MANY_STATES
        ]
        return estimate_with_gaps(sample, self.question, covariates, auxiliary)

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
        """Whether the treatment takes several values in enough of the units."""
        treatment = self.question.treatment
        distinct = sample.on(sample.present([treatment])).merged([treatment])
        assert distinct.units is not None
        values_per_unit = np.bincount(distinct.units)
        varying_units = np.count_nonzero(values_per_unit > 1)
        return bool(varying_units >= min(_MIN_VARYING_UNITS, len(values_per_unit) / 2))

    def _answers_in_other_orders(
        self, answer: AdjustedEffect
    ) -> dict[frozenset[Hashable], AdjustedEffect]:
        """The answers with some open columns moved to the other side of the treatment."""
        roles = self.roles
        outcome = self.question.outcome
        answers: dict[frozenset[Hashable], AdjustedEffect] = {}

        def move(labels: Iterable[Hashable]) -> None:
            moved = frozenset(labels)
            if not moved or moved in answers:
                return
            try:
                answers[moved] = self._answer(self.usable, roles.adjustment ^ moved)
            except NotIdentifiedError:
                if moved <= roles.unsettled:  # In that order, the rows allow any effect.
                    answers[moved] = replace(answer, variance=math.inf, degrees_of_freedom=1)

        movable = _sorted((roles.unsettled | roles.doubtful) - {outcome})
        most_moved = len(movable) if len(movable) <= _MAX_ENUMERATED else 1
        for size in range(1, most_moved + 1):
            for labels in itertools.combinations(movable, size):
                move(labels)
        # The extremes come from moving together all that raise the answer, or all that lower it.
        moved_alone = {label: answers.get(frozenset([label]), answer) for label in movable}
        move(label for label in movable if moved_alone[label].estimate > answer.estimate)
        move(label for label in movable if moved_alone[label].estimate < answer.estimate)
        move(movable)
        move(roles.unsettled - {outcome})
        if outcome in roles.unsettled:  # If the outcome comes first, there is no effect.
            answers[frozenset([outcome])] = AdjustedEffect(
                estimate=0.0, centre=0.0, variance=0.0, degrees_of_freedom=1
            )
        return answers

    def _decisive_columns(
        self, answer: AdjustedEffect, alternatives: dict[frozenset[Hashable], AdjustedEffect]
    ) -> set[Hashable]:
        """The columns that, moved alone, give an interval that does not meet the answer's."""
        low, high = answer.interval(self.confidence)
        decisive: set[Hashable] = set()
        for moved, alternative in alternatives.items():
            other_low, other_high = alternative.interval(self.confidence)
            if len(moved) == 1 and (other_low > high or other_high < low):
                decisive |= moved
        return decisive

    def _describe(
        self,
        rows: np.ndarray,
        answer: AdjustedEffect,
        alternatives: list[AdjustedEffect],
        unsettled: list[Hashable],
        notes: list[str],
    ) -> Effect:
        """The answer from these rows for the user, in an interval that spans the alternatives."""
        outcome = self.question.outcome
        sample = self.sample.on(rows)
        doubts = list_doubts(self.table.result, sample, self.question, answer, unsettled)
        for doubt in doubts:
            warn(doubt)
        ends = np.array([each.interval(self.confidence) for each in (answer, *alternatives)])
        event = None
        if outcome in sample.states:
            _, event = self.table.states(outcome)
            ends = ends.clip(-1, 1)  # The effect is a difference of probabilities.
        return Effect(
            treatment=self.question.treatment,
            outcome=outcome,
            contrast=self.contrast,
            estimate=math.nan if unsettled else answer.estimate,
            interval=(float(ends.min()), float(ends.max())),
            confidence=self.confidence,
            adjustment=None if unsettled else self.roles.adjustment,
            unsettled=unsettled,
            event=event,
            overlap=answer.overlap,
            notes=(
                *doubts,
                *self._notes_on_outcome(),
                *notes,
                *self._notes_on_rows(sample, answer),
            ),
            assumptions=tuple(self._assumptions(rows, sample)),
        )

    def _notes_on_outcome(self) -> list[str]:
        """The outcome's unit, and the experiments that hid some of the effect on it."""
        outcome = self.question.outcome
        notes = []
        if self.table.column(outcome).unit != "number" and outcome not in self.sample.states:
            notes.append("The effect is in seconds.")
        if were_set := _sorted({outcome, *self.roles.mediators} & self.table.design.is_set.keys()):
            notes.append(f"Rows in which an experimenter set {listed(were_set)} were left out.")
        return notes

    def _notes_on_rows(self, sample: Sample, answer: AdjustedEffect) -> list[str]:
        """What was done about units, weights and gaps."""
        notes = []
        groups = self.table.result.schema.groups
        if groups is not None:
            where = "within" if self._varies_within(sample) else "between"
            notes.append(
                f"Rows were compared {where} the units of {groups!r}, "
                "and the interval allows for their clustering."
            )
        if self.table.design.weighted:
            notes.append(f"The mean is weighted by {self.table.design.weights_label!r}.")
        incomplete = self._incomplete_share(sample)
        if incomplete:
            remedy = (
                "they were imputed" if answer.imputed else "the complete rows stand in for them"
            )
            notes.append(f"Cells are missing in {incomplete:.1%} of the rows; {remedy}.")
        return notes

    def _assumptions(self, rows: np.ndarray, sample: Sample) -> list[str]:
        """What these rows cannot show, but the effect needs."""
        has_units = self.table.result.schema.groups is not None
        if self.treatment_was_set[rows].all():
            no_confounding = (
                "the experimenter chose the treatment by chance, or by the columns adjusted for"
            )
        elif has_units and self._varies_within(sample):
            no_confounding = "every common cause of the two is a column, or is fixed in each unit"
        else:
            no_confounding = "every common cause of the two is a column"
        assumptions = [
            no_confounding,
            "the order that was given or surely learned is right",
            "the units are independent" if has_units else "the rows are independent",
        ]
        if self._incomplete_share(sample):
            assumptions.append("cells are missing at random, given those that were seen")
        return assumptions

    def _incomplete_share(self, sample: Sample) -> float:
        needed = [self.question.treatment, self.question.outcome, *self.roles.adjustment]
        return sample.mean(~sample.present(needed))


def _sorted(labels: Iterable[Hashable]) -> list[Hashable]:
    return sorted(labels, key=label_key)
