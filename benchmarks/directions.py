"""What a direction is worth on real tables and on simulated ones, beside those of PC and GES.

known_orders.json names, for tables of the Rdatasets collection, the columns that are fixed before
the others (`first`) or measured after them (`last`). It is model-labelled, from the columns'
meanings. The probabilities were tuned on its "watched" tables. No learner is told the order.
"""

import itertools
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from timing import learn  # isort: skip

import pandas as pd
import peers
import report
from held_out import as_published
from suites import SUITES

import lowcit

_ORDERS = json.loads(Path(__file__).with_name("known_orders.json").read_text())
_GROUPS = {
    "Real, watched": "watched",
    "Real, held out": "held out",
    "Simulated, mixed": "mixed",
}
_MAX_ROWS, _PEER_SECONDS = 10_000, 20
_BANDS = [0, 0.6, 0.7, 0.8, 0.95, 1.01]


class Table(NamedTuple):
    frame: pd.DataFrame
    is_right: Callable[[str, str], bool | None]
    """Of an arrow; None if its direction is not known."""


def _real(name: str, first: list[str], last: list[str]) -> Table:
    frame = as_published(name)
    frame = frame.sample(min(len(frame), _MAX_ROWS), random_state=0).sort_index()
    tier = {label: (label in last) - (label in first) for label in frame}
    return Table(frame, lambda a, b: None if tier[a] == tier[b] else tier[a] < tier[b])


def _simulated(frame: pd.DataFrame, arrows: set[tuple[str, str]]) -> Table:
    return Table(frame, lambda a, b: (a, b) in arrows if {(a, b), (b, a)} & arrows else None)


@cache
def _tables(group: str) -> list[Table]:
    if group in _ORDERS:
        return [_real(name, **known) for name, known in _ORDERS[group].items()]
    return [_simulated(case.frame, set(case.dag.edges)) for case in SUITES[group].cases]


@cache
def _arrows(group: str) -> pd.DataFrame:
    """lowcit's arrows whose direction is known, each with its table's misfit."""
    judged = []
    for table in _tables(group):
        result = learn(table.frame)
        right = list(map(table.is_right, result.edges.source, result.edges.target))
        judged.append(result.edges.assign(right=right, misfit=result.misfit, table=len(judged)))
    return pd.concat(judged, ignore_index=True).dropna(subset="right").astype({"right": bool})


def _share(verdicts: list[bool | None]) -> str | None:
    known = [verdict for verdict in verdicts if verdict is not None]
    return f"{sum(known) / len(known):.0%} of {len(known):,}" if known else None


def _compelled_by_peer(name: str, table: Table) -> list[bool | None]:
    """The peers take no gaps, so a missing cell gets its column's commonest value."""
    filled = table.frame.dropna(axis="columns", how="all").reset_index(drop=True)
    filled = filled.fillna(filled.mode().iloc[0])
    graph = peers.recall(
        "mixed", f"causal-learn {name}, normal scores", filled, _PEER_SECONDS
    ).graph
    arcs = set(graph.edges if graph is not None else ())
    return [table.is_right(a, b) for a, b in arcs if (b, a) not in arcs]


def _causes_in_pag(table: Table) -> list[bool | None]:
    edges = lowcit.learn_pag(table.frame, n_jobs=1, show_progress=False).edges
    causes = edges[edges.edge == "-->"]
    return list(map(table.is_right, causes.source, causes.target))


def _column(group: str) -> dict[str, object]:
    arrows, tables = _arrows(group), _tables(group)
    chance = arrows.direction_probability

    def over_tables(judge: Callable[[Table], list[bool | None]]) -> str | None:
        return _share([verdict for table in tables for verdict in judge(table)])

    return {
        "Tables": len(tables),
        "Median misfit": f"{arrows.groupby('table').misfit.first().median():.1f}",
        "Brier score; a coin has 0.25": f"{((chance - arrows.right) ** 2).mean():.3f}",
        **{
            f"Right, at probability {low} to {min(high, 1)}": _share(
                arrows.right[chance.between(low, high, inclusive="left")].tolist()
            )
            for low, high in itertools.pairwise(_BANDS)
        },
        "Right, of a PAG's `-->`": over_tables(_causes_in_pag),
        "Right, of all lowcit's compelled arrows": _share(arrows.right[arrows.compelled].tolist()),
        "Right, of PC's compelled arrows": over_tables(lambda t: _compelled_by_peer("PC", t)),
        "Right, of GES's compelled arrows": over_tables(lambda t: _compelled_by_peer("GES", t)),
    }


def calibration() -> str:
    columns = pd.DataFrame({title: _column(group) for title, group in _GROUPS.items()})
    return report.markdown(["", *columns], columns.itertuples())


PARTS = report.by_name(calibration)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
