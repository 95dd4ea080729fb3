"""The second stage of the layout: the order within each layer, so that few edges cross.

Throughout, `place[vertex]` is a vertex's index in its row.
"""

import random
from bisect import bisect_right

from lowcit.drawing.layers import LayeredGraph

Rows = list[list[int]]
"""For each layer, its vertices from left to right."""

_EFFORT = 150_000
"""The work allowed, in edge segments visited. A limit in time would not be repeatable."""
_MAX_STARTS = 40
"""The most random orders that are improved, which only a small graph can afford."""
_MAX_SWEEPS = 8
"""The most passes over the rows from one start, alternately downwards and upwards."""


def order_rows(graph: LayeredGraph) -> Rows:
    """The best order found by barycentre sweeps and swaps, from as many starts as size allows."""
    segments = max(1, sum(map(len, graph.below)))
    affordable_passes = _EFFORT // segments
    starts = min(_MAX_STARTS, 1 + affordable_passes // _MAX_SWEEPS, segments)
    sweeps = min(_MAX_SWEEPS, 2 + affordable_passes)
    swap_passes = min(3, 1 + affordable_passes)

    shuffler = random.Random(0)
    best: Rows = []
    fewest = segments**2
    for _ in range(starts):
        rows = _depth_first_rows(graph, shuffler)
        place = [0] * len(graph.layers)
        for row in rows:
            _renumber(row, place)
        for sweep in range(sweeps):
            _sweep(graph, rows, place, upwards=sweep % 2 == 1)
            for swap_pass in range(swap_passes):
                for row in rows:
                    _swap_neighbours(graph, row, place, swap_ties=swap_pass == 0)
            crossings = sum(_crossings_under(graph, row, place) for row in rows)
            if crossings < fewest:
                best = [row.copy() for row in rows]
                fewest = crossings
            if fewest == 0:
                return best
    return best


def _depth_first_rows(graph: LayeredGraph, shuffler: random.Random) -> Rows:
    """A random first order in which connected vertices lie close together."""
    vertices = len(graph.layers)
    rows: Rows = [[] for _ in range(max(graph.layers) + 1)]
    seen = set()
    # Under the start lie all the others, since the nodes of tiers need not be connected.
    stack = [*range(vertices), shuffler.randrange(vertices)]
    while stack:
        vertex = stack.pop()
        if vertex not in seen:
            seen.add(vertex)
            rows[graph.layers[vertex]].append(vertex)
            neighbours = graph.neighbours(vertex)
            shuffler.shuffle(neighbours)
            stack += neighbours
    return rows


def _renumber(row: list[int], place: list[int]) -> None:
    for index, vertex in enumerate(row):
        place[vertex] = index


def _sweep(graph: LayeredGraph, rows: Rows, place: list[int], upwards: bool) -> None:
    """Sort each row to suit the one that was sorted just before it."""
    if upwards:
        for row in reversed(rows):
            _sort_by_barycentre(row, graph.below, place)
    else:
        for row in rows:
            _sort_by_barycentre(row, graph.above, place)


def _sort_by_barycentre(row: list[int], neighbours: list[list[int]], place: list[int]) -> None:
    """Sort by the mean place of the neighbours. Vertices that have none keep their places."""
    barycentre = {
        vertex: sum(place[other] for other in neighbours[vertex]) / len(neighbours[vertex])
        for vertex in row
        if neighbours[vertex]
    }
    moved = iter(sorted(barycentre, key=barycentre.__getitem__))
    row[:] = [next(moved) if vertex in barycentre else vertex for vertex in row]
    _renumber(row, place)


def _swap_neighbours(
    graph: LayeredGraph, row: list[int], place: list[int], swap_ties: bool
) -> None:
    """Swap vertices that lie side by side wherever fewer of their edges then cross."""
    sides = (graph.above, graph.below)
    for index in range(len(row) - 1):
        left, right = row[index], row[index + 1]
        crossings_now = 0
        crossings_swapped = 0
        for side in sides:
            for left_end in side[left]:
                for right_end in side[right]:
                    if place[left_end] > place[right_end]:
                        crossings_now += 1
                    elif place[left_end] < place[right_end]:
                        crossings_swapped += 1
        if crossings_swapped < crossings_now or (
            swap_ties and crossings_swapped == crossings_now > 0
        ):
            row[index], row[index + 1] = right, left
            place[right] = index
            place[left] = index + 1


def _crossings_under(graph: LayeredGraph, row: list[int], place: list[int]) -> int:
    """Count the crossings between a row and the next, as inversions among the lower ends."""
    crossings = 0
    ends: list[int] = []
    for vertex in row:
        for end in sorted(place[neighbour] for neighbour in graph.below[vertex]):
            index = bisect_right(ends, end)
            crossings += len(ends) - index
            ends.insert(index, end)
    return crossings
