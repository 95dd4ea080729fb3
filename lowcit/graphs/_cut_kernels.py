"""Minimum vertex cuts in a moral graph or along arrows, by shortest augmenting paths.

Each node becomes three vertices of a flow network. Flow passes from its entry to its exit, at most
as much as the node costs. Its hub joins the members of its family, so that moralising takes linear
space. Arcs are stored in pairs, so the reverse of an arc is `arc ^ 1`.
"""

import numpy as np

from lowcit.support.jit import inner_kernel, lean_kernel

# The roles of nodes. A node with none has 0.
SOURCE = 1
SINK = 2
INCLUDED = 3
"""The node is in the separator already, so nothing flows through it."""

# A node's vertices are numbered VERTICES_PER_NODE * node + one of these.
_ENTRY = 0
_EXIT = 1
_HUB = 2
VERTICES_PER_NODE = 3

# The rows of the array `vertices`.
_FIRST_ARC = 0
"""The first arc out of the vertex, or -1."""
_CAME_BY = 1
"""The arc by which the last search reached the vertex: -1 at a source, or `_UNREACHED`."""
_QUEUE = 2
VERTEX_ROWS = 3
_UNREACHED = -2

# The rows of the array `arcs`.
_TARGET = 0
_NEXT_ARC = 1
"""The next arc out of the same vertex, or -1."""
ARC_ROWS = 2


@lean_kernel
def minimum_cut(
    arrows: np.ndarray,
    roles: np.ndarray,
    cost: np.ndarray,
    directed: bool,
    vertices: np.ndarray,
    arcs: np.ndarray,
    room: np.ndarray,
    cut: np.ndarray,
) -> bool:
    """Mark in `cut` the cheapest nodes that part sources from sinks; False if none do.

    The cut is taken in the moral graph of the ancestors of the nodes that have a role. If
    `directed`, only the paths that follow the arrows are cut. `vertices`, `arcs` and `room`, which
    holds each arc's spare capacity, are working memory.
    """
    nodes = len(roles)
    is_ancestor = cut  # its memory is free until the end
    for node in range(nodes):
        is_ancestor[node] = roles[node] != 0
    for arrow in range(len(arrows) - 1, -1, -1):
        tail, head = arrows[arrow, 0], arrows[arrow, 1]
        is_ancestor[tail] |= is_ancestor[head]

    for vertex in range(VERTICES_PER_NODE * nodes):
        vertices[_FIRST_ARC, vertex] = -1
    used = 0
    for node in range(nodes):
        if is_ancestor[node] and roles[node] != INCLUDED:
            base = VERTICES_PER_NODE * node
            if not directed:
                used = _add_arc(vertices, arcs, room, used, base + _EXIT, base + _HUB, np.inf)
            used = _add_arc(vertices, arcs, room, used, base + _HUB, base + _ENTRY, np.inf)
            used = _add_arc(vertices, arcs, room, used, base + _ENTRY, base + _EXIT, cost[node])
    for arrow in range(len(arrows)):
        tail, head = arrows[arrow, 0], arrows[arrow, 1]
        if is_ancestor[head] and roles[tail] != INCLUDED:
            parent = VERTICES_PER_NODE * tail
            hub = VERTICES_PER_NODE * head + _HUB
            used = _add_arc(vertices, arcs, room, used, parent + _EXIT, hub, np.inf)
            if not directed:
                used = _add_arc(vertices, arcs, room, used, hub, parent + _ENTRY, np.inf)

    came_by = vertices[_CAME_BY]
    while True:
        sink = _search_for_sink(roles, vertices, arcs, room)
        if sink < 0:
            break
        flow = np.inf
        arc = came_by[sink]
        while arc >= 0:
            flow = min(flow, room[arc])
            arc = came_by[arcs[_TARGET, arc ^ 1]]
        if flow == np.inf:
            return False
        arc = came_by[sink]
        while arc >= 0:
            room[arc] -= flow
            room[arc ^ 1] += flow
            arc = came_by[arcs[_TARGET, arc ^ 1]]

    # The last search stopped at the nodes that the flow has filled.
    for node in range(nodes):
        base = VERTICES_PER_NODE * node
        cut[node] = came_by[base + _ENTRY] != _UNREACHED and came_by[base + _EXIT] == _UNREACHED
    return True


@inner_kernel
def _add_arc(
    vertices: np.ndarray,
    arcs: np.ndarray,
    room: np.ndarray,
    used: int,
    start: int,
    end: int,
    capacity: float,
) -> int:
    """Add an arc and its reverse after the `used` arcs, and return their new number."""
    arcs[_TARGET, used] = end
    arcs[_NEXT_ARC, used] = vertices[_FIRST_ARC, start]
    vertices[_FIRST_ARC, start] = used
    room[used] = capacity
    reverse = used + 1
    arcs[_TARGET, reverse] = start
    arcs[_NEXT_ARC, reverse] = vertices[_FIRST_ARC, end]
    vertices[_FIRST_ARC, end] = reverse
    room[reverse] = 0.0
    return used + 2


@inner_kernel
def _search_for_sink(
    roles: np.ndarray, vertices: np.ndarray, arcs: np.ndarray, room: np.ndarray
) -> int:
    """Search breadth first from the sources, over arcs with room; returns a sink's entry, or -1."""
    came_by = vertices[_CAME_BY]
    queue = vertices[_QUEUE]
    for vertex in range(len(came_by)):
        came_by[vertex] = _UNREACHED
    queued = 0
    for node in range(len(roles)):
        if roles[node] == SOURCE:
            vertex = VERTICES_PER_NODE * node + _EXIT
            came_by[vertex] = -1
            queue[queued] = vertex
            queued += 1
    visited = 0
    sink = -1
    while visited < queued and sink < 0:
        arc = vertices[_FIRST_ARC, queue[visited]]
        visited += 1
        while arc >= 0:
            vertex = arcs[_TARGET, arc]
            if room[arc] > 0 and came_by[vertex] == _UNREACHED:
                came_by[vertex] = arc
                queue[queued] = vertex
                queued += 1
                is_entry = vertex % VERTICES_PER_NODE == _ENTRY
                if is_entry and roles[vertex // VERTICES_PER_NODE] == SINK:
                    sink = vertex
            arc = arcs[_NEXT_ARC, arc]
    return sink
