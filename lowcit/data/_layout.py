"""The arrays that kernels read, and the scratch space that they write."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lowcit.support.structs import Struct

MISSING = np.iinfo(np.uint16).max
MAX_PLANED_STATES = 16
MAX_MASKS = 192
MAX_LEVELS = 20
MAX_FEATURES = 256
"""The features that one family or one test may have."""


@dataclass(frozen=True)
class Counts(Struct):
    """The distinct rows, ready for counting.

    After the table's own columns come filters. A filter has one state, and is missing in the rows
    where an experimenter set some column, so counting it with others leaves those rows out.
    """

    states: np.ndarray
    """For each column. A continuous one has a few bins for states."""
    codes: np.ndarray
    """[column, row], the commonest state first."""
    incomplete: np.ndarray
    """Whether each column has missing cells."""
    weights: np.ndarray
    """Whole numbers, in units of `unit` cases."""
    total: int
    unit: float
    filter_of: np.ndarray
    """The filter for the rows in which each column was not set, or -1."""
    levels: np.ndarray
    """[column, code]: each state's place in the column's order; -1 if there is no order."""
    planes: np.ndarray
    """[state, word]: a bit for each row that is in that state. The last has every bit set."""
    first_plane: np.ndarray
    """Where each column's planes start; -1 if it has too many states for them."""
    doublings: np.ndarray
    """A bit of word w stands for 2 ** doublings[w] units."""
    n_log_n: np.ndarray

    @property
    def scratch(self) -> "Scratch":
        """The calling thread's, which tests and scores share."""
        local = vars(self).setdefault("_local", threading.local())
        if not hasattr(local, "scratch"):
            local.scratch = Scratch.of(self)
        return local.scratch


@dataclass(frozen=True)
class Moments(Struct):
    """The covariances of the columns' features. It is empty where every column is counted."""

    counted: np.ndarray
    """Whether each column is judged by its counts rather than by its features."""
    starts: np.ndarray
    """Where each column's features start."""
    scored: np.ndarray
    """How many of them, from the first, the score uses."""
    covariance: np.ndarray
    """[layer, feature, feature]: of all the rows, then of the rows that each filter keeps."""
    cases: np.ndarray
    """The effective number of rows in each layer."""
    observed: np.ndarray
    """[column, column]: the share of the rows that have both; empty if no cell is missing."""
    leads: np.ndarray
    """How many of each column's features lead: a measurement's first, or all of a category's."""
    absorbed: np.ndarray
    """The degrees of freedom that went into a category's learned features, beyond their number."""
    interactions: np.ndarray
    """Rows of (a column, two whose product it follows, the further column that holds that, and
    what the first gains as their child, in fixed point)."""


@dataclass(frozen=True)
class Scratch(Struct):
    """One thread's working memory. `keys` and `counts` receive the cells of a count."""

    keys: np.ndarray
    counts: np.ndarray
    dense: np.ndarray
    row_lists: np.ndarray
    masks: np.ndarray
    sets: np.ndarray
    trends: np.ndarray
    lists: np.ndarray
    margins: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, counts: Counts) -> "Scratch":
        rows = counts.codes.shape[1]
        return cls(
            keys=np.empty(rows + 1, np.int64),
            counts=np.empty(rows + 1, np.int64),
            dense=np.zeros(max(4 * rows, 64) + 1, np.int64),
            row_lists=np.empty((2, rows), np.int32),
            masks=aligned_words(MAX_MASKS, counts.planes.shape[1], np.empty),
            sets=np.empty((3, 4 * MAX_MASKS), np.int64),
            trends=np.zeros((2, MAX_LEVELS)),
            lists=np.empty((7, len(counts.states) + MAX_FEATURES + 1), np.int64),
            margins=np.zeros((4, int(counts.states.max()) + 2), np.int64),
            matrix=np.empty((MAX_FEATURES + 1, MAX_FEATURES + 1)),
        )


def aligned_words(rows: int, words: int, make: Callable[..., np.ndarray] = np.zeros) -> np.ndarray:
    """Words that start on a cache line, so that no vector of them spans two."""
    room = make(rows * words + 8, np.uint64)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + rows * words].reshape(rows, words)
