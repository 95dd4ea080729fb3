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
        between = separator[near[:, None], near]
        apart = [
            {other for other, is_apart in enumerate(row) if is_apart and other != at}
            for at, row in enumerate((~adjacent[near[:, None], near] & (between != node)).tolist())
        ]
        causes: list[int] = []
        possible = set(range(len(near)))
        while len(causes) < _MAX_CAUSES and possible:
            causes.append(-max([(len(apart[at] & possible), -at) for at in possible])[1])
            possible &= apart[causes[-1]]
        if len(causes) >= _MIN_CAUSES:
            found[node] = near[causes].tolist()
    return found
