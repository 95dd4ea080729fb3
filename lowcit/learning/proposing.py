"""The default's search for an ordering and for each column's parents, under a score."""

from dataclasses import replace

import numpy as np

from lowcit.data import Dataset
from lowcit.data._layout import Counts
from lowcit.families.additive import find_causes
from lowcit.families.features import Interaction
from lowcit.families.likelihood import Likelihood
from lowcit.families.products import find_interactions
from lowcit.graphs.dags import arrows_of, nearest_order
from lowcit.graphs.knowledge import Rules
from lowcit.graphs.orderings import Genetics
from lowcit.independence.low_order import MARGINAL
from lowcit.learning.problem import Problem
from lowcit.scores.choice import OutsideScore
from lowcit.scores.protocol import Score
from lowcit.search.derived import with_totals_for_parts
from lowcit.search.imputation import Imputer, strongest_forest
from lowcit.search.ordering import OrderSearch

_IMPUTATIONS = 4
_MAX_SEARCHED_ROWS = 15_000
"""A table with over twice so many distinct rows to count is searched on growing samples."""
_GROWTH = 8
_CHANCE_NEIGHBOURS = 0.1
"""For each column. In a wide table, most of a column's neighbours are so by chance.

They would be tried in every family, and give most columns additive causes. The scans try them.
"""
_NON_CANDIDATES, _MIN_RELATED = 300_000, 0.05
"""About so many pairs are tried as lost arrows: those of the smallest marginal p-values."""


class Proposer:
    """Runs the genetic search from the prior graph, with the score that each stage needs."""

    def __init__(
        self, problem: Problem, rules: Rules, rng: np.random.Generator, genetics: Genetics
    ) -> None:
        self.problem, self.rng, self.genetics = problem, rng, genetics
        self.rules, self.active = problem.with_totals(rules)
        found, self.counted = problem.low_order, problem.families.counted & problem.active
        beyond_chance = found.adjacent & ~(found.p_value > _CHANCE_NEIGHBOURS / len(self.counted))
        self.associations = np.where(beyond_chance, np.fmax(found.strength, 0) + 1e-12, 0)
        self.causes = find_causes(found.separator, beyond_chance, self.counted)
        self.interactions: list[Interaction] = []
        """All that were tried."""

    def run(self) -> OrderSearch:
        problem, options = self.problem, self.problem.options
        if options.score.make is not None:
            dataset = problem.dataset
            local = options.score.make(dataset)
            search = self._start(
                OutsideScore(local, dataset.labels, options.penalty, dataset.design.size)
            )
            search.evolve(self.genetics)
            return search
        search, self._counts = self._search_growing_samples()
        if problem.totals:
            assert isinstance(search.score, Likelihood)
            totals = {total: problem.derived[total] for total in problem.totals}
            parents = with_totals_for_parts(search.parents, totals, self.rules, search.score.of)
            if parents != search.parents:
                order = nearest_order(search.order, arrows_of(parents)) or search.order
                search.start_from(order, parents, range(len(order)))
                search.evolve(self.genetics)
        return search

    def with_interactions(self, order: list[int], parents: list[list[int]]) -> OrderSearch | None:
        """A search from this graph with the interactions that it leaves out, if it has any."""
        problem, options = self.problem, self.problem.options
        if options.score.make is not None:
            return None
        found = find_interactions(problem.families, parents, problem.active, options.penalty)
        if not found:
            return None
        problem.use(problem.families.with_products(found))
        self.interactions += found
        search = self._start(self._likelihood(self._counts))
        parents = [
            sorted({*family, *required})
            for family, required in zip(parents, self.rules.required, strict=True)
        ]
        search.start_from(*_as_families(search, order, parents, found), range(len(order)))
        search.evolve(self.genetics)
        return search

    def _search_growing_samples(self) -> tuple[OrderSearch, Counts]:
        """The search, and the counts of all the rows with their missing cells filled."""
        sample = dataset = self.problem.dataset
        if self.counted.any() and len(dataset.examples) > 2 * _MAX_SEARCHED_ROWS:
            sample = dataset.sampled(_MAX_SEARCHED_ROWS, self.rng)
        imputer = self._imputer(sample)
        if imputer is None:
            search = self._start(self._likelihood(counts := sample.counts))
        else:
            forest = strongest_forest(self.associations * np.outer(self.counted, self.counted))
            search = self._start(self._likelihood(imputer.redraw(forest)))
            for _ in range(_IMPUTATIONS):
                search.evolve(replace(self.genetics, generations=1))
                counts = imputer.redraw(self._among_counted(search.parents))
                search.use(self._likelihood(counts))
        search.evolve(self.genetics)
        while sample is not dataset:
            assert isinstance(search.score, Likelihood)
            outcomes = search.score.outcomes
            self.causes = {node: found for node, found in self.causes.items() if outcomes[node]}
            size = _GROWTH * int(sample.design.counts.sum())
            sample = (
                dataset if 2 * size > len(dataset.examples) else dataset.sampled(size, self.rng)
            )
            imputer = self._imputer(sample)
            counts = (
                imputer.redraw(self._among_counted(search.parents)) if imputer else sample.counts
            )
            search.refine(self._likelihood(counts))
        return search, counts

    def _start(self, score: Score) -> OrderSearch:
        p_values, workers = self.problem.low_order.p_value, self.problem.options.workers
        related = ~(p_values > max(_NON_CANDIDATES / p_values.size, _MIN_RELATED))
        related |= self.problem.low_order.separator > MARGINAL  # their p-value is a conditional one
        return OrderSearch(
            score, self.associations, related, self.rules, self.active, self.rng, workers
        )

    def _likelihood(self, counts: Counts) -> Likelihood:
        return Likelihood(self.problem.families, counts, self.causes, self.problem.options.penalty)

    def _imputer(self, sample: Dataset) -> Imputer | None:
        incomplete = self.problem.dataset.counts.incomplete[: len(self.counted)]
        if not (incomplete & self.counted).any():
            return None
        return Imputer(sample, self.counted, self.problem.derived, self.rng)

    def _among_counted(self, parents: list[list[int]]) -> list[list[int]]:
        counted = self.counted.tolist()
        return [
            [parent for parent in family if counted[parent] and counted[child]]
            for child, family in enumerate(parents)
        ]


def _as_families(
    search: OrderSearch, order: list[int], parents: list[list[int]], interactions: list[Interaction]
) -> tuple[list[int], list[list[int]]]:
    """The ordering and the graph, with each triple made a family where that closes no cycle.

    Neither parent alone need gain anything, so no single step would get there.
    """
    for interaction in interactions:
        for child in interaction[:3]:
            changed = [
                [parent for parent in family if parent != child or node not in interaction.members]
                for node, family in enumerate(parents)
            ]
            changed[child] = sorted({*changed[child], *interaction.members} - {child})
            arrows = arrows_of(changed) + search.rules.required_arrows
            lawful = search.candidates.eligible[child, changed[child]].all()
            if lawful and (acyclic := nearest_order(order, arrows)):
                order, parents = acyclic, changed
                break
    return order, parents
