"""Checking a model against data: each constraint, and the model as a whole, under one alpha."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from lowcit.latent.algebra.constraint import Constraint, RankConstraint
from lowcit.latent.algebra.derivation import MAX_CONSTRAINTS, derive, is_small
from lowcit.latent.checks.bootstrap import AUTOMATIC_CELLS, MAX_CELLS, bootstrap_test
from lowcit.latent.checks.fixed_tests import fixed_rank_test
from lowcit.latent.checks.inequality_tests import inequality_test
from lowcit.latent.checks.rank_tests import rank_test
from lowcit.latent.checks.report import Finding, NamedTest, Report, table_of
from lowcit.latent.checks.targeting import MAX_TARGETS, targeted_tests
from lowcit.latent.estimation.fitting import draw_seed
from lowcit.latent.estimation.result import on_states_seen
from lowcit.latent.linear.checking import check_linear
from lowcit.latent.linear.measurements import read_measurements
from lowcit.latent.linear.model import LinearModel, as_any_model
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import Observations, read_for_model
from lowcit.support.arguments import RandomState, check_alpha, check_count
from lowcit.support.progress import progress
from lowcit.support.warnings import warn

_MIN_KEPT_SHARE = 0.1
"""The share of the cases below which a subsample for survey weights is so weak as to warn of."""


def check(
    model: Any,
    data: Any,
    *,
    alpha: float = 0.05,
    counts: Hashable = None,
    weights: Hashable = None,
    literal: Any = (),
    bootstrap: bool | str = "auto",
    max_constraints: int = MAX_CONSTRAINTS,
    random_state: RandomState = 0,
    show_progress: bool = True,
) -> Report:
    """Test whether the data could have come from the model, for some parameters.

    Each derived constraint is tested, and so is the whole model, by a parametric bootstrap of
    G-squared, which also sees the inequalities and equations that no constraint states. Each test
    uses the rows complete for it. A model too wide for all its constraints is fitted, and part
    of the budget goes to the pairs of columns that the fit misses most.

    A `LinearModel` is tested by its vanishing minors and by an adjusted chi-square, neither of
    which assumes normal errors. They use every row, whatever its gaps and its weight. If the model
    is rejected, the report says what to change.

    Parameters
    ----------
    model : LatentModel, LinearModel or pgmpy network
        Of a network, the structure and cardinalities are used.
    data : DataFrame or 2-D array
        A column for each observed node: discrete, or of numbers for a linear model.
    alpha : float
        The chance, over all the tests together, of rejecting a true model.
    counts : column label, optional
        A column of whole-number frequencies.
    weights : column label, optional
        A column of survey weights. A discrete model is then tested on a random subsample, which
        keeps each case in proportion to its weight and so is a plain sample of the population.
    literal : list of labels or True, optional
        Columns whose cells are read as they stand, as in `lowcit.learn`.
    bootstrap : bool or "auto"
        Whether to test the whole model; "auto" does so for tables of up to 65,536 cells. A
        linear model is always tested whole, and needs no bootstrap.
    max_constraints : int
        The most constraints that are tested.
    random_state : int, Generator, RandomState or None
        The source of the fits' starts and of all draws.
    show_progress : bool
        Whether long work shows a progress bar.

    Returns
    -------
    Report
        Its `verdict` is "rejected", "not rejected" or, if nothing could be tested, "untestable".

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"A": [1, 0, 0], "B": [0, 1, 0], "C": [0, 0, 1], "n": 100})
    >>> check(LatentModel.naive_bayes(2, dict.fromkeys("ABC", 2)), data, counts="n").verdict
    'rejected'
    """
    model = as_any_model(model)
    settings: dict[str, Any] = {
        "alpha": check_alpha(alpha),
        "max_constraints": check_count(max_constraints, "max_constraints"),
        "seed": draw_seed(random_state),
        "show_progress": show_progress,
    }
    bootstrap = check_bootstrap(bootstrap)
    if isinstance(model, LinearModel):
        measurements = read_measurements(data, model.observed, counts, weights, literal)
        return check_linear(model, measurements, **settings)
    observations = read_for_model(model, data, counts, weights, literal)
    return check_observations(model, observations, bootstrap=bootstrap, **settings)


def check_bootstrap(bootstrap: Any) -> bool | str:
    """The `bootstrap` argument of a public function, if it is valid."""
    if not isinstance(bootstrap, bool | np.bool_) and bootstrap != "auto":
        raise ValueError(f"bootstrap must be True, False or 'auto', not {bootstrap!r}.")
    return bootstrap


def check_observations(
    model: LatentModel,
    observations: Observations,
    alpha: float,
    *,
    bootstrap: bool | str = "auto",
    max_constraints: int = MAX_CONSTRAINTS,
    seed: int = 0,
    show_progress: bool = False,
) -> Report:
    """As `check`, on rows already encoded, whose columns are `model.observed` in that order."""
    sample = _plain_sample(observations, seed)
    whole_model = _test_whole_model(model, sample, alpha, bootstrap, seed, show_progress)

    aimed_budget = 0 if is_small(model) else min(MAX_TARGETS, max_constraints // 2)
    derivation = derive(model, max_constraints - aimed_budget)
    aimed, passed_over = targeted_tests(model, sample, derivation, aimed_budget, seed)
    tests = []
    for constraint in progress(
        derivation.constraints, label="Testing constraints", show=show_progress
    ):
        finding = _test_constraint(constraint, sample)
        tests.append(NamedTest(str(constraint), constraint.kind, finding))
    tests += aimed
    tests.append(NamedTest("the whole model, by parametric bootstrap", "bootstrap", whole_model))

    return Report(
        model,
        table=table_of(tests, alpha, passed_over),
        alpha=alpha,
        derivation=derivation,
        missing_share=observations.missing_share,
        subsample=(sample.size, observations.cases) if observations.weighted else None,
    )


def _plain_sample(observations: Observations, seed: int) -> Observations:
    """The rows without survey weights, which the tests cannot use."""
    sample = observations.unweighted(np.random.default_rng([seed, 2]))
    if sample.size < _MIN_KEPT_SHARE * observations.cases:
        warn(
            f"The weights are so uneven that the tests can use only {sample.size:,} of the "
            f"{observations.cases:,} cases, and have little power. Consider trimming the largest "
            "weights."
        )
    return sample


def _test_whole_model(
    model: LatentModel,
    sample: Observations,
    alpha: float,
    bootstrap: bool | str,
    seed: int,
    show_progress: bool,
) -> Finding:
    """The bootstrap's finding, or why it was not run."""
    if not bootstrap:
        return Finding(note="bootstrap=False")
    cells = on_states_seen(model, sample).cells(model.visible)
    if bootstrap == "auto" and cells > AUTOMATIC_CELLS:
        return Finding(note=f"its table has more than {AUTOMATIC_CELLS:,} cells")
    if cells > MAX_CELLS:
        raise ValueError(
            f"The model is too large for bootstrap=True: its table has more than {MAX_CELLS:,} "
            "cells. Leave bootstrap at 'auto' to test its constraints alone."
        )
    return bootstrap_test(model, sample, alpha, seed, show_progress)


def _test_constraint(constraint: Constraint, sample: Observations) -> Finding:
    """Test one constraint, on the rows that are complete for it."""
    margin = sample.margin(constraint.variables, complete=True)
    if margin.size == 0:
        return Finding(note="no row is complete for its variables")
    if not isinstance(constraint, RankConstraint):
        return inequality_test(constraint, margin)
    if constraint.fixings:
        return fixed_rank_test(constraint, margin)
    return rank_test(constraint, margin)
