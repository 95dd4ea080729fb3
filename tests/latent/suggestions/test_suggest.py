import importlib
import itertools
import math
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pgmpy.inference import VariableElimination

from lowcit import latent
from lowcit.pgmpy.networks import standard_network
from tests.latent import naive
from tests.latent.suggestions import tables
from tests.latent.suggestions.tables import CHILDREN, noisy, summary


@pytest.fixture(scope="module")
def found():
    (suggestion,) = latent.suggest(tables.hidden_cause())
    return suggestion


@pytest.fixture(scope="module")
def both():
    return latent.suggest(tables.two_causes())


def bic_by_counting(data, dag):
    total = 0.0
    for node in dag:
        parents = list(dag.pred[node])
        cell = data.groupby([*parents, node])[node].transform("size")
        stratum = data.groupby(parents)[node].transform("size") if parents else len(data)
        size = (data[node].nunique() - 1) * math.prod(data[parents].nunique())
        total += np.log(cell / stratum).sum() - size / 2 * math.log(len(data))
    return total


def test_the_children_states_and_other_arrows_are_found(found):
    assert (found.children, found.states, found.parents) == (CHILDREN, 3, set())
    assert set(found.graph.edges) == {("x", "a"), ("e", "y"), *(("H1", c) for c in CHILDREN)}
    assert set(found.model.observed) == CHILDREN | {"x"}
    assert len(found.replaces) >= 4
    assert "'H1' with 3 states" in repr(found)


def test_two_states_are_not_taken_for_three():
    assert summary(latent.suggest(tables.hidden_cause(states=2, rows=3000))) == [(CHILDREN, 2)]


def test_the_gain_is_a_difference_of_independently_computed_bics(found):
    data = tables.hidden_cause()
    whole = latent.LatentModel(found.graph, dict(data.nunique()) | {"H1": 3}, "H1")
    lead = latent.fit(whole, data, restarts=8).bic - bic_by_counting(data, found.rival)
    assert found.bic_gain == pytest.approx(lead, abs=0.05)


@pytest.mark.filterwarnings("ignore:.*cells are missing")
@pytest.mark.parametrize("share", [0.03, 0.25])
def test_with_missing_cells_the_gain_is_that_of_summing_them_out(share):
    data = tables.hidden_cause(rows=3000)
    data = data.mask(np.random.default_rng(0).random(data.shape) < share)
    (found,) = latent.suggest(data)
    sizes = dict(data.nunique())
    models = (
        latent.LatentModel(found.graph, sizes | {"H1": 3}, "H1"),
        latent.LatentModel(found.rival, sizes),
    )
    with_it, without = (latent.fit(model, data, restarts=4).bic for model in models)
    assert found.bic_gain == pytest.approx(with_it - without, abs=1)


def test_the_fit_is_the_maximum_and_the_report_tests_rank_constraints(found):
    afresh = latent.fit(found.model, tables.hidden_cause())
    assert found.fit.log_likelihood == pytest.approx(afresh.log_likelihood, abs=1e-3)
    assert found.report.verdict == "not rejected"
    assert "rank" in set(found.report.table["kind"])


def test_the_carcinoma_ratings_give_the_published_model():
    data, features = naive.survey("carcinoma")
    (found,) = latent.suggest(data, counts="count")
    assert (found.children, found.states) == (set(features.index), 3)
    assert found.fit.log_likelihood == pytest.approx(-293.705, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_hidden_variable_may_have_observed_parents(seed):
    (found,) = latent.suggest(tables.with_parents(), random_state=seed)
    assert (found.children, found.parents) == (CHILDREN, {"u", "v"})
    assert found.model.graph.has_edge("u", "v") and not found.graph.has_edge("u", "v")


@pytest.mark.parametrize("seed", range(3))
def test_an_observed_cause_is_not_proposed_again(seed):
    assert latent.suggest(tables.with_cause(seed)) == []


def test_a_poor_dag_does_not_make_a_hidden_variable_look_needed():
    data = tables.with_cause()
    assert latent.suggest(data, nx.DiGraph(itertools.combinations("abcde", 2))) == []


@pytest.mark.parametrize("alpha", [0.01, 0.9])
def test_a_cause_of_three_binary_columns_cannot_be_told_from_arrows(alpha):
    rng = np.random.default_rng(0)
    cause = rng.integers(2, size=5000)
    data = pd.DataFrame({name: noisy(cause, rng, 2) for name in "abcd"})
    assert latent.suggest(data[list("abc")], alpha=alpha) == []
    assert summary(latent.suggest(data, alpha=alpha)) == [(set("abcd"), 2)]


def test_a_summary_of_observed_parents_is_not_a_hidden_cause():
    rng = np.random.default_rng(0)
    parents = rng.integers(3, size=(3, 4000))
    high = (parents.sum(axis=0) > 3).astype(int)
    data = pd.DataFrame(dict(zip("uvw", parents, strict=True)))
    assert latent.suggest(data.assign(**{name: noisy(high, rng) for name in "abcd"})) == []


def test_causes_whose_children_would_make_a_huge_table_are_still_judged():
    rng = np.random.default_rng(0)
    first, second = rng.integers(3, size=(2, 1500))
    data = pd.DataFrame({f"a{at}": noisy(first, rng) for at in range(9)})
    data = data.assign(**{f"b{at}": noisy(second, rng) for at in range(4)})
    data["both"] = noisy(np.where(rng.random(1500) < 0.5, first, second), rng, noise=0.1)
    assert sorted(len(found.children) for found in latent.suggest(data)) == [5, 10]


def test_a_weak_node_found_first_does_not_block_the_true_cause(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    data, children, _ = importlib.import_module("suggestions").planted(39, rows=700)
    (found,) = latent.suggest(data)
    assert len(found.children & children) >= 6


def test_two_causes_come_best_first(both):
    assert summary(both) == [(CHILDREN, 3), (set("pqrs"), 2)]
    assert both[0].gain > both[1].gain > 0


def test_adopted_suggestions_make_a_fitted_pgmpy_network(both):
    network = latent.adopt(both[::-1])
    assert network.check_model()
    assert network.latents == {"H1", "H2"}
    assert set(network.edges) == {(s.name, child) for s in both for child in s.children}
    inferred = VariableElimination(network).query(["a", "b"], show_progress=False)
    data = tables.two_causes()
    seen = pd.crosstab(*(data[name] for name in inferred.variables), normalize=True)
    assert inferred.values == pytest.approx(seen.to_numpy(), abs=0.015)
    assert both[1].to_pgmpy().latents == {"H2"}


def test_causes_that_depend_on_each_other_stay_two_with_an_arrow():
    data = tables.linked_causes()
    found = latent.suggest(data)
    assert sorted(("".join(sorted(s.children)), s.states) for s in found) == [
        ("abcde", 2),
        ("vwxyz", 2),
    ]
    head, tail = sorted(found, key=lambda suggestion: len(suggestion.hidden_children))
    assert (tail.hidden_children, head.hidden_parents) == ({head.name}, {tail.name})
    assert f"hidden parents {tail.name!r}" in repr(head)
    network = latent.adopt(found)
    assert network.get_parents(head.name) == [tail.name]
    assert network.get_cpds(head.name).values.min(axis=0) == pytest.approx(0.25, abs=0.04)
    assert tail.name in head.rival and head.name not in head.rival

    alone = head.to_pgmpy()
    assert alone.latents == {head.name} and set(alone.get_children(head.name)) == head.children
    assert nx.is_weakly_connected(head.graph.subgraph(tail.children))
    assert latent.check(head.model, data, bootstrap=False).verdict == "not rejected"


def test_the_plot_sets_the_hidden_nodes_apart(both):
    def italic(ax):
        return {text.get_text() for text in ax.texts if text.get_fontstyle() == "italic"}

    assert italic(latent.plot_suggestions(both, Figure().subplots())) == {"H1", "H2"}
    assert italic(both[1].plot(Figure().subplots())) == {"H2"}


def test_only_suggestions_of_one_call_can_be_adopted(found, both):
    with pytest.raises(ValueError, match="one call"):
        latent.adopt([found, *both])
    with pytest.raises(ValueError, match="empty"):
        latent.adopt([])
    with pytest.raises(TypeError, match="not str"):
        latent.adopt(["H1"])


def test_stopping_at_max_candidates_is_reported():
    with pytest.warns(UserWarning, match="Raise max_candidates"):
        assert len(latent.suggest(tables.two_causes(), max_candidates=1)) == 1


@pytest.mark.parametrize("seed", range(3))
def test_dense_true_arrows_in_a_small_table_are_not_taken_for_a_cause(seed):
    # PKC, PKA, Raf and Mek are a clique, and their table is close to one of low rank.
    assert latent.suggest(standard_network("sachs").sample(1000, seed)) == []


@pytest.mark.filterwarnings("ignore:.*cells are missing")
@pytest.mark.parametrize("share", [0.02, 0.25])
def test_gaps_do_not_make_an_observed_cause_look_hidden(share):
    data = tables.with_cause()
    assert latent.suggest(data.mask(np.random.default_rng(0).random(data.shape) < share)) == []


def test_a_cheap_approximation_of_real_arrows_is_not_proposed():
    # By BIC alone, a hidden node beats the true triangle Disease, Sick, Age.
    data = standard_network("child").sample(1000, 0)
    assert latent.suggest(data[["Disease", "Sick", "Age"]]) == []


def test_a_report_keeps_the_other_hidden_parents_of_the_children():
    rng = np.random.default_rng(0)
    first, second = rng.integers(2, size=(2, 6000))
    causes = dict.fromkeys("abc", first) | dict.fromkeys("xyz", second)
    causes |= dict.fromkeys("mn", first | second)
    data = pd.DataFrame({name: cause ^ (rng.random(6000) < 0.15) for name, cause in causes.items()})
    suggestions = latent.suggest(data, show_progress=False)
    assert len(suggestions) == 2
    for suggestion in suggestions:
        assert suggestion.report.model.hidden == ("H1", "H2")
        assert not suggestion.report.rejected
