"""Standard errors of fitted tables, by the sandwich.

The inverse of the information alone would hold only if the model were true and the cases were
unweighted. On real questionnaires it is often a quarter too small.

The parameters are the logits of the probabilities that are not zero, against the largest of their
distribution. Each is scaled by the root of its expected count, so that an eigenvalue of the
information is about the share left of what complete data would give: 0 along a ridge.
"""

from typing import NamedTuple

import numpy as np

from lowcit.latent.algebra.dimension import (
    MAX_DISTRICT_PARAMETERS,
    effective_dimension,
    has_dimension,
    unidentifiable,
)
from lowcit.latent.estimation.districts import as_evidence
from lowcit.latent.estimation.rivals import span_rivals
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import Observations
from lowcit.networks.inference import Inference
from lowcit.networks.likelihood import DistrictLikelihood
from lowcit.networks.structure import Layout, Tables, TooLargeError
from lowcit.support.warnings import listed

_NO_CASES = 1e-3
_BATCH_CELLS = 2**21
_STEP = 1e-4
_FLAT = 1e-6
_MIN_SHARE_ON_RIDGE = 1e-4
_MAX_SPREAD = 0.5  # the largest standard deviation that a probability can have


class Errors(NamedTuple):
    """Arrays shaped like one node's table. A value is NaN on the boundary or if unidentifiable."""

    values: np.ndarray
    boundary: np.ndarray
    unidentifiable: np.ndarray
    widened: np.ndarray
    """Whether rival fits, and not the curvature, set the error."""


def district_errors(
    model: LatentModel,
    tables: Tables,
    nodes: list[int],
    rows: Observations,
    seed: int,
    max_products: float,
) -> dict[int, Errors]:
    """The errors of the tables of one district, whose information is separate from the others'."""
    district = DistrictLikelihood(model, nodes, as_evidence(model, rows.codes))
    layout, problem = district.layout, district.problem(rows.weights)
    theta = layout.flatten(tables)
    counts = district.expected_counts(problem, theta)
    free = counts > _NO_CASES
    alternatives = layout.spread_totals(free.astype(int))
    interior = free & (alternatives > 1)
    by_size = np.lexsort((-counts, np.arange(len(layout.widths)).repeat(layout.widths)))
    free[by_size[layout.bounds[:-1]]] = False
    size = int(free.sum())
    work = size * district.products + size**2 * (size + len(rows.weights) / 8) / 8
    if size > MAX_DISTRICT_PARAMETERS or work > max_products:
        raise TooLargeError(
            f"The model is too large for standard errors: {listed(model.labels(nodes))} share "
            f"{size:,} parameters. Use fewer states, parents or children there."
        )

    scale = np.sqrt(counts[free])
    information = _information(district, problem, theta, free) / np.outer(scale, scale)
    shares, directions = np.linalg.eigh(information)
    curved = shares > _FLAT
    # How each probability moves along each direction, by the derivative of the softmax.
    moves = np.zeros((len(shares), layout.size))
    moves[:, free] = directions.T * (theta[free] / scale)
    moves -= theta * layout.spread_totals(moves)
    on_ridge = (moves[~curved] ** 2).sum(axis=0) > _MIN_SHARE_ON_RIDGE * (moves**2).sum(axis=0)
    vague = (moves[curved] ** 2 / shares[curved, None]).sum(axis=0) > _MAX_SPREAD**2

    constant = layout.widths.repeat(layout.widths) == 1
    undetermined = (alternatives == 0) | interior & (on_ridge | vague)
    undetermined = (undetermined | _never_identifiable(model, layout)) & ~constant
    influence = (directions[:, curved] / shares[curved] / scale[:, None]) @ moves[curved]
    spread = _score_covariance(model, layout, theta, free, rows)
    variances = (influence * (spread @ influence)).sum(axis=0).clip(0)
    boundary = ~(interior | undetermined | constant)
    values = local = np.where(boundary | undetermined, np.nan, np.sqrt(variances))
    if district.hidden and not np.isnan(local).all():
        values = span_rivals(local, model, district, tables, rows, seed).clip(max=_MAX_SPREAD)
    fields = list(map(layout.tables, (values, boundary, undetermined, values > local)))
    return {node: Errors(*(field[node] for field in fields)) for node in nodes}


def _scores(layout: Layout, theta: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The slope of the log-likelihood by the logits, from expected counts (Fisher's identity)."""
    return counts - theta * layout.spread_totals(counts)


def _information(
    district: DistrictLikelihood, problem: tuple, theta: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Minus the Hessian, by central differences of the exact gradient."""
    layout = district.layout

    def slopes(at: int, step: float) -> np.ndarray:
        moved = theta.copy()
        moved[at] *= np.exp(step)
        moved /= layout.spread_totals(moved)
        return _scores(layout, moved, district.expected_counts(problem, moved))[free]

    lines = [slopes(at, -_STEP) - slopes(at, _STEP) for at in np.flatnonzero(free).tolist()]
    matrix = np.reshape(lines, (len(lines), len(lines))) / (2 * _STEP)
    return (matrix + matrix.T) / 2


def _score_covariance(
    model: LatentModel, layout: Layout, theta: np.ndarray, free: np.ndarray, rows: Observations
) -> np.ndarray:
    total, squares = np.zeros((free.sum(), free.sum())), rows.squared_weights
    step = 1 + _BATCH_CELLS // layout.size
    for batch in (slice(start, start + step) for start in range(0, len(squares), step)):
        inference = Inference(model, layout.nodes, as_evidence(model, rows.codes[:, batch]))
        scores = _scores(layout, theta, inference.families(layout.tables(theta)))[:, free]
        total += (scores.T * squares[batch]) @ scores
    return total


def _never_identifiable(model: LatentModel, layout: Layout) -> np.ndarray:
    """Found exactly, since a fit on the boundary can hide a ridge from the information."""
    masks = Tables()
    if has_dimension(model) and effective_dimension(model) == model.free_parameters(model.order):
        return np.zeros(layout.size, np.bool_)
    for district in model.districts():
        if district[0] in layout.start:
            masks |= unidentifiable(model, district)
    return layout.flatten(masks)
