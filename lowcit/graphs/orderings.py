"""What a search for an ordering is told, and what it returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BestOrdering:
    """The best ordering that a search found, and how it got there."""

    order: list[int]
    history: list[float]
    """The best fitness after each generation; the last is that of `order`."""


@dataclass(frozen=True)
class Genetics:
    """The genetic search's settings; None takes the default of the fitness in use."""

    population: int | None = None
    """The number of orderings that are kept."""
    generations: int | None = None
    """The most generations."""
    crossover: float = 1.0
    """The chance that two orderings are crossed when their turn comes."""
    mutation: float | None = None
    """The share of the usual mutation; for the paper's fitness, the chance that a node moves."""
