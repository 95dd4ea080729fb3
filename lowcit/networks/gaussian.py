"""The equations of a linear Gaussian network, by least squares or by EM.

Values are [node, row] in the columns' own units. A `table` is [row, node] in standard units. Both
are NaN where a cell is missing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowcit.data.design import Design
from lowcit.networks.convergence import MAX_EM_STEPS, warn_of_slow_em
from lowcit.networks.structure import Structure
from lowcit.support.warnings import listed, warn

_LEAST_NOISE = 1e-6
"""The noise is at least this share of the column's spread, since a column that its parents
determine still needs a density."""
_TOLERANCE = 1e-4
"""EM stops when a step gains fewer nats than this for each node, which is far less than chance."""
_BATCH_ENTRIES = 2**20
"""Rows are solved in batches whose covariances have about so many entries, to bound the memory."""


class Expectations(NamedTuple):
    """What the E step finds out about a table."""

    scores: np.ndarray
    """Each row's log-density."""
    filled: np.ndarray
    """The table, with expectations for its missing cells."""
    covariances: list[np.ndarray]
    """For each family, the covariance of its missing cells, summed over the rows."""


@dataclass(frozen=True)
class GaussianFit:
    """Each node is a line in its parents plus noise, in units of (value - centre) / scale."""

    structure: Structure
    """In topological order."""
    centre: np.ndarray
    scale: np.ndarray
    lines: list[np.ndarray]
    """For each node, its slopes and then its intercept."""
    noise: np.ndarray
    """For each node, the standard deviation around its line."""

    def equations(self) -> Iterator[tuple[float, np.ndarray, float]]:
        """Each node's intercept, slopes and standard deviation, in the table's own units."""
        for node, line in enumerate(self.lines):
            parents = list(self.structure.parents[node])
            slopes = line[:-1] * self.scale[node] / self.scale[parents]
            mean_at_centre = self.centre[node] + line[-1] * self.scale[node]
            intercept = mean_at_centre - slopes @ self.centre[parents]
            yield float(intercept), slopes, float(self.noise[node] * self.scale[node])

    def log_likelihoods(self, values: np.ndarray, is_set: np.ndarray | None = None) -> np.ndarray:
        """For each row, the log-density of the cells that are observed and not set."""
        table = (values.T - self.centre) / self.scale
        set_cells = np.zeros(table.shape, bool) if is_set is None else is_set.T
        scores = self.e_step(table, set_cells, np.ones(len(table))).scores
        is_scored = ~np.isnan(table) & ~set_cells
        return scores - is_scored @ np.log(self.scale)

    def expect(self, values: np.ndarray, target: int) -> np.ndarray:
        """The target's mean in each row, as a column."""
        table = (values.T - self.centre) / self.scale
        filled = self.e_step(table, np.zeros(table.shape, bool), np.ones(len(table))).filled
        return self.centre[target] + self.scale[target] * filled[:, [target]]

    def spreads(self, values: np.ndarray, target: int) -> np.ndarray:
        """The standard deviation of the target in each row, which must lack its cell."""
        matrix = self._whitened().matrix
        precision = matrix.T @ matrix
        patterns, pattern_of = np.unique(np.isnan(values.T), axis=0, return_inverse=True)
        variances = np.empty(len(patterns))
        for batch, absent in _batches(patterns, np.arange(len(patterns))):
            covariances = np.linalg.inv(precision[absent[:, :, None], absent[:, None, :]])
            variances[batch] = covariances.diagonal(axis1=1, axis2=2)[absent == target]
        return np.asarray(self.scale[target] * np.sqrt(variances[pattern_of.ravel()]))

    def e_step(self, table: np.ndarray, is_set: np.ndarray, mass: np.ndarray) -> Expectations:
        """Integrate the missing cells out. One that was set is taken for standard normal."""
        families = _families(self.structure)
        equations = self._whitened()
        missing = np.isnan(table)
        expectations = Expectations(
            scores=np.zeros(len(table)),
            filled=np.nan_to_num(table),
            covariances=[np.zeros((len(family), len(family))) for family in families],
        )
        for rows in _grouped_by_set_cells(is_set, np.flatnonzero(missing.any(axis=1))):
            set_nodes = is_set[rows[0]]
            covariance = self._fill(equations.without(set_nodes), missing, rows, mass, expectations)
            for node in np.flatnonzero(~set_nodes).tolist():
                expectations.covariances[node] += covariance[np.ix_(families[node], families[node])]

        # The deviance is minus twice the log-density. A cell that was set and is known has none.
        filled = expectations.filled
        deviances = equations.residuals(filled) ** 2 + np.log(2 * np.pi * self.noise**2)
        deviances[is_set] = np.where(missing[is_set], filled[is_set] ** 2 + np.log(2 * np.pi), 0)
        return expectations._replace(scores=expectations.scores - deviances.sum(axis=1) / 2)

    def _whitened(self) -> "_WhitenedEquations":
        matrix = np.eye(len(self.lines))
        for node, line in enumerate(self.lines):
            matrix[node, list(self.structure.parents[node])] = -line[:-1]
        intercepts = np.array([line[-1] for line in self.lines])
        return _WhitenedEquations(matrix / self.noise[:, None], intercepts / self.noise)

    def _fill(
        self,
        equations: "_WhitenedEquations",
        missing: np.ndarray,
        rows: np.ndarray,
        mass: np.ndarray,
        expectations: Expectations,
    ) -> np.ndarray:
        """Write these rows' expectations, and the log of the volume that their gaps span.

        Returns the covariance of their missing cells as [node, node], summed by mass.
        """
        nodes = len(self.lines)
        filled = expectations.filled
        precision = equations.matrix.T @ equations.matrix
        summed = np.zeros(nodes * nodes)
        # A second round mends the rounding of the first, which tiny noise magnifies.
        rounds = 2 if self.noise.min() < 1e-3 else 1
        for batch, absent in _batches(missing, rows):
            entries = absent[:, :, None] * nodes + absent[:, None, :]
            precisions = precision.ravel()[entries]
            covariances = np.linalg.inv(precisions)
            for _ in range(rounds):
                gradients = -equations.residuals(filled[batch]) @ equations.matrix
                steps = covariances @ np.take_along_axis(gradients, absent, axis=1)[:, :, None]
                filled[batch[:, None], absent] += steps[:, :, 0]
            _, log_determinants = np.linalg.slogdet(precisions / (2 * np.pi))
            expectations.scores[batch] = -log_determinants / 2
            np.add.at(summed, entries.ravel(), (covariances * mass[batch, None, None]).ravel())
        return summed.reshape(nodes, nodes)


class _WhitenedEquations(NamedTuple):
    """The network as a linear map from a row to independent standard normal residuals."""

    matrix: np.ndarray
    offsets: np.ndarray

    def residuals(self, table: np.ndarray) -> np.ndarray:
        return table @ self.matrix.T - self.offsets

    def without(self, set_nodes: np.ndarray) -> "_WhitenedEquations":
        """The equations in which these nodes are standard normal, whatever their parents."""
        matrix = np.where(set_nodes[:, None], np.eye(len(set_nodes)), self.matrix)
        return _WhitenedEquations(matrix, np.where(set_nodes, 0, self.offsets))


def fit_gaussian(structure: Structure, values: np.ndarray, rows: Design) -> GaussianFit:
    """Fit a line to each node. The variances allow for the slopes fitted."""
    fitter = _LineFitter(structure, values, rows)
    if not fitter.has_rows.all():
        warn(
            f"Too few rows to fit {listed(structure.labels(np.flatnonzero(~fitter.has_rows)))}; "
            "each is given the mean and spread of its column, whatever its parents."
        )
    return fitter.fit()


class _LineFitter:
    """Holds a table in standard units, and fits every node's line to it."""

    def __init__(self, structure: Structure, values: np.ndarray, rows: Design) -> None:
        self._structure = structure
        self._families = _families(structure)
        used = rows.mass > 0
        self._mass = rows.mass[used]
        self._is_set = rows.mask(structure.nodes)[used]
        raw = values.T[used]
        self._centre, self._scale = centres_and_scales(raw, self._mass)
        self._table = (raw - self._centre) / self._scale
        self._seen = ~np.isnan(raw)
        self._cases = self._mass @ (self._seen & ~self._is_set)
        self._parameters = np.array([len(family) for family in self._families])
        self.has_rows = self._cases > self._parameters
        """For each node, whether it has more cases than its line has parameters."""
        self._is_scarce = [self._has_few_complete_rows(node) for node in range(len(values))]

    def fit(self) -> GaussianFit:
        fit = self._m_step(self._table)
        if not self._seen.all():
            fit = self._run_em(fit)
        cases = self._cases[self.has_rows]
        fit.noise[self.has_rows] *= np.sqrt(cases / (cases - self._parameters[self.has_rows]))
        return fit

    def _has_few_complete_rows(self, node: int) -> bool:
        """Whether gaps leave a family hardly more complete rows than a line can pass through."""
        is_complete = self._seen[:, self._families[node]].all(axis=1)
        cases = self._mass @ (is_complete & ~self._is_set[:, node])
        return cases < 2 * self._parameters[node] and not is_complete.all()

    def _run_em(self, fit: GaussianFit) -> GaussianFit:
        previous_score = -np.inf
        for _ in range(MAX_EM_STEPS):
            expectations = fit.e_step(self._table, self._is_set, self._mass)
            fit = self._m_step(expectations.filled, expectations.covariances)
            score = self._mass @ expectations.scores
            if abs(score - previous_score) < _TOLERANCE * len(self._families):
                return fit
            previous_score = score
        warn_of_slow_em()
        return fit

    def _m_step(
        self, table: np.ndarray, covariances: list[np.ndarray] | None = None
    ) -> GaussianFit:
        """Fit each line to the rows that are complete for it in this table."""
        lines = [np.zeros(len(family)) for family in self._families]
        noise = np.ones(len(lines))
        for node in np.flatnonzero(self.has_rows):
            family = self._families[node]
            cells = table[:, family]
            unusable = self._is_set[:, node] | np.isnan(cells).any(axis=1)
            weights = np.where(unusable, 0, self._mass)
            if weights.sum() <= len(family):
                continue
            scatter = covariances[node] if covariances else np.zeros((len(family), len(family)))
            if self._is_scarce[node]:
                # EM would drive the noise to zero. One imaginary row, in which the columns are
                # unrelated, holds it back.
                scatter = scatter + np.eye(len(family))
            lines[node], noise[node] = fit_line(np.nan_to_num(cells), weights, scatter)
        return GaussianFit(self._structure, self._centre, self._scale, lines, noise)


def fit_line(
    cells: np.ndarray, weights: np.ndarray, scatter: np.ndarray | float = 0
) -> tuple[np.ndarray, float]:
    """Regress the last column on the others; returns the slopes and intercept, and the noise.

    `scatter` is added to the sums of products around the means.
    """
    means = weights @ cells / weights.sum()
    centred = cells - means
    moments = ((centred.T * weights) @ centred + scatter) / weights.sum()
    # The tolerance of `solve_gram` would take a start and an end time for one column, and so lose
    # the duration between them.
    slopes = np.linalg.lstsq(moments[:-1, :-1], moments[:-1, -1], rcond=1e-13)[0]
    variance = moments[-1, -1] - slopes @ moments[:-1, -1]
    intercept = means[-1] - slopes @ means[:-1]
    return np.append(slopes, intercept), np.sqrt(max(variance, _LEAST_NOISE**2))


def centres_and_scales(raw: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation; the latter is 1 if only rounding varies."""
    cases = np.maximum(mass @ ~np.isnan(raw), np.finfo(float).tiny)
    centre = mass @ np.nan_to_num(raw) / cases
    scale = np.sqrt(mass @ np.nan_to_num(raw - centre) ** 2 / cases)
    scale[scale <= 1e-14 * abs(centre)] = 1
    return centre, scale


def _families(structure: Structure) -> list[list[int]]:
    return [list(structure.family(node)) for node in range(len(structure.nodes))]


def _grouped_by_set_cells(is_set: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """These rows, grouped by which of their cells were set."""
    if not len(rows):
        return []
    if not is_set[rows].any():
        return [rows]
    _, groups = np.unique(np.packbits(is_set[rows], axis=1), axis=0, return_inverse=True)
    groups = groups.ravel()
    return np.split(rows[groups.argsort()], np.bincount(groups).cumsum()[:-1])


def _batches(missing: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows that lack equally many cells, and which those are as [row, gap]."""
    gap_counts = missing[rows].sum(axis=1)
    for gap_count in np.unique(gap_counts):
        alike = rows[gap_counts == gap_count]
        batch_size = 1 + _BATCH_ENTRIES // gap_count**2
        for start in range(0, len(alike), batch_size):
            batch = alike[start : start + batch_size]
            _, absent = missing[batch].nonzero()
            yield batch, absent.reshape(-1, gap_count)
