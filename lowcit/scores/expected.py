"""The score of structural EM: BIC on a table whose unknown cells follow their posterior."""

import math
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowcit.data._count_kernels import STATE_BITS, n_log_n, tabulate
from lowcit.data._layout import Counts, Scratch
from lowcit.data.counts import seconds_per_count
from lowcit.scores.calls import NAT, bind
from lowcit.scores.protocol import Score
from lowcit.support.structs import Struct

MAX_FAMILY_CELLS = 2**18
"""A family whose table has more cells is not counted, and scores worse than no parents."""


class ExpectedScore(Score):
    """The expected log-likelihood, less `penalty` for each parameter and a cost for each arrow.

    The nodes from `columns` on are hidden. Every cell of a table is paid for, filled or not, since
    the cells that a hidden node fills depend on how its posterior was spread over the rows.
    """

    def __init__(self, counts: Counts, columns: int, penalty: float) -> None:
        self.seconds = 2 * seconds_per_count(counts)
        self.cases = counts.total * counts.unit
        self._counts = counts
        self._columns = columns
        self._penalty = float(penalty)
        self._local = threading.local()

    def bind(self) -> tuple[int, int]:
        local = self._local
        if not hasattr(local, "addresses"):
            local.context = _ExpectedContext(
                scratch=self._counts.scratch,
                counts=self._counts,
                columns=self._columns,
                penalty=self._penalty,
                family=np.empty(len(self._counts.states) + 1, np.int64),
            )
            local.addresses = bind(_score_family, local.context)
        return local.addresses


@dataclass(frozen=True)
class _ExpectedContext(Struct):
    """What one thread's calls of `_score_family` work with."""

    scratch: Scratch
    counts: Counts
    columns: int
    penalty: float
    family: np.ndarray
    """Working memory for the parents, and then the child."""


def _score_family(context: _ExpectedContext, node: int, parents: Any, size: int) -> int:
    """The score's compiled function, as `calls.py` describes it."""
    counts = context.counts
    scratch = context.scratch
    states = counts.states[node]
    strata = 1.0
    arrows = 0.0
    for index in range(size):
        parent = parents[index]
        context.family[index] = parent
        strata *= counts.states[parent]
        # Of the two ends that name an arrow, a hidden one is given.
        arrows += 1.0 if max(node, parent) < context.columns else 0.5
    context.family[size] = node

    cost = context.penalty * (states - 1) * min(strata, MAX_FAMILY_CELLS)
    cost += arrows * math.log(context.columns)
    uniform_loss = counts.total * counts.unit * math.log(states)
    if size and (strata * states > MAX_FAMILY_CELLS or cost > 2 * uniform_loss):
        return math.floor(-(uniform_loss + cost) * NAT)  # no fit could pay for it

    cells = tabulate(counts, scratch, context.family[: size + 1])
    log_likelihood = 0.0
    stratum_rows = 0
    for cell in range(cells):
        log_likelihood += n_log_n(counts.n_log_n, scratch.counts[cell])
        stratum_rows += scratch.counts[cell]
        stratum = scratch.keys[cell] >> STATE_BITS
        if cell + 1 == cells or scratch.keys[cell + 1] >> STATE_BITS != stratum:
            log_likelihood -= n_log_n(counts.n_log_n, stratum_rows)
            stratum_rows = 0
    return math.floor((log_likelihood * counts.unit - cost) * NAT + 0.5)
