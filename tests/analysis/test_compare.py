from functools import partial
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.ScoreBased.GES import ges
from pgmpy.causal_discovery import PC, HillClimbSearch
from scipy import stats

import lowcit
from lowcit.causallearn import lowcit_search
from lowcit.pgmpy import LowCIT
from tests.cases import BASE_ARROWS, base_table, gaussian_table, with_gaps

TRUTH = nx.DiGraph(sorted(BASE_ARROWS))


def fixed(*arrows):
    return lambda data: nx.DiGraph(map(tuple, arrows))


def test_learners_of_all_three_packages_run_on_one_table():
    frame = base_table()[list("EDBCA")].assign(A=lambda table: table.A.map({0: "no", 1: "yes"}))
    estimator = PC(variant="stable", show_progress=False)
    learners = {
        "learn": lowcit.learn,
        "lowcit_search": lowcit_search,
        "LowCIT": LowCIT,
        "pc": partial(pc, alpha=0.01, indep_test="gsq", show_progress=False),
        "ges": partial(ges, score_func="local_score_BDeu"),
        "PC": estimator,
        "fci": partial(fci, independence_test_method="gsq", alpha=0.01, show_progress=False),
        "climbing": HillClimbSearch(show_progress=False),
    }
    table = lowcit.compare(learners, frame, truth=TRUTH)
    assert table.error.isna().all(), table.error.dropna().tolist()
    assert (table.shd[:7] == 0).all()
    assert table.arrow_recall["fci"] == 0.5  # A o-> C and B o-> C claim no cause
    assert (table.seconds > 0).all()
    assert [table.tests_by_order[name][0] for name in ("learn", "LowCIT", "pc", "PC")] == [10] * 4
    assert np.isnan(table.tests["ges"])
    assert not hasattr(estimator, "causal_graph_")


def test_graphs_are_compared_as_classes():
    learners = {"chain": fixed("ED", "DC"), "collider": fixed("CD", "ED", "AB")}
    table = lowcit.compare(learners, base_table(), truth=[("C", "D"), ("D", "E")])
    assert table.shd.tolist() == [0, 3]
    assert table.precision.tolist() == [1, 2 / 3]
    assert table.recall.tolist() == [1, 1]
    assert table.arrow_precision["collider"] == 0


def test_a_failure_stays_in_its_row_and_the_table_is_not_changed():
    def vandal(data):
        data.iloc[:] = 0
        raise RuntimeError("out of ideas")

    frame = base_table()
    table = lowcit.compare({"bad": vandal, "odd": len, "good": lowcit.learn}, frame, truth=TRUTH)
    assert table.error["bad"] == "RuntimeError: out of ideas"
    assert "must be a directed graph" in table.error["odd"]
    assert table.shd["good"] == 0
    assert frame.equals(base_table())


@pytest.mark.parametrize(
    ("frame", "entropy"),
    [
        (base_table(20_000), 2 * np.log(2) + 3 * stats.entropy([13, 1, 1])),
        (gaussian_table(20_000), 5 * stats.norm.entropy()),
    ],
    ids=["discrete", "continuous"],
)
def test_the_held_out_likelihood_is_near_the_entropy(frame, entropy):
    seen = []

    def empty(data):
        seen.append(len(data))
        return nx.DiGraph()

    table = lowcit.compare({"lowcit": lowcit.learn, "empty": empty}, frame)
    assert table.log_likelihood["lowcit"] == pytest.approx(-entropy, abs=0.07)
    assert table.log_likelihood["empty"] < -entropy - 1
    assert seen == [16_000]


def test_the_truth_may_be_a_table():
    arrows = pd.DataFrame(sorted(BASE_ARROWS), columns=["from", "to"]).assign(type="directed")
    for truth in (arrows, arrows.to_numpy(), nx.to_pandas_adjacency(TRUTH)):
        assert lowcit.compare({"ours": lowcit.learn}, base_table(), truth=truth).shd["ours"] == 0
    arrows.loc[3, "type"] = "undirected"
    assert lowcit.compare({"ours": lowcit.learn}, base_table(), truth=arrows).shd["ours"] == 1


def test_a_truth_on_other_nodes_is_refused():
    with pytest.raises(ValueError, match="truth has nodes.*'Z'"):
        lowcit.compare({"lowcit": lowcit.learn}, base_table(), truth=[("A", "Z")])


def test_a_mixed_table_is_scored_with_its_parameters():
    frame = gaussian_table().assign(
        A=lambda table: np.where(table.A > 0, "up", "down"),
        day=pd.date_range("2020", periods=2000),
        id=[f"case{at}" for at in range(2000)],
    )
    learners = {"true": fixed(*BASE_ARROWS), "short": fixed("AC", "BC", "CD"), "empty": fixed()}
    table = lowcit.compare(learners, with_gaps(frame))
    assert table.parameters.tolist() == [1 + 4 + 40 + 20 + 20 + 4, 73, 21]
    assert (-np.diff(table.log_likelihood) > 5 * table.paired_error[1:]).all()
    assert lowcit.compare(learners, frame, kinds={"day": "ignored"}).parameters["empty"] == 17
    assert lowcit.compare(learners, gaussian_table()).parameters.tolist() == [14, 13, 10]


def test_bins_give_credit_for_a_curve():
    frame = gaussian_table()[["A", "B"]].assign(B=lambda table: table.A**2 + table.B / 3)
    learners = {"true": fixed("AB"), "empty": fixed()}
    gains = [
        -lowcit.compare(learners, frame, binned=binned).log_likelihood.diff()["empty"]
        for binned in (False, True)
    ]
    assert gains[0] < 0.02 and gains[1] > 0.3


def test_the_standard_errors_match_the_spread_over_samples():
    learners = {"true": fixed(*BASE_ARROWS), "short": fixed("AC", "BC", "CD")}
    frames = [gaussian_table(1000, seed).assign(w=np.arange(1000) % 5 + 0.1) for seed in range(200)]
    rng = np.random.default_rng(0)
    tables = [lowcit.compare(learners, frame, weights="w", random_state=rng) for frame in frames]
    scores = np.array([table.log_likelihood for table in tables])
    errors = sum(table[["standard_error", "paired_error"]] for table in tables) / 200
    assert errors.standard_error["true"] == pytest.approx(scores[:, 0].std(), rel=0.15)
    assert errors.paired_error["short"] == pytest.approx(np.diff(scores).std(), rel=0.15)
    assert errors.paired_error["true"] == 0


def test_counts_are_split_by_case_and_expanded_for_a_learner_without_them():
    rows, seen = base_table(20_000), {}

    def plain(data):
        seen["plain"] = data.shape
        return TRUTH

    def counting(data, counts=None):
        seen["counting"] = len(data), data[counts].sum()
        return TRUTH

    frame = rows.value_counts().reset_index()
    learners = {"plain": plain, "counting": counting, "pc": partial(pc, show_progress=False)}
    table = lowcit.compare(learners, frame, counts="count")
    assert table.error.isna().all()
    assert seen["plain"] == (16_000, 5) and seen["counting"][1] == 16_000
    assert seen["counting"][0] <= len(frame)
    expanded = lowcit.compare({"plain": plain}, rows).loc["plain"]
    assert table.standard_error["plain"] == pytest.approx(expanded.standard_error, rel=0.1)
    assert table.log_likelihood["plain"] == pytest.approx(expanded.log_likelihood, abs=0.08)


def test_the_score_is_weighted_and_does_not_depend_on_the_order_of_rows():
    frame = pd.DataFrame({"x": [0, 1] * 5000, "w": [9, 1] * 5000})
    score, again = (
        lowcit.compare({"empty": fixed()}, rows, weights="w").log_likelihood["empty"]
        for rows in (frame, frame.sample(frac=1, random_state=0))
    )
    assert score == pytest.approx(-stats.entropy([9, 1]), abs=0.02)
    assert score == pytest.approx(again)


def test_interventions_tell_equivalent_graphs_apart():
    frame = base_table()[["D", "E"]]
    mask = pd.DataFrame({"E": frame.index % 2 == 0})
    frame.loc[mask.E, "E"] = frame.index[mask.E] % 3

    def told(data, interventions):
        assert interventions.E.tolist() == (data.index % 2 == 0).tolist()
        return nx.DiGraph(["DE"])

    learners = {"true": told, "reversed": fixed("ED")}
    table = lowcit.compare(learners, frame, interventions=mask)
    assert -table.log_likelihood.diff()["reversed"] > 5 * table.paired_error["reversed"]
    assert lowcit.compare(learners, frame, interventions=mask, truth=[("D", "E")]).shd.tolist() == [
        0,
        1,
    ]


def test_only_a_tail_and_a_head_make_an_arrow_of_a_pag():
    def pag(*edges):
        ends = {"o": "circle", "-": "tail", "<": "arrow", ">": "arrow"}
        marks = {(e[0], e[-1]): ends[e[-2]] for e in edges} | {
            (e[-1], e[0]): ends[e[1]] for e in edges
        }
        return lambda data: SimpleNamespace(marks=marks)

    learners = {
        "fci": partial(fci, independence_test_method="gsq", alpha=0.01, show_progress=False),
        "true": pag("Ao->C", "Bo->C", "C-->D", "D-->E"),
        "confounded": pag("Ao->C", "Bo->C", "C<->D", "Do-oE"),
    }
    table = lowcit.compare(learners, base_table(), truth=TRUTH)
    assert table.shd.tolist() == [0, 0, 2]
    assert table.arrow_recall.tolist() == [0.5, 0.5, 0]
    assert table.recall.tolist() == [1, 1, 1]
    scores = lowcit.compare(learners | {"dag": fixed(*BASE_ARROWS)}, base_table()).log_likelihood
    assert scores["fci"] == scores["true"] == scores["dag"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": {"Z": "nominal"}}, "lacks: 'Z'"),
        ({"kinds": {"A": "numeric"}}, "must be one of"),
        ({"weights": "w"}, "lacks the column 'w'"),
        ({"interventions": pd.DataFrame({"Z": [True] * 3000})}, "lacks: 'Z'"),
    ],
)
def test_a_design_that_does_not_fit_the_table_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        lowcit.compare({"empty": fixed()}, base_table(), **options)


def test_a_learner_with_its_own_test_or_kinds_keeps_them():
    frame, seen = (2 * gaussian_table(600)).round(), []

    def spy(data, kinds):
        seen.append(kinds)
        return lowcit.learn(data, kinds=kinds)

    learners = {
        "lines": partial(lowcit.learn, test="fisherz"),
        "states": LowCIT("gsq"),
        "named": partial(spy, kinds={"A": "nominal"}),
    }
    assert lowcit.compare(learners, frame).error.isna().all()
    assert seen == [lowcit.learn(frame).kinds | {"A": "nominal"}]


def test_finished_results_and_plain_graphs_are_judged_as_they_stand():
    data = base_table()
    result = lowcit.learn(data)
    entries = {
        "result": result,
        "networkx": nx.DiGraph(list(BASE_ARROWS)),
        "pgmpy": result.to_pgmpy(data),
        "causal-learn": result.to_causallearn(),
        "PAG": lowcit.learn_pag(data),
        "arrows": tuple(BASE_ARROWS),
        "dagitty": "dag { A -> C <- B; C -> D }",
        "learner": lowcit.learn,
    }
    table = lowcit.compare(entries, data, truth=result)
    assert table.shd.tolist() == [0, 0, 0, 0, 0, 0, 1, 0]
    assert "optimistic" not in table

    table = lowcit.compare(entries, data)
    assert table.optimistic.tolist() == table.seconds.isna().tolist() == [True] * 7 + [False]
    best = table.log_likelihood["learner"]
    assert table.log_likelihood.drop("dagitty").tolist() == pytest.approx([best] * 7)
    assert table.log_likelihood["dagitty"] < best - 0.1
    assert "optimistic" not in lowcit.compare({"learner": lowcit.learn}, data)


def test_a_drawn_lag_counts_in_the_held_out_likelihood():
    ads, noise = np.random.default_rng(0).normal(size=(2, 500))
    data = pd.DataFrame({"t": range(500), "ads": ads, "sales": 2 * np.roll(ads, 2) + noise})
    graphs = {"drawn": [("ads[t-2]", "sales")], "empty": []}
    table = lowcit.compare(graphs, data, time="t")
    gain = table.log_likelihood["drawn"] - table.log_likelihood["empty"]
    assert gain == pytest.approx(np.log(5) / 2, abs=0.2)


def test_a_drawn_cycle_is_refused():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=list("abc"))
    table = lowcit.compare({"drawn": [("a", "b"), ("b", "c"), ("c", "a")]}, data)
    assert "has a cycle" in table.error["drawn"]
