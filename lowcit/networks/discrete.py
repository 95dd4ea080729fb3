"""The conditional tables of a discrete network, by counting or by EM."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np

from lowcit.data import label_key
from lowcit.data.columns import Column
from lowcit.data.design import Design
from lowcit.networks.inference import WORK_FOR_A_PASS, Inference
from lowcit.networks.patterns import number_rows
from lowcit.networks.schema import Coding
from lowcit.networks.smoothing import choose_chains, information, smooth
from lowcit.networks.structure import Structure, Tables, conditional, count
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

    structure: Structure
    codings: Mapping[Hashable, Coding]
    tables: Tables

    @property
    def parents(self) -> dict[Hashable, list[Hashable]]:
        """In topological order."""
        model = self.structure
        return {n: list(model.labels(p)) for n, p in zip(model.nodes, model.parents, strict=True)}

    def log_likelihood(self, columns: Mapping[Hashable, Column], rows: Design) -> np.ndarray:
        """Of the cells observed and not set, for each row with mass; NaN where out of reach."""
        labels, used = self.structure.nodes, rows.mass > 0
        codes, is_set = encode(labels, self.codings, columns)[:, used], rows.mask(labels)[used].T
        inference = _inference(self.structure, codes, is_set, _SCORING_PASSES)
        return inference.log_likelihoods(self.tables)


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
    codes, is_set, mass = encode(labels, codings, columns), rows.mask(labels).T, rows.mass

    def tally(family: Sequence[int], weights: np.ndarray) -> np.ndarray:
        """Over the rows that are complete for the family, and whose child was not set."""
        shape = [states[member] for member in family]
        return count(codes[list(family)], shape, weights * ~is_set[family[-1]])

    dropped = []
    for family in families:
        if math.prod(states[member] for member in family) > MAX_TABLE_CELLS:
            *given, child = family
            given.sort(key=lambda parent: information(tally([parent, child], mass)))
            while given and math.prod(states[member] for member in family) > MAX_TABLE_CELLS:
                family.remove(weakest := given.pop(0))
                dropped.append(f"{labels[weakest]!r} -> {labels[child]!r}")
    if dropped:
        warn(
            f"To keep each table within {MAX_TABLE_CELLS:,} cells, the network leaves out the "
            f"weakest arrows of the largest: {abridged(dropped)}. Merge rare states to keep them."
        )

    structure = Structure(states, (family[:-1] for family in families), labels)
    counts = [tally(family, mass) for family in families]
    whole = (codes >= 0).all(axis=0)
    incomplete = ~whole & (mass > 0)
    if not (smoothed or incomplete.any()):
        return DiscreteFit(structure, codings, dict(enumerate(map(conditional, counts))))
    # Expected counts echo the model, so the amount of smoothing is chosen on observed ones.
    chains = list(map(choose_chains, counts, (tally(family, rows.squares) for family in families)))
    tables = dict(enumerate(map(smooth, counts, chains)))
    if not incomplete.any():
        return DiscreteFit(structure, codings, tables)

    fixed, steps = [tally(family, mass * whole) for family in families], itertools.count()
    cells = sum(map(np.count_nonzero, counts)) + 1

    def refit(expected: Tables, sampled: bool) -> Tables:
        # Where some rows were sampled, averaging over the steps lets their noise die away.
        rate = 1 / max(next(steps) - _BURN_IN, 1) if sampled else 1
        for node, known in enumerate(fixed):
            counts[node] += rate * (known + expected[node] - counts[node])
        return dict(
            enumerate(map(smooth, counts, chains) if smoothed else map(conditional, counts))
        )

    codes, is_set = codes[:, incomplete], is_set[:, incomplete]
    ranks, examples = number_rows(2 * (codes + 1) + is_set)
    inference = _inference(structure, codes[:, examples], is_set[:, examples])
    em = inference.em(tables, np.bincount(ranks, mass[incomplete]), refit)
    for refitted, _ in itertools.islice(em, MAX_ITERATIONS):
        before, tables = tables, refitted
        if sum(map(_distance, counts, before.values(), tables.values())) < _TOLERANCE * cells:
            break
    else:
        warn_of_slow_em()
    return DiscreteFit(structure, codings, tables)


def _inference(
    structure: Structure, codes: np.ndarray, is_set: np.ndarray, passes: int = 1
) -> Inference:
    evidence, forced = dict(enumerate(codes)), dict(enumerate(is_set))
    return Inference(structure, structure.order, evidence, forced, work=passes * WORK_FOR_A_PASS)


def warn_of_slow_em() -> None:
    warn(
        f"EM had not settled after {MAX_ITERATIONS} steps: some columns are so rarely observed "
        "together that the rows say little about them."
    )


def encode(
    labels: Sequence[Hashable],
    codings: Mapping[Hashable, Coding],
    columns: Mapping[Hashable, Column],
) -> np.ndarray:
    """The codes as [node, row]. A cell that can have only one state is never missing."""
    codes = []
    for label in labels:
        coding, column = codings[label], columns[label]
        missing = -1 if len(coding.names) > 1 else 0
        codes.append(np.append(coding.place(column), missing).astype(np.int32)[column.codes])
    return np.array(codes)


def _distance(counts: np.ndarray, old: np.ndarray, new: np.ndarray) -> float:
    """About the divergence between two tables, over all the rows; finite where cells are zero."""
    return float(
        2 * (counts.sum(axis=-1, keepdims=True) * (np.sqrt(old) - np.sqrt(new)) ** 2).sum()
    )
