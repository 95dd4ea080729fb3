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
from lowcit.independence.refinement import Setting, TestedGraph
from lowcit.support.workers import Workers

_PAIRS_PER_NODE = 16
"""Gives a column's misfit to within a quarter, and covers every pair of up to 33 columns."""
_MAX_FORBIDDEN = 200_000
"""The forbidden arrows that are tested, which takes about a second."""
_DOUBTFUL = 0.01
"""A p-value that must also show in the score's features, which costs next to nothing to ask."""
_SUSPECT = 0.001
"""A p-value that the full test should confirm, since it would weigh heavily in the misfit."""
_FIRST_BATCH = 4
"""The suspects that the full test is first asked about: enough to show if it overturns most."""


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


def screen_absences(
    setting: Setting, graph: TestedGraph, test: CITest | None, past: Collection[int]
) -> Absences:
    """Test some pairs at random, those two steps apart, and those that the knowledge forbids.

    The `past` nodes come first, and the graph says nothing of a pair of them. With no test, the
    sample is empty.
    """
    if test is None:
        return _no_absences()
    active_nodes = setting.among_active(graph.order)
    order = np.array(sorted(active_nodes, key=lambda node: node not in past), np.int64)
    given = _padded_parents(setting, graph)
    # These matrices are [earlier place, later place]. The last row takes the -1s that pad.
    is_parent = np.zeros((len(given) + 1, len(given)), bool)
    is_parent[given, np.arange(len(given))[:, None]] = True
    is_parent = is_parent[order][:, order]
    uniform, drawn = _draw(is_parent, forbidden=~setting.rules.allowed[order][:, order])

    testable = (given[order] >= 0).sum(axis=1) <= setting.max_order
    testable[: len(setting.among_active(past))] = False
    first, second = (drawn & ~is_parent & testable).nonzero()
    if not len(first):
        return _no_absences()
    earlier = order[first]
    later = order[second]
    queries = np.column_stack([given[later], earlier, later])
    outcomes = test.run(queries, setting.tests.workers, screening=True)
    p_values = outcomes[:, P_VALUE]
    if isinstance(test, CompiledTest):
        p_values = _confirmed(test, queries, p_values, setting.tests.workers)
    kept = (outcomes[:, DEGENERATE] == 0) & ~np.isnan(p_values)
    return Absences(earlier[kept], later[kept], p_values[kept], uniform[first, second][kept])


def _no_absences() -> Absences:
    nobody = np.empty(0, np.int64)
    return Absences(nobody, nobody, np.empty(0), np.empty(0, bool))


def _padded_parents(setting: Setting, graph: TestedGraph) -> np.ndarray:
    """[node, place]: its active parents, after as many -1s as make the rows equally long."""
    families = [setting.among_active(family) for family in graph.parents]
    width = max(map(len, families))
    return np.array([(-1,) * (width - len(family)) + family for family in families], np.int64)


def _confirmed(
    test: CompiledTest, queries: np.ndarray, screened: np.ndarray, workers: Workers
) -> np.ndarray:
    """Put the smallest p-values to the full test, in growing batches while it overturns most.

    The quick test may take a mechanism that it cannot follow for a dependence. The full one is too
    slow for all the pairs of a table that truly misfits.
    """
    p_values = screened.copy()
    doubtful = np.flatnonzero(p_values < _DOUBTFUL)
    if len(doubtful):
        as_scored = test.screen_as_scored(queries[doubtful], workers)[:, P_VALUE]
        p_values[doubtful] = np.fmax(p_values[doubtful], as_scored)
    smallest_first = np.argsort(p_values, kind="stable")
    suspects = smallest_first[p_values[smallest_first] < _SUSPECT]
    size = _FIRST_BATCH
    while len(suspects):
        batch, suspects = suspects[:size], suspects[size:]
        p_values[batch] = np.fmax(p_values[batch], test.recheck(queries[batch], workers))
        if (p_values[batch] < _SUSPECT).mean() > 0.5:
            break
        size *= 2
    return p_values


def _draw(is_parent: np.ndarray, forbidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs drawn uniformly, and all that are drawn. Each is [earlier place, later place]."""
    size = len(is_parent)
    places = np.arange(size)[:, None]
    before = places < places.T
    if size // 2 <= _PAIRS_PER_NODE:
        return before, before
    rng = np.random.default_rng(0)
    steps = 1 + rng.choice(size // 2, _PAIRS_PER_NODE, replace=False)
    uniform = np.zeros_like(before)
    uniform[places, (places + steps) % size] = True
    uniform = (uniform | uniform.T) & before

    # In a wide table, a small group that misfits would be lost among the uniform pairs.
    edges = sparse.csr_array(is_parent | is_parent.T)
    two_steps_apart = (edges @ edges).toarray()
    drawn = uniform.copy()
    for pairs, most in ((two_steps_apart, _PAIRS_PER_NODE * size), (forbidden, _MAX_FORBIDDEN)):
        cells = np.flatnonzero(pairs & before)
        drawn.flat[rng.choice(cells, min(len(cells), most), replace=False)] = True
    return uniform, drawn
