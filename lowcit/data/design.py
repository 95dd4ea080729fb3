"""`Design`: how a table's rows came about, and so how much evidence they are."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lowcit.data.frames import as_pandas
from lowcit.data.past import Past
from lowcit.support.least_squares import invert_gram, solve_gram
from lowcit.support.warnings import listed

MAX_CASES = 10**11
"""The most cases that a table's counts may add up to."""
_BLOCKS = 20
"""A half-sample draws from at least so many units, or else from so many blocks of time."""
_UNITS_PER_ROW = 8
"""Survey weights are counted in whole units, of which an average row has at least so many."""


@dataclass(frozen=True)
class Design:
    """Row for row with a table as it was given, or with its distinct rows.

    Callers ask it what they need: the evidence in each row (`mass`), the cells that were set
    (`mask`), what the units and the time leave of a feature (`deviations`), the rows before
    (`past`), and how to part the rows without parting dependent ones (`half`, `held_apart`).
    """

    counts: np.ndarray
    """The cases that each row stands for."""
    survey: np.ndarray | None
    """[2, row]: the mean weight of a row's cases, and their mean square; None if all are alike."""
    is_set: dict[Hashable, np.ndarray]
    """For each column with interventions, the rows in which it was set."""
    counts_label: Hashable = None
    weights_label: Hashable = None
    repeats: float = 1.0
    """How many times the table held each case, if its rows were repeated beyond chance."""
    units: np.ndarray | None = None
    """A number for each row's person, firm or site, each of which has its own levels."""
    constant: tuple[int, ...] = ()
    """The numbered columns that never change within a unit."""
    steps: np.ndarray | None = None
    """Each row's time, if the rows are a series."""
    trends: np.ndarray | None = None
    """[term, row]: what the time may add to every column."""
    memory: np.ndarray | None = None
    """[term, row]: features of the rows before, in a series that was found and not named."""

    @property
    def has_units(self) -> bool:
        return self.units is not None

    @property
    def is_series(self) -> bool:
        return self.steps is not None

    @property
    def dependent(self) -> bool:
        return self.has_units or self.is_series

    @property
    def repeated(self) -> bool:
        """Whether copies of rows were taken out of the counts."""
        return self.repeats > 1

    @property
    def unit_codes(self) -> np.ndarray:
        """As `units`; 0 for all the rows, if there are none."""
        return np.zeros(len(self.counts), np.int64) if self.units is None else self.units

    @cached_property
    def past(self) -> Past:
        """Of a series: finds the earlier rows of each row's unit."""
        assert self.steps is not None
        return Past(self.unit_codes, self.steps)

    @property
    def plain(self) -> bool:
        """Whether each row was given as one case."""
        return self.counts_label is None and self.weights_label is None

    @property
    def weighted(self) -> bool:
        return self.survey is not None

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each of a row's cases, such that all add up to Kish's effective size."""
        if self.survey is None:
            return np.broadcast_to(self._unspent, len(self.counts))
        mean_weights, _ = self.survey
        return mean_weights * self._kish_scale * self._unspent

    @cached_property
    def mass(self) -> np.ndarray:
        """The weight of each row."""
        return self.counts * self.weights

    @cached_property
    def squares(self) -> np.ndarray:
        """The sum of the squared weights of each row's cases."""
        if self.survey is None:
            return self.mass
        _, mean_squares = self.survey
        return self.counts * mean_squares * self._kish_scale**2 * self._unspent

    @cached_property
    def size(self) -> float:
        """The effective number of cases."""
        return float(self.mass.sum())

    @property
    def whole_weights(self) -> tuple[np.ndarray, float]:
        """Each row's mass as a whole number of units, and the cases in a unit."""
        if self.survey is None:
            return self.counts.astype(np.int64, copy=False), 1.0
        unit = min(self.mass.mean() / _UNITS_PER_ROW, 1)
        return np.rint(self.mass / unit).astype(np.int64), unit

    def recounted(self, counts: np.ndarray) -> "Design":
        """The same rows with other counts, such as those of a fold."""
        return replace(self, counts=counts)

    def on(self, rows: np.ndarray) -> "Design":
        def taken(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else values[..., rows]

        return replace(
            self,
            counts=self.counts[rows],
            survey=taken(self.survey),
            is_set={label: cells[rows] for label, cells in self.is_set.items()},
            units=taken(self.units),
            steps=taken(self.steps),
            trends=taken(self.trends),
            memory=taken(self.memory),
        )

    def half(self, rng: np.random.Generator) -> np.ndarray:
        """The counts of a half-sample: of whole units, or blocks of time, or else single cases."""
        if not self.dependent:
            return draw_cases(self.counts, int(self.counts.sum()) // 2, rng)
        blocks = _ranks(self.unit_codes)
        if self.steps is not None and blocks.max() < _BLOCKS:
            blocks = (self.steps - self.steps.min()) * _BLOCKS // (np.ptp(self.steps) + 1)
        drawn = rng.permutation(blocks.max() + 1) % 2 == 0
        return np.where(drawn[blocks], self.counts, 0)

    def held_apart(self, share: float, least_units: int, rng: np.random.Generator) -> np.ndarray:
        """Whether each of these dependent rows is in a share of them that is held out.

        That is whole units, or the end of a series if it would be fewer than `least_units`.
        """
        blocks = _ranks(self.unit_codes)
        if self.steps is not None and share * (blocks.max() + 1) < least_units:
            blocks = _ranks(self.steps)
        else:
            blocks = rng.permutation(blocks.max() + 1)[blocks]
        first_held = np.clip(round((1 - share) * (blocks.max() + 1)), 1, blocks.max())
        return np.asarray(blocks >= first_held)

    def unit_means(self, block: np.ndarray) -> np.ndarray:
        """[feature, unit] of some features, which are [feature, row] and NaN where missing."""
        units = self.unit_codes
        means = []
        for cells in block:
            mass = np.where(np.isnan(cells), 0.0, self.mass)
            totals = np.bincount(units, mass)
            sums = np.bincount(units, mass * np.nan_to_num(cells))
            means.append(sums / np.where(totals > 0, totals, np.nan))
        return np.array(means)

    def deviations(self, block: np.ndarray) -> np.ndarray:
        """What each unit's level and the trends leave of some features. Missing cells stay so."""
        block = block - self.unit_means(block)[:, self.unit_codes]
        if self.trends is None or not len(self.trends):
            return block
        terms, gram = self._centred_trends
        products = (np.nan_to_num(block) * self.mass) @ terms.T
        slopes = products @ invert_gram(gram)
        missing = np.isnan(block)
        for feature in missing.any(axis=1).nonzero()[0]:
            # A feature with gaps is regressed on the rows that it has.
            absent_terms = terms[:, missing[feature]]
            absent_gram = (absent_terms * self.mass[missing[feature]]) @ absent_terms.T
            slopes[feature] = solve_gram(gram - absent_gram, products[feature])
        return block - slopes @ terms

    def merged(self, order: np.ndarray, starts: np.ndarray) -> "Design":
        """One row for each run of `order` that begins at one of `starts`."""
        counts = np.add.reduceat(self.counts[order], starts)
        survey = None
        if self.survey is not None and np.ptp(self.survey[0, order]) > 0:
            survey = np.add.reduceat((self.counts * self.survey)[:, order], starts, axis=1) / counts
        return replace(self.on(order[starts]), counts=counts.astype(np.int64), survey=survey)

    def set_apart(self, a: Hashable, b: Hashable) -> bool:
        """Whether one of two columns was ever set without the other, which directs their edge."""
        if not self.is_set:
            return False
        differ = self.is_set.get(a, False) != self.is_set.get(b, False)
        return bool((differ & (self.counts > 0)).any())

    def experiments(self, labels: Sequence[Hashable]) -> np.ndarray:
        """A number for each column, shared by those set in the same rows; -1 if never set."""
        numbers: dict[bytes, int] = {}
        experiments = np.full(len(labels), -1)
        for column, label in enumerate(labels):
            if label not in self.is_set:
                continue
            rows = self.is_set[label] & (self.mass > 0)
            if rows.any():
                experiments[column] = numbers.setdefault(rows.tobytes(), len(numbers))
        return experiments

    def mask(self, labels: Sequence[Hashable]) -> np.ndarray:
        """The set cells of these columns, as [row, column]."""
        mask = np.zeros((len(self.counts), len(labels)), bool)
        for column, label in enumerate(labels):
            mask[:, column] = self.is_set.get(label, False)
        return mask

    @cached_property
    def _centred_trends(self) -> tuple[np.ndarray, np.ndarray]:
        """The trends, standardised within units, and their weighted products with each other."""
        assert self.trends is not None
        terms = self.trends - self.unit_means(self.trends)[:, self.unit_codes]
        terms /= np.maximum(terms.std(axis=1, keepdims=True), 1e-4)
        return terms, (terms * self.mass) @ terms.T

    @cached_property
    def _unspent(self) -> float:
        """The share of the cases that is left once the units' levels and the trends are known."""
        spent = 0
        if self.trends is not None:
            spent += len(self.trends)
        if self.units is not None:
            spent += int(np.count_nonzero(np.bincount(self.units))) - 1
        return max(1 - spent / self.counts.sum(), 0.01) if spent else 1.0

    @property
    def _kish_scale(self) -> float:
        """The factor with which the survey weights add up to Kish's effective size."""
        assert self.survey is not None
        mean_weights, mean_squares = self.survey
        return float((self.counts @ mean_weights) / (self.counts @ mean_squares))


def _ranks(values: np.ndarray) -> np.ndarray:
    """Each value's place among the distinct ones."""
    return np.unique_inverse(values).inverse_indices


def draw_cases(cases: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """How many of each row's cases are among so many, drawn without replacement."""
    total = int(cases.sum())
    if total >= 10**9:  # This is NumPy's limit. So many cases are as good as independent draws.
        return rng.binomial(cases, size / total)
    few = total < 4 * len(cases)
    return rng.multivariate_hypergeometric(cases, size, method="count" if few else "marginals")


def read_design(
    frame: pd.DataFrame,
    counts: Hashable = None,
    weights: Hashable = None,
    interventions: Any = None,
) -> Design:
    """Check the three arguments that describe a table's design."""
    cases = _read_amounts(frame, counts, "counts")
    shares = _read_amounts(frame, weights, "weights")
    if counts is not None and counts == weights:
        raise ValueError(f"The column {counts!r} cannot hold both the counts and the weights.")
    if cases.sum() > MAX_CASES:
        raise ValueError(f"The counts in {counts!r} add up to over the limit of {MAX_CASES:,}.")
    if counts is not None and (cases % 1).any():
        raise ValueError(f"The counts in {counts!r} must be whole numbers; else pass weights=.")
    if not len(frame):
        return Design(cases, None, {}, counts, weights)
    if not cases @ shares:
        raise ValueError(f"No row has both a count in {counts!r} and a weight in {weights!r}.")
    is_set = {} if interventions is None else _read_mask(frame, interventions)
    survey = None
    if weights is not None:
        scaled = shares / shares.max()
        survey = np.array([scaled, scaled**2])
    return Design(cases, survey, is_set, counts, weights)


def _read_amounts(frame: pd.DataFrame, label: Hashable, name: str) -> np.ndarray:
    if label is None:
        return np.ones(len(frame))
    if not isinstance(label, Hashable):
        raise TypeError(f"{name} must be the label of a column, not a {type(label).__name__}.")
    if label not in frame.columns:
        raise ValueError(
            f"data lacks the column {label!r}, which was named as {name}=. If each of these rows "
            "counts once, add it as a column of ones."
        )
    amounts = pd.to_numeric(frame[label], errors="coerce").to_numpy(float, na_value=np.nan)
    if not (np.isfinite(amounts).all() and (amounts >= 0).all() and amounts.any()):
        raise ValueError(
            f"The {name} in {label!r} must be numbers: none negative or missing, and not all zero."
        )
    return amounts


def align_mask(mask: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """The interventions row for row with the table, matched by index."""
    mask = as_pandas(mask)
    if not isinstance(mask, pd.DataFrame):
        raise TypeError(f"interventions must be a boolean DataFrame, not {type(mask).__name__}.")
    # The mask may still have the lines below the header and a line of totals, which are no cases.
    surplus = max(len(mask) - len(frame), 0)
    for start in (surplus, max(surplus - 1, 0)):
        cases = mask.iloc[start : start + len(frame)]
        if cases.index.equals(frame.index) and not mask.iloc[:start].any(axis=None):
            return cases
    if len(mask) != len(frame):
        raise ValueError(f"interventions has {len(mask):,} rows, but data has {len(frame):,}.")
    if not (mask.index.is_unique and frame.index.is_unique and frame.index.isin(mask.index).all()):
        raise ValueError(
            "The index of interventions does not match that of data. If their rows are in the "
            "same order, pass interventions.set_axis(data.index)."
        )
    return mask.reindex(frame.index)


def _read_mask(frame: pd.DataFrame, mask: Any) -> dict[Hashable, np.ndarray]:
    mask = align_mask(mask, frame)
    unknown = [label for label in mask.columns if label not in frame.columns]
    if unknown:
        raise ValueError(f"interventions has columns that data lacks: {listed(unknown)}.")
    odd = [label for label, cells in mask.items() if not cells.isin([True, False]).all()]
    if odd:
        raise ValueError(f"interventions must hold only True and False, unlike {listed(odd)}.")
    return {label: cells.to_numpy(bool) for label, cells in mask.items() if cells.any()}
