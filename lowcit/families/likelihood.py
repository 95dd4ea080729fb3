"""The built-in score."""

import math
import threading

from lowcit.data._layout import Counts, Moments, Scratch
from lowcit.data.counts import seconds_per_count
from lowcit.families._score_kernels import Context, score_family
from lowcit.scores.calls import NAT, bind, new_cache
from lowcit.scores.protocol import Score

CELL_COST = 1.25
"""In nats. AIC's 1 would pay only for a cell's noise; the rest guards against choosing by it."""
COUNTED_ARROW_COST = 2.0
"""What an arrow between counted columns costs besides; one between features pays BIC's."""
_FEW_ROWS = 100


class Likelihood(Score):
    """A penalised likelihood: multinomial for counted columns, Gaussian for the others' features.

    An arrow also costs the logarithm of the number of columns, which is what naming its tail takes.
    """

    def __init__(self, counts: Counts, moments: Moments, penalty: float = 1.0) -> None:
        nodes, counted = len(moments.counted), bool((moments.scored == 0).all())
        self.seconds = seconds_per_count(counts) * 3 if moments.counted.any() else 1e-6
        arrow_cost = round(NAT * penalty * (math.log(nodes) + COUNTED_ARROW_COST * counted))
        self._tables = counts, moments
        self._settings = new_cache(nodes), float(penalty), CELL_COST, arrow_cost
        self._local = threading.local()
        self.occam = round(NAT * math.log(max(counts.total * counts.unit / _FEW_ROWS, 1)))

    def bind(self) -> tuple[int, int]:
        if not hasattr(self._local, "bound"):
            counts, moments = self._tables
            context = Context(counts, moments, Scratch.of(counts), *self._settings)
            self._local.bound = *bind(score_family, context), context
        address, memory, _ = self._local.bound
        return address, memory.ctypes.data
