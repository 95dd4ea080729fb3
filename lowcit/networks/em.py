"""Maximum likelihood by EM from many starts, on rows that are already encoded.

`theta` is a district's tables as one vector, in the order of its `Layout`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lowcit.networks._circuit_kernels import Iterates, climb
from lowcit.networks.likelihood import DistrictLikelihood
from lowcit.networks.structure import Tables
from lowcit.support.progress import progress

_FIRST_STEPS = 12
"""Every start takes so many EM steps, which are four cycles, before any is dropped."""
_MAX_START_CELLS = 2**26
"""All the starts together have at most so many parameters, which take 512 MB."""
_PRODUCTS_PER_CALL = 5_000_000
"""The kernel runs as many cycles at once as one pass fits into so many products. It then returns,
so that Ctrl-C works and the bar moves."""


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
    """Where EM from one start has got to."""

    theta: np.ndarray
    score: float = -np.inf
    reach: float = 1.0
    """The longest leap that its next cycle may take, in EM steps."""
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
    winners = []
    iterations = 0
    for district in districts:
        runs = [_Run(theta) for theta in _starting_points(district, effort, rng, starts)]
        winner = _race(district, weights, runs, effort, show_progress)
        winners.append(winner)
        iterations += sum(run.steps for run in runs)
        theta = winner.theta.copy()
        if largest_first:
            tables |= _with_largest_first(district, weights, theta)
        else:
            tables |= district.layout.tables(theta)
    return Estimate(
        tables=tables,
        log_likelihood=sum(run.score for run in winners),
        converged=all(run.converged for run in winners),
        iterations=iterations,
    )


def _starting_points(
    district: DistrictLikelihood, effort: Effort, rng: np.random.Generator, starts: Sequence[Tables]
) -> list[np.ndarray]:
    """Random tables and the given ones; or only uniform tables, if no node is hidden."""
    layout = district.layout
    if not district.hidden:
        return [1 / layout.widths.repeat(layout.widths)]
    restarts = min(effort.restarts, _MAX_START_CELLS // layout.size)
    thetas = rng.standard_exponential((restarts, layout.size))
    # With many children a bold start sorts the rows at random, and EM stays there. So every other
    # start is flattened.
    thetas[1::2] **= min(1.0, 4 / len(layout.nodes))
    thetas /= layout.spread_totals(thetas)
    return [*thetas, *map(layout.flatten, starts)]


def _with_largest_first(
    district: DistrictLikelihood, weights: np.ndarray, theta: np.ndarray
) -> Tables:
    """The tables with each hidden node's states renumbered, so that other seeds number alike."""
    layout = district.layout
    tables = layout.tables(theta)
    counts = layout.tables(district.expected_counts(district.problem(weights), theta))
    for hidden in district.hidden:
        sizes = counts[hidden].reshape(-1, layout.model.sizes[hidden]).sum(axis=0)
        order = np.argsort(-sizes, kind="stable")
        for node in layout.nodes:
            family = layout.model.family(node)
            if hidden in family:
                tables[node] = tables[node].take(order, axis=family.index(hidden))
    return tables


def _race(
    district: DistrictLikelihood,
    weights: np.ndarray,
    runs: list[_Run],
    effort: Effort,
    show_progress: bool,
) -> _Run:
    """Run every start briefly, then the better half twice as long, and so on down to one."""
    problem = district.problem(weights)
    size = district.layout.size
    iterates = Iterates._make(np.empty(size) for _ in Iterates._fields)
    cycles_per_call = max(1, _PRODUCTS_PER_CALL // (district.products + size))

    def advance(run: _Run, steps: int) -> None:
        limit = min(run.steps + steps, effort.max_iter)
        while not run.converged and run.steps < limit:
            cycles_left = (limit - run.steps + 2) // 3  # A cycle takes three steps.
            cycles = min(cycles_per_call, cycles_left)
            run.score, run.reach, steps_taken, run.converged = climb(
                problem, run.theta, iterates, run.reach, cycles, effort.tolerance
            )
            run.steps += steps_taken
            bar.update(steps_taken)

    with progress(label="EM steps", show=show_progress) as bar:
        steps = _FIRST_STEPS
        while len(runs) > 1:
            for run in runs:
                advance(run, steps)
            ranked = sorted(runs, key=lambda run: -run.score)
            runs = ranked[: (len(runs) + 1) // 2]
            steps *= 2
        advance(runs[0], effort.max_iter)
    return runs[0]
