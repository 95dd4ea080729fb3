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

from lowcit.data._count_kernels import MULTIPLIER, tabulate
from lowcit.data._layout import CHILD, CHILD_BONUS, FACTOR_A, FACTOR_B, Counts, Moments, Scratch
from lowcit.families._additive_kernels import MAX_ADDITIVE_PARENTS, AdditiveScratch, fit_additive
from lowcit.families._feature_kernels import place_of, score_features
from lowcit.families._moment_kernels import layer_of
from lowcit.families._table_kernels import CELL_COST, merge_last, score_cells
from lowcit.scores.calls import IMPOSSIBLE, NAT, UNSCORED
from lowcit.support.jit import inlined_kernel, inner_kernel, scramble
from lowcit.support.structs import Struct

ADDITIVE_COST = 3.0
"""An additive model costs so many nats more, since choosing the better of two also fits noise."""
_CHECK, _VALUE = range(2)
"""The fields of a row of the cache."""


@dataclass(frozen=True)
class FamilyContext(Struct):
    """All that `score_family` needs, for one thread. Costs are in fixed point."""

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
    """A hash of a column or a filter, or of -1 for no filter. A set's key is their exclusive or."""
    return scramble(np.uint64(member + 2) * MULTIPLIER)


@inlined_kernel
def _recall(context: FamilyContext, key: np.uint64) -> int:
    """F of the set with this key, or UNSCORED."""
    row = key & np.uint64(len(context.cache) - 1)
    value = context.cache[row, _VALUE]
    return value if context.cache[row, _CHECK] ^ value == numba.int64(key) else UNSCORED


@inlined_kernel
def _remember(context: FamilyContext, key: np.uint64, nats: float) -> int:
    """Keep F of the set with this key, and return it in fixed point."""
    row = key & np.uint64(len(context.cache) - 1)
    value = IMPOSSIBLE if nats == -math.inf else math.floor(nats * NAT + 0.5)
    context.cache[row, _CHECK] = numba.int64(key) ^ value
    context.cache[row, _VALUE] = value
    return value


@inner_kernel
def _score_featured(
    context: FamilyContext, row_filter: int, members: np.ndarray, counted: int, featured: int | None
) -> int:
    """F of the members' features, given those of so many counted members, which come first."""
    value = IMPOSSIBLE
    if featured is not None:  # numba prunes this branch only if it tests an argument.
        key = _key_of(row_filter)
        for place in range(len(members)):
            key ^= _key_of(members[place])
        value = _recall(context, key)
        if value == UNSCORED:
            nats = score_features(
                context.moments,
                context.scratch,
                members,
                counted,
                layer_of(context.moments, row_filter),
                context.penalty,
                context.arrow_cost,
            )
            value = _remember(context, key, nats)
    return value


@inner_kernel
def _insert(members: np.ndarray, size: int, member: int, is_counted: np.ndarray) -> None:
    """Add to so many members, keeping the counted ones first and each kind in ascending order."""
    place = size
    while place > 0:
        previous = members[place - 1]
        if is_counted[member] == is_counted[previous]:
            comes_first = member < previous
        else:
            comes_first = is_counted[member]
        if not comes_first:
            break
        members[place] = previous
        place -= 1
    members[place] = member


@inner_kernel
def _score_counted(context: FamilyContext, node: int, parents: np.ndarray, size: int) -> int:
    """The score of a counted node given so many counted parents: as a table, or else additive."""
    counts = context.counts
    scratch = context.scratch
    penalty = context.penalty
    row_filter = counts.filter_of[node]

    # A filter is counted like a further parent, of one state.
    family = scratch.counted_family
    family[0] = row_filter
    first_parent = 1 if row_filter >= 0 else 0
    parents_key = _key_of(row_filter)
    strata = 1.0
    effects = 1
    for place in range(size):
        parent = parents[place]
        family[first_parent + place] = parent
        parents_key ^= _key_of(parent)
        strata *= counts.states[parent]
        effects += counts.states[parent] - 1
    child_place = first_parent + size
    family[child_place] = node
    family_key = parents_key ^ _key_of(node)
    logits = counts.states[node] - 1
    cells = strata * (logits + 1)

    # The table's further cells gain half a nat each by chance, so a small one cannot lose.
    additive_cost = penalty * (CELL_COST * effects * logits + ADDITIVE_COST)
    table_cost = (penalty * CELL_COST * strata - (strata - effects) / 2) * logits
    tries_additive = (
        strata <= context.additive_strata[node]
        and 1 < size <= MAX_ADDITIVE_PARENTS
        and table_cost > additive_cost
    )
    tries_table = size < 2 or strata <= counts.total * counts.unit
    fits_from_cells = tries_additive and cells < len(scratch.dense)

    of_family = _recall(context, family_key) if tries_table else IMPOSSIBLE
    filled = -1
    if of_family == UNSCORED or fits_from_cells:
        filled = tabulate(counts, scratch, family[: child_place + 1])
    as_additive = IMPOSSIBLE
    if tries_additive:
        usable = filled if fits_from_cells else -1
        nats = fit_additive(counts, scratch, context.additive, family[: child_place + 1], usable)
        if nats > -math.inf:
            as_additive = math.floor((nats - additive_cost) * NAT)
    if of_family == UNSCORED:
        nats = score_cells(counts, scratch.counts, filled, cells, penalty)
        of_family = _remember(context, family_key, nats)

    of_parents = _recall(context, parents_key) if size and tries_table else 0
    if of_parents == UNSCORED:
        if filled < 0 or counts.incomplete[node]:
            filled = tabulate(counts, scratch, family[:child_place])
        else:
            filled = merge_last(scratch, filled)
        nats = score_cells(counts, scratch.counts, filled, strata, penalty)
        of_parents = _remember(context, parents_key, nats)
    return max(as_additive, of_family - of_parents) - size * context.counted_arrow_cost


def score_family(context: FamilyContext, node: int, parents: Any, size: int) -> int:
    """The score of a node given so many parents, on the rows in which the node was not set."""
    is_counted = context.moments.counted
    row_filter = context.counts.filter_of[node]
    members = context.scratch.members
    counted = 0
    for place in range(size):
        _insert(members, place, parents[place], is_counted)
        counted += int(is_counted[parents[place]])

    score = -size * context.arrow_cost
    for interaction in context.moments.interactions:
        if (
            interaction[CHILD] == node
            and place_of(members[:size], interaction[FACTOR_A]) >= 0
            and place_of(members[:size], interaction[FACTOR_B]) >= 0
        ):
            score += interaction[CHILD_BONUS]
    if counted < size:
        of_parents = _score_featured(context, row_filter, members[:size], counted, context.featured)
        if of_parents == IMPOSSIBLE:
            return IMPOSSIBLE
        score -= of_parents
    if is_counted[node]:
        score += _score_counted(context, node, members, counted)
        counted += 1
    if counted < size + 1:
        _insert(members, size, node, is_counted)
        family = members[: size + 1]
        score += _score_featured(context, row_filter, family, counted, context.featured)
    return score if score > IMPOSSIBLE // 2 else IMPOSSIBLE
