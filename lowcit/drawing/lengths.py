"""Measuring text and axes in points. Imported only when something is drawn."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import BboxBase

from lowcit.drawing.styles import LITERAL

POINTS_PER_INCH = 72
"""matplotlib sizes figures in inches, but text and lines in points."""
LABEL_SIZE = 10.0
"""The size of a node's label, in points, when the picture is at full size."""
_PADDING = np.array([14.0, 10.0])
"""How much wider and higher than its label a box is, in points."""


def box_sizes(texts: Sequence[str], slants: Sequence[str] | None = None) -> np.ndarray:
    """The width and height of each node's box. Even an empty label gets a box for its edges."""
    widths, heights = (measure_texts(texts, LABEL_SIZE, slants) + _PADDING).T
    return np.column_stack([np.maximum(widths, 28), heights])


def measure_texts(
    texts: Sequence[str], font_size: float, slants: Sequence[str] | None = None
) -> np.ndarray:
    """Each text's width and height, at a resolution where hinting does not matter."""
    if slants is None:
        slants = ["normal"] * len(texts)
    figure = Figure(figsize=(1, 1), dpi=4 * POINTS_PER_INCH)
    renderer = FigureCanvasAgg(figure).get_renderer()
    probe = figure.text(0, 0, "", fontsize=font_size, **LITERAL)
    sizes = np.zeros((len(texts), 2))
    for index, (text, slant) in enumerate(zip(texts, slants, strict=True)):
        probe.set(text=text or " ", style=slant)
        sizes[index] = size_in_points(probe.get_window_extent(renderer), figure.dpi)
    return sizes


def size_in_points(box: BboxBase, dpi: float) -> np.ndarray:
    """The width and height of a box that is given in pixels."""
    return np.array(box.size) * POINTS_PER_INCH / dpi


def room_of(ax: Axes) -> np.ndarray:
    """The width and height allotted to the axes."""
    return size_in_points(ax.figure.bbox, ax.figure.dpi) * ax.get_position(original=True).size
