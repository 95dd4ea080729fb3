"""The arrays that kernels read, and the scratch space that they write."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lowcit.support.structs import Struct

MISSING = np.iinfo(np.uint16).max
"""The code of a missing cell, which sorts after every state."""
MAX_PLANED_STATES = 16
"""The most states of a column that gets bit planes. With more, counting its rows is quicker."""
MAX_MASKS = 192
"""The most bit sets that one count may make, which bounds a thread's working memory."""
MAX_LEVELS = 20
"""The most states of a column whose order is kept."""
MAX_FEATURES = 256
"""The most features that one family or one test may have, which bounds a thread's matrix."""

CHILD, FACTOR_A, FACTOR_B, PRODUCT, CHILD_BONUS = range(5)
"""The fields of a row of `Moments.interactions`."""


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
    """The sum of the weights."""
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
    """The value of n log n for each small n."""

    @property
    def scratch(self) -> "Scratch":
        """The calling thread's working memory, which tests and scores share."""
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
    """[interaction, field]. The column `CHILD` follows the product of `FACTOR_A` and `FACTOR_B`,
    which the further column `PRODUCT` holds. It gains `CHILD_BONUS`, in fixed point, as their
    child."""


@dataclass(frozen=True)
class Scratch(Struct):
    """One thread's working memory. `keys` and `counts` receive the cells of a count."""

    keys: np.ndarray
    counts: np.ndarray
    dense: np.ndarray
    """A whole table, which is all zeros between counts."""
    per_row: np.ndarray
    """A number for each row: its cell in a dense table, or the row at that place in a sort."""
    sorted_rows: np.ndarray
    """Where a pass of the radix sort writes."""
    state_starts: np.ndarray
    """Where each state's rows start in that pass."""
    masks: np.ndarray
    """[set, word]: room for the bit sets that a count makes."""
    set_addresses: np.ndarray
    """The address of each bit set of a count, be it a plane or a mask."""
    set_keys: np.ndarray
    """The joint state that each of those sets stands for."""
    tiles: np.ndarray
    """The numbers of rows that a few of the sets share with the others."""
    members: np.ndarray
    """The columns of a family or a query."""
    counted_family: np.ndarray
    """A filter, the counted parents and their counted child."""
    features: np.ndarray
    """The features of the members."""
    is_factor: np.ndarray
    """Whether each member is a factor of some product."""
    product_features: np.ndarray
    """The features of those factors, and then those of their products."""
    level_sizes: np.ndarray
    """The cases at each level of an ordered column."""
    level_sums: np.ndarray
    """The sum of another column's scores over those cases."""
    margins: np.ndarray
    """Four rows with a number for each state of a column."""
    matrix: np.ndarray
    """The covariances of the features, or their Cholesky factor."""

    @classmethod
    def of(cls, counts: Counts) -> "Scratch":
        rows = counts.codes.shape[1]
        most_states = int(counts.states.max())
        list_length = len(counts.states) + MAX_FEATURES + 1
        return cls(
            keys=np.empty(rows + 1, np.int64),
            counts=np.empty(rows + 1, np.int64),
            dense=np.zeros(max(4 * rows, 64) + 1, np.int64),
            per_row=np.empty(rows, np.int32),
            sorted_rows=np.empty(rows, np.int32),
            state_starts=np.empty(most_states + 2, np.int64),
            masks=aligned_words(MAX_MASKS, counts.planes.shape[1], np.empty),
            set_addresses=np.empty(4 * MAX_MASKS, np.int64),
            set_keys=np.empty(4 * MAX_MASKS, np.int64),
            tiles=np.empty(4 * MAX_MASKS, np.int64),
            members=np.empty(list_length, np.int64),
            counted_family=np.empty(list_length, np.int64),
            features=np.empty(list_length, np.int64),
            is_factor=np.empty(list_length, np.int64),
            product_features=np.empty(list_length, np.int64),
            level_sizes=np.zeros(MAX_LEVELS),
            level_sums=np.zeros(MAX_LEVELS),
            margins=np.zeros((4, most_states + 2), np.int64),
            matrix=np.empty((MAX_FEATURES + 1, MAX_FEATURES + 1)),
        )


def aligned_words(rows: int, words: int, make: Callable[..., np.ndarray] = np.zeros) -> np.ndarray:
    """[row, word] of uint64 that starts on a cache line, so that no vector of them spans two."""
    line_bytes = 64
    word_bytes = 8
    room = make(rows * words + line_bytes // word_bytes, np.uint64)
    start = (-room.ctypes.data % line_bytes) // word_bytes
    return room[start : start + rows * words].reshape(rows, words)
