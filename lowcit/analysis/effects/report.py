"""From a study's findings to an `Effect`: its numbers, what was done, and what was assumed."""

import math
from collections.abc import Hashable

import numpy as np
import pandas as pd

from lowcit.analysis.effects.doubts import list_doubts
from lowcit.analysis.effects.effect import Effect
from lowcit.analysis.effects.question import SUBGROUP
from lowcit.analysis.effects.study import Findings, Study, sort_labels
from lowcit.data.kinds import IDENTIFIER
from lowcit.support.warnings import abridged, listed, warn

_CAUSES = {IDENTIFIER: "new text in nearly every row"}
"""Plainer words for why a column was skipped. An identifier that is a number never is."""


class Report:
    """Describes what one study found."""

    def __init__(self, study: Study, findings: Findings) -> None:
        self._study = study
        self._request = study.request
        self._findings = findings
        self._comparison = findings.comparison
        self._sample = findings.comparison.sample
        self._is_yes_no = findings.comparison.question.outcome in self._sample.states

    def effect(self) -> Effect:
        """The answer for the user. Each doubt about it is raised as a warning too."""
        request = self._request
        findings = self._findings
        answer = findings.answer
        table = self._study.table
        doubts = list_doubts(self._study, findings)
        for doubt in doubts:
            warn(doubt)

        settled = not findings.unsettled
        estimate, low, high = self._estimate_and_interval(0)
        standard_error = float(answer.covariance[0, 0] ** 0.5) if settled else math.nan
        before, after = answer.means.tolist() if settled else (math.nan, math.nan)
        adoption = self._comparison.adoption
        heterogeneity = answer.heterogeneity if settled else math.nan
        return Effect(
            treatment=request.treatment,
            outcome=request.outcome,
            contrast=self._study.contrast,
            estimate=estimate,
            interval=(low, high),
            confidence=request.confidence,
            adjustment=self._adjustment() if settled else None,
            unsettled=list(findings.unsettled),
            event=table.states(request.outcome)[1] if self._is_yes_no else None,
            overlap=answer.overlap,
            notes=(*doubts, *self._notes()),
            assumptions=tuple(self._assumptions()),
            means=None if self._study.contrast is None else (before, after),
            standard_error=standard_error * (estimate if request.scale == "ratio" else 1),
            robustness=answer.robustness if settled else math.nan,
            among=request.among if adoption is None else "treated",
            scale=request.scale,
            lag=request.lag,
            adopted=None
            if adoption is None
            else table.states(request.treatment)[int(adoption.state)],
            subgroups=None if request.by is None else self._subgroups(),
            heterogeneity=None if request.by is None else heterogeneity,
        )

    def _estimate_and_interval(self, population: int) -> tuple[float, float, float]:
        """On the scale that was asked for, in an interval that spans the open orders."""
        findings = self._findings
        answers = findings.answer, *findings.alternatives
        ends = np.array([each.interval(self._request.confidence, population) for each in answers])
        estimate = math.nan if findings.unsettled else findings.answer.estimates[population]
        figures = np.array([estimate, ends.min(), ends.max()])
        if self._request.scale == "ratio":
            with np.errstate(over="ignore"):
                figures = np.exp(figures)
        elif self._is_yes_no and self._study.contrast is not None:
            figures = figures.clip(-1, 1)  # The effect is a difference of probabilities.
        estimate, low, high = figures.tolist()
        return estimate, low, high

    def _subgroups(self) -> pd.DataFrame:
        names = self._study.subgroup_names
        counts = self._study.table.design.counts[self._comparison.rows]
        codes = self._sample.cells[SUBGROUP]
        subgroups = pd.DataFrame(
            [self._estimate_and_interval(1 + code) for code in range(len(names))],
            index=pd.Index(names, name=self._request.by, tupleize_cols=False),
            columns=["estimate", "low", "high"],
        )
        return subgroups.assign(
            rows=[round(counts @ (codes == code)) for code in range(len(names))]
        )

    def _adjustment(self) -> set[Hashable]:
        """The set of the roles, less the lags that the comparison could not use."""
        unused = self._study.table.result.evidence.lags.keys() - self._comparison.lags.keys()
        return self._study.roles.adjustment - unused

    def _notes(self) -> list[str]:
        return [
            *self._notes_on_columns(),
            *self._notes_on_experiments(),
            *self._notes_on_units(),
            *self._notes_on_time(),
            *self._notes_on_rows(),
        ]

    def _notes_on_columns(self) -> list[str]:
        study = self._study
        findings = self._findings
        notes = []
        if skipped := study.roles.skipped:
            causes = {label: _CAUSES.get(cause, cause) for label, cause in skipped.items()}
            words = (f"{label!r} ({causes[label]})" for label in sort_labels(skipped))
            notes.append(f"Not adjusted for, although put before the treatment: {abridged(words)}.")
        if study.table.column(self._request.outcome).unit != "number" and not self._is_yes_no:
            notes.append("The outcome is in seconds.")
        if study.roles.doubtful and not (findings.unsettled or findings.experiment_only):
            notes.append(
                f"The interval allows for {listed(sort_labels(study.roles.doubtful))} to come "
                "before or after the treatment. Tiers would narrow it."
            )
        return notes

    def _notes_on_experiments(self) -> list[str]:
        request = self._request
        notes = []
        hiding = {request.outcome, *self._study.roles.mediators}
        if were_set := sort_labels(hiding & self._study.table.design.is_set.keys()):
            notes.append(f"Rows in which an experimenter set {listed(were_set)} were left out.")
        if self._findings.experiment_only:
            notes.append(
                f"Only the rows in which an experimenter set {request.treatment!r} were used."
            )
        return notes

    def _notes_on_units(self) -> list[str]:
        sample = self._sample
        unit = self._study.layout.unit
        if sample.units is None:
            return []
        if self._comparison.adoption is not None:
            return [
                f"The units of {unit!r} keep the treatment once they adopt it, so treated rows "
                "were compared only with rows not yet treated, with a level for each unit and each "
                "step."
            ]
        if not sample.within and unit in self._study.roles.adjustment:
            return [
                f"The treatment hardly varies within the units of {unit!r}, so rows were compared "
                "between them, and their own levels could not be adjusted for."
            ]
        where = "within" if sample.within else "between"
        periods = ", with a level for each step" if sample.period_levels else ""
        return [f"Rows were compared {where} the units of {unit!r}{periods}."]

    def _notes_on_time(self) -> list[str]:
        comparison = self._comparison
        layout = self._study.layout
        notes = []
        if comparison.time:
            time = "the order of the rows" if layout.time is None else repr(layout.time)
            trend = layout.arrangement.trend
            seasons = " and its seasons" if comparison.trend and trend and trend.seasons else ""
            notes.append(f"A trend in {time}{seasons} was adjusted for.")
        if comparison.lags:
            columns = sort_labels({label for label, _ in comparison.lags.values()})
            longest = max(lag for _, lag in comparison.lags.values())
            reach = "one step" if longest == 1 else f"up to {longest} steps"
            notes.append(f"The past of {listed(columns)} was adjusted for, {reach} back.")
            if self._request.treatment in columns and not self._request.lag:
                notes.append("So the effect is that within the same step, without what follows.")
        if self._findings.answer.serial:
            notes.append("The interval allows for rows that depend on those near them in time.")
        elif self._sample.units is not None:
            notes.append("The interval allows for the rows of a unit to depend on each other.")
        return notes

    def _notes_on_rows(self) -> list[str]:
        design = self._study.table.design
        answer = self._findings.answer
        notes = []
        if design.weighted:
            notes.append(f"The mean is weighted by {design.weights_label!r}.")
        if incomplete := self._incomplete_share():
            remedy = (
                "they were imputed" if answer.imputed else "the complete rows stand in for them"
            )
            if answer.filled:
                remedy = (
                    f"the weak confounders {listed(answer.filled)} were adjusted for only where "
                    "they were seen, and complete rows stand in for those with other gaps"
                )
            notes.append(f"Cells are missing in {incomplete:.1%} of the rows; {remedy}.")
        return notes

    def _assumptions(self) -> list[str]:
        """What these rows cannot show, but the effect needs."""
        assumptions = [self._no_confounding()]
        if self._request.adjust is None:
            assumptions.append("the causal order that you gave, and any sure direction, is right")
        elif self._request.adjust:
            assumptions.append("the treatment changes none of the columns adjusted for")
        if self._comparison.adoption is not None:
            assumptions.append("no unit responds before it adopts")
        if self._findings.answer.serial:
            assumptions.append("rows that are far apart in time are independent")
        elif self._sample.units is not None:
            assumptions.append("the units are independent")
        else:
            assumptions.append("the rows are independent")
        if self._incomplete_share():
            assumptions.append("cells are missing at random, given those that were seen")
        return assumptions

    def _no_confounding(self) -> str:
        comparison = self._comparison
        if self._study.table.set_in([self._request.treatment])[comparison.rows].all():
            return "the experimenter chose the treatment by chance, or by the columns adjusted for"
        if comparison.adoption is not None:
            return (
                "without the treatment, adopters and others would have moved in parallel, given "
                "the columns adjusted for"
            )
        places = ["is a column" if self._request.adjust is None else "is among those adjusted for"]
        if comparison.lags:
            places.append("lies in the past that was adjusted for")
        if comparison.time:
            places.append("follows the trend")
        if self._sample.within:
            places.append("is fixed in each unit")
        if self._sample.period_levels:
            places.append("is shared by all units at each step")
        return f"every common cause of the two {', or '.join(places)}"

    def _incomplete_share(self) -> float:
        question = self._comparison.question
        adjustment = self._study.adjustment(self._comparison, self._study.roles.adjustment)
        needed = [question.treatment, question.outcome, *adjustment.labels]
        return self._sample.mean(~self._sample.present(needed))
