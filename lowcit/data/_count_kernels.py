"""Counting cells.

A count leaves its non-empty cells in `scratch.keys` and `scratch.counts`, in lexicographic
order. A key holds the last variable's state in its low 16 bits, the state of the one before in
the next 16, and above them a number for the joint state of the rest. That is its place in
lexicographic order, if the whole table is smaller than `scratch.dense`.

An index is cast to an unsigned type in hot loops, which spares numba's check for a negative one.
"""

import math

import numba
import numpy as np

from lowcit.data._layout import MAX_MASKS, MISSING, Counts, Scratch
from lowcit.data._vectors import (
    TILE,
    WORD_BITS,
    count_half_tile,
    count_tile,
    equal_bits,
    intersect,
)
from lowcit.support.jit import inlined_kernel, inner_kernel, lean_kernel

_WORDS_PER_ROW = 16
"""Counting one row takes about as long as counting so many words of a bit set."""
_WORDS_PER_CELL = 40
"""Besides its words, a cell of two bit sets takes about as long as so many words."""
_MOST_EMPTY = 6
"""Planes are tried for a table so many times too large, since most of its cells may be empty."""
SMALL_CODES = 256
"""Whole numbers below this are counted in an array, without sorting or hashing."""
TURNS = 4
"""Rows take turns among so many counters, so that no addition waits for the last."""
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""2 ** 64 over the golden ratio, which spreads small numbers over a hash's bits."""
STATE_BITS = 16
"""The bits of a key that hold one state, as many as a code has."""
STATE_MASK = 2**STATE_BITS - 1
"""Selects the last state of a key."""


@lean_kernel
def count_codes(numbers: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> bool:
    """Copy and count a column of small whole numbers, NaN as -1; False if it holds any other.

    `counts` is [turn, code], and its first row gets the sums.
    """
    for row in range(len(numbers)):
        number = numbers[row]
        if number != number:
            codes[row] = -1
        elif 0 <= number < SMALL_CODES and number == np.int64(number):
            codes[row] = np.int64(number)
            counts[row & (TURNS - 1), np.uint64(number)] += 1
        else:
            return False
    for turn in range(1, TURNS):
        for code in range(SMALL_CODES):
            counts[0, code] += counts[turn, code]
    return True


@lean_kernel
def recode_column(codes: np.ndarray, new: np.ndarray, out: np.ndarray, digest: np.ndarray) -> None:
    """Give each row the `new` code at one past its own, and mix that into the row's digest."""
    for row in range(len(codes)):
        code = new[np.uint64(codes[row] + 1)]
        out[row] = code
        digest[row] = digest[row] * MULTIPLIER + code


@lean_kernel
def take_codes(codes: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """As `codes.take(rows, axis=1)`, but quicker, and into the start of each row of `out`."""
    for column in range(len(codes)):
        for place in range(len(rows)):
            out[column, place] = codes[column, np.uint64(rows[place])]


@lean_kernel
def pack_planes(
    codes: np.ndarray, states: np.ndarray, first_plane: np.ndarray, start: int, planes: np.ndarray
) -> None:
    """Write some columns into their planes, from word `start` on. The rows fill whole words."""
    for column in range(len(codes)):
        for state in range(states[column]):
            for word in range(codes.shape[1] // WORD_BITS):
                bits = equal_bits(codes[column], WORD_BITS * word, state)
                planes[first_plane[column] + state, start + word] = bits


@inner_kernel
def n_log_n(table: np.ndarray, n: int) -> float:
    return table[np.uint64(n)] if n < len(table) else n * math.log(n)


@inlined_kernel
def plane_of(counts: Counts, variable: int, state: int) -> int:
    """The address of the set of the rows that are in this state."""
    plane = counts.first_plane[np.uint64(variable)] + state
    set_bytes = len(counts.doublings) * (WORD_BITS // 8)
    return numba.int64(counts.planes.ctypes.data) + set_bytes * plane


@inner_kernel
def tabulate(counts: Counts, scratch: Scratch, variables: np.ndarray) -> int:
    """Count the rows complete for `variables` by the cheapest means; return the cells filled."""
    cells = 1.0
    all_planed = True
    for level in range(len(variables)):
        cells *= counts.states[variables[level]]
        all_planed &= counts.first_plane[variables[level]] >= 0
    cost_by_rows = _WORDS_PER_ROW * (len(counts.weights) + cells)
    affordable_cells = cost_by_rows / (len(counts.doublings) + _WORDS_PER_CELL)
    filled = -1
    if all_planed and cells <= _MOST_EMPTY * affordable_cells:
        filled = _by_planes(counts, scratch, variables, cells, affordable_cells)
    if filled < 0:
        filled = _by_rows(counts, scratch, variables)
    if filled < 0:
        filled = _by_sorting(counts, scratch, variables)
    return filled


@inner_kernel
def _by_planes(
    counts: Counts, scratch: Scratch, variables: np.ndarray, cells: float, affordable_cells: float
) -> int:
    """Find the rows in each cell of two halves of the variables, and count each pair of cells.

    Returns -1 if there are too many such pairs, or no room for the cells' bit sets.
    """
    sets = scratch.set_addresses
    keys = scratch.set_keys
    size = len(variables)
    set_bytes = len(counts.doublings) * (WORD_BITS // 8)

    # The second half starts at level `split`, and has about the root of the number of cells.
    split = size - 1
    second_cells = counts.states[variables[split]]
    while split > 1 and second_cells * second_cells * counts.states[variables[split - 1]] < cells:
        split -= 1
        second_cells *= counts.states[variables[split]]

    # The cells of the half in hand are the sets from `start` to `stop`. The first set holds all
    # the rows, and is a lone variable's other half.
    sets[0] = counts.planes[-1].ctypes.data
    keys[0] = 0
    start, stop = 0, 1
    first_start, first_stop = 0, 1
    key_scale = 1
    sets_made = 1
    mask = numba.int64(scratch.masks.ctypes.data)
    for level in range(size):
        variable = variables[level]
        states = counts.states[variable]
        radix = states if level < size - 2 else 1 << STATE_BITS
        opens_half = level in (0, split)
        if level == split:
            first_start, first_stop = start, stop
            key_scale = 1
        sets_made += states if opens_half else states * (stop - start)
        if sets_made + TILE > MAX_MASKS:
            return -1
        free = stop
        if opens_half:
            for state in range(states):
                sets[np.uint64(free)] = plane_of(counts, variable, state)
                keys[np.uint64(free)] = state
                free += 1
        else:
            for cell in range(start, stop):
                for state in range(states):
                    plane = plane_of(counts, variable, state)
                    sets[np.uint64(free)] = mask
                    keys[np.uint64(free)] = keys[np.uint64(cell)] * radix + state
                    # An empty set is not listed, but keeps its mask, so that no store waits.
                    has_rows = intersect(counts.doublings, sets[np.uint64(cell)], plane, mask)
                    free += int(has_rows)
                    mask += set_bytes
        start, stop = stop, free
        key_scale *= radix
    if (first_stop - first_start) * (stop - start) > affordable_cells:
        return -1
    return _cross_halves(counts, scratch, first_start, first_stop, start, stop, key_scale)


@inlined_kernel
def _cross_halves(
    counts: Counts,
    scratch: Scratch,
    first_start: int,
    first_stop: int,
    second_start: int,
    second_stop: int,
    key_scale: int,
) -> int:
    """Count the rows that each set of one range shares with each of another, a tile at a time."""
    sets = scratch.set_addresses
    keys = scratch.set_keys
    tiles = scratch.tiles
    for spare in range(second_stop, second_stop + TILE):  # A tile may reach beyond the last set.
        sets[spare] = sets[0]
    filled = np.uint64(0)
    for i in range(first_start, first_stop, TILE):
        for j in range(second_start, second_stop, TILE):
            if second_stop - j > TILE // 2:
                count_tile(counts.doublings, sets, i, j, tiles, TILE * (j - second_start))
            else:
                count_half_tile(counts.doublings, sets, i, j, tiles, TILE * (j - second_start))
        for row in range(min(TILE, first_stop - i)):
            first_key = keys[np.uint64(i + row)] * key_scale
            for column in range(second_stop - second_start):
                count = tiles[np.uint64(TILE * column + row)]
                # Every cell is written and an empty one overwritten, which spares a branch.
                scratch.keys[filled] = first_key + keys[np.uint64(second_start + column)]
                scratch.counts[filled] = count
                filled += np.uint64(count > 0)
    return numba.int64(filled)


@inner_kernel
def _by_rows(counts: Counts, scratch: Scratch, variables: np.ndarray) -> int:
    """Fill a dense table, which is never much larger than a column; -1 if that cannot be done.

    Before the table outgrows its space, the strata that occur are numbered afresh.
    """
    cell_of = scratch.per_row
    dense = scratch.dense
    last = len(variables) - 1
    last_states = counts.states[variables[last]]
    for row in range(len(cell_of)):
        cell_of[row] = 0
    cells = 1
    for level in range(last + 1):
        states = counts.states[variables[level]]
        # A key spells out the last two states, so nothing is renumbered between them.
        growth = states * last_states if level == last - 1 else states
        if level < last and cells * growth >= len(dense):
            _fill_dense(counts, scratch, variables[:level], cells)
            cells = _renumber_strata(scratch, cells)
        cells *= states
        if cells >= len(dense):
            return -1
        codes = counts.codes[variables[level]]
        radix = np.int32(states)
        for row in range(len(cell_of)):
            cell_of[row] = cell_of[row] * radix + codes[row]
    _fill_dense(counts, scratch, variables, cells)

    before_states = counts.states[variables[last - 1]] if last > 0 else 1
    filled = np.uint64(0)
    cell = np.uint64(0)
    for stratum in range(cells // (last_states * before_states)):
        for before in range(before_states):
            prefix = ((stratum << STATE_BITS) | before) << STATE_BITS
            for state in range(last_states):
                scratch.keys[filled] = prefix | state
                scratch.counts[filled] = dense[cell]
                filled += np.uint64(dense[cell] > 0)
                dense[cell] = 0
                cell += np.uint64(1)
    return numba.int64(filled)


@inner_kernel
def _fill_dense(counts: Counts, scratch: Scratch, variables: np.ndarray, cells: int) -> None:
    """Add each row's weight to its cell. Incomplete rows go to a further cell, which is cleared."""
    cell_of = scratch.per_row
    dense = scratch.dense
    for level in range(len(variables)):
        if counts.incomplete[variables[level]]:
            codes = counts.codes[variables[level]]
            for row in range(len(cell_of)):
                cell_of[row] = cells if codes[row] == MISSING else cell_of[row]
    for row in range(len(cell_of)):
        dense[np.uint32(cell_of[row])] += counts.weights[row]
    dense[cells] = 0


@inlined_kernel
def _renumber_strata(scratch: Scratch, cells: int) -> int:
    """Number the dense table's non-empty cells from 0, clear it, and return how many they are."""
    cell_of = scratch.per_row
    dense = scratch.dense
    occurring = 0
    for cell in range(cells):
        occurs = dense[cell] > 0
        dense[cell] = occurring
        occurring += int(occurs)
    for row in range(len(cell_of)):
        cell_of[row] = dense[np.uint32(cell_of[row])]
    for cell in range(cells):
        dense[cell] = 0
    return max(occurring, 1)


@inner_kernel
def _by_sorting(counts: Counts, scratch: Scratch, variables: np.ndarray) -> int:
    """Radix-sort the rows and measure the runs, for tables with more cells than rows."""
    listed = scratch.per_row
    spare = scratch.sorted_rows
    starts = scratch.state_starts
    rows = 0
    for row in range(len(listed)):
        listed[rows] = row
        rows += int(counts.weights[row] > 0)

    for level in range(len(variables) - 1, -1, -1):
        codes = counts.codes[variables[level]]
        states = counts.states[variables[level]]
        for state in range(states + 1):
            starts[state] = 0
        for place in range(rows):
            code = codes[np.uint32(listed[place])]
            if code != MISSING:
                starts[code + 1] += 1
        for state in range(states):
            starts[state + 1] += starts[state]
        for place in range(rows):
            code = codes[np.uint32(listed[place])]
            if code != MISSING:
                spare[np.uint64(starts[code])] = listed[place]
                starts[code] += 1
        rows = starts[states]
        listed, spare = spare, listed

    filled = 0
    stratum = 0
    for place in range(rows):
        row = listed[place]
        previous_row = listed[max(place - 1, 0)]
        for level in range(len(variables) - 2):
            variable = variables[level]
            if counts.codes[variable, row] != counts.codes[variable, previous_row]:
                stratum += 1
                break
        before = np.int64(counts.codes[variables[-2], row]) if len(variables) > 1 else 0
        prefix = ((stratum << STATE_BITS) | before) << STATE_BITS
        key = prefix | counts.codes[variables[-1], row]
        if filled == 0 or key != scratch.keys[filled - 1]:
            scratch.keys[filled] = key
            scratch.counts[filled] = 0
            filled += 1
        scratch.counts[filled - 1] += counts.weights[row]
    return filled
