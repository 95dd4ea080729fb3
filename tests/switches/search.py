"""Tables on which the rules of the search and of the tests change the result."""

import numpy as np
import pandas as pd


def cancelling_paths():
    """The two paths from a to c cancel, so the prior graph lacks that pair."""
    a, d, *noise = np.random.default_rng(0).normal(size=(4, 1000))
    b = a + noise[0]
    return pd.DataFrame({"a": a, "b": b, "c": b - a + d + noise[1], "d": d}), {}


def dense_table(seed=0):
    """Most pairs are adjacent, so climbs end in different optima."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(200, 16))
    for node in range(1, 16):
        slopes = rng.uniform(-1, 1, node) * (rng.random(node) < 0.6)
        values[:, node] += values[:, :node] @ slopes
    return pd.DataFrame(values).add_prefix("x"), {}


def cause_that_another_column_determines(seed=0):
    """Given the fine column, the coarse one is constant and seems independent of its effect."""
    rng = np.random.default_rng(seed)
    fine = rng.integers(6, size=600)
    coarse = fine // 3
    effect = np.where(rng.random(600) < 0.8, coarse, 1 - coarse)
    return pd.DataFrame({"fine": fine, "coarse": coarse, "effect": effect}), {"score": None}


def effects_of_one_curve(seed=0):
    a, b, *noise = np.random.default_rng(seed).normal(size=(4, 1000))
    curve = np.tanh(2 * (a + b))
    table = pd.DataFrame({"a": a, "b": b, "c": curve + noise[0] / 5, "d": curve + noise[1] / 5})
    return table, {}


CASES = {
    "lost pairs": cancelling_paths,
    "disputed nodes": dense_table,
    "degenerate tests": cause_that_another_column_determines,
    "missed curves": effects_of_one_curve,
}
