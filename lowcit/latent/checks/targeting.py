"""Aiming constraints at the pairs of columns that a fit of the model misses most.

Each pair has at most one constraint. If a hidden node separates the two, it is the bound on the
rank of their table when each is joined by other columns from its own side. Those columns are
pooled into the class that they point to. Any pooling keeps the bound, so a poor fit costs power
but cannot reject a true model, and more columns sharpen the test without enlarging its table.

The data choose among the pairs, so every pair that could have been chosen counts as a test.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import entr

from lowcit.data.design import Design
from lowcit.latent.algebra.constraint import RankConstraint
from lowcit.latent.algebra.derivation import Derivation
from lowcit.latent.algebra.projection import Projection
from lowcit.latent.checks.rank_tests import rank_test
from lowcit.latent.checks.report import Finding
from lowcit.latent.estimation.residuals import pair_residuals
from lowcit.latent.estimation.result import Fit, fit_observations
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import Observations
from lowcit.networks.em import Effort
from lowcit.networks.inference import Evidence, Inference
from lowcit.networks.patterns import number_rows
from lowcit.networks.structure import TooLargeError

MAX_TARGETS = 50
_MAX_COMPANIONS = 8
_MIN_COMPLETE_SHARE = 0.7
# Two sides that agree on the class leave many cells nearly empty, where one case would weigh too
# much for the chi-squared tail.
_MIN_EXPECTED = 0.1
_MAX_FITTED_ROWS = 20_000
_MAX_PRODUCTS = 2**33
_ROUGH = Effort(restarts=16, max_iter=300, tolerance=1e-3)


class Target(NamedTuple):
    test: str
    kind: str
    finding: Finding


def targeted_tests(
    model: LatentModel, rows: Observations, derived: Derivation, budget: int, seed: int
) -> tuple[list[Target], int]:
    """Up to `budget` tests beyond the derived ones, and how many others were passed over."""
    if not budget:
        return [], 0
    graph, branches = Projection(model), _branches(model)
    settled = {c.variables[-2:] for c in derived.constraints if c.kind == "independence"}

    def separator(x: int, y: int) -> int | None:
        return next((node for node, branch in branches.items() if branch[x] != branch[y]), None)

    def is_open(x: int, y: int) -> bool:
        separable = graph.may_be_separated(x, y) or separator(x, y) is not None
        return separable and model.labels((x, y)) not in settled

    if not any(itertools.starmap(is_open, itertools.combinations(model.visible, 2))):
        return [], 0
    targets = []
    try:
        fitted = fit_observations(model, _capped(rows, seed), _ROUGH, seed)
        misfit = pair_residuals(fitted.seen_model, fitted.tables, rows, _MAX_PRODUCTS)
        ranked = zip(misfit["first"].tolist(), misfit["second"].tolist(), strict=True)
        pairs, pooling = [pair for pair in ranked if is_open(*pair)], _Pooling(fitted, rows)
        for x, y in pairs[:budget]:
            if (constraint := graph.independence(x, y)) is not None:
                margin = rows.margin(constraint.variables, complete=True)
            elif (hidden := separator(x, y)) is not None:
                constraint, margin = pooling.table(x, y, hidden, branches[hidden])
            else:
                continue
            if margin.size:
                test = f"aimed at {model.nodes[x]} and {model.nodes[y]}: {constraint}"
                finding = rank_test(constraint, margin, _MIN_EXPECTED)
                targets.append(Target(test, constraint.kind, finding))
    except TooLargeError:
        return [], 0
    return targets, len(pairs) - len(targets)


def _branches(model: LatentModel) -> dict[int, dict[int, int]]:
    """For each hidden node, fewest states first, the groups into which it separates the rest."""
    relevant = model.ancestors(model.visible)
    # A vertex for each family joins its members, as moralising would.
    moral = nx.Graph((~node, axis) for node in relevant for axis in model.family(node))
    branches = {}
    for hidden in sorted(
        set(relevant).difference(model.visible), key=lambda n: (model.sizes[n], n)
    ):
        components = nx.connected_components(nx.restricted_view(moral, [hidden], []))
        branches[hidden] = {
            node: number for number, component in enumerate(components) for node in component
        }
    return branches


def _capped(rows: Observations, seed: int) -> Observations:
    """Few enough distinct rows for a quick fit."""
    if len(rows.weights) <= _MAX_FITTED_ROWS:
        return rows
    drawn = np.random.default_rng(seed).multinomial(_MAX_FITTED_ROWS, rows.weights / rows.size)
    return rows.recounted(drawn)


class _Pooling:
    """Builds the table of two columns, each crossed with the class that its companions suggest."""

    def __init__(self, fitted: Fit, rows: Observations) -> None:
        self._model, self._tables, self._rows = fitted.seen_model, fitted.tables, rows
        self._codes = dict(zip(self._model.visible, rows.codes, strict=True))
        self._rankings: dict[int, list[int]] = {}
        self._classes: dict[tuple[int, ...], np.ndarray] = {}

    def table(
        self, x: int, y: int, hidden: int, branch: dict[int, int]
    ) -> tuple[RankConstraint, Observations]:
        sides, complete = self._sides(x, y, hidden, branch)
        left, right = map(self._model.labels, sides)
        constraint = RankConstraint(self._model, left, right, hidden=self._model.labels([hidden]))
        codes = np.zeros((len(left) + len(right), len(complete)), np.int32)
        for start, (first, *companions) in zip((0, len(left)), sides, strict=True):
            codes[start] = self._codes[first]
            if companions:
                codes[start + 1] = self._likeliest(hidden, companions)
        cases = Design(self._rows.weights * complete, None, {})
        return constraint, Observations.merged(constraint.variables, (), codes, cases)

    def _sides(
        self, x: int, y: int, hidden: int, branch: dict[int, int]
    ) -> tuple[tuple[list[int], list[int]], np.ndarray]:
        """Deal out the most telling columns, a branch to a side, while most rows stay whole."""
        sides, side_of = ([x], [y]), {branch[x]: 0, branch[y]: 1}
        weights, complete = self._rows.weights, (self._codes[x] >= 0) & (self._codes[y] >= 0)
        enough = _MIN_COMPLETE_SHARE * (weights @ complete)
        for node in self._ranking(hidden):
            shorter = int(len(sides[1]) < len(sides[0]))
            side = side_of.get(branch[node], shorter)
            if node in (x, y) or len(sides[side]) > _MAX_COMPANIONS:
                continue
            left = complete & (self._codes[node] >= 0)
            if len(sides[side]) == 1 or weights @ left >= enough:
                sides[side].append(node)
                side_of[branch[node]], complete = side, left
        return sides, complete

    def _marginals(self, evidence: Evidence, asked: Sequence[int]) -> np.ndarray:
        nodes = self._model.ancestors([*evidence, *asked])
        return Inference(self._model, nodes, evidence, asked=asked).marginals(self._tables)

    def _ranking(self, hidden: int) -> list[int]:
        """The observed nodes that depend on a hidden one, by their mutual information with it."""
        if hidden not in self._rankings:
            model = self._model
            states = np.arange(-1, model.sizes[hidden])
            shares = self._marginals({hidden: states[:1]}, [hidden])[0]
            entropies = entr(self._marginals({hidden: states}, model.visible))
            starts = np.cumsum([0, *model.shape(model.visible)[:-1]])
            information = np.add.reduceat(entropies[0] - shares @ entropies[1:], starts)
            order = np.argsort(-information, kind="stable")
            self._rankings[hidden] = [model.visible[at] for at in order if information[at] > 1e-9]
        return self._rankings[hidden]

    def _likeliest(self, hidden: int, nodes: list[int]) -> np.ndarray:
        """The class under which each row's cells are likeliest, so that small classes occur too."""
        key = (hidden, *sorted(nodes))
        if key not in self._classes:
            ranks, examples = number_rows(np.array([self._codes[node] for node in nodes]))
            shares = self._marginals({n: self._codes[n][examples] for n in nodes}, [hidden])
            prior = self._marginals({hidden: np.array([-1])}, [hidden])
            self._classes[key] = (shares / prior).argmax(axis=1)[ranks]
        return self._classes[key]
