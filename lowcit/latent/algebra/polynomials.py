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
MAX_POLYNOMIALS = 100_000
_MAX_TERM_BYTES = 2**28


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
        mine, theirs = self.bottom / common, other.bottom / common
        top = _product(self.top, theirs) + _product(other.top, mine)
        shared = top.gcd(common)
        return Ratio(top / shared, _product(mine, other.bottom / shared))

    def __mul__(self, other: "Ratio") -> "Ratio":
        first, second = self.top.gcd(other.bottom), other.top.gcd(self.bottom)
        top = _product(self.top / first, other.top / second)
        return Ratio(top, _product(self.bottom / second, other.bottom / first))

    def __neg__(self) -> "Ratio":
        return Ratio(-self.top, self.bottom)


as_ratios = np.frompyfunc(lambda polynomial: Ratio(polynomial, polynomial**0), 1, 1)
SYMBOLIC = Arithmetic(np.frompyfunc(lambda ratio: Ratio(ratio.bottom, ratio.top), 1, 1))


def minors(matrices: np.ndarray, size: int) -> list[Any]:
    """Every minor of this size, of each matrix of linear forms."""
    count, entry = _count_minors(matrices, size), matrices[0, 0, 0]
    _refuse_excess(count, count * math.factorial(size) * len(entry) ** size, entry)
    return list(_determinants(matrices, size))


def ratio_minors(matrices: np.ndarray, size: int) -> list[Any]:
    """The distinct numerators of the minors of matrices of ratios."""
    return _numerators(_determinants(matrices, size), _count_minors(matrices, size))


def bordered_minors(matrices: np.ndarray, size: int) -> list[Any]:
    """As `ratio_minors`, but only those with a row of ones, once the columns sum to one.

    That row is the sum of the others and never zero, so these minors decide the rank. They are
    simpler than the rest, which is why the paper's section 5.3 has sextics and nothing higher.
    """
    count, rows, columns = matrices.shape
    count *= math.comb(rows - 1, size - 1) * math.comb(columns, size)
    shares = matrices[:, :-1] * SYMBOLIC.invert(matrices.sum(axis=1, keepdims=True))
    determinants = (
        determinant
        for first, *others in itertools.combinations(range(columns), size)
        for determinant in _determinants(shares[..., others] + -shares[..., [first]], size - 1)
    )
    return _numerators(determinants, count)


def instrumental(tables: np.ndarray) -> list[Any]:
    """1 - sum over y of P(x, y | z(y)), times the P(z) used, for each x and each choice z(y)."""
    count, arms, treatments, outcomes = tables.shape
    count *= treatments * (arms**outcomes - arms)
    entry = tables[0, 0].sum()
    _refuse_excess(count, count * len(entry) ** min(arms, outcomes), entry)
    found = []
    for table in tables:
        totals = table.sum(axis=(1, 2))
        for x, chosen in itertools.product(range(treatments), np.ndindex(*[arms] * outcomes)):
            if len(set(chosen)) > 1:
                scale = math.prod(totals[z] for z in set(chosen))
                terms = (table[z, x, y] * (scale / totals[z]) for y, z in enumerate(chosen))
                found.append(scale - sum(terms))
    return found


def _numerators(ratios: Iterable[Ratio], count: int) -> list[Any]:
    alike, terms = defaultdict[Any, list[Any]](list), 0
    for done, ratio in enumerate(ratios, start=1):
        terms += len(ratio.top)
        _refuse_excess(count, terms * count // done, ratio.top)
        if not ratio.top.is_zero():
            monic = ratio.top / ratio.top.leading_coefficient()
            if monic not in (others := alike[monic.monomial(0)]):
                others.append(monic)
    return sorted(itertools.chain(*alike.values()), key=lambda found: found.total_degree())


def _count_minors(matrices: np.ndarray, size: int) -> int:
    count, rows, columns = matrices.shape
    return count * math.comb(rows, size) * math.comb(columns, size)


def _determinants(matrices: np.ndarray, size: int) -> Iterator[Any]:
    for matrix in matrices:
        for rows in itertools.combinations(range(matrix.shape[0]), size):
            for columns in itertools.combinations(range(matrix.shape[1]), size):
                yield _determinant(matrix[np.ix_(rows, columns)].tolist())


def _determinant(rows: list[list[Any]]) -> Any:
    if len(rows) == 1:
        return rows[0][0]
    terms = [
        entry * _determinant([row[:at] + row[at + 1 :] for row in rows[1:]])
        for at, entry in enumerate(rows[0])
    ]
    return sum((-term if at % 2 else term for at, term in enumerate(terms) if at), start=terms[0])


def _product(left: Any, right: Any) -> Any:
    _refuse_excess(1, len(left) * len(right), left)
    return left * right


def _refuse_excess(count: int, terms: int, example: Any) -> None:
    if count > MAX_POLYNOMIALS or terms * (example.context().nvars() + 8) > _MAX_TERM_BYTES:
        raise ValueError(
            "The polynomials of this constraint are too large to write out. margin=True uses only "
            "the constraint's own variables; latent.check tests it without any polynomial."
        )
