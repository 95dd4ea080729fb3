"""`lowcit_fci` beside causal-learn's FCI, on tables from which some common causes are left out.

python benchmarks/hidden_causes.py [seeds, by default 10]
"""

import contextlib
import io
import itertools
import sys

from timing import timed  # isort: skip

import networkx as nx
import numpy as np
import pandas as pd
from causallearn.graph.GeneralGraph import GeneralGraph
from causallearn.search.ConstraintBased.FCI import fci
from generators import FAMILIES, mixed_table

from lowcit.causallearn import lowcit_fci
from lowcit.pgmpy import standard_network

CASES = ["child", "insurance", "alarm", "win95pts", "linear", "survey"]
ROWS = 5_000
TAIL, ARROW, CIRCLE = -1, 1, 2


def confounded_table(case: str, seed: int) -> tuple[nx.DiGraph, pd.DataFrame]:
    """The whole DAG, and a table without a quarter of the nodes that have two or three children."""
    if case in FAMILIES:
        dag, data = mixed_table(case, ROWS, seed, nodes=25)
    else:
        network = standard_network(case)
        dag, data = network.dag, network.sample(ROWS, seed)
    causes = sorted(node for node in dag if 2 <= dag.out_degree(node) <= 3)
    hidden = np.random.default_rng(seed).permutation(causes)[: max(2, len(causes) // 4)]
    data = data.drop(columns=hidden)
    return dag, data.loc[:, data.nunique() > 1]


def errors(graph: GeneralGraph, dag: nx.DiGraph, observed: list[str]) -> dict[str, int]:
    """Against the true ancestral graph. Marks are judged on the true edges, and causes on all."""
    above = {node: nx.ancestors(dag, node) for node in observed}
    true = {
        frozenset((a, b))
        for a, b in itertools.combinations(observed, 2)
        if not nx.is_d_separator(dag, a, b, (above[a] | above[b]) & set(observed) - {a, b})
    }
    marks = {(observed[a], observed[b]): graph.graph[b, a] for b, a in np.argwhere(graph.graph)}
    found = set(map(frozenset, marks))
    kept = {ends: mark for ends, mark in marks.items() if frozenset(ends) in true}
    causes = [(a, b) for (a, b), mark in marks.items() if (marks[b, a], mark) == (TAIL, ARROW)]
    return {
        "missing": len(true - found),
        "extra": len(found - true),
        "wrong marks": sum(
            mark == (ARROW if b in above[a] else TAIL) for (a, b), mark in kept.items()
        ),
        "circles": sum(mark == CIRCLE for mark in kept.values()),
        "causes": len(causes),
        "false causes": sum(a not in above[b] for a, b in causes),
    }


def run_lowcit(data: pd.DataFrame) -> tuple[GeneralGraph, float]:
    (graph, _), seconds = timed(lowcit_fci, data, n_jobs=1, show_progress=False)
    return graph, seconds


def run_fci(data: pd.DataFrame) -> tuple[GeneralGraph, float]:
    """With Fisher's z if every column is continuous, else chi-squared on states and quartiles."""
    continuous = data.nunique() > 20
    if continuous.all():
        table, test = data.to_numpy(float), "fisherz"
    else:
        cells = (pd.qcut(data[c], 4, duplicates="drop") if continuous[c] else data[c] for c in data)
        table, test = np.column_stack([pd.factorize(own)[0] for own in cells]), "chisq"
    with contextlib.redirect_stdout(io.StringIO()):
        (graph, _), seconds = timed(fci, table, test, 0.01, show_progress=False)
    return graph, seconds


def main(seeds: int) -> None:
    runs = []
    for case, seed in itertools.product(CASES, range(seeds)):
        dag, data = confounded_table(case, seed)
        if seed == 0:
            run_lowcit(data)  # loads the compiled code
        for learner, run in (("lowcit", run_lowcit), ("FCI", run_fci)):
            graph, seconds = run(data)
            figures = errors(graph, dag, list(data))
            runs.append({"case": case, "learner": learner, **figures, "seconds": seconds})
    table = pd.DataFrame(runs).set_index(["case", "learner"])
    for groups in (["case", "learner"], "learner"):
        print(table.groupby(groups, sort=False).sum().round(2).to_string(), end="\n\n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
