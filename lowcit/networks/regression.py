"""A column's regression on its parents, with the terms that its rows support.

Every parent has a line or an effect for each state. Curves, steps and products enter where they
raise the marginal likelihood. Each term's coefficients have a normal prior, whose variance is
estimated from the rows (empirical Bayes), so the effects of a rare state shrink towards none.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from lowcit.networks.additive import AdditiveFit
from lowcit.networks.blocks import Block, Choice
from lowcit.networks.losses import Loss
from lowcit.networks.terms import MAX_DENSE_STATES, Parent, Term

_ENTRY_NATS = 2.0
"""A term must gain so many nats, beyond the log of the number of terms that it was picked from."""
_MAX_ROUNDS = 8
"""Terms are offered in at most so many rounds, since each round fits all the coefficients again."""
_LEAST_GAIN_OF_A_ROUND = 0.002
"""No round follows one that gained fewer nats than this for each case. It has left the residuals
much as they were, so the terms that it turned down would be turned down again."""
_MAX_PRODUCT_CELLS = 2 * MAX_DENSE_STATES
"""A product's grid has at most so many cells: a line times the largest dense category."""
_MAX_PRODUCT_PARENTS = 10
"""Only so many of the strongest parents are tried in products, as pairs grow by the square."""


class FittedTerms(NamedTuple):
    terms: list[Term]
    degrees: float
    """The effective number of parameters."""
    sums: np.ndarray
    """The sum of the terms in each fitted row, as [output, row]."""


class Regression:
    """Its first fit chooses the terms. A later one keeps them, and starts from the last solution.

    Unless `detailed`, there are only lines and curves. If `sparse`, a parent acts only where the
    rows show it.
    """

    def __init__(self, *, detailed: bool = True, sparse: bool = False) -> None:
        self._detailed = detailed
        self._sparse = sparse
        self._choices: list[Choice] = []
        self._degrees = 0.0
        self._varying: set[int] = set()

    def fit(self, cells: np.ndarray, parents: list[Parent], loss: Loss) -> FittedTerms:
        """`cells` are those of all the parents, as [parent, row]."""
        fit = AdditiveFit(loss)
        varying = {parent.position for parent in parents}
        # A parent that was constant in the earlier rows has had no chance to enter.
        if self._choices and varying <= self._varying:
            fit.resume(self._choices, cells, self._degrees)
            fit.optimise()
            fit.weigh_entered()
        else:
            self._varying = varying
            _choose_terms(fit, parents, self._detailed, self._sparse)
        self._choices = fit.choices()
        self._degrees = fit.degrees
        return FittedTerms(fit.terms(), fit.degrees, fit.sums)


def _choose_terms(fit: AdditiveFit, parents: list[Parent], detailed: bool, sparse: bool) -> None:
    """Offer every term and fit again, until a round gains little."""
    if not sparse:
        fit.entered += [fit.block((parent.plain,), way=0) for parent in parents]
        fit.optimise()
    if not parents:
        return
    for _ in range(_MAX_ROUNDS):
        fit.weigh_entered()
        count_before = len(fit.entered)
        for parent in parents:
            for way in range(len(fit.loss.ways)):
                _offer_main_effects(fit, parent, way, detailed)
        if detailed:
            _offer_products(fit, parents)
        gain = sum(block.gain for block in fit.entered[count_before:])
        fit.optimise()
        if gain < _LEAST_GAIN_OF_A_ROUND * parents[0].cases:
            break


def _offer_main_effects(fit: AdditiveFit, parent: Parent, way: int, detailed: bool) -> None:
    """Offer the plain term; then an effect for each state, or the best of a measurement's."""
    fit.offer([fit.block((parent.plain,), way)], _ENTRY_NATS)
    if parent.states:
        if parent.rich is not parent.plain:
            fit.offer([fit.block((parent.rich,), way)], _ENTRY_NATS)
        return
    rivals = [fit.block((parent.curve,), way)]
    if detailed:
        information = fit.information(way)
        step = parent.step(fit.slopes(way), information.rows, information.directions)
        if step is not None:
            # The threshold is a parameter too, and is charged as BIC would charge it.
            rivals.append(fit.block((step,), way, surcharge=math.log(parent.cases) / 2))
        if parent.by_value is not None:
            rivals.append(fit.block((parent.by_value,), way))
    fit.offer(rivals, _ENTRY_NATS)


def _offer_products(fit: AdditiveFit, parents: list[Parent]) -> None:
    """Offer the best product of each pair of the strongest parents."""
    gains = {parent: fit.block((parent.plain,), way=0).gain for parent in parents}
    strongest = sorted(parents, key=lambda parent: -gains[parent])[:_MAX_PRODUCT_PARENTS]
    pairs = list(itertools.combinations(strongest, 2))
    for first, second in pairs:
        fit.offer(_products(fit, first, second), _ENTRY_NATS + math.log(len(pairs)))


def _products(fit: AdditiveFit, first: Parent, second: Parent) -> list[Block]:
    """The distinct products of two parents that are small enough."""
    blocks = []
    for readings in (first.plain, second.plain), (first.rich, second.rich):
        if math.prod(len(reading.axis.knots) for reading in readings) <= _MAX_PRODUCT_CELLS:
            blocks += [fit.block(readings, way) for way in range(len(fit.loss.ways))]
    return list(dict.fromkeys(blocks))
