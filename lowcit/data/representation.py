"""How each column is best represented, as its ties to the others show in a sample of the rows.

Numbers may be ordered or mere codes. An ordered column may be linear in its own values or in its
normal scores. And columns may be counted, which sees every interaction, or be given features,
which add up but need far fewer rows.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from lowcit.data.bins import Sketch
from lowcit.data.columns import FEW_VALUES
from lowcit.data.dataset import Dataset
from lowcit.data.features import Measurement, count_bins
from lowcit.data.kinds import UNDECIDED, Reading
from lowcit.data.pilot import Pilot

_SAMPLED_ROWS = 5_000
_JURY, _JURY_ROWS = 6, 1_000
_MAX_UNEXPLAINED = 1e-3


def represent(dataset: Dataset, reading: Reading, mass: np.ndarray | None) -> Dataset:
    """Finish a dataset that is being read, in place. `mass` is the weight of each source row."""
    kinds, states, measurements = dataset.kinds, dataset.states, dataset.measurements
    columns, used = dataset.source.columns, dataset.active.nonzero()[0].tolist()
    undecided = [node for node in used if kinds[node] == UNDECIDED]
    ordered = [node for node in used if kinds[node] != "nominal"]
    indicators, wide = dataset.widths.copy(), sum(states[node] > 3 for node in ordered)
    # A table of small whole numbers alone is most often one of categories that were coded.
    coded = not measurements and all(
        states[node] <= FEW_VALUES
        and (kinds[node] == UNDECIDED or (states[node] == 2 and columns[node].numbers is not None))
        for node in used
    )

    def make_nominal(nodes: list[int]) -> Dataset:
        for node in nodes:
            kinds[node], dataset.levels[node], dataset.widths[node] = (
                "nominal",
                -1,
                indicators[node],
            )
            measurements.pop(node, None)
        return dataset

    def take_pilot(nodes: list[int], brief: bool = False) -> Pilot:
        """A brief one leaves the dataset as it is."""
        widths, own = np.zeros_like(dataset.widths), {} if brief else measurements
        rows = dataset.examples[:_JURY_ROWS] if brief else dataset.examples
        for node in nodes:
            if kinds[node] != "nominal" and node not in own:
                column = replace(columns[node], codes=columns[node].codes[rows])
                own[node] = Measurement.of(column, columns[node].mass(mass))
            widths[node] = own[node].width if node in own else dataset.widths[node]
        if not brief:
            dataset.widths[:] = widths
        return Pilot(dataset.codes, widths, own, dataset.mass, _JURY_ROWS if brief else None)

    if reading == "nominal" or not (measurements or wide) or (coded and 4 * wide < len(used)):
        return make_nominal(undecided)
    if coded:
        some = _most_related(dataset, used)
        if take_pilot(some, brief=True).prefers_tables(some):
            return make_nominal(undecided)
    dataset.counted[:] = False
    if reading == "continuous":
        dataset.widths[used] = 1
        return replace(dataset, linear_relations=find_linear_relations(_as_numbers(dataset)))

    pilot, unbinned = take_pilot(used), {}
    make_nominal(codes := [node for node in undecided if pilot.are_codes(node)])
    for node in (node for node in undecided if node not in codes):
        kinds[node] = "continuous" if states[node] > FEW_VALUES else "ordinal"
        if kinds[node] == "continuous":
            unbinned[node] = dataset.codes[node].copy(), states[node]
            dataset.source.sketches[node] = Sketch.of(columns[node], columns[node].mass(mass))
            put_in_bins(
                dataset, dataset.codes, node, measurements[node], count_bins(dataset.mass.sum())
            )
    if not measurements:
        dataset.counted[:] = True
        return dataset
    pilot = take_pilot(used) if codes else pilot
    dataset.counted[pilot.choose_counted(dataset.binned, states)] = True
    for node, (own_codes, own_states) in unbinned.items():
        if dataset.counted[node] and pilot.pays_for_states(node, own_codes):
            dataset.codes[node], states[node] = own_codes, own_states
            dataset.binned[node], dataset.levels[node] = False, -1
    relations = find_linear_relations(_as_numbers(dataset))
    summed = {node for relation in relations for node in relation}
    for node, own in measurements.items():
        as_it_is = node in summed or pilot.is_linear_as_it_is(node)
        measurements[node] = replace(own, values=own.tamed() if as_it_is else own.normal_scores())
    return replace(dataset, linear_relations=relations)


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


def _as_numbers(dataset: Dataset) -> dict[int, np.ndarray]:
    """The columns that could be terms of a sum, NaN where missing or wild."""
    numbers = {}
    for node in dataset.active.nonzero()[0].tolist():
        if own := dataset.measurements.get(node):
            wild = (own.values < own.tame[0]) | (own.values > own.tame[1])
            numbers[node] = np.where(wild, np.nan, own.values) if wild.any() else own.values
        elif dataset.states[node] == 2:
            places = np.append(dataset.levels[node, :2], np.nan).astype(np.float32)
            numbers[node] = places.take(dataset.codes[node], mode="clip")
    return numbers


def find_linear_relations(numbers: Mapping[int, np.ndarray]) -> list[dict[int, float]]:
    """The linear relations that are exact but for rounding, each as a coefficient for its members.

    The columns hold NaN wherever a cell is missing or wild. One that is often so takes no part.
    """
    usable = {n: own for n, own in numbers.items() if 2 * np.isnan(own[:_SAMPLED_ROWS]).mean() < 1}
    if len(usable) < 3:
        return []
    nodes = list(usable)
    sample = np.array([own[: _SAMPLED_ROWS + len(nodes)] for own in usable.values()], float)
    sample = sample[:, ~np.isnan(sample).any(axis=0)]
    if sample.shape[1] < len(nodes) + FEW_VALUES:
        return []
    sample -= sample.mean(axis=1, keepdims=True)
    scale = np.linalg.norm(sample, axis=1)
    sample /= np.where(scale > 0, scale, 1)[:, None]
    correlation = sample @ sample.T + 1e-13 * np.eye(len(nodes))
    factor, failed = lapack.dpotrf(correlation + 1e-11 * np.eye(len(nodes)), lower=True)
    spanned, relations = factor.diagonal() ** 2 < _MAX_UNEXPLAINED, []
    for last in (spanned & (scale > 0)).nonzero()[0] if not failed else ():
        basis = (~spanned[:last]).nonzero()[0]
        weights = np.linalg.solve(correlation[np.ix_(basis, basis)], correlation[basis, last])
        terms = np.append(basis[abs(weights) > max(factor[last, last] / 2, 1e-4)], last)
        weights = np.linalg.solve(
            correlation[np.ix_(terms[:-1], terms[:-1])], correlation[terms[:-1], last]
        )
        slopes = np.append(weights, -1) / scale[terms] * scale[last]
        relation = {nodes[at]: float(slope) for at, slope in zip(terms, slopes, strict=True)}
        total = sum(slope * usable[node].astype(float) for node, slope in relation.items())
        # Rounding to a step adds a twelfth of its square. A few values are not rounded at all.
        steps = (
            np.diff(np.unique(own[np.isfinite(own)])) for own in map(usable.__getitem__, relation)
        )
        rounding = slopes**2 @ [own.min() ** 2 / 12 * (len(own) > FEW_VALUES) for own in steps]
        if len(relation) > 2 and np.nanvar(total) < 1.5 * rounding + 1e-8 * np.nanvar(
            usable[nodes[last]]
        ):
            relations.append(relation)
    return relations
