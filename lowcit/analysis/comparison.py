"""`compare`: several learners on one table."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from lowcit.analysis.learners import Training, run
from lowcit.analysis.measures import Scorer, agreement, as_dag, summarize
from lowcit.data import Dataset, as_frame, label_key, read_dataset
from lowcit.data.cells import read_cells
from lowcit.data.columns import Column, read_columns
from lowcit.data.dependence import Dependence
from lowcit.data.design import Design, align_mask, draw_cases
from lowcit.data.kinds import IGNORED, check_kinds
from lowcit.data.timeline import name_lag
from lowcit.graphs.dags import read_graph_on
from lowcit.graphs.equivalence import class_of
from lowcit.networks import Schema
from lowcit.support.arguments import RandomState, check_alpha, generator
from lowcit.support.progress import progress
from lowcit.support.warnings import listed, silenced, warn

_AGAINST_TRUTH = ["shd", "precision", "recall", "arrow_precision", "arrow_recall"]
_MIN_HELD_UNITS = 2
_HELD_OUT = ["log_likelihood", "standard_error", "paired_error"]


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
    learners : mapping from a name to a learner
        A learner is a causal-learn function such as `pc` or `ges`, or a `functools.partial` of
        one, which gets a numeric array; a pgmpy estimator, a copy of which is fitted with the
        discrete columns as categoricals; or any other callable, such as `lowcit.learn`, which
        gets the DataFrame and returns a graph or result of any of the three packages.
    data : DataFrame or 2-D array
        A row for each case, with columns of any kinds. Cells may be missing.
    truth : graph, adjacency matrix, or list or DataFrame of arrows, optional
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
    """
    if not isinstance(learners, Mapping) or not learners:
        raise TypeError("learners must map names to learners, such as {'lowcit': lowcit.learn}.")
    frame, holdout = as_frame(data, least_rows=2), check_alpha(holdout, "holdout")
    dependence = Dependence(time, groups, lags, allowed_for=True)
    unread = {**check_kinds(kinds, frame), **dict.fromkeys({dependence.unit} - {None}, IGNORED)}
    frame, _ = read_cells(frame, literal, kinds=unread, counts=counts, weights=weights)
    with silenced():  # the learners give their own warnings
        dataset = read_dataset(
            frame, kinds=kinds, literal=True, counts=counts, weights=weights, dependence=dependence
        )
    interventions = None if interventions is None else align_mask(interventions, frame)
    schema, inferred = Schema.of(dataset), {}
    columns = {column.label: column for column in read_columns(frame[list(schema.variables)])}
    rows, scorer = schema.rows_of(frame, interventions), Scorer(schema, columns, binned)
    if truth is None:
        inferred = dict(zip(dataset.labels, dataset.kinds, strict=True))
        if dataset.design.repeats > 1:
            rows = _without_repeats(dataset, rows)
        if dataset.design.dependent:
            kept, held = _hold_out_apart(dataset, holdout, random_state)
        else:
            held = _hold_out(list(columns.values()), rows, holdout, random_state)
            kept = rows.counts - held
        train, test = rows.recounted(kept), rows.recounted(held)
    else:
        labels = [label for label in frame.columns if label not in (counts, weights)]
        train, truth = rows, _class(_graph_on(_as_graph(truth, labels), labels, "truth"), rows)
    training = Training(
        frame, schema, dict(kinds or {}), inferred, train.counts, interventions, dependence
    )

    scores: dict[int, np.ndarray] = {}
    table: list[dict[str, Any]] = []
    for at, learner in enumerate(
        progress(learners.values(), label="Comparing", show=show_progress)
    ):
        row: dict[str, Any] = {}
        table.append(row)
        try:
            output, labels, row["seconds"], by_order, lagged = run(learner, training)
            graph = _graph_on(output, labels, "The learner's graph")
            dag = as_dag(graph)
            row |= {"edges": dag.number_of_edges(), "parameters": scorer.parameters(dag)}
            if by_order is not None:
                row |= {"tests": sum(by_order.values()), "tests_by_order": by_order}
            if truth is None and lagged:
                scores[at] = _score_with_lags(dataset, schema, dag, lagged, train, test, binned)
            elif truth is None:
                scores[at] = scorer.log_likelihood(dag, train, test)
            else:
                row |= agreement(_class(graph, rows), truth)
        except Exception as error:  # whatever one learner raises, the others still run
            row["error"] = f"{type(error).__name__}: {error}"
    if scores:
        for at, summary in zip(scores, summarize(list(scores.values()), test), strict=True):
            table[at] |= dict(zip(_HELD_OUT, summary, strict=True))
    figures = _HELD_OUT if truth is None else _AGAINST_TRUTH
    return pd.DataFrame(
        table,
        index=pd.Index(list(learners), name="learner", tupleize_cols=False),
        columns=["edges", "parameters", *figures, "seconds", "tests", "tests_by_order", "error"],
    )


def _without_repeats(dataset: Dataset, rows: Design) -> Design:
    warn(
        f"Rows are repeated far beyond chance, and a held-out row must have no copy among the "
        f"others, so the {len(rows.counts):,} rows count as {dataset.design.counts.sum():,}. "
        "If each repeat is a case of its own, add a column of ones and name it as counts=."
    )
    return rows.recounted(np.bincount(dataset.examples, dataset.design.counts, len(rows.counts)))


def _hold_out_apart(
    dataset: Dataset, share: float, random_state: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """The cases to learn from and those kept back: whole units, or the end of a series."""
    design, source = dataset.design, dataset.source.design
    blocks = np.unique(design.unit_codes, return_inverse=True)[1]
    if design.steps is not None and share * (blocks.max() + 1) < _MIN_HELD_UNITS:
        blocks = np.unique(design.steps, return_inverse=True)[1]
    else:
        blocks = generator(random_state).permutation(blocks.max() + 1)[blocks]
    last = blocks >= np.clip(round((1 - share) * (blocks.max() + 1)), 1, blocks.max())
    kept, held = np.zeros((2, len(source.counts)))
    kept[dataset.examples], held[dataset.examples] = design.counts * ~last, design.counts * last
    return kept, held


def _score_with_lags(
    dataset: Dataset,
    schema: Schema,
    dag: nx.DiGraph,
    lagged: list[tuple[Hashable, Hashable, int]],
    train: Design,
    test: Design,
    binned: bool,
) -> np.ndarray:
    """Each held-out row given the rows before it, which count as set and so are not scored."""
    if dataset.source.timeline is None or dataset.source.timeline.time is None:
        raise ValueError("This learner found lags, so compare must be given time= too.")
    lags = {name_lag(source, lag): (source, lag) for source, _, lag in lagged}
    frame = replace(dataset.source.timeline, lags=lags).with_lags(dataset.source.frame)
    variables = schema.variables | {name: schema.variables[lags[name][0]] for name in lags}
    columns = {column.label: column for column in read_columns(frame[list(variables)])}
    unrolled = nx.DiGraph(dag)
    unrolled.add_edges_from((name_lag(source, lag), target) for source, target, lag in lagged)
    given = dict.fromkeys(lags, np.ones(len(frame), bool))
    train, test = (replace(rows, is_set=rows.is_set | given) for rows in (train, test))
    with silenced():  # of the lags' own families, which have no rows to be fitted to
        scorer = Scorer(replace(schema, variables=variables), columns, binned)
        return scorer.log_likelihood(unrolled, train, test)


def _hold_out(
    columns: list[Column], rows: Design, share: float, random_state: RandomState
) -> np.ndarray:
    """How many of each row's cases are kept back, however the table was sorted."""
    codes = [column.codes for column in sorted(columns, key=lambda c: label_key(c.label))]
    informative = np.any([cells >= 0 for cells in codes], axis=0) & (rows.weights > 0)
    by_content = np.lexsort([rows.counts, rows.weights, *rows.is_set.values(), *codes])
    cases = (rows.counts * informative).astype(np.int64)[by_content]
    if (total := int(cases.sum())) < 2:
        raise ValueError("To hold some out, data needs at least two cases with a cell to score.")
    held, wanted = np.zeros(len(cases)), min(max(round(share * total), 1), total - 1)
    held[by_content] = draw_cases(cases, wanted, generator(random_state))
    return held


def _as_graph(truth: Any, labels: list[Hashable]) -> Any:
    if isinstance(truth, pd.DataFrame) and set(truth.index) == set(truth.columns) != {0, 1}:
        return nx.from_pandas_adjacency(truth, create_using=nx.DiGraph)
    if isinstance(truth, np.ndarray) and truth.ndim == 2 and len(set(truth.shape)) == 1:
        if len(truth) == len(labels) and np.isin(truth, (0, 1)).all():
            return nx.DiGraph((labels[a], labels[b]) for a, b in np.argwhere(truth).tolist())
        if len(truth) > 2:
            raise ValueError(
                f"An adjacency matrix as truth must be {len(labels)} by {len(labels)}, in the "
                "order of the columns, and hold only 0 and 1."
            )
    if isinstance(truth, nx.Graph | str) or not isinstance(truth, Iterable):
        return truth
    graph = nx.DiGraph()
    for row in truth.itertuples(index=False) if isinstance(truth, pd.DataFrame) else truth:
        cells = list(row) if isinstance(row, Iterable) and not isinstance(row, str) else []
        if len(cells) < 2:
            raise ValueError(f"truth must list arrows as (source, target), but holds {row!r}.")
        source, target, *notes = cells
        graph.add_edges_from([(source, target)] + [(target, source)] * ("undirected" in notes))
    return graph


def _graph_on(graph: Any, labels: list[Hashable], name: str) -> nx.DiGraph:
    """A graph on all the labels. An edge of a PAG, other than ``-->``, is two arcs with marks."""
    if (marks := getattr(graph, "marks", None)) is None:
        plain = nx.DiGraph(read_graph_on(graph, labels, name))
    else:
        plain = nx.DiGraph()
        for (a, b), mark in marks.items():
            if (marks[b, a], mark) != ("arrow", "tail"):
                plain.add_edge(a, b, mark=mark)
    if unknown := [node for node in plain if node not in labels]:
        raise ValueError(f"{name} has nodes that are not columns of data: {listed(unknown)}.")
    plain.add_nodes_from(labels)
    return plain


def _class(graph: nx.DiGraph, rows: Design) -> nx.DiGraph:
    """A DAG's equivalence class, in which an arrow is known if one end was ever set alone."""
    if not nx.is_directed_acyclic_graph(graph):
        return graph
    return class_of(graph, rows.set_apart)
