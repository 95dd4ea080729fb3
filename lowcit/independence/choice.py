"""From the `test` argument to a test."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lowcit.data import Dataset, Reading
from lowcit.families import Features
from lowcit.independence.compiled import STATISTICS, CompiledTest
from lowcit.independence.outside import Ask, AskCallable, OutsideTest
from lowcit.independence.protocol import CITest, Outcome
from lowcit.support.hosts import HOSTS, adapter, host_of
from lowcit.support.warnings import listed
from lowcit.support.workers import Workers

_READINGS: dict[str, Reading] = {"auto": "auto", "mixed": "auto", "fisherz": "continuous"}
"""How these built-in tests have the table read. The others take every column for nominal."""


@dataclass(frozen=True)
class TestChoice:
    """A test before it has seen the table."""

    __test__ = False  # not one of pytest's

    name: str
    reading: Reading | None
    """How the table must be read for it; None if it is not known to look at the table at all."""
    make_ask: Callable[[Dataset, float], Ask] | None = None
    """Makes a test in Python from the table and the level; None for a compiled test."""
    is_oracle: bool = False
    """Whether it answers from a known graph."""

    def build(self, features: Features, alpha: float, paper: bool = False) -> CITest:
        """The test on this table, at the level `alpha`."""
        dataset = features.dataset
        if self.make_ask is not None:
            has_rows = len(dataset.design.counts) > 0
            builtin = default_test(features, alpha) if has_rows else None
            return OutsideTest(self.name, self.make_ask(dataset, alpha), builtin)
        if self.name == "auto":
            return default_test(features, alpha, paper)
        return CompiledTest(features, self.name, alpha)


def default_test(features: Features, alpha: float, paper: bool = False) -> CompiledTest:
    """The built-in test that suits the kinds of the columns."""
    dataset = features.dataset
    if dataset.linear:
        return CompiledTest(features, "fisherz", alpha)
    if dataset.binned.any() or not features.counted[dataset.active].all():
        return CompiledTest(features, "mixed", alpha)
    return CompiledTest(features, "g_paper" if paper else "calibrated", alpha)


def ask_directly(test: CITest, dataset: Dataset, x: int, y: int, given: Iterable[int]) -> Outcome:
    """One query of a host's search, which may name columns that were set aside."""
    if x in dataset.set_aside or y in dataset.set_aside:
        return Outcome(
            p_value=1.0, strength=0.0, rows=0.0, degenerate=True, sign=0.0, independent=True
        )
    kept = [node for node in given if node not in dataset.set_aside]
    (outcome,) = test.run(np.array([[*kept, x, y]], np.int64), Workers())
    return Outcome(*outcome)


def choose_test(test: Any) -> TestChoice:
    """Recognise a name, an object or class of either host, or a callable."""
    if isinstance(test, TestChoice):
        return test
    if test is None or isinstance(test, str):
        return _choose_by_name(test or "auto")
    if host := host_of(test):
        return adapter(host, "independence").choose(test)
    if callable(test):
        name = getattr(test, "__name__", type(test).__name__)
        return TestChoice(name, None, partial(AskCallable.of, test))
    raise TypeError(
        "The test must be a name, a test of causal-learn or pgmpy, or a callable, "
        f"not {type(test).__name__}."
    )


def _choose_by_name(name: str) -> TestChoice:
    known = ["auto", *STATISTICS]
    if name in known:
        return TestChoice(name, _READINGS.get(name, "nominal"))
    for host in HOSTS:
        tests = adapter(host, "independence")
        names = tests.names()
        if name in names:
            return tests.choose(name)
        known += names
    raise ValueError(
        f"There is no test named {listed([name])}. The names are {', '.join(dict.fromkeys(known))}."
    )
