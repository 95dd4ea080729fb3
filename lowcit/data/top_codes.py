"""Asking the other columns whether a code, such as 999 or -1, is a value or a gap.

The other columns, the *witnesses*, predict the rank of the column's ordinary values. Rows with a
true high value, or a *top code* for "this much or more", are then predicted at least as high as the
highest of the rest, and rows with a gap about as high as any. Low codes are the mirror image.
"""

import itertools
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from lowcit.data.columns import FEW_VALUES, Column
from lowcit.data.made_up import as_written, find_ends

_MAX_WITNESSES = 200
"""Only so many columns are heard, which bounds the work on a wide table."""
_BEST_WITNESSES = 5
"""A rank is predicted by so many of the witnesses, the most related first."""
_WITNESS_BINS = 10
"""A witness of many values is cut into so many equally full bins."""
_WITNESS_ROWS = 5_000
"""At most so many rows with the code are used, and as many without, which bounds the work."""
_ABSENT = FEW_VALUES
"""The bin after all others, for a cell that is missing or may be a code."""


class Witness(NamedTuple):
    """Another column, which may show what a code means."""

    bins: np.ndarray
    """The bin of each row."""
    ordered: bool
    """Whether neighbouring bins hold neighbouring numbers."""
    high_codes: list[float]
    """The codes above its own ordinary values."""


Witnesses = dict[Hashable, Witness]


def as_witnesses(columns: Iterable[Column]) -> Witnesses:
    heard = itertools.islice(columns, _MAX_WITNESSES)
    return {column.label: _as_witness(column) for column in heard}


def _as_witness(column: Column) -> Witness:
    counts = column.counts.astype(float)
    high_codes = []
    if column.numbers is None:
        states = (-counts).argsort(kind="stable")[:FEW_VALUES]
    else:
        states = column.numbers.argsort(kind="stable")
        ends = find_ends(column, None)
        if ends is not None:
            high_codes = list(map(as_written, ends.numbers[ends.highest]))
            states = states[ends.low : len(states) - ends.high]
    bin_of_state = np.full(len(counts) + 1, _ABSENT, np.uint8)  # the last is for missing cells
    if len(states) <= FEW_VALUES:
        bin_of_state[states] = range(len(states))
    else:
        rows_below = counts[states].cumsum() - counts[states] / 2
        bin_of_state[states] = rows_below * _WITNESS_BINS / counts[states].sum()
    return Witness(bin_of_state[column.codes], column.numbers is not None, high_codes)


def belong_at_the_end(
    codes: list[float],
    column: Column,
    ordinary: np.ndarray,
    row_cases: np.ndarray | None,
    witnesses: Iterable[Witness],
) -> dict[float, bool]:
    """Whether each code's rows resemble those at its end of the sorted `ordinary` values.

    A code whose own rows cannot tell follows all the codes together, or else is left out.
    """
    values = column.values()
    cases = np.ones(len(values)) if row_cases is None else row_cases
    plain_rows = _some_rows((values >= ordinary[0]) & (values <= ordinary[-1]) & (cases > 0))
    outwards = np.sign(codes[0] - ordinary[0])

    plain_cases = cases[plain_rows]
    _, place_of_row = np.unique(outwards * values[plain_rows], return_inverse=True)
    shares = np.bincount(place_of_row, plain_cases) / plain_cases.sum()
    centred_ranks = (shares.cumsum() - shares / 2 - 0.5)[place_of_row]
    in_last_tenth = (shares.cumsum() > 0.9)[place_of_row]
    predictors = _best_predictors(witnesses, plain_rows, plain_cases, centred_ranks)
    plain = _predict(predictors, plain_rows, cases)

    def verdict(chosen: list[float]) -> bool | None:
        coded = np.isclose(values[:, None], chosen, rtol=1e-7).any(axis=1)
        coded_rows = _some_rows(coded & (cases > 0))
        return _reach_the_end(_predict(predictors, coded_rows, cases), plain, in_last_tenth)

    together = verdict(codes)
    verdicts = {}
    for code in codes:
        alone = verdict([code])
        decided = together if alone is None else alone
        if decided is not None:
            verdicts[code] = decided
    return verdicts


class _Predictions(NamedTuple):
    """The predicted ranks of some rows."""

    ranks: np.ndarray
    mass: np.ndarray
    """Each row's cases, or 0 if no witness speaks of it."""


def _reach_the_end(
    coded: _Predictions, plain: _Predictions, in_last_tenth: np.ndarray
) -> bool | None:
    """Whether the coded rows are placed as far out as the last tenth; None if that is unclear."""
    end_mass = np.where(in_last_tenth, plain.mass, 0)
    if not (coded.mass.any() and end_mass.any()):
        return None
    usual = np.average(plain.ranks, weights=plain.mass)
    end = np.average(plain.ranks, weights=end_mass) - usual
    reached = np.average(coded.ranks, weights=coded.mass) - usual
    variance = np.average((plain.ranks - usual) ** 2, weights=plain.mass)
    # Either answer must differ from the other by two standard errors.
    margin = 2 * np.sqrt(variance * (1 / coded.mass.sum() + 1 / end_mass.sum()))
    if reached > 0.75 * end:
        return True if reached > margin else None
    return False if end - reached > margin else None


def _some_rows(chosen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(chosen)
    return rows[:: 1 + len(rows) // _WITNESS_ROWS]


class _RankPredictor(NamedTuple):
    """What one witness says of the column's rank."""

    chi_squared: float
    mean_ranks: np.ndarray
    """For each of the witness's bins; NaN for one that says nothing."""
    bins: np.ndarray


def _best_predictors(
    witnesses: Iterable[Witness], rows: np.ndarray, cases: np.ndarray, ranks: np.ndarray
) -> list[_RankPredictor]:
    """The witnesses that are most clearly related to the ranks in these rows."""
    predictors = []
    for witness in witnesses:
        bins = witness.bins[rows]
        sizes = np.bincount(bins, cases, _ABSENT + 1)
        mean_ranks = np.bincount(bins, cases * ranks, _ABSENT + 1) / np.maximum(sizes, 1)
        mean_ranks[_ABSENT] = 0
        degrees = np.count_nonzero(sizes[:_ABSENT])
        chi_squared = sizes @ mean_ranks**2 * cases.sum() / (cases @ ranks**2 or 1)
        # The statistic must pass its mean by five standard deviations.
        if chi_squared > degrees + 5 * np.sqrt(2 * degrees):
            filled = np.flatnonzero(sizes[:_ABSENT])
            said = np.full(_ABSENT + 1, np.nan)
            said[filled] = mean_ranks[filled]
            if witness.ordered:  # A bin that only coded rows fill is like its neighbours.
                said[:_ABSENT] = np.interp(range(_ABSENT), filled, mean_ranks[filled])
            predictors.append(_RankPredictor(chi_squared, said, witness.bins))
    predictors.sort(key=lambda predictor: -predictor.chi_squared)
    return predictors[:_BEST_WITNESSES]


def _predict(predictors: list[_RankPredictor], rows: np.ndarray, cases: np.ndarray) -> _Predictions:
    """The mean of what the witnesses say of each of these rows."""
    total = np.zeros(len(rows))
    heard = np.zeros(len(rows))
    for predictor in predictors:
        ranks = predictor.mean_ranks[predictor.bins[rows]]
        total += np.nan_to_num(ranks)
        heard += ~np.isnan(ranks)
    return _Predictions(total / np.maximum(heard, 1), np.where(heard > 0, cases[rows], 0))
