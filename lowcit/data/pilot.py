"""What a sample of the rows shows of each column's associations with the others.

This *pilot* makes the choices that come before the search: whether numbers are codes, and whether
a column is modelled by a table of counts or by a sum of features.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from lowcit.data.measurements import Measurement, indicators, whitened
from lowcit.support.least_squares import solve_standardised

MAX_PILOT_ROWS = 5_000
"""The pilot takes at most so many rows, so that its cost does not grow with the table's length."""
_MIN_ROWS = 500
"""It takes at least so many rows, however wide the table is."""
_MAX_WORK = 5e10
"""Between those two, the products of all features may take so many multiplications."""
_CELLS_AT_ONCE = 2**15
"""A temporary array of so many cells stays in the processor's cache."""
_NEIGHBOURS = 6
"""So many of the most associated columns stand in for a column's unknown parents and children."""
_MAX_VOTERS = 200
"""At most so many columns vote, which bounds the work on a wide table."""
_LANDSLIDE = 9
"""Voting stops once the total's squared z-score passes this, or half of it if tables lead."""
_TABLE_ADVANTAGE = 3
"""Tables can only lose power, while a sum of features can be wrong on any number of rows."""


class Pilot:
    """The first rows, with each column's features made orthonormal, and all their products.

    `widths` is the number of each column's features, and 0 for one that takes no part.
    """

    def __init__(
        self,
        codes: np.ndarray,
        widths: np.ndarray,
        measurements: Mapping[int, Measurement],
        mass: np.ndarray,
        most_rows: int = MAX_PILOT_ROWS,
    ) -> None:
        affordable_rows = _MAX_WORK / (widths.sum() + len(widths)) ** 2
        self.rows = slice(int(np.clip(affordable_rows, _MIN_ROWS, most_rows)))
        self.codes = codes[:, self.rows]
        self.nodes = widths.nonzero()[0].tolist()
        """The columns that take part."""
        self.cases = float(mass[self.rows].sum())
        self.all_cases = float(mass.sum())
        """Those of the whole table."""
        self.shares = mass[self.rows] / self.cases
        """Each row's share of the pilot's cases."""
        self.measurements = {node: cells.on(self.rows) for node, cells in measurements.items()}
        starts = np.append(0, widths.cumsum())
        self.spans = {node: np.arange(starts[node], starts[node + 1]) for node in self.nodes}
        """The places of each column's features."""
        self.features = self._whitened_features(widths, starts)
        """[feature, row], scaled by the root of the row's share."""
        self.gram = self.features @ self.features.T
        """[feature, feature]: their correlations."""

    def _whitened_features(self, widths: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Columns of one width are whitened in batches, which is faster than one at a time."""
        features = np.empty((starts[-1], len(self.shares)), np.float32)
        for width in set(widths.tolist()) - {0}:
            nodes = np.flatnonzero(widths == width)
            batch_size = 1 + _CELLS_AT_ONCE // (width * self.rows.stop)
            for first in range(0, len(nodes), batch_size):
                batch = nodes[first : first + batch_size]
                blocks = np.array([self._basis(node, width) for node in batch.tolist()])
                features[starts[batch, None] + np.arange(width)] = whitened(blocks, self.shares)
        return features

    @cached_property
    def associations(self) -> np.ndarray:
        """[place in `nodes`, place]: about a z-score of each pair's dependence."""
        firsts = np.array([span[0] for span in self.spans.values()])
        widths = np.array([len(span) for span in self.spans.values()])
        squares = np.add.reduceat(np.add.reduceat(self.gram**2, firsts, axis=0), firsts, axis=1)
        degrees = np.outer(widths, widths)
        associations = (self.cases * squares - degrees) / np.sqrt(2 * degrees)
        np.fill_diagonal(associations, -np.inf)
        return associations

    @cached_property
    def neighbours(self) -> dict[int, list[int]]:
        """The few columns most associated with each, the strongest first."""
        count = min(_NEIGHBOURS, len(self.nodes) - 1)
        nearest = (-self.associations).argsort(axis=1, kind="stable")[:, :count]
        return dict(zip(self.nodes, np.array(self.nodes)[nearest].tolist(), strict=True))

    @cached_property
    def leads(self) -> tuple[np.ndarray, np.ndarray]:
        """All the columns' leading features: the column of each, and its place in `features`."""
        leads = [self.lead(node) for node in self.nodes]
        return np.repeat(self.nodes, list(map(len, leads))), np.concatenate(leads)

    def lead(self, node: int) -> np.ndarray:
        """A measurement's first feature, or all of a category's."""
        return self.spans[node][:1] if node in self.measurements else self.spans[node]

    def prefers_tables(self, nodes: Sequence[int] | np.ndarray) -> bool:
        """The sign of these columns' votes, which are taken only until it is clear."""
        total = 0.0
        squares = 0.0
        for node in np.random.default_rng(0).permutation(nodes)[:_MAX_VOTERS].tolist():
            vote = self._vote(node)
            if vote > 0:
                vote *= _TABLE_ADVANTAGE
            total += vote
            squares += vote**2
            landslide = _LANDSLIDE / 2 if total > 0 else _LANDSLIDE
            if total**2 > landslide * squares:
                break
        return total > 0

    def cells(self, nodes: Sequence[int]) -> tuple[np.ndarray, int]:
        """Each row's joint state of these columns, numbered from 0, and how many there are.

        A missing cell is a state too, but for a single column it is not counted.
        """
        joint = np.zeros(1, np.intp)
        possible = 1
        for node in nodes:
            codes = self.codes[node] + np.uint16(1)  # Adding 1 wraps a missing cell round to 0.
            states = int(codes.max()) + 1
            joint = joint * states + codes
            possible *= states
        if possible > _CELLS_AT_ONCE:
            _, joint = np.unique(joint, return_inverse=True)
        seen = np.bincount(joint) > 0
        counted = seen[1:] if len(nodes) == 1 else seen
        return (seen.cumsum() - 1).take(joint), int(counted.sum())

    def group_sums(self, groups: np.ndarray) -> np.ndarray:
        """[group, leading feature]: its mean in the group, times the group's share of the rows."""
        roots = np.sqrt(self.shares).astype(np.float32)
        membership = csc_array((roots, groups, np.arange(len(groups) + 1)))  # [group, row]
        return membership @ self._leads_by_row

    def between(self, groups: np.ndarray) -> np.ndarray:
        """The share of each leading feature that the means of the groups explain."""
        shares = np.maximum(np.bincount(groups, self.shares), 1e-300)
        return (1 / shares) @ self.group_sums(groups).astype(float) ** 2

    def _basis(self, node: int, width: int) -> np.ndarray:
        """[feature, row], before whitening. A measurement leads with its normal scores."""
        cells = self.measurements.get(node)
        if cells is None:
            return indicators(self.codes[node], width)
        block = cells.features(slice(None))
        block[0] = cells.normal_scores()
        return block

    def _vote(self, node: int) -> float:
        """How much better a table of its two nearest neighbours predicts a column than a sum does.

        It is the root of a gain in AIC, so that no one exact relation outvotes the table.
        """
        neighbours = self.neighbours[node][:2]
        if not neighbours:
            return 0.0
        targets = self.lead(node)
        by_sum = self._fit_of_sum(targets, [self.lead(other) for other in neighbours])
        measured_neighbour = any(other in self.measurements for other in neighbours)
        if measured_neighbour:
            by_curves = self._fit_of_sum(targets, [self.spans[other] for other in neighbours])
            by_sum = max(by_sum, by_curves)
        gain = self._fit_of_table(targets, neighbours) - by_sum
        return math.copysign(math.sqrt(abs(gain)), gain)

    def _fit_of_table(self, targets: np.ndarray, nodes: list[int]) -> float:
        """The fit of the features `targets` by their means in each joint state of the nodes."""
        cells, filled = self.cells(nodes)
        if 2 * filled >= self.cases:  # So sparse a table would explain anything.
            return self._fit(np.zeros(len(targets)), filled - 1)
        roots = np.sqrt(self.shares)
        sums = np.array([np.bincount(cells, roots * target) for target in self.features[targets]])
        return self._fit(sums**2 @ (1 / np.bincount(cells, self.shares)), filled - 1)

    def _fit_of_sum(self, targets: np.ndarray, spans: list[np.ndarray]) -> float:
        """The fit of the features `targets` by a regression on those in the spans."""
        terms = np.concatenate(spans)
        products = self.gram.take(terms, axis=0)
        explained = explained_shares(products.take(terms, axis=1), products.take(targets, axis=1))
        return self._fit(explained, len(terms))

    def _fit(self, explained: np.ndarray, degrees: int) -> float:
        """Minus the AIC on the whole table of a model that explains these shares of its targets."""
        targets = len(explained)
        # The pilot's own rows flatter a model by its degrees of freedom.
        flattery = max(1 - degrees / self.cases, 0.1)
        unexplained = (1 - float(explained.sum()) / targets) / flattery
        # The floor keeps the logarithm of an exact relation finite.
        return -targets * (self.all_cases * math.log(max(unexplained, 0.02)) + 2 * degrees)

    @cached_property
    def _leads_by_row(self) -> np.ndarray:
        _, places = self.leads
        return np.ascontiguousarray(self.features[places].T)


def explained_shares(among: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The share of each standardised target that some terms explain.

    `among` holds the terms' products with each other, and `across` those with the targets.
    """
    return (across * solve_standardised(among, across)).sum(axis=0)
