"""Groups of columns that may share a hidden cause."""

import itertools
from collections.abc import Iterable, Iterator

import networkx as nx
import numpy as np

from lowcit.graphs.dags import arrows_of
from lowcit.latent.suggestions.networks import Parents
from lowcit.latent.suggestions.table import SearchTable

MIN_CHILDREN = 3
"""A hidden node needs this many columns below it, since one arrow does as well for two."""
MIN_AFFINITY = 1e-12
"""This many nats are added to a mutual information, so that a link never has a weight of zero."""
_MAX_MEMBERS = 8
"""A group stops growing at this many columns, since structural EM can add further children."""

Group = frozenset[int]


def communities(table: SearchTable) -> list[Group]:
    """Disjoint groups, such as a questionnaire's scales, those with most dependence first.

    They are the prior graph's modules, weighted by mutual information, less any column that lies
    on no cycle within its own.
    """
    adjacent = _without_exogenous(table, table.adjacent)
    graph = nx.from_numpy_array(np.where(adjacent, table.strength, 0))
    if graph.number_of_edges() == 0:
        return []
    modules = nx.community.louvain_communities(graph, seed=0)
    cores = [frozenset(nx.k_core(graph.subgraph(module), 2)) for module in modules]
    return _by_dependence(table, [core for core in cores if core])


def candidate_groups(table: SearchTable, dags: list[Parents]) -> list[Group]:
    """The near-cliques of the prior graph and of these DAGs, those with most dependence first.

    A hidden cause leaves its children adjacent, since no column separates them. Compare the
    semi-cliques of Elidan, Lotner, Friedman and Koller (2000).
    """
    graphs = [table.adjacent, *map(_skeleton, dags)]
    union = np.logical_or.reduce(graphs)
    groups: set[Group] = set()
    for adjacent in (*graphs, union):
        groups.update(_near_cliques(table, _without_exogenous(table, adjacent)))
    return _by_dependence(table, groups)


def _skeleton(dag: Parents) -> np.ndarray:
    """A DAG's adjacency matrix, without directions."""
    arrows = np.zeros((len(dag), len(dag)), bool)
    for tail, head in arrows_of(dag):
        arrows[tail, head] = True
    return arrows | arrows.T


def _without_exogenous(table: SearchTable, adjacent: np.ndarray) -> np.ndarray:
    """A graph without the edges of the columns that can have no hidden parent."""
    endogenous = ~table.rules.exogenous
    return adjacent & endogenous & endogenous[:, None]


def _by_dependence(table: SearchTable, groups: Iterable[Group]) -> list[Group]:
    """The groups, those with most dependence first. Ties go by the columns' numbers."""
    cases = table.mass.sum()

    def dependence(members: list[int]) -> float:
        return float(np.log1p(cases * table.strength[np.ix_(members, members)]).sum())

    by_number = sorted(sorted(group) for group in groups)
    return [frozenset(members) for members in sorted(by_number, key=dependence, reverse=True)]


def _near_cliques(table: SearchTable, adjacent: np.ndarray) -> Iterator[Group]:
    """Each column's strongest triangle, grown while every member is adjacent to half of the others.

    A clique of four or more that is passed on the way counts too.
    """
    affinity = np.where(adjacent, table.strength + MIN_AFFINITY, 0)
    for column in range(table.width):
        group = _strongest_triangle(table, adjacent, column)
        if group is None:
            continue
        while len(group) < _MAX_MEMBERS:
            newcomer = _next_member(adjacent, affinity, group)
            if newcomer is None:
                break
            ends_clique = _is_clique(adjacent, group) and not adjacent[newcomer, group].all()
            if ends_clique and len(group) > MIN_CHILDREN:
                yield frozenset(group)
            group.append(newcomer)
        yield frozenset(group)


def _strongest_triangle(table: SearchTable, adjacent: np.ndarray, column: int) -> list[int] | None:
    """A column and the first two of its strongest neighbours that are adjacent, if any are."""
    neighbours = table.strongest(column, adjacent[column].nonzero()[0].tolist())
    for first, second in itertools.combinations(neighbours, 2):
        if adjacent[first, second]:
            return [column, first, second]
    return None


def _next_member(adjacent: np.ndarray, affinity: np.ndarray, group: list[int]) -> int | None:
    """The column most drawn to a group; None if there is none, or it leaves the group too loose."""
    half = len(group) / 2
    pull = np.sqrt(affinity[group]).sum(axis=0)
    pull[adjacent[group].sum(axis=0) < half] = 0
    pull[group] = 0
    if not pull.any():
        return None
    newcomer = int(pull.argmax())
    wider = [*group, newcomer]
    fewest_neighbours = adjacent[np.ix_(wider, wider)].sum(axis=0).min()
    return newcomer if fewest_neighbours >= half else None


def _is_clique(adjacent: np.ndarray, group: list[int]) -> bool:
    return adjacent[np.ix_(group, group)].sum() == len(group) * (len(group) - 1)
