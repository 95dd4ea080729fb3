"""Bivariate residuals: the table of each two observed nodes against the fitted one."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from lowcit.latent.estimation.districts import as_evidence
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import Observations
from lowcit.networks.inference import Inference
from lowcit.networks.structure import Tables, TooLargeError

_MAX_STATES = 4_096
"""The columns may have this many states in all, since a matrix holds every pair of states."""
_BATCH_CELLS = 2**22
"""Rows are handled in batches of about this many numbers, to limit memory."""
_RAKINGS = 20
"""Raking stops after this many rounds, since margins with zeros may never be met."""
_TINY = 1e-100
"""This many cases are added to every expected count, so that none is a divisor of zero."""

Marginals = Callable[[np.ndarray], np.ndarray]
"""From codes [column, row] to each row's probability of each state of each column."""


def pair_residuals(
    model: LatentModel, tables: Tables, rows: Observations, max_products: float = 2**36
) -> pd.DataFrame:
    """A row for each pair of positions, the worst first."""
    sizes = np.array(model.shape(model.visible))
    marginals = _marginals_within(max_products, model, tables, rows)
    observed = _pair_counts(marginals, sizes, rows.codes, rows.weights)
    blank_row = np.full((len(sizes), 1), -1)
    fitted = _pair_counts(marginals, sizes, blank_row, rows.weights.sum(keepdims=True))
    expected = _raked(fitted + _TINY, observed, sizes)

    first, second = np.triu_indices(len(sizes), 1)

    def sum_by_pair(cells: np.ndarray) -> np.ndarray:
        by_first = _sum_by_column(cells, sizes, axis=0)
        return _sum_by_column(by_first, sizes, axis=1)[first, second]

    pearson = sum_by_pair((observed - expected) ** 2 / expected)
    deviance = sum_by_pair(2 * xlogy(observed, observed / expected))
    df = (sizes[first] - 1) * (sizes[second] - 1)
    present = (rows.codes >= 0).astype(np.float32)
    never_together = (present @ present.T)[first, second] == 0
    pearson[never_together | (df == 0)] = np.nan
    table = pd.DataFrame(
        {
            "first": np.array(model.visible)[first],
            "second": np.array(model.visible)[second],
            "chi_squared": pearson,
            "df": df,
            "residual": pearson / df.clip(1),
            # One case in a cell where none is expected inflates Pearson's statistic alone.
            "p_value": chdtrc(df, np.minimum(pearson, deviance).clip(0)),
        }
    )
    ranked = table.sort_values(["p_value", "residual"], ascending=[True, False], kind="stable")
    return ranked.reset_index(drop=True)


def _marginals_within(
    max_products: float, model: LatentModel, tables: Tables, rows: Observations
) -> Marginals:
    """The fitted model's marginals, unless these rows would need too many multiplications."""
    sizes = np.array(model.shape(model.visible))
    if sizes.sum() > _MAX_STATES:
        raise TooLargeError(
            f"The model is too large for bivariate residuals: its columns have {sizes.sum():,} "
            f"states in all, of {_MAX_STATES:,} at most."
        )
    # Each missing cell takes a query, and one more for each state. A blank row counts too.
    missing_by_column = (rows.codes < 0).sum(axis=1) + 1
    queries = int(missing_by_column @ (sizes + 1))
    nodes = model.ancestors(model.visible)
    if queries * model.free_parameters(nodes) > max_products:
        raise TooLargeError(
            f"The model is too large for bivariate residuals, which take {queries:,} queries "
            "here. Use fewer rows with missing cells, or fewer parents or states."
        )

    def marginals(codes: np.ndarray) -> np.ndarray:
        work = max_products * codes.shape[1] / queries
        evidence = as_evidence(model, codes)
        return Inference(model, nodes, evidence, asked=model.visible, work=work).marginals(tables)

    return marginals


def _pair_counts(
    marginals: Marginals, sizes: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The expected count of each two states, as one matrix with a block for each two columns.

    A *slot* is a line of that matrix: one state of one column.
    """
    column_of = np.arange(len(sizes)).repeat(sizes)
    state_of = np.concatenate([np.arange(size) for size in sizes])
    counts = np.zeros((len(state_of), len(state_of)))
    batch_size = _BATCH_CELLS // len(state_of)
    for batch in _batches(len(weights), batch_size):
        batch_codes = codes[:, batch]
        cases = weights[batch]
        # A cell that is present pairs its state with the row's posterior of every other.
        indicators = (batch_codes[column_of] == state_of[:, None]).astype(float)
        posteriors = indicators.T.copy()
        incomplete = (batch_codes < 0).any(axis=0)
        posteriors[incomplete] = marginals(batch_codes[:, incomplete])
        counts += (indicators * cases) @ posteriors
        # A missing cell is supposed to be in each of its states in turn.
        missing = np.argwhere(batch_codes[column_of] < 0)
        for part in _batches(len(missing), batch_size):
            slots, rows = missing[part].T
            supposed = batch_codes[:, rows]
            supposed[column_of[slots], np.arange(len(rows))] = state_of[slots]
            supposed_cases = cases[rows] * posteriors[rows, slots]
            np.add.at(counts, slots, supposed_cases[:, None] * marginals(supposed))
    return counts


def _batches(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def _raked(expected: np.ndarray, observed: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The fitted tables scaled to the observed margins, so that only association is compared."""
    margins = [_sum_by_column(observed, sizes, axis) + _TINY for axis in (0, 1)]
    for _ in range(_RAKINGS):
        for axis in (0, 1):
            ratios = margins[axis] / _sum_by_column(expected, sizes, axis)
            if np.allclose(ratios, 1, rtol=1e-7):
                return expected
            expected = expected * ratios.repeat(sizes, axis) + _TINY
    return expected


def _sum_by_column(matrix: np.ndarray, sizes: np.ndarray, axis: int) -> np.ndarray:
    """Add up the states of each column, along one axis."""
    return np.add.reduceat(matrix, sizes.cumsum() - sizes, axis=axis)
