"""From a user's table and question to numbers, read as the learned table was."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lowcit.analysis.effects.contrasts import Question
from lowcit.analysis.effects.sample import Sample
from lowcit.data import as_frame, label_key
from lowcit.data.bins import measure
from lowcit.data.columns import FEW_VALUES, Column, read_column
from lowcit.learning.result import Result
from lowcit.networks.schema import States
from lowcit.support.warnings import listed, warn


class Table:
    """The rows in which an effect is estimated. Columns are read as they are asked for."""

    def __init__(self, result: Result, data: Any) -> None:
        self.result, schema = result, result.schema
        self.frame = schema.notation.apply(as_frame(data))
        try:
            mask = schema.experiments and schema.experiments.mask_for(self.frame)
        except ValueError:
            raise ValueError(
                "The result was learned with interventions, so data must be the learned table."
            ) from None
        self.design = schema.rows_of(self.frame, mask)
        self.columns: dict[Hashable, Column] = {}

    def column(self, label: Hashable) -> Column:
        if label not in self.frame.columns:
            raise ValueError(f"data lacks the column {label!r}, which this effect needs.")
        if label not in self.columns:
            self.columns[label] = read_column(label, self.frame[label])
        return self.columns[label]

    def states(self, label: Hashable) -> list[Any]:
        """In the order of their codes in `sample`."""
        column = self.column(label)
        return pd.Index(column.states[_sorting(column)], tupleize_cols=False).tolist()

    def sample(self, labels: Iterable[Hashable]) -> Sample:
        sample = Sample({}, {}, self.design.mass, self.design.squares)
        for label in labels:
            sample = (
                self._with_codes(sample, label)
                if self._coded(label)
                else self._with_amounts(sample, label)
            )
        if (groups := self.result.schema.groups) is not None:
            codes = self.column(groups).codes
            # A row that names no unit is one by itself.
            units = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
            sample = replace(sample, units=np.unique(units, return_inverse=True)[1])
        return sample

    def set_in(self, labels: Iterable[Hashable]) -> np.ndarray:
        """The rows in which an experimenter set any of these."""
        return self.design.mask(list(labels)).sum(axis=1) > 0

    def ask(
        self, sample: Sample, treatment: Hashable, outcome: Hashable, contrast: Any
    ) -> tuple[Sample, Question, tuple[Any, Any] | None]:
        """The sample with the two columns as the question needs them, and the contrast as named."""
        for label in (treatment, outcome):
            if len(self.column(label).states) < 2:
                raise ValueError(f"{label!r} does not vary in data, so there is no effect to find.")
        sample = self._with_outcome(sample, outcome)
        column, states = self.column(treatment), self.states(treatment)
        kind = self.result.kinds[treatment]
        if contrast is None and len(states) == 2:
            return sample, Question(treatment, outcome, (0, 1)), (states[0], states[1])
        if contrast is None:
            if kind == "nominal" or column.numbers is None or column.unit != "number":
                raise ValueError(
                    f"Say which two values of {treatment!r} to compare, as in "
                    f"contrast=({states[0]!r}, {states[1]!r}). It has {listed(states)}."
                )
            return self._with_amounts(sample, treatment), Question(treatment, outcome, None), None
        pair = self._read_contrast(treatment, contrast)
        codes = States(states).place(pair)[pair.codes]
        few = len(states) == 2 or (kind == "ordinal" and len(states) <= FEW_VALUES)
        if kind == "nominal" or column.numbers is None or (few and codes.min() >= 0):
            if codes.min() < 0:
                raise ValueError(
                    f"contrast names {contrast[codes.argmin()]!r}, but {treatment!r} has only "
                    f"{listed(states)}."
                )
            sample, values = self._with_codes(sample, treatment), codes
        else:
            sample, values = (
                self._with_amounts(sample, treatment),
                measure(pair, column.unit)[pair.codes],
            )
        return (
            sample,
            Question(treatment, outcome, (values[0], values[1])),
            (contrast[0], contrast[1]),
        )

    def _read_contrast(self, treatment: Hashable, contrast: Any) -> Column:
        if not isinstance(contrast, tuple | list | np.ndarray) or len(contrast) != 2:
            raise TypeError(f"contrast must be two values of {treatment!r}, not {contrast!r}.")
        cells = pd.Series(list(contrast), name=treatment)
        if any(isinstance(value, str) for value in contrast):
            cells = self.result.schema.notation.apply(cells.to_frame())[treatment]
        if len((pair := read_column(treatment, cells)).states) < 2:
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

    def _coded(self, label: Hashable) -> bool:
        column = self.column(label)
        return len(column.states) == 2 or self.result.kinds[label] == "nominal"

    def _with_codes(self, sample: Sample, label: Hashable) -> Sample:
        column = self.column(label)
        codes = np.append(_sorting(column).argsort(), np.nan)[column.codes]
        return sample.with_column(label, codes, max(len(column.states), 1))

    def _with_amounts(self, sample: Sample, label: Hashable) -> Sample:
        column, sketch = self.column(label), self.result.schema.variables[label].sketch
        if sketch is None:
            values = column.as_numbers()
        else:
            values = np.append(measure(column, sketch.unit), np.nan)[column.codes]
        states = {other: count for other, count in sample.states.items() if other != label}
        return replace(sample.with_column(label, values), states=states)


def _sorting(column: Column) -> np.ndarray:
    """Numbers that were saved as text sort as numbers, and words whatever their case."""
    if column.categorical:
        return np.arange(len(column.states))
    if column.numbers is None:
        keys = [label_key(s.casefold() if isinstance(s, str) else s) for s in column.states]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__), int)
    return column.numbers.argsort(kind="stable")
