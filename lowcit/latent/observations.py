"""A model's view of the shared table: its columns' patterns, with every case and declared state.

It is taken from a `Dataset`'s `Source`, before anything is set aside or deflated for a search.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowcit.data import as_frame
from lowcit.data.columns import Column, read_columns
from lowcit.data.dataset import Source
from lowcit.data.diagnostics import warn_of_markers, warn_of_twins
from lowcit.data.reading import read_source
from lowcit.latent.model import LatentModel
from lowcit.latent.patterns import merge_rows, number_rows
from lowcit.support.warnings import listed, warn

_FREQUENCY_NAMES = {"count", "counts", "freq", "frequency", "n", "weight", "_weight"}


class Survey(NamedTuple):
    """The cases behind weighted rows, in groups that share a row and a survey weight."""

    rows: np.ndarray
    weights: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class Observations:
    """Distinct rows in sorted order, so that no result depends on the order of the user's rows."""

    columns: tuple[Hashable, ...]
    states: tuple[tuple[Any, ...], ...]
    """For each column, the labels that its codes stand for."""
    codes: np.ndarray
    """Indexed [column, row]; -1 marks a missing cell."""
    weights: np.ndarray
    """The cases in each row. Survey weights are scaled to add up to Kish's effective size."""
    survey: Survey | None = None

    @classmethod
    def of(cls, source: Source, columns: Sequence[Column]) -> "Observations":
        """These columns, which run row for row with the source."""
        rows, used = source.design, source.design.mass > 0
        labels, cases = tuple(column.label for column in columns), rows.counts[used]
        states = tuple(tuple(column.states.tolist()) for column in columns)
        codes = np.array([column.codes[used] for column in columns])
        weighted = source.design.weights_label is not None
        survey = Survey(np.arange(len(cases)), rows.weights[used], cases) if weighted else None
        return cls(labels, states, codes, cases, survey).margin(labels)

    @property
    def size(self) -> int:
        return round(self.weights.sum())

    @property
    def cases(self) -> int:
        return self.size if self.survey is None else round(self.survey.counts.sum())

    @property
    def squared_weights(self) -> np.ndarray:
        """For each row, the sum over its cases of the square of their weights."""
        if self.survey is None:
            return self.weights
        rows, weights, counts = self.survey
        return np.bincount(rows, counts * weights**2, len(self.weights))

    @property
    def missing_share(self) -> float:
        return float(np.average((self.codes < 0).mean(axis=0), weights=self.weights))

    def margin(self, columns: Sequence[Hashable], *, complete: bool = False) -> "Observations":
        """Only these columns; with `complete`, only the rows that miss none of them."""
        place = {column: at for at, column in enumerate(self.columns)}
        places = [place[column] for column in columns]
        codes = self.codes[places]
        kept = (codes >= 0).sum(axis=0) >= (len(codes) if complete else 1)
        states = tuple(self.states[at] for at in places)
        merged = Observations(
            tuple(columns), states, *merge_rows(codes[:, kept], self.weights[kept])
        )
        if self.survey is None:
            return merged
        rows, weights, counts = (part[kept[self.survey.rows]] for part in self.survey)
        ranks = number_rows(codes[:, kept])[0]
        return merged._weighted(Survey(ranks[kept.cumsum()[rows] - 1], weights, counts))

    def _weighted(self, survey: Survey) -> "Observations":
        order = np.lexsort((survey.weights, survey.rows))
        rows, weights, counts = (part[order] for part in survey)
        firsts = np.flatnonzero(np.diff(rows, prepend=-1) | (np.diff(weights, prepend=-1) != 0))
        rows, weights, counts = rows[firsts], weights[firsts], np.add.reduceat(counts, firsts)
        if len(rows):
            weights = weights / weights.max()
            weights *= (counts @ weights) / (counts @ weights**2)
        totals = np.bincount(rows, counts * weights, len(self.weights))
        return replace(self, weights=totals, survey=Survey(rows, weights, counts))

    def unweighted(self, rng: np.random.Generator) -> "Observations":
        """A plain sample of the population: each case is kept in proportion to its weight."""
        if self.survey is None:
            return self
        rows, weights, counts = self.survey
        drawn = rng.binomial(counts.astype(np.int64), (weights / weights.max()).round(12))
        totals = np.bincount(rows, drawn, len(self.weights))
        kept = totals > 0
        return Observations(self.columns, self.states, self.codes[:, kept], totals[kept])

    def table(self) -> np.ndarray:
        """The counts, with an axis for each column. No cell may be missing."""
        shape = tuple(map(len, self.states))
        cells = np.ravel_multi_index(tuple(self.codes), shape)
        return np.bincount(cells, self.weights, math.prod(shape)).reshape(shape)


def read_observations(
    data: Any, columns: Sequence[Hashable], counts: Hashable = None, weights: Hashable = None
) -> Observations:
    """The named columns of a table, which must be discrete. No other column is read."""
    frame, design = as_frame(data, least_rows=2 if counts is None else 1), (counts, weights)
    _select(frame, columns, remedy="Add the column, or declare the node hidden.")
    for option, name in zip(("counts", "weights"), design, strict=True):
        if isinstance(name, Hashable) and name in columns:
            raise ValueError(f"{option} names {name!r}, which is a variable of the model.")
    source = read_source(frame, *design)
    if not (used := source.design.mass > 0).all():  # or their cells would count as states
        source = read_source(frame.iloc[used], *design)
    if source.design.counts.sum() < 2:
        raise ValueError("The counts and weights leave fewer than two cases.")
    node_of = {label: node for node, label in enumerate(source.labels)}
    read = [source.column(node_of[label]) for label in columns]
    if empty := [column.label for column in read if not column.present]:
        raise ValueError(f"Every cell of {listed(empty)} is missing. Declare it hidden instead.")
    if measured := [column.label for column in read if column.continuous]:
        raise ValueError(
            f"Hidden-variable models need discrete columns, but {listed(measured)} holds "
            "continuous values. Bin it, as with pandas.qcut, or make it categorical."
        )
    warn_of_twins(read)
    warn_of_markers({column.label: column.markers for column in read})
    observations = Observations.of(source, read)
    if design == (None, None) and len(observations.weights) == len(frame):
        _warn_of_frequencies(label for label in frame.columns if label not in columns)
    return observations


def read_for_model(
    model: LatentModel, data: Any, counts: Hashable, weights: Hashable = None
) -> Observations:
    """The model's observed columns, none of which may have more states than the model allows."""
    observations = read_observations(data, model.observed, counts, weights)
    refuse_extra_states(model, observations)
    return observations


def read_new_rows(data: Any, known: Observations) -> tuple[np.ndarray, pd.Index]:
    """Every row of a table in the codes of `known`, indexed [column, row], and its index."""
    frame = as_frame(data, least_rows=0)
    chosen = _select(frame, known.columns, remedy="Add it, filled with NaN if it is not known.")
    if not len(frame):
        return np.empty((len(known.columns), 0), np.int32), frame.index
    columns = read_columns(chosen)
    codes = np.array([column.codes for column in columns])
    for line, column, fitted in zip(codes, columns, known.states, strict=True):
        label, found = column.label, column.states.tolist()
        # A file may hold as text the numbers or bins that the fitted table held, or the reverse.
        place = {_as_text(state): code for code, state in enumerate(fitted)}
        exact = {state: code for code, state in enumerate(fitted)}
        recode = [exact.get(state, place.get(_as_text(state), -1)) for state in found]
        if unseen := [state for state, code in zip(found, recode, strict=True) if code < 0]:
            raise ValueError(
                f"Column {label!r} holds {listed(unseen)}, but the model was fitted to the states "
                f"{listed(fitted)}. Recode these cells, or mark them as missing (NaN)."
            )
        line[:] = np.array([*recode, -1])[line]
    return codes, frame.index


def _as_text(state: Any) -> str:
    return str(state).removesuffix(".0")


def _select(frame: pd.DataFrame, columns: Sequence[Hashable], remedy: str) -> pd.DataFrame:
    place = {label: at for at, label in enumerate(frame.columns)}
    if absent := [column for column in columns if column not in place]:
        raise ValueError(
            f"data has no column {listed(absent)}; its columns are {listed(place)}. {remedy}"
        )
    return frame.iloc[:, [place[column] for column in columns]]


def refuse_extra_states(model: LatentModel, observations: Observations) -> None:
    for node, seen in zip(model.visible, observations.states, strict=True):
        if len(seen) > model.sizes[node]:
            raise ValueError(
                f"Column {model.nodes[node]!r} has {len(seen)} states ({listed(seen)}), but the "
                f"model gives it {model.sizes[node]}. Raise its cardinality, merge states, or "
                "mark stray values as missing (NaN)."
            )


def _warn_of_frequencies(unused: Iterable[Hashable]) -> None:
    for label in unused:
        if isinstance(label, str) and label.casefold() in _FREQUENCY_NAMES:
            warn(
                f"No row of data repeats, and column {label!r} is not in the model. Each row "
                f"was taken for one case; if that column holds frequencies, pass counts={label!r}."
            )
