"""One question, answered under each order of the columns that the graph leaves open."""

import itertools
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowcit.analysis.effects.comparisons import Comparison, Planner
from lowcit.analysis.effects.contrasts import estimate_on_complete_rows
from lowcit.analysis.effects.layout import MANY_STATES, read_layout
from lowcit.analysis.effects.missing import estimate_with_gaps
from lowcit.analysis.effects.question import (
    SUBGROUP,
    AdjustedEffect,
    Adjustment,
    NotIdentifiedError,
)
from lowcit.analysis.effects.reading import EffectRows, text_of
from lowcit.analysis.effects.request import Request
from lowcit.data import label_key
from lowcit.learning.result import Result

_MAX_ENUMERATED = 4
"""Every combination of orders is estimated for up to this many open columns. Each doubles them."""
_CONTRADICTION = 0.999
"""An experiment replaces the estimate from all rows if it excludes that with this confidence."""


@dataclass(frozen=True)
class Findings:
    """What a study found, before it is put into words."""

    comparison: Comparison
    answer: AdjustedEffect
    alternatives: tuple[AdjustedEffect, ...] = ()
    """The answers under the other orders that are open."""
    unsettled: tuple[Hashable, ...] = ()
    experiment_only: bool = False
    """Whether only the rows in which the treatment was set were used."""


class Study:
    """A request, with the rows that are to answer it."""

    def __init__(self, result: Result, data: Any, request: Request) -> None:
        self.request = request
        self.table = table = EffectRows(result, data)
        self.roles = roles = request.find_roles(result)
        asked = request.treatment, request.outcome
        earlier = sort_labels(roles.adjustment - result.evidence.lags.keys())
        self.layout = read_layout(table, earlier, asked)
        request.check_design(table, self.layout)
        self._planner = Planner(table, self.layout, roles, request.lag)
        # The design allows for these columns in its own way.
        self._of_design = {self.layout.unit, self.layout.time, *result.evidence.lags}

        needed = {*asked, *roles.adjustment, *roles.unsettled, *roles.doubtful}
        needed = {*asked, *(needed - self._of_design)}
        sample = table.sample(sort_labels(needed))
        self._auxiliary = self._find_auxiliary(needed) if not sample.present(needed).all() else []
        sample = table.with_columns(sample, self._auxiliary)
        sample, question, self.contrast = table.ask(sample, *asked, request.contrast)
        self.subgroup_names: list[Any] = []
        if request.by is not None:
            codes, self.subgroup_names = table.subgroups(request.by)
            sample = sample.with_column(SUBGROUP, codes, len(self.subgroup_names))
        self._sample = sample
        self._question = request.complete(question, len(self.subgroup_names))

    def run(self) -> Findings:
        """The answer of an experiment if the other rows cannot confirm it, or else of all rows."""
        usable = self._sample.mass > 0
        experiment = self._run_experiment(usable & self.table.set_in([self.request.treatment]))
        if experiment is not None and (self.roles.unsettled or self.roles.reverse):
            return experiment
        if self.roles.reverse:
            raise NotIdentifiedError(
                "the result puts the outcome before the treatment, which leaves no room for an "
                "effect. If that is wrong, learn again with tiers"
            )
        comparison = self._planner.compare(self._sample, self._question, usable)
        answer = self._answer(comparison, self.roles.adjustment)
        if experiment is not None:
            low, high = experiment.answer.interval(_CONTRADICTION)
            if not low <= answer.estimate <= high:
                return experiment
        alternatives = self._answers_in_other_orders(comparison, answer)
        unsettled = self.roles.unsettled | self._decisive_columns(answer, alternatives)
        return Findings(
            comparison, answer, tuple(alternatives.values()), tuple(sort_labels(unsettled))
        )

    def adjustment(self, comparison: Comparison, labels: set[Hashable]) -> Adjustment:
        """The columns of the comparison's sample that stand for these, with those of its design."""
        sample = comparison.sample
        labels = labels - self._of_design
        if self.request.by in sample.states:
            labels = labels - {self.request.by}  # The subgroups are its states.
        added_lags = [name for name in comparison.lags if name not in self.roles.adjustment]
        columns = [
            *([SUBGROUP] if self.subgroup_names else []),
            *comparison.time,
            *sort_labels(labels - self.roles.weak),
            *(name for name in comparison.lags if name not in added_lags),
            *added_lags,
            *sort_labels(labels & self.roles.weak),
        ]
        columns += [text_of(label) for label in columns if text_of(label) in sample.cells]
        return Adjustment(
            tuple(columns), comparison.trend, frozenset([*self.roles.weak, *added_lags])
        )

    def _find_auxiliary(self, needed: set[Hashable]) -> list[Hashable]:
        """The graph's neighbours of the needed columns, which may explain their gaps."""
        graph = self.table.result.measured_dag
        neighbours: set[Hashable] = set()
        for label in needed & graph.nodes:
            neighbours.update(graph.pred[label], graph.succ[label])
        held = neighbours.intersection(self.table.frame.columns)
        return sort_labels(held - needed - self._of_design)

    def _run_experiment(self, rows: np.ndarray) -> Findings | None:
        """The findings in the rows in which the treatment was set, if they have an answer."""
        if not rows.any():
            return None
        try:
            comparison = self._planner.compare(self._sample, self._question, rows)
            answer = self._answer(comparison, self.roles.adjustment)
        except NotIdentifiedError:
            return None
        return Findings(comparison, answer, experiment_only=True)

    def _answer(self, comparison: Comparison, labels: set[Hashable]) -> AdjustedEffect:
        """The effect in these rows, adjusted for these columns."""
        sample = comparison.sample
        question = comparison.question
        adjustment = self.adjustment(comparison, labels)
        others = {
            *self._auxiliary,
            *self.roles.adjustment,
            *self.roles.unsettled,
            *self.roles.doubtful,
        }
        others -= {*labels, *self._of_design, question.treatment, question.outcome}
        auxiliary = [
            label for label in sort_labels(others) if sample.states.get(label, 0) <= MANY_STATES
        ]
        adoption = comparison.adoption
        estimator = estimate_on_complete_rows if adoption is None else adoption.estimate
        return estimate_with_gaps(sample, question, adjustment, auxiliary, estimator)

    def _answers_in_other_orders(
        self, comparison: Comparison, answer: AdjustedEffect
    ) -> dict[frozenset[Hashable], AdjustedEffect]:
        """The answers with some open columns moved to the other side of the treatment."""
        roles = self.roles
        # If a later outcome is asked for, that of the treatment's own row may be moved too.
        outcome = {comparison.question.outcome}
        answers: dict[frozenset[Hashable], AdjustedEffect] = {}

        def move(labels: Iterable[Hashable]) -> None:
            moved = frozenset(labels)
            if not moved or moved in answers:
                return
            try:
                answers[moved] = self._answer(comparison, roles.adjustment ^ moved)
            except NotIdentifiedError:
                if moved <= roles.unsettled:  # In that order, the rows allow any effect.
                    unbounded = np.full_like(answer.covariance, math.inf)
                    answers[moved] = replace(answer, covariance=unbounded)

        movable = sort_labels((roles.unsettled | roles.doubtful) - outcome - self._of_design)
        most_moved = len(movable) if len(movable) <= _MAX_ENUMERATED else 1
        for size in range(1, most_moved + 1):
            for labels in itertools.combinations(movable, size):
                move(labels)
        # The extremes come from moving together all that raise the answer, or all that lower it.
        moved_alone = {label: answers.get(frozenset([label]), answer) for label in movable}
        move(label for label in movable if moved_alone[label].estimate > answer.estimate)
        move(label for label in movable if moved_alone[label].estimate < answer.estimate)
        move(movable)
        move(roles.unsettled.intersection(movable))
        if outcome <= roles.unsettled:  # If the outcome comes first, there is no effect.
            zeros = np.zeros_like(answer.estimates)
            answers[frozenset(outcome)] = replace(
                answer, estimates=zeros, centres=zeros, covariance=np.diag(zeros)
            )
        return answers

    def _decisive_columns(
        self, answer: AdjustedEffect, alternatives: dict[frozenset[Hashable], AdjustedEffect]
    ) -> set[Hashable]:
        """The columns that, moved alone, give an interval that does not meet the answer's."""
        confidence = self.request.confidence
        low, high = answer.interval(confidence)
        decisive: set[Hashable] = set()
        for moved, alternative in alternatives.items():
            other_low, other_high = alternative.interval(confidence)
            if len(moved) == 1 and (other_low > high or other_high < low):
                decisive |= moved
        return decisive


def sort_labels(labels: Iterable[Hashable]) -> list[Hashable]:
    return sorted(labels, key=label_key)
