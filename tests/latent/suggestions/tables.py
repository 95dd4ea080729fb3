"""Small simulated tables whose hidden structure is known."""

import numpy as np
import pandas as pd

CHILDREN = set("abcde")


def noisy(source, rng, states=3, noise=0.35):
    """A reading of `source` that is sometimes replaced by a random state."""
    return np.where(rng.random(len(source)) < noise, rng.integers(states, size=len(source)), source)


def with_cause(seed=0, states=3, rows=1500):
    """cause -> a..e, with x -> a and e -> y; z stands apart."""
    rng = np.random.default_rng(seed)
    cause, x, z = rng.integers(states, size=rows), *rng.integers(2, size=(2, rows))
    table = {name: noisy(cause, rng) for name in "bcde"}
    table["a"] = noisy((cause + x * (rng.random(rows) < 0.7)) % 3, rng, noise=0.2)
    return pd.DataFrame(table | {"x": x, "y": noisy(table["e"], rng), "z": z, "cause": cause})


def hidden_cause(seed=0, states=3, rows=1500):
    return with_cause(seed, states, rows).drop(columns="cause")


def two_causes():
    rng = np.random.default_rng(0)
    first, second = rng.integers(3, size=2000), rng.integers(2, size=2000)
    table = {name: noisy(first, rng) for name in "abcde"}
    return pd.DataFrame(table | {name: noisy(second, rng, 2, 0.45) for name in "pqrs"})


def linked_causes():
    """Two binary causes that agree in three rows of four, each above five columns."""
    rng = np.random.default_rng(0)
    first = rng.integers(2, size=3000)
    causes = np.repeat(np.column_stack([first, first ^ (rng.random(3000) < 0.25)]), 5, axis=1)
    return pd.DataFrame(causes ^ (rng.random(causes.shape) < 0.2), columns=list("abcdevwxyz"))


def with_parents():
    """u, v -> cause -> a..e; w..z stand apart."""
    rng = np.random.default_rng(0)
    u, v = rng.integers(2, size=(2, 4000))
    cause = noisy(u & v, rng, 2, 0.4)
    table = {"u": u, "v": v} | {name: noisy(cause, rng, 2) for name in "abcde"}
    return pd.DataFrame(table | {name: rng.integers(2, size=4000) for name in "wxyz"})


def summary(suggestions):
    return [(suggestion.children, suggestion.states) for suggestion in suggestions]
