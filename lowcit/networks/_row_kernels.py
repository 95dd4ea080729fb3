"""Variable elimination over each row's missing cells.

Nodes are numbered in topological order. `values` holds all the conditional tables and then room
for one row's messages. `flows` runs parallel to it, with the expected count of each entry.
"""

from typing import NamedTuple

import numpy as np

from lowcit.support.jit import draw_below, inlined_kernel, inner_kernel, lean_kernel

_OPERANDS_BETWEEN_RESCALINGS = 8
_SMALL_CHANCE, _SMALL_PRODUCT = 1e-100, 1e-8
_HELD_SHARE = 0.2


class Plan(NamedTuple):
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
    steps: np.ndarray
    """The steps of the lattice that a row's draws follow."""


class Rows(NamedTuple):
    codes: np.ndarray
    is_set: np.ndarray
    mass: np.ndarray
    """What each row adds to the expected counts. A row of none is only scored, and drawn."""
    ends: np.ndarray
    """Row r's draws are drawn[ends[r]:ends[r + 1]]."""
    scores: np.ndarray
    posteriors: np.ndarray
    """For each row, its expected counts in the last so many entries of the tables."""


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
    points: np.ndarray
    cells: np.ndarray
    marks: np.ndarray
    """For each node: whether its table is in the row's product, and whether its cell is needed."""


def new_scratch(plan: Plan, budget: int) -> Scratch:
    nodes = len(plan.states)
    return Scratch(
        np.zeros((2 * nodes, 4), np.int64),
        np.zeros((len(plan.members) + 64 * nodes, 2), np.int64),
        np.zeros((nodes, 4), np.int64),
        np.zeros(nodes, np.int64),
        np.zeros(budget, np.uint64),
        np.zeros(budget),
        np.zeros(nodes),
        np.zeros(nodes, np.int32),
        np.zeros((2, nodes), np.bool_),
    )


@inlined_kernel
def _times(logarithm: float, chance: float, factor: float) -> tuple[float, float]:
    """A probability in two parts, times a factor. Logarithms of all would take far longer."""
    if chance * factor > _SMALL_CHANCE:
        return logarithm, chance * factor
    return logarithm + np.log(chance) + np.log(factor), 1.0


@inner_kernel
def _eliminate(
    plan: Plan, scratch: Scratch, values: np.ndarray, cells: np.ndarray, active: np.ndarray
) -> float:
    """The log-probability of the known cells, or NaN if that does not fit in the scratch."""
    states, bounds, members, strides, starts, order, rank, _ = plan
    links, scopes, buckets, stride_of, entries, products = scratch[:6]
    nodes, total, chance, scoped = len(states), 0.0, 1.0, 0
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
            total, chance = _times(total, chance, values[start])

    message, entered, multiplied = starts[nodes], 0, 0
    for node in order:
        if buckets[node, 0] < 0:
            continue
        arity, width, first, operands, low = states[node], 1, nodes, 0, scoped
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
        size = arity * width
        if not active[node]:  # it was set, to a value that is missing
            total, chance = _times(total, chance, 1 / arity)
        if entered + operands * size > len(entries):
            return np.nan
        buckets[node, 1], buckets[node, 2] = multiplied, entered
        own = np.uint64(multiplied)
        for cell in range(own, own + np.uint64(size)):
            products[cell] = 1.0
        operand, operands = buckets[node, 0], 0
        while operand >= 0:
            start, stop, base = links[operand, 2], links[operand, 3], np.uint64(entered)
            for at in range(start, stop):
                stride_of[scopes[at, 0]] = scopes[at, 1]
            entry, step, filled = links[operand, 1], stride_of[node], np.uint64(arity)
            for cell in range(base, base + filled):
                entries[cell], entry = entry, entry + step
            for at in range(low, scoped):
                other = scopes[at, 0]
                whole, shift = filled * np.uint64(states[other]), np.uint64(stride_of[other])
                for cell in range(base + filled, base + whole):
                    entries[cell] = entries[cell - filled] + shift
                filled = whole
            for at in range(start, stop):
                stride_of[scopes[at, 0]] = 0
            for cell in range(filled):
                products[own + cell] *= values[entries[base + cell]]
            operand, operands, entered = links[operand, 0], operands + 1, entered + size
            if operand < 0 or operands % _OPERANDS_BETWEEN_RESCALINGS == 0:
                top = 0.0
                for cell in range(own, own + filled):
                    top = max(top, products[cell])
                if 0 < top < _SMALL_PRODUCT or top > 1 / _SMALL_PRODUCT:
                    total += np.log(top)
                    for cell in range(own, own + filled):
                        products[cell] /= top
        for cell in range(np.uint64(message), np.uint64(message + width)):
            summed = 0.0
            for state in range(own, own + np.uint64(arity)):
                summed += products[state]
            values[cell], own = summed, own + np.uint64(arity)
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
            total, chance = _times(total, chance, values[message])
        message, multiplied = message + width, multiplied + size
    return total + np.log(chance)


@inner_kernel
def _distribute(
    plan: Plan,
    scratch: Scratch,
    values: np.ndarray,
    flows: np.ndarray,
    active: np.ndarray,
    mass: float,
) -> None:
    """After `_eliminate`, share the row's mass among the entries by their posterior."""
    states, order, nodes = plan.states, plan.order, len(plan.states)
    links, scopes, buckets, _, entries, products = scratch[:6]
    for place in range(nodes - 1, -1, -1):
        node = order[place]
        if active[node] and links[node, 2] == links[node, 3]:
            flows[links[node, 1]] += mass
        if buckets[node, 0] < 0:
            continue
        sent, arity, width, start = nodes + node, states[node], 1, buckets[node, 1]
        for at in range(links[sent, 2], links[sent, 3]):
            width *= states[scopes[at, 0]]
        message = links[sent, 1]
        if links[sent, 2] == links[sent, 3]:
            flows[message] = mass
        first = own = np.uint64(start)
        for cell in range(np.uint64(message), np.uint64(message + width)):
            share, flows[cell] = flows[cell] / values[cell] if values[cell] else 0.0, 0.0
            for state in range(own, own + np.uint64(arity)):
                products[state] *= share
            own += np.uint64(arity)
        entered = np.uint64(buckets[node, 2])
        while entered < np.uint64(buckets[node, 3]):
            for cell in range(first, own):
                flows[entries[entered]] += products[cell]
                entered += np.uint64(1)


@inner_kernel
def _draw(
    plan: Plan, scratch: Scratch, cells: np.ndarray, drawn: np.ndarray, seed: np.ndarray
) -> None:
    """After `_eliminate`, fill each line of `drawn` with a draw from the row's joint posterior.

    The draws follow a randomly shifted lattice, so they spread more evenly than independent ones.
    """
    links, scopes, buckets, _, _, products, points = scratch[:7]
    nodes = len(cells)
    for at in range(len(drawn)):
        for place in range(nodes - 1, -1, -1):
            node = plan.order[place]
            if cells[node] >= 0:
                drawn[at, node] = cells[node]
            if buckets[node, 0] < 0:
                continue
            step = plan.steps[node] if at else draw_below(seed, 2**30) / 2**30
            points[node] += step
            points[node] -= np.floor(points[node])
            states, start, total = plan.states[node], buckets[node, 1], 0.0
            for link in range(links[nodes + node, 2], links[nodes + node, 3]):
                start += states * scopes[link, 1] * drawn[at, scopes[link, 0]]
            for state in range(states):
                total += products[start + state]
            left, state = total * points[node] - products[start], 0
            while left > 0 and state < states - 1:
                state += 1
                left -= products[start + state]
            drawn[at, node] = state


@lean_kernel
def infer(
    plan: Plan,
    scratch: Scratch,
    values: np.ndarray,
    flows: np.ndarray,
    rows: Rows,
    drawn: np.ndarray,
    seed: np.ndarray,
) -> None:
    """Score each row, add its expected counts to `flows`, and make its draws.

    A row too entangled to sum out scores NaN. If it has draws, random cells are held at the first
    and the rest are summed out and redrawn, which is a step of blocked Gibbs sampling.
    """
    codes, is_set, mass, ends, scores, posteriors = rows
    nodes, size = codes.shape[1], plan.starts[-1]
    cells, active, needed = scratch.cells, scratch.marks[0], scratch.marks[1]
    for row in range(len(codes)):
        first, last = ends[row], ends[row + 1]
        # A missing cell with nothing observed below it sums to one, so only a draw needs it.
        for node in range(nodes):
            cells[node] = codes[row, node]
            needed[node] = cells[node] >= 0 or (last > first and mass[row] == 0)
        for node in range(nodes - 1, -1, -1):
            active[node] = needed[node] and not is_set[row, node]
            if active[node]:
                for at in range(plan.bounds[node], plan.bounds[node + 1]):
                    needed[plan.members[at]] = True
        score = scores[row] = _eliminate(plan, scratch, values, cells, active)
        while np.isnan(score) and last > first:
            for node in range(nodes):
                if cells[node] < 0 and draw_below(seed, 2**30) < _HELD_SHARE * 2**30:
                    cells[node] = drawn[first, node]
            score = _eliminate(plan, scratch, values, cells, active)
        if mass[row] == 0 or np.isnan(scores[row]):
            _draw(plan, scratch, cells, drawn[first:last], seed)
        if mass[row] > 0 and not np.isnan(score):
            _distribute(plan, scratch, values, flows, active, mass[row])
        for at in range(posteriors.shape[1]):
            entry = size - posteriors.shape[1] + at
            posteriors[row, at], flows[entry] = flows[entry], 0
