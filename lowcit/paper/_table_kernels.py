"""The table of all tests of order 1.

In the table, each state of a column but its commonest has a slot, from slots[column] on. A
column that is left to other means has none.
"""

import numpy as np

from lowcit.data._count_kernels import n_log_n, plane_of
from lowcit.data._layout import Counts
from lowcit.data._vectors import count_both
from lowcit.graphs._kernels import set_bit
from lowcit.support.jit import inner_kernel, lean_kernel, lowest_bit, popcount


@lean_kernel
def count_pairs(
    counts: Counts, slots: np.ndarray, pairs: np.ndarray, sums: np.ndarray, start: int, stop: int
) -> None:
    """Count the two-way tables of columns start..stop with the later ones, and sum n log n."""
    first, states = counts.first_plane, counts.states
    for a in range(start, stop):
        for b in range(a, len(states)):
            if slots[a] == slots[a + 1] or slots[b] == slots[b + 1]:
                continue
            total = 0.0
            for i in range(states[a]):
                for j in range(states[b]):
                    count = count_both(
                        counts.doublings, plane_of(counts, a, i), plane_of(counts, b, j)
                    )
                    total += n_log_n(counts.n_log_n, count)
                    if j:
                        pairs[first[a] + i, slots[b] + j - 1] = count
            sums[a, b] = total


@lean_kernel
def mark_rows(
    counts: Counts, slots: np.ndarray, ends: np.ndarray, marks: np.ndarray, start: int, stop: int
) -> None:
    """Set marks[row, slot] for the states of these rows, writing a merged row out in full."""
    for merged in range(start, stop):
        first = marks[ends[merged] - counts.weights[merged]]
        for column in range(len(counts.states)):
            if slots[column] < slots[column + 1]:
                state = np.int64(counts.codes[column, merged])
                first[np.uint64(slots[column] + max(state - 1, 0))] = state > 0
        for row in range(ends[merged] - counts.weights[merged] + 1, ends[merged]):
            for slot in range(len(first)):
                marks[row, slot] = first[slot]


@inner_kernel
def _pack_rows(marks: np.ndarray, slot: int, start: int, packed: np.ndarray, word: int) -> int:
    """Pack the rows that are in one state as bits, from `word` on; return the next free word."""
    bit = 64
    word -= 1
    for row in range(len(marks)):
        if marks[row, slot]:
            if bit == 64:
                word, bit = word + 1, 0
                packed[word, start:] = 0
            source, target = marks[row, start:], packed[word, start:]
            for at in range(len(source)):
                target[at] |= np.uint64(source[at]) << np.uint64(bit)
            bit += 1
    word += 1
    while word % 4:
        packed[word, start:] = 0
        word += 1
    return word


@inner_kernel
def _count_within(packed: np.ndarray, slot: int, start: int, found: np.ndarray) -> None:
    """Count the packed rows that lie in `slot` and in each slot from `start` on."""
    found[:] = 0
    for word in range(0, len(packed), 4):
        m0, m1 = packed[word, slot], packed[word + 1, slot]
        m2, m3 = packed[word + 2, slot], packed[word + 3, slot]
        w0, w1 = packed[word, start:], packed[word + 1, start:]
        w2, w3 = packed[word + 2, start:], packed[word + 3, start:]
        for at in range(len(found)):
            found[at] += (
                popcount(m0 & w0[at])
                + popcount(m1 & w1[at])
                + popcount(m2 & w2[at])
                + popcount(m3 & w3[at])
            )


@inner_kernel
def _add_sums(
    logs: np.ndarray, found: np.ndarray, total: int, slots: np.ndarray, sums: np.ndarray
) -> None:
    """Add to each column's sum the n log n of its slots' found and of what they leave."""
    slot = np.uint64(slots[0])
    for column in range(len(slots) - 1):
        left, added = total, 0.0
        while slot < np.uint64(slots[column + 1]):
            left -= found[slot]
            added += n_log_n(logs, found[slot])
            slot += np.uint64(1)
        sums[column] += added + n_log_n(logs, left)


@lean_kernel
def fill_by_planes(
    counts: Counts,
    marks: np.ndarray,
    slots: np.ndarray,
    pairs: np.ndarray,
    sums: np.ndarray,
    critical: np.ndarray,
    blocks: np.ndarray,
    packed: np.ndarray,
    cells: np.ndarray,
    joint: np.ndarray,
    ends: np.ndarray,
    independent: np.ndarray,
) -> None:
    """Run the three G-squared tests of each triple a < b < c of columns with slots.

    With S for the sum of n log n over a table, G(a, b | c) / 2 = S(abc) + S(c) - S(ac) - S(bc),
    so one three-way table serves all three. The rows are packed anew for each state of a, which
    leaves a fraction of the words to AND, and the cells in a commonest state are what
    the two-way tables leave over. All the c are counted side by side.

    A block is an a and the 64 values of b in one word; no
    two blocks write to the same word. `critical` is half the critical value, by
    degrees of freedom. `packed`, `cells`, `joint` and `ends` are working memory.
    """
    first, states = counts.first_plane, counts.states
    packed_for = -1
    for block in range(len(blocks)):
        a, word = blocks[block, 0], blocks[block, 1]
        for b in range(max(a + 1, 64 * word), min(64 * word + 64, len(states))):
            if slots[b] == slots[b + 1]:
                continue
            if packed_for != a:
                packed_for, ends[0] = a, 0
                for i in range(1, states[a]):
                    ends[i] = _pack_rows(marks, slots[a] + i - 1, slots[b], packed, ends[i - 1])
            start = slots[b + 1]
            found, left_of_a = cells[1, start:], cells[2, start:]
            joint[b + 1 : len(states)] = 0
            for i in range(states[a] - 1, -1, -1):
                with_a = pairs[first[a] + i, start:]
                for at in range(len(with_a)):
                    left_of_a[at] = with_a[at]
                for j in range(states[b] - 1, -1, -1):
                    left_of_b, with_b = cells[3 + j, start:], pairs[first[b] + j, start:]
                    if i == states[a] - 1:
                        for at in range(len(with_b)):
                            left_of_b[at] = with_b[at]
                    if i and j:
                        rows = packed[ends[i - 1] : ends[i]]
                        _count_within(rows, slots[b] + j - 1, start, found[: len(with_a)])
                        for at in range(len(with_a)):
                            left_of_b[at] -= found[at]
                    taken_from = cells[3 + j if i == 0 else 2 if j == 0 else 1]
                    total = count_both(
                        counts.doublings, plane_of(counts, a, i), plane_of(counts, b, j)
                    )
                    _add_sums(counts.n_log_n, taken_from, total, slots[b + 1 :], joint[b + 1 :])
                    if i:
                        taken, left = (found, left_of_a) if j else (left_of_a, left_of_b)
                        for at in range(len(with_a)):
                            left[at] -= taken[at]
            for c in range(b + 1, len(states)):
                if slots[c] == slots[c + 1]:
                    continue
                abc, ab, ac, bc = joint[c], sums[a, b], sums[a, c], sums[b, c]
                free_a, free_b, free_c = states[a] - 1, states[b] - 1, states[c] - 1
                if abc + sums[c, c] - ac - bc < critical[free_a * free_b * states[c]]:
                    set_bit(independent[c, a], b)
                if abc + sums[b, b] - ab - bc < critical[free_a * free_c * states[b]]:
                    set_bit(independent[b, a], c)
                if abc + sums[a, a] - ab - ac < critical[free_b * free_c * states[a]]:
                    set_bit(independent[a, b], c)


@lean_kernel
def mirror_layers(independent: np.ndarray, start: int, stop: int) -> None:
    """Make layers start..stop symmetric; only pairs x < y have been written."""
    for given in range(start, stop):
        layer = independent[given]
        for x in range(len(layer) - 1, -1, -1):
            for word in range(x >> 6, layer.shape[1]):
                bits = layer[x, word]
                while bits:
                    y = 64 * word + lowest_bit(bits)
                    bits &= bits - np.uint64(1)
                    set_bit(layer[y], x)
