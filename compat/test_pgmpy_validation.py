"""pgmpy's own workflows with lowcit's validation: its networks, metrics, inference and EM."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG, PDAG
from pgmpy.causal_discovery import PC
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork
from pgmpy.parameter_estimator import DiscreteEM
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from lowcit import LowcitWarning, latent
from lowcit.pgmpy import HiddenVariableCheck, register_validation_hook, validate


def network(yes_given_class, children="ABCD"):
    """One latent over binary children; `yes_given_class` has a row for each child."""
    classes = len(yes_given_class[0])
    model = DiscreteBayesianNetwork([("H", child) for child in children], latents={"H"})
    model.add_cpds(TabularCPD("H", classes, [[1 / classes]] * classes))
    for child, yes in zip(children, np.array(yes_given_class), strict=True):
        names = {child: ["no", "yes"], "H": list(range(classes))}
        model.add_cpds(TabularCPD(child, 2, [1 - yes, yes], ["H"], [classes], names))
    return model


def two_classes():
    return network([[0.1, 0.8], [0.2, 0.9], [0.15, 0.7], [0.3, 0.9]])


@pytest.fixture(scope="module")
def agreeing():
    return two_classes().simulate(1500, seed=0, show_progress=False).sort_index(axis=1)


@pytest.fixture(scope="module")
def disagreeing():
    three = network([[0.1, 0.9, 0.9], [0.1, 0.9, 0.9], [0.1, 0.1, 0.9], [0.1, 0.1, 0.9]])
    return three.simulate(1500, seed=0, show_progress=False).sort_index(axis=1)


def test_a_network_is_a_latent_model():
    expected = latent.LatentModel.naive_bayes(2, dict.fromkeys("ABCD", 2))
    assert latent.LatentModel(two_classes()) == expected
    assert latent.LatentModel(two_classes(), {"H": 3}) == expected.with_cardinalities({"H": 3})
    bare = DAG(two_classes().edges(), latents={"H"})
    assert latent.LatentModel(bare, expected.cardinalities) == expected
    assert latent.effective_dimension(two_classes()) == 9


def test_a_fit_becomes_a_network_whose_inference_gives_the_same_likelihood(agreeing):
    arrows = [("H", "A"), ("H", "B"), ("C", "B"), ("H", "C"), ("H", "dead end")]
    graph = DAG(arrows, latents={"H", "dead end"})
    graph.add_node("D")
    fitted = latent.fit(latent.LatentModel(graph, dict.fromkeys(graph, 2)), agreeing)
    model = fitted.to_pgmpy()
    assert model.check_model()
    assert (set(model), set(model.edges()), model.latents) == (
        set(graph),
        set(arrows),
        graph.latents,
    )
    law = VariableElimination(model).query(list("ABCD"), show_progress=False)
    total = sum(
        count * np.log(law.get_value(**dict(zip("ABCD", row, strict=True))))
        for row, count in agreeing.value_counts().items()
    )
    assert total == pytest.approx(fitted.log_likelihood)


def test_the_fit_is_a_fixed_point_of_pgmpys_em(agreeing):
    ours = latent.fit(two_classes(), agreeing).to_pgmpy()
    start = {cpd.variable: cpd.copy() for cpd in ours.cpds}
    em = DiscreteEM(latent_card={"H": 2}, init_cpds=start, max_iter=2, show_progress=False)
    theirs = DiscreteBayesianNetwork(ours.edges(), latents={"H"}).fit(agreeing, estimator=em)
    for node in ours:
        assert theirs.get_cpds(node).values == pytest.approx(ours.get_cpds(node).values, abs=1e-5)
    assert validate(theirs, agreeing).verdict == "not rejected"


def test_validate_gives_one_report(agreeing, disagreeing):
    report = validate(two_classes(), agreeing)
    assert report.verdict == "not rejected"
    assert list(report.table.kind) == ["check_model", "rank", "rank", "rank", "bootstrap"]
    assert validate(two_classes(), disagreeing).rejected
    assert not validate(two_classes(), disagreeing, cardinalities={"H": 3}).rejected


def test_validate_reports_what_check_model_finds(agreeing):
    model = two_classes()
    model.remove_cpds("A")
    report = validate(model, agreeing)
    assert report.rejected
    assert "No CPD associated with A" in str(report)


def test_a_structure_with_no_cpds_needs_the_states_of_its_latents(agreeing):
    model = DiscreteBayesianNetwork(two_classes().edges(), latents={"H"})
    assert validate(model, agreeing, cardinalities={"H": 2}).verdict == "not rejected"
    with pytest.raises(ValueError, match="states of 'H'"):
        validate(model, agreeing)


def test_five_states_over_two_binary_children_do_not_pass_in_silence(agreeing):
    model = network([[0.1, 0.3, 0.5, 0.7, 0.9]] * 2, children="AB")
    report = validate(model, agreeing)
    assert (report.verdict, report.rejected) == ("untestable", False)
    assert not report.dimensions.identifiable
    with pytest.warns(LowcitWarning, match="untestable"):
        assert HiddenVariableCheck()(agreeing, model) == 1
    register_validation_hook(model, agreeing)
    with pytest.warns(LowcitWarning, match="(?s)untestable.*not locally identifiable"):
        assert model.check_model()


def test_the_metric_scores_latent_models(agreeing, disagreeing):
    metric = clone(HiddenVariableCheck(alpha=0.01, cardinalities={"H": 2}))
    graph = DAG(two_classes().edges(), latents={"H"})
    assert metric.evaluate(agreeing, graph) == metric(agreeing, two_classes()) > 0.01
    assert metric.evaluate(disagreeing, graph) < 1e-6


def test_every_form_takes_survey_weights(agreeing):
    rare = agreeing.A == agreeing.B
    survey = agreeing.assign(w=np.where(rare, 4.0, 1.0))[~rare | (agreeing.index % 4 == 0)]
    assert validate(two_classes(), survey).rejected
    assert HiddenVariableCheck(weights="w")(survey, two_classes()) > 0.05
    assert not validate(two_classes(), survey, weights="w").rejected
    model = two_classes()
    with register_validation_hook(model, survey, weights="w") as hook:
        assert model.check_model()
    assert "in proportion to their weights" in str(hook.result)


def test_a_wide_network_is_tested_where_it_misses():
    children = [f"x{at}" for at in range(30)]
    model, rng = network([[0.25, 0.75]] * 30, children), np.random.default_rng(0)
    cells = rng.random((1500, 30)) < np.where(rng.random((1500, 1)) < 0.5, 0.25, 0.75)
    cells[:450, 21] = cells[:450, 8]
    data = pd.DataFrame(np.where(cells, "yes", "no"), columns=children)
    assert HiddenVariableCheck(max_constraints=10)(data, model) < 1e-6
    register_validation_hook(model, data, max_constraints=10)
    with pytest.raises(ValueError, match="aimed at x8 and x21"):
        model.check_model()


@pytest.fixture(scope="module")
def chain():
    rng = np.random.default_rng(0)
    flips = rng.random((1200, 4)) < [0.5, 0.2, 0.2, 0.4]
    return pd.DataFrame(flips.cumsum(axis=1) % 2, columns=list("ABCD")).astype(str)


def test_the_metric_works_in_score_and_grid_search(chain):
    metric = HiddenVariableCheck()
    learner = PC(return_type="dag", n_jobs=1, show_progress=False)
    assert learner.fit(chain).score(chain, metric=metric) > 0.05
    search = GridSearchCV(
        learner,
        {"significance_level": [1e-200, 0.01]},
        scoring=lambda fitted, X: fitted.score(X, metric=metric),
        cv=2,
        error_score="raise",
    )
    assert search.fit(chain).best_params_ == {"significance_level": 0.01}


def test_an_equivalence_class_is_scored_as_its_dags_are(chain):
    metric, arrows = HiddenVariableCheck(bootstrap=False), ["AB", "BC", "CD"]
    undirected = PDAG(undirected_ebunch=[tuple(pair) for pair in arrows])
    assert metric(chain, undirected) == metric(chain, DAG([tuple(pair) for pair in arrows]))
    with pytest.raises(ValueError, match="no DAG"):
        metric(chain, PDAG(undirected_ebunch=[tuple(pair) for pair in [*arrows, "DA"]]))


def test_a_hook_guards_that_model_only_until_it_is_removed(disagreeing):
    model, other = two_classes(), two_classes()
    before = set(vars(model))
    handle = register_validation_hook(model, disagreeing)
    for use in (model.check_model, lambda: VariableElimination(model), lambda: model.simulate(1)):
        with pytest.raises(ValueError, match=r"(?s)rejected.*rank at most 2"):
            use()
    assert other.check_model()
    handle.remove()
    handle.remove()
    assert model.check_model()
    assert set(vars(model)) == before


def test_the_verdict_is_remembered_until_the_structure_changes(agreeing):
    model, data = two_classes(), agreeing.copy()
    handle = register_validation_hook(model, data)
    data["A"] = data["B"]
    VariableElimination(model).query(["H"], {"A": "yes"}, show_progress=False)
    first = handle.result
    model.add_cpds(TabularCPD("H", 2, [[0.3], [0.7]]))
    assert model.check_model()
    assert handle.result is first

    model.remove_edge("H", "D")
    model.add_cpds(TabularCPD("D", 2, [[0.4], [0.6]]))
    with pytest.raises(ValueError, match="independent of D"):
        model.check_model()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_hooked_model_pickles_with_its_hook(duplicate, disagreeing):
    model = two_classes()
    with register_validation_hook(model, disagreeing):
        unjudged = duplicate(model)
        with pytest.raises(ValueError, match="rejected"):
            model.check_model()
        judged = duplicate(model)
    assert model.check_model()
    for twin in (unjudged, judged):
        with pytest.raises(ValueError, match="rejected"):
            twin.check_model()


def test_a_hook_that_was_pickled_with_no_literal_still_checks(disagreeing):
    check = HiddenVariableCheck()
    del check.literal
    assert pickle.loads(pickle.dumps(check)).report(disagreeing, two_classes()).rejected


def test_checks_of_ones_own_stack_and_follow_the_cpds(agreeing):
    def matches_margin(model, data):
        law = VariableElimination(model).query(["A"], show_progress=False)
        return abs(law.get_value(A="yes") - (data["A"] == "yes").mean()) < 0.05

    model = two_classes()
    register_validation_hook(model, agreeing)
    own = register_validation_hook(model, agreeing, check=matches_margin)
    assert model.check_model()
    model.add_cpds(TabularCPD("H", 2, [[0.1], [0.9]]))
    with pytest.raises(ValueError, match="matches_margin"):
        model.check_model()
    own.remove()
    assert model.check_model()


def test_a_check_that_returns_a_number_never_passes(agreeing):
    model = two_classes()
    register_validation_hook(model, agreeing, check=lambda model, data: 0.001)
    for _ in range(2):
        with pytest.raises(TypeError, match="Return False"):
            model.check_model()


def test_mistakes_are_refused_at_registration(agreeing):
    model = two_classes()
    with pytest.raises(ValueError, match="no column 'A'"):
        register_validation_hook(model, agreeing.drop(columns="A"))
    with pytest.raises(ValueError, match="alpha"):
        register_validation_hook(model, agreeing, alpha=5)
    with pytest.raises(TypeError, match="alhpa"):
        register_validation_hook(model, agreeing, alhpa=0.01)
    with pytest.raises(TypeError, match="DiscreteBayesianNetwork"):
        register_validation_hook(DAG(model.edges()), agreeing)
    with pytest.raises(TypeError, match="DiscreteMarkovNetwork"):
        validate(DiscreteMarkovNetwork([("A", "B")]), agreeing)
    assert "check_model" not in vars(model)


def test_a_gaussian_network_with_latents_is_validated_and_guarded():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(500, 2)) @ [[1, 0.5], [0, 1]]
    data = pd.DataFrame(
        hidden.repeat(3, axis=1) + rng.normal(size=(500, 6)), columns=list("abcdef")
    )
    true = latent.fit(latent.LinearModel.factors({"F": list("abc"), "G": list("def")}), data)
    assert validate(true.to_pgmpy(), data).verdict == "not rejected"
    simulated = true.to_pgmpy().simulate(20_000, seed=0)
    assert simulated[list(data)].cov().to_numpy() == pytest.approx(data.cov().to_numpy(), abs=0.25)

    false = latent.fit(latent.LinearModel.factors({"F": list(data)}), data).to_pgmpy()
    assert HiddenVariableCheck().evaluate(data, false) < 1e-6
    with register_validation_hook(false, data), pytest.raises(ValueError, match="What to change"):
        false.check_model()
    with register_validation_hook(false, data, lambda model, _: bool(model.cpds[0].std < 9)):
        assert false.check_model()
        false.cpds[0].std = 10
        with pytest.raises(ValueError, match="rejected by the check"):
            false.check_model()
