"""Export to Graphviz's DOT language."""

import math
import re
from collections import Counter, defaultdict
from typing import Any

import networkx as nx

from lowcit.drawing import styles
from lowcit.drawing.edges import ARROW, CIRCLE, TAIL
from lowcit.drawing.pictures import Picture, Stroke, picture_of_graph

_SHAPES = {TAIL: "none", ARROW: "normal", CIRCLE: "odot"}
"""Graphviz's name for the shape of each mark."""
_KEYWORDS = {"digraph", "edge", "graph", "node", "strict", "subgraph"}
"""The reserved words of DOT, which are not used as identifiers."""
_PLAIN_NAME = re.compile(r"\w[\w .-]*")
"""The texts that can serve as identifiers, since they need no escape."""
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": "&#13;", "&": "&amp;"})
"""Graphviz expands backslash escapes and HTML entities even inside quotes."""


def to_dot(graph: nx.DiGraph, **options: Any) -> str:
    """Write a graph of any size in Graphviz's language, with the looks of `plot_graph`.

    Parameters
    ----------
    graph : networkx.DiGraph
        A pair of opposite arcs is one undirected edge.
    **options
        Those of `plot_graph`, except `title` and `ax`. A strength sets ``penwidth`` and
        ``tooltip``. Probabilities and signs are also attributes of their edges, by the same names.
        A tier is a cluster; no edge is added to put the tiers in order.

    Returns
    -------
    str
        A node's identifier is its text if that is plain and unique. Any other node is numbered,
        and has its text in ``label``. Undirected edges have ``dir=none``, and the legend is the
        graph's ``label``.

    Examples
    --------
    >>> '"rain" -> "wet";' in to_dot(nx.DiGraph([("rain", "wet")]))
    True
    """
    picture = picture_of_graph(graph, **options)
    identifiers = _identifiers(picture.texts)
    names = [f'"{identifier}"' for identifier in identifiers]
    lines = ["node [shape=box, style=rounded];"]
    for node, text in enumerate(picture.texts):
        attributes = []
        if identifiers[node] != text:
            attributes.append(f"label={_quoted(text)}")
        if picture.hidden[node]:
            attributes.append('style="rounded,dashed"')
        lines.append(_statement(names[node], attributes))
    lines += _clusters(picture, names)
    for stroke in picture.strokes:
        subject = f"{names[stroke.edge.tail]} -> {names[stroke.edge.head]}"
        lines.append(_statement(subject, _mark_attributes(stroke) + _look_attributes(stroke)))
    legend = _legend(picture, options.get("strength_name"))
    if legend:
        lines.append(f"label={_quoted(legend)};")
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _legend(picture: Picture, strength_name: str | None) -> str:
    lines = [f"{entry.look}: {entry.meaning}" for entry in picture.legend if entry.look]
    measured = any(not math.isnan(stroke.strength) for stroke in picture.strokes)
    if measured and strength_name:
        lines.insert(0, f"width: {strength_name}")
    return "\n".join(lines)


def _clusters(picture: Picture, names: list[str]) -> list[str]:
    """A shaded subgraph for each tier."""
    tier_of = picture.tier_of
    members = defaultdict(list)
    for node, tier in tier_of.items():
        members[tier].append(f"{names[node]};")
    tiers_with_inner_edges = {
        tier_of.get(edge.tail)
        for edge in picture.edges
        if tier_of.get(edge.tail) == tier_of.get(edge.head)
    }
    clusters = []
    for tier, nodes in sorted(members.items()):
        one_row = "" if tier in tiers_with_inner_edges else "rank=same; "
        clusters.append(
            f'subgraph cluster_{tier} {{ label="tier {tier}"; labeljust=l; style=filled; '
            f'color="{styles.TIER_FILL}"; {one_row}{" ".join(nodes)} }}'
        )
    return clusters


def _mark_attributes(stroke: Stroke) -> list[str]:
    """The attributes by which an edge's ends differ from a plain arrow's."""
    at_tail = _SHAPES[stroke.edge.at_tail]
    at_head = "empty" if stroke.hollow else _SHAPES[stroke.edge.at_head]
    if at_tail == at_head == "none":
        return ["dir=none"]
    attributes = []
    if at_tail != "none":
        attributes += ["dir=both", f"arrowtail={at_tail}"]
    if at_head != "normal":
        attributes.append(f"arrowhead={at_head}")
    return attributes


def _look_attributes(stroke: Stroke) -> list[str]:
    """An edge's width, colour and pattern, and the figures behind them."""
    attributes = []
    if not math.isnan(stroke.strength):
        attributes += [f"penwidth={stroke.style.linewidth:.2f}", f'tooltip="{stroke.strength:.6g}"']
    if stroke.hollow:  # A thick outline would fill a head of the usual size.
        attributes.append(f"arrowsize={1 + stroke.style.linewidth / 5:.2f}")
    if stroke.style.color != styles.PLAIN.color:
        attributes.append(f'color="{stroke.style.color}"')
    if stroke.style.linestyle == styles.DASHED:
        attributes.append("style=dashed")
    for name in ("edge_probability", "direction_probability", "sign"):
        value = getattr(stroke, name)
        if not math.isnan(value):
            attributes.append(f'{name}="{value:.6g}"')
    return attributes


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def _identifiers(texts: list[str]) -> list[str]:
    """Each node's text if that is plain and unique, and otherwise its number."""
    uses = Counter(texts)
    identifiers = []
    for number, text in enumerate(texts):
        is_plain = _PLAIN_NAME.fullmatch(text) and text.lower() not in _KEYWORDS
        identifiers.append(text if is_plain and uses[text] == 1 else f"#{number}")
    return identifiers


def _statement(subject: str, attributes: list[str]) -> str:
    return f"{subject} [{', '.join(attributes)}];" if attributes else f"{subject};"
