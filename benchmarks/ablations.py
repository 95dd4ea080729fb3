"""What each stage of the default learner contributes, by running it without that stage."""

import itertools
from collections.abc import Callable
from typing import Any

from timing import learn, timed  # isort: skip

import dense
import networkx as nx
import pandas as pd
import report
from suites import SEEDS, SUITES

from lowcit.graphs.orderings import Genetics
from lowcit.learning.learning import learn_draft
from lowcit.learning.options import Options
from lowcit.learning.run import Run
from lowcit.learning.weighing import describe
from lowcit.support.switches import switched_off

Learner = Callable[[pd.DataFrame], nx.DiGraph]


def _without(*switches: str, **genetics: Any) -> Learner:
    """The default learner with these switches off, and these settings of its genetic search."""

    def learner(frame: pd.DataFrame) -> nx.DiGraph:
        run = Run.of(Options(n_jobs=1, show_progress=False), Genetics(**genetics))
        with switched_off(*switches):
            return describe(learn_draft(frame, run), []).dag

    return learner


LEARNERS: dict[str, Learner] = {
    "The default": _without(),
    "No prior graph: candidates at random": _without("prior graph"),
    "Only the prior graph: no lost pair returns": _without("lost pairs"),
    "A population of one": _without(population=1),
    "No crossover": _without(crossover=0.0),
    "No mutation": _without(mutation=0.0),
    "A population of one, and no mutation": _without(population=1, mutation=0.0),
    "No test removes an arrow": _without("confirmation"),
    "No score (`score=None`)": lambda frame: learn(frame, score=None).dag,
    'The paper\'s variant (`variant="paper"`)': lambda frame: learn(frame, variant="paper").dag,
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


OPERATORS: dict[str, Learner] = {
    "The default": _without(),
    "No crossover": _without(crossover=0.0),
    "No mutation": _without(mutation=0.0),
    "Neither: the best of 10 climbs": _without(population=10, crossover=0.0, mutation=0.0),
    "One ordering, with reversals": _without(population=1),
    # One ordering has no rival to show where the table is hard, so all of it is annealed.
    "One ordering, with reversals and annealing": _without(
        "disputed nodes", population=1, crossover=0.0
    ),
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
