"""Learning with a test that may never look at the table.

A callable may wrap a real test, which does far better with the score's help, or be an oracle, which
must not be misled by whatever the table holds. Its answers tell which.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from lowcit.data import Dataset
from lowcit.families import choose_features
from lowcit.graphs._kernels import as_bits
from lowcit.graphs.orderings import Genetics
from lowcit.independence.choice import default_test
from lowcit.independence.low_order import MARGINAL
from lowcit.independence.outside import OutsideTest
from lowcit.independence.protocol import INDEPENDENT, P_VALUE
from lowcit.learning.options import Options
from lowcit.learning.problem import MAX_OUTSIDE_TABLE_COLUMNS
from lowcit.learning.recipes import Structure, solve, solve_with_lags
from lowcit.paper.ordering import StatementFitness
from lowcit.support.arguments import generator
from lowcit.support.warnings import silenced

_CLEARLY_DEPENDENT, _UNSUSPECTED = 1e-6, 0.2
_MAX_CONFLICTS = 0.25


def learn_structure(data: Any, options: Options, genetics: Genetics) -> Structure:
    """Read the table if the test is about it, and learn."""
    rng = generator(options.random_state)
    if options.test.reading is not None:
        return solve_with_lags(options.read(data), options, rng, genetics)
    blank = options.leave_unread(data)
    test, alone = (
        options.test.build(choose_features(blank), options.alpha),
        replace(options, score=None),
    )
    assert isinstance(test, OutsideTest)
    try:
        with silenced():
            dataset = options.read(data)
    except (ValueError, TypeError):
        return solve(blank, alone, rng, genetics, test)
    blank = _described_as(blank, dataset)
    if options.score is None or options.test.is_oracle:
        return solve(blank, alone, rng, genetics, test)
    agrees, graded = _compare(test, dataset, options)
    if not agrees:
        return solve(blank, alone, rng, genetics, test)
    if not graded and (options.order or len(dataset.labels) <= MAX_OUTSIDE_TABLE_COLUMNS):
        structure = solve(blank, alone, copy.deepcopy(rng), genetics, test)
        if _fits_every_statement(structure):
            return structure
    dataset = options.read(data)  # now with its warnings
    test.builtin = default_test(choose_features(dataset), options.alpha)
    return solve(dataset, options, rng, genetics, test)


def _described_as(blank: Dataset, dataset: Dataset) -> Dataset:
    """Still with no rows, but with the kinds, states and bins that a fit to the table needs."""
    kinds = [
        unread if node in dataset.set_aside else kind
        for node, (unread, kind) in enumerate(zip(blank.kinds, dataset.kinds, strict=True))
    ]
    columns = {n: own for n, own in dataset.source.columns.items() if n not in dataset.set_aside}
    return replace(blank, kinds=kinds, source=replace(dataset.source, columns=columns))


def _compare(test: OutsideTest, dataset: Dataset, options: Options) -> tuple[bool, bool]:
    """Whether the test's marginal answers are about this table, and whether they have degrees."""
    pairs = np.ascontiguousarray(np.argwhere(np.triu(np.outer(dataset.active, dataset.active), 1)))
    if not len(pairs) or not len(dataset.design.counts):
        return False, False
    theirs = test.run(pairs, options.workers)
    ours = default_test(choose_features(dataset), options.alpha).run(pairs, options.workers, True)[
        :, P_VALUE
    ]
    dependent, clear = theirs[:, INDEPENDENT] == 0, ours < _CLEARLY_DEPENDENT
    conflicts = (dependent & (ours > _UNSUSPECTED)) | (~dependent & clear)
    agrees = conflicts.sum() <= _MAX_CONFLICTS * (dependent | clear).sum()
    return bool(agrees), len(np.unique(theirs[:, P_VALUE])) > 2


def _fits_every_statement(structure: Structure) -> bool:
    """An oracle's answers are those of some DAG exactly; a real test's hardly ever are."""
    problem, refiner = structure.problem, structure.refiner
    found = problem.low_order
    if found.independent is None:
        found = replace(found, independent=as_bits(found.separator == MARGINAL)[None])
    fitness = StatementFitness(found, problem.rules, problem.active)
    return fitness.of_graph(refiner.order, refiner.parents) == 0
