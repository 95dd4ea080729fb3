"""lowcit's own tests, behind the test protocol."""

import copy
import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from lowcit.data.counts import seconds_per_count
from lowcit.families import Features
from lowcit.independence import _kernels
from lowcit.independence.protocol import (
    DEGENERATE,
    INDEPENDENT,
    P_VALUE,
    ROWS,
    SIGN,
    STRENGTH,
    Outcome,
)
from lowcit.independence.regression import RowOutcome, covariance_test, fisher_z
from lowcit.independence.weighted import weighted_pearson
from lowcit.support.blas import one_blas_thread
from lowcit.support.workers import Workers, spans

STATISTICS = {
    "mixed": _kernels.CALIBRATED,
    "calibrated": _kernels.CALIBRATED,
    "g_paper": _kernels.G_FULL,
    "gsq": _kernels.G_ADJUSTED,
    "chisq": _kernels.PEARSON,
    "fisherz": _kernels.FISHER_Z,
}
"""The built-in tests by name. The last three are causal-learn's names, and give its p-values."""

_MIN_SAMPLE = 2_000
"""A regression on a sample takes at least so many rows, to have room for its curves."""
_DECISIVE = 60
"""A sample should hold so many nats of the dependence, which is ample for a conclusive p-value."""
_CONCLUSIVE = 1e-9
"""A sample that gives this p-value settles the test, since no level in use is lower."""
_PLAINLY_INDEPENDENT = 0.2
"""A p-value above any level that a host would use, which a regression could only raise."""
_KEPT_REGRESSIONS = 2**15
"""So many answers are kept, since a search with products asks the same queries again."""
_MAX_RECHECKED_ROWS = 10_000
"""A second opinion regresses on at most so many rows, which bounds its time."""
_VISIBLE = 20
"""A second opinion is sought only if its rows should hold so many nats of the dependence."""


class CompiledTest:
    """A test on the table's counts or moments.

    Those assume that a state or a sum of curves holds all that the conditioning set says, and that
    rows weigh alike. Where that may fail, a dependence must also pass a regression on the rows.
    """

    compiled = True

    def __init__(self, features: Features, name: str, alpha: float) -> None:
        self.features = features
        self.name = name
        self.alpha = alpha
        self.dataset = dataset = features.dataset
        # Of the products, only the moderators change an answer, and they are part of the key.
        self._covariance_test = lru_cache(_KEPT_REGRESSIONS)(partial(covariance_test, features))
        self._is_featured = np.append(~features.counted & dataset.active, False)
        """[node]: whether it is tested by its features. The last element answers for padding."""
        is_binary = dataset.states[: len(dataset.kinds)] == 2
        # An indicator stands for the rarer of two states, which may be the lower.
        of_indicator = np.where(is_binary, 2 * dataset.levels[:, 1] - 1, 0)
        self._orientation = np.where(dataset.ordered, 1, of_indicator)
        """[node]: 1 if its first feature rises with it, -1 if it falls, 0 if it has no order."""

    def __copy__(self) -> "CompiledTest":
        """Shares the regressions that were run, which a pickled test starts without."""
        test = object.__new__(CompiledTest)
        vars(test).update(vars(self))
        return test

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledTest, (self.features, self.name, self.alpha)

    def with_features(self, features: Features) -> "CompiledTest":
        """The same test on the same table, once it is known to have other products."""
        test = copy.copy(self)
        test.features = features
        return test

    def run(self, queries: np.ndarray, workers: Workers, screening: bool = False) -> np.ndarray:
        """As in `CITest`. A screening leaves out the regression."""
        outcomes = self._run_kernel(queries, workers, STATISTICS[self.name], full=not screening)
        if self._is_featured.any():
            by_features = self._is_featured[queries].any(axis=1)
            ends = queries[by_features, -2:]
            outcomes[by_features, SIGN] *= self._orientation[ends].prod(axis=1)
        if self.name == "fisherz" and len(self.features.moments.observed):
            has_gaps = (self.dataset.counts.incomplete[queries] & (queries >= 0)).any(axis=1)
            self._revise_each(self._on_complete_rows, has_gaps, queries, outcomes, workers)
        if not screening:
            self._revise_each(self._confirm, self.needs_rows(queries), queries, outcomes, workers)
        outcomes[:, INDEPENDENT] = outcomes[:, P_VALUE] > self.alpha
        return outcomes

    def screen_as_scored(self, queries: np.ndarray, workers: Workers) -> np.ndarray:
        """As screening, on just the features that the score uses.

        The others take for a dependence the products that the squares of two sums share.
        """
        if self.name != "mixed":
            return self.run(queries, workers, screening=True)
        return self._run_kernel(queries, workers, _kernels.SCORED, full=False)

    def recheck(self, queries: np.ndarray, workers: Workers) -> np.ndarray:
        """The full test's p-values. Among many rows it regresses on a sample, if that can tell."""
        if self.name != "mixed" or len(self.dataset.examples) <= _MAX_RECHECKED_ROWS:
            return self.run(queries, workers)[:, P_VALUE]
        outcomes = self.screen_as_scored(queries, workers)
        is_visible = outcomes[:, STRENGTH] * _MAX_RECHECKED_ROWS > _VISIBLE
        due = self.needs_rows(queries) & is_visible
        self._revise_each(self._confirm_on_sample, due, queries, outcomes, workers)
        return outcomes[:, P_VALUE]

    def needs_rows(self, queries: np.ndarray) -> np.ndarray:
        """Whether each query's full test goes back to the rows."""
        needed = np.full(len(queries), self.dataset.design.weighted)
        if self.name != "fisherz":
            needed |= self._is_featured[queries].any(axis=1)
        return needed

    def _run_kernel(
        self, queries: np.ndarray, workers: Workers, statistic: int, full: bool
    ) -> np.ndarray:
        outcomes = np.empty((len(queries), len(Outcome._fields)))
        counts = self.dataset.counts
        moments = self.features.moments
        needs_features = statistic == _kernels.FISHER_Z or not moments.counted.all()
        featured = True if needs_features else None

        def run_span(span: tuple[int, int]) -> None:
            part = slice(*span)
            scratch = counts.scratch  # each thread has its own
            _kernels.run_tests(
                counts, moments, scratch, statistic, full, featured, queries[part], outcomes[part]
            )

        seconds_each = seconds_per_count(counts) if self.features.counted.any() else 2e-6
        workers.map(run_span, spans(len(queries), seconds_each), "Testing")
        return outcomes

    def _revise_each(
        self,
        revise: Callable[[list[int], np.ndarray], None],
        due: np.ndarray,
        queries: np.ndarray,
        outcomes: np.ndarray,
        workers: Workers,
    ) -> None:
        """Let `revise(query, outcome)` change the outcomes of the queries that are `due`."""
        indices = due.nonzero()[0]
        if not len(indices):
            return

        def run_span(span: tuple[int, int]) -> None:
            for index in indices[slice(*span)]:
                query = queries[index]
                revise(query[query >= 0].tolist(), outcomes[index])

        seconds_each = 3e-4 + 1e-7 * len(self.dataset.design.counts)
        with one_blas_thread():
            workers.map(run_span, spans(len(indices), seconds_each), "Testing")

    def _on_complete_rows(self, query: list[int], outcome: np.ndarray) -> None:
        outcome[:INDEPENDENT] = fisher_z(self.features, query)

    def _confirm_on_sample(self, query: list[int], outcome: np.ndarray) -> None:
        regressed = self._regress(query, _MAX_RECHECKED_ROWS)
        outcome[P_VALUE] = max(outcome[P_VALUE], regressed.p_value)

    def _confirm(self, query: list[int], outcome: np.ndarray) -> None:
        """Test again on the rows, and take the larger of the two p-values."""
        features = self.features
        first = Outcome(*outcome)
        *given, x, y = query
        moderators = features.moderators(x, y, given)  # which no sum of features can see
        if first.p_value > max(self.alpha, _PLAINLY_INDEPENDENT) and not moderators:
            return
        by_features = self._is_featured[query].any()
        if not by_features:
            p_value = weighted_pearson(features, query)
            if p_value is not None:
                outcome[P_VALUE] = max(first.p_value, p_value)
                return
        regressed = self._regress_on_samples(query, first.strength)
        if regressed is None:
            regressed = self._regress(query, None)
            outcome[ROWS] = regressed.rows
        if moderators:
            outcome[P_VALUE] = regressed.p_value
        else:
            outcome[P_VALUE] = max(first.p_value, regressed.p_value)
        if by_features:
            has_learned_curve = x in features.curves or y in features.curves
            are_lines = features.moments.scored[x] == features.moments.scored[y] == 1
            if not are_lines and not has_learned_curve:
                outcome[STRENGTH] = regressed.strength
            outcome[DEGENERATE] = regressed.degenerate
            outcome[SIGN] = regressed.sign

    def _regress_on_samples(self, query: list[int], strength: float) -> RowOutcome | None:
        """The first conclusive answer from ever larger samples, or None if half the rows give none.

        A strong dependence shows in few rows.
        """
        rows = max(_MIN_SAMPLE, _DECISIVE / max(strength, 1e-12))
        while 2 * rows < len(self.dataset.examples):
            regressed = self._regress(query, int(rows))
            if regressed.p_value <= _CONCLUSIVE:
                return regressed
            nats = -math.log(min(regressed.p_value, 0.5))
            rows *= max(_DECISIVE / nats, 2)
        return None

    def _regress(self, query: list[int], rows: int | None) -> RowOutcome:
        """The regression's answer on a sample of so many rows, or on all."""
        *given, x, y = query
        moderators = self.features.moderators(x, y, given)
        return self._covariance_test(tuple(query), rows, tuple(moderators))
