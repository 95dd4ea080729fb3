"""The default test keeps its level, and has power, on every mix of kinds."""

import itertools

import numpy as np
import pandas as pd
import pytest

from lowcit.data import read_dataset
from lowcit.families import choose_features
from lowcit.independence.choice import default_test
from lowcit.independence.protocol import P_VALUE
from lowcit.independence.regression import covariance_test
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
    test, found = default_test(choose_features(dataset), ALPHA), {}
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
    test = default_test(
        choose_features(read_dataset(pd.DataFrame({"x": x, "y": y, "z": z}))), ALPHA
    )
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
    found = default_test(choose_features(dataset), ALPHA).run(queries, Workers())[:, P_VALUE]
    assert (found <= ALPHA).sum() <= 5  # of 28; the binomial 0.998 point
    assert found.min() > 1e-4


@pytest.mark.parametrize("rows", [600, 4_000, 12_000])
@pytest.mark.parametrize("function", ["sum of two", "sum of five", "product", "shifted sum"])
def test_the_level_holds_where_one_function_nearly_fixes_both_ends(function, rows):
    rng = np.random.default_rng(0)
    z, group = rng.normal(size=(5, rows)), rng.integers(3, size=rows)
    given, signal = {
        "sum of two": (z[:2], z[0] + z[1]),
        "sum of five": (z, z.sum(axis=0)),
        "product": (z[:2], z[0] * z[1]),
        "shifted sum": ([*z[:2], np.array(list("abc"))[group]], z[0] + z[1] + group - 1),
    }[function]
    given = {f"z{at}": cells for at, cells in enumerate(given)}
    kinds = itertools.product(["normal", "binary", "ordinal", "nominal"], range(2))
    ends = {f"{k}{at}": RECORDINGS[k](signal + rng.normal(size=rows) / 2) for k, at in kinds}
    # These two share 6 standard errors' worth of their noise.
    noise, share = rng.normal(size=(3, rows)), 6 / rows**0.5
    linked = signal + (share**0.5 * noise[0] + (1 - share) ** 0.5 * noise[1:]) / 2
    dataset = read_dataset(pd.DataFrame(given | ends | dict(zip("xy", linked, strict=True))))
    pairs = [*itertools.combinations(ends, 2), "xy"]
    queries = np.array([list(map(dataset.labels.index, (*given, *two))) for two in pairs])
    *null, true = default_test(choose_features(dataset), ALPHA).run(queries, Workers())[:, P_VALUE]
    assert sum(p_value <= ALPHA for p_value in null) <= 5  # of 28; the binomial 0.998 point
    assert min(null) > 1e-4 > true


def test_the_difference_of_two_nearly_equal_columns_is_allowed_for():
    start, length, *noise = np.random.default_rng(0).normal(size=(4, 3_000))
    columns = [start, start + length / 2_000, length + noise[0], length + noise[1]]
    families = choose_features(read_dataset(np.column_stack(columns)))
    assert covariance_test(families, [0, 1, 2, 3], None, ())[P_VALUE] > ALPHA
    assert covariance_test(families, [0, 2, 3], None, ())[P_VALUE] < 1e-20


def test_the_level_nearly_holds_given_a_sum_of_long_tailed_causes():
    rejected = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        causes = rng.lognormal(size=(3, 5_000))
        ends = causes.sum(axis=0) + rng.normal(size=(2, 5_000))
        test = default_test(choose_features(read_dataset(np.vstack([causes, ends]).T)), ALPHA)
        rejected += test.run(np.arange(5)[None], Workers())[0, P_VALUE] <= ALPHA
    assert rejected <= 6  # half were, with the sum sought among the normal scores alone
