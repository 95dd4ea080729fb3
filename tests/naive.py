"""Slow references that restate the definitions, and share no code with the package."""

import itertools
import math
from collections import Counter, defaultdict
from fractions import Fraction

import networkx as nx
import numpy as np


def subsets(items):
    items = list(items)
    return itertools.chain.from_iterable(
        itertools.combinations(items, size) for size in range(len(items) + 1)
    )


def ordered_dags(nodes):
    """Every DAG for which 0..n-1 is a topological order: so every DAG, up to its labels."""
    for arrows in subsets(itertools.combinations(range(nodes), 2)):
        dag = nx.empty_graph(nodes, nx.DiGraph)
        dag.add_edges_from(arrows)
        yield dag


def separated(dag, x, y, given):
    """Whether every trail between two nodes is blocked."""
    opening = set(given).union(*(nx.ancestors(dag, node) for node in given))

    def is_open(trail):
        for before, node, after in zip(trail, trail[1:], trail[2:], strict=False):
            collider = dag.has_edge(before, node) and dag.has_edge(after, node)
            if node not in opening if collider else node in given:
                return False
        return True

    return not any(map(is_open, nx.all_simple_paths(dag.to_undirected(as_view=True), x, y)))


def least_separator_cost(dag, xs, ys, included, eligible, weight):
    costs = [
        sum(weight[node] for node in (*included, *chosen))
        for chosen in subsets(set(eligible) - {*xs, *ys, *included})
        if nx.is_d_separator(dag, set(xs), set(ys), {*included, *chosen})
    ]
    return min(costs, default=None)


def colliders(dag):
    return {
        (frozenset((a, b)), node)
        for node in dag
        for a, b in itertools.combinations(dag.pred[node], 2)
        if not dag.has_edge(a, b) and not dag.has_edge(b, a)
    }


def class_arcs(dag, known=()):
    """The union of the DAGs with this skeleton, these colliders and the known arrows."""
    arcs, wanted = set(), colliders(dag)
    for flipped in subsets(set(dag.edges) - set(known)):
        other = nx.DiGraph([(b, a) if (a, b) in flipped else (a, b) for a, b in dag.edges])
        if nx.is_directed_acyclic_graph(other) and colliders(other) == wanted:
            arcs |= set(other.edges)
    return arcs


def low_order_statements(nodes):
    for x, y in itertools.combinations(nodes, 2):
        yield x, y, ()
        yield from ((x, y, (z,)) for z in nodes if z not in (x, y))


def disagreements(truth, order):
    """The paper's g for an oracle."""
    holds = {
        (x, y, given): nx.is_d_separator(truth, x, y, set(given))
        for x, y, given in low_order_statements(list(truth))
    }
    parted = {frozenset((x, y)) for (x, y, _), true in holds.items() if true}
    prior = nx.DiGraph(p for p in itertools.combinations(order, 2) if frozenset(p) not in parted)
    prior.add_nodes_from(order)
    return sum(nx.is_d_separator(prior, x, y, set(z)) != true for (x, y, z), true in holds.items())


def strata(frame, x, y, given):
    """The (x, y) counts of each joint state of `given`, on the complete rows."""
    tables = defaultdict(Counter)
    for a, b, *rest in frame[[x, y, *given]].dropna().itertuples(index=False):
        tables[tuple(rest)][a, b] += 1
    return list(tables.values())


def information(frame, x, y, given):
    total = rows = 0
    for table in strata(frame, x, y, given):
        of_x, of_y, size = Counter(), Counter(), sum(table.values())
        for (a, b), count in table.items():
            of_x[a] += count
            of_y[b] += count
        total += sum(n * math.log(n * size / of_x[a] / of_y[b]) for (a, b), n in table.items())
        rows += size
    return total / rows


def centred_pearson(xs, ys):
    """The calibrated statistic of one stratum, exactly, from its definition on pairs of rows."""
    n = len(xs)

    def centred(values):
        size = Counter(values)
        raw = {
            (k, m): Fraction(1, size[values[k]] - 1) if values[k] == values[m] else Fraction(0)
            for k, m in itertools.permutations(range(n), 2)
        }
        sums = [sum(raw[k, m] for m in range(n) if m != k) for k in range(n)]
        grand = sum(sums) / ((n - 1) * (n - 2))
        return {(k, m): w - (sums[k] + sums[m]) / (n - 2) + grand for (k, m), w in raw.items()}

    first, second = centred(xs), centred(ys)
    return n * sum(first[pair] * second[pair] for pair in first)


def interventional_class_arcs(dag, targets):
    """The union of the DAGs that are equivalent to this one under each set of targets.

    By Hauser and Buehlmann (2012), they share its colliders, and its skeleton after each cut.
    """

    def skeletons(graph):
        return [{frozenset((a, b)) for a, b in graph.edges if b not in cut} for cut in targets]

    arcs = set()
    for flipped in subsets(dag.edges):
        other = nx.DiGraph([(b, a) if (a, b) in flipped else (a, b) for a, b in dag.edges])
        alike = colliders(other) == colliders(dag) and skeletons(other) == skeletons(dag)
        if alike and nx.is_directed_acyclic_graph(other):
            arcs |= set(other.edges)
    return arcs


def table_score(frame, columns, cell_cost, few_cells, penalty):
    """The maximised multinomial log-likelihood of these columns' joint table, less its cost."""
    counts = Counter(frame[columns].itertuples(index=False)).values()
    if len(counts) <= 1:
        return 0.0
    emptiness = math.prod(frame[column].nunique() for column in columns) / len(counts)
    surcharge = (math.sqrt(emptiness) - 1) / (1 + len(counts) / few_cells)
    cost = cell_cost * (len(counts) - 1) * (1 + surcharge)
    cost += sum(n == 1 for n in counts) * math.log(emptiness)
    return sum(n * math.log(n / len(frame)) for n in counts) - penalty * cost


def regression_score(node, parents, curve_variance, penalty):
    """What a regression on the parents adds to the Gaussian log-likelihood, less its cost.

    Each argument is a column's features, as [row, feature].
    """
    rows = len(node)

    def log_determinant(given):
        design = np.column_stack([np.ones(rows), *given])
        residuals = node - design @ np.linalg.lstsq(design, node)[0]
        return np.linalg.slogdet(residuals.T @ residuals)[1]

    cost = len(parents) * math.log(1 + rows)
    for further in filter(None, (node.shape[1] * parent.shape[1] - 1 for parent in parents)):
        ratio = rows * curve_variance / further
        cost -= rows * math.log(1 - further / rows) * (1 + 1 / ratio) * math.log(1 + ratio)
    return (rows * (log_determinant([]) - log_determinant(parents)) - penalty * cost) / 2


def best_total(nodes, score):
    """The highest sum of score(node, parents) over all DAGs: some node of each comes last."""
    best = {(): 0}
    for members in list(subsets(nodes))[1:]:
        rests = {node: tuple(other for other in members if other != node) for node in members}
        best[members] = max(
            best[rest] + max(score(node, parents) for parents in subsets(rest))
            for node, rest in rests.items()
        )
    return best[tuple(nodes)]
