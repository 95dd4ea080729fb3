"""`learn_pag` and `lowcit_fci` on sampled tables, and what their results offer."""

import inspect
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.graph.GraphNode import GraphNode
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.utils.cit import CIT
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge

import lowcit
from lowcit import Knowledge, learn_pag
from lowcit.causallearn import lowcit_fci

TRUE = {"x o-> a", "a <-> b", "y o-> b", "b --> z"}


def table(rows=4000, seed=0):
    x, y, hidden, *noise = np.random.default_rng(seed).normal(size=(6, rows))
    b = y + hidden + noise[1]
    return pd.DataFrame({"x": x, "a": x + hidden + noise[0], "b": b, "y": y, "z": b + noise[2]})


def states(rows=20_000):
    x, y, hidden, *noise = np.random.default_rng(0).integers(2, size=(6, rows))
    b = y + hidden + noise[1]
    return pd.DataFrame({"x": x, "a": x + hidden + noise[0], "b": b, "y": y, "z": b + noise[2]})


def drawn(pag):
    return {f"{edge.source} {edge.edge} {edge.target}" for edge in pag.edges.itertuples()}


@pytest.fixture(scope="module")
def pag():
    return learn_pag(table())


def test_the_arrow_that_mimics_a_hidden_cause_is_removed(pag):
    assert drawn(pag) == TRUE
    (extra,) = [ends for ends in pag.learned.dag.edges if ends not in pag.marks]
    assert "a graph without hidden causes needs an arrow" in pag.explain(*extra)


@pytest.mark.parametrize(
    "options",
    [{"score": None}, {"variant": "paper"}, {"test": "fisherz"}, {"order": list("xyabz")}],
    ids=str,
)
def test_other_ways_to_the_first_graph(options):
    assert drawn(learn_pag(table(), **options)) == TRUE


def test_a_callable_that_gives_p_values():
    data = table()
    fisher_z, at = CIT(data.to_numpy(), "fisherz"), data.columns.get_loc
    found = learn_pag(data, test=lambda x, y, given: fisher_z(at(x), at(y), list(map(at, given))))
    assert drawn(found) == TRUE
    assert found.learned.score is not None


def test_counts_equal_their_rows():
    data = states()
    counted = learn_pag(data.value_counts().reset_index(name="n"), counts="n")
    assert drawn(counted) == TRUE
    pd.testing.assert_frame_equal(counted.edges, learn_pag(data).edges)


def test_weights_undo_selection():
    data = table(20_000)
    chance = np.where(data.x + data.y > 0, 0.9, 0.2)
    sample = data.assign(w=1 / chance)[np.random.default_rng(1).random(len(data)) < chance]
    assert drawn(learn_pag(sample, weights="w")) == TRUE
    assert ("x", "y") in learn_pag(sample.drop(columns="w")).marks


def test_mixed_kinds_with_missing_cells():
    data = table().assign(z=lambda d: np.where(d.z > 0, "high", "low"), note=lambda d: d.x.round())
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.05)
    with pytest.warns(lowcit.LowcitWarning, match="missing"):
        found = learn_pag(data, kinds={"note": "ignored"})
    assert drawn(found) == TRUE
    assert (found.kinds["z"], found.kinds["note"]) == ("nominal", "ignored")


def test_a_copy_hangs_from_its_source_and_changes_no_mark():
    with pytest.warns(lowcit.LowcitWarning):
        found = learn_pag(table().assign(copy=lambda d: 2 * d.b, same=1))
    assert drawn(found) == TRUE | {"b o-o copy"}
    assert "copy is a copy of b" in found.explain("copy", "b")
    assert "takes no arrows" in found.explain("same", "b")


def test_the_order_of_the_columns_changes_nothing(pag):
    assert learn_pag(table().iloc[:, ::-1]).marks == pag.marks


def test_a_collider_too_weak_to_see_makes_no_cause():
    """The rows are too few to show that m is a collider, which must not make it a cause."""
    rng = np.random.default_rng(0)
    u, v, b, noise = rng.normal(size=(4, 3000))
    data = pd.DataFrame({"u": u, "v": v, "b": b, "m": 0.13 * (u + v + b) + noise})
    found = learn_pag(data)
    assert ("m", "b") in found.marks
    assert "tail" not in found.marks.values()


@pytest.mark.parametrize(
    ("knowledge", "edges"),
    [
        (None, {"a o-o b", "b o-o c"}),
        (Knowledge(required=[("a", "b")]), {"a --> b", "b --> c"}),
        (Knowledge(exogenous=["a"]), {"a --> b", "b --> c"}),
        (Knowledge(forbidden=[("b", "a")]), {"a o-> b", "b --> c"}),
        (Knowledge(tiers=[["c"], ["a", "b"]]), {"c o-> b", "b --> a"}),
    ],
)
def test_knowledge(knowledge, edges):
    chain = np.random.default_rng(0).normal(size=(2000, 3)).cumsum(axis=1)
    assert drawn(learn_pag(pd.DataFrame(chain, columns=list("abc")), knowledge=knowledge)) == edges


def test_knowledge_holds_against_the_data():
    against = Knowledge(required=[("a", "x"), ("x", "y")], forbidden=[("b", "z"), ("z", "b")])
    found = learn_pag(table(), knowledge=against)
    assert {"a --> x", "x --> y"} <= drawn(found)
    assert ("b", "z") not in found.marks


def test_cells_that_were_set_are_refused():
    data = table(500)
    with pytest.raises(ValueError, match="exogenous"):
        learn_pag(data, interventions=data > 2)
    assert learn_pag(data, interventions=data > 99).marks == learn_pag(data).marks


def test_max_order_bounds_every_test():
    for order in (0, 1):
        assert max(learn_pag(table(), max_order=order).tests_by_order) == order


def test_the_result_explains_itself(pag):
    assert pag.marks["b", "z"] == pag.marks["a", "b"] == "arrow"
    assert (pag.marks["z", "b"], pag.marks["a", "x"]) == ("tail", "circle")
    assert pag.edges.query("unconfounded").target.tolist() == ["z"]
    assert "b is no collider" in pag.explain("z", "b")
    assert "a and y are independent given nothing, but dependent given b" in pag.explain("a", "b")
    assert pag.explain("x", "y").startswith("separated: independent")
    assert "a <-> b" in repr(pag)
    with pytest.raises(ValueError, match="no column 'q'"):
        pag.explain("q", "a")


def test_it_pickles_and_draws(pag):
    copy = pickle.loads(pickle.dumps(learn_pag(table())))
    assert (copy.marks, repr(copy)) == (pag.marks, repr(pag))
    assert pag.to_dot().count("odot") == 2
    assert {text.get_text() for text in pag.plot().texts} >= set(pag.kinds)
    page = learn_pag(table().rename(columns={"x": "<script>"}))._repr_html_()
    assert "<img" in page
    assert "<script>" not in page


def test_a_graph_with_no_edges():
    found = learn_pag(table()[["x", "y"]])
    assert (found.marks, len(found.edges)) == ({}, 0)
    assert "found no edges" in found._repr_html_()


def test_lowcit_fci_returns_what_fci_does(pag):
    data = table().to_numpy()
    (ours, our_edges), (theirs, their_edges) = lowcit_fci(data), fci(data, alpha=0.01)
    assert ours.get_nodes() == theirs.get_nodes()
    assert ours.is_pag()
    assert np.array_equal(ours.graph, theirs.graph)
    assert np.array_equal(pag.to_causallearn().graph, theirs.graph)
    assert [(str(e), e.properties) for e in our_edges] == [
        (str(e), e.properties) for e in their_edges
    ]


def test_lowcit_fci_takes_the_arguments_of_fci(capsys):
    theirs = list(inspect.signature(fci).parameters)[1:-1]
    assert list(inspect.signature(lowcit_fci).parameters)[1 : len(theirs) + 1] == theirs
    known = BackgroundKnowledge().add_required_by_node(GraphNode("p"), GraphNode("q"))
    data = table().to_numpy()
    _, edges = lowcit_fci(data, "fisherz", 0.01, 2, -1, True, known, False, list("pqrst"))
    assert "p --> q" in map(str, edges)
    assert "q <-> r" in capsys.readouterr().out
    assert lowcit_fci(dataset=data)[0].get_num_edges() == 4
    with pytest.raises(ValueError, match="depth"):
        lowcit_fci(data, depth=-2)


def test_compare_takes_both_entry_points():
    truth = nx.DiGraph(map(tuple, ["xb", "yb", "bz"]))
    x, y, *noise = np.random.default_rng(0).normal(size=(4, 3000))
    data = pd.DataFrame({"x": x, "y": y, "b": (b := x + y + noise[0]), "z": b + noise[1]})
    scores = lowcit.compare({"pag": learn_pag, "fci": lowcit_fci}, data, truth=truth)
    assert scores.shd.tolist() == [0, 0]
    assert scores.arrow_precision.tolist() == [1, 1]


def test_no_adjustment_set_is_read_from_a_pag(pag):
    with pytest.raises(ValueError, match="PAG"):
        lowcit.find_adjustment_set(pag, "b", "z")
