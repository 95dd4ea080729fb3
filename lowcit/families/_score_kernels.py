"""The penalised likelihood of a family, for any mix of columns.

A set of columns scores F: that of the table of its counted members, and that of the other members'
features given theirs. A family scores F(node and parents) - F(parents), so all the DAGs of an
equivalence class tie, and a set that many families share is scored once. Only an additive model,
which is a special case of a family's table, can break such a tie.
"""

import math
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from lowcit.data._layout import Counts, Moments, Scratch
from lowcit.families._additive_kernels import (
    MAX_ADDITIVE_PARENTS,
    AdditiveScratch,
    count_effects,
    fit_additive,
)
from lowcit.families._feature_kernels import place_of, score_features
from lowcit.families._moment_kernels import layer_of
from lowcit.families._table_kernels import CELL_COST, score_table
from lowcit.scores.calls import IMPOSSIBLE, NAT
from lowcit.support.jit import inner_kernel, scramble
from lowcit.support.structs import Struct

ADDITIVE_COST = 3.0
"""In nats, since choosing the better of two models also fits noise."""


@dataclass(frozen=True)
class Context(Struct):
    counts: Counts
    moments: Moments
    scratch: Scratch
    additive: AdditiveScratch
    cache: np.ndarray
    """Rows of (key ^ F, F), which threads share: a torn row matches no key."""
    additive_strata: np.ndarray
    """The most joint states that each column's parents may have in an additive model."""
    featured: int | None
    """None if every column is counted, by which the score of features is not compiled."""
    penalty: float
    arrow_cost: int
    counted_arrow_cost: int


@inner_kernel
def _score_set(context: Context, members: np.ndarray, counted: int, featured: int | None) -> int:
    """F of the members that follow the filter in `members`, of which the counted ones come first.

    It is that of their table alone if `counted` is all of them, and else that of the features.
    """
    row_filter, cache = members[0], context.cache
    key = scramble(np.uint64(row_filter - 1))
    for member in members[1:]:
        key ^= scramble(np.uint64(member + 1) * np.uint64(0x9E3779B97F4A7C15))
    row = key & np.uint64(len(cache) - 1)
    value = cache[row, 1]
    if cache[row, 0] ^ value == numba.int64(key):
        return value
    if len(members) == 1:
        return 0
    nats = -math.inf
    if counted == len(members) - 1:
        table = members[int(row_filter < 0) :]
        nats = score_table(context.counts, context.scratch, table, context.penalty)
    elif featured is not None:
        moments, penalty = context.moments, context.penalty
        layer, arrow = layer_of(moments, row_filter), context.arrow_cost
        nats = score_features(moments, context.scratch, members[1:], counted, layer, penalty, arrow)
    value = IMPOSSIBLE if nats == -math.inf else math.floor(nats * NAT + 0.5)
    cache[row, 0], cache[row, 1] = numba.int64(key) ^ value, value
    return value


@inner_kernel
def _insert(members: np.ndarray, member: int, counted: np.ndarray) -> None:
    """Fill the last place, keeping the members after the filter in order, the counted first."""
    place = len(members) - 1
    while place > 1 and (counted[member], members[place - 1]) > (
        counted[members[place - 1]],
        member,
    ):
        members[place] = members[place - 1]
        place -= 1
    members[place] = member


@inner_kernel
def _score_counted(context: Context, node: int, members: np.ndarray) -> int:
    """A counted node given the counted parents that follow its filter in `members`.

    `members` has room for the node at its end, and is left in order.
    """
    counts, size, row_filter, strata = context.counts, len(members) - 2, members[0], 1.0
    family = context.scratch.lists[5, : size + 2]
    for at in range(size + 1):
        family[at], strata = members[at], strata * (counts.states[members[at]] if at else 1)
    family[-1], family, best = node, family[int(row_filter < 0) :], IMPOSSIBLE
    if size < 2 or strata <= counts.total * counts.unit:
        best = -_score_set(context, members[:-1], size, context.featured)
        _insert(members, node, context.moments.counted)
        best += _score_set(context, members, size + 1, context.featured)
    effects, cells = count_effects(counts, family), strata * (counts.states[node] - 1)
    cost = context.penalty * (CELL_COST * effects + ADDITIVE_COST)
    # The table's further cells gain half a nat each by chance, so a small one cannot lose.
    saving = context.penalty * CELL_COST * cells - (cells - effects) / 2
    if (
        strata <= context.additive_strata[node]
        and 1 < size <= MAX_ADDITIVE_PARENTS
        and saving > cost
    ):
        needed = best / NAT + cost
        nats = fit_additive(counts, context.scratch, context.additive, family, needed) - cost
        best = max(best, math.floor(nats * NAT)) if nats > -math.inf else best
    return best - size * context.counted_arrow_cost


def score_family(context: Context, node: int, parents: Any, size: int) -> int:
    """The score of a node given its parents, on the rows in which the node was not set."""
    is_counted, members = context.moments.counted, context.scratch.lists[2]
    members[0], counted, score = context.counts.filter_of[node], 0, -size * context.arrow_cost
    for at in range(size):
        _insert(members[: at + 2], parents[at], is_counted)
        counted += int(is_counted[parents[at]])
    for row in context.moments.interactions:
        if (
            row[0] == node
            and min(
                place_of(members[1 : size + 1], row[1]), place_of(members[1 : size + 1], row[2])
            )
            >= 0
        ):
            score += row[4]
    if counted < size:
        of_parents = _score_set(context, members[: size + 1], counted, context.featured)
        if of_parents == IMPOSSIBLE:
            return IMPOSSIBLE
        score -= of_parents
    if is_counted[node]:
        table = context.scratch.lists[6, : counted + 2]
        for at in range(counted + 1):
            table[at] = members[at]
        score, counted = score + _score_counted(context, node, table), counted + 1
    if counted <= size:
        _insert(members[: size + 2], node, is_counted)
        score += _score_set(context, members[: size + 2], counted, context.featured)
    return score if score > IMPOSSIBLE // 2 else IMPOSSIBLE
