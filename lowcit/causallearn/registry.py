"""lowcit's tests in the form that causal-learn calls them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from causallearn.utils.cit import NO_SPECIFIED_PARAMETERS_MSG, CIT_Base, register_ci_test

from lowcit.causallearn.independence import REGISTERED, warn_of_cache_path
from lowcit.data import Dataset, as_frame
from lowcit.families import choose_features
from lowcit.independence.choice import ask_directly
from lowcit.independence.protocol import CITest
from lowcit.learning.options import Options


class AdaptedTest(CIT_Base):
    """Any test that the learner accepts, as a causal-learn test on column positions."""

    def __init__(self, data: Any, name: str, options: Options) -> None:
        self._frame = as_frame(data, least_rows=0)
        self._options = options
        # The base class would print the data in order to hash them, so it is given none.
        super().__init__(np.empty((0, 0)))
        del self.data  # This uncovers the property below.
        self.sample_size, self.num_features = self._frame.shape
        self.check_cache_method_consistent(name, NO_SPECIFIED_PARAMETERS_MSG)

    @cached_property
    def data(self) -> np.ndarray:
        return self._frame.to_numpy()

    @cached_property
    def _built(self) -> tuple[CITest, Dataset]:
        """The test and its table. They wait for the first query, since most users make none."""
        options = self._options
        if options.test.reading is None:
            dataset = options.leave_unread(self._frame)
        else:
            dataset = options.read(self._frame)
        return options.test.build(choose_features(dataset), options.alpha, options.paper), dataset

    @cached_property
    def _numbers(self) -> np.ndarray:
        """The dataset's number for each column, by position."""
        _, dataset = self._built
        return dataset.source.positions.argsort()

    def __call__(self, X: int, Y: int, condition_set: Iterable[int] | None = None) -> float:
        first, second, given, key = self.get_formatted_XYZ_and_cachekey(X, Y, condition_set)
        if key not in self.pvalue_cache:
            test, dataset = self._built
            x, y, *others = self._numbers[first + second + given].tolist()
            outcome = ask_directly(test, dataset, x, y, others)
            if np.isnan(outcome.p_value):  # An oracle, for one, gives only a verdict.
                self.pvalue_cache[key] = 1.0 if outcome.independent else 0.0
            else:
                self.pvalue_cache[key] = float(outcome.p_value)
        return self.pvalue_cache[key]


class _RegisteredTest(AdaptedTest):
    """The base of the classes that `register_tests` makes, one for each name."""

    name = ""

    def __init__(self, data: np.ndarray | pd.DataFrame, cache_path: str | None = None) -> None:
        warn_of_cache_path(cache_path)
        super().__init__(data, self.name, Options(test=REGISTERED[self.name]))

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle could not import a class that was made at run time.
        return AdaptedTest, (self._frame, self.name, self._options)


def register_tests() -> list[str]:
    """Offer the compiled tests to `pc`, `fci` and `CIT`.

    "lowcit" is the default test of `lowcit.learn`, for any mix of kinds. "lowcit_gsq",
    "lowcit_chisq" and "lowcit_fisherz" give the p-values of causal-learn's tests of those names,
    which stay as they are. All of them allow for missing cells.

    Returns
    -------
    list of str
        The registered names.
    """
    for name in REGISTERED:
        register_ci_test(name, type(name, (_RegisteredTest,), {"name": name}))
    return list(REGISTERED)
