"""The penalised likelihood of a family, for any mix of columns.

A family scores F(node and parents) - F(parents), so all the DAGs of an equivalence class tie, and
a set that many families share is scored once.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from lowcit.data._count_kernels import n_log_n, tabulate
from lowcit.data._layout import MAX_FEATURES, Counts, Moments, Scratch
from lowcit.families._moment_kernels import factor, gather, layer_of
from lowcit.scores.calls import IMPOSSIBLE, NAT
from lowcit.support.jit import inner_kernel, scramble

FEW_CELLS = 50
CURVE_VARIANCE = 0.1
"""The prior variance of each partial correlation of two columns but their first."""


class Context(NamedTuple):
    counts: Counts
    moments: Moments
    scratch: Scratch
    cache: np.ndarray
    """Rows of (key ^ F, F), which threads share: a torn row matches no key."""
    penalty: float
    cell_cost: float
    arrow_cost: int


@inner_kernel
def _of_counts(
    counts: Counts, scratch: Scratch, members: np.ndarray, penalty: float, cell_cost: float
) -> float:
    """The multinomial log-likelihood of a joint table, less the cost of its cells."""
    filled = tabulate(counts, scratch, members)
    total, rows, singletons, cells = 0.0, 0, 0, 1.0
    for count in scratch.counts[:filled]:
        total += n_log_n(counts.n_log_n, count)
        rows += count
        singletons += count * counts.unit < 1.5
    if filled <= 1:
        return 0.0
    for member in members:
        cells *= counts.states[member]
    # A singleton shows that empty cells may only be unseen, and pays for naming its own. Among a
    # few cells singletons are too rare to show anything, and all the cells pay.
    emptiness = cells / filled
    surcharge = (math.sqrt(emptiness) - 1) / (1 + filled / FEW_CELLS)
    cost = cell_cost * (filled - 1) * (1 + surcharge) + singletons * math.log(emptiness)
    return (total - n_log_n(counts.n_log_n, rows)) * counts.unit - penalty * cost


@inner_kernel
def _of_moments(
    moments: Moments,
    scratch: Scratch,
    members: np.ndarray,
    layer: int,
    penalty: float,
    arrow: float,
) -> float:
    """The Gaussian log-likelihood of the members' features, less the cost of their covariances."""
    features, cases, size, cost = scratch.lists[4], moments.cases[layer], 0, 0.0
    first, further = math.log1p(cases) / 2, math.log1p(cases * CURVE_VARIANCE) / 2
    for at in range(len(members)):
        member = members[at]
        if size + moments.scored[member] > (min(MAX_FEATURES, cases / 2) if at else MAX_FEATURES):
            return -math.inf
        if len(moments.observed):
            # Filled cells add no evidence, but the likelihood counts them as if they did.
            for other in members[:at]:
                pairs = moments.scored[member] * moments.scored[other]
                cost += (first + further * (pairs - 1) + arrow) / moments.observed[
                    member, other
                ] - arrow
        else:
            cost += first * at + further * (moments.scored[member] * size - at)
        for feature in range(moments.scored[member]):
            features[size] = moments.starts[member] + feature
            size += 1
    gather(moments.covariance[layer], features[:size], scratch.matrix)
    return -cases / 2 * factor(scratch.matrix, size, 0) - penalty * cost


def score_family(pointer: Any, node: int, parents: Any, size: int) -> int:
    """The score of a node given its parents, on the rows in which the node was not set."""
    context = pointer[0]
    counts, moments, scratch, cache = (
        context.counts,
        context.moments,
        context.scratch,
        context.cache,
    )
    members, row_filter, counted = scratch.lists[2], counts.filter_of[node], moments.counted[node]
    strata = 1.0
    for at in range(size):
        strata *= counts.states[parents[at]]
        if moments.counted[parents[at]] != counted:
            return IMPOSSIBLE
    if counted and size > 1 and strata > counts.total * counts.unit:
        return IMPOSSIBLE
    members[0] = row_filter
    key, score = scramble(np.uint64(row_filter - 1)), 0
    for at in range(size + 1):
        member, place = parents[at] if at < size else node, at + 1
        while place > 1 and members[place - 1] > member:
            members[place] = members[place - 1]
            place -= 1
        members[place] = member
        key ^= scramble(np.uint64(member + 1) * np.uint64(0x9E3779B97F4A7C15))
        if at < size - 1:
            continue
        row = key & np.uint64(len(cache) - 1)
        value = cache[row, 1]
        if cache[row, 0] ^ value != numba.int64(key):
            if counted:
                own = members[int(row_filter < 0) : at + 2]
                nats = _of_counts(counts, scratch, own, context.penalty, context.cell_cost)
            else:
                layer = layer_of(moments, row_filter)
                arrow = context.arrow_cost / NAT / context.penalty
                nats = _of_moments(
                    moments, scratch, members[1 : at + 2], layer, context.penalty, arrow
                )
            if nats == -math.inf:
                return IMPOSSIBLE
            value = math.floor(nats * NAT + 0.5)
            cache[row, 0], cache[row, 1] = numba.int64(key) ^ value, value
        score = value - score
    return score - size * context.arrow_cost
