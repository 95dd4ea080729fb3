"""Which columns may be an additive outcome of many counted causes."""

import numpy as np

_MIN_CAUSES, _MAX_CAUSES, _MAX_TRIED = 3, 16, 32


def find_causes(
    separator: np.ndarray, adjacent: np.ndarray, counted: np.ndarray
) -> dict[int, list[int]]:
    """For some counted columns, several neighbours of which any two are separated without it."""
    adjacent, found = adjacent & counted & counted[:, None], {}
    for node in (adjacent.sum(axis=1) >= _MIN_CAUSES).nonzero()[0].tolist():
        near = adjacent[node].nonzero()[0][:_MAX_TRIED]
        among = near[:, None], near
        apart = (~adjacent[among] & (separator[among] != node)).astype(int)
        np.fill_diagonal(apart, 0)
        causes: list[np.intp] = []
        possible = np.ones(len(near), int)
        while len(causes) < _MAX_CAUSES and possible.any():
            causes.append(cause := ((apart @ possible + 1) * possible).argmax())
            possible &= apart[cause]
        if len(causes) >= _MIN_CAUSES:
            found[node] = near[causes].tolist()
    return found
