"""How each column is best represented, as its ties to the others show in a sample of the rows.

Numbers may be ordered or mere codes. An ordered column may be linear in its own values or in its
normal scores. And columns may be counted, which sees every interaction, or be given features,
which add up but need far fewer rows.
"""

from dataclasses import replace

import numpy as np

from lowcit.data.bins import Sketch
from lowcit.data.columns import FEW_VALUES
from lowcit.data.dataset import Dataset
from lowcit.data.kinds import UNDECIDED, Reading
from lowcit.data.measurements import Measurement, count_bins, count_indicators
from lowcit.data.pilot import Pilot
from lowcit.data.relations import find_linear_relations

_JURY, _JURY_ROWS = 6, 1_000


def settle_kinds(dataset: Dataset, reading: Reading, mass: np.ndarray | None) -> Dataset:
    """Finish a dataset that is being read, in place. `mass` is the weight of each source row."""
    kinds, states, measurements = dataset.kinds, dataset.states, dataset.measurements
    columns, used = dataset.source.columns, dataset.active.nonzero()[0].tolist()
    undecided = [node for node in used if kinds[node] == UNDECIDED]
    ordered = [node for node in used if kinds[node] != "nominal"]
    wide = sum(states[node] > 3 for node in ordered)
    # A table of small whole numbers alone is most often one of categories that were coded.
    coded = not measurements and all(
        states[node] <= FEW_VALUES
        and (kinds[node] == UNDECIDED or (states[node] == 2 and columns[node].numbers is not None))
        for node in used
    )

    def make_nominal(nodes: list[int]) -> Dataset:
        for node in nodes:
            kinds[node], dataset.levels[node] = "nominal", -1
            measurements.pop(node, None)
        return dataset

    def take_pilot(nodes: list[int], brief: bool = False) -> Pilot:
        """A brief one leaves the dataset as it is."""
        widths, own = np.zeros(len(kinds), int), {} if brief else measurements
        rows = dataset.examples[:_JURY_ROWS] if brief else dataset.examples
        for node in nodes:
            if kinds[node] != "nominal" and node not in own:
                column = replace(columns[node], codes=columns[node].codes[rows])
                own[node] = Measurement.of(column, columns[node].mass(mass))
            widths[node] = (
                own[node].width
                if node in own
                else count_indicators(dataset.codes[node], dataset.design.mass)
            )
        return Pilot(dataset.codes, widths, own, dataset.design.mass, _JURY_ROWS if brief else None)

    if reading == "nominal" or not (measurements or wide) or (coded and 4 * wide < len(used)):
        return make_nominal(undecided)
    if coded:
        some = _most_related(dataset, used)
        if take_pilot(some, brief=True).prefers_tables(some):
            return make_nominal(undecided)
    if reading == "continuous":
        return replace(dataset, linear_relations=find_linear_relations(dataset))

    pilot = take_pilot(used)
    make_nominal(codes := [node for node in undecided if pilot.are_codes(node)])
    for node in (node for node in undecided if node not in codes):
        kinds[node] = "continuous" if states[node] > FEW_VALUES else "ordinal"
        if kinds[node] == "continuous":
            dataset.source.sketches[node] = Sketch.of(columns[node], columns[node].mass(mass))
            put_in_bins(
                dataset,
                dataset.codes,
                node,
                measurements[node],
                count_bins(dataset.design.mass.sum()),
            )
    if not measurements:
        return dataset
    return replace(dataset, linear_relations=find_linear_relations(dataset))


def _most_related(dataset: Dataset, used: list[int]) -> list[int]:
    """A few of the columns, each with the two whose codes correlate most with its own."""
    if len(used) <= 3 * _JURY:
        return used
    rows = dataset.examples[:_JURY_ROWS]
    values = np.array([dataset.source.columns[node].codes[rows] for node in used], np.float32)
    values -= values.mean(axis=1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-9
    jury = np.random.default_rng(0).permutation(len(used))[:_JURY]
    nearest = (-abs(values[jury] @ values.T)).argsort(axis=1, kind="stable")[:, :3]
    return [used[at] for at in np.unique(nearest)]


def put_in_bins(
    dataset: Dataset, codes: np.ndarray, node: int, own: Measurement, bins: int
) -> None:
    codes[node], dataset.states[node], dataset.binned[node] = own.bins(bins), bins, True
    dataset.levels[node] = -1
    dataset.levels[node, :bins] = range(bins)
