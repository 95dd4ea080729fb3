"""The three ways from a table to a graph: by a score and tests, by tests alone, and the paper's."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from lowcit.data import Dataset
from lowcit.data._layout import Counts
from lowcit.families.likelihood import Likelihood
from lowcit.graphs.dags import arrows_of, nearest_order
from lowcit.graphs.orderings import Found, Genetics
from lowcit.independence.decisions import Decision, Reason, pair
from lowcit.independence.protocol import CITest
from lowcit.independence.refinement import Refiner
from lowcit.learning.options import Options
from lowcit.learning.problem import Problem
from lowcit.paper.ordering import StatementFitness, polish, search_by_statements
from lowcit.paper.refinement import PaperRefiner
from lowcit.scores.choice import OutsideScore
from lowcit.scores.protocol import Score
from lowcit.search.imputation import Imputer, strongest_forest
from lowcit.search.ordering import OrderSearch
from lowcit.search.pruning import Pruner

_PATIENCE = 100
_IMPUTATIONS = 4
_PRUNINGS = 3
_MAX_SEARCHED_ROWS = 15_000
"""A table with over twice so many distinct rows to count is searched on growing samples."""
_GROWTH = 8
_OUTSIDERS, _MIN_RELATED = 300_000, 0.05
"""About so many pairs are tried as lost arrows: those of the smallest marginal p-values."""


@dataclass(frozen=True)
class Structure:
    """A learned graph on numbered columns, and how it came about."""

    problem: Problem
    refiner: Refiner
    """Holds the ordering, the parents and the decision on each pair."""
    history: list[float]
    score: str | None = None
    losses: dict[tuple[int, int], tuple[float, float]] = field(default_factory=dict)
    """For each arrow, the nats of score lost without its edge, and with it reversed."""
    search: OrderSearch | None = None


def solve(
    dataset: Dataset,
    options: Options,
    rng: np.random.Generator,
    genetics: Genetics,
    test: CITest | None = None,
) -> Structure:
    if options.paper:
        return _as_published(Problem(dataset, options, True, test), rng, genetics)
    if options.score is None:
        return _by_tests(Problem(dataset, options, options.order is None, test), rng, genetics)
    return _by_score(Problem(dataset, options, False, test), rng, genetics)


def search_by_score(problem: Problem, rng: np.random.Generator, genetics: Genetics) -> OrderSearch:
    """The genetic search, from the prior graph."""
    dataset, found, options = problem.dataset, problem.low_order, problem.options
    ties = np.where(found.adjacent, np.nan_to_num(found.strength) + 1e-12, 0)
    related = ~(found.p_value > max(_OUTSIDERS / ties.size, _MIN_RELATED))
    known = ties, related, problem.rules, problem.active, rng, options.workers
    if options.score is not None and options.score.make is not None:
        local, cases = options.score.make(dataset), float(dataset.design.mass.sum())
        score = OutsideScore(local, dataset.labels, options.penalty, cases)
        search = OrderSearch(score, *known)
        search.evolve(genetics)
        return search

    def likelihood(counts: Counts) -> Score:
        return Likelihood(counts, problem.families.moments, options.penalty)

    counted, sample = problem.families.counted & problem.active, dataset
    if counted.any() and len(dataset.design.counts) > 2 * _MAX_SEARCHED_ROWS:
        sample = dataset.sampled(_MAX_SEARCHED_ROWS, rng)
    incomplete = (dataset.counts.incomplete[: len(counted)] & counted).any()
    if incomplete:
        imputer = Imputer(sample, counted, problem.derived, rng)
        search = OrderSearch(
            likelihood(imputer.redraw(strongest_forest(ties * np.outer(counted, counted)))), *known
        )
        for _ in range(_IMPUTATIONS):
            search.evolve(replace(genetics, generations=1))
            search.use(likelihood(imputer.redraw(search.parents)))
    else:
        search = OrderSearch(likelihood(sample.counts), *known)
    search.evolve(genetics)
    while sample is not dataset:
        size = _GROWTH * int(sample.design.counts.sum())
        sample = dataset if 2 * size > len(dataset.design.counts) else dataset.sampled(size, rng)
        counts = sample.counts
        if incomplete:
            counts = Imputer(sample, counted, problem.derived, rng).redraw(search.parents)
        search.refine(likelihood(counts))
    return search


def _by_score(problem: Problem, rng: np.random.Generator, genetics: Genetics) -> Structure:
    """The score orders and proposes, the tests confirm, and the search mends what they remove."""
    search, setting = search_by_score(problem, rng, genetics), problem.setting
    # Another test may see what the score cannot, but the built-in ones would only overfit.
    repair = not problem.tests.test.compiled and _has_p_values(problem)
    removed: dict[tuple[int, int], Decision] = {}
    for left in reversed(range(_PRUNINGS)):
        losses, parents = search.weigh(), search.parents
        order = problem.rules.order or problem.rules.comply(search.order, arrows_of(parents))
        pruner = Pruner(setting, _with_derived(problem, order, parents)).run(parents, repair)
        denied = [pair(*arrow) for arrow in losses if arrow[0] not in pruner.parents[arrow[1]]]
        if not denied or not left:
            break
        removed |= {ends: pruner.decisions[ends] for ends in denied}
        search.forbid(denied)
    pruner.decisions = removed | pruner.decisions
    if added := sorted(
        {(head, tail) for tail, head in arrows_of(pruner.parents) if (tail, head) not in losses}
    ):
        gains = search.gains(np.array(added)).tolist()
        losses |= {
            (tail, head): (gain, 0.0) for (head, tail), gain in zip(added, gains, strict=True)
        }
    pruner.explain_absent()
    _hang_derived(problem, pruner)
    history = search.history + [search.fitness] * (search.fitness != search.history[-1])
    assert problem.options.score is not None
    name = problem.options.score.name
    if name == "auto":
        dataset = problem.dataset
        counted = (
            problem.families.counted[dataset.active].all() and "continuous" not in dataset.kinds
        )
        name = "multinomial" if counted else "gaussian" if dataset.linear else "mixed"
    return Structure(problem, pruner, history, name, losses, search)


def _by_tests(problem: Problem, rng: np.random.Generator, genetics: Genetics) -> Structure:
    """The ordering that gets fewest low-order statements wrong, and the arrows that tests keep."""
    setting, workers = problem.setting, problem.options.workers
    found = Found(problem.rules.order or [], [])
    if problem.rules.order is None:
        fitness = StatementFitness(problem.low_order, problem.rules, problem.active)
        found = search_by_statements(fitness, genetics, rng, workers, _PATIENCE)
        found = polish(
            found,
            fitness,
            lambda order: Pruner(setting, order).run(None, False).parents,
            rng,
            workers,
        )
    order = _with_derived(problem, found.order, problem.rules.required)
    pruner = Pruner(setting, order).run(None, repair=_has_p_values(problem))
    _hang_derived(problem, pruner)
    return Structure(problem, pruner, found.history)


def _as_published(problem: Problem, rng: np.random.Generator, genetics: Genetics) -> Structure:
    found = Found(problem.rules.order or [], [])
    if problem.rules.order is None:
        fitness = StatementFitness(problem.low_order, problem.rules, problem.active)
        found = search_by_statements(fitness, genetics, rng, problem.options.workers, math.inf)
    refiner = PaperRefiner(problem.setting, found.order).run(problem.options.choose_next)
    return Structure(problem, refiner, found.history)


def _has_p_values(problem: Problem) -> bool:
    """Repair tests at a level below alpha, which a test that only says yes or no cannot do."""
    return not np.isnan(problem.low_order.p_value).all()


def _with_derived(problem: Problem, order: list[int], parents: list[list[int]]) -> list[int]:
    """The ordering with each derived column after its sources."""
    if problem.rules.order is not None or not problem.derived:
        return order
    arrows = arrows_of(problem.derived.get(node, own) for node, own in enumerate(parents))
    kept = [node for node in order if node not in problem.derived]
    return nearest_order(kept + list(problem.derived), arrows) or []


def _hang_derived(problem: Problem, refiner: Refiner) -> None:
    for node, sources in problem.derived.items():
        refiner.parents[node] = sources
        for source in sources:
            others = tuple(other for other in sources if other != source)
            testable = len(others) <= problem.options.highest_order
            outcome = problem.tests.ask(source, node, others) if testable else None
            refiner.decisions[pair(source, node)] = Decision(Reason.DERIVED, others, outcome)
