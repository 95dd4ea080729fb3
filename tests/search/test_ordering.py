"""The search for an ordering: dense graphs, scores in bulk, slots, effort and threads."""

import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lowcit
from lowcit.families import choose_features
from lowcit.families.products import find_interactions
from lowcit.learning import searching
from lowcit.learning.confirming import confirm
from lowcit.learning.options import Options
from lowcit.learning.products import search_with_products
from lowcit.learning.run import Run
from lowcit.learning.screening import screen
from lowcit.pgmpy import standard_network
from lowcit.scores.calls import IMPOSSIBLE, NAT
from lowcit.search import climbing
from lowcit.search._layout import SCORE
from lowcit.search.pruning import Pruner, Repruner
from tests.cases import BASE_ARROWS, mixed_table, pairs, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")


def dense_table(columns, links, rows, seed=0):
    """Linear, with hubs, and with nothing in the variances or the labels that shows the order."""
    rng = np.random.default_rng(seed)
    skeleton = nx.barabasi_albert_graph(columns, links, seed)
    joined = np.triu(nx.to_numpy_array(skeleton, rng.permutation(columns).tolist()))
    slopes = joined * rng.uniform(0.4, 1, joined.shape) * rng.choice([-1, 1], joined.shape)
    values = rng.normal(size=(columns, rows))
    for node in range(columns):
        values[node] += slopes[:node, node] @ values[:node]
        values[node] /= values[node].std()
    labels = rng.permutation(columns).tolist()
    dag = nx.relabel_nodes(nx.DiGraph(joined), dict(enumerate(labels)))
    return pd.DataFrame(values.T, columns=labels).sort_index(axis="columns"), dag


def moderated_table(rows=2000):
    a, b, c, *noise = np.random.default_rng(0).normal(size=(6, rows))
    product = a + b + a * b + noise[0]
    columns = {"product": product, "curve": np.abs(product) + c + noise[1], "last": c + noise[2]}
    return pd.DataFrame({"a": a, "b": b, "c": c} | columns)


def searched(frame):
    options = Options(n_jobs=1, show_progress=False)
    prior = screen(choose_features(options.read(frame)), Run.of(options))
    proposal = searching.search(prior)
    triples = find_interactions(prior.features, proposal.search.parents, prior.active, 1.0)
    if not triples:
        return proposal.search
    extended = prior.with_features(prior.features.with_products(triples))
    return search_with_products(extended, confirm(prior, proposal), triples).search


@pytest.mark.parametrize("seed", range(3))
def test_a_dense_graph_is_found_as_well_as_with_its_ordering(seed):
    frame, dag = dense_table(30, 7, 4000, seed)
    ordered = lowcit.learn(frame, order=list(nx.topological_sort(dag)))
    errors = [len(pairs(r.dag.edges) ^ pairs(dag.edges)) for r in (lowcit.learn(frame), ordered)]
    assert errors[0] <= errors[1] + 3 <= dag.number_of_edges() / 20


@pytest.mark.parametrize(
    "make_table",
    [
        lambda: dense_table(72, 7, 400)[0],  # more would-be candidates than slots
        lambda: with_gaps(mixed_table()),
        moderated_table,
        lambda: standard_network("alarm").sample(2000, 0),
    ],
)
def test_scores_and_gains_in_bulk_are_those_of_one_family_at_a_time(make_table):
    search = searched(make_table())
    score, parents = search.score, search.parents
    alone = [score.of(node, family) for node, family in enumerate(parents)]
    assert search.population[0][SCORE].tolist() == pytest.approx(alone, abs=1)
    absent = [(n, o) for n, o in np.argwhere(search.candidates.eligible) if o not in parents[n]]
    after = np.array([score.of(node, [*parents[node], other]) for node, other in absent])
    gains, possible = search.gains(np.array(absent)), after > IMPOSSIBLE
    expected = (after - np.array(alone)[np.array(absent)[:, 0]]) / NAT
    assert gains[possible] == pytest.approx(expected[possible], abs=0.01, rel=1e-5)
    assert (gains[~possible] < -1e6).all()


def test_the_graph_and_its_evidence_do_not_depend_on_the_threads():
    frame = dense_table(110, 3, 300)[0]
    one, three = (lowcit.learn(frame, n_jobs=n_jobs).edges for n_jobs in (1, 3))
    pd.testing.assert_frame_equal(one, three)


def test_a_search_that_runs_out_of_effort_claims_no_direction(monkeypatch):
    frame = dense_table(20, 4, 1000)[0]
    assert max(reversal for _, reversal in searched(frame).weigh().values()) > 10
    monkeypatch.setattr(climbing, "_EFFORT_PER_NODE", 1)
    assert {reversal for _, reversal in searched(frame).weigh().values()} == {0}
    assert nx.is_directed_acyclic_graph(lowcit.learn(frame).dag)


def test_a_search_that_is_cut_short_calls_no_edge_sure(monkeypatch):
    frame = dense_table(30, 7, 1000)[0]
    assert (lowcit.learn(frame).edges.edge_probability > 0.99).mean() > 0.8
    monkeypatch.setattr(climbing, "_EFFORT_PER_NODE", 20_000)
    with pytest.warns(lowcit.LowcitWarning, match="ran out of effort"):
        assert lowcit.learn(frame).edges.edge_probability.max() < 0.95


def test_measurements_that_repeat_together_are_judged_by_their_units():
    rng = np.random.default_rng(0)
    indices = rng.normal(size=(40, 20))
    indices[:, 1] += 3 * indices[:, 0]
    frame = pd.DataFrame(indices.repeat(10, axis=0)).assign(price=rng.normal(size=400))
    found = pairs(lowcit.learn(frame.sample(frac=1, random_state=0)).dag.edges)
    assert found >= pairs([(0, 1)])
    assert len(found) <= 3  # of 190 pairs, a few pass by chance among 40 units


def test_learning_works_where_numba_is_switched_off():
    code = (
        "import lowcit; from tests.cases import base_table, mixed_table\n"
        "for table in base_table(300), mixed_table(300):\n"
        "    print(sorted(lowcit.learn(table).cpdag.edges))\n"
        "import numpy as np; rng = np.random.default_rng(0)\n"
        "risks = rng.integers(3, size=(200, 4))\n"
        "ill = rng.logistic(size=200) < 2 * (risks.sum(axis=1) - 4)\n"
        "print(lowcit.learn(np.column_stack([risks, ill])).cpdag.in_degree(4))"
    )
    command, variables = [sys.executable, "-c", code], os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.stdout.splitlines() == [str(sorted(BASE_ARROWS))] * 2 + ["4"], done.stderr


def test_tests_reused_between_orderings_give_the_same_parents():
    frame = standard_network("child").sample(2000, 0)
    options = Options(n_jobs=1, knowledge=lowcit.Knowledge(required=[("Disease", "Age")]))
    prior = screen(choose_features(options.read(frame)), Run.of(options))
    rng = np.random.default_rng(0)
    repruner, order = Repruner(prior), list(range(frame.shape[1]))
    for _ in range(60):
        order.insert(rng.integers(len(order)), order.pop(rng.integers(len(order))))
        order = prior.rules.comply(order)
        from_scratch = Pruner(prior, order).run(None, False).parents
        assert repruner.parents_in(order) == list(map(list, from_scratch))


def test_a_hub_with_more_neighbours_than_slots_leaves_few_false_edges():
    frame, dag = dense_table(150, 10, 4000, 3)
    assert max(degree for _, degree in dag.degree) > 63
    assert len(pairs(lowcit.learn(frame).dag.edges) ^ pairs(dag.edges)) < dag.number_of_edges() / 25
