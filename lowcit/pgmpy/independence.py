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
from pgmpy.ci_tests._base import _BaseCITest

from lowcit.data import Dataset, Reading
from lowcit.independence.choice import TestChoice, choose_test
from lowcit.independence.outside import Answer, Ask, ask_on_cases, holds_all_rows
from lowcit.pgmpy.registry import MixedTest


def _find_test_classes() -> dict[str, Any]:
    classes = {}
    for exported in vars(ci_tests).values():
        is_test = isinstance(exported, type) and _BaseCITest in exported.__mro__[1:]
        if is_test and exported.get_class_tag("requires_data"):
            classes[exported.get_class_tag("name")] = exported
    return classes


_CLASSES = _find_test_classes()
"""These are pgmpy's tests that read a table, by their names."""


class _NamesInAnyCase(list[str]):
    """A list of names in lower case, in which a name is found however it is written."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())


def names() -> list[str]:
    """The names of pgmpy's tests, which it matches in any case."""
    return _NamesInAnyCase(sorted(_CLASSES))


def choose(test: Any) -> TestChoice:
    """A test by its name, its class, or an object."""
    if isinstance(test, str):
        test = _CLASSES[test.lower()]
    test_class = test if isinstance(test, type) else type(test)
    if not issubclass(test_class, _BaseCITest):
        raise TypeError(f"pgmpy's {test_class.__name__} is not an independence test.")
    if issubclass(test_class, MixedTest):
        return choose_test("auto")
    if test is test_class:
        make_ask = partial(_ask_new_test, test_class, {})
    else:
        make_ask = partial(_ask_users_test, test)
    return TestChoice(test_class.__name__, _reading_of(test_class), make_ask)


def count_tests(estimator: Any) -> dict[int, int] | None:
    """The distinct tests of a fitted `PC`, by order, unless it ran them in other processes."""
    test = getattr(estimator, "ci_test_", None)
    by_order = Counter(len(given) for _, _, given in getattr(test, "_result_cache", ()))
    return dict(sorted(by_order.items())) or None


@dataclass(frozen=True)
class _PgmpyAsk:
    """A pgmpy test, which calls the numbered columns by these names."""

    test: Any
    names: Sequence[Hashable]
    alpha: float

    def __call__(self, x: int, y: int, given: list[int]) -> Answer:
        given_names = [self.names[node] for node in given]
        independent = bool(
            self.test(self.names[x], self.names[y], given_names, significance_level=self.alpha)
        )
        p_value = getattr(self.test, "p_value_", None)
        if p_value is None:
            return math.nan, independent
        if math.isnan(p_value):
            return math.nan, None
        # An equivalence test's p-value runs the other way, and cannot be read as the others are.
        if (p_value >= self.alpha) != independent:
            return math.nan, independent
        return float(p_value), independent


def typed_frame(values: np.ndarray, discrete: Sequence[bool]) -> pd.DataFrame:
    """Cells [case, column] under the names x0, x1, ..., in the types by which pgmpy knows kinds."""
    typed = {}
    for position, (cells, is_discrete) in enumerate(zip(values.T, discrete, strict=True)):
        typed[f"x{position}"] = _as_categorical(cells) if is_discrete else cells
    return pd.DataFrame(typed)


def _as_categorical(cells: np.ndarray) -> pd.Categorical:
    states, codes = np.unique(cells, return_inverse=True)
    return pd.Categorical.from_codes(codes, [str(code) for code in range(len(states))])


def _reading_of(test_class: Any) -> Reading | None:
    if not issubclass(test_class, tuple(_CLASSES.values())):
        return None  # It may be an oracle.
    if issubclass(test_class, ci_tests.Pearsonr):
        return "continuous"
    return "nominal" if tuple(test_class.get_class_tag("data_types")) == ("discrete",) else "auto"


def _ask_new_test(test_class: Any, options: dict[str, Any], dataset: Dataset, alpha: float) -> Ask:
    """Ask a test of this class that is built on this table."""
    build = partial(test_class, **options)
    is_unread = dataset.is_blank
    if is_unread:
        return _PgmpyAsk(build(data=dataset.source.frame), dataset.labels, alpha)
    takes_states = "discrete" in test_class.get_class_tag("data_types")
    discrete = [takes_states and kind != "continuous" for kind in dataset.kinds]
    return ask_on_cases(partial(_ask_of_values, build, discrete, alpha), dataset)


def _ask_of_values(
    build: Callable[..., Any],
    discrete: list[bool],
    alpha: float,
    values: np.ndarray,
    nodes: list[int],
) -> Ask:
    frame = typed_frame(values, [discrete[node] for node in nodes])
    return _PgmpyAsk(build(data=frame), list(frame.columns), alpha)


def _ask_users_test(test: Any, dataset: Dataset, alpha: float) -> Ask:
    """Ask the user's own object if it holds this table, or else the same test on this table."""
    source = dataset.source
    held = getattr(test, "data", None)
    if not isinstance(held, pd.DataFrame):
        return _PgmpyAsk(test, source.labels, alpha)
    is_unread = dataset.is_blank
    is_as_given = is_unread or (holds_all_rows(dataset) and not source.missing_share)
    if is_as_given and _holds_table(held, source.frame):
        return _PgmpyAsk(test, source.labels, alpha)
    options = {key: value for key, value in test.get_params(deep=False).items() if key != "data"}
    return _ask_new_test(type(test), options, dataset, alpha)


def _holds_table(held: pd.DataFrame, frame: pd.DataFrame) -> bool:
    """Whether a test's own table has every column of the frame, cell for cell."""
    return all(
        label in held.columns and np.array_equal(held[label].to_numpy(), cells.to_numpy())
        for label, cells in frame.items()
    )
