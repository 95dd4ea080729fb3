"""Fixing a variable in a table: dividing by its conditional distribution.

The result is, up to a constant, the table that would be seen if the variable were set at random.
The same code runs on floats, on residues modulo a prime and on ratios of polynomials.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lowcit.latent.algebra import exact


class Fixing(NamedTuple):
    """One variable to fix, by its axis in a table."""

    axis: int
    blanket: tuple[int, ...]
    """The axes on which its conditional distribution depends."""


class Arithmetic(NamedTuple):
    """How to invert a kind of number, and how to keep sums and products of it in range."""

    invert: Callable[[np.ndarray], np.ndarray]
    reduce: Callable[[np.ndarray], np.ndarray] = np.asarray


REAL = Arithmetic(np.reciprocal)
"""The arithmetic of floats, for tests on data."""
MODULAR = Arithmetic(exact.invert, lambda values: values % exact.PRIME)
"""The arithmetic of residues, for exact ranks."""


def apply_fixings(
    table: np.ndarray, fixings: Sequence[Fixing], arithmetic: Arithmetic
) -> list[np.ndarray]:
    """The table before any fixing, and after each."""
    invert, reduce = arithmetic
    stages = [table]
    for fixing in fixings:
        given, joint = map(reduce, margins(stages[-1], fixing, table.ndim))
        stages.append(reduce(stages[-1] * reduce(given * invert(joint))))
    return stages


def pull_back(
    slopes: np.ndarray, stages: list[np.ndarray], fixings: Sequence[Fixing], arithmetic: Arithmetic
) -> np.ndarray:
    """Gradients by the last stage, stacked on a first axis, as gradients by the first stage."""
    invert, reduce = arithmetic
    for step, fixing in reversed(list(enumerate(fixings))):
        before = stages[step]
        after = stages[step + 1]
        # The step is after = before * given / joint, so the product rule gives three terms.
        given, joint = map(reduce, margins(before, fixing, before.ndim))
        by_given, by_joint = map(reduce, margins(reduce(slopes * after), fixing, before.ndim))
        direct = reduce(slopes * reduce(given * invert(joint)))
        through_given = reduce(by_given * invert(given))
        through_joint = reduce(by_joint * invert(joint))
        slopes = reduce(direct + through_given - through_joint)
    return slopes


def margins(table: np.ndarray, fixing: Fixing, axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Over the last `axes` axes, the margin of the blanket, and that of the variable with it."""
    kept = {fixing.axis, *fixing.blanket}
    stacked_axes = table.ndim - axes
    summed = tuple(stacked_axes + axis for axis in range(axes) if axis not in kept)
    joint = table.sum(axis=summed, keepdims=True)
    given = joint.sum(axis=stacked_axes + fixing.axis, keepdims=True)
    return given, joint
