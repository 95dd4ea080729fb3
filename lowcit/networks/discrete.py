"""The conditional tables of a discrete network, by counting or by EM."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial

import networkx as nx
import numpy as np

from lowcit.data import label_key
from lowcit.data.columns import Column
from lowcit.data.design import Design
from lowcit.networks.inference import Inference
from lowcit.networks.schema import Coding
from lowcit.networks.smoothing import choose_chains, information, smooth
from lowcit.support.warnings import abridged, warn

MAX_TABLE_CELLS = 2**24
MAX_ITERATIONS = 500
_TOLERANCE = 1e-4
"""EM stops when a step moves the tables by fewer nats than this for each cell with rows.

Sampling alone moves them by about half a nat for each.
"""
_BURN_IN = 10
_SCORING_PASSES = 32


@dataclass(frozen=True)
class DiscreteFit:
    """A table for each node, with an axis for each parent and the last for the node itself."""

    parents: dict[Hashable, list[Hashable]]
    """In topological order."""
    codings: Mapping[Hashable, Coding]
    tables: list[np.ndarray]

    def log_likelihood(self, columns: Mapping[Hashable, Column], rows: Design) -> np.ndarray:
        """Of the cells observed and not set, for each row with mass; NaN where out of reach."""
        labels, families = list(self.parents), number_families(self.parents)
        used = rows.mass > 0
        codes, is_set = _encode(labels, self.codings, columns)[used], rows.mask(labels)[used]
        scores, whole = np.zeros(len(codes)), (codes >= 0).all(axis=1)
        for family, table in zip(families, self.tables, strict=True):
            counted = whole & ~is_set[:, family[-1]]
            scores[counted] += np.log(table[tuple(codes[:, family][counted].T)])
        if not whole.all():
            states = [table.shape[-1] for table in self.tables]
            inference = Inference(families, states, codes[~whole], is_set[~whole], _SCORING_PASSES)
            scores[~whole] = inference.run(self.tables)[0]
        return scores


def ordered_parents(dag: nx.DiGraph) -> dict[Hashable, list[Hashable]]:
    """Each node's parents, in a topological order that does not depend on that of the columns."""
    rank = {node: at for at, node in enumerate(sorted(dag, key=label_key))}
    order = nx.lexicographical_topological_sort(dag, key=rank.__getitem__)
    return {node: sorted(dag.pred[node], key=rank.__getitem__) for node in order}


def number_families(parents: Mapping[Hashable, list[Hashable]]) -> list[list[int]]:
    """Each node's parents and then itself, by their places in the mapping."""
    place = {label: at for at, label in enumerate(parents)}
    return [[place[member] for member in (*given, node)] for node, given in parents.items()]


def fit_discrete(
    dag: nx.DiGraph,
    codings: Mapping[Hashable, Coding],
    columns: Mapping[Hashable, Column],
    rows: Design,
    smoothed: bool = True,
) -> DiscreteFit:
    """Fit a table to each node of the DAG."""
    parents = ordered_parents(dag)
    labels, families = list(parents), number_families(parents)
    states = [len(codings[label].names) for label in labels]
    codes, is_set, mass = _encode(labels, codings, columns), rows.mask(labels), rows.mass

    def count(family: list[int], weights: np.ndarray) -> np.ndarray:
        """Over the rows that are complete for the family, and whose child was not set."""
        cells, shape = codes[:, family], [states[member] for member in family]
        counted = (cells >= 0).all(axis=1) & ~is_set[:, family[-1]]
        flat = np.ravel_multi_index(tuple(cells[counted].T), shape)
        return np.bincount(flat, weights[counted], math.prod(shape)).reshape(shape).astype(float)

    dropped = []
    for family in families:
        if math.prod(states[member] for member in family) > MAX_TABLE_CELLS:
            *given, child = family
            given.sort(key=lambda parent: information(count([parent, child], mass)))
            while given and math.prod(states[member] for member in family) > MAX_TABLE_CELLS:
                family.remove(weakest := given.pop(0))
                parents[labels[child]].remove(labels[weakest])
                dropped.append(f"{labels[weakest]!r} -> {labels[child]!r}")
    if dropped:
        warn(
            f"To keep each table within {MAX_TABLE_CELLS:,} cells, the network leaves out the "
            f"weakest arrows of the largest: {abridged(dropped)}. Merge rare states to keep them."
        )

    counts = [count(family, mass) for family in families]
    whole = (codes >= 0).all(axis=1)
    if whole.all() and not smoothed:
        return DiscreteFit(parents, codings, list(map(_frequencies, counts)))
    # Expected counts echo the model, so the amount of smoothing is chosen on observed ones.
    squares = (count(family, rows.squares) for family in families)
    chains = list(map(choose_chains, counts, squares))
    tables = list(map(smooth, counts, chains))
    if (incomplete := ~whole & (mass > 0)).any():
        first, merged = _distinct(codes[incomplete], is_set[incomplete])
        inference = Inference(families, states, codes[incomplete][first], is_set[incomplete][first])
        expect = partial(inference.run, mass=np.bincount(merged, mass[incomplete]))
        fixed = [count(family, mass * whole) for family in families]
        cells = sum(map(np.count_nonzero, counts)) + 1
        for step in range(MAX_ITERATIONS):
            scores, expected = expect(tables)
            # Where some rows were sampled, averaging over the steps lets their noise die away.
            rate = 1 / max(step - _BURN_IN, 1) if np.isnan(scores).any() else 1
            counts = [
                (1 - rate) * old + rate * (known + new)
                for old, known, new in zip(counts, fixed, expected, strict=True)
            ]
            before = tables
            tables = list(map(smooth, counts, chains) if smoothed else map(_frequencies, counts))
            if sum(map(_distance, counts, before, tables)) < _TOLERANCE * cells:
                break
        else:
            warn_of_slow_em()
    elif not smoothed:
        tables = list(map(_frequencies, counts))
    return DiscreteFit(parents, codings, tables)


def warn_of_slow_em() -> None:
    warn(
        f"EM had not settled after {MAX_ITERATIONS} steps: some columns are so rarely observed "
        "together that the rows say little about them."
    )


def _encode(
    labels: list[Hashable], codings: Mapping[Hashable, Coding], columns: Mapping[Hashable, Column]
) -> np.ndarray:
    """The codes as [row, node]. A cell that can have only one state is never missing."""
    codes = []
    for label in labels:
        coding, column = codings[label], columns[label]
        missing = -1 if len(coding.names) > 1 else 0
        codes.append(np.append(coding.place(column), missing).astype(np.int32)[column.codes])
    return np.array(codes).T


def _distinct(codes: np.ndarray, is_set: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One of each kind of row, sorted by content, and the kind of every row."""
    keys = np.ascontiguousarray(2 * codes + is_set)
    rows = keys.view(f"V{keys.itemsize * keys.shape[1]}").ravel()
    return np.unique(rows, return_index=True, return_inverse=True)[1:]


def _frequencies(counts: np.ndarray) -> np.ndarray:
    """Uniform, as in pgmpy, for a stratum without rows."""
    filled = counts + (counts.sum(axis=-1, keepdims=True) == 0)
    return filled / filled.sum(axis=-1, keepdims=True)


def _distance(counts: np.ndarray, old: np.ndarray, new: np.ndarray) -> float:
    """About the divergence between two tables, over all the rows; finite where cells are zero."""
    return float(
        2 * (counts.sum(axis=-1, keepdims=True) * (np.sqrt(old) - np.sqrt(new)) ** 2).sum()
    )
