"""Completed counts for a table with missing cells, for the score alone.

Likelihoods of families on different rows cannot be compared, so the search fills the missing
cells by stochastic EM, which is unbiased where they are missing at random.
"""

import networkx as nx
import numpy as np
from scipy.sparse import csgraph

from lowcit.data import Dataset
from lowcit.data._layout import MISSING, Counts
from lowcit.data.counts import prepare_counts, take_rows
from lowcit.networks.inference import Inference
from lowcit.networks.structure import Structure, conditional, count

_SWEEPS = 2
_PRIOR_ROWS = 0.5
_WORK_FOR_A_CELL = 50
"""The products that a row may take for each column, before its cells are drawn a few at a time."""
_MAX_ROWS = 200_000
"""Beyond so many incomplete cases, several of one pattern are filled together."""


class Imputer:
    """Redraws counted columns' missing cells from a network that follows the completed rows."""

    def __init__(
        self,
        dataset: Dataset,
        counted: np.ndarray,
        derived: dict[int, list[int]],
        rng: np.random.Generator,
    ) -> None:
        self.counts, self.rng = dataset.counts, rng
        nodes, weights = len(dataset.kinds), self.counts.weights
        codes = _filled_from_copies(dataset, derived)
        lacking = (self.counts.incomplete[:nodes] & counted).nonzero()[0]
        cases = np.where((codes[lacking] == MISSING).any(axis=0), dataset.design.counts, 1)
        copies = -(-cases // (1 + cases.sum() // max(_MAX_ROWS, 2 * len(cases))))
        rows = np.arange(len(copies)).repeat(copies)
        rank = np.arange(len(rows)) - (copies.cumsum() - copies)[rows]
        self.weights = (weights // copies)[rows] + (rank < (weights % copies)[rows])
        self.codes = take_rows(codes, rows)
        self.missing = {node: self.codes[node] == MISSING for node in lacking.tolist()}
        self.mass = self.weights * self.counts.unit
        filters = enumerate(self.counts.filter_of[:nodes].tolist())
        self.is_set = {node: self.codes[at] != 0 for node, at in filters if at >= 0}

    def redraw(self, parents: list[list[int]]) -> Counts:
        """Draw the tables and the missing cells in turn; returns the completed table.

        The very first tables are counted on the rows that are complete for each family.
        """
        states, rows = self.counts.states[: len(parents)].tolist(), self.codes.shape[1]
        model = Structure(states, (_affordable(given, states, rows) for given in parents))
        nodes = [node for node in model.order if self.missing.keys() & model.family(node)]
        gapped = np.logical_or.reduce(list(self.missing.values())).nonzero()[0]
        codes = self.codes[: len(states)].astype(np.int16)  # MISSING becomes -1
        evidence = codes[:, gapped]
        for node, gaps in self.missing.items():
            evidence[node, gaps[gapped]] = -1
        is_set = {node: cells[gapped] for node, cells in self.is_set.items()}
        work = _WORK_FOR_A_CELL * evidence.size
        inference = Inference(model, nodes, dict(enumerate(evidence)), is_set, work=work)
        for _ in range(_SWEEPS):
            tables = {}
            for node in nodes:
                family, mass = model.family(node), self.mass * ~self.is_set.get(node, np.False_)
                counts = count(codes[list(family)], model.shape(family), mass)
                # Drawn, not fitted: a fitted table would hand each row its last draw back.
                tables[node] = conditional(
                    self.rng.gamma(counts + _PRIOR_ROWS / states[node]), 1e-9
                )
            start = dict(enumerate(codes[:, gapped].clip(0)))
            drawn = inference.draw(tables, np.ones_like(gapped), self.rng, start)
            for node in self.missing:
                self.codes[node, gapped] = codes[node, gapped] = drawn[node]
        return prepare_counts(
            self.codes.copy(),
            self.counts.states,
            self.weights,
            self.counts.unit,
            filter_of=self.counts.filter_of,
        )


def _affordable(parents: list[int], states: list[int], rows: int) -> list[int]:
    """The parents of fewest states, as many as leave no more strata than rows."""
    ranked = np.array(sorted(parents, key=states.__getitem__), int)
    return ranked[np.cumprod(np.take(states, ranked), dtype=float) <= rows].tolist()


def _filled_from_copies(dataset: Dataset, derived: dict[int, list[int]]) -> np.ndarray:
    """The codes, with what a derived column shows of its sources where they are missing."""
    codes = dataset.codes.copy()
    for node, sources in derived.items():
        for source in sources:
            shared = (codes[node] != MISSING) & (codes[source] != MISSING)
            meaning = np.full(MISSING + 1, MISSING, np.uint16)
            meaning[codes[node, shared]] = codes[source, shared]
            if (meaning[codes[node, shared]] == codes[source, shared]).all():
                codes[source] = np.where(
                    codes[source] == MISSING, meaning[codes[node]], codes[source]
                )
    return codes


def strongest_forest(associations: np.ndarray) -> list[list[int]]:
    """Chow and Liu's tree over the positive associations, as each node's parents."""
    forest = nx.from_scipy_sparse_array(csgraph.minimum_spanning_tree(-associations))
    above = {child: parent for parent, child in nx.dfs_edges(forest)}
    return [[above[node]] if node in above else [] for node in forest]
