"""Every test of order 0 and 1, kept as a table of decisions.

The table is [given, x, word]. It has a bit for each y, set if x and y were found independent given
that node. One more layer, which the index -1 reaches, holds the tests with nothing given.
"""

import math
from dataclasses import replace

import numpy as np

from lowcit.graphs._kernels import as_bits
from lowcit.independence.compiled import CompiledTest
from lowcit.independence.low_order import MARGINAL, LowOrder
from lowcit.independence.protocol import INDEPENDENT, TestCache
from lowcit.paper._table_kernels import mirror_layers
from lowcit.paper.planed_table import fill_planed, planed_columns
from lowcit.support.progress import progress
from lowcit.support.workers import spans

_QUERIES_AT_ONCE = 500_000
"""The tests are asked in batches of at most about this many, to limit memory."""


def run_whole_table(
    tests: TestCache, low_order: LowOrder, active: np.ndarray, order: int
) -> LowOrder:
    """Run every test up to `order` (0 or 1) among the active columns, and keep the decisions."""
    nodes = len(active)
    layers = 1 if order == 0 else nodes + 1
    table = np.zeros((layers, nodes, math.ceil(nodes / 64)), np.uint64)
    table[-1] = as_bits(low_order.separator == MARGINAL)
    low_order = replace(low_order, independent=table)
    if order == 0:
        return low_order

    planed = _fill_by_planes(tests, active, table)
    if (active & ~planed).any():
        _fill_by_queries(tests, low_order, active, planed, table)
    if isinstance(tests.test, CompiledTest):
        tests.counted_order = 1
    layer_spans = spans(nodes, seconds_each=5e-9 * nodes**2)
    tests.workers.map(lambda span: mirror_layers(table, *span), layer_spans, "Mirroring")

    # The table kept no p-values, so the tests that separate a pair are run again.
    adjacent_pairs = np.argwhere(np.triu(low_order.adjacent, 1))
    queries = _first_separators(table, adjacent_pairs)
    return low_order.with_separations(queries, tests.screen(queries))


def _fill_by_planes(tests: TestCache, active: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Fill in the triples that the paper's own test can take fast; return which columns have it."""
    test = tests.test
    if not isinstance(test, CompiledTest) or test.name != "g_paper" or tests.heed_degenerate:
        return np.zeros(len(active), bool)
    planed = planed_columns(test.dataset.counts, active)
    if planed.any():
        fill_planed(test.dataset.counts, planed, test.alpha, tests.workers, table)
    tests.count(1, 3 * math.comb(int(planed.sum()), 3))
    return planed


def _fill_by_queries(
    tests: TestCache, low_order: LowOrder, active: np.ndarray, planed: np.ndarray, table: np.ndarray
) -> None:
    """Fill in the triples that have a column outside `planed`, through the test protocol."""
    # The robust variant spares a slow test the queries whose answer is implied.
    spare_implied = tests.heed_degenerate and not tests.test.compiled
    marginally_independent = low_order.separator == MARGINAL
    all_pairs = np.argwhere(np.triu(np.outer(active, active), 1))
    unplaned_pairs = all_pairs[~planed[all_pairs].all(axis=1)]

    def queries_given(given: int) -> np.ndarray:
        pairs = unplaned_pairs if planed[given] else all_pairs
        x, y = pairs.T
        pairs = pairs[(x != given) & (y != given)]
        if spare_implied:
            pairs = _fill_implied(table, given, pairs, marginally_independent)
        return _as_queries(given, pairs)

    layers = np.flatnonzero(active)
    batch_count = min(len(layers), 1 + len(layers) ** 3 // _QUERIES_AT_ONCE)
    batches = np.array_split(layers, batch_count)
    show = tests.workers.show_progress and batch_count > 1
    for batch in progress(batches, label="Table of order 1", show=show):
        queries = np.ascontiguousarray(np.vstack([queries_given(given) for given in batch]))
        outcomes = tests.screen(queries)
        _set_independent(table, queries[outcomes[:, INDEPENDENT] > 0])


def _fill_implied(
    table: np.ndarray, given: int, pairs: np.ndarray, marginally_independent: np.ndarray
) -> np.ndarray:
    """Fill in the pairs whose answer is implied, and return the others.

    In a DAG, a node that is independent of one of a pair leaves the pair as it is marginally.
    """
    x, y = pairs.T
    implied = marginally_independent[given, x] | marginally_independent[given, y]
    independent = implied & marginally_independent[x, y]
    _set_independent(table, _as_queries(given, pairs[independent]))
    return pairs[~implied]


def _as_queries(given: int, pairs: np.ndarray) -> np.ndarray:
    """A row (given, x, y) for each pair."""
    return np.column_stack([np.full(len(pairs), given), pairs])


def _set_independent(table: np.ndarray, queries: np.ndarray) -> None:
    given, x, y = queries.T
    word, mask = _word_and_mask(y)
    np.bitwise_or.at(table, (given, x, word), mask)


def _first_separators(table: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The query (given, x, y) of the first node that separates each pair, where one does."""
    parts = [np.empty((0, 3), np.int64)]
    for start, stop in spans(len(pairs), seconds_each=1e-8 * len(table)):
        x, y = pairs[start:stop].T
        word, mask = _word_and_mask(y)
        separates = (table[:-1, x, word] & mask) != 0
        queries = np.column_stack([separates.argmax(axis=0), x, y])
        parts.append(queries[separates.any(axis=0)])
    return np.ascontiguousarray(np.vstack(parts))


def _word_and_mask(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each node's bit lies in a line of the table."""
    word, bit = np.divmod(nodes, 64)
    return word, np.uint64(1) << bit.astype(np.uint64)
