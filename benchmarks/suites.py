"""Tables with a known graph, under meaningless labels, and the peers that each is given to."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from timing import learn  # isort: skip

import networkx as nx
import numpy as np
import pandas as pd
import peers
from generators import FAMILIES, MECHANISMS, mixed_table, random_network
from networks import BNREP, GAUSSIAN, STANDARD, discrete_network, gaussian_table

import lowcit
from lowcit.analysis.measures import agreement

SEEDS = (101, 102)
"""Not those on which the defaults were chosen."""
Draw = Callable[[int, int], tuple[nx.DiGraph, pd.DataFrame]]
"""From the rows and a seed to the truth and a table."""


@dataclass(frozen=True, eq=False)
class Case:
    network: str
    seed: int
    dag: nx.DiGraph
    frame: pd.DataFrame

    @cached_property
    def result(self) -> lowcit.Result:
        """Under the defaults."""
        return learn(self.frame)

    @cached_property
    def cpdag(self) -> nx.DiGraph:
        return lowcit.to_cpdag(self.dag)

    def shd(self, graph: nx.DiGraph) -> int:
        """The pairs on which the equivalence classes of a graph and of the truth differ."""
        return int(agreement(lowcit.to_cpdag(graph), self.cpdag)["shd"])


@dataclass(frozen=True, eq=False)
class Suite:
    kind: str
    """A key of `peers.PEERS`."""
    draws: dict[str, Draw]
    rows: tuple[int, ...]
    quick: Sequence[str]
    """The peers that get every table."""
    slow: dict[str, int]
    """The peers that get the first seed at the fewest rows, up to so many columns."""
    seeds: tuple[int, ...] = SEEDS
    limit: int = peers.MAX_SECONDS

    @cached_property
    def cases(self) -> list[Case]:
        return [
            Case(name, seed, *relabel(*draw(rows, seed), seed))
            for (name, draw), rows, seed in itertools.product(
                self.draws.items(), self.rows, self.seeds
            )
        ]

    def peer_runs(self, case: Case) -> Iterator[tuple[str, peers.Run]]:
        first = case.seed == self.seeds[0] and len(case.frame) == self.rows[0]
        slow = [name for name, nodes in self.slow.items() if first and len(case.dag) <= nodes]
        for name in [*self.quick, *slow]:
            yield name, peers.recall(self.kind, name, case.frame, self.limit)


def relabel(dag: nx.DiGraph, frame: pd.DataFrame, seed: int) -> tuple[nx.DiGraph, pd.DataFrame]:
    """Neither the labels nor the order of the columns then say anything about the graph."""
    rng = np.random.default_rng([seed, zlib.crc32(repr(sorted(frame)).encode())])
    labels = dict(zip(frame, map("x{:04}".format, rng.permutation(frame.shape[1])), strict=True))
    return nx.relabel_nodes(dag, labels), frame.rename(columns=labels).sort_index(axis="columns")


def _discrete(name: str, rows: int, seed: int) -> tuple[nx.DiGraph, pd.DataFrame]:
    network = discrete_network(name)
    return network.dag, network.sample(rows, np.random.default_rng([rows, seed]))


def _many_states(rows: int, seed: int) -> tuple[nx.DiGraph, pd.DataFrame]:
    network = random_network(20, (10, 40), seed, most=2)
    return network.dag, network.sample(rows, seed)


def _named(draw: Callable[..., tuple[nx.DiGraph, pd.DataFrame]], names: Iterable[str]) -> dict:
    return {name: partial(draw, name) for name in names}


_COMPILED = ["bnlearn mmhc", "bnlearn tabu BIC", "pyAgrum hill climbing", "pyAgrum MIIC"]
_PC, _GES, _BOSS = "causal-learn PC", "causal-learn GES", "causal-learn BOSS"

SUITES = {
    "papers": Suite(
        "discrete",
        _named(_discrete, BNREP),
        (1_000, 10_000),
        _COMPILED,
        {_PC: 60, "pgmpy PC": 60, "pgmpy hill climbing": 30, _GES: 30, _BOSS: 22},
    ),
    "blind": Suite(
        "gaussian",
        _named(gaussian_table, GAUSSIAN),
        (300, 3_000),
        [_BOSS],
        {"bnlearn mmhc": 110, "bnlearn tabu": 110, _PC: 70, _GES: 50},
    ),
    "mixed": Suite("mixed", _named(mixed_table, FAMILIES), (500, 5_000), list(peers.MIXED), {}),
    "mechanisms": Suite(
        "mixed",
        _named(mixed_table, MECHANISMS) | {"logistic": partial(mixed_table, "logistic", degree=5)},
        (2_000, 40_000),
        ["pyAgrum MIIC, five bins", "causal-learn BOSS, normal scores"],
        {},
    ),
    "standard": Suite(
        "discrete",
        _named(_discrete, STANDARD),
        (1_000, 10_000),
        _COMPILED,
        {_PC: 80, "pgmpy PC": 80, "pgmpy hill climbing": 30, _GES: 30, _BOSS: 22},
    ),
    "hard": Suite(
        "discrete",
        _named(_discrete, ["mildew", "barley", "pathfinder", "munin1"])
        | {"random, 10-40 states": _many_states},
        (500, 5_000),
        _COMPILED,
        {"pgmpy PC": 50, _PC: 50},
        seeds=SEEDS[:1],
        limit=20,
    ),
}
