"""What a model implies about its observed table: bounds on ranks, and inequalities."""

import itertools
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowcit.latent.algebra import polynomials as algebra
from lowcit.latent.algebra.fixing import Fixing, apply_fixings
from lowcit.latent.model import LatentModel

Labels = tuple[Hashable, ...]


@dataclass(frozen=True, repr=False)
class RankConstraint:
    """For each state of `given`, the table of `left` against `right` has rank at most `bound`.

    With `fixed` variables this holds of the table in which they are set at random, which the
    observed table determines. A bound of 1 is an independence or, after fixing, a Verma constraint.

    Attributes
    ----------
    model : LatentModel
        The model that implies it.
    left, right : tuple of labels
        The variables of the table's rows, and of its columns.
    given : tuple of labels
        The observed variables that are conditioned on.
    hidden : tuple of labels
        The hidden nodes that complete the separation; their joint states are the bound.
    auxiliary : tuple of labels
        Further variables that the fixings need.
    fixings : tuple of Fixing
        In order, with axes that index `variables`.
    """

    model: LatentModel
    left: Labels
    right: Labels
    given: Labels = ()
    hidden: Labels = ()
    auxiliary: Labels = ()
    fixings: tuple[Fixing, ...] = ()

    @property
    def kind(self) -> str:
        """One of "independence", "verma" and "rank"."""
        if self.bound > 1:
            return "rank"
        return "verma" if self.fixings else "independence"

    @property
    def bound(self) -> int:
        """The greatest rank that the model allows."""
        return math.prod(sizes_of(self.model, self.hidden))

    @property
    def variables(self) -> Labels:
        """The observed variables of the margin that the constraint concerns."""
        return *self.given, *self.left, *self.right, *self.auxiliary

    @property
    def fixed(self) -> Labels:
        """The variables that are fixed, in order."""
        return tuple(self.variables[fixing.axis] for fixing in self.fixings)

    def slices(self, table: np.ndarray) -> np.ndarray:
        """A table over `variables` as a stack of matrices, the auxiliary variables summed out.

        :meta private:
        """
        ends = itertools.accumulate(map(len, (self.given, self.left, self.right)), initial=0)
        shape = [math.prod(table.shape[start:end]) for start, end in itertools.pairwise(ends)]
        return table.reshape(*shape, -1).sum(axis=-1)

    def unslice(self, matrices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Several stacks of matrices as tables of this shape, constant in the auxiliary axes.

        :meta private:
        """
        kept = shape[: len(shape) - len(self.auxiliary)]
        tables = matrices.reshape(-1, *kept, *[1] * len(self.auxiliary))
        return np.broadcast_to(tables, (len(tables), *shape))

    def polynomials(self, *, margin: bool = False) -> list[Any]:
        """Polynomials that vanish on a positive table exactly when it meets the constraint.

        Parameters
        ----------
        margin : bool
            Whether the cells are those of the table of `variables`, not of the whole observed one.

        Returns
        -------
        list of python-flint polynomials
            In the cells, in C order with the axes of `model.observed` or of `variables`.
        """
        table = algebra.symbolic_table(self.model, self.variables, margin)
        size = self.bound + 1
        if not self.fixings:
            return algebra.minors(self.slices(table), size)
        ratios = apply_fixings(algebra.as_ratios(table), self.fixings, algebra.SYMBOLIC)[-1]
        matrices = self.slices(ratios)
        if self._keeps_margin_of(self.right):
            return algebra.bordered_minors(matrices, size)
        if self._keeps_margin_of(self.left):
            return algebra.bordered_minors(matrices.transpose(0, 2, 1), size)
        return algebra.ratio_minors(matrices, size)

    def _keeps_margin_of(self, side: Labels) -> bool:
        """Whether every fixing conditions on a side, so that its totals are a plain margin."""
        if set(side) & set(self.fixed):
            return False
        axes = {self.variables.index(variable) for variable in (*self.given, *side)}
        return all(axes <= {fixing.axis, *fixing.blanket} for fixing in self.fixings)

    def __repr__(self) -> str:
        left = named(self.left)
        right = named(self.right)
        if self.bound == 1:
            text = f"{left} is independent of {right}"
        else:
            text = f"the table of {left} against {right} has rank at most {self.bound}"
        if self.given:
            text += f" given {named(self.given)}"
        if self.fixings:
            text = f"after fixing {named(self.fixed)}, {text}"
        return f"Verma constraint: {text}" if self.kind == "verma" else text


@dataclass(frozen=True, repr=False)
class InstrumentalInequality:
    """For each x, the sum over y of the greatest P(x, y | z) is at most 1 (Pearl 1995).

    It holds, for each state of `given`, whenever the instrument can reach the outcome only
    through the treatment, however many states the hidden nodes have.

    Attributes
    ----------
    model : LatentModel
        The model that implies it.
    instrument, treatment, outcome : label
        The variables z, x and y.
    given : tuple of labels
        The observed variables that are conditioned on.
    kind : str
        Always "inequality".
    """

    model: LatentModel
    instrument: Hashable
    treatment: Hashable
    outcome: Hashable
    given: Labels = ()

    kind = "inequality"

    @property
    def variables(self) -> Labels:
        """The observed variables of the margin that the inequality concerns."""
        return *self.given, self.instrument, self.treatment, self.outcome

    def polynomials(self, *, margin: bool = False) -> list[Any]:
        """None vanish because of an inequality; see `inequalities`.

        Parameters
        ----------
        margin : bool
            Whether the cells are those of the table of `variables`, not of the whole observed one.

        Returns
        -------
        list of python-flint polynomials
            Always empty.
        """
        return []

    def inequalities(self, *, margin: bool = False) -> list[Any]:
        """Polynomials that are never negative on the model, in the cells of a table.

        Parameters
        ----------
        margin : bool
            Whether the cells are those of the table of `variables`, not of the whole observed one.

        Returns
        -------
        list of python-flint polynomials
            In the cells, in C order with the axes of `model.observed` or of `variables`.
        """
        table = algebra.symbolic_table(self.model, self.variables, margin)
        return algebra.instrumental(table.reshape(-1, *table.shape[-3:]))

    def __repr__(self) -> str:
        conditions = ", ".join(map(str, (self.instrument, *self.given)))
        return (
            f"instrumental inequality: for each {self.treatment}, the sum over {self.outcome} of "
            f"the maximum over {self.instrument} of "
            f"P({self.treatment}, {self.outcome} | {conditions}) is at most 1"
        )


Constraint = RankConstraint | InstrumentalInequality


def sizes_of(model: LatentModel, labels: Iterable[Hashable]) -> tuple[int, ...]:
    """The numbers of states of the nodes with these labels."""
    return model.shape(model.position[label] for label in labels)


def named(labels: Labels) -> str:
    return str(labels[0]) if len(labels) == 1 else f"({', '.join(map(str, labels))})"
