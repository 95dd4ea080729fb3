"""The three ways from a table to a graph: by a score and tests, by tests alone, and the paper's."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lowcit.data import Dataset
from lowcit.data.dependence import UNIT
from lowcit.data.kinds import MAX_STATES
from lowcit.data.lags import offer_lags, with_lags
from lowcit.data.units import resemblance
from lowcit.graphs.dags import arrows_of, nearest_order
from lowcit.graphs.orderings import Found, Genetics
from lowcit.independence.decisions import Decision, Reason, pair
from lowcit.independence.protocol import CITest, Outcome
from lowcit.independence.refinement import Refiner
from lowcit.learning.options import Options
from lowcit.learning.problem import Problem
from lowcit.learning.proposing import Proposer
from lowcit.paper.ordering import StatementFitness, polish, search_by_statements
from lowcit.paper.refinement import PaperRefiner
from lowcit.search.ordering import OrderSearch
from lowcit.search.pruning import Pruner, Repruner

_PATIENCE = 100
_PRUNINGS, _INTERACTION_ROUNDS = 3, 2
_SPARSER = 0.85
_BY_CHANCE = 3
"""In nats. A second search may find an arrow that gains so little, with products or without."""
_DENSE_PARENTS, _DENSE_ARROWS = 6, 500
"""A graph beyond both stands in for hidden causes, and a search with products would take long."""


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
    cut_short: bool = False


def solve_with_lags(
    dataset: Dataset, options: Options, rng: np.random.Generator, genetics: Genetics
) -> Structure:
    """As `solve`. A series is offered many lags, and learned again with those that were used."""
    if (
        dataset.source.timeline is None
        or dataset.source.timeline.time is None
        or not dataset.design.dependent
    ):
        return solve(dataset, options, rng, genetics)
    offered = with_lags(dataset, offer_lags(dataset, options.lags))
    structure = solve(offered, options, rng, genetics)
    copies = {node for node, sources in structure.problem.derived.items() if len(sources) == 1}
    kept = [(node, lag) for node, lag in offered.lags.values() if node not in copies]
    if len(kept) < len(offered.lags):
        offered = with_lags(dataset, kept)
        structure = solve(offered, options, rng, genetics)
    used = sorted(offered.lags.keys() & set().union(*structure.refiner.parents))
    if len(used) == len(offered.lags):
        return structure
    return solve(with_lags(dataset, map(offered.lags.__getitem__, used)), options, rng, genetics)


def read_for_resampling(data: Any, options: Options) -> Dataset:
    """The table with its kinds, and any lags, settled once for all its resamples."""
    dataset = options.read(data)
    if options.time is None:
        return dataset
    return solve_with_lags(dataset, options, np.random.default_rng(0), Genetics()).problem.dataset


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
        structure = _by_tests(Problem(dataset, options, options.order is None, test), rng, genetics)
    else:
        structure = _by_score(Problem(dataset, options, False, test), rng, genetics)
    for node in (node for node, cause in dataset.set_aside.items() if cause == UNIT):
        _hang_from_unit(structure, node)
    return structure


def _by_score(problem: Problem, rng: np.random.Generator, genetics: Genetics) -> Structure:
    """The score orders and proposes, and the tests confirm.

    Where categories set the slopes of measurements, the score's one Gaussian can fit so badly that
    it pays for arrows to turn others round. The ordering with the categories first is then tried
    too, and wins if it needs clearly fewer arrows.
    """
    proposer = Proposer(problem, problem.rules, rng, genetics)
    structure = _with_products(proposer, _confirm(problem, proposer.run()))
    measured = problem.dataset.binned
    mixed = (0 < measured[list(found.members)].sum() < 3 for found in proposer.interactions)
    if problem.rules.order is None and any(mixed):
        structure = _with_categories_first(proposer, structure) or structure
    problem.leave_out_totals(structure.refiner.parents)
    assert isinstance(structure.refiner, Pruner)
    _hang_derived(problem, structure.refiner)
    structure.refiner.explain_absent()
    return structure


def _with_categories_first(first: Proposer, structure: Structure) -> Structure | None:
    """The graph in which no measurement causes a category, if it is clearly the sparser."""
    problem, rules, measured = first.problem, first.problem.rules, first.problem.dataset.binned
    backwards = np.outer(measured, ~measured) & rules.allowed & rules.allowed.T
    for tail, head in rules.required_arrows:
        backwards[tail, head] = False
    if not any(backwards[arrow] for arrow in structure.losses):
        return None
    narrowed = replace(rules, allowed=rules.allowed & ~backwards)
    proposer = Proposer(problem, narrowed, first.rng, first.genetics)
    earlier = problem.families
    problem.use(replace(earlier, interactions=()))
    # Tests and products take few arrows away, so most rivals have lost before them.
    if len(arrows_of((search := proposer.run()).parents)) <= len(structure.losses):
        rival = _with_products(proposer, _confirm(problem, search))
        as_rich = len(problem.families.interactions) >= len(earlier.interactions)
        if as_rich and len(rival.losses) <= _SPARSER * len(structure.losses):
            # No graph with one of these arrows reversed was weighed.
            for tail, head in rival.losses:
                if backwards[head, tail]:
                    rival.losses[tail, head] = rival.losses[tail, head][0], 0.0
            return rival
    problem.use(earlier)
    return None


def _with_products(proposer: Proposer, structure: Structure) -> Structure:
    """A graph of sums, learned again with the products that it leaves out.

    Products should add no arrows but their own. If they do, they only stood in for a misfit.
    """
    problem = proposer.problem
    if len(structure.losses) > max(_DENSE_PARENTS * problem.active.sum(), _DENSE_ARROWS):
        return structure
    for _ in range(_INTERACTION_ROUNDS):
        graph, known = structure.refiner, problem.families
        if (search := proposer.with_interactions(graph.order, graph.parents)) is None:
            break
        interactions = problem.families.interactions
        needed = {pair(found.child, p) for found in interactions for p in (found.a, found.b)}
        needed |= {pair(*arrow) for arrow in structure.losses}
        rival = _confirm(problem, search)
        clear = (pair(*a) in needed or lost > _BY_CHANCE for a, (lost, _) in rival.losses.items())
        if sum(clear) > len(needed):
            problem.use(known)
            break
        structure = rival
    return structure


def _confirm(problem: Problem, search: OrderSearch) -> Structure:
    """Test the proposed arrows, and let the search mend what the tests remove."""
    # Another test may see what the score cannot, but the built-in ones would only overfit.
    repair = not problem.tests.test.compiled and _has_p_values(problem)
    removed: dict[tuple[int, int], Decision] = {}
    for left in reversed(range(_PRUNINGS)):
        losses, parents = search.weigh(), search.parents
        setting = replace(problem.setting, active=problem.active | problem.causal_totals(parents))
        parents = [[] if node in problem.derived else family for node, family in enumerate(parents)]
        losses = {arrow: loss for arrow, loss in losses.items() if arrow[1] not in problem.derived}
        order = problem.rules.order or problem.rules.comply(search.order, arrows_of(parents))
        pruner = Pruner(setting, _with_derived(problem, order, parents)).run(parents, repair)
        denied = [pair(*arrow) for arrow in losses if arrow[0] not in pruner.parents[arrow[1]]]
        found = {ends: pruner.decisions[ends] for ends in denied}
        if not left or not (found := found or pruner.deny_in_equivalents()):
            break
        removed |= found
        search.forbid(found)
    pruner.decisions = removed | pruner.decisions
    if added := sorted(
        {(head, tail) for tail, head in arrows_of(pruner.parents) if (tail, head) not in losses}
    ):
        gains = search.gains(np.array(added)).tolist()
        losses |= {
            (tail, head): (gain, 0.0) for (head, tail), gain in zip(added, gains, strict=True)
        }
    if len(shares := problem.families.evidence_shares):
        losses = {arrow: (a * shares[arrow], b * shares[arrow]) for arrow, (a, b) in losses.items()}
    history = search.history + [search.fitness] * (search.fitness != search.history[-1])
    assert problem.options.score is not None
    name = problem.options.score.name
    if name == "auto":
        dataset = problem.dataset
        counted = (
            problem.families.counted[dataset.active].all() and "continuous" not in dataset.kinds
        )
        name = "multinomial" if counted else "gaussian" if dataset.linear else "mixed"
    return Structure(problem, pruner, history, name, losses, search.cut_short)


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
            Repruner(setting).parents_in,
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


def _hang_from_unit(structure: Structure, unit: int) -> None:
    """Give a unit that was found, not named, an arrow to each column in which it has a level."""
    problem, refiner = structure.problem, structure.refiner
    dataset, rules = problem.dataset, problem.rules
    if len(dataset.source.columns[unit].states) > MAX_STATES or rules.order is not None:
        return
    for node in problem.active.nonzero()[0].tolist():
        values = dataset.lead(node)
        share, p_value, _ = resemblance(values, dataset.design.unit_codes)
        joined = node in dataset.design.constant  # its arrows are those of the smaller table
        if (
            p_value < problem.options.alpha / len(dataset.labels)
            and rules.allowed[unit, node]
            and not joined
        ):
            strength = -math.log1p(-min(share, 0.99)) / 2
            outcome = Outcome(p_value, strength, len(values), False, 0, False)
            refiner.parents[node] = [*{*refiner.parents[node], unit}]
            refiner.decisions[pair(unit, node)] = Decision(Reason.DEPENDENT, (), outcome)
            structure.losses[unit, node] = -math.log(max(p_value, 1e-300)), 0.0
    if not refiner.parents[unit]:
        refiner.order.insert(0, refiner.order.pop(refiner.order.index(unit)))
