"""The polynomials of low degree that vanish on a model, by interpolation modulo a prime."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from lowcit.latent.algebra import exact
from lowcit.latent.algebra.dimension import effective_dimension
from lowcit.latent.algebra.polynomials import cell_ring
from lowcit.latent.model import LatentModel, as_model
from lowcit.support.arguments import check_count
from lowcit.support.progress import progress

MAX_CELLS = 512
"""The most cells of the observed table, each of which is a variable of the polynomials."""
MAX_DEGREE = 20
"""The highest degree that is searched. It limits tiny tables, whose monomials stay few."""
MAX_MONOMIALS = 3_000_000
"""The most monomials of one degree, since they are all listed in memory."""
MAX_BLOCK_WIDTH = 3_000
"""The most monomials of one grade, whose null space costs the cube of their number."""
MAX_INTERPOLATED = 2_000_000_000
"""The most values of monomials at points, over all the blocks of the highest degree."""
_SECOND_PRIME = 2**31 - 19
"""The next prime below `exact.PRIME`, modulo which the lifted coefficients are checked."""

Monomial = tuple[int, ...]
"""The cells that are multiplied, sorted and with repeats."""
Polynomial = dict[Monomial, int]
"""The coefficient of each monomial. All the monomials have one degree and one grade."""
Blocks = dict[int, np.ndarray]
"""The monomials of one degree by their grade, with a row of cells for each monomial."""


def implicitize(model: Any, degree: int, *, show_progress: bool = True) -> list[Any]:
    """Minimal generators, up to `degree`, of the homogeneous polynomials that vanish on a model.

    Monomials are grouped by the gradings that the model respects and evaluated at random points
    of it, modulo a prime; the null spaces, less the multiples of earlier results, are lifted to
    whole coefficients and checked modulo a second prime. Nothing shows that no generator has a
    higher degree.

    Parameters
    ----------
    model : LatentModel or pgmpy network
        Of a network, the structure and cardinalities are used.
    degree : int
        The highest degree searched.
    show_progress : bool
        Whether long work shows a progress bar.

    Returns
    -------
    list of python-flint polynomials
        In the cells of the observed table, in C order with the axes of `model.observed`.

    Examples
    --------
    >>> implicitize(LatentModel.naive_bayes(1, {"A": 2, "B": 2}), 2)
    [p_0_1*p_1_0 - p_0_0*p_1_1]
    """
    model = as_model(model)
    degree = check_count(degree, "degree")
    cells = model.cells(model.visible)
    if cells <= MAX_CELLS and effective_dimension(model) == cells - 1:
        return []
    if degree > MAX_DEGREE:
        raise ValueError(f"degree {degree} is too large to implicitize; the limit is {MAX_DEGREE}.")
    if cells > MAX_CELLS or math.comb(cells + degree - 1, cells - 1) > MAX_MONOMIALS:
        raise _too_large(f"{MAX_CELLS} cells or {MAX_MONOMIALS:,} monomials", degree)
    rng = np.random.default_rng(0)
    margin = exact.margin_of(model, model.visible)
    grades = _grades(margin, rng)
    blocks_by_degree = {each: _blocks(grades, each) for each in range(1, degree + 1)}
    widths = [len(block) for block in blocks_by_degree[degree].values()]
    if max(widths) > MAX_BLOCK_WIDTH or sum(width**2 for width in widths) > MAX_INTERPOLATED:
        raise _too_large(f"{MAX_BLOCK_WIDTH:,} monomials that no grading tells apart", degree)
    point_count = max(widths) + exact.SPARE_ROWS
    points = np.array([margin.by_weights(margin.draw(rng)) for _ in range(point_count)])
    generators = _minimal_generators(blocks_by_degree, grades, points, show_progress)
    return _lift_generators(model, generators, rng)


def _grades(margin: exact.WeightedSum, rng: np.random.Generator) -> np.ndarray:
    """A generic weight w for each cell such that scaling cells by t**w maps the model to itself.

    That is so when diag(P) w is tangent to the model's cone at every point P.
    """
    single_cells = np.eye(margin.weight_count, dtype=np.int64)
    basis = single_cells
    previous_dimension = 0
    while len(basis) != previous_dimension:  # Each point narrows the space, until one does not.
        previous_dimension = len(basis)
        parameters = margin.draw(rng)
        point = margin.by_weights(parameters)
        tangents = np.array([margin.by_parameters(parameters, cell) for cell in single_cells]).T
        normals = exact.null_space(np.vstack([tangents, point]))
        conditions = normals * point % exact.PRIME
        combinations = exact.null_space(exact.multiply(conditions, basis.T))
        basis = exact.multiply(combinations, basis)
    return exact.multiply(rng.integers(exact.PRIME, size=(1, len(basis))), basis)[0]


def _blocks(grades: np.ndarray, degree: int) -> Blocks:
    """The monomials of this degree, grouped by the sum of their cells' grades."""
    every = itertools.combinations_with_replacement(range(len(grades)), degree)
    monomials = np.fromiter(itertools.chain.from_iterable(every), np.int16).reshape(-1, degree)
    totals = grades[monomials].sum(axis=1) % exact.PRIME
    order = totals.argsort(kind="stable")
    distinct, firsts = np.unique(totals[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(monomials[order], firsts[1:]), strict=True))


def _minimal_generators(
    blocks_by_degree: dict[int, Blocks], grades: np.ndarray, points: np.ndarray, show_progress: bool
) -> list[Polynomial]:
    """Block by block, the polynomials that vanish at the points and that no lower degree gives."""
    generators: list[Polynomial] = []
    for degree, blocks in blocks_by_degree.items():
        earlier = _by_degree_and_grade(generators, grades)
        for grade, block in progress(blocks.items(), label=f"Degree {degree}", show=show_progress):
            if len(block) > 1:
                multiples = list(_multiples(earlier, blocks_by_degree, degree, grade))
                # Modulo the multiples, a polynomial has one form without their leading monomials.
                generators += _vanishing(_without_leading(block, multiples), points)
    return generators


def _by_degree_and_grade(
    polynomials: list[Polynomial], grades: np.ndarray
) -> dict[tuple[int, int], list[Polynomial]]:
    groups = defaultdict(list)
    for polynomial in polynomials:
        cells = list(next(iter(polynomial)))
        groups[len(cells), int(grades[cells].sum())].append(polynomial)
    return groups


def _multiples(
    earlier: dict[tuple[int, int], list[Polynomial]],
    blocks_by_degree: dict[int, Blocks],
    degree: int,
    grade: int,
) -> Iterator[Polynomial]:
    """Each product of an earlier generator and a monomial that has this degree and grade."""
    for (earlier_degree, earlier_grade), generators in earlier.items():
        missing_grade = (grade - earlier_grade) % exact.PRIME
        factors = blocks_by_degree[degree - earlier_degree].get(missing_grade)
        if factors is None:
            continue
        for factor, generator in itertools.product(factors.tolist(), generators):
            yield {
                tuple(sorted((*monomial, *factor))): coefficient
                for monomial, coefficient in generator.items()
            }


def _without_leading(block: np.ndarray, multiples: list[Polynomial]) -> np.ndarray:
    """The block without the monomials that lead some combination of the multiples."""
    if not multiples:
        return block
    column = {tuple(monomial): index for index, monomial in enumerate(block.tolist())}
    coefficients = np.zeros((len(multiples), len(block)), np.int64)
    for row, multiple in zip(coefficients, multiples, strict=True):
        row[[column[monomial] for monomial in multiple]] = list(multiple.values())
    _, leading = exact.row_reduce(coefficients)
    return np.delete(block, leading, axis=0)


def _vanishing(block: np.ndarray, points: np.ndarray) -> list[Polynomial]:
    """A basis of the polynomials in these monomials that vanish at the points."""
    values = np.ones((len(block) + exact.SPARE_ROWS, len(block)), np.int64)
    for cells in block.T:
        values = values * points[: len(values), cells] % exact.PRIME
    return [
        {tuple(block[index].tolist()): int(vector[index]) for index in np.flatnonzero(vector)}
        for vector in exact.null_space(values)
    ]


def _lift_generators(
    model: LatentModel, generators: list[Polynomial], rng: np.random.Generator
) -> list[Any]:
    """The generators with whole coefficients, checked at a point modulo a second prime."""
    ring = cell_ring(model.shape(model.visible))
    margin = exact.margin_of(model, model.visible, _SECOND_PRIME)
    point = margin.by_weights(margin.draw(rng)).tolist()
    polynomials = []
    for generator in sorted(generators, key=lambda each: (_degree(each), min(each))):
        lifted = _with_whole_coefficients(generator)
        if _value_at(lifted, point) % _SECOND_PRIME != 0:
            raise ValueError(
                f"A generator of degree {_degree(lifted)} has coefficients too large to recover "
                "exactly. Ask for a lower degree."
            )
        by_exponents = {
            tuple(np.bincount(monomial, minlength=len(point)).tolist()): coefficient
            for monomial, coefficient in lifted.items()
        }
        polynomials.append(ring.from_dict(by_exponents))
    return polynomials


def _degree(polynomial: Polynomial) -> int:
    return len(next(iter(polynomial)))


def _value_at(polynomial: Polynomial, point: list[int]) -> int:
    return sum(
        coefficient * math.prod(point[cell] for cell in monomial)
        for monomial, coefficient in polynomial.items()
    )


def _with_whole_coefficients(residues: Polynomial) -> Polynomial:
    fractions = {monomial: _as_fraction(residue) for monomial, residue in residues.items()}
    scale = math.lcm(*(fraction.denominator for fraction in fractions.values()))
    return {monomial: int(fraction * scale) for monomial, fraction in fractions.items()}


def _as_fraction(residue: int) -> Fraction:
    """The fraction of small terms with this residue, by the extended Euclidean algorithm."""
    previous_top, top = exact.PRIME, residue
    previous_bottom, bottom = 0, 1
    while 2 * top * top > exact.PRIME:
        quotient = previous_top // top
        previous_top, top = top, previous_top - quotient * top
        previous_bottom, bottom = bottom, previous_bottom - quotient * bottom
    return Fraction(top, bottom)


def _too_large(limit: str, degree: int) -> ValueError:
    return ValueError(
        f"The model is too large to implicitize at degree {degree}: it has more than {limit}. "
        "Ask for a lower degree, or use latent.constraints, which works at any size."
    )
