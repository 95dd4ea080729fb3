"""The tables on which rules.py tries each special case. Their seeds chose no default."""

import itertools
import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import outside_data
import pandas as pd
import series
import studies
from dense import linear_case
from generators import FAMILIES, MECHANISMS, mixed_table
from held_out import as_published
from networks import GAUSSIAN, STANDARD, discrete_network, gaussian_table
from pin_cases import CROSS_SECTIONS, SERIES_AND_PANELS

_SEED = 201
_MAX_REAL_ROWS = 1_500
"""A real table's first rows, which keep its order. Fitting more would take most of the time."""
_MAX_REAL_COLUMNS = 20
"""Wider tables are left out, for the same reason."""


@dataclass(frozen=True)
class Trial:
    group: str
    """It is "simulated", "outside" or "real"."""
    frame: pd.DataFrame
    options: dict[str, Any] = field(default_factory=dict)
    truth: nx.DiGraph | None = None
    compares_classes: bool = False
    """Whether the truth is a DAG of independent rows, whose equivalence class can be found."""
    held_out: pd.DataFrame | None = None
    tier: dict[Hashable, int] = field(default_factory=dict)
    """-1 for a real column that is known to come first, and 1 for one known to come last."""


def _simulated(truth: nx.DiGraph, frame: pd.DataFrame, **options: Any) -> Trial:
    return Trial("simulated", frame, options, truth, compares_classes=True)


def _networks() -> Iterator[Trial]:
    for name, rows in itertools.product([*STANDARD, "mildew", "barley", "munin1"], (500, 5_000)):
        network = discrete_network(name)
        yield _simulated(network.dag, network.sample(rows, _SEED))
    for name, rows in itertools.product(GAUSSIAN, (300, 3_000)):
        yield _simulated(*gaussian_table(name, rows, _SEED))
    for name, (design, _, _) in itertools.product(("child", "alarm"), studies.DESIGNS.values()):
        network = discrete_network(name)
        study = design(network, np.random.default_rng(_SEED))
        yield _simulated(network.dag, study.frame, **study.options)


def _mechanisms() -> Iterator[Trial]:
    rng = np.random.default_rng(_SEED)
    for family in FAMILIES | MECHANISMS:
        for seed, rows in enumerate((500, 2_000, 2_000, 10_000), _SEED):
            yield _simulated(*mixed_table(family, rows, seed))
        truth, frame = mixed_table(family, 2_000, _SEED)
        # Cells go missing where another column is low, so the rest are a selection.
        low = frame.iloc[:, 0] <= frame.iloc[:, 0].sort_values().iloc[len(frame) // 2]
        gaps = low.to_numpy()[:, None] & (rng.random(frame.shape) < 0.6)
        gaps[:, np.arange(frame.shape[1]) % 4 != 1] = False
        yield _simulated(truth, frame.mask(gaps))
    for hubs, degree in itertools.product((False, True), (4, 10)):
        case = linear_case(hubs, 25, degree, 2_000, _SEED)
        yield _simulated(case.dag, case.frame)


def _series() -> Iterator[Trial]:
    named = {"time": "time", "groups": "unit"}
    for family, (steps, units) in itertools.product(series.TESTS, ((600, 1), (6, 200), (25, 40))):
        frame, links = series.simulate(family, steps, _SEED, units)
        truth = nx.empty_graph(range(series.COLUMNS), nx.DiGraph)
        within_rows = truth.copy()
        truth.add_edges_from((cause, effect) for cause, effect, _ in links)
        within_rows.add_edges_from((cause, effect) for cause, effect, lag in links if not lag)
        yield Trial("simulated", frame, named, truth)
        yield Trial("simulated", frame.drop(columns="time"), {}, within_rows)


def _outside() -> Iterator[Trial]:
    for benchmark in outside_data.GRAPH_BENCHMARKS:
        for frame, options, arrows in outside_data.tables_of(benchmark):
            truth = nx.empty_graph(frame.columns.difference(list(options.values())), nx.DiGraph)
            truth.add_edges_from(zip(arrows.source, arrows.target, strict=True))
            yield Trial("outside", frame, options, truth)


def _real() -> Iterator[Trial]:
    """Cross-sections lose a fifth of their rows, at random. A series keeps its steps whole."""
    orders = json.loads(Path(__file__).with_name("known_orders.json").read_text())
    known = {name: order for group in orders.values() for name, order in group.items()}
    for name in dict.fromkeys([*known, *CROSS_SECTIONS, *SERIES_AND_PANELS]):
        frame = as_published(name)[:_MAX_REAL_ROWS]
        if frame.shape[1] > _MAX_REAL_COLUMNS:
            continue
        order = known.get(name, {"first": [], "last": []})
        tier = dict.fromkeys(order["first"], -1) | dict.fromkeys(order["last"], 1)
        if name in SERIES_AND_PANELS:
            yield Trial("real", frame)
            continue
        held = np.random.default_rng(_SEED).random(len(frame)) < 0.2
        yield Trial("real", frame[~held], held_out=frame[held], tier=tier)


def trials() -> Iterator[Trial]:
    return itertools.chain(_networks(), _mechanisms(), _series(), _outside(), _real())
