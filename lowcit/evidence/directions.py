"""Where the direction of each arrow comes from."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from lowcit.evidence.calibration import SURE
from lowcit.evidence.explanations import chance_text
from lowcit.evidence.record import Evidence
from lowcit.graphs.equivalence import find_reversible


class Basis(Enum):
    TIME = auto()
    """The tail is a lag."""
    KNOWN = auto()
    """The knowledge or the design rules out the opposite arrow."""
    CONVENTION = auto()
    """The head is derived from the tail."""
    OPEN = auto()
    """The equivalence class holds both directions."""
    EXPERIMENT = auto()
    """It would be open if no cell had been set."""
    IMPLIED_BY_TIME = auto()
    """It would be open without the directions of the lags."""
    IMPLIED = auto()
    """It would be open without the known directions of other arrows."""
    ORDER = auto()
    """It is compelled, in a graph that had to follow a given order."""
    ROWS = auto()
    """The independences of the rows compel it."""


@dataclass(frozen=True)
class Directions:
    """It finds each equivalence class once, so it is quick for all the arrows of a graph."""

    evidence: Evidence

    def basis(self, tail: int, head: int) -> Basis:
        evidence = self.evidence
        arrow = tail, head
        if evidence.is_past(tail):
            return Basis.TIME
        if evidence.by_knowledge(tail, head):
            return Basis.KNOWN
        if head in evidence.derived:
            return Basis.CONVENTION
        if arrow in self._open:
            return Basis.OPEN
        if evidence.by_experiment(tail, head) or arrow in self._open_without_experiments:
            return Basis.EXPERIMENT
        if arrow in self._open_given_rows:
            return Basis.IMPLIED if arrow in self._open_given_time else Basis.IMPLIED_BY_TIME
        return Basis.ROWS if evidence.rules.order is None else Basis.ORDER

    def predicate(self, tail: int, head: int) -> str:
        """What directs an arrow, as the end of a sentence of `explain`."""
        basis = self.basis(tail, head)
        _, chance = self.evidence.probabilities(tail, head, (tail, head) not in self._open)
        doubt = "" if math.isnan(chance) else f", with probability {chance_text(chance)}"
        if basis == Basis.ROWS and chance < SURE:
            return f"is doubtful: the data favour it{doubt}"
        has_order = self.evidence.rules.order is not None
        choice = "follows the given order" if has_order else "was chosen freely"
        return {
            Basis.TIME: "follows from the order of time",
            Basis.KNOWN: "follows from the knowledge",
            Basis.CONVENTION: "is a convention, since the rows cannot tell a derived column from "
            "its source",
            Basis.OPEN: f"{choice}; the data fit either",
            Basis.EXPERIMENT: f"is decided by an experiment{doubt}",
            Basis.IMPLIED_BY_TIME: f"follows from the effects of earlier rows{doubt}",
            Basis.IMPLIED: f"follows from the knowledge{doubt}",
            Basis.ORDER: "is compelled in this graph, under the given order",
            Basis.ROWS: f"is compelled by the data{doubt}",
        }[basis]

    @cached_property
    def _open(self) -> set[tuple[int, int]]:
        return set(self.evidence.reversible())

    @cached_property
    def _open_without_experiments(self) -> set[tuple[int, int]]:
        return set(self.evidence.reversible(experiments=False))

    @cached_property
    def _open_given_rows(self) -> set[tuple[int, int]]:
        return set(self.evidence.reversible(knowledge=False, experiments=False))

    @cached_property
    def _open_given_time(self) -> set[tuple[int, int]]:
        evidence = self.evidence
        parents = {node: sorted(evidence.parents[node]) for node in evidence.order}
        return set(find_reversible(parents, lambda tail, _: evidence.is_past(tail)))
