"""Numbering the distinct patterns that rows have in a few columns, and sampling among them."""

import numpy as np


def number_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's rank among the distinct rows, and for each rank one row that has it.

    `codes` is [column, row], with -1 for a missing cell.
    """
    keys = np.zeros(codes.shape[1], np.int64)
    span = 1
    for column, largest in zip(codes, codes.max(axis=1, initial=0).tolist(), strict=True):
        radix = largest + 2  # The codes run from -1 to the largest.
        if span * radix >= 2**62:
            # The keys would overflow, so their ranks take their place.
            _, keys = np.unique(keys, return_inverse=True)
            span = len(keys)
        keys = keys * radix + column + 1
        span *= radix
    return number_keys(keys, span)


def number_keys(keys: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    """As `number_rows`, for integers below `span`."""
    # Where the span is short, ticking the keys off is quicker than sorting them.
    if span <= 8 * len(keys) + 256:
        used = np.zeros(span, np.bool_)
        used[keys] = True
        ranks = (used.cumsum() - 1)[keys]
    else:
        _, ranks = np.unique(keys, return_inverse=True)
    examples = np.empty(ranks.max(initial=-1) + 1, np.int64)
    examples[ranks] = np.arange(len(ranks))
    return ranks, examples


def sample_by_mass(mass: np.ndarray, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a systematic sample with a fixed seed, and the mass that each stands for.

    Rows that are no more than the draws are all kept as they are.
    """
    if len(mass) <= draws:
        return np.arange(len(mass)), mass
    order = np.random.default_rng(0).permutation(len(mass))
    mass_of_a_draw = mass.sum() / draws
    times_drawn = np.empty(len(mass))
    times_drawn[order] = np.diff(np.rint(mass[order].cumsum() / mass_of_a_draw), prepend=0)
    drawn = np.flatnonzero(times_drawn)
    return drawn, times_drawn[drawn] * mass_of_a_draw
