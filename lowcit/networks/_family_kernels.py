"""One node given its parents: its density, and candidates for its missing cell."""

import math
from typing import NamedTuple

import numpy as np

from lowcit.support.jit import draw_below, inlined_kernel, inner_kernel

CANDIDATES = 8
"""For a measurement, in each particle."""
_REACH = 0.7
"""The scale of the logistic distribution that proposes a standard normal value, with its tails."""


class Model(NamedTuple):
    states: np.ndarray
    """0 for a measurement."""
    bounds: np.ndarray
    """For each node: where its parents start in `links`, where its children do, and their end."""
    links: np.ndarray
    families: np.ndarray
    """For each node: the start of its table in `numbers`, or -1; the four bounds in `terms` of its
    logits, its mean and its spread; and the start in `numbers` and count of its noise's components,
    and of its piles."""
    terms: np.ndarray
    """For each of two axes its node, its knots' start in `numbers` and their count; then the start
    of the values."""
    numbers: np.ndarray


@inlined_kernel
def uniform(seed: np.ndarray) -> float:
    return (draw_below(seed, 2**30) + 0.5) / 2**30


@inlined_kernel
def _locate(numbers: np.ndarray, start: int, count: int, value: float) -> tuple[int, float]:
    """The knot at or below a value, and how far on it lies towards the next."""
    if count == 1 or value <= numbers[start]:
        return 0, 0.0
    low, high = 0, count - 1
    if value >= numbers[start + high]:
        return high, 0.0
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if numbers[start + middle] <= value else (low, middle)
    return low, (value - numbers[start + low]) / (numbers[start + high] - numbers[start + low])


@inlined_kernel
def _add_terms(
    terms: np.ndarray,
    numbers: np.ndarray,
    first: int,
    last: int,
    cells: np.ndarray,
    sums: np.ndarray,
    outputs: int,
) -> None:
    for output in range(outputs):
        sums[output] = 0.0
    for term in range(first, last):
        if outputs == 1 and terms[term, 5] == 1:  # most terms, and so worth a way of their own
            a, onward = _locate(numbers, terms[term, 1], terms[term, 2], cells[terms[term, 0]])
            low = numbers[terms[term, 6] + a]
            sums[0] += low + onward * (numbers[terms[term, 6] + a + (onward > 0)] - low)
            continue
        a, onward = _locate(numbers, terms[term, 1], terms[term, 2], cells[terms[term, 0]])
        b, across = _locate(numbers, terms[term, 4], terms[term, 5], cells[terms[term, 3]])
        for i in range(1 + (onward > 0)):
            for j in range(1 + (across > 0)):
                share = (onward if i else 1 - onward) * (across if j else 1 - across)
                start = terms[term, 6] + ((a + i) * terms[term, 5] + b + j) * outputs
                for output in range(outputs):
                    sums[output] += share * numbers[start + output]


@inner_kernel
def _log_chances(model: Model, node: int, cells: np.ndarray, logs: np.ndarray) -> None:
    """Of each of a node's states; or of each of a measurement's piles, and then of no pile."""
    states, start = model.states[node] or model.families[node, 8] + 1, model.families[node, 0]
    if start >= 0:
        stratum = 0
        for at in range(model.bounds[node, 0], model.bounds[node, 1]):
            stratum = stratum * model.states[model.links[at]] + int(cells[model.links[at]])
        for state in range(states):
            logs[state] = model.numbers[start + stratum * states + state]
        return
    first, last = model.families[node, 1], model.families[node, 2]
    _add_terms(model.terms, model.numbers, first, last, cells, logs, states)
    top, total = -np.inf, 0.0
    for state in range(states):
        top = max(top, logs[state])
    for state in range(states):
        total += math.exp(logs[state] - top)
    top += math.log(total)
    for state in range(states):
        logs[state] -= top


@inlined_kernel
def _moments(model: Model, node: int, cells: np.ndarray, sums: np.ndarray) -> tuple[float, float]:
    """A measurement's mean, and the log of its spread."""
    first, middle, last = model.families[node, 2], model.families[node, 3], model.families[node, 4]
    _add_terms(model.terms, model.numbers, first, middle, cells, sums, 1)
    mean = sums[0]
    _add_terms(model.terms, model.numbers, middle, last, cells, sums, 1)
    return mean, sums[0]


@inlined_kernel
def _pile_of(model: Model, node: int, value: float) -> int:
    """The number of piles stands for none."""
    for pile in range(model.families[node, 8]):
        if abs(model.numbers[model.families[node, 7] + pile] - value) < 1e-12:
            return pile
    return model.families[node, 8]


@inlined_kernel
def log_density(model: Model, node: int, cells: np.ndarray, sums: np.ndarray) -> float:
    if model.states[node]:
        _log_chances(model, node, cells, sums)
        return sums[int(cells[node])]
    log_chance = 0.0
    if model.families[node, 8]:
        _log_chances(model, node, cells, sums)
        pile = _pile_of(model, node, cells[node])
        log_chance = sums[pile]
        if pile < model.families[node, 8]:
            return log_chance
    mean, log_spread = _moments(model, node, cells, sums)
    noise, numbers = (cells[node] - mean) * math.exp(-log_spread), model.numbers
    start, count, top, total = model.families[node, 5], model.families[node, 6], np.inf, 0.0
    for at in range(count):
        sums[at] = ((noise - numbers[start + 3 * at + 1]) / numbers[start + 3 * at + 2]) ** 2 / 2
        top = min(top, sums[at])
    for at in range(count):
        total += numbers[start + 3 * at] / numbers[start + 3 * at + 2] * math.exp(top - sums[at])
    return log_chance + math.log(total / math.sqrt(2 * math.pi)) - top - log_spread


@inner_kernel
def propose(
    model: Model, node: int, cells: np.ndarray, candidates: np.ndarray, count: int, shift: float
) -> int:
    """Candidates for a cell and their log-weights under its own family; returns their number."""
    values, logs, numbers = candidates[0], candidates[1], model.numbers
    if model.states[node]:
        _log_chances(model, node, cells, logs)
        for state in range(model.states[node]):
            values[state] = state
        return model.states[node]
    mean, log_spread = _moments(model, node, cells, logs)
    spread, start, components = (
        math.exp(log_spread),
        model.families[node, 5],
        model.families[node, 6],
    )
    made, log_chance = model.families[node, 8], 0.0
    if made:
        _log_chances(model, node, cells, logs)
        log_chance = logs[made]
        for pile in range(made):
            values[pile] = numbers[model.families[node, 7] + pile]
    for at in range(start, start + 3 * components, 3):
        # Each component has candidates of its own, so that a rare one is never missed.
        strata = 1 + int(count * numbers[at])
        for stratum in range(strata):
            level = (stratum + shift) / strata
            normal = _REACH * math.log(level / (1 - level))
            values[made] = mean + spread * (numbers[at + 1] + numbers[at + 2] * normal)
            width = _REACH / (level * (1 - level) * strata * math.sqrt(2 * math.pi))
            logs[made] = log_chance + math.log(numbers[at] * width) - normal**2 / 2
            made += 1
    return made


@inner_kernel
def normalise(logs: np.ndarray, count: int) -> float:
    top, total = -np.inf, 0.0
    for at in range(count):
        top = max(top, logs[at])
    for at in range(count):
        logs[at] = math.exp(logs[at] - top)
        total += logs[at]
    for at in range(count):
        logs[at] /= total
    return top + math.log(total)


@inner_kernel
def pick(weights: np.ndarray, count: int, level: float) -> int:
    for at in range(count - 1):
        level -= weights[at]
        if level < 0:
            return at
    return count - 1


@inner_kernel
def shift_through(
    model: Model, node: int, cells: np.ndarray, sums: np.ndarray, seed: np.ndarray
) -> float:
    """A shift whose candidates include the present value, so choosing again is a Gibbs step."""
    if model.states[node] or _pile_of(model, node, cells[node]) < model.families[node, 8]:
        return uniform(seed)
    mean, log_spread = _moments(model, node, cells, sums)
    noise, numbers = (cells[node] - mean) * math.exp(-log_spread), model.numbers
    start, count = model.families[node, 5], model.families[node, 6]
    for component in range(count):
        at = start + 3 * component
        normal = (noise - numbers[at + 1]) / numbers[at + 2]
        sums[component] = math.log(numbers[at] / numbers[at + 2]) - normal**2 / 2
    normalise(sums, count)
    at = start + 3 * pick(sums, count, uniform(seed))
    level = (1 + math.tanh((noise - numbers[at + 1]) / numbers[at + 2] / _REACH / 2)) / 2
    return min(max(level * (1 + int(CANDIDATES * numbers[at])) % 1, 1e-12), 1 - 1e-12)
