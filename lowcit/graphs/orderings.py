"""What a search for an ordering is told, and what it returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Found:
    order: list[int]
    history: list[float]
    """The best fitness after each generation; the last is that of `order`."""


@dataclass(frozen=True)
class Genetics:
    """The genetic search's settings; None takes the default of the fitness in use."""

    population: int | None = None
    generations: int | None = None
    crossover: float = 1.0
    mutation: float | None = None
