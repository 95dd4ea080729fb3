"""The last stage of the layout: the polyline of each edge. Lengths are in points.

A port is the x at which an edge meets the top or the bottom of a box.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from lowcit.drawing.layers import LayeredGraph

LOOP_REACH = 20.0
"""The width, in points, that is kept free beside a box for an edge from the node to itself."""
_PORT_GAP = 10.0
"""The distance between neighbouring ports, in points, which keeps arrowheads apart."""


def widths_for_ports(graph: LayeredGraph) -> np.ndarray:
    """The width that each node needs for its edges. Beyond 30, they move closer instead."""
    nodes = range(graph.node_count)
    ports = np.array([max(len(graph.above[node]), len(graph.below[node])) for node in nodes])
    return _PORT_GAP * np.minimum(ports + 0.5, 30)


def route_chains(
    graph: LayeredGraph,
    centres: np.ndarray,
    sizes: np.ndarray,
    row_tops: np.ndarray,
    row_bottoms: np.ndarray,
) -> list[np.ndarray]:
    """Each chain's polyline from top to bottom, given the centres and sizes of all vertices."""
    x, y = centres.T
    widths, heights = sizes.T
    exits = _ports(graph.below, x, widths)
    entries = _ports(graph.above, x, widths)
    routes = []
    for chain in graph.chains:
        upper, *lanes, lower = chain
        exit_x = exits[upper, chain[1]]
        entry_x = entries[lower, chain[-2]]
        layers = [graph.layers[vertex] for vertex in chain]
        curves = _curves(
            np.array([exit_x, *x[lanes], entry_x]),
            gap_tops=row_bottoms[layers[:-1]],
            gap_bottoms=row_tops[layers[1:]],
        )
        start = (exit_x, y[upper] + heights[upper] / 2)
        end = (entry_x, y[lower] - heights[lower] / 2)
        routes.append(np.vstack([start, curves, end]))
    return routes


def route_loop(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The polyline of an edge from a node to itself, on the right of its box."""
    x, y = centre
    width, _ = size
    control_x = x + width / 2 + np.array([0, 1.3, 1.3, 0]) * LOOP_REACH
    control_y = y + np.array([-4, -14, 14, 4])
    return np.column_stack([_bezier(control_x), _bezier(control_y)])


def _ports(
    neighbours: list[list[int]], x: np.ndarray, widths: np.ndarray
) -> dict[tuple[int, int], float]:
    """By node and neighbour, a port as near that neighbour as the box and other ports allow."""
    ports: dict[tuple[int, int], float] = {}
    for node in np.flatnonzero(widths).tolist():
        others = sorted(neighbours[node], key=x.__getitem__)
        if not others:
            continue
        reach = widths[node] / 2 - 7  # Ports stay clear of the rounded corners.
        gap = min(_PORT_GAP, 2 * reach / max(1, len(others) - 1))
        packed = np.arange(len(others)) * gap
        wanted = np.clip(0.4 * (x[others] - x[node]), -reach, reach)
        shifts = isotonic_regression(wanted - packed).x.clip(-reach, reach - packed[-1])
        for other, port in zip(others, x[node] + packed + shifts, strict=True):
            ports[node, other] = port
    return ports


def _curves(x: np.ndarray, gap_tops: np.ndarray, gap_bottoms: np.ndarray) -> np.ndarray:
    """Points on a cubic across each gap: upright at a lane, leaning at most 45 degrees at a box."""
    handle_share = 0.4
    handle = handle_share * (gap_bottoms - gap_tops)
    lean = np.clip(handle_share * np.diff(x), -handle, handle)
    upper_handle_x = x[:-1].copy()
    upper_handle_x[0] += lean[0]
    lower_handle_x = x[1:].copy()
    lower_handle_x[-1] -= lean[-1]
    control_x = np.column_stack([x[:-1], upper_handle_x, lower_handle_x, x[1:]])
    control_y = np.column_stack([gap_tops, gap_tops + handle, gap_bottoms - handle, gap_bottoms])
    return np.column_stack([_bezier(control_x), _bezier(control_y)])


def _bezier(controls: np.ndarray) -> np.ndarray:
    """One coordinate along consecutive cubics, each given by a row of four control values."""
    t = np.linspace(0, 1, 21)
    return (controls @ [(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]).ravel()
