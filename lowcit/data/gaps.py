"""Numbers such as -999 that stand for a gap, told from top codes and from true values."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowcit.data.columns import FEW_VALUES, Column, as_number
from lowcit.data.made_up import HIGHEST_LONE_CODE, as_written, find_ends, looks_made_up
from lowcit.data.rule import CellRule
from lowcit.data.top_codes import Witnesses, is_top_code
from lowcit.support.switches import Switch
from lowcit.support.warnings import listed

GAP_CODES = Switch(
    "gap codes", "A made-up number such as -999 that lies apart from the rest is a missing cell."
)
COMMON_CODES = Switch(
    "common codes", "A -1 or a single high code in most rows is an answer, such as 'never'."
)
TOP_CODES = Switch(
    "top codes", "The other columns decide whether a single high code is a top code or a gap."
)


@dataclass(frozen=True)
class Gaps(CellRule):
    """These numbers or words are missing cells."""

    codes: tuple[Any, ...]

    @classmethod
    def of(cls, codes: Iterable[Any]) -> "Gaps":
        codes = tuple(codes)
        return cls(listed(codes), codes)

    def hits(self, numbers: np.ndarray) -> np.ndarray:
        """Whether each number is one of the codes."""
        is_code = np.zeros(len(numbers), bool)
        for code in self.codes:
            if not isinstance(code, str):
                # Single precision blurs a code such as -999.9.
                is_code |= abs(numbers - code) <= 1e-7 * abs(code)
        return is_code

    def rewrite(self, values: list[Any]) -> list[Any]:
        hits = self.hits(np.array(list(map(as_number, values)), float))
        return [
            None if hit or value in self.codes else value
            for value, hit in zip(values, hits, strict=True)
        ]


def find_codes(
    column: Column, row_cases: np.ndarray | None, witnesses: Callable[[], Witnesses]
) -> tuple[list[float], list[float]]:
    """The made-up numbers that lie apart from a column's others: its gaps, and those it keeps.

    `row_cases` is how many cases each row stands for, unless that is one. `witnesses` reads the
    other columns, which is seldom needed.
    """
    ends = find_ends(column, row_cases)
    if ends is None:
        return [], []
    missing: list[float] = []
    kept: list[float] = []
    for end in (ends.lowest, ends.highest):
        codes = list(map(as_written, ends.numbers[end]))
        cases = ends.cases[end]
        if not (cases > 1).any():
            # Any tail may end in a 77, but hardly in a 999, which is worth a warning.
            kept += [code for code in codes if code <= -9 or "99" in str(code)]
        elif len(codes) > 1 or codes[0] < -1:
            missing += codes
        elif 2 * cases.sum() > ends.cases.sum() and COMMON_CODES.is_on():
            kept += codes
        elif codes[0] == -1:
            missing += codes
        else:
            ordinary = ends.numbers[ends.low : -1]
            if _is_high_gap(column, codes[0], ordinary, row_cases, witnesses()):
                missing += codes
            else:
                kept += codes
    if missing and not GAP_CODES.is_on():
        return [], kept
    return missing, kept


def _is_high_gap(
    column: Column,
    code: float,
    ordinary: np.ndarray,
    row_cases: np.ndarray | None,
    witnesses: Witnesses,
) -> bool:
    """Whether the single code above the sorted `ordinary` values stands for a gap."""
    others = [witness for label, witness in witnesses.items() if label != column.label]
    top_code = is_top_code(column, ordinary, row_cases, others)
    if top_code is not None and TOP_CODES.is_on():
        return not top_code
    # In doubt it is a value, but not beside ratings or if another column has it too.
    ratings = np.ptp(ordinary) <= FEW_VALUES and not (ordinary % 1).any()
    return bool(ratings) or any(code in witness.high_codes for witness in others)


def find_unforeseen(numbers: np.ndarray, span: np.ndarray, known: Collection[Any]) -> Gaps | None:
    """The codes in new rows that lie well outside the learned `span` of their column.

    A positive one must be absurdly high, or one of the `known` gaps of other columns.
    """
    low, high = span[0], span[-1]
    width = high - low
    too_low = numbers < min(low - width / 2, HIGHEST_LONE_CODE + 1)
    outside = too_low | (numbers > high + width / 2)
    if low == high or not outside.any():
        return None
    least_plausible = min(low, 0)
    most_plausible = max(high + 10 * width, 100)
    codes = []
    for number in filter(looks_made_up, np.unique(numbers[outside]).tolist()):
        code = as_written(number)
        if code in known or not least_plausible <= code <= most_plausible:
            codes.append(code)
    return Gaps.of(codes) if codes else None
