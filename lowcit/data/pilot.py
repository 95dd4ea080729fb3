"""What a sample of the rows shows of each column's associations with the others."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from lowcit.data.measurements import Measurement, indicators, whitened

_MAX_ROWS, _MAX_WORK = 5_000, 5e10
_CELLS_AT_ONCE = 2**15
_NEIGHBOURS = 6
_MAX_VOTERS, _LANDSLIDE = 200, 9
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
        most_rows: int = _MAX_ROWS,
    ) -> None:
        affordable = _MAX_WORK / (widths.sum() + len(widths)) ** 2
        self.rows = rows = slice(int(np.clip(affordable, 500, most_rows)))
        self.codes, self.nodes = codes[:, rows], widths.nonzero()[0].tolist()
        self.cases, self.all_cases = float(mass[rows].sum()), float(mass.sum())
        self.shares = mass[rows] / self.cases
        self.measurements = {node: cells.on(rows) for node, cells in measurements.items()}
        starts = np.append(0, widths.cumsum())
        self.spans = {node: np.arange(starts[node], starts[node + 1]) for node in self.nodes}
        self.features = np.empty((starts[-1], len(self.shares)), np.float32)
        for width in set(widths.tolist()) - {0}:
            alike, step = np.flatnonzero(widths == width), 1 + _CELLS_AT_ONCE // (width * rows.stop)
            for nodes in (alike[at : at + step] for at in range(0, len(alike), step)):
                blocks = np.array([self._basis(node, width) for node in nodes.tolist()])
                self.features[starts[nodes, None] + np.arange(width)] = whitened(
                    blocks, self.shares
                )
        self.gram = self.features @ self.features.T

    @cached_property
    def associations(self) -> np.ndarray:
        """[place in `nodes`, place]: about a z-score of each pair's dependence."""
        firsts, widths = np.array([(span[0], len(span)) for span in self.spans.values()]).T
        squares = np.add.reduceat(np.add.reduceat(self.gram**2, firsts), firsts, 1)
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
        total = squares = 0.0
        for node in np.random.default_rng(0).permutation(nodes)[:_MAX_VOTERS].tolist():
            vote = self._vote(node)
            vote *= _TABLE_ADVANTAGE if vote > 0 else 1
            total, squares = total + vote, squares + vote**2
            if total**2 > _LANDSLIDE * squares / (1 + (total > 0)):
                break
        return total > 0

    def cells(self, nodes: Sequence[int]) -> tuple[np.ndarray, int]:
        """Each row's joint state of these columns, numbered from 0, and how many there are."""
        # Adding 1 wraps a missing cell round to 0.
        joint, size = np.zeros(1, np.intp), 1
        for node in nodes:
            states = int((codes := self.codes[node] + np.uint16(1)).max()) + 1
            joint, size = joint * states + codes, size * states
        if size > _CELLS_AT_ONCE:
            joint = np.unique(joint, return_inverse=True)[1]
        seen = np.bincount(joint) > 0
        return (seen.cumsum() - 1).take(joint), int(seen[len(nodes) == 1 :].sum())

    def group_sums(self, groups: np.ndarray) -> np.ndarray:
        """[group, leading feature]: its mean in the group, times the group's share of the rows."""
        roots = np.sqrt(self.shares).astype(np.float32)
        return csc_array((roots, groups, np.arange(len(groups) + 1))) @ self._leads_by_row

    def between(self, groups: np.ndarray) -> np.ndarray:
        """The share of each leading feature that the means of the groups explain."""
        shares = np.maximum(np.bincount(groups, self.shares), 1e-300)
        return (1 / shares) @ self.group_sums(groups).astype(float) ** 2

    def _basis(self, node: int, width: int) -> np.ndarray:
        if (cells := self.measurements.get(node)) is None:
            return indicators(self.codes[node], width)
        block = cells.features(slice(None))
        block[0] = cells.normal_scores()
        return block

    def _vote(self, node: int) -> float:
        """How much better a table of its two nearest neighbours predicts a column than a sum does.

        It is the root of a gain in AIC, so that no one exact relation outvotes the table.
        """
        near, lead = self.neighbours[node][:2], self.lead(node)
        if not near:
            return 0.0

        def fit(explained: np.ndarray, degrees: int) -> float:
            unexplained = (1 - float(explained.sum()) / len(lead)) / max(
                1 - degrees / self.cases, 0.1
            )
            return -len(lead) * (self.all_cases * math.log(max(unexplained, 0.02)) + 2 * degrees)

        def fit_sum(terms: np.ndarray) -> float:
            products = self.gram.take(terms, 0)
            among, across = products.take(terms, 1), products.take(lead, 1)
            return fit(explained_shares(among, across), len(terms))

        cells, filled = self.cells(near)
        roots = np.sqrt(self.shares)
        sums = np.array([np.bincount(cells, roots * feature) for feature in self.features[lead]])
        by_table = sums**2 @ (1 / np.bincount(cells, self.shares)) * (2 * filled < self.cases)
        sums_of = (self.lead, self.spans.get) if self.measurements.keys() & near else (self.lead,)
        gain = fit(by_table, filled - 1) - max(
            fit_sum(np.concatenate(list(map(terms, near)))) for terms in sums_of
        )
        if self.measurements.keys().isdisjoint([node, *near]):
            gain = max(gain, 0)  # categories alone lose little by being counted
        return math.copysign(math.sqrt(abs(gain)), gain)

    @cached_property
    def _leads_by_row(self) -> np.ndarray:
        return np.ascontiguousarray(self.features[self.leads[1]].T)


def explained_shares(among: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Of each standardised target, from its products with some terms and theirs with each other."""
    return (across * np.linalg.solve(among + 1e-6 * np.eye(len(among)), across)).sum(axis=0)
