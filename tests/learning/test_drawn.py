"""A graph that the user drew is judged by the rows, and is not changed."""

import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import lowcit
from lowcit.pgmpy.graphs import to_model
from tests.cases import BASE_ARROWS, base_table, gaussian_table, wide_table


def claims(result, kind):
    conflicts = result.conflicts[result.conflicts.knowledge == kind]
    return [frozenset(ends) for ends in zip(conflicts.source, conflicts.target, strict=True)]


def lagged(result):
    return set(result.lagged[["source", "target", "lag"]].itertuples(index=False, name=None))


def quietly(graph, data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lowcit.LowcitWarning)
        return lowcit.from_graph(graph, data, **options)


def adverts(rows=600):
    """Sales follow the adverts of two days before, and the price of the same day."""
    shocks, price, luck = np.random.default_rng(0).normal(size=(3, rows))
    ads = lfilter([1], [1, -0.6], shocks)
    sales = 0.6 * np.append([0, 0], ads[:-2]) - price + luck
    return pd.DataFrame({"day": range(rows), "ads": ads, "price": price, "sales": sales})


def test_the_true_graph_has_no_conflict_and_the_evidence_of_a_learned_one(make_table):
    data = make_table()
    result = lowcit.from_graph(BASE_ARROWS, data)
    assert set(result.dag.edges) == set(result.cpdag.edges) == BASE_ARROWS
    assert result.conflicts.empty
    assert (result.edges.edge_probability > 0.95).all()
    assert (result.edges.direction_probability == 1).all()
    learned = lowcit.learn(data).fit(data).score_samples(data)
    pd.testing.assert_series_equal(result.fit(data).score_samples(data), learned)


@pytest.mark.parametrize(
    "options",
    [{}, {"score": None}, {"variant": "paper", "test": "mixed"}, {"order": list("BACDE")}],
    ids=str,
)
def test_a_false_arrow_and_a_missed_one_are_named(make_table, options):
    drawn = BASE_ARROWS - {("D", "E")} | {("A", "D")}
    result = lowcit.from_graph(drawn, make_table(), **options)
    assert set(result.dag.edges) == drawn
    assert claims(result, "required") == [frozenset("AD")]
    assert claims(result, "absent")[0] == frozenset("DE")
    assert "no arrow between them, but they are dependent" in result.explain("D", "E")
    assert "without support" in result.explain("A", "D")
    assert result.dag.edges["A", "D"]["sign"] == 0
    assert result.ordering is None


@pytest.mark.parametrize("options", [{}, {"score": "bic-d"}], ids=str)
def test_the_probabilities_come_from_the_rows(options):
    drawn = BASE_ARROWS - {("D", "E")} | {("A", "D")}
    result = lowcit.from_graph(drawn, base_table(), **options)
    assert result.dag.edges["A", "D"]["edge_probability"] < 0.5
    assert result.dag.edges["C", "D"]["edge_probability"] > 0.95


def test_the_contradicted_pairs_are_those_of_partial_correlations():
    data, dag = wide_table(columns=40)
    dag.remove_edges_from(list(dag.edges)[::9])
    result = lowcit.from_graph(dag, data, test="fisherz")
    p_values = {}
    for place, node in enumerate(result.order):
        parents = list(dag.pred[node])
        for other in set(result.order[:place]) - set(parents):
            precision = np.linalg.inv(data[[node, other, *parents]].corr())
            r = precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
            z = np.arctanh(r) * np.sqrt(len(data) - len(parents) - 3)
            p_values[frozenset((node, other))] = 2 * stats.norm.sf(abs(z))
    expected = {ends for ends, p_value in p_values.items() if p_value < 0.01 / len(p_values)}
    assert len(p_values) == 40 * 39 / 2 - dag.number_of_edges()
    assert set(claims(result, "absent")) == expected


def test_an_oracle_judges_a_graph_too():
    truth = nx.DiGraph(list(BASE_ARROWS))

    def separated(x, y, given):
        return nx.is_d_separator(truth, x, y, set(given))

    drawn = BASE_ARROWS - {("D", "E")} | {("A", "D")}
    result = lowcit.from_graph(drawn, pd.DataFrame(columns=list("ABCDE")), test=separated)
    assert claims(result, "required") == [frozenset("AD")]
    assert frozenset("DE") in claims(result, "absent")


def test_an_arrow_that_shows_only_beside_another_has_support():
    a, b, flip = np.random.default_rng(0).random((3, 2000)) < [[0.5], [0.5], [0.1]]
    data = pd.DataFrame({"a": a, "b": b, "c": a ^ b ^ flip})
    assert lowcit.from_graph("a -> c <- b", data).conflicts.empty


def test_a_product_of_parents_raises_no_alarm():
    a, b, first, second = np.random.default_rng(0).normal(size=(4, 2000))
    data = pd.DataFrame({"a": a, "b": b, "c": a * b + a + b + first, "d": a * b + a - b + second})
    assert lowcit.from_graph("{a b} -> {c d}", data).conflicts.empty


def test_every_form_of_a_graph_is_read():
    data = gaussian_table(300)
    dag = nx.DiGraph(sorted(BASE_ARROWS))
    learned = lowcit.learn(data)
    forms = [
        dag,
        to_model(dag),
        learned,
        learned.edges,
        learned.to_dagitty(),
        learned.to_causallearn(),
        nx.to_numpy_array(dag, list("ABCDE")),
        "dag { A -> C <- B; C -> D -> E }",
    ]
    for graph in forms:
        assert set(lowcit.from_graph(graph, data).dag.edges) == BASE_ARROWS


def test_dagittys_text_finds_labels_that_are_not_text():
    data = gaussian_table(300).set_axis([0, 2.5, ("a", 1), "node", 'say "x"\n'], axis=1)
    result = lowcit.learn(data)
    assert set(lowcit.from_graph(result.to_dagitty(), data).dag.edges) == set(result.dag.edges)


def test_a_copy_that_the_graph_leaves_alone_is_a_conflict():
    data = base_table().assign(F=lambda table: table.E + 10)
    result = quietly(BASE_ARROWS, data)
    assert set(result.dag.edges) == BASE_ARROWS
    assert claims(result, "absent") == [frozenset("EF")]
    assert quietly([*BASE_ARROWS, ("E", "F")], data).conflicts.empty


def test_an_arrow_of_an_ignored_column_stays_untested():
    result = quietly(BASE_ARROWS, base_table(), kinds={"E": "ignored"})
    assert set(result.dag.edges) == BASE_ARROWS
    assert np.isnan(result.dag.edges["D", "E"]["edge_probability"])


@pytest.mark.parametrize("design", ["gaps", "counts", "weights", "experiments", "units"])
def test_a_graph_is_judged_under_every_design(design):
    rng = np.random.default_rng(1)
    data, options = gaussian_table(), {}
    if design == "gaps":
        data = base_table().mask(rng.random((3000, 5)) < 0.1)
    elif design == "counts":
        data, options = base_table().value_counts().reset_index(), {"counts": "count"}
    elif design == "weights":
        data, options = data.assign(w=rng.uniform(0.2, 3, len(data))), {"weights": "w"}
    elif design == "experiments":
        is_set = pd.DataFrame({"E": rng.random(len(data)) < 0.3})
        data["E"] = data.E.mask(is_set.E, data.A)
        options = {"interventions": is_set}
    else:
        person = np.arange(len(data)) // 10
        level = 3 * rng.normal(size=200)[person]
        data = data.assign(person=person, A=data.A + level, E=data.E + level)
        options = {"groups": "person"}
    assert quietly(BASE_ARROWS, data, **options).conflicts.empty
    wrong = quietly(BASE_ARROWS - {("C", "D")} | {("A", "B")}, data, **options)
    assert claims(wrong, "absent")[0] == frozenset("CD")
    assert claims(wrong, "required") == [frozenset("AB")]


def test_a_graph_without_lags_has_them_learned():
    result = lowcit.from_graph([("price", "sales")], adverts(), time="day")
    assert list(result.dag.edges) == [("price", "sales")]
    assert lagged(result) == {("ads", "ads", 1), ("ads", "sales", 2)}
    assert result.conflicts.empty
    again = lowcit.from_graph(result.to_dagitty(), adverts(), time="day")
    assert lagged(again) == lagged(result)
    assert again.conflicts.empty


def test_drawn_lags_are_judged_and_not_changed():
    data = adverts()
    drawn = [("price", "sales"), ("ads[t-1]", "ads"), ("price[t-9]", "sales")]
    result = lowcit.from_graph(drawn, data, time="day")
    assert lagged(result) == {("ads", "ads", 1), ("price", "sales", 9)}
    assert claims(result, "absent")[0] == {"ads[t-2]", "sales"}
    assert claims(result, "required") == [{"price[t-9]", "sales"}]
    assert result.fit(data).score_samples(data).notna().all()
    assert "price[t-9]" in str(result)


def test_a_drawn_graph_settles_an_effect():
    data = gaussian_table()[["C", "D"]]
    effect = lowcit.estimate_effect(lowcit.from_graph("C -> D", data), data, "C", "D")
    assert effect.interval[0] < 1 < effect.interval[1]


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ("ads -> price -> sales -> ads", {}, "cycle: 'ads' -> 'price' -> 'sales' -> 'ads'"),
        ([("ads", "ads")], {}, "cycle"),
        ([("ads", "sales"), ("sales", "ads")], {}, "no one direction"),
        ([("ads", "Sales")], {}, "names 'Sales', but the table's variables are 'day', 'ads'"),
        ([{"ads", "sales"}], {}, r"must list arrows as \(source, target\)"),
        ([("ads[t-1]", "sales")], {}, "needs time="),
        ([("sales", "ads[t-1]")], {"time": "day"}, "an arrow into the lag"),
        ([("ads[t-999]", "sales")], {"time": "day"}, "too short"),
        ("ads -> sales", {"order": ["day", "price", "sales", "ads"]}, "against order"),
        ("ads -> sales", {"knowledge": lowcit.Knowledge(tiers=["sales", "ads"])}, "the tiers"),
        ("ads -> sales", {"knowledge": lowcit.Knowledge([("price", "ads")])}, "the graph lacks"),
    ],
)
def test_a_bad_graph_is_refused_with_its_cause(graph, options, message):
    with pytest.raises(ValueError, match=message):
        quietly(graph, adverts(100), **options)


@pytest.mark.parametrize("graph", [None, 3, nx.path_graph("AB")])
def test_what_is_no_directed_graph_is_refused(graph):
    with pytest.raises(TypeError, match="graph must be a directed graph"):
        lowcit.from_graph(graph, base_table(100))


def test_a_results_graphs_are_edited_only_as_copies():
    data = gaussian_table(300)
    result = lowcit.learn(data)
    for graph in result.dag, result.cpdag, result.unrolled_dag, result.measured_dag:
        with pytest.raises(nx.NetworkXError):
            graph.remove_edge("D", "E")
    edited = result.dag.copy()
    edited.remove_edge("D", "E")
    assert len(lowcit.from_graph(edited, data).edges) == len(result.edges) - 1 == 3


def test_a_graph_that_max_order_leaves_untested_is_refused():
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 500))
    data = pd.DataFrame({"a": a, "b": b, "c": c, "y": a + b + c + noise})
    with pytest.raises(ValueError, match="'y' must be tested given its 2 parents"):
        lowcit.from_graph([("b", "y"), ("c", "y")], data, max_order=1)
