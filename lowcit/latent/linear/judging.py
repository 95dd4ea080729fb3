"""Which of the proposed hidden nodes the data need, and which columns are their children."""

import math
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import ndtri

from lowcit.latent.linear.rotation import MIN_CHILDREN, SALIENT, Grouping, propose_groupings
from lowcit.latent.linear.structure import (
    LinearNetwork,
    Problem,
    best_plain_network,
    factor_network,
    fit_network,
    graph_of,
)
from lowcit.support.progress import progress

_MIN_PURE = 2
"""A hidden node needs so many children of its own, which identify it if it has other links."""


class Outcome(NamedTuple):
    """The model that a search ends with, on numbered nodes."""

    graph: nx.DiGraph
    correlated: list[tuple[int, int]]
    gains: dict[int, float]
    """For each hidden node, the nats by which the network leads the best one without it."""


def search_factors(problem: Problem, alpha: float, show_progress: bool) -> Outcome:
    """The best network with hidden nodes if it leads by enough, and else the best without."""
    margin = math.log(1 / alpha)
    plain = best_plain_network(problem)
    by_count: dict[int, tuple[LinearNetwork, dict[int, float]]] = {}
    for grouping in progress(_groupings(problem), label="Finding factors", show=show_progress):
        network = _without_unfit(factor_network(problem, grouping), alpha)
        # Groupings come with the fewest factors first. One that ends with as many nodes as an
        # earlier one had groups to spare, and differs only by the columns that they scattered.
        while network.hidden and len(network.hidden) not in by_count:
            gains = {node: network.score - network.without(node).score for node in network.hidden}
            weakest = min(gains, key=gains.__getitem__)
            if gains[weakest] >= -margin:
                by_count[len(gains)] = (network, gains)
            else:
                network = _without_unfit(network.without(weakest), alpha)
        if not network.hidden and network.score > plain.score:
            plain = network
    leading = [found for found in by_count.values() if found[0].score >= plain.score + margin]
    if not leading:
        return Outcome(graph_of(plain.parents), [], {})
    # Here too, a node that factor analysis proposes stays unless it costs the margin.
    return _outcome(*max(leading, key=lambda found: found[0].score + margin * len(found[1])))


def _groupings(problem: Problem) -> list[Grouping]:
    """Of the columns that a hidden node may point into."""
    free = np.flatnonzero(~problem.rules.exogenous)
    if len(free) < MIN_CHILDREN:
        return []
    proposed = propose_groupings(problem.correlation[np.ix_(free, free)], problem.cases)
    return [tuple(tuple(free[list(group)].tolist()) for group in groups) for groups in proposed]


def _without_unfit(network: LinearNetwork, alpha: float) -> LinearNetwork:
    """Search, and drop the hidden nodes that are unfit, until none is."""
    while True:
        network = network.refined()
        unfit = [node for node in network.hidden if _is_unfit(network, node, alpha)]
        if not unfit:
            return network
        # The last goes first, since dropping a node renumbers the later ones.
        for node in reversed(unfit):
            network = network.without(node)


def _is_unfit(network: LinearNetwork, node: int, alpha: float) -> bool:
    """Whether a hidden node has too few measures, or one that may record it without error."""
    children = _salient_children(network, node)
    if len(network.children(node)) < MIN_CHILDREN:
        return True
    if _count_pure(network, children) < max(_MIN_PURE, len(children) / 2):
        return True
    closest = max(children, key=lambda column: abs(network.covariance[node, column]))
    as_copy = fit_network(network.problem, network.parents, network.expected, exact=closest)
    return bool(2 * (network.log_likelihood - as_copy.log_likelihood) < ndtri(alpha) ** 2)


def _count_pure(network: LinearNetwork, children: list[int]) -> int:
    """How many of these have no salient links to the other columns, taken together.

    Other columns depend on a hidden node itself, and not on its noisy measures. A group whose
    members have such links of their own is a dense part of a plain graph.
    """
    others = np.setdiff1d(np.arange(network.problem.columns), children)
    links = (network.slopes + network.slopes.T)[children][:, others]
    return int((np.linalg.norm(links, axis=1) < SALIENT).sum())


def _salient_children(network: LinearNetwork, node: int) -> list[int]:
    """Those for which no hidden node has a larger loading, and those with a salient one.

    The correlation must be salient too, or the loading may only offset another arrow.
    """
    loadings = np.abs(network.slopes[node])
    is_largest = loadings == np.abs(network.slopes[network.hidden]).max(axis=0)
    is_salient = np.minimum(loadings, np.abs(network.covariance[node])) >= SALIENT
    return [column for column in network.children(node) if is_largest[column] or is_salient[column]]


def _outcome(network: LinearNetwork, gains: dict[int, float]) -> Outcome:
    """Without the slight cross-loadings, and with no direction between measures of one node."""
    graph = graph_of(network.parents)
    for node in network.hidden:
        slight = set(network.children(node)).difference(_salient_children(network, node))
        graph.remove_edges_from((node, column) for column in slight)
    causes = {
        column: set(graph.pred[column]) & set(network.hidden)
        for column in range(network.problem.columns)
    }
    required = set(network.problem.rules.required_arrows)
    correlated = [
        (tail, head)
        for tail, head in graph.subgraph(causes).edges
        if causes[tail] and causes[tail] == causes[head] and (tail, head) not in required
    ]
    graph.remove_edges_from(correlated)
    return Outcome(graph, correlated, gains)
