"""Numbers such as -999 that stand for a gap, told from top codes and from true values."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowcit.data.columns import FEW_VALUES, Column, as_number
from lowcit.data.made_up import HIGHEST_LONE_CODE, as_written, find_ends, looks_made_up
from lowcit.data.rule import CellRule
from lowcit.data.top_codes import Witness, Witnesses, belong_at_the_end
from lowcit.support.switches import Switch
from lowcit.support.warnings import listed

GAP_CODES = Switch(
    "gap codes", "A made-up number such as -999 that lies apart from the rest is a missing cell."
)
COMMON_CODES = Switch(
    "common codes", "A -1 or a single high code in most rows is an answer, such as 'never'."
)
TOP_CODES = Switch(
    "top codes", "The other columns decide whether a code such as 999 or -1 is a value or a gap."
)

_SURE_GAP = -10
"""A code below this, such as -99, is a gap whatever the other columns say.

Cells often go missing where another column is low, which cannot be told from a true low value.
"""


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
        may_be_answer = len(codes) == 1 and codes[0] >= -1
        if not (cases > 1).any():
            # Any tail may end in a 77, but hardly in a 999, which is worth a warning.
            kept += [code for code in codes if code <= -9 or "99" in str(code)]
        elif may_be_answer and 2 * cases.sum() > ends.cases.sum() and COMMON_CODES.is_on():
            kept += codes
        else:
            gaps = _gaps_among(codes, column, ends.ordinary, row_cases, witnesses)
            missing += gaps
            kept += [code for code in codes if code not in gaps]
    if missing and not GAP_CODES.is_on():
        return [], kept
    return missing, kept


def _gaps_among(
    codes: list[float],
    column: Column,
    ordinary: np.ndarray,
    row_cases: np.ndarray | None,
    witnesses: Callable[[], Witnesses],
) -> list[float]:
    """Those of the codes at one end of the sorted `ordinary` values that stand for a gap."""
    doubtful = [code for code in codes if code > _SURE_GAP]
    if not doubtful:
        return codes
    others = [witness for label, witness in witnesses().items() if label != column.label]
    verdicts = belong_at_the_end(doubtful, column, ordinary, row_cases, others)
    is_value = dict.fromkeys(doubtful, _is_value_in_doubt(codes, ordinary, others))
    if verdicts and TOP_CODES.is_on():
        is_value |= verdicts
    return [code for code in codes if not is_value.get(code)]


def _is_value_in_doubt(codes: list[float], ordinary: np.ndarray, others: list[Witness]) -> bool:
    """A lone -1 or high code among measurements is, unless another column has that high code."""
    ratings = np.ptp(ordinary) <= FEW_VALUES and not (ordinary % 1).any()
    if ratings or len(codes) > 1 or codes[0] < -1:
        return False
    return not any(codes[0] in witness.high_codes for witness in others)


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
