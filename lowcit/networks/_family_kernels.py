"""One node given its parents: its density, and candidates for its missing cell.

`cells` is one row, with a value for each node. A family must first be settled for that row.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from lowcit.networks._term_kernels import between_knots
from lowcit.support.jit import draw_below, inlined_kernel, inner_kernel
from lowcit.support.structs import Struct

CANDIDATES = 8
"""A particle chooses a measurement among about so many values. The time grows in proportion."""
PILE_TOLERANCE = 1e-12
"""A value this near a pile, in standard units, is on it: no more than rounding sets them apart."""
_LOGISTIC_SCALE = 0.7
"""A logistic distribution of this scale proposes a standard normal value. It is a little wider
than the normal, so that the candidates reach into the tails."""


class Model(NamedTuple):
    """A network of any families, as `packing` lays it out. A fitted `Network` may pickle it."""

    states: np.ndarray
    """For each node, its number of states; 0 for a measurement."""
    bounds: np.ndarray
    """A row of `LinkBounds` for each node."""
    links: np.ndarray
    """Each node's parents, and then its children."""
    families: np.ndarray
    """A row of `PackedFamily` for each node."""
    terms: np.ndarray
    """A row of `PackedTerm` for each term of each regression."""
    numbers: np.ndarray
    """Every table, knot, term's value, noise component and pile."""


class LinkBounds(NamedTuple):
    """Where a node's parents start in `Model.links`, where its children do, and where these end."""

    parents: int
    children: int
    end: int


class PackedFamily(NamedTuple):
    """Where the parts of one node's model lie."""

    table: int = -1
    """The start in `numbers` of its table of log-probabilities, or -1 if it has a regression."""
    logit_terms: int = 0
    """The first row in `terms` of its logits. Those of its mean follow, then of its spread."""
    mean_terms: int = 0
    spread_terms: int = 0
    end_of_terms: int = 0
    noise: int = 0
    """The start in `numbers` of its noise: a share, a mean and a spread for each component."""
    component_count: int = 0
    piles: int = 0
    """The start in `numbers` of its piles."""
    pile_count: int = 0


class PackedAxis(NamedTuple):
    """One axis of a term. The defaults stand for an axis that the term does not have."""

    node: int = 0
    knots: int = 0
    """Their start in `numbers`."""
    knot_count: int = 1


class PackedTerm(NamedTuple):
    """A table over the knots of two axes. Its row of `terms` has the axes' fields in line."""

    first_axis: PackedAxis
    second_axis: PackedAxis
    values: int
    """The start in `numbers` of the table, which is [first knot, second knot, output]."""


@dataclass(frozen=True, eq=False)
class FamilyScratch(Struct):
    """Room for the work on one family."""

    sums: np.ndarray
    """Its logits, then its mean and the log of its spread."""
    fixed_sums: np.ndarray
    """The part of those that is the same for every candidate."""
    listed_terms: np.ndarray
    """The terms that make up the other part."""
    settled_sums: np.ndarray
    """[node, sum]: the part of each family's sums that the row's observed cells settle."""
    open_terms: np.ndarray
    """The terms that read a missing cell. Each family's start at the place of its first term."""
    open_ends: np.ndarray
    """[node]: where its open terms end; -1 if the family is not yet settled."""


@inlined_kernel
def links_of(bounds: np.ndarray, node: int) -> LinkBounds:
    row = bounds[node]
    return LinkBounds(row[0], row[1], row[2])


@inlined_kernel
def _family_of(families: np.ndarray, node: int) -> PackedFamily:
    row = families[node]
    return PackedFamily(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])


@inlined_kernel
def _term_at(terms: np.ndarray, index: int) -> PackedTerm:
    row = terms[np.uint64(index)]
    first_axis = PackedAxis(row[0], row[1], row[2])
    second_axis = PackedAxis(row[3], row[4], row[5])
    return PackedTerm(first_axis, second_axis, row[6])


@inlined_kernel
def _component(numbers: np.ndarray, family: PackedFamily, index: int) -> tuple[float, float, float]:
    """The share, the mean and the spread of one component of a measurement's noise."""
    start = family.noise + 3 * index
    return numbers[start], numbers[start + 1], numbers[start + 2]


@inlined_kernel
def uniform(seed: np.ndarray) -> float:
    """A random number between 0 and 1, and never either."""
    return (draw_below(seed, 2**30) + 0.5) / 2**30


@inlined_kernel
def _locate(numbers: np.ndarray, axis: PackedAxis, value: float) -> tuple[int, float]:
    """The knot at or below a value, and the fraction of the way from there to the next knot."""
    knots = np.uint64(axis.knots)
    last = np.uint64(axis.knot_count - 1)
    if not last or value <= numbers[knots]:
        return 0, 0.0
    if value >= numbers[knots + last]:
        return axis.knot_count - 1, 0.0
    # A category's knots are its codes, and so need no search.
    if 0 < value < last and numbers[knots + np.uint64(value)] == value:
        return int(value), 0.0
    low, fraction = between_knots(numbers[knots:], last, value)
    return numba.int64(low), fraction


@inlined_kernel
def _add_term(
    numbers: np.ndarray,
    term: PackedTerm,
    cells: np.ndarray,
    sums: np.ndarray,
    start: int,
    outputs: int,
) -> None:
    """Add a term, interpolated between its knots, to so many sums from `start` on."""
    first_axis, second_axis, values = term
    first_knot, first_fraction = _locate(numbers, first_axis, cells[np.uint64(first_axis.node)])
    # Most terms have one axis and one output, and so are worth a shorter way.
    if outputs == 1 and second_axis.knot_count == 1:
        next_knot = first_knot + 1 if first_fraction > 0 else first_knot
        below = numbers[np.uint64(values + first_knot)]
        above = numbers[np.uint64(values + next_knot)]
        sums[np.uint64(start)] += below + first_fraction * (above - below)
        return
    second_knot, second_fraction = _locate(numbers, second_axis, cells[np.uint64(second_axis.node)])
    for i in range(2 if first_fraction > 0 else 1):
        first_share = first_fraction if i else 1 - first_fraction
        for j in range(2 if second_fraction > 0 else 1):
            second_share = second_fraction if j else 1 - second_fraction
            share = first_share * second_share
            corner = (first_knot + i) * second_axis.knot_count + second_knot + j
            # Unsigned indices spare numba its check for a negative one.
            line = np.uint64(values + corner * outputs)
            for output in range(np.uint64(outputs)):
                sums[np.uint64(start) + output] += share * numbers[line + output]


@inlined_kernel
def _add_family_term(
    model: Model, family: PackedFamily, index: int, cells: np.ndarray, sums: np.ndarray, states: int
) -> None:
    """Add a term to a family's sums: its logits of so many states, its mean and its log spread."""
    start = 0
    outputs = states
    if index >= family.mean_terms:
        start = states + 1 if index >= family.spread_terms else states
        outputs = 1
    _add_term(model.numbers, _term_at(model.terms, index), cells, sums, start, outputs)


@inlined_kernel
def _has_axis(term: PackedTerm, node: int) -> bool:
    on_first = term.first_axis.node == node and term.first_axis.knot_count > 1
    return on_first or (term.second_axis.node == node and term.second_axis.knot_count > 1)


@inlined_kernel
def _states_of(model: Model, node: int) -> int:
    """A measurement has a state for each of its piles, and a last one for being on none."""
    return model.states[node] or _family_of(model.families, node).pile_count + 1


@inlined_kernel
def _is_open(axis: PackedAxis, row: np.ndarray) -> bool:
    return axis.knot_count > 1 and np.isnan(row[np.uint64(axis.node)])


@inner_kernel
def settle(model: Model, room: FamilyScratch, node: int, row: np.ndarray) -> None:
    """Sum a family's terms that read no missing cell, once for all the particles of a row."""
    if room.open_ends[node] >= 0:
        return
    family = _family_of(model.families, node)
    states = _states_of(model, node)
    sums = room.settled_sums[node]
    for output in range(states + 2):
        sums[output] = 0.0
    end = family.logit_terms
    for index in range(family.logit_terms, max(family.mean_terms, family.end_of_terms)):
        term = _term_at(model.terms, index)
        if _is_open(term.first_axis, row) or _is_open(term.second_axis, row):
            room.open_terms[end] = index
            end += 1
        else:
            _add_family_term(model, family, index, row, sums, states)
    room.open_ends[node] = end


@inner_kernel
def _sum_terms(
    model: Model, room: FamilyScratch, node: int, cells: np.ndarray, sums: np.ndarray, varied: int
) -> int:
    """Set a settled family's sums, but for the terms of the parent `varied`, if that is not -1.

    Those go in `listed_terms`; returns their number.
    """
    family = _family_of(model.families, node)
    states = _states_of(model, node)
    settled_sums = room.settled_sums[node]
    for output in range(states + 2):
        sums[output] = settled_sums[output]
    listed_count = 0
    for index in room.open_terms[family.logit_terms : room.open_ends[node]]:
        if _has_axis(_term_at(model.terms, index), varied):
            room.listed_terms[listed_count] = index
            listed_count += 1
        else:
            _add_family_term(model, family, index, cells, sums, states)
    return listed_count


@inlined_kernel
def _stratum_start(model: Model, node: int, cells: np.ndarray) -> int:
    """Where the line of a node's table that its parents' cells select starts in `numbers`."""
    links = links_of(model.bounds, node)
    stratum = 0
    for link in range(links.parents, links.children):
        parent = model.links[link]
        stratum = stratum * model.states[parent] + int(cells[parent])
    return _family_of(model.families, node).table + stratum * model.states[node]


@inlined_kernel
def _log_total(logits: np.ndarray, states: int) -> float:
    """The log of the sum of the odds."""
    if states == 1:
        return logits[0]
    largest = -np.inf
    for state in range(states):
        largest = max(largest, logits[state])
    total = 0.0
    for state in range(states):
        below = logits[state] - largest
        total += math.exp(below) if below else 1.0
    return largest + math.log(total)


@inlined_kernel
def _pile_of(numbers: np.ndarray, family: PackedFamily, value: float) -> int:
    """The pile that a value is on; the number of piles if it is on none."""
    for pile in range(family.pile_count):
        if abs(numbers[family.piles + pile] - value) < PILE_TOLERANCE:
            return pile
    return family.pile_count


@inlined_kernel
def _log_density_from(
    numbers: np.ndarray, family: PackedFamily, sums: np.ndarray, states: int, value: float
) -> float:
    """The log of the probability or density of a value, given all its family's sums."""
    is_measured = family.component_count > 0
    state = _pile_of(numbers, family, value) if is_measured else int(value)
    log_chance = sums[state] - _log_total(sums, states)
    if not is_measured or state < family.pile_count:
        return log_chance
    log_spread = sums[states + 1]
    noise = (value - sums[states]) * math.exp(-log_spread)
    # The least exponent is taken out of the sum, or a far value would underflow in every component.
    least = np.inf
    for index in range(family.component_count):
        share, centre, width = _component(numbers, family, index)
        sums[index] = ((noise - centre) / width) ** 2 / 2
        least = min(least, sums[index])
    total = 0.0
    for index in range(family.component_count):
        share, centre, width = _component(numbers, family, index)
        below = least - sums[index]
        total += share / width * (math.exp(below) if below else 1.0)
    return log_chance + math.log(total / math.sqrt(2 * math.pi)) - least - log_spread


@inner_kernel
def add_log_densities(
    model: Model,
    room: FamilyScratch,
    node: int,
    cells: np.ndarray,
    varied: int,
    candidates: np.ndarray,
    logs: np.ndarray,
) -> None:
    """Add to `logs` the log of the probability or density of a node's cell, for each candidate.

    The candidates take the place of the cell `varied` in turn. Only its terms are summed for each.
    """
    family = _family_of(model.families, node)
    if family.table >= 0:
        for candidate in range(len(candidates)):
            cells[varied] = candidates[candidate]
            logs[candidate] += model.numbers[_stratum_start(model, node, cells) + int(cells[node])]
        return
    states = _states_of(model, node)
    sums = room.sums
    fixed_sums = room.fixed_sums
    listed = room.listed_terms
    listed_count = _sum_terms(model, room, node, cells, fixed_sums, varied)
    for candidate in range(len(candidates)):
        cells[varied] = candidates[candidate]
        for output in range(states + 2):
            sums[output] = fixed_sums[output]
        for place in range(listed_count):
            _add_family_term(model, family, listed[place], cells, sums, states)
        logs[candidate] += _log_density_from(model.numbers, family, sums, states, cells[node])


@inner_kernel
def propose(
    model: Model,
    room: FamilyScratch,
    node: int,
    cells: np.ndarray,
    values: np.ndarray,
    log_weights: np.ndarray,
    wanted: int,
    shift: float,
) -> int:
    """List candidates for a cell, with their log-weights under its family; returns their number.

    They are every state, or else every pile and about `wanted` values. Each value stands for a
    stratum of equal probability, and lies the fraction `shift` of the way through it.
    """
    family = _family_of(model.families, node)
    states = _states_of(model, node)
    sums = room.sums
    if family.table >= 0:
        start = _stratum_start(model, node, cells)
        for state in range(states):
            log_weights[state] = model.numbers[start + state]
    else:
        _sum_terms(model, room, node, cells, sums, -1)
        log_total = _log_total(sums, states)
        for state in range(states):
            log_weights[state] = sums[state] - log_total
    if model.states[node]:
        for state in range(states):
            values[state] = state
        return states
    mean = sums[states]
    spread = math.exp(sums[states + 1])
    log_chance_off_piles = log_weights[family.pile_count]
    for pile in range(family.pile_count):
        values[pile] = model.numbers[family.piles + pile]
    count = family.pile_count
    for index in range(family.component_count):
        share, centre, width = _component(model.numbers, family, index)
        # Each component has candidates of its own, so that a rare one is never missed.
        strata = 1 + int(wanted * share)
        for stratum in range(strata):
            level = (stratum + shift) / strata
            normal = _LOGISTIC_SCALE * math.log(level / (1 - level))
            values[count] = mean + spread * (centre + width * normal)
            span = _LOGISTIC_SCALE / (level * (1 - level) * strata * math.sqrt(2 * math.pi))
            log_weights[count] = log_chance_off_piles + math.log(share * span) - normal**2 / 2
            count += 1
    return count


@inner_kernel
def normalise(logs: np.ndarray, count: int) -> float:
    """Turn log-weights into weights that sum to one; returns the log of their sum before."""
    largest = -np.inf
    for index in range(count):
        largest = max(largest, logs[index])
    total = 0.0
    for index in range(count):
        logs[index] = math.exp(logs[index] - largest)
        total += logs[index]
    for index in range(count):
        logs[index] /= total
    return largest + math.log(total)


@inner_kernel
def pick(weights: np.ndarray, count: int, level: float) -> int:
    """The first index at which the running sum of the weights passes `level`."""
    for index in range(count - 1):
        level -= weights[index]
        if level < 0:
            return index
    return count - 1


@inner_kernel
def shift_through(
    model: Model, room: FamilyScratch, node: int, cells: np.ndarray, seed: np.ndarray
) -> float:
    """A shift whose candidates include the present value, so choosing again is a Gibbs step."""
    family = _family_of(model.families, node)
    if model.states[node] or _pile_of(model.numbers, family, cells[node]) < family.pile_count:
        return uniform(seed)
    sums = room.sums
    states = _states_of(model, node)
    _sum_terms(model, room, node, cells, sums, -1)
    noise = (cells[node] - sums[states]) * math.exp(-sums[states + 1])
    for index in range(family.component_count):
        share, centre, width = _component(model.numbers, family, index)
        normal = (noise - centre) / width
        sums[index] = math.log(share / width) - normal**2 / 2
    normalise(sums, family.component_count)
    chosen = pick(sums, family.component_count, uniform(seed))
    # This undoes what `propose` does to a shift, within the chosen component.
    share, centre, width = _component(model.numbers, family, chosen)
    level = (1 + math.tanh((noise - centre) / width / _LOGISTIC_SCALE / 2)) / 2
    strata = 1 + int(CANDIDATES * share)
    shift = level * strata % 1
    return min(max(shift, 1e-12), 1 - 1e-12)
