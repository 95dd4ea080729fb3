"""Counting cells.

A count leaves its non-empty cells in `scratch.keys` and `scratch.counts`, in lexicographic
order. A key holds the last variable's state in its low 16 bits, the state of the one before in
the next 16, and above them a number for the joint state of the rest. That is its place in
lexicographic order, if the whole table is smaller than `scratch.dense`.
"""

import math

import numba
import numpy as np

from lowcit.data._layout import MAX_MASKS, MISSING, Counts, Scratch
from lowcit.data._vectors import TILE, count_half_tile, count_tile, equal_bits, intersect
from lowcit.support.jit import inlined_kernel, inner_kernel, lean_kernel

_WORDS_PER_ROW, _WORDS_PER_CELL, _MOST_EMPTY = 16, 40, 6
"""In the time that a word of a bit set takes: counting a row, and a cell besides its words.

Planes are tried for a table so many times too large, since most of its cells may be empty.
"""
SMALL_CODES, TURNS = 256, 4
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
STATE_BITS = 16
STATE_MASK = 2**STATE_BITS - 1


@lean_kernel
def count_codes(numbers: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> bool:
    """Copy and count a column of small whole numbers, NaN as -1; False if it holds any other.

    The rows of `counts` take turns, so that no addition waits for the last. Row 0 gets the sums.
    """
    for row in range(len(numbers)):
        number = numbers[row]
        if number != number:
            codes[row] = -1
        elif 0 <= number < SMALL_CODES and number == np.int64(number):
            codes[row] = np.int64(number)
            counts[row & TURNS - 1, np.uint64(number)] += 1
        else:
            return False
    for code in range(SMALL_CODES):
        counts[0, code] += counts[1, code] + counts[2, code] + counts[3, code]
    return True


@lean_kernel
def recode_column(codes: np.ndarray, new: np.ndarray, out: np.ndarray, digest: np.ndarray) -> None:
    """Give each row the `new` code at one past its own, and mix that into the row's digest."""
    for row in range(len(codes)):
        out[row] = code = new[np.uint64(codes[row] + 1)]
        digest[row] = digest[row] * MULTIPLIER + code


@lean_kernel
def take_codes(codes: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """As `codes.take(rows, axis=1)`, but quicker, and into the start of each row of `out`."""
    for column in range(len(codes)):
        for at in range(len(rows)):
            out[column, at] = codes[column, np.uint64(rows[at])]


@lean_kernel
def pack_planes(
    codes: np.ndarray, states: np.ndarray, first_plane: np.ndarray, start: int, planes: np.ndarray
) -> None:
    """Write some columns into their planes, from word `start` on. The rows fill whole words."""
    for column in range(len(codes)):
        for state in range(states[column]):
            for word in range(codes.shape[1] // 64):
                bits = equal_bits(codes[column], 64 * word, state)
                planes[first_plane[column] + state, start + word] = bits


@inner_kernel
def n_log_n(table: np.ndarray, n: int) -> float:
    return table[np.uint64(n)] if n < len(table) else n * math.log(n)


@inlined_kernel
def plane_of(counts: Counts, variable: int, state: int) -> int:
    """The address of the set of the rows that are in this state."""
    plane = counts.first_plane[np.uint64(variable)] + state
    return numba.int64(counts.planes.ctypes.data) + 8 * len(counts.doublings) * plane


@inner_kernel
def tabulate(counts: Counts, scratch: Scratch, variables: np.ndarray) -> int:
    """Count the rows complete for `variables` by the cheapest means; return the cells found."""
    cells, planed = 1.0, True
    for at in range(len(variables)):
        cells *= counts.states[variables[at]]
        planed &= counts.first_plane[variables[at]] >= 0
    by_rows = _WORDS_PER_ROW * (len(counts.weights) + cells)
    most, found = by_rows / (len(counts.doublings) + _WORDS_PER_CELL), -1
    if planed and cells <= _MOST_EMPTY * most:
        found = _by_planes(counts, scratch, variables, cells, most)
    if found < 0:
        found = _by_rows(counts, scratch, variables)
    return found if found >= 0 else _by_sorting(counts, scratch, variables)


@inner_kernel
def _by_planes(
    counts: Counts, scratch: Scratch, variables: np.ndarray, cells: float, most: float
) -> int:
    """Find the rows in each cell of two halves of the variables, and count each pair of cells.

    Returns -1 if there are more than `most` such pairs.
    """
    sets, keys, tiles = scratch.sets[0], scratch.sets[1], scratch.sets[2]
    size, doublings, made = len(variables), counts.doublings, 1
    mask = numba.int64(scratch.masks.ctypes.data)
    half, width = size - 1, counts.states[variables[size - 1]]
    while half > 1 and width * width * counts.states[variables[half - 1]] < cells:
        half, width = half - 1, width * counts.states[variables[half - 1]]
    # The cells so far are those from `start` to `stop`. A lone variable's other half is all rows.
    sets[0], keys[0] = counts.planes[-1].ctypes.data, 0
    top, bottom, start, stop, scale = 0, 1, 0, 1, 1
    for level in range(size):
        variable, first = variables[level], level in (0, half)
        states, free = counts.states[variable], stop
        radix = states if level < size - 2 else 1 << STATE_BITS
        if level == half:
            top, bottom, scale = start, stop, 1
        made += states * (1 if first else stop - start)
        if made + TILE > MAX_MASKS:
            return -1
        for cell in range(stop - 1 if first else start, stop):
            for state in range(states):
                at, plane = np.uint64(free), plane_of(counts, variable, state)
                if first:
                    sets[at], keys[at], free = plane, state, free + 1
                else:
                    sets[at] = mask  # even an empty one keeps its room, so that no store waits
                    keys[at] = keys[np.uint64(cell)] * radix + state
                    free += intersect(doublings, sets[np.uint64(cell)], plane, mask)
                    mask += 8 * len(doublings)
        start, stop, scale = stop, free, scale * radix
    if (bottom - top) * (stop - start) > most:
        return -1
    for spare in range(stop, stop + TILE):  # a tile may reach beyond the last set
        sets[spare] = sets[0]
    filled = np.uint64(0)
    for i in range(top, bottom, TILE):
        for j in range(start, stop, TILE):
            if stop - j > TILE // 2:
                count_tile(doublings, sets, i, j, tiles, TILE * (j - start))
            else:
                count_half_tile(doublings, sets, i, j, tiles, TILE * (j - start))
        for row in range(min(TILE, bottom - i)):
            key = keys[np.uint64(i + row)] * scale
            for j in range(stop - start):
                count = tiles[np.uint64(TILE * j + row)]
                scratch.keys[filled] = key + keys[np.uint64(start + j)]
                scratch.counts[filled] = count
                filled += np.uint64(count > 0)
    return numba.int64(filled)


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
    rows = 0
    for row in range(len(listed)):
        listed[rows] = row
        rows += counts.weights[row] > 0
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
