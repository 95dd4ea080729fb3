"""Benchmarks that others wrote, beside FLOP and causal-learn's PC.

A pair counts as adjacent if an arrow joins it at any lag, and a column's own past is left out. The
peers know nothing of time, so they get a series with its lags as further columns, and a panel
centred within its units.
"""

from collections import Counter
from functools import cache

from timing import learn, timed  # isort: skip

import networkx as nx
import numpy as np
import outside_data
import pandas as pd
import peers
import report
from generators import linear_gaussian
from outside_data import GRAPH_BENCHMARKS, OutsideTable

from lowcit.evidence import SURE

Pairs = set[frozenset[str]]
_PEERS = ("FLOP", "causal-learn PC")
_PEER_SECONDS = 10
"""For one table. A peer that is cut off on any has no figure for that benchmark."""
_LAGS = 3
"""Given to the peers, unless that leaves under ten rows for each column. They then get one."""


def _pairs(arrows: pd.DataFrame) -> Pairs:
    return {frozenset(ends) for ends in _arrows(arrows)}


def _arrows(arrows: pd.DataFrame) -> set[tuple[str, str]]:
    return {(a, b) for a, b in zip(arrows.source, arrows.target, strict=True) if a != b}


def _f1(counts: Counter[str]) -> str:
    return f"{2 * counts['hits'] / (counts['true'] + counts['found']):.2f}"


def _matches(found: Pairs, true: Pairs) -> Counter[str]:
    return Counter(hits=len(found & true), found=len(found), true=len(true))


@cache
def _by_lowcit(benchmark: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for frame, options, truth in outside_data.tables_of(benchmark):
        result, seconds = timed(learn, frame, **options)
        links = pd.concat([result.edges, result.lagged])
        sure = links[links.edge_probability >= SURE]
        directed = sure[sure.compelled.astype(bool) & (sure.direction_probability >= SURE)]
        counts.update(_matches(_pairs(links), _pairs(truth)))
        counts.update(
            tables=1,
            milliseconds=round(1000 * seconds),
            sure_edges=len(_pairs(sure)),
            true_edges=len(_pairs(sure) & _pairs(truth)),
            sure_arrows=len(_arrows(directed)),
            true_arrows=len(_arrows(directed) & _arrows(truth)),
        )
    return counts


def _for_peers(table: OutsideTable) -> pd.DataFrame:
    """A lag's label is its column's, a bar and the lag."""
    cells = table.frame.drop(columns=list(table.options.values()))
    if "time" not in table.options:
        return cells
    units = table.frame.get("unit", np.zeros(len(cells)))
    cells = cells - cells.groupby(units).transform("mean")
    lags = _LAGS if len(cells) >= 10 * (_LAGS + 1) * cells.shape[1] else 1
    past = [cells.groupby(units).shift(lag).add_suffix(f"|{lag}") for lag in range(1, lags + 1)]
    return pd.concat([cells, *past], axis="columns").dropna()


def _by_peer(peer: str, benchmark: str) -> str | None:
    counts: Counter[str] = Counter()
    for table in outside_data.tables_of(benchmark):
        graph = peers.recall("outside", peer, _for_peers(table), _PEER_SECONDS).graph
        if graph is None:
            return None
        into_present = [(a, b) for a, b in graph.edges if "|" not in a or "|" not in b]
        found = {frozenset(end.partition("|")[0] for end in ends) for ends in into_present}
        counts.update(_matches({ends for ends in found if len(ends) == 2}, _pairs(table.truth)))
    return _f1(counts)


def graphs() -> str:
    if not outside_data.FOLDER.exists():
        return outside_data.ABSENT
    rows = []
    for benchmark, title in GRAPH_BENCHMARKS.items():
        ours = _by_lowcit(benchmark)
        sure = [
            f"{ours[f'true_{claim}']} of {ours[f'sure_{claim}']}" for claim in ("edges", "arrows")
        ]
        theirs = [_by_peer(peer, benchmark) for peer in _PEERS]
        rows.append([title, ours["tables"], _f1(ours), *theirs, *sure, ours["milliseconds"] / 1000])
    header = ["F1 of adjacent pairs", "Tables", "lowcit", *_PEERS]
    return report.markdown([*header, "Sure edges true", "Sure arrows true", "Seconds"], rows)


def _with_noise(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return frame + rng.normal(size=frame.shape) * np.sqrt(rng.uniform(0.1, 0.33, frame.shape[1]))


def _with_driver(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    slopes = rng.uniform(0.4, 1, frame.shape[1]) * rng.choice([-1, 1], frame.shape[1])
    return frame + rng.normal(size=(len(frame), 1)) * slopes


def leaks() -> str:
    """Linear tables of 25 columns, with 2 and 4 neighbours each, at 2,000 and 20,000 rows."""
    blurs = {
        "Exact": lambda frame, _: frame,
        "With noise": _with_noise,
        "With a driver": _with_driver,
    }
    rows = []
    for title, blur in blurs.items():
        errors: Counter[str] = Counter()
        for seed, (degree, size) in enumerate(
            [(2, 2_000), (4, 2_000), (2, 20_000), (4, 20_000)] * 2
        ):
            dag, exact = linear_gaussian(25, degree, size, 101 + seed)
            frame = blur(exact, np.random.default_rng(seed))
            learned = {peer: peers.recall("outside", peer, frame).graph for peer in _PEERS}
            learned["lowcit"] = learn(frame).dag
            for name, graph in learned.items():
                errors[name] += len(_skeleton(graph) ^ _skeleton(dag))
        rows.append([title, *(errors[name] for name in ("lowcit", *_PEERS))])
    return report.markdown(["Wrong pairs in 8 tables", "lowcit", *_PEERS], rows)


def _skeleton(graph: nx.DiGraph) -> Pairs:
    return set(map(frozenset, graph.edges))


PARTS = report.by_name(graphs, leaks)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
