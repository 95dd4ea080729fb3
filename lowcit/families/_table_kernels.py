"""The score of counted columns as one joint table."""

import math

import numpy as np

from lowcit.data._count_kernels import n_log_n, tabulate
from lowcit.data._layout import Counts, Scratch
from lowcit.support.jit import inlined_kernel, inner_kernel

CELL_COST = 1.25
"""In nats. AIC's 1 would pay only for a cell's noise; the rest guards against choosing by it."""
FEW_CELLS = 50


@inner_kernel
def score_table(counts: Counts, scratch: Scratch, members: np.ndarray, penalty: float) -> float:
    """The multinomial log-likelihood of a joint table, less the cost of its cells."""
    cells = 1.0
    for member in members:
        cells *= counts.states[member]
    return score_cells(counts, scratch.counts[: tabulate(counts, scratch, members)], cells, penalty)


@inlined_kernel
def score_cells(counts: Counts, sizes: np.ndarray, cells: float, penalty: float) -> float:
    """The same for a table of so many cells, given the sizes of those that are not empty."""
    total, rows, singletons, filled = 0.0, 0, 0, len(sizes)
    for count in sizes:
        total += n_log_n(counts.n_log_n, count)
        rows += count
        singletons += count * counts.unit < 1.5
    if filled <= 1:
        return 0.0
    # A singleton shows that empty cells may only be unseen, and pays for naming its own. Among a
    # few cells singletons are too rare to show anything, and all the cells pay.
    emptiness = cells / filled
    surcharge = (math.sqrt(emptiness) - 1) / (1 + filled / FEW_CELLS)
    cost = CELL_COST * (filled - 1) * (1 + surcharge) + singletons * math.log(emptiness)
    return (total - n_log_n(counts.n_log_n, rows)) * counts.unit - penalty * cost
