"""Every test of order 0 and 1, kept as a table of decisions."""

import itertools
import math
from functools import partial

import numpy as np
from scipy.special import chdtri

from lowcit.data._layout import MAX_PLANED_STATES, Counts
from lowcit.graphs._kernels import as_bits
from lowcit.independence.compiled import CompiledTest
from lowcit.independence.low_order import MARGINAL, LowOrder
from lowcit.independence.protocol import INDEPENDENT, TestCache
from lowcit.paper import _table_kernels as kernels
from lowcit.support.progress import progress
from lowcit.support.workers import Workers, spans

_MAX_TABLED_PLANES = 10_000
_MAX_TABLED_CELLS = 2_000_000_000
_QUERIES_AT_ONCE = 500_000


def run_whole_table(tests: TestCache, found: LowOrder, active: np.ndarray, order: int) -> None:
    """Run every test up to `order` (0 or 1) among the active columns, and keep the decisions."""
    nodes = len(active)
    table = np.zeros((nodes + 1 if order else 1, nodes, math.ceil(nodes / 64)), np.uint64)
    table[-1] = as_bits(found.separator == MARGINAL)
    found.independent = table
    if order == 0:
        return
    planed = np.zeros(nodes, bool)
    compiled = tests.test if isinstance(tests.test, CompiledTest) else None
    if compiled and compiled.name == "g_paper" and not tests.heed_degenerate:
        planed = _fill_by_planes(
            compiled.dataset.counts, active, compiled.alpha, tests.workers, table
        )
        tests.count(1, 3 * math.comb(int(planed.sum()), 3))
    _fill_by_queries(tests, found, active, planed, table)
    if compiled:
        tests.counted_order = 1

    layers = spans(nodes, 5e-9 * nodes**2)
    tests.workers.map(lambda span: kernels.mirror_layers(table, *span), layers, "Mirroring")
    queries = _first_separators(table, np.argwhere(np.triu(found.adjacent, 1)))
    found.separate(queries, tests.screen(queries))  # the table kept no p-values


def _first_separators(table: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The query (given, x, y) of the first node that separates each pair, where one does."""
    parts = [np.empty((0, 3), np.int64)]
    for start, stop in spans(len(pairs), 1e-8 * len(table)):
        x, y = pairs[start:stop].T
        separated = table[:-1, x, y >> 6] >> (y & 63).astype(np.uint64) & 1
        parts.append(np.column_stack([separated.argmax(axis=0), x, y])[separated.any(axis=0)])
    return np.ascontiguousarray(np.vstack(parts))


def _fill_by_queries(
    tests: TestCache, found: LowOrder, active: np.ndarray, planed: np.ndarray, table: np.ndarray
) -> None:
    """Fill in the triples that have a column outside `planed`, through the test protocol.

    The robust variant spares a slow test the queries whose answer is implied: in a DAG, a node
    that is independent of one of a pair leaves the pair as it is marginally.
    """
    slow = not tests.test.compiled
    apart = found.separator == MARGINAL
    if not (active & ~planed).any():
        return
    pairs = np.argwhere(np.triu(np.outer(active, active), 1))
    unplaned_pairs = pairs[~planed[pairs].all(axis=1)]
    layers = np.flatnonzero(active)
    groups = np.array_split(layers, min(len(layers), 1 + len(layers) ** 3 // _QUERIES_AT_ONCE))
    show = tests.workers.show_progress and len(groups) > 1
    for group in progress(groups, label="Table of order 1", show=show):
        parts = []
        for given in group:
            due = unplaned_pairs if planed[given] else pairs
            due = due[(due[:, 0] != given) & (due[:, 1] != given)]
            if slow and tests.heed_degenerate:
                implied = apart[given][due].any(axis=1)
                _set_bits(table, given, *due[implied & apart[tuple(due.T)]].T)
                due = due[~implied]
            parts.append(np.column_stack([np.full(len(due), given), due]))
        queries = np.ascontiguousarray(np.vstack(parts))
        outcomes = tests.screen(queries)
        _set_bits(table, *queries[outcomes[:, INDEPENDENT] > 0].T)


def _set_bits(table: np.ndarray, given: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    np.bitwise_or.at(table, (given, x, y >> 6), np.uint64(1) << (y & 63).astype(np.uint64))


def _fill_by_planes(
    counts: Counts, active: np.ndarray, alpha: float, workers: Workers, table: np.ndarray
) -> np.ndarray:
    """Fill in the triples of complete columns with few states; return which columns those are."""
    planed = active & ~counts.incomplete[: len(active)] & (counts.first_plane[: len(active)] >= 0)
    plain = counts.unit == 1 and counts.filter_of.max() < 0
    large = (
        len(counts.planes) > _MAX_TABLED_PLANES or counts.total * len(active) > _MAX_TABLED_CELLS
    )
    if planed.sum() < 3 or large or not plain:
        return np.zeros_like(active)
    columns, nodes = np.flatnonzero(planed), len(planed)
    seconds_per_cell = 1e-8 + 3e-10 * counts.planes.shape[1]
    mean_states = counts.states[columns].mean()

    slots = np.append(0, np.cumsum(np.where(planed, counts.states - 1, 0)))
    pairs = np.zeros((len(counts.planes), slots[-1]), np.int32)
    sums = np.zeros((nodes, nodes))
    count = partial(kernels.count_pairs, counts, slots, pairs, sums)
    seconds = seconds_per_cell * mean_states**2 * nodes
    workers.map(lambda span: count(*span), spans(nodes, seconds), "Pairs")
    marks = np.zeros((counts.total, slots[-1]), np.uint8)
    mark = partial(kernels.mark_rows, counts, slots, np.cumsum(counts.weights), marks)
    workers.map(lambda span: mark(*span), spans(len(counts.weights), 3e-8 * nodes), "Rows")
    freedom = np.arange(int(counts.states[columns].max()) ** 3).clip(1)
    critical = chdtri(freedom, alpha) / 2

    def fill(blocks: np.ndarray) -> None:
        packed = np.empty((counts.total // 64 + 4 * MAX_PLANED_STATES, slots[-1]), np.uint64)
        cells = np.empty((3 + MAX_PLANED_STATES, max(slots[-1], nodes)), np.int64)
        memory = packed, cells, np.empty(nodes), np.empty(MAX_PLANED_STATES, np.int64)
        kernels.fill_by_planes(counts, marks, slots, pairs, sums, critical, blocks, *memory, table)

    blocks = np.array([(a, word) for a in columns for word in range(a >> 6, table.shape[2])])
    first_b = np.maximum(blocks[:, 0] + 1, 64 * blocks[:, 1])
    triples = (np.minimum(64 * blocks[:, 1] + 64, nodes) - first_b) * (nodes - first_b)
    task_of = np.cumsum(triples * seconds_per_cell * (mean_states - 1) ** 3 / 3) // 0.02
    edges = [0, *np.flatnonzero(np.diff(task_of)) + 1, len(blocks)]
    workers.map(fill, [blocks[a:b] for a, b in itertools.pairwise(edges)], "Table of order 1")
    return planed
