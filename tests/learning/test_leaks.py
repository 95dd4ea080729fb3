"""Dependences that noise or a hidden driver explains are no edges, and exact tables keep theirs."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import lowcit
from tests.cases import learn_and_listen, pairs, with_gaps
from tests.switches.learning import driven, noisy_chain, normal

CHAIN = pairs(zip(range(7), range(1, 8), strict=True))


@pytest.fixture(scope="module")
def chain():
    data, _ = noisy_chain()
    return data, lowcit.learn(data)


def test_a_chain_measured_with_noise_is_still_a_chain(chain):
    _, result = chain
    assert pairs(result.dag.edges) == CHAIN
    assert not result.edges.compelled.any()
    two_steps_apart = pairs(zip(range(6), range(2, 8), strict=True))
    assert pairs(zip(result.leaks.source, result.leaks.target, strict=True)) >= two_steps_apart
    assert list(result.leaks) == list(result.lagged)


def test_a_leak_names_the_noisy_column_and_has_no_separating_set(chain):
    _, result = chain
    assert result.explain(2, 4).startswith("leak: ")
    assert "noise in the measurement of 3 " in result.explain(2, 4)
    assert frozenset((2, 4)) not in result.separating_sets()
    assert frozenset((2, 4)) not in pairs(result.near_misses[["source", "target"]].to_numpy())


def test_the_fitted_network_keeps_the_leaks(chain):
    data, result = chain
    network = result.fit(data)
    assert len(network.dag.edges) == len(CHAIN) + len(result.leaks)
    assert len(result.to_pgmpy(data).edges) == len(network.dag.edges)
    assert len(result.to_pgmpy().edges) == len(CHAIN)
    # No normal model has more than the entropy of the whole covariance matrix.
    best = -np.linalg.slogdet(2 * np.pi * np.e * data.cov()).logabsdet / 2
    assert network.score_samples(data).mean() == pytest.approx(best, abs=0.01)
    assert result.misfit < 3


def test_a_pag_starts_with_the_leaks_as_edges(chain):
    data, _ = chain
    assert len(lowcit.learn_pag(data).learned.edges) > len(CHAIN)


def test_a_required_arrow_is_never_a_leak(chain):
    data, _ = chain
    result = lowcit.learn(data, knowledge=lowcit.Knowledge(required=[(2, 4)]))
    assert pairs(result.dag.edges) == CHAIN | {frozenset((2, 4))}


def test_a_forbidden_arrow_is_no_leak_either(chain):
    data, _ = chain
    result = lowcit.learn(data, knowledge=lowcit.Knowledge(forbidden=[(2, 4), (4, 2)]))
    assert frozenset((2, 4)) not in pairs(result.measured_dag.edges)


@pytest.mark.parametrize("design", ["gaps", "weights", "order", "category"])
def test_leaks_are_found_under_other_designs(chain, design):
    data, _ = chain
    weights = np.random.default_rng(0).uniform(1, 2, len(data))
    side = pd.cut(data[0] + normal(1, len(data), seed=2)[0], 3, labels=list("bac")).astype(str)
    data, options = {
        "gaps": (with_gaps(data, 0.03), {}),
        "weights": (data.assign(w=weights), {"weights": "w"}),
        "order": (data, {"order": list(range(8))}),
        "category": (data.assign(side=side), {}),
    }[design]
    result, _ = learn_and_listen(data, **options)
    assert pairs(result.dag.subgraph(range(8)).edges) == CHAIN
    assert nx.is_directed_acyclic_graph(result.measured_dag)


def test_a_lone_triangle_keeps_its_edges():
    z, noise, luck = normal(3, 20_000)
    x = z + noise
    result = lowcit.learn(pd.DataFrame({"z": z, "x": x, "y": 0.2 * x + z + luck}))
    assert len(result.edges) == 3
    assert result.leaks.empty


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("signs", [(1,), (-1, 1)])
def test_an_exact_table_keeps_its_weak_edges(seed, signs):
    rng = np.random.default_rng(seed)
    joined = np.tril(rng.random((15, 15)) < 0.3, -1)
    slopes = joined * rng.uniform(0.1, 0.8, joined.shape) * rng.choice(signs, joined.shape)
    data = pd.DataFrame(np.linalg.solve(np.eye(15) - slopes, normal(15, 20_000, seed)).T)
    result = lowcit.learn(data)
    assert result.leaks.empty
    assert len(pairs(result.dag.edges) ^ pairs(np.argwhere(joined).tolist())) <= 3


def test_a_hidden_driver_leaves_only_the_direct_edges():
    data, _ = driven()
    data[1] *= -1
    result = lowcit.learn(data)
    assert pairs(result.dag.edges) == pairs([(0, 1), (1, 2)])
    assert set(result.edges.sign) == {-1}
    assert result.leaks.reason.str.contains("hidden driver").all()
    assert len(result.leaks) > 30


def test_a_driver_of_series_leaves_only_the_direct_lags():
    shocks, *errors = normal(13, 3000)
    errors = np.array(errors)
    errors[1, 1:] += errors[0, :-1] / 2
    market = lfilter([1], [1, -0.5], shocks)
    data = pd.DataFrame((errors + market).T).assign(day=range(3000))
    result = lowcit.learn(data, time="day")
    across = result.lagged[result.lagged.source != result.lagged.target]
    assert result.edges.empty
    assert across[["source", "target", "lag"]].to_numpy().tolist() == [[0, 1, 1]]
    assert (result.leaks.lag > 0).any()


def test_noise_in_series_is_no_link_across_two_steps():
    true = normal(6, 8000)
    for column in range(1, 6):
        true[column, 1:] = 0.5 * true[column, 1:] + 0.85 * true[column - 1, :-1]
    data = pd.DataFrame((true + normal(6, 8000, seed=1) / 2).T).assign(day=range(8000))
    result = lowcit.learn(data, time="day")
    links = result.lagged[["source", "target", "lag"]].to_numpy().tolist()
    assert links == [[column, column + 1, 1] for column in range(5)]
    assert 2 in set(result.leaks.lag)


def test_drivers_leave_the_arrows_of_a_product():
    a, b, noise = normal(3, 3000, seed=5)
    apart = pd.DataFrame({"a": a, "b": b, "y": a * b + noise})
    result = lowcit.learn(driven()[0].add_prefix("x").join(apart))
    assert len(result.leaks)
    into = result.edges[result.edges.target == "y"]
    assert sorted(into.source) == ["a", "b"]
    assert (into.edge_probability > 0.9).all()


def test_drivers_leave_the_child_of_a_total():
    a, b, noise = normal(3, 3000, seed=5)
    apart = pd.DataFrame({"a": a, "b": b, "total": a + b, "price": a + b + noise})
    with pytest.warns(lowcit.LowcitWarning, match="a function of others"):
        result = lowcit.learn(driven()[0].add_prefix("x").join(apart))
    assert len(result.leaks)
    assert list(result.dag.predecessors("price")) == ["total"]
    assert "price" not in {*result.leaks.source, *result.leaks.target}


def test_a_test_of_ones_own_does_not_bring_the_leaks_back():
    table = noisy_chain()[0]

    def fisher_z(x, y, given):
        precision = np.linalg.inv(table[[x, y, *given]].corr())
        partial = precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
        return float(2 * norm.sf(abs(np.arctanh(partial)) * np.sqrt(len(table) - len(given) - 3)))

    result = lowcit.learn(table, test=fisher_z)
    assert pairs(result.dag.edges) == CHAIN


def test_no_leak_is_sought_under_a_limit_on_the_order():
    assert lowcit.learn(noisy_chain()[0], max_order=1).leaks.empty


def test_an_effect_between_two_driven_columns_says_that_it_is_confounded():
    data = driven()[0].add_prefix("x")
    result = lowcit.learn(data)
    with pytest.warns(lowcit.LowcitWarning, match="hidden driver that acts on both 'x8' and 'x9'"):
        effect = lowcit.estimate_effect(result, data, "x8", "x9", adjust=[])
    assert "hidden driver" in effect.notes[0]
