"""Drawing the features of missing cells, by stochastic EM.

Each column's missing features are redrawn in turn from their regression on all the others. That is
unbiased where cells are missing at random, given the other columns.
"""

import itertools
from collections.abc import Iterator

import numpy as np

_BURN_IN = 12
"""So many sweeps are discarded, while the draws forget that they started at the means."""


def draw_completions(
    block: np.ndarray,
    mass: np.ndarray,
    starts: np.ndarray,
    ordered: np.ndarray,
    curves: dict[int, np.ndarray],
    complete: np.ndarray,
) -> Iterator[np.ndarray]:
    """Fill the incomplete rows' `block` in place, again and again.

    It is [feature, row], with a last feature of ones. `complete` holds the sums of the other rows'
    products. For the columns in `curves` only the first feature is drawn, and the rest follow from
    it as in that sample.
    """
    holes = {}
    for node in np.diff(starts).nonzero()[0].tolist():
        rows = np.isnan(block[starts[node]]).nonzero()[0]
        if len(rows):
            holes[node] = rows
    np.nan_to_num(block, copy=False)
    totals = complete[-1] + block @ mass
    is_used = np.ones(len(block), bool)
    for node, rows in holes.items():
        features = slice(starts[node], starts[node + 1])
        block[features, rows] = totals[features, None] / max(totals[-1] - mass[rows].sum(), 1e-9)
        is_used[features.start + 1 : features.stop] = node not in curves

    used_starts = np.append(0, is_used.cumsum())[starts]
    chain = _Chain(block[is_used], mass, used_starts, ordered, complete[np.ix_(is_used, is_used)])
    for sweep in itertools.count():
        chain.redraw(holes, sweep)
        if sweep < _BURN_IN:
            continue
        for node, rows in holes.items():
            drawn = chain.values[rows, used_starts[node] : used_starts[node + 1]].T
            block[starts[node] : starts[node] + len(drawn), rows] = drawn
        for node, sample in curves.items():
            _follow_first(block[starts[node] : starts[node + 1]], holes[node], sample)
        yield block


def _follow_first(features: np.ndarray, rows: np.ndarray, sample: np.ndarray) -> None:
    """In these rows, interpolate a column's curves from its first feature, as in a sample of it."""
    present = np.isfinite(sample[0]).sum()
    if not present:
        return
    first, *curves = sample[:, sample[0].argsort()[:present]]
    for feature, curve in zip(features[1:], curves, strict=True):
        feature[rows] = np.interp(features[0, rows], first, curve)


class _Chain:
    """The incomplete rows as last drawn, and the sums of the products of all the rows."""

    def __init__(
        self,
        block: np.ndarray,
        mass: np.ndarray,
        starts: np.ndarray,
        ordered: np.ndarray,
        complete: np.ndarray,
    ) -> None:
        self.values = block.T.copy()
        self._mass = mass
        self._starts = starts
        self._ordered = ordered
        self._rng = np.random.default_rng(0)
        scaled = self.values * np.sqrt(mass)[:, None]
        self._sums = complete + scaled.T @ scaled
        widths = np.diff(starts)
        self._is_line = ~ordered.repeat(widths)
        self._is_line[starts[:-1][widths > 0]] = True

    def redraw(self, holes: dict[int, np.ndarray], sweep: int) -> None:
        """Draw each of these columns anew in its rows."""
        means, covariance = self._estimate(sweep)
        ordered = self._ordered[list(holes)]
        of_all = np.linalg.inv(covariance) if ordered.any() else np.empty(0)
        of_lines = np.zeros_like(covariance)
        if not ordered.all():
            # Curves are far from normal given a category, so it is drawn from the lines alone.
            lines = np.ix_(self._is_line, self._is_line)
            of_lines[lines] = np.linalg.inv(covariance[lines])
        for node, rows in holes.items():
            self._redraw_column(node, rows, means, of_all if self._ordered[node] else of_lines)

    def _estimate(self, sweep: int) -> tuple[np.ndarray, np.ndarray]:
        """The features' means and covariance."""
        cases = self._sums[-1, -1]
        means = self._sums[-1, :-1] / cases
        covariance = self._sums[:-1, :-1] / cases - np.outer(means, means)
        # A ridge that fades lets columns move that determine each other. What stays of it allows
        # for more features than rows.
        ridge = 0.1 * 0.4**sweep + 0.1 * (len(means) / cases) ** 2 + 1e-9
        covariance += np.diag(ridge * covariance.diagonal() + 1e-12)
        return means, covariance

    def _redraw_column(
        self, node: int, rows: np.ndarray, means: np.ndarray, precision: np.ndarray
    ) -> None:
        features = slice(self._starts[node], self._starts[node + 1])
        cells = self.values.take(rows, axis=0)
        old = cells[:, features].T
        within = precision[features, features]
        pull = precision[features] @ cells[:, :-1].T - (precision[features] @ means)[:, None]
        if self._ordered[node]:
            precisions, axes = np.linalg.eigh(within)
            root = axes / np.sqrt(np.maximum(precisions, 1e-12))
            new = old + root @ (self._rng.standard_normal(pull.shape) - root.T @ pull)
        else:
            pull -= within @ (old - means[features, None])
            new = _draw_states(pull, within, means[features], self._rng)
        self.values[rows, features] = new.T
        weighted_step = (new - old) * self._mass[rows]
        change = weighted_step @ cells
        self._sums[features] += change
        self._sums[:, features] += change.T
        self._sums[features, features] += weighted_step @ (new - old).T


def _draw_states(
    pull: np.ndarray, precision: np.ndarray, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Indicators drawn as in linear discriminant analysis, with the others normal given each.

    `pull` is the product of their deviations with this column's rows of the precision.
    """
    indicators = np.eye(len(shares) + 1)[:, 1:]
    centred = indicators - shares
    priors = np.maximum(np.append(1 - shares.sum(), shares), 1e-9)
    # These are each state's squared Mahalanobis distances, alone and given the other columns.
    alone = 1 / priors - 1
    given_others = ((centred @ precision) * centred).sum(axis=1)
    intercepts = np.log(priors) + (alone - given_others) / 2
    log_odds = intercepts[:, None] - centred @ pull
    cumulative = np.exp(log_odds - log_odds.max(axis=0)).cumsum(axis=0)
    thresholds = cumulative[-1] * rng.random(pull.shape[1])
    return indicators[(cumulative < thresholds).sum(axis=0)].T
