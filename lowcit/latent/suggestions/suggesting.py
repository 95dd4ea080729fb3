"""`suggest`: a table goes in, and out come the hidden variables that it gives evidence of."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import networkx as nx
import numpy as np

from lowcit.data import Dataset, label_key
from lowcit.graphs.dags import find_cycle_text, read_graph_on
from lowcit.latent.estimation.fitting import draw_seed
from lowcit.latent.suggestions.binning import bins_for, choose_bins
from lowcit.latent.suggestions.candidates import MIN_CHILDREN, candidate_groups
from lowcit.latent.suggestions.findings import Findings
from lowcit.latent.suggestions.networks import Parents
from lowcit.latent.suggestions.observed import best_observed
from lowcit.latent.suggestions.search import HiddenSearch
from lowcit.latent.suggestions.suggestion import Suggestion
from lowcit.latent.suggestions.table import SearchTable
from lowcit.learning import Result
from lowcit.learning.learning import draft_graph
from lowcit.learning.options import Options
from lowcit.learning.run import Run
from lowcit.support.arguments import RandomState, check_count
from lowcit.support.warnings import listed, warn

_MIN_RATING_LEVELS = 4
"""An ordered column with fewer levels is as likely to tell classes apart as to rate a quantity."""


def suggest(
    data: Any,
    dag: Any = None,
    *,
    alpha: float = 0.01,
    knowledge: Any = None,
    kinds: Mapping[Hashable, str] | None = None,
    counts: Hashable = None,
    weights: Hashable = None,
    literal: Any = (),
    max_candidates: int = 500,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    show_progress: bool = True,
) -> list[Suggestion]:
    """Propose hidden common causes of a table's columns, with their numbers of states.

    Structural EM adds hidden nodes to the learned network, starting from its dense groups. A node
    is proposed if it has three or more children whose dependence no column explains, and if it
    beats the best network found without it by both BIC, with the effective dimension, and AIC.
    That is evidence for a simpler account, not proof of a cause. For a hidden quantity behind
    measurements or ratings, use `find_factors`.

    Parameters
    ----------
    data : DataFrame or 2-D array
        Columns of any kinds, read as by `lowcit.learn`. Continuous ones are binned, and missing
        cells are summed out.
    dag : a DAG of networkx, pgmpy or causal-learn, or a result of `learn`, optional
        One more source of candidates, and one more observed structure to beat. A structure is
        learned in any case, so that a poor `dag` cannot make a hidden node look needed.
    alpha : float
        The level of the tests. A suggestion must also lead by ln(1 / alpha) nats.
    knowledge : Knowledge, BackgroundKnowledge or ExpertKnowledge, optional
        It holds in every graph. No hidden node points into an exogenous column, or leads from a
        later tier to an earlier one.
    kinds : mapping from label to "nominal", "ordinal", "continuous" or "ignored", optional
        The kinds of the other columns are inferred.
    counts : label, optional
        A column that says how many cases each row stands for.
    weights : label, optional
        A column of survey weights. Their scale means nothing.
    literal : list of labels or True, optional
        Columns whose cells are read as they stand, as in `lowcit.learn`.
    max_candidates : int
        The most groups of columns to try, likeliest first.
    random_state : int, Generator or None
        Seeds the search.
    n_jobs : int, optional
        Threads (None: every core). The result does not depend on it.
    show_progress : bool
        Whether stages that last over a second show a bar.

    Returns
    -------
    list of Suggestion
        Best first. An empty list means that there is no evidence, not that nothing is hidden.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> cause = rng.integers(2, size=(2000, 1))
    >>> (found,) = suggest(cause ^ (rng.random((2000, 5)) < 0.2))
    >>> found.states, found.children
    (2, {0, 1, 2, 3, 4})
    """
    options = Options(
        alpha=alpha,
        knowledge=knowledge,
        kinds=kinds,
        counts=counts,
        weights=weights,
        literal=literal,
        n_jobs=n_jobs,
        show_progress=show_progress,
    )
    max_candidates = check_count(max_candidates, "max_candidates")
    seed = draw_seed(random_state)
    rng = np.random.default_rng(seed)
    dataset = options.read(data, as_independent=True)
    given_parents = None if dag is None else _read_dag(dag, dataset)

    draft = draft_graph(dataset, Run(options, rng, seeks_leaks=False))
    _warn_of_readings(dataset, draft.prior.derived)
    if draft.prior.active.sum() < MIN_CHILDREN:
        return []
    table = SearchTable(draft.prior)

    dags: list[Parents] = [tuple(map(frozenset, table.renumbered(draft.parents)))]
    if given_parents is not None:
        dags.append(_within_knowledge(table, table.renumbered(given_parents)))
    observed = best_observed(table, dags, rng)
    groups = candidate_groups(table, [*dags, observed.draft.parents])
    search = HiddenSearch(observed, groups, rng)
    verdicts = search.run(max_candidates)
    findings = Findings(search.network, verdicts, seed)
    return [Suggestion(name, findings) for name in findings.hidden]


def _read_dag(dag: Any, dataset: Dataset) -> list[list[int]]:
    """The `dag` argument, which may lack some columns, as parents in the dataset's numbers."""
    labels = dataset.source.frame.columns.tolist()
    graph = dag.dag if isinstance(dag, Result) else read_graph_on(dag, labels, "dag")
    unknown = sorted(set(graph) - set(labels), key=label_key)
    if unknown:
        raise ValueError(
            f"dag has nodes that are not variables of data: {listed(unknown)}. Pass a graph on "
            "the observed columns only."
        )
    if cycle := find_cycle_text(graph):
        raise ValueError(
            f"dag has the cycle or undirected edge {cycle}. Pass a DAG, such as the dag of "
            "lowcit.learn, or leave the argument out."
        )
    number = {label: node for node, label in enumerate(dataset.labels)}
    return [[number[tail] for tail in graph.pred.get(label, ())] for label in dataset.labels]


def _within_knowledge(table: SearchTable, parents: list[list[int]]) -> Parents:
    """The required arrows, and those of a DAG that the knowledge leaves room for."""
    graph = nx.empty_graph(table.width, nx.DiGraph)
    graph.add_edges_from(table.rules.required_arrows)
    for head, tails in enumerate(parents):
        for tail in table.strongest(head, tails):
            if table.rules.allowed[tail, head] and not nx.has_path(graph, head, tail):
                graph.add_edge(tail, head)
    return tuple(frozenset(graph.pred[node]) for node in graph)


def _is_graded(dataset: Dataset, node: int) -> bool:
    """Whether a column is a measurement or a rating."""
    kind = dataset.kinds[node]
    if kind == "ordinal":
        return len(dataset.source.column(node).states) >= _MIN_RATING_LEVELS
    return kind == "continuous"


def _warn_of_readings(dataset: Dataset, derived: Collection[int]) -> None:
    """Say which columns are binned, and which are left out as functions of others."""
    labels = dataset.labels
    usable = dataset.active.nonzero()[0].tolist()
    binned = [labels[node] for node in usable if choose_bins(dataset, node)]
    graded = [labels[node] for node in usable if _is_graded(dataset, node)]
    sentences = []
    if binned:
        sentences.append(
            f"Columns of measurements are cut into at most {bins_for(dataset)} equally full "
            f"bins: {listed(binned)}. A suggestion's discretize() cuts other rows alike."
        )
    if len(graded) >= MIN_CHILDREN:
        sentences.append(
            "suggest looks for hidden classes. For a hidden quantity behind measurements or "
            f"ratings such as {listed(graded)}, use latent.find_factors."
        )
    if sentences:
        warn(" ".join(sentences))
    if derived:
        functions = [labels[node] for node in sorted(derived)]
        warn(
            f"Some columns are a copy or a function of others: {listed(functions)}. Each gets "
            "arrows from its sources alone, and none from a hidden variable."
        )
