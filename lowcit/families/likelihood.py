"""The built-in score."""

import copy
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from lowcit.data._layout import Counts
from lowcit.data.counts import seconds_per_count
from lowcit.families._additive_kernels import AdditiveScratch
from lowcit.families._flip_kernels import FlipContext, score_flips
from lowcit.families.features import Features
from lowcit.families._score_kernels import FamilyContext, score_family
from lowcit.families.nesting import discount_nested
from lowcit.families.scan import Scanner
from lowcit.scores.calls import NAT, bind, call_from_python, new_cache
from lowcit.scores.protocol import Score
from lowcit.support.workers import Workers, spans

COUNTED_ARROW_COST = 2.0
"""What an arrow between counted columns costs besides; one between features pays BIC's."""
_PRIOR_ARROWS, _LEAST_DISCOUNT, _LEAST_CHANGE = 5, 1.0, 0.25
"""In nats. A sparse graph keeps its cost, and a small change is not worth searching again for."""
_SECONDS_PER_SCAN = 2e-4
_FEW_ROWS, _FURTHER_STRATA = 100, 16
_MAX_ADDITIVE_WORK = 2**13
"""Strata times pairs of logits. Beyond it, the fits for several states take most of a run."""
_DOUBT = 5
"""The nats by which causes may seem to be children, and still get their chance."""


class Likelihood(Score):
    """A penalised likelihood: multinomial for counted columns, Gaussian for the others' features.

    An arrow also costs the logarithm of the number of columns, which is what naming its tail takes,
    or less in a dense graph.
    `counts` may be those of a sample of the rows, or of a table whose missing cells were filled.
    """

    def __init__(
        self,
        families: Features,
        counts: Counts,
        causes: Mapping[int, list[int]],
        penalty: float = 1.0,
    ) -> None:
        moments, nodes = families.moments_with_products(), len(families.counted)
        self.seconds = seconds_per_count(counts) * 3 if moments.counted.any() else 1e-6
        if len(moments.cases) and not families.dataset.linear:
            moments = discount_nested(moments, families.measurements, families.dataset.design.mass)
        self.cases = counts.total * counts.unit
        sampled = self.cases / families.dataset.design.size
        self._counts, widths = counts, moments.scored[:nodes][~moments.counted[:nodes]]
        self.width = max(float(widths.mean()), 1.0) if len(widths) else 1.0
        self._moments = (
            replace(moments, cases=moments.cases * sampled) if sampled < 0.99 else moments
        )
        self._shared: dict[str, Any] = {
            "cache": new_cache(nodes),
            "additive_strata": (strata := np.zeros(nodes)),
            "featured": len(moments.cases) or None,
            "penalty": float(penalty),
            "arrow_cost": round(NAT * penalty * math.log(nodes)),
            "counted_arrow_cost": round(NAT * penalty * COUNTED_ARROW_COST),
        }
        self._local = threading.local()
        self.occam = round(NAT * math.log(max(self.cases / _FEW_ROWS, 1)))
        for node, parents in causes.items():
            alone, as_table = self.of(node, []), self.of(node, parents)
            as_children = alone + sum(self.of(node, [parent]) - alone for parent in parents)
            if (rival := max(as_table, as_children - _DOUBT * NAT)) < 0:  # as every score is
                strata[node] = _FURTHER_STRATA * counts.states[parents].prod(dtype=float)
                if (logits := int(counts.states[node]) - 1) > 1:
                    strata[node] = min(strata[node], _MAX_ADDITIVE_WORK / logits**2)
                strata[node] *= self.of(node, parents) > rival

    @property
    def outcomes(self) -> np.ndarray:
        """Whether each column may have an additive model."""
        return self._shared["additive_strata"] > 0

    def of(self, node: int, parents: list[int]) -> int:
        """One family's score, in fixed point."""
        address, context = self.bind()
        return call_from_python(address, (context, node, np.array(parents, np.int64), len(parents)))

    def expecting(self, arrows: int) -> Score:
        """An arrow costs the log-odds against one between a given ordered pair.

        They start as the number of columns, with the weight of a few arrows, and follow the graph.
        """
        nodes, penalty = len(self._moments.counted), self._shared["penalty"]
        odds = (nodes * (nodes - 1 + _PRIOR_ARROWS) - 2 * arrows) / (arrows + _PRIOR_ARROWS)
        nats, now = math.log(max(odds, 1)), self._shared["arrow_cost"] / NAT / penalty
        if nats > min(math.log(nodes) - _LEAST_DISCOUNT, now - _LEAST_CHANGE):
            return self
        denser = copy.copy(self)
        denser._shared = self._shared | {"arrow_cost": round(NAT * penalty * nats)}
        if len(self._moments.observed):  # then F holds some of that cost
            denser._shared["cache"] = new_cache(nodes)
        denser._local = threading.local()
        return denser

    def bind(self) -> tuple[int, int]:
        def context() -> FamilyContext:
            scratch = self._counts.scratch, AdditiveScratch.of(self._counts)
            return FamilyContext(self._counts, self._moments, *scratch, **self._shared)

        return self._bound(score_family, context)

    def bind_bulk(self) -> tuple[np.ndarray, int, int] | None:
        if (counted := self._moments.counted).all():
            return None
        costs = self._shared["penalty"], self._shared["arrow_cost"]
        context = partial(FlipContext.of, self._moments, self._counts.filter_of, *costs)
        return ~counted, *self._bound(score_flips, context)

    def narrow(self, likely: np.ndarray, families: list[list[int]], workers: Workers) -> None:
        if not self._moments.counted.all() or not Scanner.suits(self._counts):
            return
        scanner, shared, additive = self._scanner, self._shared, self.outcomes
        cost = (shared["arrow_cost"] + shared["counted_arrow_cost"]) / NAT
        due = [
            at for at, own in enumerate(families) if not additive[own[-1]] and scanner.takes(own)
        ]

        def run_span(span: tuple[int, int]) -> None:
            places = due[slice(*span)]
            gains = scanner.most_gains([families[at] for at in places], shared["penalty"])
            likely[np.array(places)[:, None], scanner.columns] = gains > cost

        workers.map(run_span, spans(len(due), _SECONDS_PER_SCAN), "Scanning")

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner(self._counts)

    def _bound(self, function: Any, make_context: Callable[[], Any]) -> tuple[int, int]:
        """The addresses of a function and of its context, which is made once for each thread."""
        bound = vars(self._local)
        if function.__name__ not in bound:
            context = make_context()
            bound[function.__name__] = *bind(function, context), context
        return bound[function.__name__][:2]
