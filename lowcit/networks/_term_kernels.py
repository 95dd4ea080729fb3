"""The passes over the rows that a regression makes for one term.

A row reads a term's table at a few neighbouring cells of its grid, the corners. `places` has each
row's first corner, `offsets` how far each corner lies from that, and `weights` is [corner, row].
Indices are unsigned, which spares numba its check for a negative one.
"""

import math

import numpy as np

from lowcit.support.jit import inlined_kernel, lean_kernel

_FACTORS_IN_A_LOGARITHM = 8
"""So many factors are multiplied before one logarithm is taken, which is before they overflow."""


@inlined_kernel
def between_knots(knots: np.ndarray, last: np.uint64, value: float) -> tuple[np.uint64, float]:
    """The lower of the two knots around a value, and its fraction of the way to the upper one."""
    # This bisection always takes the same number of steps, so it compiles without branches.
    low = np.uint64(0)
    span = last
    while span > np.uint64(1):
        half = span >> np.uint64(1)
        low += half if knots[low + half] <= value else np.uint64(0)
        span -= half
    return low, (value - knots[low]) / (knots[low + np.uint64(1)] - knots[low])


@lean_kernel
def locate(knots: np.ndarray, values: np.ndarray, places: np.ndarray, weights: np.ndarray) -> bool:
    """Find each value's two knots and its weight on each; returns whether any lies between two."""
    is_between = False
    for row in range(len(values)):
        low, fraction = between_knots(knots, np.uint64(len(knots) - 1), values[row])
        fraction = min(max(fraction, 0.0), 1.0)
        is_between |= (fraction > 0) & (fraction < 1)
        places[row] = low
        weights[0, row] = 1 - fraction
        weights[1, row] = fraction
    return is_between


@lean_kernel
def add_readings(
    places: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    tables: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out`, as [table, row], what each row reads in `tables`, as [table, cell]."""
    for index in range(len(tables)):
        sums = out[index]
        for corner in range(len(offsets)):
            table = tables[index, offsets[corner] :]
            shares = weights[corner]
            for row in range(len(places)):
                sums[row] += shares[row] * table[places[row]]


@lean_kernel
def add_to_grid(
    places: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Share the rows' values, as [row, column], among their corners in `out`, as [cell, column]."""
    columns = values.shape[1]
    for corner in range(len(offsets)):
        grid = out[offsets[corner] :]
        shares = weights[corner]
        if columns == 1:
            for row in range(len(places)):
                grid[places[row], 0] += shares[row] * values[row, 0]
            continue
        for row in range(len(places)):
            place = places[row]
            share = shares[row]
            for column in range(columns):
                grid[place, column] += share * values[row, column]


@lean_kernel
def add_grid_products(
    places: np.ndarray, offsets: np.ndarray, weights: np.ndarray, mass: np.ndarray, out: np.ndarray
) -> None:
    """Add to `out`, as [cell, cell], the products of each row's weights times its mass."""
    for first in range(len(offsets)):
        for second in range(first + 1):
            first_offset = np.uint64(offsets[first])
            second_offset = np.uint64(offsets[second])
            for row in range(len(places)):
                product = mass[row] * weights[first, row] * weights[second, row]
                out[places[row] + first_offset, places[row] + second_offset] += product
    for first in range(len(out)):
        for second in range(first):
            both = out[first, second] + out[second, first]
            out[first, second] = both
            out[second, first] = both


@lean_kernel
def weigh_variances(
    gradient: np.ndarray,
    information: np.ndarray,
    variances: np.ndarray,
    products: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Add to `gains` the log of the marginal likelihood under each variance of the prior.

    The coefficients are independent, with this gradient at zero. `products` is scratch, all ones.
    """
    for index in range(len(gradient)):
        square = gradient[index] ** 2
        curvature = information[index]
        for choice in range(len(variances)):
            widening = 1 + curvature * variances[choice]
            gains[choice] += 0.5 * square * variances[choice] / widening
            products[choice] *= widening
        if (index + 1) % _FACTORS_IN_A_LOGARITHM == 0 or index + 1 == len(gradient):
            for choice in range(len(variances)):
                gains[choice] -= 0.5 * math.log(products[choice])
                products[choice] = 1.0


@lean_kernel
def best_step(
    order: np.ndarray,
    values: np.ndarray,
    is_allowed: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    direction_weights: np.ndarray,
    slopes_below: np.ndarray,
) -> int:
    """The rank after which a step adds most to a line, by the score test; -1 if there is none.

    `order` has the rows by rising value. `values` and `is_allowed` follow that order, and the
    values have a mean of zero under `weights`. `slopes_below` is scratch, all zeros.
    """
    total_weight = 0.0
    line_information = 1e-300
    for rank in range(len(order)):
        total_weight += weights[order[rank]]
        line_information += weights[order[rank]] * values[rank] ** 2
    weight_below = 0.0
    line_overlap = 0.0
    best_rank = -1
    best_gain = -1.0
    for rank in range(len(order) - 1):
        row = order[rank]
        weight_below += weights[row]
        line_overlap += weights[row] * values[rank]
        for direction in range(len(slopes_below)):
            slopes_below[direction] += slopes[row, direction]
        if not is_allowed[rank]:
            continue
        # This is the information about the step that the mean and the line leave.
        information = weight_below * (1 - weight_below / total_weight)
        information -= line_overlap**2 / line_information
        squares = 0.0
        for direction in range(len(slopes_below)):
            squares += slopes_below[direction] ** 2 / direction_weights[direction]
        if information > 1e-6 * total_weight and squares > best_gain * information:
            best_gain = squares / information
            best_rank = rank
    return best_rank
