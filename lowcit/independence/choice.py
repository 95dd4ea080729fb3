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


@dataclass(frozen=True)
class TestChoice:
    """A test before it has seen the table."""

    __test__ = False  # not one of pytest's

    name: str
    reading: Reading | None
    """How the table must be read for it; None if it is not known to look at the table at all."""
    make_ask: Callable[[Dataset, float], Ask] | None = None
    """None for a compiled test."""
    is_oracle: bool = False

    def build(self, families: Features, alpha: float, paper: bool = False) -> CITest:
        dataset = families.dataset
        if self.make_ask is not None:
            builtin = default_test(families, alpha) if len(dataset.design.counts) else None
            return OutsideTest(self.name, self.make_ask(dataset, alpha), builtin)
        if self.name == "auto":
            return default_test(families, alpha, paper)
        return CompiledTest(families, self.name, alpha)


def default_test(families: Features, alpha: float, paper: bool = False) -> CompiledTest:
    dataset = families.dataset
    if dataset.linear:
        return CompiledTest(families, "fisherz", alpha)
    if dataset.binned.any() or not families.counted[dataset.active].all():
        return CompiledTest(families, "mixed", alpha)
    return CompiledTest(families, "g_paper" if paper else "calibrated", alpha)


def ask_directly(test: CITest, dataset: Dataset, x: int, y: int, given: Iterable[int]) -> Outcome:
    """One query of a host's search, which may name columns that were set aside."""
    if x in dataset.set_aside or y in dataset.set_aside:
        return Outcome(1.0, 0.0, 0.0, degenerate=True, sign=0.0, independent=True)
    query = [*(node for node in given if node not in dataset.set_aside), x, y]
    return Outcome(*test.run(np.array([query], np.int64), Workers())[0])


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
        if name in (names := tests.names()):
            return tests.choose(name)
        known += names
    raise ValueError(
        f"There is no test named {listed([name])}. The names are {', '.join(dict.fromkeys(known))}."
    )
