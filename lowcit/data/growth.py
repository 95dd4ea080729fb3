"""Series that grow by a factor, whose trend and seasons are those of their logarithm."""

from dataclasses import replace

import numpy as np

from lowcit.data.dataset import Dataset
from lowcit.data.measurements import Measurement
from lowcit.data.past import innovations
from lowcit.support.switches import Switch

GROWTH = Switch("growth", "A series that grows by a factor is learned in logarithms.")

_MIN_FACTOR = 2.0
"""The trend must change a column by this factor. Over less, a logarithm is nearly a line."""
_MIN_GAIN = 10.0
"""The nats by which the logarithm must be the likelier scale."""


def with_logarithms(dataset: Dataset) -> Dataset:
    """With the logarithm of each column that grows or shrinks by a factor, or else the same object.

    The design must have its trends already.
    """
    in_sums = {node for relation in dataset.linear_relations for node in relation}
    logged = {}
    for node in dataset.varying:
        sketch = dataset.source.sketches.get(node)
        if sketch is None or sketch.unit != "number" or node in in_sums:
            continue
        column = dataset.source.column(node)
        numbers = column.numbers
        if numbers is None or numbers.min() <= 0 or not dataset.measurements[node].curved:
            continue
        if _grows_by_a_factor(column.values()[dataset.examples], dataset) and GROWTH.is_on():
            logarithms = replace(column, states=np.log(numbers))
            values = Measurement.of(logarithms, column.counts).on(dataset.examples)
            logged[node] = replace(values, ranks=dataset.measurements[node].ranks)
    return replace(dataset, measurements=dataset.measurements | logged) if logged else dataset


def _grows_by_a_factor(values: np.ndarray, dataset: Dataset) -> bool:
    """Whether the trend is large, and what is new at each step is likelier in logarithms."""
    design = dataset.design
    logs = np.log(values)
    deviations = design.deviations(np.array([values, logs]))
    within_units = logs - design.unit_means(logs[None])[0, design.unit_codes]
    trend = within_units - deviations[1]
    if not np.nanmax(trend) - np.nanmin(trend) > np.log(_MIN_FACTOR):
        return False
    shocks = innovations(np.nan_to_num(deviations), design.past.rows(1))
    plain_spread, log_spread = np.maximum(shocks.std(axis=1), 1e-300)
    # The mean logarithm is the Jacobian, which puts the two likelihoods on one scale.
    gain = np.log(plain_spread / log_spread) - np.nanmean(logs)
    return bool(gain * np.isfinite(values).sum() > _MIN_GAIN)
