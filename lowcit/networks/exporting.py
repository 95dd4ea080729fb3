"""What pgmpy gets of a network of dependent rows, and what it is told that it lacks."""

from collections.abc import Hashable, Mapping

import numpy as np

from lowcit.data.arrangement import Arrangement
from lowcit.networks.discrete import DiscreteFit
from lowcit.networks.dynamics import Dynamics
from lowcit.networks.mixed import SIMULATED_ROWS, tables_of_draws
from lowcit.networks.scenarios import Model, as_mixed, draw
from lowcit.networks.schema import Coding
from lowcit.support.warnings import listed, warn
from lowcit.support.workers import ONE_THREAD, Workers


def tables_within(
    dynamics: Dynamics,
    model: Model,
    codings: Mapping[Hashable, Coding],
    smoothed: bool = True,
    workers: Workers = ONE_THREAD,
) -> DiscreteFit:
    """Tables for the nodes of steady dynamics, with the effects within units and apart from time.

    In the drawn rows each column's level and course are independent of all else, so they only add
    to its noise.
    """
    if isinstance(model, DiscreteFit):  # Nothing needed a level or a course.
        return model
    blank = np.full((len(model.structure.nodes), SIMULATED_ROWS), np.nan)
    drawn = draw(as_mixed(model), blank, np.zeros(blank.shape, bool), np.random.default_rng(0))
    drawn = drawn[len(dynamics.roots) :]

    def original(node: int, values: np.ndarray) -> np.ndarray:
        return dynamics.motions[node].original(values)

    return tables_of_draws(dynamics.structure, codings, drawn, original, smoothed, workers)


def warn_of_what_is_lost(dynamics: Dynamics, arrangement: Arrangement) -> None:
    """Name the columns whose levels, trend or seasons become noise."""
    baselines = dynamics.baselines
    levelled = {baseline.node for baseline in baselines if baseline.levels is not None}
    timed = {baseline.node for baseline in baselines if baseline.time_slopes.any()}
    lost = []
    if levelled:
        labels = listed(dynamics.structure.labels(sorted(levelled)))
        lost.append(f"the level that each {arrangement.unit!r} has in {labels}")
    if timed:
        lost.append(f"the trend and seasons of {listed(dynamics.structure.labels(sorted(timed)))}")
    if lost:
        warn(
            f"pgmpy's network cannot hold {', or '.join(lost)}. Its arrows show the effects that "
            "remain once those are allowed for, and it treats those as noise. For predictions, use "
            "the network of result.fit(data)."
        )
