"""A model's view of the shared table: its columns' patterns, with every case and declared state.

It is taken from a `Dataset`'s `Source`, before anything is set aside or deflated for a search.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lowcit.data import as_frame
from lowcit.data.cells import Notation, read_cells
from lowcit.data.columns import Column
from lowcit.data.dataset import Source
from lowcit.data.design import Design
from lowcit.data.diagnostics import FREQUENCY_NAME, warn_of_twins
from lowcit.data.kinds import IGNORED
from lowcit.data.reading import read_source
from lowcit.data.rows import Rows
from lowcit.latent.model import LatentModel
from lowcit.networks.patterns import number_rows
from lowcit.networks.schema import States
from lowcit.networks.structure import count
from lowcit.support.warnings import listed, warn


@dataclass(frozen=True, eq=False)
class Observations:
    """Distinct rows in sorted order, so that no result depends on the order of the user's rows."""

    columns: tuple[Hashable, ...]
    states: tuple[tuple[Any, ...], ...]
    """For each column, the labels that its codes stand for."""
    codes: np.ndarray
    """Indexed [column, row]; -1 marks a missing cell."""
    design: Design
    """Of the groups of cases that share a row and a survey weight."""
    rows: np.ndarray
    """The row of each group."""
    notation: Notation = field(default_factory=Notation)

    @classmethod
    def of(cls, source: Source, columns: Sequence[Column]) -> "Observations":
        """These columns, which run row for row with the source."""
        merged = cls.merged(
            columns=[column.label for column in columns],
            states=[tuple(column.states.tolist()) for column in columns],
            codes=np.array([column.codes for column in columns]),
            design=source.design,
        )
        return replace(merged, notation=source.notation)

    @classmethod
    def merged(
        cls,
        columns: Sequence[Hashable],
        states: Any,
        codes: np.ndarray,
        design: Design,
        least: int = 1,
    ) -> "Observations":
        """The rows that stand for some case, and have at `least` so many cells."""
        kept = np.flatnonzero(((codes >= 0).sum(axis=0) >= least) & (design.mass > 0))
        patterns, examples = number_rows(codes[:, kept])
        order = np.lexsort((design.weights[kept], patterns))
        sorted_rows = kept[order]
        new_pattern = np.diff(patterns[order], prepend=-1) != 0
        new_weight = np.diff(design.weights[sorted_rows], prepend=-1) != 0
        starts = np.flatnonzero(new_pattern | new_weight)
        return cls(
            columns=tuple(columns),
            states=tuple(states),
            codes=codes[:, kept[examples]],
            design=design.merged(sorted_rows, starts) if len(kept) else Design(kept, None, {}),
            rows=patterns[order][starts],
        )

    @cached_property
    def weights(self) -> np.ndarray:
        """The cases in each row. Survey weights are scaled to add up to Kish's effective size."""
        return np.bincount(self.rows, self.design.mass).astype(float)

    @cached_property
    def squared_weights(self) -> np.ndarray:
        """For each row, the sum over its cases of the square of their weights."""
        return np.bincount(self.rows, self.design.squares)

    @property
    def weighted(self) -> bool:
        return self.design.weights_label is not None

    @property
    def size(self) -> int:
        return round(self.design.size)

    @property
    def cases(self) -> int:
        return int(self.design.counts.sum())

    @property
    def missing_share(self) -> float:
        return float(np.average((self.codes < 0).mean(axis=0), weights=self.weights))

    def margin(self, columns: Sequence[Hashable], *, complete: bool = False) -> "Observations":
        """Only these columns; with `complete`, only the rows that miss none of them."""
        place_of = {column: place for place, column in enumerate(self.columns)}
        places = [place_of[column] for column in columns]
        states = tuple(self.states[place] for place in places)
        codes = self.codes[places][:, self.rows]
        return self.merged(columns, states, codes, self.design, len(columns) if complete else 1)

    def recounted(self, cases: np.ndarray) -> "Observations":
        """A plain sample with so many cases in each row."""
        return self.merged(self.columns, self.states, self.codes, Design(cases, None, {}))

    def unweighted(self, rng: np.random.Generator) -> "Observations":
        """A plain sample of the population: each case is kept in proportion to its weight."""
        if not self.weighted:
            return self
        weights = self.design.weights
        drawn = rng.binomial(self.design.counts, (weights / weights.max()).round(12))
        return self.recounted(np.bincount(self.rows, drawn))

    def table(self) -> np.ndarray:
        """The counts, with an axis for each column. No cell may be missing."""
        return count(self.codes, tuple(map(len, self.states)), self.weights)


def read_observations(
    data: Any,
    columns: Sequence[Hashable],
    counts: Hashable = None,
    weights: Hashable = None,
    literal: Any = (),
) -> Observations:
    """The named columns of a table, which must be discrete. No other column is read."""
    source, observed = read_named_columns(data, columns, "nominal", counts, weights, literal)
    _require_states(observed)
    warn_of_twins(observed)
    observations = Observations.of(source, observed)
    if source.design.plain and len(observations.weights) == len(source.frame):
        _warn_of_frequencies(label for label in source.frame.columns if label not in columns)
    return observations


def read_named_columns(
    data: Any,
    columns: Sequence[Hashable],
    kind: str,
    counts: Hashable,
    weights: Hashable,
    literal: Any,
) -> tuple[Source, list[Column]]:
    """A table's cases, and these of its columns, whose cells are read as for this kind."""
    frame = as_frame(data, least_rows=2 if counts is None else 1)
    require_columns(frame, columns, remedy="Add the column, or declare the node hidden.")
    for option, label in (("counts", counts), ("weights", weights)):
        if isinstance(label, Hashable) and label in columns:
            raise ValueError(f"{option} names {label!r}, which is a variable of the model.")
    kinds = dict.fromkeys(frame.columns, IGNORED) | dict.fromkeys(columns, kind)
    frame, notation = read_cells(frame, literal, kinds=kinds, counts=counts, weights=weights)
    source = replace(_source_of_cases(frame, counts, weights), notation=notation)

    node_of = {label: node for node, label in enumerate(source.labels)}
    observed = [source.column(node_of[label]) for label in columns]
    empty = [column.label for column in observed if not column.present]
    if empty:
        raise ValueError(f"Every cell of {listed(empty)} is missing. Declare it hidden instead.")
    return source, observed


def read_for_model(
    model: LatentModel, data: Any, counts: Hashable, weights: Hashable = None, literal: Any = ()
) -> Observations:
    """The model's observed columns, none of which may have more states than the model allows."""
    observations = read_observations(data, model.observed, counts, weights, literal)
    refuse_extra_states(model, observations)
    return observations


def read_new_rows(data: Any, fitted: Observations) -> tuple[np.ndarray, pd.Index]:
    """Every row of a table in the codes of `fitted`, indexed [column, row], and its index."""
    rows = Rows.of(as_frame(data, least_rows=0), fitted.notation)
    require_columns(
        rows.frame, fitted.columns, remedy="Add it, filled with NaN if it is not known."
    )
    codes = np.empty((len(fitted.columns), len(rows.frame)), np.int32)
    if len(rows.frame):
        for place, column in enumerate(rows.columns(fitted.columns).values()):
            codes[place] = codes_in(fitted.states[place], column)
    return codes, rows.frame.index


def refuse_extra_states(model: LatentModel, observations: Observations) -> None:
    for node, seen in zip(model.visible, observations.states, strict=True):
        if len(seen) > model.sizes[node]:
            raise ValueError(
                f"Column {model.nodes[node]!r} has {len(seen)} states ({listed(seen)}), but the "
                f"model gives it {model.sizes[node]}. Raise its cardinality, merge states, or "
                "mark stray values as missing (NaN)."
            )


def _source_of_cases(frame: pd.DataFrame, counts: Hashable, weights: Hashable) -> Source:
    """Without the rows that stand for no case, whose cells would otherwise count as states."""
    source = read_source(frame, counts, weights)
    has_cases = source.design.mass > 0
    if not has_cases.all():
        source = read_source(frame.iloc[has_cases], counts, weights)
    if source.design.counts.sum() < 2:
        raise ValueError("The counts and weights leave fewer than two cases.")
    return source


def require_columns(frame: pd.DataFrame, columns: Sequence[Hashable], remedy: str) -> None:
    present = dict.fromkeys(frame.columns)
    absent = [column for column in columns if column not in present]
    if absent:
        raise ValueError(
            f"data has no column {listed(absent)}; its columns are {listed(present)}. {remedy}"
        )


def _require_states(columns: Sequence[Column]) -> None:
    measured = [column.label for column in columns if column.continuous]
    if measured:
        raise ValueError(
            f"A LatentModel and its checks need discrete columns, but {listed(measured)} holds "
            "continuous values. Use a LinearModel, or pgmpy's LinearGaussianBayesianNetwork. Or "
            "else bin the column, as with pandas.qcut, or make it categorical."
        )


def codes_in(states: Sequence[Any], column: Column) -> np.ndarray:
    """Each cell's place among these states, or -1 if it is missing. Any other is refused."""
    places = States(list(states)).place(column)
    unseen = column.states[places < 0].tolist()
    if unseen:
        raise ValueError(
            f"Column {column.label!r} holds {listed(unseen)}, but the model was fitted to the "
            f"states {listed(states)}. Recode these cells, or mark them as missing (NaN)."
        )
    return np.asarray(np.append(places, -1)[column.codes])


def _warn_of_frequencies(unused: Iterable[Hashable]) -> None:
    for label in unused:
        if isinstance(label, str) and FREQUENCY_NAME.fullmatch(label):
            warn(
                f"No row of data repeats, and column {label!r} is not in the model. Each row "
                f"was taken for one case; if that column holds frequencies, pass counts={label!r}."
            )
