"""The shapes at the ends of an edge: arrowheads and circles. Lengths are in points."""

from typing import NamedTuple

import numpy as np

from lowcit.drawing.edges import ARROW, TAIL
from lowcit.drawing.pictures import Stroke
from lowcit.drawing.styles import OUTLINE_WIDTH


class Tip(NamedTuple):
    """The polygon that shows the mark at one end of an edge."""

    corners: np.ndarray
    fill: str
    outline: str
    outline_width: float


def shaft_and_tips(route: np.ndarray, stroke: Stroke) -> tuple[np.ndarray, list[Tip]]:
    """The route shortened to leave room for its marks, and a tip for each end that has one."""
    color = stroke.style.color
    shaft = route
    tips = []
    for mark in (stroke.edge.at_head, stroke.edge.at_tail):
        if mark == ARROW and not stroke.hollow:
            shaft, corners = _arrowhead(shaft, stroke.style.linewidth)
            tips.append(Tip(corners, fill=color, outline=color, outline_width=0.0))
        elif mark != TAIL:
            shape = _arrowhead if mark == ARROW else _circle
            # An outline needs room for the white inside it.
            shaft, corners = shape(shaft, max(stroke.style.linewidth, 2.0))
            tips.append(Tip(corners, fill="white", outline=color, outline_width=OUTLINE_WIDTH))
        # A tip is made at the last point, so each end takes its turn there.
        shaft = shaft[::-1]
    return shaft, tips


def _arrowhead(route: np.ndarray, line_width: float) -> tuple[np.ndarray, np.ndarray]:
    """The shortened route, and the corners of a triangle at its end."""
    length = 5.5 + 1.1 * line_width
    half_width = 2 + 0.65 * line_width
    shaft, backward = _cut(route, length)
    point = route[-1]
    base = point + length * backward
    back_x, back_y = backward
    sideways = np.array([-back_y, back_x]) * half_width
    return shaft, np.array([point, base + sideways, base - sideways])


def _circle(route: np.ndarray, line_width: float) -> tuple[np.ndarray, np.ndarray]:
    """The shortened route, and the corners of a circle at its end."""
    radius = 2 + 0.4 * line_width
    shaft, backward = _cut(route, 2 * radius)
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    unit_circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return shaft, route[-1] + radius * (backward + unit_circle)


def _cut(route: np.ndarray, length: float) -> tuple[np.ndarray, np.ndarray]:
    """The route cut short, so that a thick line does not blunt its tip, and the way back."""
    end = route[-1]
    last_kept = np.flatnonzero(np.linalg.norm(route - end, axis=1) > length)[-1]
    backward = (route[last_kept] - end) / np.linalg.norm(route[last_kept] - end)
    # The shaft reaches one point into the tip, so that no gap shows.
    new_end = end + (length - 1) * backward
    return np.vstack([route[: last_kept + 1], new_end]), backward
