"""The G-squared tests of order 1, for all triples of columns at once.

Each state of a column but its commonest, state 0, has a *slot*, from slots[column] on. A column
that is left to other means has none. Only slots are counted; the count of a commonest state is
what they leave of a total.

With S for the sum of n log n over a table, G(a, b | c) / 2 = S(abc) + S(c) - S(ac) - S(bc). So one
three-way table serves all three tests of a triple a < b < c, whose states are i, j and a slot.
"""

from dataclasses import dataclass

import numpy as np

from lowcit.data._count_kernels import n_log_n, plane_of
from lowcit.data._layout import Counts
from lowcit.data._vectors import count_both
from lowcit.graphs._kernels import set_bit
from lowcit.support.jit import inlined_kernel, inner_kernel, lean_kernel, lowest_bit, popcount
from lowcit.support.structs import Struct

WORDS_AT_ONCE = 4
"""`_count_within` is unrolled for this many words, so each state's words are padded to suit."""


@dataclass(frozen=True)
class PairTables(Struct):
    """What every triple draws on, which `count_pairs` and `mark_cases` fill in."""

    slots: np.ndarray
    """Each column's first slot, and then the number of slots."""
    pairs: np.ndarray
    """[plane, slot]: the cases in a state of one column and in a slot of a later one."""
    sums: np.ndarray
    """[a, b] for a <= b: S of the two columns' table. The diagonal has S of one column."""
    marks: np.ndarray
    """[case, slot]: 1 if the case is in the slot's state."""


@dataclass(frozen=True)
class TripleBuffers(Struct):
    """One thread's working memory for `fill_by_planes`."""

    packed: np.ndarray
    """[word, slot]: the marks as bits, with the cases grouped by the state of a."""
    packed_ends: np.ndarray
    """For each state of a, the word at which its cases end. State 0 has none."""
    cell: np.ndarray
    """[slot]: the cases in the present states of a and b."""
    remaining_in_a: np.ndarray
    """[slot]: the cases in the present state of a, less the cells counted so far."""
    remaining_in_b: np.ndarray
    """[state of b, slot]: the cases in each state of b, less the cells counted so far."""
    triple_sums: np.ndarray
    """[c]: S(abc) for the present a and b."""


@inlined_kernel
def _has_slots(slots: np.ndarray, column: int) -> bool:
    return slots[column] < slots[column + 1]


@inner_kernel
def _count_cell(counts: Counts, a: int, i: int, b: int, j: int) -> int:
    """The cases in state i of column a and state j of column b."""
    return count_both(counts.doublings, plane_of(counts, a, i), plane_of(counts, b, j))


@lean_kernel
def count_pairs(counts: Counts, tables: PairTables, start: int, stop: int) -> None:
    """Count the two-way tables of columns start..stop with the later ones, and sum n log n."""
    states = counts.states
    slots = tables.slots
    for a in range(start, stop):
        for b in range(a, len(states)):
            if not (_has_slots(slots, a) and _has_slots(slots, b)):
                continue
            total = 0.0
            for i in range(states[a]):
                for j in range(states[b]):
                    count = _count_cell(counts, a, i, b, j)
                    total += n_log_n(counts.n_log_n, count)
                    if j > 0:
                        tables.pairs[counts.first_plane[a] + i, slots[b] + j - 1] = count
            tables.sums[a, b] = total


@lean_kernel
def mark_cases(
    counts: Counts, tables: PairTables, case_ends: np.ndarray, start: int, stop: int
) -> None:
    """Fill in the marks of the distinct rows start..stop, once for each of their cases."""
    slots = tables.slots
    marks = tables.marks
    codes = counts.codes
    for row in range(start, stop):
        first_case = case_ends[row] - counts.weights[row]
        row_marks = marks[first_case]
        for column in range(len(counts.states)):
            if _has_slots(slots, column):
                # State 0 writes a zero to the first slot, which spares an unpredictable branch.
                state = np.int64(codes[column, row])
                row_marks[np.uint64(slots[column] + max(state - 1, 0))] = state > 0
        for case in range(first_case + 1, case_ends[row]):
            for slot in range(len(row_marks)):
                marks[case, slot] = row_marks[slot]


@lean_kernel
def fill_by_planes(
    counts: Counts,
    tables: PairTables,
    half_critical: np.ndarray,
    blocks: np.ndarray,
    buffers: TripleBuffers,
    independent: np.ndarray,
) -> None:
    """Run the three tests of each triple a < b < c of columns with slots.

    A block (a, word) has the 64 values of b in that word; no two blocks write to the same word.
    `half_critical` is half the critical value, by degrees of freedom. The cases are packed anew
    for each state of a, which leaves a fraction of the words to AND.
    """
    slots = tables.slots
    packed_column = -1
    for block in range(len(blocks)):
        a, word = blocks[block]
        for b in range(max(a + 1, 64 * word), min(64 * (word + 1), len(counts.states))):
            if not _has_slots(slots, b):
                continue
            if packed_column != a:
                _pack_by_state(tables, buffers, a, slots[b])
                packed_column = a
            _sum_triples(counts, tables, buffers, a, b)
            _decide_triples(counts, tables, buffers, half_critical, a, b, independent)


@inner_kernel
def _pack_by_state(tables: PairTables, buffers: TripleBuffers, a: int, start: int) -> None:
    """Pack the marks from slot `start` on as bits, for the cases in each slot of a in turn."""
    marks = tables.marks
    packed = buffers.packed
    first_slot = tables.slots[a]
    words = 0
    buffers.packed_ends[0] = 0
    for slot in range(first_slot, tables.slots[a + 1]):
        bit = 64
        for case in range(len(marks)):
            if not marks[case, slot]:
                continue
            if bit == 64:
                packed[words, start:] = 0
                words += 1
                bit = 0
            source = marks[case, start:]
            target = packed[words - 1, start:]
            for later in range(len(source)):
                target[later] |= np.uint64(source[later]) << np.uint64(bit)
            bit += 1
        while words % WORDS_AT_ONCE != 0:
            packed[words, start:] = 0
            words += 1
        buffers.packed_ends[slot - first_slot + 1] = words


@inner_kernel
def _sum_triples(
    counts: Counts, tables: PairTables, buffers: TripleBuffers, a: int, b: int
) -> None:
    """Set `triple_sums` to S(abc) for every c after b. All those are counted side by side."""
    states = counts.states
    first_plane = counts.first_plane
    later_slots = tables.slots[b + 1 :]
    start = later_slots[0]
    sums = buffers.triple_sums[b + 1 :]
    sums[:] = 0
    cell = buffers.cell
    remaining_in_a = buffers.remaining_in_a
    remaining_in_b = buffers.remaining_in_b

    for j in range(states[b]):
        _copy(remaining_in_b[j, start:], tables.pairs[first_plane[b] + j, start:])
    for i in range(states[a] - 1, 0, -1):
        _copy(remaining_in_a[start:], tables.pairs[first_plane[a] + i, start:])
        cases = buffers.packed[buffers.packed_ends[i - 1] : buffers.packed_ends[i]]
        for j in range(states[b] - 1, 0, -1):
            _count_within(cases, tables.slots[b] + j - 1, start, cell[start:])
            _add_sums(counts.n_log_n, cell, _count_cell(counts, a, i, b, j), later_slots, sums)
            _subtract(remaining_in_a[start:], cell[start:])
            _subtract(remaining_in_b[j, start:], cell[start:])
        # What remains of this state of a is in the commonest state of b.
        total = _count_cell(counts, a, i, b, 0)
        _add_sums(counts.n_log_n, remaining_in_a, total, later_slots, sums)
        _subtract(remaining_in_b[0, start:], remaining_in_a[start:])
    # What remains of each state of b is in the commonest state of a.
    for j in range(states[b] - 1, -1, -1):
        total = _count_cell(counts, a, 0, b, j)
        _add_sums(counts.n_log_n, remaining_in_b[j], total, later_slots, sums)


@inlined_kernel
def _copy(target: np.ndarray, source: np.ndarray) -> None:
    for slot in range(len(target)):
        target[slot] = source[slot]


@inlined_kernel
def _subtract(target: np.ndarray, source: np.ndarray) -> None:
    for slot in range(len(target)):
        target[slot] -= source[slot]


@inner_kernel
def _count_within(packed: np.ndarray, slot: int, start: int, cell: np.ndarray) -> None:
    """Count the packed cases that lie in `slot` and in each slot from `start` on."""
    cell[:] = 0
    for word in range(0, len(packed), WORDS_AT_ONCE):
        mask0 = packed[word, slot]
        mask1 = packed[word + 1, slot]
        mask2 = packed[word + 2, slot]
        mask3 = packed[word + 3, slot]
        bits0 = packed[word, start:]
        bits1 = packed[word + 1, start:]
        bits2 = packed[word + 2, start:]
        bits3 = packed[word + 3, start:]
        for later in range(len(cell)):
            cell[later] += (
                popcount(mask0 & bits0[later])
                + popcount(mask1 & bits1[later])
                + popcount(mask2 & bits2[later])
                + popcount(mask3 & bits3[later])
            )


@inner_kernel
def _add_sums(
    logs: np.ndarray, cell: np.ndarray, total: int, slots: np.ndarray, sums: np.ndarray
) -> None:
    """Add to each column's sum the n log n of a cell's `total` cases, split by its states."""
    # An unsigned index spares numba's check for a negative one.
    slot = np.uint64(slots[0])
    for column in range(len(slots) - 1):
        in_commonest = total
        added = 0.0
        while slot < np.uint64(slots[column + 1]):
            in_commonest -= cell[slot]
            added += n_log_n(logs, cell[slot])
            slot += np.uint64(1)
        sums[column] += added + n_log_n(logs, in_commonest)


@inner_kernel
def _decide_triples(
    counts: Counts,
    tables: PairTables,
    buffers: TripleBuffers,
    half_critical: np.ndarray,
    a: int,
    b: int,
    independent: np.ndarray,
) -> None:
    """For every c after b, set the bit of each pair of the triple that the third separates."""
    states = counts.states
    slots = tables.slots
    sums = tables.sums
    triple_sums = buffers.triple_sums
    free_a = states[a] - 1
    free_b = states[b] - 1
    ab = sums[a, b]
    for c in range(b + 1, len(states)):
        if not _has_slots(slots, c):
            continue
        free_c = states[c] - 1
        abc = triple_sums[c]
        ac = sums[a, c]
        bc = sums[b, c]
        if abc + sums[c, c] - ac - bc < half_critical[free_a * free_b * states[c]]:
            set_bit(independent[c, a], b)
        if abc + sums[b, b] - ab - bc < half_critical[free_a * free_c * states[b]]:
            set_bit(independent[b, a], c)
        if abc + sums[a, a] - ab - ac < half_critical[free_b * free_c * states[a]]:
            set_bit(independent[a, b], c)


@lean_kernel
def mirror_layers(independent: np.ndarray, start: int, stop: int) -> None:
    """Make layers start..stop symmetric; only pairs x < y have been written."""
    for given in range(start, stop):
        layer = independent[given]
        for x in range(len(layer) - 1, -1, -1):
            for word in range(x // 64, layer.shape[1]):
                bits = layer[x, word]
                while bits:
                    y = 64 * word + lowest_bit(bits)
                    bits &= bits - np.uint64(1)
                    set_bit(layer[y], x)
