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
_BATCH_CELLS = 2**22
_RAKINGS = 20
_TINY = 1e-100


def pair_residuals(
    model: LatentModel, tables: Tables, rows: Observations, max_products: float = 2**36
) -> pd.DataFrame:
    """A row for each pair of positions, the worst first."""
    sizes = np.array(model.shape(model.visible))
    if sizes.sum() > _MAX_STATES:
        raise TooLargeError(
            f"The model is too large for bivariate residuals: its columns have {sizes.sum():,} "
            f"states in all, of {_MAX_STATES:,} at most."
        )
    queries = int(((rows.codes < 0).sum(axis=1) + 1) @ (sizes + 1))
    nodes = model.ancestors(model.visible)
    if queries * model.free_parameters(nodes) > max_products:
        raise TooLargeError(
            f"The model is too large for bivariate residuals, which take {queries:,} queries "
            "here. Use fewer rows with missing cells, or fewer parents or states."
        )

    def marginals(codes: np.ndarray) -> np.ndarray:
        evidence, work = as_evidence(model, codes), max_products * codes.shape[1] / queries
        return Inference(model, nodes, evidence, asked=model.visible, work=work).marginals(tables)

    observed = _pair_counts(marginals, sizes, rows.codes, rows.weights)
    blank = np.full((len(sizes), 1), -1)
    expected = _pair_counts(marginals, sizes, blank, rows.weights.sum(keepdims=True)) + _TINY

    starts = sizes.cumsum() - sizes

    def totals(matrix: np.ndarray, axis: int) -> np.ndarray:
        return np.add.reduceat(matrix, starts, axis=axis)

    # The fitted tables are raked to the observed margins, so that only association is compared.
    margins = [totals(observed, axis) for axis in (0, 1)]
    for axis in (0, 1) * _RAKINGS:
        ratios = (margins[axis] + _TINY) / totals(expected, axis)
        if np.allclose(ratios, 1, rtol=1e-7):
            break
        expected = expected * ratios.repeat(sizes, axis) + _TINY
    pairs = first, second = np.triu_indices(len(sizes), 1)
    pearson, deviance = (
        totals(totals(cells, 0), 1)[pairs]
        for cells in (
            (observed - expected) ** 2 / expected,
            2 * xlogy(observed, observed / expected),
        )
    )
    present = (rows.codes >= 0).astype(np.float32)
    df = (sizes[first] - 1) * (sizes[second] - 1)
    pearson[((present @ present.T)[pairs] == 0) | (df == 0)] = np.nan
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


def _pair_counts(
    marginals: Callable[[np.ndarray], np.ndarray],
    sizes: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """The expected count of each two states, as one matrix with a block for each two columns."""
    column_of = np.arange(len(sizes)).repeat(sizes)
    state_of = np.concatenate([np.arange(size) for size in sizes])
    total, step = np.zeros((len(state_of), len(state_of))), _BATCH_CELLS // len(state_of)
    for start in range(0, len(weights), step):
        batch, cases = codes[:, start : start + step], weights[start : start + step]
        indicators = (batch[column_of] == state_of[:, None]).astype(float)
        shares, incomplete = indicators.T.copy(), (batch < 0).any(axis=0)
        shares[incomplete] = marginals(batch[:, incomplete])
        total += (indicators * cases) @ shares
        lacking = np.argwhere(batch[column_of] < 0)
        for slots, rows in (lacking[at : at + step].T for at in range(0, len(lacking), step)):
            supposed = batch[:, rows]
            supposed[column_of[slots], np.arange(len(rows))] = state_of[slots]
            chances = cases[rows] * shares[rows, slots]
            np.add.at(total, slots, chances[:, None] * marginals(supposed))
    return total
