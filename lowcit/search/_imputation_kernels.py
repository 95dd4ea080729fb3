"""Gibbs sampling of missing cells.

Node v's counts start at starts[v]: for each of its sizes[v] strata, one for each state and then
their total. strata[v, row], modulo sizes[v], is the row's stratum. A row counts for node v with
the weight weights[layers[v], row], which is 0 where an experimenter set v.
"""

import numpy as np

from lowcit.support.jit import draw_below, inner_kernel, lean_kernel

_PRIOR_ROWS = 0.5


@inner_kernel
def _block(stratum: int, size: int, start: int, states: int) -> int:
    return start + (stratum if stratum < size else stratum % size) * (states + 1)


@lean_kernel
def count_cells(
    codes: np.ndarray,
    states: np.ndarray,
    strata: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    layers: np.ndarray,
    node: int,
) -> None:
    for row in range(codes.shape[1]):
        block = _block(strata[node, row], sizes[node], starts[node], states[node])
        counts[block + codes[node, row]] += weights[layers[node], row]
        counts[block + states[node]] += weights[layers[node], row]


@lean_kernel
def redraw_column(
    codes: np.ndarray,
    states: np.ndarray,
    strata: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    layers: np.ndarray,
    families: np.ndarray,
    rows: np.ndarray,
    seed: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Redraw a column in these rows. `families` lists (node, stride): itself, then its children."""
    column = families[0, 0]
    for row in rows:
        for change in (-1, 1):  # take the row out of the counts, redraw, and put it back
            for at in range(len(families)):
                node, stride = families[at, 0], families[at, 1]
                strata[node, row] += max(change, 0) * stride * np.int64(codes[column, row])
                block = _block(strata[node, row], sizes[node], starts[node], states[node])
                counts[block + codes[node, row]] += change * weights[layers[node], row]
                counts[block + states[node]] += change * weights[layers[node], row]
                strata[node, row] += min(change, 0) * stride * np.int64(codes[column, row])
            if change > 0:
                break
            total = 0.0
            for state in range(states[column]):
                chance = 1e250  # room for the product over hundreds of children
                for at in range(len(families)):
                    node, stratum = families[at, 0], strata[families[at, 0], row]
                    if weights[layers[node], row] == 0:
                        continue
                    stratum += families[at, 1] * state
                    block = _block(stratum, sizes[node], starts[node], states[node])
                    seen = counts[block + (codes[node, row] if at else state)]
                    chance *= seen + _PRIOR_ROWS / states[node]
                    chance /= counts[block + states[node]] + _PRIOR_ROWS
                total += chance
                chances[state] = total
            if total > 0:
                drawn, state = total * draw_below(seed, 2**30) / 2**30, 0
                while chances[state] <= drawn and state < states[column] - 1:
                    state += 1
                codes[column, row] = state
