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
"""An interval of 95% reaches this many errors each way, and the errors are widened for those."""
_STARTS = 24
"""This many fresh starts find, nine times in ten, a maximum that draws a tenth of all starts."""
_TO_A_RIDGE = Effort(restarts=1, max_iter=12, tolerance=1e-3)
"""EM climbs onto a ridge in a few steps, and only then creeps along it."""
_TO_A_MAXIMUM = Effort(restarts=0, max_iter=300, tolerance=1e-3)
"""From the ridge, EM goes on with the same start until it reaches a maximum."""


def span_rivals(
    errors: np.ndarray,
    model: LatentModel,
    district: DistrictLikelihood,
    tables: Tables,
    rows: Observations,
    seed: int,
) -> np.ndarray:
    """Errors whose 95% intervals reach each rival fit, and each rival maximum's own interval."""
    layout = district.layout
    problem = district.problem(rows.weights)

    def expected_counts(fitted: Tables) -> Tables:
        return layout.tables(district.expected_counts(problem, layout.flatten(fitted)))

    inference = Inference(model, layout.nodes, as_evidence(model, rows.codes))
    best_log_likelihoods = inference.log_likelihoods(tables)
    best_counts = expected_counts(tables)
    # The second number keeps these starts apart from those of the fit, which has the same seed.
    rng = np.random.default_rng([seed, 3])
    widened = errors
    for rival, is_maximum in _fresh_fits(district, rows, rng):
        losses = best_log_likelihoods - inference.log_likelihoods(rival)
        if not _is_distinct_and_not_rejected(losses, rows):
            continue
        aligned = _renumbered(district, rival, expected_counts(rival), best_counts)
        distances = np.abs(layout.flatten(aligned) - layout.flatten(tables))
        # Even around a lone maximum, this test accepts points up to 2 * _Z errors away.
        if (distances > 2 * _Z * errors).any():
            needed = distances / _Z
            if is_maximum:
                needed += errors
            widened = np.maximum(widened, needed)
    return widened


def _is_distinct_and_not_rejected(losses: np.ndarray, rows: Observations) -> bool:
    """Vuong's test of a rival, from the log-likelihood that it loses on each row."""
    spread = np.sqrt(losses**2 @ rows.squared_weights)
    # Under 1, it is the same distribution to within an error, perhaps in other parameters.
    return spread > 1 and losses @ rows.weights < _Z * spread


def _fresh_fits(
    district: DistrictLikelihood, rows: Observations, rng: np.random.Generator
) -> Iterator[tuple[Tables, bool]]:
    """Tables early on the way up from random starts, and at the top; and whether at the top."""
    for _ in range(_STARTS):
        on_ridge = maximise([district], rows.weights, _TO_A_RIDGE, rng)
        yield on_ridge.tables, False
        at_top = maximise([district], rows.weights, _TO_A_MAXIMUM, rng, starts=[on_ridge.tables])
        yield at_top.tables, True


def _renumbered(
    district: DistrictLikelihood, tables: Tables, counts: Tables, reference: Tables
) -> Tables:
    """The tables, with each hidden state numbered as the one whose profile is nearest.

    `counts` are the expected counts under these tables, and `reference` those to be matched.
    """
    model = district.layout.model
    tables = dict(tables)
    counts = dict(counts)
    pending = [node for node in model.order if node in district.hidden]
    # Children go first, since a node above hidden ones is known only through them.
    while pending:
        hidden = pending.pop()
        families = {node: model.family(node) for node in tables if hidden in model.family(node)}
        distances = np.zeros((model.sizes[hidden], model.sizes[hidden]))
        for node, family in families.items():
            wanted = _profiles(reference[node], family, hidden, pending)
            actual = _profiles(counts[node], family, hidden, pending)
            distances += cdist(wanted, actual, "sqeuclidean")
        _, order = linear_sum_assignment(distances)
        for node, family in families.items():
            tables[node] = tables[node].take(order, family.index(hidden))
            counts[node] = counts[node].take(order, family.index(hidden))
    return tables


def _profiles(
    counts: np.ndarray, family: tuple[int, ...], hidden: int, summed_out: list[int]
) -> np.ndarray:
    """For each state of a hidden node, the distribution of the other members of a family."""
    axes = tuple(axis for axis, member in enumerate(family) if member in summed_out)
    by_state = counts.sum(axes, keepdims=True).swapaxes(0, family.index(hidden))
    return conditional(by_state.reshape(len(by_state), -1))
