"""Why a pair is, or is not, adjacent."""

from enum import Enum, auto
from typing import NamedTuple

from lowcit.independence.protocol import Outcome


class Reason(Enum):
    """The propositions are those of de Campos and Huete (2000).

    A new reason needs its sentence in `Explanations.of_arrow` or `of_absence`. If it separates a
    pair, `Evidence.separating_set` must know it too. Pickles hold the numbers, so it goes last.
    """

    REQUIRED = auto()
    """The knowledge requires the arrow."""
    DEPENDENT = auto()
    """The ends are dependent given a set that would separate them (Proposition 4)."""
    RECOVERED = auto()
    """Dependent, although a test of order 0 or 1 had separated the pair."""
    DERIVED = auto()
    """The head is a copy or a recoding of its parents."""
    FIXED = auto()
    """Without the arrow, the graph would separate a dependent pair (Proposition 3)."""
    TOO_HIGH = auto()
    """Its test would exceed `max_order`."""
    INDEPENDENT = auto()
    """The test of the pair itself accepted."""
    REMOVED = auto()
    """All that the graph separates without the arrow is independent (Proposition 2)."""
    TOO_WEAK = auto()
    """No test found them independent, but the dependence does not pay for an arrow."""
    CONTRADICTED = auto()
    """A user's graph leaves the pair apart, but it is dependent, allowing for all such tests."""


class Decision(NamedTuple):
    reason: Reason
    given: tuple[int, ...]
    """A set that separates the two in the rest of the graph."""
    outcome: Outcome | None = None
    witness: tuple[int, ...] | None = None
    """For Propositions 2 and 3, the query (given..., x, y) whose outcome this is."""


class Leak(NamedTuple):
    """A dependence that is no edge, since noise in other columns or a hidden driver explains it."""

    tail: int
    head: int
    """These two are in the graph's ordering, so the graph stays acyclic with the arrow."""
    noisy: tuple[int, ...]
    """The columns whose noise lets it through; none if a hidden driver explains it."""
    outcome: Outcome
    """Of the test that shows the dependence."""

    @property
    def is_by_driver(self) -> bool:
        return not self.noisy


def pair(a: int, b: int) -> tuple[int, int]:
    return (a, b) if a < b else (b, a)
