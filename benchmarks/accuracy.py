"""Errors on tables with a known graph, beside the peers, and what the probabilities are worth.

SHD is the number of pairs on which the learned and the true CPDAG differ.
"""

import itertools
from functools import cache, partial

from timing import learn  # isort: skip

import networkx as nx
import numpy as np
import pandas as pd
import report
from suites import SUITES

_TITLES = {
    "blind": "Gaussian networks from papers (blind)",
    "papers": "Discrete networks from papers",
    "mixed": "Mixed tables",
    "mechanisms": "Thresholds, products, risks and sites",
    "standard": "Standard networks",
    "hard": "Networks with many states",
}
_MIXED = ("mixed", "mechanisms")
_OURS, _EMPTY, _BEST = "lowcit", "Empty graph", "Best peer on each table"
_BANDS = [0, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1]


@cache
def measure(name: str) -> pd.DataFrame:
    """SHD by (network, rows, seed) and learner; NaN where a peer has no graph."""
    suite, rows = SUITES[name], {}
    for case in suite.cases:
        graphs = {peer: run.graph for peer, run in suite.peer_runs(case)}
        theirs = {peer: case.shd(graph) for peer, graph in graphs.items() if graph is not None}
        rows[case.network, len(case.frame), case.seed] = theirs | {
            _OURS: case.shd(case.result.dag),
            _EMPTY: case.shd(nx.DiGraph()),
            _BEST: min(theirs.values(), default=np.nan),
        }
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(list(rows)))


def _peers(shd: pd.DataFrame) -> pd.DataFrame:
    return shd.drop(columns=[_OURS, _EMPTY, _BEST])


def _best_throughout(shd: pd.DataFrame) -> str:
    """The best of the peers that finished all of these tables."""
    return _peers(shd).sum(skipna=False).idxmin()


def _by_seed(shd: pd.Series) -> str:
    return " / ".join(f"{total:,.0f}" for total in shd.groupby(level=2).sum())


def summary() -> str:
    rows = []
    for name, title in _TITLES.items():
        shd = measure(name)
        best = _best_throughout(shd)
        sums = [_by_seed(shd[learner]) for learner in (_OURS, _BEST, best, _EMPTY)]
        rows.append([title, *sums[:2], f"{sums[2]} ({best})", sums[3]])
    header = ["Summed SHD, by seed", _OURS, _BEST, "Best single peer", _EMPTY]
    return report.markdown(header, rows)


def by_peer() -> str:
    """Each peer's summed SHD and lowcit's, over the tables that the peer finished."""
    cells: dict[str, dict[str, str]] = {}
    names = [name for name in _TITLES if name not in _MIXED]
    for name in names:
        shd, suite = measure(name), SUITES[name]
        runs = [pair for case in suite.cases for pair in suite.peer_runs(case)]
        for peer in dict(runs):
            own = [run for other, run in runs if other == peer]
            done = shd[shd[peer].notna()] if peer in shd else None
            notes = [f"{len(own)} of {len(shd)} tables"] * (len(own) < len(shd))
            if cut_off := sum(run.cut_off for run in own):
                notes.append(f"{cut_off} cut off at {suite.limit} s")
            if failed := sum(run.graph is None for run in own) - cut_off:
                notes.append(f"{failed} failed")
            sums = "-" if done is None else f"{done[peer].sum():,.0f} : {done[_OURS].sum():,.0f}"
            noted = f"{sums} ({', '.join(notes)})" if notes else sums
            cells.setdefault(peer.removesuffix(" BIC"), {})[name] = noted
    rows = [[peer, *map(cells[peer].get, names)] for peer in sorted(cells)]
    return report.markdown(["Its SHD : lowcit's", *map(_TITLES.get, names)], rows)


def by_family(suite: str) -> str:
    shd = measure(suite)
    sums = shd.groupby(level=0, sort=False).sum(min_count=len(shd) // len(SUITES[suite].draws))
    learners = [_OURS, *_peers(sums).sum(skipna=False).sort_values().index, _EMPTY]
    rows = [
        [name, *(None if np.isnan(own) else int(own) for own in sums[name]), _by_seed(shd[name])]
        for name in learners
    ]
    return report.markdown(["Summed SHD", *sums.index, "All, by seed"], rows)


def by_network(name: str) -> str:
    rows = []
    for (network, size), shd in measure(name).groupby(level=[0, 1], sort=False):
        best = _best_throughout(shd)
        sums = (_by_seed(shd[learner]) for learner in (_OURS, best))
        rows.append([network, size, *sums, best, int(shd[_EMPTY].mean())])
    return report.markdown(["Network", "Rows", _OURS, "Best peer", "Which", _EMPTY], rows)


def losses() -> str:
    """The networks and sizes at which a peer or the empty graph is ahead by more than a tenth."""
    rows = []
    for name in _TITLES:
        for (network, size), shd in measure(name).groupby(level=[0, 1], sort=False):
            rivals = shd.drop(columns=[_OURS, _BEST])
            leads = rivals.rsub(shd[_OURS], axis="index").mean()
            ours = shd[_OURS][rivals[best := leads.idxmax()].notna()].mean()
            if leads[best] >= max(3, ours / 10):
                figures = (f"{own:g}" for own in (ours, rivals[best].mean(), shd[_EMPTY].mean()))
                rows.append([network, size, *figures, best])
    return report.markdown(["Network", "Rows", _OURS, "Best rival", _EMPTY, "Which rival"], rows)


def _arrows(names: tuple[str, ...]) -> pd.DataFrame:
    tables = []
    for case in (case for name in names for case in SUITES[name].cases):
        edges = case.result.edges
        ends = list(zip(edges.source, edges.target, strict=True))
        forward = np.array([case.dag.has_edge(a, b) for a, b in ends], bool)
        backward = np.array([case.dag.has_edge(b, a) for a, b in ends], bool)
        tables.append(edges.assign(edge=forward | backward, direction=forward))
    return pd.concat(tables, ignore_index=True)


def calibration() -> str:
    """The share that is right in each band. A direction is judged where its edge is true."""
    columns = {}
    for title, name in (("discrete", "papers"), ("Gaussian", "blind"), ("mixed", "mixed")):
        arrows = _arrows((name,))
        for claim, judged in (("edge", arrows), ("direction", arrows[arrows.edge])):
            bands = pd.cut(judged[f"{claim}_probability"], _BANDS, include_lowest=True)
            columns[f"{claim.capitalize()}s, {title}"] = [
                f"{right.mean():.1%} of {len(right):,}" if len(right) else None
                for right in (judged[claim][bands == band] for band in bands.cat.categories)
            ]
    columns = dict(sorted(columns.items(), key=lambda item: item[0].startswith("Direction")))
    bands = [f"{low} to {high}" for low, high in itertools.pairwise(_BANDS)]
    return report.markdown(["Probability", *columns], zip(bands, *columns.values(), strict=True))


def search_seeds() -> str:
    """The same tables under other values of `random_state`."""
    rows = []
    for name in ("blind", "papers", "mixed", "standard"):
        suite = SUITES[name]
        cases = [case for case in suite.cases if case.seed == suite.seeds[0]]
        shd = np.array(
            [
                [case.shd(case.result.dag)]
                + [case.shd(learn(case.frame, random_state=state).dag) for state in (1, 2, 3)]
                for case in cases
            ]
        )
        spread, sums = np.ptp(shd, axis=1), " / ".join(map(str, shd.sum(axis=0)))
        widest = cases[spread.argmax()].network, *np.sort(shd[spread.argmax()])[[0, -1]]
        same = f"{(spread == 0).sum()} of {len(cases)}"
        rows.append([_TITLES[name], sums, same, "{}: {} to {}".format(*widest)])
    header = ["Tables", "Summed SHD, by `random_state`", "The same SHD on", "Widest spread"]
    return report.markdown(header, rows)


PARTS = report.by_name(summary, by_peer, losses, calibration, search_seeds) | {
    name: partial(by_family if name in _MIXED else by_network, name) for name in _TITLES
}

if __name__ == "__main__":
    report.main(PARTS, __doc__)
