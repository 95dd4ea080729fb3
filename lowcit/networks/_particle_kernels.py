"""Sequential Monte Carlo over each row's missing cells, in a network of any families.

Nodes are numbered in topological order, and a missing cell is NaN. The missing cells of a row fall
into blocks that share no family. A block's cells are drawn in order. Each draw chooses among
candidates (every state, or stratified values) by the observed children that it completes, so a
block of one cell is summed exactly, or integrated by quadrature.
"""

import math
from typing import NamedTuple

import numpy as np

from lowcit.support.jit import draw_below, inlined_kernel, inner_kernel, lean_kernel

_CANDIDATES = 8
_PRIMES = (2.0, 3.0, 7.0, 11.0, 13.0, 17.0, 19.0, 23.0)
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


class Task(NamedTuple):
    target: int
    """The node to answer for, or -1."""
    draws: int
    """1 to fill in the cells that have an observed descendant, and 2 to fill in all."""
    candidates: int
    """For a block's first cell."""
    growth: float = 0.0
    floor: float = 0.0
    ceiling: float = 0.0
    """With a growth, the answer is the mean of exp(growth * target), which follows its tangent
    below the floor and is level above the ceiling."""


class Scratch(NamedTuple):
    particles: np.ndarray
    """[now or next, particle, node]"""
    weights: np.ndarray
    lists: np.ndarray
    """For each node: whether it is needed, whether it is in a block so far, and the last missing
    cell of its family; then the present block."""
    candidates: np.ndarray
    """Their values, their weights, and the logits of a family."""


@inlined_kernel
def _uniform(seed: np.ndarray) -> float:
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
def _log_density(model: Model, node: int, cells: np.ndarray, sums: np.ndarray) -> float:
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
def _propose(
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
def _weigh(
    model: Model, scratch: Scratch, node: int, cells: np.ndarray, count: int, upto: int
) -> float:
    """Weigh the candidates by the children whose families are complete once `upto` is drawn.

    The weights then sum to one; returns the log of their sum before.
    """
    values, logs, sums = scratch.candidates[0], scratch.candidates[1], scratch.candidates[2]
    for at in range(model.bounds[node, 1], model.bounds[node, 2]):
        child = model.links[at]
        if 0 <= scratch.lists[2, child] <= upto:
            for candidate in range(count):
                cells[node] = values[candidate]
                logs[candidate] += _log_density(model, child, cells, sums)
    return _normalise(logs, count)


@inner_kernel
def _normalise(logs: np.ndarray, count: int) -> float:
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
def _pick(weights: np.ndarray, count: int, level: float) -> int:
    for at in range(count - 1):
        level -= weights[at]
        if level < 0:
            return at
    return count - 1


@inner_kernel
def _record(
    model: Model, candidates: np.ndarray, count: int, task: Task, weight: float, answer: np.ndarray
) -> None:
    """Add to each state's probability, or to the mean of the value or of its exponential."""
    for at in range(count):
        value, share = candidates[0, at], weight * candidates[1, at]
        if model.states[task.target]:
            answer[at] += share
        elif task.growth:
            curved = math.exp(task.growth * min(max(value, task.floor), task.ceiling))
            answer[0] += share * curved * (1 + task.growth * min(value - task.floor, 0))
        else:
            answer[0] += share * value


@inner_kernel
def _gather(model: Model, lists: np.ndarray, row: np.ndarray, first: int) -> int:
    """List the block of a missing cell, in order; returns its size."""
    block, size, done = lists[3], 1, 0
    block[0], lists[1, first] = first, 1
    while done < size:
        node, done = block[done], done + 1
        for link in range(model.bounds[node, 1] - 1, model.bounds[node, 2]):
            child = node if link < model.bounds[node, 1] else model.links[link]
            if lists[2, child] < 0:
                continue
            for at in range(model.bounds[child, 0], model.bounds[child, 1] + 1):
                member = model.links[at] if at < model.bounds[child, 1] else child
                if np.isnan(row[member]) and not lists[1, member]:
                    place, size, lists[1, member] = size, size + 1, 1
                    block[place] = member
    for end in range(1, size):
        while end and block[end] < block[end - 1]:
            block[end], block[end - 1], end = block[end - 1], block[end], end - 1
    return size


@inner_kernel
def _shift_through(
    model: Model, node: int, cells: np.ndarray, sums: np.ndarray, seed: np.ndarray
) -> float:
    """A shift whose candidates include the present value, so choosing again is a Gibbs step."""
    if model.states[node] or _pile_of(model, node, cells[node]) < model.families[node, 8]:
        return _uniform(seed)
    mean, log_spread = _moments(model, node, cells, sums)
    noise, numbers = (cells[node] - mean) * math.exp(-log_spread), model.numbers
    start, count = model.families[node, 5], model.families[node, 6]
    for component in range(count):
        at = start + 3 * component
        normal = (noise - numbers[at + 1]) / numbers[at + 2]
        sums[component] = math.log(numbers[at] / numbers[at + 2]) - normal**2 / 2
    _normalise(sums, count)
    at = start + 3 * _pick(sums, count, _uniform(seed))
    level = 1 / (1 + math.exp((numbers[at + 1] - noise) / numbers[at + 2] / _REACH))
    return min(max(level * (1 + int(_CANDIDATES * numbers[at])) % 1, 1e-12), 1 - 1e-12)


@inner_kernel
def _resample(scratch: Scratch, drawn: int, seed: np.ndarray) -> None:
    """Systematically, after which all weigh alike."""
    particles, weights, block = scratch.particles, scratch.weights, scratch.lists[3]
    count, source = len(weights), 0
    left = _uniform(seed) / count - weights[0]
    for particle in range(count):
        while left > 0 and source < count - 1:
            source += 1
            left -= weights[source]
        left += 1 / count
        for at in range(drawn):
            particles[1, particle, block[at]] = particles[0, source, block[at]]
    for particle in range(count):
        weights[particle] = 1 / count
        for at in range(drawn):
            particles[0, particle, block[at]] = particles[1, particle, block[at]]


@inner_kernel
def _filter(
    model: Model, scratch: Scratch, size: int, task: Task, answer: np.ndarray, seed: np.ndarray
) -> float:
    """Fill a block's cells in every particle; returns the log-probability of its observed cells."""
    particles, weights, candidates = scratch.particles[0], scratch.weights, scratch.candidates
    block, many, target = scratch.lists[3], len(weights), task.target
    # All particles are alike so far, and share the first candidates.
    node, level = block[0], _uniform(seed)
    count = _propose(
        model, node, particles[0], candidates, task.candidates, level if task.draws else 0.5
    )
    score = _weigh(model, scratch, node, particles[0], count, node)
    if size == 1 and node == target:
        _record(model, candidates, count, task, 1.0, answer)
        return score
    level, chosen = _uniform(seed) / many - candidates[1, 0], 0
    for particle in range(many):
        while level > 0 and chosen < count - 1:
            chosen += 1
            level -= candidates[1, chosen]
        particles[particle, node], weights[particle] = candidates[0, chosen], 1 / many
        level += 1 / many
    for at in range(1, size):
        node, squares = block[at], 0.0
        for particle in range(many):
            squares += weights[particle] ** 2
        if squares * many > 2:
            _resample(scratch, at, seed)
        # Neighbouring particles get levels far apart, along an irrational step of the node's own.
        shift, level, step = _uniform(seed), _uniform(seed), math.sqrt(_PRIMES[at % len(_PRIMES)])
        for particle in range(many):
            cells = particles[particle]
            shift, level = (shift + 0.6180339887) % 1 * (1 - 2e-9) + 1e-9, (level + step) % 1
            count = _propose(model, node, cells, candidates, _CANDIDATES, shift)
            gain = _weigh(model, scratch, node, cells, count, node)
            weights[particle] = math.log(weights[particle]) + gain
            cells[node] = candidates[0, _pick(candidates[1], count, level)]
        score += _normalise(weights, many)
    if target < 0:
        return score
    # The answer comes from a last Gibbs step, given each particle's other cells.
    for particle in range(many):
        cells = particles[particle]
        shift = _shift_through(model, target, cells, candidates[2], seed)
        count = _propose(model, target, cells, candidates, _CANDIDATES, shift)
        _weigh(model, scratch, target, cells, count, len(cells))
        _record(model, candidates, count, task, weights[particle], answer)
    return score


@lean_kernel
def sample(
    model: Model,
    scratch: Scratch,
    task: Task,
    rows: np.ndarray,
    is_set: np.ndarray,
    answers: np.ndarray,
    seed: np.ndarray,
) -> None:
    """Answer for the target in each row or, without one, give the row's log-probability."""
    lists, nodes, first_seed = scratch.lists, rows.shape[1], seed[0]
    needed, met, last = lists[0], lists[1], lists[2]
    for at in range(len(rows)):
        row, answer = rows[at], answers[at]
        if not task.draws:  # so that no answer depends on which other rows were asked about
            seed[0] = first_seed
        # A missing cell with nothing observed below it sums to one, and so is left out.
        for node in range(nodes):
            needed[node] = not np.isnan(row[node]) or node == task.target or task.draws > 1
            met[node] = 0
        for node in range(nodes - 1, -1, -1):
            last[node] = node if needed[node] and np.isnan(row[node]) else -1
            if last[node] < 0 and (not needed[node] or is_set[at, node]):
                continue
            for link in range(model.bounds[node, 0], model.bounds[node, 1]):
                parent = model.links[link]
                needed[parent] = 1
                if np.isnan(row[parent]):
                    last[node] = max(last[node], parent)
            if last[node] < 0 and task.target < 0 and not task.draws:
                answer[0] += _log_density(model, node, row, scratch.candidates[2])
        for particle in range(len(scratch.weights)):
            for node in range(nodes):
                scratch.particles[0, particle, node] = row[node]
        for node in range(nodes):
            if last[node] != node or met[node] or (task.target >= 0 and node != task.target):
                continue
            size = _gather(model, lists, row, node)
            score = _filter(model, scratch, size, task, answer, seed)
            if task.target < 0:
                answer[0] += score
            if task.draws:
                chosen = _pick(scratch.weights, len(scratch.weights), _uniform(seed))
                for member in range(size):
                    row[lists[3, member]] = scratch.particles[0, chosen, lists[3, member]]
    if not task.draws:
        seed[0] = first_seed
