"""Parts of a picture, and the page."""

import html
import pickle
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lowcit
from tests.cases import wide_table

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


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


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


@pytest.mark.parametrize("learn", LEARNERS)
def test_a_page_stands_alone_and_its_labels_stay_text(learn):
    labels = ["<script>x</script>", "a & b", "--><b>", "$x$", "年齢", '"q"']
    text = learn(CHAIN.set_axis(labels, axis=1)).to_html()
    page = Page(text)
    assert text.isascii() and "svg" in page.tags and not {"script", "b"} & page.tags
    assert all(link.startswith("#") for link in page.links)
    assert all(page.texts.count(label) >= 2 for label in labels)


def test_a_page_has_the_warnings_the_kinds_and_the_fit():
    with pytest.warns(lowcit.LowcitWarning) as caught:
        result = lowcit.learn(CHAIN.assign(**{"<id>": [f"p{row}" for row in range(1000)]}))
    assert result.warnings == [str(warning.message) for warning in caught]
    text = result.to_html()
    assert html.escape(result.warnings[0]) in text and f"{result.misfit:.2f}" in text
    assert "<td>&lt;id&gt;</td><td>ignored</td>" in text
    assert pickle.loads(pickle.dumps(result)).to_html() == text


def test_a_large_graph_is_drawn_in_part_and_listed_whole():
    result = lowcit.learn(wide_table(500, 70)[0])
    text = result.to_html()
    assert f"60 strongest of the {len(result.edges)} edges" in text
    assert text.count("dependent") >= len(result.edges)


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


def test_a_pag_and_resamples_keep_to_what_happens_within_a_row(series):
    pag = lowcit.learn_pag(series, time="day")
    assert pag.marks == {("sales", "stock"): "arrow", ("stock", "sales"): "tail"}
    assert len(pag.to_causallearn().nodes) == 4 and "ads[t-2]" not in pag.to_dot()
    found = lowcit.stability(series, time="day", resamples=4)
    assert list(found.consensus.edges) == [("sales", "stock")] and set(found.consensus) == set(
        series
    )
