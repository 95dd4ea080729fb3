"""Steps, trends and seasons in words."""

import math

from lowcit.data.seasons import Trend
from lowcit.data.timeline import Timeline

_DAY = 86_400
"""In seconds."""
_UNITS_OF_SECONDS = {"week": 7 * _DAY, "day": _DAY, "hour": 3_600, "minute": 60, "second": 1}
"""The length of each, the longest first."""
_UNITS_OF_MONTHS = {"year": 12, "quarter": 3, "month": 1}
"""Likewise, for the calendar that counts months."""
_MAX_CYCLES_NAMED = 3
"""More than these are mostly the overtones of one season, which tell a reader nothing."""


def has_named_steps(timeline: Timeline) -> bool:
    """Whether a step is a length of time. One of a column of plain numbers is not."""
    return _step_length(timeline) is not None


def span(timeline: Timeline, steps: float) -> str:
    """So many steps, such as "2 weeks", or "2 steps" if their length has no name."""
    length, unit = _step_length(timeline) or (1, "step")
    amount = f"{round(steps * length, 1):,g}"
    return f"{amount} {unit}{'' if amount == '1' else 's'}"


def removed_patterns(timeline: Timeline, trend: Trend | None) -> list[str]:
    """What was taken out of every column of a series, each as a noun phrase."""
    if trend is None:
        return []
    patterns = []
    if trend.degree:
        patterns.append("a smooth trend")
    cycles = list(dict.fromkeys(span(timeline, 1 / season.frequency) for season in trend.seasons))
    if len(cycles) > _MAX_CYCLES_NAMED:
        patterns.append(f"{len(cycles)} regular cycles (the clearest is of {cycles[0]})")
    else:
        patterns += [f"a cycle of {cycle}" for cycle in cycles]
    if trend.periods:
        patterns.append("the level that all units share in each period")
    return patterns


def _step_length(timeline: Timeline) -> tuple[int, str] | None:
    """A step as a whole number of the longest unit that fits, and that unit."""
    if timeline.calendar == "months":
        units = _UNITS_OF_MONTHS
    elif timeline.calendar == "workdays":
        units = {"working day": 1}
    elif timeline.calendar == "plain" and timeline.dated:
        units = _UNITS_OF_SECONDS
    else:
        return None
    for unit, length in units.items():
        count = timeline.step / length
        if math.isclose(count, round(count)):
            return round(count), unit
    return None
