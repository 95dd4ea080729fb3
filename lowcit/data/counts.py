"""Preparing columns for counting."""

import math
from functools import cache

import numpy as np

from lowcit.data._count_kernels import pack_planes, take_codes
from lowcit.data._layout import MAX_LEVELS, MAX_PLANED_STATES, MISSING, Counts, aligned_words
from lowcit.data._vectors import LANES, WORD_BITS

_CELLS_AT_ONCE = 2**18
"""The cells that are copied and packed in one go, few enough to stay in the cache."""


def prepare_counts(
    codes: np.ndarray,
    states: np.ndarray,
    weights: np.ndarray,
    unit: float = 1.0,
    *,
    filter_of: np.ndarray | None = None,
    levels: np.ndarray | None = None,
    planed: bool = True,
) -> Counts:
    """`codes` is uint16, indexed [column, row] and MISSING where absent; `weights` is int64.

    Bit planes repay their making only where there is much counting to do.
    """
    codes = np.ascontiguousarray(codes)
    states = np.ascontiguousarray(states)
    weights = np.ascontiguousarray(weights)
    most_states = MAX_PLANED_STATES if planed else 0
    plane_counts = np.where(states <= most_states, states, 0)
    first_plane = np.where(plane_counts > 0, plane_counts.cumsum() - plane_counts, -1)
    planes, doublings = _make_planes(codes, weights, plane_counts, first_plane)
    return Counts(
        states=states,
        codes=codes,
        incomplete=codes.max(axis=1, initial=0) == MISSING,
        weights=weights,
        total=int(weights.sum()),
        unit=float(unit),
        filter_of=np.full(len(states), -1) if filter_of is None else filter_of,
        levels=np.full((len(states), MAX_LEVELS), -1) if levels is None else levels,
        planes=planes,
        first_plane=first_plane,
        doublings=doublings,
        n_log_n=_n_log_n(),
    )


def _make_planes(
    codes: np.ndarray, weights: np.ndarray, plane_counts: np.ndarray, first_plane: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `planes` and `doublings` of `Counts`, with so many planes for each column.

    Each binary digit of the weights gets a run of whole words, for the rows that have that digit.
    """
    digits = int(weights.max(initial=1)).bit_length() if plane_counts.any() else 0
    runs = [((weights & (1 << digit)) != 0).nonzero()[0] for digit in range(digits)]
    run_words = [math.ceil(len(rows) / WORD_BITS) for rows in runs]
    padded_words = math.ceil(sum(run_words) / LANES) * LANES
    planes = aligned_words(int(plane_counts.sum()) + 1, padded_words)
    planes[-1] = 2**WORD_BITS - 1  # The last plane holds every row.
    doublings = np.zeros(padded_words, np.int64)
    doublings[: sum(run_words)] = np.arange(digits).repeat(run_words)

    first_word = 0
    for rows, words in zip(runs, run_words, strict=True):
        padded_rows = WORD_BITS * words
        step = max(_CELLS_AT_ONCE // (padded_rows + 1), 1)
        room = np.full((min(step, len(codes)), padded_rows), MISSING, np.uint16)
        for first_column in range(0, len(codes), step):
            columns = slice(first_column, first_column + step)
            block = room[: len(codes[columns])]
            if len(rows) == len(weights):
                block[:, : len(rows)] = codes[columns]
            else:
                take_codes(codes[columns], rows, block)
            pack_planes(block, plane_counts[columns], first_plane[columns], first_word, planes)
        first_word += words
    return planes, doublings


def take_rows(codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[column, one of `rows`] of uint16 codes."""
    taken = np.empty((len(codes), len(rows)), np.uint16)
    take_codes(codes, np.ascontiguousarray(rows, np.int64), taken)
    return taken


def seconds_per_count(counts: Counts) -> float:
    """A rough cost of one small count, for sizing tasks."""
    return 3e-7 + 3e-10 * counts.codes.shape[1]


@cache
def _n_log_n() -> np.ndarray:
    n = np.arange(2**14)
    return n * np.log(np.maximum(n, 1))
