"""The score of a category whose counted parents' effects add up, on the scale of log-odds.

A table needs a row of chances for each joint state of the parents. This multinomial logistic model
needs one for each state of each, so it can afford ten parents.
"""

import math
from dataclasses import dataclass

import numpy as np

from lowcit.data._count_kernels import STATE_BITS, STATE_MASK, tabulate
from lowcit.data._layout import Counts, Scratch
from lowcit.support.jit import inner_kernel
from lowcit.support.structs import Struct

MAX_ADDITIVE_PARENTS = 16
_MAX_STRATA, _MAX_CHANCES, _MAX_EFFECTS = 2**16, 2**20, 2**14
_SWEEPS, _TOLERANCE = 16, 0.05
_PRIOR_CASES = 0.01
"""Keeps a state that was never seen beside a parent's from having an infinite effect."""


@dataclass(frozen=True)
class AdditiveScratch(Struct):
    strata: np.ndarray
    """[member, stratum]: the parents' states."""
    sizes: np.ndarray
    chances: np.ndarray
    """For each state of the child, its fitted odds in each stratum. The long loops run on these."""
    totals: np.ndarray
    margins: np.ndarray
    """Observed and expected counts, and effects, by parent, its state and the child's."""

    @classmethod
    def empty(cls) -> "AdditiveScratch":
        return cls(
            np.empty((MAX_ADDITIVE_PARENTS + 1, _MAX_STRATA), np.uint16),
            np.empty(_MAX_STRATA, np.int64),
            np.empty(_MAX_CHANCES),
            np.empty(_MAX_CHANCES // 2),
            np.empty((3, _MAX_EFFECTS)),
        )


@inner_kernel
def count_effects(counts: Counts, family: np.ndarray) -> int:
    """The model's free parameters. The child comes last."""
    effects = 1
    for parent in family[:-1]:
        effects += counts.states[parent] - 1
    return effects * (counts.states[family[-1]] - 1)


@inner_kernel
def fit_additive(
    counts: Counts, scratch: Scratch, work: AdditiveScratch, family: np.ndarray, needed: float
) -> float:
    """The greatest log-likelihood, or -inf if there is no room to find it or it is below `needed`.

    The child comes last, and a filter may come first. No other cell may be missing.
    """
    states, effects, cells = counts.states[family[-1]], 0, 1.0
    for parent in family[:-1]:
        effects, cells = effects + counts.states[parent] * states, cells * counts.states[parent]
    rows, observed = len(counts.weights), work.margins[0]
    tabled = cells <= _MAX_STRATA and cells * states < min(len(scratch.dense), _MAX_CHANCES)
    if effects > _MAX_EFFECTS or not (tabled or rows * states <= _MAX_CHANCES):
        return -math.inf
    for at in range(effects):
        observed[at] = 0.0
    if not tabled:  # each row is a stratum
        sizes, row_filter, start = scratch.counts, counts.filter_of[family[-1]], 0
        for row in range(rows):
            kept = row_filter < 0 or counts.codes[row_filter, row] == 0
            sizes[row] = counts.weights[row] * kept
        for parent in family[:-1]:
            for row in range(rows):
                state = min(counts.codes[parent, row], counts.states[parent] - 1)
                observed[start + state * states + counts.codes[family[-1], row]] += sizes[row]
            start += counts.states[parent] * states
        return _scale(counts, work, family, counts.codes, family, sizes[:rows], needed)
    strata, last, places = -1, -1, scratch.lists[3]
    for cell in range(tabulate(counts, scratch, family)):
        key, start = scratch.keys[cell], effects
        if key >> STATE_BITS != last:
            strata, last = strata + 1, key >> STATE_BITS
            work.sizes[strata], number = 0, last >> STATE_BITS
            work.strata[len(family) - 2, strata] = last & STATE_MASK
            for at in range(len(family) - 3, -1, -1):
                work.strata[at, strata] = number % counts.states[family[at]]
                number //= counts.states[family[at]]
        work.sizes[strata] += scratch.counts[cell]
        for at in range(len(family) - 2, -1, -1):
            start, places[at] = start - counts.states[family[at]] * states, at
            place = start + work.strata[at, strata] * states + (key & STATE_MASK)
            observed[place] += scratch.counts[cell]
    return _scale(counts, work, family, work.strata, places, work.sizes[: strata + 1], needed)


@inner_kernel
def _scale(
    counts: Counts,
    work: AdditiveScratch,
    family: np.ndarray,
    codes: np.ndarray,
    places: np.ndarray,
    sizes: np.ndarray,
    needed: float,
) -> float:
    """Iterative proportional fitting. `codes[places[at]]` has each stratum's state of a parent."""
    observed, ratios, effects = work.margins[0], work.margins[1], work.margins[2]
    chances, totals, prior = work.chances, work.totals, _PRIOR_CASES
    states, strata = np.uint64(counts.states[family[-1]]), np.uint64(len(sizes))
    for at in range(states * strata):
        chances[at] = 1.0
    for stratum in range(strata):
        totals[stratum] = states
    for sweep in range(_SWEEPS):
        start, gain = np.uint64(0), 0.0
        for at in range(len(family) - 1):
            width, column = np.uint64(counts.states[family[at]]), codes[places[at]]
            top = np.uint16(width - np.uint64(1))
            for stratum in range(strata):
                totals[stratum] = sizes[stratum] / totals[stratum]
            end = start + width * states
            for place in range(start, end):
                ratios[place] = 0.0
            for state in range(states):
                first, base = state * strata, start + state
                for stratum in range(strata):
                    cell = base + np.uint64(min(column[stratum], top)) * states
                    ratios[cell] += totals[stratum] * chances[first + stratum]
            for place in range(start, end):
                gain += (observed[place] - ratios[place]) ** 2 / (ratios[place] + prior) / 2
                ratios[place] = (observed[place] + prior) / (ratios[place] + prior)
                effects[place] = ratios[place] * (effects[place] if sweep else 1.0)
            for state in range(states):
                first, base, kept = state * strata, start + state, 1.0 if state else 0.0
                for stratum in range(strata):
                    cell = base + np.uint64(min(column[stratum], top)) * states
                    chances[first + stratum] = chance = chances[first + stratum] * ratios[cell]
                    totals[stratum] = totals[stratum] * kept + chance
            start = end
        converged = gain * counts.unit < _TOLERANCE or sweep == _SWEEPS - 1
        if not converged and sweep not in (1, 2, 4, 8):  # logarithms cost a good part of a sweep
            continue
        likelihood = 0.0
        for place in range(start):
            likelihood += observed[place] * math.log(effects[place]) if observed[place] else 0.0
        for stratum in range(strata):
            likelihood -= sizes[stratum] * math.log(totals[stratum])
        if converged:
            return likelihood * counts.unit
        # Gains shrink from sweep to sweep, so this is more than the rest can bring.
        if (likelihood + gain * (_SWEEPS - 1 - sweep)) * counts.unit < needed:
            break
    return -math.inf
