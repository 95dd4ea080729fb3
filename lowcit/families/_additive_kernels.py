"""The score of a category whose counted parents' effects add up, on the scale of log-odds.

A table needs a row of chances for each joint state of the parents, which is called a stratum. This
multinomial logistic model needs a row of effects for each state of each parent, so it can afford
ten parents. A row holds the child's states, padded with zeros to `width`, a whole number of
vectors. The rows are laid end to end in flat arrays, and a place is an index into one of those.
"""

import math
from dataclasses import dataclass

import numba
import numpy as np

from lowcit.data._count_kernels import STATE_BITS, STATE_MASK, TURNS
from lowcit.data._layout import Counts, Scratch, aligned_words
from lowcit.families._vectors import FLOATS, add_multiple, multiply, round_up
from lowcit.support.jit import inlined_kernel, inner_kernel
from lowcit.support.structs import Struct

MAX_ADDITIVE_PARENTS = 16
"""The most parents of an additive model, which bounds a thread's working memory."""
_MAX_CHANCES = 2**21
"""The most numbers in all the strata's rows, which bounds that memory too."""
_MAX_EFFECTS = 2**14
"""The most numbers in all the rows of effects. A place among them must fit in 16 bits."""
_BANK = _MAX_EFFECTS + 72
"""The length of one turn's sums. It is no power of two, so turns fall in different cache sets."""
_SWEEPS = 16
"""The most passes over all the parents, for a fit that is slow to converge."""
_TOLERANCE = 0.1
"""Fitting ends once about so many nats remain, judged by how fast the gains shrink."""
_SLOWEST = 0.8
"""A sweep is taken to gain at most this share of the last one's gain, so what remains is finite."""
_PRIOR_CASES = 0.01
"""So many cases keep a state that was never seen beside a parent's from an infinite effect."""


@dataclass(frozen=True)
class AdditiveScratch(Struct):
    """One thread's working memory for additive fits."""

    starts: np.ndarray
    """The place of each parent's first row of effects, and then of the end."""
    places: np.ndarray
    """[parent, stratum], flat: the place of the row of that parent's state."""
    sizes: np.ndarray
    """The weight of each stratum."""
    chances: np.ndarray
    """A row for each stratum: its counts at first, and then its fitted odds."""
    observed: np.ndarray
    """By place: the count of a parent's state with a child's state."""
    effects: np.ndarray
    """By place: the factor by which that parent's state multiplies the odds."""
    updates: np.ndarray
    """By place: the factor by which the effect last changed."""
    sums: np.ndarray
    """[turn, place], flat. Strata take turns, so that no addition waits for the last."""

    @classmethod
    def of(cls, counts: Counts) -> "AdditiveScratch":
        def floats(size: int) -> np.ndarray:
            return aligned_words(1, size, np.empty)[0].view(float)

        rows = len(counts.weights)
        strata = min(rows, _MAX_CHANCES // FLOATS)
        return cls(
            starts=np.empty(MAX_ADDITIVE_PARENTS + 2, np.int64),
            places=np.empty((MAX_ADDITIVE_PARENTS + 1) * strata, np.uint16),
            sizes=np.empty(strata),
            chances=floats(min(rows * (counts.states.max() + FLOATS), _MAX_CHANCES)),
            observed=floats(_MAX_EFFECTS),
            effects=floats(_MAX_EFFECTS),
            updates=floats(_MAX_EFFECTS),
            sums=floats(TURNS * _BANK),
        )


@inner_kernel
def fit_additive(
    counts: Counts, scratch: Scratch, work: AdditiveScratch, family: np.ndarray, filled: int
) -> float:
    """The greatest log-likelihood, or -inf if there is no room to find it.

    The child comes last, and a filter may come first. No other cell may be missing. `scratch` holds
    so many `filled` cells of the family's dense table; or if that is -1, each row is a stratum.
    """
    parents = len(family) - 1
    child = family[parents]
    width = round_up(counts.states[child], FLOATS)
    starts = work.starts
    starts[0] = 0
    for parent in range(parents):
        starts[parent + 1] = starts[parent] + counts.states[family[parent]] * width
    by_rows = filled < 0
    cells = len(counts.weights) if by_rows else filled
    if starts[parents] > _MAX_EFFECTS or cells * width > _MAX_CHANCES:
        return -math.inf

    row_filter = counts.filter_of[child]
    stratum = -1
    stratum_key = -1
    for cell in range(cells):
        if by_rows:
            if row_filter >= 0 and counts.codes[row_filter, cell]:
                continue
            key = (cell << STATE_BITS) | counts.codes[child, cell]
            size = counts.weights[cell]
        else:
            key = scratch.keys[cell]
            size = scratch.counts[cell]
        if key >> STATE_BITS != stratum_key:
            stratum += 1
            stratum_key = key >> STATE_BITS
            undecoded = np.uint32(stratum_key >> STATE_BITS)
            for parent in range(parents - 1, -1, -1):
                states = np.uint32(counts.states[family[parent]])
                if by_rows:
                    state = min(counts.codes[family[parent], cell], states - 1)
                elif parent == parents - 1:
                    state = stratum_key & STATE_MASK
                else:
                    state = numba.int64(undecoded % states)
                    undecoded = np.uint32(undecoded // states)
                work.places[np.uint64(parent * cells + stratum)] = starts[parent] + state * width
            for lane in range(stratum * width, (stratum + 1) * width):
                work.chances[np.uint64(lane)] = 0.0
            work.sizes[np.uint64(stratum)] = 0.0
        work.sizes[np.uint64(stratum)] += size
        work.chances[np.uint64(stratum * width + (key & STATE_MASK))] = size
    return _fit_margins(work, parents, cells, stratum + 1, counts.states[child], counts.unit)


@inlined_kernel
def _add_row(work: AdditiveScratch, stratum: int, place: int, width: int, share: float) -> None:
    """Add a multiple of a stratum's row to the sums at this place, in the stratum's own turn."""
    source = stratum * width
    target = place + (stratum & (TURNS - 1)) * _BANK
    add_multiple(work.sums, target, work.chances, source, share)
    lane = FLOATS
    while lane < width:
        add_multiple(work.sums, target + lane, work.chances, source + lane, share)
        lane += FLOATS


@inlined_kernel
def _take_sum(work: AdditiveScratch, place: int) -> float:
    """The total of all the turns' sums at a place, which are cleared."""
    total = 0.0
    for turn in range(TURNS):
        total += work.sums[np.uint64(place + turn * _BANK)]
        work.sums[np.uint64(place + turn * _BANK)] = 0.0
    return total


@inlined_kernel
def _update_odds(work: AdditiveScratch, stratum: int, place: int, width: int) -> float:
    """Multiply a stratum's odds by the row of updates at this place, and sum them."""
    first = stratum * width
    total = multiply(work.chances, first, work.updates, place)
    lane = FLOATS
    while lane < width:
        total += multiply(work.chances, first + lane, work.updates, place + lane)
        lane += FLOATS
    return total


@inner_kernel
def _fit_margins(
    work: AdditiveScratch, parents: int, stride: int, strata: int, states: int, unit: float
) -> float:
    """Iterative proportional fitting, from the counts that `chances` holds; the log-likelihood.

    Each parent's `places` are a `stride` apart. Its updates are applied in the next one's pass.
    """
    starts = work.starts
    places = work.places
    observed = work.observed
    width = round_up(states, FLOATS)

    for place in range(starts[parents]):
        _take_sum(work, place)
    for parent in range(parents):
        for stratum in range(strata):
            _add_row(work, stratum, places[np.uint64(parent * stride + stratum)], width, 1.0)
    for lane in range(np.uint64(strata * width)):
        work.chances[lane] = 1.0
    for place in range(starts[parents]):
        observed[place] = _take_sum(work, place)
        work.effects[place] = 1.0
        work.updates[place] = 1.0 if place % width < states else 0.0  # This clears the padding.

    pending = 0  # Where the places start of the parent whose updates are still to be applied.
    last_gain = 0.0
    for sweep in range(_SWEEPS):
        gain = 0.0
        for parent in range(parents):
            for stratum in range(strata):
                total = _update_odds(work, stratum, places[np.uint64(pending + stratum)], width)
                row = places[np.uint64(parent * stride + stratum)]
                _add_row(work, stratum, row, width, work.sizes[stratum] / total)
            pending = parent * stride
            for place in range(starts[parent], starts[parent + 1]):
                fitted = _take_sum(work, place) + _PRIOR_CASES
                update = (observed[place] + _PRIOR_CASES) / fitted
                work.updates[place] = update
                work.effects[place] *= update
                gain += (update - 1) * (update - 1) * fitted / 2
        rate = min(gain / last_gain, _SLOWEST) if sweep > 1 else 0.5
        if gain * unit * rate / (1 - rate) < _TOLERANCE:
            break
        last_gain = gain

    likelihood = 0.0
    for place in range(starts[parents]):
        if observed[place]:
            likelihood += observed[place] * math.log(work.effects[place])
    for stratum in range(strata):
        total = _update_odds(work, stratum, places[np.uint64(pending + stratum)], width)
        likelihood -= work.sizes[stratum] * math.log(total)
    return likelihood * unit
