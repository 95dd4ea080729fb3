"""The fast way to fill the table of order 1: from the bit planes of complete, few-state columns."""

import numpy as np
from scipy.special import chdtri

from lowcit.data._layout import MAX_PLANED_STATES, Counts
from lowcit.paper import _table_kernels as kernels
from lowcit.support.workers import Workers, spans

_MAX_PLANES = 10_000
"""The columns may have this many states in all, since a matrix counts every pair of states."""
_MAX_CELLS = 2_000_000_000
"""The table may have this many cases times columns, since each cell takes a byte or more."""
_TASK_SECONDS = 0.02
"""A task takes about this long, which is short enough for Ctrl-C and for an even load."""


def planed_columns(counts: Counts, active: np.ndarray) -> np.ndarray:
    """Which columns `fill_planed` can take: none, unless the rows are plain cases."""
    nodes = len(active)
    planed = active & ~counts.incomplete[:nodes] & (counts.first_plane[:nodes] >= 0)
    weighted = counts.unit != 1
    has_experiments = counts.filter_of.max() >= 0
    too_large = len(counts.planes) > _MAX_PLANES or counts.total * nodes > _MAX_CELLS
    if planed.sum() < 3 or weighted or has_experiments or too_large:
        return np.zeros_like(active)
    return planed


def fill_planed(
    counts: Counts, planed: np.ndarray, alpha: float, workers: Workers, table: np.ndarray
) -> None:
    """Fill in the decisions of the G-squared test for all triples of the `planed` columns."""
    columns = np.flatnonzero(planed)
    nodes = len(planed)
    states = counts.states[columns]
    # The estimates of time only cut the work into tasks.
    seconds_per_cell = 1e-8 + 3e-10 * counts.planes.shape[1]
    seconds_per_pair = seconds_per_cell * states.mean() ** 2
    seconds_per_triple = seconds_per_cell * (states.mean() - 1) ** 3 / 3

    pair_tables = _pair_tables(counts, planed, workers, seconds_per_pair)
    degrees_of_freedom = np.arange(int(states.max()) ** 3).clip(1)
    half_critical = chdtri(degrees_of_freedom, alpha) / 2

    def fill(blocks: np.ndarray) -> None:
        buffers = _new_buffers(counts.total, pair_tables.slots[-1], nodes)
        kernels.fill_by_planes(counts, pair_tables, half_critical, blocks, buffers, table)

    words = table.shape[2]
    blocks = np.array([(a, word) for a in columns for word in range(a // 64, words)])
    workers.map(fill, _as_tasks(blocks, nodes, seconds_per_triple), "Table of order 1")


def _pair_tables(
    counts: Counts, planed: np.ndarray, workers: Workers, seconds_per_pair: float
) -> kernels.PairTables:
    """Count every two-way table, and mark each case's states."""
    nodes = len(planed)
    slots = np.append(0, np.cumsum(np.where(planed, counts.states - 1, 0)))
    tables = kernels.PairTables(
        slots=slots,
        pairs=np.zeros((len(counts.planes), slots[-1]), np.int32),
        sums=np.zeros((nodes, nodes)),
        marks=np.zeros((counts.total, slots[-1]), np.uint8),
    )
    column_spans = spans(nodes, seconds_each=seconds_per_pair * nodes)
    workers.map(lambda span: kernels.count_pairs(counts, tables, *span), column_spans, "Pairs")
    case_ends = np.cumsum(counts.weights)
    row_spans = spans(len(counts.weights), seconds_each=3e-8 * nodes)
    workers.map(
        lambda span: kernels.mark_cases(counts, tables, case_ends, *span), row_spans, "Rows"
    )
    return tables


def _new_buffers(cases: int, slots: int, nodes: int) -> kernels.TripleBuffers:
    padding = kernels.WORDS_AT_ONCE * MAX_PLANED_STATES
    return kernels.TripleBuffers(
        packed=np.empty((cases // 64 + padding, slots), np.uint64),
        packed_ends=np.empty(MAX_PLANED_STATES, np.int64),
        cell=np.empty(slots, np.int64),
        remaining_in_a=np.empty(slots, np.int64),
        remaining_in_b=np.empty((MAX_PLANED_STATES, slots), np.int64),
        triple_sums=np.empty(nodes),
    )


def _as_tasks(blocks: np.ndarray, nodes: int, seconds_per_triple: float) -> list[np.ndarray]:
    """Cut the blocks (a, word) into runs that each take about `_TASK_SECONDS`."""
    a, word = blocks.T
    first_b = np.maximum(a + 1, 64 * word)
    end_of_b = np.minimum(64 * (word + 1), nodes)
    triples = (end_of_b - first_b) * (nodes - first_b)
    task_of_block = np.cumsum(triples * seconds_per_triple) // _TASK_SECONDS
    return np.split(blocks, np.flatnonzero(np.diff(task_of_block)) + 1)
