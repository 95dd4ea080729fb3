"""`compare`: several learners on one table."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import networkx as nx
import pandas as pd

from lowcit.analysis.holdout import DagScorer, HeldOutScore, Split, hold_out, summarize
from lowcit.analysis.learners import Training, is_finished, run_learner
from lowcit.analysis.measures import agreement, as_dag
from lowcit.data import Dataset, as_frame, read_dataset
from lowcit.data.cells import read_cells
from lowcit.data.columns import read_columns
from lowcit.data.dependence import Dependence
from lowcit.data.design import Design, align_mask
from lowcit.data.kinds import IGNORED, check_kinds
from lowcit.data.reading import timed_by_index
from lowcit.data.timeline import read_lag
from lowcit.graphs.dags import find_cycle_text
from lowcit.graphs.equivalence import class_of
from lowcit.graphs.reading import read_any_graph
from lowcit.learning import Result
from lowcit.networks import Schema
from lowcit.support.arguments import RandomState, check_alpha
from lowcit.support.progress import progress
from lowcit.support.warnings import listed, silenced

_AGAINST_TRUTH = ("shd", "precision", "recall", "arrow_precision", "arrow_recall")
"""These columns take the place of the held-out figures where a true graph is given."""


def compare(
    learners: Mapping[Hashable, Any],
    data: Any,
    *,
    truth: Any = None,
    holdout: float = 0.2,
    binned: bool = False,
    kinds: Mapping[Hashable, str] | None = None,
    counts: Hashable = None,
    weights: Hashable = None,
    interventions: pd.DataFrame | None = None,
    literal: Iterable[Hashable] | bool = (),
    time: Hashable = None,
    groups: Hashable = None,
    lags: int | str = "auto",
    random_state: RandomState = 0,
    show_progress: bool = True,
) -> pd.DataFrame:
    """Run each learner on one table, and set the results side by side.

    Parameters
    ----------
    learners : mapping from a name to a learner, a result or a graph
        A learner is a causal-learn function such as `pc` or `ges`, or a `functools.partial` of
        one, which gets a numeric array; a pgmpy estimator, a copy of which is fitted with the
        discrete columns as categoricals; or any other callable, such as `lowcit.learn`, which
        gets the DataFrame and returns a graph or result of any of the three packages. A finished
        result, or a graph in any form that `truth` takes, is judged as it stands.
    data : DataFrame or 2-D array
        A row for each case, with columns of any kinds. Cells may be missing.
    truth : graph, Result, dagitty's text, adjacency matrix, or arrows as rows, optional
        With it, the learners get every row, and equivalence classes are compared. A square array
        of 0 and 1 is [parent, child], in the order of the columns.
    holdout : float
        Without a truth, the share of cases kept back for the log-likelihood.
    binned : bool
        Whether a table of continuous columns alone is scored over bins, as a mixed one is, and
        not as linear Gaussian.
    kinds, counts, weights, interventions : optional
        As in `learn`. They govern the fit and the score, and go to each learner that has a
        parameter of that name. Any other gets a row for each counted case, and neither the
        weights nor the ignored columns.
    literal : list of labels or True, optional
        As in `learn`. The cells are read once, and every learner gets them as they were read.
    time, groups, lags : optional
        As in `learn`, and handed on in the same way. Whole units are then held out, or the end of
        a series. A learner's lagged arrows count in its log-likelihood, and in no other figure.
        A column that is found to give the unit or the time is not scored, as a named one is not.
    random_state : int, Generator or None
        Chooses the held-out cases.
    show_progress : bool
        Whether a run that lasts over a second shows a bar.

    Returns
    -------
    DataFrame
        A row for each learner: `edges` and `parameters`; `shd`, `precision`, `recall`,
        `arrow_precision` and `arrow_recall`, or else `log_likelihood` for a held-out case, its
        `standard_error`, and `paired_error`, that of its distance from the best; `seconds`;
        `tests` and `tests_by_order` where known; and `error`, missing unless the learner failed.
        If a finished result or a graph is scored on held-out cases, a further column `optimistic`
        is True for it, since it may have been made with those very cases in view.
    """
    if not isinstance(learners, Mapping) or not learners:
        raise TypeError("learners must map names to learners, such as {'lowcit': lowcit.learn}.")
    frame = as_frame(data, least_rows=2)
    holdout = check_alpha(holdout, "holdout")
    dependence = Dependence(time, groups, lags, allowed_for=True)
    if dependence.needs_index:
        frame, dependence = timed_by_index(frame, dependence)
    named_kinds = dict(check_kinds(kinds, frame))
    if dependence.unit is not None:
        named_kinds[dependence.unit] = IGNORED  # The names of units stay as they were written.
    frame, _ = read_cells(frame, literal, kinds=named_kinds, counts=counts, weights=weights)
    with silenced():  # The learners give their own warnings.
        dataset = read_dataset(
            frame, kinds=kinds, literal=True, counts=counts, weights=weights, dependence=dependence
        )
    if interventions is not None:
        interventions = align_mask(interventions, frame)
    schema = Schema.of(dataset)
    columns = read_columns(frame[list(schema.variables)])
    rows = schema.cases_of(frame, interventions)
    # A unit or a time that was found is not scored, since the held-out rows have new ones.
    scored = schema.in_use(nx.DiGraph())
    scorer = DagScorer(scored, {column.label: column for column in columns}, binned)

    standard: Split | nx.DiGraph
    if truth is None:
        standard = hold_out(dataset, rows, list(columns), holdout, random_state)
        cases = standard.train.counts
        inferred_kinds = dict(zip(dataset.labels, dataset.kinds, strict=True))
    else:
        labels = [label for label in frame.columns if label not in (counts, weights)]
        within_rows, _ = _split_graph(truth, labels, "truth")
        standard = _equivalence_class(within_rows, rows)
        cases = rows.counts
        inferred_kinds = {}
    training = Training(
        frame=frame,
        schema=schema,
        named_kinds=dict(kinds or {}),
        inferred_kinds=inferred_kinds,
        cases=cases,
        interventions=interventions,
        dependence=dependence,
    )
    return _Comparison(training, dataset, rows, scorer, standard).tabulate(learners, show_progress)


@dataclass(frozen=True)
class _Comparison:
    """One table, as the learners see it and as their graphs are judged on it."""

    training: Training
    dataset: Dataset
    rows: Design
    scorer: DagScorer
    standard: Split | nx.DiGraph
    """What a graph is judged by: the held-out cases, or the true graph's equivalence class."""

    def tabulate(self, learners: Mapping[Hashable, Any], show_progress: bool) -> pd.DataFrame:
        """The result of `compare`."""
        table = [
            self._measure(learner)
            for learner in progress(learners.values(), label="Comparing", show=show_progress)
        ]
        figures: tuple[str, ...] = _AGAINST_TRUTH
        if isinstance(self.standard, Split):
            figures = HeldOutScore._fields
            _add_held_out_scores(table, self.standard.test)
            if any(row["optimistic"] for row in table):
                figures = (*figures, "optimistic")
        columns = ["edges", "parameters", *figures, "seconds", "tests", "tests_by_order", "error"]
        index = pd.Index(list(learners), name="learner", tupleize_cols=False)
        return pd.DataFrame(table, index=index, columns=columns)

    def _measure(self, learner: Any) -> dict[str, Any]:
        """One learner's row. If a step fails, the row keeps the figures of the steps before it."""
        row: dict[str, Any] = {"optimistic": is_finished(learner)}
        try:
            run = run_learner(learner, self.training)
            row["seconds"] = run.seconds
            graph, drawn_lags = _split_graph(run.graph, run.labels, "The learner's graph")
            if is_finished(learner):
                _refuse_cycle(graph)
            dag = nx.DiGraph(as_dag(graph))
            row["edges"] = dag.number_of_edges()
            # A leak is no edge, but the network that is fitted has it.
            dag.add_edges_from((source, target) for source, target, lag in run.leaks if not lag)
            lagged_leaks = [(source, target, lag) for source, target, lag in run.leaks if lag]
            lagged = run.lagged + drawn_lags + lagged_leaks
            row["parameters"] = self.scorer.count_parameters(dag)
            if run.tests_by_order is not None:
                row["tests"] = sum(run.tests_by_order.values())
                row["tests_by_order"] = run.tests_by_order
            if not isinstance(self.standard, Split):
                row |= agreement(_equivalence_class(graph, self.rows), self.standard)
            elif lagged:
                row["by_held_out_row"] = self.scorer.log_likelihoods_with_lags(
                    dag, lagged, self.dataset, self.standard
                )
            else:
                row["by_held_out_row"] = self.scorer.log_likelihoods(dag, self.standard)
        except Exception as error:  # Whatever one learner raises, the others still run.
            row["error"] = f"{type(error).__name__}: {error}"
        return row


def _add_held_out_scores(table: list[dict[str, Any]], test: Design) -> None:
    """Sum up each learner's log-likelihoods. This comes last, since it needs the best learner's."""
    scored = [row for row in table if "by_held_out_row" in row]
    if not scored:
        return
    scores = summarize([row.pop("by_held_out_row") for row in scored], test)
    for row, score in zip(scored, scores, strict=True):
        row.update(score._asdict())


def _split_graph(
    graph: Any, labels: list[Hashable], name: str
) -> tuple[nx.DiGraph, list[tuple[Hashable, Hashable, int]]]:
    """The graph within rows, and the source, the target and the lag of each arrow across them."""
    plain = read_any_graph(graph.dag if isinstance(graph, Result) else graph, labels, name).copy()
    lagged = []
    for node in [node for node in plain if node not in labels]:
        lag = read_lag(node, labels)
        if lag is not None and not plain.pred[node]:
            source, steps = lag
            lagged += [(source, target, steps) for target in plain.succ[node]]
            plain.remove_node(node)
    if unknown := [node for node in plain if node not in labels]:
        raise ValueError(f"{name} has nodes that are not columns of data: {listed(unknown)}.")
    return plain, lagged


def _refuse_cycle(graph: nx.DiGraph) -> None:
    """A learner such as PC may end with a cycle, but in a finished graph it is a slip."""
    arrows = nx.DiGraph([(a, b) for a, b in graph.edges if not graph.has_edge(b, a)])
    if cycle := find_cycle_text(arrows):
        raise ValueError(f"The graph has a cycle: {cycle}. Drop one of these arrows.")


def _equivalence_class(graph: nx.DiGraph, rows: Design) -> nx.DiGraph:
    """A DAG's equivalence class, in which an arrow is known if one end was ever set alone."""
    if not nx.is_directed_acyclic_graph(graph):
        return graph
    return class_of(graph, rows.set_apart)
