"""The equations of a linear Gaussian network, by least squares or by EM."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import networkx as nx
import numpy as np

from lowcit.data.design import Design
from lowcit.networks.discrete import (
    MAX_ITERATIONS,
    number_families,
    ordered_parents,
    warn_of_slow_em,
)
from lowcit.support.warnings import listed, warn

_LEAST_NOISE = 1e-6
"""As a share of the column's spread. A column that its parents determine still needs a density."""
_TOLERANCE = 1e-4
"""EM stops when a step gains fewer nats than this for each node."""
_BATCH_ENTRIES = 2**20


@dataclass(frozen=True)
class GaussianFit:
    """Each node is a line in its parents plus noise, in units of (value - centre) / scale."""

    parents: dict[Hashable, list[Hashable]]
    """In topological order."""
    centre: np.ndarray
    scale: np.ndarray
    lines: list[np.ndarray]
    """For each node, its slopes and then its intercept."""
    noise: np.ndarray

    def equations(self) -> Iterator[tuple[float, np.ndarray, float]]:
        """Each node's intercept, slopes and standard deviation, in the table's own units."""
        for (*given, node), line in zip(number_families(self.parents), self.lines, strict=True):
            slopes = line[:-1] * self.scale[node] / self.scale[given]
            intercept = (
                self.centre[node] + line[-1] * self.scale[node] - slopes @ self.centre[given]
            )
            yield float(intercept), slopes, float(self.noise[node] * self.scale[node])

    def log_likelihood(self, values: Mapping[Hashable, np.ndarray], rows: Design) -> np.ndarray:
        """The log-density of the cells observed and not set, for each row with mass."""
        labels, used = list(self.parents), rows.mass > 0
        table = (np.array([values[label][used] for label in labels]).T - self.centre) / self.scale
        is_set = rows.mask(labels)[used]
        scores = self.expect(table, is_set, rows.mass[used])[0]
        return scores - (~np.isnan(table) & ~is_set) @ np.log(self.scale)

    def expect(
        self, table: np.ndarray, is_set: np.ndarray, mass: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Each row's log-density, the table with expectations for its missing cells, and for each
        family their summed covariance. A set cell that is missing is taken for standard normal.
        """
        families, nodes = number_families(self.parents), len(self.lines)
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


def fit_gaussian(
    dag: nx.DiGraph, values: Mapping[Hashable, np.ndarray], rows: Design
) -> GaussianFit:
    """Fit a line to each node of the DAG. The variances allow for the slopes fitted."""
    parents = ordered_parents(dag)
    labels, families, used = list(parents), number_families(parents), rows.mass > 0
    table = np.array([values[label][used] for label in labels]).T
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
                lines[node], noise[node] = _regress(np.nan_to_num(cells), weights, spread)
        return GaussianFit(parents, centre, scale, lines, noise)

    fit, reached = refit(table, None), -np.inf
    if not seen.all():
        for _ in range(MAX_ITERATIONS):
            scores, filled, spreads = fit.expect(table, is_set, mass)
            fit, gain, reached = refit(filled, spreads), mass @ scores - reached, mass @ scores
            if abs(gain) < _TOLERANCE * len(labels):
                break
        else:
            warn_of_slow_em()
    fit.noise[~unfitted] *= np.sqrt(sizes[~unfitted] / (sizes - widths)[~unfitted])
    return fit


def _regress(
    cells: np.ndarray, weights: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, float]:
    """The last column on the others: the slopes and intercept, and the noise."""
    means = weights @ cells / weights.sum()
    centred = cells - means
    moments = ((centred.T * weights) @ centred + spread) / weights.sum()
    slopes = np.linalg.lstsq(moments[:-1, :-1], moments[:-1, -1], rcond=1e-13)[0]
    variance = moments[-1, -1] - slopes @ moments[:-1, -1]
    intercept = means[-1] - slopes @ means[:-1]
    return np.append(slopes, intercept), np.sqrt(max(variance, _LEAST_NOISE**2))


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
