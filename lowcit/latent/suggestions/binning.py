"""Cutting columns of many values into the few states that a discrete network needs."""

from dataclasses import replace

import numpy as np

from lowcit.data import Dataset
from lowcit.data.bins import Bins, Sketch
from lowcit.data.columns import FEW_VALUES, Column
from lowcit.data.measurements import count_bins

_MIN_BINS = 3
"""A column gets at least this many bins, since two would hide a third state of its cause."""
_MAX_BINS = 5
"""A column gets at most this many bins, since six make the children's tables too large."""


def bins_for(dataset: Dataset) -> int:
    """The number of bins for a table of this size."""
    return min(max(count_bins(dataset.design.size), _MIN_BINS), _MAX_BINS)


def choose_bins(dataset: Dataset, node: int) -> Bins | None:
    """The bins of a column that has too many values to be a node of a discrete network."""
    source = dataset.source
    if node in source.sketches:
        return source.sketches[node].bins(bins_for(dataset))
    column = source.column(node)
    if dataset.kinds[node] != "ordinal" or len(column.states) <= FEW_VALUES:
        return None
    if column.ordered or column.numbers is None:
        return None
    return _even_bins(dataset, column)


def as_states(column: Column, bins: Bins | None) -> Column:
    """The column in its bins, if it has any."""
    if bins is None:
        return column
    # A missing cell has the code -1, which picks the -1 that is appended here.
    bin_of_value = np.append(bins.place(column), -1).astype(np.int32)
    codes = bin_of_value[column.codes]
    return Column(
        label=column.label,
        codes=codes,
        states=np.array(bins.names, object),
        counts=np.bincount(codes + 1, minlength=len(bins.names) + 1)[1:],
        categorical=True,
        tidied=False,
        ordered=True,
    )


def searched_codes(dataset: Dataset, node: int, counted: bool) -> tuple[np.ndarray, bool]:
    """A column's codes for the search, -1 where missing, and whether some values share a code.

    The search also bins an ordinal column that the final fit leaves whole, unless the learner
    `counted` its states.
    """
    if dataset.kinds[node] == "nominal":
        return dataset.codes[node].astype(np.int16), False
    column = dataset.source.column(node)
    values = len(column.states)
    bins = choose_bins(dataset, node)
    if bins is None and values > bins_for(dataset) and not counted:
        if column.ordered or column.numbers is None:
            column = replace(column, states=np.arange(values))
        bins = _even_bins(dataset, column)
    column = as_states(column, bins)
    return column.codes[dataset.examples].astype(np.int16), len(column.states) < values


def _even_bins(dataset: Dataset, column: Column) -> Bins:
    """Bins that hold about equally many cases."""
    # The codes move up by one, so that the missing cells gather in a first entry, which is dropped.
    codes = column.codes[dataset.examples] + 1
    mass = np.bincount(codes, dataset.design.mass, len(column.states) + 1)[1:]
    return Sketch.of(column, mass).bins(bins_for(dataset))
