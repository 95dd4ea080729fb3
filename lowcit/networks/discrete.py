"""The conditional tables of a discrete network, by counting or by EM."""

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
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
from lowcit.support.warnings import abridged, warn
from lowcit.support.workers import ONE_THREAD, Workers

MAX_TABLE_CELLS = 2**24
"""No table has more cells than this, which take 128 MB in each of the copies that fitting makes."""
_TOLERANCE = 1e-4
"""EM stops when a step moves the tables by fewer nats than this for each cell with rows. Chance in
the rows alone moves them by about half a nat for each."""
_BURN_IN = 10
"""Where rows are sampled, the counts are averaged from this EM step on, since the earlier steps
are still moving away from the start."""
_STEPS_WITH_REGRESSIONS = 4
"""A regression in every EM step would be slow, so the regressions join for so many last steps."""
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
        codes=codes,
        is_set=rows.mask(labels).T,
        mass=rows.mass,
    )
    structure = _within_size_limit(structure, coded)
    families = [structure.family(node) for node in range(len(labels))]
    counts = [coded.count(family, coded.mass) for family in families]
    has_gaps = (codes < 0).any(axis=0) & (coded.mass > 0)
    if not smoothed and not has_gaps.any():
        return DiscreteFit(structure, codings, dict(enumerate(map(conditional, counts))))

    # Expected counts echo the model, so the amount of smoothing is chosen on observed ones.
    def tune(node: int) -> Smoother:
        squares = coded.count(families[node], rows.squares)
        return Smoother(counts[node], squares, [kinds[member] for member in families[node]])

    smoothers = workers.map(tune, range(len(labels)), "Fitting tables")
    if has_gaps.any():
        tables = _fit_by_em(structure, coded, has_gaps, counts, smoothers, smoothed)
    else:
        tables = {node: smoother.table(counts[node]) for node, smoother in enumerate(smoothers)}
    return DiscreteFit(structure, codings, tables)


def _within_size_limit(structure: Structure, coded: _CodedRows) -> Structure:
    """The structure with the rows' states, less the weakest parents of any table too large."""
    labels = structure.nodes
    kept_parents = []
    dropped = []
    for child, parents in enumerate(structure.parents):
        weakest = _parents_to_drop(child, parents, coded)
        kept_parents.append([parent for parent in parents if parent not in weakest])
        dropped += [f"{labels[parent]!r} -> {labels[child]!r}" for parent in weakest]
    if dropped:
        warn(
            f"To keep each table within {MAX_TABLE_CELLS:,} cells, the network leaves out the "
            f"weakest arrows of the largest: {abridged(dropped)}. Merge rare states to keep them."
        )
    return Structure(coded.states, kept_parents, labels)


def _parents_to_drop(child: int, parents: Sequence[int], coded: _CodedRows) -> list[int]:
    """The parents that say least about the child, until its table is small enough without them."""
    cells = math.prod(coded.states[member] for member in (*parents, child))
    if cells <= MAX_TABLE_CELLS:
        return []

    def strength(parent: int) -> float:
        return information(coded.count([parent, child], coded.mass))

    dropped = []
    for parent in sorted(parents, key=strength):
        dropped.append(parent)
        cells //= coded.states[parent]
        if cells <= MAX_TABLE_CELLS:
            break
    return dropped


class _MStep:
    """The M step of EM: from the expected counts of the rows with gaps, to new tables."""

    def __init__(
        self,
        counts: list[np.ndarray],
        complete_counts: list[np.ndarray],
        estimators: Sequence[Callable[[np.ndarray], np.ndarray]],
    ) -> None:
        self.counts = list(counts)
        """For each node, the counts that its last table was made from."""
        self.estimators = estimators
        """For each node, what makes a table of its counts."""
        self._complete_counts = complete_counts
        self._steps_taken = 0

    def refit(self, expected: Tables, sampled: bool) -> Tables:
        rate = 1.0
        if sampled:
            # Averaging over the steps lets the noise of the sampled rows die away.
            rate = 1 / max(self._steps_taken - _BURN_IN, 1)
            self._steps_taken += 1
        tables = {}
        for node, complete in enumerate(self._complete_counts):
            self.counts[node] = (1 - rate) * self.counts[node] + rate * (complete + expected[node])
            tables[node] = self.estimators[node](self.counts[node])
        return tables


def _fit_by_em(
    structure: Structure,
    coded: _CodedRows,
    has_gaps: np.ndarray,
    counts: list[np.ndarray],
    smoothers: list[Smoother],
    smoothed: bool,
) -> Tables:
    """Run EM from the smoothed tables of `counts`, which are each family's complete rows."""
    tables = {node: smoother.chained(counts[node]) for node, smoother in enumerate(smoothers)}
    complete_mass = np.where(has_gaps, 0, coded.mass)
    complete_counts = [coded.count(structure.family(node), complete_mass) for node in tables]
    estimators = [smoother.chained if smoothed else conditional for smoother in smoothers]
    m_step = _MStep(counts, complete_counts, estimators)
    inference, mass = _distinct_rows(structure, coded, has_gaps)
    steps = inference.em(tables, mass, m_step.refit)

    filled_cells = sum(map(np.count_nonzero, counts))
    for refitted, _ in itertools.islice(steps, MAX_EM_STEPS):
        moved = sum(_distance(m_step.counts[node], tables[node], refitted[node]) for node in tables)
        tables = refitted
        if moved < _TOLERANCE * (filled_cells + 1):
            break
    else:
        warn_of_slow_em()

    if smoothed and any(smoother.regression_share for smoother in smoothers):
        m_step.estimators = [smoother.table for smoother in smoothers]
        for _ in range(_STEPS_WITH_REGRESSIONS):
            tables, _ = next(steps)
    return tables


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
    stratum_mass = counts.sum(axis=-1, keepdims=True)
    return float(2 * (stratum_mass * (np.sqrt(old) - np.sqrt(new)) ** 2).sum())
