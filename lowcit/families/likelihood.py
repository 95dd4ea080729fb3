"""The built-in score."""

import copy
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from lowcit.data._layout import Counts
from lowcit.data.counts import seconds_per_count
from lowcit.families._additive_kernels import AdditiveScratch
from lowcit.families._flip_kernels import FlipContext, score_flips
from lowcit.families._score_kernels import FamilyContext, score_family
from lowcit.families.features import Features
from lowcit.families.nesting import discount_nested
from lowcit.families.scan import Scanner
from lowcit.scores.calls import NAT, bind, call_from_python, new_cache
from lowcit.scores.protocol import Score
from lowcit.support.switches import Switch
from lowcit.support.workers import Workers, spans

ADDITIVE_CAUSES = Switch(
    "additive causes", "A category with many unrelated causes may follow a sum of their effects."
)
DENSE_DISCOUNT = Switch("dense discount", "In a dense graph, an arrow costs less.")

COUNTED_ARROW_COST = 2.0
"""An arrow between counted columns costs so many nats besides; one between features pays BIC's."""
_PRIOR_ARROWS = 5
"""The prior odds against an arrow weigh as much as so many arrows of the graph."""
_LEAST_DISCOUNT = 1.0
"""An arrow's cost falls by at least so many nats or not at all, so a sparse graph keeps it."""
_LEAST_CHANGE = 0.25
"""A change in that cost of fewer nats than this is not worth searching again for."""
_SECONDS_PER_SCAN = 2e-4
"""This is about what the scan of one family takes, for sizing tasks."""
_FEW_ROWS = 100
"""Up to so many rows, a rival graph loses nothing besides for its further arrows."""
_FURTHER_STRATA = 16
"""An additive model may have so many times the strata of its likely causes, for more parents."""
_MAX_ADDITIVE_WORK = 2**13
"""Beyond so many strata times pairs of logits, the fits for several states take most of a run."""
_DOUBT = 5
"""Causes may seem to be children by so many nats, and still get their chance."""


class Likelihood(Score):
    """A penalised likelihood: multinomial for counted columns, Gaussian for the others' features.

    An arrow also costs the logarithm of the number of columns, which is what naming its tail takes,
    or less in a dense graph.
    `counts` may be those of a sample of the rows, or of a table whose missing cells were filled.
    """

    def __init__(
        self,
        features: Features,
        counts: Counts,
        causes: Mapping[int, list[int]],
        penalty: float = 1.0,
    ) -> None:
        dataset = features.dataset
        columns = len(features.counted)
        self.cases = counts.total * counts.unit
        moments = features.moments_with_products
        if len(moments.cases) and not dataset.linear:
            moments = discount_nested(moments, features.measurements, dataset.design.mass)
        sampled_share = self.cases / dataset.design.size
        if sampled_share < 0.99:
            moments = replace(moments, cases=moments.cases * sampled_share)

        widths = moments.scored[:columns][~moments.counted]
        self.width = max(float(widths.mean()), 1.0) if len(widths) else 1.0
        self.seconds = seconds_per_count(counts) * 3 if moments.counted.any() else 1e-6
        self.occam = round(NAT * math.log(max(self.cases / _FEW_ROWS, 1)))
        self._counts = counts
        self._moments = moments
        self._penalty = float(penalty)
        self._arrow_cost = round(NAT * penalty * math.log(columns))
        self._counted_arrow_cost = round(NAT * penalty * COUNTED_ARROW_COST)
        self._cache = new_cache(columns)
        self._additive_strata = np.zeros(columns)
        self._local = threading.local()
        for node, parents in causes.items():
            self._try_additive(node, parents)

    def _try_additive(self, node: int, causes: list[int]) -> None:
        """Allow a node additive models, if that of these causes beats its rivals."""
        alone = self.of(node, [])
        as_table = self.of(node, causes)
        as_children = alone + sum(self.of(node, [cause]) - alone for cause in causes)
        rival = max(as_table, as_children - _DOUBT * NAT)
        if rival >= 0:  # No score is above 0.
            return
        strata = _FURTHER_STRATA * self._counts.states[causes].prod(dtype=float)
        logits = int(self._counts.states[node]) - 1
        if logits > 1:
            strata = min(strata, _MAX_ADDITIVE_WORK / logits**2)
        self._additive_strata[node] = strata
        if self.of(node, causes) <= rival or not ADDITIVE_CAUSES.is_on():
            self._additive_strata[node] = 0

    @property
    def outcomes(self) -> np.ndarray:
        """Whether each column may have an additive model."""
        return self._additive_strata > 0

    def of(self, node: int, parents: list[int]) -> int:
        """One family's score, in fixed point."""
        address, context = self.bind()
        return call_from_python(address, (context, node, np.array(parents, np.int64), len(parents)))

    def expecting(self, arrows: int) -> Score:
        """An arrow costs the log-odds against one between a given ordered pair.

        They start as the number of columns, with the weight of a few arrows, and follow the graph.
        """
        columns = len(self._moments.counted)
        odds = (columns * (columns - 1 + _PRIOR_ARROWS) - 2 * arrows) / (arrows + _PRIOR_ARROWS)
        nats = math.log(max(odds, 1))
        current_nats = self._arrow_cost / NAT / self._penalty
        most_nats = min(math.log(columns) - _LEAST_DISCOUNT, current_nats - _LEAST_CHANGE)
        if nats > most_nats or not DENSE_DISCOUNT.is_on():
            return self
        denser = copy.copy(self)
        denser._arrow_cost = round(NAT * self._penalty * nats)
        denser._local = threading.local()
        if len(self._moments.observed):  # Then the cached scores hold some of that cost.
            denser._cache = new_cache(columns)
        return denser

    def bind(self) -> tuple[int, int]:
        return self._bound(score_family, self._family_context)

    def bind_bulk(self) -> tuple[np.ndarray, int, int] | None:
        if self._moments.counted.all():
            return None
        address, context = self._bound(score_flips, self._flip_context)
        return ~self._moments.counted, address, context

    def narrow(self, likely: np.ndarray, families: list[list[int]], workers: Workers) -> None:
        if not self._moments.counted.all() or not Scanner.suits(self._counts):
            return
        scanner = self._scanner
        is_additive = self.outcomes
        cost = (self._arrow_cost + self._counted_arrow_cost) / NAT
        scanned = [
            place
            for place, family in enumerate(families)
            if not is_additive[family[-1]] and scanner.takes(family)
        ]

        def run_span(span: tuple[int, int]) -> None:
            start, stop = span
            places = scanned[start:stop]
            gains = scanner.most_gains([families[place] for place in places], self._penalty)
            likely[np.ix_(np.array(places), scanner.columns)] = gains > cost

        workers.map(run_span, spans(len(scanned), _SECONDS_PER_SCAN), "Scanning")

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner(self._counts)

    def _family_context(self) -> FamilyContext:
        return FamilyContext(
            counts=self._counts,
            moments=self._moments,
            scratch=self._counts.scratch,
            additive=AdditiveScratch.of(self._counts),
            cache=self._cache,
            additive_strata=self._additive_strata,
            featured=len(self._moments.cases) or None,
            penalty=self._penalty,
            arrow_cost=self._arrow_cost,
            counted_arrow_cost=self._counted_arrow_cost,
        )

    def _flip_context(self) -> FlipContext:
        filter_of = self._counts.filter_of
        return FlipContext.of(self._moments, filter_of, self._penalty, self._arrow_cost)

    def _bound(self, function: Any, make_context: Callable[[], Any]) -> tuple[int, int]:
        """The addresses of a function and of its context, which is made once for each thread."""
        bound = vars(self._local)
        if function.__name__ not in bound:
            context = make_context()
            bound[function.__name__] = bind(function, context), context
        addresses, _kept_alive = bound[function.__name__]
        return addresses
