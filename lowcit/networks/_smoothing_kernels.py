"""The passes over a whole table that one step of a smoothing chain makes.

A level's counts are [earlier axes, the new parent, later axes, child], and the table before the
step is the same without the parent. So no table is ever transposed.
"""

import numpy as np

from lowcit.support.jit import lean_kernel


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
