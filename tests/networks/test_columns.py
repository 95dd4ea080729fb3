"""States, bins, and which network each mix of columns gets."""

import io
import itertools
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork
from scipy import stats

import lowcit
from lowcit.data import read_dataset
from lowcit.networks import Schema
from tests.cases import base_table, gaussian_table

NORMAL = np.random.default_rng(0).normal(size=(3, 2000))
DAYS = pd.to_timedelta(np.arange(2000) % 700, unit="D")


def discretize(cells, new=None):
    frame = pd.DataFrame({"x": cells})
    schema = Schema.of(read_dataset(frame, kinds={"x": "continuous"}))
    return schema.discretize(nx.DiGraph(), frame if new is None else pd.DataFrame({"x": new})).x


def test_a_mixed_table_is_fitted_and_queried(fitted):
    group = np.arange(2000) % 3
    frame = pd.DataFrame(
        {
            "group": pd.Categorical(group),
            "y": 3 * (group == 1) + NORMAL[0],
            "id": [f"case{at}" for at in range(2000)],
            "day": pd.Timestamp("2020-01-01") + DAYS,
            "same": 2.5,
            "note": group,
        }
    )
    network = fitted(frame, [("group", "y"), ("note", "y")], {"note": "ignored"})
    assert isinstance(network, DiscreteBayesianNetwork) and network.check_model()
    assert network.get_cardinality() == {"group": 3, "y": 7, "day": 7, "same": 1}
    evidence = {"y": discretize(frame.y, [3.5])[0]}
    assert VariableElimination(network).query(["group"], evidence).values[1] > 0.95


def test_continuous_columns_give_lines_without_constants_and_identifiers(fitted):
    frame = pd.DataFrame({"wait": DAYS, "y": 2 * DAYS.days + NORMAL[0], "same": "a"})
    network = fitted(frame.assign(id=[f"case{at}" for at in range(2000)]), [("wait", "y")])
    assert isinstance(network, LinearGaussianBayesianNetwork) and list(network) == ["wait", "y"]
    assert network.get_cpds("y").beta[1] == pytest.approx(2 / 86_400, rel=1e-3)


def test_a_category_is_never_a_gaussian():
    frame = gaussian_table().assign(A=lambda table: pd.Categorical((table.A > 0).astype(int)))
    network = lowcit.learn(frame, test="fisherz").to_pgmpy(frame)
    assert network.states["A"] == [0, 1]


def test_discretize_agrees_with_the_network_whatever_rows_that_was_fitted_to():
    frame = gaussian_table()
    result = pickle.loads(pickle.dumps(lowcit.learn(frame)))
    rows = frame[:300] + 1
    network, binned = result.to_pgmpy(rows, binned=True, prior=None), result.discretize(rows)
    assert {label: list(cells.cat.categories) for label, cells in binned.items()} == network.states
    assert network.get_cpds("A").values == pytest.approx(binned.A.value_counts(sort=False) / 300)
    assert result.discretize(binned).equals(binned)
    assert result.to_pgmpy(binned, binned=True, prior=None).cpds == network.cpds
    assert result.discretize(rows[["C"]].assign(other=1)).equals(binned[["C"]])
    assert len(pickle.dumps(result.schema)) < frame.memory_usage().sum() / 2


def test_states_are_as_declared_seen_or_not():
    frame, names = base_table(), ["low", "mid", "high", "top"]
    frame["C"] = pd.Categorical.from_codes(frame.C, names, ordered=True)
    result = lowcit.learn(frame)
    network = result.to_pgmpy(frame)
    assert network.states["C"] == names
    assert 0 < VariableElimination(network).query(["C"]).values[3] < 0.01
    assert result.discretize(pd.DataFrame({"C": ["top", " low"]})).C.tolist() == ["top", "low"]


def test_other_rows_keep_the_learned_states_and_add_their_own():
    frame = base_table()
    result = lowcit.learn(frame)
    other = frame[frame.E > 0].replace({"E": {2: 7}})
    assert result.to_pgmpy(other).states["E"] == [0, 1, 2, 7]
    with pytest.warns(lowcit.LowcitWarning, match=r"made missing in 'E' \(7\)"):
        assert result.discretize(other).E.isna().equals(other.E == 7)
    for retyped in (frame.astype(str), frame.astype(float)):
        assert result.discretize(retyped).equals(result.discretize(frame))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
@pytest.mark.parametrize("values", [NORMAL[0], np.exp(3 * NORMAL[0]), 1e6 + NORMAL[0]])
def test_bins_are_equally_full_and_their_names_are_exact(values, scale):
    binned = discretize(values * scale)
    assert binned.value_counts(normalize=True).to_numpy() == pytest.approx(1 / 7, abs=0.03)
    cuts = [float(name.split()[-1].strip("<=")) for name in binned.cat.categories[:-1]]
    assert (binned.cat.codes == pd.cut(values * scale, [-np.inf, *cuts, np.inf]).codes).all()
    assert discretize(values * scale, [-1e300, 1e300, None]).cat.codes.tolist() == [0, 6, -1]


@pytest.mark.parametrize("rest", [abs(NORMAL[0]), NORMAL[0], -abs(NORMAL[0])])
def test_a_pile_of_zeros_gets_a_bin_to_itself(rest):
    values = np.where(NORMAL[1] < 0.5, 0, rest)
    binned = discretize(values)
    assert (binned == binned[values == 0].iloc[0]).tolist() == (values == 0).tolist()
    assert binned.nunique() == 7


@pytest.mark.parametrize("seed", range(5))
def test_bins_of_tied_values_have_the_greatest_entropy(seed):
    counts = np.random.default_rng(seed).integers(3, 40, 10)
    found = discretize(np.arange(10).repeat(counts)).value_counts()
    splits = itertools.combinations(range(1, 10), len(found) - 1)
    best = max(stats.entropy(np.add.reduceat(counts, [0, *split])) for split in splits)
    assert len(found) > 2 and stats.entropy(found) == pytest.approx(best)


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (pd.Timestamp("2020-01-01") + DAYS, r"<=2020-0\d-\d\d"),
        (pd.Timestamp("1520-01-01").as_unit("s") + DAYS.as_unit("s"), r"<=1520-0\d-\d\d"),
        (pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + DAYS, r"<=2020-0\d-\d\d"),
        ((pd.Timestamp("2020-01-01") + DAYS).date, r"<=2020-0\d-\d\d"),
        (DAYS, r"<=\d+ days"),
    ],
)
def test_dates_and_durations_are_cut_at_whole_days(cells, first):
    binned = discretize(cells)
    assert binned.cat.categories.str.fullmatch(first)[0]
    assert binned[:700].is_monotonic_increasing and binned.nunique() == 7
    saved = pd.read_csv(io.StringIO(pd.DataFrame({"x": cells}).to_csv())).x
    assert discretize(cells, saved).equals(binned)


def test_text_among_measurements_is_refused():
    with pytest.raises(ValueError, match="'x' is continuous.*'high'"):
        discretize(NORMAL[0], [1.5, "high"])


def test_a_node_with_many_parents_gets_fewer_bins(fitted):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 11)))
    network = fitted(frame, [(parent, 0) for parent in range(1, 10)], binned=True)
    assert network.get_cpds(0).values.shape == (3,) * 10
    assert network.get_cardinality(10) == 8


@pytest.mark.parametrize(
    ("child", "named"),
    [
        (lambda a, b, noise: a**2 + b + noise, "'a' -> 'y'."),
        (lambda a, b, noise: a * b + noise, "'a' -> 'y', 'b' -> 'y'."),
        (lambda a, b, noise: a + np.exp(b) * noise, "'b' -> 'y'."),
    ],
    ids=["curve", "interaction", "spread"],
)
def test_an_arrow_that_is_no_line_is_named(fitted, child, named):
    frame = pd.DataFrame({"a": NORMAL[0], "b": NORMAL[1], "y": child(*NORMAL)})
    with pytest.warns(lowcit.LowcitWarning, match=f"cannot represent {named} Pass binned=True"):
        fitted(frame, ["ay", "by"])


def test_skew_and_a_slight_bend_are_still_lines(fitted):
    a, b, noise = np.exp(NORMAL[0]), NORMAL[1], np.exp(NORMAL[2])
    frame = pd.DataFrame({"a": a, "b": b, "y": a + b + 0.1 * b**2 + noise})
    assert fitted(frame, ["ay", "by"]).get_cpds("y").beta[1:] == pytest.approx([1, 1], abs=0.1)


def test_cuts_within_a_second_are_named_exactly():
    cells = pd.Timestamp("2020-01-01") + pd.to_timedelta(NORMAL[0] / 100, unit="s")
    names = discretize(cells).cat.categories
    assert all(pd.Timestamp(name[-26:]).microsecond % 10 == 0 for name in names)
