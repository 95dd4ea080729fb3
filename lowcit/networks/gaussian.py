"""The equations of a linear Gaussian network, by least squares or by EM."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lowcit.data.design import Design
from lowcit.networks.discrete import (
    MAX_ITERATIONS,
    warn_of_slow_em,
)
from lowcit.networks.structure import Structure
from lowcit.support.warnings import listed, warn

_LEAST_NOISE = 1e-6
"""As a share of the column's spread. A column that its parents determine still needs a density."""
_TOLERANCE = 1e-4
"""EM stops when a step gains fewer nats than this for each node."""
_BATCH_ENTRIES = 2**20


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

    def equations(self) -> Iterator[tuple[float, np.ndarray, float]]:
        """Each node's intercept, slopes and standard deviation, in the table's own units."""
        for node, line in enumerate(self.lines):
            given = list(self.structure.parents[node])
            slopes = line[:-1] * self.scale[node] / self.scale[given]
            intercept = (
                self.centre[node] + line[-1] * self.scale[node] - slopes @ self.centre[given]
            )
            yield float(intercept), slopes, float(self.noise[node] * self.scale[node])

    def log_likelihoods(self, values: np.ndarray, is_set: np.ndarray | None = None) -> np.ndarray:
        """Of the cells observed and not set. Values are [node, row], NaN where missing."""
        table = (values.T - self.centre) / self.scale
        forced = np.zeros(table.shape, bool) if is_set is None else is_set.T
        scores = self.e_step(table, forced, np.ones(len(table)))[0]
        return scores - (~np.isnan(table) & ~forced) @ np.log(self.scale)

    def expect(self, values: np.ndarray, target: int) -> np.ndarray:
        """The target's mean in each row, as a column."""
        table = (values.T - self.centre) / self.scale
        filled = self.e_step(table, np.zeros(table.shape, bool), np.ones(len(table)))[1]
        return self.centre[target] + self.scale[target] * filled[:, [target]]

    def e_step(
        self, table: np.ndarray, is_set: np.ndarray, mass: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Each row's log-density, the table with expectations for its missing cells, and for each
        family their summed covariance. A set cell that is missing is taken for standard normal.
        """
        families, nodes = _families(self.structure), len(self.lines)
        whitening = np.eye(nodes)
        for (*given, node), line in zip(families, self.lines, strict=True):
            whitening[node, given] = -line[:-1]
        whitening /= self.noise[:, None]
        offsets = np.array([line[-1] for line in self.lines]) / self.noise
        missing, filled, scores = np.isnan(table), np.nan_to_num(table), np.zeros(len(table))
        spreads = [np.zeros((len(family),) * 2) for family in families]
        for group in _alike(is_set, np.flatnonzero(missing.any(axis=1))):
            forced = is_set[group[0]]
            system = np.where(forced[:, None], np.eye(nodes), whitening)
            precision, spread = system.T @ system, np.zeros(nodes * nodes)
            for batch, absent in _batches(missing, group):
                entries = absent[:, :, None] * nodes + absent[:, None, :]
                blocks = precision.ravel()[entries]
                covariances = np.linalg.inv(blocks)
                # The second round mends the rounding of the first, which tiny noise magnifies.
                for _ in range(2 if self.noise.min() < 1e-3 else 1):
                    pull = (np.where(forced, 0, offsets) - filled[batch] @ system.T) @ system
                    step = covariances @ np.take_along_axis(pull, absent, axis=1)[:, :, None]
                    filled[batch[:, None], absent] += step[:, :, 0]
                scores[batch] = np.linalg.slogdet(blocks / (2 * np.pi))[1] / -2
                np.add.at(spread, entries.ravel(), (covariances * mass[batch, None, None]).ravel())
            for node in np.flatnonzero(~forced).tolist():
                spreads[node] += spread.reshape(nodes, nodes)[
                    np.ix_(families[node], families[node])
                ]
        terms = (filled @ whitening.T - offsets) ** 2 + np.log(2 * np.pi * self.noise**2)
        terms[is_set] = missing[is_set] * (filled[is_set] ** 2 + np.log(2 * np.pi))
        return scores - terms.sum(axis=1) / 2, filled, spreads


def fit_gaussian(structure: Structure, values: np.ndarray, rows: Design) -> GaussianFit:
    """Fit a line to each node. The variances allow for the slopes fitted."""
    labels, families, used = structure.nodes, _families(structure), rows.mass > 0
    table = values.T[used]
    is_set, mass, seen = rows.mask(labels)[used], rows.mass[used], ~np.isnan(table)
    present = np.maximum(mass @ seen, np.finfo(float).tiny)
    centre = mass @ np.nan_to_num(table) / present
    scale = np.sqrt(mass @ np.nan_to_num(table - centre) ** 2 / present)
    scale[scale <= 1e-14 * abs(centre)] = 1
    table = (table - centre) / scale

    sizes, widths = mass @ (seen & ~is_set), np.array(list(map(len, families)))
    unfitted = sizes <= widths
    if unfitted.any():
        warn(
            f"Too few rows to fit {listed(labels[at] for at in np.flatnonzero(unfitted))}; each "
            "is given the mean and spread of its column, whatever its parents."
        )

    # With hardly more complete rows than a line can pass through, EM would drive the noise to
    # zero. One imaginary row, in which the columns are unrelated, holds it back.
    complete = np.array([mass @ (seen[:, f].all(axis=1) & ~is_set[:, f[-1]]) for f in families])
    scarce = (complete < 2 * widths) & ~np.array([seen[:, family].all() for family in families])

    def refit(filled: np.ndarray, spreads: list[np.ndarray] | None) -> GaussianFit:
        lines, noise = [np.zeros(width) for width in widths], np.ones(len(labels))
        for node in np.flatnonzero(~unfitted):
            cells = filled[:, families[node]]
            weights = mass * ~(is_set[:, node] | np.isnan(cells).any(axis=1))
            if weights.sum() > widths[node]:
                spread = scarce[node] * np.eye(widths[node]) + (spreads[node] if spreads else 0)
                lines[node], noise[node] = fit_line(np.nan_to_num(cells), weights, spread)
        return GaussianFit(structure, centre, scale, lines, noise)

    fit, reached = refit(table, None), -np.inf
    if not seen.all():
        for _ in range(MAX_ITERATIONS):
            scores, filled, spreads = fit.e_step(table, is_set, mass)
            fit, gain, reached = refit(filled, spreads), mass @ scores - reached, mass @ scores
            if abs(gain) < _TOLERANCE * len(labels):
                break
        else:
            warn_of_slow_em()
    fit.noise[~unfitted] *= np.sqrt(sizes[~unfitted] / (sizes - widths)[~unfitted])
    return fit


def fit_line(
    cells: np.ndarray, weights: np.ndarray, spread: np.ndarray | float
) -> tuple[np.ndarray, float]:
    """The last column on the others: the slopes and intercept, and the noise."""
    means = weights @ cells / weights.sum()
    centred = cells - means
    moments = ((centred.T * weights) @ centred + spread) / weights.sum()
    slopes = np.linalg.lstsq(moments[:-1, :-1], moments[:-1, -1], rcond=1e-13)[0]
    variance = moments[-1, -1] - slopes @ moments[:-1, -1]
    intercept = means[-1] - slopes @ means[:-1]
    return np.append(slopes, intercept), np.sqrt(max(variance, _LEAST_NOISE**2))


def _families(structure: Structure) -> list[list[int]]:
    return [list(structure.family(node)) for node in range(len(structure.nodes))]


def _alike(is_set: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """These rows, grouped by which of their cells were set."""
    if not is_set[rows].any():
        return [rows] if len(rows) else []
    groups = np.unique(np.packbits(is_set[rows], axis=1), axis=0, return_inverse=True)[1].ravel()
    return np.split(rows[groups.argsort()], np.bincount(groups).cumsum()[:-1])


def _batches(missing: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows that lack equally many cells, and which those are."""
    lacking = missing[rows].sum(axis=1)
    for count in np.unique(lacking):
        alike, step = rows[lacking == count], 1 + _BATCH_ENTRIES // count**2
        for start in range(0, len(alike), step):
            batch = alike[start : start + step]
            yield batch, missing[batch].nonzero()[1].reshape(-1, count)
