"""The likelihood of encoded rows, as circuits: one for each district that must be iterated."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import networkx as nx
import numpy as np

from lowcit.networks import _circuit_kernels
from lowcit.networks.circuit import CircuitBuilder, Factor
from lowcit.networks.patterns import number_keys, number_rows
from lowcit.networks.structure import Layout, Structure, strides_of


class DistrictLikelihood:
    """The part of the likelihood that depends on the tables of `nodes`.

    A missing cell is summed out like a hidden variable, unless its node is a leaf, whose table
    can simply be passed over. Each row then falls into blocks of unknown variables that share no
    table, and rows with a block in common share its steps.
    """

    def __init__(self, model: Structure, nodes: list[int], codes: dict[int, np.ndarray]) -> None:
        self.layout = Layout(model, nodes)
        self._model, self._codes = model, codes
        self.hidden = [node for node in nodes if node not in codes]
        builder = CircuitBuilder(model, self.layout.size, ones=self.layout.largest)
        self._roots = []
        for unknown, members, rows in self._blocks():
            factors = [self._factor(node, unknown, rows) for node in members]
            self._roots.append((rows, builder.eliminate(factors).astype(np.uint32)))
        self.products = builder.products
        self._circuit = builder.build()
        self._stored = builder.stored

    def problem(self, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """The kernels' view of these rows with these weights."""
        totals = np.zeros(len(self._circuit.starts))
        for rows, cases in self._roots:
            np.add.at(totals, cases, weights[rows])
        values, slopes = np.ones(self._stored), np.empty(self._stored)
        return *self._circuit, values, np.ones(len(totals)), totals, slopes, self.layout.bounds

    @staticmethod
    def expected_counts(problem: tuple[np.ndarray, ...], theta: np.ndarray) -> np.ndarray:
        """The E step: how many cases use each parameter. A missing leaf uses none."""
        _circuit_kernels.em_step(problem, theta, np.empty_like(theta), False)
        return theta * problem[6][: len(theta)]

    def _blocks(self) -> Iterator[tuple[Sequence[int], Sequence[int], np.ndarray | slice]]:
        """Each block's unknown variables, the nodes whose tables mention them, and its rows."""
        nodes = self.layout.nodes
        parents = {parent for node in nodes for parent in self._model.parents[node]}
        incomplete = [
            n for n in nodes if n in parents and (self._codes.get(n, np.zeros(1)) < 0).any()
        ]
        if not incomplete:
            yield self.hidden, nodes, slice(None)
            return
        missing = np.array([self._codes[node] < 0 for node in incomplete], np.int8)
        patterns, examples = number_rows(missing)
        sharing = defaultdict(list)
        for pattern, example in enumerate(examples):
            absent = [incomplete[at] for at in np.flatnonzero(missing[:, example])]
            for block in self._split({*self.hidden, *absent}):
                sharing[block].append(pattern)
        ordered = patterns.argsort(kind="stable")
        rows_of = np.split(ordered, np.bincount(patterns).cumsum()[:-1])
        for block in sorted(sharing):
            yield *block, np.concatenate([rows_of[pattern] for pattern in sharing[block]])

    def _split(self, unknown: set[int]) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        groups = nx.utils.UnionFind()
        for node in self.layout.nodes:
            if linked := unknown.intersection(self._model.parents[node]):
                groups.union(node, *linked)
            elif node not in unknown:
                yield (), (node,)
        for group in groups.to_sets():
            yield tuple(sorted(group & unknown)), tuple(sorted(group))

    def _factor(self, node: int, unknown: Sequence[int], rows: np.ndarray | slice) -> Factor:
        strides = strides_of(self._model, self._model.family(node))
        free = {axis: strides.pop(axis) for axis in list(strides) if axis in unknown}
        some_column = next(iter(self._codes.values()))[rows]
        offsets = np.zeros(len(some_column), np.int64)
        for axis, stride in strides.items():
            offsets += np.int64(stride) * self._codes[axis][rows]
        cells = self._model.cells(self._model.family(node))
        if node in strides:
            offsets[self._codes[node][rows] < 0] = cells
        cases, examples = number_keys(offsets, cells + 1)
        starts = offsets[examples]
        starts = np.where(starts == cells, self.layout.size, starts + self.layout.start[node])
        return Factor(free, starts, cases)
