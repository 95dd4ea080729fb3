"""`Families`: how each column of a table enters the model of a family."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lowcit.data import Dataset
from lowcit.data._layout import Moments
from lowcit.data.measurements import Measurement, count_indicators, indicators
from lowcit.data.pilot import Pilot
from lowcit.families.moments import compute_moments


@dataclass(frozen=True)
class Families:
    dataset: Dataset
    counted: np.ndarray
    """Whether a column is judged by its counts rather than by its features."""
    widths: np.ndarray
    """The number of each column's features."""
    measurements: dict[int, Measurement]

    @classmethod
    def of(cls, dataset: Dataset) -> "Families":
        measurements, mass = dict(dataset.measurements), dataset.design.mass
        widths = np.zeros(len(dataset.kinds), np.int64)
        counted = np.full(len(widths), not measurements)
        for node in dataset.active.nonzero()[0].tolist():
            cells = measurements.get(node)
            widths[node] = cells.width if cells else count_indicators(dataset.codes[node], mass)
        if measurements and not dataset.linear:
            pilot = Pilot(dataset.codes, widths, measurements, mass)
            counted[pilot.choose_counted(dataset.binned, dataset.states)] = True
            summed = {node for relation in dataset.linear_relations for node in relation}
            for node, cells in measurements.items():
                as_it_is = node in summed or pilot.is_linear_as_it_is(node)
                lead = cells.tamed() if as_it_is else cells.normal_scores()
                measurements[node] = replace(cells, values=lead)
        return cls(dataset, counted, widths, measurements)

    @cached_property
    def moments(self) -> Moments:
        dataset = self.dataset
        widths = np.where(self.counted | ~dataset.active, 0, self.widths)
        kept = dataset.codes[len(widths) :] == 0
        moments = compute_moments(self.features, widths, dataset.ordered, dataset.design.mass, kept)
        return moments._replace(counted=self.counted)

    def features(self, node: int, rows: np.ndarray | slice) -> np.ndarray:
        """[feature, row] of one column, NaN where it is missing."""
        if node in self.measurements:
            return self.measurements[node].features(rows)
        return indicators(self.dataset.codes[node, rows], int(self.widths[node]))
