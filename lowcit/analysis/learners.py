"""Running a learner of any of the three packages, on the table in the form that it needs."""

import copy
import inspect
import math
import time
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from lowcit.data.columns import read_columns
from lowcit.data.dependence import Dependence
from lowcit.learning import Result, learn
from lowcit.networks import Schema
from lowcit.networks.fitting import measurements
from lowcit.support.hosts import adapter, host_of
from lowcit.support.warnings import silenced

_MAX_EXPANDED_CELLS = 200_000_000
"""A table of counts is expanded to at most this many cells, which take 1.6 GB as floats."""
_INFERRING_SETTINGS: dict[str, tuple[str | None, ...]] = {
    **dict.fromkeys(["test", "indep_test", "ci_test"], ("auto", "mixed", None)),
    **dict.fromkeys(["score", "scoring_method"], ("auto", "mixed", None)),
    "variant": ("robust",),
}
"""lowcit infers each column's kind if each of these parameters has one of these values. A named
test or score reads the columns in its own way."""


class LearnerRun(NamedTuple):
    """What one learner made of the table."""

    graph: Any
    labels: list[Hashable]
    """The variables that the learner was given."""
    seconds: float
    """The time of learning, without that of putting the table into the learner's form.

    It is NaN for a graph that was given finished.
    """
    tests_by_order: dict[int, int] | None
    lagged: list[tuple[Hashable, Hashable, int]]
    """The source, the target and the lag of each arrow from an earlier row."""
    leaks: list[tuple[Hashable, Hashable, int]]
    """The same of each dependence that lowcit found to be no edge. Its lag may be 0."""


@dataclass(frozen=True)
class Training:
    """What the learners may see."""

    frame: pd.DataFrame
    schema: Schema
    named_kinds: dict[Hashable, str]
    """The kinds that the user named."""
    inferred_kinds: dict[Hashable, str]
    """The kinds of the whole table, if the learners see only part of it."""
    cases: np.ndarray
    """How many cases of each row are not held out."""
    interventions: pd.DataFrame | None
    dependence: Dependence

    def arguments_for(
        self, parameters: Collection[str], settings: Mapping[str, Any]
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        """A copy of the table, and the options, for a learner with these parameters.

        `settings` are the values that the user has already given to some of them.
        """
        infers = all(
            name not in settings or settings[name] in inferring
            for name, inferring in _INFERRING_SETTINGS.items()
        )
        kinds = dict(self.inferred_kinds) if infers else {}
        kinds.update(self.named_kinds)
        kinds.update(settings.get("kinds") or {})
        options = {
            name: value
            for name, value in self._offered_options(kinds, infers).items()
            if value is not None and name in parameters
        }
        hidden = self._hidden_columns(options, kinds)
        if "kinds" in options:
            options["kinds"] = {label: kind for label, kind in kinds.items() if label not in hidden}

        is_shown = [label not in hidden for label in self.frame.columns]
        if "counts" in options:
            rows = np.flatnonzero(self.cases)
            frame = self.frame.iloc[rows, is_shown].copy()
            frame[self.schema.counts] = self.cases[rows].astype(int)
        else:
            rows = self._row_of_each_case(width=sum(is_shown))
            frame = self.frame.iloc[rows, is_shown].copy()
            if self.schema.counts is not None:
                frame = frame.reset_index(drop=True)
        if self.interventions is not None and "interventions" in parameters:
            mask = self.interventions.iloc[rows].set_axis(frame.index)
            options["interventions"] = mask.loc[:, mask.columns.isin(frame.columns)]
        return frame, options

    def _offered_options(self, kinds: dict[Hashable, str], infers: bool) -> dict[str, Any]:
        """The options that a learner gets if it has such parameters. None stands for no value."""
        offered = {
            "counts": self.schema.counts,
            "weights": self.schema.weights,
            "kinds": kinds or None,
            "literal": True,
        }
        # No test or score but the default could honour a named time or named groups.
        if infers or not self.dependence.labels:
            offered["time"] = self.dependence.time
            offered["groups"] = self.dependence.groups
            if self.dependence.lags != "auto":
                offered["lags"] = self.dependence.lags
        return offered

    def _hidden_columns(
        self, options: dict[str, Any], kinds: dict[Hashable, str]
    ) -> list[Hashable]:
        """The columns that a learner with only these options would mistake for variables."""
        hidden = []
        if "counts" not in options:
            hidden.append(self.schema.counts)
        if "weights" not in options:
            hidden.append(self.schema.weights)
        time_and_groups = self.dependence.labels
        passed_on = (options.get("time"), options.get("groups"))
        hidden += [label for label in time_and_groups if label not in passed_on]
        if "kinds" not in options:
            ignored = [label for label, kind in kinds.items() if kind == "ignored"]
            hidden += [label for label in ignored if label not in time_and_groups]
        return hidden

    def _row_of_each_case(self, width: int) -> np.ndarray:
        """The rows, each as often as it has cases, for a table of this many columns."""
        if self.schema.counts is not None and self.cases.sum() * width > _MAX_EXPANDED_CELLS:
            raise ValueError(
                f"This learner takes no counts, and a row for each case would make over "
                f"{_MAX_EXPANDED_CELLS:,} cells."
            )
        return np.repeat(np.arange(len(self.cases)), self.cases.astype(int))

    def for_host(self, frame: pd.DataFrame, host: str) -> Any:
        """An array for causal-learn. pgmpy would take integer codes for continuous columns."""
        columns = {column.label: column for column in read_columns(frame)}
        measured = measurements(self.schema, columns)
        if host == "causallearn":
            numbers = [
                measured[label] if label in measured else column.as_numbers()
                for label, column in columns.items()
            ]
            return np.column_stack(numbers)
        for position, (label, column) in enumerate(columns.items()):
            if label in measured:
                frame.isetitem(position, measured[label])
            else:
                states = pd.Index(column.states, tupleize_cols=False)
                frame.isetitem(position, pd.Categorical.from_codes(column.codes, states))
        return frame


def is_finished(learner: Any) -> bool:
    """Whether it is a result or a graph, and so has nothing to learn."""
    # lowcit's results and pgmpy's networks have a method `fit` too, for their distributions.
    if isinstance(learner, Result | nx.Graph):
        return True
    return not (callable(learner) or hasattr(learner, "fit"))


def run_learner(learner: Any, training: Training) -> LearnerRun:
    """Call a function, fit a copy of an estimator, or take a finished graph as it is."""
    if is_finished(learner):
        of_design = (training.schema.counts, training.schema.weights)
        variables = [label for label in training.frame.columns if label not in of_design]
        return _describe_run(learner, variables, seconds=math.nan)
    package = _package_of(learner)
    settings = getattr(learner, "keywords", None) or getattr(learner, "__dict__", {})
    if package == "lowcit":
        _load_kernels("paper" if settings.get("variant") == "paper" else "robust")

    if hasattr(learner, "fit"):
        estimator = learner() if isinstance(learner, type) else copy.deepcopy(learner)
        call = estimator.fit
        parameters = _parameters(call) | _parameters(type(estimator))
    else:
        estimator = None
        call = learner
        parameters = _parameters(call)
    table, options = training.arguments_for(parameters, settings)
    counts_and_weights = (options.get("counts"), options.get("weights"))
    labels = [label for label in table.columns if label not in counts_and_weights]
    # An option that `fit` does not take is a parameter of the estimator itself.
    for name in options.keys() - _parameters(call):
        setattr(estimator, name, options.pop(name))
    if package == "causallearn" or (estimator is not None and package != "lowcit"):
        table = training.for_host(table, package)

    started = time.perf_counter()
    output = call(table, **options)
    seconds = time.perf_counter() - started
    return _describe_run(output if estimator is None else estimator, labels, seconds)


def _package_of(learner: Any) -> str:
    """The top-level package that defines the learner, or the function inside a `partial`."""
    while isinstance(learner, partial):
        learner = learner.func
    module = getattr(learner, "__module__", None) or ""
    return module.partition(".")[0]


def _describe_run(output: Any, labels: list[Hashable], seconds: float) -> LearnerRun:
    # lowcit's estimator keeps its `Result` as `result_`, and `lowcit_search` as `result`.
    result = getattr(output, "result_", None) or getattr(output, "result", output)
    if not isinstance(result, Result):
        graph, tests_by_order = _read_output(output)
        return LearnerRun(graph, labels, seconds, tests_by_order, lagged=[], leaks=[])
    lagged = _arrows_of(result.lagged)
    leaks = _arrows_of(result.leaks)
    return LearnerRun(result.dag, labels, seconds, result.tests_by_order, lagged, leaks)


def _arrows_of(table: pd.DataFrame) -> list[tuple[Hashable, Hashable, int]]:
    return list(table[["source", "target", "lag"]].itertuples(index=False, name=None))


def _parameters(function: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except ValueError:  # A compiled function need not have a signature.
        return set()


@cache
def _load_kernels(variant: str) -> None:
    """Keep compiling, or loading the compiled code, out of the first learner's time."""
    # Any small table of dependent columns will do. These count at different rates.
    counting = np.arange(240)[:, None] // [1, 2, 3, 4] % [2, 3, 4, 5]
    with silenced():
        learn(counting.cumsum(axis=1), variant=variant, show_progress=False)


def _read_output(output: Any) -> tuple[Any, dict[int, int] | None]:
    """The graph in what another learner returned, and its tests by order if it kept count."""
    # `fci` returns a graph and its edges. Any other tuple lists arrows.
    if isinstance(output, tuple) and output and not isinstance(output[0], tuple | list):
        graph = output[0]
        pag = getattr(graph, "result", None)
        return graph, getattr(pag, "tests_by_order", None)
    if hasattr(output, "marks"):  # It is a PAG.
        return output, getattr(output, "tests_by_order", None)
    if isinstance(output, dict) and "G" in output:  # `ges` returns a dictionary.
        return output["G"], None
    host = host_of(output)
    tests_by_order = adapter(host, "independence").count_tests(output) if host else None
    return getattr(output, "causal_graph_", output), tests_by_order
