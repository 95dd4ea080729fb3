"""Completed counts for a table with missing cells, for the score alone.

Likelihoods of families on different rows cannot be compared, so the search fills the missing
cells by stochastic EM, which is unbiased where they are missing at random.
"""

import numpy as np

from lowcit.data import Dataset
from lowcit.data._layout import MISSING, Counts
from lowcit.data.counts import prepare_counts
from lowcit.search._imputation_kernels import count_cells, redraw_column
from lowcit.support.jit import new_seed
from lowcit.support.workers import spans

_SWEEPS = 8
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
        self.counts, self.seed = dataset.counts, new_seed(rng)
        nodes, weights = len(dataset.kinds), self.counts.weights
        codes = _filled_from_copies(dataset, derived)
        lacking = (self.counts.incomplete[:nodes] & counted).nonzero()[0]
        cases = np.where((codes[lacking] == MISSING).any(axis=0), dataset.design.counts, 1)
        copies = -(-cases // (1 + cases.sum() // max(_MAX_ROWS, 2 * len(cases))))
        rows = np.arange(len(copies)).repeat(copies)
        rank = np.arange(len(rows)) - (copies.cumsum() - copies)[rows]
        self.weights = (weights // copies)[rows] + (rank < (weights % copies)[rows])
        self.codes = codes.take(rows, axis=1)
        self.missing = {
            node: (self.codes[node] == MISSING).nonzero()[0] for node in lacking.tolist()
        }
        for node, own in self.missing.items():
            seen = (
                np.bincount(codes[node], weights + 1e-9, MISSING + 1)[: self.counts.states[node]]
                + 1e-9
            )
            self.codes[node, own] = rng.choice(len(seen), len(own), p=seen / seen.sum())
        kept = np.vstack([np.ones(len(rows), bool), self.codes[nodes:] == 0])
        self.by_layer = kept * (self.weights * self.counts.unit)
        self.layers = np.maximum(self.counts.filter_of - nodes + 1, 0)

    def redraw(self, parents: list[list[int]]) -> Counts:
        """Gibbs sweeps with the tables integrated out; returns the completed table."""
        states, rows = self.counts.states[: len(parents)], self.codes.shape[1]
        # A table with far more cells than rows is hashed into a smaller one.
        sizes = np.ones(len(parents), np.int64)
        strata = np.zeros((len(parents), rows), np.int64)
        touched: dict[int, list[tuple[int, int]]] = {node: [(node, 0)] for node in self.missing}
        involved = [n for n, own in enumerate(parents) if not touched.keys().isdisjoint([n, *own])]
        for node in involved:
            sizes[node] = min(states[parents[node]].prod(dtype=float), 1 + 8 * rows // states[node])
            stride = 1
            for parent in parents[node]:
                touched.get(parent, []).append((node, stride))
                strata[node] += stride * self.codes[parent].astype(np.int64)
                stride = stride * int(states[parent]) % sizes[node]
        starts = np.append(0, np.cumsum(sizes * (states + 1)))
        tables = (
            self.codes,
            states,
            strata,
            sizes,
            starts,
            np.zeros(starts[-1]),
            self.by_layer,
            self.layers,
        )
        for node in involved:
            count_cells(*tables, node)
        chances = np.empty(states.max())
        for _ in range(_SWEEPS):
            for node, own in self.missing.items():
                families = np.array(touched[node])
                for start, stop in spans(len(own), 1e-8 * states[node] * len(families)):
                    redraw_column(*tables, families, own[start:stop], self.seed, chances)
        known = self.counts.states, self.weights, self.counts.unit
        return prepare_counts(self.codes.copy(), *known, filter_of=self.counts.filter_of)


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


def strongest_forest(ties: np.ndarray) -> list[list[int]]:
    """Chow and Liu's tree over the positive ties, by Prim's algorithm, as each node's parents."""
    parents: list[list[int]] = [[] for _ in ties]
    best, source = np.zeros(len(ties)), np.zeros(len(ties), int)
    for _ in ties:
        node = int(best.argmax())
        parents[node] = [int(source[node])] if best[node] > 0 else []
        best[node] = -1
        closer = (best >= 0) & (ties[node] > best)
        best[closer], source[closer] = ties[node, closer], node
    return parents
