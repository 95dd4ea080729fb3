"""Tests that run in Python: the hosts' own, and the user's callables."""

import copy
import inspect
import math
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from lowcit.data import Dataset
from lowcit.data.frames import MAX_CELLS
from lowcit.families import Features
from lowcit.independence.compiled import CompiledTest
from lowcit.independence.protocol import (
    DEGENERATE,
    INDEPENDENT,
    P_VALUE,
    Outcome,
    Query,
    as_queries,
)
from lowcit.support.progress import progress
from lowcit.support.workers import Workers

Answer = tuple[float, bool | None]
"""A p-value or NaN, and whether the two are independent: None if the test could not say."""
Ask = Callable[[int, int, list[int]], Answer]
"""Answers for the numbered columns x and y, given some others."""

_SECONDS_WORTH_SPREADING = 0.2
"""A batch that should take longer than this pays for being sent to joblib's workers."""


class OutsideTest:
    """Asks one query at a time, and spreads a slow batch through joblib.

    Where the table was read, the built-in test supplies what a p-value does not: the information,
    the sign, the rows, and whether the test is degenerate.
    """

    compiled = False

    def __init__(self, name: str, ask: Ask, builtin: CompiledTest | None) -> None:
        self.name = name
        self.ask = ask
        self.builtin = builtin
        self._answers: dict[Query, Answer] = {}

    def with_features(self, features: Features) -> "OutsideTest":
        test = copy.copy(self)
        if self.builtin is not None:
            test.builtin = self.builtin.with_features(features)
        return test

    def run(self, queries: np.ndarray, workers: Workers, screening: bool = False) -> np.ndarray:
        if self.builtin is None:
            outcomes = np.full((len(queries), len(Outcome._fields)), np.nan)
            outcomes[:, DEGENERATE] = False
        else:
            outcomes = self.builtin.run(queries, workers, screening)
        asked = as_queries(queries)
        new = [query for query in asked if query not in self._answers]
        if new:
            self._answers.update(zip(new, self._answer(new, workers), strict=True))
        for outcome, query in zip(outcomes, asked, strict=True):
            p_value, independent = self._answers[query]
            outcome[P_VALUE] = p_value
            outcome[INDEPENDENT] = bool(independent)
            if independent is None:
                outcome[DEGENERATE] = True
        return outcomes

    def _answer(self, queries: list[Query], workers: Workers) -> list[Answer]:
        """Time the first query, and spread the others if they would be slow."""
        started = time.perf_counter()
        answers = _answer_all(self.ask, queries[:1])
        if len(queries) == 1:
            return answers
        seconds = (time.perf_counter() - started) * len(queries)
        jobs = workers.processes if seconds > _SECONDS_WORTH_SPREADING else 1
        parts: Iterable[list[Answer]]
        if jobs == 1:
            tasks = [[query] for query in queries[1:]]
            parts = (_answer_all(self.ask, task) for task in tasks)
        else:
            # Each task carries the data with it, so it lasts about a second. But every worker
            # gets at least two.
            size = math.ceil(len(queries) / max(2 * jobs, seconds))
            tasks = [queries[start : start + size] for start in range(1, len(queries), size)]
            parts = workers.spread(_answer_all, [(self.ask, task) for task in tasks])
        for part in progress(parts, label="Testing", show=workers.show_progress, total=len(tasks)):
            answers += part
        return answers


def _answer_all(ask: Ask, queries: list[Query]) -> list[Answer]:
    return [ask(x, y, given) for *given, x, y in queries]


def judged(p_value: float, alpha: float) -> Answer:
    """The answer that a p-value gives at this level."""
    if math.isnan(p_value):
        return p_value, None
    return p_value, p_value > alpha


def holds_all_rows(dataset: Dataset) -> bool:
    """Whether a test that was made on the table as given sees just what was read."""
    source = dataset.source
    is_plain = source.design.plain and not source.design.is_set and dataset.design.repeats == 1
    lost_no_row = dataset.design.counts.sum() == len(source.frame)
    return is_plain and lost_no_row and not source.tidied


def ask_on_cases(build: Callable[[np.ndarray, list[int]], Ask], dataset: Dataset) -> Ask:
    """A host's test on the cases of the table.

    `build` makes one from the cells [case, column] of the numbered columns that it is also given.
    The cells are numbers, or codes for text, and none is missing.
    """
    if dataset.design.weighted:
        raise ValueError("The hosts' tests cannot allow for weights=. Use a built-in test.")
    if dataset.design.counts.sum() * len(dataset.labels) > MAX_CELLS:
        raise ValueError(
            "The counts stand for too many rows for a host's test. Use a built-in one."
        )
    distinct = np.arange(len(dataset.design.counts)).repeat(dataset.design.counts)
    rows = dataset.examples[distinct]
    values = np.zeros((len(distinct), len(dataset.labels)))
    for node in dataset.active.nonzero()[0].tolist():
        values[:, node] = dataset.source.column(node).as_numbers()[rows]
    unset = {
        node: dataset.codes[row_filter, distinct] == 0
        for node, row_filter in enumerate(dataset.filter_of)
        if row_filter >= 0
    }
    if unset or np.isnan(values).any():
        return _OnUsableRows(build, values, unset)
    return build(values, list(range(len(dataset.labels))))


@dataclass(frozen=True)
class _OnUsableRows:
    """Builds the test anew for each query, on the rows that are complete and were not set."""

    build: Callable[[np.ndarray, list[int]], Ask]
    values: np.ndarray
    """[case, column]"""
    unset: dict[int, np.ndarray]
    """For each column that an experimenter set, the cases in which they did not."""

    def __call__(self, x: int, y: int, given: list[int]) -> Answer:
        columns = [x, y, *given]
        values = self.values[:, columns]
        is_usable = ~np.isnan(values).any(axis=1)
        if y in self.unset:
            is_usable &= self.unset[y]
        if is_usable.sum() <= len(columns) + 1:  # too few cases to show any dependence
            return 1.0, True
        ask = self.build(values[is_usable], columns)
        return ask(0, 1, list(range(2, len(columns))))


@dataclass(frozen=True)
class AskCallable:
    """A function of (x, y, given) by label, which returns a p-value, or True for independence."""

    function: Callable[..., Any]
    labels: Sequence[Hashable]
    alpha: float
    options: dict[str, Any]

    @classmethod
    def of(cls, function: Callable[..., Any], dataset: Dataset, alpha: float) -> "AskCallable":
        """pgmpy passes `significance_level` to a callable, so one that takes it gets it."""
        signature = inspect.signature(function)
        for options in ({"significance_level": alpha}, {}):
            try:
                signature.bind("x", "y", [], **options)
            except TypeError:
                continue
            return cls(function, dataset.labels, alpha, options)
        raise TypeError(
            "A callable test must take (x, y, given), and may take significance_level; "
            f"this one takes {signature}."
        )

    def __call__(self, x: int, y: int, given: list[int]) -> Answer:
        named = self.labels[x], self.labels[y], [self.labels[node] for node in given]
        answer = self.function(*named, **self.options)
        if isinstance(answer, bool | np.bool_):
            return math.nan, bool(answer)
        if not isinstance(answer, Real) or answer < 0 or float(answer) > 1:
            raise ValueError(
                f"The test must return a p-value, or True for independence, but for {named!r} "
                f"it returned {answer!r}."
            )
        return judged(float(answer), self.alpha)
