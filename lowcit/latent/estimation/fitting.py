"""Fitting a model to a user's table."""

import math
from collections.abc import Hashable
from numbers import Real
from typing import Any

from lowcit.latent.estimation.result import fit_observations
from lowcit.latent.linear.estimation import estimate
from lowcit.latent.linear.measurements import Measurements, read_measurements
from lowcit.latent.linear.model import LinearModel, as_any_model
from lowcit.latent.linear.result import LinearFit
from lowcit.latent.observations import read_for_model
from lowcit.networks.em import Effort
from lowcit.support.arguments import RandomState, check_count, generator
from lowcit.support.warnings import warn

_MAX_RESTARTS = 10_000
"""More random starts than this are refused, since they would take very long and gain nothing."""


def fit(
    model: Any,
    data: Any,
    *,
    counts: Hashable = None,
    weights: Hashable = None,
    literal: Any = (),
    restarts: int = Effort.restarts,
    max_iter: int = Effort.max_iter,
    tolerance: float = Effort.tolerance,
    random_state: RandomState = 0,
    show_progress: bool = True,
) -> Any:
    """Fit a model by maximum likelihood, with accelerated EM from many random starts.

    Missing cells are summed out, which assumes that they are missing at random. Columns that the
    model does not observe are ignored. One EM step costs at most the distinct rows times the
    cliques of hidden variables.

    A `LinearModel` is fitted by L-BFGS-B instead, with no variance below zero. A fit that is not
    identified, or in which a variance goes to zero, gives a warning and lists its `problems`.

    Parameters
    ----------
    model : LatentModel, LinearModel or pgmpy network
        Of a network, the structure and cardinalities are used.
    data : DataFrame or 2-D array
        A column for each observed node: discrete, or of numbers for a linear model.
    counts : column label, optional
        A column of whole-number frequencies.
    weights : column label, optional
        A column of survey weights, whose scale means nothing. The weighted likelihood is
        maximised, and counts for Kish's effective number of cases.
    literal : list of labels or True, optional
        Columns whose cells are read as they stand, as in `lowcit.learn`.
    restarts : int
        Random starts for each district; the better half goes on after each round. A linear model
        takes at most 10 starts, and stops when two agree.
    max_iter : int
        The steps allowed to one start.
    tolerance : float
        The gain in log-likelihood below which EM has converged. A linear fit does not use it.
    random_state : int, Generator, RandomState or None
        The source of the starts.
    show_progress : bool
        Whether long work shows a progress bar.

    Returns
    -------
    Fit or LinearFit
        It prints as a summary. A discrete hidden node's states are numbered from the largest down.

    Examples
    --------
    >>> import pandas as pd
    >>> from lowcit.latent import LatentModel
    >>> data = pd.DataFrame({"A": [0, 1], "B": [0, 1], "C": [0, 1], "n": [50, 50]})
    >>> model = LatentModel.naive_bayes(2, dict.fromkeys("ABC", 2))
    >>> round(fit(model, data, counts="n").log_likelihood, 3)
    -69.315
    """
    model = as_any_model(model)
    effort = read_effort(restarts, max_iter, tolerance)
    if isinstance(model, LinearModel):
        measurements = read_measurements(data, model.observed, counts, weights, literal)
        fitted = fit_measurements(model, measurements, effort, draw_seed(random_state))
        for problem in fitted.problems:
            warn(problem)
        return fitted
    observations = read_for_model(model, data, counts, weights, literal)
    return fit_observations(model, observations, effort, draw_seed(random_state), show_progress)


def fit_measurements(
    model: LinearModel, measurements: Measurements, effort: Effort, seed: int
) -> LinearFit:
    """Fit a linear model to rows already read."""
    found = estimate(model, measurements, seed, effort.restarts, effort.max_iter)
    return LinearFit(model, measurements, found)


def draw_seed(random_state: RandomState) -> int:
    """One integer from which later work, such as a refit, can seed itself alike."""
    return int(generator(random_state).integers(2**63))


def read_effort(restarts: Any, max_iter: Any, tolerance: Any) -> Effort:
    """Check the three arguments that limit EM."""
    if not isinstance(tolerance, Real) or not 0 < float(tolerance) < math.inf:
        raise ValueError(f"tolerance must be a positive number, such as 1e-8, not {tolerance!r}.")
    if check_count(restarts, "restarts") > _MAX_RESTARTS:
        raise ValueError(f"restarts must be at most {_MAX_RESTARTS:,}, not {restarts:,}.")
    max_iter = check_count(max_iter, "max_iter")
    return Effort(restarts=int(restarts), max_iter=max_iter, tolerance=float(tolerance))
