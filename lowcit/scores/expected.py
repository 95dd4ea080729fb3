"""The score of structural EM: BIC on a table whose unknown cells follow their posterior."""

import math
import threading
from dataclasses import dataclass
from typing import Any

from lowcit.data._count_kernels import STATE_BITS, n_log_n, tabulate
from lowcit.data._layout import Counts, Scratch
from lowcit.data.counts import seconds_per_count
from lowcit.scores.calls import NAT, bind
from lowcit.scores.protocol import Score
from lowcit.support.structs import Struct

MAX_FAMILY_CELLS = 2**18


class ExpectedScore(Score):
    """The expected log-likelihood, less `penalty` for each parameter and a cost for each arrow.

    The nodes from `columns` on are hidden. Every cell of a table is paid for, filled or not, since
    the cells that a hidden node fills depend on how its posterior was spread over the rows.
    """

    def __init__(self, counts: Counts, columns: int, penalty: float) -> None:
        self.seconds, self.cases = 2 * seconds_per_count(counts), counts.total * counts.unit
        self._shared = counts, columns, float(penalty)
        self._local = threading.local()

    def bind(self) -> tuple[int, int]:
        if not hasattr(self._local, "bound"):
            context = _Context(self._shared[0].scratch, *self._shared)
            self._local.bound = *bind(_score_family, context), context
        return self._local.bound[:2]


@dataclass(frozen=True)
class _Context(Struct):
    scratch: Scratch
    counts: Counts
    columns: int
    penalty: float


def _score_family(context: _Context, node: int, parents: Any, size: int) -> int:
    counts, scratch, columns = context.counts, context.scratch, context.columns
    members, states, strata, arrows = scratch.lists[2], counts.states[node], 1.0, 0.0
    for at in range(size):
        members[at] = parents[at]
        strata *= counts.states[parents[at]]
        # Of the two ends that name an arrow, a hidden one is given.
        arrows += 1.0 if max(node, parents[at]) < columns else 0.5
    members[size] = node
    cost = context.penalty * (states - 1) * min(strata, MAX_FAMILY_CELLS) + arrows * math.log(
        columns
    )
    uniform = counts.total * counts.unit * math.log(states)
    if size and (strata * states > MAX_FAMILY_CELLS or cost > 2 * uniform):
        return math.floor(-(uniform + cost) * NAT)  # no fit could pay for it
    filled, total, rows = tabulate(counts, scratch, members[: size + 1]), 0.0, 0
    for at in range(filled):
        total += n_log_n(counts.n_log_n, scratch.counts[at])
        rows += scratch.counts[at]
        if at + 1 == filled or scratch.keys[at + 1] >> STATE_BITS != scratch.keys[at] >> STATE_BITS:
            total, rows = total - n_log_n(counts.n_log_n, rows), 0
    return math.floor((total * counts.unit - cost) * NAT + 0.5)
