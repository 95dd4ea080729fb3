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
from lowcit.data.bins import Sketch
from lowcit.data.columns import FEW_VALUES, Column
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
    "rough numbers", "Whole numbers are nominal if a smooth curve loses much of what they say."
)
SPREAD_AMOUNTS = Switch(
    "spread amounts", "Many numbers that are spread like an amount must be far rougher for codes."
)

_JURY = 6
"""So many columns, each with two related ones, vote on whether a whole table is coded."""
_JURY_ROWS = 1_000
"""They vote on so many rows, which keeps the reading of a coded table quick."""
_CLEAR_Z = 4.0
"""Roughness must pass what chance gives by so many standard deviations."""
_LEVEL = 0.01
"""It must also be significant at this level, allowing for the choice of the related columns."""
_JUMP = 1.0
"""The log frequencies of neighbouring amounts usually differ by less than this."""
_HEAPED_Z = 2.5
"""Values heap at round numbers if roundness and log frequency correlate with this z-score."""
_MAX_PILOT_INDICATORS = 1_000
"""The categories share about so many features in the pilot, which bounds its work."""


def settle_kinds(dataset: Dataset, reading: Reading, mass: np.ndarray | None) -> Dataset:
    """Finish a dataset that is being read, in place. `mass` is the weight of each source row."""
    kinds = dataset.kinds
    used = dataset.active.nonzero()[0].tolist()
    undecided = [node for node in used if kinds[node] == UNDECIDED]
    if reading == "nominal" or _holds_only_categories(dataset, used, mass):
        _make_nominal(dataset, undecided)
        return dataset
    if reading == "auto":
        dataset.measurements.update(_measure(dataset, used, dataset.examples, mass))
    if undecided:
        pilot = _pilot(dataset, used, dataset.measurements)
        _make_nominal(dataset, [node for node in undecided if _are_codes(dataset, pilot, node)])
    for node in undecided:
        if kinds[node] == UNDECIDED:
            _make_ordered(dataset, node, mass)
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
    if dataset.kinds[node] == UNDECIDED:
        return states <= FEW_VALUES
    return states == 2 and dataset.source.columns[node].numbers is not None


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


def _make_nominal(dataset: Dataset, nodes: list[int]) -> None:
    for node in nodes:
        dataset.kinds[node] = "nominal"
        dataset.levels[node] = -1
        dataset.measurements.pop(node, None)


def _make_ordered(dataset: Dataset, node: int, mass: np.ndarray | None) -> None:
    """Make a column ordinal, or continuous if it has many values."""
    if dataset.states[node] <= FEW_VALUES:
        dataset.kinds[node] = "ordinal"
        return
    dataset.kinds[node] = "continuous"
    column = dataset.source.columns[node]
    dataset.source.sketches[node] = Sketch.of(column, column.mass(mass))
    bins = count_bins(dataset.design.size)
    dataset.codes[node] = dataset.measurements[node].bins(bins)
    dataset.states[node] = bins
    dataset.binned[node] = True
    dataset.levels[node] = -1
    dataset.levels[node, :bins] = range(bins)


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
    """Whether much of what these numbers say of other columns is lost on a smooth curve."""
    roughness = _measure_roughness(pilot, node)
    if roughness is None:
        return False
    rough = roughness.rough
    degrees = roughness.degrees
    # The few most related of many columns are rough by chance.
    by_choice = chdtri(degrees, _LEVEL / roughness.choices) - degrees
    # The 8 allows for the skew of a chi-squared with few degrees of freedom.
    by_chance = _CLEAR_Z * math.sqrt(2 * degrees) + 8
    if not rough > max(by_chance, by_choice, roughness.explained / 4):
        return False
    # Rows that come in clusters make any measurement rough, but codes favour no curve.
    favours_curve = roughness.smooth_per_degree > _CLEAR_Z * (rough / degrees + 1)
    mostly_smooth = rough <= roughness.explained / 2
    may_be_amount = mostly_smooth or (favours_curve and roughness.values > FEW_VALUES)
    column = dataset.source.columns[node]
    if may_be_amount and _is_spread_like_an_amount(column) and SPREAD_AMOUNTS.is_on():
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


def _is_spread_like_an_amount(column: Column) -> bool:
    """Whether the frequencies change gently from value to value, or else heap at round numbers."""
    if len(column.states) <= FEW_VALUES or column.numbers is None:
        return False
    log_counts = np.log1p(column.counts)
    if np.median(abs(np.diff(log_counts))) < _JUMP:
        return True
    roundness = sum(column.numbers % base == 0 for base in (2, 4, 5))
    heaping = np.cov(roundness, log_counts)[0, 1] * math.sqrt(len(log_counts))
    return bool(heaping > _HEAPED_Z * np.std(roundness) * log_counts.std())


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
