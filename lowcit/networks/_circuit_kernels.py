"""Running a circuit forwards and backwards: in floats for EM, and modulo a prime for ranks."""

import math

import numpy as np

from lowcit.support.jit import lean_kernel

PLAIN, RESCALED, ROOT = 0, 1, 2

# No probability falls below this, so that the products between rescalings cannot underflow.
FLOOR = 1e-14
_TINY = 1e-300
_SETTLED_GROWTH = 1.001
_MAX_SHRINKAGE = 0.05


@lean_kernel
def forward(
    steps: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
) -> None:
    """Compute the result of every step but the roots, which `backward` finishes."""
    for step in range(len(steps)):
        size, kind = steps[step, 4], steps[step, 5]
        if kind == ROOT:
            continue
        for case in range(steps[step, 0], steps[step, 1]):
            left, right, out = starts[case, 0], starts[case, 1], starts[case, 2]
            for at in range(out, out + size):
                values[at] = 0.0
            total = _TINY
            for term in range(steps[step, 2], steps[step, 3]):
                product = values[left + entries[term, 0]] * values[right + entries[term, 1]]
                values[out + entries[term, 2]] += product
                total += product
            if kind == RESCALED:
                scales[case] = total
                inverse = 1.0 / total
                for at in range(out, out + size):
                    values[at] *= inverse


@lean_kernel
def backward(
    steps: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    scored: bool,
) -> float:
    """Set `slopes` to the log-likelihood's gradient and, if `scored`, return its value."""
    for at in range(len(slopes)):
        slopes[at] = 0.0
    score = 0.0
    for step in range(len(steps) - 1, -1, -1):
        first, last, size, kind = steps[step, 2], steps[step, 3], steps[step, 4], steps[step, 5]
        for case in range(steps[step, 0], steps[step, 1]):
            left, right, out = starts[case, 0], starts[case, 1], starts[case, 2]
            if kind == ROOT:
                if weights[case] == 0.0:
                    continue
                total = _TINY
                for term in range(first, last):
                    total += values[left + entries[term, 0]] * values[right + entries[term, 1]]
                if scored:
                    score += weights[case] * math.log(total)
                share = weights[case] / total
                for term in range(first, last):
                    a, b = left + entries[term, 0], right + entries[term, 1]
                    slopes[a] += share * values[b]
                    slopes[b] += share * values[a]
                continue
            inverse = 1.0
            if kind == RESCALED:
                inverse = 1.0 / scales[case]
                if scored:
                    # A row's probability is linear in this result, so the sum counts its rows.
                    rows = 0.0
                    for cell in range(out, out + size):
                        rows += slopes[cell] * values[cell]
                    score += rows * math.log(scales[case])
            for term in range(first, last):
                a, b = left + entries[term, 0], right + entries[term, 1]
                share = slopes[out + entries[term, 2]] * inverse
                slopes[a] += share * values[b]
                slopes[b] += share * values[a]
    return score


@lean_kernel
def normalise(theta: np.ndarray, bounds: np.ndarray) -> None:
    for row in range(len(bounds) - 1):
        total = 0.0
        for at in range(bounds[row], bounds[row + 1]):
            total += theta[at]
        for at in range(bounds[row], bounds[row + 1]):
            if total > 0.0:
                theta[at] = max(theta[at] / total, FLOOR)
            else:
                theta[at] = 1.0 / (bounds[row + 1] - bounds[row])


@lean_kernel
def em_step(problem: tuple, theta: np.ndarray, updated: np.ndarray, scored: bool) -> float:
    """One EM update of `theta`; if `scored`, returns the log-likelihood before it."""
    steps, starts, entries, values, scales, weights, slopes, bounds = problem
    for at in range(len(theta)):
        values[at] = theta[at]
    forward(steps, starts, entries, values, scales)
    score = backward(steps, starts, entries, values, scales, weights, slopes, scored)
    for at in range(len(theta)):
        updated[at] = values[at] * slopes[at]
    normalise(updated, bounds)
    return score


@lean_kernel
def climb(
    problem: tuple, theta: np.ndarray, spare: np.ndarray, reach: float, cycles: int, gain: float
) -> tuple[float, float, int, bool]:
    """Improve `theta` by EM with squared extrapolation (SQUAREM), which never lowers the score.

    A cycle takes two EM steps, leaps along them by at most `reach`, and keeps the leap if it
    helped. Returns the log-likelihood, the new reach, the EM steps taken, and whether a cycle
    gained less than `gain` with no small probability still growing.
    """
    once, twice, leap, after = spare[0], spare[1], spare[2], spare[3]
    yes, no = cycles >= 0, cycles < 0  # not literals, for which em_step would compile twice
    score, taken = em_step(problem, theta, once, yes), 1
    for _ in range(cycles):
        em_step(problem, once, twice, no)
        moved = bent = 0.0
        for at in range(len(theta)):
            move, bend = once[at] - theta[at], twice[at] - 2.0 * once[at] + theta[at]
            moved += move * move
            bent += bend * bend
        stride = max(1.0, min(reach, math.sqrt(moved / (bent + _TINY))))
        for at in range(len(theta)):
            move, bend = once[at] - theta[at], twice[at] - 2.0 * once[at] + theta[at]
            far = theta[at] + stride * (2.0 * move + stride * bend)
            leap[at] = max(far, _MAX_SHRINKAGE * twice[at])
        normalise(leap, problem[7])
        em_step(problem, leap, theta, no)
        reached = em_step(problem, theta, after, yes)
        taken += 3
        if reached >= score:
            reach = 4.0 * reach if stride == reach else reach
        else:
            for at in range(len(theta)):
                theta[at] = twice[at]
            reached = em_step(problem, theta, after, yes)
            reach, taken = max(1.0, stride / 4.0), taken + 1
        settled = reached - score < gain - 1e-14 * reached
        for at in range(len(theta)):
            settled &= after[at] < _SETTLED_GROWTH * theta[at]
        once, after, score = after, once, reached
        if settled:
            return score, reach, taken, True
    return score, reach, taken, False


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

    The steps' results in `values`, and all of `slopes`, must be zero on entry.
    """
    last = len(steps) - 1
    for step in range(last):
        left, right, out = starts[step, 0], starts[step, 1], starts[step, 2]
        for term in range(steps[step, 2], steps[step, 3]):
            product = values[left + entries[term, 0]] * values[right + entries[term, 1]]
            values[out + entries[term, 2]] = (values[out + entries[term, 2]] + product) % prime
    for step in range(last, -1, -1):
        left, right, out = starts[step, 0], starts[step, 1], starts[step, 2]
        for term in range(steps[step, 2], steps[step, 3]):
            a, b = left + entries[term, 0], right + entries[term, 1]
            share = 1 if step == last else slopes[out + entries[term, 2]]
            slopes[a] = (slopes[a] + share * values[b]) % prime
            slopes[b] = (slopes[b] + share * values[a]) % prime
