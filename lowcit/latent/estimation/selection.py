"""Ranking models of one table by approximations to their marginal likelihood."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from lowcit.data import label_key
from lowcit.latent.algebra.dimension import effective_dimension
from lowcit.latent.estimation.fitting import draw_seed, read_effort
from lowcit.latent.estimation.result import Fit, fit_observations
from lowcit.latent.model import LatentModel, as_model
from lowcit.latent.observations import read_observations, refuse_extra_states
from lowcit.networks.em import Effort
from lowcit.support.arguments import RandomState, check_choice, check_count
from lowcit.support.progress import progress
from lowcit.support.warnings import listed


def select(
    models: Any,
    data: Any,
    *,
    counts: Hashable = None,
    weights: Hashable = None,
    literal: Any = (),
    criterion: str = "bic",
    dependent_features: int | None = None,
    restarts: int = Effort.restarts,
    max_iter: int = Effort.max_iter,
    tolerance: float = Effort.tolerance,
    random_state: RandomState = 0,
    show_progress: bool = True,
) -> pd.DataFrame:
    """Fit several models of the same columns and rank them, best first.

    Parameters
    ----------
    models : list of models, or mapping from names to models
        The result is indexed by position in the list, or by name.
    data : DataFrame or 2-D array
        A discrete column for each observed node.
    counts, weights : column label, optional
        Frequencies and survey weights, as in `fit`.
    literal : list of labels or True, optional
        Columns whose cells are read as they stand, as in `lowcit.learn`.
    criterion : "bic" or "sbic"
        BIC uses the effective dimension. The singular BIC of Drton and Plummer stays valid when
        a model has too many classes, but is known for latent class models only.
    dependent_features : int, optional
        How many features you take to depend on the class. It adds the column `rusakov_geiger`,
        which replaces BIC in the ranking for models of two classes and binary features. The case
        depends on the true distribution, so it is never guessed from the fit.
    restarts, max_iter, tolerance, random_state, show_progress : optional
        As in `fit`.

    Returns
    -------
    DataFrame
        With the columns states (of the hidden nodes), log_likelihood, effective_dimension,
        degrees_of_freedom, g_squared, bic, sbic, converged, singular, model and fit. Larger
        scores are better.
    """
    candidates = _read_models(models)
    check_choice(criterion, "criterion", ("bic", "sbic"))
    if criterion == "sbic" and (odd := [n for n, m in candidates.items() if not m.is_naive_bayes]):
        raise ValueError(
            f"criterion='sbic' is for latent class models only, which model {listed(odd)} is not. "
            "Use criterion='bic'."
        )
    if dependent_features is not None:
        _check_dependent_features(dependent_features, candidates.values())
    effort, first = read_effort(restarts, max_iter, tolerance), next(iter(candidates.values()))
    observations = read_observations(data, first.observed, counts, weights, literal)
    for model in candidates.values():
        refuse_extra_states(model, observations)
        effective_dimension(model)  # refuses a model that is too large before any is fitted

    base = fit_observations(first, observations, effort, draw_seed(random_state), show_progress)
    chosen = progress(candidates.values(), label="Fitting models", show=show_progress)
    rows = [_describe(base.refit(model), dependent_features) for model in chosen]
    table = pd.DataFrame(rows, pd.Index(list(candidates), tupleize_cols=False))
    scores = table[criterion]
    if criterion == "bic" and dependent_features is not None:
        scores = table["rusakov_geiger"].fillna(scores)
    # Rounding lets equivalent models tie, and then the one with fewer parameters comes first.
    parameters = [model.free_parameters(model.order) for model in candidates.values()]
    return table.iloc[np.lexsort((parameters, -scores.round(4)))]


def rusakov_geiger(fitted: Fit, dependent_features: int) -> float:
    """The log marginal likelihood of two classes and binary features, up to a constant.

    This is Theorem 4 of Rusakov and Geiger (JMLR 6, 2005). It assumes a positive table.
    """
    features, log_size = len(fitted.model.observed), math.log(fitted.effective_sample_size)
    if features == 1:
        penalty = log_size / 2
    elif features == 2:
        penalty = 3 / 2 * log_size - (2 * math.log(log_size) if dependent_features < 2 else 0)
    elif dependent_features < 2:
        penalty = (features + 1) / 2 * log_size
    else:
        penalty = (2 * features + (1 if dependent_features > 2 else -1)) / 2 * log_size
    return fitted.log_likelihood - penalty


def singular_bic(fitted: Fit) -> float:
    """The sBIC of a latent class model, which needs the fit of every smaller number of classes.

    With L_ij the approximation for i classes when j are true, S_i is the mean of L_ij over
    j <= i weighted by S_j: a quadratic in S_i, solved here on the log scale.
    """
    model, log_size = fitted.model, math.log(fitted.effective_sample_size)
    per_class = sum(size - 1 for size in model.shape(model.visible))
    scores: list[float] = []
    for classes in range(1, model.cardinalities[model.hidden[0]] + 1):
        current = fitted.refit(model.with_cardinalities({model.hidden[0]: classes}))
        true = np.arange(1, classes + 1)
        emptied = true * per_class + (per_class + 1) / 2 * (classes - true)
        exponents = np.minimum(emptied, classes * per_class) + true - 1
        exponents = np.minimum(exponents, current.effective_dimension)
        *singular, regular = current.log_likelihood - exponents / 2 * log_size
        scores.append(_solve_sbic(regular, np.array(singular), np.array(scores)))
    return scores[-1]


def _solve_sbic(regular: float, singular: np.ndarray, smaller: np.ndarray) -> float:
    """ln S, where S**2 + b S = c, b = sum(S_j) - L_ii and c = sum(L_ij S_j)."""
    if not len(smaller):
        return float(regular)
    log_c = logsumexp(singular + smaller)
    log_b, sign = logsumexp([*smaller, regular], b=[1] * len(smaller) + [-1], return_sign=True)
    log_root = np.logaddexp(2 * log_b, math.log(4) + log_c) / 2
    log_half_sum = np.logaddexp(log_root, log_b) - math.log(2)
    return float(log_c - log_half_sum if sign > 0 else log_half_sum)


def _describe(fitted: Fit, dependent_features: int | None) -> dict[str, Any]:
    model = fitted.model
    states = tuple(model.cardinalities[node] for node in model.hidden)
    row = {
        "states": states[0] if len(states) == 1 else states,
        "log_likelihood": fitted.log_likelihood,
        "effective_dimension": fitted.effective_dimension,
        "degrees_of_freedom": fitted.degrees_of_freedom,
        "g_squared": fitted.g_squared,
        "bic": fitted.bic,
        "sbic": singular_bic(fitted) if model.is_naive_bayes else math.nan,
    }
    if dependent_features is not None:
        applies = _is_binary_mixture(model)
        row["rusakov_geiger"] = rusakov_geiger(fitted, dependent_features) if applies else math.nan
    flags = {"converged": fitted.converged, "singular": fitted.singular}
    return row | flags | {"model": model, "fit": fitted}


def _is_binary_mixture(model: LatentModel) -> bool:
    return model.is_naive_bayes and set(model.sizes) == {2}


def _check_dependent_features(count: Any, models: Iterable[LatentModel]) -> None:
    mixture = next(filter(_is_binary_mixture, models), None)
    if mixture is None:
        raise ValueError(
            "dependent_features applies to a latent class model with two classes and binary "
            "features, and none of the models is one. Leave it out, or use criterion='sbic'."
        )
    if check_count(count, "dependent_features", least=0) > len(mixture.observed):
        raise ValueError(
            f"dependent_features is {count}, but there are {len(mixture.observed)} features."
        )


def _read_models(models: Any) -> dict[Hashable, LatentModel]:
    if not isinstance(models, Iterable) or isinstance(models, str) or hasattr(models, "nodes"):
        raise TypeError(f"models must be a list or dict of models, not {type(models).__name__}.")
    named = models.items() if isinstance(models, Mapping) else enumerate(models)
    candidates = {name: as_model(model) for name, model in named}
    if not candidates:
        raise ValueError("models is empty; give at least one LatentModel.")
    (first, reference), *others = candidates.items()
    for name, model in others:
        if differing := sorted(set(model.observed) ^ set(reference.observed), key=label_key):
            raise ValueError(
                f"Scores compare only between models of the same columns, but models {first!r} "
                f"and {name!r} differ in {listed(differing)}. Add it to both, if only as an "
                "isolated node."
            )
    return candidates
