"""Sequential Monte Carlo over each row's missing cells, in a network of any families.

Nodes are numbered in topological order, and a missing cell is NaN. The missing cells of a row fall
into blocks that share no family. A block's cells are drawn in order. Each draw chooses among
candidates (every state, or stratified values) by the observed children that it completes, so a
block of one cell is summed exactly, or integrated by quadrature.
"""

import math
from typing import NamedTuple

import numpy as np

from lowcit.networks._family_kernels import (
    CANDIDATES,
    Model,
    log_density,
    normalise,
    pick,
    propose,
    shift_through,
    uniform,
)
from lowcit.support.jit import inner_kernel, lean_kernel

_PRIMES = (2.0, 3.0, 7.0, 11.0, 13.0, 17.0, 19.0, 23.0)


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
                logs[candidate] += log_density(model, child, cells, sums)
    return normalise(logs, count)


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
def _resample(scratch: Scratch, drawn: int, seed: np.ndarray) -> None:
    """Systematically, after which all weigh alike."""
    particles, weights, block = scratch.particles, scratch.weights, scratch.lists[3]
    count, source = len(weights), 0
    left = uniform(seed) / count - weights[0]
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
    node, level = block[0], uniform(seed)
    count = propose(
        model, node, particles[0], candidates, task.candidates, level if task.draws else 0.5
    )
    score = _weigh(model, scratch, node, particles[0], count, node)
    if size == 1 and node == target:
        _record(model, candidates, count, task, 1.0, answer)
        return score
    level, chosen = uniform(seed) / many - candidates[1, 0], 0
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
        shift, level, step = uniform(seed), uniform(seed), math.sqrt(_PRIMES[at % len(_PRIMES)])
        for particle in range(many):
            cells = particles[particle]
            shift, level = (shift + 0.6180339887) % 1 * (1 - 2e-9) + 1e-9, (level + step) % 1
            count = propose(model, node, cells, candidates, CANDIDATES, shift)
            gain = _weigh(model, scratch, node, cells, count, node)
            weights[particle] = math.log(weights[particle] + 1e-300) + gain
            cells[node] = candidates[0, pick(candidates[1], count, level)]
        score += normalise(weights, many)
    if target < 0:
        return score
    # The answer comes from a last Gibbs step, given each particle's other cells.
    for particle in range(many):
        cells = particles[particle]
        shift = shift_through(model, target, cells, candidates[2], seed)
        count = propose(model, target, cells, candidates, CANDIDATES, shift)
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
                answer[0] += log_density(model, node, row, scratch.candidates[2])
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
                chosen = pick(scratch.weights, len(scratch.weights), uniform(seed))
                for member in range(size):
                    row[lists[3, member]] = scratch.particles[0, chosen, lists[3, member]]
    if not task.draws:
        seed[0] = first_seed
