"""pgmpy's independence tests, as the learner asks them."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pgmpy import ci_tests

from lowcit.data import Kind, Table
from lowcit.independence.choice import TestChoice
from lowcit.pgmpy._compat import BaseCITest

_EXPORTED: list[Any] = [item for item in vars(ci_tests).values() if isinstance(item, type)]
_CLASSES = {
    test_class.get_class_tag("name"): test_class
    for test_class in _EXPORTED
    if BaseCITest in test_class.__mro__[1:] and test_class.get_class_tag("requires_data")
}


class _NamesInAnyCase(list[str]):
    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())


def names() -> list[str]:
    """The names of pgmpy's tests, which it matches in any case."""
    return _NamesInAnyCase(sorted(_CLASSES))


def choose(test: Any) -> TestChoice:
    """A test by its name, its class, or an object."""
    test = _CLASSES[test.lower()] if isinstance(test, str) else test
    test_class = test if isinstance(test, type) else type(test)
    if not issubclass(test_class, BaseCITest):
        raise TypeError(f"pgmpy's {test_class.__name__} is not an independence test.")
    make = partial(_build_question, test_class, {}) if test is test_class else partial(_bound, test)
    return TestChoice(test_class.__name__, _kind_of(test_class), make)


def count_tests(estimator: Any) -> dict[int, int] | None:
    """The distinct tests of a fitted `PC`, by order, unless it ran them in other processes."""
    cache = getattr(getattr(estimator, "ci_test_", None), "_result_cache", ())
    return dict(sorted(Counter(len(given) for _, _, given in cache).items())) or None


@dataclass(frozen=True)
class _Question:
    test: Any
    names: Sequence[Hashable]
    alpha: float

    def __call__(self, x: int, y: int, given: list[int]) -> tuple[float, bool]:
        query = self.names[x], self.names[y], [self.names[node] for node in given]
        independent = self.test(*query, significance_level=self.alpha)
        p_value = getattr(self.test, "p_value_", None)
        # An equivalence test's p-value runs the other way, and cannot be read as the others are.
        usual = p_value is not None and bool(p_value >= self.alpha) == bool(independent)
        return float(p_value) if usual else math.nan, bool(independent)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _CompleteRowsQuestion:
    """Builds the test anew for each query, on the rows that are complete for it."""

    build: Callable[..., Any]
    frame: pd.DataFrame
    alpha: float

    def __call__(self, x: int, y: int, given: list[int]) -> tuple[float, bool]:
        complete = self.frame.iloc[:, [x, y, *given]].dropna()
        if len(complete) <= complete.shape[1] + 1:
            return 1.0, True
        question = _Question(self.build(data=complete), list(complete.columns), self.alpha)
        return question(0, 1, list(range(2, complete.shape[1])))


def _kind_of(test_class: Any) -> Kind:
    if not issubclass(test_class, tuple(_CLASSES.values())):
        return "unread"  # it may be an oracle
    if issubclass(test_class, ci_tests.Pearsonr):
        return "continuous"
    return "discrete" if tuple(test_class.get_class_tag("data_types")) == ("discrete",) else "any"


def _build_question(test_class: Any, options: dict[str, Any], table: Table, alpha: float) -> Any:
    build = partial(test_class, **options)
    if not table.columns:
        return _Question(build(data=table.frame), table.labels, alpha)
    takes_states = "discrete" in test_class.get_class_tag("data_types")
    all_states = table.sample is not None and table.sample.discrete
    cleaned = {}
    for index, column in enumerate(table.columns):
        if index in table.set_aside:
            cleaned[f"x{index}"] = np.zeros(len(table.frame))
        elif takes_states and (all_states or not column.measurement):
            states = [str(code) for code in range(len(column.states))]
            cleaned[f"x{index}"] = pd.Categorical.from_codes(column.codes, states)
        else:
            cleaned[f"x{index}"] = column.values()
    frame = pd.DataFrame(cleaned)
    if table.missing_share:
        return _CompleteRowsQuestion(build, frame, alpha)
    return _Question(build(data=frame), list(frame.columns), alpha)


def _bound(test: Any, table: Table, alpha: float) -> Any:
    """The user's own object if it holds this table; else the same test on this table."""
    bound = getattr(test, "data", None)
    if not isinstance(bound, pd.DataFrame):
        return _Question(test, table.labels, alpha)
    if not table.tidied and not table.missing_share and _holds(bound, table.frame):
        return _Question(test, table.labels, alpha)
    options = {key: value for key, value in test.get_params(deep=False).items() if key != "data"}
    return _build_question(type(test), options, table, alpha)


def _holds(bound: pd.DataFrame, frame: pd.DataFrame) -> bool:
    return all(
        label in bound.columns and np.array_equal(bound[label].to_numpy(), cells.to_numpy())
        for label, cells in frame.items()
    )
