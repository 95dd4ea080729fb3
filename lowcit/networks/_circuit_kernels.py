"""Running a circuit forwards and backwards: in floats for EM, and modulo a prime for ranks.

`circuit.py` says what a circuit is. `theta` is the vector of all the conditional tables.
"""

import math
from typing import NamedTuple

import numpy as np

from lowcit.support.jit import inlined_kernel, inner_kernel, lean_kernel

PLAIN = 0
"""The kind of step whose result is stored as it is."""
RESCALED = 1
"""The kind of step whose result is divided by its sum, so that later products cannot underflow."""
ROOT = 2
"""The kind of step that sums out the last variable, and so gives a row's probability."""

_LEFT = 0
"""The column of `starts` and of `entries` that belongs to a step's first factor."""
_RIGHT = 1
"""The column that belongs to its second factor."""
_RESULT = 2
"""The column that belongs to its result."""

FLOOR = 1e-14
"""No probability falls below this, so that the products between rescalings cannot underflow."""
_TINY = 1e-300
"""This is added to a sum that is divided by, which could otherwise be zero."""
_SETTLED_GROWTH = 1.001
"""EM has not converged while a step multiplies some probability by this much. A tiny probability
can grow for many steps before the likelihood shows it."""
_LEAST_KEPT_SHARE = 0.05
"""A leap leaves each probability at least this share of its size, so that none turns negative."""


class Step(NamedTuple):
    """One row of `Circuit.steps`."""

    first_case: int
    end_case: int
    """The step's rows of `starts` are those from the first up to this one."""
    first_term: int
    end_term: int
    """Likewise for its rows of `entries`."""
    size: int
    """The cells of its result, in each case."""
    kind: int


class WeightedCircuit(NamedTuple):
    """A circuit, the weights of its rows, and the room to run it in."""

    steps: np.ndarray
    starts: np.ndarray
    entries: np.ndarray
    values: np.ndarray
    """The parameters, then a run of ones, then the steps' results."""
    slopes: np.ndarray
    """The log-likelihood's derivative by each of the values."""
    scales: np.ndarray
    """For each case of a rescaled step, what its result was divided by."""
    weights: np.ndarray
    """For each case of a root, the weight of the rows that end in it."""
    bounds: np.ndarray
    """Each conditional distribution in `theta` lies between two neighbouring bounds."""


class Iterates(NamedTuple):
    """Room for the parameters at each point of a cycle of `climb`."""

    once: np.ndarray
    twice: np.ndarray
    leap: np.ndarray
    after: np.ndarray


@inlined_kernel
def _step_at(steps: np.ndarray, index: int) -> Step:
    row = steps[index]
    return Step(row[0], row[1], row[2], row[3], row[4], row[5])


@inner_kernel
def _forward(circuit: WeightedCircuit) -> None:
    """Compute the result of every step but the roots, which `_backward` finishes."""
    starts = circuit.starts
    entries = circuit.entries
    values = circuit.values
    for index in range(len(circuit.steps)):
        step = _step_at(circuit.steps, index)
        if step.kind == ROOT:
            continue
        for case in range(step.first_case, step.end_case):
            left_start = starts[case, _LEFT]
            right_start = starts[case, _RIGHT]
            result_start = starts[case, _RESULT]
            for cell in range(result_start, result_start + step.size):
                values[cell] = 0.0
            total = _TINY
            for term in range(step.first_term, step.end_term):
                left_cell = left_start + entries[term, _LEFT]
                right_cell = right_start + entries[term, _RIGHT]
                product = values[left_cell] * values[right_cell]
                values[result_start + entries[term, _RESULT]] += product
                total += product
            if step.kind == RESCALED:
                circuit.scales[case] = total
                inverse = 1.0 / total
                for cell in range(result_start, result_start + step.size):
                    values[cell] *= inverse


@inlined_kernel
def _back_from_root(circuit: WeightedCircuit, step: Step, case: int, scored: bool) -> float:
    """Start the slopes of a root's factors. If `scored`, return its part of the log-likelihood."""
    entries = circuit.entries
    values = circuit.values
    left_start = circuit.starts[case, _LEFT]
    right_start = circuit.starts[case, _RIGHT]
    total = _TINY
    for term in range(step.first_term, step.end_term):
        left_cell = left_start + entries[term, _LEFT]
        right_cell = right_start + entries[term, _RIGHT]
        total += values[left_cell] * values[right_cell]
    slope = circuit.weights[case] / total
    for term in range(step.first_term, step.end_term):
        left_cell = left_start + entries[term, _LEFT]
        right_cell = right_start + entries[term, _RIGHT]
        circuit.slopes[left_cell] += slope * values[right_cell]
        circuit.slopes[right_cell] += slope * values[left_cell]
    return circuit.weights[case] * math.log(total) if scored else 0.0


@inlined_kernel
def _back_from_result(circuit: WeightedCircuit, step: Step, case: int, scored: bool) -> float:
    """Hand a result's slopes on to its factors.

    If `scored`, return the part of the log-likelihood that rescaling took out of the result.
    """
    entries = circuit.entries
    values = circuit.values
    slopes = circuit.slopes
    left_start = circuit.starts[case, _LEFT]
    right_start = circuit.starts[case, _RIGHT]
    result_start = circuit.starts[case, _RESULT]
    score = 0.0
    inverse = 1.0
    if step.kind == RESCALED:
        inverse = 1.0 / circuit.scales[case]
        if scored:
            # A row's probability is linear in this result, so the sum counts its rows.
            rows = 0.0
            for cell in range(result_start, result_start + step.size):
                rows += slopes[cell] * values[cell]
            score = rows * math.log(circuit.scales[case])
    for term in range(step.first_term, step.end_term):
        left_cell = left_start + entries[term, _LEFT]
        right_cell = right_start + entries[term, _RIGHT]
        slope = slopes[result_start + entries[term, _RESULT]] * inverse
        slopes[left_cell] += slope * values[right_cell]
        slopes[right_cell] += slope * values[left_cell]
    return score


@inner_kernel
def _backward(circuit: WeightedCircuit, scored: bool) -> float:
    """Set the slopes to the log-likelihood's gradient and, if `scored`, return its value."""
    for cell in range(len(circuit.slopes)):
        circuit.slopes[cell] = 0.0
    score = 0.0
    for index in range(len(circuit.steps) - 1, -1, -1):
        step = _step_at(circuit.steps, index)
        for case in range(step.first_case, step.end_case):
            if step.kind != ROOT:
                score += _back_from_result(circuit, step, case, scored)
            elif circuit.weights[case] != 0.0:
                score += _back_from_root(circuit, step, case, scored)
    return score


@inner_kernel
def _normalise(theta: np.ndarray, bounds: np.ndarray) -> None:
    """Make each conditional distribution sum to one; it is uniform if it had no mass."""
    for distribution in range(len(bounds) - 1):
        start = bounds[distribution]
        stop = bounds[distribution + 1]
        total = 0.0
        for cell in range(start, stop):
            total += theta[cell]
        for cell in range(start, stop):
            if total > 0.0:
                theta[cell] = max(theta[cell] / total, FLOOR)
            else:
                theta[cell] = 1.0 / (stop - start)


@inner_kernel
def _e_step(circuit: WeightedCircuit, theta: np.ndarray, counts: np.ndarray, scored: bool) -> float:
    """Set the expected count of each parameter and, if `scored`, return the log-likelihood."""
    for cell in range(len(theta)):
        circuit.values[cell] = theta[cell]
    _forward(circuit)
    score = _backward(circuit, scored)
    for cell in range(len(theta)):
        counts[cell] = circuit.values[cell] * circuit.slopes[cell]
    return score


@lean_kernel
def count_expected(circuit: WeightedCircuit, theta: np.ndarray, counts: np.ndarray) -> None:
    """The E step alone, for callers in Python."""
    _e_step(circuit, theta, counts, False)


@inner_kernel
def _em_step(
    circuit: WeightedCircuit, theta: np.ndarray, updated: np.ndarray, scored: bool
) -> float:
    """One EM update of `theta`; if `scored`, returns the log-likelihood before it."""
    score = _e_step(circuit, theta, updated, scored)
    _normalise(updated, circuit.bounds)
    return score


@inner_kernel
def _extrapolate(
    theta: np.ndarray, once: np.ndarray, twice: np.ndarray, leap: np.ndarray, reach: float
) -> float:
    """Set `leap` to a point on the parabola through three iterates; returns its stride in steps."""
    squared_move = 0.0
    squared_bend = 0.0
    for cell in range(len(theta)):
        move = once[cell] - theta[cell]
        bend = twice[cell] - 2.0 * once[cell] + theta[cell]
        squared_move += move * move
        squared_bend += bend * bend
    stride = max(1.0, min(reach, math.sqrt(squared_move / (squared_bend + _TINY))))
    for cell in range(len(theta)):
        move = once[cell] - theta[cell]
        bend = twice[cell] - 2.0 * once[cell] + theta[cell]
        extrapolated = theta[cell] + stride * (2.0 * move + stride * bend)
        leap[cell] = max(extrapolated, _LEAST_KEPT_SHARE * twice[cell])
    return stride


@inner_kernel
def _is_level(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether no probability is still growing."""
    level = True
    for cell in range(len(before)):
        level &= after[cell] < _SETTLED_GROWTH * before[cell]
    return level


@lean_kernel
def climb(
    circuit: WeightedCircuit,
    theta: np.ndarray,
    iterates: Iterates,
    reach: float,
    cycles: int,
    tolerance: float,
) -> tuple[float, float, int, bool]:
    """Improve `theta` by EM with squared extrapolation (SQUAREM), which never lowers the score.

    A cycle takes two EM steps, leaps along them by at most `reach`, and keeps the leap if it
    helped. Returns the log-likelihood, the new reach, the EM steps taken, and whether a cycle
    gained less than `tolerance` with no small probability still growing.
    """
    once, twice, leap, after = iterates
    score = _em_step(circuit, theta, once, True)
    steps_taken = 1
    for _ in range(cycles):
        _em_step(circuit, once, twice, False)
        stride = _extrapolate(theta, once, twice, leap, reach)
        _normalise(leap, circuit.bounds)
        _em_step(circuit, leap, theta, False)
        new_score = _em_step(circuit, theta, after, True)
        steps_taken += 3
        if new_score >= score:
            if stride == reach:
                reach *= 4.0
        else:
            # The leap did harm, so the cycle falls back on its two plain steps.
            for cell in range(len(theta)):
                theta[cell] = twice[cell]
            new_score = _em_step(circuit, theta, after, True)
            steps_taken += 1
            reach = max(1.0, stride / 4.0)
        rounding = -1e-14 * new_score
        if new_score - score < tolerance + rounding and _is_level(theta, after):
            return new_score, reach, steps_taken, True
        # The step that scored this cycle is the first of the next.
        once, after = after, once
        score = new_score
    return score, reach, steps_taken, False


@lean_kernel
def differentiate(
    steps: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    prime: int,
) -> None:
    """The gradient, modulo a prime below 2**31, of a circuit with one row and one root.

    The steps' results in `values`, and all of `slopes`, must be zero on entry. With one row, each
    step has one case, which therefore has the step's own number.
    """
    root = len(steps) - 1
    for case in range(root):
        step = _step_at(steps, case)
        left_start = starts[case, _LEFT]
        right_start = starts[case, _RIGHT]
        result_start = starts[case, _RESULT]
        for term in range(step.first_term, step.end_term):
            left_cell = left_start + entries[term, _LEFT]
            right_cell = right_start + entries[term, _RIGHT]
            result_cell = result_start + entries[term, _RESULT]
            product = values[left_cell] * values[right_cell]
            values[result_cell] = (values[result_cell] + product) % prime
    for case in range(root, -1, -1):
        step = _step_at(steps, case)
        left_start = starts[case, _LEFT]
        right_start = starts[case, _RIGHT]
        result_start = starts[case, _RESULT]
        for term in range(step.first_term, step.end_term):
            left_cell = left_start + entries[term, _LEFT]
            right_cell = right_start + entries[term, _RIGHT]
            slope = 1 if case == root else slopes[result_start + entries[term, _RESULT]]
            slopes[left_cell] = (slopes[left_cell] + slope * values[right_cell]) % prime
            slopes[right_cell] = (slopes[right_cell] + slope * values[left_cell]) % prime
