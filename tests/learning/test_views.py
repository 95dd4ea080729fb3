"""Parts of a picture, and the lags in each view."""

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lowcit

STEPS = np.random.default_rng(0).normal(size=(1000, 6))
CHAIN = pd.DataFrame(STEPS.cumsum(axis=1), columns=list("abcdef"))
LEARNERS = [lowcit.learn, lowcit.learn_pag, lambda data: lowcit.stability(data, resamples=3)]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(axes):
    lines = next(found for found in axes.collections if found.get_gid() == "edges")
    return "".join(sorted(text.get_text() for text in axes.texts)), len(lines.get_paths())


@pytest.mark.parametrize("learn", LEARNERS)
def test_a_focus_shows_its_neighbours(learn):
    result = learn(CHAIN)
    assert drawn(result.plot(focus="c")) == ("bcd", 2)
    assert drawn(result.plot(focus=["a", "f"])) == ("abef", 2)
    with pytest.raises(ValueError, match="unknown columns: 'cd'"):
        result.plot(focus="cd")


def test_a_focus_goes_with_tiers_tuples_and_a_comparison():
    result = lowcit.learn(CHAIN, knowledge=lowcit.Knowledge(tiers=[["a"], ["e"], ["f"]]))
    assert drawn(result.plot(focus="a")) == ("abtier 1", 1)
    other = nx.DiGraph(["ab", "ad"])
    other.add_nodes_from(CHAIN)
    assert drawn(result.plot(focus="a", against=other)) == ("abdtier 1", 2)
    labels = pd.Index([(label, 0) for label in CHAIN], tupleize_cols=False)
    assert drawn(lowcit.learn(CHAIN.set_axis(labels, axis=1)).plot(focus=("a", 0)))[1] == 1


@pytest.mark.filterwarnings("ignore:.*a copy")
def test_unlikely_edges_can_be_left_out():
    result = lowcit.learn(CHAIN.assign(g=CHAIN.a)[list("abcg")])
    likely = (result.edges.edge_probability >= 0.9).sum()
    assert drawn(result.plot(min_probability=0.9)) == ("abcg", likely) and likely < 3
    with pytest.raises(ValueError, match="from 0 to 1"):
        result.plot(min_probability=95)
    with pytest.raises(ValueError, match="only a score"):
        lowcit.learn(CHAIN, score=None).plot(min_probability=0.5)


@pytest.fixture(scope="module")
def series():
    """Ads act on sales two steps later, and sales on stock at once."""
    ads, sales, stock = np.random.default_rng(0).normal(size=(3, 1500))
    for step in range(2, 1500):
        ads[step] += 0.7 * ads[step - 1]
        sales[step] += 0.8 * ads[step - 2]
    return pd.DataFrame({"day": range(1500), "ads": ads, "sales": sales, "stock": stock + sales})


def test_lags_are_shown_but_are_no_nodes_of_the_graphs(series):
    result = lowcit.learn(series, time="day")
    lagged = result.lagged[["source", "target", "lag"]].to_numpy().tolist()
    assert lagged == [["ads", "ads", 1], ["ads", "sales", 2]] and result.rows == len(series)
    assert list(result.cpdag.edges) == list(result.dag.edges) == [("sales", "stock")]
    for labels in (result.kinds, result.order, result.dag, result.cpdag, result.prior_graph):
        assert set(labels) == set(series)
    sets = result.separating_sets()
    assert set().union(*sets, *sets.values()) <= set(series)
    assert len(result.to_causallearn().G.nodes) == 4 and result.conflicts.empty
    assert "approximation" not in repr(result)
    for text in (repr(result), result.to_dot(), result.to_html(), result.explain("sales", "ads")):
        assert "ads[t-2]" in text
    assert drawn(result.plot(focus="sales")) == ("ads[t-2]salesstock", 2)
    assert list(lowcit.learn(CHAIN).lagged) == list(result.lagged)


def test_a_pag_and_resamples_keep_their_lags_apart_from_their_edges(series):
    pag = lowcit.learn_pag(series, time="day")
    assert pag.marks == {("sales", "stock"): "arrow", ("stock", "sales"): "tail"}
    assert len(pag.to_causallearn().nodes) == 4 and "ads[t-2]" in pag.to_dot()
    found = lowcit.stability(series, time="day", resamples=4)
    assert list(found.consensus.edges) == [("sales", "stock")] and set(found.consensus) == set(
        series
    )
    for view in (pag, found):
        lagged = view.lagged[["source", "target", "lag", "sign"]].to_numpy().tolist()
        assert lagged == [["ads", "ads", 1, 1], ["ads", "sales", 2, 1]]
        assert drawn(view.plot(focus="sales")) == ("ads[t-2]salesstock", 2)
    assert found.lagged.frequency.tolist() == [1, 1]
    assert list(lowcit.learn_pag(CHAIN).lagged) == list(pag.lagged)
    assert list(lowcit.stability(CHAIN, resamples=1).lagged) == list(found.lagged)


def test_a_direction_that_a_lag_settles_is_not_credited_to_knowledge(series):
    text = lowcit.learn(series, time="day").explain("sales", "stock")
    assert "follows from the effects of earlier rows" in text
