"""Standard networks sampled as studies are run: with gaps, with weights and with experiments."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from timing import learn  # isort: skip

import networkx as nx
import numpy as np
import pandas as pd
import peers
import report
from networks import discrete_network
from suites import SEEDS, Case, relabel

from lowcit.analysis.measures import agreement
from lowcit.pgmpy.networks import Network

NETWORKS = "child insurance alarm win95pts".split()
ROWS = 5_000


class Study(NamedTuple):
    frame: pd.DataFrame
    options: dict[str, Any]
    control: pd.DataFrame
    """What lowcit is compared with itself on."""
    for_peer: pd.DataFrame


def _is_usual(frame: pd.DataFrame) -> pd.DataFrame:
    """For the columns that vary enough to steer a design, the cells that hold the mode."""
    usual = frame == frame.mode().iloc[0]
    return usual.loc[:, usual.mean() < 0.85]


def with_gaps(network: Network, rng: np.random.Generator) -> Study:
    """A third of the columns are skipped in 60% or 5% of the rows, by two complete columns."""
    complete = network.sample(ROWS, rng).sort_index(axis="columns")
    skipped = rng.permutation(complete.columns)[: complete.shape[1] // 3]
    usual, frame = _is_usual(complete.drop(columns=skipped)), complete.astype("Int64")
    for label in skipped:
        a, b = rng.choice(usual.columns, 2, replace=False)
        frame.loc[rng.random(ROWS) < np.where(usual[a] == usual[b], 0.6, 0.05), label] = pd.NA
    return Study(frame, {}, complete, frame)


def with_weights(network: Network, rng: np.random.Generator) -> Study:
    """Each of three pairs of columns makes some people 2.5 times as likely to be drawn."""
    people = network.sample(40 * ROWS, rng).sort_index(axis="columns")
    usual, chance = _is_usual(people), np.ones(len(people))
    for a, b in rng.choice(usual.columns, (3, 2), replace=False):
        chance *= np.where(usual[a] == usual[b], 2.5, 1)
    drawn = rng.choice(len(people), ROWS, replace=False, p=chance / chance.sum())
    frame = people.iloc[drawn].reset_index(drop=True)
    return Study(frame.assign(weight=1 / chance[drawn]), {"weights": "weight"}, frame, frame)


def with_experiments(network: Network, rng: np.random.Generator) -> Study:
    """In half of the rows, one of a third of the columns is set to a random state."""
    targets = rng.permutation(network.order)[: len(network.dag) // 3].tolist()
    regimes = [network.sample(ROWS // 2, rng).assign(target=None)]
    for target in targets:
        tables = network.tables | {target: np.ones_like(network.tables[target])}
        rows = Network(network.dag, tables).sample(ROWS // 2 // len(targets), rng)
        regimes.append(rows.assign(target=target))
    frame = pd.concat(regimes).sample(frac=1, random_state=rng, ignore_index=True)
    was_set = pd.get_dummies(frame.pop("target"))
    frame = frame.sort_index(axis="columns")
    return Study(frame, {"interventions": was_set}, frame, frame.join(was_set.add_prefix("set:")))


Design = Callable[[Network, np.random.Generator], Study]
DESIGNS: dict[str, tuple[Design, str, tuple[str, str]]] = {
    "Missing at random": (
        with_gaps,
        "no cell missing",
        ("studies", "bnlearn PC, test-wise deletion"),
    ),
    "An oversampled survey": (with_weights, "weights ignored", ("discrete", "pyAgrum MIIC")),
    "Experiments": (with_experiments, "pooled", ("studies", "bnlearn tabu mBDe")),
}


def draw(design: Design) -> Iterator[tuple[Case, Study]]:
    for seed, name in itertools.product(SEEDS, NETWORKS):
        named = discrete_network(name)
        dag = relabel(named.dag, pd.DataFrame(columns=named.order), seed)[0]
        labels = dict(zip(named.dag, dag, strict=True))
        # Relabelling may reorder a node's parents, which are the axes of its table.
        dag = nx.empty_graph(dag, nx.DiGraph)
        dag.add_edges_from((labels[p], labels[v]) for v in named.dag for p in named.dag.pred[v])
        network = Network(dag, {labels[node]: table for node, table in named.tables.items()})
        study = design(network, np.random.default_rng(seed))
        yield Case(name, seed, dag, study.frame), study


def _errors(design: Design, peer: tuple[str, str]) -> Iterator[list[float]]:
    for case, study in draw(design):
        results = learn(study.frame, **study.options), learn(study.control)
        others = peers.recall(*peer, study.for_peer).graph, nx.DiGraph()
        if design is with_experiments:  # to the DAG, so that an open direction is an error
            graphs = [result.cpdag for result in results] + list(others)
            yield [np.nan if g is None else agreement(g, case.dag)["shd"] for g in graphs]
        else:
            graphs = [result.dag for result in results] + list(others)
            yield [np.nan if g is None else case.shd(g) for g in graphs]


def designs() -> str:
    rows = []
    for title, (design, control, peer) in DESIGNS.items():
        sums = np.reshape(list(_errors(design, peer)), (len(SEEDS), len(NETWORKS), -1)).sum(axis=1)
        ours, plain, theirs, empty = (" / ".join(map("{:.0f}".format, own)) for own in sums.T)
        rows.append([title, ours, f"{plain} ({control})", f"{theirs} ({peer[1]})", empty])
    header = ["Summed SHD, by seed", "lowcit", "lowcit, for comparison", "A peer", "Empty graph"]
    return report.markdown(header, rows)


PARTS = report.by_name(designs)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
