"""What a picture shows: the look of each edge, and the legend that explains it.

matplotlib and DOT both paint from this, so they mean the same by a pale line or a hollow head.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import networkx as nx

from lowcit.drawing import styles
from lowcit.drawing.edges import (
    ARROW,
    CIRCLE,
    TAIL,
    Edge,
    Figures,
    Marks,
    Tiers,
    direction_probabilities_of,
    edge_probabilities_of,
    edges_of,
    hidden_flags,
    nodes_of,
    signs_of,
    strengths_of,
    tiers_of,
)
from lowcit.drawing.styles import Style

DOUBTFUL, UNLIKELY = 0.95, 0.5
"""The probabilities below which an edge or a direction is drawn so."""

_THINNEST, _THICKEST = 0.6, 3.6
_LINE = Edge(0, 1, TAIL, TAIL)
_SIGN_COLORS = {1.0: styles.POSITIVE, -1.0: styles.NEGATIVE}


class Stroke(NamedTuple):
    """An edge as it is painted, and the figures behind its look."""

    edge: Edge
    style: Style
    strength: float = math.nan
    edge_probability: float = math.nan
    direction_probability: float = math.nan
    sign: float = math.nan

    @property
    def hollow(self) -> bool:
        return self.direction_probability < DOUBTFUL


class Entry(NamedTuple):
    """A line of the legend."""

    meaning: str
    sample: Stroke
    look: str = ""
    """The sample in words, for a legend that is only text."""


class Picture(NamedTuple):
    texts: list[str]
    hidden: list[bool]
    tier_of: dict[int, int]
    edges: list[Edge]
    """What the layout follows. A stroke may run the other way."""
    strokes: list[Stroke]
    legend: list[Entry]


def picture_of_graph(
    graph: nx.DiGraph,
    *,
    strength: Figures | None = None,
    strength_name: str | None = None,
    edge_probability: Figures | None = None,
    direction_probability: Figures | None = None,
    sign: Figures | None = None,
    marks: Marks | None = None,
    tiers: Tiers | None = None,
    hidden: Iterable[Hashable] = (),
) -> Picture:
    nodes = nodes_of(graph=graph)
    edges = edges_of(graph, nodes, marks)
    strengths = strengths_of(strength, edges, nodes)
    by_strength, legend = _strength_styles(strengths, strength_name or "strength")
    strokes = []
    for edge, style, value, adjacent, directed, its_sign in zip(
        edges,
        by_strength,
        strengths,
        edge_probabilities_of(edge_probability, edges, nodes),
        direction_probabilities_of(direction_probability, edges, nodes),
        signs_of(sign, edges, nodes),
        strict=True,
    ):
        style = style._replace(color=_SIGN_COLORS.get(its_sign, style.color))
        style = style.faded() if adjacent < DOUBTFUL else style
        style = style._replace(linestyle=styles.DASHED) if adjacent < UNLIKELY else style
        strokes.append(Stroke(edge, style, value, adjacent, directed, its_sign))
    legend += _sign_entries(strokes) + _doubt_entries(strokes) + _mark_entries(strokes)
    flags = hidden_flags(hidden, nodes)
    return Picture(list(map(str, nodes)), flags, tiers_of(tiers, nodes), edges, strokes, legend)


def picture_of_difference(
    graph: nx.DiGraph,
    reference: nx.DiGraph,
    *,
    names: tuple[str, str],
    edge_probability: Figures | None,
    direction_probability: Figures | None,
    marks: Marks | None,
    reference_marks: Marks | None,
    tiers: Tiers | None,
) -> Picture:
    if not isinstance(names, tuple | list) or len(names) != 2:
        raise ValueError(f"names must be a pair, such as ('learned', 'true'), not {names!r}.")
    nodes = nodes_of(graph=graph, reference=reference)
    if graph and reference and len(nodes) == len(graph) + len(reference):
        raise ValueError(
            f"The graphs share no node: one has {next(iter(graph))!r}, the other "
            f"{next(iter(reference))!r}. Give them the same labels with networkx.relabel_nodes."
        )
    ours, theirs = (
        {(min(edge[:2]), max(edge[:2])): edge for edge in edges_of(each, nodes, its_marks)}
        for each, its_marks in ((graph, marks), (reference, reference_marks))
    )
    pairs = sorted(ours | theirs)
    shown = [ours.get(pair) or theirs[pair] for pair in pairs]
    strokes, counts = [], Counter[Style]()
    for pair, edge, adjacent, directed in zip(
        pairs,
        shown,
        edge_probabilities_of(edge_probability, shown, nodes),
        direction_probabilities_of(direction_probability, shown, nodes),
        strict=True,
    ):
        if pair not in ours:
            style, adjacent, directed = styles.MISSING, math.nan, math.nan
        elif pair not in theirs:
            style = styles.EXTRA
        else:
            style = styles.SAME if edge == theirs[pair] else styles.REDIRECTED
        counts[style] += 1
        style = style.faded() if adjacent < DOUBTFUL else style
        strokes.append(Stroke(edge, style, math.nan, adjacent, directed))
    meanings = {
        styles.SAME: "same",
        styles.REDIRECTED: f"directed differently, shown as in {names[0]}",
        styles.EXTRA: f"extra: only in {names[0]}",
        styles.MISSING: f"missing: only in {names[1]}",
    }
    legend = [
        Entry(f"{meaning} ({counts[style]})", Stroke(_LINE, style))
        for style, meaning in meanings.items()
    ]
    legend += _doubt_entries(strokes, styles.SAME) + _mark_entries(strokes)
    edges = [theirs.get(pair) or ours[pair] for pair in pairs]
    flags = [False] * len(nodes)
    return Picture(list(map(str, nodes)), flags, tiers_of(tiers, nodes), edges, strokes, legend)


def _strength_styles(strengths: list[float], name: str) -> tuple[list[Style], list[Entry]]:
    """A style for each edge, and entries for the weakest, the median and the strongest."""
    values = sorted({value for value in strengths if not math.isnan(value)})
    if not values:
        return [styles.PLAIN] * len(strengths), []
    largest = max(filter(math.isfinite, values), default=0.0) or 1.0

    def style_of(value: float) -> Style:
        if math.isnan(value):
            return styles.PLAIN._replace(linewidth=0.9, linestyle=styles.DOTTED)
        # By the square root, as test statistics span orders of magnitude.
        share = math.sqrt(min(value / largest, 1.0))
        return styles.PLAIN._replace(linewidth=_THINNEST + (_THICKEST - _THINNEST) * share)

    samples = {
        f"{value:,.0f}" if 10 <= value < 1e7 else f"{value:.2g}": value
        for value in (values[0], values[len(values) // 2], values[-1])
    }
    legend = [
        Entry(f"{name} {text}", Stroke(_LINE, style_of(value))) for text, value in samples.items()
    ]
    if any(map(math.isnan, strengths)):
        legend.append(Entry("not measured", Stroke(_LINE, style_of(math.nan))))
    return list(map(style_of, strengths)), legend


def _sign_entries(strokes: Sequence[Stroke]) -> list[Entry]:
    signs = {stroke.sign for stroke in strokes}
    return [
        Entry(meaning, Stroke(_LINE, Style(_SIGN_COLORS[sign], 1.8)), look)
        for sign, meaning, look in ((1, "positive", "blue"), (-1, "negative", "orange"))
        if sign in signs
    ]


def _doubt_entries(strokes: Sequence[Stroke], sure: Style = styles.PLAIN) -> list[Entry]:
    entries, pale = [], sure.faded()._replace(linewidth=1.8)
    doubtful = [stroke.style for stroke in strokes if stroke.edge_probability < DOUBTFUL]
    if any(style.linestyle != styles.DASHED for style in doubtful):
        entries.append(Entry(f"edge probability < {DOUBTFUL}", Stroke(_LINE, pale), "pale"))
    if any(style.linestyle == styles.DASHED for style in doubtful):
        dashed = Stroke(_LINE, pale._replace(linestyle=styles.DASHED))
        entries.append(Entry(f"edge probability < {UNLIKELY}", dashed, "dashed"))
    if any(stroke.hollow for stroke in strokes):
        hollow = Stroke(Edge(0, 1), styles.PLAIN, direction_probability=0)
        entries.append(Entry(f"direction probability < {DOUBTFUL}", hollow, "hollow head"))
    return entries


def _mark_entries(strokes: Sequence[Stroke]) -> list[Entry]:
    entries, ends = [], {stroke.edge[2:] for stroke in strokes}
    if any(CIRCLE in marks for marks in ends):
        circle = Stroke(Edge(0, 1, TAIL, CIRCLE), styles.PLAIN)
        entries.append(Entry("head or tail unknown", circle, "circle"))
    if (ARROW, ARROW) in ends:
        bidirected = Stroke(Edge(0, 1, ARROW, ARROW), styles.PLAIN)
        entries.append(Entry("hidden common cause", bidirected, "two heads"))
    return entries
