"""What one stratum of a table of counts says about x and y.

A *stratum* is the rows that share their states of the conditioning set. Its filled cells are the
range `start:stop` of `scratch.keys` and `scratch.counts`. Its margins are in `scratch.margins`,
and `seen_x` and `seen_y` are the numbers of states that occur in it.
"""

import math

import numpy as np

from lowcit.data._count_kernels import STATE_BITS, STATE_MASK
from lowcit.data._layout import Scratch
from lowcit.support.jit import inlined_kernel, inner_kernel

# The rows of `scratch.margins`.
MARGIN_X = 0
MARGIN_Y = 1
"""The stratum's rows in each state. They are all zero between strata."""
STATES_X = 2
STATES_Y = 3
"""The states that occur in the stratum."""

_LARGE_CELL = 12
"""A cell that expects more rows than this has its mean information from an expansion. A smaller
one sums its exact law, which has all but ended at four times as many rows."""
_MAX_CELLS = 250_000
"""In a stratum of more cells, evenly spaced states of x stand for the others, to bound the time."""


@inlined_kernel
def states_in(key: int) -> tuple[int, int]:
    """A cell's states of x and of y."""
    return (key >> STATE_BITS) & STATE_MASK, key & STATE_MASK


@inner_kernel
def _centred_powers(margin: np.ndarray, seen: np.ndarray, rows: int) -> tuple[float, ...]:
    """What the permutation moments need to know of one variable's margin.

    Give two rows in the same state, of m rows, the weight 1 / (m - 1), and centre that matrix
    so that its diagonal and its row sums are zero. Returns the number of rows that share their
    state, the sums of the squared and of the cubed entries, and the trace of the matrix cubed.
    """
    n = float(rows)
    alone = 0.0
    for state in seen:
        alone += margin[state] == 1
    shared = n - alone
    groups = len(seen) - alone
    # The entries for two rows in different states, by how many of them are alone in theirs.
    both_alone = shared / ((n - 1) * (n - 2))
    one_alone = both_alone - 1 / (n - 2)
    apart = one_alone - 1 / (n - 2)
    squares = cubes = trace = cubed_trace = 0.0
    for state in seen:
        m = float(margin[state])
        if m > 1:
            same = 1 / (m - 1) + apart
            squares += m * ((m - 1) * same**2 + (shared - m) * apart**2)
            cubes += m * ((m - 1) * same**3 + (shared - m) * apart**3)
            trace -= (m - 1) * same
            cubed_trace -= (m - 1) * same**3
    squares += alone * (2 * shared * one_alone**2 + (alone - 1) * both_alone**2)
    cubes += alone * (2 * shared * one_alone**3 + (alone - 1) * both_alone**3)
    # Contrasts between groups and between singletons are eigenvectors; zero trace gives the last.
    of_groups = max(groups - 1, 0.0)
    of_singletons = max(alone - 1, 0.0)
    trace += of_groups * (1 - apart) - of_singletons * both_alone
    cubed_trace += of_groups * (1 - apart) ** 3 - of_singletons * both_alone**3 - trace**3
    return shared, squares, cubes, cubed_trace


@inner_kernel
def permutation_cumulants(
    scratch: Scratch, start: int, stop: int, seen_x: int, seen_y: int, rows: int
) -> tuple[float, float, float]:
    """The centred Pearson statistic, with its exact variance and third moment.

    The statistic leaves out each row's pairing with itself, which is what makes Pearson's
    erratic on sparse tables. Over all permutations of one variable its mean is exactly zero.
    """
    margin_x = scratch.margins[MARGIN_X]
    margin_y = scratch.margins[MARGIN_Y]
    states_x = scratch.margins[STATES_X, :seen_x]
    states_y = scratch.margins[STATES_Y, :seen_y]
    shared_x, squares_x, cubes_x, trace_x = _centred_powers(margin_x, states_x, rows)
    shared_y, squares_y, cubes_y, trace_y = _centred_powers(margin_y, states_y, rows)
    if squares_x < 1e-9 or squares_y < 1e-9:
        return 0.0, 0.0, 0.0
    n = float(rows)
    pairs = shared_both = 0.0
    for cell in range(start, stop):
        count = float(scratch.counts[cell])
        x, y = states_in(scratch.keys[cell])
        others_x = margin_x[x] - 1.0
        others_y = margin_y[y] - 1.0
        if others_x and others_y:
            pairs += count * (count - 1) / (others_x * others_y)
            shared_both += count
    statistic = pairs - 2 * shared_both / (n - 2) + shared_x * shared_y / ((n - 1) * (n - 2))
    variance = 2 * squares_x * squares_y * n / (n - 3)

    # One term for each number of distinct rows, 2 to 6, that three pairs of rows can involve.
    arrangements = n * (n - 1)
    third = 4 * cubes_x * cubes_y / arrangements
    arrangements *= n - 2
    third += (24 * cubes_x * cubes_y + 8 * trace_x * trace_y) / arrangements
    arrangements *= n - 3
    third += (
        56 * cubes_x * cubes_y + 24 * (cubes_x - trace_x) * (cubes_y - trace_y)
    ) / arrangements
    if rows > 4:
        arrangements *= n - 4
        third += 48 * (2 * cubes_x - trace_x) * (2 * cubes_y - trace_y) / arrangements
    if rows > 5:
        arrangements *= n - 5
        third += 64 * (2 * cubes_x - trace_x) * (2 * cubes_y - trace_y) / arrangements
    return n * statistic, variance, n**3 * third


@inner_kernel
def chance_information(scratch: Scratch, seen_x: int, seen_y: int, rows: int, unit: float) -> float:
    """The mean of G / 2 over all tables with these margins. A count of 1 is `unit` rows."""
    margins = scratch.margins
    n = round(rows * unit)
    step = 1 + seen_x * seen_y // _MAX_CELLS
    total = 0.0
    for i in range(0, seen_x, step):
        n_x = round(margins[MARGIN_X, margins[STATES_X, i]] * unit)
        for j in range(seen_y):
            n_y = round(margins[MARGIN_Y, margins[STATES_Y, j]] * unit)
            expected = float(n_x) * n_y / max(n, 1)
            if expected > _LARGE_CELL:
                total += (n - n_x) / (n - 1) * (n - n_y) / (2 * n) * (1 + 1 / (6 * expected))
                continue
            # The hypergeometric law of the cell's count, each term from the one before.
            chance = 1.0
            all_chances = information = 0.0
            for count in range(max(n_x + n_y - n, 0), min(n_x, n_y, 4 * _LARGE_CELL) + 1):
                all_chances += chance
                if count:
                    information += chance * count * math.log(count / expected)
                chance *= (n_x - count) / (count + 1) * (n_y - count) / (n - n_x - n_y + count + 1)
                if chance < 1e-9 * all_chances:
                    break
            if all_chances:
                total += information / all_chances
    return total * step


@inner_kernel
def stratum_trend(
    scratch: Scratch, start: int, stop: int, levels_x: np.ndarray, levels_y: np.ndarray, unit: float
) -> tuple[float, float, float, float]:
    """The covariance of the two columns' levels, and its variance by chance.

    Then the z-scores of the largest rise and fall in the mean of either along the other.
    """
    sizes = scratch.level_sizes
    sums = scratch.level_sums
    rise = fall = covariance = 0.0
    both_variances = 1.0
    for is_swapped in range(2):
        for level in range(len(sizes)):
            sizes[level] = sums[level] = 0.0
        n = sum_x = sum_y = sum_xy = sum_yy = 0.0
        for cell in range(start, stop):
            state_x, state_y = states_in(scratch.keys[cell])
            x, y = levels_x[state_x], levels_y[state_y]
            if is_swapped:
                x, y = y, x
            count = scratch.counts[cell] * unit
            sizes[x] += count
            sums[x] += count * y
            n += count
            sum_x += count * x
            sum_y += count * y
            sum_xy += count * x * y
            sum_yy += count * y * y
        variance = sum_yy / n - (sum_y / n) ** 2
        covariance = sum_xy - sum_x * sum_y / n
        both_variances *= variance
        for low in range(len(sizes)):
            if not sizes[low]:
                continue
            for high in range(low + 1, len(sizes)):
                if sizes[high]:
                    step = sums[high] / sizes[high] - sums[low] / sizes[low]
                    z = step / math.sqrt(variance * (1 / sizes[high] + 1 / sizes[low]))
                    rise = max(rise, z)
                    fall = max(fall, -z)
    return covariance, n * both_variances, rise, fall
