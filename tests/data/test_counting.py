import numba
import numpy as np
import pandas as pd
import pytest

from lowcit.data import read_dataset
from lowcit.data._count_kernels import _by_sorting, tabulate
from lowcit.data._layout import MISSING, Scratch
from lowcit.data.counts import prepare_counts


@numba.njit
def count(counts, scratch, variables, by_sorting):
    """Only compiled code can call these two."""
    if by_sorting:
        return _by_sorting(counts, scratch, variables)
    return tabulate(counts, scratch, variables)


def counts_of(rows, states, missing, skew, seed=0):
    rng = np.random.default_rng(seed)
    codes = np.array([(rng.random(rows) ** skew * k).astype(np.uint16) for k in states])
    codes[rng.random(codes.shape) < missing] = MISSING
    distinct, cases = np.unique(codes, axis=1, return_counts=True)
    return codes, prepare_counts(np.ascontiguousarray(distinct), np.array(states), cases)


@pytest.mark.parametrize("rows", [63, 64, 65, 3000])
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    ("states", "skew"),
    [
        ([3], 1),
        ([2, 3, 2, 4], 1),
        ([2, 2, 3], 9),  # few distinct rows, so they are merged and weighted
        ([5, 6, 7, 4], 1),
        ([2] * 8, 1),
        ([1, 16, 1, 2], 3),  # as with filters
        ([4] * 5, 12),  # most cells of each half are empty
        ([17, 2, 3], 1),
        ([9] * 7 + [2, 2], 30),  # the strata are renumbered
        ([300, 200, 250], 1),  # only sorting will do
        ([2] * 70, 3),
    ],
)
def test_every_way_of_counting_agrees_with_pandas(rows, missing, states, skew):
    codes, counts = counts_of(rows, states, missing, skew)
    frame = pd.DataFrame(codes.T).replace(MISSING, np.nan).dropna()
    expected = frame.value_counts().sort_index()
    cells = np.array(expected.index.tolist(), int).reshape(len(expected), len(states))
    scratch, variables = Scratch.of(counts), np.arange(len(states))
    for by_sorting in (False, True, False):
        found = count(counts, scratch, variables, by_sorting)
        keys = scratch.keys[:found]
        assert scratch.counts[:found].tolist() == expected.tolist()
        assert (keys & 0xFFFF).tolist() == cells[:, -1].tolist()
        if len(states) > 1:
            assert (keys >> 16 & 0xFFFF).tolist() == cells[:, -2].tolist()
        new_stratum = np.diff(cells[:, :-2], axis=0).any(axis=1)
        assert (np.diff(keys >> 32) != 0).tolist() == new_stratum.tolist()


@pytest.mark.parametrize("by_sorting", [False, True])
def test_a_row_of_no_weight_fills_no_cell(by_sorting):
    codes = np.array([[0, 1, 1], [0, 0, 1]], np.uint16)
    counts = prepare_counts(codes, np.array([2, 2]), np.array([2, 0, 5]))
    found = count(counts, counts.scratch, np.arange(2), by_sorting)
    assert counts.scratch.counts[:found].tolist() == [2, 5]


def test_repeated_rows_are_merged():
    counts = read_dataset(np.random.default_rng(0).integers([2, 3, 2], size=(100_000, 3))).counts
    assert len(counts.weights) == 12
    assert counts.weights.sum() == counts.total == 100_000
