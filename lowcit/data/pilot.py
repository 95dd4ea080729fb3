"""What a sample of the rows shows of each column's ties to the others."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array
from scipy.sparse.csgraph import connected_components

from lowcit.data._layout import MISSING
from lowcit.data.columns import FEW_VALUES
from lowcit.data.measurements import Measurement, indicators, whitened

_MAX_ROWS, _MAX_WORK = 5_000, 5e10
_MAX_VOTERS, _LANDSLIDE = 200, 9
_NEIGHBOURS = 6
_CLEAR_Z = 4.0
_QUANTILE_STEPS = 20
_TABLE_ADVANTAGE = 3
"""With nothing to bin, tables can only lose power, while features can be wrong on any rows."""
_MAX_BINNED_SHARE = 0.75
_MIN_GROUP = 5
"""Fewer columns than this, cut off from the rest, may only seem so, and are treated like them."""


class Pilot:
    """The first rows, with each column's features made orthonormal, and all their products."""

    def __init__(
        self,
        codes: np.ndarray,
        widths: np.ndarray,
        measurements: Mapping[int, Measurement],
        mass: np.ndarray,
        brief: int | None = None,
    ) -> None:
        """`widths` is 0 for a column that takes no part. A pilot of `brief` rows only votes."""
        most = brief or _MAX_ROWS
        rows = slice(int(np.clip(_MAX_WORK / (widths.sum() + len(widths)) ** 2, 500, most)))
        self.codes, self.nodes = codes[:, rows], widths.nonzero()[0].tolist()
        self.cases, self.all_cases = float(mass[rows].sum()), float(mass.sum())
        self.shares = mass[rows] / self.cases
        self.measurements = {node: own.on(rows) for node, own in measurements.items()}
        blocks, self.spans, self.raw, start = [], {}, {}, 0
        for node in self.nodes:
            if own := self.measurements.get(node):
                block = own.features(slice(None))
                block[0] = own.normal_scores()
            else:
                block = indicators(self.codes[node], int(widths[node]))
            blocks.append(whitened(block, self.shares).astype(np.float32))
            self.spans[node], start = np.arange(start, start + len(block)), start + len(block)
        for node, own in () if brief else self.measurements.items():
            blocks.append(whitened(own.tamed()[None].astype(float), self.shares).astype(np.float32))
            self.raw[node], start = start, start + 1
        self.features = np.vstack(blocks)
        self.gram = self.features @ self.features.T
        firsts, size = [self.spans[node][0] for node in self.nodes], start - len(self.raw)
        squares = np.add.reduceat(np.add.reduceat(self.gram[:size, :size] ** 2, firsts), firsts, 1)
        freedom = np.outer(widths[self.nodes], widths[self.nodes])
        self.ties = (self.cases * squares - freedom) / np.sqrt(2 * freedom)
        """[place in `nodes`, place]: about a z-score of each pair's dependence."""
        np.fill_diagonal(self.ties, -np.inf)
        nearest = (-self.ties).argsort(axis=1, kind="stable")[
            :, : min(_NEIGHBOURS, len(firsts) - 1)
        ]
        self.neighbours = dict(zip(self.nodes, np.array(self.nodes)[nearest].tolist(), strict=True))

    def are_codes(self, node: int) -> bool:
        """Whether much of what these numbers say of other columns is lost on a smooth curve."""
        cells, filled = self._cells([node])
        degree = 1 if filled <= 4 else 2 if filled <= 7 else 3
        others = [other for other in self.nodes if other != node]
        if not degree < filled - 1 < self.cases / 5 or not others:
            return False
        leads = [self._lead(other) for other in others]
        sizes, columns = np.array(list(map(len, leads))), np.concatenate(leads)
        between = self._between(cells, columns)
        if (missing := self.codes[node] == MISSING).any() and not missing.all():
            between -= self._between(missing.astype(np.int64), columns)
        smooth = (self.gram[np.ix_(self.spans[node][:degree], columns)] ** 2).sum(axis=0)
        between, smooth = (np.add.reduceat(x, sizes.cumsum() - sizes) for x in (between, smooth))
        excess = self.cases * between - sizes * (filled - 1)
        top = (-excess / np.sqrt(sizes)).argsort(kind="stable")[:3]
        freedom = sizes[top].sum() * (filled - 1 - degree)
        rough = self.cases * (between - smooth)[top].sum() - freedom
        share = 0.25 if self.measurements[node].distinct <= FEW_VALUES else 0.5
        # Rows that come in clusters make any measurement rough, but codes favour no curve.
        each_smooth = self.cases * smooth[top].sum() / (sizes[top].sum() * degree)
        if filled > FEW_VALUES and each_smooth > _CLEAR_Z * (rough / freedom + 1):
            return False
        return bool(rough > max(_CLEAR_Z * math.sqrt(2 * freedom) + 8, share * excess[top].sum()))

    def is_linear_as_it_is(self, node: int) -> bool:
        """Whether the neighbours explain the column's values at least as well as its scores.

        The two likelihoods are on one scale once the scores' has the Jacobian, as in Box and Cox.
        """
        near = self.neighbours[node]
        given: list[Any] = [
            *(f for n in near for f in self.spans[n]),
            *(self.raw[n] for n in near if n in self.raw),
        ]
        present = np.isfinite(self.measurements[node].ranks)
        cases, both = self.cases * (self.shares @ present), [self.raw[node], self.spans[node][0]]
        if not given or 2 * len(given) > cases:
            return False
        if present.all():
            explained = self._explained(both, given)
        else:  # its own rows, which may be a selection
            design = np.vstack([self.features[given], np.sqrt(self.shares)])[:, present].T
            targets = self.features[both][:, present].T
            explained = ((design @ np.linalg.lstsq(design, targets, 1e-4)[0]) ** 2).sum(axis=0)
        raw, scores = np.maximum(1 - explained, 1e-6)
        # Noise alone adds half a nat to the Jacobian for each step between quantiles.
        return (
            cases * (math.log(scores / raw) / 2 - self._log_jacobian(node)) > -_QUANTILE_STEPS / 2
        )

    def choose_counted(self, binned: np.ndarray, states: np.ndarray) -> list[int]:
        """The columns to count. Those that depend on each other must all be treated alike."""
        nodes, ordered = np.array(self.nodes), np.isin(self.nodes, list(self.measurements))
        binned, categories = binned[nodes], ~ordered & (states[nodes] > 2)

        def plain_case(part: np.ndarray) -> bool | None:
            if binned[part].mean() > _MAX_BINNED_SHARE:
                return False
            return (
                True
                if not binned[part].any() and categories[part].sum() >= ordered[part].sum()
                else None
            )

        # The largest z among so many independent pairs of one degree of freedom, and some more.
        chance = 2 * math.sqrt(2) * math.log(len(nodes) + 1) + 2 * _CLEAR_Z
        _, group = connected_components(self.ties > chance, directed=False)
        sizes, counted, rest = (
            np.bincount(group),
            np.zeros(len(nodes), bool),
            np.ones(len(nodes), bool),
        )
        for large in (sizes >= max(_MIN_GROUP, len(nodes) / 5)).nonzero()[0]:
            if large != sizes.argmax() and (own := plain_case(part := group == large)) is not None:
                counted[part], rest[part] = own, False
        main = group == sizes.argmax() if 2 * sizes.max() > rest.sum() else rest
        if (own := plain_case(main)) is None:
            own = self.prefers_tables(nodes[rest].tolist(), binned[main].mean())
        counted[rest] = own
        return nodes[counted].tolist()

    def prefers_tables(self, nodes: list[int], binned_share: float = 0.0) -> bool:
        """The sign of these columns' votes, which are taken only until it is clear."""
        advantage = max(_TABLE_ADVANTAGE * (1 - 3 * binned_share), 1)
        total = squares = 0.0
        for node in np.random.default_rng(0).permutation(nodes)[:_MAX_VOTERS].tolist():
            vote = self._vote(node)
            vote *= advantage if vote > 0 else 1
            total, squares = total + vote, squares + vote**2
            if total**2 > _LANDSLIDE * squares / (1 + (total > 0 and not binned_share)):
                break
        return total > 0

    def _vote(self, node: int) -> float:
        """How much better a table of its two nearest neighbours predicts a column than a sum does.

        It is the root of a gain in AIC, so that no one exact relation outvotes the table.
        """
        near, lead = self.neighbours[node][:2], self._lead(node)
        if not near:
            return 0.0

        def fit(explained: np.ndarray, freedom: int) -> float:
            unexplained = (1 - explained.mean()) / max(1 - freedom / self.cases, 0.1)
            return -len(lead) * (self.all_cases * math.log(max(unexplained, 0.02)) + 2 * freedom)

        cells, filled = self._cells(near)
        sums = (
            [f for other in near for f in part(other)]
            for part in (self._lead, self.spans.__getitem__)
        )
        explained = self._between(cells, lead) * (2 * filled < self.cases)
        gain = fit(explained, filled - 1) - max(
            fit(self._explained(lead, given), len(given)) for given in sums
        )
        if self.measurements.keys().isdisjoint([node, *near]):
            gain = max(gain, 0)  # categories alone lose little by being counted
        return math.copysign(math.sqrt(abs(gain)), gain)

    def _log_jacobian(self, node: int) -> float:
        """The mean log-slope of the normal scores against the values, between some quantiles."""
        present = np.isfinite(self.measurements[node].ranks)
        order = self.measurements[node].ranks[present].argsort()
        knots = present.nonzero()[0][
            order[np.linspace(0, len(order) - 1, _QUANTILE_STEPS + 1).astype(int)]
        ]
        steps = np.diff(
            self.features[[self.spans[node][0], self.raw[node]]][:, knots]
            / np.sqrt(self.shares[knots])
        )
        apart = (steps > 0).all(axis=0)
        return (
            max(float(np.log(steps[0, apart] / steps[1, apart]).mean()), 0.0)
            if apart.any()
            else 0.0
        )

    @cached_property
    def _by_row(self) -> np.ndarray:
        return np.ascontiguousarray(self.features.T)

    def _lead(self, node: int) -> np.ndarray:
        return self.spans[node][:1] if node in self.measurements else self.spans[node]

    def _explained(self, targets: list[int] | np.ndarray, given: list[Any]) -> np.ndarray:
        """The share of each target feature that a regression on the given ones explains."""
        rows = self.gram[given].astype(float)
        across = rows[:, targets]
        return (across * np.linalg.solve(rows[:, given] + 1e-6 * np.eye(len(given)), across)).sum(0)

    def _cells(self, nodes: list[int]) -> tuple[np.ndarray, int]:
        """Each row's joint state of these columns, numbered from 0, and how many there are."""
        joint = self.codes[nodes[0]].astype(np.int64)
        for node in nodes[1:]:
            joint = joint * (MISSING + 1) + self.codes[node]
        cells, seen = pd.factorize(joint)
        return cells, len(seen) - int((seen == MISSING).any() and len(nodes) == 1)

    def _between(self, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The share of each target feature that the means of the cells explain."""
        roots = np.sqrt(self.shares)
        if len(targets) < 10:
            sums = np.array([np.bincount(cells, roots * own) for own in self.features[targets]]).T
        else:
            members = csc_array((roots.astype(np.float32), cells, np.arange(len(cells) + 1)))
            sums = (members @ self._by_row)[:, targets].astype(float)
        return np.asarray((1 / np.bincount(cells, self.shares)) @ sums**2)
