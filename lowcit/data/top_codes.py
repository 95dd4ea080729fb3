"""Asking the other columns whether a high code, such as 999, is a top code or a gap.

A *top code* stands for "this much or more". The other columns, the *witnesses*, predict the rank of
the column's ordinary values. Rows with a top code are then predicted at least as high as the
highest of the rest, and rows with a gap about as high as any.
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
    return Witness(bin_of_state[column.codes], high_codes)


def is_top_code(
    column: Column, ordinary: np.ndarray, row_cases: np.ndarray | None, witnesses: Iterable[Witness]
) -> bool | None:
    """Whether the rows above the sorted `ordinary` values resemble the highest; None if unclear."""
    values = column.values()
    cases = np.ones(len(values)) if row_cases is None else row_cases
    plain_rows = _some_rows((values >= ordinary[0]) & (values <= ordinary[-1]) & (cases > 0))
    coded_rows = _some_rows((values > ordinary[-1]) & (cases > 0))

    plain_cases = cases[plain_rows]
    _, place_of_row = np.unique(values[plain_rows], return_inverse=True)
    shares = np.bincount(place_of_row, plain_cases) / plain_cases.sum()
    centred_ranks = (shares.cumsum() - shares / 2 - 0.5)[place_of_row]
    in_top_tenth = (shares.cumsum() > 0.9)[place_of_row]

    predictors = _best_predictors(witnesses, plain_rows, plain_cases, centred_ranks)
    plain_predicted, plain_mass = _predict(predictors, plain_rows, cases)
    coded_predicted, coded_mass = _predict(predictors, coded_rows, cases)
    top_mass = np.where(in_top_tenth, plain_mass, 0)
    if not (coded_mass.any() and top_mass.any()):
        return None

    usual = np.average(plain_predicted, weights=plain_mass)
    highest = np.average(plain_predicted, weights=top_mass)
    coded = np.average(coded_predicted, weights=coded_mass)
    variance = np.average((plain_predicted - usual) ** 2, weights=plain_mass)
    margin = 2 * np.sqrt(variance * (1 / coded_mass.sum() + 1 / top_mass.sum()))
    # Either answer must differ from the other by two standard errors.
    near_the_top = coded - usual > 0.75 * (highest - usual)
    if near_the_top:
        return True if coded - usual > margin else None
    return False if highest - coded > margin else None


def _some_rows(chosen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(chosen)
    return rows[:: 1 + len(rows) // _WITNESS_ROWS]


class _RankPredictor(NamedTuple):
    """What one witness says of the column's rank."""

    chi_squared: float
    mean_ranks: np.ndarray
    """For each of the witness's bins."""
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
            predictors.append(_RankPredictor(chi_squared, mean_ranks, witness.bins))
    predictors.sort(key=lambda predictor: -predictor.chi_squared)
    return predictors[:_BEST_WITNESSES]


def _predict(
    predictors: list[_RankPredictor], rows: np.ndarray, cases: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean prediction for each of the rows, and its cases, or 0 if no witness is present."""
    total = np.zeros(len(rows))
    present = np.zeros(len(rows))
    for predictor in predictors:
        bins = predictor.bins[rows]
        total += predictor.mean_ranks[bins]
        present += bins != _ABSENT
    return total / np.maximum(present, 1), np.where(present > 0, cases[rows], 0)
