"""Telling rows in time order from those that are merely sorted, or grouped by some cluster.

Sorting gives each row a mean that moves slowly, about which the rows are independent. So only in a
series is the next row clearly more alike than one a few places away. Many a cross-section lists
similar cases side by side, though. So unless dates or years run down the rows, the likeness must
also fade from the next row to the one after, as a series' memory does.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lowcit.data._layout import MISSING
from lowcit.data.amounts import are_balanced, holds_years
from lowcit.data.arrangement import places_in_units
from lowcit.data.columns import NEARLY_ALL
from lowcit.data.counts import take_rows
from lowcit.data.dataset import Dataset
from lowcit.data.past import Past
from lowcit.data.seasons import share_a_season
from lowcit.data.timeline import Timeline
from lowcit.support.switches import Switch

FOUND_SERIES = Switch("found series", "Rows that resemble the row before are taken for a series.")
FOUND_DATES = Switch(
    "found dates", "A series is sought in the order of a regular date column, if there is one."
)
SHARED_SEASON = Switch(
    "shared season", "With regular dates, two measurements that share a short season are a series."
)
SORT_KEYS = Switch(
    "sort keys", "Columns that the table is sorted by, and their jumps, are no sign of a series."
)
CLUSTERED_ROWS = Switch(
    "clustered rows", "Columns that stay put together and then jump are no sign of a series."
)
FADING_MEMORY = Switch(
    "fading memory", "With no dates or years, a likeness must fade row by row to make a series."
)
WANDERING_PAIR = Switch(
    "wandering pair", "Two measurements that drift strongly make a series, whatever the rest do."
)

_MIN_ROWS = 30
"""The fewest rows that can show a series. A column must change in half as many."""
_MAX_ROWS = 3_000
"""The most rows that are looked at. This limits the work."""
_DISTANCES = (2, 3, 4, 6, 12)
"""In rows. The next row is compared with the least alike of these, since any may be a season."""
_SOME_MEMORY = 0.2
"""An autocorrelation. Two columns with it have a twelfth more variance in their covariance."""
_STRONG_MEMORY = 0.5
"""An autocorrelation. Two columns with it have two thirds more variance in their covariance."""
_MIN_PAIR_FADING = 0.35
"""What `_fading` must give two measurements alone. A memory of 0.9 does so on 300 rows."""
_MAX_SHARED_JUMPS = 0.2
"""The share of a column's changes, beyond chance, that another's may accompany in a series."""
_MAX_DISORDER = 0.03
"""The share of its steps that a column may take backwards and still be the key of a sort."""


class Series(NamedTuple):
    """An order of the rows that the user did not name, in which they depend on each other."""

    steps: np.ndarray
    """For each row of the source."""
    drifting: list[int]
    """The columns in which each row resembles the one before, or else that share a season."""
    dates: Timeline | None
    """Of the column that gives the steps. Without one, they are the places of the rows."""


def find_series(dataset: Dataset, units: np.ndarray) -> Series | None:
    """The series within these units, by regular dates or else by the order of the rows."""
    dates = None if units.any() else _find_dates(dataset)
    if dates is None:
        order = units.argsort(kind="stable")
    else:
        order = dates.steps(dataset.source.frame).argsort()
    drifting = _find_drifting(dataset, order, units)
    if dates is not None and not drifting:
        drifting = _find_seasonal(dataset, dates)
    if not (drifting and FOUND_SERIES.is_on()):
        return None
    steps = places_in_units(units) if dates is None else dates.steps(dataset.source.frame)
    return Series(steps, drifting, dates)


def _find_dates(dataset: Dataset) -> Timeline | None:
    """Of the first column of dates that gives each row a regular step of its own."""
    source = dataset.source
    for node, sketch in source.sketches.items():
        if sketch.unit != "date" or node in dataset.set_aside:
            continue
        try:
            timeline = Timeline.of(source.frame, source.labels[node], None)
            timeline.steps(source.frame)
        except ValueError:  # The dates are irregular, shared or missing.
            continue
        return timeline if FOUND_DATES.is_on() else None
    return None


def _find_seasonal(dataset: Dataset, dates: Timeline) -> list[int]:
    """The measurements that share a season. It confounds them, however little they remember."""
    source = dataset.source
    has_cells = dataset.distinct_of >= 0
    nodes = [
        node
        for node in dataset.active_nodes
        if node in source.sketches and source.sketches[node].unit != "date"
    ]
    if has_cells.sum() < _MIN_ROWS or len(nodes) < 2:
        return []
    rows = dataset.distinct_of[has_cells]
    ranks = np.array([dataset.measurements[node].ranks[rows] for node in nodes])
    steps = dates.steps(source.frame)[has_cells]
    sharing = share_a_season(np.nan_to_num(ranks), steps, Past(np.zeros_like(steps), steps))
    return np.array(nodes)[sharing].tolist() if sharing.any() and SHARED_SEASON.is_on() else []


def _find_drifting(dataset: Dataset, order: np.ndarray, units: np.ndarray) -> list[int]:
    """The columns in which each row resembles the one before, if that could make false edges.

    `order` lists the source's rows, each unit's together.
    """
    order = order[:_MAX_ROWS]
    order = order[dataset.distinct_of[order] >= 0]
    nodes = dataset.active.nonzero()[0]
    if len(order) < _MIN_ROWS or len(nodes) < 2:
        return []
    rows = dataset.distinct_of[order]
    codes = take_rows(dataset.codes, rows)[nodes]
    if _count_sticky(codes) < 2:  # This quick look clears most tables.
        return []

    measured = dataset.ordered[nodes]
    cells = np.where(codes == MISSING, np.nan, codes).astype(np.float32)
    for column in measured.nonzero()[0]:
        cells[column] = dataset.measurements[nodes[column]].ranks[rows]
    same_unit = np.diff(units[order]) == 0
    # A sort keeps a category's missing cells together, as if they were a state.
    keys, unbroken = _find_keys(np.where(measured[:, None], cells, codes), measured, same_unit)
    if keys and not SORT_KEYS.is_on():
        keys = []
        unbroken = same_unit
    runs = _number_runs(unbroken)
    dated = any(_runs_one_way(times[order], same_unit) for times in _times(dataset, units))
    return nodes[_drifting_among(cells, measured, keys, runs, dated)].tolist()


def _times(dataset: Dataset, units: np.ndarray) -> Iterator[np.ndarray]:
    """The cells of each column of dates, years or a panel's waves, even if it is set aside."""
    source = dataset.source
    for node, sketch in source.sketches.items():
        if sketch.unit == "date":
            yield source.column(node).values()
    for column in source.columns.values():
        waves = units.any() and column.numbers is not None and are_balanced(column.counts)
        if waves or holds_years(column):
            yield column.values()


def _runs_one_way(times: np.ndarray, same_unit: np.ndarray) -> bool:
    """Whether most rows are later than the one before, or most are earlier."""
    directions = np.sign(_differences(times))[same_unit]
    return bool(2 * abs(directions.sum()) > len(directions))


def _fading(
    cells: np.ndarray, measured: np.ndarray, keys: list[int], runs: np.ndarray
) -> np.ndarray:
    """The least autocorrelation that the next two rows imply of each column, given a sort's key.

    With an autocorrelation of r, rows two apart are 1 + r times as unlike as neighbours. Two
    standard errors are taken off, and they are large if a few jumps make the pattern.
    """
    if keys and measured[keys[-1]]:
        key = keys[-1]
        deviations = cells - _run_means(cells, runs)
        products = _mean(deviations * deviations[key])
        slopes = np.where(measured, products / max(products[key], 1e-12), 0)
        cells = cells - np.outer(slopes, np.nan_to_num(cells[key]))
    near = _distances(cells, measured, runs, 1)
    next_but_one = _distances(cells, measured, runs, 2)
    scale = np.maximum(_mean(near), 1e-12)
    ratio = _mean(next_but_one) / scale
    residuals = next_but_one - ratio[:, None] * near[:, 1:]
    pairs = np.maximum(np.isfinite(residuals).sum(axis=1), 1)
    standard_error = np.sqrt(_mean(residuals**2) / pairs) / scale
    return np.asarray(ratio - 1 - 2 * standard_error)


def _run_means(cells: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """[column, row]: the mean of the numbers in the row's run."""
    starts = np.flatnonzero(np.diff(runs, prepend=-1))
    sums = np.add.reduceat(np.nan_to_num(cells), starts, axis=1)
    counts = np.add.reduceat(np.isfinite(cells).astype(int), starts, axis=1)
    return np.asarray((sums / np.maximum(counts, 1))[:, runs])


def _count_sticky(codes: np.ndarray) -> int:
    """The columns whose cell equals the one above clearly more often than one further up."""
    columns, rows = codes.shape

    def change_rates(distance: int) -> np.ndarray:
        changes = codes[:, distance:] != codes[:, :-distance]
        return changes.view(np.uint8).sum(axis=1, dtype=np.uint16) / (rows - distance)

    far = np.maximum(change_rates(3), change_rates(12))
    z = math.sqrt(2 * math.log(columns)) + 1
    by_chance = z * np.sqrt(far * (1 - far) / rows)
    return int((change_rates(1) < 0.98 * far - by_chance).sum())


def _drifting_among(
    cells: np.ndarray, measured: np.ndarray, keys: list[int], runs: np.ndarray, dated: bool
) -> np.ndarray:
    """Whether each column of `cells` drifts; False for all, unless they amount to a series."""
    near = _distances(cells, measured, runs, 1)
    memory = 1 - _mean(near) / np.maximum(_mean_far_distance(cells, measured, runs, near), 1e-12)
    moves = (near > 0).sum(axis=1)
    judged = moves >= _MIN_ROWS / 2
    judged[keys] = False
    by_chance = 4 / np.sqrt(np.maximum(moves, 1))
    drifting: np.ndarray = judged & (memory > np.maximum(_SOME_MEMORY, by_chance))

    # A survey grouped by household or region has some columns that stay put and then jump. In a
    # series most columns remember, or else measurements move, and by small steps.
    fading = np.ones(len(cells)) if dated else _fading(cells, measured, keys, runs)
    most_drift = drifting.sum() > max(1, judged.sum() / 2)
    if most_drift and np.median(fading[drifting]) <= _SOME_MEMORY and FADING_MEMORY.is_on():
        most_drift = False
    if most_drift and (dated or not _jump_together(near[drifting])):
        return drifting
    mostly_moving = _mean(np.sign(near)) > 0.5
    wandering = drifting & measured & mostly_moving & (memory > _STRONG_MEMORY)
    wandering &= fading > _MIN_PAIR_FADING
    # Copies in other units have the same memory, and count once.
    if len(np.unique(memory[wandering])) > 1 and WANDERING_PAIR.is_on():
        return drifting
    if most_drift and not CLUSTERED_ROWS.is_on():
        return drifting
    return np.zeros_like(drifting)


def _distances(
    cells: np.ndarray, measured: np.ndarray, runs: np.ndarray, distance: int
) -> np.ndarray:
    """[column, pair of rows so far apart]: how unlike the cells are; NaN across two runs."""
    same_run = runs[distance:] == runs[:-distance]
    differences = np.where(same_run, cells[:, distance:] - cells[:, :-distance], np.nan)
    return np.where(measured[:, None], differences**2, abs(np.sign(differences)))


def _mean_far_distance(
    cells: np.ndarray, measured: np.ndarray, runs: np.ndarray, near: np.ndarray
) -> np.ndarray:
    """For each column, the largest mean at any of `_DISTANCES` that has enough pairs of rows."""
    least_pairs = np.isfinite(near).sum(axis=1) / 5
    means = []
    for distance in _DISTANCES:
        far = _distances(cells, measured, runs, distance)
        enough = np.isfinite(far).sum(axis=1) > least_pairs
        means.append(np.where(enough, _mean(far), 0))
    return np.asarray(np.max(means, axis=0))


def _jump_together(near: np.ndarray) -> bool:
    """Whether most pairs of these columns stay put and then change in the same rows."""
    jumps = (near[:, np.isfinite(near).any(axis=0)] > 0).astype(np.float32)
    shares = jumps.mean(axis=1)
    first, second = np.triu_indices(len(shares), 1)
    in_both = (jumps @ jumps.T)[first, second] / jumps.shape[1]
    by_chance = shares[first] * shares[second]
    at_most = np.minimum(shares[first], shares[second])
    shared = (in_both - by_chance) / np.maximum(at_most - by_chance, 1e-9)
    stay_put = np.maximum(shares[first], shares[second]) < NEARLY_ALL
    return bool(np.median(np.where(stay_put, shared, 0)) > _MAX_SHARED_JUMPS)


def _find_keys(
    cells: np.ndarray, measured: np.ndarray, unbroken: np.ndarray
) -> tuple[list[int], np.ndarray]:
    """The columns that the table is sorted by, and the steps at which none of them jumps."""
    keys: list[int] = []
    while True:
        key = _next_key(cells, measured, keys, unbroken)
        if key is None:
            return keys, unbroken
        keys.append(key)
        jumps = abs(_differences(cells[key]))
        tied = unbroken & (jumps == 0)
        fine = measured[key] and (jumps[unbroken] > 0).mean() > 0.02
        # A fine key ends the search, unless a further column is clearly in order in its ties.
        if fine and not _has_clear_key(cells, measured, keys, tied):
            return keys, unbroken & (jumps <= np.quantile(jumps, 1 - _MAX_DISORDER))
        unbroken = tied


def _has_clear_key(
    cells: np.ndarray, measured: np.ndarray, keys: list[int], tied: np.ndarray
) -> bool:
    key = _next_key(cells, measured, keys, tied)
    if key is None:
        return False
    return bool(np.count_nonzero(_differences(cells[key])[tied]) >= _MIN_ROWS / 2)


def _next_key(
    cells: np.ndarray, measured: np.ndarray, keys: list[int], tied: np.ndarray
) -> int | None:
    """A column that is in order wherever the earlier keys tie, the coarsest first."""
    runs = _number_runs(tied)
    changes_of: dict[int, int] = {}
    for column, values in enumerate(cells):
        differences = _differences(values)[tied]
        changes = int(np.count_nonzero(differences))
        if column in keys or not changes:
            continue
        if measured[column]:
            backwards = min((differences > 0).sum(), (differences < 0).sum())
            in_order = backwards <= _MAX_DISORDER * changes
        else:
            # A category is in order if no state comes back within a run. Codes are below 2**17.
            stretches = changes + runs[-1] + 1
            in_order = len(np.unique(runs * 2.0**17 + values)) == stretches
        if in_order:
            changes_of[column] = changes
    return min(changes_of, key=changes_of.__getitem__, default=None)


def _number_runs(unbroken: np.ndarray) -> np.ndarray:
    """A number for each row, which goes up at every step that is not unbroken."""
    return np.append(0, (~unbroken).cumsum())


def _differences(values: np.ndarray) -> np.ndarray:
    """From each row to the next; 0 beside a missing cell."""
    return np.asarray(np.nan_to_num(np.diff(values)))


def _mean(values: np.ndarray) -> np.ndarray:
    """Of each row's numbers; 0 if it has none."""
    return np.asarray(np.nansum(values, axis=1) / np.maximum(np.isfinite(values).sum(axis=1), 1))
