"""Reading cells as people write them, and new rows in the same way.

`CellReader` tries the rules on each column of the learned table: those of `_TEXT_RULES` on text,
and then the search for codes such as -999 on numbers. The rules that it adopts go into a
`Notation`, which reads further rows. A new way of writing cells needs a subclass of `CellRule`, a
function that finds it, and a row in `_TEXT_RULES`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowcit.data import gaps, words
from lowcit.data.columns import FEW_VALUES, Column, as_number, cells_of, read_column, tidy
from lowcit.data.dates import find_days, find_months, find_unsettled_months
from lowcit.data.design import read_design
from lowcit.data.frames import label_key
from lowcit.data.headers import count_header_lines
from lowcit.data.kinds import IGNORED, MAX_STATES, check_kinds
from lowcit.data.misreadings import refuse_covariances
from lowcit.data.quantities import find_labelled_numbers, find_unit
from lowcit.data.rule import CellRule
from lowcit.data.top_codes import Witnesses, as_witnesses
from lowcit.data.totals import find_totals
from lowcit.support.warnings import abridged, listed, warn


class _TextRule(NamedTuple):
    """One way of writing cells as text."""

    find: Callable[[Column], CellRule | None]
    """Gives the rule for a column that is written in this way."""
    message: str
    """The warning, with a place for the columns. If it is empty, nothing is said."""
    for_nominal: bool
    """Whether it also holds for a column that `kinds=` calls nominal."""


_LITERAL_ADVICE = " To read a column as it stands, name it in literal=."
_GAP_ADVICE = (
    " If that is right, pass them to pandas.read_csv as na_values=; if not, name the column in "
    "literal=."
)
_TEXT_RULES = (
    _TextRule(
        find_labelled_numbers,
        "A categorical of many numbers is read as numbers in {}. For labels, pass kinds=.",
        for_nominal=False,
    ),
    _TextRule(
        words.find_markers,
        "Marks of a gap are read as missing cells in {}." + _GAP_ADVICE,
        for_nominal=True,
    ),
    _TextRule(find_days, "", for_nominal=True),
    _TextRule(find_months, "Text is read as months in {}." + _LITERAL_ADVICE, for_nominal=False),
    _TextRule(
        find_unsettled_months,
        "Days cannot be told from years in {}. If these are dates, convert them with "
        "pandas.to_datetime and a format=.",
        for_nominal=False,
    ),
    _TextRule(
        find_unit,
        "Text with a unit or thousands is read as numbers in {}." + _LITERAL_ADVICE,
        for_nominal=False,
    ),
    _TextRule(
        words.find_spellings,
        "Spellings of one word are one state in {}." + _LITERAL_ADVICE,
        for_nominal=True,
    ),
)
"""They are tried in this order, each on the column as the earlier ones left it."""
_GAP_CODES = (
    "Codes that lie apart from the other values are read as missing cells in {}." + _GAP_ADVICE
)
_KEPT_CODES = (
    "Values far from the rest, such as top codes, are learned as they are in {}. If they stand "
    "for missing cells, pass them to pandas.read_csv as na_values=."
)
_NEW_GAPS = "Codes that the learned table did not have are read as missing cells in {}."


@dataclass(frozen=True)
class Notation:
    """How the learned table wrote its cells. It holds no case."""

    rules: dict[Hashable, list[CellRule]] = field(default_factory=dict)
    """For each column that needed any, its rules in their order."""
    seen: dict[Hashable, np.ndarray] = field(default_factory=dict)
    """For each column under the rules, its words, or else its least and greatest number."""
    header: list[dict[Hashable, str]] = field(default_factory=list)
    """The text of each line below the header that was no case."""
    totals: bool = False
    """Whether the table ended in a line of totals."""

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """New rows as the learned ones were read. Columns may be absent, or clean already."""
        frame = self._only_cases(frame)
        changed = {}
        new_gaps = []
        for position, (label, given) in enumerate(zip(frame.columns, cells_of(frame), strict=True)):
            numeric = label in self._numeric
            cells = given
            for rule in self.rules.get(label, ()):
                cells = _rewritten(cells, rule, numeric)
            for rule in self._unforeseen(label, cells):
                cells = _rewritten(cells, rule, numeric)
                if isinstance(rule, gaps.Gaps):
                    new_gaps.append(f"{label!r} ({rule.shown})")
            if cells is not given:
                changed[position] = cells
        if new_gaps:
            warn(_NEW_GAPS.format(abridged(new_gaps)))
        return _with_columns(frame, changed)

    def _only_cases(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Without the learned table's lines under the header and of totals, if they recur."""
        as_text = set(frame.columns) - self._numeric if self.header or self.totals else set()
        for line in self.header:
            shared = [label for label in line if label in frame.columns]
            if not (len(frame) and shared):
                continue
            if all(str(frame[label].iloc[0]) == line[label] for label in shared):
                frame = _part(frame, slice(1, None), as_text)
        totals = find_totals(frame) if self.totals else None
        return frame if totals is None else _part(frame, slice(totals), as_text)

    @cached_property
    def _numeric(self) -> set[Hashable]:
        """The columns that held numbers."""
        return {label for label, seen in self.seen.items() if seen.dtype != object}

    @cached_property
    def _gap_codes(self) -> set[Any]:
        """The numbers and words that stood for a gap in any column."""
        codes: set[Any] = set()
        for rules in self.rules.values():
            for rule in rules:
                if isinstance(rule, gaps.Gaps):
                    codes.update(rule.codes)
        return codes

    def _unforeseen(self, label: Hashable, cells: Any) -> list[CellRule]:
        """Rules for the gaps and spellings that the learned column happened to lack."""
        if label not in self.seen:
            return []
        seen = self.seen[label]
        rules = []
        if cells.dtype.kind in "OU":
            states = read_column(label, cells).states
            rules += words.find_unforeseen(states, seen, self._gap_codes)
            cells = np.array(list(map(as_number, states)), float)
        if label in self._numeric and cells.dtype.kind in "iuf":
            codes = gaps.find_unforeseen(_floats(cells), seen, self._gap_codes)
            if codes is not None:
                rules.append(codes)
        return rules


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
        self._frame = frame
        self._literal = literal
        self._kinds = kinds
        self._cases = cases
        self._cells = cells_of(frame)
        self._rules: dict[Hashable, list[CellRule]] = {}
        self._seen: dict[Hashable, np.ndarray] = {}
        self._changed: dict[int, pd.Series] = {}
        """The rewritten cells, by the position of their column."""
        self._warnings: dict[str, list[str]] = defaultdict(list)
        """For each message, the columns that it will quote."""

    def read(self, position: int, label: Hashable) -> Column:
        """The column at this position of the table, with its cells as they are meant."""
        column = read_column(label, self._cells[position])
        if label in self._literal or not len(column.states):
            return column
        if column.categorical or (column.states.dtype == object and column.numbers is None):
            column = self._read_text(position, column)
        if column.unit == "number" and column.numbers is not None:
            column = self._read_codes(position, column)
        self._remember(column)
        return column

    def finish(self, layout: Notation) -> tuple[pd.DataFrame, Notation]:
        """The table as it was read, and `layout` with its rules. Each thing done is said once."""
        for message, columns in self._warnings.items():
            if message:
                warn(message.format(abridged(columns)))
        notation = replace(layout, rules=self._rules, seen=self._seen)
        return _with_columns(self._frame, self._changed), notation

    def _read_text(self, position: int, column: Column) -> Column:
        nominal = self._kinds.get(column.label) == "nominal"
        for text_rule in _TEXT_RULES:
            if nominal and not text_rule.for_nominal:
                continue
            rule = text_rule.find(column)
            if rule is not None:
                column = self._adopt(position, column, rule, text_rule.message)
        return column

    def _read_codes(self, position: int, column: Column) -> Column:
        missing, kept = gaps.find_codes(column, self._cases, lambda: self._witnesses)
        if kept:
            self._warnings[_KEPT_CODES].append(f"{column.label!r} ({listed(kept)})")
        if missing:
            return self._adopt(position, column, gaps.Gaps.of(missing), _GAP_CODES)
        return column

    def _adopt(self, position: int, column: Column, rule: CellRule, message: str) -> Column:
        """Keep a rule for new rows, and give the column under it."""
        self._warnings[message].append(f"{column.label!r} ({rule.shown})")
        only_a_remark = type(rule) is CellRule
        if only_a_remark:
            return column
        self._rules.setdefault(column.label, []).append(rule)
        cells = self._changed.get(position, self._cells[position])
        self._changed[position] = _rewritten(cells, rule)
        return read_column(column.label, self._changed[position])

    def _remember(self, column: Column) -> None:
        """Note what the column holds, so that an odd cell in a new row can be recognised."""
        if column.unit != "number":
            self._seen[column.label] = np.empty(0, object)
        elif column.numbers is not None:
            numbers = column.numbers if column.in_numeric_order else np.sort(column.numbers)
            self._seen[column.label] = np.concatenate([numbers[:1], numbers[-1:]])
        elif len(column.states) <= min(max(column.present / 2, FEW_VALUES), MAX_STATES):
            # Text that seldom repeats is not kept, since it would tell of single cases.
            self._seen[column.label] = column.states

    @cached_property
    def _witnesses(self) -> Witnesses:
        """The columns as they stand, in an order that does not depend on the table's."""
        usable = [
            (label, cells)
            for label, cells in zip(self._frame.columns.tolist(), self._cells, strict=True)
            if self._kinds.get(label) != IGNORED
        ]
        usable.sort(key=lambda pair: label_key(pair[0]))
        return as_witnesses(read_column(label, cells) for label, cells in usable)


def read_cells(
    frame: pd.DataFrame,
    literal: Any = (),
    *,
    kinds: Mapping[Hashable, str] | None = None,
    counts: Hashable = None,
    weights: Hashable = None,
) -> tuple[pd.DataFrame, Notation]:
    """A table with its cells as they are meant, and how they were written."""
    literal = check_literal(literal, frame)
    kinds = check_kinds(kinds, frame)
    frame, layout = only_cases(frame, literal)
    cases = None if counts is None else read_design(frame, counts).counts
    for label in (counts, weights):
        if isinstance(label, Hashable):
            kinds[label] = IGNORED
    reader = CellReader(frame, literal, kinds, cases)
    for position, label in enumerate(frame.columns.tolist()):
        if kinds.get(label) != IGNORED:
            reader.read(position, label)
    return reader.finish(layout)


def only_cases(frame: pd.DataFrame, literal: set[Hashable]) -> tuple[pd.DataFrame, Notation]:
    """The rows that are cases, and a notation that holds which lines were none."""
    refuse_covariances(frame)
    if len(literal) == frame.shape[1]:
        return frame, Notation()
    frame, header = _without_header(frame, literal)
    totals = find_totals(frame)
    if totals is not None:
        warn(
            "The last row is the sum of the others, so it is read as a line of totals and left "
            "out. To keep every row, pass literal=True."
        )
        frame = _part(frame, slice(totals), literal)
    return frame, Notation(header=header, totals=totals is not None)


def _without_header(
    frame: pd.DataFrame, literal: set[Hashable]
) -> tuple[pd.DataFrame, list[dict[Hashable, str]]]:
    """The rows below any lines of units or questions, and the text of those lines."""
    lines = count_header_lines(frame)
    if not lines:
        return frame, []
    header = []
    examples: list[str] = []
    for _, line in frame.head(lines).iterrows():
        text = {label: cell for label, cell in line.items() if isinstance(cell, str)}
        header.append(text)
        examples += text.values()
    which = "The first row is" if lines == 1 else f"The first {lines} rows are"
    warn(
        f"{which} read as part of the header and left out, for holding text such as "
        f"{listed(examples[:3])}. To keep every row, pass literal=True."
    )
    return _part(frame, slice(lines, None), literal), header


def check_literal(literal: Any, frame: pd.DataFrame) -> set[Hashable]:
    """The `literal` argument as a set of labels."""
    if literal is None or isinstance(literal, bool | np.bool_):
        return set(frame.columns) if literal else set()
    several = isinstance(literal, Iterable) and not isinstance(literal, str)
    labels = list(literal) if several else [literal]
    if unknown := [label for label in labels if label not in frame.columns]:
        raise ValueError(f"literal names columns that data lacks: {listed(unknown)}.")
    return set(labels)


def _part(frame: pd.DataFrame, rows: slice, as_text: set[Hashable]) -> pd.DataFrame:
    """These rows, with the numbers that the other lines had turned into text."""
    frame = frame.iloc[rows]
    changed = {}
    for position, (label, cells) in enumerate(frame.items()):
        categorical = isinstance(cells.dtype, pd.CategoricalDtype)
        if cells.dtype.kind in "OU" and not categorical and label not in as_text:
            changed[position] = _rewritten(cells.astype(object), CellRule(""))
    return _with_columns(frame, changed)


def _rewritten(cells: Any, rule: CellRule, numeric: bool = True) -> pd.Series:
    """The cells under a rule, which sees each distinct value once.

    With `numeric`, text that then spells nothing but numbers becomes numbers.
    """
    cells = pd.Series(cells, copy=False)
    if cells.dtype.kind in "iuf" and isinstance(rule, gaps.Gaps):
        return cells.mask(rule.hits(_floats(cells)))
    if cells.dtype.kind in "iufbmM":
        return cells
    categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    if categorical:
        codes = cells.cat.codes
        distinct = cells.cat.categories
    else:
        codes, distinct = cells.factorize()
    values = rule.rewrite(tidy(list(distinct)))
    meant = pd.Series(values, dtype=object)
    if categorical and rule.keeps_categories:
        new_codes, categories = meant.factorize()
        codes = np.append(new_codes, -1)[codes]
        return pd.Series(pd.Categorical.from_codes(codes, categories.tolist(), cells.cat.ordered))
    if numeric and all(value is None or as_number(value) is not None for value in values):
        meant = pd.to_numeric(meant) if meant.notna().any() else meant.astype(float)
    return pd.Series(meant.infer_objects().array.take(codes, allow_fill=True))


def _floats(cells: Any) -> np.ndarray:
    return cells.to_numpy(float, na_value=np.nan) if isinstance(cells, pd.Series) else cells


def _with_columns(frame: pd.DataFrame, changed: Mapping[int, pd.Series]) -> pd.DataFrame:
    """The table with new cells at these positions. The given one is not changed."""
    if not changed:
        return frame
    frame = frame.copy(deep=False)
    for position, cells in changed.items():
        frame.isetitem(position, cells.array)
    return frame
