"""Widening standard errors to span the other fits that the data cannot reject.

The curvature at one maximum cannot see another, nor a curved ridge between two, although either
could have won on a slightly different sample. A confidence set holds every fit that a test does not
reject, so EM looks for such fits from fresh starts, and Vuong's (1989) test compares their cases'
log-likelihoods with those of the best. Like the sandwich, it does not need the model to be true.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from lowcit.latent.estimation.districts import as_evidence
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import Observations
from lowcit.networks.em import Effort, maximise
from lowcit.networks.inference import Inference
from lowcit.networks.likelihood import DistrictLikelihood
from lowcit.networks.structure import Tables, conditional

_Z = 1.96
"""The errors are widened for intervals of 95%."""
_STARTS = 24
"""These find, nine times in ten, a maximum that draws a tenth of all starts."""
_TO_A_RIDGE = Effort(restarts=1, max_iter=12, tolerance=1e-3)
"""EM climbs onto a ridge in a few steps, and only then creeps along it."""
_TO_A_MAXIMUM = Effort(restarts=0, max_iter=300, tolerance=1e-3)


def span_rivals(
    errors: np.ndarray,
    model: LatentModel,
    district: DistrictLikelihood,
    tables: Tables,
    rows: Observations,
    seed: int,
) -> np.ndarray:
    """Errors whose 95% intervals reach each rival fit, and each rival maximum's own interval."""
    layout, problem = district.layout, district.problem(rows.weights)

    def expected_counts(fitted: Tables) -> Tables:
        return layout.tables(district.expected_counts(problem, layout.flatten(fitted)))

    inference = Inference(model, layout.nodes, as_evidence(model, rows.codes))
    best, reference, widened = inference.log_likelihoods(tables), expected_counts(tables), errors
    for rival, is_maximum in _fresh_fits(district, rows, np.random.default_rng([seed, 3])):
        losses = best - inference.log_likelihoods(rival)
        spread = np.sqrt(losses**2 @ rows.squared_weights)
        # Under 1, it is the same distribution to within an error, perhaps in other parameters.
        if spread > 1 and losses @ rows.weights < _Z * spread:
            rival = _renumbered(district, rival, expected_counts(rival), reference)
            distances = np.abs(layout.flatten(rival) - layout.flatten(tables))
            # Even around a lone maximum, this test accepts points up to 2 * _Z errors away.
            if (distances > 2 * _Z * errors).any():
                widened = np.maximum(widened, distances / _Z + is_maximum * errors)
    return widened


def _fresh_fits(
    district: DistrictLikelihood, rows: Observations, rng: np.random.Generator
) -> Iterator[tuple[Tables, bool]]:
    """Tables early on the way up from random starts, and at the top; and whether at the top."""
    for _ in range(_STARTS):
        early = maximise([district], rows.weights, _TO_A_RIDGE, rng).tables
        yield early, False
        yield maximise([district], rows.weights, _TO_A_MAXIMUM, rng, starts=[early]).tables, True


def _renumbered(
    district: DistrictLikelihood, tables: Tables, counts: Tables, reference: Tables
) -> Tables:
    """With each hidden state numbered as the one of `reference` whose profile is nearest."""
    model, tables = district.layout.model, dict(tables)
    pending = [node for node in model.order if node in district.hidden]
    while pending:  # children first, since a node above hidden ones is known only through them
        hidden = pending.pop()
        states = model.sizes[hidden]
        axes = {n: model.family(n).index(hidden) for n in tables if hidden in model.family(n)}
        distances = np.zeros((states, states))
        for node, axis in axes.items():
            unnumbered = tuple(at for at, n in enumerate(model.family(node)) if n in pending)
            margins = (side[node].sum(unnumbered, keepdims=True) for side in (reference, counts))
            profiles = (conditional(m.swapaxes(0, axis).reshape(states, -1)) for m in margins)
            distances += cdist(*profiles, "sqeuclidean")
        order = linear_sum_assignment(distances)[1]
        for node, axis in axes.items():
            tables[node], counts[node] = (side[node].take(order, axis) for side in (tables, counts))
    return tables
