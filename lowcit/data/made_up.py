"""Finding the numbers, such as -999 or 99, that look made up and lie apart from a column's others.

They are called *codes*. `gaps.py` decides which of them stand for a missing cell.
"""

import itertools
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowcit.data.columns import FEW_VALUES, Column

_MADE_UP = re.compile(
    r"""
    -[1-9] | [89]                                 # a single digit
    | -?(9+[4-8] | 9{2,}\d | 66 | 77 | 88 | 99    # 98, 990, 77
         | ([1-9])\2{2,} | 8{2,}[79] | 7{2,}[89]  # 555, 889, 778
        )(\.0 | \.9+[78]?)?                       # 99.9, 999.98
    | -9\.9+ | -999\.25 | -9{2,}0+
    | -32768 | -2147483648                        # the least integers of 16 and 32 bits
    | -?1e\+[23]\d
    """,
    re.VERBOSE,
)
"""The numbers that people and programs write for a missing cell."""
_MAX_CODES = 12
"""Each end of a column has at most so many codes: -9 to -1, and a few more."""
_MIN_DIGIT_ROWS = 5
"""An 8 or a 9 on fewer rows than this may well be the tail of a count."""
HIGHEST_LONE_CODE = -7
"""A negative code is this or lower, unless it belongs to a run that ends in -1."""


class Ends(NamedTuple):
    """A column's distinct values in order, and how many at each end are codes."""

    numbers: np.ndarray
    cases: np.ndarray
    """How many cases hold each of the numbers."""
    low: int
    high: int

    @property
    def lowest(self) -> slice:
        return slice(self.low)

    @property
    def highest(self) -> slice:
        return slice(len(self.numbers) - self.high, None)

    @property
    def ordinary(self) -> np.ndarray:
        return self.numbers[self.low : len(self.numbers) - self.high]


def looks_made_up(number: float) -> bool:
    if -1 < number < 8:  # Most numbers are spared the pattern.
        return False
    return bool(_MADE_UP.fullmatch(str(as_written(number))))


def as_written(number: float) -> float:
    """The number as it was typed: an int if it is whole, and else to single precision."""
    if number % 1 == 0 and abs(number) < 1e15:
        return int(number)
    return float(f"{number:.7g}")


def find_ends(column: Column, row_cases: np.ndarray | None) -> Ends | None:
    """The codes at both ends of a column of numbers, or None if it has none.

    `row_cases` is how many cases each row stands for, unless that is one.
    """
    numbers = column.numbers
    assert numbers is not None
    place_of_state = None
    if not column.in_numeric_order:
        numbers, place_of_state = np.unique(numbers, return_inverse=True)
    if len(numbers) < 3 or not (looks_made_up(numbers[0]) or looks_made_up(numbers[-1])):
        return None
    cases = column.mass(row_cases)
    if place_of_state is not None:
        cases = np.bincount(place_of_state, cases)
    if not cases.all():
        numbers = numbers[cases > 0]
        cases = cases[cases > 0]
    low_candidates = _count_made_up(numbers, sign=-1)
    high_candidates = _count_made_up(numbers[::-1], sign=1)
    core = numbers[low_candidates : len(numbers) - high_candidates]
    if len(core) < 2:
        return None
    spacing = _Spacing.of(core)
    low = low_candidates
    while low and not _lowest_are_apart(numbers, low, spacing):
        low -= 1
    high = high_candidates
    while high and not _highest_are_apart(numbers, cases, high, spacing):
        high -= 1
    return Ends(numbers, cases, low, high) if low or high else None


def _count_made_up(numbers: np.ndarray, sign: int) -> int:
    """How many of the first numbers have this sign and look made up."""

    def is_candidate(number: float) -> bool:
        return sign * number > 0 and looks_made_up(number)

    return len(list(itertools.takewhile(is_candidate, numbers[:_MAX_CODES].tolist())))


@dataclass(frozen=True)
class _Spacing:
    """How far apart the ordinary values of a column lie."""

    core: np.ndarray
    """The sorted values, without those at the ends that look made up."""
    steps: np.ndarray
    """The distances between neighbours, among at most a thousand of these."""
    usual_step: float
    middle_half: float
    """The width of the range that holds the middle half of the values."""

    @classmethod
    def of(cls, core: np.ndarray) -> "_Spacing":
        sample = core[:: 1 + len(core) // 1000]
        steps = np.diff(sample)
        usual_step = np.sort(steps)[len(steps) // 2]
        middle_half = sample[3 * len(sample) // 4] - sample[len(sample) // 4]
        return cls(core, steps, usual_step, middle_half)

    def is_far(self, code: float, neighbour: float) -> bool:
        least_gap = (self.core[-1] - self.core[0]) / 2
        # A number of several like digits needs less of a gap than one such as -9 does.
        if abs(code) > 9:
            least_gap = min(least_gap, max(self.middle_half, self.steps.max()))
        return bool(abs(code - neighbour) > max(2 * self.usual_step, least_gap))


def _lowest_are_apart(numbers: np.ndarray, count: int, spacing: _Spacing) -> bool:
    """Whether the `count` lowest numbers, which are negative, lie apart from the rest."""
    outermost = numbers[0]
    innermost = numbers[count - 1]
    neighbour = numbers[count]
    if outermost > HIGHEST_LONE_CODE and innermost != -1:
        return False
    stands_alone = innermost <= HIGHEST_LONE_CODE
    symmetric = -outermost == spacing.core[-1]  # as in a scale from -2 to 2
    if neighbour < 0 or symmetric:
        return stands_alone and spacing.is_far(innermost, neighbour)
    # Among amounts, which are never negative, a code is apart by its sign.
    if stands_alone and len(spacing.core) > FEW_VALUES:
        return True
    gap = neighbour - innermost
    # A -1 beside a 0 is the next step of a scale, unless the others' steps are much finer.
    least_steps = 1.5 if gap > 1 else 5
    return gap > least_steps * spacing.usual_step


def _highest_are_apart(
    numbers: np.ndarray, cases: np.ndarray, count: int, spacing: _Spacing
) -> bool:
    """Whether the `count` highest numbers, which are positive, lie apart from the rest."""
    innermost = numbers[-count]
    neighbour = numbers[-count - 1]
    if innermost > 9:
        return spacing.is_far(innermost, neighbour)
    # An 8 or a 9 is a code only beside a short scale whose top is in use, unlike a count's.
    beside_scale = spacing.core[0] in (0, 1) and (spacing.steps == 1).all()
    apart = numbers[-1] >= 9 and innermost - neighbour > 2
    in_use = min(cases[-count - 1], cases[-count:].sum()) >= _MIN_DIGIT_ROWS
    return beside_scale and apart and in_use
