"""Aiming constraints at the pairs of columns that a fit of the model misses most.

Each pair has at most one constraint: an independence if observed nodes separate the two, and
otherwise a bound on a rank if a hidden node does. See `companions` for the table of the latter.

The data choose among the pairs, so every pair that could have been chosen counts as a test.
"""

import itertools

import networkx as nx
import numpy as np

from lowcit.latent.algebra.derivation import Derivation
from lowcit.latent.algebra.projection import Projection
from lowcit.latent.checks.companions import Branches, CompanionTables
from lowcit.latent.checks.rank_tests import rank_test
from lowcit.latent.checks.report import NamedTest
from lowcit.latent.estimation.residuals import pair_residuals
from lowcit.latent.estimation.result import Fit, fit_observations
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import Observations
from lowcit.networks.em import Effort
from lowcit.networks.structure import TooLargeError

MAX_TARGETS = 50
"""The most pairs that are aimed at. The others fit better, so they are less likely to reject."""
_VARIANCE_FLOOR = 0.1
"""Each cell varies as if it expected at least so many cases. Two sides that agree on the class
leave many cells nearly empty, where one case would weigh too much for the chi-squared tail."""
_MAX_FITTED_ROWS = 20_000
"""The most distinct rows of the guiding fit, which has to be quick rather than exact."""
_MAX_PRODUCTS = 2**33
"""The most multiplications spent on the residuals of all pairs. Beyond it, no test is aimed."""
_ROUGH = Effort(restarts=16, max_iter=300, tolerance=1e-3)
"""The effort of the guiding fit. A poor fit costs power, but cannot reject a true model."""


def targeted_tests(
    model: LatentModel, rows: Observations, derived: Derivation, budget: int, seed: int
) -> tuple[list[NamedTest], int]:
    """Up to `budget` tests beyond the derived ones, and how many others were passed over."""
    if budget == 0:
        return [], 0
    targets = _Targets(model, derived)
    if not any(targets.is_open(*pair) for pair in itertools.combinations(model.visible, 2)):
        return [], 0
    tests = []
    try:
        fitted = fit_observations(model, _capped(rows, seed), _ROUGH, seed)
        pairs = [pair for pair in _worst_pairs_first(fitted, rows) if targets.is_open(*pair)]
        companions = CompanionTables(fitted, rows)
        for first, second in pairs[:budget]:
            test = targets.test(first, second, rows, companions)
            if test is not None:
                tests.append(test)
    except TooLargeError:
        return [], 0
    return tests, len(pairs) - len(tests)


def _capped(rows: Observations, seed: int) -> Observations:
    """Few enough distinct rows for a quick fit."""
    if len(rows.weights) <= _MAX_FITTED_ROWS:
        return rows
    drawn = np.random.default_rng(seed).multinomial(_MAX_FITTED_ROWS, rows.weights / rows.size)
    return rows.recounted(drawn)


def _worst_pairs_first(fitted: Fit, rows: Observations) -> list[tuple[int, int]]:
    misfit = pair_residuals(fitted.seen_model, fitted.tables, rows, _MAX_PRODUCTS)
    return list(zip(misfit["first"].tolist(), misfit["second"].tolist(), strict=True))


class _Targets:
    """The pairs of observed nodes at which a test can be aimed, and the test of each."""

    def __init__(self, model: LatentModel, derived: Derivation) -> None:
        self._model = model
        self._projection = Projection(model)
        self._branches = _branches_by_hidden_node(model)
        self._already_tested = {
            constraint.variables[-2:]
            for constraint in derived.constraints
            if constraint.kind == "independence"
        }

    def is_open(self, first: int, second: int) -> bool:
        """Whether the pair may have a constraint that is not among the derived ones."""
        separable = (
            self._projection.may_be_separated(first, second)
            or self._hidden_separator(first, second) is not None
        )
        return separable and self._model.labels((first, second)) not in self._already_tested

    def test(
        self, first: int, second: int, rows: Observations, companions: CompanionTables
    ) -> NamedTest | None:
        """The test of the pair's constraint; None if it has none, or no complete row."""
        constraint = self._projection.independence(first, second)
        if constraint is not None:
            margin = rows.margin(constraint.variables, complete=True)
        else:
            hidden = self._hidden_separator(first, second)
            if hidden is None:
                return None
            constraint, margin = companions.table(first, second, hidden, self._branches[hidden])
        if margin.size == 0:
            return None
        nodes = self._model.nodes
        return NamedTest(
            name=f"aimed at {nodes[first]} and {nodes[second]}: {constraint}",
            kind=constraint.kind,
            finding=rank_test(constraint, margin, floor=_VARIANCE_FLOOR),
        )

    def _hidden_separator(self, first: int, second: int) -> int | None:
        """The hidden node with the fewest states that alone separates the pair."""
        for hidden, branch_of in self._branches.items():
            if branch_of[first] != branch_of[second]:
                return hidden
        return None


def _branches_by_hidden_node(model: LatentModel) -> dict[int, Branches]:
    """For each hidden node, fewest states first, the groups into which it separates the rest."""
    relevant = model.ancestors(model.visible)
    # A vertex for each family, with a negative number, joins its members as moralising would.
    moral = nx.Graph()
    for node in relevant:
        moral.add_edges_from((-1 - node, member) for member in model.family(node))
    hidden_nodes = set(relevant).difference(model.visible)
    branches: dict[int, Branches] = {}
    for hidden in sorted(hidden_nodes, key=lambda node: (model.sizes[node], node)):
        components = nx.connected_components(nx.restricted_view(moral, [hidden], []))
        branches[hidden] = {}
        for number, component in enumerate(components):
            branches[hidden] |= dict.fromkeys(component, number)
    return branches
