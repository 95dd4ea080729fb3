"""Standard errors of fitted tables, by the sandwich.

The inverse of the information alone would hold only if the model were true and the cases were
unweighted. On real questionnaires it is often a quarter too small.

The parameters are the logits of the probabilities that are not zero, against the largest of their
distribution. Each is scaled by the root of its expected count, so that an eigenvalue of the
information is about the share left of what complete data would give: 0 along a ridge.
"""

from collections.abc import Callable
from functools import partial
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
"""A probability with at most this many expected cases is zero, which EM only approaches."""
_BATCH_CELLS = 2**21
"""The rows' scores are found in batches of about this many numbers, to limit memory."""
_LOGIT_STEP = 1e-4
"""A logit moves this far each way for a central difference: past rounding, and still linear."""
_FLAT = 1e-6
"""A direction that keeps at most this share of the complete information is taken for a ridge."""
_MIN_SHARE_ON_RIDGE = 1e-4
"""A probability is not identifiable if more than this share of its movement is along ridges."""
_MAX_SPREAD = 0.5
"""This is the largest standard deviation that a probability can have."""


class Errors(NamedTuple):
    """Arrays shaped like one node's table. A value is NaN on the boundary or if unidentifiable."""

    values: np.ndarray
    boundary: np.ndarray
    unidentifiable: np.ndarray
    widened: np.ndarray
    """Whether rival fits, and not the curvature, set the error."""

    @classmethod
    def unknown(cls, shape: tuple[int, ...]) -> "Errors":
        """The errors of a table that the data say nothing about."""
        return cls(
            values=np.full(shape, np.nan),
            boundary=np.zeros(shape, bool),
            unidentifiable=np.ones(shape, bool),
            widened=np.zeros(shape, bool),
        )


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
    layout = district.layout
    expected_counts = partial(district.expected_counts, district.problem(rows.weights))
    probabilities = layout.flatten(tables)
    counts = expected_counts(probabilities)
    positive = counts > _NO_CASES
    free = positive.copy()
    free[_largest_of_each(layout, counts)] = False
    _check_size(model, district, int(free.sum()), len(rows.weights), max_products)

    information = _information(layout, expected_counts, probabilities, free)
    influence, ill_determined = _influence(layout, probabilities, counts, free, information)
    covariance = _score_covariance(model, layout, probabilities, free, rows)
    variances = (influence * (covariance @ influence)).sum(axis=0).clip(0)

    positive_in_distribution = layout.spread_totals(positive.astype(int))
    interior = positive & (positive_in_distribution > 1)
    # A node of one state has the probability 1, with an error of 0.
    constant = layout.widths.repeat(layout.widths) == 1
    undetermined = positive_in_distribution == 0
    undetermined |= interior & ill_determined
    undetermined |= _never_identifiable(model, layout)
    undetermined &= ~constant
    boundary = ~(interior | undetermined | constant)

    by_curvature = np.where(boundary | undetermined, np.nan, np.sqrt(variances))
    values = by_curvature
    if district.hidden and not np.isnan(by_curvature).all():
        values = span_rivals(by_curvature, model, district, tables, rows, seed)
        values = values.clip(max=_MAX_SPREAD)
    flat = Errors(values, boundary, undetermined, widened=values > by_curvature)
    fields = [layout.tables(field) for field in flat]
    return {node: Errors._make(field[node] for field in fields) for node in nodes}


def _largest_of_each(layout: Layout, counts: np.ndarray) -> np.ndarray:
    """The position of the largest count in each conditional distribution."""
    distribution = np.arange(len(layout.widths)).repeat(layout.widths)
    largest_first = np.lexsort((-counts, distribution))
    return largest_first[layout.bounds[:-1]]


def _check_size(
    model: LatentModel,
    district: DistrictLikelihood,
    parameters: int,
    rows: int,
    max_products: float,
) -> None:
    """Refuse a district whose errors would take more than `max_products` multiplications."""
    for_information = parameters * district.products
    # Dense matrix products run much faster than the others, so they count for less.
    for_matrices = parameters**2 * (parameters + rows / 8) / 8
    if parameters > MAX_DISTRICT_PARAMETERS or for_information + for_matrices > max_products:
        labels = model.labels(district.layout.nodes)
        raise TooLargeError(
            f"The model is too large for standard errors: {listed(labels)} share "
            f"{parameters:,} parameters. Use fewer states, parents or children there."
        )


def _scores(layout: Layout, probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The slope of the log-likelihood by the logits, from expected counts (Fisher's identity)."""
    return counts - probabilities * layout.spread_totals(counts)


def _information(
    layout: Layout,
    expected_counts: Callable[[np.ndarray], np.ndarray],
    probabilities: np.ndarray,
    free: np.ndarray,
) -> np.ndarray:
    """Minus the Hessian in the free logits, by central differences of the exact gradient."""

    def gradient(logit: int, step: float) -> np.ndarray:
        moved = probabilities.copy()
        moved[logit] *= np.exp(step)
        moved /= layout.spread_totals(moved)
        return _scores(layout, moved, expected_counts(moved))[free]

    logits = np.flatnonzero(free).tolist()
    differences = [gradient(logit, -_LOGIT_STEP) - gradient(logit, _LOGIT_STEP) for logit in logits]
    matrix = np.reshape(differences, (len(logits), len(logits))) / (2 * _LOGIT_STEP)
    return (matrix + matrix.T) / 2


def _influence(
    layout: Layout,
    probabilities: np.ndarray,
    counts: np.ndarray,
    free: np.ndarray,
    information: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """[free logit, probability]: how a score moves each estimate, leaving out the ridges.

    Also which probabilities are ill determined: they move along a ridge, or could be anything.
    """
    scale = np.sqrt(counts[free])
    shares, directions = np.linalg.eigh(information / np.outer(scale, scale))
    curved = shares > _FLAT
    # The derivative of the softmax says how each probability moves along each direction.
    moves = np.zeros((len(shares), layout.size))
    moves[:, free] = directions.T * (probabilities[free] / scale)
    moves -= probabilities * layout.spread_totals(moves)

    squared = moves**2
    on_ridge = squared[~curved].sum(axis=0) > _MIN_SHARE_ON_RIDGE * squared.sum(axis=0)
    variance_if_true = (squared[curved] / shares[curved, None]).sum(axis=0)
    vague = variance_if_true > _MAX_SPREAD**2
    influence = (directions[:, curved] / shares[curved] / scale[:, None]) @ moves[curved]
    return influence, on_ridge | vague


def _score_covariance(
    model: LatentModel,
    layout: Layout,
    probabilities: np.ndarray,
    free: np.ndarray,
    rows: Observations,
) -> np.ndarray:
    """The middle of the sandwich: the sum over the cases of their scores' outer products."""
    tables = layout.tables(probabilities)
    squared_weights = rows.squared_weights
    covariance = np.zeros((free.sum(), free.sum()))
    batch_size = 1 + _BATCH_CELLS // layout.size
    for start in range(0, len(squared_weights), batch_size):
        batch = slice(start, start + batch_size)
        inference = Inference(model, layout.nodes, as_evidence(model, rows.codes[:, batch]))
        scores = _scores(layout, probabilities, inference.families(tables))[:, free]
        covariance += (scores.T * squared_weights[batch]) @ scores
    return covariance


def _never_identifiable(model: LatentModel, layout: Layout) -> np.ndarray:
    """The probabilities that no data could determine.

    They are found exactly, since a fit on the boundary can hide a ridge from the information.
    """
    if has_dimension(model) and effective_dimension(model) == model.free_parameters(model.order):
        return np.zeros(layout.size, np.bool_)
    masks = Tables()
    for district in model.districts():
        if district[0] in layout.start:
            masks |= unidentifiable(model, district)
    return layout.flatten(masks)
