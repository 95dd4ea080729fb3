"""Ranking models of one table by approximations to their marginal likelihood."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lowcit.data import label_key
from lowcit.latent.algebra.dimension import effective_dimension
from lowcit.latent.estimation.fitting import draw_seed, fit_measurements, read_effort
from lowcit.latent.estimation.result import Fit, fit_observations
from lowcit.latent.estimation.singular_scores import rusakov_geiger, singular_bic
from lowcit.latent.linear.measurements import read_measurements
from lowcit.latent.linear.model import LinearModel, as_any_model
from lowcit.latent.linear.result import LinearFit
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import read_observations, refuse_extra_states
from lowcit.networks.em import Effort
from lowcit.support.arguments import RandomState, check_choice, check_count
from lowcit.support.progress import progress
from lowcit.support.warnings import listed

_LINEAR_FIGURES = (
    "log_likelihood",
    "effective_dimension",
    "degrees_of_freedom",
    "chi_square",
    "cfi",
    "rmsea",
    "srmr",
    "bic",
    "converged",
)
"""The attributes of a linear fit that a ranking shows."""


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
        A column for each observed node: discrete, or of numbers for linear models.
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
        scores are better. Linear models have log_likelihood, effective_dimension,
        degrees_of_freedom, chi_square, cfi, rmsea, srmr, bic, converged, problems (how many the
        fit lists), model and fit.
    """
    candidates = _read_models(models)
    check_choice(criterion, "criterion", ("bic", "sbic"))
    if criterion == "sbic":
        _check_latent_class_models(candidates)
    if dependent_features is not None:
        _check_dependent_features(dependent_features, candidates.values())
    effort = read_effort(restarts, max_iter, tolerance)
    first = next(iter(candidates.values()))
    names = pd.Index(list(candidates), tupleize_cols=False)
    seed = draw_seed(random_state)
    if isinstance(first, LinearModel):
        measurements = read_measurements(data, first.observed, counts, weights, literal)
        in_turn = progress(candidates.values(), label="Fitting models", show=show_progress)
        fits = [fit_measurements(model, measurements, effort, seed) for model in in_turn]
        table = pd.DataFrame(map(_describe_linear, fits), names)
        parameters = [len(model.arrows + model.correlated) for model in candidates.values()]
        return _best_first(table, table["bic"], parameters)

    observations = read_observations(data, first.observed, counts, weights, literal)
    for model in candidates.values():
        refuse_extra_states(model, observations)
        # This refuses a model that is too large, before any is fitted.
        effective_dimension(model)

    first_fit = fit_observations(first, observations, effort, seed, show_progress)
    in_turn = progress(candidates.values(), label="Fitting models", show=show_progress)
    rows = [_describe(first_fit.refit(model), dependent_features) for model in in_turn]
    table = pd.DataFrame(rows, names)
    scores = table[criterion]
    if criterion == "bic" and dependent_features is not None:
        scores = table["rusakov_geiger"].fillna(scores)
    parameters = [model.free_parameters(model.order) for model in candidates.values()]
    return _best_first(table, scores, parameters)


def _best_first(table: pd.DataFrame, scores: pd.Series, parameters: list[int]) -> pd.DataFrame:
    # Rounding lets equivalent models tie, and then the one with fewer parameters comes first.
    return table.iloc[np.lexsort((parameters, -scores.round(4)))]


def _describe_linear(fitted: LinearFit) -> dict[str, Any]:
    """One row of a ranking of linear models."""
    figures = {name: getattr(fitted, name) for name in _LINEAR_FIGURES}
    return figures | {"problems": len(fitted.problems), "model": fitted.model, "fit": fitted}


def _describe(fitted: Fit, dependent_features: int | None) -> dict[str, Any]:
    """One row of the ranking."""
    model = fitted.model
    states = tuple(model.cardinalities[node] for node in model.hidden)
    row: dict[str, Any] = {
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
    row["converged"] = fitted.converged
    row["singular"] = fitted.singular
    row["model"] = model
    row["fit"] = fitted
    return row


def _has_classes(model: LatentModel | LinearModel) -> bool:
    return isinstance(model, LatentModel) and model.is_naive_bayes


def _is_binary_mixture(model: LatentModel) -> bool:
    return _has_classes(model) and set(model.sizes) == {2}


def _check_latent_class_models(candidates: Mapping[Hashable, LatentModel]) -> None:
    others = [name for name, model in candidates.items() if not _has_classes(model)]
    if others:
        raise ValueError(
            f"criterion='sbic' is for latent class models only, which model {listed(others)} is "
            "not. Use criterion='bic'."
        )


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


def _read_models(models: Any) -> dict[Hashable, Any]:
    """The `models` argument by name or position, checked to be of the same columns."""
    is_one_graph = hasattr(models, "nodes")
    if not isinstance(models, Iterable) or isinstance(models, str) or is_one_graph:
        raise TypeError(f"models must be a list or dict of models, not {type(models).__name__}.")
    named = models.items() if isinstance(models, Mapping) else enumerate(models)
    candidates = {name: as_any_model(model) for name, model in named}
    if not candidates:
        raise ValueError("models is empty; give at least one LatentModel or LinearModel.")
    (first, reference), *others = candidates.items()
    for name, model in others:
        if isinstance(model, LinearModel) != isinstance(reference, LinearModel):
            raise ValueError(
                f"Of the models {first!r} and {name!r}, one is linear and one discrete. A density "
                "and a probability do not compare; rank each kind apart."
            )
        differing = sorted(set(model.observed) ^ set(reference.observed), key=label_key)
        if differing:
            raise ValueError(
                f"Scores compare only between models of the same columns, but models {first!r} "
                f"and {name!r} differ in {listed(differing)}. Add it to both, if only as an "
                "isolated node."
            )
    return candidates
