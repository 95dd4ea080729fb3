"""Multiple imputation: chained equations with predictive mean matching, and Rubin's rules."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from lowcit.analysis.effects.question import AdjustedEffect
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.terms import main_term
from lowcit.support.least_squares import solve_standardised

_IMPUTATIONS = 20
"""This many filled tables are drawn. The spread of their answers shows what the gaps cost."""
_BURN_IN = 6
"""This many sweeps come before the first table is kept, so that the random start is forgotten."""
_SWEEPS_PER_IMPUTATION = 2
"""A table is kept once in this many sweeps, so that each depends little on the one before."""
_DONORS = 5
"""A gap takes its value from one of this many rows that are predicted most like it."""
_JITTER = 1e-6
"""Noise of this many standard deviations chooses at random among donors predicted alike."""


def impute(sample: Sample, labels: list[Hashable], filled: list[Hashable]) -> list[Sample]:
    """Tables of single cases in which the gaps of the `filled` columns hold drawn values.

    Each of the `labels` is predicted from all the others, under the Bayesian bootstrap.
    """
    chain = _ImputationChain(_as_single_cases(sample, labels), labels)
    tables = []
    for sweep in range(_BURN_IN + _SWEEPS_PER_IMPUTATION * _IMPUTATIONS):
        chain.sweep()
        if sweep >= _BURN_IN and sweep % _SWEEPS_PER_IMPUTATION == 0:
            tables.append(chain.table(filled))
    return tables


def _as_single_cases(sample: Sample, labels: list[Hashable]) -> Sample:
    """A row for each case, so that each gets its own draws; sorted, whatever the order given."""
    cases = np.maximum(np.rint(sample.cases), 1).astype(int)
    sample = replace(sample, mass=sample.mass / cases, squares=sample.squares / cases)
    order = np.lexsort((sample.mass, sample.patterns(labels)))
    return sample.on(np.repeat(order, cases[order]))


class _ImputationChain:
    """The values that the gaps hold at present. Each is borrowed from a row that has the cell."""

    def __init__(self, sample: Sample, labels: list[Hashable]) -> None:
        self._sample = sample
        self._rng = np.random.default_rng(0)
        self._present: dict[Hashable, np.ndarray] = {}
        self._features: dict[Hashable, np.ndarray] = {}
        # For each cell, this is the row whose value it holds.
        self._sources: dict[Hashable, np.ndarray] = {}
        for label in labels:
            present = sample.present([label])
            if not present.any():
                continue
            random_donors = self._rng.choice(np.flatnonzero(present), len(sample))
            self._present[label] = present
            self._features[label] = main_term(sample.on(present), label)(sample).T
            self._sources[label] = np.where(present, np.arange(len(sample)), random_donors)

    def sweep(self) -> None:
        """Draw the gaps of each column anew, given the other columns as they now stand."""
        for label, present in self._present.items():
            if not present.all() and self._features[label].size:
                self._redraw(label)

    def table(self, labels: list[Hashable]) -> Sample:
        """The rows with the gaps of these columns filled."""
        cells = dict(self._sample.cells)
        for label in labels:
            cells[label] = cells[label][self._sources[label]]
        return replace(self._sample, cells=cells)

    def _redraw(self, label: Hashable) -> None:
        others = [
            features[self._sources[other]]
            for other, features in self._features.items()
            if other != label
        ]
        design = np.column_stack([np.ones(len(self._sample)), *others])
        donors = np.flatnonzero(self._present[label])
        gaps = np.flatnonzero(~self._present[label])
        targets = self._features[label][donors]

        # Donors are predicted by the best fit, and gaps by a drawn one, which carries its doubt.
        root_weights = np.sqrt(self._sample.mass[donors])
        drawn_root_weights = root_weights * np.sqrt(self._rng.exponential(size=len(donors)))
        best = _fit_weighted(design[donors], targets, root_weights)
        drawn = _fit_weighted(design[donors], targets, drawn_root_weights)
        for_donors = self._jittered(design[donors] @ best)
        for_gaps = self._jittered(design[gaps] @ drawn)
        self._sources[label][gaps] = donors[self._match(for_donors, for_gaps)]

    def _jittered(self, predicted: np.ndarray) -> np.ndarray:
        return predicted + _JITTER * self._rng.normal(size=(len(predicted), 1))

    def _match(self, for_donors: np.ndarray, for_gaps: np.ndarray) -> np.ndarray:
        """For each gap, one of the donors whose predictions are nearest to its own."""
        from scipy.spatial import KDTree

        neighbour_ranks = range(1, min(_DONORS, len(for_donors)) + 1)
        _, nearest = KDTree(for_donors).query(for_gaps, k=neighbour_ranks)
        return self._rng.permuted(nearest, axis=1)[:, 0]


def _fit_weighted(design: np.ndarray, targets: np.ndarray, root_weights: np.ndarray) -> np.ndarray:
    scaled = root_weights[:, None] * design
    return solve_standardised(scaled.T @ scaled, scaled.T @ (root_weights[:, None] * targets))


def pool(answers: list[AdjustedEffect]) -> AdjustedEffect:
    """Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."""
    count = len(answers)

    def mean_of(field: str) -> np.ndarray:
        return np.mean([getattr(answer, field) for answer in answers], axis=0)

    deviations = np.array([answer.centres for answer in answers]) - mean_of("centres")
    between = (1 + 1 / count) * deviations.T @ deviations / (count - 1)
    covariance = between + mean_of("covariance")
    missing_information = between.diagonal() / np.maximum(
        covariance.diagonal(), np.finfo(float).tiny
    )
    complete = mean_of("degrees_of_freedom")
    observed = np.maximum((1 - missing_information) * complete * (complete + 1) / (complete + 3), 1)
    return replace(
        answers[0],
        estimates=mean_of("estimates"),
        centres=mean_of("centres"),
        covariance=covariance,
        degrees_of_freedom=1 / (missing_information**2 / (count - 1) + 1 / observed),
        means=mean_of("means"),
        partial_f=float(mean_of("partial_f")),
        overlap=float(np.median([answer.overlap for answer in answers])),
        imputed=True,
    )
