"""The built-in score."""

import ctypes
import math
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from lowcit.data._layout import Counts, Scratch
from lowcit.data.counts import seconds_per_count
from lowcit.families._additive_kernels import AdditiveScratch
from lowcit.families._score_kernels import Context, score_family
from lowcit.families.families import Families
from lowcit.scores.calls import NAT, PythonScore, bind, new_cache
from lowcit.scores.protocol import Score

COUNTED_ARROW_COST = 2.0
"""What an arrow between counted columns costs besides; one between features pays BIC's."""
_FEW_ROWS, _FURTHER_STRATA = 100, 16
_DOUBT = 5
"""The nats by which causes may seem to be children, and still get their chance."""


class Likelihood(Score):
    """A penalised likelihood: multinomial for counted columns, Gaussian for the others' features.

    An arrow also costs the logarithm of the number of columns, which is what naming its tail takes.
    `counts` may be those of a sample of the rows, or of a table whose missing cells were filled.
    """

    def __init__(
        self,
        families: Families,
        counts: Counts,
        causes: Mapping[int, list[int]],
        penalty: float = 1.0,
    ) -> None:
        moments, nodes = families.moments_with_products(), len(families.counted)
        self.seconds = seconds_per_count(counts) * 3 if moments.counted.any() else 1e-6
        sampled = counts.total * counts.unit / families.dataset.design.size
        self._counts = counts
        self._moments = (
            moments._replace(cases=moments.cases * sampled) if sampled < 0.99 else moments
        )
        self._shared: dict[str, Any] = {
            "cache": new_cache(nodes),
            "additive_strata": (strata := np.zeros(nodes)),
            "penalty": float(penalty),
            "arrow_cost": round(NAT * penalty * math.log(nodes)),
            "counted_arrow_cost": round(NAT * penalty * COUNTED_ARROW_COST),
        }
        self._local = threading.local()
        self.occam = round(NAT * math.log(max(counts.total * counts.unit / _FEW_ROWS, 1)))
        for node, parents in causes.items():
            alone, as_table = self.of(node, []), self.of(node, parents)
            as_children = alone + sum(self.of(node, [parent]) - alone for parent in parents)
            strata[node] = _FURTHER_STRATA * counts.states[parents].prod(dtype=float)
            strata[node] *= self.of(node, parents) > max(as_table, as_children - _DOUBT * NAT)

    def of(self, node: int, parents: list[int]) -> int:
        """One family's score, in fixed point."""
        address, context = self.bind()
        members = (ctypes.c_int64 * len(parents))(*parents)
        return PythonScore(address)(context, node, members, len(parents))

    def bind(self) -> tuple[int, int]:
        if not hasattr(self._local, "bound"):
            scratch = Scratch.of(self._counts), AdditiveScratch.empty()
            context = Context(self._counts, self._moments, *scratch, **self._shared)
            self._local.bound = *bind(score_family, context), context
        address, memory, _ = self._local.bound
        return address, memory.ctypes.data
