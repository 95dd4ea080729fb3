"""The vanishing minors of a linear model, by trek separation.

A trek between two nodes climbs from the first to a common cause, or to a pair of correlated errors,
and descends to the second. The covariances between two sets of nodes have a rank equal to the
fewest nodes that block all their treks, where a node blocks either the climb or the descent
(Sullivant, Talaska and Draisma 2010). That is a minimum cut in a graph with two copies of the DAG.
"""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import networkx as nx
import numpy as np

from lowcit.graphs._cut_kernels import SINK, SOURCE
from lowcit.graphs.separators import cheapest_cut
from lowcit.latent.algebra import polynomials as algebra
from lowcit.latent.algebra.constraint import Labels, named
from lowcit.latent.linear.model import LinearModel

_MAX_ENUMERATED = 25_000
"""The most minors that are tried one by one, in about half a second. Nine columns have 24,565."""
_TRIES_PER_CONSTRAINT = 5
"""A wide model gets so many tries for each constraint wanted, since some repeat or fail."""

Minor = tuple[tuple[int, ...], tuple[int, ...]]
"""The sorted rows and columns of a square block of the covariance, the lesser tuple first."""


@dataclass(frozen=True, repr=False)
class VanishingMinor:
    """The covariances of `left` with `right` form a square matrix whose determinant is zero.

    Attributes
    ----------
    model : LinearModel
        The model that implies it.
    left, right : tuple of labels
        The columns on each side. Those on both are held fixed, as in a partial correlation.
    separator : tuple of labels
        The nodes through which the two sides are related; they are one fewer than a side.
    """

    model: LinearModel
    left: Labels
    right: Labels
    separator: Labels

    @property
    def given(self) -> Labels:
        """The columns that are on both sides."""
        return tuple(column for column in self.left if column in self.right)

    @property
    def kind(self) -> str:
        """One of "independence" (a partial correlation is zero), "tetrad" and "minor"."""
        if len(self.given) == len(self.left) - 1:
            return "independence"
        return "tetrad" if len(self.left) == 2 else "minor"

    @property
    def variables(self) -> Labels:
        """The columns that the constraint concerns."""
        return tuple(dict.fromkeys(self.left + self.right))

    def polynomials(self) -> list[Any]:
        """The determinant, written out.

        Returns
        -------
        list of one python-flint polynomial
            Its variable ``s_i_j`` is the covariance of the columns at the positions i and j of
            `model.observed`. It has only the variables that occur, sorted by i and then j.
        """
        cells = self.model.numbered(itertools.product(self.left, self.right))
        return [algebra.symmetric_minor(cells)]

    def __repr__(self) -> str:
        left = tuple(column for column in self.left if column not in self.given)
        right = tuple(column for column in self.right if column not in self.given)
        given = f" given {named(self.given)}" if self.given else ""
        if self.kind == "independence":
            return f"{named(left)} is uncorrelated with {named(right)}{given}"
        through = tuple(node for node in self.separator if node not in self.given)
        return f"{named(left)} and {named(right)} are related only through {named(through)}{given}"


class Treks:
    """Finds trek separators. Each node has one vertex for the climb, and one for the descent."""

    def __init__(self, model: LinearModel) -> None:
        self._nodes = nodes = len(model.nodes)
        self._source = 2 * nodes
        self._sink = 2 * nodes + 1
        graph = nx.DiGraph((node, nodes + node) for node in range(nodes))
        for tail, head in model.numbered(model.arrows):
            graph.add_edges_from([(head, tail), (nodes + tail, nodes + head)])
        for first, second in model.numbered(model.correlated):
            graph.add_edges_from([(first, nodes + second), (second, nodes + first)])
        in_order = nx.topological_sort(graph)
        self._arrows = np.array([arrow for head in in_order for arrow in graph.in_edges(head)])
        self._roles = np.zeros(2 * nodes + 2, np.int8)
        self._roles[[self._source, self._sink]] = SOURCE, SINK
        self._cost = np.ones(2 * nodes + 2)

    def separator(self, left: Sequence[int], right: Sequence[int]) -> list[int]:
        """The fewest nodes that block all treks. One that blocks both ways is named twice."""
        into_left = [(self._source, node) for node in left]
        out_of_right = [(self._nodes + node, self._sink) for node in right]
        arrows = np.concatenate([into_left, self._arrows, out_of_right]).astype(np.int64)
        cut = cheapest_cut(arrows, self._roles, self._cost, directed=True)
        assert cut is not None, "The nodes of `left` are a cut."
        return [vertex % self._nodes for vertex in cut]

    def vanishes(self, minor: Minor) -> bool:
        return len(self.separator(*minor)) < len(minor[0])

    def smallest_within(self, minor: Minor) -> Minor:
        """A vanishing minor inside this vanishing one, with no smaller one inside it."""
        smaller = next(filter(self.vanishes, _one_smaller(minor)), None)
        return minor if smaller is None else self.smallest_within(smaller)


@lru_cache(maxsize=32)
def derive_minors(model: LinearModel, limit: int) -> tuple[tuple[VanishingMinor, ...], bool]:
    """Up to `limit` vanishing minors that no smaller one implies, and whether they are all."""
    treks = Treks(model)
    columns = len(model.observed)
    largest = _largest_enumerated(columns)
    minors = _enumerate(treks, columns, largest)
    exhaustive = largest == columns and len(minors) <= limit
    if not exhaustive:
        # These come first, since they are spread over all parts of the model.
        proposals = itertools.islice(_proposals(model), _TRIES_PER_CONSTRAINT * limit)
        spread: dict[Minor, None] = {}
        for minor in filter(treks.vanishes, proposals):
            spread[treks.smallest_within(minor)] = None
            if len(spread) == limit:
                break
        minors = list(spread | dict.fromkeys(minors))[:limit]

    def labels(nodes: Sequence[int]) -> tuple[Hashable, ...]:
        return tuple(model.nodes[node] for node in nodes)

    constraints = [
        VanishingMinor(model, labels(left), labels(right), labels(treks.separator(left, right)))
        for left, right in sorted(minors, key=lambda minor: (len(minor[0]), minor))
    ]
    return tuple(constraints), exhaustive


def _largest_enumerated(columns: int) -> int:
    """The size up to which every minor can be tried."""
    by_size = (math.comb(math.comb(columns, size) + 1, 2) for size in range(1, columns + 1))
    return sum(total <= _MAX_ENUMERATED for total in itertools.accumulate(by_size))


def _enumerate(treks: Treks, columns: int, largest: int) -> list[Minor]:
    """Every vanishing minor up to a size in which no smaller one vanishes.

    If a smaller one vanishes too, a few of the rows or columns are dependent by themselves, and
    their minors imply the larger one.
    """
    found = []
    vanishing: set[Minor] = set()
    for size in range(1, largest + 1):
        sides = itertools.combinations(range(columns), size)
        for minor in itertools.combinations(sides, 2):
            if treks.vanishes(minor):
                vanishing.add(minor)
                if vanishing.isdisjoint(_one_smaller(minor)):
                    found.append(minor)
    return found


def _one_smaller(minor: Minor) -> Iterator[Minor]:
    size = len(minor[0]) - 1
    if size:
        sides = (itertools.combinations(side, size) for side in minor)
        yield from itertools.starmap(_minor_of, itertools.product(*sides))


def _minor_of(left: Sequence[int], right: Sequence[int]) -> Minor:
    first, second = sorted([tuple(sorted(left)), tuple(sorted(right))])
    return first, second


def _proposals(model: LinearModel) -> Iterator[Minor]:
    """Minors that say that a node is uncorrelated with another, given its own parents.

    A column below a hidden node stands in for it, as in Bollen's model-implied instruments.
    """
    rng = np.random.default_rng(0)
    graph = nx.relabel_nodes(model.graph, model.position)
    columns = len(model.observed)
    children = [list(graph.succ[node]) for node in graph]

    def stand_in(node: int, taken: list[int]) -> int:
        while node >= columns:
            # With no child left, any column that is related to the node will do.
            choices = [child for child in children[node] if child not in taken]
            node = choices[rng.integers(len(choices))] if choices else int(rng.integers(columns))
        return node

    pairs = list(itertools.permutations(graph, 2))
    for _ in range(_TRIES_PER_CONSTRAINT):
        for index in rng.permutation(len(pairs)):
            node, other = pairs[index]
            left = [stand_in(node, [])]
            right = [stand_in(other, left)]
            for parent in graph.pred[node]:
                left.append(stand_in(parent, left + right))
                right.append(stand_in(parent, left + right))
            if len(set(left)) == len(set(right)) == len(left):
                yield _minor_of(left, right)
