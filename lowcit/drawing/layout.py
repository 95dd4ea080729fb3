"""A layered layout after Sugiyama: boxes in rows, and edges in the gaps between them.

Each connected part goes through `layers`, `crossings`, `coordinates` and `routes`. The parts are
then packed on shelves.

Lengths are in points, and y grows downwards. An edge runs vertically while it is level with a
row, in a lane of its own, and bends only between rows. So it cannot meet a box.

fast-sugiyama and grandalf would save this code, but they draw wider pictures with as many
crossings or more, and neither wraps a wide row.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import networkx as nx
import numpy as np

from lowcit.drawing.coordinates import ROW_GAP, place_across, row_bounds
from lowcit.drawing.crossings import order_rows
from lowcit.drawing.edges import Edge
from lowcit.drawing.layers import add_lanes, assign_layers
from lowcit.drawing.routes import LOOP_REACH, route_chains, route_loop, widths_for_ports

TIER_MARGIN = 52.0
"""The width, in points, at the left of a tier's band that holds its label."""
_TIER_PADDING = 9.0
"""How far, in points, a tier's band reaches beyond its boxes."""
_NODE_GAP = 14.0
"""The least gap, in points, between two boxes of a row."""
_LANE_WIDTH = 8.0
"""The width, in points, that an edge keeps to itself where it passes a row."""
_PART_GAP = 22.0
"""The gap, in points, between unconnected parts. It exceeds that between boxes, to part them."""


@dataclass(frozen=True)
class GraphLayout:
    """Boxes by centre and size, and each edge's polyline from tail to head, within `extent`."""

    centres: np.ndarray
    sizes: np.ndarray
    routes: list[np.ndarray]
    extent: np.ndarray
    bands: dict[int, np.ndarray] = field(default_factory=dict)
    """The top left and bottom right corners of each tier."""


def lay_out(
    sizes: np.ndarray,
    edges: Sequence[Edge],
    aspect: float,
    tier_of: Mapping[int, int] | None = None,
) -> GraphLayout:
    """Place boxes of at least these sizes, aiming at `aspect` as width over height."""
    tier_of = tier_of or {}
    area = np.prod(sizes + np.array([_NODE_GAP, ROW_GAP]), axis=1).sum()
    # A row wraps once it is half as wide again as a full picture, but never in a small graph.
    widest = max(1.5 * math.sqrt(area * aspect), 440 * aspect)

    nodes_by_part = _connected_parts(len(sizes), edges, tier_of)
    edges_by_part = []
    parts = []
    for nodes in nodes_by_part:
        local = {node: index for index, node in enumerate(nodes)}
        part_edges = [edge for edge in edges if edge.tail in local]
        local_edges = [
            edge._replace(tail=local[edge.tail], head=local[edge.head]) for edge in part_edges
        ]
        local_tiers = {local[node]: tier_of[node] for node in nodes if node in tier_of}
        part = _lay_out_part(sizes[nodes], local_edges, widest, local_tiers)
        parts.append(_with_bands(part, local_tiers) if local_tiers else part)
        edges_by_part.append(part_edges)

    corners, extent = _pack([part.extent for part in parts], aspect)
    centres = np.zeros_like(sizes)
    grown_sizes = sizes.copy()
    routes = {}
    bands = {}
    for nodes, part_edges, part, corner in zip(
        nodes_by_part, edges_by_part, parts, corners, strict=True
    ):
        centres[nodes] = part.centres + corner
        grown_sizes[nodes] = part.sizes
        for edge, route in zip(part_edges, part.routes, strict=True):
            routes[edge] = route + corner
        for tier, band in part.bands.items():
            bands[tier] = band + corner
    return GraphLayout(centres, grown_sizes, [routes[edge] for edge in edges], extent, bands)


def _connected_parts(
    count: int, edges: Sequence[Edge], tier_of: Mapping[int, int]
) -> list[list[int]]:
    """The nodes of each part, the largest first. All the tiers are one part."""
    skeleton = nx.empty_graph(count)
    skeleton.add_edges_from(edge.ends for edge in edges)
    skeleton.add_edges_from(pairwise(tier_of))
    parts = [sorted(nodes) for nodes in nx.connected_components(skeleton)]
    return sorted(parts, key=lambda nodes: (-len(nodes), nodes))


def _lay_out_part(
    sizes: np.ndarray, edges: list[Edge], widest: float, tier_of: Mapping[int, int]
) -> GraphLayout:
    count = len(sizes)
    if count == 1 and not edges:
        return GraphLayout(centres=sizes / 2, sizes=sizes, routes=[], extent=sizes[0])
    label_widths, label_heights = sizes.T
    links = [edge for edge in edges if edge.tail != edge.head]
    loops = [edge for edge in edges if edge.tail == edge.head]
    layers = assign_layers((label_widths + _NODE_GAP).tolist(), links, widest, tier_of)
    graph = add_lanes(layers, links)
    rows = order_rows(graph)

    # The nodes come first among the vertices, and a lane has no size.
    widths = np.zeros(len(graph.layers))
    widths[:count] = np.maximum(label_widths, widths_for_ports(graph))
    heights = np.zeros(len(graph.layers))
    heights[:count] = label_heights
    room = np.full(len(graph.layers), _LANE_WIDTH)
    room[:count] = widths[:count] + _NODE_GAP
    room[[loop.tail for loop in loops]] += 2 * LOOP_REACH

    x = place_across(graph, rows, room)
    x -= (x - room / 2).min() + _LANE_WIDTH / 2
    tops, bottoms = row_bounds(graph, rows, x, heights)
    centres = np.column_stack([x, (tops + bottoms)[graph.layers] / 2])
    boxes = np.column_stack([widths, heights])

    routes = {loop: route_loop(centres[loop.tail], boxes[loop.tail]) for loop in loops}
    downward_routes = route_chains(graph, centres, boxes, tops, bottoms)
    for edge, route in zip(links, downward_routes, strict=True):
        points_down = layers[edge.tail] < layers[edge.head]
        routes[edge] = route if points_down else route[::-1]
    extent = np.array([(x + room / 2).max() - _LANE_WIDTH / 2, bottoms[-1]])
    return GraphLayout(centres[:count], boxes[:count], [routes[edge] for edge in edges], extent)


def _with_bands(part: GraphLayout, tier_of: Mapping[int, int]) -> GraphLayout:
    """The part with a band across it for each tier, and a margin for their labels."""
    shift = np.array([TIER_MARGIN, _TIER_PADDING])
    centres = part.centres + shift
    extent = part.extent + shift + _TIER_PADDING
    full_width, _ = extent
    _, y = centres.T
    _, heights = part.sizes.T
    reach = heights / 2 + _TIER_PADDING
    bands = {}
    for tier in sorted(set(tier_of.values())):
        members = [node for node in tier_of if tier_of[node] == tier]
        top = (y - reach)[members].min()
        bottom = (y + reach)[members].max()
        bands[tier] = np.array([(0, top), (full_width, bottom)])
    routes = [route + shift for route in part.routes]
    return GraphLayout(centres, part.sizes, routes, extent, bands)


def _pack(extents: list[np.ndarray], aspect: float) -> tuple[np.ndarray, np.ndarray]:
    """Top left corners on centred shelves, and the extent of the whole."""
    if not extents:
        return np.zeros((0, 2)), np.ones(2)
    widths, heights = (np.array(extents) + _PART_GAP).T
    area = (widths * heights).sum()
    # A few small parts stay on one shelf, though a stack would be nearer the aspect.
    shelf_width = max(widths.max(), math.sqrt(area * aspect), 220 * aspect)
    shelves: list[list[int]] = [[]]
    for part, width in enumerate(widths):
        if widths[shelves[-1]].sum() + width > shelf_width:
            shelves.append([])
        shelves[-1].append(part)

    full_width = max(widths[shelf].sum() for shelf in shelves)
    full_height = 0.0
    lefts = np.zeros(len(extents))
    tops = np.zeros(len(extents))
    for shelf in shelves:
        indent = (full_width - widths[shelf].sum()) / 2
        lefts[shelf] = widths[shelf].cumsum() - widths[shelf] + indent
        tops[shelf] = full_height
        full_height += heights[shelf].max()
    return np.column_stack([lefts, tops]), np.array([full_width, full_height]) - _PART_GAP
