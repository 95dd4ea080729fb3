"""Networks in pgmpy's hands, and in files that other programs read."""

import itertools
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from scipy import stats

import lowcit
from lowcit.pgmpy import LowCIT
from tests.cases import base_table, gaussian_table

NORMAL = np.random.default_rng(0).normal(size=(3, 2000))
FORMATS = pytest.mark.parametrize(
    ("suffix", "filetype"), [("bif", "bif"), ("bifxml", "xmlbif"), ("net", "net")]
)


def assert_read_back(network, labels, path, filetype):
    """By both programs. The labels form a chain; returns pgmpy's reading."""
    loaded = DiscreteBayesianNetwork.load(str(path), filetype)
    nodes = list(nx.topological_sort(loaded))
    other = pytest.importorskip("pyagrum").loadBN(str(path))
    for label, node in zip(labels, nodes, strict=True):
        table = network.get_cpds(label).values
        assert loaded.get_cpds(node).values == pytest.approx(table, abs=1e-6)
        assert other.cpt(node).toarray() == pytest.approx(table.T, abs=1e-6)
        assert list(other[node].labels()) == loaded.states[node]
    return loaded


@FORMATS
def test_bins_stay_distinct_and_in_order(fitted, tmp_path, suffix, filetype):
    ranks = stats.rankdata(NORMAL[0])
    frame = pd.DataFrame(
        {
            "even": (ranks - 1000.5) / 360,
            "tiny": NORMAL[0] / 1e7,
            "huge": (NORMAL[0] + NORMAL[1]) * 1e20,
            "day": pd.Timestamp(0) + pd.to_timedelta(ranks, unit="min"),
            "wait": pd.to_timedelta(NORMAL[1].round(2), unit="D"),
        }
    )
    network = fitted(frame, itertools.pairwise(frame), binned=True)
    network.save(path := tmp_path / f"network.{suffix}", filetype)
    loaded = assert_read_back(network, frame, path, filetype)
    assert loaded.states["even"][:2] == ["le_m1p96", "m1p96_to_m1p2"]
    saved, binned = network.discretize(frame, saved=True), network.discretize(frame)
    for label in frame:
        assert list(saved[label].cat.categories) == loaded.states[label]
        assert saved[label].cat.codes.equals(binned[label].cat.codes)


@FORMATS
@pytest.mark.parametrize(
    "labels",
    [
        ["a root", "b (cm)", "c, d", "e|f", "größe"],
        [0, 1, 2, 3, "1e5"],
        ["x", "X", "defaulted", "table1", "年齢"],
        ["data", "type", "lymph node", "net", "probability"],
        ["my variable", "probability of rain", "network_a", "states", "potential_b"],
    ],
    ids=lambda labels: str(labels[0]),
)
def test_awkward_names_stay_in_the_network_and_survive(fitted, tmp_path, labels, suffix, filetype):
    table = base_table(500)
    states = [
        pd.interval_range(-1.5, 1.5),
        ["a, b", "a; b", '{"c"} // (d)'],
        ["/* x", "y */", "two\nlines"],
        ["default", "1e5", -1],
        ["да", "нет", "<5"],
    ]
    columns = [pd.Categorical.from_codes(table[c], s) for c, s in zip("CDEDC", states, strict=True)]
    frame = pd.DataFrame(dict(zip(labels, columns, strict=True)))
    network = fitted(frame, itertools.pairwise(labels))
    assert [network.states[label] for label in labels] == list(map(list, states))
    with pytest.warns(lowcit.LowcitWarning, match="spells them differently"):
        pickle.loads(pickle.dumps(network.copy())).save(path := tmp_path / f"n.{suffix}", filetype)
    assert_read_back(network, labels, path, filetype)


def test_an_exported_network_bins_rows_without_the_result():
    frame = gaussian_table().assign(kind=lambda table: np.where(table.A > 0, "up", "down"))
    result = lowcit.learn(frame)
    network = pickle.loads(pickle.dumps(result.to_pgmpy(frame).copy()))
    binned = network.discretize(frame)
    assert binned.equals(result.discretize(frame))
    assert (network.cut_points["C"].searchsorted(frame.C) == binned.C.cat.codes).all()
    evidence = binned[["C"]].iloc[0].to_dict()
    assert VariableElimination(network).query(["D"], evidence).values.sum() == pytest.approx(1)


def test_a_gaussian_network_takes_times_and_columns_of_any_size(fitted):
    plain = gaussian_table()[list("CDE")]
    sizes = pd.Series({"C": 2.6e7, "D": 1e-5, "E": 5e4})
    frame = (plain * sizes).assign(C=lambda table: pd.to_datetime(table.C + 1.6e9, unit="s"))
    network, right = fitted(frame, ["CD", "DE"]).copy(), fitted(plain, ["CD", "DE"])
    mean, covariance = right.to_joint_gaussian()
    density = stats.multivariate_normal(mean, covariance).logpdf(plain) - np.log(sizes).sum()
    assert network.log_likelihood(frame) == pytest.approx(density.sum())
    guesses = network.predict(frame[["C", "E"]]).D / sizes.D
    assert guesses.to_numpy() == pytest.approx(right.predict(plain[["C", "E"]]).D, abs=1e-5)
    drawn = network.simulate(4000, seed=0)[list("CDE")]
    assert (drawn / sizes).cov().to_numpy() == pytest.approx(covariance, rel=0.1)
    assert network.log_likelihood(drawn) / 4000 == pytest.approx(density.mean(), abs=0.1)
    forced = network.simulate(4000, do={"D": 2e-5}, seed=0)
    assert forced.E.mean() / sizes.E == pytest.approx(right.get_cpds("E").beta @ [1, 2], abs=0.1)


@pytest.mark.parametrize("metric", [None, "structure_score"])
def test_a_score_honours_counts_and_weights(metric):
    rows = base_table()
    table = rows.value_counts().reset_index()
    right = LowCIT().fit(rows).score(rows, metric=metric)
    assert LowCIT(counts="count").fit(table).score(table, metric=metric) == pytest.approx(right)
    junk = rows.apply(np.random.default_rng(0).permutation)
    weighted = pd.concat([rows.assign(w=7.0), junk.assign(w=0.0)], ignore_index=True)
    assert LowCIT(weights="w").fit(weighted).score(weighted, metric=metric) == pytest.approx(right)
