"""The one question that the learner asks, and the cache of the answers."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lowcit.support.workers import Workers


class Outcome(NamedTuple):
    """One test's answer. What a test cannot give is NaN."""

    p_value: float
    strength: float
    """The conditional mutual information, in nats."""
    rows: float
    degenerate: bool
    """The test says nothing, as where the conditioning set determines one of the two."""
    sign: float
    independent: bool


P_VALUE, STRENGTH, ROWS, DEGENERATE, SIGN, INDEPENDENT = range(len(Outcome._fields))
Query = tuple[int, ...]
"""Numbered columns (given..., x, y). Rows in which an experimenter set y do not count."""


class CITest(Protocol):
    name: str
    compiled: bool

    def run(self, queries: np.ndarray, workers: Workers, screening: bool = False) -> np.ndarray:
        """A row of `Outcome`'s fields for each query. Shorter queries start with -1s.

        A screening may be quicker and rougher, but accepts only what the full test accepts.
        """


class TestCache:
    """Puts queries to a test, never the same one twice, and counts them by order.

    With `heed_degenerate`, a degenerate test does not count as an independence: where z
    determines x, the test of x and y given z accepts whatever y is.
    """

    __test__ = False  # not one of pytest's

    def __init__(
        self, test: CITest, workers: Workers, heed_degenerate: bool = True, directed: bool = False
    ) -> None:
        self.test, self.workers = test, workers
        self.heed_degenerate, self.directed = heed_degenerate, directed
        self.tests_by_order: Counter[int] = Counter()
        self.counted_order = -1
        """All tests up to this order were counted when they were screened."""
        self._outcomes: dict[Query, Outcome] = {}

    def ask(self, x: int, y: int, given: Iterable[int]) -> Outcome:
        return self.ask_all([(*given, x, y)])[0]

    def ask_all(self, queries: Iterable[Sequence[int]]) -> list[Outcome]:
        keys = [
            (*sorted(given), x, y) if x < y or self.directed else (*sorted(given), y, x)
            for *given, x, y in queries
        ]
        if new := [key for key in dict.fromkeys(keys) if key not in self._outcomes]:
            found = self._run(as_array(new), screening=False).tolist()
            for key, (p_value, strength, rows, degenerate, sign, independent) in zip(
                new, found, strict=True
            ):
                self._outcomes[key] = Outcome(
                    p_value, strength, rows, degenerate > 0, sign, independent > 0
                )
        return [self._outcomes[key] for key in keys]

    def screen(self, queries: np.ndarray) -> np.ndarray:
        """Outcomes for many queries. A compiled test's cost less to repeat than to keep."""
        if self.test.compiled:
            return self._run(queries, screening=True)
        asked = self.ask_all([node for node in query if node >= 0] for query in queries.tolist())
        return np.array(asked, float).reshape(-1, len(Outcome._fields))

    def with_test(self, test: CITest) -> "TestCache":
        """A cache with no answers yet, whose tests are counted with these."""
        cache = copy.copy(self)
        cache.test = test
        cache._outcomes = {}
        return cache

    def count(self, order: int, tests: int) -> None:
        if tests and order > self.counted_order:
            self.tests_by_order[order] += tests

    def _run(self, queries: np.ndarray, screening: bool) -> np.ndarray:
        outcomes = self.test.run(queries, self.workers, screening)
        if self.heed_degenerate and queries.shape[1] > 2:
            outcomes[(outcomes[:, DEGENERATE] > 0) & (queries[:, -3] >= 0), INDEPENDENT] = False
        if queries.shape[1] == 2 or queries[:, 0].min(initial=0) >= 0:
            self.count(queries.shape[1] - 2, len(queries))
        else:
            for order, tests in enumerate(np.bincount((queries[:, :-2] >= 0).sum(axis=1)).tolist()):
                self.count(order, tests)
        return outcomes


def as_array(queries: Sequence[Query]) -> np.ndarray:
    width = max(map(len, queries), default=2)
    padded = [(-1,) * (width - len(query)) + query for query in queries]
    return np.array(padded, np.int64).reshape(-1, width)
