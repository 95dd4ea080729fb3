"""The two ways to a graph that use no score: `score=None`, and the published algorithm."""

import math

from lowcit.graphs.orderings import BestOrdering
from lowcit.independence.refinement import TestedGraph
from lowcit.learning.draft import Draft, Prior
from lowcit.paper.ordering import StatementFitness, polish, search_by_statements
from lowcit.paper.refinement import PaperRefiner
from lowcit.search.derived import order_with_derived
from lowcit.search.pruning import Pruner, Repruner

_PATIENCE = 100
"""The idle generations after which the search stops: a tenth of the paper's whole run."""


def draft_by_tests(prior: Prior) -> Draft:
    """The ordering that gets fewest low-order statements wrong, and the arrows that tests keep."""
    run = prior.run
    if prior.rules.order is None:
        workers = run.options.workers
        fitness = StatementFitness(prior.low_order, prior.rules, prior.active)
        ordering = search_by_statements(fitness, run.genetics, run.rng, workers, _PATIENCE)
        ordering = polish(ordering, fitness, Repruner(prior).parents_in, run.rng, workers)
        order = order_with_derived(ordering.order, prior.rules.required, prior.derived)
        ordering = BestOrdering(order, ordering.history)
    else:
        ordering = BestOrdering(prior.rules.order, [])
    # Repair tests at a level below alpha, which a test that only says yes or no cannot do.
    graph = Pruner(prior, ordering.order).run(None, repair=prior.has_p_values)
    return _as_draft(prior, graph, ordering)


def draft_as_published(prior: Prior) -> Draft:
    """The algorithm of de Campos and Huete (2000)."""
    run = prior.run
    if prior.rules.order is None:
        workers = run.options.workers
        fitness = StatementFitness(prior.low_order, prior.rules, prior.active)
        ordering = search_by_statements(fitness, run.genetics, run.rng, workers, math.inf)
    else:
        ordering = BestOrdering(prior.rules.order, [])
    graph = PaperRefiner(prior, ordering.order).run(run.options.choose_next)
    return _as_draft(prior, graph, ordering)


def _as_draft(prior: Prior, graph: TestedGraph, ordering: BestOrdering) -> Draft:
    return Draft(graph.order, graph.parents, graph.decisions, prior, tuple(ordering.history))
