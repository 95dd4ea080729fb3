"""Groups of columns that may share a hidden cause, by exploratory factor analysis.

Factor analysis finds groups in any table, so these are only where a search starts.
"""

import numpy as np

from lowcit.support.least_squares import solve_rows

MIN_CHILDREN = 3
"""A hidden cause of two columns says no more than an arrow between them."""
SALIENT = 0.3
"""The usual least loading that is interpreted: a factor then explains a tenth of a variance."""
_NULL_TABLES = 20
"""The tables of pure noise whose largest eigenvalues a factor's must exceed (Horn 1965)."""
_MAX_GROUPINGS = 4
"""The most numbers of factors that are tried, since each starts a whole search."""
_WIDE_TABLE = 100
"""Beyond so many columns a search takes many seconds, and only the two bounds are tried."""
_SPARE_SHARE = 0.1
"""The upper bound is raised by one factor and this share, since correlated factors look fewer."""
_FACTORING_ROUNDS = 20
"""So many rounds settle the communalities well enough to say where each column loads most."""
_MAX_COMMUNALITY = 0.99
"""The cap on a column's communality, without which it can grow past 1."""
_MAX_ROTATIONS = 200
"""The most steps of varimax, which usually settles in a few dozen."""
_ROTATION_TOLERANCE = 1e-6
"""Varimax stops when no cell of its rotation moves by more."""
_PROMAX_POWER = 4
"""Hendrickson and White's (1964) power, by which promax shrinks the small loadings."""

Grouping = tuple[tuple[int, ...], ...]


def propose_groupings(correlation: np.ndarray, cases: float) -> list[Grouping]:
    """Distinct ways to group the columns, for a few plausible numbers of factors."""
    fewest, most = _count_factors(correlation, cases)
    tries = _MAX_GROUPINGS if len(correlation) <= _WIDE_TABLE else 2
    counts = np.unique(np.linspace(fewest, most, tries).round().astype(int))
    groupings = (_groups(_promax(_loadings(correlation, count))) for count in counts)
    return [grouping for grouping in dict.fromkeys(groupings) if grouping]


def _count_factors(correlation: np.ndarray, cases: float) -> tuple[int, int]:
    """Bounds from parallel analysis, which counts too few on components and more on factors."""
    columns = len(correlation)
    rng = np.random.default_rng(0)
    noise = [_noise_correlation(columns, cases, rng) for _ in range(_NULL_TABLES)]
    counts = []
    for prepare in (np.asarray, _reduced):
        by_chance = np.max([np.linalg.eigvalsh(prepare(table)) for table in noise], axis=0)
        exceeds = (np.linalg.eigvalsh(prepare(correlation)) > by_chance)[::-1]
        counts.append(int(np.cumprod(exceeds).sum()))
    spare = 1 + int(_SPARE_SHARE * max(counts))
    fewest, most = np.clip([min(counts), max(counts) + spare], 1, columns // 2)
    return fewest, most


def _noise_correlation(columns: int, cases: float, rng: np.random.Generator) -> np.ndarray:
    """The correlations of independent normal columns, by Bartlett's decomposition."""
    factor = np.tril(rng.normal(size=(columns, columns)), -1)
    factor += np.diag(np.sqrt(rng.chisquare(np.maximum(cases - 1 - np.arange(columns), 1))))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    return factor @ factor.T


def _reduced(correlation: np.ndarray) -> np.ndarray:
    """With the share of each column that the others explain on the diagonal."""
    return correlation - np.diag(1 / np.linalg.inv(correlation).diagonal())


def _loadings(correlation: np.ndarray, factors: int) -> np.ndarray:
    """[column, factor], by iterated principal axes."""
    reduced = _reduced(correlation)
    for _ in range(_FACTORING_ROUNDS):
        variances, axes = np.linalg.eigh(reduced)
        kept = variances[-factors:] > 0
        loadings = axes[:, -factors:][:, kept] * np.sqrt(variances[-factors:][kept])
        np.fill_diagonal(reduced, np.minimum((loadings**2).sum(axis=1), _MAX_COMMUNALITY))
    return loadings


def _promax(loadings: np.ndarray) -> np.ndarray:
    """The loadings on correlated factors, turned so that each column has few large ones."""
    if loadings.shape[1] < 2:
        return loadings
    rotated = loadings @ _varimax(loadings)
    target = np.sign(rotated) * np.abs(rotated) ** _PROMAX_POWER
    transform, _ = solve_rows(rotated, target)
    return rotated @ transform * np.linalg.norm(np.linalg.pinv(transform), axis=1)


def _varimax(loadings: np.ndarray) -> np.ndarray:
    """The rotation that makes the squared loadings vary most."""
    rotation = np.eye(loadings.shape[1])
    for _ in range(_MAX_ROTATIONS):
        rotated = loadings @ rotation
        gradient = loadings.T @ (rotated * (rotated**2 - (rotated**2).mean(axis=0)))
        left, _, right = np.linalg.svd(gradient)
        previous = rotation
        rotation = left @ right
        if np.abs(rotation - previous).max() < _ROTATION_TOLERANCE:
            break
    return rotation


def _groups(loadings: np.ndarray) -> Grouping:
    """Each column goes to the factor on which it loads most, if that loading is salient."""
    if not loadings.size:
        return ()
    sizes = np.abs(loadings)
    home = np.where(sizes.max(axis=1) >= SALIENT, sizes.argmax(axis=1), -1)
    groups = (tuple(np.flatnonzero(home == factor).tolist()) for factor in range(sizes.shape[1]))
    return tuple(sorted(group for group in groups if len(group) >= MIN_CHILDREN))
