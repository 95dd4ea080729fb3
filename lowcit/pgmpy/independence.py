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

_EXPORTED: list[Any] = [item for item in vars(ci_tests).values() if isinstance(item, type)]
_CLASSES = {
    test_class.get_class_tag("name"): test_class
    for test_class in _EXPORTED
    if _BaseCITest in test_class.__mro__[1:] and test_class.get_class_tag("requires_data")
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
    if not issubclass(test_class, _BaseCITest):
        raise TypeError(f"pgmpy's {test_class.__name__} is not an independence test.")
    if issubclass(test_class, MixedTest):
        return choose_test("auto")
    make = partial(_make_ask, test_class, {}) if test is test_class else partial(_bound, test)
    return TestChoice(test_class.__name__, _reading_of(test_class), make)


def count_tests(estimator: Any) -> dict[int, int] | None:
    """The distinct tests of a fitted `PC`, by order, unless it ran them in other processes."""
    cache = getattr(getattr(estimator, "ci_test_", None), "_result_cache", ())
    return dict(sorted(Counter(len(given) for _, _, given in cache).items())) or None


@dataclass(frozen=True)
class _Ask:
    test: Any
    names: Sequence[Hashable]
    alpha: float

    def __call__(self, x: int, y: int, given: list[int]) -> Answer:
        query = self.names[x], self.names[y], [self.names[node] for node in given]
        independent = bool(self.test(*query, significance_level=self.alpha))
        if (p_value := getattr(self.test, "p_value_", None)) is None:
            return math.nan, independent
        if math.isnan(p_value):
            return math.nan, None
        # An equivalence test's p-value runs the other way, and cannot be read as the others are.
        return float(p_value) if (p_value >= self.alpha) == independent else math.nan, independent


def typed_frame(values: np.ndarray, discrete: Sequence[bool]) -> pd.DataFrame:
    """Cells [case, column] under the names x0, x1, ..., in the types by which pgmpy knows kinds."""
    typed = {}
    for at, (cells, as_states) in enumerate(zip(values.T, discrete, strict=True)):
        states, codes = np.unique(cells, return_inverse=True)
        names = list(map(str, range(len(states)))) if as_states else []
        typed[f"x{at}"] = pd.Categorical.from_codes(codes, names) if as_states else cells
    return pd.DataFrame(typed)


def _reading_of(test_class: Any) -> Reading | None:
    if not issubclass(test_class, tuple(_CLASSES.values())):
        return None  # it may be an oracle
    if issubclass(test_class, ci_tests.Pearsonr):
        return "continuous"
    return "nominal" if tuple(test_class.get_class_tag("data_types")) == ("discrete",) else "auto"


def _make_ask(test_class: Any, options: dict[str, Any], dataset: Dataset, alpha: float) -> Ask:
    build = partial(test_class, **options)
    if not len(dataset.design.counts):
        return _Ask(build(data=dataset.source.frame), dataset.labels, alpha)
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
    return _Ask(build(data=frame), list(frame.columns), alpha)


def _bound(test: Any, dataset: Dataset, alpha: float) -> Ask:
    """The user's own object if it holds this table; else the same test on this table."""
    bound, source = getattr(test, "data", None), dataset.source
    if not isinstance(bound, pd.DataFrame):
        return _Ask(test, source.labels, alpha)
    as_given = not len(dataset.design.counts) or (
        holds_all_rows(dataset) and not source.missing_share
    )
    if as_given and _holds(bound, source.frame):
        return _Ask(test, source.labels, alpha)
    options = {key: value for key, value in test.get_params(deep=False).items() if key != "data"}
    return _make_ask(type(test), options, dataset, alpha)


def _holds(bound: pd.DataFrame, frame: pd.DataFrame) -> bool:
    return all(
        label in bound.columns and np.array_equal(bound[label].to_numpy(), cells.to_numpy())
        for label, cells in frame.items()
    )
