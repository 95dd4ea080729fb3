"""Frequencies, survey weights and experiments."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lowcit
from tests import naive
from tests.cases import (
    BASE_ARROWS,
    Oracle,
    base_table,
    blank,
    learn_and_listen,
    mixed_table,
    pairs,
    random_dag,
    with_gaps,
)


def assert_same(one, other):
    assert (one.kinds, one.rows) == (other.kinds, other.rows)
    columns = one.edges.columns.drop("reason")
    pd.testing.assert_frame_equal(one.edges[columns], other.edges[columns], rtol=1e-3)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.filterwarnings("ignore:.*cells are missing")
def test_counts_equal_their_rows(learn, make_table, missing):
    table = with_gaps(make_table(600), missing).assign(n=np.arange(600) % 4)
    rows = table.loc[table.index.repeat(table.n)].assign(n=1)
    result = learn(table, counts="n")
    assert "n" not in result.dag and result.rows == 900
    assert_same(result, learn(rows, counts="n"))
    assert result.discretize(table).equals(learn(rows, counts="n").discretize(table))


@pytest.mark.parametrize(
    "options", [{}, {"variant": "paper"}, {"test": "g_sq"}, {"score": "k2"}], ids=str
)
def test_a_frequency_table_equals_its_rows(options):
    rows = base_table()
    table = rows.value_counts().reset_index()
    assert_same(lowcit.learn(table, counts="count", **options), lowcit.learn(rows, **options))


def test_a_frequency_table_is_resampled_by_case():
    rows = base_table(300)
    table = rows.value_counts().reset_index()
    by_counts = lowcit.stability(table, counts="count", resamples=5)
    pd.testing.assert_frame_equal(by_counts.edges, lowcit.stability(rows, resamples=5).edges)


@pytest.mark.parametrize("name", ["counts", "weights"])
def test_a_row_that_stands_for_nothing_changes_nothing(make_table, name):
    table = make_table(500).assign(n=np.arange(500) % 2 + 1)
    unseen = table[:50].assign(n=0, C=np.arange(50) + 100, D=np.nan)
    assert lowcit.learn(pd.concat([table, unseen]), **{name: "n"}).edges.p_value.tolist() == (
        pytest.approx(lowcit.learn(table, **{name: "n"}).edges.p_value.tolist(), 1e-3, 0)
    )


@pytest.mark.parametrize("times", [10**3, 10**7])
def test_huge_counts_are_not_expanded(times):
    chances = np.array([[0.8, 0.2], [0.3, 0.7]])
    table = pd.DataFrame(itertools.product((0, 1), repeat=3), columns=list("abc"))
    table["n"] = np.rint(500 * chances[table.a, table.b] * chances[table.b, table.c]) * times
    result = lowcit.learn(table, counts="n")
    assert (pairs(result.dag.edges), result.rows) == (pairs(["ab", "bc"]), 1000 * times)
    assert result.to_pgmpy(table).check_model()
    assert len(lowcit.stability(table, counts="n", resamples=3).consensus.edges) == 2
    assert lowcit.compare({0: lowcit.learn}, table, counts="n").edges.item() == 2


def test_the_scale_of_weights_means_nothing(learn, make_table):
    frame = make_table(600).assign(w=np.random.default_rng(1).uniform(0.5, 2, 600))
    assert_same(learn(frame, weights="w"), learn(frame.assign(w=1e6 * frame.w), weights="w"))
    assert_same(learn(frame.assign(w=7.5), weights="w"), learn(frame.drop(columns="w")))


def test_weights_undo_a_selection_that_makes_false_arrows(make_table):
    people = make_table(20_000)
    high = people[["A", "E"]].apply(lambda c: c.astype("category").cat.codes).rank(pct=True) > 0.5
    chance = np.where(high.A == high.E, 0.1, 0.4)
    frame = people.assign(w=1 / chance)[np.random.default_rng(1).random(20_000) < chance]
    assert pairs(lowcit.learn(frame.drop(columns="w")).dag.edges) > pairs(BASE_ARROWS)
    assert set(lowcit.learn(frame, weights="w").cpdag.edges) == BASE_ARROWS
    assert pairs(lowcit.stability(frame, weights="w", resamples=5).consensus.edges) == pairs(
        BASE_ARROWS
    )


@pytest.mark.parametrize("discrete", [True, False])
def test_uneven_weights_inflate_no_evidence(discrete):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.integers(3, size=(2000, 20)) if discrete else rng.normal(size=(2000, 20))
    )
    assert len(lowcit.learn(frame.assign(w=rng.lognormal(0, 1, 2000)), weights="w").edges) <= 2


def experiment(kind, targets, rows=6000):
    """The chain x > y > z, in which each row has one of the targets set."""
    rng, columns = np.random.default_rng(0), {}
    target, value = rng.choice(list(targets), rows), np.zeros(rows)
    for label in "xyz":
        if kind == "discrete":
            own = (value > 0) ^ (rng.random(rows) < (0.5 if label == "x" else 0.15))
            value = np.where(target == label, rng.integers(2, size=rows), own)
        else:
            value = np.where(target == label, 1, value) + rng.normal(size=rows)
        columns[label] = value
    if kind == "mixed":
        columns["z"] = np.array(list("qpr"))[np.digitize(value, [-0.5, 1])]
    return pd.DataFrame(columns), pd.DataFrame({t: target == t for t in targets.strip("-")})


every_kind = pytest.mark.parametrize("kind", ["discrete", "continuous", "mixed"])


@every_kind
@pytest.mark.parametrize(
    ("targets", "arcs"), [("-xyz", "xy yz"), ("-y", "xy yz"), ("-x", "xy yz"), ("-z", "xy yx yz")]
)
def test_experiments_direct_a_chain(learn, kind, targets, arcs):
    frame, mask = experiment(kind, targets)
    result = learn(frame, interventions=mask)
    assert set(result.cpdag.edges) == set(map(tuple, arcs.split()))
    assert "decided by an experiment" in result.explain("y", "z")


@every_kind
@pytest.mark.filterwarnings("ignore:.*cells are missing")
def test_experiments_serve_resampling_comparing_and_fitting(kind):
    frame, mask = experiment(kind, "-xyz")
    frame, chain = with_gaps(frame, 0.05), {("x", "y"), ("y", "z")}
    found = lowcit.stability(frame, interventions=mask, resamples=4)
    assert set(found.consensus.edges) == chain and (found.edges.forward[:2] == 1).all()
    assert lowcit.compare({0: lowcit.learn}, frame, truth=chain, interventions=mask).shd.item() == 0
    assert set(lowcit.learn(frame, interventions=mask).to_pgmpy(frame).edges) == chain


@every_kind
def test_a_column_that_was_always_set_has_no_parents(kind):
    frame, _ = experiment(kind, "-")
    result, _ = learn_and_listen(frame, interventions=pd.DataFrame({"y": [True] * len(frame)}))
    assert set(result.cpdag.edges) == {("y", "x"), ("y", "z")}
    assert learn_and_listen(frame, result.to_pgmpy)[0].check_model()


@pytest.mark.parametrize("test", ["gsq", "g_sq"])
def test_other_tests_leave_out_set_cells_too(test):
    frame, mask = experiment("discrete", "-xyz")
    result = lowcit.learn(frame, interventions=mask, test=test)
    assert set(result.cpdag.edges) == {("x", "y"), ("y", "z")}


def test_an_empty_mask_changes_nothing(make_table):
    frame = make_table(500)
    mask = pd.DataFrame(False, frame.index, frame.columns)
    assert_same(lowcit.learn(frame, interventions=mask), lowcit.learn(frame))


def test_interventional_classes_equal_brute_force():
    rng = np.random.default_rng(0)
    for _ in range(40):
        dag, order = random_dag(rng, 5, degree=2.8)
        mask = pd.DataFrame(rng.random((2, 5)) < 0.2).reindex(range(3), fill_value=False)
        table = blank(dag).reindex(range(3))
        result = lowcit.learn(table, test=Oracle(dag), order=order, interventions=mask)
        targets = [set(np.flatnonzero(row)) for row in mask.to_numpy()]
        assert set(result.cpdag.edges) == naive.interventional_class_arcs(dag, targets)


def test_a_mask_follows_its_rows_when_both_are_shuffled():
    frame, mask = experiment("mixed", "-xyz", 1000)
    shuffled = frame.sample(frac=1, random_state=0)
    expected = lowcit.learn(frame, interventions=mask)
    assert_same(lowcit.learn(shuffled, interventions=mask.loc[shuffled.index]), expected)


@every_kind
def test_an_exogenous_regime_directs_arrows_with_no_targets_known(learn, kind):
    frame, _ = experiment(kind, "-")
    shifted = (frame.x > 0) ^ (np.random.default_rng(1).random(len(frame)) < 0.3)
    knowledge = lowcit.Knowledge(exogenous=["site"])
    result = learn(frame.assign(site=np.where(shifted, "a", "b")), knowledge=knowledge)
    assert set(result.cpdag.edges) == {("site", "x"), ("x", "y"), ("y", "z")}
    assert "knowledge" in result.explain("y", "z")


def test_two_exogenous_columns_are_never_adjacent():
    result = lowcit.learn(mixed_table(), knowledge=lowcit.Knowledge(exogenous=["C", "D"]))
    assert result.dag.in_degree("C") == result.dag.in_degree("D") == 0
    assert nx.is_directed_acyclic_graph(result.dag)
    with pytest.raises(ValueError, match="exogenous"):
        lowcit.learn(base_table(), knowledge=lowcit.Knowledge([("A", "C")], exogenous="C"))


ONES = [1] * 99


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([-1, *ONES], {"weights": "w"}, "weights in 'w'"),
        ([None, *ONES], {"weights": "w"}, "weights in 'w'"),
        (0, {"weights": "w"}, "weights in 'w'"),
        ([np.inf, *ONES], {"counts": "w"}, "counts in 'w'"),
        (0.5, {"counts": "w"}, "whole numbers.*weights="),
        (10**12, {"counts": "w"}, "limit"),
        (1, {"counts": "v"}, "lacks the column 'v'"),
        (1, {"weights": np.ones(100)}, "label of a column"),
        (1, {"counts": "w", "weights": "w"}, "both"),
        (range(100), {"weights": "w", "test": "g_sq"}, "weights="),
        (1, {"interventions": pd.DataFrame({"A": [True]})}, "1 rows, but data has 100"),
        (1, {"interventions": pd.DataFrame({"Z": [True] * 100})}, "lacks: 'Z'"),
        (1, {"interventions": base_table(100)}, "only True and False"),
        (1, {"interventions": ["A"]}, "boolean DataFrame"),
    ],
)
def test_a_bad_design_is_refused_by_name(learn, cells, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        learn(base_table(100).assign(w=cells), **options)
