"""The second stage of the layout: the order within each layer.

A vertex is a node, or the point where a long edge passes a layer. `above[v]` and `below[v]`
list its neighbours in the next layer up and down.
"""

import random
from bisect import bisect_right

Rows = list[list[int]]

# Effort is counted in edge segments visited, never in time, so that the result is repeatable.
_EFFORT = 150_000
_MAX_STARTS = 40
_SWEEPS = 8


def order_rows(layers: list[int], above: Rows, below: Rows) -> Rows:
    """Each layer's vertices from left to right, with few edges crossing.

    Barycentre sweeps and swaps of neighbours, from as many starts as the size allows.
    """
    segments = max(1, sum(map(len, below)))
    shuffler = random.Random(0)
    best: Rows = []
    fewest = segments**2
    for _ in range(min(_MAX_STARTS, 1 + _EFFORT // (_SWEEPS * segments), segments)):
        rows = _depth_first_rows(layers, above, below, shuffler)
        place = [0] * len(layers)
        for row in rows:
            _renumber(row, place)
        for sweep in range(min(_SWEEPS, 2 + _EFFORT // segments)):
            for row in rows[::-1] if sweep % 2 else rows:
                _sort_by_barycentre(row, below if sweep % 2 else above, place)
            for swap_ties in (True, False, False)[: 1 + _EFFORT // segments]:
                for row in rows:
                    _swap_neighbours(row, above, below, place, swap_ties)
            crossings = sum(_crossings_under(row, below, place) for row in rows)
            if crossings < fewest:
                best, fewest = [row.copy() for row in rows], crossings
            if not fewest:
                return best
    return best


def _depth_first_rows(layers: list[int], above: Rows, below: Rows, shuffler: random.Random) -> Rows:
    rows: Rows = [[] for _ in range(max(layers) + 1)]
    seen = set()
    # Under the start lie all the others, since the nodes of tiers need not be connected.
    stack = [*range(len(layers)), shuffler.randrange(len(layers))]
    while stack:
        vertex = stack.pop()
        if vertex not in seen:
            seen.add(vertex)
            rows[layers[vertex]].append(vertex)
            neighbours = above[vertex] + below[vertex]
            shuffler.shuffle(neighbours)
            stack += neighbours
    return rows


def _renumber(row: list[int], place: list[int]) -> None:
    for index, vertex in enumerate(row):
        place[vertex] = index


def _sort_by_barycentre(row: list[int], toward: Rows, place: list[int]) -> None:
    """Vertices with no neighbour on that side keep their places."""
    centre = {v: sum(place[n] for n in toward[v]) / len(toward[v]) for v in row if toward[v]}
    moved = iter(sorted(centre, key=centre.__getitem__))
    row[:] = [next(moved) if vertex in centre else vertex for vertex in row]
    _renumber(row, place)


def _swap_neighbours(
    row: list[int], above: Rows, below: Rows, place: list[int], swap_ties: bool
) -> None:
    for index in range(len(row) - 1):
        left, right = row[index], row[index + 1]
        kept = swapped = 0
        for side in (above, below):
            for first in side[left]:
                for second in side[right]:
                    kept += place[first] > place[second]
                    swapped += place[first] < place[second]
        if swapped < kept or (swap_ties and swapped == kept > 0):
            row[index], row[index + 1] = right, left
            place[right], place[left] = index, index + 1


def _crossings_under(row: list[int], below: Rows, place: list[int]) -> int:
    crossings = 0
    ends: list[int] = []
    for vertex in row:
        for end in sorted(place[neighbour] for neighbour in below[vertex]):
            index = bisect_right(ends, end)
            crossings += len(ends) - index
            ends.insert(index, end)
    return crossings
