"""Running a learner of any of the three packages, on the table in the form that it needs."""

import copy
import inspect
import time
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowcit.data.columns import read_columns
from lowcit.data.dependence import Dependence
from lowcit.learning import Result, learn
from lowcit.networks import Schema
from lowcit.networks.fitting import measurements
from lowcit.support.hosts import adapter, host_of
from lowcit.support.warnings import silenced

MAX_EXPANDED_CELLS = 200_000_000
_INFERRING: dict[str, tuple[str | None, ...]] = {
    **dict.fromkeys(["test", "indep_test", "ci_test"], ("auto", "mixed", None)),
    **dict.fromkeys(["score", "scoring_method"], ("auto", "mixed", None)),
    "variant": ("robust",),
}
"""The settings under which lowcit infers each column's kind."""


class Run(NamedTuple):
    graph: Any
    labels: list[Hashable]
    """The variables that the learner was given."""
    seconds: float
    """Without the time for putting the table into the learner's form."""
    tests_by_order: dict[int, int] | None
    lagged: list[tuple[Hashable, Hashable, int]]


@dataclass(frozen=True)
class Training:
    """What the learners may see."""

    frame: pd.DataFrame
    schema: Schema
    kinds: dict[Hashable, str]
    """Those that the user named."""
    inferred: dict[Hashable, str]
    """Those of the whole table, if the learners see only part of it."""
    cases: np.ndarray
    """How many cases of each row are not held out."""
    interventions: pd.DataFrame | None
    dependence: Dependence

    def given(
        self, accepted: Collection[str], settings: Mapping[str, Any]
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        """A copy of the table, and the options, for a learner with these parameters and values."""
        # A named test or score reads the columns in its own way.
        infers = all(settings.get(name, usual[0]) in usual for name, usual in _INFERRING.items())
        kinds = (self.inferred if infers else {}) | self.kinds | dict(settings.get("kinds") or {})
        counts, weights = self.schema.counts, self.schema.weights
        offered = {"counts": counts, "weights": weights, "kinds": kinds or None, "literal": True}
        told = self.dependence
        if infers or not told.labels:  # no other test or score could honour them
            offered |= {"time": told.time, "groups": told.groups}
            offered |= {} if told.lags == "auto" else {"lags": told.lags}
        options = {k: v for k, v in offered.items() if v is not None and k in accepted}
        hidden = [offered[name] for name in ("counts", "weights") if name not in options]
        hidden += [c for c in told.labels if c not in (options.get("time"), options.get("groups"))]
        if "kinds" not in options:
            hidden += [
                label
                for label, kind in kinds.items()
                if kind == "ignored" and label not in told.labels
            ]
        else:
            options["kinds"] = {c: kind for c, kind in kinds.items() if c not in hidden}
        shown = [label not in hidden for label in self.frame.columns]
        rows = np.flatnonzero(self.cases)
        if "counts" not in options:
            if counts is not None and self.cases.sum() * sum(shown) > MAX_EXPANDED_CELLS:
                raise ValueError(
                    f"This learner takes no counts, and a row for each case would make over "
                    f"{MAX_EXPANDED_CELLS:,} cells."
                )
            rows = rows.repeat(self.cases[rows].astype(int))
        frame = self.frame.iloc[rows, shown].copy()
        if "counts" in options:
            frame[counts] = self.cases[rows].astype(int)
        elif counts is not None:
            frame = frame.reset_index(drop=True)
        if self.interventions is not None and "interventions" in accepted:
            mask = self.interventions.iloc[rows].set_axis(frame.index)
            options["interventions"] = mask.loc[:, mask.columns.isin(frame.columns)]
        return frame, options

    def for_host(self, frame: pd.DataFrame, host: str) -> Any:
        """An array for causal-learn. pgmpy would take integer codes for continuous columns."""
        columns = {column.label: column for column in read_columns(frame)}
        values = measurements(self.schema, columns)
        if host == "causallearn":
            return np.column_stack(
                [values[k] if k in values else column.as_numbers() for k, column in columns.items()]
            )
        for at, (label, column) in enumerate(columns.items()):
            if label in values:
                frame.isetitem(at, values[label])
            else:
                states = pd.Index(column.states, tupleize_cols=False)
                frame.isetitem(at, pd.Categorical.from_codes(column.codes, states))
        return frame


def run(learner: Any, training: Training) -> Run:
    """Call a function, or fit a copy of an estimator."""
    function = learner
    while isinstance(function, partial):
        function = function.func
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    settings = getattr(learner, "keywords", None) or getattr(learner, "__dict__", {})
    if package == "lowcit":
        _load_kernels("paper" if settings.get("variant") == "paper" else "robust")
    estimator, call, constructed = None, learner, set()
    if hasattr(learner, "fit"):
        estimator = learner() if isinstance(learner, type) else copy.deepcopy(learner)
        call, constructed = estimator.fit, _parameters(type(estimator))
    given, options = training.given(_parameters(call) | constructed, settings)
    design = options.get("counts"), options.get("weights")
    labels = [label for label in given.columns if label not in design]
    for name in options.keys() - _parameters(call):
        setattr(estimator, name, options.pop(name))
    if package == "causallearn" or (estimator is not None and package != "lowcit"):
        given = training.for_host(given, package)
    started = time.perf_counter()
    output = call(given, **options)
    seconds = time.perf_counter() - started
    output = output if estimator is None else estimator
    result = getattr(output, "result_", None) or getattr(output, "result", output)
    if not isinstance(result, Result):
        graph, tests_by_order = _read_output(output)
        return Run(graph, labels, seconds, tests_by_order, [])
    lagged = list(result.lagged[["source", "target", "lag"]].itertuples(index=False, name=None))
    return Run(result.dag, labels, seconds, result.tests_by_order, lagged)


def _parameters(function: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except ValueError:  # a compiled function need not have a signature
        return set()


@cache
def _load_kernels(variant: str) -> None:
    """Keep compiling, or loading the compiled code, out of the first learner's time."""
    counting = np.arange(240)[:, None] // [1, 2, 3, 4] % [2, 3, 4, 5]
    with silenced():
        learn(counting.cumsum(axis=1), variant=variant, show_progress=False)


def _read_output(output: Any) -> tuple[Any, dict[int, int] | None]:
    """The graph in what another learner returned, and its tests by order if it kept count."""
    if isinstance(output, tuple):  # as from fci
        return output[0], getattr(getattr(output[0], "result", None), "tests_by_order", None)
    if hasattr(output, "marks"):
        return output, getattr(output, "tests_by_order", None)
    if isinstance(output, Mapping):  # as from ges
        return output["G"], None
    host = host_of(output)
    counted = adapter(host, "independence").count_tests(output) if host else None
    return getattr(output, "causal_graph_", output), counted
