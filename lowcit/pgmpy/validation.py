"""Checking a pgmpy model against data, latents included: as a metric, and in one call."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import networkx as nx
import pandas as pd
from pgmpy import config
from pgmpy.base import DAG, PDAG
from pgmpy.metrics._base import _BaseUnsupervisedMetric

from lowcit.data import label_key
from lowcit.latent.algebra.derivation import MAX_CONSTRAINTS
from lowcit.latent.checks.checking import check_bootstrap, check_observations
from lowcit.latent.checks.report import NOT_REJECTED, REJECTED, UNTESTABLE, Finding, Report
from lowcit.latent.estimation.fitting import draw_seed
from lowcit.latent.linear.checking import check_linear
from lowcit.latent.linear.measurements import read_measurements
from lowcit.latent.linear.model import LinearModel
from lowcit.latent.model import LatentModel, as_mapping
from lowcit.latent.observations import read_observations, refuse_extra_states
from lowcit.pgmpy.latent_networks import is_linear, read_network
from lowcit.support.arguments import RandomState, check_alpha, check_count


class HiddenVariableCheck(_BaseUnsupervisedMetric):
    """A pgmpy metric that accepts latents: the p-value of `lowcit.latent.check`.

    Higher is better, and a value of `alpha` or less rejects the graph. If nothing can be tested
    the score is 1, with a warning. The structure and cardinalities are tested, not the CPDs.
    A `LinearGaussianBayesianNetwork` is tested as a `lowcit.latent.LinearModel`.

    Parameters
    ----------
    alpha : float
        The level of the check.
    cardinalities : mapping from node to its number of states, optional
        Needed for a latent with no CPD. The others come from the CPDs, or else from the data.
    counts, bootstrap, max_constraints, random_state, show_progress, weights, literal : optional
        As in `lowcit.latent.check`.

    Examples
    --------
    >>> data = pd.DataFrame({"A": [1, 0, 0], "B": [0, 1, 0], "C": [0, 0, 1], "n": 100})
    >>> graph = DAG([("H", "A"), ("H", "B"), ("H", "C")], latents={"H"})
    >>> HiddenVariableCheck(cardinalities={"H": 2}, counts="n").evaluate(data, graph)
    0.0025
    """

    _tags: ClassVar[dict[str, Any]] = {
        "name": "hidden_variable_check",
        "requires_true_graph": False,
        "requires_data": True,
        "lower_is_better": False,
        "supported_graph_types": (DAG, PDAG),
        "is_default": False,
    }

    literal: Any = ()  # A hook that release 0.2.0 pickled lacks this attribute.

    def __init__(
        self,
        alpha: float = 0.05,
        cardinalities: Mapping[Hashable, int] | None = None,
        counts: Hashable = None,
        bootstrap: bool | str = "auto",
        max_constraints: int = MAX_CONSTRAINTS,
        random_state: RandomState = 0,
        show_progress: bool = True,
        weights: Hashable = None,
        literal: Any = (),
    ) -> None:
        self.alpha = alpha
        self.cardinalities = cardinalities
        self.counts = counts
        self.bootstrap = bootstrap
        self.max_constraints = max_constraints
        self.random_state = random_state
        self.show_progress = show_progress
        self.weights = weights
        self.literal = literal
        super().__init__()

    # The base class's `evaluate` is replaced whole, because it refuses a graph with latents.
    def evaluate(self, X: Any, causal_graph: Any) -> float:
        """Score a graph against data.

        Parameters
        ----------
        X : DataFrame
            A column for each node that is not latent: discrete, or of numbers for a linear network.
        causal_graph : pgmpy DAG, PDAG, DiscreteBayesianNetwork or LinearGaussianBayesianNetwork
            The structure to test.

        Returns
        -------
        float
            The least adjusted p-value.
        """
        report = self.report(X, causal_graph)
        report.warn_if_untestable()
        return 1.0 if report.verdict == UNTESTABLE else report.p_value

    def report(self, X: Any, causal_graph: Any) -> Report:
        """Everything that the score sums up.

        Parameters
        ----------
        X : DataFrame
            The observed columns.
        causal_graph : pgmpy DAG, DiscreteBayesianNetwork or LinearGaussianBayesianNetwork
            The graph, with its latents.

        Returns
        -------
        Report
            The verdict and every test.
        """
        settings = self.checked_settings()
        observations = self.read(X, causal_graph)
        if is_linear(causal_graph):
            del settings["bootstrap"]
            return check_linear(LinearModel(causal_graph), observations, **settings)
        graph, stated, latents = read_network(causal_graph)
        # The CPDs overrule the states that were seen, and the user overrules both.
        cardinalities = dict(zip(observations.columns, map(len, observations.states), strict=True))
        cardinalities.update(stated)
        if self.cardinalities is not None:
            cardinalities.update(as_mapping(self.cardinalities, "cardinalities"))
        model = LatentModel(graph, cardinalities, latents)
        refuse_extra_states(model, observations)
        return check_observations(model, observations, **settings)

    def read(self, X: Any, causal_graph: Any) -> Any:
        """The graph's observed columns, as its kind of model needs them.

        :meta private:
        """
        graph, _, latents = read_network(causal_graph)
        if is_linear(causal_graph) and self.cardinalities is not None:
            raise ValueError("A linear network has no states. Leave cardinalities out.")
        read = read_measurements if is_linear(causal_graph) else read_observations
        return read(X, _observed_nodes(graph, latents), self.counts, self.weights, self.literal)

    def checked_settings(self) -> dict[str, Any]:
        """The options, validated.

        :meta private:
        """
        return {
            "alpha": check_alpha(self.alpha),
            "bootstrap": check_bootstrap(self.bootstrap),
            "max_constraints": check_count(self.max_constraints, "max_constraints"),
            "seed": draw_seed(self.random_state),
            "show_progress": self.show_progress and config.SHOW_PROGRESS,
        }


def validate(model: Any, data: Any, **options: Any) -> Report:
    """Run pgmpy's `check_model()` and lowcit's tests against data, and return one report.

    A model that fails `check_model()` is rejected, with pgmpy's message in the report's first
    row. One with no CPDs yet is judged on its structure. Registered hooks are not run.

    Parameters
    ----------
    model : pgmpy DAG, PDAG, DiscreteBayesianNetwork or LinearGaussianBayesianNetwork
        It may have latents.
    data : DataFrame
        A column for each node that is not latent: discrete, or of numbers for a linear network.
    **options
        The parameters of `HiddenVariableCheck`.

    Returns
    -------
    Report
        The verdict and every test.
    """
    report = HiddenVariableCheck(**options).report(data, model)
    verdict, note = _run_check_model(model)
    row = {"test": "pgmpy's check_model()", "kind": "check_model", "verdict": verdict}
    first = pd.DataFrame([row | Finding(note=note)._asdict()])
    table = pd.concat([first, report.table], ignore_index=True)[report.table.columns]
    return replace(report, table=table)


def _run_check_model(model: Any) -> tuple[str, str]:
    """The verdict of pgmpy's own check, and a note on it."""
    if not getattr(model, "cpds", None):
        return UNTESTABLE, "there are no CPDs"
    try:
        type(model).check_model(model)  # The instance's method would run its hooks too.
    except ValueError as error:
        return REJECTED, str(error)
    return NOT_REJECTED, ""


def _observed_nodes(graph: nx.DiGraph, latents: set[Hashable]) -> list[Hashable]:
    """The nodes that are not latent, sorted. There must be one."""
    if latents.issuperset(graph):
        raise ValueError("The model has no observed node; at least one must not be latent.")
    return sorted(set(graph) - latents, key=label_key)
