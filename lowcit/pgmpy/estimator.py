"""The learner as a pgmpy causal-discovery estimator."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy import config
from pgmpy.causal_discovery._base import _BaseCausalDiscovery
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from lowcit.data import as_frame
from lowcit.graphs import Knowledge
from lowcit.graphs.knowledge import list_order, read_knowledge
from lowcit.learning import learn
from lowcit.learning.options import NAMING_A_COLUMN
from lowcit.pgmpy.graphs import to_model, to_pdag
from lowcit.pgmpy.scoring import find_metric, score_on_data
from lowcit.support.arguments import RandomState, check_alpha, check_choice, check_count
from lowcit.support.hosts import host_of

_ANYTHING = {"dtype": None, "ensure_all_finite": False}


class LowCIT(_BaseCausalDiscovery):
    """Structure learning from independence tests of low order; see `lowcit.learn`.

    Parameters
    ----------
    ci_test : name, test of either host, callable or None
        None is lowcit's compiled test. It takes any mix of kinds. A test object that holds other
        data, as in cross-validation, is rebuilt on the data being fitted.
    significance_level : float
        The level of the tests.
    order : list of labels, optional
        Every column, causes before effects. Without it, an ordering is searched for.
    variant : "robust" or "paper"
        The default, or the published algorithm.
    expert_knowledge : ExpertKnowledge, Knowledge or BackgroundKnowledge, optional
        Always enforced, and never changed.
    return_type : "dag", "pdag" or "cpdag"
        The last two make `causal_graph_` the equivalence class, as a `PDAG`.
    max_cond_vars : int, optional
        The largest conditioning set.
    random_state, n_jobs, show_progress, kinds : optional
        As in `lowcit.learn`.
    scoring_method : name, LocalScore, score of pgmpy, or None
        `score` in `lowcit.learn`, under the name that pgmpy gives it.
    penalty, counts, weights, literal, time, groups, lags : optional
        As in `lowcit.learn`.

    Attributes
    ----------
    causal_graph_ : pgmpy DAG or PDAG
    adjacency_matrix_ : DataFrame
        0 or 1 from row to column, in the order of the columns; both cells if undirected.
    skeleton_, separating_sets_
        As in pgmpy's `PC`.
    result_ : lowcit.Result
        The evidence, the plots and the conversions.
    """

    def __init__(
        self,
        ci_test: Any = None,
        significance_level: float = 0.01,
        order: Iterable[Hashable] | None = None,
        variant: str = "robust",
        expert_knowledge: Any = None,
        return_type: str = "dag",
        max_cond_vars: int | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        show_progress: bool = True,
        kinds: Mapping[Hashable, str] | None = None,
        scoring_method: Any = "auto",
        penalty: float = 1.0,
        counts: Hashable = None,
        weights: Hashable = None,
        literal: Iterable[Hashable] | bool = (),
        time: Hashable = None,
        groups: Hashable = None,
        lags: int | str = "auto",
    ) -> None:
        self.ci_test = ci_test
        self.significance_level = significance_level
        self.order = order
        self.variant = variant
        self.expert_knowledge = expert_knowledge
        self.return_type = return_type
        self.max_cond_vars = max_cond_vars
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.show_progress = show_progress
        self.kinds = kinds
        self.scoring_method = scoring_method
        self.penalty = penalty
        self.counts = counts
        self.weights = weights
        self.literal = literal
        self.time = time
        self.groups = groups
        self.lags = lags

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None, *, interventions: Any = None) -> "LowCIT":
        """Learn the structure of a table.

        Parameters
        ----------
        X : DataFrame or 2-D array
            An array's columns are named x0, x1 and so on.
        y : None
            Unused; scikit-learn passes it.
        interventions : boolean DataFrame or array, optional
            Row for row, the cells of `X` that an experimenter set. Cross-validation splits it
            along with `X`.

        Returns
        -------
        LowCIT
            The fitted estimator.
        """
        return_type = self.return_type.lower() if isinstance(self.return_type, str) else None
        check_choice(return_type or self.return_type, "return_type", ("dag", "pdag", "cpdag"))
        if self.max_cond_vars is not None:
            check_count(self.max_cond_vars, "max_cond_vars", least=0)
        X = as_frame(X) if hasattr(X, "to_pandas") else X
        frame = self._named(X, least_rows=2)
        by_position: dict[Any, Hashable] = (
            {} if isinstance(X, pd.DataFrame) else dict(enumerate(frame.columns))
        )

        def labelled(column: Any) -> Hashable:
            return (
                by_position.get(column, column) if by_position and column is not False else column
            )

        order = None if self.order is None else list_order(self.order)
        kinds, literal = self.kinds, self.literal
        if by_position and isinstance(literal, list | tuple | set):
            literal = [by_position.get(label, label) for label in literal]
        if by_position and isinstance(kinds, Mapping):
            kinds = {by_position.get(label, label): kinds[label] for label in kinds}
        if isinstance(interventions, np.ndarray):
            index = frame.index if len(interventions) == len(frame) else None
            interventions = pd.DataFrame(interventions, index, frame.columns)
        self.result_ = result = learn(
            frame,
            order=None if order is None else [by_position.get(label, label) for label in order],
            alpha=check_alpha(self.significance_level, "significance_level"),
            test=self.ci_test,
            variant=self.variant,
            knowledge=self._knowledge(frame, by_position),
            kinds=kinds,
            literal=literal,
            score=self.scoring_method,
            penalty=self.penalty,
            **{name: labelled(getattr(self, name)) for name in NAMING_A_COLUMN},
            lags=self.lags,
            interventions=interventions,
            max_order=self.max_cond_vars,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            show_progress=self.show_progress and config.SHOW_PROGRESS,
        )
        graph = result.dag if return_type == "dag" else result.cpdag
        self.causal_graph_ = to_model(graph) if return_type == "dag" else to_pdag(graph)
        arcs = nx.to_numpy_array(graph, dtype=int, weight=None)
        nodes = frame.columns[[label in result.kinds for label in frame.columns]]
        self.adjacency_matrix_ = pd.DataFrame(arcs, index=nodes, columns=nodes)
        self.skeleton_ = result.dag.to_undirected()
        self.n_features_in_ = frame.shape[1]
        self.feature_names_in_ = frame.columns.to_numpy(object)
        if by_position or not all(isinstance(label, str) for label in frame.columns):
            del self.feature_names_in_  # scikit-learn's rule
        return self

    @property
    def separating_sets_(self) -> dict[frozenset[Hashable], tuple[Hashable, ...]]:
        """Made when asked for, since there is one for nearly every pair."""
        check_is_fitted(self, "result_")
        return self.result_.separating_sets()

    def score(
        self, X: Any = None, y: Any = None, *, true_graph: Any = None, metric: Any = None
    ) -> Any:
        """Score the graph on data, or against the true graph.

        Parameters
        ----------
        X : DataFrame or 2-D array, optional
            Each column is read as discrete or continuous as it was in `fit`, whatever its dtype.
            Where cells are missing, each test or family uses the rows complete for it.
        y : None
            Unused; scikit-learn passes it.
        true_graph : pgmpy DAG, optional
            The graph to compare with, instead of data.
        metric : pgmpy metric or its name, optional
            On data, the default is the share of pairs on whose dependence the graph and a test
            agree: pgmpy's `CorrelationScore`, by accuracy. Against a graph it is `SHD`.
            A metric that takes only DAGs gets the learned DAG, whatever `return_type` is.

        Returns
        -------
        float
            Or whatever else the metric gives.
        """
        check_is_fitted(self, "result_")
        if X is None and true_graph is None:
            raise ValueError("score needs either data X or true_graph.")
        if isinstance(y, nx.Graph):
            raise TypeError("Pass the true graph by keyword: score(true_graph=...).")
        scorer = find_metric(metric, on_data=X is not None)
        accepted = tuple(scorer.get_tag("supported_graph_types"))
        graph = self.causal_graph_
        graph = graph if isinstance(graph, accepted) else to_model(self.result_.dag)
        if X is None:
            return scorer.evaluate(true_causal_graph=true_graph, est_causal_graph=graph)
        X = as_frame(X) if hasattr(X, "to_pandas") else X
        frame = self._named(X, least_rows=1)
        if not isinstance(X, pd.DataFrame) or frame.shape[1] != self.n_features_in_:
            validate_data(self, X, reset=False, skip_check_array=hasattr(X, "shape"), **_ANYTHING)
            frame.columns = self.adjacency_matrix_.columns
        return score_on_data(scorer, frame, graph, self.result_)

    def _named(self, X: Any, least_rows: int) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            return as_frame(X, least_rows)
        array = check_array(X, ensure_min_samples=least_rows, estimator=self, **_ANYTHING)
        return pd.DataFrame(array, columns=[f"x{at}" for at in range(array.shape[1])])

    def _knowledge(self, frame: pd.DataFrame, by_position: dict[int, Hashable]) -> Knowledge:
        # causal-learn names the columns of an array in its own way, which it derives from 0..n-1.
        foreign = by_position and host_of(self.expert_knowledge) == "causallearn"
        columns = list(by_position) if foreign else list(frame.columns)
        return read_knowledge(self.expert_knowledge, columns).relabelled(by_position)
