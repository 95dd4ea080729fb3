import itertools

import numpy as np

import lowcit
from lowcit.families import choose_features
from lowcit.learning.options import Options
from lowcit.learning.run import Run
from lowcit.learning.screening import screen
from lowcit.paper.ordering import StatementFitness
from lowcit.support.workers import Workers
from tests import naive, papers
from tests.cases import Oracle, blank, random_dag


def g_of(dag, orders):
    options = Options(test=Oracle(dag), variant="paper")
    prior = screen(choose_features(options.leave_unread(blank(dag))), Run.of(options))
    fitness = StatementFitness(prior.low_order, prior.rules, prior.active)
    numbered = [[prior.dataset.labels.index(node) for node in order] for order in orders]
    return fitness.of_orders(np.array(numbered), Workers()).tolist()


def test_figure_7_of_the_paper():
    assert g_of(papers.DIAMOND, papers.DIAMOND_FITNESS) == list(papers.DIAMOND_FITNESS.values())


def test_g_equals_its_definition():
    rng = np.random.default_rng(0)
    for _ in range(10):
        dag, _ = random_dag(rng, 7, degree=3)
        orders = [rng.permutation(7).tolist() for _ in range(3)]
        assert g_of(dag, orders) == [naive.disagreements(dag, order) for order in orders]


def test_the_papers_search_reaches_the_least_g():
    rng = np.random.default_rng(1)
    for _ in range(5):
        dag, _ = random_dag(rng, 7, degree=3)
        found = lowcit.search_order(blank(dag), test=Oracle(dag), fitness="paper", generations=200)
        assert found.fitness == naive.disagreements(dag, found.order)
        assert found.fitness == min(g_of(dag, itertools.permutations(dag)))
        assert found.history == sorted(found.history, reverse=True)
