"""The score of a category whose counted parents' effects add up, on the scale of log-odds.

A table needs a row of chances for each joint state of the parents. This multinomial logistic model
needs one for each state of each, so it can afford ten parents. A row holds the child's states,
padded with zeros to whole vectors.
"""

import math
from dataclasses import dataclass

import numba
import numpy as np

from lowcit.data._count_kernels import STATE_BITS, STATE_MASK
from lowcit.data._layout import Counts, Scratch, aligned_words
from lowcit.families._vectors import FLOATS, add_multiple, multiply
from lowcit.support.jit import inlined_kernel, inner_kernel
from lowcit.support.structs import Struct

MAX_ADDITIVE_PARENTS = 16
_MAX_CHANCES, _MAX_EFFECTS = 2**21, 2**14
_SWEEPS, _TOLERANCE, _SLOWEST = 16, 0.1, 0.8
"""Fitting ends once about so many nats remain, judged by how fast the gains shrink."""
_PRIOR_CASES = 0.01
"""Keeps a state that was never seen beside a parent's from having an infinite effect."""
_OBSERVED, _EFFECTS, _FACTORS = range(3)
_BANKS, _BANK = 4, _MAX_EFFECTS + 72
"""Strata take turns among so many sums, so that no addition waits for the last."""


@dataclass(frozen=True)
class AdditiveScratch(Struct):
    places: np.ndarray
    """[parent, stratum], flat: where the row of that parent's state starts in `margins`."""
    sizes: np.ndarray
    chances: np.ndarray
    """A row of fitted odds for each stratum."""
    margins: np.ndarray
    """Three arrays, each with a row for each state of each parent."""
    sums: np.ndarray
    """One such array for each bank."""

    @classmethod
    def of(cls, counts: Counts) -> "AdditiveScratch":
        rows = len(counts.weights)
        strata, chances = min(rows, _MAX_CHANCES // FLOATS), rows * (counts.states.max() + FLOATS)
        return cls(
            np.empty((MAX_ADDITIVE_PARENTS + 1) * strata, np.uint16),
            np.empty(strata),
            aligned_words(1, min(chances, _MAX_CHANCES), np.empty)[0].view(float),
            aligned_words(_FACTORS + 1, _MAX_EFFECTS, np.empty).view(float),
            aligned_words(1, _BANKS * _BANK, np.empty)[0].view(float),
        )


@inner_kernel
def fit_additive(
    counts: Counts, scratch: Scratch, work: AdditiveScratch, family: np.ndarray, found: int
) -> float:
    """The greatest log-likelihood, or -inf if there is no room to find it.

    The child comes last, and a filter may come first. No other cell may be missing. `scratch` holds
    so many cells of the family's table, in their own numbering; or if -1, each row is a stratum.
    """
    parents, child = len(family) - 1, family[len(family) - 1]
    width, starts = counts.states[child] + FLOATS - 1 & -FLOATS, scratch.lists[3]
    starts[0], strata, number = 0, 0, -1
    for at in range(parents):
        starts[at + 1] = starts[at] + counts.states[family[at]] * width
    room = len(counts.weights) if found < 0 else found
    if starts[parents] > _MAX_EFFECTS or room * width > _MAX_CHANCES:
        return -math.inf
    for cell in range(room):
        if found < 0:
            key, size = cell << STATE_BITS | counts.codes[child, cell], counts.weights[cell]
            if counts.filter_of[child] >= 0 and counts.codes[counts.filter_of[child], cell]:
                continue
        else:
            key, size = scratch.keys[cell], scratch.counts[cell]
        if key >> STATE_BITS != number:
            number, left = key >> STATE_BITS, np.uint32(key >> 2 * STATE_BITS)
            for at in range(parents - 1, -1, -1):
                states = np.uint32(counts.states[family[at]])
                if found < 0:
                    state = min(counts.codes[family[at], cell], states - 1)
                elif at == parents - 1:
                    state = number & STATE_MASK
                else:
                    left, state = np.uint32(left // states), numba.int64(left % states)
                work.places[np.uint64(at * room + strata)] = starts[at] + state * width
            for lane in range(strata * width, (strata + 1) * width):
                work.chances[np.uint64(lane)] = 0.0
            work.sizes[strata], strata = 0.0, strata + 1
        work.sizes[np.uint64(strata - 1)] += size
        work.chances[np.uint64((strata - 1) * width + (key & STATE_MASK))] = size
    return _scale(work, starts, parents, room, strata, counts.states[child], counts.unit)


@inlined_kernel
def _add_row(work: AdditiveScratch, stratum: int, place: int, width: int, share: float) -> None:
    """Add a multiple of a stratum's row to the sums at this place, in the stratum's own bank."""
    first, place, lane = stratum * width, place + (stratum & _BANKS - 1) * _BANK, 0
    while True:
        add_multiple(work.sums, place + lane, work.chances, first + lane, share)
        if (lane := lane + FLOATS) >= width:
            return


@inlined_kernel
def _take_sum(work: AdditiveScratch, place: int) -> float:
    total = 0.0
    for bank in range(_BANKS):
        total += work.sums[np.uint64(place + bank * _BANK)]
        work.sums[np.uint64(place + bank * _BANK)] = 0.0
    return total


@inlined_kernel
def _apply(work: AdditiveScratch, stratum: int, place: int, width: int) -> float:
    """Multiply a stratum's odds by the row of factors at this place, and sum them."""
    first, factors = stratum * width, work.margins[_FACTORS]
    total, lane = multiply(work.chances, first, factors, place), FLOATS
    while lane < width:
        total += multiply(work.chances, first + lane, factors, place + lane)
        lane += FLOATS
    return total


@inner_kernel
def _scale(
    work: AdditiveScratch,
    starts: np.ndarray,
    parents: int,
    room: int,
    strata: int,
    states: int,
    unit: float,
) -> float:
    """Iterative proportional fitting, from the counts that `chances` holds.

    One parent's factors are applied in the next one's pass.
    """
    observed, effects = work.margins[_OBSERVED], work.margins[_EFFECTS]
    width, factors, before, earlier = states + FLOATS - 1 & -FLOATS, work.margins[_FACTORS], 0, 0.0
    for place in range(starts[parents]):
        _take_sum(work, place)  # which clears it
    for at in range(parents):
        for stratum in range(strata):
            _add_row(work, stratum, work.places[np.uint64(at * room + stratum)], width, 1.0)
    for place in range(np.uint64(strata * width)):
        work.chances[place] = 1.0
    for place in range(starts[parents]):
        observed[place], effects[place] = _take_sum(work, place), 1.0
        factors[place] = place % width < states
    for sweep in range(_SWEEPS):
        gain = 0.0
        for at in range(parents):
            for stratum in range(strata):
                total = _apply(work, stratum, work.places[np.uint64(before + stratum)], width)
                place = work.places[np.uint64(at * room + stratum)]
                _add_row(work, stratum, place, width, work.sizes[stratum] / total)
            before = at * room
            for place in range(starts[at], starts[at + 1]):
                fitted = _take_sum(work, place) + _PRIOR_CASES
                factors[place] = factor = (observed[place] + _PRIOR_CASES) / fitted
                gain += (factor - 1) * (factor - 1) * fitted / 2
                effects[place] *= factor
        rate = min(gain / earlier, _SLOWEST) if sweep > 1 else 0.5
        if gain * unit * rate / (1 - rate) < _TOLERANCE:
            break
        earlier = gain
    likelihood = 0.0
    for place in range(starts[parents]):
        likelihood += observed[place] * math.log(effects[place]) if observed[place] else 0.0
    for stratum in range(strata):
        total = _apply(work, stratum, work.places[np.uint64(before + stratum)], width)
        likelihood -= work.sizes[stratum] * math.log(total)
    return likelihood * unit
