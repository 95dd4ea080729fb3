"""The E-step of a discrete network: variable elimination over each row's missing cells.

Nodes are numbered in topological order. `values` holds all the conditional tables and then room
for one row's messages. `flows` runs parallel to it, with the expected count of each entry.
"""

from typing import NamedTuple

import numpy as np

from lowcit.support.jit import draw_below, kernel

_OPERANDS_BETWEEN_RESCALINGS = 8
_HELD_SHARE = 0.2


class Layout(NamedTuple):
    states: np.ndarray
    bounds: np.ndarray
    """Node v's family, itself last, is members[bounds[v]:bounds[v + 1]]."""
    members: np.ndarray
    strides: np.ndarray
    starts: np.ndarray
    """Where each node's table starts in `values`, and last where the messages do."""
    order: np.ndarray
    """The order of elimination."""
    rank: np.ndarray
    """Each node's place in that order."""


class Scratch(NamedTuple):
    """Operand v is node v's table; operand nodes + v is the message left by eliminating v."""

    links: np.ndarray
    """For each operand: the next in its bucket, its start in `values`, its range of `scopes`."""
    scopes: np.ndarray
    """A node that an operand ranges over, and its stride."""
    buckets: np.ndarray
    """For each node: its first operand, its start in `products`, and its range of `entries`."""
    stride_of: np.ndarray
    entries: np.ndarray
    """For each operand of a bucket, its entry of `values` for each cell of the product."""
    products: np.ndarray


def new_scratch(layout: Layout, budget: int) -> Scratch:
    nodes = len(layout.states)
    return Scratch(
        np.zeros((2 * nodes, 4), np.int64),
        np.zeros((len(layout.members) + 64 * nodes, 2), np.int64),
        np.zeros((nodes, 4), np.int64),
        np.zeros(nodes, np.int64),
        np.zeros(budget, np.int64),
        np.zeros(budget),
    )


@kernel
def _eliminate(
    layout: Layout, scratch: Scratch, values: np.ndarray, cells: np.ndarray, active: np.ndarray
) -> float:
    """The log-probability of the known cells, or NaN if that does not fit in the scratch."""
    states, bounds, members, strides, starts, order, rank = layout
    links, scopes, buckets, stride_of, entries, products = scratch
    nodes, total, scoped = len(states), 0.0, 0
    for node in range(nodes):
        buckets[node, 0] = -1
    for node in range(nodes):
        if not active[node]:
            continue
        start, first = starts[node], nodes
        links[node, 2] = scoped
        for at in range(bounds[node], bounds[node + 1]):
            member = members[at]
            if cells[member] >= 0:
                start += cells[member] * strides[at]
            else:
                scopes[scoped, 0], scopes[scoped, 1] = member, strides[at]
                scoped, first = scoped + 1, min(first, rank[member])
        links[node, 1], links[node, 3] = start, scoped
        if first < nodes:
            links[node, 0], buckets[order[first], 0] = buckets[order[first], 0], node
        else:
            total += np.log(values[start])

    message, entered, multiplied = starts[nodes], 0, 0
    for node in order:
        if buckets[node, 0] < 0:
            continue
        own, width, first, operands, low = states[node], 1, nodes, 0, scoped
        operand = buckets[node, 0]
        while operand >= 0:
            for at in range(links[operand, 2], links[operand, 3]):
                other = scopes[at, 0]
                if other != node and not stride_of[other] and width <= len(entries):
                    scopes[scoped, 0], scopes[scoped, 1], stride_of[other] = other, width, 1
                    scoped, width, first = (
                        scoped + 1,
                        width * states[other],
                        min(first, rank[other]),
                    )
            operand, operands = links[operand, 0], operands + 1
        for at in range(low, scoped):
            stride_of[scopes[at, 0]] = 0
        size = own * width
        if not active[node]:  # it was set, to a value that is missing
            total -= np.log(own)
        if entered + operands * size > len(entries):
            return np.nan
        buckets[node, 1], buckets[node, 2] = multiplied, entered
        for cell in range(size):
            products[multiplied + cell] = 1.0
        operand, operands = buckets[node, 0], 0
        while operand >= 0:
            for at in range(links[operand, 2], links[operand, 3]):
                stride_of[scopes[at, 0]] = scopes[at, 1]
            for state in range(own):
                entries[entered + state] = links[operand, 1] + state * stride_of[node]
            filled = own
            for at in range(low, scoped):
                other = scopes[at, 0]
                for cell in range(entered + filled, entered + filled * states[other]):
                    entries[cell] = entries[cell - filled] + stride_of[other]
                filled *= states[other]
            for at in range(links[operand, 2], links[operand, 3]):
                stride_of[scopes[at, 0]] = 0
            top = 0.0
            for cell in range(size):
                products[multiplied + cell] *= values[entries[entered + cell]]
                top = max(top, products[multiplied + cell])
            operand, operands, entered = links[operand, 0], operands + 1, entered + size
            if top > 0 and (operand < 0 or operands % _OPERANDS_BETWEEN_RESCALINGS == 0):
                total += np.log(top)
                for cell in range(size):
                    products[multiplied + cell] /= top
        for cell in range(width):
            summed = 0.0
            for state in range(own):
                summed += products[multiplied + cell * own + state]
            values[message + cell] = summed
        sent = nodes + node
        buckets[node, 3], links[sent, 1], links[sent, 2], links[sent, 3] = (
            entered,
            message,
            low,
            scoped,
        )
        if first < nodes:
            links[sent, 0], buckets[order[first], 0] = buckets[order[first], 0], sent
        else:
            total += np.log(values[message])
        message, multiplied = message + width, multiplied + size
    return total


@kernel
def _distribute(
    layout: Layout,
    scratch: Scratch,
    values: np.ndarray,
    flows: np.ndarray,
    active: np.ndarray,
    mass: float,
) -> None:
    """After `_eliminate`, share the row's mass among the entries by their posterior."""
    states, order, nodes = layout.states, layout.order, len(layout.states)
    links, scopes, buckets, _, entries, products = scratch
    for place in range(nodes - 1, -1, -1):
        node = order[place]
        if active[node] and links[node, 2] == links[node, 3]:
            flows[links[node, 1]] += mass
        if buckets[node, 0] < 0:
            continue
        sent, own, width, start = nodes + node, states[node], 1, buckets[node, 1]
        for at in range(links[sent, 2], links[sent, 3]):
            width *= states[scopes[at, 0]]
        message, size = links[sent, 1], own * width
        if links[sent, 2] == links[sent, 3]:
            flows[message] = mass
        for cell in range(width):
            share = flows[message + cell] / values[message + cell] if values[message + cell] else 0
            flows[message + cell] = 0
            for state in range(own):
                products[start + cell * own + state] *= share
        for entered in range(buckets[node, 2], buckets[node, 3], size):
            for cell in range(size):
                flows[entries[entered + cell]] += products[start + cell]


@kernel
def _redraw(layout: Layout, scratch: Scratch, draws: np.ndarray, seed: np.ndarray) -> None:
    """After `_distribute`, draw the eliminated cells from their joint posterior."""
    links, scopes, buckets, _, _, products = scratch
    nodes = len(layout.states)
    for node in layout.order[::-1]:
        if buckets[node, 0] < 0:
            continue
        own, start, total = layout.states[node], buckets[node, 1], 0.0
        for at in range(links[nodes + node, 2], links[nodes + node, 3]):
            start += own * scopes[at, 1] * draws[scopes[at, 0]]
        for state in range(own):
            total += products[start + state]
            if products[start + state] > total * draw_below(seed, 2**30) / 2**30:
                draws[node] = state


@kernel
def expect(
    layout: Layout,
    scratch: Scratch,
    values: np.ndarray,
    flows: np.ndarray,
    codes: np.ndarray,
    is_set: np.ndarray,
    mass: np.ndarray,
    draws: np.ndarray,
    seed: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Score each row and, if `mass` is not empty, add its expected counts to `flows`.

    A row too entangled to sum out scores NaN. For its counts, random cells are held at their last
    `draws` and the rest are summed out and redrawn, which is a step of blocked Gibbs sampling.
    """
    nodes = codes.shape[1]
    cells, active, needed = (
        np.zeros(nodes, np.int32),
        np.zeros(nodes, np.bool_),
        np.zeros(nodes, np.bool_),
    )
    for row in range(len(codes)):
        for node in range(nodes):
            cells[node] = codes[row, node]
            needed[node] = cells[node] >= 0
        # A missing cell with nothing observed below it sums to one, and so is left out.
        for node in range(nodes - 1, -1, -1):
            active[node] = needed[node] and not is_set[row, node]
            if active[node]:
                for at in range(layout.bounds[node], layout.bounds[node + 1]):
                    needed[layout.members[at]] = True
        score = scores[row] = _eliminate(layout, scratch, values, cells, active)
        if not len(mass):
            continue
        while np.isnan(score):
            for node in range(nodes):
                if cells[node] < 0 and draw_below(seed, 2**30) < _HELD_SHARE * 2**30:
                    cells[node] = draws[row, node]
            score = _eliminate(layout, scratch, values, cells, active)
        _distribute(layout, scratch, values, flows, active, mass[row])
        if np.isnan(scores[row]):
            _redraw(layout, scratch, draws[row], seed)


@kernel
def complete(
    layout: Layout,
    scratch: Scratch,
    values: np.ndarray,
    codes: np.ndarray,
    ends: np.ndarray,
    steps: np.ndarray,
    seed: np.ndarray,
    drawn: np.ndarray,
) -> bool:
    """Fill `drawn[ends[row]:ends[row + 1]]` from each row's posterior; False if out of reach.

    A row's draws follow a randomly shifted lattice with these `steps`, so they spread more evenly
    than independent ones would.
    """
    links, scopes, buckets, _, _, products = scratch
    nodes = codes.shape[1]
    active, points = np.ones(nodes, np.bool_), np.zeros(nodes)
    for row in range(len(codes)):
        if np.isnan(_eliminate(layout, scratch, values, codes[row], active)):
            return False
        for at in range(ends[row], ends[row + 1]):
            for place in range(nodes - 1, -1, -1):
                node = layout.order[place]
                drawn[at, node] = codes[row, node]
                if codes[row, node] >= 0:
                    continue
                step = draw_below(seed, 2**30) / 2**30 if at == ends[row] else steps[node]
                points[node] = (points[node] + step) % 1
                own, start, total = layout.states[node], buckets[node, 1], 0.0
                for link in range(links[nodes + node, 2], links[nodes + node, 3]):
                    start += own * scopes[link, 1] * drawn[at, scopes[link, 0]]
                for state in range(own):
                    total += products[start + state]
                left, state = total * points[node] - products[start], 0
                while left > 0 and state < own - 1:
                    state += 1
                    left -= products[start + state]
                drawn[at, node] = state
    return True
