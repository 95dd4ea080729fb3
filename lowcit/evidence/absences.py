"""Tests of the pairs that a graph leaves apart.

If the graph is right, each such pair is independent given the parents of its later column.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from lowcit.independence.compiled import CompiledTest
from lowcit.independence.protocol import DEGENERATE, P_VALUE, CITest
from lowcit.independence.refinement import Refiner
from lowcit.support.workers import Workers

_PAIRS_PER_NODE = 16
"""Gives a column's misfit to within a quarter, and covers every pair of up to 33 columns."""
_MAX_FORBIDDEN = 200_000
_SUSPECT, _FIRST_CONFIRMED = 0.001, 4
"""A p-value that the full test should confirm, and how many it is first asked about."""
_DOUBTFUL = 0.01
"""A p-value that must also show in the score's features, which costs next to nothing to ask."""


class Absences(NamedTuple):
    """A sample of the absent pairs, each with its test."""

    earlier: np.ndarray
    later: np.ndarray
    p_value: np.ndarray
    uniform: np.ndarray
    """Whether the pair was drawn regardless of the graph, and so may speak for the table."""


def squared_z(p_value: np.ndarray) -> np.ndarray:
    """One scale for every test: under independence, chi-squared with one degree of freedom."""
    return ndtri(np.maximum(p_value, 1e-300) / 2) ** 2


def screen_absences(refiner: Refiner, test: CITest | None, past: Collection[int]) -> Absences:
    """Test some pairs at random, those two steps apart, and those that the knowledge forbids.

    The `past` nodes come first, and the graph says nothing of a pair of them. With no test, the
    sample is empty.
    """
    setting, nodes = refiner.setting, len(refiner.order)
    active = setting.active.tolist()
    tested = (node for node in refiner.order if active[node] and test)
    order = np.array(sorted(tested, key=lambda node: node not in past), np.int64)
    families = [[parent for parent in family if active[parent]] for family in refiner.parents]
    width = max(map(len, families))
    given = np.array([[-1] * (width - len(family)) + family for family in families], np.int64)
    is_parent = np.zeros((nodes + 1, nodes), bool)
    is_parent[given, np.arange(nodes)[:, None]] = True
    is_parent = is_parent[order][:, order]

    uniform, drawn = _draw(is_parent, ~setting.rules.allowed[order][:, order])
    testable = (given[order] >= 0).sum(axis=1) <= setting.max_order
    testable[: sum(active[node] for node in past)] = False
    first, second = (drawn & ~is_parent & testable).nonzero()
    earlier, later = order[first], order[second]
    queries = np.column_stack([given[later], earlier, later])
    outcomes = np.empty((0, DEGENERATE + 1))
    if test and len(queries):
        outcomes = test.run(queries, setting.tests.workers, screening=True)
        if isinstance(test, CompiledTest):
            _confirm(test, queries, outcomes[:, P_VALUE], setting.tests.workers)
    kept = (outcomes[:, DEGENERATE] == 0) & ~np.isnan(outcomes[:, P_VALUE])
    p_value, uniform = outcomes[kept, P_VALUE], uniform[first, second][kept]
    return Absences(earlier[kept], later[kept], p_value, uniform)


def _confirm(
    test: CompiledTest, queries: np.ndarray, p_values: np.ndarray, workers: Workers
) -> None:
    """Put the smallest p-values to the full test, in growing batches while it overturns most.

    The quick test may take a mechanism that it cannot follow for a dependence. The full one is too
    slow for all the pairs of a table that truly misfits.
    """
    if len(suspects := np.flatnonzero(p_values < _DOUBTFUL)):
        as_scored = test.screen_as_scored(queries[suspects], workers)[:, P_VALUE]
        p_values[suspects] = np.fmax(p_values[suspects], as_scored)
    suspects, size = np.argsort(p_values, kind="stable"), _FIRST_CONFIRMED
    suspects = suspects[p_values[suspects] < _SUSPECT]
    while len(batch := suspects[:size]):
        p_values[batch] = np.fmax(p_values[batch], test.recheck(queries[batch], workers))
        if (p_values[batch] < _SUSPECT).mean() > 0.5:
            return
        suspects, size = suspects[size:], 2 * size


def _draw(is_parent: np.ndarray, forbidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs drawn uniformly, and all that are drawn. Each is [earlier place, later place]."""
    places = np.arange(size := len(is_parent))
    before = places[:, None] < places
    if size // 2 <= _PAIRS_PER_NODE:
        return before, before
    rng, uniform = np.random.default_rng(0), np.zeros_like(before)
    steps = 1 + rng.choice(size // 2, _PAIRS_PER_NODE, replace=False)
    uniform[places[:, None], (places[:, None] + steps) % size] = True
    uniform = (uniform | uniform.T) & before
    # In a wide table, a small group that misfits would be lost among the uniform pairs.
    edges = sparse.csr_array(is_parent | is_parent.T)
    drawn = uniform.copy()
    for pairs, most in (
        ((edges @ edges).toarray(), _PAIRS_PER_NODE * size),
        (forbidden, _MAX_FORBIDDEN),
    ):
        cells = np.flatnonzero(pairs & before)
        drawn.flat[rng.choice(cells, min(len(cells), most), replace=False)] = True
    return uniform, drawn
