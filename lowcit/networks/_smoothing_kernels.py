"""The passes that one step of a smoothing chain makes over a table, and over its left-out rows.

A level's counts are [earlier axes, the new parent, later axes, child], and the table before the
step is the same without the parent. So no table is ever transposed.
"""

import math

import numpy as np

from lowcit.support.jit import lean_kernel

_LARGEST_PRODUCT = 1e150
"""Factors are multiplied up to this size, or down to its inverse. One more cannot overflow."""


@lean_kernel
def sum_out_parent(level: np.ndarray, out: np.ndarray) -> None:
    """Add a level to `out`, as [earlier axes, the rest]. NumPy is slow along such short axes."""
    for earlier in range(level.shape[0]):
        for parent in range(level.shape[1]):
            for rest in range(level.shape[2]):
                out[earlier, rest] += level[earlier, parent, rest]


@lean_kernel
def add_margins(
    level: np.ndarray, table: np.ndarray, observed: np.ndarray, expected: np.ndarray
) -> None:
    """Add up the counts as [parent, child], and those that the table without the parent expects."""
    states = level.shape[3]
    for earlier in range(level.shape[0]):
        for parent in range(level.shape[1]):
            for later in range(level.shape[2]):
                cases = 0.0
                for state in range(states):
                    cases += level[earlier, parent, later, state]
                if cases == 0:
                    continue
                for state in range(states):
                    observed[parent, state] += level[earlier, parent, later, state]
                    expected[parent, state] += cases * table[earlier, later, state]


@lean_kernel
def add_extended(
    level: np.ndarray,
    table: np.ndarray,
    ratios: np.ndarray,
    stratum_prior: float,
    flat_share: float,
    out: np.ndarray,
) -> None:
    """Add to `out` the counts shrunk towards the table times `ratios`, which is [parent, child]."""
    states = level.shape[3]
    flat_rows = stratum_prior * flat_share / states
    tilted_rows = stratum_prior * (1 - flat_share)
    for earlier in range(level.shape[0]):
        for parent in range(level.shape[1]):
            for later in range(level.shape[2]):
                cases = stratum_prior
                tilted_total = 0.0
                for state in range(states):
                    cases += level[earlier, parent, later, state]
                    tilted_total += table[earlier, later, state] * ratios[parent, state]
                tilt = tilted_rows / tilted_total
                share_of_a_case = 1 / cases
                for state in range(states):
                    imagined = (
                        flat_rows + tilt * table[earlier, later, state] * ratios[parent, state]
                    )
                    in_cell = level[earlier, parent, later, state] + imagined
                    out[earlier, parent, later, state] += in_cell * share_of_a_case


@lean_kernel
def add_summed_logs(
    offsets: np.ndarray, mass: np.ndarray, priors: np.ndarray, products: np.ndarray, out: np.ndarray
) -> None:
    """Add to `out`, as [line, prior], the sum over the rows of mass times log(offset + prior).

    `offsets` are [line, row], and the priors rise. Neighbouring rows of one mass share a logarithm.
    `products` is scratch, all ones.
    """
    for line in range(len(offsets)):
        for row in range(len(mass)):
            offset = offsets[line, row]
            for prior in range(len(priors)):
                products[prior] *= offset + priors[prior]
            has_room = products[0] > 1 / _LARGEST_PRODUCT and products[-1] < _LARGEST_PRODUCT
            if has_room and row + 1 < len(mass) and mass[row + 1] == mass[row]:
                continue
            for prior in range(len(priors)):
                out[line, prior] += mass[row] * math.log(products[prior])
                products[prior] = 1.0
