"""Telling whole numbers that are amounts from those that are mere codes for categories.

A table of small whole numbers alone is judged as a whole. In any other, each column is judged by
its *roughness*: how much of what it says of other columns is lost on a smooth curve of its values.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from lowcit.data._layout import MAX_LEVELS, MISSING
from lowcit.data.amounts import holds_amounts
from lowcit.data.bins import Sketch
from lowcit.data.columns import FEW_VALUES
from lowcit.data.dataset import Dataset
from lowcit.data.kinds import MIN_ROWS_PER_STATE, UNDECIDED, Reading
from lowcit.data.measurements import MAX_INDICATORS, Measurement, count_bins, count_indicators
from lowcit.data.pilot import MAX_PILOT_ROWS, Pilot
from lowcit.data.relations import find_linear_relations
from lowcit.support.switches import Switch

FEW_STATES = Switch(
    "few states",
    "A table of small whole numbers is nominal if over 3 in 4 columns have at most three values.",
)
CODED_TABLES = Switch(
    "coded tables", "A table of small whole numbers is nominal if a few columns vote for tables."
)
ROUGH_NUMBERS = Switch(
    "rough numbers", "Whole numbers are nominal if a smooth curve loses most of what they say."
)
SPREAD_AMOUNTS = Switch(
    "spread amounts", "Fractions, years and numbers that are spread like an amount are no codes."
)

_JURY = 6
"""So many columns, each with two related ones, vote on whether a whole table is coded."""
_JURY_ROWS = 1_000
"""They vote on so many rows, which keeps the reading of a coded table quick."""
_CLEAR_Z = 4.0
"""Roughness must pass what chance gives by so many standard deviations."""
_LEVEL = 0.01
"""It must also be significant at this level, allowing for the choice of the related columns."""
_MAX_PILOT_INDICATORS = 1_000
"""The categories share about so many features in the pilot, which bounds its work."""


def settle_kinds(dataset: Dataset, reading: Reading, mass: np.ndarray | None) -> Dataset:
    """The dataset with no kind left undecided. `mass` is the weight of each source row."""
    used = dataset.active_nodes
    undecided = [node for node in used if dataset.kinds[node] == UNDECIDED]
    if reading == "nominal" or _holds_only_categories(dataset, used, mass):
        return _as_nominal(dataset, undecided)
    if reading == "auto":
        measured = _measure(dataset, used, dataset.examples, mass)
        dataset = replace(dataset, measurements=dataset.measurements | measured)
    if undecided:
        pilot = _pilot(dataset, used, dataset.measurements)
        coded = [node for node in undecided if _are_codes(dataset, pilot, node)]
        dataset = _as_nominal(dataset, coded)
        dataset = _as_ordered(dataset, [node for node in undecided if node not in coded], mass)
    if not dataset.measurements:
        return dataset
    return replace(dataset, linear_relations=find_linear_relations(dataset))


def _holds_only_categories(dataset: Dataset, used: list[int], mass: np.ndarray | None) -> bool:
    """Whether the table as a whole is best counted, with no use for the order of any column."""
    if dataset.measurements:
        return False
    # A line and a parabola span three states, so an order can help only with more.
    scales = [
        node for node in used if dataset.kinds[node] != "nominal" and dataset.states[node] > 3
    ]
    if not scales:
        return True
    # A table of small whole numbers alone is most often one of categories that were coded.
    if not all(_holds_small_numbers(dataset, node) for node in used):
        return False
    if 4 * len(scales) < len(used) and FEW_STATES.is_on():
        return True
    jury = _most_related(dataset, used)
    measurements = _measure(dataset, jury, dataset.examples[:_JURY_ROWS], mass)
    pilot = _pilot(dataset, jury, measurements, most_rows=_JURY_ROWS)
    return pilot.prefers_tables(jury) and CODED_TABLES.is_on()


def _holds_small_numbers(dataset: Dataset, node: int) -> bool:
    states = dataset.states[node]
    numbers = dataset.source.columns[node].numbers
    if dataset.kinds[node] == UNDECIDED:
        return states <= FEW_VALUES and numbers is not None and not (numbers % 1).any()
    return states == 2 and numbers is not None


def _measure(
    dataset: Dataset, nodes: list[int], rows: np.ndarray, mass: np.ndarray | None
) -> dict[int, Measurement]:
    """Measurements on these source rows, of the nodes that may have an order and lack one."""
    measurements = {}
    for node in nodes:
        if dataset.kinds[node] != "nominal" and node not in dataset.measurements:
            column = dataset.source.columns[node]
            on_rows = replace(column, codes=column.codes[rows])
            measurements[node] = Measurement.of(on_rows, column.mass(mass))
    return measurements


def _with_kind(dataset: Dataset, nodes: list[int], kind: str) -> Dataset:
    kinds = list(dataset.kinds)
    for node in nodes:
        kinds[node] = kind
    return replace(dataset, kinds=kinds)


def _as_nominal(dataset: Dataset, nodes: list[int]) -> Dataset:
    levels = dataset.levels.copy()
    levels[nodes] = -1
    measurements = dict(dataset.measurements)
    for node in nodes:
        measurements.pop(node, None)
    return replace(_with_kind(dataset, nodes, "nominal"), levels=levels, measurements=measurements)


def _as_ordered(dataset: Dataset, nodes: list[int], mass: np.ndarray | None) -> Dataset:
    """With these columns ordinal, or continuous and binned if they have many values."""
    dataset = _with_kind(dataset, nodes, "ordinal")
    many_valued = [node for node in nodes if dataset.states[node] > FEW_VALUES]
    if not many_valued:
        return dataset
    bins = count_bins(dataset.design.size)
    sketches = dict(dataset.source.sketches)
    codes = dataset.codes.copy()
    for node in many_valued:
        column = dataset.source.columns[node]
        sketches[node] = Sketch.of(column, column.mass(mass))
        codes[node] = dataset.measurements[node].bins(bins)
    states = dataset.states.copy()
    states[many_valued] = bins
    binned = dataset.binned.copy()
    binned[many_valued] = True
    levels = dataset.levels.copy()
    levels[many_valued] = -1
    levels[many_valued, :bins] = range(bins)
    return replace(
        _with_kind(dataset, many_valued, "continuous"),
        source=replace(dataset.source, sketches=sketches),
        codes=codes,
        states=states,
        binned=binned,
        levels=levels,
    )


def _pilot(
    dataset: Dataset,
    nodes: list[int],
    measurements: dict[int, Measurement],
    most_rows: int = MAX_PILOT_ROWS,
) -> Pilot:
    mass = dataset.design.mass
    categories = len(nodes) - len(measurements)
    most_indicators = min(max(_MAX_PILOT_INDICATORS // (categories + 1), 1), MAX_INDICATORS)
    widths = np.zeros(len(dataset.kinds), int)
    for node in nodes:
        if node in measurements:
            widths[node] = measurements[node].width
        else:
            widths[node] = min(count_indicators(dataset.codes[node], mass), most_indicators)
    return Pilot(dataset.codes, widths, measurements, mass, most_rows)


class _Roughness(NamedTuple):
    """What a column's values explain of the columns that are most related to it.

    Each statistic is a chi-squared.
    """

    values: int
    """How many different ones the pilot's rows hold."""
    explained: float
    """What the means at each value explain, beyond chance."""
    rough: float
    """The part of that which a smooth curve loses, beyond chance."""
    degrees: int
    """The degrees of freedom of the rough part."""
    smooth_per_degree: float
    """What the curve explains, for each of its own degrees of freedom."""
    choices: int
    """In how many ways the related columns could have been chosen."""


def _are_codes(dataset: Dataset, pilot: Pilot, node: int) -> bool:
    """Whether most of what these numbers say of other columns is lost on a smooth curve."""
    roughness = _measure_roughness(pilot, node)
    if roughness is None:
        return False
    rough = roughness.rough
    degrees = roughness.degrees
    # The few most related of many columns are rough by chance.
    by_choice = chdtri(degrees, _LEVEL / roughness.choices) - degrees
    # The 8 allows for the skew of a chi-squared with few degrees of freedom.
    by_chance = _CLEAR_Z * math.sqrt(2 * degrees) + 8
    if not rough > max(by_chance, by_choice, roughness.explained / 2):
        return False
    # Rows that come in clusters make any measurement rough, but codes favour no curve.
    favours_curve = roughness.smooth_per_degree > _CLEAR_Z * (rough / degrees + 1)
    if favours_curve and roughness.values > FEW_VALUES:
        return False
    if holds_amounts(dataset.source.columns[node]) and SPREAD_AMOUNTS.is_on():
        return False
    return ROUGH_NUMBERS.is_on()


def _measure_roughness(pilot: Pilot, node: int) -> _Roughness | None:
    """None if the column has too few values, or too many for the rows, or nothing to explain."""
    groups, values = pilot.cells([node])
    curve_degree = _curve_degree(values)
    if not curve_degree < values - 1 < pilot.cases / MIN_ROWS_PER_STATE or len(pilot.nodes) < 2:
        return None

    # These are the shares of each leading feature that the means, and the curve, explain.
    owners, leads = pilot.leads
    by_means = pilot.between(groups)
    missing = pilot.codes[node] == MISSING
    if missing.any() and not missing.all():
        by_means -= pilot.between(missing.astype(np.int64))
    by_curve = (pilot.gram[np.ix_(pilot.spans[node][:curve_degree], leads)] ** 2).sum(axis=0)

    # From here on they are summed for each of the other columns.
    others = [other for other in pilot.nodes if other != node]
    widths = np.bincount(owners)[others]
    by_means = np.bincount(owners, by_means)[others]
    by_curve = np.bincount(owners, by_curve)[others]
    explained = pilot.cases * by_means - widths * (values - 1)

    related = (-explained / np.sqrt(widths)).argsort(kind="stable")[:3]
    width = widths[related].sum()
    degrees = width * (values - 1 - curve_degree)
    return _Roughness(
        values=values,
        explained=explained[related].sum(),
        rough=pilot.cases * (by_means - by_curve)[related].sum() - degrees,
        degrees=degrees,
        smooth_per_degree=pilot.cases * by_curve[related].sum() / (width * curve_degree),
        choices=math.comb(len(others), len(related)),
    )


def _curve_degree(values: int) -> int:
    """The degree of the smooth curve. On few values, a cubic would fit codes too."""
    if values <= 4:
        return 1
    return 2 if values <= 7 else 3


def _most_related(dataset: Dataset, used: list[int]) -> list[int]:
    """A few of the columns, each with the two whose codes correlate most with its own."""
    if len(used) <= 3 * _JURY:
        return used
    levels = np.full((len(used), MAX_LEVELS + 1), -1, np.float32)  # the last is for missing cells
    levels[:, :-1] = dataset.levels[used]
    codes = np.minimum(dataset.codes[used, :_JURY_ROWS], MAX_LEVELS)
    row_starts = np.arange(len(used))[:, None] * levels.shape[1]
    values = levels.take(row_starts + codes)
    values -= values.mean(axis=1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-9
    jury = np.random.default_rng(0).permutation(len(used))[:_JURY]
    correlations = values[jury] @ values.T
    # The nearest to each column is itself.
    nearest = (-abs(correlations)).argsort(axis=1, kind="stable")[:, :3]
    return [used[place] for place in np.unique(nearest)]
