"""What each stage of the default learner contributes, by running it without that stage."""

import contextlib
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

from timing import learn, timed  # isort: skip

import dense
import networkx as nx
import numpy as np
import pandas as pd
import report
from suites import SEEDS, SUITES

from lowcit.graphs.orderings import Genetics
from lowcit.learning import learning, proposing
from lowcit.search import breeding, ordering
from lowcit.search.ordering import OrderSearch
from lowcit.search.pruning import Pruner

Learner = Callable[[pd.DataFrame], nx.DiGraph]
_confirm_at_once = Pruner._confirm_at_once


def _with(*patches: Any, **options: Any) -> Learner:
    def learner(frame: pd.DataFrame) -> nx.DiGraph:
        with contextlib.ExitStack() as stack:
            for patch in patches:
                stack.enter_context(patch)
            return learn(frame, **options).dag

    return learner


def _genetics(*patches: Any, **settings: Any) -> Learner:
    return _with(*patches, mock.patch.object(learning, "Genetics", partial(Genetics, **settings)))


def _from_all_pairs(
    score: Any, associations: np.ndarray, related: np.ndarray, *others: Any
) -> OrderSearch:
    """Every pair is as likely a candidate as any other."""
    shuffled = np.random.default_rng(0).random(associations.shape)
    return OrderSearch(score, shuffled + shuffled.T, np.ones_like(related), *others)


def _confirm_all(pruner: Pruner, proposals: list[list[int]]) -> set[int]:
    _confirm_at_once(pruner, proposals)  # for the record of each arrow
    return set(range(len(proposals)))


LEARNERS: dict[str, Learner] = {
    "The default": _with(),
    "No prior graph: candidates at random": _with(
        mock.patch.object(proposing, "OrderSearch", _from_all_pairs)
    ),
    "Only the prior graph: no lost pair returns": _with(
        mock.patch.object(OrderSearch, "widen", return_value=False)
    ),
    "A population of one": _genetics(population=1),
    "No crossover": _genetics(crossover=0.0),
    "No mutation": _genetics(mutation=0.0),
    "A population of one, and no mutation": _genetics(population=1, mutation=0.0),
    "No test removes an arrow": _with(mock.patch.object(Pruner, "_confirm_at_once", _confirm_all)),
    "No score (`score=None`)": _with(score=None),
    'The paper\'s variant (`variant="paper"`)': _with(variant="paper"),
}
_SLOW = list(LEARNERS)[-2:]
_MAX_SLOW_NODES = 26
"""Without a score, the search takes seconds for a larger table."""


def stages() -> str:
    """The first seed of three suites; and its small tables, on which all the learners are run."""
    titles = {"papers": "Networks from papers", "mixed": "Mixed", "standard": "Standard"}
    chosen = {
        title: [case for case in SUITES[name].cases if case.seed == SEEDS[0]]
        for name, title in titles.items()
    }
    every = list(itertools.chain(*chosen.values()))
    small = [case for case in every if len(case.dag) <= _MAX_SLOW_NODES and len(case.frame) <= 1000]
    rows = []
    for name, learner in LEARNERS.items():
        shd = {case: case.shd(learner(case.frame)) for case in (small if name in _SLOW else every)}
        sums = (
            sum(map(shd.get, cases)) if shd.keys() >= set(cases) else None
            for cases in (*chosen.values(), small)
        )
        rows.append([name, *sums])
    return report.markdown(["Summed SHD", *chosen, f"The {len(small)} small tables"], rows)


def _alone(sweeps: int) -> Learner:
    """One ordering has no rival to show where the table is hard, so all of it is annealed."""
    return _genetics(
        mock.patch.object(ordering, "find_disputed", lambda climber, _: np.arange(climber.nodes)),
        mock.patch.object(ordering, "cross_orderings", lambda *_: None),
        mock.patch.object(breeding, "_SWEEPS", sweeps),
        population=1,
    )


OPERATORS: dict[str, Learner] = {
    "The default": _with(),
    "No crossover": _genetics(crossover=0.0),
    "No mutation": _genetics(mutation=0.0),
    "Neither: the best of 10 climbs": _genetics(population=10, crossover=0.0, mutation=0.0),
    "One ordering, with reversals": _genetics(population=1),
    "One ordering, with reversals and long annealing": _alone(24),
}


def operators() -> str:
    """The genetic operators on dense linear tables, against searches that take about as long."""
    groups = [dense.linear_cases(sizes) for sizes in (dense.DENSE, dense.DENSEST)]
    rows: list[list[Any]] = []
    learn(groups[0][0].frame)
    for name, learner in OPERATORS.items():
        rows.append([name])
        for cases in groups:
            graphs, seconds = zip(*(timed(learner, case.frame) for case in cases), strict=True)
            errors = sum(case.shd(graph) for case, graph in zip(cases, graphs, strict=True))
            rows[-1] += [errors, sum(seconds)]
    titles = f"{len(groups[0])} dense tables", "Seconds", f"The {len(groups[1])} densest", "Seconds"
    return report.markdown(["Summed SHD", *titles], rows)


PARTS = report.by_name(stages, operators)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
