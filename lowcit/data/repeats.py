"""Telling rows that were copied, as by a doubled file or a bootstrap, from those alike by chance.

A table with few possible rows repeats them, and each repeat is evidence. But the rows that a model
of the table finds least likely should stand alone.
"""

import numpy as np
import pandas as pd

from lowcit.data._layout import MISSING
from lowcit.support.switches import Switch

REPEATS = Switch("repeats", "Rows that are repeated far beyond chance count once.")
ISOLATED_ROWS = Switch(
    "isolated rows", "Rows of states are no copies if those far from all others stand alone."
)

_UNLIKELY = 0.02
"""The expected number of cases below which a row should have one."""
_RARE = 10 * _UNLIKELY
"""The expected number of cases below which a row most often has one."""
_MIN_UNLIKELY_ROWS = 20
"""The fewest unlikely rows on which a table is judged, since a few may be repeated by chance."""
_MIN_REPEATED_SHARE = 0.2
"""The share of the unlikely rows that must be repeated. Chance repeats about one in a hundred."""
_FIRST_LOOK = 1_000
"""The distinct rows that the quick look reads. This limits the work."""
_MAX_PARENTS_TRIED = 60
"""The earlier columns among which a column's best parent is sought. This limits the work."""
_NEIGHBOURS = 10
"""The nearest rows whose distances say how isolated a row is."""
_MAX_SUSPECTS = 400
"""The unlikely rows whose neighbours are sought. This limits the work."""
_MAX_COMPARED_CELLS = 500_000
"""The cells that each of those rows is compared with. This limits the work."""


def undo_repeats(
    codes: np.ndarray, states: np.ndarray, fineness: np.ndarray, cases: np.ndarray
) -> np.ndarray | None:
    """The cases of each distinct row before the table was repeated; None if it was not.

    `fineness` is the number of values that each state of a column stands for, which is 1 unless
    the states are bins.
    """
    if _is_plainly_unrepeated(codes, states, fineness, cases):
        return None
    expected = cases.sum() * np.exp(_log_chances(codes, states, fineness, cases))
    unlikely = (expected < _UNLIKELY).nonzero()[0]
    least_likely = unlikely[expected[unlikely] <= np.quantile(expected, 0.25)]
    suspects = least_likely if len(least_likely) >= _MIN_UNLIKELY_ROWS else unlikely
    copies = cases[suspects]
    if not _often_repeated(copies):
        return None
    clustered = fineness.max() == 1 and _isolated_stand_alone(codes, cases, unlikely)
    if clustered and ISOLATED_ROWS.is_on():
        return None
    if not REPEATS.is_on():
        return None

    divisor = np.gcd.reduce(cases)
    if (copies == divisor).mean() > 1 - _MIN_REPEATED_SHARE:  # Every row was copied alike.
        return cases // divisor
    scaled_down = np.maximum(np.rint(cases / copies.mean()), 1).astype(np.int64)
    return np.where(expected < _RARE, 1, scaled_down)


def _is_plainly_unrepeated(
    codes: np.ndarray, states: np.ndarray, fineness: np.ndarray, cases: np.ndarray
) -> bool:
    """Quick looks that clear nearly every table."""
    repeated = cases > 1
    # The rarest rows are some of all the rows, so at least this many of all must be repeated.
    if repeated.sum() < _MIN_REPEATED_SHARE * _MIN_UNLIKELY_ROWS or repeated.mean() < 0.05:
        return True
    log_possible_rows = np.log(states * fineness).sum()
    if log_possible_rows < np.log(cases.sum() / _UNLIKELY) / 2:
        return True
    if fineness.max() > 1:
        return False
    return _rarest_stand_alone(codes[:, :_FIRST_LOOK], cases[:_FIRST_LOOK], cases.sum())


def _rarest_stand_alone(codes: np.ndarray, cases: np.ndarray, all_cases: int) -> bool:
    """Judge the rows that would be rarest if the columns were independent."""
    # Each column has so many slots for its states, and the last holds all the rarer ones.
    slots = 32
    cells = np.minimum(codes, slots - 1).astype(np.intp)
    cells += slots * np.arange(len(codes))[:, None]
    shares = np.bincount(cells.ravel(), np.tile(cases / cases.sum(), len(codes)))
    log_chances = np.log(np.maximum(shares, 1e-300)).take(cells).sum(axis=0)
    rarest = log_chances.argsort(kind="stable")[: 2 * _MIN_UNLIKELY_ROWS]
    rarest = rarest[log_chances[rarest] < np.log(_RARE / all_cases)]
    if len(rarest) < _MIN_UNLIKELY_ROWS:
        return True
    return bool((cases[rarest] > 1).mean() < _MIN_REPEATED_SHARE)


def _often_repeated(cases: np.ndarray) -> bool:
    if len(cases) < _MIN_UNLIKELY_ROWS:
        return False
    largest_standard_error = 0.5 / len(cases) ** 0.5
    return bool((cases > 1).mean() >= _MIN_REPEATED_SHARE + largest_standard_error)


def _isolated_stand_alone(codes: np.ndarray, cases: np.ndarray, rows: np.ndarray) -> bool:
    """Judge the third of these rows that differ in most cells from their nearest neighbours.

    The model misses clusters, such as latent classes, but a row in one has close neighbours.
    """
    rows = rows[:_MAX_SUSPECTS]
    others = codes[:, : _MAX_COMPARED_CELLS // len(codes)]
    distances = np.zeros((len(rows), others.shape[1]), np.uint16)
    for suspect_cells, other_cells in zip(codes[:, rows], others, strict=True):
        distances += suspect_cells[:, None] != other_cells
    isolation = np.sort(distances, axis=1)[:, :_NEIGHBOURS].sum(axis=1)
    judged = max(len(rows) // 3, _MIN_UNLIKELY_ROWS)
    isolated = isolation.argsort(kind="stable")[-judged:]
    # A row is about as likely as those that differ from it in one cell, if some of them occur.
    by_chance = (distances[isolated] == 1).sum(axis=1).mean() / len(codes)
    repeated_share = (cases[rows[isolated]] > 1).mean()
    return bool(repeated_share < _MIN_REPEATED_SHARE + min(by_chance, 0.5))


def _log_chances(
    codes: np.ndarray, states: np.ndarray, fineness: np.ndarray, cases: np.ndarray
) -> np.ndarray:
    """Each row's log-probability if each column depends on the best of the earlier ones.

    A column that the earlier ones determine is left out, however it does so. That also ends the
    work once the columns tell all rows apart, where the chances are small enough already.
    """
    log_chances = np.zeros(len(cases))
    patterns = np.zeros(len(cases), np.int64)
    distinct_patterns = 1
    # A parent is each row's state, and the cases in that state.
    no_parent = (np.zeros(len(cases), np.int64), cases.sum())
    parents: list[tuple[np.ndarray, np.ndarray]] = []
    # A row's own cases are left out, since they would make it look likely in any sparse table.
    left_out = np.minimum(cases, 2)
    many_states = states.max() >= _MAX_PARENTS_TRIED
    # The finest columns come first, since they may determine the coarser ones.
    for node in np.lexsort([-states, -fineness]):
        present = codes[node] != MISSING
        child = np.where(present, codes[node], states[node]).astype(np.int64)
        patterns, seen = pd.factorize(patterns * (states[node] + 1) + child)
        if len(seen) == distinct_patterns and fineness[node] == 1:
            continue
        distinct_patterns = len(seen)

        in_state = np.bincount(child, cases)[child]
        margin = in_state / cases.sum()
        candidates = []
        for parent, in_stratum in [no_parent, *parents[-_MAX_PARENTS_TRIED:]]:
            cell = parent * (states[node] + 1) + child
            if many_states:  # Most cells of such a table are empty.
                cell = pd.factorize(cell)[0]
            in_cell = np.bincount(cell, cases)[cell]
            candidates.append(np.log((in_cell - left_out + margin) / (in_stratum - left_out + 1)))
        log_chances += max(candidates, key=lambda chances: chances @ cases)
        log_chances -= np.where(present, np.log(fineness[node]), 0)
        parents.append((child, in_state))
        if log_chances.max() + np.log(cases.sum()) < np.log(_UNLIKELY):
            break
    return log_chances
