"""The first stage: reading the table, if the test is about it.

A callable may wrap a real test, which does far better with the score's help, or be an oracle, which
must not be misled by whatever the table holds. Its answers tell which. An oracle is then one kind
of test: it gets a table with no rows, and a run with no score.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from lowcit.data import Dataset
from lowcit.families import choose_features
from lowcit.graphs._kernels import as_bits
from lowcit.independence.choice import default_test
from lowcit.independence.low_order import MARGINAL
from lowcit.independence.outside import OutsideTest
from lowcit.independence.protocol import INDEPENDENT, P_VALUE
from lowcit.learning.by_tests import draft_by_tests
from lowcit.learning.run import Run
from lowcit.learning.screening import MAX_OUTSIDE_TABLE_COLUMNS, screen
from lowcit.paper.ordering import StatementFitness
from lowcit.support.warnings import silenced

_CLEARLY_DEPENDENT = 1e-6
"""A p-value of lowcit's own test at which any real test of the same rows would reject too."""
_UNSUSPECTED = 0.2
"""One at which a real test would hardly reject."""
_MAX_CONFLICTS = 0.25
"""Of the dependent pairs. Two real tests differ on a few, as where one cannot see a curve."""


def read(data: Any, run: Run) -> tuple[Dataset, Run]:
    """The table, and the run as it goes on once the test is known to be real or an oracle."""
    options = run.options
    if options.test.reading is not None:
        return options.read(data), run

    blank = options.leave_unread(data)
    test = options.test.build(choose_features(blank), options.alpha)
    assert isinstance(test, OutsideTest)
    as_oracle = replace(run, options=replace(options, score=None), asked_test=test)
    try:
        with silenced():
            dataset = options.read(data)
    except (ValueError, TypeError):
        return blank, as_oracle
    blank = _described_as(blank, dataset)
    if options.score is None or _is_oracle(test, dataset, blank, as_oracle):
        return blank, as_oracle

    # The rows are going to be used, so they are read again with their warnings.
    dataset = options.read(data)
    test.builtin = default_test(choose_features(dataset), options.alpha)
    return dataset, replace(run, asked_test=test)


def has_degrees(p_values: np.ndarray) -> bool:
    """Whether these answers are more than yes and no."""
    return len(np.unique(p_values[~np.isnan(p_values)])) > 2


def _described_as(blank: Dataset, dataset: Dataset) -> Dataset:
    """Still with no rows, but with the kinds, states and bins that a fit to the table needs."""
    kinds = list(dataset.kinds)
    columns = dict(dataset.source.columns)
    for node in dataset.set_aside:
        kinds[node] = blank.kinds[node]
        columns.pop(node, None)
    return replace(blank, kinds=kinds, source=replace(dataset.source, columns=columns))


def _is_oracle(test: OutsideTest, dataset: Dataset, blank: Dataset, run: Run) -> bool:
    """Whether it is one by name, is not about this table, or answers as no real test could."""
    options = run.options
    pairs = np.argwhere(np.triu(np.outer(dataset.active, dataset.active), 1))
    if options.test.is_oracle or not len(pairs) or dataset.is_blank:
        return True
    pairs = np.ascontiguousarray(pairs)
    answers = test.run(pairs, options.workers)
    builtin = default_test(choose_features(dataset), options.alpha)
    expected = builtin.run(pairs, options.workers, screening=True)
    if _disagree(answers[:, INDEPENDENT] == 0, expected[:, P_VALUE]):
        return True
    affordable = options.order or len(dataset.labels) <= MAX_OUTSIDE_TABLE_COLUMNS
    if has_degrees(answers[:, P_VALUE]) or not affordable:
        return False
    return _fits_every_statement(blank, run)


def _disagree(dependent: np.ndarray, p_values: np.ndarray) -> bool:
    """Whether a test's marginal answers are too far from lowcit's own p-values for these rows."""
    clear = p_values < _CLEARLY_DEPENDENT
    invented = dependent & (p_values > _UNSUSPECTED)
    missed = ~dependent & clear
    return bool((invented | missed).sum() > _MAX_CONFLICTS * (dependent | clear).sum())


def _fits_every_statement(blank: Dataset, run: Run) -> bool:
    """An oracle's answers are those of some DAG exactly; a real test's hardly ever are.

    The trial learns a graph, but the test keeps its answers, so the real run asks none again.
    """
    trial = replace(run, rng=copy.deepcopy(run.rng))
    prior = screen(choose_features(blank), trial)
    draft = draft_by_tests(prior)
    low_order = prior.low_order
    if low_order.independent is None:
        marginal = as_bits(low_order.separator == MARGINAL)
        low_order = replace(low_order, independent=marginal[None])
    fitness = StatementFitness(low_order, prior.rules, prior.active)
    parents = [list(family) for family in draft.parents]
    return fitness.of_graph(list(draft.order), parents) == 0
