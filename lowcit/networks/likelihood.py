"""The likelihood of encoded rows, as circuits: one for each district that must be iterated."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from lowcit.networks._circuit_kernels import WeightedCircuit, count_expected
from lowcit.networks.circuit import CircuitBuilder, Factor
from lowcit.networks.patterns import number_keys, number_rows
from lowcit.networks.structure import Layout, Structure, strides_of


class _UnknownBlock(NamedTuple):
    """Unknown variables that must be summed out together."""

    unknown: tuple[int, ...]
    nodes: tuple[int, ...]
    """The nodes whose tables mention them."""


class DistrictLikelihood:
    """The part of the likelihood that depends on the tables of `nodes`.

    A missing cell is summed out like a hidden variable, unless its node is a leaf, whose table
    can simply be passed over. Each row then falls into blocks of unknown variables that share no
    table, and rows with a block in common share its steps.
    """

    def __init__(self, model: Structure, nodes: list[int], codes: dict[int, np.ndarray]) -> None:
        self.layout = Layout(model, nodes)
        self.hidden = [node for node in nodes if node not in codes]
        self._model = model
        self._codes = codes
        builder = CircuitBuilder(model, self.layout.size, ones=self.layout.largest)
        self._roots = []
        """For each block: its rows, and the case of its last step in which each of them ends."""
        for block, rows in self._blocks():
            factors = [self._factor(node, block.unknown, rows) for node in block.nodes]
            root_cases = builder.eliminate(factors).astype(np.uint32)
            self._roots.append((rows, root_cases))
        self.products = builder.products
        self._circuit = builder.build()
        self._stored = builder.stored

    def problem(self, weights: np.ndarray) -> WeightedCircuit:
        """The kernels' view of these rows with these weights."""
        case_weights = np.zeros(len(self._circuit.starts))
        for rows, root_cases in self._roots:
            np.add.at(case_weights, root_cases, weights[rows])
        return WeightedCircuit(
            steps=self._circuit.steps,
            starts=self._circuit.starts,
            entries=self._circuit.entries,
            values=np.ones(self._stored),
            slopes=np.empty(self._stored),
            scales=np.ones(len(case_weights)),
            weights=case_weights,
            bounds=self.layout.bounds,
        )

    @staticmethod
    def expected_counts(problem: tuple[np.ndarray, ...], theta: np.ndarray) -> np.ndarray:
        """The E step: how many cases use each parameter. A missing leaf uses none."""
        counts = np.empty_like(theta)
        count_expected(problem, theta, counts)
        return counts

    def _blocks(self) -> Iterator[tuple[_UnknownBlock, np.ndarray | slice]]:
        """Each block that occurs, and the rows that have it."""
        incomplete = self._incomplete_parents()
        if not incomplete:
            yield _UnknownBlock(tuple(self.hidden), tuple(self.layout.nodes)), slice(None)
            return
        missing = np.array([self._codes[node] < 0 for node in incomplete], np.int8)
        patterns, example_rows = number_rows(missing)
        patterns_with = defaultdict(list)
        for pattern, row in enumerate(example_rows):
            absent = [incomplete[place] for place in np.flatnonzero(missing[:, row])]
            for block in self._split({*self.hidden, *absent}):
                patterns_with[block].append(pattern)
        rows_by_pattern = patterns.argsort(kind="stable")
        rows_of = np.split(rows_by_pattern, np.bincount(patterns).cumsum()[:-1])
        for block in sorted(patterns_with):
            yield block, np.concatenate([rows_of[pattern] for pattern in patterns_with[block]])

    def _incomplete_parents(self) -> list[int]:
        """The district's observed nodes that have a child in it, and some missing cell."""
        nodes = self.layout.nodes
        parents = {parent for node in nodes for parent in self._model.parents[node]}
        observed = [node for node in nodes if node in parents and node in self._codes]
        return [node for node in observed if (self._codes[node] < 0).any()]

    def _split(self, unknown: set[int]) -> Iterator[_UnknownBlock]:
        """The blocks of a row with these unknowns. A table that mentions none is a block alone."""
        groups = nx.utils.UnionFind()
        for node in self.layout.nodes:
            unknown_parents = unknown.intersection(self._model.parents[node])
            if unknown_parents:
                groups.union(node, *unknown_parents)
            elif node not in unknown:
                yield _UnknownBlock((), (node,))
        for group in groups.to_sets():
            yield _UnknownBlock(tuple(sorted(group & unknown)), tuple(sorted(group)))

    def _factor(self, node: int, unknown: Sequence[int], rows: np.ndarray | slice) -> Factor:
        """A node's table in these rows: the known cells select where it starts."""
        family = self._model.family(node)
        any_column = next(iter(self._codes.values()))
        offsets = np.zeros(len(any_column[rows]), np.int64)
        unknown_strides = {}
        for member, stride in strides_of(self._model, family).items():
            if member in unknown:
                unknown_strides[member] = stride
            else:
                offsets += np.int64(stride) * self._codes[member][rows]
        # A missing leaf reads the run of ones instead. An offset just past its table marks that.
        past_table = self._model.cells(family)
        if node not in unknown:
            offsets[self._codes[node][rows] < 0] = past_table
        cases, example_rows = number_keys(offsets, past_table + 1)
        distinct = offsets[example_rows]
        ones_start = self.layout.size
        starts = np.where(distinct == past_table, ones_start, distinct + self.layout.start[node])
        return Factor(unknown_strides, starts, cases)
