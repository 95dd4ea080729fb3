"""`find_factors`: which columns share a hidden cause, and the graph around those causes."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from lowcit.data import Dataset
from lowcit.graphs.knowledge import Rules, make_rules, read_knowledge
from lowcit.latent.estimation.fitting import draw_seed
from lowcit.latent.linear.estimation import estimate
from lowcit.latent.linear.judging import Outcome, search_factors
from lowcit.latent.linear.measurements import Measurements, is_numeric
from lowcit.latent.linear.model import LinearModel
from lowcit.latent.linear.result import LinearFit
from lowcit.latent.linear.structure import Problem
from lowcit.latent.suggestions.findings import unused_names
from lowcit.learning.options import Options
from lowcit.support.arguments import RandomState
from lowcit.support.warnings import abridged, listed, warn

MAX_COLUMNS = 400
"""The most columns of a search, whose time grows with about their fourth power."""


def find_factors(
    data: Any,
    *,
    knowledge: Any = None,
    alpha: float = 0.01,
    kinds: Mapping[Hashable, str] | None = None,
    counts: Hashable = None,
    weights: Hashable = None,
    literal: Any = (),
    random_state: RandomState = 0,
    show_progress: bool = True,
) -> LinearFit:
    """Find the hidden causes of measurements and ratings, and the graph around them.

    Factor analysis proposes groups of columns. Structural EM then learns a linear network with a
    hidden node above each group, and drops every node that copies a column or that arrows can
    replace. The network must beat the best one without hidden nodes, or that one is returned.
    This is evidence for a simpler account, not proof of a cause.

    Parameters
    ----------
    data : DataFrame or 2-D array
        Read as by `lowcit.learn`, with each row taken for an independent case. A column of three
        or more unordered categories is left out, with a warning. Missing cells are summed out.
    knowledge : Knowledge, BackgroundKnowledge or ExpertKnowledge, optional
        On the columns. No hidden node points into an exogenous column, or leads round a forbidden
        arrow or from a later tier to an earlier one.
    alpha : float
        The level of the test that a hidden node is no copy of a column. The network must also
        lead the best one without hidden nodes by ln(1 / alpha) nats.
    kinds : mapping from label to "nominal", "ordinal", "continuous" or "ignored", optional
        The kinds of the other columns are inferred.
    counts : label, optional
        A column that says how many cases each row stands for.
    weights : label, optional
        A column of survey weights. Their scale means nothing.
    literal : list of labels or True, optional
        Columns whose cells are read as they stand, as in `lowcit.learn`.
    random_state : int, Generator or None
        Seeds the search.
    show_progress : bool
        Whether a search that lasts over a second shows a bar.

    Returns
    -------
    LinearFit
        Its `children` has the columns of each hidden node, and `gains` the evidence for it. The
        nodes are named "H1", "H2", ..., the best supported first. Both are empty if there is none.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> find_factors(rng.normal(size=(500, 1)) + rng.normal(size=(500, 5))).children
    {'H1': {0, 1, 2, 3, 4}}
    """
    options = Options(alpha=alpha, kinds=kinds, counts=counts, weights=weights, literal=literal)
    seed = draw_seed(random_state)
    dataset = options.read(data, as_independent=True)
    rules = make_rules(read_knowledge(knowledge, dataset.given_labels), None, dataset.labels)
    measurements = _usable_measurements(dataset)
    known = ~np.isnan(measurements.values)
    spread = np.sqrt(measurements.covariance.diagonal())
    problem = Problem(
        correlation=measurements.covariance / np.outer(spread, spread),
        cases=measurements.size,
        known_together=(known.T * measurements.design.mass) @ known / measurements.size,
        rules=_rules_on(rules, dataset, measurements),
        rng=np.random.default_rng(seed),
    )
    outcome = search_factors(problem, options.alpha, show_progress)
    best_first = sorted(outcome.gains, key=lambda node: -outcome.gains[node])
    names: dict[int, Hashable] = dict(enumerate(measurements.columns))
    names.update(zip(best_first, unused_names(dataset), strict=False))
    model = _model_of(outcome, names)
    gains = {names[node]: outcome.gains[node] for node in best_first}
    fitted = LinearFit(model, measurements, estimate(model, measurements, seed), gains)
    for problem_text in fitted.problems:
        warn(problem_text)
    return fitted


def _usable_measurements(dataset: Dataset) -> Measurements:
    """The columns that a linear model can hold. A warning names the others."""
    columns = {}
    categories = []
    for node in dataset.active_nodes:
        column = dataset.source.column(node)
        if is_numeric(column) and (dataset.kinds[node] != "nominal" or len(column.states) == 2):
            columns[column.label] = column
        else:
            categories.append(column.label)
    if categories:
        warn(
            f"A linear model cannot hold unordered categories, so {listed(categories)} are left "
            "out. If such a column has an order, make it an ordered categorical. For a column of "
            "numbers it is enough to name it as 'ordinal' in kinds."
        )
    if not columns:
        raise ValueError("data has no usable column of numbers. For categories, use suggest.")
    if len(columns) > MAX_COLUMNS:
        raise ValueError(
            f"data is too wide: {len(columns):,} columns of numbers, of {MAX_COLUMNS} at most. "
            "Select fewer."
        )
    reasons = []
    measurements = Measurements.of(dataset.source, list(columns.values()))
    while flaw := measurements.find_flaw():
        reasons.append(f"{flaw.column!r} {flaw.reason}")
        del columns[flaw.column]
        measurements = Measurements.of(dataset.source, list(columns.values()))
    if reasons:
        warn(f"Some columns are left out, because {abridged(reasons, '; ')}.")
    return measurements


def _rules_on(rules: Rules, dataset: Dataset, measurements: Measurements) -> Rules:
    """The knowledge on the usable columns alone."""
    kept = [dataset.labels.index(label) for label in measurements.columns]
    lost = sorted({node for arrow in rules.required_arrows for node in arrow}.difference(kept))
    if lost:
        raise ValueError(
            f"The knowledge requires an arrow of {listed(dataset.labels[node] for node in lost)}, "
            "which a linear model cannot hold. Drop that arrow, or convert the column to numbers."
        )
    return replace(
        rules,
        allowed=rules.allowed[np.ix_(kept, kept)],
        required=[[kept.index(tail) for tail in rules.required[head]] for head in kept],
        tier=rules.tier[kept],
        exogenous=rules.exogenous[kept],
    )


def _model_of(outcome: Outcome, names: dict[int, Hashable]) -> LinearModel:
    return LinearModel(
        nx.relabel_nodes(outcome.graph, names),
        hidden=[names[node] for node in outcome.gains],
        correlated=[(names[first], names[second]) for first, second in outcome.correlated],
    )
