"""Reading cells as people write them, and new rows in the same way."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lowcit.data import gaps, words
from lowcit.data.columns import FEW_VALUES, Column, as_number, cells_of, read_column, tidy
from lowcit.data.dates import find_days, find_months, find_unsettled_months
from lowcit.data.design import read_design
from lowcit.data.frames import count_header_lines, label_key, refuse_covariances
from lowcit.data.kinds import IGNORED, MAX_STATES, check_kinds
from lowcit.data.quantities import find_labelled_numbers, find_unit
from lowcit.data.rule import Rule
from lowcit.support.warnings import abridged, listed, warn

_OFF = " To read a column as it stands, name it in literal=."
_GAPS = (
    " If that is right, pass them to pandas.read_csv as na_values=; if not, name the column in "
    "literal=."
)
_TEXT_RULES: tuple[tuple[Callable[[Column], Rule | None], bool, str], ...] = (
    # What finds the rule; whether it holds for a column named as nominal; what is said of it.
    (
        find_labelled_numbers,
        False,
        "A categorical of many numbers is read as numbers in {}. For labels, pass kinds=.",
    ),
    (words.find_markers, True, "Marks of a gap are read as missing cells in {}." + _GAPS),
    (find_days, True, ""),
    (find_months, False, "Text is read as months in {}." + _OFF),
    (
        find_unsettled_months,
        False,
        "Days cannot be told from years in {}. If these are dates, convert them with "
        "pandas.to_datetime and a format=.",
    ),
    (find_unit, False, "Text with a unit or thousands is read as numbers in {}." + _OFF),
    (words.find_spellings, True, "Spellings of one word are one state in {}." + _OFF),
)
_GAP_CODES = "Codes that lie apart from the other values are read as missing cells in {}." + _GAPS
_KEPT_CODES = (
    "Values far from the rest, such as top codes, are learned as they are in {}. If they stand "
    "for missing cells, pass them to pandas.read_csv as na_values=."
)
_NEW_GAPS = "Codes that the learned table did not have are read as missing cells in {}."


@dataclass(frozen=True)
class Notation:
    """How the learned table wrote its cells. It holds no case."""

    rules: dict[Hashable, list[Rule]] = field(default_factory=dict)
    seen: dict[Hashable, np.ndarray] = field(default_factory=dict)
    """For each column under the rules, its words, or else its least and greatest number."""
    header: list[dict[Hashable, str]] = field(default_factory=list)
    """The text of each line below the header that was no case."""

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """New rows as the learned ones were read. Columns may be absent, or clean already."""
        for line in self.header:
            shared = [label for label in line if label in frame.columns]
            if len(frame) and shared and all(str(frame[c].iloc[0]) == line[c] for c in shared):
                frame = _below(frame, 1, set(frame.columns) - self._numeric)
        changed, unforeseen = {}, []
        for at, (label, given) in enumerate(zip(frame.columns, cells_of(frame), strict=True)):
            cells = given
            for rule in self.rules.get(label, ()):
                cells = _rewritten(cells, rule, label in self._numeric)
            for rule in self._unforeseen(label, cells) if label in self.seen else ():
                cells = _rewritten(cells, rule, label in self._numeric)
                if isinstance(rule, gaps.Gaps):
                    unforeseen.append(f"{label!r} ({rule.shown})")
            if cells is not given:
                changed[at] = cells
        if unforeseen:
            warn(_NEW_GAPS.format(abridged(unforeseen)))
        return _with_columns(frame, changed)

    @cached_property
    def _numeric(self) -> set[Hashable]:
        return {label for label, seen in self.seen.items() if seen.dtype != object}

    @cached_property
    def _gap_codes(self) -> set[Any]:
        every = (rule for rules in self.rules.values() for rule in rules)
        return {code for rule in every if isinstance(rule, gaps.Gaps) for code in rule.codes}

    def _unforeseen(self, label: Hashable, cells: Any) -> list[Rule]:
        """Rules for the gaps and spellings that the learned column happened to lack."""
        seen, found = self.seen[label], []
        if cells.dtype.kind in "OU":
            states = read_column(label, cells).states
            found += words.find_unforeseen(states, seen, self._gap_codes)
            cells = np.array(list(map(as_number, states)), float)
        if seen.dtype != object and cells.dtype.kind in "iuf":
            found.append(gaps.find_unforeseen(_floats(cells), seen, self._gap_codes))
        return [rule for rule in found if rule]


class CellReader:
    """Decides one column at a time how its cells are written, and rewrites those that need it."""

    def __init__(
        self,
        frame: pd.DataFrame,
        literal: set[Hashable],
        kinds: Mapping[Hashable, str],
        cases: np.ndarray | None,
    ) -> None:
        """`cases` is how many each row stands for, unless that is one."""
        self.frame, self.kinds, self.cases = frame, kinds, cases
        self.literal = literal
        self.cells = cells_of(frame)
        self.rules: dict[Hashable, list[Rule]] = {}
        self.seen: dict[Hashable, np.ndarray] = {}
        self.changed: dict[int, pd.Series] = {}
        self.said: dict[str, list[str]] = defaultdict(list)

    def read(self, at: int, label: Hashable) -> Column:
        column = read_column(label, self.cells[at])
        if label in self.literal or not len(column.states):
            return column
        if column.categorical or (column.states.dtype == object and column.numbers is None):
            nominal = self.kinds.get(label) == "nominal"
            for find, for_labels, message in _TEXT_RULES:
                if (for_labels or not nominal) and (rule := find(column)):
                    column = self._adopt(at, column, rule, message)
        if column.unit == "number" and (numbers := column.numbers) is not None:
            missing, kept = gaps.find_codes(column, self.cases, lambda: self._witnesses)
            if kept:
                self.said[_KEPT_CODES].append(f"{label!r} ({listed(kept)})")
            if missing:
                column = self._adopt(at, column, gaps.Gaps.of(missing), _GAP_CODES)
                numbers = column.values()
            if column.states.dtype == object or column.categorical or missing:
                numbers = np.array([np.nanmin(numbers), np.nanmax(numbers)])
            self.seen[label] = numbers[:: max(len(numbers) - 1, 1)].copy()
        elif column.unit != "number":
            self.seen[label] = np.empty(0, object)
        elif len(column.states) <= min(max(column.present / 2, FEW_VALUES), MAX_STATES):
            self.seen[label] = column.states
        return column

    def finish(self, header: list[dict[Hashable, str]]) -> tuple[pd.DataFrame, Notation]:
        """The table as it was read, and its notation. Each thing done is said once."""
        for message, columns in self.said.items():
            if message:
                warn(message.format(abridged(columns)))
        return _with_columns(self.frame, self.changed), Notation(self.rules, self.seen, header)

    def _adopt(self, at: int, column: Column, rule: Rule, message: str) -> Column:
        self.said[message].append(f"{column.label!r} ({rule.shown})")
        if type(rule) is Rule:  # only a remark
            return column
        self.rules.setdefault(column.label, []).append(rule)
        self.changed[at] = _rewritten(self.changed.get(at, self.cells[at]), rule)
        return read_column(column.label, self.changed[at])

    @cached_property
    def _witnesses(self) -> gaps.Witnesses:
        labels = self.frame.columns.tolist()
        usable = [at for at, label in enumerate(labels) if self.kinds.get(label) != IGNORED]
        usable.sort(key=lambda at: label_key(labels[at]))
        return gaps.as_witnesses(read_column(labels[at], self.cells[at]) for at in usable)


def read_cells(
    frame: pd.DataFrame,
    literal: Any = (),
    *,
    kinds: Mapping[Hashable, str] | None = None,
    counts: Hashable = None,
    weights: Hashable = None,
) -> tuple[pd.DataFrame, Notation]:
    """A table with its cells as they are meant, and how they were written."""
    literal, kinds = check_literal(literal, frame), check_kinds(kinds, frame)
    frame, header = without_header(frame, literal)
    cases = None if counts is None else read_design(frame, counts).counts
    kinds = {**kinds, **{c: IGNORED for c in (counts, weights) if isinstance(c, Hashable)}}
    reader = CellReader(frame, literal, kinds, cases)
    for at, label in enumerate(frame.columns.tolist()):
        if kinds.get(label) != IGNORED:
            reader.read(at, label)
    return reader.finish(header)


def without_header(
    frame: pd.DataFrame, literal: set[Hashable]
) -> tuple[pd.DataFrame, list[dict[Hashable, str]]]:
    """The rows that are cases, and the text of the lines above them, such as units."""
    refuse_covariances(frame)
    if len(literal) == frame.shape[1] or not (lines := count_header_lines(frame)):
        return frame, []
    header = [
        {label: cell for label, cell in line.items() if isinstance(cell, str)}
        for _, line in frame.head(lines).iterrows()
    ]
    which = "The first row is" if lines == 1 else f"The first {lines} rows are"
    warn(
        f"{which} read as part of the header and left out, for holding text such as "
        f"{listed([text for line in header for text in line.values()][:3])}. To keep every row, "
        "pass literal=True."
    )
    return _below(frame, lines, literal), header


def check_literal(literal: Any, frame: pd.DataFrame) -> set[Hashable]:
    """The `literal` argument as a set of labels."""
    if literal is None or isinstance(literal, bool | np.bool_):
        return set(frame.columns) if literal else set()
    several = isinstance(literal, Iterable) and not isinstance(literal, str)
    labels = list(literal) if several else [literal]
    if unknown := [label for label in labels if label not in frame.columns]:
        raise ValueError(f"literal names columns that data lacks: {listed(unknown)}.")
    return set(labels)


def _below(frame: pd.DataFrame, lines: int, as_text: set[Hashable]) -> pd.DataFrame:
    """The later rows, with the numbers that the first lines had turned into text."""
    frame = frame.iloc[lines:]
    text = {
        at: cells.astype(object)
        for at, (label, cells) in enumerate(frame.items())
        if cells.dtype.kind in "OU" and label not in as_text
    }
    return _with_columns(frame, {at: _rewritten(cells, Rule("")) for at, cells in text.items()})


def _rewritten(cells: Any, rule: Rule, numeric: bool = True) -> pd.Series:
    """The cells under a rule, which sees each distinct value once.

    With `numeric`, text that then spells nothing but numbers becomes numbers.
    """
    cells = pd.Series(cells, copy=False)
    if cells.dtype.kind in "iuf" and isinstance(rule, gaps.Gaps):
        return cells.mask(rule.hits(_floats(cells)))
    if cells.dtype.kind in "iufbmM":
        return cells
    categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    codes, distinct = (cells.cat.codes, cells.cat.categories) if categorical else cells.factorize()
    values = rule.rewrite(tidy(list(distinct)))
    if categorical and rule.keeps_categories:
        recode, categories = pd.Series(values, dtype=object).factorize()
        codes = np.append(recode, -1)[codes]
        return pd.Series(pd.Categorical.from_codes(codes, categories.tolist(), cells.cat.ordered))
    rewritten = pd.Series(values, dtype=object)
    if numeric and all(value is None or as_number(value) is not None for value in values):
        rewritten = pd.to_numeric(rewritten) if rewritten.notna().any() else rewritten.astype(float)
    return pd.Series(rewritten.infer_objects().array.take(codes, allow_fill=True))


def _floats(cells: Any) -> np.ndarray:
    return cells.to_numpy(float, na_value=np.nan) if isinstance(cells, pd.Series) else cells


def _with_columns(frame: pd.DataFrame, changed: Mapping[int, pd.Series]) -> pd.DataFrame:
    frame = frame.copy(deep=False) if changed else frame
    for at, cells in changed.items():
        frame.isetitem(at, cells.array)
    return frame
