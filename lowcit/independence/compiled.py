"""lowcit's own tests, behind the test protocol."""

import copy
import math
from functools import lru_cache, partial
from typing import Any

import numpy as np

from lowcit.data.counts import seconds_per_count
from lowcit.families import Features
from lowcit.independence import _kernels, regression
from lowcit.independence.protocol import (
    DEGENERATE,
    INDEPENDENT,
    P_VALUE,
    ROWS,
    SIGN,
    STRENGTH,
    Outcome,
)
from lowcit.support.workers import Workers, spans

STATISTICS = {
    "mixed": _kernels.CALIBRATED,
    "calibrated": _kernels.CALIBRATED,
    "g_paper": _kernels.G_FULL,
    "gsq": _kernels.G_ADJUSTED,
    "chisq": _kernels.PEARSON,
    "fisherz": _kernels.FISHER_Z,
}
"""The last three are causal-learn's names, and give its p-values."""
_MIN_SAMPLE, _DECISIVE, _CONCLUSIVE = 2_000, 60, 1e-9
"""A sample of the rows should hold so many nats of a dependence, and then give such a p-value."""
_PLAIN = 0.2
"""A p-value above any level that a host would use, which a regression could only raise."""
_KEPT = 2**15
_MAX_RECHECKED_ROWS, _VISIBLE = 10_000, 20
"""A second opinion regresses on at most so many rows, if they should hold so many nats."""


class CompiledTest:
    """A test on the table's counts or moments.

    Those assume that a state or a sum of curves holds all that the conditioning set says, and that
    rows weigh alike. Where that may fail, a dependence must also pass a regression on the rows.
    """

    compiled = True

    def __init__(self, families: Features, name: str, alpha: float) -> None:
        self.families, self.name, self.alpha = families, name, alpha
        self.dataset = dataset = families.dataset
        # A search with products asks again, but only a moderator changes an answer.
        self._covariance_test = lru_cache(_KEPT)(partial(regression.covariance_test, families))
        # The last element answers for the -1s that pad a query.
        self._featured = np.append(~self.families.counted & dataset.active, False)
        # An indicator stands for the rarer of two states, which may be the lower.
        binary = (dataset.states[: len(dataset.kinds)] == 2) * (2 * dataset.levels[:, 1] - 1)
        self._orientation = np.where(dataset.ordered, 1, binary)

    def __copy__(self) -> "CompiledTest":
        """Shares the regressions that were run, which a pickled test starts without."""
        test = object.__new__(CompiledTest)
        vars(test).update(vars(self))
        return test

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledTest, (self.families, self.name, self.alpha)

    def with_features(self, families: Features) -> "CompiledTest":
        """The same test on the same table, once it is known to have other products."""
        test = copy.copy(self)
        test.families = families
        return test

    def run(self, queries: np.ndarray, workers: Workers, screening: bool = False) -> np.ndarray:
        outcomes = self._run_kernel(queries, workers, STATISTICS[self.name], not screening)
        if self._featured.any():
            featured = self._featured[queries].any(axis=1)
            outcomes[featured, SIGN] *= self._orientation[queries[featured, -2:]].prod(axis=1)
        if self.name == "fisherz" and len(self.families.moments.observed):
            incomplete = (self.dataset.counts.incomplete[queries] & (queries >= 0)).any(axis=1)
            self._each(self._on_complete_rows, incomplete, queries, outcomes, workers)
        if not screening:
            self._each(self._confirm, self.needs_rows(queries), queries, outcomes, workers)
        outcomes[:, INDEPENDENT] = outcomes[:, P_VALUE] > self.alpha
        return outcomes

    def screen_as_scored(self, queries: np.ndarray, workers: Workers) -> np.ndarray:
        """As screening, on just the features that the score uses.

        The others take for a dependence the products that the squares of two sums share.
        """
        if self.name != "mixed":
            return self.run(queries, workers, screening=True)
        return self._run_kernel(queries, workers, _kernels.SCORED, False)

    def recheck(self, queries: np.ndarray, workers: Workers) -> np.ndarray:
        """The full test's p-values. Among many rows it regresses on a sample, if that can tell."""
        if self.name != "mixed" or len(self.dataset.examples) <= _MAX_RECHECKED_ROWS:
            return self.run(queries, workers)[:, P_VALUE]

        def on_sample(query: list[int], outcome: np.ndarray) -> None:
            found = self._regress(query, _MAX_RECHECKED_ROWS)
            outcome[P_VALUE] = max(outcome[P_VALUE], found[P_VALUE])

        outcomes = self.screen_as_scored(queries, workers)
        due = self.needs_rows(queries) & (outcomes[:, STRENGTH] * _MAX_RECHECKED_ROWS > _VISIBLE)
        self._each(on_sample, due, queries, outcomes, workers)
        return outcomes[:, P_VALUE]

    def _run_kernel(
        self, queries: np.ndarray, workers: Workers, statistic: int, full: bool
    ) -> np.ndarray:
        outcomes = np.empty((len(queries), len(Outcome._fields)))
        counts, moments = self.dataset.counts, self.families.moments
        has_features = statistic == _kernels.FISHER_Z or not moments.counted.all() or None

        def run_span(span: tuple[int, int]) -> None:
            scratch, rows = counts.scratch, slice(*span)
            _kernels.run_tests(
                counts,
                moments,
                scratch,
                statistic,
                full,
                has_features,
                queries[rows],
                outcomes[rows],
            )

        cost = seconds_per_count(counts) if self.families.counted.any() else 2e-6
        workers.map(run_span, spans(len(queries), cost), "Testing")
        return outcomes

    def needs_rows(self, queries: np.ndarray) -> np.ndarray:
        """Whether each query's full test includes the regression."""
        needed = np.full(len(queries), self.dataset.design.weighted)
        return needed if self.name == "fisherz" else needed | self._featured[queries].any(axis=1)

    def _each(
        self,
        revise: Any,
        due: np.ndarray,
        queries: np.ndarray,
        outcomes: np.ndarray,
        workers: Workers,
    ) -> None:
        def run_span(span: tuple[int, int]) -> None:
            for at in places[slice(*span)]:
                revise(queries[at][queries[at] >= 0].tolist(), outcomes[at])

        places = due.nonzero()[0]
        workers.map(
            run_span, spans(len(places), 3e-4 + 1e-7 * len(self.dataset.design.counts)), "Testing"
        )

    def _regress(self, query: list[int], rows: int | None) -> regression.Finding:
        *given, x, y = query
        return self._covariance_test(
            tuple(query), rows, tuple(self.families.moderators(x, y, given))
        )

    def _on_complete_rows(self, query: list[int], outcome: np.ndarray) -> None:
        outcome[:INDEPENDENT] = regression.fisher_z(self.families, query)

    def _confirm(self, query: list[int], outcome: np.ndarray) -> None:
        """Take the larger of the two p-values. A strong dependence shows in a sample of rows."""
        families, first, (*given, x, y) = self.families, Outcome(*outcome), query
        moderated = families.moderators(x, y, given)  # which no sum of features can see
        if first.p_value > max(self.alpha, _PLAIN) and not moderated:
            return
        by_features = self._featured[query].any()
        if (
            not by_features
            and (p_value := regression.weighted_pearson(families, query)) is not None
        ):
            outcome[P_VALUE] = max(first.p_value, p_value)
            return
        rows = max(_MIN_SAMPLE, _DECISIVE / max(first.strength, 1e-12))
        while 2 * rows < len(self.dataset.examples):
            if (found := self._regress(query, int(rows)))[P_VALUE] <= _CONCLUSIVE:
                break
            rows *= max(_DECISIVE / -math.log(min(found[P_VALUE], 0.5)), 2)
        else:
            found = self._regress(query, None)
            outcome[ROWS] = found[ROWS]
        outcome[P_VALUE] = found[P_VALUE] if moderated else max(first.p_value, found[P_VALUE])
        if by_features:
            learned = x in families.curves or y in families.curves
            lines = families.moments.scored[[x, y]].prod() == 1
            outcome[STRENGTH] = first.strength if lines or learned else found[STRENGTH]
            outcome[DEGENERATE], outcome[SIGN] = found[DEGENERATE], found[SIGN]
