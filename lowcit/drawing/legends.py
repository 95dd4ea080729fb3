"""The legend at the foot of a picture. Imported only when something is drawn."""

import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon

from lowcit.drawing.lengths import measure_texts, room_of, size_in_points
from lowcit.drawing.pictures import Stroke
from lowcit.drawing.styles import INK, LITERAL
from lowcit.drawing.tips import shaft_and_tips

Samples = list[tuple[str, Stroke | Patch]]
"""Each line of a legend: its text, and the edge or box that is painted beside it."""

_FONT_SIZE = 9.0
"""The size of the legend's text, in points, a little below that of the nodes' labels."""
_MAX_ROWS = 7
"""The most rows into which a legend is folded. After that its text shrinks."""


def estimate_size(samples: Samples, picture_width: float) -> tuple[float, float]:
    """The width that a picture needs with this legend, and the legend's height, in points."""
    text_widths, _ = measure_texts([text for text, _ in samples], _FONT_SIZE).T
    entry_widths = text_widths + 50  # The sample and the gaps take this much.
    # A narrow picture is widened for its legend, but only to about the width of a page's text.
    width = max(picture_width, min(entry_widths.sum(), 440))
    for columns in _column_counts(len(samples)):
        if sum(column.max() for column in np.array_split(entry_widths, columns)) <= width:
            break
    rows = math.ceil(len(samples) / columns)
    row_height = 14
    padding = 12
    return width, rows * row_height + padding


def add_legend(ax: Axes, samples: Samples) -> float:
    """Add a legend, folded and then shrunk until it fits; returns its height in points."""
    room_width, room_height = room_of(ax)
    column_counts = _column_counts(len(samples))
    font_size = _FONT_SIZE
    while True:
        width, height = _replace_legend(ax, samples, column_counts[0], font_size)
        fits = width <= room_width and height <= room_height / 2
        if fits or font_size < 2:
            return min(height + font_size / 2, 0.6 * room_height)
        if len(column_counts) > 1 and height <= room_height / 3:
            column_counts.pop(0)
        else:
            font_size *= 0.88


def _column_counts(entries: int) -> list[int]:
    """The columns of a legend in one row, in two, and so on."""
    return [math.ceil(entries / rows) for rows in range(1, min(entries, _MAX_ROWS) + 1)]


def _replace_legend(ax: Axes, samples: Samples, columns: int, font_size: float) -> np.ndarray:
    """Give the axes this legend in place of any other; returns its width and height."""
    handles: list[Any] = [sample for _, sample in samples]
    legend = ax.legend(
        handles,
        ["entry"] * len(samples),
        handler_map={Stroke: _StrokeHandler()},
        loc="lower center",
        ncols=columns,
        fontsize=font_size,
        frameon=False,
        handlelength=2.6,
        columnspacing=1.5,
    )
    # The texts are set afterwards, since a legend would skip one that starts with an underscore.
    for label, (text, _) in zip(legend.get_texts(), samples, strict=True):
        label.set(text=text, color=INK, **LITERAL)
    return size_in_points(legend.get_window_extent(), ax.figure.dpi)


class _StrokeHandler:
    """Paints a sample in the legend as the edges themselves are painted."""

    def legend_artist(self, _legend: Any, stroke: Stroke, font_size: float, box: Any) -> Artist:
        scale = font_size / _FONT_SIZE
        route = np.linspace((0, box.height / 2), (box.width, box.height / 2), 20) / scale
        shaft, tips = shaft_and_tips(route, stroke)
        x, y = (shaft * scale).T
        line = Line2D(x, y, solid_capstyle="butt", **stroke.style._asdict())
        box.add_artist(line)
        for tip in tips:
            polygon = Polygon(
                tip.corners * scale,
                facecolor=tip.fill,
                edgecolor=tip.outline,
                linewidth=tip.outline_width * scale,
            )
            box.add_artist(polygon)
        return line
