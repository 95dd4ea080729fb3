import pickle
import re

import networkx as nx
import pydot
import pytest

import lowcit
from tests import papers
from tests.cases import BASE_ARROWS, Oracle, base_table, blank


@pytest.fixture(scope="module")
def result():
    return lowcit.learn(base_table())


def test_edges_has_a_row_for_each_arrow(result):
    assert list(result.edges) == [
        *("source", "target", "compelled", "p_value", "strength", "reason"),
        *("edge_probability", "direction_probability", "sign"),
    ]
    assert set(zip(result.edges.source, result.edges.target, strict=True)) == BASE_ARROWS
    assert result.edges.compelled.all()


def test_explain_speaks_the_users_words(result):
    ending = r", p = 0\.\d+ \(at level 0\.01\)\. An edge has probability <?0\.\d\d"
    assert re.fullmatch(f"separated: independent given D{ending}", result.explain("E", "C"))
    assert re.fullmatch(f"separated: independent{ending}", result.explain("A", "B"))
    assert re.search(
        r"The direction A -> C is .* data.*, with probability >?0\.[6-9]\d\.$",
        result.explain("C", "A"),
    )
    with pytest.raises(ValueError, match="no column 'Z'"):
        result.explain("A", "Z")


def test_a_free_direction_is_called_free():
    chain = base_table()[["C", "D", "E"]]
    assert not lowcit.learn(chain).edges.compelled.any()
    assert "chosen freely" in lowcit.learn(chain).explain("C", "D")
    assert "given order" in lowcit.learn(chain, order=list("CDE")).explain("C", "D")


def test_the_papers_propositions_are_named_in_words():
    dag = papers.FAN
    result = lowcit.learn(blank(dag), test=Oracle(dag), order=range(6), variant="paper")
    assert result.explain(0, 4) == "separated: independent given 1, 2 and 3"


def test_it_pickles_without_its_test():
    dag = papers.FAN
    result = lowcit.learn(blank(dag), test=lambda *query: Oracle(dag)(*query), order=range(6))
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_labels_stay_text_everywhere():
    labels = ["<b>bold</b>", 'say "a, b"', r"$\frac$", "<script>", "node"]
    result = lowcit.learn(base_table().set_axis(labels, axis="columns"))
    page = result._repr_html_()
    assert "<b>" not in page
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert all(label in repr(result) for label in labels)
    assert len(pydot.graph_from_dot_data(result.to_dot())[0].get_edges()) == 4
    axes = result.plot()
    axes.figure.canvas.draw()
    assert {text.get_text() for text in axes.texts} >= set(labels)


def test_a_difference_is_drawn_between_classes():
    result = lowcit.learn(base_table()[["C", "D", "E"]])
    legend = result.plot(against=nx.DiGraph([("E", "D"), ("D", "C")])).get_legend()
    counts = [re.search(r"\d+", text.get_text())[0] for text in legend.get_texts()]
    assert counts[0] == "2"
    assert set(counts[1:]) <= {"0"}


def test_convergence_needs_a_search(result):
    assert len(result.plot_convergence().lines[0].get_ydata()) == len(result.ordering.history)
    with pytest.raises(ValueError, match="was given"):
        lowcit.learn(base_table(), order=list("ABCDE")).plot_convergence()
