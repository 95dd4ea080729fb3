"""The score of counted columns as one joint table."""

import math

import numba
import numpy as np

from lowcit.data._count_kernels import STATE_BITS, n_log_n
from lowcit.data._layout import Counts, Scratch
from lowcit.support.jit import inner_kernel

CELL_COST = 1.25
"""In nats. AIC's 1 would pay only for a cell's noise; the rest guards against choosing by it."""
FEW_CELLS = 50


@inner_kernel
def merge_last(scratch: Scratch, found: int) -> int:
    """Sum a count over its last variable, in place. The keys are left as they were."""
    keys, sizes, strata, rows = scratch.keys, scratch.counts, np.uint64(0), 0
    keys[found] = -1
    for at in range(np.uint64(found)):
        ends = keys[at] >> STATE_BITS != keys[at + np.uint64(1)] >> STATE_BITS
        sizes[strata] = rows = rows + sizes[at]
        strata, rows = strata + np.uint64(ends), 0 if ends else rows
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
    total, rows, singletons, above, few = 0.0, 0, 0, 64.0 * counts.total, int(1.5 / counts.unit)
    for at in range(np.uint64(filled)):
        total += n_log_n(counts.n_log_n, sizes[at]) + above - above
        rows += sizes[at]
        singletons += sizes[at] <= few
    # A singleton shows that empty cells may only be unseen, and pays for naming its own. Among a
    # few cells singletons are too rare to show anything, and all the cells pay.
    emptiness, cost = cells / filled, CELL_COST * (filled - 1)
    if filled < cells:
        cost *= 1 + (math.sqrt(emptiness) - 1) / (1 + filled / FEW_CELLS)
        cost += singletons * math.log(emptiness)
    return (total - n_log_n(counts.n_log_n, rows)) * counts.unit - penalty * cost
