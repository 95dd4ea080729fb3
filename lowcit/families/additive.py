"""Which columns may be an additive outcome of many counted causes."""

import numpy as np

from lowcit.families._additive_kernels import MAX_ADDITIVE_PARENTS

_MIN_CAUSES = 3
"""With fewer causes than this, a table is small enough."""
_MAX_TRIED = 2 * MAX_ADDITIVE_PARENTS
"""The most neighbours of a column that are tried as its causes, which bounds the work."""


def find_causes(
    separator: np.ndarray, adjacent: np.ndarray, counted: np.ndarray
) -> dict[int, list[int]]:
    """For some counted columns, several neighbours of which any two are separated without it."""
    adjacent = adjacent & counted & counted[:, None]
    causes = {}
    for node in (adjacent.sum(axis=1) >= _MIN_CAUSES).nonzero()[0].tolist():
        neighbours = adjacent[node].nonzero()[0][:_MAX_TRIED]
        pairs = neighbours[:, None], neighbours
        apart = ~adjacent[pairs] & (separator[pairs] != node)
        np.fill_diagonal(apart, False)
        chosen = _greedy_clique(apart)
        if len(chosen) >= _MIN_CAUSES:
            causes[node] = neighbours[chosen].tolist()
    return causes


def _greedy_clique(linked: np.ndarray) -> list[int]:
    """Some nodes that are all linked. Each is the first of those that leave the most possible."""
    links = [{other for other, is_link in enumerate(row) if is_link} for row in linked.tolist()]
    clique: list[int] = []
    possible = set(range(len(links)))
    while possible and len(clique) < MAX_ADDITIVE_PARENTS:
        leaves = {node: links[node] & possible for node in sorted(possible)}
        clique.append(max(leaves, key=lambda node: len(leaves[node])))
        possible = leaves[clique[-1]]
    return clique
