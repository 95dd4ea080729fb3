"""Groups of columns that may share a hidden cause."""

import itertools
from collections.abc import Iterable, Iterator

import networkx as nx
import numpy as np

from lowcit.graphs.dags import arrows_of
from lowcit.latent.suggestions.networks import Parents
from lowcit.latent.suggestions.table import SearchTable

MIN_CHILDREN = 3
_MAX_MEMBERS = 8

Group = frozenset[int]


def communities(table: SearchTable) -> list[Group]:
    """Disjoint groups, such as a questionnaire's scales, those with most dependence first.

    They are the prior graph's modules, weighted by mutual information, less any column that lies
    on no cycle within its own.
    """
    free = ~table.rules.exogenous
    graph = nx.from_numpy_array(table.strength * (table.adjacent & free & free[:, None]))
    modules = nx.community.louvain_communities(graph, seed=0) if graph.number_of_edges() else []
    cores = (frozenset(nx.k_core(graph.subgraph(module), 2)) for module in modules)
    return _by_dependence(table, filter(None, cores))


def candidate_groups(table: SearchTable, dags: list[Parents]) -> list[Group]:
    """The near-cliques of the prior graph and of these DAGs, those with most dependence first.

    A hidden cause leaves its children adjacent, since no column separates them. Compare the
    semi-cliques of Elidan, Lotner, Friedman and Koller (2000).
    """
    graphs = [table.adjacent]
    for dag in dags:
        graphs.append(np.zeros_like(table.adjacent))
        for tail, head in arrows_of(dag):
            graphs[-1][tail, head] = graphs[-1][head, tail] = True
    graphs.append(np.logical_or.reduce(graphs))
    free = ~table.rules.exogenous
    groups = {g for graph in graphs for g in _near_cliques(table, graph & free & free[:, None])}
    return _by_dependence(table, groups)


def _by_dependence(table: SearchTable, groups: Iterable[Group]) -> list[Group]:
    def dependence(group: list[int]) -> float:
        return float(np.log1p(table.mass.sum() * table.strength[np.ix_(group, group)]).sum())

    return list(map(frozenset, sorted(sorted(map(sorted, groups)), key=dependence, reverse=True)))


def _near_cliques(table: SearchTable, adjacent: np.ndarray) -> Iterator[Group]:
    """Each column's strongest triangle, grown while every member is adjacent to half of the others.

    A clique of four or more that is passed on the way counts too.
    """
    associations = adjacent * (table.strength + 1e-12)
    for column, neighbours in enumerate(adjacent):
        pairs = itertools.combinations(table.strongest(column, neighbours.nonzero()[0].tolist()), 2)
        if (pair := next((pair for pair in pairs if adjacent[pair]), None)) is None:
            continue
        group = [column, *pair]
        while len(group) < _MAX_MEMBERS:
            pull = np.sqrt(associations[group]).sum(axis=0) * (
                2 * adjacent[group].sum(axis=0) >= len(group)
            )
            pull[group] = 0
            wider = [*group, int(pull.argmax())]
            if not pull.any() or 2 * adjacent[np.ix_(wider, wider)].sum(axis=0).min() < len(group):
                break
            if (
                adjacent[np.ix_(group, group)].sum() == len(group) ** 2 - len(group) > 6
                and not adjacent[wider[-1], group].all()
            ):
                yield frozenset(group)
            group = wider
        yield frozenset(group)
