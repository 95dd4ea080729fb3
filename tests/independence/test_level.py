"""The default test keeps its level, and has power, on every mix of kinds."""

import itertools

import numpy as np
import pandas as pd
import pytest

from lowcit.data import read_dataset
from lowcit.families import Families
from lowcit.independence.choice import default_test
from lowcit.independence.protocol import P_VALUE
from lowcit.support.warnings import silenced
from lowcit.support.workers import Workers
from tests.cases import with_gaps

ROWS, COPIES, ALPHA = 600, 8, 0.05
RECORDINGS = {
    "binary": lambda x: x > 0.6,
    "nominal": lambda x: np.array(list("cadb"))[np.digitize(x, [-0.8, 0, 1])],
    "ordinal": lambda x: pd.qcut(x, 5),
    "normal": lambda x: x,
    "skewed": lambda x: np.exp(1.5 * x),
    "zeros": lambda x: np.maximum(x, 0),
}
DESIGNS = ["complete", "missing", "weighted"]


def p_values(given_kinds, design, seed=0):
    """For each pair of kinds, those of many pairs of columns that only the given ones link."""
    rng = np.random.default_rng(seed)
    columns, signal = {}, np.zeros(ROWS)
    for at, kind in enumerate(given_kinds):
        columns[f"z{at}"] = cells = RECORDINGS[kind](rng.normal(size=ROWS))
        ranks = pd.Series(cells).astype("category").cat.codes.rank(pct=True).to_numpy()
        signal += 2 * (ranks - 0.5) + 3 * (ranks - 0.5) ** 2
    given = list(columns)
    for kind, copy in itertools.product(RECORDINGS, range(COPIES)):
        columns[f"{kind}{copy}"] = RECORDINGS[kind](signal - signal.mean() + rng.normal(size=ROWS))
    frame = with_gaps(pd.DataFrame(columns), 0.15 * (design == "missing"))
    with silenced():
        weights = rng.lognormal(0, 0.7 * (design == "weighted"), ROWS)
        dataset = read_dataset(frame.assign(w=weights), weights="w")
    test, found = default_test(Families.of(dataset), ALPHA), {}
    for a, b in itertools.combinations_with_replacement(RECORDINGS, 2):
        ends = [(f"{a}{i}", f"{b}{j}") for i, j in itertools.combinations(range(COPIES), 2)]
        queries = [[dataset.labels.index(label) for label in (*given, *own)] for own in ends]
        found[a, b] = test.run(np.array(queries), Workers())[:, P_VALUE]
    return pd.DataFrame(found)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    "given",
    [(), *((kind,) for kind in RECORDINGS), ("nominal", "skewed"), ("normal", "ordinal", "binary")],
    ids="+".join,
)
def test_the_level_holds(given, design):
    rejected = p_values(given, design) <= ALPHA
    # 588 tests in all and 28 for each pair of kinds; the bounds are their binomial 0.9999 points.
    assert rejected.sum().sum() <= 51
    assert rejected.sum().max() <= 8


@pytest.mark.parametrize("design", DESIGNS)
def test_the_test_is_not_timid(design):
    assert (p_values((), design) <= ALPHA).to_numpy().mean() > 0.01


@pytest.mark.parametrize(
    "kinds", list(itertools.combinations_with_replacement(RECORDINGS, 2)), ids="+".join
)
def test_a_conditional_dependence_is_found(kinds):
    z, shared, *noise = np.random.default_rng(0).normal(size=(4, ROWS))
    x, y = (
        RECORDINGS[kind]((z + shared + own) / 1.7) for kind, own in zip(kinds, noise, strict=True)
    )
    test = default_test(Families.of(read_dataset(pd.DataFrame({"x": x, "y": y, "z": z}))), ALPHA)
    assert test.run(np.array([[2, 0, 1]]), Workers())[0, P_VALUE] < 1e-4


def common_cause(mechanism, rows, rng):
    """Some columns, and the signal that they send to each of their children."""
    a, b = rng.normal(size=(2, rows))
    risks, shop = rng.integers(2, size=(5, rows)), rng.integers(150, size=rows)
    return {
        "threshold": ({"a": a}, 2.0 * (a > 0.6)),
        "peaks": ({"a": a}, 2 * np.exp(-(((abs(a) - 1) / 0.2) ** 2))),
        "product": ({"a": a, "b": b}, a * b),
        "risks": (dict(zip("abcde", risks, strict=True)), risks.sum(axis=0) - 2.5),
        "shops": ({"a": shop.astype(str)}, rng.normal(size=150)[shop]),
    }[mechanism]


@pytest.mark.parametrize("rows", [2_000, 40_000])
@pytest.mark.parametrize("mechanism", ["threshold", "peaks", "product", "risks", "shops"])
def test_the_level_holds_under_mechanisms_that_no_cubic_follows(mechanism, rows):
    rng = np.random.default_rng(0)
    given, signal = common_cause(mechanism, rows, rng)
    children = {f"m{at}": signal + rng.normal(size=rows) for at in range(4)}
    children |= {f"y{at}": rng.logistic(size=rows) < 1.5 * signal for at in range(4)}
    dataset = read_dataset(pd.DataFrame(given | children))
    ends = itertools.combinations(children, 2)
    queries = np.array([list(map(dataset.labels.index, (*given, *two))) for two in ends])
    found = default_test(Families.of(dataset), ALPHA).run(queries, Workers())[:, P_VALUE]
    assert (found <= ALPHA).sum() <= 5  # of 28; the binomial 0.998 point
    assert found.min() > 1e-4
