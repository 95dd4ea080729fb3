"""The tests of order 0 and 1, and the graph of the pairs that they leave adjacent."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from lowcit.graphs.dags import pairs_in
from lowcit.independence._kernels import choose_next_given
from lowcit.independence.protocol import DEGENERATE, INDEPENDENT, P_VALUE, ROWS, STRENGTH, TestCache
from lowcit.support.workers import spans

ADJACENT = -3
"""In `LowOrder.separator`: no test separated the pair."""
UNTESTED = -2
"""The pair can have no edge, and was not tested."""
MARGINAL = -1
"""The pair is independent given nothing."""

_LIKELY_SEPARATORS = 12
"""The nodes that are tried for each pair. One that survives them is left to the score."""
_WEAKEST_SEPARATOR = 0.75
"""The least share of a pair's information that a separator must have on each of the two.

It would be all of it, by the data processing inequality, but for the noise in the estimates.
"""
_PAIRS_AT_ONCE = 500_000
"""Their queries and outcomes take some 30 MB."""
_SECONDS_PER_CANDIDATE = 1e-9
"""A rough cost of weighing one node as a pair's next separator, for sizing tasks."""


@dataclass(frozen=True)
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

    def with_leaves(self, sources: Mapping[int, list[int]]) -> "LowOrder":
        """With these columns out of the prior graph, but for the edges to their sources."""
        if not sources:
            return self
        separator = self.separator.copy()
        for node, kept in sources.items():
            others = separator[node] == ADJACENT
            others[kept] = False
            separator[node, others] = separator[others, node] = UNTESTED
        return replace(self, separator=separator)

    def with_separations(self, queries: np.ndarray, outcomes: np.ndarray) -> "LowOrder":
        """With the independences that these queries (given, x, y) found."""
        given, x, y = queries.T
        separator = self.separator.copy()
        p_value = self.p_value.copy()
        rows = self.rows.copy()
        separator[x, y] = separator[y, x] = given
        p_value[x, y] = p_value[y, x] = outcomes[:, P_VALUE]
        rows[x, y] = rows[y, x] = outcomes[:, ROWS]
        return replace(self, separator=separator, p_value=p_value, rows=rows)


def run_marginal_tests(tests: TestCache, wanted: np.ndarray, set_share: np.ndarray) -> LowOrder:
    """Test the wanted pairs given nothing. `set_share` says how often each column was set."""
    nodes = len(wanted)
    separator = np.full((nodes, nodes), UNTESTED, np.int16)
    p_value = np.full((nodes, nodes), np.nan)
    strength = np.zeros((nodes, nodes))
    rows = np.full((nodes, nodes), np.nan, np.float32)
    step = max(_PAIRS_AT_ONCE // nodes, 1)
    answered = False
    for start in range(0, nodes, step):
        block = slice(start, start + step)
        due = np.triu(wanted[block], start + 1)
        x, y = due.nonzero()
        outcomes = tests.screen(_oriented(np.column_stack([x + start, y]), set_share))
        degenerate = outcomes[:, DEGENERATE] > 0
        answered |= not (np.isnan(outcomes[:, P_VALUE]) & degenerate).all()
        _fill(separator, block, due, np.where(outcomes[:, INDEPENDENT], MARGINAL, ADJACENT))
        _fill(p_value, block, due, outcomes[:, P_VALUE])
        _fill(strength, block, due, outcomes[:, STRENGTH])
        _fill(rows, block, due, np.where(degenerate, 0, outcomes[:, ROWS]))
    if not answered and (separator != UNTESTED).any():
        raise ValueError("The test answered NaN for every pair of columns, so it shows nothing.")
    if tests.test.compiled:
        tests.counted_order = 0
    return LowOrder(separator, p_value, strength, rows)


def run_likely_tests(
    tests: TestCache, marginal: LowOrder, active: np.ndarray, set_share: np.ndarray
) -> LowOrder:
    """Try to separate each adjacent pair given one node, the likeliest first, until one does.

    A node that separates a dependent pair depends on both, so no other is tried. Where the mutual
    information is known, it also rules out weak nodes and bounds the tries.
    """
    measured = not np.isnan(marginal.strength).any()
    usable = marginal.adjacent & active & active[:, None]
    associations = np.where(usable, marginal.strength if measured else 1.0, 0)
    x, y = pairs_in(np.triu(usable, 1))
    none_tried = np.full(len(x), -1)
    queries = _oriented(np.column_stack([none_tried, x, y]), set_share)
    accepted_queries = []
    accepted_outcomes = []
    for _ in range(_LIKELY_SEPARATORS if measured else len(active)):
        for start, stop in spans(len(queries), _SECONDS_PER_CANDIDATE * len(active)):
            choose_next_given(associations, _WEAKEST_SEPARATOR, queries[start:stop])
        queries = queries[queries[:, 0] >= 0]
        if not len(queries):
            break
        outcomes = tests.screen(queries)
        separated = outcomes[:, INDEPENDENT] > 0
        if separated.any():
            accepted_queries.append(queries[separated])
            accepted_outcomes.append(outcomes[separated])
            queries = queries[~separated]
    if not accepted_queries:
        return marginal
    return marginal.with_separations(np.vstack(accepted_queries), np.vstack(accepted_outcomes))


def _fill(matrix: np.ndarray, block: slice, due: np.ndarray, values: np.ndarray) -> None:
    """Put the values in the due cells of a block of rows, and in their mirror images."""
    matrix[block][due] = values
    np.copyto(matrix[:, block], matrix[block].T, where=due.T)


def _oriented(queries: np.ndarray, set_share: np.ndarray) -> np.ndarray:
    """Put last the end that was set less often, since the rows in which it was are left out."""
    if set_share.any():
        ends = queries[:, -2:]
        turned = set_share[ends[:, 1]] > set_share[ends[:, 0]]
        ends[turned] = ends[turned, ::-1]
    return queries
