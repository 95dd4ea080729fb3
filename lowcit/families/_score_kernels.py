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

from lowcit.data._count_kernels import tabulate
from lowcit.data._layout import Counts, Moments, Scratch
from lowcit.families._additive_kernels import (
    MAX_ADDITIVE_PARENTS,
    AdditiveScratch,
    fit_additive,
)
from lowcit.families._feature_kernels import place_of, score_features
from lowcit.families._moment_kernels import layer_of
from lowcit.families._table_kernels import CELL_COST, merge_last, score_cells
from lowcit.scores.calls import IMPOSSIBLE, NAT, UNSCORED
from lowcit.support.jit import inlined_kernel, inner_kernel, scramble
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


@inlined_kernel
def _key_of(member: int) -> np.uint64:
    return scramble(np.uint64(member + 2) * np.uint64(0x9E3779B97F4A7C15))


@inlined_kernel
def _recall(context: Context, key: np.uint64) -> int:
    """F of the set whose members' and filter's keys combine to this one, or UNSCORED."""
    row = key & np.uint64(len(context.cache) - 1)
    value = context.cache[row, 1]
    return value if context.cache[row, 0] ^ value == numba.int64(key) else UNSCORED


@inlined_kernel
def _remember(context: Context, key: np.uint64, nats: float) -> int:
    row = key & np.uint64(len(context.cache) - 1)
    value = IMPOSSIBLE if nats == -math.inf else math.floor(nats * NAT + 0.5)
    context.cache[row, 0], context.cache[row, 1] = numba.int64(key) ^ value, value
    return value


@inner_kernel
def _score_featured(
    context: Context, members: np.ndarray, counted: int, featured: int | None
) -> int:
    """F of the features of the members after the filter, given the counted ones that come first."""
    value = IMPOSSIBLE
    if featured is not None:
        key = _key_of(members[0])
        for at in range(1, len(members)):
            key ^= _key_of(members[at])
        value = _recall(context, key)
        if value == UNSCORED:
            moments, scratch, penalty = context.moments, context.scratch, context.penalty
            layer, arrow = layer_of(moments, members[0]), context.arrow_cost
            nats = score_features(moments, scratch, members[1:], counted, layer, penalty, arrow)
            value = _remember(context, key, nats)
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
def _score_counted(context: Context, node: int, members: np.ndarray, size: int) -> int:
    """A counted node given so many counted parents, which follow its filter in `members`."""
    counts, scratch, penalty = context.counts, context.scratch, context.penalty
    family, start = scratch.lists[5], int(members[0] < 0)
    family[0], family[size + 1] = members[0], node
    key, strata, effects = _key_of(members[0]), 1.0, 1
    for at in range(1, size + 1):
        family[at] = parent = members[at]
        key ^= _key_of(parent)
        strata, effects = strata * counts.states[parent], effects + counts.states[parent] - 1
    logits = counts.states[node] - 1
    cost = penalty * (CELL_COST * effects * logits + ADDITIVE_COST)
    # The table's further cells gain half a nat each by chance, so a small one cannot lose.
    saving = (penalty * CELL_COST * strata - (strata - effects) / 2) * logits
    additive = strata <= context.additive_strata[node] and 1 < size <= MAX_ADDITIVE_PARENTS
    additive &= saving > cost
    best, found, cells = IMPOSSIBLE, -1, strata * (logits + 1)
    tabled = size < 2 or strata <= counts.total * counts.unit
    joint = _recall(context, key ^ _key_of(node)) if tabled else IMPOSSIBLE
    decoded = additive and cells < len(scratch.dense)
    if joint == UNSCORED or decoded:
        found = tabulate(counts, scratch, family[start : size + 2])
    if additive:
        fitted = family[start : size + 2]
        nats = fit_additive(counts, scratch, context.additive, fitted, found if decoded else -1)
        best = math.floor((nats - cost) * NAT) if nats > -math.inf else best
    if joint == UNSCORED:
        nats = score_cells(counts, scratch.counts, found, cells, penalty)
        joint = _remember(context, key ^ _key_of(node), nats)
    apart = _recall(context, key) if size and tabled else 0
    if apart == UNSCORED:
        if found < 0 or counts.incomplete[node]:
            found = tabulate(counts, scratch, family[start : size + 1])
        else:
            found = merge_last(scratch, found)
        apart = _remember(context, key, score_cells(counts, scratch.counts, found, strata, penalty))
    return max(best, joint - apart) - size * context.counted_arrow_cost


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
        of_parents = _score_featured(context, members[: size + 1], counted, context.featured)
        if of_parents == IMPOSSIBLE:
            return IMPOSSIBLE
        score -= of_parents
    if is_counted[node]:
        score, counted = score + _score_counted(context, node, members, counted), counted + 1
    if counted <= size:
        _insert(members[: size + 2], node, is_counted)
        score += _score_featured(context, members[: size + 2], counted, context.featured)
    return score if score > IMPOSSIBLE // 2 else IMPOSSIBLE
