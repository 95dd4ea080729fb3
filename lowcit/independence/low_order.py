"""The tests of order 0 and 1, and the graph of the pairs that they leave adjacent."""

from dataclasses import dataclass

import numpy as np

from lowcit.graphs.dags import pairs_in
from lowcit.independence._kernels import choose_next_given
from lowcit.independence.protocol import DEGENERATE, INDEPENDENT, P_VALUE, ROWS, STRENGTH, TestCache
from lowcit.support.workers import spans

ADJACENT, UNTESTED, MARGINAL = -3, -2, -1
_LIKELY_SEPARATORS = 12
_WEAKEST_SEPARATOR = 0.75
"""The least share of a pair's information that a separator must have on each of the two."""
_PAIRS_AT_ONCE = 500_000


@dataclass
class LowOrder:
    """What the tests of order 0 and 1 found, as symmetric matrices over the numbered columns."""

    separator: np.ndarray
    """The node given which a pair is independent, or ADJACENT, UNTESTED or MARGINAL."""
    p_value: np.ndarray
    """Of the test that separated the pair; for an adjacent pair, of the marginal test."""
    strength: np.ndarray
    """The mutual information."""
    rows: np.ndarray
    """The rows behind the same test as `p_value`; 0 if they left one of the two constant."""
    independent: np.ndarray | None = None
    """The whole table, if it was run: bit y of [z, x], with the marginal tests as layer -1."""

    @property
    def adjacent(self) -> np.ndarray:
        return self.separator == ADJACENT

    def leave_out(self, node: int, keeping: list[int]) -> None:
        """Take a column out of the prior graph, but for its edges to `keeping`."""
        others = self.adjacent[node]
        others[keeping] = False
        self.separator[node, others] = self.separator[others, node] = UNTESTED

    def separate(self, queries: np.ndarray, outcomes: np.ndarray) -> None:
        """Record that these queries (given, x, y) found an independence."""
        given, x, y = queries.T
        self.separator[x, y] = self.separator[y, x] = given
        self.p_value[x, y] = self.p_value[y, x] = outcomes[:, P_VALUE]
        self.rows[x, y] = self.rows[y, x] = outcomes[:, ROWS]


def run_marginal_tests(tests: TestCache, wanted: np.ndarray, set_share: np.ndarray) -> LowOrder:
    """Test the wanted pairs given nothing. `set_share` says how often each column was set."""
    nodes = len(wanted)
    found = LowOrder(
        separator=np.full((nodes, nodes), UNTESTED, np.int16),
        p_value=np.full((nodes, nodes), np.nan),
        strength=np.zeros((nodes, nodes)),
        rows=np.full((nodes, nodes), np.nan, np.float32),
    )
    step, answered = max(_PAIRS_AT_ONCE // nodes, 1), False
    for start in range(0, nodes, step):
        block = slice(start, start + step)
        x, y = (due := np.triu(wanted[block], start + 1)).nonzero()
        outcomes = tests.screen(_oriented(np.column_stack([x + start, y]), set_share))
        answered |= not (np.isnan(outcomes[:, P_VALUE]) & (outcomes[:, DEGENERATE] > 0)).all()
        for matrix, values in (
            (found.separator, np.where(outcomes[:, INDEPENDENT], MARGINAL, ADJACENT)),
            (found.p_value, outcomes[:, P_VALUE]),
            (found.strength, outcomes[:, STRENGTH]),
            (found.rows, np.where(outcomes[:, DEGENERATE], 0, outcomes[:, ROWS])),
        ):
            matrix[block][due] = values
            np.copyto(matrix[:, block], matrix[block].T, where=due.T)
    if not answered and (found.separator != UNTESTED).any():
        raise ValueError("The test answered NaN for every pair of columns, so it shows nothing.")
    if tests.test.compiled:
        tests.counted_order = 0
    return found


def run_likely_tests(
    tests: TestCache, found: LowOrder, active: np.ndarray, set_share: np.ndarray
) -> None:
    """Try to separate each adjacent pair given one node, the likeliest first, until one does.

    A node that separates a dependent pair depends on both, so no other is tried. Where the mutual
    information is known, it also rules out weak nodes and bounds the tries.
    """
    measured = not np.isnan(found.strength).any()
    usable = found.adjacent & active & active[:, None]
    associations = np.where(usable, found.strength if measured else 1.0, 0)
    x, y = pairs_in(np.triu(usable, 1))
    queries = _oriented(np.column_stack([np.full(len(x), -1), x, y]), set_share)
    for _ in range(_LIKELY_SEPARATORS if measured else len(active)):
        for start, stop in spans(len(queries), 1e-9 * len(active)):
            choose_next_given(associations, _WEAKEST_SEPARATOR, queries[start:stop])
        queries = queries[queries[:, 0] >= 0]
        if not len(queries):
            break
        outcomes = tests.screen(queries)
        if (separated := outcomes[:, INDEPENDENT] > 0).any():
            found.separate(queries[separated], outcomes[separated])
            queries = queries[~separated]


def _oriented(queries: np.ndarray, set_share: np.ndarray) -> np.ndarray:
    """Put last the end that was set less often, since the rows in which it was are left out."""
    if set_share.any():
        turned = set_share[queries[:, -1]] > set_share[queries[:, -2]]
        queries[turned, -2:] = queries[turned, -2:][:, ::-1]
    return queries
