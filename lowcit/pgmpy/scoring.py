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


def find_metric(metric: Any, on_data: bool) -> Any:
    """The metric itself, the one of this name, or the default."""
    if metric is None:
        # pgmpy's F1 is 0 for any graph with a single root, so it can prefer the empty graph.
        return metrics.CorrelationScore(score=accuracy_score) if on_data else metrics.SHD()
    if not isinstance(metric, str):
        return metric
    named = {
        exported.get_class_tag("name"): exported
        for exported in vars(metrics).values()
        if isinstance(exported, type) and hasattr(exported, "get_class_tag")
    }
    named.pop(None, None)
    for known, metric_class in named.items():
        if known.lower() == metric.lower():
            return metric_class()
    raise ValueError(f"pgmpy has no metric named {metric!r}. It has {listed(sorted(named))}.")


def score_on_data(metric: Any, frame: pd.DataFrame, graph: Any, result: Result) -> Any:
    """The metric's value, with the columns that the learner ignored left out."""
    frame = result.schema.reader(dict.fromkeys(graph)).with_lags(
        result.schema.notation.apply(frame)
    )
    if absent := [node for node in graph if node not in frame.columns]:
        raise ValueError(f"X lacks the columns {listed(absent)} of the learned graph.")
    frame = _as_cases(frame, result)
    typed, ignored, lags = frame.copy(deep=False), [], lags_of(result.schema.timeline)
    for column in read_columns(frame[list(graph)]):
        kind = result.kinds[lags[column.label][0] if column.label in lags else column.label]
        if kind == "ignored":
            ignored.append(column.label)
        elif kind == "continuous":
            typed[column.label] = column.values()
        else:
            states = pd.Index(column.states.tolist(), tupleize_cols=False)
            typed[column.label] = pd.Categorical.from_codes(column.codes, states)
    if ignored:
        typed, graph = typed.drop(columns=ignored), copy.deepcopy(graph)
        graph.remove_nodes_from(ignored)
    metric = copy.copy(metric)
    if _is_unbound(metric, "ci_test"):
        metric.ci_test = _CompleteRowsTest(typed, metric.ci_test)
    elif _is_unbound(metric, "scoring_method"):
        typed = typed[list(graph)]  # pgmpy chooses the score by all the columns that it is given
        if typed.isna().any(axis=None):
            return _score_complete_rows(metric.scoring_method, typed, graph)
    return metric.evaluate(typed, graph)


def _as_cases(frame: pd.DataFrame, result: Result) -> pd.DataFrame:
    """A row for each case, since pgmpy's metrics take neither counts nor weights.

    Weighted rows are sampled systematically, to their effective size.
    """
    named = [
        label if label in frame.columns else None
        for label in (result.schema.counts, result.schema.weights)
    ]
    if (design := read_design(frame, *named)).plain:
        return frame
    if design.size * frame.shape[1] > _MAX_CELLS:
        raise ValueError(
            f"pgmpy's metrics need a row for each case, and {design.size:,.0f} cases are over "
            f"the limit of {_MAX_CELLS:,} cells. Use lowcit.compare, which takes counts."
        )
    order = np.lexsort([column.codes for column in read_columns(frame)])
    copies = np.diff(np.rint(design.mass[order].cumsum()), prepend=0).astype(int)
    cases = frame.drop(columns=[label for label in named if label is not None])
    return cases.iloc[order.repeat(copies)].reset_index(drop=True)


def _is_unbound(metric: Any, parameter: str) -> bool:
    """Whether the metric would build this test or score from the table that it is given."""
    return hasattr(metric, parameter) and isinstance(getattr(metric, parameter), str | None)


def _complete_rows(frame: pd.DataFrame, labels: list[Hashable]) -> pd.DataFrame:
    """These columns, named x0, x1, ..., on their complete rows, with no state unseen."""
    rows = frame[labels].set_axis([f"x{at}" for at in range(len(labels))], axis="columns").dropna()
    discrete = rows.select_dtypes("category").items()
    return rows.assign(**{name: cells.cat.remove_unused_categories() for name, cells in discrete})


class _CompleteRowsTest:
    """The named test, or pgmpy's default for the columns of each query, on its complete rows."""

    def __init__(self, frame: pd.DataFrame, name: str | None) -> None:
        self._frame, self._name = frame, name
        self.p_value_ = math.nan

    def is_independent(
        self, X: Hashable, Y: Hashable, Z: Iterable[Hashable] = (), significance_level: float = 0.05
    ) -> bool:
        rows = _complete_rows(self._frame, [X, Y, *Z])
        self.p_value_ = 1.0
        if len(rows) <= rows.shape[1] or min(rows.x0.nunique(), rows.x1.nunique()) < 2:
            return True
        discrete = list(rows.select_dtypes("category"))
        if self._name is not None:
            test = ci_tests.get_ci_test(self._name, rows)
        elif len(discrete) == rows.shape[1]:
            test = ci_tests.ChiSquare(rows)
        elif not discrete:
            test = ci_tests.Pearsonr(rows)
        elif rows.shape[1] > 2:
            test = ci_tests.PillaiTrace(rows)
        else:
            # With nothing given, Pillai's test is this one, after two needless random forests.
            groups = rows.drop(columns=discrete).iloc[:, 0].groupby(rows[discrete[0]].cat.codes)
            if groups.ngroups < len(rows):
                self.p_value_ = stats.f_oneway(*(cells for _, cells in groups)).pvalue
            return self.p_value_ >= significance_level
        independent = test("x0", "x1", list(rows)[2:], significance_level=significance_level)
        self.p_value_ = test.p_value_
        return independent

    __call__ = is_independent


def _score_complete_rows(method: str | None, frame: pd.DataFrame, dag: nx.DiGraph) -> float:
    """Each family's score on its complete rows, scaled to the rows in which the child is present.

    Unscaled, a family would gain by losing rows to a parent's missing cells.
    """
    whole = structure_score.get_scoring_method(method, frame)
    total = whole.structure_prior(dag)
    for node in dag:
        if present := frame[node].count():
            family = [node, *dag.predecessors(node)]
            if (rows := _complete_rows(frame, family)).empty:
                raise ValueError(f"No row of X is complete in the columns {listed(family)}.")
            local = type(whole)(rows).local_score("x0", tuple(rows)[1:])
            total += local * present / len(rows)
    return total
