"""How the learner does with an oracle, with pure noise, with true knowledge and with other labels.

python benchmarks/reliability.py [oracle] [noise] [knowledge] [labels]
"""

import itertools
import math
import sys
from collections.abc import Iterator

from timing import learn  # isort: skip

import networkx as nx
import numpy as np
import pandas as pd
from generators import random_dag
from networks import STANDARD

import lowcit
from lowcit.analysis.measures import agreement
from lowcit.graphs.equivalence import to_cpdag
from lowcit.pgmpy import standard_network
from lowcit.pgmpy.networks import Network


def _with_oracle(dag: nx.DiGraph, **options: object) -> lowcit.Result:
    def separated(x: str, y: str, given: list[str]) -> bool:
        return nx.is_d_separator(dag, x, y, set(given))

    return learn(pd.DataFrame(columns=list(dag)), test=separated, **options)


def oracle() -> None:
    rng = np.random.default_rng(1)
    for degree in (2, 3):
        dags = [random_dag(nodes, degree, rng) for nodes in range(6, 16) for _ in range(10)]
        found = sum(_with_oracle(dag).cpdag.edges == to_cpdag(dag).edges for dag in dags)
        print(f"Oracle, no ordering, 6-15 nodes of mean degree {degree}: {found} of {len(dags)}")
    alarm = standard_network("alarm").dag
    for _ in range(10):
        rank = dict(zip(alarm, rng.permutation(len(alarm)), strict=True))
        order = list(nx.lexicographical_topological_sort(alarm, key=rank.get))
        result = _with_oracle(alarm, order=order, variant="paper")
        higher = {size: count for size, count in result.tests_by_order.items() if size > 1}
        print(f"ALARM, a true ordering: {sum(higher.values())} tests above order 1, {higher}")


def noise() -> None:
    rng, worst = np.random.default_rng(1), 0.0
    for levels, rows, skew in itertools.product((2, 5, 20, 60, 200), (200, 1000, 3000), (1, 3)):
        tables = [(rng.random((rows, 20)) ** skew * levels).astype(int) for _ in range(10)]
        arrows = sum(learn(table).dag.number_of_edges() for table in tables)
        worst = max(worst, arrows / (10 * math.comb(20, 2)))
    print(f"Independent columns, 30 settings: false arrows on at most {worst:.2%} of the pairs")
    frame = pd.DataFrame({at: rng.integers(2 + at % 9, size=2000) for at in range(18)})
    found = lowcit.stability(frame, show_progress=False)
    mean, kept = found.edges.frequency.sum() / math.comb(18, 2), found.consensus.number_of_edges()
    print(f"Their stability: mean frequency {mean:.4f}, {kept} edges in the consensus")


def _suite() -> Iterator[tuple[Network, pd.DataFrame, np.random.Generator]]:
    for name, rows, seed in itertools.product(STANDARD[:9], (1_000, 10_000), (1, 2, 3)):
        network = standard_network(name)
        yield network, network.sample(rows, seed), np.random.default_rng(seed)


def _shd(dag: nx.DiGraph, network: Network) -> float:
    return agreement(to_cpdag(dag), to_cpdag(network.dag))["shd"]


def knowledge() -> None:
    rows = []
    for network, frame, rng in _suite():
        order, arrows = network.order, list(network.dag.edges)
        absent = [pair for pair in itertools.permutations(order, 2) if pair not in arrows]
        given = {
            "none": {},
            "three tiers": {
                "knowledge": lowcit.Knowledge(tiers=np.array_split(np.array(order, object), 3))
            },
            "a fifth of the bans": {
                "knowledge": lowcit.Knowledge(forbidden=[p for p in absent if rng.random() < 0.2])
            },
            "a fifth of the arrows": {
                "knowledge": lowcit.Knowledge(required=[p for p in arrows if rng.random() < 0.2])
            },
            "the ordering": {"order": order},
        }
        rows.append({name: _shd(learn(frame, **given[name]).dag, network) for name in given})
    print(f"Summed SHD of the first 18 standard cells:\n{(pd.DataFrame(rows).sum() / 3).round()}")


def labels() -> None:
    """Columns that are exact copies cannot be told apart, so their labels decide between them."""
    total = 0.0
    for network, frame, rng in _suite():
        names = dict(zip(rng.permutation(frame.shape[1]).tolist(), frame.columns, strict=True))
        dag = learn(frame.set_axis(list(names), axis="columns")).dag
        total += _shd(nx.relabel_nodes(dag, names), network) / 3
    print(f"Summed SHD of the first 18 standard cells under random labels: {total:.0f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (oracle, noise, knowledge, labels)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
