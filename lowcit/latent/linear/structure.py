"""Structural EM for linear networks: the graph around some hidden nodes, on standardised columns.

The columns are numbered first, and the hidden nodes after them. The E step gives the expected
covariance of all the nodes, and the M step is `learn`'s search over orderings on that covariance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import networkx as nx
import numpy as np

from lowcit.graphs.dags import arrows_of
from lowcit.graphs.knowledge import Rules
from lowcit.graphs.orderings import Genetics
from lowcit.latent.linear.estimation import guess, node_covariance, regress
from lowcit.latent.linear.rotation import SALIENT, Grouping
from lowcit.latent.linear.score import CovarianceScore
from lowcit.networks.covariance import Pattern, fit_covariance, normal_likelihood
from lowcit.search.ordering import OrderSearch
from lowcit.support.workers import Workers

_CLEAR = 0.6
"""A child with such a loading measures its hidden node, whatever else it is related to."""
_COHERENT = 0.4
"""A measure has at least this share of each correlation that its hidden parent implies. A true one
has all of it and a cause none, so the line is drawn near the middle."""
_HIDDEN_HEAD_SAVING = 0.45
"""The share of the charge for choosing an arrow that is waived if its head is hidden. It is just
under the half for a hidden tail, so that a column that fits either way becomes a child."""
_PLAIN_POPULATION = 12
"""The graph without hidden nodes gets a wide search, since any gap in it would look like one."""
_MAX_ROUNDS = 8
"""The most rounds of structural EM. Nearly all searches settle within four."""
_LEAST_GAIN = 0.01
"""A round that gains fewer nats has only moved to an equivalent graph."""
_MAX_STEPS = 100
"""The steps of a fit within the search, which starts near its maximum."""
_PRECISION = 0.02
"""Such a fit ends within this share of a standard error, which costs far less than a nat."""
_LEAST_START_VARIANCE = 0.02
"""A fit starts with at least this error variance, so that its covariance is not singular."""
_RIDGE = 1e-3
"""Added before the covariance is inverted to rank the candidates, since it may be singular."""

Parents = list[list[int]]


@dataclass(frozen=True, eq=False)
class Problem:
    """What every network of one search shares."""

    correlation: np.ndarray
    cases: float
    known_together: np.ndarray
    """[column, column]: the share of the cases that have both."""
    rules: Rules
    rng: np.random.Generator

    @property
    def columns(self) -> int:
        return len(self.correlation)

    def costs(self, nodes: int) -> np.ndarray:
        """[tail, head]: what an arrow must gain, in nats: BIC's charge, and that for its choice.

        Of the two ends that name an arrow, a hidden one is given. Gaps raise the cost, since the
        likelihood counts every case as if it were complete.
        """
        columns = self.columns
        costs = np.full((nodes, nodes), math.log(self.cases) / 2 + math.log(columns))
        costs[columns:] -= math.log(columns) / 2
        costs[:columns, columns:] -= math.log(columns) * _HIDDEN_HEAD_SAVING
        known = self.known_together.diagonal()
        costs[:columns, :columns] /= self.known_together
        costs[columns:, :columns] /= known
        costs[:columns, columns:] /= known[:, None]
        return costs


@dataclass(frozen=True, eq=False)
class LinearNetwork:
    """A DAG with its maximum-likelihood fit, in which every hidden node has a variance of 1."""

    problem: Problem
    parents: Parents
    slopes: np.ndarray
    covariance: np.ndarray
    """Of all the nodes, as the fit implies it."""
    log_likelihood: float

    @property
    def hidden(self) -> range:
        return range(self.problem.columns, len(self.parents))

    def children(self, node: int) -> list[int]:
        """The columns that a node points into."""
        return [column for column in range(self.problem.columns) if node in self.parents[column]]

    @cached_property
    def score(self) -> float:
        tails, heads = _arrows(self.parents).T
        return self.log_likelihood - self.problem.costs(len(self.parents))[tails, heads].sum()

    @cached_property
    def expected(self) -> np.ndarray:
        """The covariance of all the nodes, given the columns: the E step."""
        columns = self.problem.columns
        implied = self.covariance[:columns, :columns]
        on_columns = np.linalg.solve(implied, self.covariance[:columns])
        return self.covariance + on_columns.T @ (self.problem.correlation - implied) @ on_columns

    def improved(self) -> "LinearNetwork":
        """The network at which structural EM ends."""
        network = self
        for _ in range(_MAX_ROUNDS):
            parents = network._searched()
            if parents == network.parents:
                break
            rival = fit_network(self.problem, parents, network.expected)
            if rival.score < network.score + _LEAST_GAIN:
                break
            network = rival
        return network

    def refined(self) -> "LinearNetwork":
        """As `improved`, but also from graphs that EM cannot reach by itself.

        The E step bends each hidden node towards the arrows that it has, and so hides much of what
        another arrow of that node would gain.
        """
        network = self.improved()
        for change in (
            _with_hidden_for_measures,
            _with_weak_children_as_causes,
            _with_hidden_for_measures,
        ):
            parents = _within_knowledge(self.problem, change(network))
            if parents != network.parents:
                rival = fit_network(self.problem, parents, network.expected).improved()
                if rival.score > network.score + _LEAST_GAIN:
                    network = rival
        return network

    def without(self, node: int) -> "LinearNetwork":
        """The best network found in one round that lacks this hidden node."""
        kept = np.delete(np.arange(len(self.parents)), node)
        cells = np.ix_(kept, kept)
        parents = [
            [tail - (tail > node) for tail in self.parents[head] if tail != node] for head in kept
        ]
        expected = self.expected[cells]
        rules = _rules_for(self.problem, parents, self._measures)
        around = [
            place
            for place, other in enumerate(kept)
            if self.slopes[node, other] or self.slopes[other, node]
        ]
        found = _search(self.problem, expected, rules, parents, around)
        return fit_network(self.problem, found, expected)

    @cached_property
    def _measures(self) -> list[int]:
        """The columns that plainly measure a hidden node, and so are not tried as causes of one."""
        arrows = [(node, column) for node in self.hidden for column in self.children(node)]
        return sorted({column for node, column in arrows if self._is_measure(column, node)})

    def _is_measure(self, column: int, node: int) -> bool:
        """Two causes of a node look like its children, but for being unrelated to each other."""
        loading = abs(self.slopes[node, column])
        if not SALIENT <= loading < _CLEAR:
            return bool(loading >= _CLEAR)
        with_node = self.expected[node]
        others = [
            other
            for other in (*self.parents[node], *self.children(node))
            if other < self.problem.columns and abs(with_node[other]) >= SALIENT
        ]
        through_node = with_node[column] * with_node[others]
        return bool(
            (self.expected[column, others] * through_node > _COHERENT * through_node**2).all()
        )

    def _searched(self) -> Parents:
        rules = _rules_for(self.problem, self.parents, self._measures)
        return _search(self.problem, self.expected, rules, self.parents, range(len(self.parents)))


def _with_hidden_for_measures(network: LinearNetwork) -> Parents:
    """Each arrow between a measure of a hidden node and another column comes from that node."""
    graph = graph_of(network.parents)
    allowed = _rules_for(network.problem, network.parents, []).allowed
    required = network.problem.rules.required
    columns = network.problem.columns
    for measure in network._measures:
        source = columns + int(np.abs(network.slopes[columns:, measure]).argmax())
        for head in network.children(measure):
            if measure not in required[head] and allowed[source, head]:
                graph.remove_edge(measure, head)
                graph.add_edge(source, head)
    return _parents_in(graph)


def _with_weak_children_as_causes(network: LinearNetwork) -> Parents:
    """Each child that is no measure points into its hidden parents, and loses its other parents."""
    graph = graph_of(network.parents)
    required = network.problem.rules.required
    allowed = _may_cause_hidden(network.problem, network.parents)
    weak = {
        column
        for node in network.hidden
        for column in network.children(node)
        if np.abs(network.slopes[network.hidden, column]).max() < _CLEAR
    }
    for column in sorted(weak.difference(network._measures)):
        if not required[column]:
            tails = list(graph.pred[column])
            graph.remove_edges_from((tail, column) for tail in tails)
            graph.add_edges_from(
                (column, tail) for tail in tails if tail in network.hidden and allowed[column, tail]
            )
    return _parents_in(graph)


def _parents_in(graph: nx.DiGraph) -> Parents:
    return [sorted(graph.pred[node]) for node in range(len(graph))]


def best_plain_network(problem: Problem) -> LinearNetwork:
    """The best DAG found on the columns alone."""
    search = _new_search(problem, problem.correlation, problem.rules)
    search.evolve(Genetics(population=_PLAIN_POPULATION))
    return fit_network(problem, list(map(sorted, search.parents)), problem.correlation)


def factor_network(problem: Problem, grouping: Grouping) -> LinearNetwork:
    """A hidden node above each group, all joined by arrows, and the required arrows."""
    hidden = range(problem.columns, problem.columns + len(grouping))
    parents = [
        *map(list, problem.rules.required),
        *(list(hidden[:place]) for place in range(len(hidden))),
    ]
    by_tier = sorted(grouping, key=lambda group: _earliest_tier(problem, group))
    for node, group in enumerate(by_tier, problem.columns):
        for column in group:
            parents[column].append(node)
    start = guess(graph_of(parents), problem.correlation)
    return fit_network(problem, parents, node_covariance(*start))


def fit_network(
    problem: Problem, parents: Parents, joint: np.ndarray, exact: int | None = None
) -> LinearNetwork:
    """Fit a DAG, starting from a covariance of all its nodes. The `exact` column has no error."""
    columns = problem.columns
    nodes = len(parents)
    slopes, errors = regress(joint, parents)
    if nodes > columns:
        free = [
            node for node in range(nodes) if (node < columns or parents[node]) and node != exact
        ]
        pattern = Pattern(
            observed=columns,
            free_arrows=_arrows(parents),
            fixed_slopes=np.zeros((nodes, nodes)),
            free_errors=np.column_stack([free, free]),
            fixed_errors=np.diag([float(node != exact) for node in range(nodes)]),
        )
        slopes, errors, *_ = fit_covariance(
            pattern,
            problem.correlation,
            slopes,
            np.maximum(errors, _LEAST_START_VARIANCE),
            max_steps=_MAX_STEPS,
            tolerance=_PRECISION / math.sqrt(problem.cases),
        )
    covariance = node_covariance(slopes, errors)
    per_case, _ = normal_likelihood(problem.correlation, covariance[:columns, :columns])
    units = np.sqrt(covariance.diagonal())
    units[:columns] = 1
    units[units == 0] = 1
    return LinearNetwork(
        problem,
        parents,
        slopes=slopes * units[:, None] / units,
        covariance=covariance / np.outer(units, units),
        log_likelihood=problem.cases * per_case,
    )


def graph_of(parents: Parents) -> nx.DiGraph:
    graph = nx.empty_graph(len(parents), nx.DiGraph)
    graph.add_edges_from(arrows_of(parents))
    return graph


def _arrows(parents: Parents) -> np.ndarray:
    return np.array(arrows_of(parents), int).reshape(-1, 2)


def _new_search(problem: Problem, covariance: np.ndarray, rules: Rules) -> OrderSearch:
    """A node's first candidates are those with the largest plain and partial correlations."""
    nodes = len(covariance)
    precision = np.linalg.inv(covariance + _RIDGE * np.eye(nodes))
    spread = np.sqrt(precision.diagonal())
    associations = np.abs(covariance) + np.abs(precision) / np.outer(spread, spread)
    np.fill_diagonal(associations, 0)
    return OrderSearch(
        score=CovarianceScore(covariance, problem.cases, problem.costs(nodes)),
        associations=associations,
        related=associations > 0,
        rules=rules,
        active=np.ones(nodes, bool),
        rng=problem.rng,
        workers=Workers(1, show_progress=False),
    )


def _search(
    problem: Problem, covariance: np.ndarray, rules: Rules, parents: Parents, around: Sequence[int]
) -> Parents:
    """The M step, from a DAG and outwards from some of its nodes."""
    search = _new_search(problem, covariance, rules)
    is_allowed = rules.allowed
    start = [
        [tail for tail in tails if is_allowed[tail, head]] for head, tails in enumerate(parents)
    ]
    search.start_from(list(nx.topological_sort(graph_of(start))), start, around)
    search.evolve(Genetics(generations=2))
    # The rules saw only the children that the hidden nodes had before.
    return _within_knowledge(problem, list(map(sorted, search.parents)))


def _within_knowledge(problem: Problem, parents: Parents) -> Parents:
    """Without the arrows into hidden nodes that the knowledge rules out."""
    may_cause = _may_cause_hidden(problem, parents)
    return [[tail for tail in tails if may_cause[tail, head]] for head, tails in enumerate(parents)]


def _rules_for(problem: Problem, parents: Parents, measures: list[int]) -> Rules:
    """The knowledge on all the nodes. The `measures` are no causes of hidden nodes."""
    knowledge = problem.rules
    columns = problem.columns
    added = len(parents) - columns
    allowed = _may_cause_hidden(problem, parents)
    allowed[:columns, :columns] = knowledge.allowed
    allowed[columns:, :columns] = ~knowledge.exogenous
    allowed[measures, columns:] = False
    np.fill_diagonal(allowed, False)
    return replace(
        knowledge,
        allowed=allowed,
        required=[*knowledge.required, *([] for _ in range(added))],
        tier=np.pad(knowledge.tier, (0, added), constant_values=-1),
        exogenous=np.pad(knowledge.exogenous, (0, added)),
    )


def _may_cause_hidden(problem: Problem, parents: Parents) -> np.ndarray:
    """[tail, hidden node]: a hidden node is no way round a forbidden arrow, or round the tiers.

    A hidden node is in the earliest tier of its children.
    """
    knowledge = problem.rules
    columns = problem.columns
    graph = graph_of(parents)
    hidden = range(columns, len(parents))
    among_hidden = nx.DiGraph(graph.subgraph(hidden))
    allowed = np.ones((len(parents), len(parents)), bool)
    permitted = knowledge.allowed | np.eye(columns, dtype=bool)
    tier = np.full(len(parents), -1)
    for node in hidden:
        below = {node, *nx.descendants(among_hidden, node)}
        reached = [head for tail in below for head in graph.succ[tail] if head < columns]
        allowed[:columns, node] = permitted[:, reached].all(axis=1)
        tier[node] = _earliest_tier(problem, [head for head in graph.succ[node] if head < columns])
    return allowed & ~((tier[:, None] > tier) & (tier >= 0))


def _earliest_tier(problem: Problem, columns: Sequence[int]) -> int:
    """The earliest of these columns' tiers, or -1 if none is in a tier."""
    tiers = problem.rules.tier[list(columns)]
    return int(min(tiers[tiers >= 0], default=-1))
