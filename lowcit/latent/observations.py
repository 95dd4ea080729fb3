"""Data as the latent functions use it: distinct rows of codes, and how often each occurs."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowcit.data import as_frame
from lowcit.data.columns import is_continuous, read_columns
from lowcit.data.diagnostics import warn_of_twins
from lowcit.latent.model import LatentModel
from lowcit.support.warnings import listed, silenced, warn

_FREQUENCY_NAMES = {"count", "counts", "freq", "frequency", "n", "weight", "_weight"}
_MAX_CASES = 1e12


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


def merge_rows(codes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, sorted, and the total weight of each."""
    ranks, examples = number_rows(codes)
    return codes[:, examples], np.bincount(ranks, weights, len(examples)).astype(float)


def read_observations(
    data: Any,
    columns: Sequence[Hashable] | None = None,
    counts: Hashable = None,
    weights: Hashable = None,
) -> Observations:
    """Check and encode the named columns of a table; by default all but `counts` and `weights`."""
    frame = as_frame(data, least_rows=2 if counts is None else 1)
    if columns is None:
        columns = [label for label in frame.columns if label not in (counts, weights)]
    chosen = _select(frame, columns, remedy="Add the column, or declare the node hidden.")
    cases = importance = np.ones(len(frame))
    if counts is not None:
        cases = _read_counts(_named_column(frame, "counts", counts, columns), counts)
    if weights is not None:
        importance = _read_weights(_named_column(frame, "weights", weights, columns), weights)
        if weights == counts:
            raise ValueError(f"counts and weights both name {counts!r}. Pass it as one of them.")
        if cases[importance > 0].sum() < 2:
            raise ValueError(f"The weights in column {weights!r} leave fewer than two cases.")

    used = (cases > 0) & (importance > 0)
    chosen, cases = chosen.iloc[used], cases[used]
    codes, states = encode_columns(chosen)
    if empty := [column for column, seen in zip(columns, states, strict=True) if not seen]:
        raise ValueError(f"Every cell of {listed(empty)} is missing. Declare it hidden instead.")
    if measured := [label for label, cells in chosen.items() if is_continuous(cells)]:
        raise ValueError(
            f"Hidden-variable models need discrete columns, but {listed(measured)} holds "
            "continuous values. Bin it, as with pandas.qcut, or make it categorical."
        )
    survey = None if weights is None else Survey(np.arange(len(cases)), importance[used], cases)
    distinct = Observations(tuple(columns), tuple(states), codes, cases, survey).margin(columns)
    if counts is None and weights is None and len(distinct.weights) == len(frame):
        _warn_of_frequencies(label for label in frame.columns if label not in columns)
    return distinct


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
    with silenced():  # states that differ by spelling alone were pointed out at the fit
        codes, states = encode_columns(chosen)
    for line, label, found, fitted in zip(codes, known.columns, states, known.states, strict=True):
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


def _named_column(
    frame: pd.DataFrame, option: str, name: Any, variables: Sequence[Hashable]
) -> pd.Series:
    if not isinstance(name, Hashable):
        raise TypeError(f"{option} must name a column of data, not be a {type(name).__name__}.")
    labels = list(frame.columns)
    if name not in labels:
        raise ValueError(f"{option} names {name!r}, but the columns of data are {listed(labels)}.")
    if name in variables:
        raise ValueError(f"{option} names {name!r}, which is a variable of the model.")
    return frame.iloc[:, labels.index(name)]


def refuse_extra_states(model: LatentModel, observations: Observations) -> None:
    for node, seen in zip(model.visible, observations.states, strict=True):
        if len(seen) > model.sizes[node]:
            raise ValueError(
                f"Column {model.nodes[node]!r} has {len(seen)} states ({listed(seen)}), but the "
                f"model gives it {model.sizes[node]}. Raise its cardinality, merge states, or "
                "mark stray values as missing (NaN)."
            )


def _as_numbers(cells: pd.Series) -> np.ndarray:
    return pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)


def _read_weights(cells: pd.Series, name: Hashable) -> np.ndarray:
    numbers = _as_numbers(cells)
    if not (fine := (numbers >= 0) & np.isfinite(numbers)).all():
        raise ValueError(
            f"The weights in column {name!r} must be numbers, zero or more, but it holds "
            f"{listed(cells[~fine].tolist()[:3])}. Correct them, or drop those rows."
        )
    return numbers


def _read_counts(cells: pd.Series, name: Hashable) -> np.ndarray:
    numbers = _as_numbers(cells)
    whole = numbers.round()
    if not (fine := (numbers >= 0) & np.isfinite(numbers) & np.isclose(numbers, whole, 0)).all():
        raise ValueError(
            f"The counts in column {name!r} must be whole numbers of cases, zero or more, but it "
            f"holds {listed(cells[~fine].tolist()[:3])}. Multiply proportions by the sample size "
            "and round them, or pass survey weights as weights=."
        )
    if not 2 <= whole.sum() <= _MAX_CASES:
        raise ValueError(
            f"The counts in column {name!r} add up to {whole.sum():,.0f}; the total must lie "
            f"between 2 and {_MAX_CASES:.0e}."
        )
    return whole


def _warn_of_frequencies(unused: Iterable[Hashable]) -> None:
    for label in unused:
        if isinstance(label, str) and label.casefold() in _FREQUENCY_NAMES:
            warn(
                f"No row of data repeats, and column {label!r} is not in the model. Each row "
                f"was taken for one case; if that column holds frequencies, pass counts={label!r}."
            )


def encode_columns(frame: pd.DataFrame) -> tuple[np.ndarray, list[tuple[Any, ...]]]:
    """Codes indexed [column, row], -1 where missing, and each column's sorted states."""
    columns = read_columns(frame)
    warn_of_twins(columns)
    return np.array([c.codes for c in columns]), [tuple(c.states.tolist()) for c in columns]
