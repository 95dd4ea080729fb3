"""The user's table and graph, checked and numbered for the search."""

from collections.abc import Hashable, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from lowcit.data import as_frame, label_key
from lowcit.data.columns import FEW_VALUES, read_columns
from lowcit.data.kinds import classify
from lowcit.graphs.dags import find_cycle_text, read_graph_on
from lowcit.latent.observations import Observations, merge_rows, read_observations
from lowcit.learning import Result, learn
from lowcit.support.warnings import listed, silenced, warn

_MOST_LEARNER_ROWS = 200_000


def read_usable(data: Any, counts: Hashable) -> tuple[Observations | None, list[Hashable]]:
    """The columns that can take part, if there are any, and the labels of all columns."""
    frame = as_frame(data, least_rows=2 if counts is None else 1)
    if not isinstance(counts, Hashable):
        raise TypeError(f"counts must name a column of data, not be a {type(counts).__name__}.")
    columns = [column for column in read_columns(frame) if column.label != counts]
    labels = [column.label for column in columns]
    columns.sort(key=lambda column: label_key(column.label))
    if idle := [c.label for c in columns if len(c.states) < 2]:
        warn(f"Constant or all-missing columns say nothing and are left out: {listed(idle)}.")
    if keys := [c.label for c in columns if classify(c)[0] == "ignored"]:
        warn(
            "Columns with a new value in nearly every row look like identifiers and are left "
            f"out: {listed(keys)}. To use one, bin it or make it categorical."
        )
    left_out = {*idle, *keys}
    if not (used := [column for column in columns if column.label not in left_out]):
        return None, labels
    observations = read_observations(frame, [column.label for column in used], counts)
    for column in used:
        classify(column, "nominal")
    if counts is None and len(observations.weights) == len(frame):
        for label in labels:
            if isinstance(label, str) and label.casefold() in ("count", "counts", "freq"):
                warn(f"Each row was taken for one case. For frequencies, pass counts={label!r}.")
    if wide := [column.label for column in used if column.measurement]:
        warn(
            f"Whole-number columns with over {FEW_VALUES} values are treated as unordered states: "
            f"{listed(wide)}. If they are measurements, such as age, bin them (pandas.qcut); if "
            "they are codes, make them categorical."
        )
    return observations, labels


def read_dag(dag: Any, labels: list[Hashable], usable: Sequence[Hashable]) -> nx.DiGraph:
    """The `dag` argument, which may lack some columns, on the numbers of the usable ones."""
    graph = dag.dag if isinstance(dag, Result) else read_graph_on(dag, labels, "dag")
    if unknown := sorted(set(graph) - set(labels), key=label_key):
        raise ValueError(
            f"dag has nodes that are not variables of data: {listed(unknown)}. Pass a graph on "
            "the observed columns only."
        )
    if cycle := find_cycle_text(graph):
        raise ValueError(
            f"dag has the cycle or undirected edge {cycle}. Pass a DAG, such as the dag of "
            "lowcit.learn, or leave the argument out."
        )
    number = {label: at for at, label in enumerate(usable)}
    numbered = nx.empty_graph(len(usable), nx.DiGraph)
    numbered.add_edges_from((number[a], number[b]) for a, b in graph.subgraph(usable).edges)
    return numbered


def by_frequency(observations: Observations) -> tuple[Observations, list[np.ndarray]]:
    """The table with each column's commonest state first, and the old code of each new one.

    The search then does not depend on what the states are called.
    """
    codes, states, old_codes = np.empty_like(observations.codes), [], []
    for at, (column, own) in enumerate(zip(observations.codes, observations.states, strict=True)):
        totals = np.bincount(column + 1, observations.weights, len(own) + 1)[1:]
        old_codes.append(np.argsort(-totals, kind="stable"))
        codes[at] = np.append(old_codes[-1].argsort(), -1)[column]
        states.append(tuple(own[code] for code in old_codes[-1]))
    merged = merge_rows(codes, observations.weights)
    return Observations(observations.columns, tuple(states), *merged), old_codes


def learn_structure(observations: Observations, alpha: float, seed: int, show: bool) -> Result:
    """`learn` on numbered columns, and on an even sample of the cases if there are very many."""
    share = min(1.0, _MOST_LEARNER_ROWS / observations.size)
    repeats = np.diff(np.rint(observations.weights.cumsum() * share), prepend=0).astype(int)
    frame = pd.DataFrame(
        {
            at: pd.Categorical.from_codes(column.repeat(repeats), range(len(states)))
            for at, (column, states) in enumerate(
                zip(observations.codes, observations.states, strict=True)
            )
        }
    )
    # Its warnings would name the columns by number, and advise on arguments that suggest lacks.
    with silenced():
        learned = learn(frame, alpha=alpha, random_state=seed, n_jobs=1, show_progress=show)
    if derived := [
        label for at, label in enumerate(observations.columns) if at in learned.functions
    ]:
        warn(
            f"Some columns are a copy or a function of others: {listed(derived)}. The data cannot "
            "always tell which of them is a hidden variable's child; drop a derived column."
        )
    return learned
