"""Painting a layout on matplotlib axes. Imported only when something is drawn."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import Collection, LineCollection, PatchCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch, Polygon, Rectangle
from matplotlib.text import Text
from matplotlib.transforms import BboxBase

from lowcit.drawing.edges import ARROW, TAIL
from lowcit.drawing.layout import TIER_MARGIN, Layout, lay_out
from lowcit.drawing.pictures import Picture, Stroke
from lowcit.drawing.styles import INK, LITERAL, TIER_FILL, TIER_INK
from lowcit.support.warnings import warn

_FONT_SIZE, _LEGEND_SIZE, _TITLE_SIZE, _LEGIBLE_SIZE = 10.0, 9.0, 12.0, 3.0
_PADDING, _MARGIN, _OUTLINE = np.array([14.0, 10.0]), 10.0, 0.9
_MAX_SCALE, _MAX_LEGEND_ROWS = 1.3, 7
_MAX_INCHES, _MAX_SQUARE_INCHES = 300, 5000
_INLINE_DPI, _CSS_DPI, _MAX_INLINE_PIXELS = 144, 96, 4_000_000
_BOXES: dict[str, dict[str, Any]] = {
    "observed": {"facecolor": "#EAF1F8", "edgecolor": "#5B7A99", "linestyle": "-"},
    "in no tier": {"facecolor": "white", "edgecolor": "#5B7A99", "linestyle": "-"},
    "hidden": {"facecolor": "white", "edgecolor": "#555555", "linestyle": (0, (3, 2))},
}


def _pyplot_figure(**options: Any) -> Figure:
    import matplotlib.pyplot as plt

    return plt.figure(**options)


def _offscreen_figure(figsize: tuple[float, float], **options: Any) -> Figure:
    dpi = min(_INLINE_DPI, math.sqrt(_MAX_INLINE_PIXELS / math.prod(figsize)))
    return FigureCanvasAgg(Figure(figsize, dpi, facecolor="white", **options)).figure


def draw(
    picture: Picture,
    title: str | None,
    ax: Axes | None,
    new_figure: Callable[..., Figure] = _pyplot_figure,
) -> Axes:
    """Lay the picture out, and paint it on these axes or on a new figure of its size."""
    texts, tier_of = picture.texts, picture.tier_of
    slants = ["italic" if flag else "normal" for flag in picture.hidden]
    sizes = _measure(texts, slants, _FONT_SIZE) + _PADDING
    sizes[:, 0] = np.maximum(sizes[:, 0], 28)
    layout = lay_out(sizes, picture.edges, 1.5 if ax is None else np.divide(*_room(ax)), tier_of)
    kinds = [
        "hidden" if flag else "in no tier" if tier_of and node not in tier_of else "observed"
        for node, flag in enumerate(picture.hidden)
    ]
    entries: list[tuple[str, Any]] = [(entry.meaning, entry.sample) for entry in picture.legend]
    entries += [(kind, Patch(**_BOXES[kind])) for kind in ("hidden", "in no tier") if kind in kinds]
    if ax is None:
        ax = _new_axes(layout.extent, [text for text, _ in entries], title, new_figure)
    ax.set_axis_off()
    if title is not None:
        ax.set_title(str(title), fontsize=_TITLE_SIZE, color=INK, **LITERAL)
    scale = _frame(ax, layout.extent, _add_legend(ax, entries) if entries else 0.0)
    if texts and scale * _FONT_SIZE < _LEGIBLE_SIZE:
        width, height = np.ceil(layout.extent / 72)
        warn(
            f"The labels shrank to {scale * _FONT_SIZE:.1f} points to fit. At full size the "
            f"picture takes {width:.0f} by {height:.0f} inches: give it more room, draw a "
            "subgraph, or export it with to_dot()."
        )
    labels = [
        ax.text(x, y, text, style=slant, color=INK, **LITERAL)
        for (x, y), text, slant in zip(layout.centres, texts, slants, strict=True)
    ]
    labels += _add_bands(ax, layout)
    for label in labels:
        label.set(ha="center", va="center", clip_on=True, in_layout=False)
    outlines = [*_add_edges(ax, layout, picture), _add_boxes(ax, layout, kinds)]
    rooms = np.vstack([layout.sizes, *[(TIER_MARGIN, 2 * _FONT_SIZE)] * len(layout.bands)])
    rescaler = _Rescaler(labels, rooms, outlines)
    ax.add_artist(rescaler)
    rescaler.rescale(None)
    return ax


def render_png(picture: Picture, title: str | None) -> tuple[bytes, int]:
    """The picture as a PNG, and its width on a page in CSS pixels."""
    figure: Any = draw(picture, title, None, _offscreen_figure).figure
    figure.canvas.print_png(png := io.BytesIO())
    return png.getvalue(), round(figure.get_figwidth() * _CSS_DPI)


def render_svg(picture: Picture) -> str:
    """The picture as an ``<svg>`` element, which is the same on every call."""
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "lowcit"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
        figure: Any = draw(picture, None, None, _offscreen_figure).figure
        figure.savefig(svg := io.StringIO(), format="svg", facecolor="white", metadata=metadata)
    return "<svg" + svg.getvalue().partition("<svg")[2]


class _Rescaler(Artist):
    """Drawn first, it sizes text and lines to the axes, which resizing and zooming change."""

    axes: Axes
    zorder = -1

    def __init__(self, labels: list[Text], boxes: np.ndarray, outlines: list[Any]) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._labels, self._boxes = labels, boxes
        self._outlines = [(lines, np.array(lines.get_linewidth())) for lines in outlines]
        self._fitted_to: tuple[float, float] | None = None

    def draw(self, renderer: Any) -> None:
        self.rescale(renderer)

    def rescale(self, renderer: Any) -> None:
        pixels, dpi = abs(self.axes.transData.get_matrix()[0, 0]), self.figure.dpi
        if self._fitted_to == (pixels, dpi):
            return
        self._fitted_to = pixels, dpi
        scale = pixels * 72 / dpi
        for lines, widths in self._outlines:
            lines.set_linewidth(widths * scale)
        # Small glyphs snap to whole pixels, and matplotlib has no size below one point.
        size = max(1.0, _FONT_SIZE * scale)
        for label, box in zip(self._labels, self._boxes * pixels, strict=True):
            label.set(visible=True, fontsize=size)
            while (label.get_window_extent(renderer).size > box).any():
                if size == 1:
                    label.set_visible(False)
                    break
                size = max(1.0, 0.92 * size)
                label.set_fontsize(size)
        for label in self._labels:
            label.set_fontsize(size)


def _measure(texts: Sequence[str], slants: Sequence[str], font_size: float) -> np.ndarray:
    """Widths and heights in points, at a resolution where hinting does not matter."""
    figure = Figure(figsize=(1, 1), dpi=288)
    renderer = FigureCanvasAgg(figure).get_renderer()
    probe = figure.text(0, 0, "", fontsize=font_size, **LITERAL)
    sizes = np.zeros((len(texts), 2))
    for index, (text, slant) in enumerate(zip(texts, slants, strict=True)):
        probe.set(text=text or " ", style=slant)
        sizes[index] = _in_points(probe.get_window_extent(renderer), figure.dpi)
    return sizes


def _in_points(box: BboxBase, dpi: float) -> np.ndarray:
    return np.array(box.size) * 72 / dpi


def _room(ax: Axes) -> np.ndarray:
    """The width and height allotted to the axes, in points."""
    return _in_points(ax.figure.bbox, ax.figure.dpi) * ax.get_position(original=True).size


def _new_axes(
    extent: np.ndarray, legend: list[str], title: str | None, new_figure: Callable[..., Figure]
) -> Axes:
    """A figure that holds the picture at full size, or as near that as memory allows."""
    size = extent + 2 * _MARGIN
    if legend:
        widths = _measure(legend, ["normal"] * len(legend), _LEGEND_SIZE)[:, 0] + 50
        size[0] = max(size[0], min(widths.sum(), 440))
        for columns in _column_counts(len(legend)):
            if sum(column.max() for column in np.array_split(widths, columns)) <= size[0]:
                break
        footer = 14 * math.ceil(len(legend) / columns) + 12
        size[1] = max(size[1], footer) + footer  # a legend may take half of the height
    heading = np.zeros(2)
    if title is not None:
        heading = _measure([str(title)], ["normal"], _TITLE_SIZE)[0] * 1.05 + 16
    inches = np.maximum(size, [max(heading[0], 144), 72]) / 72
    inches *= min(1, _MAX_INCHES / inches.max(), math.sqrt(_MAX_SQUARE_INCHES / inches.prod()))
    height = inches[1] + heading[1] / 72
    figure = new_figure(figsize=(inches[0], height), layout="none")
    return figure.add_axes((0, 0, 1, inches[1] / height))


def _column_counts(entries: int) -> list[int]:
    """The columns of a legend in one row, in two, and so on."""
    return [math.ceil(entries / rows) for rows in range(1, min(entries, _MAX_LEGEND_ROWS) + 1)]


def _add_legend(ax: Axes, entries: list[tuple[str, Any]]) -> float:
    """A legend at the foot, folded and then shrunk until it fits; returns its height."""
    width, height = _room(ax)
    folds, font_size = _column_counts(len(entries)), _LEGEND_SIZE
    while True:
        legend = ax.legend(
            [handle for _, handle in entries],
            ["entry"] * len(entries),
            handler_map={Stroke: _StrokeHandler()},
            loc="lower center",
            ncols=folds[0],
            fontsize=font_size,
            frameon=False,
            handlelength=2.6,
            columnspacing=1.5,
        )
        # Set afterwards, since a legend would skip text that starts with an underscore.
        for label, (text, _) in zip(legend.get_texts(), entries, strict=True):
            label.set(text=text, color=INK, **LITERAL)
        taken = _in_points(legend.get_window_extent(), ax.figure.dpi)
        if (taken[0] <= width and taken[1] <= height / 2) or font_size < 2:
            return min(taken[1] + font_size / 2, 0.6 * height)
        if len(folds) > 1 and taken[1] <= height / 3:
            folds.pop(0)
        else:
            font_size *= 0.88


class _StrokeHandler:
    """Paints a sample in the legend as the edges themselves are painted."""

    def legend_artist(self, _legend: Any, stroke: Stroke, font_size: float, box: Any) -> Artist:
        scale, color = font_size / _LEGEND_SIZE, stroke.style.color
        route = np.linspace((0, box.height / 2), (box.width, box.height / 2), 20) / scale
        shaft, tips = _shape(route, stroke)
        line = Line2D(*(shaft * scale).T, solid_capstyle="butt", **stroke.style._asdict())
        box.add_artist(line)
        for corners, fill, width in tips:
            box.add_artist(Polygon(corners * scale, fc=fill, ec=color, lw=width * scale))
        return line


def _frame(ax: Axes, extent: np.ndarray, footer: float) -> float:
    """Centre the picture above the footer; returns the points on paper to a layout point."""
    room = _room(ax) - [0, footer]
    scale = min(_MAX_SCALE, *(room / (extent + 2 * _MARGIN)))
    low, high = (extent - room / scale) / 2, (extent + room / scale) / 2
    ax.set(xlim=(low[0], high[0]), ylim=(high[1] + footer / scale, low[1]), aspect="equal")
    ax.apply_aspect()
    return scale


def _add_bands(ax: Axes, layout: Layout) -> list[Text]:
    """Shade each tier; returns their labels."""
    labels = []
    for tier, (corner, opposite) in layout.bands.items():
        ax.add_artist(Rectangle(corner, *(opposite - corner), fc=TIER_FILL, lw=0, zorder=0))
        place = corner[0] + TIER_MARGIN / 2, (corner[1] + opposite[1]) / 2
        labels.append(ax.text(*place, f"tier {tier}", color=TIER_INK, **LITERAL))
    return labels


def _add_boxes(ax: Axes, layout: Layout, kinds: Sequence[str]) -> Collection:
    patches = [
        FancyBboxPatch(
            centre - size / 2,
            size[0],
            size[1],
            boxstyle=f"round,pad=0,rounding_size={8 if kind == 'hidden' else 4}",
            linewidth=_OUTLINE,
            **_BOXES[kind],
        )
        for centre, size, kind in zip(layout.centres, layout.sizes, kinds, strict=True)
    ]
    boxes = PatchCollection(patches, match_original=bool(patches), zorder=2, gid="nodes")
    return ax.add_collection(boxes, autolim=False)


def _add_edges(ax: Axes, layout: Layout, picture: Picture) -> list[Collection]:
    shafts, tips, colors = [], [], []
    for route, laid, stroke in zip(layout.routes, picture.edges, picture.strokes, strict=True):
        shaft, ends = _shape(route if stroke.edge.tail == laid.tail else route[::-1], stroke)
        shafts.append(shaft)
        tips += ends
        colors += [stroke.style.color] * len(ends)
    marks = PolyCollection(
        [corners for corners, _, _ in tips],
        facecolors=[fill for _, fill, _ in tips],
        edgecolors=colors,
        linewidths=[width for _, _, width in tips] or 0,
        zorder=2.5,
        gid="arrows",
    )
    styles = [stroke.style for stroke in picture.strokes]
    lines = LineCollection(
        shafts,
        colors=[style.color for style in styles],
        linewidths=[style.linewidth for style in styles] or 1,
        linestyles=[style.linestyle for style in styles] or "-",
        zorder=1,
        gid="edges",
    )
    return [ax.add_collection(collection, autolim=False) for collection in (marks, lines)]


def _shape(
    route: np.ndarray, stroke: Stroke
) -> tuple[np.ndarray, list[tuple[np.ndarray, str, float]]]:
    """The shaft, and the corners, fill and outline width of the mark at each end that has one."""
    tips = []
    for mark in (stroke.edge.at_head, stroke.edge.at_tail):
        if mark != TAIL:
            solid = mark == ARROW and not stroke.hollow
            # An outline needs room for the white inside it.
            width = stroke.style.linewidth if solid else max(stroke.style.linewidth, 2.0)
            route, corners = (_arrow if mark == ARROW else _circle)(route, width)
            tips.append(
                (corners, stroke.style.color, 0.0) if solid else (corners, "white", _OUTLINE)
            )
        route = route[::-1]
    return route, tips


def _cut(route: np.ndarray, length: float) -> tuple[np.ndarray, np.ndarray]:
    """The route cut short, so that a thick line does not blunt its mark, and the way back."""
    tip = route[-1]
    last = np.flatnonzero(np.linalg.norm(route - tip, axis=1) > length)[-1]
    back = (route[last] - tip) / np.linalg.norm(route[last] - tip)
    return np.vstack([route[: last + 1], tip + (length - 1) * back]), back


def _arrow(route: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    length, tip = 5.5 + 1.1 * width, route[-1]
    shaft, back = _cut(route, length)
    base, side = tip + length * back, np.array([-back[1], back[0]]) * (2 + 0.65 * width)
    return shaft, np.array([tip, base + side, base - side])


def _circle(route: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    radius, angles = 2 + 0.4 * width, np.linspace(0, 2 * np.pi, 24, endpoint=False)
    shaft, back = _cut(route, 2 * radius)
    return shaft, route[-1] + radius * (back + np.column_stack([np.cos(angles), np.sin(angles)]))
