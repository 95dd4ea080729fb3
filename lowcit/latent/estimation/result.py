"""A fitted model, and what it says."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import entr

from lowcit.latent.algebra.dimension import effective_dimension
from lowcit.latent.estimation.districts import (
    district_containing,
    district_likelihoods,
    hidden_posteriors,
)
from lowcit.latent.estimation.errors import Errors, district_errors
from lowcit.latent.estimation.residuals import pair_residuals
from lowcit.latent.estimation.summary import summarise
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import Observations, read_new_rows
from lowcit.latent.plots import plot_profile
from lowcit.networks.em import Effort, Estimate, maximise
from lowcit.networks.inference import Inference
from lowcit.networks.structure import Tables, conditional
from lowcit.support.hosts import adapter
from lowcit.support.warnings import listed, warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A maximum-likelihood fit. Scores are on the log-likelihood's scale: larger is better.

    It prints as the summary of a latent class analysis.

    Attributes
    ----------
    model : LatentModel
        The model that was fitted.
    observations : Observations
        The distinct rows of the data, encoded.
    estimate : Estimate
        The best start's tables and log-likelihood.
    effort : Effort
        The restarts, steps and tolerance that were allowed.
    seed : int
        The seed of the starts.
    """

    model: LatentModel
    observations: Observations
    estimate: Estimate
    effort: Effort
    seed: int

    @property
    def log_likelihood(self) -> float:
        """The maximum found. Survey weights are scaled to add up to `effective_sample_size`."""
        return self.estimate.log_likelihood

    @property
    def converged(self) -> bool:
        """Whether the best start met the tolerance."""
        return self.estimate.converged

    @property
    def iterations(self) -> int:
        """The EM steps taken, over all starts."""
        return self.estimate.iterations

    @property
    def sample_size(self) -> int:
        """The cases with at least one cell, and a weight above zero."""
        return self.observations.cases

    @property
    def effective_sample_size(self) -> float:
        """The N of BIC: `sample_size` or, with survey weights, Kish's effective size."""
        return self.observations.design.size

    @property
    def missing_share(self) -> float:
        """The share of the cells that are missing."""
        return self.observations.missing_share

    @property
    def effective_dimension(self) -> int:
        """The number of parameters that the data can determine."""
        return effective_dimension(self.model)

    @property
    def degrees_of_freedom(self) -> int:
        """The cells of the observed table, less one and less the effective dimension."""
        return self.model.cells(self.model.visible) - 1 - self.effective_dimension

    @property
    def g_squared(self) -> float:
        """The deviance from the observed table; NaN if cells are missing."""
        if self.missing_share:
            return math.nan
        return deviance(self.observations.weights, self.log_likelihood)

    @property
    def bic(self) -> float:
        """L - (effective dimension / 2) ln N, which is valid unless the fit is `singular`."""
        return self.log_likelihood - self.effective_dimension * self._penalty

    @property
    def _penalty(self) -> float:
        """What BIC charges for a parameter."""
        return math.log(self.effective_sample_size) / 2

    @property
    def singular(self) -> bool:
        """Whether the fit is close to the singular locus, where BIC is not valid."""
        return bool(self.singular_nodes)

    @cached_property
    def singular_nodes(self) -> tuple[Hashable, ...]:
        """The hidden nodes with which one state fewer does as well by BIC. Each costs a fit."""
        return tuple(filter(self._has_state_to_spare, self.model.hidden))

    def _has_state_to_spare(self, node: Hashable) -> bool:
        """Whether one state fewer loses no more likelihood than BIC charges for that state."""
        model = self.model
        states = model.cardinalities[node]
        if states == 1:
            return False
        smaller = model.with_cardinalities({node: states - 1})
        if len(model.hidden) == 1:
            fewer = self.refit(smaller)
        else:
            # The hidden nodes share one fit's restarts, and also start from this fit.
            effort = replace(self.effort, restarts=self.effort.restarts // len(model.hidden))
            starts = [self._without_state(model.position[node], state) for state in range(states)]
            fewer = fit_observations(smaller, self.observations, effort, self.seed, starts=starts)
        saved = max(1, self.effective_dimension - fewer.effective_dimension)
        return self.log_likelihood - fewer.log_likelihood <= saved * self._penalty

    def _without_state(self, hidden: int, state: int) -> Tables:
        """The fitted tables less one state of a hidden node, as a start for EM."""
        tables = dict(self.estimate.tables)
        for node, table in tables.items():
            family = self.model.family(node)
            if hidden in family:
                tables[node] = conditional(np.delete(table, state, axis=family.index(hidden)))
        return tables

    @cached_property
    def _refits(self) -> dict[LatentModel, Fit]:
        """The fits of other models to the same rows. All those fits share this one dictionary."""
        return {self.model: self}

    def refit(self, model: LatentModel) -> Fit:
        """Another model of the same columns, fitted in the same way. No model is fitted twice.

        Parameters
        ----------
        model : LatentModel
            It must observe the same columns.

        Returns
        -------
        Fit
            Its fit to the same rows.
        """
        if model not in self._refits:
            other = fit_observations(model, self.observations, self.effort, self.seed)
            # A Fit is frozen, so its cached property is set in this way.
            vars(other)["_refits"] = self._refits
            self._refits[model] = other
        return self._refits[model]

    @cached_property
    def states(self) -> dict[Hashable, tuple[Any, ...]]:
        """Each node's states: those seen in the data, or 0, 1, ... for a hidden node."""
        numbered = {
            node: tuple(range(self.model.cardinalities[node])) for node in self.model.hidden
        }
        return numbered | dict(zip(self.model.observed, self.observations.states, strict=True))

    def table(self, node: Hashable) -> pd.DataFrame:
        """A node's fitted conditional probabilities.

        Parameters
        ----------
        node : label
            An observed or a hidden node.

        Returns
        -------
        DataFrame
            A row for each state of the node's parents, and a column for each of its own.
        """
        return self._labelled(node, self.tables[self._position(node)])

    def standard_errors(self, node: Hashable) -> pd.DataFrame:
        """The standard errors of `table`, by the sandwich estimator.

        They allow for survey weights and for a model that is not exactly true, but not for
        clusters of cases. Where the data cannot reject another maximum, they are widened until
        the 95% intervals span it. A probability on the boundary (0 or 1) or not identifiable has
        none: it gets NaN, and a warning says which. The others hold the boundary fixed.

        Parameters
        ----------
        node : label
            An observed or a hidden node.

        Returns
        -------
        DataFrame
            Shaped like ``table(node)``.
        """
        errors = self.errors_at(self._position(node))
        masks = {
            "on the boundary (0 or 1)": errors.boundary,
            "not identifiable": errors.unidentifiable,
        }
        causes = [f"{mask.sum()} {cause}" for cause, mask in masks.items() if mask.any()]
        if causes:
            warn(f"Probabilities of {node!r} have no standard error (NaN): {', '.join(causes)}.")
        if not self.converged:
            warn("EM did not converge, so the standard errors may be wrong. Raise max_iter.")
        return self._labelled(node, errors.values)

    def predict_proba(self, data: Any, hidden: Hashable = None) -> pd.DataFrame:
        """The probability of each class for each row, given the cells that the row has.

        Parameters
        ----------
        data : DataFrame or 2-D array
            The fitted rows or new ones, with every observed column. Any cell may be missing; a
            state that the fit never saw is refused.
        hidden : label, optional
            Which hidden node, if the model has several.

        Returns
        -------
        DataFrame
            On the index of `data`, with a column for each state of the hidden node.
        """
        position = self._hidden_position(hidden)
        codes, index = read_new_rows(data, self.observations)
        shares = hidden_posteriors(self.seen_model, self.tables, position, codes)
        return pd.DataFrame(shares, index, self._axis(self.model.nodes[position]))

    def class_shares(self, hidden: Hashable = None) -> pd.Series:
        """The estimated share of the population in each class.

        Parameters
        ----------
        hidden : label, optional
            Which hidden node, if the model has several.

        Returns
        -------
        Series
            The mean of the class probabilities over the fitted cases.
        """
        position = self._hidden_position(hidden)
        shares = np.average(self._posteriors(position), axis=0, weights=self.observations.weights)
        return pd.Series(shares, self._axis(self.model.nodes[position]), name="share")

    def entropy(self, hidden: Hashable = None) -> float:
        """The relative entropy: 1 if every case's class is certain, 0 if all are equally likely.

        Parameters
        ----------
        hidden : label, optional
            Which hidden node, if the model has several.

        Returns
        -------
        float
            One less the mean entropy of the class probabilities over the log of the number of
            classes, as StepMix's ``relative_entropy``. NaN for one class.
        """
        posteriors = self._posteriors(self._hidden_position(hidden))
        classes = posteriors.shape[1]
        if classes == 1:
            return math.nan
        mean = np.average(entr(posteriors).sum(axis=1), weights=self.observations.weights)
        return 1 - float(mean) / math.log(classes)

    def profile(self, hidden: Hashable = None) -> pd.DataFrame:
        """The probability of each answer to each item, in each class.

        The items are the hidden node's observed descendants. Any other parents are summed out.

        Parameters
        ----------
        hidden : label, optional
            Which hidden node, if the model has several.

        Returns
        -------
        DataFrame
            A row for each (item, state), and a column for each class.
        """
        position = self._hidden_position(hidden)
        model = self.seen_model
        descendants = nx.descendants(model.graph, model.nodes[position])
        items = [node for node in model.visible if model.nodes[node] in descendants]
        if not items:
            raise ValueError(f"No observed node descends from {model.nodes[position]!r}.")
        one_row_per_class = {position: np.arange(model.sizes[position])}
        inference = Inference(model, model.ancestors(items), one_row_per_class, asked=items)
        shares = inference.marginals(self.tables)
        rows = [(item, state) for item in model.labels(items) for state in self.states[item]]
        levels = [pd.Index(level, object, tupleize_cols=False) for level in zip(*rows, strict=True)]
        index = pd.MultiIndex.from_arrays(levels, names=["item", "state"])
        return pd.DataFrame(shares.T, index, self._axis(model.nodes[position]))

    def plot_profile(self, hidden: Hashable = None, *, ax: Axes | None = None) -> Axes:
        """Draw `profile`, with a line for each class.

        A binary item shows its second state alone; any other item shows every state.

        Parameters
        ----------
        hidden : label, optional
            Which hidden node, if the model has several.
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is sized to fit.

        Returns
        -------
        matplotlib Axes
            The axes drawn on.
        """
        items = self.profile(hidden)
        return plot_profile(items, self.class_shares(hidden), ax)

    def bivariate_residuals(self) -> pd.DataFrame:
        """How far the table of each two observed nodes lies from the fitted one.

        Missing cells are replaced by their expectation under the fit.

        Returns
        -------
        DataFrame
            A row for each pair, the worst first: ``first``, ``second``, Pearson's
            ``chi_squared``, its ``df``, their ratio ``residual``, and a ``p_value``. That is
            conservative but not adjusted for the number of pairs, and NaN with survey weights.
            Two columns that no row has together get NaN.
        """
        table = pair_residuals(self.seen_model, self.tables, self.observations)
        if self.observations.weighted:
            table["p_value"] = math.nan
        ends = {end: list(self.model.labels(table[end])) for end in ("first", "second")}
        return table.assign(**ends)

    @cached_property
    def seen_model(self) -> LatentModel:
        """The model without the states that never occur, which is the shape of the tables."""
        return on_states_seen(self.model, self.observations)

    @cached_property
    def tables(self) -> Tables:
        """Each table as an array, by position. A hidden node above no column has a uniform one."""
        model = self.seen_model
        tables = dict(self.estimate.tables)
        for node in set(model.order).difference(tables):
            tables[node] = np.full(model.shape(model.family(node)), 1 / model.sizes[node])
        return tables

    @cached_property
    def _errors(self) -> dict[int, Errors]:
        """The errors found so far, by position."""
        return {}

    def errors_at(self, node: int, max_products: float = math.inf) -> Errors:
        """The errors of the table at a position. One pass finds those of its whole district.

        :meta private:
        """
        if node in self._errors:
            return self._errors[node]
        model = self.seen_model
        rows = self.observations
        district = district_containing(model, rows.codes, node)
        if district is None:
            return Errors.unknown(self.tables[node].shape)
        errors = district_errors(model, self.tables, district, rows, self.seed, max_products)
        self._errors.update(errors)
        return self._errors[node]

    def _posteriors(self, hidden: int) -> np.ndarray:
        return hidden_posteriors(self.seen_model, self.tables, hidden, self.observations.codes)

    def _position(self, node: Hashable) -> int:
        if node not in self.model.position:
            raise ValueError(f"The model has no node {node!r}, only {listed(self.model.nodes)}.")
        return self.model.position[node]

    def _hidden_position(self, hidden: Hashable) -> int:
        """The position of the hidden node that an argument names, or else of the only one."""
        nodes = self.model.hidden
        if not nodes:
            raise ValueError("The model has no hidden node, and so no classes.")
        if hidden is None and len(nodes) == 1:
            hidden = nodes[0]
        if hidden not in nodes:
            raise ValueError(f"hidden must name one of {listed(nodes)}, not {hidden!r}.")
        return self.model.position[hidden]

    def _axis(self, node: Hashable) -> pd.Index:
        """A node's states, as the labels of a frame's rows or columns."""
        return pd.Index(self.states[node], tupleize_cols=False).rename(node)

    def _labelled(self, node: Hashable, values: np.ndarray) -> pd.DataFrame:
        """An array like a node's table, with a labelled row for each state of the parents."""
        parents = self.model.labels(self.model.parents[self.model.position[node]])
        levels = list(map(self._axis, parents))
        index = pd.MultiIndex.from_product(levels, names=parents) if parents else None
        by_parents = values.reshape(-1, values.shape[-1])
        return pd.DataFrame(by_parents, index=index, columns=self._axis(node), copy=True)

    def to_pgmpy(self) -> Any:
        """The fit as a pgmpy network.

        Returns
        -------
        DiscreteBayesianNetwork
            With the fitted CPDs, and the hidden nodes as its ``latents``.
        """
        return adapter("pgmpy", "latent_networks").to_network(self)

    def __repr__(self) -> str:
        return (
            f"Fit({self.model!r}, log_likelihood={self.log_likelihood:.4f}, "
            f"converged={self.converged})"
        )

    def __str__(self) -> str:
        return summarise(self)


def fit_observations(
    model: LatentModel,
    observations: Observations,
    effort: Effort,
    seed: int,
    show_progress: bool = False,
    starts: Sequence[Tables] = (),
) -> Fit:
    """As `fit`, on rows already encoded, whose columns are `model.observed` in that order."""
    districts = district_likelihoods(on_states_seen(model, observations), observations.codes)
    rng = np.random.default_rng(seed)
    estimate = maximise(
        districts,
        observations.weights,
        effort,
        rng,
        starts=starts,
        largest_first=not starts,
        show_progress=show_progress,
    )
    return Fit(model, observations, estimate, effort, seed)


def on_states_seen(model: LatentModel, observations: Observations) -> LatentModel:
    """The model without the states that never occur, to which any fit gives probability zero."""
    seen = tuple(map(len, observations.states))
    if seen == model.shape(model.visible):
        return model
    return model.with_cardinalities(dict(zip(model.observed, seen, strict=True)))


def deviance(weights: np.ndarray, log_likelihood: float) -> float:
    """G-squared, from the counts of distinct complete rows."""
    seen = weights[weights > 0]
    saturated = float(seen @ np.log(seen / seen.sum()))
    return max(0.0, 2 * (saturated - log_likelihood))
