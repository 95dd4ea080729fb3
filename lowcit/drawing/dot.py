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
_KEYWORDS = {"digraph", "edge", "graph", "node", "strict", "subgraph"}
_PLAIN_NAME = re.compile(r"\w[\w .-]*")
# Graphviz expands backslash escapes and HTML entities even inside quotes.
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": "&#13;", "&": "&amp;"})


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
    names = [f'"{name}"' for name in _identifiers(picture.texts)]
    lines = ["node [shape=box, style=rounded];"]
    for name, text, is_hidden in zip(names, picture.texts, picture.hidden, strict=True):
        attributes = [] if name[1:-1] == text else [f"label={_quoted(text)}"]
        if is_hidden:
            attributes.append('style="rounded,dashed"')
        lines.append(_statement(name, attributes))
    lines += _clusters(picture, names)
    for stroke in picture.strokes:
        subject = f"{names[stroke.edge.tail]} -> {names[stroke.edge.head]}"
        lines.append(_statement(subject, _ends(stroke) + _look(stroke)))
    legend = [f"{entry.look}: {entry.meaning}" for entry in picture.legend if entry.look]
    measured = any(not math.isnan(stroke.strength) for stroke in picture.strokes)
    if measured and (strength_name := options.get("strength_name")):
        legend.insert(0, f"width: {strength_name}")
    if text := "\n".join(legend):
        lines.append(f"label={_quoted(text)};")
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _clusters(picture: Picture, names: list[str]) -> list[str]:
    tier_of, members = picture.tier_of, defaultdict(list)
    for node, tier in tier_of.items():
        members[tier].append(f"{names[node]};")
    # A tier with an arrow inside needs more than one row.
    deep = {tier_of.get(a) for a, b, *_ in picture.edges if tier_of.get(a) == tier_of.get(b)}
    return [
        f'subgraph cluster_{tier} {{ label="tier {tier}"; labeljust=l; style=filled; '
        f'color="{styles.TIER_FILL}"; {"rank=same; " * (tier not in deep)}{" ".join(nodes)} }}'
        for tier, nodes in sorted(members.items())
    ]


def _ends(stroke: Stroke) -> list[str]:
    at_tail, at_head = _SHAPES[stroke.edge.at_tail], _SHAPES[stroke.edge.at_head]
    at_head = "empty" if stroke.hollow else at_head
    if at_tail == at_head == "none":
        return ["dir=none"]
    attributes = [] if at_tail == "none" else ["dir=both", f"arrowtail={at_tail}"]
    return attributes if at_head == "normal" else [*attributes, f"arrowhead={at_head}"]


def _look(stroke: Stroke) -> list[str]:
    attributes = []
    if not math.isnan(stroke.strength):
        attributes += [f"penwidth={stroke.style.linewidth:.2f}", f'tooltip="{stroke.strength:.6g}"']
    if stroke.hollow:  # a thick outline would fill the head
        attributes.append(f"arrowsize={1 + stroke.style.linewidth / 5:.2f}")
    if stroke.style.color != styles.PLAIN.color:
        attributes.append(f'color="{stroke.style.color}"')
    if stroke.style.linestyle == styles.DASHED:
        attributes.append("style=dashed")
    for name in ("edge_probability", "direction_probability", "sign"):
        if not math.isnan(value := getattr(stroke, name)):
            attributes.append(f'{name}="{value:.6g}"')
    return attributes


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def _identifiers(texts: list[str]) -> list[str]:
    uses = Counter(texts)
    return [
        text
        if uses[text] == 1 and _PLAIN_NAME.fullmatch(text) and text.lower() not in _KEYWORDS
        else f"#{number}"
        for number, text in enumerate(texts)
    ]


def _statement(subject: str, attributes: list[str]) -> str:
    return f"{subject} [{', '.join(attributes)}];" if attributes else f"{subject};"
