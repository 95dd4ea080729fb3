"""The search by g, the number of statements of order 0 and 1 that an ordering gets wrong."""

import math
from collections.abc import Callable

import numpy as np

from lowcit.graphs._kernels import as_bits
from lowcit.graphs.dags import places_of
from lowcit.graphs.knowledge import Rules
from lowcit.graphs.orderings import Found, Genetics
from lowcit.independence.low_order import LowOrder
from lowcit.paper import _ordering_kernels as kernels
from lowcit.support.jit import new_seed
from lowcit.support.progress import progress
from lowcit.support.workers import Workers, spans

_POPULATION, _GENERATIONS, _MUTATION = 61, 1_000, 0.05
_NO_CAP = 2**60
_IDLE_STEPS_PER_NODE = 30


class StatementFitness:
    """g of section 2.7, each unordered pair counted once. Lower is better."""

    def __init__(self, low_order: LowOrder, rules: Rules, active: np.ndarray) -> None:
        assert low_order.independent is not None
        self.independent, self.usable, self.rules = low_order.independent, as_bits(active), rules
        possible = low_order.adjacent & rules.allowed
        for tail, head in rules.required_arrows:
            possible[tail, head] = True
        heads, tails = np.nonzero(possible.T)
        self.tails = np.ascontiguousarray(tails)
        self.starts = np.searchsorted(heads, np.arange(len(active) + 1))

    def of_orders(self, orders: np.ndarray, workers: Workers, cap: int = _NO_CAP) -> np.ndarray:
        layers, nodes, words = self.independent.shape
        fitness = np.empty(len(orders), np.int64)

        def rate(span: tuple[int, int]) -> None:
            part, graph = slice(*span), (self.starts, self.tails)
            memory = np.empty(nodes, np.int64), np.empty((len(self.tails), 2), np.int64)
            table, connected = (self.independent, self.usable), np.empty((nodes, words), np.uint64)
            kernels.rate_orders(
                orders[part], *graph, *table, cap, fitness[part], *memory, connected
            )

        seconds = 2e-9 * layers * (words + 2) * (nodes + len(self.tails))
        workers.map(rate, spans(len(orders), seconds), "Rating orderings")
        return fitness

    def of_graph(self, order: list[int], parents: list[list[int]]) -> int:
        arrows = np.array([(p, node) for node in order for p in parents[node]], np.int64)
        connected = np.empty(self.independent.shape[1:], np.uint64)
        table = self.independent, self.usable
        return kernels.count_disagreements(arrows.reshape(-1, 2), *table, connected, _NO_CAP)


def search_by_statements(
    fitness: StatementFitness,
    genetics: Genetics,
    rng: np.random.Generator,
    workers: Workers,
    patience: float = math.inf,
) -> Found:
    """The paper's genetic search. The best of parents and children together survive.

    It stops early at g = 0, or after `patience` generations without a gain.
    """
    rules, nodes = fitness.rules, len(fitness.rules.tier)
    size = genetics.population or _POPULATION
    mutation = _MUTATION if genetics.mutation is None else genetics.mutation
    constrained = any(rules.required) or (rules.tier >= 0).any()
    seed, taken = new_seed(rng), np.empty(nodes, bool)
    orders, ratings = np.empty((0, nodes), np.int64), np.empty(0, np.int64)
    children = np.array([rng.permutation(nodes) for _ in range(size)])
    history: list[float] = []
    generations = range(1 + (genetics.generations or _GENERATIONS))
    for generation in progress(generations, label="Ordering", show=workers.show_progress):
        if generation:
            kernels.breed(orders, genetics.crossover, mutation, seed, taken, children)
        if constrained:
            children[:] = [rules.comply(child) for child in children]
        rated = fitness.of_orders(children, workers, int(ratings[-1]) if generation else _NO_CAP)
        # Children come first, so that among equals the population keeps drifting.
        orders, ratings = np.vstack([children, orders]), np.append(rated, ratings)
        best = ratings.argsort(kind="stable")[:size]
        orders, ratings = orders[best], ratings[best]
        history.append(int(ratings[0]))
        if history[-1] == 0 or history.count(history[-1]) > patience:
            break
    return Found(orders[0].tolist(), history)


def polish(
    found: Found,
    fitness: StatementFitness,
    refine: Callable[[list[int]], list[list[int]]],
    rng: np.random.Generator,
    workers: Workers,
) -> Found:
    """Turn arrows round while the refined graph gets no worse, in g and then in its size.

    g of the prior graph cannot see past the arrows that only a higher-order test removes. The
    true ordering of a faithful distribution gives the refined graph g = 0 and the fewest arrows.
    """

    def rate(order: list[int]) -> tuple[tuple[int, int], list[int], list[list[int]]]:
        parents = refine(order)
        return (fitness.of_graph(order, parents), sum(map(len, parents))), order, parents

    best = current = rate(found.order)
    idle, patience = 0, _IDLE_STEPS_PER_NODE * len(found.order)
    with progress(label="Polishing the ordering", show=workers.show_progress) as bar:
        while idle < patience and any(current[2]):
            trial = current
            for _ in range(rng.integers(1, 3)):
                trial = rate(fitness.rules.comply(_turn_an_arrow(*trial[1:], rng)))
                if not any(trial[2]):
                    break
            idle = 0 if trial[0] < best[0] else idle + 1
            best = min(best, trial, key=lambda rated: rated[0])
            current = trial if trial[0] <= current[0] else current
            bar.update()
    return Found(best[1], [*found.history, best[0][0]])


def _turn_an_arrow(
    order: list[int], parents: list[list[int]], rng: np.random.Generator
) -> list[int]:
    """Put a random arrow's head before its tail, along with its ancestors between the two."""
    arrows = [(parent, node) for node in order for parent in parents[node]]
    tail, head = arrows[rng.integers(len(arrows))]
    place = places_of(order)
    moving, later = {head}, order[place[tail] :]
    for node in reversed(later):
        moving.update(parents[node] if node in moving else ())
    moving.remove(tail)
    return order[: place[tail]] + sorted(later, key=lambda node: node not in moving)
