"""A table for each switch of `learn`'s stages and of the calibration."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from tests.cases import base_table, mixed_table


def normal(columns, rows=1000, seed=0):
    return np.random.default_rng(seed).normal(size=(columns, rows))


def dense():
    noise = normal(14, 300)
    slopes = np.tril(np.random.default_rng(0).normal(size=(14, 14)), -1) / 2
    return pd.DataFrame(np.linalg.solve(np.eye(14) - slopes, noise).T), {}


def weak_edge():
    """The score pays for this arrow, but a strict test denies it."""
    x, noise = normal(2)
    return pd.DataFrame({"x": x, "y": x / 7 + noise}), {"alpha": 1e-12}


def lost_link():
    table = mixed_table(5000, 2)
    table.loc[(table.C.median() < table.C) & (np.arange(5000) % 5 > 0), "D"] = np.nan
    return table, {"random_state": 0}


def product():
    a, b, noise = normal(3)
    return pd.DataFrame({"a": a, "b": b, "y": a * b + noise}), {}


def products_that_stand_in():
    rng = np.random.default_rng(0)
    columns = list(rng.normal(size=(2, 1000)))
    for _ in range(6):
        a, b = rng.choice(len(columns), 2, replace=False)
        column = columns[a] * (1 + columns[b]) + rng.normal(size=1000) / 2
        columns.append(column / column.std())
    return pd.DataFrame(np.transpose(columns)), {}


def copy():
    table = base_table(1000)
    return table.assign(copy=table.C), {}


def total():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 4))).add_prefix("part")
    table["total"] = table.sum(axis=1)
    table["price"] = table.total + rng.normal(size=2000)
    table["other"] = table.part0 + rng.normal(size=2000)
    table["tax"] = table.price + rng.normal(size=2000)
    return table, {}


def noisy_chain():
    """Each column is measured with noise, and so lets its neighbours' dependence through."""
    true = lfilter([0.6], [1, -0.8], normal(12, 5000), axis=0)[4:]
    return pd.DataFrame((true + normal(8, 5000, seed=1) / 2).T), {}


def driven(bend=0.0):
    """One hidden driver of all the columns, and a chain among the first three."""
    driver, *errors = normal(15, 3000)
    columns = np.array(errors)
    columns[1] += columns[0]
    columns[2] += columns[1]
    columns[3:5] += bend * (driver**2 - 1)
    return pd.DataFrame((columns + 1.5 * driver).T), {}


def bent_driver():
    return driven(bend=0.2)


def weak_ties():
    loadings = np.random.default_rng(0).normal(size=(9, 3))
    return pd.DataFrame(np.tanh(loadings @ normal(3) + normal(9, seed=1) / 2).T), {}


def mild_memory():
    shocks = normal(3, 400)
    shocks[1] += shocks[0]
    return pd.DataFrame(lfilter([1], [1, -0.6], shocks).T), {}


CASES = {
    "noise leaks": noisy_chain,
    "driver leaks": driven,
    "traces of drivers": bent_driver,
    "doubted triangles": weak_ties,
    "one step back": mild_memory,
    "prior graph": dense,
    "confirmation": weak_edge,
    "equivalent graphs": lost_link,
    "products": product,
    "products add no arrows": products_that_stand_in,
    "recodings": copy,
    "exact sums": total,
    "causal totals": total,
    "totals for parts": total,
    "contagion": weak_ties,
    "edge tail": weak_ties,
}
