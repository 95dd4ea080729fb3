"""A discrete DAG on numbered nodes, and where its conditional tables lie in one vector."""

import math
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np

from lowcit.graphs.dags import arrows_of, nearest_order

Tables = dict[int, np.ndarray]
"""By node, with an axis for each parent and the last for the node itself."""

MAX_EM_CELLS = 2**23
"""A circuit's parameters, and any one of its steps, have at most so many cells. EM from many starts
keeps several vectors of that size."""


class TooLargeError(ValueError):
    """The work asked for is past a limit, so a caller that can do without it may go on."""


class Structure:
    """Each node's number of states, its parents in the order of its table's axes, and its label."""

    def __init__(
        self, sizes: Iterable[int], parents: Iterable[Iterable[int]], nodes: Iterable[Hashable] = ()
    ) -> None:
        self.sizes = tuple(sizes)
        self.parents = tuple(map(tuple, parents))
        self.nodes = tuple(nodes) or tuple(range(len(self.sizes)))

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The nodes' positions, parents first."""
        return tuple(nearest_order(range(len(self.sizes)), arrows_of(self.parents)) or ())

    def labels(self, nodes: Iterable[int]) -> tuple[Hashable, ...]:
        """Name some nodes.

        Parameters
        ----------
        nodes : iterable of int
            Positions in `nodes`.

        Returns
        -------
        tuple
            Their labels.
        """
        return tuple(self.nodes[node] for node in nodes)

    def family(self, node: int) -> tuple[int, ...]:
        """List the axes of a node's conditional table.

        Parameters
        ----------
        node : int
            A position in `nodes`.

        Returns
        -------
        tuple of int
            Its parents, then the node.
        """
        return (*self.parents[node], node)

    def shape(self, nodes: Iterable[int]) -> tuple[int, ...]:
        """Give the shape of the joint table of some nodes.

        Parameters
        ----------
        nodes : iterable of int
            Positions in `nodes`.

        Returns
        -------
        tuple of int
            Their cardinalities.
        """
        return tuple(self.sizes[node] for node in nodes)

    def cells(self, nodes: Iterable[int]) -> int:
        """Count the joint states of some nodes.

        Parameters
        ----------
        nodes : iterable of int
            Positions in `nodes`.

        Returns
        -------
        int
            The product of their cardinalities.
        """
        return math.prod(self.shape(nodes))

    def free_parameters(self, nodes: Iterable[int]) -> int:
        """Count the free parameters of some nodes.

        Parameters
        ----------
        nodes : iterable of int
            Positions in `nodes`.

        Returns
        -------
        int
            The sum over their conditional tables.
        """
        return sum((self.sizes[node] - 1) * self.cells(self.parents[node]) for node in nodes)

    def ancestors(self, nodes: Iterable[int]) -> list[int]:
        """Find the ancestors of some nodes.

        Parameters
        ----------
        nodes : iterable of int
            Positions in `nodes`.

        Returns
        -------
        list of int
            The nodes and all their ancestors, in topological order.
        """
        ancestors = set(nodes)
        for node in reversed(self.order):
            if node in ancestors:
                ancestors.update(self.parents[node])
        return [node for node in self.order if node in ancestors]


class Layout:
    """Where the conditional tables of some nodes lie in a vector of parameters."""

    def __init__(self, model: Structure, nodes: Sequence[int], limit: float = MAX_EM_CELLS) -> None:
        self.model = model
        self.nodes = nodes
        cells = [model.cells(model.family(node)) for node in nodes]
        self.size = sum(cells)
        self.largest = max(cells)
        """The cells of the largest table."""
        if self.size > limit:
            largest_node = nodes[cells.index(self.largest)]
            raise TooLargeError(
                f"The model is too large: the conditional tables around "
                f"{model.nodes[largest_node]!r} have more than "
                f"{limit:,} cells. Give it fewer parents or fewer states."
            )
        self.start = dict(zip(nodes, np.cumsum([0, *cells[:-1]]).tolist(), strict=True))
        """Where each node's table starts."""

    @cached_property
    def widths(self) -> np.ndarray:
        """The number of states in each conditional distribution."""
        strata = [self.model.cells(self.model.parents[node]) for node in self.nodes]
        return np.array(self.model.shape(self.nodes)).repeat(strata)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Each conditional distribution lies between two neighbouring bounds."""
        return np.concatenate([[0], self.widths.cumsum()])

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum of each conditional distribution, along the last axis."""
        return np.add.reduceat(values, self.bounds[:-1], axis=-1)

    def flatten(self, tables: Tables, out: np.ndarray | None = None) -> np.ndarray:
        """The tables as one vector."""
        return np.concatenate([tables[node].ravel() for node in self.nodes], out=out)

    def spread_totals(self, values: np.ndarray) -> np.ndarray:
        """For each value, the sum of its conditional distribution."""
        return self.totals(values).repeat(self.widths, axis=-1)

    def tables(self, values: np.ndarray) -> Tables:
        """Each node's table, as a view of the vector."""
        tables = {}
        for node, start in self.start.items():
            shape = self.model.shape(self.model.family(node))
            tables[node] = values[start : start + math.prod(shape)].reshape(shape)
        return tables


def strides_of(model: Structure, axes: Sequence[int]) -> dict[int, int]:
    """How far one state of each of these nodes moves in their flattened table."""
    strides = {}
    stride = 1
    for axis in reversed(axes):
        strides[axis] = stride
        stride *= model.sizes[axis]
    return strides


def count(codes: np.ndarray, shape: Sequence[int], mass: np.ndarray) -> np.ndarray:
    """The mass in each cell of a table. `codes` is [axis, row]; a row with a -1 is left out."""
    if codes.min(initial=0) < 0:
        complete = (codes >= 0).all(axis=0)
        codes = codes.compress(complete, axis=1)
        mass = mass[complete]
    cells = np.ravel_multi_index(tuple(codes), shape)
    return np.bincount(cells, mass, math.prod(shape)).reshape(shape).astype(float, copy=False)


def conditional(counts: np.ndarray, pseudo_cases: float = 0) -> np.ndarray:
    """The distribution of the last axis given the others; uniform in a stratum without rows."""
    if pseudo_cases:
        counts = counts + pseudo_cases
    else:
        is_empty = counts.sum(axis=-1, keepdims=True) == 0
        counts = np.where(is_empty, 1, counts)
    return counts / counts.sum(axis=-1, keepdims=True)
