"""Benchmarks that others wrote, which the project does not ship.

Each is a folder of tables with one `truth.csv` (case, source, target). A series has a column
`time`, and a panel a column `unit` too. docs/benchmarks.md says where each comes from. Set
LOWCIT_OUTSIDE_DATA to the folder that holds them.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

_BESIDE_THE_PROJECT = Path(__file__).resolve().parents[2] / "shared" / "data" / "outside"
FOLDER = Path(os.environ.get("LOWCIT_OUTSIDE_DATA", _BESIDE_THE_PROJECT))
GRAPH_BENCHMARKS = {
    "netsim": "NetSim",
    "syntren": "SynTReN",
    "dream4": "DREAM4",
    "danube_floods": "Danube floods",
    "finance": "Finance",
    "dream3": "DREAM3",
    "lorenz96": "Lorenz-96",
}
ABSENT = (
    "Skipped: the tables that others wrote are not here. docs/benchmarks.md says where they come "
    "from, and LOWCIT_OUTSIDE_DATA names their folder."
)


class OutsideTable(NamedTuple):
    frame: pd.DataFrame
    options: dict[str, str]
    """The time and the groups, for `learn`."""
    truth: pd.DataFrame


def tables_of(benchmark: str) -> Iterator[OutsideTable]:
    """None, if the folder is absent."""
    folder = FOLDER / benchmark
    if not folder.exists():
        return
    for case, truth in pd.read_csv(folder / "truth.csv", dtype={"case": str}).groupby("case"):
        frame = pd.read_csv(folder / f"{case}.csv.gz")
        design = {"groups": "unit", "time": "time"}
        options = {option: label for option, label in design.items() if label in frame}
        yield OutsideTable(frame, options, truth)
