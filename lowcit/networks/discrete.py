"""The conditional tables of a discrete network, by counting or by EM."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lowcit.data.design import Design
from lowcit.networks.convergence import MAX_EM_STEPS, warn_of_slow_em
from lowcit.networks.inference import WORK_FOR_A_PASS, Inference
from lowcit.networks.particles import Particles
from lowcit.networks.patterns import number_rows
from lowcit.networks.schema import Coding, is_ordered
from lowcit.networks.smoothing import Smoother, information
from lowcit.networks.structure import Structure, Tables, conditional, count
from lowcit.networks.terms import ColumnKind
from lowcit.support.progress import progress
from lowcit.support.warnings import abridged, warn
from lowcit.support.workers import ONE_THREAD, Workers

MAX_TABLE_CELLS = 2**24
"""All the tables together have at most so many cells, which take 128 MB in each of the copies that
fitting makes."""
_SMALL_TABLE_CELLS = 2**16
"""A table of so many cells keeps its parents, however many tables there are."""
_TOLERANCE = 1e-3
"""EM stops when a step moves the tables by fewer nats than this for each cell with rows. Chance in
the rows alone moves them by about half a nat for each."""
_BURN_IN = 10
"""Where rows are sampled, the counts are averaged from this EM step on, since the earlier steps
are still moving away from the start."""
_WORK_FOR_ANSWERS = 32 * WORK_FOR_A_PASS
"""Answering takes only one pass over the rows, which may therefore take so many products."""


@dataclass(frozen=True)
class DiscreteFit:
    """A table for each node, with an axis for each parent and the last for the node itself.

    Values are [node, row], NaN where missing. Rows too entangled for exact sums are sampled.
    """

    structure: Structure
    codings: Mapping[Hashable, Coding]
    tables: Tables

    def log_likelihoods(self, values: np.ndarray, is_set: np.ndarray | None = None) -> np.ndarray:
        """For each row, the log-probability of the cells that are observed and not set."""
        if is_set is None:
            is_set = np.zeros(values.shape, bool)
        inference = _inference(self.structure, as_codes(values), is_set, _WORK_FOR_ANSWERS)
        scores = inference.log_likelihoods(self.tables)
        entangled = np.isnan(scores)
        if entangled.any():
            particles = self._particles()
            scores[entangled] = particles.log_likelihoods(values.T[entangled], is_set.T[entangled])
        return scores

    def expect(self, values: np.ndarray, target: int) -> np.ndarray:
        """The target's probabilities, as [row, state]."""
        is_set = np.zeros(values.shape, bool)
        inference = _inference(
            self.structure, as_codes(values), is_set, _WORK_FOR_ANSWERS, asked=[target]
        )
        chances = inference.marginals(self.tables, strict=False)
        entangled = np.isnan(chances[:, 0])
        if entangled.any():
            chances[entangled] = self._particles().expect(values.T[entangled], target)
        return chances

    def _particles(self) -> Particles:
        return Particles(self.structure, list(self.tables.values()))


@dataclass(frozen=True)
class _CodedRows:
    """The rows that tables are fitted to. Codes, and whether each was set, are [node, row]."""

    states: list[int]
    codes: np.ndarray
    is_set: np.ndarray
    mass: np.ndarray

    def count(self, family: Sequence[int], weights: np.ndarray) -> np.ndarray:
        """Sum weights over the rows that are complete for a family, and whose child was not set."""
        shape = [self.states[member] for member in family]
        weights = np.where(self.is_set[family[-1]], 0, weights)
        return count(self.codes[list(family)], shape, weights)


def as_codes(values: np.ndarray) -> np.ndarray:
    """Values as integers, with -1 for a missing cell."""
    return np.nan_to_num(values, nan=-1).astype(np.int32)


def fits_in_tables(structure: Structure) -> bool:
    """Whether `fit_tables` would keep every arrow."""
    cells = [structure.cells(structure.family(node)) for node in structure.order]
    return max(cells) <= _most_cells_of_a_table(cells)


def fit_tables(
    structure: Structure,
    codings: Mapping[Hashable, Coding],
    codes: np.ndarray,
    rows: Design,
    smoothed: bool = True,
    workers: Workers = ONE_THREAD,
) -> DiscreteFit:
    """Fit a table to each node. The sizes in `structure` give way to those of the codings."""
    labels = structure.nodes
    kinds = [ColumnKind(len(codings[label].names), is_ordered(codings[label])) for label in labels]
    coded = _CodedRows(
        states=[kind.states for kind in kinds],
        codes=np.ascontiguousarray(codes),
        is_set=np.ascontiguousarray(rows.mask(labels).T),
        mass=rows.mass,
    )
    structure = _within_size_limit(structure, coded)
    has_gaps = np.count_nonzero((coded.codes < 0) & (coded.mass > 0), axis=1) > 0

    def fit_first(node: int) -> np.ndarray | _OpenTable:
        family = structure.family(node)
        counts = coded.count(family, coded.mass)
        is_open = has_gaps[list(family)].any()
        if not smoothed and not is_open:
            return conditional(counts)
        # Expected counts echo the model, so the amount of smoothing is chosen on observed ones.
        squares = coded.count(family, rows.squares)
        smoother = Smoother(counts, squares, [kinds[member] for member in family])
        return _OpenTable(counts, smoother, smoothed) if is_open else smoother.table(counts)

    firsts = dict(enumerate(workers.map(fit_first, range(len(labels)), "Fitting tables")))
    open_tables = {node: first for node, first in firsts.items() if isinstance(first, _OpenTable)}
    tables = {
        node: first.table if isinstance(first, _OpenTable) else first
        for node, first in firsts.items()
    }
    if open_tables:
        _run_em(structure, coded, tables, open_tables, workers)
    return DiscreteFit(structure, codings, tables)


def _most_cells_of_a_table(cells: Sequence[int]) -> int:
    """The highest limit that, put on each of these tables, keeps them all within the total."""
    room = MAX_TABLE_CELLS
    for smaller_count, size in enumerate(sorted(cells)):
        even_share = room // (len(cells) - smaller_count)
        if size > even_share:
            return max(even_share, _SMALL_TABLE_CELLS)
        room -= size
    return max(cells)


def _within_size_limit(structure: Structure, coded: _CodedRows) -> Structure:
    """The structure with the rows' states, less the weakest parents of any table too large."""
    labels = structure.nodes
    whole = Structure(coded.states, structure.parents, labels)
    limit = _most_cells_of_a_table([whole.cells(whole.family(node)) for node in whole.order])
    kept_parents = []
    dropped = []
    for child, parents in enumerate(whole.parents):
        is_small = whole.cells(whole.family(child)) <= limit
        kept = parents if is_small else _strongest_parents(child, parents, coded, limit)
        kept_parents.append([parent for parent in parents if parent in kept])
        left_out = [parent for parent in parents if parent not in kept]
        dropped += [f"{labels[parent]!r} -> {labels[child]!r}" for parent in left_out]
    if dropped:
        warn(
            f"To keep the tables within {MAX_TABLE_CELLS:,} cells in all, the network leaves out "
            f"the weakest arrows of the largest: {abridged(dropped)}. Merge rare states to keep "
            "them, or use result.fit(data), which needs no such tables."
        )
    return Structure(coded.states, kept_parents, labels)


def _strongest_parents(
    child: int, parents: Sequence[int], coded: _CodedRows, limit: int
) -> list[int]:
    """Those that say most about the child first, each if the table still has room for it."""

    def strength(parent: int) -> float:
        return information(coded.count([parent, child], coded.mass))

    kept = []
    cells = coded.states[child]
    for parent in sorted(parents, key=strength, reverse=True):
        if cells * coded.states[parent] <= limit:
            kept.append(parent)
            cells *= coded.states[parent]
    return kept


class _OpenTable:
    """The table of a family with gaps, which EM improves from that of its complete rows."""

    def __init__(self, counts: np.ndarray, smoother: Smoother, smoothed: bool) -> None:
        self.table = smoother.table(counts)
        self.filled_cells = np.count_nonzero(counts)
        self.moved = math.inf
        """About the nats by which the last step changed the table."""
        self._counts = counts
        self._estimate = smoother.table if smoothed else conditional

    def refit(self, counts: np.ndarray, rate: float) -> None:
        """The M step. The new counts get the share `rate`, and the last ones the rest."""
        self._counts = counts if rate == 1 else (1 - rate) * self._counts + rate * counts
        previous = self.table
        self.table = self._estimate(self._counts)
        self.moved = _distance(self._counts, previous, self.table)


def _run_em(
    structure: Structure,
    coded: _CodedRows,
    tables: Tables,
    open_tables: dict[int, _OpenTable],
    workers: Workers,
) -> None:
    """Improve the open ones among the tables, in place."""
    has_gaps = (coded.codes < 0).any(axis=0) & (coded.mass > 0)
    complete_mass = np.where(has_gaps, 0, coded.mass)
    inference, mass = _distinct_rows(structure, coded, has_gaps)
    complete_counts = {
        node: coded.count(structure.family(node), complete_mass) for node in open_tables
    }
    without_bar = Workers(workers.n_jobs)
    step = 0

    def m_step(expected: Tables, sampled: bool) -> Tables:
        # Averaging over the steps lets the noise of the sampled rows die away.
        rate = 1 / max(step - _BURN_IN, 1) if sampled else 1

        def refit(node: int) -> None:
            open_tables[node].refit(complete_counts[node] + expected[node], rate)
            tables[node] = open_tables[node].table

        without_bar.map(refit, list(open_tables), "")
        return tables

    filled_cells = sum(table.filled_cells for table in open_tables.values())
    steps = itertools.islice(inference.em(tables, mass, m_step), MAX_EM_STEPS)
    for _ in progress(steps, label="Fitting rows with gaps", show=workers.show_progress):
        step += 1
        moved = sum(table.moved for table in open_tables.values())
        if moved < _TOLERANCE * (filled_cells + 1):
            return
    warn_of_slow_em()


def _distinct_rows(
    structure: Structure, coded: _CodedRows, chosen: np.ndarray
) -> tuple[Inference, np.ndarray]:
    """Inference on the distinct ones among the chosen rows, and the mass of each."""
    codes = coded.codes[:, chosen]
    is_set = coded.is_set[:, chosen]
    # A cell that was set differs from an equal one that was not.
    keys = 2 * (codes + 1)
    keys[is_set] += 1
    ranks, examples = number_rows(keys)
    inference = _inference(structure, codes[:, examples], is_set[:, examples], WORK_FOR_A_PASS)
    return inference, np.bincount(ranks, coded.mass[chosen])


def _inference(
    structure: Structure,
    codes: np.ndarray,
    is_set: np.ndarray,
    work: int,
    asked: Sequence[int] = (),
) -> Inference:
    """Inference in the whole network, on rows given as [node, row]."""
    evidence = dict(enumerate(codes))
    set_cells = dict(enumerate(is_set))
    return Inference(structure, structure.order, evidence, set_cells, asked=asked, work=work)


def _distance(counts: np.ndarray, old: np.ndarray, new: np.ndarray) -> float:
    """About the divergence between two tables, over all the rows; finite where cells are zero."""
    states = counts.shape[-1]
    stratum_mass = counts.reshape(-1, states) @ np.ones(states)
    filled = np.flatnonzero(stratum_mass > 0)
    old_lines = old.reshape(len(stratum_mass), -1).take(filled, axis=0)
    new_lines = new.reshape(len(stratum_mass), -1).take(filled, axis=0)
    return float(2 * (stratum_mass[filled] @ (np.sqrt(old_lines) - np.sqrt(new_lines)) ** 2).sum())
