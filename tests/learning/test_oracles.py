"""With correct tests, the learner is exact."""

from collections import Counter

import networkx as nx
import numpy as np
import pytest

import lowcit
from lowcit.graphs.equivalence import to_cpdag
from lowcit.pgmpy import standard_network
from tests import naive, papers
from tests.cases import Oracle, blank, random_dag

both_variants = pytest.mark.parametrize("variant", ["paper", "robust"])


def learn(dag, **options):
    oracle = Oracle(dag)
    answer = float if len(dag) % 2 else bool  # a p-value, or the verdict alone
    result = lowcit.learn(
        blank(dag),
        test=lambda x, y, given: answer(oracle(x, y, given)),
        show_progress=False,
        **options,
    )
    assert len(set(oracle.queries)) == len(oracle.queries), "a test ran twice"
    assert Counter(len(given) for _, given in oracle.queries) == result.tests_by_order
    return result


@both_variants
def test_every_dag_of_up_to_five_nodes(variant):
    for nodes in range(1, 6):
        for dag in naive.ordered_dags(nodes):
            assert learn(dag, order=range(nodes), variant=variant).dag.edges == dag.edges


@both_variants
def test_hundreds_of_larger_dags(variant):
    rng = np.random.default_rng(0)
    for _ in range(200):
        dag, order = random_dag(rng, rng.integers(6, 11), degree=rng.uniform(1.5, 4.5))
        result = learn(dag, order=order, variant=variant, choose_next=rng.random() < 0.7)
        assert result.dag.edges == dag.edges
        for (x, y), given in result.separating_sets().items():
            assert nx.is_d_separator(dag, x, y, set(given))
        assert all(result.edges.reason)


@both_variants
def test_the_prior_graph_holds_the_pairs_that_no_low_order_test_parts(variant):
    rng = np.random.default_rng(1)
    for _ in range(20):
        dag, order = random_dag(rng, 8, degree=3.5)
        expected = nx.complete_graph(8)
        statements = naive.low_order_statements(range(8))
        expected.remove_edges_from(
            s[:2] for s in statements if nx.is_d_separator(dag, *s[:2], set(s[2]))
        )
        assert learn(dag, order=order, variant=variant).prior_graph.edges == expected.edges


def test_table_2_of_the_paper():
    assert learn(papers.FAN, order=range(6), variant="paper").tests_by_order == papers.FAN_TESTS


def test_the_counterexample_to_proposition_2_is_learned():
    dag = papers.AGAINST_PROPOSITION_2
    assert learn(dag, order=range(6), variant="paper").dag.edges == dag.edges


def test_alarm_needs_few_tests_and_of_low_order():
    alarm = standard_network("alarm")
    result = learn(alarm.dag, order=alarm.order, variant="paper")
    higher = {order: count for order, count in result.tests_by_order.items() if order > 1}
    assert result.dag.edges == alarm.dag.edges
    assert sum(higher.values()) <= 66
    assert max(higher) <= 4


@both_variants
@pytest.mark.parametrize("max_order", [0, 1, 2])
def test_max_order_bounds_the_tests_and_loses_no_true_arrow(variant, max_order):
    result = learn(papers.FAN, order=range(6), variant=variant, max_order=max_order)
    assert max(result.tests_by_order) <= max_order
    assert set(result.dag.edges) > set(papers.FAN.edges)
    assert "max_order" in result.explain(0, 4)


def test_with_no_ordering_the_class_is_nearly_always_found():
    rng = np.random.default_rng(2)
    dags = [random_dag(rng, rng.integers(6, 11), degree=2.2)[0] for _ in range(20)]
    assert sum(learn(dag).cpdag.edges == to_cpdag(dag).edges for dag in dags) >= 19
