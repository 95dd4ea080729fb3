"""Preparing columns for counting."""

from functools import cache

import numpy as np

from lowcit.data._count_kernels import pack_planes, take_codes
from lowcit.data._layout import MAX_LEVELS, MAX_PLANED_STATES, MISSING, Counts, aligned_words
from lowcit.data._vectors import LANES

_CELLS_AT_ONCE = 2**18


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
    codes, states, weights = map(np.ascontiguousarray, (codes, states, weights))
    sizes = np.where(states <= MAX_PLANED_STATES * planed, states, 0)
    first_plane = np.where(sizes > 0, sizes.cumsum() - sizes, -1)
    # A run of whole words for each binary digit of the weights holds the rows that have it.
    digits = int(weights.max(initial=1)).bit_length() if sizes.any() else 0
    runs = [(weights & 1 << digit != 0).nonzero()[0] for digit in range(digits)]
    words = [-(-len(run) // 64) for run in runs]
    # The last plane holds every row.
    planes, start = aligned_words(int(sizes.sum()) + 1, -(-sum(words) // LANES) * LANES), 0
    planes[-1], doublings = 2**64 - 1, np.zeros(planes.shape[1], np.int64)
    doublings[: sum(words)] = np.arange(digits).repeat(words)
    for run, length in zip(runs, words, strict=True):
        step = max(_CELLS_AT_ONCE // (64 * length + 1), 1)
        block = np.full((min(step, len(codes)), 64 * length), MISSING, np.uint16)
        for first in range(0, len(codes), step):
            own = slice(first, first + step)
            if len(run) == len(weights):
                block[: len(codes[own]), : len(run)] = codes[own]
            else:
                take_codes(codes[own], run, block)
            pack_planes(block[: len(codes[own])], sizes[own], first_plane[own], start, planes)
        start += length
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
