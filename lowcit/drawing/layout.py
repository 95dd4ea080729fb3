"""A layered layout after Sugiyama: boxes in rows, and edges in the gaps between them.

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
from scipy.optimize import isotonic_regression

from lowcit.drawing.crossings import Rows, order_rows
from lowcit.drawing.edges import Edge
from lowcit.drawing.layers import assign_layers

_NODE_GAP, _LANE_WIDTH, _ROW_GAP, _PART_GAP = 14.0, 8.0, 28.0, 22.0
_PORT_GAP, _LOOP_REACH, _WOBBLE = 10.0, 20.0, 30.0
_MAX_LANES, _FAINT = 200_000, 1e-6
TIER_MARGIN, _TIER_PADDING = 52.0, 9.0


@dataclass(frozen=True)
class Layout:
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
) -> Layout:
    """Place boxes of at least these sizes, aiming at `aspect` as width over height."""
    tier_of = tier_of or {}
    skeleton = nx.empty_graph(len(sizes))
    skeleton.add_edges_from(edge[:2] for edge in edges)
    skeleton.add_edges_from(pairwise(tier_of))  # all the tiers are one part
    area = np.prod(sizes + np.array([_NODE_GAP, _ROW_GAP]), axis=1).sum()
    widest = max(1.5 * math.sqrt(area * aspect), 440 * aspect)
    groups = sorted(map(sorted, nx.connected_components(skeleton)), key=lambda g: (-len(g), g))
    parts, owned = [], []
    for group in groups:
        local = {node: index for index, node in enumerate(group)}
        owned.append([index for index, edge in enumerate(edges) if edge.tail in local])
        inner = [Edge(local[a], local[b], *ends) for a, b, *ends in (edges[i] for i in owned[-1])]
        tiers = {local[node]: tier_of[node] for node in group if node in tier_of}
        part = _lay_out_part(sizes[group], inner, widest, tiers)
        parts.append(_with_bands(part, tiers) if tiers else part)
    corners, extent = _pack([part.extent for part in parts], aspect)
    centres, grown = np.zeros_like(sizes), sizes.copy()
    routes: dict[int, np.ndarray] = {}
    bands = {}
    for group, indices, part, corner in zip(groups, owned, parts, corners, strict=True):
        centres[group], grown[group] = part.centres + corner, part.sizes
        routes.update(zip(indices, (route + corner for route in part.routes), strict=True))
        bands.update({tier: band + corner for tier, band in part.bands.items()})
    return Layout(centres, grown, [routes[index] for index in range(len(edges))], extent, bands)


def _with_bands(part: Layout, tier_of: Mapping[int, int]) -> Layout:
    """The part with a band across it for each tier, and a margin for their labels."""
    shift = np.array([TIER_MARGIN, _TIER_PADDING])
    centres, extent = part.centres + shift, part.extent + shift + _TIER_PADDING
    reach, bands = part.sizes[:, 1] / 2 + _TIER_PADDING, {}
    for tier in sorted(set(tier_of.values())):
        members = [node for node in tier_of if tier_of[node] == tier]
        top, bottom = (centres[:, 1] - reach)[members].min(), (centres[:, 1] + reach)[members].max()
        bands[tier] = np.array([(0, top), (extent[0], bottom)])
    return Layout(centres, part.sizes, [route + shift for route in part.routes], extent, bands)


def _pack(extents: list[np.ndarray], aspect: float) -> tuple[np.ndarray, np.ndarray]:
    """Top left corners on centred shelves, and the extent of the whole."""
    corners = np.zeros((len(extents), 2))
    if not extents:
        return corners, np.ones(2)
    padded = np.array(extents) + _PART_GAP
    limit = max(padded[:, 0].max(), math.sqrt(padded.prod(axis=1).sum() * aspect), 220 * aspect)
    shelves: Rows = [[]]
    for index, (width, _) in enumerate(padded):
        if padded[shelves[-1], 0].sum() + width > limit:
            shelves.append([])
        shelves[-1].append(index)
    full_width = max(padded[shelf, 0].sum() for shelf in shelves)
    top = 0.0
    for shelf in shelves:
        widths = padded[shelf, 0]
        corners[shelf, 0] = widths.cumsum() - widths + (full_width - widths.sum()) / 2
        corners[shelf, 1] = top
        top += padded[shelf, 1].max()
    return corners, np.array([full_width, top]) - _PART_GAP


def _lay_out_part(
    sizes: np.ndarray, edges: list[Edge], widest: float, tier_of: Mapping[int, int]
) -> Layout:
    count = len(sizes)
    if count == 1 and not edges:
        return Layout(sizes / 2, sizes, [], sizes[0])
    links = [edge for edge in edges if edge.tail != edge.head]
    layers = assign_layers((sizes[:, 0] + _NODE_GAP).tolist(), links, widest, tier_of)
    chains, above, below = _add_lanes(layers, links)
    rows = order_rows(layers, above, below)

    # A busy node grows so that its arrowheads stay apart.
    ports = np.array([max(len(above[node]), len(below[node])) for node in range(count)])
    boxes = np.zeros((len(layers), 2))
    boxes[:count] = sizes
    boxes[:count, 0] = np.maximum(sizes[:, 0], _PORT_GAP * np.minimum(ports + 0.5, 30))
    room = boxes[:, 0] + np.where(np.arange(len(layers)) < count, _NODE_GAP, _LANE_WIDTH)
    room[[edge.tail for edge in edges if edge.tail == edge.head]] += 2 * _LOOP_REACH
    x = _spread(rows, above, below, room, count)
    _straighten(x, chains, rows, room)
    x -= (x - room / 2).min() + _LANE_WIDTH / 2
    tops, bottoms = _row_bounds(rows, below, x, boxes[:, 1])
    centres = np.column_stack([x, (tops + bottoms)[layers] / 2])

    exits, entries = _ports(below, x, boxes[:, 0]), _ports(above, x, boxes[:, 0])
    routes = {}
    for edge, chain in zip(links, chains, strict=True):
        first, last = chain[0], chain[-1]
        xs = np.array([exits[first, chain[1]], *x[chain[1:-1]], entries[last, chain[-2]]])
        crossed = [layers[vertex] for vertex in chain]
        start = xs[0], centres[first, 1] + boxes[first, 1] / 2
        end = xs[-1], centres[last, 1] - boxes[last, 1] / 2
        route = np.vstack([start, _curves(xs, bottoms[crossed[:-1]], tops[crossed[1:]]), end])
        routes[edge] = route if first == edge.tail else route[::-1]
    every = [routes[e] if e in routes else _loop(centres[e.tail], boxes[e.tail]) for e in edges]
    extent = np.array([(x + room / 2).max() - _LANE_WIDTH / 2, bottoms[-1]])
    return Layout(centres[:count], boxes[:count], every, extent)


def _add_lanes(layers: list[int], links: list[Edge]) -> tuple[Rows, Rows, Rows]:
    """Extend `layers` by a vertex wherever an edge passes a row; chains run top to bottom."""
    if sum(abs(layers[edge.tail] - layers[edge.head]) - 1 for edge in links) > _MAX_LANES:
        raise ValueError(
            "This graph has too many long edges for a readable picture. Export it with to_dot() "
            "and lay it out with Graphviz, or draw a subgraph."
        )
    chains = []
    for edge in links:
        upper, lower = sorted(edge[:2], key=layers.__getitem__)
        passed = range(layers[upper] + 1, layers[lower])
        chains.append([upper, *range(len(layers), len(layers) + len(passed)), lower])
        layers.extend(passed)
    above: Rows = [[] for _ in layers]
    below: Rows = [[] for _ in layers]
    for chain in chains:
        for upper, lower in pairwise(chain):
            below[upper].append(lower)
            above[lower].append(upper)
    return chains, above, below


def _spread(rows: Rows, above: Rows, below: Rows, room: np.ndarray, count: int) -> np.ndarray:
    """Each vertex's x: near its neighbours, in its row's order, with its `room` to itself.

    With the other rows fixed, a row's best place is an isotonic regression.
    """
    x = np.zeros(len(room))
    problems = []
    for row in rows:
        packed = room[row].cumsum() - room[row] / 2
        x[row] = packed - room[row].sum() / 2
        pairs = [(index, n) for index, v in enumerate(row) for n in above[v] + below[v]]
        if pairs:
            slots, others = np.array(pairs).T
            own = np.array(row)[slots]
            # Lanes pull hardest on each other, which straightens long edges.
            pull = np.where((own >= count) & (others >= count), 6.0, 1.0)
            problems.append((np.array(row), packed, slots, own, others, pull))
    for sweep in range(min(60, 6 + 3000 // len(rows))):
        for members, packed, slots, own, others, pull in problems[:: -1 if sweep % 2 else 1]:
            # Reweighting favours a few slanted edges over many slightly crooked ones.
            weights = pull / (np.abs(x[own] - x[others]) + 30)
            # A faint pull to the middle places a node of a tier that has no edge.
            totals = np.bincount(slots, weights, len(members)) + _FAINT
            wanted = np.bincount(slots, weights * x[others], len(members)) / totals
            x[members] = packed + isotonic_regression(wanted - packed, weights=totals).x
    return x


def _straighten(x: np.ndarray, chains: Rows, rows: Rows, room: np.ndarray) -> None:
    """Take the wobble out of long edges: line up each run of lanes that has the space."""
    left = {second: first for row in rows for first, second in pairwise(row)}
    right = {first: second for second, first in left.items()}
    for chain in 2 * [chain for chain in chains if len(chain) > 3]:
        runs: list[tuple[list[int], float, float]] = []
        for v in chain[1:-1]:
            low = x[left[v]] + (room[left[v]] + room[v]) / 2 if v in left else -math.inf
            high = x[right[v]] - (room[right[v]] + room[v]) / 2 if v in right else math.inf
            run = [v]
            if runs and abs(x[v] - x[runs[-1][0][-1]]) < _WOBBLE:
                earlier, least, most = runs[-1]
                if max(low, least) <= min(high, most) + 1e-6:
                    run, low, high = [*earlier, v], max(low, least), min(high, most)
                    runs.pop()
            runs.append((run, low, high))
        for run, low, high in runs:
            x[run] = min(max(x[run].mean(), low), high)


def _row_bounds(
    rows: Rows, below: Rows, x: np.ndarray, heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The top and bottom of each row; a gap grows where edges have far to go sideways."""
    depths = np.array([heights[row].max() for row in rows])
    runs = [max((abs(x[v] - x[n]) for v in row for n in below[v]), default=0) for row in rows]
    steps = depths + np.clip(0.13 * np.array(runs) + 16, _ROW_GAP, 160)
    tops = steps.cumsum() - steps
    return tops, tops + depths


def _ports(toward: Rows, x: np.ndarray, widths: np.ndarray) -> dict[tuple[int, int], float]:
    """Where each edge meets a box: as near its other end as the box and its fellows allow."""
    ports: dict[tuple[int, int], float] = {}
    for node in np.flatnonzero(widths).tolist():
        if others := sorted(toward[node], key=x.__getitem__):
            reach = widths[node] / 2 - 7
            packed = np.arange(len(others)) * min(_PORT_GAP, 2 * reach / max(1, len(others) - 1))
            wanted = np.clip(0.4 * (x[others] - x[node]), -reach, reach)
            shifts = isotonic_regression(wanted - packed).x.clip(-reach, reach - packed[-1])
            ports.update(zip(((node, n) for n in others), x[node] + packed + shifts, strict=True))
    return ports


def _curves(xs: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Points on a cubic across each gap: upright at a lane, leaning at most 45 degrees at a box."""
    handle = 0.4 * (ends - starts)
    lean = np.clip(0.4 * np.diff(xs), -handle, handle)
    across = np.column_stack([xs[:-1], xs[:-1], xs[1:], xs[1:]])
    across[0, 1] += lean[0]
    across[-1, 2] -= lean[-1]
    down = np.column_stack([starts, starts + handle, ends - handle, ends])
    return np.column_stack([_bezier(across), _bezier(down)])


def _loop(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    across = centre[0] + size[0] / 2 + np.array([0, 1.3, 1.3, 0]) * _LOOP_REACH
    return np.column_stack([_bezier(across), _bezier(centre[1] + np.array([-4, -14, 14, 4]))])


def _bezier(controls: np.ndarray) -> np.ndarray:
    t = np.linspace(0, 1, 21)
    return (controls @ [(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]).ravel()
