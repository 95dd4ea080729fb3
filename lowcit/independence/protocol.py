"""The one question that the learner asks, and the cache of the answers."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lowcit.families import Features
from lowcit.support.switches import Switch
from lowcit.support.workers import Workers

DEGENERATE_TESTS = Switch(
    "degenerate tests",
    "A test whose conditioning set determines one of the two columns shows no independence.",
)


class Outcome(NamedTuple):
    """One test's answer. What a test cannot give is NaN."""

    p_value: float
    strength: float
    """The conditional mutual information, in nats."""
    rows: float
    degenerate: bool
    """The test says nothing, as where the conditioning set determines one of the two."""
    sign: float
    """1 or -1 for a monotone dependence, and otherwise 0."""
    independent: bool


P_VALUE, STRENGTH, ROWS, DEGENERATE, SIGN, INDEPENDENT = range(len(Outcome._fields))
"""The columns of an array that has a row for each outcome."""
Query = tuple[int, ...]
"""Numbered columns (given..., x, y). Rows in which an experimenter set y do not count."""


class CITest(Protocol):
    """A test of conditional independence on numbered columns."""

    name: str
    compiled: bool
    """Whether it is built in, and so quick that its screenings need not be kept."""

    def run(self, queries: np.ndarray, workers: Workers, screening: bool = False) -> np.ndarray:
        """A row of `Outcome`'s fields for each query. Shorter queries start with -1s.

        A screening may be quicker and rougher, but accepts only what the full test accepts.
        """

    def with_features(self, features: Features) -> "CITest":
        """The same test on the same table, once that is known to have other products."""


class TestCache:
    """Puts queries to a test, never the same one twice, and counts them by order.

    With `heed_degenerate`, a degenerate test does not count as an independence: where z
    determines x, the test of x and y given z accepts whatever y is.
    """

    __test__ = False  # not one of pytest's

    def __init__(
        self, test: CITest, workers: Workers, heed_degenerate: bool = True, directed: bool = False
    ) -> None:
        self.test = test
        self.workers = workers
        self.heed_degenerate = heed_degenerate
        self.directed = directed
        """Whether the order of x and y matters, as it does where some cells were set."""
        self.tests_by_order: Counter[int] = Counter()
        self.counted_order = -1
        """All tests up to this order were counted when they were screened."""
        self._outcomes: dict[Query, Outcome] = {}

    def ask(self, x: int, y: int, given: Iterable[int]) -> Outcome:
        return self.ask_all([(*given, x, y)])[0]

    def ask_all(self, queries: Iterable[Sequence[int]]) -> list[Outcome]:
        keys = [self._key(query) for query in queries]
        new = [key for key in dict.fromkeys(keys) if key not in self._outcomes]
        if new:
            outcomes = self._run(as_array(new), screening=False).tolist()
            self._outcomes.update(zip(new, map(_as_outcome, outcomes), strict=True))
        return [self._outcomes[key] for key in keys]

    def screen(self, queries: np.ndarray) -> np.ndarray:
        """Outcomes for many queries. A compiled test's cost less to repeat than to keep."""
        if self.test.compiled:
            return self._run(queries, screening=True)
        asked = self.ask_all(as_queries(queries))
        return np.array(asked, float).reshape(-1, len(Outcome._fields))

    def with_features(self, features: Features) -> "TestCache":
        """For a table that is now known to have products. Its tests are counted with these."""
        cache = copy.copy(self)
        cache.test = self.test.with_features(features)
        if self.test.compiled:
            # It now sees more, so its earlier answers do not stand.
            cache._outcomes = {}
        return cache

    def count(self, order: int, tests: int) -> None:
        """Note that so many tests with conditioning sets of this size were run."""
        if tests and order > self.counted_order:
            self.tests_by_order[order] += tests

    def _key(self, query: Sequence[int]) -> Query:
        """The one form of all the queries that ask the same."""
        *given, x, y = query
        if x > y and not self.directed:
            x, y = y, x
        return (*sorted(given), x, y)

    def _run(self, queries: np.ndarray, screening: bool) -> np.ndarray:
        outcomes = self.test.run(queries, self.workers, screening)
        given = queries[:, :-2]
        highest_order = given.shape[1]
        if self.heed_degenerate and highest_order:
            is_conditional = given[:, -1] >= 0
            is_empty = is_conditional & (outcomes[:, DEGENERATE] > 0)
            if outcomes[is_empty, INDEPENDENT].any() and DEGENERATE_TESTS.is_on():
                outcomes[is_empty, INDEPENDENT] = False
        is_padded = highest_order and given[:, 0].min(initial=0) < 0
        if is_padded:
            orders = (given >= 0).sum(axis=1)
            for order, tests in enumerate(np.bincount(orders).tolist()):
                self.count(order, tests)
        else:
            self.count(highest_order, len(queries))
        return outcomes


def as_array(queries: Sequence[Query]) -> np.ndarray:
    """A row for each query, the shorter ones padded with -1s in front."""
    width = max(map(len, queries), default=2)
    padded = [(-1,) * (width - len(query)) + query for query in queries]
    return np.array(padded, np.int64).reshape(-1, width)


def as_queries(padded: np.ndarray) -> list[Query]:
    """The inverse of `as_array`."""
    return [tuple(node for node in query if node >= 0) for query in padded.tolist()]


def _as_outcome(row: list[float]) -> Outcome:
    p_value, strength, rows, degenerate, sign, independent = row
    return Outcome(p_value, strength, rows, degenerate > 0, sign, independent > 0)
