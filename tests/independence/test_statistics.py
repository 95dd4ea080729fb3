import itertools
import math

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from lowcit.data import read_dataset
from lowcit.families import choose_features
from lowcit.independence._tail_kernels import gamma_tail
from lowcit.independence.compiled import CompiledTest
from lowcit.independence.protocol import P_VALUE, Outcome
from lowcit.support.warnings import silenced
from lowcit.support.workers import Workers
from tests import naive
from tests.cases import base_table, gaussian_table, with_gaps

QUERIES = [("A", "B", []), ("A", "E", ["D"]), ("A", "B", ["C"]), ("B", "E", ["A", "C", "D"])]


@numba.njit
def tail(shape, x):
    return gamma_tail(shape, x)


def outcome_of(frame, name, x, y, given):
    with silenced():
        dataset = read_dataset(frame, "continuous" if name == "fisherz" else "nominal")
    query = np.array([[dataset.labels.index(label) for label in (*given, x, y)]])
    return Outcome(*CompiledTest(choose_features(dataset), name, 0.01).run(query, Workers())[0])


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize(("x", "y", "given"), QUERIES)
def test_discrete_statistics_equal_scipys(share, x, y, given):
    frame = with_gaps(base_table(400), share)
    tables = [pd.Series(t).unstack(fill_value=0) for t in naive.strata(frame, x, y, given)]
    for name, power in [("gsq", 0), ("chisq", 1), ("g_paper", 0)]:
        parts = [stats.chi2_contingency(t, correction=False, lambda_=power) for t in tables]
        freedom = sum(part.dof for part in parts)
        if name == "g_paper":
            states = frame.nunique()
            freedom = (states[x] - 1) * (states[y] - 1) * states[given].prod()
        found = outcome_of(frame, name, x, y, given)
        statistic = sum(part.statistic for part in parts)
        assert found.p_value == pytest.approx(stats.chi2.sf(statistic, freedom), rel=1e-6)
        bias = sum(part.dof for part in parts) / (2 * found.rows)
        unbiased = max(naive.information(frame, x, y, given) - bias, 0)
        assert found.strength == pytest.approx(unbiased, abs=bias / 2)
        assert found.rows == len(frame[[x, y, *given]].dropna())


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize(("x", "y", "given"), QUERIES)
def test_fishers_z_equals_a_regression(share, x, y, given):
    frame = with_gaps(gaussian_table(200), share) * [1e-150, 1, 1e150, 1, 1] + [0, 1e6, 0, 0, 0]
    complete = with_gaps(gaussian_table(200), share)[[x, y, *given]].dropna().to_numpy()
    design = np.column_stack([np.ones(len(complete)), complete[:, 2:]])
    residuals = complete[:, :2] - design @ np.linalg.lstsq(design, complete[:, :2])[0]
    r = stats.pearsonr(*residuals.T).statistic
    expected = 2 * stats.norm.sf(abs(math.atanh(r)) * math.sqrt(len(complete) - len(given) - 3))
    assert outcome_of(frame, "fisherz", x, y, given).p_value == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("shape", [0.001, 0.5, 3, 250.5, 1e5, 1e8])
def test_the_tail_equals_scipys(shape):
    for z in (-3, -0.5, 0, 1, 2.5, 8):
        x = max(shape + z * math.sqrt(shape), 1e-9)
        assert tail(float(shape), x) == pytest.approx(special.gammaincc(shape, x), rel=1e-5)


@pytest.mark.parametrize(
    ("xs", "ys"),
    [("aabb", "aabb"), ("aabbc", "aaabb"), ("aaabbc", "aabbcc"), ("aaabbcd", "aabbbbc")],
)
def test_the_calibrated_test_uses_the_exact_permutation_moments(xs, ys):
    values = [naive.centred_pearson(xs, shuffled) for shuffled in set(itertools.permutations(ys))]
    assert sum(values) == 0
    variance, third = (float(sum(v**k for v in values) / len(values)) for k in (2, 3))
    z, skew = float(naive.centred_pearson(xs, ys)) / variance**0.5, third / variance**1.5
    expected = max(stats.pearson3.sf(z, max(s, 0)) for s in (skew, min(skew, 8**0.5)))
    frame = pd.DataFrame({"x": list(xs), "y": list(ys)})
    assert outcome_of(frame, "calibrated", "x", "y", []).p_value == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("rows", [200, 3000])
@pytest.mark.parametrize("levels", [2, 10, 40, 200])
@pytest.mark.parametrize("skew", [1, 4])
def test_the_calibrated_test_holds_its_level_on_sparse_tables(rows, levels, skew):
    rng = np.random.default_rng(levels)
    frame = pd.DataFrame((rng.random((rows, 90)) ** skew * levels).astype(int))
    test = CompiledTest(choose_features(read_dataset(frame, "nominal")), "calibrated", 0.01)
    marginal = np.array(list(itertools.combinations(range(90), 2)))
    assert 0.002 < (test.run(marginal, Workers(), screening=True)[:, P_VALUE] <= 0.01).mean() < 0.02
    conditional = np.array([rng.permutation(90)[:3] for _ in range(2000)])
    assert (test.run(conditional, Workers(), screening=True)[:, P_VALUE] <= 0.01).mean() < 0.02


def test_a_test_is_degenerate_where_the_condition_determines_one_end():
    frame = base_table().assign(F=lambda table: table.C // 2)
    assert outcome_of(frame, "calibrated", "F", "D", ["C"]).degenerate
    assert not outcome_of(frame, "calibrated", "C", "D", ["F"]).degenerate
