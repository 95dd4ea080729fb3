"""Counting cells.

A count leaves its non-empty cells in `scratch.keys` and `scratch.counts`, in lexicographic
order. A key holds the last variable's state in its low 16 bits, the state of the one before in
the next 16, and above them a number for the joint state of the rest. That is its place in
lexicographic order, if the whole table is smaller than `scratch.dense`.
"""

import math

import numba
import numpy as np

from lowcit.data._layout import MAX_PLANED_STATES, MISSING, Counts, Scratch
from lowcit.data._vectors import (
    count_all_three,
    count_both,
    count_tile,
    count_two_by_two,
    intersect,
)
from lowcit.support.jit import inner_kernel, lean_kernel

# Past about this many cells, one pass over the rows beats an AND and a popcount for each.
_MAX_CELLS_BY_PLANES = 1_500
STATE_BITS = 16
STATE_MASK = 2**STATE_BITS - 1


@lean_kernel
def count_codes(numbers: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> bool:
    """Copy and count a column of small whole numbers, NaN as -1; False if it holds any other."""
    for row in range(len(numbers)):
        number = numbers[row]
        if number != number:
            codes[row] = -1
        elif 0 <= number < len(counts) and number == int(number):
            codes[row] = int(number)
            counts[np.uint64(number)] += 1
        else:
            return False
    return True


@lean_kernel
def pack_planes(
    codes: np.ndarray,
    states: np.ndarray,
    first_plane: np.ndarray,
    rows: np.ndarray,
    start: int,
    gathered: np.ndarray,
    planes: np.ndarray,
) -> None:
    """Write these rows into the planes from word `start` on. `gathered` is working memory."""
    for at in range(len(rows), len(gathered)):
        gathered[at] = MISSING
    for column in range(len(states)):
        if first_plane[column] < 0:
            continue
        cells = codes[column]
        for at in range(len(rows)):
            gathered[at] = cells[np.uint64(rows[at])]
        for state in range(states[column]):
            for word in range(len(gathered) // 64):
                bits, block = np.uint64(0), gathered[64 * word :]
                for bit in range(64):
                    bits |= np.uint64(block[bit] == state) << np.uint64(bit)
                planes[first_plane[column] + state, start + word] = bits


@inner_kernel
def n_log_n(table: np.ndarray, n: int) -> float:
    return table[np.uint64(n)] if n < len(table) else n * math.log(n)


@inner_kernel
def tabulate(counts: Counts, scratch: Scratch, variables: np.ndarray) -> int:
    """Count the rows complete for `variables` by the cheapest means; return the cells found."""
    cells, planed = 1.0, len(variables) <= MAX_PLANED_STATES
    for variable in variables:
        cells *= counts.states[variable]
        planed &= counts.first_plane[variable] >= 0
    if planed and cells * counts.planes.shape[1] * 64 <= _MAX_CELLS_BY_PLANES * len(counts.weights):
        return _by_planes(counts, scratch, variables)
    found = _by_rows(counts, scratch, variables)
    return found if found >= 0 else _by_sorting(counts, scratch, variables)


@inner_kernel
def _by_planes(counts: Counts, scratch: Scratch, variables: np.ndarray) -> int:
    """Walk the tree of joint states depth first, skipping whatever has no rows left."""
    state, unseen, table = scratch.lists[0], scratch.lists[1], scratch.lists[3]
    planes, masks, doublings = counts.planes, scratch.masks, counts.doublings
    # The last two variables are counted together. A lone one gets a partner with a single state.
    depth, a, b = max(len(variables) - 2, 0), variables[max(len(variables) - 2, 0)], variables[-1]
    first_a, first_b = np.uint64(counts.first_plane[a]), np.uint64(counts.first_plane[b])
    height, width = np.uint64(counts.states[a]), np.uint64(counts.states[b])
    everyone, one = np.uint64(len(planes) - 1), np.uint64(1)
    if len(variables) == 1:
        first_a, height = everyone, one
    complete = not (counts.incomplete[a] or counts.incomplete[b]) and min(height, width) > 1
    # Two states of each are counted at a time, and then an odd last one.
    two, even_height, even_width = one + one, height & ~one, width & ~one
    found, level = np.uint64(0), 0
    state[0], unseen[0] = -1, counts.total
    while level >= 0:
        above = masks[np.uint64(level - 1)] if level else planes[everyone]
        if level < depth:
            variable = variables[level]
            state[level] += 1
            if state[level] == counts.states[variable] or unseen[level] == 0:
                level -= 1
                continue
            plane = planes[np.uint64(counts.first_plane[variable] + state[level])]
            count = intersect(doublings, above, plane, masks[np.uint64(level)])
            if count > 0:
                unseen[level] -= count
                level += 1
                state[level], unseen[level] = -1, count
            continue
        if complete:
            # The commonest states' row and column start as margins, and keep what is left of them.
            corner = count_two_by_two(
                doublings, above, planes[first_a + one], planes[first_b + one]
            )
            table[0], table[width], table[one] = unseen[level], corner[0], corner[1]
            table[width + one] = corner[2]
            for i in range(np.uint64(0), even_height, two):
                upper = planes[first_a + i if i else everyone]
                for j in range(np.uint64(0) if i else two, even_width, two):
                    left, at = planes[first_b + j if j else everyone], i * width + j
                    tile = (0, 0, 0, 0)
                    if i * j == 0 or (
                        table[at - j] + table[at - j + width] > 0 and table[j] + table[j + one] > 0
                    ):
                        lower, right = planes[first_a + i + one], planes[first_b + j + one]
                        tile = count_tile(doublings, above, upper, lower, left, right)
                    table[at], table[at + one], table[at + width], table[at + width + one] = tile
            if even_height < height:
                table[even_height * width] = count_both(
                    doublings, above, planes[first_a + even_height]
                )
            if even_width < width:
                table[even_width] = count_both(doublings, above, planes[first_b + even_width])
            for j in range(one, width):
                table[0] -= table[j]
            for i in range(one, height):
                table[0] -= table[i * width]
                for j in range(one, width):
                    count = table[i * width + j]
                    if i == even_height or j == even_width:
                        count = 0
                        if table[i * width] > 0 and table[j] > 0:
                            count = count_all_three(
                                doublings, above, planes[first_a + i], planes[first_b + j]
                            )
                    table[i * width + j] = count
                    table[i * width] -= count
                    table[j] -= count
                    table[0] += count
        stratum = 0
        for step in range(depth):
            stratum = stratum * counts.states[variables[step]] + state[step]
        for i in range(height):
            key = (stratum << STATE_BITS | np.int64(i)) << STATE_BITS
            for j in range(width):
                count = table[i * width + j]
                if not complete:
                    count = count_all_three(
                        doublings, above, planes[first_a + i], planes[first_b + j]
                    )
                scratch.keys[found], scratch.counts[found] = key | np.int64(j), count
                found += np.uint64(count > 0)
        level -= 1
    return numba.int64(found)


@inner_kernel
def _by_rows(counts: Counts, scratch: Scratch, variables: np.ndarray) -> int:
    """Fill a dense table, which is never much larger than a column; -1 if that cannot be done.

    Before the table outgrows its space, the strata that occur are numbered afresh.
    """
    cell_of, dense = scratch.row_lists[0], scratch.dense
    cells, last = 1, len(variables) - 1
    for row in range(len(cell_of)):
        cell_of[row] = 0
    for level in range(last + 2):
        states = counts.states[variables[level]] if level <= last else 1
        ahead = states * counts.states[variables[last]] if level == last - 1 else states
        crowded = level < last and cells * ahead >= len(dense)
        if crowded or level > last:
            for variable in variables[:level]:
                if counts.incomplete[variable]:
                    codes = counts.codes[variable]
                    for row in range(len(cell_of)):
                        cell_of[row] = cells if codes[row] == MISSING else cell_of[row]
            for row in range(len(cell_of)):
                dense[np.uint32(cell_of[row])] += counts.weights[row]
            dense[cells] = 0
        if crowded:
            occurring = 0
            for cell in range(cells):
                dense[cell], occurring = occurring, occurring + (dense[cell] > 0)
            for row in range(len(cell_of)):
                cell_of[row] = dense[np.uint32(cell_of[row])]
            for cell in range(cells):
                dense[cell] = 0
            cells = max(occurring, 1)
        if level <= last:
            cells *= states
            if cells >= len(dense):
                return -1
            codes, radix = counts.codes[variables[level]], np.int32(states)
            for row in range(len(cell_of)):
                cell_of[row] = cell_of[row] * radix + codes[row]
    last_states = counts.states[variables[-1]]
    before_states = counts.states[variables[-2]] if len(variables) > 1 else 1
    found = at = np.uint64(0)
    for stratum in range(cells // (last_states * before_states)):
        for before in range(before_states):
            for state in range(last_states):
                scratch.keys[found] = (stratum << STATE_BITS | before) << STATE_BITS | state
                scratch.counts[found] = dense[at]
                found += np.uint64(dense[at] > 0)
                dense[at] = 0
                at += np.uint64(1)
    return numba.int64(found)


@inner_kernel
def _by_sorting(counts: Counts, scratch: Scratch, variables: np.ndarray) -> int:
    """Radix-sort the rows and measure the runs, for tables with more cells than rows."""
    listed, spare, starts = scratch.row_lists[0], scratch.row_lists[1], scratch.margins[3]
    rows = len(listed)
    for row in range(rows):
        listed[row] = row
    for level in range(len(variables) - 1, -1, -1):
        codes, states = counts.codes[variables[level]], counts.states[variables[level]]
        for state in range(states + 1):
            starts[state] = 0
        for at in range(rows):
            code = codes[np.uint32(listed[at])]
            if code != MISSING:
                starts[code + 1] += 1
        for state in range(states):
            starts[state + 1] += starts[state]
        for at in range(rows):
            code = codes[np.uint32(listed[at])]
            if code != MISSING:
                spare[np.uint64(starts[code])] = listed[at]
                starts[code] += 1
        rows = starts[states]
        listed, spare = spare, listed
    found = stratum = 0
    for at in range(rows):
        row = listed[at]
        for level in range(len(variables) - 2 if at else 0):
            if (
                counts.codes[variables[level], row]
                != counts.codes[variables[level], listed[at - 1]]
            ):
                stratum += 1
                break
        before = np.int64(counts.codes[variables[-2], row]) if len(variables) > 1 else 0
        key = (stratum << STATE_BITS | before) << STATE_BITS | counts.codes[variables[-1], row]
        if found == 0 or key != scratch.keys[found - 1]:
            scratch.keys[found], scratch.counts[found] = key, 0
            found += 1
        scratch.counts[found - 1] += counts.weights[row]
    return found
