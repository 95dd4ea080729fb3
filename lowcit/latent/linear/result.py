"""A fitted linear model, and what it says."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lowcit import drawing
from lowcit.latent.linear.equations import independent_equations
from lowcit.latent.linear.errors import Curvature
from lowcit.latent.linear.estimation import node_covariance
from lowcit.latent.linear.gaps import GappedRows
from lowcit.latent.linear.measurements import Measurements
from lowcit.latent.linear.model import LinearModel
from lowcit.latent.linear.parameters import (
    degrees_of_freedom,
    dimension,
    pattern_of,
    surplus_parameters,
)
from lowcit.latent.linear.summary import summarise
from lowcit.networks.covariance import CovarianceFit
from lowcit.support.hosts import adapter
from lowcit.support.warnings import abridged, counted, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROUNDING = 1e-6
"""An eigenvalue of the errors' covariance must be below minus this to count as negative."""


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit:
    """A maximum-likelihood fit of a `LinearModel`. It prints as a summary.

    Each hidden node has a mean of 0 and a variance of 1, and the sign that makes the sum of its
    standardised slopes positive.

    Attributes
    ----------
    model : LinearModel
        The model that was fitted.
    measurements : Measurements
        The rows of the data, standardised.
    estimate : CovarianceFit
        The slopes and errors for the standardised columns.
    gains : dict or None
        From `find_factors`: for each hidden node, by how many nats of BIC the graph beats the best
        one found without that node. None for a model of your own.
    """

    model: LinearModel
    measurements: Measurements
    estimate: CovarianceFit
    gains: dict[Hashable, float] | None = None

    @property
    def children(self) -> dict[Hashable, set[Hashable]]:
        """For each hidden node, the columns that it points into."""
        graph = self.model.graph
        return {node: set(graph.succ[node]) - set(self.model.hidden) for node in self.model.hidden}

    @property
    def converged(self) -> bool:
        """Whether the best start reached a maximum."""
        return self.estimate.converged

    @property
    def identified(self) -> bool:
        """Whether the data determine every parameter."""
        return not surplus_parameters(self.model) and not self._curvature.is_undetermined.any()

    @cached_property
    def problems(self) -> tuple[str, ...]:
        """A sentence for each reason not to trust the estimates. A clean fit has none."""
        problems = []
        if not self.converged:
            problems.append(
                "The fit did not converge. Either max_iter is too low, or the likelihood has no "
                "maximum, as when a hidden node's children are hardly related."
            )
        if not self.identified:
            problems.append(self._why_unidentified())
        variances = self.estimate.errors.diagonal()
        exhausted = [self.model.nodes[node] for node in np.flatnonzero(variances == 0)]
        if exhausted:
            problems.append(
                f"The error variance of {listed(exhausted)} went to zero (a Heywood case), so its "
                "parents would determine it exactly. The model may be wrong, or the rows too few."
            )
        if not self.proper:
            problems.append(
                "The errors' covariances are impossible: they imply a correlation beyond 1. Two "
                "hidden nodes may be one, or a pair in correlated may be wrong."
            )
        return tuple(problems)

    @property
    def proper(self) -> bool:
        """Whether some distribution has these error covariances."""
        return bool(np.linalg.eigvalsh(self.estimate.errors)[0] > -_ROUNDING)

    @property
    def sample_size(self) -> int:
        """The cases with at least one cell, and a weight above zero."""
        return int(self.measurements.design.counts.sum())

    @property
    def effective_sample_size(self) -> float:
        """The N of BIC: `sample_size` or, with survey weights, Kish's effective size."""
        return self.measurements.size

    @property
    def missing_share(self) -> float:
        """The share of the cells that are missing."""
        return self.measurements.missing_share

    @property
    def log_likelihood(self) -> float:
        """The maximum found, for the columns in their own units."""
        rows = self.measurements
        per_case = self.estimate.log_likelihood - rows.known_shares @ np.log(rows.scale)
        return float(rows.size * per_case)

    @property
    def effective_dimension(self) -> int:
        """The number of parameters that a covariance can determine. The means are not counted."""
        return dimension(self.model)

    @property
    def degrees_of_freedom(self) -> int:
        """The columns' variances and covariances, less the effective dimension."""
        return degrees_of_freedom(self.model)

    @property
    def bic(self) -> float:
        """L - (effective dimension / 2) ln N. Larger is better."""
        return self.log_likelihood - self.effective_dimension * math.log(self.measurements.size) / 2

    @property
    def chi_square(self) -> float:
        """Twice the log-likelihood that the model loses against a free covariance matrix."""
        return self._deviance(self.estimate.log_likelihood)

    @property
    def p_value(self) -> float:
        """Of `chi_square`, for normal errors and no weights. `check` assumes neither."""
        df = self.degrees_of_freedom
        return float(chdtrc(df, self.chi_square)) if df else math.nan

    @property
    def cfi(self) -> float:
        """The comparative fit index: the share of independence's misfit that the model removes."""
        columns = len(self.model.observed)
        # A standardised column that is independent of the others is best fitted as it stands.
        independent = -self.measurements.known_shares.sum() * (math.log(2 * math.pi) + 1) / 2
        baseline = self._deviance(independent) - math.comb(columns, 2)
        return 1 - self._misfit / max(baseline, self._misfit) if self._misfit else 1.0

    @property
    def rmsea(self) -> float:
        """The root mean square error of approximation, from the misfit per case."""
        df = self.degrees_of_freedom
        return math.sqrt(self._misfit / (df * self.measurements.size)) if df else 0.0

    @property
    def srmr(self) -> float:
        """The standardised root mean square residual of the variances and covariances."""
        residuals = self.residuals.to_numpy()
        return float(np.sqrt(np.mean(residuals[np.tril_indices_from(residuals)] ** 2)))

    @property
    def residuals(self) -> pd.DataFrame:
        """The columns' covariances less the model's, on the scale of correlations."""
        covariance = self.measurements.covariance
        spread = np.sqrt(covariance.diagonal())
        labels = pd.Index(self.model.observed, tupleize_cols=False)
        residuals = (covariance - self.estimate.implied) / np.outer(spread, spread)
        return pd.DataFrame(residuals, labels, labels)

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each arrow: source, target, estimate, standard_error and standardised.

        The standard error is NaN where the data do not determine the slope.
        """
        tails, heads = pattern_of(self.model).free_arrows.T
        ratio = self._units[heads] / self._units[tails]
        table = pd.DataFrame(list(self.model.arrows), columns=["source", "target"])
        table["estimate"] = self.estimate.slopes[tails, heads] * ratio
        table["standard_error"] = self._standard_errors[: len(tails)] * ratio
        table["standardised"] = self._standardised_slopes[tails, heads]
        return table

    @property
    def covariances(self) -> pd.DataFrame:
        """A row for each error variance, and then for each pair of correlated errors.

        The columns are first, second, estimate, standard_error and standardised. The last is the
        share of a node's variance that its parents leave, or the correlation of two errors.
        """
        first, second = pattern_of(self.model).free_errors.T
        nodes = self.model.nodes
        pairs = [(nodes[a], nodes[b]) for a, b in zip(first, second, strict=True)]
        product = self._units[first] * self._units[second]
        table = pd.DataFrame(pairs, columns=["first", "second"])
        table["estimate"] = self.estimate.errors[first, second] * product
        table["standard_error"] = self._standard_errors[len(self.model.arrows) :] * product
        table["standardised"] = self._standardised_errors[first, second]
        return table

    @property
    def means(self) -> pd.Series:
        """Each column's fitted mean. It differs from the mean of its cells if some are missing."""
        rows = self.measurements
        labels = pd.Index(self.model.observed, tupleize_cols=False)
        return pd.Series(rows.centre + rows.scale * self._mean, labels)

    def scores(self, rows: Any) -> pd.DataFrame:
        """Estimate the hidden nodes in each row, by their mean given its cells.

        Parameters
        ----------
        rows : DataFrame or 2-D array
            The fitted rows or new ones. Any cell may be missing.

        Returns
        -------
        DataFrame
            A column for each hidden node, on the index of `rows`. These are regression scores, so
            they vary less than the nodes themselves.
        """
        values, index = self.measurements.read_new_rows(rows)
        implied = self.estimate.implied
        completion = GappedRows(values, np.ones(len(values))).complete(self._mean, implied)
        with_hidden = self._node_covariance[: len(implied), len(implied) :]
        scores = completion.deviations @ np.linalg.solve(implied, with_hidden)
        return pd.DataFrame(scores, index, pd.Index(self.model.hidden, tupleize_cols=False))

    def to_pgmpy(self) -> Any:
        """Export the fit, with the same distribution of all its nodes.

        pgmpy has no correlated errors. Nodes without parents that are all correlated with each
        other get arrows among them. Other correlated errors get further hidden parents.

        Returns
        -------
        LinearGaussianBayesianNetwork
            With the hidden nodes as its ``latents``.
        """
        if not self.proper:
            raise ValueError(f"This fit is no distribution. {self.problems[-1]}")
        means = np.pad(self.means.to_numpy(), (0, len(self.model.hidden)))
        equations = independent_equations(self.model, self.estimate, means, self._units)
        return adapter("pgmpy", "latent_networks").to_linear_network(equations, self.model.observed)

    def plot(self, ax: Axes | None = None, *, title: str | None = None) -> Axes:
        """Draw the path diagram. An edge's width and colour show its standardised value.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.
        title : str, optional
            A heading.

        Returns
        -------
        matplotlib Axes
            The axes drawn on. Hidden nodes are dashed, and correlated errors have two heads.
        """
        model = self.model
        graph = model.graph
        values = {}
        marks: dict[tuple[Hashable, Hashable], str] = {}
        for (tail, head), cell in zip(model.arrows, model.numbered(model.arrows), strict=True):
            values[tail, head] = self._standardised_slopes[cell]
            marks |= {(tail, head): "arrow", (head, tail): "tail"}
        for pair, cell in zip(model.correlated, model.numbered(model.correlated), strict=True):
            if pair not in marks:
                graph.add_edges_from([pair, pair[::-1]])
                values[pair] = self._standardised_errors[cell]
                marks |= {pair: "arrow", pair[::-1]: "arrow"}
        return drawing.plot_graph(
            graph,
            strength={edge: abs(value) for edge, value in values.items()},
            strength_name="standardised size",
            sign={edge: np.sign(value) for edge, value in values.items()},
            marks=marks if model.correlated else None,
            hidden=model.hidden,
            title=title,
            ax=ax,
        )

    def __repr__(self) -> str:
        return summarise(self)

    @cached_property
    def _saturated(self) -> float:
        """The log-likelihood per case of a free covariance matrix."""
        return self.measurements.likelihood(self.measurements.covariance)[0]

    def _deviance(self, per_case: float) -> float:
        return max(float(2 * self.measurements.size * (self._saturated - per_case)), 0.0)

    @property
    def _misfit(self) -> float:
        """The chi-square beyond what chance gives a true model."""
        return max(round(self.chi_square, 6) - self.degrees_of_freedom, 0.0)

    @cached_property
    def _mean(self) -> np.ndarray:
        return self.measurements.rows.best_mean(self.estimate.implied)

    @cached_property
    def _units(self) -> np.ndarray:
        """For each node, the size in its own units of one standardised unit."""
        return np.concatenate([self.measurements.scale, np.ones(len(self.model.hidden))])

    @cached_property
    def _node_covariance(self) -> np.ndarray:
        return node_covariance(self.estimate.slopes, self.estimate.errors)

    @cached_property
    def _standardised_slopes(self) -> np.ndarray:
        spread = _root_or_nan(self._node_covariance.diagonal())
        return self.estimate.slopes * spread[:, None] / spread

    @cached_property
    def _standardised_errors(self) -> np.ndarray:
        errors = self.estimate.errors
        spread = _root_or_nan(errors.diagonal())
        standardised = errors / np.outer(spread, spread)
        node_spread = _root_or_nan(self._node_covariance.diagonal())
        np.fill_diagonal(standardised, errors.diagonal() / node_spread**2)
        return standardised

    @cached_property
    def _curvature(self) -> Curvature:
        return Curvature(pattern_of(self.model), self.estimate)

    @cached_property
    def _standard_errors(self) -> np.ndarray:
        return self._curvature.standard_errors(self.measurements)

    def _why_unidentified(self) -> str:
        model = self.model
        names = [f"{tail!r} -> {head!r}" for tail, head in model.arrows]
        names += [f"the error variance of {node!r}" for node in model.nodes]
        names += [f"the covariance of {a!r} and {b!r}" for a, b in model.correlated]
        undetermined = abridged(names[at] for at in self._curvature.is_undetermined.nonzero()[0])
        surplus = surplus_parameters(model)
        if surplus > 0:
            text = f"The model is not identified: it has {counted(surplus, 'parameter')} too many."
        else:
            text = "The model is not identified at this fit, where some slope is near zero."
        if undetermined:
            text += f" Other values fit as well for {undetermined}."
        return f"{text} Give each hidden node three children of its own, or remove a link."


def _root_or_nan(variances: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(variances > 0, variances, np.nan))
