"""lowcit's own tests, behind the test protocol."""

import threading
from typing import Any

import numpy as np

from lowcit.data import Dataset
from lowcit.data._layout import Scratch
from lowcit.data.counts import seconds_per_count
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


class CompiledTest:
    """A test on the table's counts or moments.

    Those assume that a state or a sum of curves holds all that the conditioning set says, and that
    rows weigh alike. Where that may fail, a dependence must also pass a regression on the rows.
    """

    compiled = True

    def __init__(self, dataset: Dataset, name: str, alpha: float) -> None:
        self.dataset, self.name, self.alpha = dataset, name, alpha
        self._local = threading.local()
        # The last element answers for the -1s that pad a query.
        self._featured = np.append(~dataset.counted & dataset.active, False)
        self._binned = np.append(dataset.binned, False)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledTest, (self.dataset, self.name, self.alpha)

    def run(self, queries: np.ndarray, workers: Workers, screening: bool = False) -> np.ndarray:
        outcomes = np.empty((len(queries), len(Outcome._fields)))
        counts, moments = self.dataset.counts, self.dataset.moments
        statistic = STATISTICS[self.name]

        def run_span(span: tuple[int, int]) -> None:
            if not hasattr(self._local, "scratch"):
                self._local.scratch = Scratch.of(counts)
            known = counts, moments, self._local.scratch, statistic, not screening
            _kernels.run_tests(*known, queries[slice(*span)], outcomes[slice(*span)])

        cost = seconds_per_count(counts) if self.dataset.counted.any() else 2e-6
        workers.map(run_span, spans(len(queries), cost), "Testing")
        if statistic == _kernels.FISHER_Z and len(moments.observed):
            rows = counts.incomplete[queries] & (queries >= 0)
            self._on_rows(queries, outcomes, rows.any(axis=1), workers, regression.fisher_z)
        if not screening:
            doubtful = np.full(len(queries), self.dataset.survey is not None)
            if statistic != _kernels.FISHER_Z:
                doubtful |= self._binned[queries[:, :-2]].any(axis=1)
                doubtful |= self._featured[queries].any(axis=1)
            if doubtful.any():
                first = outcomes[doubtful]
                self._on_rows(queries, outcomes, doubtful, workers, regression.covariance_test)
                outcomes[doubtful, P_VALUE] = np.maximum(
                    outcomes[doubtful, P_VALUE], first[:, P_VALUE]
                )
                counted = ~self._featured[queries[doubtful]].any(axis=1)
                counted &= ~self._binned[queries[doubtful, :-2]].any(axis=1)
                for field in (STRENGTH, SIGN, DEGENERATE):
                    outcomes[doubtful.nonzero()[0][counted], field] = first[counted, field]
        outcomes[:, INDEPENDENT] = outcomes[:, P_VALUE] > self.alpha
        return outcomes

    def _on_rows(
        self,
        queries: np.ndarray,
        outcomes: np.ndarray,
        due: np.ndarray,
        workers: Workers,
        test: Any,
    ) -> None:
        places = due.nonzero()[0]

        def run_span(span: tuple[int, int]) -> None:
            for at in places[slice(*span)]:
                *given, x, y = queries[at][queries[at] >= 0].tolist()
                outcomes[at, [P_VALUE, STRENGTH, ROWS, DEGENERATE, SIGN]] = test(
                    self.dataset, x, y, given
                )

        workers.map(run_span, spans(len(places), 3e-4 + 1e-7 * len(self.dataset.cases)), "Testing")
