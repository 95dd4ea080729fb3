"""The warnings that an effect carries where the rows hold few comparisons for what was asked."""

import math
from collections.abc import Hashable

import numpy as np

from lowcit.analysis.effects.question import AdjustedEffect, Question
from lowcit.analysis.effects.sample import Sample
from lowcit.data import label_key
from lowcit.data.kinds import PARTLY_TEXT, RARE, UNREAD_DATES
from lowcit.learning.result import Result
from lowcit.support.warnings import listed

_MAX_UNREPRESENTED = 0.02
"""The complete rows may fail to stand for this share of the rows before the user is warned."""


def list_doubts(
    result: Result,
    sample: Sample,
    question: Question,
    answer: AdjustedEffect,
    unsettled: list[Hashable],
) -> list[str]:
    """A message for each reason to distrust the answer."""
    treatment = question.treatment
    doubts = []
    if unsettled:
        doubts.append(
            f"The effect of {treatment!r} depends on whether it comes before or after "
            f"{listed(unsettled)}, which the rows do not settle, so the interval "
            "spans the answers. Learn again with tiers that say which comes first."
        )
    if unread := _unread_columns(result):
        doubts.append(
            f"The result could not read {listed(unread)}, so the effect is not "
            "adjusted for that. If it may be a confounder, convert it and learn again."
        )
    if answer.overlap < 1:
        doubts.append(
            f"The arms of {treatment!r} overlap poorly, so the effect is the mean over the "
            f"{math.floor(100 * answer.overlap)}% of the rows that could be in either."
        )
    if answer.unrepresented > _MAX_UNREPRESENTED:
        doubts.append(
            f"Rows like {answer.unrepresented:.0%} of these hardly ever have all the cells "
            "that are needed, so the effect is that in the other rows."
        )
    if answer.extrapolated:
        doubts.append(
            f"The adjustment nearly determines {treatment!r}, so overlap is poor, and the "
            "effect rests on small differences between like rows."
        )
    if treatment not in sample.states:
        lowest = np.nanmin(sample.cells[treatment])
        highest = np.nanmax(sample.cells[treatment])
        if _reaches_beyond(question.contrast, lowest, highest):
            doubts.append(
                f"The contrast reaches beyond the values of {treatment!r}, which run from "
                f"{lowest:g} to {highest:g}, so the effect is extrapolated. Pass a contrast that "
                "overlaps them."
            )
    return doubts


def _unread_columns(result: Result) -> list[Hashable]:
    """The columns that were set aside although they may hold a confounder."""
    evidence = result.evidence
    unread = [
        evidence.labels[node]
        for node, reason in evidence.set_aside.items()
        if reason in (PARTLY_TEXT, UNREAD_DATES, RARE)
    ]
    return sorted(unread, key=label_key)


def _reaches_beyond(contrast: tuple[float, float] | None, lowest: float, highest: float) -> bool:
    if contrast is None:
        return highest - lowest < 1  # The contrast is one unit more.
    return min(contrast) < lowest or max(contrast) > highest
