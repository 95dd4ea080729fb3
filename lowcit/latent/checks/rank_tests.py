"""Testing a rank constraint: the Kleibergen-Paap statistic, its covariance taken at the fit.

For independence this is Pearson's test. Rare rows and columns are pooled first.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, xlogy

from lowcit.latent.algebra.constraint import RankConstraint
from lowcit.latent.checks.low_rank import as_distribution, covariance, split_at_rank, whitener
from lowcit.latent.checks.pooling import MAX_GROUPS, pool
from lowcit.latent.checks.report import Finding
from lowcit.latent.observations import Observations
from lowcit.networks.patterns import number_rows


def rank_test(constraint: RankConstraint, margin: Observations, floor: float = 0.0) -> Finding:
    """The test of a constraint with no fixings, on complete rows of its variables.

    Above rank 1, each cell is taken to vary as if at least `floor` cases were expected in it.
    """
    statistic = 0.0
    df = 0
    slice_sizes = []
    for table in _pooled_slices(constraint, margin):
        slice_statistic, slice_df = _test_slice(table, constraint.bound, floor)
        statistic += slice_statistic
        df += slice_df
        slice_sizes.append(table.sum())
    return chi_squared_finding(statistic, df, margin.size, slice_sizes)


def chi_squared_finding(statistic: float, df: int, rows: int, slice_sizes: list[float]) -> Finding:
    """The finding for a statistic that is chi-squared; untestable with no degree of freedom."""
    if df == 0:
        return Finding(rows=rows, note="too few states occur together")
    return Finding(
        statistic=statistic,
        df=df,
        p_value=float(chdtrc(df, statistic)),
        rows=rows,
        rows_per_slice=float(np.mean(slice_sizes)),
    )


def _test_slice(table: np.ndarray, rank: int, floor: float) -> tuple[float, int]:
    """The statistic and its degrees of freedom, for counts with no empty row or column."""
    cases = table.sum()
    shares = table / cases
    if rank == 1:
        fitted = np.outer(shares.sum(axis=1), shares.sum(axis=0))
        distance = ((shares - fitted) ** 2 / fitted).sum()
        rows, columns = table.shape
        df = (rows - 1) * (columns - 1)
    else:
        truncated, contrasts = split_at_rank(shares, rank, noise=shares)
        fitted = as_distribution(truncated, shares, cases)
        floored = fitted.ravel().clip(floor / cases)
        residuals = whitener(covariance(contrasts, floored)) @ contrasts @ shares.ravel()
        distance = residuals @ residuals
        df = len(residuals)
    # One case in a cell where none is expected inflates the statistic, but not the deviance.
    deviance = 2 * cases * xlogy(shares, shares / fitted).sum()
    return max(0.0, min((cases - 1) * distance, deviance)), df


def _pooled_slices(constraint: RankConstraint, margin: Observations) -> Iterator[np.ndarray]:
    """For each state of what is given, the pooled counts of the left side against the right."""
    ends = np.cumsum([len(constraint.given), len(constraint.left)])
    given_codes, left_codes, right_codes = np.split(margin.codes, ends)
    slice_of, _ = number_rows(given_codes)
    left_states, _ = number_rows(left_codes)
    right_states, _ = number_rows(right_codes)
    max_groups = math.inf if constraint.bound == 1 else MAX_GROUPS
    # The rows of data are sorted, so each slice is one run.
    bounds = np.flatnonzero(np.diff(slice_of, prepend=-1, append=-1))
    can_exceed_bound = np.diff(bounds) > constraint.bound
    for index in np.flatnonzero(can_exceed_bound):
        run = slice(bounds[index], bounds[index + 1])
        cases = margin.weights[run]
        rows = left_states[run]
        columns = right_states[run]
        pooled = pool(
            np.bincount(rows, cases), np.bincount(columns, cases), constraint.bound, max_groups
        )
        if pooled is not None:
            table = np.zeros(pooled.shape)
            np.add.at(table, (pooled.row_groups[rows], pooled.column_groups[columns]), cases)
            yield table
