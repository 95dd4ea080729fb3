"""Checking a model against data: each constraint, and the model as a whole, under one alpha."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from lowcit.latent.algebra.constraint import Constraint, RankConstraint
from lowcit.latent.algebra.derivation import MAX_CONSTRAINTS, derive, is_small
from lowcit.latent.checks.bootstrap import AUTOMATIC_CELLS, MAX_CELLS, bootstrap_test
from lowcit.latent.checks.fixed_tests import fixed_rank_test
from lowcit.latent.checks.inequality_tests import inequality_test
from lowcit.latent.checks.rank_tests import rank_test
from lowcit.latent.checks.report import NOT_REJECTED, REJECTED, UNTESTABLE, Finding, Report
from lowcit.latent.checks.targeting import MAX_TARGETS, targeted_tests
from lowcit.latent.estimation.fitting import draw_seed
from lowcit.latent.estimation.result import on_states_seen
from lowcit.latent.model import LatentModel, as_model
from lowcit.latent.observations import Observations, read_for_model
from lowcit.support.arguments import RandomState, check_alpha, check_count
from lowcit.support.progress import progress
from lowcit.support.warnings import warn

_MIN_KEPT_SHARE = 0.1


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

    Parameters
    ----------
    model : LatentModel or pgmpy network
        Of a network, the structure and cardinalities are used.
    data : DataFrame or 2-D array
        A discrete column for each observed node.
    alpha : float
        The chance, over all the tests together, of rejecting a true model.
    counts : column label, optional
        A column of whole-number frequencies.
    weights : column label, optional
        A column of survey weights. The tests are then made on a random subsample, which keeps
        each case in proportion to its weight and so is a plain sample of the population.
    literal : list of labels or True, optional
        Columns whose cells are read as they stand, as in `lowcit.learn`.
    bootstrap : bool or "auto"
        Whether to test the whole model; "auto" does so for tables of up to 65,536 cells.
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
    >>> data = pd.DataFrame({"A": [1, 0, 0], "B": [0, 1, 0], "C": [0, 0, 1], "n": 100})
    >>> check(LatentModel.naive_bayes(2, dict.fromkeys("ABC", 2)), data, counts="n").verdict
    'rejected'
    """
    model, alpha = as_model(model), check_alpha(alpha)
    return check_observations(
        model,
        read_for_model(model, data, counts, weights, literal),
        alpha,
        bootstrap=check_bootstrap(bootstrap),
        max_constraints=check_count(max_constraints, "max_constraints"),
        seed=draw_seed(random_state),
        show_progress=show_progress,
    )


def check_bootstrap(bootstrap: Any) -> bool | str:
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
    sample, observations = observations, observations.unweighted(np.random.default_rng([seed, 2]))
    subsample = (observations.size, sample.cases) if sample.weighted else None
    if observations.size < _MIN_KEPT_SHARE * sample.cases:
        warn(
            f"The weights are so uneven that the tests can use only {observations.size:,} of the "
            f"{sample.cases:,} cases, and have little power. Consider trimming the largest weights."
        )
    cells = on_states_seen(model, observations).cells(model.visible)
    if not bootstrap:
        whole = Finding(note="bootstrap=False")
    elif cells <= (AUTOMATIC_CELLS if bootstrap == "auto" else MAX_CELLS):
        whole = bootstrap_test(model, observations, alpha, seed, show_progress)
    elif bootstrap == "auto":
        whole = Finding(note=f"its table has more than {AUTOMATIC_CELLS:,} cells")
    else:
        raise ValueError(
            f"The model is too large for bootstrap=True: its table has more than {MAX_CELLS:,} "
            "cells. Leave bootstrap at 'auto' to test its constraints alone."
        )
    reserved = 0 if is_small(model) else min(MAX_TARGETS, max_constraints // 2)
    derivation = derive(model, max_constraints - reserved)
    targets, passed_over = targeted_tests(model, observations, derivation, reserved, seed)
    tested = progress(derivation.constraints, label="Testing constraints", show=show_progress)
    findings = [examine(constraint, observations) for constraint in tested]
    findings += [*(target.finding for target in targets), whole]
    adjusted = adjust(np.array([finding.p_value for finding in findings]), passed_over)
    verdicts = np.select(
        [adjusted <= alpha, adjusted > alpha], [REJECTED, NOT_REJECTED], UNTESTABLE
    )
    names = [*map(str, derivation.constraints), *(target.test for target in targets)]
    columns = {
        "test": [*names, "the whole model, by parametric bootstrap"],
        "kind": [*(test.kind for test in (*derivation.constraints, *targets)), "bootstrap"],
        "verdict": verdicts,
        "adjusted_p_value": adjusted,
    }
    table = pd.DataFrame(
        columns | dict(zip(Finding._fields, zip(*findings, strict=True), strict=True))
    )
    return Report(model, table, alpha, derivation, sample.missing_share, subsample)


def examine(constraint: Constraint, observations: Observations) -> Finding:
    """Test one constraint, on the rows that are complete for it."""
    margin = observations.margin(constraint.variables, complete=True)
    if not margin.size:
        return Finding(note="no row is complete for its variables")
    if not isinstance(constraint, RankConstraint):
        return inequality_test(constraint, margin)
    return (fixed_rank_test if constraint.fixings else rank_test)(constraint, margin)


def adjust(p_values: np.ndarray, passed_over: int = 0) -> np.ndarray:
    """Holm's adjustment among the constraints, then Hochberg's between them and the last test.

    The bootstrap and the constraints see much the same misfit, so halving alpha for each would
    waste power: under Hochberg's rule it is enough that both reach alpha, or either half of it.
    The constraints that the data led us to pass over count as tests with a p-value of 1.
    """
    adjusted = p_values.copy()
    tested = np.flatnonzero(~np.isnan(p_values[:-1]))
    ordered = tested[p_values[tested].argsort(kind="stable")]
    remaining = np.arange(len(tested), 0, -1) + passed_over
    adjusted[ordered] = np.maximum.accumulate(p_values[ordered] * remaining)
    if len(tested) and not np.isnan(p_values[-1]):
        other = np.append(np.full(len(p_values) - 1, p_values[-1]), adjusted[ordered[0]])
        adjusted = np.minimum(2 * adjusted, np.maximum(adjusted, other))
    return np.minimum(adjusted, 1.0)
