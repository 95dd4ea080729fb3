"""pgmpy's and scikit-learn's own workflows, with `LowCIT` as the estimator."""

import copy
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.base import ADMG, DAG, PDAG
from pgmpy.causal_discovery import PC, ExpertKnowledge, HillClimbSearch
from pgmpy.ci_tests import ChiSquare, GSq, PillaiTrace
from pgmpy.inference import VariableElimination
from pgmpy.metrics import CorrelationScore, FisherC, ImpliedCIs, StructureScore
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils.estimator_checks import check_estimator

import lowcit
from lowcit.causallearn import lowcit_search
from lowcit.pgmpy import HiddenVariableCheck, LowCIT, MixedTest, standard_network
from tests.cases import BASE_ARROWS, base_table, gaussian_table, mixed_table, with_gaps

BASE = base_table()[list("EDBCA")]
CHAIN = BASE[["C", "D", "E"]]


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_estimator_checks():
    outcomes = check_estimator(LowCIT(), on_fail=None)
    assert {o["check_name"]: o["exception"] for o in outcomes if o["status"] == "failed"} == {}
    assert sum(outcome["status"] == "passed" for outcome in outcomes) >= 39


def test_the_fitted_attributes_are_those_of_pc():
    fitted = LowCIT().fit(BASE.assign(F=np.random.default_rng(9).integers(2, size=len(BASE))))
    assert type(fitted.causal_graph_) is DAG
    assert set(fitted.causal_graph_.edges()) == BASE_ARROWS
    assert "F" in fitted.causal_graph_
    assert list(fitted.adjacency_matrix_.index) == list(fitted.feature_names_in_) == list("EDBCAF")
    assert fitted.adjacency_matrix_.loc["A", "C"] == 1 - fitted.adjacency_matrix_.loc["C", "A"] == 1
    assert fitted.separating_sets_[frozenset("CE")] == ("D",)
    assert fitted.skeleton_.number_of_edges() == 4
    assert pickle.loads(pickle.dumps(fitted)).causal_graph_ == fitted.causal_graph_


@pytest.mark.parametrize("return_type", ["pdag", "cpdag"])
def test_a_pdag_can_be_used_and_scored(return_type):
    fitted = LowCIT(return_type=return_type).fit(CHAIN)
    assert type(fitted.causal_graph_) is PDAG
    assert fitted.causal_graph_.undirected_edges == {("C", "D"), ("D", "E")}
    assert fitted.adjacency_matrix_.to_numpy().sum() == 4
    assert len(fitted.causal_graph_.to_dag().edges()) == 2
    assert fitted.score(CHAIN, metric=StructureScore("bic-d")) < 0


def test_scoring():
    fitted, text = LowCIT().fit(BASE), BASE.astype(str)
    assert fitted.score(true_graph=DAG(BASE_ARROWS)) == 0
    theirs = PC(return_type="dag", show_progress=False).fit(text).score(text)
    assert fitted.score(text, metric="correlation_score") == theirs
    assert fitted.score(BASE) == fitted.score(text)
    assert fitted.score(BASE, metric=HiddenVariableCheck()) > 0.05
    with pytest.raises(ValueError, match="no metric named 'best'"):
        fitted.score(BASE, metric="best")


def test_the_default_score_prefers_a_graph_with_one_root_to_the_empty_graph():
    chain, empty = (
        LowCIT().fit(CHAIN),
        LowCIT().fit(CHAIN.apply(np.random.default_rng(0).permutation)),
    )
    assert (chain.score(CHAIN), empty.score(CHAIN)) == (1, 0)


@pytest.mark.parametrize("metric", [FisherC, StructureScore, CorrelationScore])
def test_score_reads_the_columns_as_fit_did(metric):
    for frame, typed in ((BASE, BASE.astype("category")), (gaussian_table(), gaussian_table())):
        fitted = LowCIT().fit(frame)
        expected = metric().evaluate(typed, fitted.causal_graph_)
        for table in (frame, frame.astype(str)):
            assert fitted.score(table, metric=metric()) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:.*cells are missing")
@pytest.mark.parametrize("frame", [BASE, BASE.astype(str), gaussian_table()])
def test_score_allows_missing_cells(frame):
    missing = with_gaps(frame, 0.1)
    fitted = LowCIT().fit(missing)
    assert fitted.score(missing) == 1
    assert fitted.score(missing, metric="fisher_c") > 0.01
    whole, partial = (fitted.score(table, metric="structure_score") for table in (frame, missing))
    assert partial == pytest.approx(0.9 * whole, rel=0.03)


def test_score_takes_a_mix_of_kinds_and_leaves_out_ignored_columns():
    frame = gaussian_table(400)
    fitted = LowCIT().fit(frame.assign(F=np.random.default_rng(5).normal(size=400)))
    kinds = dict.fromkeys("BCD", "continuous") | {"A": "nominal", "E": "ordinal", "F": "ignored"}
    object.__setattr__(fitted.result_, "kinds", kinds)
    mixed = frame.assign(A=np.where(frame.A > 0, "high", "low"), E=frame.E // 2, F=frame.A)
    assert fitted.score(mixed) == fitted.score(with_gaps(mixed, 0.05)) == 1
    tests = fitted.score(mixed, metric=ImpliedCIs()).set_index(["u", "v"])["p-value"]
    assert tests["A", "B"] == pytest.approx(PillaiTrace(mixed).run_test("A", "B", [])[1], abs=0.01)
    assert "F" in fitted.causal_graph_


def test_grid_search_rebuilds_a_bound_test_on_each_fold():
    noise = BASE.apply(np.random.default_rng(0).permutation)
    grid = {"significance_level": [1e-300, 0.01], "ci_test": [None, GSq(noise)]}
    search = GridSearchCV(LowCIT(), grid, cv=2, error_score="raise").fit(BASE)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert set(search.best_estimator_.causal_graph_.edges()) == BASE_ARROWS
    assert set(clone(LowCIT(GSq(noise))).fit(BASE).causal_graph_.edges()) == BASE_ARROWS


def test_a_pipeline():
    binning = KBinsDiscretizer(3, encode="ordinal", quantile_method="linear")
    pipeline = make_pipeline(binning.set_output(transform="pandas"), LowCIT())
    frame = gaussian_table()[["A", "B", "C"]]
    assert set(pipeline.fit(frame)[-1].causal_graph_.edges()) == {("A", "C"), ("B", "C")}
    assert pipeline.score(frame) == 1


@pytest.mark.parametrize("test", ["g_sq", "Chi_Square", ChiSquare, GSq(BASE), "chisq"], ids=str)
def test_either_hosts_tests_work_through_either_entry_point(test):
    assert set(LowCIT(test).fit(BASE).causal_graph_.edges()) == BASE_ARROWS
    assert set(lowcit_search(BASE, indep_test=test).result.dag.edges) == BASE_ARROWS


def test_an_object_is_really_called():
    test = ChiSquare(BASE)
    result = LowCIT(test).fit(BASE).result_
    assert len(test._result_cache) == sum(result.tests_by_order.values())
    edge = result.edges.set_index(["source", "target"]).loc["A", "C"]
    assert edge.p_value == test.run_test("A", "C", [])[1]


def test_a_callable_is_called_as_pc_calls_it():
    def test(X, Y, Z, significance_level=0.5):
        assert significance_level == 0.02
        return nx.is_d_separator(DAG(BASE_ARROWS), X, Y, set(Z))

    assert set(LowCIT(test, 0.02).fit(BASE).causal_graph_.edges()) == BASE_ARROWS


@pytest.mark.parametrize(
    "fields",
    [
        {"required_edges": [("E", "D")]},
        {"forbidden_edges": [("D", "E")]},
        {"temporal_order": [["E"], ["D"]]},
        {"search_space": [("E", "D"), ("C", "D"), ("D", "C")]},
    ],
    ids=str,
)
def test_expert_knowledge_is_enforced_and_left_unchanged(fields):
    expert = ExpertKnowledge(**fields)
    before = copy.deepcopy(vars(expert))
    for result in (
        clone(LowCIT(expert_knowledge=expert)).fit(CHAIN).result_,
        lowcit_search(CHAIN, background_knowledge=expert).result,
        lowcit.learn(CHAIN, knowledge=expert),
    ):
        assert set(result.cpdag.edges) == {("E", "D"), ("D", "C")}
    assert vars(expert) == before


def test_the_search_space_narrows_hill_climbing():
    frame = standard_network("sachs").sample(2000).astype(str)
    result = lowcit.learn(frame)
    climber = HillClimbSearch(expert_knowledge=result.search_space(), show_progress=False)
    edges = climber.fit(frame).causal_graph_.edges()
    assert len(edges) > 10
    assert all(result.prior_graph.has_edge(*edge) for edge in edges)
    assert result.search_space(recovered=True).search_space >= set(result.dag.edges)


def test_a_fitted_network_equals_pgmpys_own_and_answers_queries():
    frame = BASE.map(["no", "yes", "maybe"].__getitem__).assign(F=["u", "v", "w"] * 1000)
    result = lowcit.learn(frame)
    ours = result.to_pgmpy(frame, prior=None)
    theirs = DiscreteBayesianNetwork(result.to_pgmpy()).fit(frame)
    assert type(ours) is DiscreteBayesianNetwork
    assert ours.check_model()
    assert all(ours.get_cpds(node) == theirs.get_cpds(node) for node in frame)
    answer = VariableElimination(ours).query(["D"], {"C": "yes"}, show_progress=False)
    assert answer.get_value(D="yes") == pytest.approx((frame.D[frame.C == "yes"] == "yes").mean())
    assert ours.simulate(10, seed=0, show_progress=False).shape == (10, 6)


@pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")
def test_a_messy_table_is_fitted_as_it_was_learned():
    frame = with_gaps(BASE.map(["no", "yes", "maybe"].__getitem__)).assign(same=1, empty=None)
    frame.loc[::2, "A"] = " " + frame.A
    network = lowcit.learn(frame).to_pgmpy(frame)
    assert network.check_model()
    assert network.get_cpds("A").state_names["A"] == ["no", "yes"]
    assert set(network) == set(frame)
    with pytest.raises(ValueError, match="lacks the columns 'A'"):
        lowcit.learn(frame).to_pgmpy(frame.drop(columns="A"))


def test_continuous_columns_give_a_linear_gaussian_network():
    frame = gaussian_table() + 3
    result = lowcit.learn(frame)
    ours = result.to_pgmpy(frame)
    theirs = LinearGaussianBayesianNetwork(list(result.dag.edges)).fit(frame)
    for node in frame:
        first, second = ours.get_cpds(node), theirs.get_cpds(node)
        slopes = [pd.Series(c.beta, ["1", *c.evidence]).sort_index() for c in (first, second)]
        assert np.allclose(*slopes)
        assert first.std == pytest.approx(second.std)


def test_latents_are_not_eligible_separators_by_default():
    dag = DAG(map(tuple, ["hx", "hc", "cp", "py", "kp", "ky"]), latents={"h", "k"})
    assert lowcit.find_minimum_d_separator(dag, "x", "y") == {"c"}
    assert lowcit.find_minimum_d_separator(dag, "x", "y", restricted=["h"]) == {"h"}
    assert lowcit.find_minimum_d_separator(dag, "x", "c") is None


@pytest.mark.parametrize("variant", ["parallel", "stable", "orig"])
def test_pc_runs_on_the_mixed_test(variant):
    frame = mixed_table()
    pc = PC(variant, MixedTest(frame), significance_level=0.01, show_progress=False).fit(frame)
    assert pc.causal_graph_.directed_edges == BASE_ARROWS
    assert pc.separating_sets_[frozenset("CE")] == ("D",)


def test_the_mixed_test_is_the_learners_own():
    frame = mixed_table(300).assign(w=np.arange(300) % 3 + 1)
    test, result = (
        MixedTest(frame, weights="w"),
        lowcit.learn(frame, weights="w", order=["A", "B", "C", "D", "E"]),
    )
    assert not test("D", "E", significance_level=0.01)
    assert test.p_value_ == pytest.approx(result.dag.edges["D", "E"]["p_value"], abs=0)
    assert test.effect_size_ == result.dag.edges["D", "E"]["strength"]
    for twin in (test.clone(), pickle.loads(pickle.dumps(test)), copy.deepcopy(test)):
        assert twin.run_test("E", "A", ["C"]) == test.run_test("A", "E", ["C"])
    assert LowCIT(test).fit(frame).result_.test == "mixed"
    with pytest.raises(ValueError, match="lacks the columns 'w'"):
        test("A", "w")


@pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")
def test_the_mixed_test_allows_for_missing_cells_and_useless_columns():
    frame = with_gaps(mixed_table()).assign(id=range(2000), same="a")
    test = MixedTest(frame)
    assert test("id", "C") and test("same", "C", ["A"]) and test("A", "D", ["C", "id"], 0.01)
    assert not test("C", "D", ["id", "same"])


def test_pgmpys_metrics_take_the_mixed_test():
    frame = mixed_table()
    metric = FisherC(ci_test=MixedTest(frame), show_progress=False)
    wrong = DAG(BASE_ARROWS - {("B", "C")} | {("C", "B")})
    assert metric.evaluate(frame, wrong) < 0.001 < 0.01 < metric.evaluate(frame, DAG(BASE_ARROWS))


@pytest.mark.parametrize("design", [{}, {"counts": "n"}, {"weights": "n"}], ids=str)
def test_a_mixed_table_is_cross_validated(design):
    frame = mixed_table(600).assign(n=np.arange(600) % 3 + 1)
    search = GridSearchCV(LowCIT(**design), {"penalty": [500, 1]}, cv=2, error_score="raise")
    assert search.fit(frame).best_params_ == {"penalty": 1}


def test_bidirected_edges_are_not_read_as_undirected():
    with pytest.raises(TypeError, match="not ADMG"):
        lowcit.to_cpdag(ADMG([("a", "b")], [("b", "c")]))


def test_a_search_space_by_name_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match="Leave out a strategy"):
        lowcit.learn(base_table(), knowledge=ExpertKnowledge(search_space="marginally_dependent"))
