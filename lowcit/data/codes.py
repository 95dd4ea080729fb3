"""Telling whole numbers that are amounts from those that are mere codes for categories."""

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from lowcit.data._layout import MAX_LEVELS, MISSING
from lowcit.data.bins import Sketch
from lowcit.data.columns import FEW_VALUES, Column
from lowcit.data.dataset import Dataset
from lowcit.data.kinds import UNDECIDED, Reading
from lowcit.data.measurements import MAX_INDICATORS, Measurement, count_bins, count_indicators
from lowcit.data.pilot import Pilot
from lowcit.data.relations import find_linear_relations

_JURY, _JURY_ROWS = 6, 1_000
_CLEAR_Z, _LEVEL, _MAX_ALIKE = 4.0, 0.01, 30
_JUMP, _HEAPED_Z = 1.0, 2.5
_MAX_PILOT_INDICATORS = 1_000


def settle_kinds(dataset: Dataset, reading: Reading, mass: np.ndarray | None) -> Dataset:
    """Finish a dataset that is being read, in place. `mass` is the weight of each source row."""
    kinds, states, measurements = dataset.kinds, dataset.states, dataset.measurements
    columns, used = dataset.source.columns, dataset.active.nonzero()[0].tolist()
    undecided = [node for node in used if kinds[node] == UNDECIDED]
    ordered = [node for node in used if kinds[node] != "nominal"]
    many_states = sum(states[node] > 3 for node in ordered)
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

    def measure(nodes: list[int], rows: np.ndarray) -> dict[int, Measurement]:
        return {
            node: Measurement.of(
                replace(columns[node], codes=columns[node].codes[rows]), columns[node].mass(mass)
            )
            for node in nodes
            if kinds[node] != "nominal" and node not in measurements
        }

    if reading == "nominal" or not (measurements or many_states):
        return make_nominal(undecided)
    if coded and 4 * many_states < len(used):
        return make_nominal(undecided)
    if coded:
        jury = _most_related(dataset, used)
        measured = measure(jury, dataset.examples[:_JURY_ROWS])
        if _pilot(dataset, jury, measured, _JURY_ROWS).prefers_tables(jury):
            return make_nominal(undecided)
    if reading == "auto":
        measurements |= measure(ordered, dataset.examples)
    if undecided:
        pilot = _pilot(dataset, used, measurements)
        make_nominal([node for node in undecided if _are_codes(dataset, pilot, node)])
    for node in (node for node in undecided if kinds[node] == UNDECIDED):
        kinds[node] = "continuous" if states[node] > FEW_VALUES else "ordinal"
        if kinds[node] == "continuous":
            dataset.source.sketches[node] = Sketch.of(columns[node], columns[node].mass(mass))
            bins = count_bins(dataset.design.size)
            put_in_bins(dataset, dataset.codes, node, measurements[node], bins)
    if not measurements:
        return dataset
    return replace(dataset, linear_relations=find_linear_relations(dataset))


def put_in_bins(
    dataset: Dataset, codes: np.ndarray, node: int, cells: Measurement, bins: int
) -> None:
    codes[node], dataset.states[node], dataset.binned[node] = cells.bins(bins), bins, True
    dataset.levels[node] = -1
    dataset.levels[node, :bins] = range(bins)


def _pilot(
    dataset: Dataset, nodes: list[int], measurements: dict[int, Measurement], *most_rows: int
) -> Pilot:
    widths, mass = np.zeros(len(dataset.kinds), int), dataset.design.mass
    most = min(
        max(_MAX_PILOT_INDICATORS // (len(nodes) - len(measurements) + 1), 1), MAX_INDICATORS
    )
    for node in nodes:
        cells = measurements.get(node)
        widths[node] = (
            cells.width if cells else min(count_indicators(dataset.codes[node], mass), most)
        )
    return Pilot(dataset.codes, widths, measurements, mass, *most_rows)


def _are_codes(dataset: Dataset, pilot: Pilot, node: int) -> bool:
    """Whether much of what these numbers say of other columns is lost on a smooth curve."""
    cells, filled = pilot.cells([node])
    degree = 1 if filled <= 4 else 2 if filled <= 7 else 3
    if not degree < filled - 1 < pilot.cases / 5 or len(pilot.nodes) < 2:
        return False
    between, (owners, leads) = pilot.between(cells), pilot.leads
    if (missing := pilot.codes[node] == MISSING).any() and not missing.all():
        between -= pilot.between(missing.astype(np.int64))
    smooth = (pilot.gram[np.ix_(pilot.spans[node][:degree], leads)] ** 2).sum(axis=0)
    others = [other for other in pilot.nodes if other != node]
    sizes, between, smooth = (np.bincount(owners, x)[others] for x in (None, between, smooth))
    excess = pilot.cases * between - sizes * (filled - 1)
    # Two columns that share their codes follow a line, whatever the codes mean.
    ranked = (-excess / np.sqrt(sizes)).argsort(kind="stable")[:_MAX_ALIKE].tolist()
    unlike = (at for at in ranked if not _share_codes(dataset, node, others[at]))
    if not (top := list(itertools.islice(unlike, 3))):
        return False
    degrees = sizes[top].sum() * (filled - 1 - degree)
    rough = pilot.cases * (between - smooth)[top].sum() - degrees
    amount = _is_spread_like_an_amount(dataset.source.columns[node])
    share = 0.5 if amount else 0.25
    # Rows that come in clusters make any measurement rough, but codes favour no curve.
    each_smooth = pilot.cases * smooth[top].sum() / (sizes[top].sum() * degree)
    if amount and filled > FEW_VALUES and each_smooth > _CLEAR_Z * (rough / degrees + 1):
        return False
    # The few most related of many columns are rough by chance.
    by_choice = chdtri(degrees, _LEVEL / math.comb(len(others), len(top))) - degrees
    by_chance = max(_CLEAR_Z * math.sqrt(2 * degrees) + 8, by_choice)
    return bool(rough > max(by_chance, share * excess[top].sum()))


def _is_spread_like_an_amount(column: Column) -> bool:
    """Whether the frequencies change gently from value to value, or else heap at round numbers."""
    frequencies = np.log1p(column.counts)
    if len(frequencies) <= FEW_VALUES or column.numbers is None:
        return False
    if np.median(abs(np.diff(frequencies))) < _JUMP:
        return True
    roundness = sum(column.numbers % base == 0 for base in (2, 4, 5))
    heaping = np.cov(roundness, frequencies)[0, 1] * math.sqrt(len(frequencies))
    return bool(heaping > _HEAPED_Z * np.std(roundness) * frequencies.std())


def _share_codes(dataset: Dataset, a: int, b: int) -> bool:
    """Whether two columns of many whole numbers hold the same one in most rows."""
    columns = [dataset.source.columns.get(node) for node in (a, b)]
    if not all(c is not None and len(c.states) > 7 and c.numbers is not None for c in columns):
        return False
    rows = dataset.examples[:_JURY_ROWS]
    first, second = (replace(c, codes=c.codes[rows]).values() for c in columns if c)
    return bool((first == second).mean() > 0.5)


def _most_related(dataset: Dataset, used: list[int]) -> list[int]:
    """A few of the columns, each with the two whose codes correlate most with its own."""
    if len(used) <= 3 * _JURY:
        return used
    levels = np.full((len(used), MAX_LEVELS + 1), -1, np.float32)  # the last is for missing cells
    levels[:, :-1], places = dataset.levels[used], np.arange(len(used))[:, None] * (MAX_LEVELS + 1)
    values = levels.take(places + np.minimum(dataset.codes[used, :_JURY_ROWS], MAX_LEVELS))
    values -= values.mean(axis=1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-9
    jury = np.random.default_rng(0).permutation(len(used))[:_JURY]
    nearest = (-abs(values[jury] @ values.T)).argsort(axis=1, kind="stable")[:, :3]
    return [used[at] for at in np.unique(nearest)]
