"""From a user's table and question to numbers, read as the learned table was."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lowcit.analysis.effects.question import Added, Question
from lowcit.analysis.effects.sample import Sample, ranks
from lowcit.data import label_key
from lowcit.data.bins import measure
from lowcit.data.columns import FEW_VALUES, Column, as_number, read_column
from lowcit.data.kinds import IGNORED, PARTLY_TEXT
from lowcit.learning.result import Result
from lowcit.networks.experiments import OtherRowsError
from lowcit.networks.schema import States, encode
from lowcit.support.warnings import listed, warn

_MAX_SUBGROUPS = 50
"""Each subgroup takes two coefficients and a pass over the rows, so their number is limited."""


class EffectRows:
    """The rows in which an effect is estimated. Columns are read as they are asked for."""

    def __init__(self, result: Result, data: Any) -> None:
        self.result = result
        try:
            self.rows = result.schema.read(data)
        except OtherRowsError:
            raise ValueError(
                "The result was learned with interventions, so data must be the learned table."
            ) from None
        self.frame = self.rows.frame
        self.design = self.rows.cases
        self._columns: dict[Hashable, Column] = {}

    def column(self, label: Hashable) -> Column:
        if label not in self.frame.columns:
            raise ValueError(f"data lacks the column {label!r}, which this effect needs.")
        if label not in self._columns:
            self._columns[label] = read_column(label, self.frame[label])
        return self._columns[label]

    def states(self, label: Hashable) -> list[Any]:
        """In the order of their codes in `sample`."""
        column = self.column(label)
        return pd.Index(column.states[_sorting(column)], tupleize_cols=False).tolist()

    def sample(self, labels: Iterable[Hashable]) -> Sample:
        """These columns as numbers, in rows that are taken to be independent."""
        return self.with_columns(Sample({}, {}, self.design.mass, self.design.squares), labels)

    def with_columns(self, sample: Sample, labels: Iterable[Hashable]) -> Sample:
        """A sample of all the rows, with those of these columns that it lacks."""
        for label in labels:
            if label in sample.cells:
                continue
            if self.is_coded(label):
                sample = self._with_codes(sample, label)
            elif self._cause(label) == PARTLY_TEXT:
                sample = self._with_numbers_and_text(sample, label)
            else:
                sample = self._with_amounts(sample, label)
        return sample

    def subgroups(self, label: Hashable) -> tuple[np.ndarray, list[Any]]:
        """Each row's subgroup, or NaN; and their names. A measurement is cut into thirds."""
        column = self.column(label)
        if self.is_coded(label) or not column.measurement:
            names = self.states(label)
            if len(names) > _MAX_SUBGROUPS:
                raise ValueError(
                    f"by={label!r} has {len(names):,} states, and the limit is {_MAX_SUBGROUPS}. "
                    "Merge them into fewer groups."
                )
            return _codes(column), names

        assert column.numbers is not None
        order = _sorting(column)
        mass = column.mass(self.design.mass)[order]
        middles = (mass.cumsum() - mass / 2) / mass.sum()
        third_of = ranks(np.minimum(3 * middles, 2).astype(int))
        values = self.states(label) if column.unit == "date" else column.numbers[order].tolist()
        ends = [np.flatnonzero(third_of == third)[[0, -1]] for third in range(third_of.max() + 1)]
        names = [_span(values[first], values[last]) for first, last in ends]
        return np.append(third_of[order.argsort()], np.nan)[column.codes], names

    def set_in(self, labels: Iterable[Hashable]) -> np.ndarray:
        """The rows in which an experimenter set any of these."""
        return np.asarray(self.design.mask(list(labels)).any(axis=1))

    def ask(
        self, sample: Sample, treatment: Hashable, outcome: Hashable, contrast: Any
    ) -> tuple[Sample, Question, tuple[Any, Any] | None]:
        """The sample with the two columns as the question needs them, and the contrast as named."""
        for label in (treatment, outcome):
            if len(self.column(label).states) < 2:
                raise ValueError(f"{label!r} does not vary in data, so there is no effect to find.")
        sample = self._with_outcome(sample, outcome)
        if contrast is not None:
            sample, values = self._with_contrast(sample, treatment, contrast)
            return sample, Question(treatment, outcome, values), (contrast[0], contrast[1])

        states = self.states(treatment)
        if len(states) == 2:
            return sample, Question(treatment, outcome, (0, 1)), (states[0], states[1])
        if self._has_labels(treatment) or self.column(treatment).unit != "number":
            raise ValueError(
                f"Say which two values of {treatment!r} to compare, as in "
                f"contrast=({states[0]!r}, {states[1]!r}). It has {listed(states)}."
            )
        return self._with_amounts(sample, treatment), Question(treatment, outcome, None), None

    def _with_contrast(
        self, sample: Sample, treatment: Hashable, contrast: Any
    ) -> tuple[Sample, tuple[Any, Any]]:
        """The sample with the treatment as codes or as amounts, and the two values in that form."""
        pair = self._read_contrast(treatment, contrast)
        states = self.states(treatment)
        codes = States(states).place(pair)[pair.codes]
        both_seen = codes.min() >= 0
        if self._has_labels(treatment) and not both_seen:
            raise ValueError(
                f"contrast names {contrast[codes.argmin()]!r}, but {treatment!r} has only "
                f"{listed(states)}."
            )
        short_scale = self.result.kinds[treatment] == "ordinal" and len(states) <= FEW_VALUES
        if both_seen and (self._has_labels(treatment) or len(states) == 2 or short_scale):
            return self._with_codes(sample, treatment), (codes[0], codes[1])
        amounts = measure(pair, self.column(treatment).unit)[pair.codes]
        return self._with_amounts(sample, treatment), (amounts[0], amounts[1])

    def _read_contrast(self, treatment: Hashable, contrast: Any) -> Column:
        """The two values, read as the treatment's cells are."""
        if not isinstance(contrast, tuple | list | np.ndarray) or len(contrast) != 2:
            raise TypeError(f"contrast must be two values of {treatment!r}, not {contrast!r}.")
        cells = pd.Series(list(contrast), name=treatment)
        if any(isinstance(value, str) for value in contrast):
            cells = self.result.schema.notation.apply(cells.to_frame())[treatment]
        pair = read_column(treatment, cells)
        if len(pair.states) < 2:
            raise ValueError(f"contrast must be two different values, not {contrast!r}.")
        return pair

    def _with_outcome(self, sample: Sample, outcome: Hashable) -> Sample:
        column = self.column(outcome)
        if len(column.states) == 2:
            return sample
        if column.numbers is None:
            raise ValueError(
                f"The outcome {outcome!r} has the states {listed(self.states(outcome))}, which "
                "have no mean. Make it yes/no for one of them, or give each a number."
            )
        if self.result.kinds[outcome] == "nominal":
            warn(f"The outcome {outcome!r} was read as labels, but its numbers are averaged here.")
        return self._with_amounts(sample, outcome)

    def is_coded(self, label: Hashable) -> bool:
        """Whether the column enters a sample as codes, and not as amounts."""
        column = self.column(label)
        kind = self.result.kinds.get(label, IGNORED)
        if kind == IGNORED and self._cause(label) != PARTLY_TEXT:
            return column.numbers is None or column.categorical or len(column.states) == 2
        return len(column.states) == 2 or kind == "nominal"

    def _cause(self, label: Hashable) -> str | None:
        """Why `learn` set the column aside, if it did."""
        evidence = self.result.evidence
        return evidence.set_aside.get(evidence.index.get(label, -1))

    def _has_labels(self, label: Hashable) -> bool:
        """Whether the column's values are names, with no amount between them."""
        return self.result.kinds[label] == "nominal" or self.column(label).numbers is None

    def _with_codes(self, sample: Sample, label: Hashable) -> Sample:
        column = self.column(label)
        return sample.with_column(label, _codes(column), max(len(column.states), 1))

    def _with_amounts(self, sample: Sample, label: Hashable) -> Sample:
        column = self.column(label)
        variable = self.result.schema.variables.get(label)
        if variable is None or variable.sketch is None:
            values = column.as_numbers()
        else:
            values = encode(column, variable.sketch.unit)
        states = {other: count for other, count in sample.states.items() if other != label}
        return replace(sample.with_column(label, values), states=states)

    def _with_numbers_and_text(self, sample: Sample, label: Hashable) -> Sample:
        """The numbers as amounts, and beside them a state for each text, such as "90+"."""
        column = self.column(label)
        numbers = np.array([as_number(state) for state in column.states], float)
        is_text = np.isnan(numbers)
        amounts = np.where(is_text, np.median(numbers[~is_text]), numbers)
        texts = np.where(is_text, is_text.cumsum(), 0)
        sample = sample.with_column(label, np.append(amounts, np.nan)[column.codes])
        return sample.with_column(
            text_of(label), np.append(texts, 0)[column.codes], texts.max() + 1
        )


def text_of(label: Hashable) -> Added:
    """The label of the text that stands among a column's numbers."""
    return Added(f"the text in {label!r}")


def _codes(column: Column) -> np.ndarray:
    """Each row's place in the sorted states, or NaN."""
    return np.append(_sorting(column).argsort(), np.nan)[column.codes]


def _span(first: Any, last: Any) -> pd.Interval:
    """From one number or date to another."""
    if not isinstance(first, float):
        first, last = (pd.Timestamp(str(end)) for end in (first, last))
    return pd.Interval(first, last, closed="both")


def _sorting(column: Column) -> np.ndarray:
    """Numbers that were saved as text sort as numbers, and words whatever their case."""
    if column.categorical:
        return np.arange(len(column.states))
    if column.numbers is None:
        folded = [state.casefold() if isinstance(state, str) else state for state in column.states]
        return np.array(sorted(range(len(folded)), key=lambda code: label_key(folded[code])), int)
    return column.numbers.argsort(kind="stable")
