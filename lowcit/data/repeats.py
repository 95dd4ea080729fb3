"""Telling rows that were copied, as by a doubled file or a bootstrap, from those alike by chance.

A table with few possible rows repeats them, and each repeat is evidence. But the rows that a model
of the table finds least likely should stand alone.
"""

import numpy as np
import pandas as pd

from lowcit.data._layout import MISSING

_UNLIKELY = 0.02
"""The expected number of cases below which a row should have one."""
_MIN_UNLIKELY_ROWS = 20
_MIN_REPEATED_SHARE = 0.2
_FIRST_LOOK, _RAREST = 1_000, 40
_MAX_KEY = 60
_NEIGHBOURS = 10
_MAX_SUSPECTS, _MAX_COMPARED_CELLS = 400, 500_000


def undo_repeats(
    codes: np.ndarray, states: np.ndarray, fineness: np.ndarray, cases: np.ndarray
) -> np.ndarray | None:
    """The cases of each distinct row before the table was repeated; None if it was not.

    `fineness` is the number of values that each state of a column stands for, which is 1 unless
    the states are bins.
    """
    # The rarest rows are some of all the rows, so at least this many of all must be repeated.
    if (cases > 1).sum() < _MIN_REPEATED_SHARE * _MIN_UNLIKELY_ROWS or (cases > 1).mean() < 0.05:
        return None
    if np.log(states * fineness).sum() < np.log(cases.sum() / _UNLIKELY) / 2:
        return None
    first = codes[:, :_FIRST_LOOK], cases[:_FIRST_LOOK]
    if fineness.max() == 1 and _rarest_stand_alone(*first, cases.sum()):
        return None
    expected = cases.sum() * np.exp(_log_chances(codes, states, fineness, cases))
    unlikely = (expected < _UNLIKELY).nonzero()[0]
    least = unlikely[expected[unlikely] <= np.quantile(expected, 0.25)]
    suspects = least if len(least) >= _MIN_UNLIKELY_ROWS else unlikely
    if not _often_repeated(judged := cases[suspects]):
        return None
    if fineness.max() == 1 and _isolated_stand_alone(codes, cases, unlikely):
        return None
    if (judged == (divisor := np.gcd.reduce(cases))).mean() > 1 - _MIN_REPEATED_SHARE:
        return cases // divisor
    likely = np.maximum(np.rint(cases / judged.mean()), 1).astype(np.int64)
    return np.where(expected < 10 * _UNLIKELY, 1, likely)


def _rarest_stand_alone(codes: np.ndarray, cases: np.ndarray, total: int) -> bool:
    """A quick look, as if the columns were independent, that clears nearly every table."""
    cells = np.minimum(codes, 31).astype(np.intp)
    cells += 32 * np.arange(len(codes))[:, None]
    shares = np.bincount(cells.ravel(), np.tile(cases / cases.sum(), len(codes)))
    log_chances = np.log(np.maximum(shares, 1e-300)).take(cells).sum(axis=0)
    rarest = log_chances.argsort(kind="stable")[:_RAREST]
    rarest = rarest[log_chances[rarest] < np.log(10 * _UNLIKELY / total)]
    return len(rarest) < _MIN_UNLIKELY_ROWS or bool(
        (cases[rarest] > 1).mean() < _MIN_REPEATED_SHARE
    )


def _often_repeated(cases: np.ndarray) -> bool:
    if len(cases) < _MIN_UNLIKELY_ROWS:
        return False
    return bool((cases > 1).mean() >= _MIN_REPEATED_SHARE + 0.5 / len(cases) ** 0.5)


def _isolated_stand_alone(codes: np.ndarray, cases: np.ndarray, rows: np.ndarray) -> bool:
    """Judge the third of these rows that differ in most cells from their nearest neighbours.

    The model misses clusters, such as latent classes, but a row in one has close neighbours.
    """
    rows, others = rows[:_MAX_SUSPECTS], codes[:, : _MAX_COMPARED_CELLS // len(codes)]
    distances = np.zeros((len(rows), others.shape[1]), np.uint16)
    for own, cells in zip(codes[:, rows], others, strict=True):
        distances += own[:, None] != cells
    nearest = np.sort(distances, axis=1)[:, :_NEIGHBOURS].sum(axis=1)
    isolated = nearest.argsort(kind="stable")[-max(len(rows) // 3, _MIN_UNLIKELY_ROWS) :]
    # A row is about as likely as those that differ from it in one cell, if some of them occur.
    by_chance = (distances[isolated] == 1).sum(axis=1).mean() / len(codes)
    return bool((cases[rows[isolated]] > 1).mean() < _MIN_REPEATED_SHARE + min(by_chance, 0.5))


def _log_chances(
    codes: np.ndarray, states: np.ndarray, fineness: np.ndarray, cases: np.ndarray
) -> np.ndarray:
    """Each row's log-probability if each column depends on the best of the earlier ones.

    A column that the earlier ones determine is left out, however it does so. That also ends the
    work once the columns tell all rows apart, where the chances are small enough already.
    """
    total, pattern, patterns = np.zeros(len(cases)), np.zeros(len(cases), np.int64), 1
    key = [(np.zeros_like(pattern), cases.sum())]
    for node in np.argsort(-fineness, kind="stable"):
        own = np.where(codes[node] == MISSING, states[node], codes[node]).astype(np.int64)
        pattern, seen = pd.factorize(pattern * (states[node] + 1) + own)
        if len(seen) == patterns and fineness[node] == 1:
            continue
        # Without the row itself, which would make it look likely in any sparse table.
        options, own_cases = [], np.minimum(cases, 2)
        margin = (in_state := np.bincount(own, cases)[own]) / cases.sum()
        for given, stratum in [key[0], *key[1:][-_MAX_KEY:]]:
            cell = given * (states[node] + 1) + own
            cell = cell if states.max() < _MAX_KEY else pd.factorize(cell)[0]
            alike = np.bincount(cell, cases)[cell]
            options.append(np.log((alike - own_cases + margin) / (stratum - own_cases + 1)))
        total += max(options, key=lambda chances: chances @ cases)
        total -= np.log(fineness[node]) * (codes[node] != MISSING)
        patterns = len(seen)
        key.append((own, in_state))
        if total.max() + np.log(cases.sum()) < np.log(_UNLIKELY):
            break
    return total
