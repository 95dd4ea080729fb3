"""What a graph takes for granted, in sentences for a page."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from lowcit.reports import times
from lowcit.reports.circumstances import Circumstances
from lowcit.reports.wording import Wording, counted, joined

NO_HIDDEN_CAUSES = (
    "The graph assumes that nothing outside the table drives two of its columns. Where something "
    "does, the two can be linked though neither causes the other."
)
"""What every graph but a PAG assumes."""


class Assumption(NamedTuple):
    topic: str
    text: str
    steps: Sequence[str] = ()
    """A numbered list that follows the text."""


def of_knowledge(words: Wording) -> list[Assumption]:
    """What the analyst told lowcit about the subject."""
    told = list(_told(words))
    if told:
        return told
    return [Assumption("Prior knowledge", "The analyst gave no knowledge of what causes what.")]


def _told(words: Wording) -> Iterator[Assumption]:
    knowledge = words.circumstances.knowledge
    order = words.circumstances.order
    if knowledge.tiers:
        yield Assumption(
            "What comes first",
            "The analyst put columns into these groups, called tiers, from the earliest to the "
            "latest. No arrow may point back to an earlier tier. So the direction of a link "
            "between two tiers was assumed, and the rows did not show it.",
            [words.names(tier, most=math.inf) or "(empty)" for tier in knowledge.tiers],
        )
    if order is not None:
        yield Assumption(
            "What comes first",
            "The analyst put the columns in this order, and no arrow may point back: "
            f"{words.names(order, most=math.inf)}.",
        )
    if knowledge.exogenous:
        yield Assumption(
            "Columns without causes",
            f"The analyst said that nothing in the table causes "
            f"{words.names(knowledge.exogenous)}.",
        )
    if knowledge.required:
        yield Assumption(
            "Required arrows",
            f"The analyst required {counted(len(knowledge.required), 'arrow')}, whatever the rows "
            f"say: {_arrows(words, knowledge.required)}.",
        )
    if knowledge.forbidden:
        yield Assumption(
            "Forbidden arrows",
            f"The analyst ruled out {counted(len(knowledge.forbidden), 'arrow')}: "
            f"{_arrows(words, knowledge.forbidden)}.",
        )


def _arrows(words: Wording, arrows: Sequence[tuple[Hashable, Hashable]]) -> str:
    return joined(f"{words.name(tail)} \u2192 {words.name(head)}" for tail, head in arrows)


def of_rows(words: Wording) -> list[Assumption]:
    """How the rows came about, whether the analyst said so or lowcit found it."""
    dependence = [*_of_units(words), *_of_time(words)]
    if not dependence:
        text = "The rows are taken to be separate cases, which do not affect each other."
        dependence = [Assumption("Rows", text)]
    return [*dependence, *_of_cases(words)]


def _of_units(words: Wording) -> Iterator[Assumption]:
    arrangement = words.circumstances.schema.arrangement
    if arrangement.unit is None:
        return
    who = "lowcit found" if arrangement.unit_found else "The analyst said"
    yield Assumption(
        "Units",
        f"{who} that rows with the same {words.name(arrangement.unit)} belong to one unit, such "
        "as a person or a site. Each unit's own level was removed, so a link between columns that "
        "change within a unit says how they change together there.",
    )


def _of_time(words: Wording) -> Iterator[Assumption]:
    arrangement = words.circumstances.schema.arrangement
    timeline = arrangement.timeline
    if arrangement.time is not None:
        time = words.name(arrangement.time)
        step = f"a rise of {timeline.step:,g} in {time}"
        if times.has_named_steps(timeline):
            step = times.span(timeline, 1)
        yield Assumption(
            "Time",
            f"The rows are a series in the order of {time}, and one step is {step}. "
            "Nothing can affect the past.",
        )
    if arrangement.series_found:
        yield Assumption(
            "Neighbouring rows",
            f"lowcit found that neighbouring rows are alike in {words.names(arrangement.drifting)}"
            ", as in a series. It allowed for that, but does not report effects across rows.",
        )
    if patterns := times.removed_patterns(timeline, arrangement.trend):
        yield Assumption(
            "Trend",
            f"Before links were sought, every column was cleared of {joined(patterns)}. So "
            "two columns are not linked just because both rise or fall over time.",
        )


def _of_cases(words: Wording) -> Iterator[Assumption]:
    circumstances = words.circumstances
    schema = circumstances.schema
    if schema.counts is not None:
        text = f"Each row stands for as many cases as {words.name(schema.counts)} says."
        yield Assumption("Counts", text)
    if schema.weights is not None:
        yield Assumption(
            "Weights",
            f"The rows are weighted by {words.name(schema.weights)}. They hold as much evidence "
            f"as about {schema.size:,.0f} rows of equal weight.",
        )
    _, copies = schema.repeats
    if copies > 1:
        yield Assumption(
            "Repeated rows",
            f"The table seems to hold each case about {copies:.2g} times, so the copies were not "
            "counted as further evidence.",
        )
    if circumstances.set_by_experiment:
        yield Assumption(
            "Experiments",
            f"In some rows an experimenter set {words.names(circumstances.set_by_experiment)}. A "
            "value that was set is taken to have no cause in the table.",
        )
    if circumstances.missing_share:
        yield Assumption(
            "Missing values",
            f"{share_in_words(circumstances.missing_share)} of the values are missing. The other "
            "columns may explain which are missing, but the unseen values themselves must not.",
        )


def share_in_words(share: float) -> str:
    """For the start of a sentence."""
    return f"{share:.1%}" if share >= 0.001 else "Under 0.1%"


def is_assumed(circumstances: Circumstances, source: Hashable, target: Hashable) -> bool:
    """Whether an arrow from the target to the source was ruled out beforehand."""
    return _ruled_out(circumstances, source, target) is not None


def why_assumed(words: Wording, source: Hashable, target: Hashable) -> str:
    """A sentence on what rules out an arrow from the target to the source."""
    text = _ruled_out(words.circumstances, source, target) or "The opposite arrow was ruled out."
    return text.format(source=words.name(source), target=words.name(target))


def _ruled_out(circumstances: Circumstances, source: Hashable, target: Hashable) -> str | None:
    """The sentence of `why_assumed`, with places for the two names."""
    knowledge = circumstances.knowledge
    source_tier = circumstances.tier_of.get(source, math.inf)
    target_tier = circumstances.tier_of.get(target, -math.inf)
    constant = circumstances.schema.arrangement.constant
    if (source, target) in circumstances.required:
        return "The analyst drew this arrow."
    if source_tier < target_tier:
        return "The analyst put {source} in an earlier tier than {target}."
    if source in knowledge.exogenous:
        return "The analyst said that nothing in the table causes {source}."
    if (target, source) in circumstances.forbidden:
        return "The analyst ruled out the opposite arrow."
    if source in constant and target not in constant:
        return "{source} never changes within a unit, so it is taken to come first."
    if circumstances.order is not None:
        return "The analyst's order puts {source} before {target}."
    return None
