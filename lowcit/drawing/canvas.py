"""Painting a layout on matplotlib axes. Imported only when something is drawn."""

import io
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import Collection, LineCollection, PatchCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Patch, Rectangle
from matplotlib.text import Text

from lowcit.drawing import legends
from lowcit.drawing.layout import TIER_MARGIN, GraphLayout, lay_out
from lowcit.drawing.lengths import LABEL_SIZE, POINTS_PER_INCH, box_sizes, measure_texts, room_of
from lowcit.drawing.pictures import Picture
from lowcit.drawing.styles import INK, LITERAL, OUTLINE_WIDTH, TIER_FILL, TIER_INK
from lowcit.drawing.tips import shaft_and_tips
from lowcit.support.warnings import warn

_TITLE_SIZE = 12.0
"""The size of the title, in points. It does not scale with the picture."""
_LEGIBLE_SIZE = 3.0
"""The size, in points, below which labels cannot be read, so that the user is warned."""
_MARGIN = 10.0
"""The blank border around the picture, in points."""
_MAX_SCALE = 1.3
"""The most that a picture is enlarged to fill its axes, so that a small graph is not huge."""
_MAX_INCHES = 300
"""The longest side of a new figure, since matplotlib limits the pixels on a side."""
_MAX_SQUARE_INCHES = 5000
"""The largest area of a new figure, which bounds the memory that its pixels take."""
_INLINE_DPI = 144
"""The pixels per inch of an inline image: more than a page's, so that it stays sharp."""
_CSS_DPI = 96
"""The pixels per inch by which a browser sizes an image."""
_MAX_INLINE_PIXELS = 4_000_000
"""The most pixels of an inline image, since it is stored in the notebook or page."""
_BOXES: dict[str, dict[str, Any]] = {
    "observed": {"facecolor": "#EAF1F8", "edgecolor": "#5B7A99", "linestyle": "-"},
    "in no tier": {"facecolor": "white", "edgecolor": "#5B7A99", "linestyle": "-"},
    "hidden": {"facecolor": "white", "edgecolor": "#555555", "linestyle": (0, (3, 2))},
}
"""The look of each kind of box, by the name that the legend gives it."""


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
    slants = ["italic" if is_hidden else "normal" for is_hidden in picture.hidden]
    sizes = box_sizes(picture.texts, slants)
    layout = lay_out(sizes, picture.edges, _aspect(ax), picture.tier_of)
    kinds = [_box_kind(picture, node) for node in range(len(picture.texts))]
    samples = _legend_samples(picture, kinds)

    if ax is None:
        ax = _new_axes(layout.extent, samples, title, new_figure)
    ax.set_axis_off()
    if title is not None:
        ax.set_title(str(title), fontsize=_TITLE_SIZE, color=INK, **LITERAL)
    legend_height = legends.add_legend(ax, samples) if samples else 0.0
    scale = _frame(ax, layout.extent, legend_height)
    if picture.texts:
        _warn_if_illegible(scale * LABEL_SIZE, layout.extent)

    labels = [
        ax.text(x, y, text, style=slant, color=INK, **LITERAL)
        for (x, y), text, slant in zip(layout.centres, picture.texts, slants, strict=True)
    ]
    tier_labels = _add_bands(ax, layout)
    labels += tier_labels
    for label in labels:
        label.set(ha="center", va="center", clip_on=True, in_layout=False)
    outlines = _add_edges(ax, layout, picture)
    outlines.append(_add_boxes(ax, layout, kinds))

    tier_label_boxes = [(TIER_MARGIN, 2 * LABEL_SIZE)] * len(tier_labels)
    rescaler = _Rescaler(labels, np.vstack([layout.sizes, *tier_label_boxes]), outlines)
    ax.add_artist(rescaler)
    rescaler.rescale(renderer=None)
    return ax


def render_png(picture: Picture, title: str | None) -> tuple[bytes, int]:
    """The picture as a PNG, and its width on a page in CSS pixels."""
    figure: Any = draw(picture, title, ax=None, new_figure=_offscreen_figure).figure
    png = io.BytesIO()
    figure.canvas.print_png(png)
    return png.getvalue(), round(figure.get_figwidth() * _CSS_DPI)


def _aspect(ax: Axes | None) -> float:
    """The width over the height at which the layout aims."""
    if ax is None:
        return 1.5
    width, height = room_of(ax)
    return width / height


def _box_kind(picture: Picture, node: int) -> str:
    if picture.hidden[node]:
        return "hidden"
    if picture.tier_of and node not in picture.tier_of:
        return "in no tier"
    return "observed"


def _legend_samples(picture: Picture, kinds: Sequence[str]) -> legends.Samples:
    samples: legends.Samples = [(entry.meaning, entry.sample) for entry in picture.legend]
    for kind in ("hidden", "in no tier"):
        if kind in kinds:
            samples.append((kind, Patch(**_BOXES[kind])))
    return samples


def _new_axes(
    extent: np.ndarray,
    samples: legends.Samples,
    title: str | None,
    new_figure: Callable[..., Figure],
) -> Axes:
    """A figure that holds the picture at full size, or as near that as memory allows."""
    width, height = extent + 2 * _MARGIN
    if samples:
        width, legend_height = legends.estimate_size(samples, width)
        # A legend may take no more than half of the height.
        height = max(height, legend_height) + legend_height
    title_height = 0.0
    if title is not None:
        # The title gets some slack, since it is wider at some resolutions.
        title_width, title_height = measure_texts([str(title)], _TITLE_SIZE)[0] * 1.05 + 16
        width = max(width, title_width)

    least_inches = (2, 1)
    inches = np.maximum(np.array([width, height]) / POINTS_PER_INCH, least_inches)
    inches *= min(1, _MAX_INCHES / inches.max(), math.sqrt(_MAX_SQUARE_INCHES / inches.prod()))
    axes_width, axes_height = inches
    figure_height = axes_height + title_height / POINTS_PER_INCH
    figure = new_figure(figsize=(axes_width, figure_height), layout="none")
    return figure.add_axes((0, 0, 1, axes_height / figure_height))


def _frame(ax: Axes, extent: np.ndarray, legend_height: float) -> float:
    """Centre the picture above the legend; returns the points on paper to a layout point."""
    room = room_of(ax) - [0, legend_height]
    scale = min(_MAX_SCALE, *(room / (extent + 2 * _MARGIN)))
    left, top = (extent - room / scale) / 2
    right, bottom = (extent + room / scale) / 2
    ax.set(xlim=(left, right), ylim=(bottom + legend_height / scale, top), aspect="equal")
    ax.apply_aspect()
    return scale


def _warn_if_illegible(font_size: float, extent: np.ndarray) -> None:
    if font_size < _LEGIBLE_SIZE:
        width, height = np.ceil(extent / POINTS_PER_INCH)
        warn(
            f"The labels shrank to {font_size:.1f} points to fit. At full size the "
            f"picture takes {width:.0f} by {height:.0f} inches: give it more room, draw a "
            "subgraph, or export it with to_dot()."
        )


def _add_bands(ax: Axes, layout: GraphLayout) -> list[Text]:
    """Shade each tier; returns their labels."""
    labels = []
    for tier, ((left, top), (right, bottom)) in layout.bands.items():
        band = Rectangle(
            (left, top), right - left, bottom - top, facecolor=TIER_FILL, linewidth=0, zorder=0
        )
        ax.add_artist(band)
        x = left + TIER_MARGIN / 2
        y = (top + bottom) / 2
        labels.append(ax.text(x, y, f"tier {tier}", color=TIER_INK, **LITERAL))
    return labels


def _add_boxes(ax: Axes, layout: GraphLayout, kinds: Sequence[str]) -> Collection:
    patches = []
    for centre, size, kind in zip(layout.centres, layout.sizes, kinds, strict=True):
        width, height = size
        corner_radius = 8 if kind == "hidden" else 4
        patch = FancyBboxPatch(
            centre - size / 2,
            width,
            height,
            boxstyle=f"round,pad=0,rounding_size={corner_radius}",
            linewidth=OUTLINE_WIDTH,
            **_BOXES[kind],
        )
        patches.append(patch)
    boxes = PatchCollection(patches, match_original=bool(patches), zorder=2, gid="nodes")
    return ax.add_collection(boxes, autolim=False)


def _add_edges(ax: Axes, layout: GraphLayout, picture: Picture) -> list[Collection]:
    shafts = []
    tips = []
    for route, edge, stroke in zip(layout.routes, picture.edges, picture.strokes, strict=True):
        runs_as_laid_out = stroke.edge.tail == edge.tail
        shaft, its_tips = shaft_and_tips(route if runs_as_laid_out else route[::-1], stroke)
        shafts.append(shaft)
        tips += its_tips
    marks = PolyCollection(
        [tip.corners for tip in tips],
        facecolors=[tip.fill for tip in tips],
        edgecolors=[tip.outline for tip in tips],
        linewidths=[tip.outline_width for tip in tips] or 0,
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


class _Rescaler(Artist):
    """Drawn first, it sizes text and lines to the axes, which resizing and zooming change."""

    axes: Axes
    zorder = -1

    def __init__(self, labels: list[Text], boxes: np.ndarray, outlines: list[Any]) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._labels = labels
        self._boxes = boxes
        self._outlines = [(lines, np.array(lines.get_linewidth())) for lines in outlines]
        self._fitted_to: tuple[float, float] | None = None

    def draw(self, renderer: Any) -> None:
        self.rescale(renderer)

    def rescale(self, renderer: Any) -> None:
        pixels_per_point = abs(self.axes.transData.get_matrix()[0, 0])
        resolution = (pixels_per_point, self.figure.dpi)
        if resolution == self._fitted_to:
            return
        self._fitted_to = resolution
        scale = pixels_per_point * POINTS_PER_INCH / self.figure.dpi
        for lines, widths in self._outlines:
            lines.set_linewidth(widths * scale)
        self._fit_labels(LABEL_SIZE * scale, self._boxes * pixels_per_point, renderer)

    def _fit_labels(self, font_size: float, pixel_boxes: np.ndarray, renderer: Any) -> None:
        """Shrink all labels alike until each fits its box, and hide those that never do.

        Small glyphs snap to whole pixels, so a label does not shrink in step with its box.
        """
        smallest = 1.0  # matplotlib has no size below one point.
        font_size = max(smallest, font_size)
        for label, box in zip(self._labels, pixel_boxes, strict=True):
            label.set(visible=True, fontsize=font_size)
            while (label.get_window_extent(renderer).size > box).any():
                if font_size == smallest:
                    label.set_visible(False)
                    break
                font_size = max(smallest, 0.92 * font_size)
                label.set_fontsize(font_size)
        for label in self._labels:
            label.set_fontsize(font_size)
