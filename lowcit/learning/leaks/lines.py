"""`Lines`: a graph as a linear model of its columns' leading features."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lowcit.graphs.dags import arrows_of, places_of
from lowcit.independence.decisions import pair
from lowcit.learning.draft import Draft
from lowcit.networks.covariance import CovarianceFit, Pattern, fit_covariance
from lowcit.support.least_squares import invert_standardised

Arrow = tuple[int, int]
"""A tail and a head, each a place among the features."""

_MIN_LINEAR_SHARE = 0.5
"""A linear model can explain an arrow only if a line carries most of its information."""
_DWARFED = 3
"""An arrow is dwarfed if both its ends have an arrow so many times as strong. Such arrows only
say whether the model of noise is worth fitting."""
_STEPS = 100
"""Of one fit with hidden nodes. Each is one of a sequence, and the next starts where it ends."""
_LEAST_VARIANCE = 1e-6
"""Of a standardised feature's error. Less is the rounding of single precision."""


class LinearFit(NamedTuple):
    """The least-squares fit of a graph to a covariance matrix."""

    slopes: np.ndarray
    """[tail, head]"""
    errors: np.ndarray
    """Their covariance. Only the lags' errors covary, since the graph does not explain them."""
    strengths: np.ndarray
    """[tail, head]: the nats per case that are lost without the arrow."""

    @property
    def log_likelihood(self) -> float:
        """Per case, with the normal density's constant."""
        log_determinant = np.linalg.slogdet(self.errors).logabsdet
        return -0.5 * float(log_determinant + len(self.errors) * math.log(2 * math.pi * math.e))


@dataclass(frozen=True)
class Lines:
    """A measurement is one feature here, and a category is its indicators."""

    correlation: np.ndarray
    cases: float
    features: np.ndarray
    """The place of each among all the table's features."""
    column_of: np.ndarray
    """For each feature, its numbered column."""
    series_of: np.ndarray
    """The same, but for a lag the column whose past it is."""
    is_measured: np.ndarray
    """Whether it is a measurement's, and so may hold noise."""
    is_past: np.ndarray
    """Whether it is a lag's."""
    arrows: np.ndarray
    """[tail, head]: whether the graph has the arrow."""
    information: np.ndarray
    """[tail, head]: the nats per case that the arrow's test found, by lines and curves."""
    is_optional: np.ndarray
    """[tail, head]: whether the arrow joins two measurements, was tested and is not required."""

    @classmethod
    def of(cls, draft: Draft, columns: list[int]) -> "Lines":
        """The draft's arrows among these columns."""
        prior = draft.prior
        moments = prior.features.moments
        column_of = np.repeat(columns, moments.leads[columns])
        rank_in_column = np.arange(len(column_of)) - column_of.searchsorted(column_of)
        features = moments.starts[column_of] + rank_in_column
        covariance = moments.covariance[0][np.ix_(features, features)].astype(float)

        size = len(draft.order)
        information = np.zeros((size, size))
        is_optional = np.zeros((size, size), bool)
        for tail, head in draft.arrows:
            outcome = draft.decisions[pair(tail, head)].outcome
            if outcome is not None and tail not in prior.rules.required[head]:
                information[tail, head] = outcome.strength
                is_optional[tail, head] = True

        among = np.ix_(column_of, column_of)
        is_measured = (draft.dataset.ordered & ~prior.features.counted)[column_of]
        lags = draft.dataset.lags
        is_past = np.isin(column_of, list(lags))
        return cls(
            correlation=as_correlation(covariance),
            cases=float(moments.cases[0]),
            features=features,
            column_of=column_of,
            series_of=np.array([lags[node][0] if node in lags else node for node in column_of]),
            is_measured=is_measured,
            is_past=is_past,
            arrows=_between_features(draft.parents, column_of, is_past),
            information=np.nan_to_num(information[among]),
            is_optional=is_optional[among] & np.outer(is_measured, is_measured),
        )

    def __len__(self) -> int:
        return len(self.column_of)

    @property
    def slope_cost(self) -> float:
        """BIC's, in nats per case."""
        return math.log(self.cases) / 2 / self.cases

    @property
    def arrow_cost(self) -> float:
        """That of its slope, and of naming its tail."""
        return self.slope_cost + math.log(len(self)) / self.cases

    @cached_property
    def whole_fit(self) -> LinearFit:
        return self.fit(self.arrows)

    @cached_property
    def explainable(self) -> list[Arrow]:
        """The optional arrows that are mostly lines."""
        is_line = self.whole_fit.strengths > _MIN_LINEAR_SHARE * self.information
        return _arrows_in(self.is_optional & is_line)

    @cached_property
    def dwarfed(self) -> list[Arrow]:
        """The explainable arrows that are weak beside the strongest at each of their ends."""
        strengths = np.maximum(self.whole_fit.strengths, self.information)
        by_feature = np.maximum(strengths.max(axis=0), strengths.max(axis=1))
        # A lag counts as its column, since it may have no arrow but the leak.
        by_series = np.zeros(self.series_of.max() + 1)
        np.maximum.at(by_series, self.series_of, by_feature)
        strongest = by_series[self.series_of]
        is_dwarfed = _DWARFED * strengths < np.minimum.outer(strongest, strongest)
        return [arrow for arrow in self.explainable if is_dwarfed[arrow]]

    def directed_by(self, order: Sequence[int]) -> "Lines":
        """The same edges, each from the earlier of its columns in this ordering."""
        places = places_of(list(order))[self.column_of]
        is_forward = places[:, None] < places
        is_backward = places[:, None] > places

        def turned(matrix: np.ndarray) -> np.ndarray:
            moved = np.where(is_forward, np.maximum(matrix, matrix.T), matrix)
            return np.where(is_backward, np.zeros_like(matrix), moved)

        return replace(
            self,
            arrows=turned(self.arrows),
            information=turned(self.information),
            is_optional=turned(self.is_optional),
        )

    def arrows_of(self, parents: Sequence[Sequence[int]]) -> np.ndarray:
        """As `arrows`, for another graph on the numbered columns."""
        return _between_features(parents, self.column_of, self.is_past)

    def without(self, arrows: Iterable[Arrow]) -> np.ndarray:
        """[tail, head]: the graph's other arrows."""
        others = self.arrows.copy()
        for arrow in arrows:
            others[arrow] = False
        return others

    def fit(self, arrows: np.ndarray, noise: float = 0.0) -> LinearFit:
        """Of the true values, if each measurement has this share of its variance from noise."""
        covariance = self.correlation - np.diag(noise * self.is_measured)
        slopes = np.zeros_like(covariance)
        strengths = np.zeros_like(covariance)
        errors = np.where(np.outer(self.is_past, self.is_past), covariance, 0)
        variances = covariance.diagonal().copy()
        for head in np.flatnonzero(arrows.any(axis=0)):
            tails = np.flatnonzero(arrows[:, head])
            inverse = invert_standardised(covariance[tails[:, None], tails])
            own_slopes = inverse @ covariance[tails, head]
            unexplained = variances[head] - own_slopes @ covariance[tails, head]
            variances[head] = max(unexplained, _LEAST_VARIANCE)
            slopes[tails, head] = own_slopes
            strengths[tails, head] = own_slopes**2 / inverse.diagonal() / variances[head]
        np.fill_diagonal(errors, variances + _LEAST_VARIANCE)
        return LinearFit(slopes, errors, np.log1p(strengths) / 2)

    def fit_hidden(self, pattern: Pattern, slopes: np.ndarray, errors: np.ndarray) -> CovarianceFit:
        """Fit a model with hidden nodes, from these values, to within a standard error."""
        tolerance = 1 / math.sqrt(self.cases)
        return fit_covariance(
            pattern, self.correlation, slopes, errors, max_steps=_STEPS, tolerance=tolerance
        )

    def given_past(self) -> "Lines":
        """The present features alone, with all that the lags explain taken out of them."""
        past = self.is_past
        if not past.any():
            return self
        among = np.ix_(~past, ~past)
        across = self.correlation[np.ix_(past, ~past)]
        inverse = invert_standardised(self.correlation[np.ix_(past, past)])
        return replace(
            self,
            correlation=as_correlation(self.correlation[among] - across.T @ inverse @ across),
            features=self.features[~past],
            column_of=self.column_of[~past],
            series_of=self.series_of[~past],
            is_measured=self.is_measured[~past],
            is_past=past[~past],
            arrows=self.arrows[among],
            information=self.information[among],
            is_optional=self.is_optional[among],
        )

    def columns_of(self, arrows: Iterable[Sequence[int]]) -> list[tuple[int, int]]:
        return [(int(self.column_of[tail]), int(self.column_of[head])) for tail, head in arrows]


def _as_matrix(parents: Sequence[Sequence[int]]) -> np.ndarray:
    arrows = np.zeros((len(parents), len(parents)), bool)
    for tail, head in arrows_of(parents):
        arrows[tail, head] = True
    return arrows


def adjacency_of(parents: Sequence[Sequence[int]]) -> np.ndarray:
    """[column, column]: whether the graph joins the two."""
    arrows = _as_matrix(parents)
    return arrows | arrows.T


def without_arrows(
    parents: Sequence[Sequence[int]], arrows: Collection[tuple[int, int]]
) -> list[list[int]]:
    return [
        [parent for parent in family if (parent, child) not in arrows]
        for child, family in enumerate(parents)
    ]


def _between_features(
    parents: Sequence[Sequence[int]], column_of: np.ndarray, is_past: np.ndarray
) -> np.ndarray:
    # A category's indicators depend on each other, so each follows its earlier ones.
    within_columns = np.triu(column_of[:, None] == column_of, 1) & ~is_past
    return _as_matrix(parents)[np.ix_(column_of, column_of)] | within_columns


def _arrows_in(matrix: np.ndarray) -> list[Arrow]:
    return [(tail, head) for tail, head in np.argwhere(matrix).tolist()]


def as_correlation(covariance: np.ndarray) -> np.ndarray:
    spreads = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    correlation = covariance / spreads / spreads[:, None]
    np.fill_diagonal(correlation, 1)
    return correlation
