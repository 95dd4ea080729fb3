"""Maximum likelihood by EM from many starts, on rows that are already encoded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lowcit.networks import _circuit_kernels
from lowcit.networks.likelihood import DistrictLikelihood
from lowcit.networks.structure import Tables
from lowcit.support.progress import progress

_FIRST_CYCLES = 4
_MAX_START_CELLS = 2**26
_PRODUCTS_PER_CALL = 5_000_000


@dataclass(frozen=True)
class Effort:
    """How hard to look for the maximum."""

    restarts: int = 128
    max_iter: int = 20_000
    """The EM steps allowed to one start."""
    tolerance: float = 1e-8
    """The gain in log-likelihood below which a cycle of three steps counts as converged."""


@dataclass(frozen=True, eq=False)
class Estimate:
    tables: Tables
    """By node position, with the axes of `Structure.family`; none for a hidden dead end."""
    log_likelihood: float
    converged: bool
    iterations: int
    """The EM steps taken, over all starts and districts."""


@dataclass(eq=False)
class _Run:
    theta: np.ndarray
    score: float = -np.inf
    reach: float = 1.0
    steps: int = 0
    converged: bool = False


def maximise(
    districts: Iterable[DistrictLikelihood],
    weights: np.ndarray,
    effort: Effort,
    rng: np.random.Generator,
    *,
    starts: Sequence[Tables] = (),
    largest_first: bool = False,
    show_progress: bool = False,
) -> Estimate:
    """The best fit found for each district; `starts` are tried beside the random ones."""
    tables: Tables = {}
    best, iterations = [], 0
    for district in districts:
        layout = district.layout
        if district.hidden:
            restarts = min(effort.restarts, _MAX_START_CELLS // layout.size)
            thetas = rng.standard_exponential((restarts, layout.size))
            # With many children a bold start sorts the rows at random, and EM stays there.
            thetas[1::2] **= min(1.0, 4 / len(layout.nodes))
            thetas /= layout.spread_totals(thetas)
        else:
            thetas = 1 / layout.widths.repeat(layout.widths)[None]
        runs = [_Run(theta) for theta in thetas]
        for start in starts if district.hidden else ():
            runs.append(_Run(layout.flatten(start)))
        best.append(_race(district, weights, runs, effort, show_progress))
        theta = best[-1].theta.copy()
        tables |= _by_size(district, weights, theta) if largest_first else layout.tables(theta)
        iterations += sum(run.steps for run in runs)
    score = sum(run.score for run in best)
    return Estimate(tables, score, all(run.converged for run in best), iterations)


def _by_size(district: DistrictLikelihood, weights: np.ndarray, theta: np.ndarray) -> Tables:
    """The tables with each hidden node's states renumbered, so that other seeds number alike."""
    layout = district.layout
    tables = layout.tables(theta)
    counts = layout.tables(district.expected_counts(district.problem(weights), theta))
    for hidden in district.hidden:
        sizes = counts[hidden].reshape(-1, layout.model.sizes[hidden]).sum(axis=0)
        order = np.argsort(-sizes, kind="stable")
        for node in layout.nodes:
            if hidden in (family := layout.model.family(node)):
                tables[node] = tables[node].take(order, axis=family.index(hidden))
    return tables


def _race(
    district: DistrictLikelihood, weights: np.ndarray, runs: list[_Run], effort: Effort, show: bool
) -> _Run:
    """Run every start briefly, then the better half twice as long, and so on down to one."""
    problem, spare = district.problem(weights), np.empty((4, district.layout.size))
    at_once = max(1, _PRODUCTS_PER_CALL // (district.products + district.layout.size))

    def advance(run: _Run, steps: int) -> None:
        limit = min(run.steps + steps, effort.max_iter)
        while not run.converged and run.steps < limit:
            cycles = min(at_once, (limit - run.steps + 2) // 3)
            run.score, run.reach, taken, run.converged = _circuit_kernels.climb(
                problem, run.theta, spare, run.reach, cycles, effort.tolerance
            )
            run.steps += taken
            if bar is not None:
                bar.update(taken)

    bar = progress(label="EM steps", show=True) if show else None
    steps = 3 * _FIRST_CYCLES
    while len(runs) > 1:
        for run in runs:
            advance(run, steps)
        runs = sorted(runs, key=lambda run: -run.score)[: (len(runs) + 1) // 2]
        steps *= 2
    advance(runs[0], effort.max_iter)
    if bar is not None:
        bar.close()
    return runs[0]
