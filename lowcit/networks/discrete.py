"""The conditional tables of a discrete network, by counting or by EM."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lowcit.data.design import Design
from lowcit.networks.inference import WORK_FOR_A_PASS, Inference
from lowcit.networks.particles import Particles
from lowcit.networks.patterns import number_rows
from lowcit.networks.schema import Coding, is_ordered
from lowcit.networks.smoothing import Smoother, information
from lowcit.networks.structure import Structure, Tables, conditional, count
from lowcit.support.warnings import abridged, warn

MAX_TABLE_CELLS = 2**24
MAX_ITERATIONS = 500
_TOLERANCE = 1e-4
"""EM stops when a step moves the tables by fewer nats than this for each cell with rows.

Sampling alone moves them by about half a nat for each.
"""
_BURN_IN = 10
_STEPS_WITH_REGRESSIONS = 4
_SCORING_PASSES = 32


@dataclass(frozen=True)
class DiscreteFit:
    """A table for each node, with an axis for each parent and the last for the node itself."""

    structure: Structure
    codings: Mapping[Hashable, Coding]
    tables: Tables

    def log_likelihoods(self, values: np.ndarray, is_set: np.ndarray | None = None) -> np.ndarray:
        """Of the cells observed and not set. Values are [node, row], NaN where missing."""
        inference = _inference(self.structure, as_codes(values), is_set, _SCORING_PASSES)
        scores = inference.log_likelihoods(self.tables)
        if (entangled := np.isnan(scores)).any():
            forced = None if is_set is None else is_set.T[entangled]
            scores[entangled] = self._particles.log_likelihoods(values.T[entangled], forced)
        return scores

    def expect(self, values: np.ndarray, target: int) -> np.ndarray:
        """[row, state] of the target's probabilities."""
        inference = _inference(self.structure, as_codes(values), None, _SCORING_PASSES, [target])
        chances = inference.marginals(self.tables, strict=False)
        if (entangled := np.isnan(chances[:, 0])).any():
            chances[entangled] = self._particles.expect(values.T[entangled], target)
        return chances

    @property
    def _particles(self) -> Particles:
        return Particles(self.structure, list(self.tables.values()))


def as_codes(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, nan=-1).astype(np.int32)


def fit_tables(
    structure: Structure,
    codings: Mapping[Hashable, Coding],
    codes: np.ndarray,
    rows: Design,
    smoothed: bool = True,
) -> DiscreteFit:
    """Fit a table to each node. The sizes in `structure` give way to those of the codings."""
    labels, mass = structure.nodes, rows.mass
    families = [list(structure.family(node)) for node in range(len(labels))]
    states, is_set = [len(codings[label].names) for label in labels], rows.mask(labels).T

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
    kinds = [(size, is_ordered(codings[label])) for size, label in zip(states, labels, strict=True)]
    smoothers = [
        Smoother(observed, tally(family, rows.squares), [kinds[member] for member in family])
        for observed, family in zip(counts, families, strict=True)
    ]
    if not incomplete.any():
        return DiscreteFit(
            structure, codings, dict(enumerate(map(Smoother.table, smoothers, counts)))
        )

    smooth = Smoother.chained
    tables = dict(enumerate(map(smooth, smoothers, counts)))
    fixed, steps = [tally(family, mass * whole) for family in families], itertools.count()
    cells = sum(map(np.count_nonzero, counts)) + 1

    def refit(expected: Tables, sampled: bool) -> Tables:
        # Where some rows were sampled, averaging over the steps lets their noise die away.
        rate = 1 / max(next(steps) - _BURN_IN, 1) if sampled else 1
        for node, known in enumerate(fixed):
            counts[node] = (1 - rate) * counts[node] + rate * (known + expected[node])
        return dict(
            enumerate(map(smooth, smoothers, counts) if smoothed else map(conditional, counts))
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
    # A regression in every step would be slow, so it joins for the last few.
    if smoothed and any(smoother.logistic for smoother in smoothers):
        smooth = Smoother.table
        *_, (tables, _) = itertools.islice(em, _STEPS_WITH_REGRESSIONS)
    return DiscreteFit(structure, codings, tables)


def _inference(
    structure: Structure,
    codes: np.ndarray,
    is_set: np.ndarray | None,
    passes: int = 1,
    asked: Sequence[int] = (),
) -> Inference:
    evidence, forced = dict(enumerate(codes)), dict(enumerate(() if is_set is None else is_set))
    work = passes * WORK_FOR_A_PASS
    return Inference(structure, structure.order, evidence, forced, asked=asked, work=work)


def warn_of_slow_em() -> None:
    warn(
        f"EM had not settled after {MAX_ITERATIONS} steps: some columns are so rarely observed "
        "together that the rows say little about them."
    )


def _distance(counts: np.ndarray, old: np.ndarray, new: np.ndarray) -> float:
    """About the divergence between two tables, over all the rows; finite where cells are zero."""
    return float(
        2 * (counts.sum(axis=-1, keepdims=True) * (np.sqrt(old) - np.sqrt(new)) ** 2).sum()
    )
