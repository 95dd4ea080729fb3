"""The third stage of the layout: each vertex's x, and the top and bottom of each row.

Lengths are in points. A vertex's `room` is the width that it keeps to itself, centred on its x.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from lowcit.drawing.crossings import Rows
from lowcit.drawing.layers import LayeredGraph

ROW_GAP = 28.0
"""The least gap between two rows, in points, in which edges bend and arrowheads lie."""
_WOBBLE = 30.0
"""The sideways step, in points, below which an edge looks crooked rather than slanted."""
_FAINT_PULL = 1e-6
"""The weight of a pull to the middle, which places a node of a tier that has no edge."""


def place_across(graph: LayeredGraph, rows: Rows, room: np.ndarray) -> np.ndarray:
    """Each vertex's x: near its neighbours, in its row's order, with its room to itself."""
    x = _spread(graph, rows, room)
    _straighten(x, graph, rows, room)
    return x


def row_bounds(
    graph: LayeredGraph, rows: Rows, x: np.ndarray, heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The top and bottom of each row; a gap grows where edges have far to go sideways."""
    row_heights = np.array([heights[row].max() for row in rows])
    sideways = np.zeros(len(rows))
    for layer, row in enumerate(rows):
        steps = (abs(x[upper] - x[lower]) for upper in row for lower in graph.below[upper])
        sideways[layer] = max(steps, default=0)
    gaps = np.clip(0.13 * sideways + 16, ROW_GAP, 160)
    pitches = row_heights + gaps
    tops = pitches.cumsum() - pitches
    return tops, tops + row_heights


class _Pulls(NamedTuple):
    """The segments that pull at one row, with an entry in each array for each segment."""

    slots: np.ndarray
    """The index in the row of the segment's near end."""
    near_ends: np.ndarray
    far_ends: np.ndarray
    strengths: np.ndarray


def _spread(graph: LayeredGraph, rows: Rows, room: np.ndarray) -> np.ndarray:
    """Start from centred rows, and move each in turn towards its neighbours."""
    x = np.zeros(len(room))
    movable = []
    for row in rows:
        packed = room[row].cumsum() - room[row] / 2
        x[row] = packed - room[row].sum() / 2
        pulls = _pulls_on(graph, row)
        if pulls is not None:
            movable.append((np.array(row), packed, pulls))
    sweeps = min(60, 6 + 3000 // len(rows))  # A deep graph gets fewer, to bound the work.
    for _ in range(sweeps):
        for vertices, packed, pulls in movable:
            x[vertices] = _best_places(x, packed, pulls)
        movable.reverse()
    return x


def _pulls_on(graph: LayeredGraph, row: list[int]) -> _Pulls | None:
    segments = []
    for slot, vertex in enumerate(row):
        segments += [(slot, vertex, neighbour) for neighbour in graph.neighbours(vertex)]
    if not segments:
        return None
    slots, near_ends, far_ends = np.array(segments).T
    # Lanes pull hardest on each other, which straightens long edges.
    between_lanes = (near_ends >= graph.node_count) & (far_ends >= graph.node_count)
    return _Pulls(slots, near_ends, far_ends, strengths=np.where(between_lanes, 6.0, 1.0))


def _best_places(x: np.ndarray, packed: np.ndarray, pulls: _Pulls) -> np.ndarray:
    """A row's best x with the other rows fixed, given its x when `packed` tightly from 0.

    The shifts from there may not fall from left to right, so they are an isotonic regression.
    """
    far_x = x[pulls.far_ends]
    # Reweighting favours a few slanted edges over many slightly crooked ones.
    weights = pulls.strengths / (np.abs(x[pulls.near_ends] - far_x) + _WOBBLE)
    totals = np.bincount(pulls.slots, weights, len(packed)) + _FAINT_PULL
    wanted = np.bincount(pulls.slots, weights * far_x, len(packed)) / totals
    return packed + isotonic_regression(wanted - packed, weights=totals).x


class _LaneRun(NamedTuple):
    """Consecutive lanes of one edge, and the range of x that is free for all of them."""

    lanes: list[int]
    low: float
    high: float


def _straighten(x: np.ndarray, graph: LayeredGraph, rows: Rows, room: np.ndarray) -> None:
    """Take the wobble out of long edges: line up each run of lanes that has the space."""
    to_left = {right: left for row in rows for left, right in pairwise(row)}
    to_right = {left: right for right, left in to_left.items()}

    def run_of(lane: int) -> _LaneRun:
        low, high = -math.inf, math.inf
        if lane in to_left:
            low = x[to_left[lane]] + (room[to_left[lane]] + room[lane]) / 2
        if lane in to_right:
            high = x[to_right[lane]] - (room[to_right[lane]] + room[lane]) / 2
        return _LaneRun([lane], low, high)

    lanes_by_edge = [chain[1:-1] for chain in graph.chains]
    for _ in range(2):  # An edge that moves may make space for an earlier one.
        for lanes in lanes_by_edge:
            if len(lanes) > 1:
                for run in _join_runs([run_of(lane) for lane in lanes], x):
                    x[run.lanes] = min(max(x[run.lanes].mean(), run.low), run.high)


def _join_runs(runs: list[_LaneRun], x: np.ndarray) -> list[_LaneRun]:
    """Join each run to the one before it, if they are close and some x is free for both."""
    joined = runs[:1]
    for run in runs[1:]:
        previous = joined[-1]
        low = max(run.low, previous.low)
        high = min(run.high, previous.high)
        is_close = abs(x[run.lanes[0]] - x[previous.lanes[-1]]) < _WOBBLE
        if is_close and low <= high + 1e-6:  # Rounding can cross bounds that touch.
            joined[-1] = _LaneRun(previous.lanes + run.lanes, low, high)
        else:
            joined.append(run)
    return joined
