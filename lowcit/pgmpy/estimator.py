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
from lowcit.data.frames import as_pandas
from lowcit.graphs import Knowledge
from lowcit.graphs.knowledge import list_order, read_knowledge
from lowcit.learning import learn
from lowcit.learning.options import NAMING_A_COLUMN
from lowcit.pgmpy.graphs import to_model, to_pdag
from lowcit.pgmpy.scoring import find_metric, score_on_data
from lowcit.support.arguments import RandomState, check_alpha, check_choice, check_count
from lowcit.support.hosts import host_of

_ACCEPT_ANY_CELLS = {"dtype": None, "ensure_all_finite": False}
"""With these options, scikit-learn checks a table's shape but lets text and gaps through."""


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
        X = as_pandas(X)
        frame = self._as_named_frame(X, least_rows=2)
        is_array = not isinstance(X, pd.DataFrame)
        # The options may call an array's columns by their positions.
        by_position: dict[Any, Hashable] = dict(enumerate(frame.columns)) if is_array else {}
        naming_columns = self._options_naming_columns(by_position)
        if isinstance(interventions, np.ndarray):
            index = frame.index if len(interventions) == len(frame) else None
            interventions = pd.DataFrame(interventions, index=index, columns=frame.columns)

        self.result_ = learn(
            frame,
            alpha=check_alpha(self.significance_level, "significance_level"),
            test=self.ci_test,
            variant=self.variant,
            knowledge=self._read_knowledge(frame, by_position),
            score=self.scoring_method,
            penalty=self.penalty,
            lags=self.lags,
            interventions=interventions,
            max_order=self.max_cond_vars,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            show_progress=self.show_progress and config.SHOW_PROGRESS,
            **naming_columns,
        )
        self._store_graphs(frame.columns, as_dag=return_type == "dag")
        self._store_features(frame.columns, is_array)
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
        graph = self.causal_graph_
        if not isinstance(graph, tuple(scorer.get_tag("supported_graph_types"))):
            graph = to_model(self.result_.dag)
        if X is None:
            return scorer.evaluate(true_causal_graph=true_graph, est_causal_graph=graph)
        X = as_pandas(X)
        frame = self._as_named_frame(X, least_rows=1)
        if not isinstance(X, pd.DataFrame) or frame.shape[1] != self.n_features_in_:
            validate_data(
                self, X, reset=False, skip_check_array=hasattr(X, "shape"), **_ACCEPT_ANY_CELLS
            )
            frame.columns = self.adjacency_matrix_.columns
        return score_on_data(scorer, frame, graph, self.result_)

    def _as_named_frame(self, X: Any, least_rows: int) -> pd.DataFrame:
        """The table as a DataFrame. An array's columns get the names that pgmpy gives them."""
        if isinstance(X, pd.DataFrame):
            return as_frame(X, least_rows)
        array = check_array(X, ensure_min_samples=least_rows, estimator=self, **_ACCEPT_ANY_CELLS)
        return pd.DataFrame(array, columns=[f"x{position}" for position in range(array.shape[1])])

    def _options_naming_columns(self, by_position: dict[Any, Hashable]) -> dict[str, Any]:
        """The options of `learn` that name columns, with a label in place of each position."""
        options = {name: getattr(self, name) for name in (*NAMING_A_COLUMN, "kinds", "literal")}
        options["order"] = None if self.order is None else list_order(self.order)
        if not by_position:
            return options

        def label_of(column: Any) -> Hashable:
            return by_position.get(column, column)

        for name in NAMING_A_COLUMN:
            # False turns an option off, but as a key it would equal the position 0.
            if options[name] is not False:
                options[name] = label_of(options[name])
        if self.order is not None:
            options["order"] = [label_of(column) for column in options["order"]]
        if isinstance(self.literal, list | tuple | set):
            options["literal"] = [label_of(column) for column in self.literal]
        if isinstance(self.kinds, Mapping):
            options["kinds"] = {label_of(column): kind for column, kind in self.kinds.items()}
        return options

    def _read_knowledge(self, frame: pd.DataFrame, by_position: dict[int, Hashable]) -> Knowledge:
        columns = list(frame.columns)
        # causal-learn names the columns of an array in its own way, which it derives from 0..n-1.
        if by_position and host_of(self.expert_knowledge) == "causallearn":
            columns = list(by_position)
        return read_knowledge(self.expert_knowledge, columns).relabelled(by_position)

    def _store_graphs(self, columns: pd.Index, as_dag: bool) -> None:
        """Set the attributes in which pgmpy's estimators keep what they learned."""
        if as_dag:
            graph = self.result_.dag
            self.causal_graph_ = to_model(graph)
        else:
            graph = self.result_.cpdag
            self.causal_graph_ = to_pdag(graph)
        arcs = nx.to_numpy_array(graph, dtype=int, weight=None)
        nodes = columns[[label in self.result_.kinds for label in columns]]
        self.adjacency_matrix_ = pd.DataFrame(arcs, index=nodes, columns=nodes)
        self.skeleton_ = self.result_.dag.to_undirected()

    def _store_features(self, columns: pd.Index, is_array: bool) -> None:
        """By scikit-learn's rule, only a DataFrame whose labels are all text has feature names."""
        self.n_features_in_ = len(columns)
        if not is_array and all(isinstance(label, str) for label in columns):
            self.feature_names_in_ = columns.to_numpy(object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
