"""The page's picture: the layout of `plot`, as shapes that a style sheet colours.

Lengths are in points of the layout. The page shows one as `PIXELS_PER_POINT` pixels.
"""

import itertools
import math
import textwrap
import warnings
from collections.abc import Hashable
from typing import NamedTuple

import networkx as nx
import numpy as np
from matplotlib.path import Path

from lowcit.drawing.edges import ARROW, TAIL, nodes_of
from lowcit.drawing.layout import lay_out
from lowcit.drawing.lengths import box_sizes
from lowcit.drawing.pictures import DOUBTFUL, UNLIKELY, Stroke, picture_of_graph
from lowcit.drawing.tips import shaft_and_tips
from lowcit.evidence.tables import pairs_of
from lowcit.reports.presentation import Link, Origin, Presentation
from lowcit.reports.wording import Wording

PIXELS_PER_POINT = 1.3
"""At full size. A label is then 13 pixels high."""
_ALWAYS_DRAWN = 60
"""A picture of up to so many columns and edges is legible, whatever its shape."""
_EDGES_PER_COLUMN = 1.5
"""Past this many, the lines of a larger picture hide each other."""
_MAX_EDGES = 600
"""The most edges that are drawn, which keeps the layout to a few seconds."""
_ASPECT = 1.3
"""The width over the height at which the layout aims."""
_MARGIN = 12.0
"""The blank border around the picture."""
_LINE_WIDTH = 24
"""In characters. A longer label is wrapped."""
_MAX_LINES = 3
"""A label of more lines is cut short. The column's entry has it in full."""
_LINE_HEIGHT = 12.0
"""The distance between the lines of a label."""
_SHEET = np.array([720.0, 980.0])
"""The width and height that one printed sheet holds, with labels of 7 points on A4 or Letter."""
_MAX_SHEETS = 12
"""A picture that needs more is printed only as an overview."""
_SIGNS = {1: "rising", -1: "falling"}
"""The class of a line by its sign."""


class Box(NamedTuple):
    column: Hashable
    """The column that it stands for, also if it is a lag."""
    is_lag: bool
    left: float
    top: float
    width: float
    height: float
    lines: list[tuple[str, float]]
    """Each line of the label, and the height of its middle."""


class Line(NamedTuple):
    link: Link
    classes: str
    width: float
    points: str
    tips: list[tuple[str, str]]
    """The class and the corners of each mark."""


class Band(NamedTuple):
    tier: int
    left: float
    top: float
    width: float
    height: float


class Figure(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    lines: list[Line]
    bands: list[Band]
    looks: set[str]
    """The classes that occur, for the legend."""
    names_values: bool
    """Whether any label names the value that the colours count as high."""
    omits_columns: bool
    sheets: list[str]
    """The view box of each printed part, row by row, if the whole is too large for one sheet."""
    sheets_across: int


def draw(shown: Presentation, links: list[Link]) -> Figure:
    """As much of the graph as one picture can show. `links` are its first edges."""
    whole = shown.graph()
    graph = _legible_part(shown, whole)
    picture = picture_of_graph(graph, **shown.style_of(graph))
    nodes = nodes_of(graph=graph)
    labels = [_label(shown.words, node) for node in nodes]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has its own fonts.
        sizes = box_sizes(["\n".join(label) for label in labels])
    layout = lay_out(sizes, picture.edges, _ASPECT, picture.tier_of)

    link_of = {frozenset((link.source, link.target)): link for link in links}
    lines = []
    for stroke, route in zip(picture.strokes, layout.routes, strict=True):
        link = link_of[frozenset(nodes[end] for end in stroke.edge.ends)]
        lines.append(_line(link, stroke, route + _MARGIN))
    boxes = [
        _box(shown.words, node, label, centre + _MARGIN, size)
        for node, label, centre, size in zip(
            nodes, labels, layout.centres, layout.sizes, strict=True
        )
    ]
    bands = [
        Band(tier, *_rounded(top_left + _MARGIN), *_rounded(bottom_right - top_left))
        for tier, (top_left, bottom_right) in layout.bands.items()
    ]
    extent = np.ceil(layout.extent + 2 * _MARGIN)
    width, height = extent.tolist()
    sheets, sheets_across = _sheets(extent)
    return Figure(
        width=width,
        height=height,
        boxes=boxes,
        lines=lines,
        bands=bands,
        looks=_looks(lines),
        names_values=any(map(shown.words.named_ends, nodes)),
        omits_columns=len(graph) < len(whole),
        sheets=sheets,
        sheets_across=sheets_across,
    )


def _legible_part(shown: Presentation, whole: nx.DiGraph) -> nx.DiGraph:
    """The most notable edges. A large picture omits the columns that then have none."""
    most = min(max(_ALWAYS_DRAWN, int(_EDGES_PER_COLUMN * len(whole))), _MAX_EDGES)
    graph = shown.graph_without(pairs_of(shown.edges)[most:])
    if len(graph) > _ALWAYS_DRAWN:
        return graph.edge_subgraph(graph.edges)
    # The time, the units and the unused columns would look as if they were related to nothing.
    unused = [node for node in shown.circumstances.set_aside if node in graph]
    return nx.restricted_view(graph, [node for node in unused if not graph.degree[node]], [])


def _label(words: Wording, node: Hashable) -> list[str]:
    """The column's name, the value that the colours count as high, and how long before."""
    column, lag = words.column_and_lag(node)
    lines = textwrap.wrap(str(column), _LINE_WIDTH, max_lines=_MAX_LINES, placeholder="\u2026")
    ends = words.named_ends(node)
    if ends is not None:
        _, high = ends
        lines += textwrap.wrap(f"(\u2191 {high})", _LINE_WIDTH, max_lines=1, placeholder="\u2026)")
    return [*lines, words.when(node)] if lag else lines


def _box(
    words: Wording, node: Hashable, label: list[str], centre: np.ndarray, size: np.ndarray
) -> Box:
    column, lag = words.column_and_lag(node)
    _, middle = centre
    heights = middle + _LINE_HEIGHT * (np.arange(len(label)) - (len(label) - 1) / 2)
    left, top = _rounded(centre - size / 2)
    width, height = _rounded(size)
    lines = list(zip(label, _rounded(heights), strict=True))
    return Box(column, lag > 0, left, top, width, height, lines)


def _line(link: Link, stroke: Stroke, route: np.ndarray) -> Line:
    classes = [_SIGNS.get(int(link.sign), "unsigned")]
    if link.belief < DOUBTFUL:
        classes.append("unlikely" if link.belief < UNLIKELY else "uncertain")
    if link.symbol == "--":
        classes.append("open")
    if link.symbol == "<->":
        classes.append("confounded")
    shaft, tips = shaft_and_tips(route, stroke)
    marks = [mark for mark in (stroke.edge.at_head, stroke.edge.at_tail) if mark != TAIL]
    shapes = [
        (_class_of_mark(mark, link), _points(tip.corners))
        for mark, tip in zip(marks, tips, strict=True)
    ]
    # Most of a long route runs straight, and needs no points there.
    simplified = Path(shaft).cleaned(simplify=True)
    corners = np.asarray(simplified.vertices)[simplified.codes != Path.STOP]
    width = round(stroke.style.linewidth, 1)
    return Line(link, " ".join(classes), width, _points(corners), shapes)


def _class_of_mark(mark: str, link: Link) -> str:
    if mark != ARROW:
        return "circle"
    if link.symbol == "?>":
        return "hollow"
    return "assumed" if link.origin == Origin.ASSUMED else "solid"


def _looks(lines: list[Line]) -> set[str]:
    looks = set()
    for line in lines:
        looks.update(line.classes.split())
        looks.update(look for look, _ in line.tips)
    return looks


def _sheets(extent: np.ndarray) -> tuple[list[str], int]:
    """The view boxes of equal parts, which overlap so that no label is only ever cut in two."""
    overlap = 80
    across, down = (math.ceil(count) for count in (extent - overlap) / (_SHEET - overlap))
    counts = np.maximum([across, down], 1)
    if not 1 < counts.prod() <= _MAX_SHEETS:
        return [], 1
    stride_x, stride_y = (extent - overlap) / counts
    size = f"{stride_x + overlap:.0f} {stride_y + overlap:.0f}"
    places = itertools.product(range(counts[1]), range(counts[0]))
    boxes = [f"{column * stride_x:.0f} {row * stride_y:.0f} {size}" for row, column in places]
    return boxes, int(counts[0])


def _rounded(lengths: np.ndarray) -> list[float]:
    return lengths.round(1).tolist()


def _points(corners: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in corners.tolist())
