"""The table that tests whether a hidden node separates two columns.

Each of the two is joined by companions: other columns from its own side of the hidden node. They
are pooled into the class that they point to. Any pooling keeps the bound on the rank, so a poor
fit costs power but cannot reject a true model, and more columns sharpen the test without
enlarging its table.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from lowcit.data.design import Design
from lowcit.latent.algebra.constraint import RankConstraint
from lowcit.latent.estimation.result import Fit
from lowcit.latent.observations import Observations
from lowcit.networks.inference import Evidence, Inference
from lowcit.networks.patterns import number_rows

Branches = dict[int, int]
"""For each node, the number of its branch: its part of the graph once a hidden node is given."""

_MAX_COMPANIONS = 8
"""The most companions of one column, which bounds the work of finding each row's class."""
_MIN_COMPLETE_SHARE = 0.7
"""The share of a pair's complete cases that must stay complete as more companions are added."""
_MIN_INFORMATION = 1e-9
"""The mutual information, in nats, below which a column's link to a hidden node is rounding."""
_UNKNOWN = -1
"""The code of a missing cell, which as evidence says nothing."""


class CompanionTables:
    """Builds the table of two columns, each crossed with the class that its companions suggest."""

    def __init__(self, fitted: Fit, rows: Observations) -> None:
        self._model = fitted.seen_model
        self._tables = fitted.tables
        self._rows = rows
        self._codes = dict(zip(self._model.visible, rows.codes, strict=True))
        self._rankings: dict[int, list[int]] = {}
        self._classes: dict[tuple[int, ...], np.ndarray] = {}

    def table(
        self, first: int, second: int, hidden: int, branch_of: Branches
    ) -> tuple[RankConstraint, Observations]:
        """The constraint between the two sides, and the pooled rows on which to test it."""
        left, right, complete = self._sides(first, second, hidden, branch_of)
        labels = self._model.labels
        constraint = RankConstraint(
            self._model, left=labels(left), right=labels(right), hidden=labels([hidden])
        )
        codes = np.vstack([self._pooled_codes(left, hidden), self._pooled_codes(right, hidden)])
        cases = Design(self._rows.weights * complete, None, {})
        return constraint, Observations.merged(constraint.variables, (), codes, cases)

    def _sides(
        self, first: int, second: int, hidden: int, branch_of: Branches
    ) -> tuple[list[int], list[int], np.ndarray]:
        """Each column followed by its companions, and which rows are complete for them all.

        The most telling columns are dealt out, a branch to a side, while most rows stay complete.
        """
        left = [first]
        right = [second]
        side_of_branch = {branch_of[first]: left, branch_of[second]: right}
        weights = self._rows.weights
        complete = self._is_present(first) & self._is_present(second)
        enough_cases = _MIN_COMPLETE_SHARE * (weights @ complete)
        for node in self._ranking(hidden):
            side = side_of_branch.get(branch_of[node], min(left, right, key=len))
            companions = len(side) - 1
            if node in (first, second) or companions >= _MAX_COMPANIONS:
                continue
            still_complete = complete & self._is_present(node)
            if companions == 0 or weights @ still_complete >= enough_cases:
                side.append(node)
                side_of_branch[branch_of[node]] = side
                complete = still_complete
        return left, right, complete

    def _is_present(self, node: int) -> np.ndarray:
        return self._codes[node] != _UNKNOWN

    def _pooled_codes(self, side: list[int], hidden: int) -> np.ndarray:
        """A line of codes for each node of a side.

        The first companion's line holds the class that they all suggest. The others are constant.
        """
        column, *companions = side
        codes = np.zeros((len(side), len(self._rows.weights)), np.int32)
        codes[0] = self._codes[column]
        if companions:
            codes[1] = self._likeliest_classes(hidden, companions)
        return codes

    def _marginals(self, evidence: Evidence, asked: Sequence[int]) -> np.ndarray:
        """For each row of evidence, the distributions of the asked nodes, side by side."""
        nodes = self._model.ancestors([*evidence, *asked])
        return Inference(self._model, nodes, evidence, asked=asked).marginals(self._tables)

    def _class_shares(self, hidden: int) -> np.ndarray:
        return self._marginals({hidden: np.array([_UNKNOWN])}, [hidden])[0]

    def _ranking(self, hidden: int) -> list[int]:
        """The observed nodes that depend on a hidden one, by their mutual information with it."""
        if hidden not in self._rankings:
            information = self._mutual_information(hidden)
            order = np.argsort(-information, kind="stable")
            dependent = order[information[order] > _MIN_INFORMATION]
            self._rankings[hidden] = [self._model.visible[index] for index in dependent]
        return self._rankings[hidden]

    def _mutual_information(self, hidden: int) -> np.ndarray:
        """For each observed node, its entropy less its mean entropy within a class."""
        model = self._model
        unknown_then_each_class = np.array([_UNKNOWN, *range(model.sizes[hidden])])
        entropy_terms = entr(self._marginals({hidden: unknown_then_each_class}, model.visible))
        overall = entropy_terms[0]
        within_classes = self._class_shares(hidden) @ entropy_terms[1:]
        first_states = np.cumsum([0, *model.shape(model.visible)[:-1]])
        return np.add.reduceat(overall - within_classes, first_states)

    def _likeliest_classes(self, hidden: int, nodes: list[int]) -> np.ndarray:
        """The class under which each row's cells are likeliest, so that small classes occur too."""
        key = (hidden, *sorted(nodes))
        if key not in self._classes:
            pattern_of, examples = number_rows(np.array([self._codes[node] for node in nodes]))
            patterns = {node: self._codes[node][examples] for node in nodes}
            likelihoods = self._marginals(patterns, [hidden]) / self._class_shares(hidden)
            self._classes[key] = likelihoods.argmax(axis=1)[pattern_of]
        return self._classes[key]
