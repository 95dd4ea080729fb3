"""The one record of what decided each pair of columns, and how surely."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
from scipy.special import expit

from lowcit.data.kinds import CONSTANT
from lowcit.graphs.equivalence import class_of
from lowcit.graphs.knowledge import Rules
from lowcit.independence.decisions import Decision, Reason, pair
from lowcit.independence.low_order import MARGINAL

SURE = 0.95
"""The probability from which an edge or a direction is stated with no mark of doubt."""
TEMPERATURE = 2.0, 2.5
"""Divide the losses of an edge and of a direction, since the best rival graph stands for many."""


@dataclass(frozen=True, repr=False)
class Evidence:
    """On numbered columns. It holds no row and no test, so it is small and it pickles."""

    labels: list[Hashable]
    positions: np.ndarray
    order: list[int]
    parents: list[list[int]]
    decisions: dict[tuple[int, int], Decision]
    losses: dict[tuple[int, int], tuple[float, float]] | None
    """The nats lost without each arrow, and with it reversed; None if there was no score."""
    separator: np.ndarray
    p_value: np.ndarray
    """These two are as in `LowOrder`."""
    sparse: set[tuple[int, int]]
    """The pairs that were separated on too few rows."""
    set_aside: dict[int, str]
    derived: dict[int, list[int]]
    rules: Rules
    experiment_of: np.ndarray
    """Columns that were set in the same rows share a number; -1 if never set."""

    @cached_property
    def index(self) -> dict[Hashable, int]:
        return {label: node for node, label in enumerate(self.labels)}

    @cached_property
    def copies(self) -> Counter[int]:
        """How many exact copies each column has."""
        return Counter(sources[0] for sources in self.derived.values() if len(sources) == 1)

    @property
    def arrows(self) -> list[tuple[int, int]]:
        return [(tail, head) for head in self.order for tail in sorted(self.parents[head])]

    def adjacent(self, a: int, b: int) -> bool:
        return a in self.parents[b] or b in self.parents[a]

    def by_knowledge(self, tail: int, head: int) -> bool:
        """Whether the knowledge alone directs this arrow."""
        return not self.rules.allowed[head, tail] or tail in self.rules.required[head]

    def by_experiment(self, tail: int, head: int) -> bool:
        """Whether one end was ever set without the other, which directs an arrow."""
        return bool(self.experiment_of[tail] != self.experiment_of[head])

    def equivalence_class(self, knowledge: bool = True, experiments: bool = True) -> nx.DiGraph:
        """On the labels, in the order of the table's columns."""
        labels = self.labels
        dag = nx.empty_graph([labels[node] for node in self.positions.argsort()], nx.DiGraph)
        dag.add_edges_from((labels[tail], labels[head]) for tail, head in self.arrows)

        def is_known(source: Hashable, target: Hashable) -> bool:
            ends = self.index[source], self.index[target]
            return (knowledge and self.by_knowledge(*ends)) or (
                experiments and self.by_experiment(*ends)
            )

        return class_of(dag, is_known)

    def probabilities(self, tail: int, head: int, compelled: bool) -> tuple[float, float]:
        """The chance of the edge, and then of its direction.

        Each comes from the odds between the graph and the best one found without that feature.
        """
        if tail in self.rules.required[head]:
            return 1.0, 1.0
        if self.losses is None:
            return math.nan, math.nan
        if head in self.derived:
            edge, direction = (
                1 / max(self.copies[tail], 1) if len(self.derived[head]) == 1 else 1.0,
                0.5,
            )
        else:
            edge, direction = expit(np.divide(self.losses[tail, head], TEMPERATURE)).tolist()
            # The arrow is as likely to belong to any copy of either end.
            edge /= (1 + self.copies[tail]) * (1 + self.copies[head])
        return edge, 1.0 if self.by_knowledge(tail, head) else direction if compelled else 0.5

    def separating_set(self, a: int, b: int) -> tuple[int, ...] | None:
        """A set given which the test accepts that the two are independent, if one was found."""
        if self.separator[a, b] >= MARGINAL:
            return (int(self.separator[a, b]),) if self.separator[a, b] > MARGINAL else ()
        if (decision := self.decisions.get(pair(a, b))) is not None:
            tested = decision.witness is None or {*decision.witness[-2:]} == {a, b}
            given = decision.given if decision.witness is None else decision.witness[:-2]
            accepted = decision.reason in (Reason.INDEPENDENT, Reason.REMOVED)
            return given if accepted and tested else None
        # Nothing depends on a constant, as a derived column is once its sources are given.
        for node, other in ((a, b), (b, a)):
            if self.set_aside.get(node) == CONSTANT:
                return ()
            if other not in self.derived.get(node, [other]) and other not in self.set_aside:
                return tuple(self.derived[node])
        return None
