"""The score of counted columns as one joint table."""

import math

import numba
import numpy as np

from lowcit.data._count_kernels import STATE_BITS, n_log_n
from lowcit.data._layout import Counts, Scratch
from lowcit.support.jit import inner_kernel

CELL_COST = 1.25
"""A cell costs so many nats. AIC's 1 pays only for its noise; the rest guards against choosing."""
FEW_CELLS = 50
"""Among fewer filled cells than about this, singletons are too rare to show what is unseen."""


@inner_kernel
def merge_last(scratch: Scratch, filled: int) -> int:
    """Sum a count over its last variable, in place. The keys are left as they were."""
    keys = scratch.keys
    sizes = scratch.counts
    keys[filled] = -1  # This ends the last stratum.
    strata = np.uint64(0)
    rows = 0
    for cell in range(np.uint64(filled)):
        # The running sum is written at every cell, which spares a branch.
        rows += sizes[cell]
        sizes[strata] = rows
        ends_stratum = keys[cell] >> STATE_BITS != keys[cell + np.uint64(1)] >> STATE_BITS
        strata += np.uint64(ends_stratum)
        rows = 0 if ends_stratum else rows
    return numba.int64(strata)


@inner_kernel
def score_cells(
    counts: Counts, sizes: np.ndarray, filled: int, cells: float, penalty: float
) -> float:
    """The multinomial log-likelihood of a joint table, less the cost of its cells.

    So many of its `cells` are `filled`, and have the first of these `sizes`.
    """
    if filled <= 1:
        return 0.0
    # Rounded to the last bit of a number above their sum, the terms add up alike in any order.
    above_sum = 64.0 * counts.total
    singleton_size = int(1.5 / counts.unit)
    total = 0.0
    rows = 0
    singletons = 0
    for cell in range(np.uint64(filled)):
        total += (n_log_n(counts.n_log_n, sizes[cell]) + above_sum) - above_sum
        rows += sizes[cell]
        singletons += 1 if sizes[cell] <= singleton_size else 0
    cost = CELL_COST * (filled - 1)
    if filled < cells:
        # A singleton shows that empty cells may only be unseen, and pays for naming its own. Among
        # a few cells singletons are too rare to show anything, and all the cells pay.
        emptiness = cells / filled
        cost *= 1 + (math.sqrt(emptiness) - 1) / (1 + filled / FEW_CELLS)
        cost += singletons * math.log(emptiness)
    return (total - n_log_n(counts.n_log_n, rows)) * counts.unit - penalty * cost
