import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG

import lowcit
from lowcit import LowcitWarning, latent
from tests.latent.suggestions import tables
from tests.latent.suggestions.tables import CHILDREN, summary

EXPECTED = [(CHILDREN, 3)]


@pytest.fixture
def data():
    return tables.hidden_cause()


@pytest.fixture(scope="module")
def gain():
    return latent.suggest(tables.hidden_cause())[0].gain


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.iloc[::-1, ::-1],
        lambda data: data.map({0: "None", 1: " <b>", 2: "NA"}.get),
        lambda data: (7 - data).astype("Int64"),
        lambda data: data.astype(pd.CategoricalDtype([9, 2, 1, 0])),
    ],
    ids=["order", "text", "nullable", "categorical"],
)
def test_the_form_of_the_table_changes_nothing(data, gain, change):
    changed = change(data)
    before = changed.copy()
    found = latent.suggest(changed)
    assert (summary(found), found[0].gain) == (EXPECTED, gain)
    pd.testing.assert_frame_equal(changed, before)


def test_counts_stand_for_repeated_rows(data, gain):
    assert latent.suggest(data.value_counts().reset_index(), counts="count")[0].gain == gain


def test_forgotten_counts_are_pointed_out():
    table = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "count": [50, 7, 7, 50]})
    with pytest.warns(LowcitWarning, match="counts='count'"):
        assert latent.suggest(table) == []


def test_the_threads_change_nothing(data, gain):
    assert [latent.suggest(data, n_jobs=jobs)[0].gain for jobs in (1, 3)] == [gain, gain]


def test_a_huge_table_of_counts_gives_the_same_structure():
    patterns = np.array(list(itertools.product([0, 1], repeat=5)))
    ones = patterns.sum(axis=1)
    shares = 0.4 * 0.8**ones * 0.2 ** (5 - ones) + 0.6 * 0.3**ones * 0.7 ** (5 - ones)
    table = pd.DataFrame(patterns, columns=list("abcde")).assign(n=(10**7 * shares).round())
    assert summary(latent.suggest(table, counts="n")) == [(CHILDREN, 2)]


def test_weights_undo_an_oversampling():
    rng = np.random.default_rng(0)
    cause = rng.integers(2, size=4000)
    data = pd.DataFrame({name: tables.noisy(cause, rng, 2, 0.2) for name in "abcde"})
    (found,) = latent.suggest(data.assign(w=np.where(cause, 150.5, 50.2)), weights="w")
    assert found.children == CHILDREN and "w" not in found.graph
    assert found.fit.class_shares().min() == pytest.approx(0.25, abs=0.03)


def test_measurements_are_binned_and_named():
    rng = np.random.default_rng(0)
    cause = rng.integers(2, size=(1500, 1))
    data = pd.DataFrame(2 * cause + rng.normal(size=(1500, 5)), columns=list("abcde"))
    scale = pd.cut(data["e"], [-9, -0.5, 0.3, 1, 1.7, 2.5, 9], labels=list("zyxwvu"))
    data = data.assign(e=scale, note=rng.normal(size=1500))
    with pytest.warns(LowcitWarning, match="bins: 'a', 'b', 'c', 'd'\\."):
        (found,) = latent.suggest(data, kinds={"note": "ignored"})
    assert (found.children, found.states) == (CHILDREN, 2)
    assert found.kinds == dict.fromkeys("abcd", "continuous") | {"e": "ordinal", "note": "ignored"}
    assert found.fit.states["e"] == tuple("zyxwvu")
    binned = found.discretize(data)
    afresh = latent.fit(found.model, binned, restarts=8)
    assert found.fit.log_likelihood == pytest.approx(afresh.log_likelihood, abs=1e-3)
    assert found.to_pgmpy().states["a"] == list(binned["a"].cat.categories)


@pytest.mark.filterwarnings("ignore:Columns of measurements")
@pytest.mark.parametrize("seed", range(2))
def test_what_bins_take_from_a_measured_cause_is_not_a_hidden_one(seed):
    rng = np.random.default_rng(seed)
    cause = rng.normal(size=(3000, 1))
    assert latent.suggest(np.hstack([cause, cause + 0.5 * rng.normal(size=(3000, 5))])) == []


def test_knowledge_holds_in_every_graph(data):
    rules = {"required": [("z", "b")], "forbidden": [("x", "a")], "exogenous": ["c"]}
    (found,) = latent.suggest(data, knowledge=lowcit.Knowledge(**rules, tiers=[["y"], ["e"]]))
    assert found.children >= set("bde")
    for graph in (found.graph, found.rival, found.to_pgmpy()):
        assert graph.has_edge("z", "b") and not graph.has_edge("x", "a")
        assert not graph.has_edge("e", "y") and not graph.pred["c"]


def test_no_hidden_node_leads_back_to_an_earlier_tier():
    knowledge = lowcit.Knowledge(tiers=[list("abcde"), ["u", "v"]])
    found = latent.suggest(tables.with_parents(), knowledge=knowledge)
    assert found and not any(suggestion.parents & {"u", "v"} for suggestion in found)


def test_labels_are_kept_and_the_hidden_name_is_new(data):
    labels = {"a": "H1", "b": 7, "c": ("c", 1), "z": "H2"}
    data.columns = pd.Index([labels.get(name, name) for name in data], tupleize_cols=False)
    (found,) = latent.suggest(data)
    assert (found.name, found.children) == ("H3", {"H1", 7, ("c", 1), "d", "e"})
    assert set(found.to_pgmpy()) == {*data, "H3"}


def test_missing_cells_are_not_a_state(data):
    gaps = np.random.default_rng(0).random(data.shape) < 0.3
    with pytest.warns(LowcitWarning, match="cells are missing"):
        found = latent.suggest(data.astype(str).mask(gaps, " "))
    assert summary(found) == EXPECTED
    assert found[0].fit.states["a"] == ("0", "1", "2")


def test_a_cause_that_is_often_missing_is_not_a_hidden_one():
    data = tables.with_cause(rows=4000)
    data["cause"] = data["cause"].mask(np.random.default_rng(0).random(len(data)) < 0.5)
    with pytest.warns(LowcitWarning, match="'cause'"):
        assert latent.suggest(data) == []


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (lambda data: 1, "Constant"),
        (lambda data: None, "all missing"),
        (lambda data: data.index, "identifiers"),
        (lambda data: data["b"], "copy or a function"),
    ],
)
def test_an_odd_column_is_named_and_does_no_harm(data, cells, words):
    with pytest.warns(LowcitWarning, match=f"{words}.*'odd'"):
        assert summary(latent.suggest(data.assign(odd=cells))) == EXPECTED


@pytest.mark.parametrize("source", "ace")
@pytest.mark.filterwarnings("ignore:Some columns are a copy")
def test_a_copy_never_takes_its_sources_place(data, source):
    (found,) = latent.suggest(data.assign(odd=data[source]), random_state=ord(source))
    assert summary([found]) == EXPECTED
    assert found.to_pgmpy().check_model()


@pytest.mark.parametrize("make", [lambda r: r, lambda r: r.dag, lambda r: DAG(list(r.dag.edges))])
def test_a_dag_may_be_given_in_several_forms(data, make):
    result = lowcit.learn(data, n_jobs=1)
    arrows = set(result.dag.edges)
    assert summary(latent.suggest(data, make(result))) == EXPECTED
    assert set(result.dag.edges) == arrows


def test_tables_too_small_for_evidence_give_none(data):
    assert latent.suggest(data[["a"]]) == latent.suggest(data[["b", "c"]].to_numpy()) == []


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda d: latent.suggest(d.head(1)), ValueError, "one row"),
        (lambda d: latent.suggest(d[["a", "a", "b"]]), ValueError, "duplicate.*'a'"),
        (lambda d: latent.suggest(d, kinds={"Q": "ordinal"}), ValueError, "kinds names.*'Q'"),
        (lambda d: latent.suggest(d.assign(t=np.inf)), ValueError, "'t' holds an infinity"),
        (lambda d: latent.suggest("table.csv"), TypeError, "DataFrame"),
        (lambda d: latent.suggest(d, alpha=1), ValueError, "alpha"),
        (lambda d: latent.suggest(d, max_candidates=0), ValueError, "max_candidates"),
        (lambda d: latent.suggest(d, counts="n"), ValueError, "lacks the column 'n'"),
        (lambda d: latent.suggest(d, counts=d["a"]), TypeError, "counts must be the label"),
        (lambda d: latent.suggest(d.assign(n=-1), counts="n"), ValueError, "none negative"),
        (lambda d: latent.suggest(d, nx.DiGraph(["aQ"])), ValueError, "dag has nodes.*'Q'"),
        (lambda d: latent.suggest(d, nx.DiGraph(["ab", "ba"])), ValueError, "cycle"),
        (lambda d: latent.suggest(d, 0.05), TypeError, "dag must be"),
    ],
)
def test_bad_input_is_refused_by_name(data, call, error, words):
    with pytest.raises(error, match=words):
        call(data)
