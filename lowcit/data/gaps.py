"""Numbers such as -999 that stand for a gap, told from top codes and from true values."""

import itertools
import re
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lowcit.data.columns import FEW_VALUES, Column, as_number
from lowcit.data.rule import Rule
from lowcit.support.warnings import listed

_MADE_UP = re.compile(
    r"-[1-9]|[89]|-?(9+[4-8]|9{2,}\d|66|77|88|99|([1-9])\2{2,}|8{2,}[79]|7{2,}[89])(\.0|\.9+[78]?)?"
    r"|-9\.9+|-999\.25|-9{2,}0+|-32768|-2147483648|-?1e\+[23]\d"
)
_MAX_CODES = 12
"""At each end of a column: -9 to -1, and a few more."""
_MIN_DIGIT_ROWS = 5
_MAX_WITNESSES, _BEST_WITNESSES, _WITNESS_BINS, _WITNESS_ROWS = 200, 5, 10, 5_000
_ABSENT = FEW_VALUES


class Witness(NamedTuple):
    """Another column, which may show what a code means."""

    bins: np.ndarray
    """Row for row, with `_ABSENT` for a cell that is missing or may be a code."""
    high_codes: list[float]


Witnesses = dict[Hashable, Witness]


@dataclass(frozen=True)
class Gaps(Rule):
    """These numbers or words are missing cells."""

    codes: tuple[Any, ...]

    @classmethod
    def of(cls, codes: Iterable[Any]) -> "Gaps":
        return cls(listed(codes := tuple(codes)), codes)

    def hits(self, numbers: np.ndarray) -> np.ndarray:
        found = np.zeros(len(numbers), bool)
        for code in self.codes:
            if not isinstance(code, str):  # single precision blurs a code such as -999.9
                found |= abs(numbers - code) <= 1e-7 * abs(code)
        return found

    def rewrite(self, values: list[Any]) -> list[Any]:
        hits = zip(values, self.hits(np.array(list(map(as_number, values)), float)), strict=True)
        return [None if hit or value in self.codes else value for value, hit in hits]


def looks_made_up(number: float) -> bool:
    return not -1 < number < 8 and bool(_MADE_UP.fullmatch(str(_plain(number))))


def find_codes(
    column: Column, cases: np.ndarray | None, witnesses: Callable[[], Witnesses]
) -> tuple[list[float], list[float]]:
    """The made-up numbers that lie apart from a column's others: its gaps, and those it keeps."""
    numbers, counts, low, high = _find_apart(column, cases)
    if not (low or high):
        return [], []
    missing: list[float] = []
    kept: list[float] = []
    for end in (slice(low), slice(len(numbers) - high, None)):
        codes = list(map(_plain, numbers[end]))
        if not (counts[end] > 1).any():  # any tail may end in a 77, but hardly in a 999
            kept += [code for code in codes if code <= -9 or "99" in str(code)]
        elif len(codes) > 1 or codes[0] < -1:
            missing += codes
        elif 2 * counts[end].sum() > counts.sum():  # as for "never", which is an answer
            kept += codes
        elif codes[0] < 0 or _is_gap(column, codes[0], numbers[low:-1], cases, witnesses()):
            missing += codes
        else:
            kept += codes
    return missing, kept


def find_unforeseen(numbers: np.ndarray, span: np.ndarray, known: Collection[Any]) -> Rule | None:
    """Codes in new rows, outside the learned span. A high one is a gap elsewhere, or far off."""
    low, high = span[0], span[-1]
    outside = (numbers < min(low - (high - low) / 2, -6)) | (numbers > high + (high - low) / 2)
    if low == high or not outside.any():
        return None
    far = map(_plain, filter(looks_made_up, np.unique(numbers[outside]).tolist()))
    absurd = max(high + 10 * (high - low), 100)
    codes = [code for code in far if not min(low, 0) <= code <= absurd or code in known]
    return Gaps.of(codes) if codes else None


def as_witnesses(columns: Iterable[Column]) -> Witnesses:
    witnesses = {}
    for column in itertools.islice(columns, _MAX_WITNESSES):
        counts, numbers = column.counts.astype(float), column.numbers
        order = (-counts if numbers is None else numbers).argsort(kind="stable")
        high_codes = []
        if numbers is not None:
            values, _, low, high = _find_apart(column, None)
            high_codes = list(map(_plain, values[len(values) - high :]))
            order = order[low : len(order) - high]
        bins = np.full(len(counts) + 1, _ABSENT, np.uint8)
        if numbers is None or len(order) <= FEW_VALUES:
            bins[order[:FEW_VALUES]] = range(min(len(order), FEW_VALUES))
        else:
            below = counts[order].cumsum() - counts[order] / 2
            bins[order] = below * _WITNESS_BINS / counts[order].sum()
        witnesses[column.label] = Witness(bins[column.codes], high_codes)
    return witnesses


def _plain(number: float) -> float:
    if number % 1 == 0 and abs(number) < 1e15:
        return int(number)
    return float(f"{number:.7g}")


def _find_apart(
    column: Column, cases: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """The sorted values and their cases, and how many of the lowest and highest are codes."""
    numbers, counts = column.numbers, column.counts
    assert numbers is not None
    if column.states.dtype == object or column.categorical:
        numbers, place = np.unique(numbers, return_inverse=True)
    else:
        place = None
    if len(numbers) < 3 or not (looks_made_up(numbers[0]) or looks_made_up(numbers[-1])):
        return numbers, counts, 0, 0
    counts = column.mass(cases) if place is None else np.bincount(place, column.mass(cases))
    if not counts.all():
        numbers, counts = numbers[counts > 0], counts[counts > 0]
    lows = _count_while(lambda x: x < 0 and looks_made_up(x), numbers[:_MAX_CODES])
    highs = _count_while(lambda x: x > 0 and looks_made_up(x), numbers[::-1][:_MAX_CODES])
    if len(core := numbers[lows : len(numbers) - highs]) < 2:
        return numbers, counts, 0, 0
    some = core[:: 1 + len(core) // 1000]
    steps, span = np.diff(some), core[-1] - core[0]
    step = np.sort(steps)[len(steps) // 2]
    middle_half = some[3 * len(some) // 4] - some[len(some) // 4]

    # A number of several like digits needs less of a gap than one such as -9 does.
    least_gaps = span / 2, min(span / 2, max(middle_half, steps.max()))

    def far(code: float, neighbour: float) -> bool:
        return bool(abs(code - neighbour) > max(2 * step, least_gaps[int(abs(code) > 9)]))

    def low_apart(count: int) -> bool:
        codes, neighbour = numbers[:count], numbers[count]
        if codes[0] > -7 and codes[-1] != -1:
            return False
        if neighbour < 0 or -codes[0] == numbers[len(numbers) - highs - 1]:  # as in -2 to 2
            return codes[-1] <= -7 and far(codes[-1], neighbour)
        # Among amounts, which are never negative, a code is apart by its sign.
        gap = neighbour - codes[-1]
        return gap > (1.5 if gap > 1 else 5) * step or (codes[-1] <= -7 and len(core) > FEW_VALUES)

    def high_apart(count: int) -> bool:
        code, neighbour = numbers[-count], numbers[-count - 1]
        if code > 9:
            return far(code, neighbour)
        # An 8 or a 9 is a code only beside a short scale whose top is in use, unlike a count's.
        scale = (
            numbers[-1] >= 9 and core[0] in (0, 1) and (steps == 1).all() and code - neighbour > 2
        )
        return scale and min(counts[-count - 1], counts[-count:].sum()) >= _MIN_DIGIT_ROWS

    low = next(filter(low_apart, range(lows, 0, -1)), 0)
    return numbers, counts, low, next(filter(high_apart, range(highs, 0, -1)), 0)


def _count_while(holds: Callable[[float], bool], numbers: np.ndarray) -> int:
    return len(list(itertools.takewhile(holds, numbers.tolist())))


def _is_gap(
    column: Column, code: float, others: np.ndarray, cases: np.ndarray | None, witnesses: Witnesses
) -> bool:
    """Of a single high code. In doubt it is a value, but not beside ratings or in many columns."""
    witnesses = {label: found for label, found in witnesses.items() if label != column.label}
    if (at_top := _placed_at_top(column, others[0], others[-1], cases, witnesses)) is not None:
        return not at_top
    ratings = np.ptp(others) <= FEW_VALUES and not (others % 1).any()
    return bool(ratings) or any(code in witness.high_codes for witness in witnesses.values())


def _placed_at_top(
    column: Column, low: float, high: float, cases: np.ndarray | None, witnesses: Witnesses
) -> bool | None:
    """Whether the rows above `high` resemble those with the highest values; None if unclear.

    The other columns predict this one's rank. Rows with a top code are then predicted at least as
    high as the highest of the rest, and rows with a gap about as high as any.
    """
    values = column.values()
    weights = np.ones(len(values)) if cases is None else cases
    plain, coded = (
        rows[:: 1 + len(rows) // _WITNESS_ROWS]
        for chosen in ((values >= low) & (values <= high), values > high)
        for rows in [np.flatnonzero(chosen & (weights > 0))]
    )
    mass, place = weights[plain], np.unique(values[plain], return_inverse=True)[1]
    shares = np.bincount(place, mass) / mass.sum()
    ranks = (shares.cumsum() - shares / 2 - 0.5)[place]
    predictors = []
    for bins in (witness.bins for witness in witnesses.values()):
        sizes = np.bincount(bins[plain], mass, _ABSENT + 1)
        means = np.bincount(bins[plain], mass * ranks, _ABSENT + 1) / np.maximum(sizes, 1)
        means[_ABSENT], used = 0, np.count_nonzero(sizes[:_ABSENT])
        # A chi-squared statistic, which must pass its mean by five standard deviations.
        statistic = sizes @ means**2 * mass.sum() / (mass @ ranks**2 or 1)
        if statistic > used + 5 * np.sqrt(2 * used):
            predictors.append((statistic, means, bins))
    rows = np.append(plain, coded)
    total, present = np.zeros((2, len(rows)))
    for _, means, bins in sorted(predictors, key=lambda found: -found[0])[:_BEST_WITNESSES]:
        total += means[bins[rows]]
        present += bins[rows] != _ABSENT
    predicted, mass = total / np.maximum(present, 1), weights[rows] * (present > 0)
    of_plain, of_coded = np.split(predicted, [len(plain)])
    mass, coded_mass = np.split(mass, [len(plain)])
    top = mass * (shares.cumsum() > 0.9)[place]
    if not (coded_mass.any() and top.any()):
        return None
    usual, highest = np.average(of_plain, weights=mass), np.average(of_plain, weights=top)
    found = np.average(of_coded, weights=coded_mass)
    variance = np.average((of_plain - usual) ** 2, weights=mass)
    error = np.sqrt(variance * (1 / coded_mass.sum() + 1 / top.sum()))
    if found - usual > 0.75 * (highest - usual):
        return True if found - usual > 2 * error else None
    return False if highest - found > 2 * error else None
