"""`choose_features`: every choice of how a table's columns are modelled."""

from dataclasses import replace

import numpy as np

from lowcit.data import Dataset
from lowcit.data.measurements import MAX_INDICATORS, Measurement, count_indicators
from lowcit.data.pilot import Pilot
from lowcit.families.counted import choose_counted
from lowcit.families.curves import Curves, learn_effects, learn_steps, state_groups
from lowcit.families.deviations import find_deviations, measured_anew
from lowcit.families.features import Features
from lowcit.families.scales import choose_linear, ranked_among_all

_MAX_TOTAL_INDICATORS = 1_000
"""Beyond so many indicators, the widest categories give up theirs, which would cost most."""


def choose_features(dataset: Dataset) -> Features:
    """Make every modelling choice for a table."""
    if dataset.design.dependent:
        return _choose_for_dependent_rows(dataset)
    columns = len(dataset.kinds)
    degrees = _count_degrees(dataset)
    if not dataset.measurements:
        return Features(dataset, np.ones(columns, bool), degrees)
    if dataset.linear:
        return Features(dataset, np.zeros(columns, bool), degrees, dataset.measurements)

    many_states = _have_many_states(np.where(dataset.ordered, 0, degrees))
    widths = np.where(many_states, 0, degrees)
    pilot = Pilot(dataset.codes, widths, dataset.measurements, dataset.design.mass)
    counted = many_states.copy()
    counted[choose_counted(dataset, pilot)] = True
    featured = dataset.active & ~counted
    if not featured.any():
        return Features(dataset, np.ones(columns, bool), degrees, dataset.measurements)

    measurements = _choose_scales(dataset, pilot)
    curves = learn_steps(dataset, pilot, measurements)
    for node in many_states.nonzero()[0].tolist():
        curves[node] = learn_effects(dataset, pilot, measurements, featured, node, degrees[node])
    return Features(dataset, counted, degrees, measurements, curves)


def _choose_for_dependent_rows(dataset: Dataset) -> Features:
    """Only features can be rid of a unit's level or a trend, so few columns are counted."""
    degrees = _count_degrees(dataset)
    counted = (degrees > MAX_INDICATORS) & ~dataset.ordered
    steady = {
        node: replace(cells, values=cells.steady()) for node, cells in dataset.measurements.items()
    }
    curves = _learn_effects_with_lags(dataset, steady, degrees, counted)
    plain = Features(dataset, counted, degrees, steady, curves)

    leads = {node: plain.lead(node, slice(None)) for node in dataset.active.nonzero()[0].tolist()}
    deviations, evidence_shares = find_deviations(dataset, leads)
    measurements = {
        node: measured_anew(cells, deviations[node][0]) if node in deviations else cells
        for node, cells in steady.items()
    }
    categories = {node: block for node, block in deviations.items() if node not in steady}
    return replace(
        plain, measurements=measurements, categories=categories, evidence_shares=evidence_shares
    )


def _count_degrees(dataset: Dataset) -> np.ndarray:
    """Each column's degrees of freedom: its cubics, or its common states but one."""
    degrees = np.zeros(len(dataset.kinds), np.int64)
    for node in dataset.active.nonzero()[0].tolist():
        if node in dataset.measurements:
            degrees[node] = dataset.measurements[node].width
        else:
            degrees[node] = count_indicators(dataset.codes[node], dataset.design.mass)
    for node, (column, _) in dataset.lags.items():
        degrees[node] = degrees[column]
    return degrees


def _have_many_states(indicators: np.ndarray) -> np.ndarray:
    """Which categories, with so many indicators each, get learned features in their place."""
    many = indicators > MAX_INDICATORS
    for width in range(MAX_INDICATORS, 1, -1):
        if indicators[~many].sum() > _MAX_TOTAL_INDICATORS:
            many |= indicators == width
    return many


def _choose_scales(dataset: Dataset, pilot: Pilot) -> dict[int, Measurement]:
    """The measurements, each with its own values or its normal scores for a first feature."""
    linear = choose_linear(pilot).union(*dataset.linear_relations)
    measurements = {}
    for node, cells in dataset.measurements.items():
        ranked = ranked_among_all(pilot, node, cells)
        lead = ranked.tamed() if node in linear else ranked.normal_scores()
        measurements[node] = replace(ranked, values=lead)
    return measurements


def _learn_effects_with_lags(
    dataset: Dataset, measurements: dict[int, Measurement], degrees: np.ndarray, counted: np.ndarray
) -> dict[int, Curves]:
    """The learned features of the counted categories. A lag has those of its column."""
    featured = dataset.active & ~counted
    if not counted.any() or not featured.any():
        return {}
    measured = {node: cells for node, cells in measurements.items() if featured[node]}
    pilot = Pilot(dataset.codes, np.where(featured, degrees, 0), measured, dataset.design.mass)
    curves: dict[int, Curves] = {}
    for node in counted.nonzero()[0].tolist():
        width = degrees[node]
        if node in dataset.lags:
            column, _ = dataset.lags[node]
            curves[node] = Curves(state_groups(dataset.codes[node], width), curves[column].means)
        else:
            curves[node] = learn_effects(dataset, pilot, measurements, featured, node, width)
    return curves
