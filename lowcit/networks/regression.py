"""A column's regression on its parents, with the terms that its rows support.

Every parent has a line or an effect for each state. Curves, steps and products enter where they
raise the marginal likelihood. Each term's coefficients have a normal prior, whose variance is
estimated from the rows (empirical Bayes), so the effects of a rare state shrink towards none.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lowcit.networks.additive import AdditiveFit, Block
from lowcit.networks.losses import Loss
from lowcit.networks.terms import MAX_DENSE_STATES, ColumnKind, Parent, Term

_ENTRY_NATS = 2.0
"""A term must gain so many nats, beyond the log of the number of terms that it was picked from."""
_MAX_ROUNDS = 8
"""Terms are offered in at most so many rounds, since each round fits all the coefficients again."""
_MAX_PRODUCT_CELLS = 2 * MAX_DENSE_STATES
"""A product's grid has at most so many cells: a line times the largest dense category."""
_MAX_PRODUCT_PARENTS = 10
"""Only so many of the strongest parents are tried in products, as pairs grow by the square."""


class FittedTerms(NamedTuple):
    terms: list[Term]
    degrees: float
    """The effective number of parameters."""


def regress(
    cells: np.ndarray, kinds: Sequence[ColumnKind], loss: Loss, *, detailed: bool = True
) -> FittedTerms:
    """Choose and fit the terms. `cells` are the parents', as [parent, row], and so are `kinds`.

    Unless `detailed`, there are no steps or products, and a parent acts only if the rows show it.
    """
    varying = np.flatnonzero(np.ptp(cells, axis=1) > 0).tolist()
    parents = [Parent(position, cells, loss.mass, kinds[position]) for position in varying]
    fit = AdditiveFit(cells, loss)
    if detailed:
        fit.entered += [fit.block((parent.plain,), way=0) for parent in parents]
        fit.optimise()
    if parents:
        _add_terms(fit, parents, detailed)
    return FittedTerms(fit.terms(), fit.degrees)


def _add_terms(fit: AdditiveFit, parents: list[Parent], detailed: bool) -> None:
    """Offer every term and fit again, until a round lets none in."""
    for _ in range(_MAX_ROUNDS):
        count_before = len(fit.entered)
        for parent in parents:
            for way in range(len(fit.loss.loadings)):
                _offer_main_effects(fit, parent, way, detailed)
        if detailed:
            _offer_products(fit, parents)
        fit.optimise()
        if len(fit.entered) == count_before:
            break


def _offer_main_effects(fit: AdditiveFit, parent: Parent, way: int, detailed: bool) -> None:
    """Offer the plain term; then an effect for each state, or the better of a curve and a step."""
    fit.offer([fit.block((parent.plain,), way)], _ENTRY_NATS)
    if parent.states:
        fit.offer([fit.block((parent.rich,), way)], _ENTRY_NATS)
        return
    rivals = [fit.block((parent.curve,), way)]
    if detailed:
        row_weights, direction_weights = fit.information(way)
        slopes = fit.slopes @ fit.loss.loadings[way].T / np.sqrt(direction_weights)
        step = parent.step(slopes, row_weights)
        if step is not None:
            # The threshold is a parameter too, and is charged as BIC would charge it.
            rivals.append(fit.block((step,), way, surcharge=math.log(parent.cases) / 2))
    fit.offer(rivals, _ENTRY_NATS)


def _offer_products(fit: AdditiveFit, parents: list[Parent]) -> None:
    """Offer the best product of each pair of the strongest parents."""
    # The parents' plain terms were the first to enter, in this order.
    gains = {parent: block.gain for parent, block in zip(parents, fit.entered, strict=False)}
    strongest = sorted(parents, key=lambda parent: -gains[parent])[:_MAX_PRODUCT_PARENTS]
    pairs = list(itertools.combinations(strongest, 2))
    for first, second in pairs:
        fit.offer(_products(fit, first, second), _ENTRY_NATS + math.log(len(pairs)))


def _products(fit: AdditiveFit, first: Parent, second: Parent) -> list[Block]:
    """The distinct products of two parents that are small enough."""
    blocks = []
    for axes in (first.plain, second.plain), (first.rich, second.rich):
        if math.prod(len(axis.knots) for axis in axes) <= _MAX_PRODUCT_CELLS:
            blocks += [fit.block(axes, way) for way in range(len(fit.loss.loadings))]
    return list(dict.fromkeys(blocks))
