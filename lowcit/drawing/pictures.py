"""What a picture shows: the look of each edge, and the legend that explains it.

matplotlib and DOT both paint from this, so they mean the same by a pale line or a hollow head.
"""

import math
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

DOUBTFUL = 0.95
"""The probability below which an edge is pale, or an arrowhead hollow. It is `evidence.SURE`."""
UNLIKELY = 0.5
"""The probability below which an edge is dashed too, since it is more likely absent."""

_THINNEST = 0.6
"""The width, in points, of an edge with a strength of zero, which must still be seen."""
_THICKEST = 3.6
"""The width, in points, of the strongest edge."""
_LINE = Edge(0, 1, TAIL, TAIL)
"""An edge with no marks, for the samples of a legend."""
_SIGN_COLORS = {1.0: styles.POSITIVE, -1.0: styles.NEGATIVE}
"""The colour of an edge by its sign. Any other edge stays grey."""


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


class LegendEntry(NamedTuple):
    """A line of the legend."""

    meaning: str
    sample: Stroke
    look: str = ""
    """The sample in words, for a legend that is only text."""


class Picture(NamedTuple):
    """All that is shown, before any layout. Nodes are numbered as in `texts`."""

    texts: list[str]
    hidden: list[bool]
    tier_of: dict[int, int]
    edges: list[Edge]
    """What the layout follows. A stroke may run the other way."""
    strokes: list[Stroke]
    legend: list[LegendEntry]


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
    """The picture of `plot_graph`, which describes the arguments."""
    nodes = nodes_of(graph=graph)
    edges = edges_of(graph, nodes, marks)
    strengths = strengths_of(strength, edges, nodes)
    edge_probabilities = edge_probabilities_of(edge_probability, edges, nodes)
    direction_probabilities = direction_probabilities_of(direction_probability, edges, nodes)
    signs = signs_of(sign, edges, nodes)
    strength_styles, legend = _strength_styles(strengths, strength_name or "strength")
    strokes = []
    for index, edge in enumerate(edges):
        stroke = Stroke(
            edge,
            style=_with_sign_and_doubt(
                strength_styles[index], signs[index], edge_probabilities[index]
            ),
            strength=strengths[index],
            edge_probability=edge_probabilities[index],
            direction_probability=direction_probabilities[index],
            sign=signs[index],
        )
        strokes.append(stroke)
    return Picture(
        texts=[str(node) for node in nodes],
        hidden=hidden_flags(hidden, nodes),
        tier_of=tiers_of(tiers, nodes),
        edges=edges,
        strokes=strokes,
        legend=legend + _sign_entries(strokes) + _doubt_entries(strokes) + _mark_entries(strokes),
    )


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
    """The picture of `plot_difference`, which describes the arguments."""
    if not isinstance(names, tuple | list) or len(names) != 2:
        raise ValueError(f"names must be a pair, such as ('learned', 'true'), not {names!r}.")
    nodes = nodes_of(graph=graph, reference=reference)
    if graph and reference and len(nodes) == len(graph) + len(reference):
        raise ValueError(
            f"The graphs share no node: one has {next(iter(graph))!r}, the other "
            f"{next(iter(reference))!r}. Give them the same labels with networkx.relabel_nodes."
        )
    in_graph = _by_pair(edges_of(graph, nodes, marks))
    in_reference = _by_pair(edges_of(reference, nodes, reference_marks))
    pairs = sorted(in_graph | in_reference)
    shown = [in_graph.get(pair) or in_reference[pair] for pair in pairs]
    kinds = [_style_of_difference(in_graph.get(pair), in_reference.get(pair)) for pair in pairs]
    edge_probabilities = edge_probabilities_of(edge_probability, shown, nodes)
    direction_probabilities = direction_probabilities_of(direction_probability, shown, nodes)
    strokes = []
    for index, (edge, style) in enumerate(zip(shown, kinds, strict=True)):
        if style == styles.MISSING:  # The probabilities describe only the edges of `graph`.
            strokes.append(Stroke(edge, style))
            continue
        stroke = Stroke(
            edge,
            style=style.faded() if edge_probabilities[index] < DOUBTFUL else style,
            edge_probability=edge_probabilities[index],
            direction_probability=direction_probabilities[index],
        )
        strokes.append(stroke)
    legend = _difference_entries(kinds, names)
    return Picture(
        texts=[str(node) for node in nodes],
        hidden=[False] * len(nodes),
        tier_of=tiers_of(tiers, nodes),
        edges=[in_reference.get(pair) or in_graph[pair] for pair in pairs],
        strokes=strokes,
        legend=legend + _doubt_entries(strokes, sure=styles.SAME) + _mark_entries(strokes),
    )


def _by_pair(edges: Iterable[Edge]) -> dict[tuple[int, int], Edge]:
    """The edges by their two nodes, the smaller first."""
    return {(min(edge.ends), max(edge.ends)): edge for edge in edges}


def _style_of_difference(in_graph: Edge | None, in_reference: Edge | None) -> Style:
    if in_graph is None:
        return styles.MISSING
    if in_reference is None:
        return styles.EXTRA
    return styles.SAME if in_graph == in_reference else styles.REDIRECTED


def _with_sign_and_doubt(style: Style, sign: float, edge_probability: float) -> Style:
    if sign in _SIGN_COLORS:
        style = style._replace(color=_SIGN_COLORS[sign])
    if edge_probability < DOUBTFUL:
        style = style.faded()
    if edge_probability < UNLIKELY:
        style = style._replace(linestyle=styles.DASHED)
    return style


def _strength_styles(strengths: list[float], name: str) -> tuple[list[Style], list[LegendEntry]]:
    """A style for each edge, and entries for the weakest, the median and the strongest."""
    values = sorted({value for value in strengths if not math.isnan(value)})
    if not values:
        return [styles.PLAIN] * len(strengths), []
    largest = max(filter(math.isfinite, values), default=0.0) or 1.0

    def style_of(value: float) -> Style:
        if math.isnan(value):
            return styles.PLAIN._replace(linewidth=0.9, linestyle=styles.DOTTED)
        # The width follows the square root, since test statistics span orders of magnitude.
        share = math.sqrt(min(value / largest, 1.0))
        return styles.PLAIN._replace(linewidth=_THINNEST + (_THICKEST - _THINNEST) * share)

    # Samples that would read the same are shown once.
    samples = {}
    for value in (values[0], values[len(values) // 2], values[-1]):
        text = f"{value:,.0f}" if 10 <= value < 1e7 else f"{value:.2g}"
        samples[text] = value
    legend = [
        LegendEntry(f"{name} {text}", Stroke(_LINE, style_of(value)))
        for text, value in samples.items()
    ]
    if any(map(math.isnan, strengths)):
        legend.append(LegendEntry("not measured", Stroke(_LINE, style_of(math.nan))))
    return list(map(style_of, strengths)), legend


def _difference_entries(kinds: list[Style], names: tuple[str, str]) -> list[LegendEntry]:
    graph_name, reference_name = names
    meanings = {
        styles.SAME: "same",
        styles.REDIRECTED: f"directed differently, shown as in {graph_name}",
        styles.EXTRA: f"extra: only in {graph_name}",
        styles.MISSING: f"missing: only in {reference_name}",
    }
    return [
        LegendEntry(f"{meaning} ({kinds.count(style)})", Stroke(_LINE, style))
        for style, meaning in meanings.items()
    ]


def _sign_entries(strokes: Sequence[Stroke]) -> list[LegendEntry]:
    signs = {stroke.sign for stroke in strokes}
    entries = []
    for sign, meaning, look in ((1, "positive", "blue"), (-1, "negative", "orange")):
        if sign in signs:
            sample = Stroke(_LINE, Style(_SIGN_COLORS[sign], styles.BOLD_WIDTH))
            entries.append(LegendEntry(meaning, sample, look))
    return entries


def _doubt_entries(strokes: Sequence[Stroke], sure: Style = styles.PLAIN) -> list[LegendEntry]:
    """An entry for each look of doubt that occurs, as a variation on the style `sure`."""
    entries = []
    pale = sure.faded()._replace(linewidth=styles.BOLD_WIDTH)
    doubtful = [stroke.style for stroke in strokes if stroke.edge_probability < DOUBTFUL]
    if any(style.linestyle != styles.DASHED for style in doubtful):
        entries.append(LegendEntry(f"edge probability < {DOUBTFUL}", Stroke(_LINE, pale), "pale"))
    if any(style.linestyle == styles.DASHED for style in doubtful):
        dashed = Stroke(_LINE, pale._replace(linestyle=styles.DASHED))
        entries.append(LegendEntry(f"edge probability < {UNLIKELY}", dashed, "dashed"))
    if any(stroke.hollow for stroke in strokes):
        hollow = Stroke(Edge(0, 1), styles.PLAIN, direction_probability=0)
        entries.append(LegendEntry(f"direction probability < {DOUBTFUL}", hollow, "hollow head"))
    return entries


def _mark_entries(strokes: Sequence[Stroke]) -> list[LegendEntry]:
    """An entry for each of a PAG's special marks that occurs."""
    entries = []
    if any(CIRCLE in stroke.edge.marks for stroke in strokes):
        circle = Stroke(Edge(0, 1, TAIL, CIRCLE), styles.PLAIN)
        entries.append(LegendEntry("head or tail unknown", circle, "circle"))
    if any(stroke.edge.marks == (ARROW, ARROW) for stroke in strokes):
        bidirected = Stroke(Edge(0, 1, ARROW, ARROW), styles.PLAIN)
        entries.append(LegendEntry("hidden common cause", bidirected, "two heads"))
    return entries
