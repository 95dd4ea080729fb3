"""`estimate_effect`: from a learned graph and its rows to a number."""

from collections.abc import Hashable
from typing import Any

from lowcit.analysis.effects.effect import Effect
from lowcit.analysis.effects.question import NotIdentifiedError
from lowcit.analysis.effects.report import Report
from lowcit.analysis.effects.request import Request
from lowcit.analysis.effects.study import Study
from lowcit.learning.result import Result


def estimate_effect(
    result: Result,
    data: Any,
    treatment: Hashable,
    outcome: Hashable,
    *,
    contrast: Any = None,
    confidence: float = 0.95,
    among: str = "all",
    scale: str = "difference",
    by: Hashable = None,
    adjust: Any = None,
    lag: int | None = None,
) -> Effect:
    """Estimate how much a treatment changes an outcome, with a confidence interval.

    The graph and the tiers say what to adjust for, as in `find_adjustment_set`, and the rows give
    the effect, whether or not the graph has an arrow for it. The regression takes on the curves and
    products that the rows call for. It assumes that every common cause of the two is a column.

    Parameters
    ----------
    result : Result
        What `learn` returned. Its counts, weights and interventions apply here too, and so do its
        units, time, trend and seasons, whether they were named or found.
    data : DataFrame or 2-D array
        The learned table, or other rows of its columns. Cells may be missing at random.
    treatment : label
        A column of any kind. If it is yes/no, and stays once a unit adopts it, the effect is the
        mean over the treated rows, which are compared only with rows not yet treated.
    outcome : label
        A column of numbers, or one of two states. The mean of the latter is the probability of its
        later state.
    contrast : (a, b), optional
        The effect compares the mean outcome if the treatment were b with that if it were a. The
        default is its two states in sorted order. A measurement then gets its mean slope per unit.
    confidence : float
        The level of the interval.
    among : "all" or "treated"
        The rows over which the means are taken: all, or those that had the contrast's second value.
    scale : "difference" or "ratio"
        How the two means are compared. A ratio needs both to be positive.
    by : label, optional
        A column that comes before the treatment. Each of its states gets an effect of its own in
        `Effect.subgroups`, or each third of a measurement does. It is adjusted for too.
    adjust : collection of labels, optional
        The columns to adjust for, in place of the graph's. This settles the order: they come first,
        then the treatment, then the outcome. Units, time and the past are still allowed for.
    lag : int, optional
        For a result learned with `time`: the outcome so many steps after a change that lasts one
        step; or, of a treatment that stays, so many steps after its adoption.

    Returns
    -------
    Effect
        Where the unknown order of some columns against the treatment changes the answer, its
        interval spans the answers, `unsettled` names the columns and `estimate` is NaN.

    Raises
    ------
    ValueError
        With the reason, if the effect cannot be identified: the outcome comes first, say, or the
        adjustment determines the treatment. Also if the options do not go together.

    Warns
    -----
    LowcitWarning
        If the answer is unsettled, or the arms overlap poorly.

    Examples
    --------
    >>> import numpy as np
    >>> import lowcit
    >>> z, u, v = np.random.default_rng(0).normal(size=(3, 2000))
    >>> table = np.column_stack([z, z + u, 0.5 * (z + u) + z**2 - z + v])
    >>> effect = estimate_effect(lowcit.learn(table, order=[0, 1, 2]), table, 1, 2)
    >>> effect.adjustment, round(effect.estimate, 1)
    ({0}, 0.5)
    """
    request = Request(
        treatment=treatment,
        outcome=outcome,
        contrast=contrast,
        confidence=confidence,
        among=among,
        scale=scale,
        by=by,
        adjust=adjust,
        lag=lag,
    ).checked(result)
    try:
        study = Study(result, data, request)
        findings = study.run()
    except NotIdentifiedError as reason:
        raise ValueError(
            f"The effect of {treatment!r} on {outcome!r} cannot be identified: {reason}."
        ) from None
    return Report(study, findings).effect()
