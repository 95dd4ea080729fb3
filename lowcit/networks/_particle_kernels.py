"""Sequential Monte Carlo over each row's missing cells, in a network of any families.

Nodes are numbered in topological order, and a missing cell is NaN. The missing cells of a row fall
into blocks that share no family. A block's cells are drawn in order. Each draw chooses among
candidates (every state, or stratified values) by the observed children that it completes, so a
block of one cell is summed exactly, or integrated by quadrature.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowcit.networks._family_kernels import (
    CANDIDATES,
    FamilyScratch,
    Model,
    add_log_densities,
    links_of,
    normalise,
    pick,
    propose,
    settle,
    shift_through,
    uniform,
)
from lowcit.support.jit import inlined_kernel, inner_kernel, lean_kernel
from lowcit.support.structs import Struct

_GOLDEN_STEP = 0.6180339887
"""The shift of the candidates moves on by this from one particle to the next. Multiples of the
golden ratio spread evenly between 0 and 1."""
_PRIMES = (2.0, 3.0, 7.0, 11.0, 13.0, 17.0, 19.0, 23.0)
"""The roots of these are the steps of the levels at which particles choose. Five is left out,
because its root is in a rational relation with the golden ratio."""


class Task(NamedTuple):
    """What to do in each row: answer for a target, fill in cells, or else score the row."""

    first_candidates: int
    """About how many values a block's first cell chooses among."""
    target: int = -1
    """The node to answer for, or -1."""
    fills: bool = False
    """Whether to fill in the missing cells that have an observed descendant."""
    fills_all: bool = False
    """Whether to fill in the other missing cells as well."""
    growth: float = 0.0
    """With a growth, the answer is the mean of exp(growth * target), which follows its tangent
    below the floor and is level above the ceiling."""
    floor: float = 0.0
    ceiling: float = 0.0
    lists: bool = False
    """Whether the answer lists a measurement's candidates: first how many, and then each value
    with its weight."""
    varies: bool = False
    """Whether each row gets other draws than the row before, as the answers will be pooled."""


@dataclass(frozen=True, eq=False)
class ParticleScratch(Struct):
    """Room for the work on one row."""

    particles: np.ndarray
    """[particle, node]"""
    resampled: np.ndarray
    """[particle, node]: the next generation, while it is being drawn."""
    weights: np.ndarray
    """[particle]"""
    needed: np.ndarray
    """[node]: whether the task depends on its cell."""
    last_missing: np.ndarray
    """[node]: the last missing cell of its family; -1 if it has none, or does not count."""
    gathered: np.ndarray
    """[node]: whether it is in one of the blocks so far."""
    block: np.ndarray
    """The nodes of the present block, in order."""
    candidates: np.ndarray
    """The values that the present cell may take."""
    candidate_weights: np.ndarray
    """As `propose` leaves them these are logarithms, and after `_weigh` they sum to one."""
    family: FamilyScratch


def new_scratch(model: Model, particles: int, candidates: int) -> ParticleScratch:
    nodes = len(model.states)
    return ParticleScratch(
        particles=np.zeros((particles, nodes)),
        resampled=np.zeros((particles, nodes)),
        weights=np.zeros(particles),
        needed=np.zeros(nodes, np.bool_),
        last_missing=np.zeros(nodes, np.int64),
        gathered=np.zeros(nodes, np.bool_),
        block=np.zeros(nodes, np.int64),
        candidates=np.zeros(candidates),
        candidate_weights=np.zeros(candidates),
        family=FamilyScratch(
            sums=np.zeros(candidates + 2),
            fixed_sums=np.zeros(candidates + 2),
            listed_terms=np.zeros(len(model.terms), np.int64),
            settled_sums=np.zeros((nodes, candidates + 2)),
            open_terms=np.zeros(len(model.terms), np.int64),
            open_ends=np.zeros(nodes, np.int64),
        ),
    )


@inner_kernel
def _weigh(
    model: Model, scratch: ParticleScratch, node: int, cells: np.ndarray, count: int, drawn: int
) -> float:
    """Weigh the candidates by the children whose families are complete up to the node `drawn`.

    The weights then sum to one; returns the log of their sum before.
    """
    links = links_of(model.bounds, node)
    candidates = scratch.candidates[:count]
    log_weights = scratch.candidate_weights
    for link in range(links.children, links.end):
        child = model.links[link]
        if 0 <= scratch.last_missing[child] <= drawn:
            add_log_densities(model, scratch.family, child, cells, node, candidates, log_weights)
    return normalise(log_weights, count)


@inner_kernel
def _record(
    states: int, scratch: ParticleScratch, count: int, task: Task, weight: float, answer: np.ndarray
) -> None:
    """Add to each state's probability, to the list, or to the mean of the value or its curve."""
    for candidate in range(count):
        value = scratch.candidates[candidate]
        share = weight * scratch.candidate_weights[candidate]
        if states:
            answer[candidate] += share
        elif task.lists:
            place = 1 + 2 * int(answer[0])
            answer[place] = value
            answer[place + 1] = share
            answer[0] += 1
        elif task.growth:
            curved = math.exp(task.growth * min(max(value, task.floor), task.ceiling))
            answer[0] += share * curved * (1 + task.growth * min(value - task.floor, 0))
        else:
            answer[0] += share * value


@inlined_kernel
def _join_block(scratch: ParticleScratch, row: np.ndarray, node: int, size: int) -> int:
    """Add a node to the block if its cell is missing and it is new; returns the block's size."""
    if scratch.gathered[node] or not np.isnan(row[node]):
        return size
    scratch.gathered[node] = True
    scratch.block[size] = node
    return size + 1


@inner_kernel
def _join_family(
    model: Model, scratch: ParticleScratch, row: np.ndarray, child: int, size: int
) -> int:
    """Add the missing cells of a family that counts to the block; returns the block's size."""
    if scratch.last_missing[child] < 0:
        return size
    settle(model, scratch.family, child, row)
    links = links_of(model.bounds, child)
    for link in range(links.parents, links.children):
        size = _join_block(scratch, row, model.links[link], size)
    return _join_block(scratch, row, child, size)


@inner_kernel
def _gather(model: Model, scratch: ParticleScratch, row: np.ndarray, missing_node: int) -> int:
    """List the block of a missing cell, in order; returns its size."""
    block = scratch.block
    size = _join_block(scratch, row, missing_node, 0)
    visited = 0
    while visited < size:
        node = block[visited]
        visited += 1
        size = _join_family(model, scratch, row, node, size)
        links = links_of(model.bounds, node)
        for link in range(links.children, links.end):
            size = _join_family(model, scratch, row, model.links[link], size)
    # This is an insertion sort, since a kernel may not allocate.
    for place in range(1, size):
        while place > 0 and block[place] < block[place - 1]:
            block[place], block[place - 1] = block[place - 1], block[place]
            place -= 1
    return size


@inner_kernel
def _spread_first_cell(scratch: ParticleScratch, node: int, count: int, seed: np.ndarray) -> None:
    """Deal the candidates out to the particles by systematic sampling, so that all weigh alike."""
    particle_count = len(scratch.weights)
    chosen = 0
    excess = uniform(seed) / particle_count - scratch.candidate_weights[0]
    for particle in range(particle_count):
        while excess > 0 and chosen < count - 1:
            chosen += 1
            excess -= scratch.candidate_weights[chosen]
        excess += 1 / particle_count
        scratch.particles[particle, node] = scratch.candidates[chosen]
        scratch.weights[particle] = 1 / particle_count


@inner_kernel
def _resample_if_uneven(scratch: ParticleScratch, cells_drawn: int, seed: np.ndarray) -> None:
    """Resample systematically, if the effective number of particles has fallen below half."""
    weights = scratch.weights
    particle_count = len(weights)
    squares = 0.0
    for particle in range(particle_count):
        squares += weights[particle] ** 2
    if not squares * particle_count > 2:
        return
    chosen = 0
    excess = uniform(seed) / particle_count - weights[0]
    for particle in range(particle_count):
        while excess > 0 and chosen < particle_count - 1:
            chosen += 1
            excess -= weights[chosen]
        excess += 1 / particle_count
        for place in range(cells_drawn):
            node = scratch.block[place]
            scratch.resampled[particle, node] = scratch.particles[chosen, node]
    for particle in range(particle_count):
        weights[particle] = 1 / particle_count
        for place in range(cells_drawn):
            node = scratch.block[place]
            scratch.particles[particle, node] = scratch.resampled[particle, node]


@inner_kernel
def _draw_later_cell(model: Model, scratch: ParticleScratch, place: int, seed: np.ndarray) -> float:
    """Draw the cell at this place of the block in every particle, and weigh the particles again.

    Returns the log-probability of the observed cells whose families this completes.
    """
    node = scratch.block[place]
    candidates = scratch.candidates
    candidate_weights = scratch.candidate_weights
    # Neighbouring particles get levels far apart, along an irrational step of the cell's own.
    shift = uniform(seed)
    level = uniform(seed)
    level_step = math.sqrt(_PRIMES[place % len(_PRIMES)])
    for particle in range(len(scratch.weights)):
        cells = scratch.particles[particle]
        # A shift of 0 or 1 would propose an infinite value.
        shift = (shift + _GOLDEN_STEP) % 1 * (1 - 2e-9) + 1e-9
        level = (level + level_step) % 1
        count = propose(
            model, scratch.family, node, cells, candidates, candidate_weights, CANDIDATES, shift
        )
        gain = _weigh(model, scratch, node, cells, count, node)
        scratch.weights[particle] = math.log(scratch.weights[particle] + 1e-300) + gain
        cells[node] = candidates[pick(candidate_weights, count, level)]
    return normalise(scratch.weights, len(scratch.weights))


@inner_kernel
def _answer(
    model: Model, scratch: ParticleScratch, task: Task, answer: np.ndarray, seed: np.ndarray
) -> None:
    """Average the target's distribution given each particle's other cells, as in a Gibbs step."""
    target = task.target
    for particle in range(len(scratch.weights)):
        cells = scratch.particles[particle]
        shift = shift_through(model, scratch.family, target, cells, seed)
        count = propose(
            model,
            scratch.family,
            target,
            cells,
            scratch.candidates,
            scratch.candidate_weights,
            CANDIDATES,
            shift,
        )
        _weigh(model, scratch, target, cells, count, len(cells))
        _record(model.states[target], scratch, count, task, scratch.weights[particle], answer)


@inner_kernel
def _filter(
    model: Model,
    scratch: ParticleScratch,
    size: int,
    task: Task,
    answer: np.ndarray,
    seed: np.ndarray,
) -> float:
    """Fill a block's cells in every particle; returns the log-probability of its observed cells."""
    # All particles are alike so far, and share the first candidates.
    node = scratch.block[0]
    cells = scratch.particles[0]
    shift = uniform(seed)
    if not (task.fills or task.varies):
        shift = 0.5  # The midpoints of the strata give the better quadrature.
    wanted = task.first_candidates
    count = propose(
        model,
        scratch.family,
        node,
        cells,
        scratch.candidates,
        scratch.candidate_weights,
        wanted,
        shift,
    )
    score = _weigh(model, scratch, node, cells, count, node)
    if size == 1 and node == task.target:
        _record(model.states[node], scratch, count, task, 1.0, answer)
        return score
    _spread_first_cell(scratch, node, count, seed)
    for place in range(1, size):
        _resample_if_uneven(scratch, place, seed)
        score += _draw_later_cell(model, scratch, place, seed)
    if task.target >= 0:
        _answer(model, scratch, task, answer, seed)
    return score


@inner_kernel
def _mark_families(
    model: Model,
    scratch: ParticleScratch,
    task: Task,
    row: np.ndarray,
    is_set: np.ndarray,
    score: np.ndarray,
) -> None:
    """Mark the cells that the task needs, and the last missing cell of each family that counts.

    If the task is to score the row, the log-probability of its complete families goes in `score`.
    """
    needed = scratch.needed
    last_missing = scratch.last_missing
    # A missing cell with nothing observed below it sums to one, and so is left out.
    for node in range(len(row)):
        needed[node] = not np.isnan(row[node]) or node == task.target or task.fills_all
        scratch.gathered[node] = False
        scratch.family.open_ends[node] = -1
    for node in range(len(row) - 1, -1, -1):
        last_missing[node] = -1
        if not needed[node]:
            continue
        if np.isnan(row[node]):
            last_missing[node] = node
        elif is_set[node]:
            continue
        links = links_of(model.bounds, node)
        for link in range(links.parents, links.children):
            parent = model.links[link]
            needed[parent] = True
            if np.isnan(row[parent]):
                last_missing[node] = max(last_missing[node], parent)
        if last_missing[node] < 0 and task.target < 0 and not task.fills:
            settle(model, scratch.family, node, row)
            # The only candidate is the cell itself.
            add_log_densities(model, scratch.family, node, row, node, row[node : node + 1], score)


@inner_kernel
def _start_particles(scratch: ParticleScratch, row: np.ndarray) -> None:
    particles = scratch.particles
    for particle in range(len(particles)):
        for node in range(len(row)):
            particles[particle, node] = row[node]


@lean_kernel
def sample(
    model: Model,
    scratch: ParticleScratch,
    task: Task,
    rows: np.ndarray,
    is_set: np.ndarray,
    answers: np.ndarray,
    seed: np.ndarray,
) -> None:
    """Answer for the target in each row or, without one, give the row's log-probability.

    A task that fills cells writes them into `rows`.
    """
    particle_count = len(scratch.weights)
    first_seed = seed[0]
    for index in range(len(rows)):
        row = rows[index]
        answer = answers[index]
        _mark_families(model, scratch, task, row, is_set[index], answer)
        has_particles = False
        for node in range(len(row)):
            is_open = scratch.last_missing[node] == node and not scratch.gathered[node]
            if not is_open or (task.target >= 0 and node != task.target):
                continue
            if not has_particles:
                _start_particles(scratch, row)
                has_particles = True
            size = _gather(model, scratch, row, node)
            score = _filter(model, scratch, size, task, answer, seed)
            if task.target < 0:
                answer[0] += score
            if task.fills:
                chosen = pick(scratch.weights, particle_count, uniform(seed))
                for place in range(size):
                    member = scratch.block[place]
                    row[member] = scratch.particles[chosen, member]
        if not (task.fills or task.varies):
            # No answer should depend on which other rows were asked about.
            seed[0] = first_seed
