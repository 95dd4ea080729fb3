"""Variable elimination over each row's missing cells.

Nodes are numbered in topological order. `values` holds all the conditional tables and then room
for one row's messages. `flows` runs parallel to it, with the expected count of each entry.

An operand is a table or a message, and its scope is the missing cells that it ranges over. Each
operand waits in the bucket of the first node of its scope to be eliminated. Eliminating a node
multiplies its bucket and sums the node out, which leaves a message for a later bucket.

The innermost loops count in `np.uint64`, which spares numba its check for a negative index.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowcit.support.jit import draw_below, inlined_kernel, inner_kernel, lean_kernel
from lowcit.support.structs import Struct

_OPERANDS_BETWEEN_RESCALINGS = 8
"""A product is checked after so many operands, which is before it can underflow."""
_SMALL_PRODUCT = 1e-8
"""A product is rescaled if its largest cell is below this, or above the inverse."""
_SMALL_CHANCE = 1e-100
"""A running probability moves into its logarithm below this, far from where floats underflow."""
_HELD_SHARE = 0.2
"""In a row too entangled to sum out, each try holds this share more of its missing cells fixed."""


@dataclass(frozen=True, eq=False)
class EliminationPlan(Struct):
    """The network, and the order in which every row's missing cells are summed out."""

    states: np.ndarray
    bounds: np.ndarray
    """Node v's family, itself last, is members[bounds[v]:bounds[v + 1]]."""
    members: np.ndarray
    strides: np.ndarray
    """For each of the members, how far one of its states moves in the family's table."""
    starts: np.ndarray
    """Where each node's table starts in `values`, and last where the messages do."""
    order: np.ndarray
    """The order of elimination."""
    rank: np.ndarray
    """Each node's place in that order."""
    lattice_steps: np.ndarray
    """[node]: the steps of the lattice that a row's draws follow."""


class RowBatch(NamedTuple):
    """Some rows, and the room for what is found out about them."""

    codes: np.ndarray
    is_set: np.ndarray
    mass: np.ndarray
    """What each row adds to the expected counts. A row of none is only scored, and drawn."""
    draw_bounds: np.ndarray
    """Row r's draws are drawn[draw_bounds[r]:draw_bounds[r + 1]]."""
    scores: np.ndarray
    posteriors: np.ndarray
    """For each row, its expected counts in the last so many entries of the tables."""


@dataclass(frozen=True, eq=False)
class EliminationScratch(Struct):
    """Room for one row. Operand v is node v's table, and operand nodes + v is its message."""

    cells: np.ndarray
    """[node]: the row's code, or -1."""
    needed: np.ndarray
    """[node]: whether the answer depends on its cell."""
    active: np.ndarray
    """[node]: whether its table is in the row's product."""
    operand_start: np.ndarray
    """[operand]: where it starts in `values`, given the row's known cells."""
    scope_start: np.ndarray
    """[operand]: its scope is scope_nodes[scope_start:scope_stop]."""
    scope_stop: np.ndarray
    scope_nodes: np.ndarray
    scope_strides: np.ndarray
    """For each of `scope_nodes`, how far one of its states moves in the operand."""
    first_operand: np.ndarray
    """[node]: the head of its bucket, or -1 if that is empty."""
    next_operand: np.ndarray
    """[operand]: the next in its bucket, or -1."""
    product_start: np.ndarray
    """[node]: where its bucket's product starts in `products`."""
    products: np.ndarray
    """In each product the eliminated node's state moves fastest, then those of its message."""
    entries_start: np.ndarray
    """[node]: its bucket's entries are entries[entries_start:entries_stop]."""
    entries_stop: np.ndarray
    entries: np.ndarray
    """For each operand of a bucket, its entry of `values` for each cell of the product."""
    stride_of: np.ndarray
    """[node]: its stride in the operand at hand; all zero between uses."""
    lattice_point: np.ndarray
    """[node]: the quantile of its last draw."""


def new_scratch(plan: EliminationPlan, budget: int) -> EliminationScratch:
    """Room for a row that takes `budget` products."""
    nodes = len(plan.states)
    # A message over more than 64 nodes would pass any budget.
    scope_room = len(plan.members) + 64 * nodes
    return EliminationScratch(
        cells=np.zeros(nodes, np.int32),
        needed=np.zeros(nodes, np.bool_),
        active=np.zeros(nodes, np.bool_),
        operand_start=np.zeros(2 * nodes, np.int64),
        scope_start=np.zeros(2 * nodes, np.int64),
        scope_stop=np.zeros(2 * nodes, np.int64),
        scope_nodes=np.zeros(scope_room, np.int64),
        scope_strides=np.zeros(scope_room, np.int64),
        first_operand=np.zeros(nodes, np.int64),
        next_operand=np.zeros(2 * nodes, np.int64),
        product_start=np.zeros(nodes, np.int64),
        products=np.zeros(budget),
        entries_start=np.zeros(nodes, np.int64),
        entries_stop=np.zeros(nodes, np.int64),
        entries=np.zeros(budget, np.uint64),
        stride_of=np.zeros(nodes, np.int64),
        lattice_point=np.zeros(nodes),
    )


@inlined_kernel
def _times(logarithm: float, chance: float, factor: float) -> tuple[float, float]:
    """Multiply the probability exp(logarithm) * chance. Logarithms of all would take far longer."""
    if chance * factor > _SMALL_CHANCE:
        return logarithm, chance * factor
    return logarithm + np.log(chance) + np.log(factor), 1.0


@inlined_kernel
def _is_number(scratch: EliminationScratch, operand: int) -> bool:
    """Whether an operand ranges over no missing cell."""
    return scratch.scope_start[operand] == scratch.scope_stop[operand]


@inlined_kernel
def _put_in_bucket(plan: EliminationPlan, scratch: EliminationScratch, operand: int) -> None:
    """Let an operand wait for the first node of its scope to be eliminated."""
    earliest = len(plan.order)
    for slot in range(scratch.scope_start[operand], scratch.scope_stop[operand]):
        earliest = min(earliest, plan.rank[scratch.scope_nodes[slot]])
    node = plan.order[earliest]
    scratch.next_operand[operand] = scratch.first_operand[node]
    scratch.first_operand[node] = operand


@inlined_kernel
def _select_table(plan: EliminationPlan, scratch: EliminationScratch, node: int, slot: int) -> None:
    """Make an operand of the part of a table that the known cells select.

    Its scope is listed from `slot` on.
    """
    start = plan.starts[node]
    scratch.scope_start[node] = slot
    for index in range(plan.bounds[node], plan.bounds[node + 1]):
        member = plan.members[index]
        if scratch.cells[member] >= 0:
            start += scratch.cells[member] * plan.strides[index]
        else:
            scratch.scope_nodes[slot] = member
            scratch.scope_strides[slot] = plan.strides[index]
            slot += 1
    scratch.scope_stop[node] = slot
    scratch.operand_start[node] = start


@inlined_kernel
def _list_message_scope(
    plan: EliminationPlan, scratch: EliminationScratch, node: int, slot: int
) -> tuple[int, int]:
    """List the other nodes that a bucket ranges over, from `slot` on, as its message's scope.

    Returns the cells of the message, and the number of operands. The list breaks off once the
    message cannot fit.
    """
    message = len(plan.states) + node
    is_listed = scratch.stride_of
    scratch.scope_start[message] = slot
    width = 1
    operand_count = 0
    operand = scratch.first_operand[node]
    while operand >= 0:
        for index in range(scratch.scope_start[operand], scratch.scope_stop[operand]):
            other = scratch.scope_nodes[index]
            if other != node and not is_listed[other] and width <= len(scratch.entries):
                is_listed[other] = 1
                scratch.scope_nodes[slot] = other
                scratch.scope_strides[slot] = width
                slot += 1
                width *= plan.states[other]
        operand_count += 1
        operand = scratch.next_operand[operand]
    scratch.scope_stop[message] = slot
    for index in range(scratch.scope_start[message], slot):
        is_listed[scratch.scope_nodes[index]] = 0
    return width, operand_count


@inlined_kernel
def _list_entries(
    plan: EliminationPlan, scratch: EliminationScratch, node: int, operand: int, start: np.uint64
) -> None:
    """From `start` on, list an operand's entry of `values` for each cell of a bucket's product."""
    message = len(plan.states) + node
    entries = scratch.entries
    stride_of = scratch.stride_of
    for slot in range(scratch.scope_start[operand], scratch.scope_stop[operand]):
        stride_of[scratch.scope_nodes[slot]] = scratch.scope_strides[slot]
    entry = scratch.operand_start[operand]
    node_stride = stride_of[node]
    listed = np.uint64(plan.states[node])
    for cell in range(start, start + listed):
        entries[cell] = entry
        entry += node_stride
    # Each further node repeats the list so far once for each of its states, a stride further on.
    for slot in range(scratch.scope_start[message], scratch.scope_stop[message]):
        other = scratch.scope_nodes[slot]
        stride = np.uint64(stride_of[other])
        extended = listed * np.uint64(plan.states[other])
        for cell in range(start + listed, start + extended):
            entries[cell] = entries[cell - listed] + stride
        listed = extended
    for slot in range(scratch.scope_start[operand], scratch.scope_stop[operand]):
        stride_of[scratch.scope_nodes[slot]] = 0


@inlined_kernel
def _rescale(products: np.ndarray, start: np.uint64, stop: np.uint64) -> float:
    """Divide a product by its largest cell if that is far from 1; returns the divisor's log."""
    largest = 0.0
    for cell in range(start, stop):
        largest = max(largest, products[cell])
    if 0 < largest < _SMALL_PRODUCT or largest > 1 / _SMALL_PRODUCT:
        for cell in range(start, stop):
            products[cell] /= largest
        return np.log(largest)
    return 0.0


@inlined_kernel
def _multiply_bucket(
    plan: EliminationPlan,
    scratch: EliminationScratch,
    values: np.ndarray,
    node: int,
    size: np.uint64,
) -> float:
    """Multiply a bucket's operands into `size` cells; returns the log of their common scale."""
    products = scratch.products
    start = np.uint64(scratch.product_start[node])
    first_entry = np.uint64(scratch.entries_start[node])
    for cell in range(start, start + size):
        products[cell] = 1.0
    log_scale = 0.0
    multiplied = 0
    operand = scratch.first_operand[node]
    while operand >= 0:
        _list_entries(plan, scratch, node, operand, first_entry)
        for cell in range(size):
            products[start + cell] *= values[scratch.entries[first_entry + cell]]
        first_entry += size
        multiplied += 1
        operand = scratch.next_operand[operand]
        if operand < 0 or multiplied % _OPERANDS_BETWEEN_RESCALINGS == 0:
            log_scale += _rescale(products, start, start + size)
    return log_scale


@inlined_kernel
def _sum_out(
    plan: EliminationPlan, scratch: EliminationScratch, values: np.ndarray, node: int, width: int
) -> None:
    """Sum a bucket's product over its node's states, into the `width` cells of its message."""
    states = np.uint64(plan.states[node])
    message_start = scratch.operand_start[len(plan.states) + node]
    start = np.uint64(scratch.product_start[node])
    for entry in range(np.uint64(message_start), np.uint64(message_start + width)):
        total = 0.0
        for cell in range(start, start + states):
            total += scratch.products[cell]
        values[entry] = total
        start += states


@inner_kernel
def _eliminate(plan: EliminationPlan, scratch: EliminationScratch, values: np.ndarray) -> float:
    """The log-probability of the known cells, or NaN if that does not fit in the scratch."""
    nodes = len(plan.states)
    logarithm = 0.0
    chance = 1.0
    for node in range(nodes):
        scratch.first_operand[node] = -1
    scopes_end = 0
    for node in range(nodes):
        if not scratch.active[node]:
            continue
        _select_table(plan, scratch, node, scopes_end)
        scopes_end = scratch.scope_stop[node]
        if _is_number(scratch, node):
            logarithm, chance = _times(logarithm, chance, values[scratch.operand_start[node]])
        else:
            _put_in_bucket(plan, scratch, node)

    messages_end = plan.starts[nodes]
    entries_end = 0
    products_end = 0
    for node in plan.order:
        if scratch.first_operand[node] < 0:
            continue
        message = nodes + node
        width, operand_count = _list_message_scope(plan, scratch, node, scopes_end)
        scopes_end = scratch.scope_stop[message]
        size = plan.states[node] * width
        if not scratch.active[node]:
            # The cell was set, to a value that is missing. All its states are taken as alike.
            logarithm, chance = _times(logarithm, chance, 1 / plan.states[node])
        scratch.entries_start[node] = entries_end
        entries_end += operand_count * size
        scratch.entries_stop[node] = entries_end
        if entries_end > len(scratch.entries):
            return np.nan
        scratch.product_start[node] = products_end
        products_end += size
        scratch.operand_start[message] = messages_end
        messages_end += width

        logarithm += _multiply_bucket(plan, scratch, values, node, np.uint64(size))
        _sum_out(plan, scratch, values, node, width)
        if _is_number(scratch, message):
            logarithm, chance = _times(logarithm, chance, values[scratch.operand_start[message]])
        else:
            _put_in_bucket(plan, scratch, message)
    return logarithm + np.log(chance)


@inner_kernel
def _distribute(
    plan: EliminationPlan,
    scratch: EliminationScratch,
    values: np.ndarray,
    flows: np.ndarray,
    mass: float,
) -> None:
    """After `_eliminate`, share the row's mass among the entries by their posterior."""
    nodes = len(plan.states)
    products = scratch.products
    for place in range(nodes - 1, -1, -1):
        node = plan.order[place]
        if scratch.active[node] and _is_number(scratch, node):
            flows[scratch.operand_start[node]] += mass
        if scratch.first_operand[node] < 0:
            continue
        message = nodes + node
        message_start = scratch.operand_start[message]
        if _is_number(scratch, message):
            flows[message_start] = mass
        width = 1
        for slot in range(scratch.scope_start[message], scratch.scope_stop[message]):
            width *= plan.states[scratch.scope_nodes[slot]]

        # Each cell of the message hands its flow down to the cells of the product that it summed.
        states = np.uint64(plan.states[node])
        product_start = np.uint64(scratch.product_start[node])
        product_stop = product_start
        for entry in range(np.uint64(message_start), np.uint64(message_start + width)):
            share = flows[entry] / values[entry] if values[entry] else 0.0
            flows[entry] = 0.0
            for cell in range(product_stop, product_stop + states):
                products[cell] *= share
            product_stop += states

        # Each cell of the product hands it on to its entry in every operand.
        index = np.uint64(scratch.entries_start[node])
        while index < np.uint64(scratch.entries_stop[node]):
            for cell in range(product_start, product_stop):
                flows[scratch.entries[index]] += products[cell]
                index += np.uint64(1)


@inlined_kernel
def _state_at(products: np.ndarray, start: int, states: int, quantile: float) -> int:
    """The state at this quantile of the weights that lie from `start` on."""
    total = 0.0
    for state in range(states):
        total += products[start + state]
    state = 0
    excess = total * quantile - products[start]
    while excess > 0 and state < states - 1:
        state += 1
        excess -= products[start + state]
    return state


@inner_kernel
def _draw(
    plan: EliminationPlan, scratch: EliminationScratch, drawn: np.ndarray, seed: np.ndarray
) -> None:
    """After `_eliminate`, fill each line of `drawn` with a draw from the row's joint posterior.

    The draws follow a randomly shifted lattice, so they spread more evenly than independent ones.
    """
    nodes = len(plan.states)
    point = scratch.lattice_point
    for draw in range(len(drawn)):
        for place in range(nodes - 1, -1, -1):
            node = plan.order[place]
            if scratch.cells[node] >= 0:
                drawn[draw, node] = scratch.cells[node]
            if scratch.first_operand[node] < 0:
                continue
            if draw == 0:
                point[node] += draw_below(seed, 2**30) / 2**30
            else:
                point[node] += plan.lattice_steps[node]
            point[node] -= np.floor(point[node])
            # The nodes of the message are drawn already, and select a stretch of the product.
            message = nodes + node
            states = plan.states[node]
            start = scratch.product_start[node]
            for slot in range(scratch.scope_start[message], scratch.scope_stop[message]):
                other = scratch.scope_nodes[slot]
                start += states * scratch.scope_strides[slot] * drawn[draw, other]
            drawn[draw, node] = _state_at(scratch.products, start, states, point[node])


@inlined_kernel
def _load_row(
    plan: EliminationPlan, scratch: EliminationScratch, rows: RowBatch, row: int, needs_all: bool
) -> None:
    """Copy a row's cells, and mark the tables that its probability depends on."""
    nodes = len(plan.states)
    # A missing cell with nothing observed below it sums to one, so only a draw needs it.
    for node in range(nodes):
        scratch.cells[node] = rows.codes[row, node]
        scratch.needed[node] = scratch.cells[node] >= 0 or needs_all
    for node in range(nodes - 1, -1, -1):
        scratch.active[node] = scratch.needed[node] and not rows.is_set[row, node]
        if scratch.active[node]:
            for index in range(plan.bounds[node], plan.bounds[node + 1]):
                scratch.needed[plan.members[index]] = True


@lean_kernel
def infer(
    plan: EliminationPlan,
    scratch: EliminationScratch,
    values: np.ndarray,
    flows: np.ndarray,
    rows: RowBatch,
    drawn: np.ndarray,
    seed: np.ndarray,
) -> None:
    """Score each row, add its expected counts to `flows`, and make its draws.

    A row too entangled to sum out scores NaN. If it has draws, random cells are held at the first
    and the rest are summed out and redrawn, which is a step of blocked Gibbs sampling.
    """
    nodes = len(plan.states)
    posterior_width = rows.posteriors.shape[1]
    first_posterior = plan.starts[nodes] - posterior_width
    for row in range(len(rows.codes)):
        mass = rows.mass[row]
        first_draw = rows.draw_bounds[row]
        end_draw = rows.draw_bounds[row + 1]
        has_draws = end_draw > first_draw
        _load_row(plan, scratch, rows, row, has_draws and mass == 0)
        score = _eliminate(plan, scratch, values)
        rows.scores[row] = score
        is_entangled = np.isnan(score)
        while np.isnan(score) and has_draws:
            for node in range(nodes):
                if scratch.cells[node] < 0 and draw_below(seed, 2**30) < _HELD_SHARE * 2**30:
                    scratch.cells[node] = drawn[first_draw, node]
            score = _eliminate(plan, scratch, values)
        if mass == 0 or is_entangled:
            _draw(plan, scratch, drawn[first_draw:end_draw], seed)
        if mass > 0 and not np.isnan(score):
            _distribute(plan, scratch, values, flows, mass)
        for column in range(posterior_width):
            rows.posteriors[row, column] = flows[first_posterior + column]
            flows[first_posterior + column] = 0
