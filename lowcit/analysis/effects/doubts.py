"""The warnings that an effect carries where the rows hold few comparisons for what was asked."""

import math
from collections.abc import Hashable

import numpy as np

from lowcit.analysis.effects.study import Findings, Study, sort_labels
from lowcit.data.kinds import PARTLY_TEXT, RARE, UNREAD_DATES
from lowcit.support.warnings import listed

_MAX_UNREPRESENTED = 0.02
"""The complete rows may fail to stand for this share of the rows before the user is warned."""


def list_doubts(study: Study, findings: Findings) -> list[str]:
    """A message for each reason to distrust the answer."""
    treatment = study.request.treatment
    answer = findings.answer
    doubts = []
    if findings.unsettled:
        doubts.append(
            f"The effect of {treatment!r} depends on whether it comes before or after "
            f"{listed(findings.unsettled)}, which the rows do not settle, so the interval "
            "spans the answers. Learn again with tiers that say which comes first."
        )
    if _share_a_driver(study):
        doubts.append(
            f"learn found a hidden driver that acts on both {treatment!r} and "
            f"{study.request.outcome!r}. No column stands for it, so the effect may hold some of "
            "the driver's, and the interval does not allow for that."
        )
    if unread := _unread_columns(study):
        doubts.append(
            f"The result could not read {listed(unread)}, so the effect is not "
            "adjusted for that. If it may be a confounder, convert it and learn again."
        )
    if answer.overlap < 1:
        doubts.append(_describe_overlap(study, findings))
    if answer.unrepresented > _MAX_UNREPRESENTED:
        doubts.append(
            f"{answer.unrepresented:.0%} of the rows are of a kind that is almost never complete, "
            "so the estimate says little about them."
        )
    if answer.extrapolated:
        doubts.append(
            f"The adjustment nearly determines {treatment!r}, so overlap is poor, and the "
            "effect rests on small differences between like rows."
        )
    if answer.shrunk:
        doubts.append(
            f"The adjustment needs too many coefficients, so those of {listed(answer.shrunk)} "
            "were shrunk. Some of their confounding may remain, and the interval does not allow "
            "for that."
        )
    estimates = zip(study.subgroup_names, answer.estimates[1:], strict=True)
    if lacking := [name for name, estimate in estimates if np.isnan(estimate)]:
        doubts.append(
            f"Where {study.request.by!r} is {listed(lacking)}, the rows are too few or too alike "
            "to give this effect. Merge such a group with another."
        )
    return doubts + _doubt_contrast(findings)


def _share_a_driver(study: Study) -> bool:
    """Whether the treatment and the outcome both have leaks that a hidden driver explains."""
    evidence = study.table.result.evidence
    driven = {
        evidence.labels[node]
        for leak in evidence.leaks
        if leak.is_by_driver
        for node in (leak.tail, leak.head)
    }
    return {study.request.treatment, study.request.outcome} <= driven


def _describe_overlap(study: Study, findings: Findings) -> str:
    share = f"{math.floor(100 * findings.answer.overlap)}%"
    if findings.comparison.adoption is not None:
        return (
            "Some treated rows have no untreated row in their unit, or none at their step, so the "
            f"effect is the mean over the other {share} of them."
        )
    rows = "treated rows" if study.request.among == "treated" else "rows"
    return (
        f"The rows with the two values of {study.request.treatment!r} overlap poorly in the "
        f"columns adjusted for. So the effect is the mean over only the {share} of the {rows} "
        "in which either value is plausible."
    )


def _doubt_contrast(findings: Findings) -> list[str]:
    """The message for a contrast of a measurement that the rows do not span, if it is one."""
    sample = findings.comparison.sample
    question = findings.comparison.question
    if question.treatment in sample.states or question.contrast is None:
        return []
    lowest = np.nanmin(sample.cells[question.treatment])
    highest = np.nanmax(sample.cells[question.treatment])
    if lowest <= min(question.contrast) and max(question.contrast) <= highest:
        return []
    return [
        f"The contrast reaches beyond the values of {question.treatment!r}, which run from "
        f"{lowest:g} to {highest:g}, so the effect is extrapolated. Pass a contrast that "
        "overlaps them."
    ]


def _unread_columns(study: Study) -> list[Hashable]:
    """The columns that were neither read nor adjusted for, although they may hold a confounder."""
    if study.request.adjust is not None:
        return []
    evidence = study.table.result.evidence
    unread = {
        evidence.labels[node]
        for node, reason in evidence.set_aside.items()
        if reason in (PARTLY_TEXT, UNREAD_DATES, RARE)
    }
    return sort_labels(unread - study.roles.adjustment - study.roles.after)
