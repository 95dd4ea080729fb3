"""A presentation as HTML: a page that needs no other file, or a notebook's output.

This is imported only when one is made, since Jinja2 and matplotlib are slow to import.
"""

from collections.abc import Hashable
from functools import cache
from typing import NamedTuple

import jinja2

from lowcit import drawing
from lowcit.reports import columns, figure, printing
from lowcit.reports.presentation import Link, Presentation
from lowcit.reports.wording import sentence, strength_in_words

MAX_LINKS = 3_000
"""The most links on a page, which keeps it under 5 MB if the names are of usual length."""
_MAX_REMARKS = 300
"""The most pairs in any other list of a page."""
_LONG = 200
"""With more links than this, laying all of them out would delay the opening of a page."""
_HIGHLIGHTS = 5
"""The links with which a page opens."""
_MAX_IN_NOTEBOOK = 100
"""The rows of a table in a notebook, which is saved with its outputs."""
_ARROWS = {
    "->": "\u2192",
    "?>": "?\u2192",
    "--": "\u2014",
    "-->": "\u2192",
    "<->": "\u2194",
    "o->": "\u25cb\u2192",
    "o-o": "\u25cb\u2014\u25cb",
}
"""How a page writes each symbol."""
_SIDES = {
    "->": ("Its arrows point to", "Arrows point to it from"),
    "?>": ("Doubtful arrows point from it to", "Doubtful arrows point to it from"),
    "--": ("It is linked, in an open direction, with",) * 2,
    "-->": ("It is a cause of", "It is an effect of"),
    "<->": ("It shares a hidden cause with",) * 2,
    "o->": (
        "It causes, or shares a hidden cause with",
        "It is caused by, or shares a hidden cause with",
    ),
    "o-o": ("It is linked, in an open direction, with",) * 2,
}
"""For each symbol, how the source's entry introduces the target, and the target's the source."""


class Neighbour(NamedTuple):
    column: Hashable
    note: str
    """How much earlier or later it is, if the link reaches across time."""
    link: int
    """The number of the link."""


class Entry(NamedTuple):
    """All that a page says of one column."""

    label: Hashable
    reading: list[str]
    is_used: bool
    neighbours: dict[str, list[Neighbour]]
    """By the words that introduce them."""


def write_page(shown: Presentation, title: str | None) -> str:
    """The whole document, in ASCII so that any encoding can write it."""
    links = shown.links(MAX_LINKS)
    entries = _entries(shown, links)
    words = shown.words
    # A column's own past is often its strongest link, but seldom news.
    between_columns = [
        (number, link)
        for number, link in enumerate(links)
        if words.column_and_lag(link.source)[0] != link.target
    ]
    page = (
        _templates()
        .get_template("page.html")
        .render(
            shown=shown,
            words=words,
            title=shown.title() if title is None else str(title),
            links=links,
            is_long=len(links) > _LONG,
            highlights=between_columns[:_HIGHLIGHTS],
            entries=entries,
            number_of={entry.label: number for number, entry in enumerate(entries)},
            figure=figure.draw(shown, links),
            pixels_per_point=figure.PIXELS_PER_POINT,
            arrows=_ARROWS,
            max_remarks=_MAX_REMARKS,
        )
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def write_for_notebook(shown: Presentation) -> str:
    """What is printed, with a picture. It has no script, and no style that could leak out."""
    links = shown.links(_MAX_IN_NOTEBOOK)
    return (
        _templates()
        .get_template("notebook.html")
        .render(
            shown=shown,
            picture=drawing.to_html(shown.graph(), **shown.style()),
            table=printing.table_of(shown, links),
            key=printing.key_to(shown, links),
            on_the_table=printing.on_the_table(shown),
        )
    )


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lowcit.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["sentence"] = sentence
    environment.filters["strength"] = strength_in_words
    # A label could be an object that offers its own HTML, which Jinja2 would take as safe.
    environment.filters["text"] = lambda label: f"{label}"
    return environment


def _entries(shown: Presentation, links: list[Link]) -> list[Entry]:
    words = shown.words
    unused = {*shown.circumstances.set_aside, *columns.roles(shown.circumstances)}
    entries = {
        label: Entry(label, columns.how_read(words, label), label not in unused, {})
        for label in columns.all_columns(shown.circumstances)
    }
    for number, link in enumerate(links):
        source, _ = words.column_and_lag(link.source)
        from_source, from_target = _SIDES[link.symbol]
        earlier = Neighbour(source, words.when(link.source), number)
        entries[link.target].neighbours.setdefault(from_target, []).append(earlier)
        if source != link.target:
            later = Neighbour(link.target, words.when(link.source, "later"), number)
            entries[source].neighbours.setdefault(from_source, []).append(later)
    return list(entries.values())
