"""Writing constraints out as polynomials in the cells of a table."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import flint
import numpy as np

from lowcit.latent.algebra.fixing import Arithmetic
from lowcit.latent.model import LatentModel

MAX_CELLS = 4_096
"""The most cells that can be variables, since every term stores an exponent for each."""
MAX_POLYNOMIALS = 100_000
"""The most polynomials that are written out for one constraint, which bounds the time."""
_MAX_TERM_BYTES = 2**28
"""The most memory, in bytes, that the terms of one constraint's polynomials may take."""


def cell_ring(shape: Sequence[int]) -> Any:
    """The polynomials in p_0_0, p_0_1, ...: one variable for each cell, in C order."""
    if math.prod(shape) > MAX_CELLS:
        raise ValueError(
            f"The table is too large to write polynomials in its cells: it has more than "
            f"{MAX_CELLS:,}. For a constraint, pass margin=True to use only its own variables."
        )
    names = ["_".join(map(str, ("p", *cell))) for cell in itertools.product(*map(range, shape))]
    return flint.fmpq_mpoly_ctx.get(tuple(names), "degrevlex")


def symbolic_table(model: LatentModel, variables: Sequence[Hashable], margin: bool) -> np.ndarray:
    """The table of `variables`, as sums of the observed cells or, with `margin`, as unknowns."""
    axes = list(variables) if margin else list(model.observed)
    shape = model.shape(model.position[label] for label in axes)
    cells = np.fromiter(cell_ring(shape).gens(), object).reshape(shape)
    return arrange(cells, axes, variables)


def arrange(table: np.ndarray, axes: Sequence[Hashable], wanted: Sequence[Hashable]) -> np.ndarray:
    """The margin of a table over some of its axes, in the order wanted."""
    front = np.moveaxis(table, [axes.index(axis) for axis in wanted], range(len(wanted)))
    return front.reshape(*front.shape[: len(wanted)], -1).sum(axis=-1)


@dataclass(frozen=True)
class Ratio:
    """A ratio of polynomials in lowest terms."""

    top: Any
    bottom: Any

    def __add__(self, other: "Ratio") -> "Ratio":
        common = self.bottom.gcd(other.bottom)
        only_mine = self.bottom / common
        only_theirs = other.bottom / common
        top = _product(self.top, only_theirs) + _product(other.top, only_mine)
        cancelled = top.gcd(common)
        return Ratio(top / cancelled, _product(only_mine, other.bottom / cancelled))

    def __sub__(self, other: "Ratio") -> "Ratio":
        return self + (-other)

    def __mul__(self, other: "Ratio") -> "Ratio":
        in_my_top = self.top.gcd(other.bottom)
        in_their_top = other.top.gcd(self.bottom)
        top = _product(self.top / in_my_top, other.top / in_their_top)
        bottom = _product(self.bottom / in_their_top, other.bottom / in_my_top)
        return Ratio(top, bottom)

    def __neg__(self) -> "Ratio":
        return Ratio(-self.top, self.bottom)

    def inverted(self) -> "Ratio":
        return Ratio(self.bottom, self.top)


SYMBOLIC = Arithmetic(invert=np.frompyfunc(Ratio.inverted, nin=1, nout=1))
"""The arithmetic of arrays of ratios, for writing a Verma constraint out."""


def as_ratios(polynomials: np.ndarray) -> np.ndarray:
    """Each polynomial of an array, over a bottom of 1."""
    one = polynomials.flat[0] ** 0
    ratios = (Ratio(polynomial, one) for polynomial in polynomials.flat)
    return np.fromiter(ratios, object).reshape(polynomials.shape)


def minors(matrices: np.ndarray, size: int) -> list[Any]:
    """Every minor of this size, of each matrix of linear forms."""
    count = _count_minors(matrices, size)
    entry = matrices.flat[0]
    terms_per_minor = math.factorial(size) * len(entry) ** size
    _refuse_excess(count, terms=count * terms_per_minor, example=entry)
    return list(_determinants(matrices, size))


def symmetric_minor(cells: Sequence[tuple[int, int]]) -> Any:
    """The determinant of these cells, in C order, of a symmetric matrix of s_0_0, s_0_1, ..."""
    entries = [(min(cell), max(cell)) for cell in cells]
    distinct = sorted(set(entries))
    ring = flint.fmpq_mpoly_ctx.get(tuple(f"s_{i}_{j}" for i, j in distinct), "degrevlex")
    variable_of = dict(zip(distinct, ring.gens(), strict=True))
    size = math.isqrt(len(cells))
    matrix = np.fromiter((variable_of[entry] for entry in entries), object)
    return minors(matrix.reshape(1, size, size), size)[0]


def ratio_minors(matrices: np.ndarray, size: int) -> list[Any]:
    """The distinct numerators of the minors of matrices of ratios."""
    return _numerators(_determinants(matrices, size), _count_minors(matrices, size))


def bordered_minors(matrices: np.ndarray, size: int) -> list[Any]:
    """As `ratio_minors`, but only those with a row of ones, once the columns sum to one.

    That row is the sum of the others and never zero, so these minors decide the rank. They are
    simpler than the rest, which is why the paper's section 5.3 has sextics and nothing higher.
    """
    slices, rows, columns = matrices.shape
    count = slices * math.comb(rows - 1, size - 1) * math.comb(columns, size)
    shares = matrices[:, :-1] * SYMBOLIC.invert(matrices.sum(axis=1, keepdims=True))
    # Taking the first column from the others clears the row of ones, and leaves a smaller minor.
    differences = (
        shares[..., others] - shares[..., [first]]
        for first, *others in itertools.combinations(range(columns), size)
    )
    determinants = (_determinants(smaller, size - 1) for smaller in differences)
    return _numerators(itertools.chain.from_iterable(determinants), count)


def instrumental(tables: np.ndarray) -> list[Any]:
    """1 - sum over y of P(x, y | z(y)), times the P(z) used, for each x and each choice z(y).

    Each table is indexed [z, x, y]. An arm is a state of the instrument z.
    """
    slices, arms, treatments, outcomes = tables.shape
    count = slices * treatments * (arms**outcomes - arms)
    arm_total = tables[0, 0].sum()
    _refuse_excess(count, terms=count * len(arm_total) ** min(arms, outcomes), example=arm_total)
    polynomials = []
    for table in tables:
        arm_totals = table.sum(axis=(1, 2))
        for treatment in range(treatments):
            for arm_by_outcome in itertools.product(range(arms), repeat=outcomes):
                if len(set(arm_by_outcome)) > 1:
                    polynomials.append(_slack(table[:, treatment], arm_totals, arm_by_outcome))
    return polynomials


def _slack(cells: np.ndarray, arm_totals: np.ndarray, arm_by_outcome: tuple[int, ...]) -> Any:
    """One less each outcome's share of its arm, with the denominators multiplied out."""
    scale = math.prod(arm_totals[arm] for arm in set(arm_by_outcome))
    shares = (
        cells[arm, outcome] * (scale / arm_totals[arm])
        for outcome, arm in enumerate(arm_by_outcome)
    )
    return scale - sum(shares)


def _numerators(ratios: Iterable[Ratio], count: int) -> list[Any]:
    """The distinct nonzero tops of `count` ratios, made monic, with the lowest degrees first."""
    # Polynomials have no hash, so they are compared only within a leading monomial.
    by_leading_monomial: dict[Any, list[Any]] = defaultdict(list)
    terms_so_far = 0
    for done, ratio in enumerate(ratios, start=1):
        terms_so_far += len(ratio.top)
        _refuse_excess(count, terms=terms_so_far * count // done, example=ratio.top)
        if ratio.top.is_zero():
            continue
        monic = ratio.top / ratio.top.leading_coefficient()
        alike = by_leading_monomial[monic.monomial(0)]
        if monic not in alike:
            alike.append(monic)
    distinct = itertools.chain.from_iterable(by_leading_monomial.values())
    return sorted(distinct, key=lambda polynomial: polynomial.total_degree())


def _count_minors(matrices: np.ndarray, size: int) -> int:
    count, rows, columns = matrices.shape
    return count * math.comb(rows, size) * math.comb(columns, size)


def _determinants(matrices: np.ndarray, size: int) -> Iterator[Any]:
    for matrix in matrices:
        for rows in itertools.combinations(range(matrix.shape[0]), size):
            for columns in itertools.combinations(range(matrix.shape[1]), size):
                yield _determinant(matrix[np.ix_(rows, columns)].tolist())


def _determinant(rows: list[list[Any]]) -> Any:
    """The expansion along the first row, which needs no division."""
    first_row, *other_rows = rows
    if not other_rows:
        return first_row[0]
    terms = []
    for column, entry in enumerate(first_row):
        minor = [row[:column] + row[column + 1 :] for row in other_rows]
        term = entry * _determinant(minor)
        terms.append(term if column % 2 == 0 else -term)
    return sum(terms[1:], start=terms[0])


def _product(left: Any, right: Any) -> Any:
    """The product of two polynomials, unless it could be too large."""
    _refuse_excess(count=1, terms=len(left) * len(right), example=left)
    return left * right


def _refuse_excess(count: int, terms: int, example: Any) -> None:
    """Refuse too many polynomials, or too many terms in all, in the variables of `example`."""
    bytes_per_term = example.context().nvars() + 8  # A byte an exponent, and a coefficient.
    if count > MAX_POLYNOMIALS or terms * bytes_per_term > _MAX_TERM_BYTES:
        raise ValueError(
            "The polynomials of this constraint are too large to write out. margin=True uses only "
            "the constraint's own variables; latent.check tests it without any polynomial."
        )
