"""The polynomials of low degree that vanish on a model, by interpolation modulo a prime."""

import itertools
import math
from collections import defaultdict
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
MAX_DEGREE = 20
MAX_MONOMIALS = 3_000_000
MAX_BLOCK_WIDTH = 3_000
MAX_INTERPOLATED = 2_000_000_000
_SECOND_PRIME = 2**31 - 19
_SPARE_POINTS = 2

Monomial = tuple[int, ...]
"""The cells that are multiplied, sorted and with repeats."""
Generator = dict[Monomial, int]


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
    model, degree = as_model(model), check_count(degree, "degree")
    cells = model.cells(model.visible)
    if cells <= MAX_CELLS and effective_dimension(model) == cells - 1:
        return []
    if degree > MAX_DEGREE:
        raise ValueError(f"degree {degree} is too large to implicitize; the limit is {MAX_DEGREE}.")
    if cells > MAX_CELLS or math.comb(cells + degree - 1, cells - 1) > MAX_MONOMIALS:
        raise _too_large(f"{MAX_CELLS} cells or {MAX_MONOMIALS:,} monomials", degree)
    rng, margin = np.random.default_rng(0), exact.margin_of(model, model.visible)
    grades = _grades(margin, rng)
    blocks = [_blocks(grades, current) for current in range(1, degree + 1)]
    widths = [len(block) for block in blocks[-1].values()]
    if max(widths) > MAX_BLOCK_WIDTH or sum(width**2 for width in widths) > MAX_INTERPOLATED:
        raise _too_large(f"{MAX_BLOCK_WIDTH:,} monomials that no grading tells apart", degree)
    points = np.array(
        [margin.by_weights(margin.draw(rng)) for _ in range(max(widths) + _SPARE_POINTS)]
    )

    found: list[Generator] = []
    for current, by_grade in enumerate(blocks, start=1):
        earlier = defaultdict(list)
        for generator in found:
            monomial = next(iter(generator))
            earlier[len(monomial), int(grades[list(monomial)].sum())].append(generator)
        for grade, block in progress(
            by_grade.items(), label=f"Degree {current}", show=show_progress
        ):
            if len(block) > 1:
                multiples = [
                    {tuple(sorted((*monomial, *factor))): c for monomial, c in generator.items()}
                    for (size, earlier_grade), generators in earlier.items()
                    if (
                        factors := blocks[current - size - 1].get(
                            (grade - earlier_grade) % exact.PRIME
                        )
                    )
                    is not None
                    for factor in factors.tolist()
                    for generator in generators
                ]
                found += _new_generators(block, multiples, points)
    return _as_polynomials(model, found, rng)


def _grades(margin: exact.WeightedSum, rng: np.random.Generator) -> np.ndarray:
    """A generic weight w for each cell such that scaling cells by t**w maps the model to itself.

    That is so when diag(P) w is tangent to the model's cone at every point P.
    """
    basis, dimension = np.eye(margin.weights, dtype=np.int64), 0
    cells = basis.copy()
    while len(basis) != dimension:
        dimension, theta = len(basis), margin.draw(rng)
        point = margin.by_weights(theta)
        tangents = np.array([margin.by_parameters(theta, cell) for cell in cells]).T
        conditions = exact.null_space(np.vstack([tangents, point])) * point % exact.PRIME
        basis = exact.multiply(exact.null_space(exact.multiply(conditions, basis.T)), basis)
    return exact.multiply(rng.integers(exact.PRIME, size=(1, len(basis))), basis)[0]


def _blocks(grades: np.ndarray, degree: int) -> dict[int, np.ndarray]:
    """The monomials of this degree, a row of cells for each, grouped by their total grade."""
    every = itertools.combinations_with_replacement(range(len(grades)), degree)
    monomials = np.fromiter(itertools.chain.from_iterable(every), np.int16).reshape(-1, degree)
    totals = grades[monomials].sum(axis=1) % exact.PRIME
    order = totals.argsort(kind="stable")
    distinct, firsts = np.unique(totals[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(monomials[order], firsts[1:]), strict=True))


def _new_generators(
    block: np.ndarray, multiples: list[Generator], points: np.ndarray
) -> list[Generator]:
    """Modulo the multiples, each polynomial has one form that avoids their leading monomials."""
    if multiples:
        column = {tuple(monomial): at for at, monomial in enumerate(block.tolist())}
        coefficients = np.zeros((len(multiples), len(block)), np.int64)
        for row, multiple in zip(coefficients, multiples, strict=True):
            row[[column[monomial] for monomial in multiple]] = list(multiple.values())
        block = np.delete(block, exact.row_reduce(coefficients)[1], axis=0)
    values = np.ones((len(block) + _SPARE_POINTS, len(block)), np.int64)
    for cells in block.T:
        values = values * points[: len(values), cells] % exact.PRIME
    return [
        {tuple(block[at].tolist()): int(vector[at]) for at in np.flatnonzero(vector)}
        for vector in exact.null_space(values)
    ]


def _as_polynomials(
    model: LatentModel, found: list[Generator], rng: np.random.Generator
) -> list[Any]:
    ring = cell_ring(model.shape(model.visible))
    margin = exact.margin_of(model, model.visible, _SECOND_PRIME)
    point = margin.by_weights(margin.draw(rng)).tolist()
    polynomials = []
    for generator in sorted(found, key=lambda terms: (len(min(terms)), min(terms))):
        fractions = {monomial: _lift(residue) for monomial, residue in generator.items()}
        scale = math.lcm(*(fraction.denominator for fraction in fractions.values()))
        terms = {monomial: int(fraction * scale) for monomial, fraction in fractions.items()}
        if sum(c * math.prod(point[cell] for cell in m) for m, c in terms.items()) % _SECOND_PRIME:
            raise ValueError(
                f"A generator of degree {len(min(terms))} has coefficients too large to recover "
                "exactly. Ask for a lower degree."
            )
        exponents = (tuple(np.bincount(m, minlength=len(point)).tolist()) for m in terms)
        polynomials.append(ring.from_dict(dict(zip(exponents, terms.values(), strict=True))))
    return polynomials


def _lift(residue: int) -> Fraction:
    """The fraction of small terms with this residue, by the extended Euclidean algorithm."""
    previous, top, previous_bottom, bottom = exact.PRIME, residue, 0, 1
    while 2 * top * top > exact.PRIME:
        quotient = previous // top
        previous, top = top, previous - quotient * top
        previous_bottom, bottom = bottom, previous_bottom - quotient * bottom
    return Fraction(top, bottom)


def _too_large(limit: str, degree: int) -> ValueError:
    return ValueError(
        f"The model is too large to implicitize at degree {degree}: it has more than {limit}. "
        "Ask for a lower degree, or use latent.constraints, which works at any size."
    )
