"""`learn`: a table goes in, a network structure comes out."""

from collections.abc import Hashable, Iterable
from typing import Any

import networkx as nx
import numpy as np

from lowcit.data import Table
from lowcit.data.columns import read_columns
from lowcit.fitting import Schema
from lowcit.graphs.equivalence import class_of
from lowcit.ordering.found import Genetics
from lowcit.search.cautions import report_functions, report_thin_pairs
from lowcit.search.orders import describe_order
from lowcit.search.pipeline import Pipeline
from lowcit.search.reasons import Reasons
from lowcit.search.result import Result
from lowcit.support.arguments import RandomState, check_choice

VARIANTS = ("robust", "paper")


def learn(
    data: Any,
    *,
    order: Iterable[Hashable] | None = None,
    alpha: float = 0.01,
    test: Any = "auto",
    variant: str = "robust",
    knowledge: Any = None,
    max_order: int | None = None,
    choose_next: bool = True,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> Result:
    """Learn a Bayesian network's structure from independence tests of low order.

    After de Campos and Huete (2000). Tests of order 0 and 1 give a prior graph, an ordering
    directs it, and each doubtful arrow is tested given a minimum d-separator. With correct
    tests and a true ordering of a faithful distribution, the result is the true DAG.

    Parameters
    ----------
    data : DataFrame or 2-D array
        A row for each case. An array's columns are labelled 0..n-1. Cells may be missing.
    order : list of labels, optional
        Every column, causes before effects. Without it, an ordering is searched for.
    alpha : float
        The significance level of the tests.
    test : name, test of causal-learn or pgmpy, or callable
        "auto" is a compiled test: calibrated for discrete columns (G-squared in the paper's
        variant), Fisher's z for continuous ones. A callable takes ``(x, y, given)`` by label and
        returns a p-value, or True for independence.
    variant : "robust" or "paper"
        "paper" is the published algorithm. "robust" lets a likelihood guide the search, recovers
        arrows that the prior graph lost, and allows for determinism and thin tables.
    knowledge : Knowledge, BackgroundKnowledge or ExpertKnowledge, optional
    max_order : int, optional
        The largest conditioning set. An arrow that needs a larger one is kept untested.
    choose_next : bool
        In the paper's variant, whether its rule chooses the next parent to test.
    random_state : int, Generator or None
    n_jobs : int, optional
        Threads for compiled tests (None: every core), or joblib workers for slow ones (None:
        joblib's current setting). The graph does not depend on it.
    show_progress : bool
        Whether stages that last over a second show a bar.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> a, b = rng.integers(2, size=(2, 1000))
    >>> table = np.column_stack([a, b, a + b + rng.integers(2, size=1000)])
    >>> sorted(learn(table).cpdag.edges)
    [(0, 2), (1, 2)]
    """
    pipeline = Pipeline(
        data,
        order=order,
        alpha=alpha,
        test=test,
        variant=check_choice(variant, "variant", VARIANTS),
        knowledge=knowledge,
        max_order=max_order,
        random_state=random_state,
        n_jobs=n_jobs,
        show_progress=show_progress,
    )
    found = pipeline.find_order(Genetics())
    refined = pipeline.refine(found, choose_next)
    table, rules = pipeline.table, pipeline.rules
    labels, columns = table.labels, table.frame.columns.tolist()
    index = {label: node for node, label in enumerate(labels)}

    dag, prior_graph = nx.DiGraph(), nx.Graph()
    dag.add_nodes_from(columns)
    dag.add_edges_from(
        (labels[parent], labels[node])
        for node in found.order
        for parent in sorted(refined.parents[node])
    )
    prior_graph.add_nodes_from(columns)
    joined = np.triu(pipeline.low_order.joined)
    prior_graph.add_edges_from((labels[a], labels[b]) for a, b in np.argwhere(joined).tolist())

    def is_known(tail: Hashable, head: Hashable) -> bool:
        a, b = index[tail], index[head]
        return not rules.allowed[b, a] or a in rules.required[b]

    return Result(
        dag=dag,
        cpdag=class_of(dag, is_known),
        order=[labels[node] for node in found.order],
        prior_graph=prior_graph,
        tests_by_order=dict(sorted(pipeline.ledger.tests_by_order.items())),
        variant=variant,
        test=getattr(pipeline.test, "name", pipeline.choice.name),
        alpha=pipeline.setting.alpha,
        rows=len(table.frame),
        missing_share=table.missing_share,
        functions=report_functions(pipeline, refined),
        ordering=describe_order(pipeline, found) if order is None else None,
        reasons=Reasons.of(pipeline, refined, report_thin_pairs(pipeline, refined)),
        schema=_schema_of(table),
    )


def _schema_of(table: Table) -> Schema:
    """Where the tests read every column as one kind, the network is fitted to that kind."""
    kinds = {}
    if table.sample is not None:
        for node, column in enumerate(table.columns):
            if node not in table.set_aside:
                discrete = table.sample.discrete or column.categorical
                kinds[column.label] = "nominal" if discrete else "continuous"
            elif column.identifier:
                kinds[column.label] = "ignored"
    return Schema.of(table.frame, table.columns or read_columns(table.frame), kinds)
