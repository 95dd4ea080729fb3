"""How much of a model's codimension its derived constraints explain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowcit.latent.algebra import exact
from lowcit.latent.algebra.constraint import Constraint, RankConstraint
from lowcit.latent.algebra.derivation import constraints as derive_constraints
from lowcit.latent.algebra.dimension import effective_dimension
from lowcit.latent.algebra.fixing import MODULAR, apply_fixings, pull_back
from lowcit.latent.algebra.polynomials import arrange
from lowcit.latent.model import LatentModel, as_model

MAX_CELLS = 1_024
"""The most cells of a table whose coverage is computed, at a cost of their number cubed."""
_MAX_AXES = 32
"""The most observed variables, since each is an axis and NumPy allows only so many."""


@dataclass(frozen=True)
class Coverage:
    """How much of what a model imposes its constraints state.

    Attributes
    ----------
    codimension : int
        How many independent equations the model imposes.
    explained : int or None
        How many of them the constraints account for; None if the table is too large to tell.
    """

    codimension: int
    explained: int | None

    def __str__(self) -> str:
        if self.codimension == 0:
            return "The model imposes no equations."
        if self.explained is None:
            return (
                "The table is too large to tell how many of its equations the constraints explain."
            )
        return (
            f"The constraints explain {self.explained} of the model's {self.codimension} equations."
        )


def coverage(model: Any, constraints: Sequence[Constraint] | None = None) -> Coverage:
    """Compare the codimension with the exact rank of the constraints' gradients on the model.

    The default is all of `latent.constraints(model)`. Tables of up to 1,024 cells are computed.

    Parameters
    ----------
    model : LatentModel or pgmpy network
        Of a network, the structure and cardinalities are used.
    constraints : sequence of constraints, optional
        Some of the model's own.

    Returns
    -------
    Coverage
        The codimension, and how much of it the constraints explain.

    Examples
    --------
    >>> coverage(LatentModel.naive_bayes(3, dict.fromkeys("ABC", 3)))
    Coverage(codimension=6, explained=0)
    """
    model = as_model(model)
    if constraints is not None:
        _check_same_model(model, constraints)
    cells = model.cells(model.visible)
    codimension = cells - 1 - effective_dimension(model)
    if codimension == 0:
        return Coverage(codimension, explained=0)
    if cells > MAX_CELLS or len(model.visible) > _MAX_AXES:
        return Coverage(codimension, explained=None)
    if constraints is None:
        constraints = derive_constraints(model)

    rng = np.random.default_rng(0)
    margin = exact.margin_of(model, model.visible)
    point = margin.by_weights(margin.draw(rng)).reshape(model.shape(model.visible))
    gradients = np.zeros((codimension + exact.SPARE_ROWS, *point.shape), np.int64)
    for constraint in constraints:
        if isinstance(constraint, RankConstraint):
            gradients += _random_gradients(model, constraint, point, len(gradients), rng)
    return Coverage(codimension, exact.rank(gradients.reshape(-1, cells) % exact.PRIME))


def _check_same_model(model: LatentModel, constraints: Sequence[Constraint]) -> None:
    if any(getattr(constraint, "model", None) != model for constraint in constraints):
        raise ValueError("constraints must come from latent.constraints of this same model.")


def _random_gradients(
    model: LatentModel,
    constraint: RankConstraint,
    point: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Combinations of the minors' gradients: left null vectors times right null vectors."""

    def null_vectors(matrix: np.ndarray) -> np.ndarray:
        basis = exact.null_space(matrix)
        if len(basis) > matrix.shape[1] - constraint.bound:
            basis[:] = 0  # Below the bound, every minor's gradient vanishes.
        return exact.multiply(rng.integers(exact.PRIME, size=(count, len(basis))), basis)

    table = arrange(point, model.observed, constraint.variables) % exact.PRIME
    stages = apply_fixings(table, constraint.fixings, MODULAR)
    by_slice = []
    for matrix in constraint.slices(stages[-1]) % exact.PRIME:
        left = null_vectors(matrix.T)
        right = null_vectors(matrix)
        by_slice.append(left[:, :, None] * right[:, None, :] % exact.PRIME)
    slopes = constraint.unslice(np.stack(by_slice, axis=1), table.shape)
    slopes = pull_back(slopes, stages, constraint.fixings, MODULAR)
    # The gradients are constant along the observed variables that the constraint leaves out.
    places = [1 + model.observed.index(variable) for variable in constraint.variables]
    padded = slopes.reshape(*slopes.shape, *[1] * (point.ndim - table.ndim))
    return np.moveaxis(padded, range(1, 1 + table.ndim), places)
