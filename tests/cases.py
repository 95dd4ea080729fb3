"""Graphs, tables and oracles that several tests share."""

import io
import itertools
import warnings

import networkx as nx
import numpy as np
import pandas as pd

import lowcit

BASE_ARROWS = {("A", "C"), ("B", "C"), ("C", "D"), ("D", "E")}


def base_table(rows=3000, seed=0):
    """Rows from A > C < B, C > D > E, which is its own CPDAG."""
    rng = np.random.default_rng(seed)

    def noisy(values):
        return np.where(rng.random(rows) < 0.8, values, rng.integers(3, size=rows))

    a, b = rng.integers(2, size=(2, rows))
    c = noisy(a + b)
    d = noisy(c)
    return pd.DataFrame({"A": a, "B": b, "C": c, "D": d, "E": noisy(d)})


def gaussian_table(rows=2000, seed=0):
    """The same graph, linear and Gaussian."""
    a, b, *noise = np.random.default_rng(seed).normal(size=(5, rows))
    c = a + b + noise[0]
    d = c + noise[1]
    return pd.DataFrame({"A": a, "B": b, "C": c, "D": d, "E": d + noise[2]})


def mixed_table(rows=2000, seed=0):
    """The same graph, with text, a skewed measurement, a plain one, whole numbers and grades."""
    rng = np.random.default_rng(seed)
    a, (b, *noise) = rng.integers(3, size=rows), rng.normal(size=(4, rows))
    c = np.array([0, 2, -1])[a] + b + noise[0]
    d = np.round(50 + 5 * (c + noise[1])).astype(int)
    e = pd.cut(d + 6 * noise[2], [-np.inf, 40, 47, 54, 61, np.inf], labels=list("vwxyz"))
    return pd.DataFrame({"A": np.array(list("pqr"))[a], "B": np.exp(b), "C": c, "D": d, "E": e})


TABLES = {"discrete": base_table, "continuous": gaussian_table, "mixed": mixed_table}


def wide_table(rows=2000, columns=15, seed=0):
    """A linear Gaussian table with unit variances, and its DAG."""
    rng, dag, table = np.random.default_rng(seed), nx.DiGraph(), {}
    for node in (f"x{at}" for at in range(columns)):
        parents = rng.permutation(list(table))[: rng.integers(1, 3)].tolist()
        value = rng.normal(size=rows) + sum(rng.uniform(0.4, 0.8) * table[p] for p in parents)
        table[node] = value / value.std()
        dag.add_node(node)
        dag.add_edges_from((parent, node) for parent in parents)
    return pd.DataFrame(table), dag


def through_csv(frame, **saved_as):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False, **saved_as)))


def learn_and_listen(data, learn=lowcit.learn, **options):
    """The result, and the text of all the warnings."""
    with warnings.catch_warnings(record=True, action="always") as heard:
        result = learn(data, **options)
    return result, " ".join(str(warning.message) for warning in heard)


def through_estimator(data, interventions=None, **options):
    names = {"test": "ci_test", "score": "scoring_method", "knowledge": "expert_knowledge"}
    estimator = lowcit.pgmpy.LowCIT(**{names.get(k, k): value for k, value in options.items()})
    return estimator.fit(data, interventions=interventions).result_


def through_search(data, **options):
    names = {"test": "indep_test", "knowledge": "background_knowledge"}
    options = {names.get(name, name): value for name, value in options.items()}
    return lowcit.causallearn.lowcit_search(data, **options).result


ENTRIES = {"learn": lowcit.learn, "lowcit_search": through_search, "LowCIT": through_estimator}
"""Each way to learn, with the keywords of `learn`."""


def with_gaps(frame, share=0.1, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def random_dag(rng, nodes, degree=2.5):
    """Returns the DAG on 0..n-1 and a topological order, which is not 0..n-1."""
    order = rng.permutation(nodes).tolist()
    dag = nx.empty_graph(nodes, nx.DiGraph)
    pairs = itertools.combinations(order, 2)
    dag.add_edges_from(pair for pair in pairs if rng.random() < degree / (nodes - 1))
    return dag, order


class Oracle:
    """d-separation as a callable test, which keeps its queries."""

    def __init__(self, dag):
        self.dag, self.queries = dag, []

    def __call__(self, x, y, given):
        self.queries.append((frozenset((x, y)), frozenset(given)))
        return nx.is_d_separator(self.dag, x, y, set(given))


def blank(dag):
    """A table with nothing in it but the columns, for an oracle."""
    return pd.DataFrame(np.nan, index=range(2), columns=list(dag))


def pairs(edges):
    return set(map(frozenset, edges))


def errors(result, dag):
    """The distance between the two equivalence classes, among the nodes of the true DAG."""
    return shd(lowcit.to_cpdag(nx.DiGraph(result.dag.subgraph(dag))), lowcit.to_cpdag(dag))


def shd(first, second):
    return len({frozenset(arc) for arc in set(first.edges) ^ set(second.edges)})
