"""One HTML page that needs no other file, and in which a user's text stays text."""

import html
from collections.abc import Iterable

import pandas as pd

from lowcit.evidence.explanations import chance_text

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1F2933; background: white;
       max-width: 80rem; margin: 2rem auto; padding: 0 1.5rem; }
h1 { font-size: 1.4rem; }
h2 { font-size: 1.1rem; margin-top: 2rem; border-bottom: 1px solid #D5DAE0; }
p, li { max-width: 52rem; overflow-wrap: anywhere; }
section { overflow-x: auto; }
svg { display: block; margin: auto; max-width: 100%; height: auto; }
table { border-collapse: collapse; font-size: 0.87rem; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2rem 0.6rem; text-align: left; vertical-align: top; }
td.number { white-space: nowrap; }
tbody tr:nth-child(odd) { background: #F3F4F6; }
</style>"""


def page(title: str, sections: dict[str, str]) -> str:
    """The sections are HTML, by their headings. An empty one is left out."""
    title = html.escape(title)
    body = (
        f"<h2>{name}</h2>\n<section>{text}</section>" for name, text in sections.items() if text
    )
    text = "\n".join([_HEAD, f"<title>{title}</title>", f"<h1>{title}</h1>", *body, "</html>\n"])
    return text.encode("ascii", "xmlcharrefreplace").decode()


def paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{html.escape(text)}</p>" for text in texts if text)


def table(frame: pd.DataFrame, max_rows: int, caption: str = "") -> str:
    """The first rows of a table, if it has any."""
    if frame.empty:
        return ""

    def cell(name: str, value: object) -> str:
        if name in ("source", "target", "column") or not isinstance(value, float):
            return f"<td>{html.escape(str(value))}</td>"
        text = chance_text(value) if name.endswith("_probability") else f"{value:.3g}"
        return f'<td class="number">{"" if pd.isna(value) else html.escape(text)}</td>'

    names = frame.columns.tolist()
    header = "".join(f"<th>{name.replace('_', ' ')}</th>" for name in names)
    rows = "\n".join(
        f"<tr>{''.join(map(cell, names, values))}</tr>"
        for values in frame.head(max_rows).itertuples(index=False)
    )
    more = f"... and {len(frame) - max_rows:,} more." if len(frame) > max_rows else ""
    return (
        f"{paragraphs([caption])}<table><thead><tr>{header}</tr></thead>\n"
        f"<tbody>{rows}</tbody></table>{paragraphs([more])}"
    )
