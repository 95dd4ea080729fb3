"""Running pgmpy's metrics on a table as the learner read it.

Left to itself, pgmpy takes integer states for measurements, and cannot allow for missing cells.
"""

import copy
import math
from collections.abc import Hashable, Iterable
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy import ci_tests, metrics, structure_score
from scipy import stats
from sklearn.metrics import accuracy_score

from lowcit.data.columns import read_columns
from lowcit.data.design import read_design
from lowcit.learning import Result
from lowcit.networks.schema import lags_of
from lowcit.support.warnings import listed

_MAX_CELLS = 10**8
"""A table of counts or weights is expanded to at most this many cells: 800 MB as floats."""


def find_metric(metric: Any, on_data: bool) -> Any:
    """The metric itself, the one of this name, or the default."""
    if metric is None:
        # pgmpy's F1 is 0 for any graph with a single root, so it can prefer the empty graph.
        return metrics.CorrelationScore(score=accuracy_score) if on_data else metrics.SHD()
    if not isinstance(metric, str):
        return metric
    classes = {
        exported.get_class_tag("name"): exported
        for exported in vars(metrics).values()
        if isinstance(exported, type) and hasattr(exported, "get_class_tag")
    }
    classes.pop(None, None)  # The base classes have no name.
    for name, metric_class in classes.items():
        if name.lower() == metric.lower():
            return metric_class()
    raise ValueError(f"pgmpy has no metric named {metric!r}. It has {listed(sorted(classes))}.")


def score_on_data(metric: Any, frame: pd.DataFrame, graph: Any, result: Result) -> Any:
    """The metric's value, with the columns that the learner ignored left out."""
    frame = result.schema.notation.apply(frame)
    frame = result.schema.reader(dict.fromkeys(graph)).with_lags(frame)
    if absent := [node for node in graph if node not in frame.columns]:
        raise ValueError(f"X lacks the columns {listed(absent)} of the learned graph.")
    kinds = _kinds_of_nodes(graph, result)
    typed = _with_dtypes(_as_cases(frame, result), kinds)
    if ignored := [node for node, kind in kinds.items() if kind == "ignored"]:
        typed = typed.drop(columns=ignored)
        graph = copy.deepcopy(graph)
        graph.remove_nodes_from(ignored)

    metric = copy.copy(metric)
    if _is_unbound(metric, "ci_test"):
        metric.ci_test = _CompleteRowsTest(typed, metric.ci_test)
    elif _is_unbound(metric, "scoring_method"):
        typed = typed[list(graph)]  # pgmpy chooses the score by all the columns that it is given.
        if typed.isna().any(axis=None):
            return _score_complete_rows(metric.scoring_method, typed, graph)
    return metric.evaluate(typed, graph)


def _kinds_of_nodes(graph: nx.DiGraph, result: Result) -> dict[Hashable, str]:
    """Each node's kind as it was learned. A lag has the kind of its column."""
    column_of_lag = {name: column for name, (column, _) in lags_of(result.schema.timeline).items()}
    return {node: result.kinds[column_of_lag.get(node, node)] for node in graph}


def _with_dtypes(frame: pd.DataFrame, kinds: dict[Hashable, str]) -> pd.DataFrame:
    """The table in the types by which pgmpy knows these kinds: floats and categoricals."""
    typed = frame.copy(deep=False)
    for column in read_columns(frame[list(kinds)]):
        if kinds[column.label] == "continuous":
            typed[column.label] = column.values()
        elif kinds[column.label] != "ignored":
            states = pd.Index(column.states.tolist(), tupleize_cols=False)
            typed[column.label] = pd.Categorical.from_codes(column.codes, states)
    return typed


def _as_cases(frame: pd.DataFrame, result: Result) -> pd.DataFrame:
    """A row for each case, since pgmpy's metrics take neither counts nor weights.

    Weighted rows are sampled systematically, to their effective size.
    """
    counts = result.schema.counts if result.schema.counts in frame.columns else None
    weights = result.schema.weights if result.schema.weights in frame.columns else None
    design = read_design(frame, counts, weights)
    if design.plain:
        return frame
    if design.size * frame.shape[1] > _MAX_CELLS:
        raise ValueError(
            f"pgmpy's metrics need a row for each case, and {design.size:,.0f} cases are over "
            f"the limit of {_MAX_CELLS:,} cells. Use lowcit.compare, which takes counts."
        )
    by_content = np.lexsort([column.codes for column in read_columns(frame)])
    cases_so_far = np.rint(design.mass[by_content].cumsum())
    copies = np.diff(cases_so_far, prepend=0).astype(int)
    variables = frame.drop(columns=[label for label in (counts, weights) if label is not None])
    return variables.iloc[by_content.repeat(copies)].reset_index(drop=True)


def _is_unbound(metric: Any, parameter: str) -> bool:
    """Whether the metric would build this test or score from the table that it is given."""
    return hasattr(metric, parameter) and isinstance(getattr(metric, parameter), str | None)


def _complete_rows(frame: pd.DataFrame, labels: list[Hashable]) -> pd.DataFrame:
    """These columns, named x0, x1, ..., on their complete rows, with no state unseen."""
    names = [f"x{position}" for position in range(len(labels))]
    rows = frame[labels].set_axis(names, axis="columns").dropna()
    discrete = rows.select_dtypes("category").items()
    return rows.assign(**{name: cells.cat.remove_unused_categories() for name, cells in discrete})


class _CompleteRowsTest:
    """The named test, or pgmpy's default for the columns of each query, on its complete rows."""

    def __init__(self, frame: pd.DataFrame, name: str | None) -> None:
        self._frame = frame
        self._name = name
        self.p_value_ = math.nan

    def is_independent(
        self, X: Hashable, Y: Hashable, Z: Iterable[Hashable] = (), significance_level: float = 0.05
    ) -> bool:
        rows = _complete_rows(self._frame, [X, Y, *Z])
        first, second, *given = rows.columns
        self.p_value_ = 1.0
        if len(rows) <= rows.shape[1] or rows[first].nunique() < 2 or rows[second].nunique() < 2:
            return True
        discrete = list(rows.select_dtypes("category"))
        if self._name is None and not given and len(discrete) == 1:
            # With nothing given, Pillai's test is this one, after two needless random forests.
            self.p_value_ = _anova_p_value(rows, factor=discrete[0])
            return self.p_value_ >= significance_level
        test = self._build_test(rows, discrete)
        independent = test(first, second, given, significance_level=significance_level)
        self.p_value_ = test.p_value_
        return independent

    def _build_test(self, rows: pd.DataFrame, discrete: list[str]) -> Any:
        if self._name is not None:
            return ci_tests.get_ci_test(self._name, rows)
        if len(discrete) == rows.shape[1]:
            return ci_tests.ChiSquare(rows)
        if not discrete:
            return ci_tests.Pearsonr(rows)
        return ci_tests.PillaiTrace(rows)

    __call__ = is_independent


def _anova_p_value(pair: pd.DataFrame, factor: str) -> float:
    """Test whether the mean of one of two columns differs between the states of the other."""
    measured = pair.drop(columns=factor).iloc[:, 0]
    groups = measured.groupby(pair[factor].cat.codes)
    if groups.ngroups == len(pair):
        return 1.0
    return stats.f_oneway(*(cells for _, cells in groups)).pvalue


def _score_complete_rows(method: str | None, frame: pd.DataFrame, dag: nx.DiGraph) -> float:
    """Each family's score on its complete rows, scaled to the rows in which the child is present.

    Unscaled, a family would gain by losing rows to a parent's missing cells.
    """
    score = structure_score.get_scoring_method(method, frame)
    total = score.structure_prior(dag)
    for node in dag:
        present = frame[node].count()
        if not present:
            continue
        family = [node, *dag.predecessors(node)]
        rows = _complete_rows(frame, family)
        if rows.empty:
            raise ValueError(f"No row of X is complete in the columns {listed(family)}.")
        child, *parents = rows.columns
        family_score = type(score)(rows).local_score(child, tuple(parents))
        total += family_score * present / len(rows)
    return total
