"""The search by g, the number of statements of order 0 and 1 that an ordering gets wrong."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lowcit.graphs._kernels import as_bits
from lowcit.graphs.knowledge import Rules
from lowcit.graphs.orderings import BestOrdering, Genetics
from lowcit.independence.low_order import LowOrder
from lowcit.paper import _ordering_kernels as kernels
from lowcit.support.jit import new_seed
from lowcit.support.progress import progress
from lowcit.support.workers import Workers, spans

_POPULATION = 61
"""By default a generation has this many orderings, as in the published search."""
_GENERATIONS = 1_000
"""By default the search ends after this many generations, as the published one does."""
_MUTATION = 0.05
"""By default each node of a child moves with this chance, as in the published search."""
_NO_CAP = 2**60
"""No count of statements reaches this cap, and a kernel can still double it in 64 bits."""
_IDLE_STEPS_PER_NODE = 30
"""Polishing ends after this many steps without a gain for each node, as arrows grow with nodes."""


class StatementFitness:
    """g of section 2.7, each unordered pair counted once. Lower is better."""

    def __init__(self, low_order: LowOrder, rules: Rules, active: np.ndarray) -> None:
        assert low_order.independent is not None
        self.rules = rules
        self._independent = low_order.independent
        self._usable = as_bits(active)
        possible = low_order.adjacent & rules.allowed
        for tail, head in rules.required_arrows:
            possible[tail, head] = True
        heads, tails = np.nonzero(possible.T)
        self._tails = np.ascontiguousarray(tails)
        """The possible parents of every node, one node after another."""
        self._starts = np.searchsorted(heads, np.arange(len(active) + 1))
        """Where each node's possible parents begin."""

    def of_orders(self, orders: np.ndarray, workers: Workers, cap: int = _NO_CAP) -> np.ndarray:
        """g of the prior graph as each ordering directs it. A value past `cap` is not exact."""
        layers, nodes, words = self._independent.shape
        fitness = np.empty(len(orders), np.int64)

        def rate(span: tuple[int, int]) -> None:
            members = slice(*span)
            buffers = kernels.RatingBuffers(
                place=np.empty(nodes, np.int64),
                arrows=np.empty((len(self._tails), 2), np.int64),
                connected=np.empty((nodes, words), np.uint64),
            )
            kernels.rate_orders(
                orders=orders[members],
                starts=self._starts,
                tails=self._tails,
                independent=self._independent,
                usable=self._usable,
                cap=cap,
                fitness=fitness[members],
                buffers=buffers,
            )

        seconds_per_order = 2e-9 * layers * (words + 2) * (nodes + len(self._tails))
        workers.map(rate, spans(len(orders), seconds_per_order), "Rating orderings")
        return fitness

    def of_graph(self, order: list[int], parents: list[list[int]]) -> int:
        """g of a DAG, of which `order` is a topological order."""
        arrows = np.array(_arrows_in_order(order, parents), np.int64).reshape(-1, 2)
        connected = np.empty(self._independent.shape[1:], np.uint64)
        return kernels.count_disagreements(
            arrows, self._independent, self._usable, connected, _NO_CAP
        )


def search_by_statements(
    fitness: StatementFitness,
    genetics: Genetics,
    rng: np.random.Generator,
    workers: Workers,
    patience: float = math.inf,
) -> BestOrdering:
    """The paper's genetic search. The best of parents and children together survive.

    It stops early at g = 0, or after `patience` generations without a gain.
    """
    rules = fitness.rules
    nodes = len(rules.tier)
    size = genetics.population or _POPULATION
    generations = genetics.generations or _GENERATIONS
    mutation = _MUTATION if genetics.mutation is None else genetics.mutation
    constrained = any(rules.required) or (rules.tier >= 0).any()
    seed = new_seed(rng)
    from_second = np.empty(nodes, bool)

    # The population is kept best first. Generation 0 fills it with random orderings.
    population = np.empty((0, nodes), np.int64)
    ratings = np.empty(0, np.int64)
    children = np.array([rng.permutation(nodes) for _ in range(size)])
    worst_rating = _NO_CAP
    history: list[float] = []
    show = workers.show_progress
    for generation in progress(range(1 + generations), label="Ordering", show=show):
        if generation > 0:
            kernels.breed(population, genetics.crossover, mutation, seed, from_second, children)
        if constrained:
            children[:] = [rules.comply(child) for child in children]
        child_ratings = fitness.of_orders(children, workers, cap=worst_rating)
        # Children come first, so that among equals the population keeps drifting.
        population = np.vstack([children, population])
        ratings = np.append(child_ratings, ratings)
        survivors = ratings.argsort(kind="stable")[:size]
        population = population[survivors]
        ratings = ratings[survivors]

        best_rating = int(ratings[0])
        worst_rating = int(ratings[-1])
        history.append(best_rating)
        if best_rating == 0 or history.count(best_rating) > patience:
            break
    return BestOrdering(population[0].tolist(), history)


class _RatedOrder(NamedTuple):
    """An ordering, and the graph that it is refined to."""

    order: list[int]
    parents: list[list[int]]
    disagreements: int
    arrows: int

    @property
    def cost(self) -> tuple[int, int]:
        """Lower is better. The number of arrows breaks ties in g."""
        return self.disagreements, self.arrows


def polish(
    found: BestOrdering,
    fitness: StatementFitness,
    refine: Callable[[list[int]], list[list[int]]],
    rng: np.random.Generator,
    workers: Workers,
) -> BestOrdering:
    """Turn arrows round while the refined graph gets no worse, in g and then in its size.

    g of the prior graph cannot see past the arrows that only a higher-order test removes. The
    true ordering of a faithful distribution gives the refined graph g = 0 and the fewest arrows.
    """

    def rate(order: list[int]) -> _RatedOrder:
        parents = refine(order)
        disagreements = fitness.of_graph(order, parents)
        return _RatedOrder(order, parents, disagreements, arrows=sum(map(len, parents)))

    def turn_one_or_two_arrows(rated: _RatedOrder) -> _RatedOrder:
        for _ in range(rng.integers(1, 3)):
            if rated.arrows > 0:
                turned = _turn_an_arrow(rated.order, rated.parents, rng)
                rated = rate(fitness.rules.comply(turned))
        return rated

    current = rate(found.order)
    best = current
    idle_steps = 0
    patience = _IDLE_STEPS_PER_NODE * len(found.order)
    with progress(label="Polishing the ordering", show=workers.show_progress) as bar:
        while idle_steps < patience and current.arrows > 0:
            trial = turn_one_or_two_arrows(current)
            if trial.cost < best.cost:
                best = trial
                idle_steps = 0
            else:
                idle_steps += 1
            # A tie is taken too, so that the search can cross a plateau.
            if trial.cost <= current.cost:
                current = trial
            bar.update()
    return BestOrdering(best.order, [*found.history, best.disagreements])


def _turn_an_arrow(
    order: list[int], parents: list[list[int]], rng: np.random.Generator
) -> list[int]:
    """Put a random arrow's head before its tail, along with its ancestors between the two."""
    arrows = _arrows_in_order(order, parents)
    tail, head = arrows[rng.integers(len(arrows))]
    place_of_tail = order.index(tail)
    later = order[place_of_tail:]
    moving = {head}
    for node in reversed(later):
        if node in moving:
            moving.update(parents[node])
    moving.remove(tail)
    moved = [node for node in later if node in moving]
    passed = [node for node in later if node not in moving]
    return order[:place_of_tail] + moved + passed


def _arrows_in_order(order: list[int], parents: list[list[int]]) -> list[tuple[int, int]]:
    """Each (tail, head), by the place of its head."""
    return [(tail, head) for head in order for tail in parents[head]]
