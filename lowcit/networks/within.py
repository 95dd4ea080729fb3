"""Linear regression within units, with the terms that BIC keeps.

A *table* is [line, slot]. Its last line is the one to explain, and the others are the terms.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lowcit.support.least_squares import CASES_PER_TERM, solve_gram


class Within(NamedTuple):
    """A table, split into what its units' levels explain and the rest."""

    deviations: np.ndarray
    """[line, slot]"""
    levels: np.ndarray
    """[line, unit]"""
    sizes: np.ndarray
    """For each unit, as many cases as would tell its level equally well."""


class Units:
    """The unit of each slot, and the slot's mass. One with no mass is not fitted."""

    def __init__(self, of_slot: np.ndarray, mass: np.ndarray, count: int) -> None:
        self.of_slot = of_slot
        self.mass = mass
        self.sizes = np.bincount(of_slot, mass, count)
        self.cases = float(mass.sum() - np.count_nonzero(self.sizes))
        """What is left of the cases once each unit has its level."""
        self._summing = csr_array((mass, (of_slot, np.arange(len(mass)))), (count, len(mass)))

    def pooled(self) -> "Units":
        """The same slots as a single unit."""
        return Units(np.zeros_like(self.of_slot), self.mass, 1)

    def on(self, slots: slice) -> "Units":
        return Units(self.of_slot[slots], self.mass[slots], len(self.sizes))

    def within(self, table: np.ndarray, loadings: np.ndarray | None = None) -> Within:
        """By least squares. `loadings` say how much of its unit's level each slot shows."""
        if loadings is None:
            loadings = np.ones(len(self.mass))
        sizes = self._summing @ loadings**2
        levels = (self._summing @ (table * loadings).T).T / np.maximum(sizes, 1e-300)
        return Within(table - levels[:, self.of_slot] * loadings, levels, sizes)


def regress_by_bic(
    table: np.ndarray,
    mass: np.ndarray,
    cases: float,
    required: list[int],
    optional: list[list[int]],
) -> tuple[np.ndarray, float]:
    """The slopes of the last line of a centred table on the others, and the residual variance.

    The optional groups of terms enter one at a time, for as long as the best one lowers BIC by
    more than the cost of naming it among them all.
    """
    gram = (table * mass) @ table.T
    spreads = np.sqrt(gram.diagonal())
    spreads[spreads == 0] = 1
    gram /= np.outer(spreads, spreads)

    def solve(terms: list[int]) -> tuple[np.ndarray, float]:
        slopes = solve_gram(gram[np.ix_(terms, terms)], gram[terms, -1]) if terms else np.empty(0)
        # What rounding leaves of a perfect fit must not let further terms in.
        return slopes, max(gram[-1, -1] - slopes @ gram[terms, -1], 1e-12)

    def bic(terms: list[int]) -> float:
        _, unexplained = solve(terms)
        return cases * math.log(unexplained) + len(terms) * math.log(max(cases, 2))

    naming_cost = 2 * math.log(max(len(optional), 1))
    chosen = required
    while True:
        rivals = [sorted({*chosen, *group}) for group in optional if not set(group) <= set(chosen)]
        rivals = [terms for terms in rivals if len(terms) - len(required) <= cases / CASES_PER_TERM]
        best = min(rivals, key=bic, default=chosen)
        if bic(best) + naming_cost >= bic(chosen):
            break
        chosen = best
    slopes = np.zeros(len(table) - 1)
    slopes[chosen], unexplained = solve(chosen)
    variance = unexplained * spreads[-1] ** 2 / max(cases - len(chosen), 1)
    return slopes * spreads[-1] / spreads[:-1], float(variance)
