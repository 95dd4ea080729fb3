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
MAX_CELLS = 2**22
MAX_RESAMPLES = 39_999

# Drawing stops once this many tables fit as badly as the data (Besag and Clifford 1991).
_EXCEEDANCES = 20
_TIE = 0.02
_PRIOR_CASES = 0.25
_SHARED_CIRCUIT_CELLS = 512
_PROBES = 60
_PROBE_CASES = 1_000
_PROBE_MISFIT = 1.0

_OBSERVED = Effort(tolerance=1e-6)
_QUICK = Effort(restarts=0, max_iter=60, tolerance=1e-3)
_THOROUGH = Effort(restarts=16, max_iter=2_000, tolerance=1e-4)


def bootstrap_test(
    model: LatentModel, observations: Observations, alpha: float, seed: int, show_progress: bool
) -> Finding:
    """The parametric bootstrap of G-squared, on the complete rows."""
    complete = observations.margin(model.observed, complete=True)
    if complete.size < 2:
        return Finding(rows=complete.size, note="too few rows are complete")
    fitted = fit_observations(model, complete, _OBSERVED, seed, show_progress)
    observed, start = fitted.g_squared, fitted.estimate.tables
    tables = _Refitter(on_states_seen(model, complete), start, np.random.default_rng([seed, 1]))
    if observed <= _TIE and tables.all_fit():
        return Finding(rows=complete.size, note="the model fits any table of these states")

    most = min(math.ceil(_EXCEEDANCES / alpha) - 1, MAX_RESAMPLES)
    exceeded, law = 0, tables.law(complete.size)
    for drawn in progress(range(1, most + 1), label="Bootstrap", show=show_progress):
        exceeded += tables.misfits(tables.rng.multinomial(complete.size, law), observed - _TIE)
        if exceeded == _EXCEEDANCES:
            p_value = exceeded / drawn
            break
    else:
        p_value = (exceeded + 1) / (most + 1)
        if not exceeded and p_value > alpha / 2:
            note = f"none of {most:,} tables fitted as badly, but alpha is too small to resolve"
            return Finding(observed, rows=complete.size, note=note)
    return Finding(observed, math.nan, p_value, complete.size, note=f"{drawn:,} tables drawn")


class _Refitter:
    """Fits one model to many tables of counts, flattened in C order."""

    def __init__(self, model: LatentModel, fitted: Tables, rng: np.random.Generator) -> None:
        self._model, self._fitted, self.rng = model, fitted, rng
        self._cells = model.cells(model.visible)
        small = self._cells <= _SHARED_CIRCUIT_CELLS
        self._shared = self._districts(np.arange(self._cells)) if small else None

    def law(self, cases: int) -> np.ndarray:
        """The observed table of the fitted model, with a fraction of a case added to each count.

        A fit to sparse data is more concentrated than the truth, so tables drawn from it as it is
        would fit too well, and a true model would be rejected too often.
        """
        smoothed = {}
        for node, table in self._fitted.items():
            shares = self._margin(self._fitted, self._model.family(node)).reshape(table.shape)
            smoothed[node] = conditional(cases * shares, _PRIOR_CASES)
        law = self._margin(smoothed, self._model.visible)
        return law / law.sum()

    def _margin(self, tables: Tables, nodes: Sequence[int]) -> np.ndarray:
        """Variables with one state are given no axis, since NumPy allows only so many."""
        model, operands = self._model, []
        for node in model.ancestors(nodes):
            operands += [
                tables[node].squeeze(),
                [a for a in model.family(node) if model.sizes[a] > 1],
            ]
        axes = [node for node in nodes if model.sizes[node] > 1]
        return opt_einsum.contract(*operands, axes, optimize="greedy").ravel()

    def misfits(self, counts: np.ndarray, threshold: float) -> bool:
        """Whether the deviance reaches a threshold. More effort can only lower it."""
        if threshold <= 0:
            return True
        districts = self._shared
        if districts is None:
            districts, counts = self._districts(np.flatnonzero(counts)), counts[counts > 0]
        weights = counts.astype(float)
        for effort in (_QUICK, _THOROUGH):
            estimate = maximise(districts, weights, effort, self.rng, starts=[self._fitted])
            if deviance(weights, estimate.log_likelihood) < threshold:
                return False
        return True

    def all_fit(self) -> bool:
        """Whether even lopsided random tables fit, so that no inequality is there to break."""
        for concentration in np.resize([1.0, 0.3, 0.1], _PROBES):
            shares = self.rng.dirichlet(np.full(self._cells, concentration))
            if self.misfits(self.rng.multinomial(_PROBE_CASES, shares), _PROBE_MISFIT):
                return False
        return True

    def _districts(self, cells: np.ndarray) -> list[DistrictLikelihood]:
        codes = []
        for size in reversed(self._model.shape(self._model.visible)):
            cells, states = np.divmod(cells, size)
            codes.append(states)
        return list(district_likelihoods(self._model, np.array(codes[::-1])))
