"""Linear tables, sparse to dense, beside FLOP (Wienobst, Henckel and Weichwald, 2026).

Times are CPU seconds on one thread, from the table to the graph.
"""

import itertools
from collections.abc import Iterable

from timing import learn, timed  # isort: skip

import networkx as nx
import numpy as np
import pandas as pd
import peers
import report
from suites import SEEDS, Case

SIZES = [  # whether it has hubs, columns, mean degree, rows
    *[(False, *size) for size in [(25, 4, 1000), (50, 2, 200), (100, 4, 1000), (200, 2, 200)]],
    *[(False, *size) for size in [(50, 8, 1000), (50, 16, 1000)]],
    *[(True, *size) for size in [(50, 4, 10_000), (25, 8, 200), (100, 8, 200)]],
    *[(True, *size) for size in [(50, 16, 200), (40, 16, 10_000), (80, 16, 1000)]],
]
SPARSE, DENSE = [size for size in SIZES if size[2] <= 4], [size for size in SIZES if size[2] > 4]
DENSEST = [(False, 60, 24, 10_000), (False, 80, 20, 10_000)]
DENSEST += [(True, 100, 20, 5_000), (True, 150, 16, 5_000)]
"""Many rows, and families of 25 to 50 parents."""
_SURE = 0.95


def linear_case(hubs: bool, nodes: int, degree: int, rows: int, seed: int) -> Case:
    """Each column is standardised before it acts, so that no variance gives the ordering away."""
    rng = np.random.default_rng([hubs, nodes, degree, seed])
    if hubs:
        skeleton = nx.barabasi_albert_graph(nodes, degree // 2, rng)
    else:
        skeleton = nx.gnp_random_graph(nodes, degree / (nodes - 1), rng)
    joined = np.triu(nx.to_numpy_array(skeleton, rng.permutation(nodes).tolist()))
    slopes = joined * rng.uniform(0.25, 1, joined.shape) * rng.choice([-1, 1], joined.shape)
    values = rng.normal(size=(nodes, rows)) * rng.uniform(0.7, 1.4, (nodes, 1))
    for node in range(nodes):
        values[node] += slopes[:node, node] @ values[:node]
        values[node] /= values[node].std()
    names = [f"v{number:03}" for number in rng.permutation(nodes)]
    dag = nx.relabel_nodes(nx.DiGraph(joined), dict(enumerate(names)))
    return Case("linear", seed, dag, pd.DataFrame(values.T, columns=names)[sorted(names)])


def linear_cases(sizes: Iterable[tuple[bool, int, int, int]]) -> list[Case]:
    return [linear_case(*size, seed) for size, seed in itertools.product(sizes, SEEDS)]


def flop() -> str:
    return _race({"Mean degree 2-4": SPARSE, "8-16": DENSE})


def densest() -> str:
    return _race({"Mean degree 20-24": DENSEST[:2], "Hubs, 16-20": DENSEST[2:]})


def _race(sizes: dict[str, list[tuple[bool, int, int, int]]]) -> str:
    groups = list(map(linear_cases, sizes.values()))
    sure: list[bool] = []

    def ours(case: Case) -> tuple[Iterable[tuple[str, str]], float]:
        result, seconds = timed(learn, case.frame)
        arcs, more = timed(lambda: result.dag.edges)
        edges, skeleton = result.edges.query(f"edge_probability >= {_SURE}"), nx.Graph(case.dag)
        sure.extend(map(skeleton.has_edge, edges.source, edges.target))
        return arcs, seconds + more

    learn(groups[1][0].frame)
    learners = {
        "lowcit": ours,
        "FLOP, no restarts": lambda case: peers.flop(case.frame, 0),
        "FLOP, 20 restarts": lambda case: peers.flop(case.frame, 20),
    }
    rows = []
    for name, learner in learners.items():
        errors, seconds = [0, 0], 0.0
        for group, cases in enumerate(groups):
            for case in cases:
                arcs, taken = learner(case)
                errors[group] += case.shd(nx.DiGraph(list(arcs)))
                seconds += taken
        stated = (len(sure), f"{np.mean(sure):.1%}") if learner is ours else (None, None)
        rows.append([name, *errors, sum(errors), seconds, *stated])
    header = ["Summed SHD", *sizes, "All", "Seconds", "Sure edges", "Right"]
    return report.markdown(header, rows)


PARTS = report.by_name(flop, densest)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
