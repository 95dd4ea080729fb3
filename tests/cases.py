"""Graphs, tables and oracles that several tests share."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd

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


def shd(first, second):
    return len({frozenset(arc) for arc in set(first.edges) ^ set(second.edges)})
