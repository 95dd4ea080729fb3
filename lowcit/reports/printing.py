"""A presentation as plain text, and the parts that a notebook shows of it."""

import math
from collections.abc import Hashable

from lowcit.reports import columns, times
from lowcit.reports.assumptions import share_in_words
from lowcit.reports.presentation import SYMBOLS, Link, Presentation
from lowcit.reports.wording import joined

_MAX_PRINTED = 20
"""The edges that fit on one screen of a terminal."""
_MAX_CELL_WIDTH = 50
"""In characters. One long label should not push every edge's figures off the screen."""
_KINDS = {
    "nominal": "categories (nominal)",
    "ordinal": "ordered levels (ordinal)",
    "continuous": "measurements (continuous)",
}
"""What the columns of each kind are read as."""


def print_out(shown: Presentation) -> str:
    """Short paragraphs with a sentence on each line, around a table of the strongest edges."""
    links = shown.links(_MAX_PRINTED)
    paragraphs = [
        shown.findings(),
        _aligned(table_of(shown, links)),
        key_to(shown, links),
        shown.caveats(),
        on_the_table(shown),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def table_of(shown: Presentation, links: list[Link]) -> dict[str, list[str]]:
    """The cells under each heading. A column with nothing in it is left out."""
    pattern = shown.words.pattern
    table = {
        "Edge": [f"{link.source} {link.symbol} {link.target}" for link in links],
        "Strength": ["" if math.isnan(link.strength) else f"{link.strength:.3f}" for link in links],
        shown.figure_name: [link.figure for link in links],
        "Direction": [_direction(link) for link in links],
        "Pattern": [pattern(link.source, link.target, link.sign) for link in links],
    }
    return {heading: cells for heading, cells in table.items() if any(cells)}


def key_to(shown: Presentation, links: list[Link]) -> list[str]:
    """Sentences that explain the symbols and the figures of these links."""
    lines = []
    if left_out := len(shown.edges) - len(links):
        lines.append(f"These are the {shown.ranking} edges; see .edges for {left_out:,} more.")
    used = {link.symbol for link in links}
    lines += [f"{meaning}." for symbol, meaning in SYMBOLS.items() if symbol in used]
    lags = [link.source for link in links if link.source in shown.circumstances.lags]
    if lags:
        lines.append(f"{lags[0]} stands for {shown.words.name(lags[0])}.")
    if not all(math.isnan(link.strength) for link in links):
        lines.append("Strength is the information that the two columns share directly, in nats.")
    if any(link.figure for link in links):
        lines.append(shown.figure_key)
    if any(link.direction_figure for link in links):
        lines.append(shown.direction_key)
    return lines


def on_the_table(shown: Presentation) -> list[str]:
    """Sentences on how the columns and the rows were read, and on the run."""
    circumstances = shown.circumstances
    words = shown.words
    roles = columns.roles(circumstances)
    unused = [label for label in circumstances.set_aside if label in circumstances.kinds]
    unused = [label for label in unused if label not in roles]
    lines = []
    for kind, meaning in _KINDS.items():
        labels = [label for label, own in circumstances.kinds.items() if own == kind]
        labels = [label for label in labels if label not in roles and label not in unused]
        if labels:
            lines.append(f"lowcit read {words.names(labels)} as {meaning}.")
    if unused:
        lines.append(f"It did not use {words.names(unused)}.")
    lines += [_on_role(shown, label, role) for label, role in roles.items()]
    arrangement = circumstances.schema.arrangement
    if patterns := times.removed_patterns(arrangement.timeline, arrangement.trend):
        lines.append(f"Every column was first cleared of {joined(patterns)}.")
    if circumstances.missing_share:
        lines.append(f"{share_in_words(circumstances.missing_share)} of the cells are missing.")
    return [*lines, *shown.method()]


def _direction(link: Link) -> str:
    label = link.origin.label
    return f"{label} ({link.direction_figure})" if link.direction_figure else label


def _on_role(shown: Presentation, label: Hashable, role: str) -> str:
    timeline = shown.circumstances.schema.arrangement.timeline
    if label == timeline.time and times.has_named_steps(timeline):
        role += f", in steps of {times.span(timeline, 1)}"
    return f"The column {label} {role}."


def _aligned(table: dict[str, list[str]]) -> list[str]:
    padded = []
    for heading, cells in table.items():
        width = min(max(map(len, [heading, *cells])), _MAX_CELL_WIDTH)
        padded.append([cell.ljust(width) for cell in [heading, *cells]])
    return [f"  {'  '.join(row)}".rstrip() for row in zip(*padded, strict=True)]
