"""Testing a whole model: its deviance against those of tables drawn from its own fit."""

import math
from collections.abc import Sequence

import numpy as np
import opt_einsum

from lowcit.latent.checks.report import Finding
from lowcit.latent.estimation.districts import district_likelihoods
from lowcit.latent.estimation.result import deviance, fit_observations, on_states_seen
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import Observations
from lowcit.networks.em import Effort, maximise
from lowcit.networks.likelihood import DistrictLikelihood
from lowcit.networks.structure import Tables, conditional
from lowcit.support.progress import progress

AUTOMATIC_CELLS = 2**16
"""The most cells of a table that is bootstrapped unasked, since every drawn table is refitted."""
MAX_CELLS = 2**22
"""The most cells of a table that is bootstrapped at all, since it is held whole in memory."""
MAX_RESAMPLES = 39_999
"""The most tables that are drawn. With the data's own, they resolve a p-value of 1 in 40,000."""

_EXCEEDANCES = 20
"""Drawing stops once this many tables fit as badly as the data (Besag and Clifford 1991)."""
_TIE = 0.02
"""Deviances this close count as equal, since EM stops a little short of the maximum."""
_PRIOR_CASES = 0.25
"""The cases added to each expected count of the fit, before tables are drawn from it."""
_SHARED_CIRCUIT_CELLS = 512
"""Up to so many cells, one circuit for all of them serves every table. A larger table gets a
circuit for the cells that it occupies."""
_PROBES = 60
"""The random tables that must all fit before a model is taken to fit any table."""
_PROBE_CASES = 1_000
"""The cases in each such table, so that a broken inequality shows in its deviance."""
_PROBE_MISFIT = 1.0
"""The deviance from which such a table does not fit, well above what EM leaves by stopping."""

_OBSERVED = Effort(tolerance=1e-6)
"""The effort of the fit to the data. A poor one would overstate the misfit."""
_QUICK = Effort(restarts=0, max_iter=60, tolerance=1e-3)
"""The first effort for a drawn table, which starts from the fit to the data."""
_THOROUGH = Effort(restarts=16, max_iter=2_000, tolerance=1e-4)
"""The second effort, for a drawn table that still seems to fit as badly as the data."""


def bootstrap_test(
    model: LatentModel, observations: Observations, alpha: float, seed: int, show_progress: bool
) -> Finding:
    """The parametric bootstrap of G-squared, on the complete rows."""
    complete = observations.margin(model.observed, complete=True)
    cases = complete.size
    if cases < 2:
        return Finding(rows=cases, note="too few rows are complete")
    fitted = fit_observations(model, complete, _OBSERVED, seed, show_progress)
    g_squared = fitted.g_squared
    rng = np.random.default_rng([seed, 1])
    refitter = _Refitter(on_states_seen(model, complete), fitted.estimate.tables, rng)
    if g_squared <= _TIE and refitter.fits_any_table():
        return Finding(rows=cases, note="the model fits any table of these states")

    cell_shares = refitter.smoothed_shares(cases)
    most_draws = min(math.ceil(_EXCEEDANCES / alpha) - 1, MAX_RESAMPLES)
    exceedances = 0
    for draws in progress(range(1, most_draws + 1), label="Bootstrap", show=show_progress):
        if refitter.deviance_reaches(rng.multinomial(cases, cell_shares), g_squared - _TIE):
            exceedances += 1
        if exceedances == _EXCEEDANCES:
            p_value = exceedances / draws
            break
    else:
        p_value = (exceedances + 1) / (most_draws + 1)
        if exceedances == 0 and p_value > alpha / 2:
            note = (
                f"none of {most_draws:,} tables fitted as badly, but alpha is too small to resolve"
            )
            return Finding(statistic=g_squared, rows=cases, note=note)
    return Finding(statistic=g_squared, p_value=p_value, rows=cases, note=f"{draws:,} tables drawn")


class _Refitter:
    """Fits one model to many tables of counts, flattened in C order."""

    def __init__(self, model: LatentModel, fitted: Tables, rng: np.random.Generator) -> None:
        self._model = model
        self._fitted = fitted
        self._rng = rng
        self._cells = model.cells(model.visible)
        self._shared_districts = None
        if self._cells <= _SHARED_CIRCUIT_CELLS:
            self._shared_districts = self._districts(np.arange(self._cells))

    def smoothed_shares(self, cases: int) -> np.ndarray:
        """The observed table of the fitted model, with a fraction of a case added to each count.

        A fit to sparse data is more concentrated than the truth, so tables drawn from it as it is
        would fit too well, and a true model would be rejected too often.
        """
        smoothed = {}
        for node, table in self._fitted.items():
            family_shares = self._margin(self._fitted, self._model.family(node))
            smoothed[node] = conditional(cases * family_shares.reshape(table.shape), _PRIOR_CASES)
        shares = self._margin(smoothed, self._model.visible)
        return shares / shares.sum()

    def deviance_reaches(self, counts: np.ndarray, threshold: float) -> bool:
        """Whether the best fit's deviance reaches a threshold. More effort can only lower it."""
        if threshold <= 0:
            return True
        districts = self._shared_districts
        if districts is None:
            occupied = np.flatnonzero(counts)
            districts = self._districts(occupied)
            counts = counts[occupied]
        weights = counts.astype(float)
        for effort in (_QUICK, _THOROUGH):
            estimate = maximise(districts, weights, effort, self._rng, starts=[self._fitted])
            if deviance(weights, estimate.log_likelihood) < threshold:
                return False
        return True

    def fits_any_table(self) -> bool:
        """Whether even lopsided random tables fit, so that no inequality is there to break."""
        for concentration in np.resize([1.0, 0.3, 0.1], _PROBES):
            shares = self._rng.dirichlet(np.full(self._cells, concentration))
            if self.deviance_reaches(self._rng.multinomial(_PROBE_CASES, shares), _PROBE_MISFIT):
                return False
        return True

    def _margin(self, tables: Tables, nodes: Sequence[int]) -> np.ndarray:
        """The flattened distribution of some nodes under these conditional tables."""
        operands: list[np.ndarray | list[int]] = []
        for node in self._model.ancestors(nodes):
            operands += [tables[node].squeeze(), self._axes(self._model.family(node))]
        return opt_einsum.contract(*operands, self._axes(nodes), optimize="greedy").ravel()

    def _axes(self, nodes: Sequence[int]) -> list[int]:
        """The nodes that get an axis. One with a single state does not, as NumPy allows few."""
        return [node for node in nodes if self._model.sizes[node] > 1]

    def _districts(self, cells: np.ndarray) -> list[DistrictLikelihood]:
        """The likelihoods of the model's districts, with a row of data for each of these cells."""
        codes = []
        for size in reversed(self._model.shape(self._model.visible)):
            cells, states = np.divmod(cells, size)
            codes.append(states)
        return list(district_likelihoods(self._model, np.array(codes[::-1])))
