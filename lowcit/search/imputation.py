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
"""The tables and the missing cells are drawn in turn so many times for each graph."""
_PRIOR_ROWS = 0.5
"""Each stratum of a table starts with so many rows, so that an unseen state can be drawn."""
_WORK_FOR_A_CELL = 50
"""A row may take so many products for each column, before its cells are drawn a few at a time."""
_MAX_ROWS = 200_000
"""Beyond so many incomplete cases, several of one pattern are filled together."""


class Imputer:
    """Redraws counted columns' missing cells from a network that follows the completed rows."""

    def __init__(
        self,
        dataset: Dataset,
        counted: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.counts = dataset.counts
        self.rng = rng
        nodes = len(dataset.kinds)
        codes = dataset.codes
        incomplete = (self.counts.incomplete[:nodes] & counted).nonzero()[0]
        has_gap = (codes[incomplete] == MISSING).any(axis=0)
        cases = np.where(has_gap, dataset.design.counts, 1)
        rows, self.weights = _split_rows(cases, self.counts.weights)
        self.mass = self.weights * self.counts.unit
        self.codes = take_rows(codes, rows)
        """[column, row]: with the latest draws in the gaps."""
        self.missing = {node: self.codes[node] == MISSING for node in incomplete.tolist()}
        """For each column to fill, the rows in which it is missing."""
        self.is_set = {
            node: self.codes[row_filter] != 0
            for node, row_filter in enumerate(self.counts.filter_of[:nodes].tolist())
            if row_filter >= 0
        }
        """For each column that an experimenter set, the rows in which they did."""

    def redraw(self, parents: list[list[int]]) -> Counts:
        """Draw the tables and the missing cells in turn; returns the completed table.

        The very first tables are counted on the rows that are complete for each family.
        """
        states = self.counts.states[: len(parents)].tolist()
        rows = self.codes.shape[1]
        model = Structure(states, (_affordable(given, states, rows) for given in parents))
        nodes = [node for node in model.order if self.missing.keys() & model.family(node)]
        gapped = np.logical_or.reduce(list(self.missing.values())).nonzero()[0]
        codes = self.codes[: len(states)].astype(np.int16)  # MISSING becomes -1
        inference = self._inference(model, nodes, codes, gapped)
        for _ in range(_SWEEPS):
            tables = {node: self._draw_table(model, node, codes) for node in nodes}
            start = dict(enumerate(codes[:, gapped].clip(0)))
            drawn = inference.draw(tables, np.ones_like(gapped), self.rng, start)
            for node in self.missing:
                codes[node, gapped] = drawn[node]
                self.codes[node, gapped] = drawn[node]
        return prepare_counts(
            self.codes.copy(),
            self.counts.states,
            self.weights,
            self.counts.unit,
            filter_of=self.counts.filter_of,
        )

    def _inference(
        self, model: Structure, nodes: list[int], codes: np.ndarray, gapped: np.ndarray
    ) -> Inference:
        """Inference on the `gapped` rows, given the cells that were truly observed."""
        evidence = codes[:, gapped]
        for node, is_missing in self.missing.items():
            evidence[node, is_missing[gapped]] = -1
        is_set = {node: cells[gapped] for node, cells in self.is_set.items()}
        work = _WORK_FOR_A_CELL * evidence.size
        return Inference(model, nodes, dict(enumerate(evidence)), is_set, work=work)

    def _draw_table(self, model: Structure, node: int, codes: np.ndarray) -> np.ndarray:
        """A node's table from its posterior. A fitted one would hand each row its last draw."""
        family = model.family(node)
        mass = np.where(self.is_set[node], 0.0, self.mass) if node in self.is_set else self.mass
        counts = count(codes[list(family)], model.shape(family), mass)
        prior = _PRIOR_ROWS / int(self.counts.states[node])
        return conditional(self.rng.gamma(counts + prior), 1e-9)


def _split_rows(cases: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Repeat each row for its cases, so that each gets its own draws.

    Returns the row of each copy, and its whole share of that row's weight.
    """
    cases_per_copy = 1 + cases.sum() // max(_MAX_ROWS, 2 * len(cases))
    copies = (cases + cases_per_copy - 1) // cases_per_copy
    rows = np.arange(len(copies)).repeat(copies)
    first_copies = copies.cumsum() - copies
    ranks = np.arange(len(rows)) - first_copies[rows]
    shares, remainders = np.divmod(weights, copies)
    return rows, np.where(ranks < remainders[rows], shares[rows] + 1, shares[rows])


def _affordable(parents: list[int], states: list[int], rows: int) -> list[int]:
    """The parents of fewest states, as many as leave no more strata than rows."""
    ranked = np.array(sorted(parents, key=states.__getitem__), int)
    strata = np.cumprod(np.take(states, ranked), dtype=float)
    return ranked[strata <= rows].tolist()


def strongest_forest(associations: np.ndarray) -> list[list[int]]:
    """Chow and Liu's tree over the positive associations, as each node's parents."""
    forest = nx.from_scipy_sparse_array(csgraph.minimum_spanning_tree(-associations))
    parent_of = {child: parent for parent, child in nx.dfs_edges(forest)}
    return [[parent_of[node]] if node in parent_of else [] for node in forest]
