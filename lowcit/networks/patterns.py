"""Numbering the distinct patterns that rows have in a few columns."""

import numpy as np


def number_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's rank among the distinct rows, and for each rank one row that has it."""
    keys, span = np.zeros(codes.shape[1], np.int64), 1
    for column, top in zip(codes, codes.max(axis=1, initial=0).tolist(), strict=True):
        if span * (top + 2) >= 2**62:
            keys, span = np.unique(keys, return_inverse=True)[1], len(keys)
        keys = keys * (top + 2) + column + 1
        span *= top + 2
    return number_keys(keys, span)


def number_keys(keys: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    """As `number_rows`, for integers below `span`."""
    if span <= 8 * len(keys) + 256:
        used = np.zeros(span, np.bool_)
        used[keys] = True
        ranks = (used.cumsum() - 1)[keys]
    else:
        ranks = np.unique(keys, return_inverse=True)[1]
    examples = np.empty(ranks.max(initial=-1) + 1, np.int64)
    examples[ranks] = np.arange(len(ranks))
    return ranks, examples
