"""Settling each node's parents by tests given minimum separators: what every variant shares."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lowcit.graphs.dags import arrows_of
from lowcit.graphs.knowledge import Rules
from lowcit.graphs.separators import SINK, SOURCE, cheapest_cut
from lowcit.independence.decisions import Decision, Reason, pair
from lowcit.independence.low_order import ADJACENT, LowOrder
from lowcit.independence.protocol import TestCache
from lowcit.support.progress import progress

Parents = tuple[tuple[int, ...], ...]
"""A graph, as the parents of each numbered column."""

_STEPS_PER_BIT = 16
"""A column's states are costed in sixteenths of a bit, so that sums of costs are exact."""
_BITS_OF_STEPS = 9
"""No column has 2 ** 9 such steps."""


@dataclass(frozen=True)
class Setting:
    """What testing a graph needs: the tests, their findings of low order, and the rules."""

    tests: TestCache
    low_order: LowOrder
    rules: Rules
    active: np.ndarray
    """The columns that may be tested and conditioned on."""
    cost: np.ndarray
    """Of each node in a separator: 1, and a trifle more for more states."""
    alpha: float
    max_order: float

    def among_active(self, nodes: Iterable[int], without: int = -1) -> tuple[int, ...]:
        """Those of the nodes that a test may be given."""
        return tuple(node for node in nodes if node != without and self.active[node])

    def optional(self, parents: Iterable[int], node: int) -> list[int]:
        """Those of a node's parents that the knowledge does not require."""
        return [parent for parent in parents if parent not in self.rules.required[node]]

    def minimum_separator(self, arrows: np.ndarray, a: int, b: int) -> tuple[int, ...]:
        """The active members of the cheapest set that separates two nodes in this graph."""
        roles = np.zeros(len(self.active), np.int8)
        roles[a] = SOURCE
        roles[b] = SINK
        return self.among_active(cheapest_cut(arrows, roles, self.cost) or ())

    def reason_for_arrow(self, tail: int, head: int) -> Reason:
        """Why an arrow whose ends are dependent is there."""
        in_prior_graph = self.low_order.separator[tail, head] == ADJACENT
        return Reason.DEPENDENT if in_prior_graph else Reason.RECOVERED


@dataclass(frozen=True)
class TestedGraph:
    """A DAG on numbered columns, with the decision on each pair that was tested for it."""

    __test__ = False  # This tells pytest that the class is none of its own.

    order: tuple[int, ...]
    parents: Parents
    decisions: Mapping[tuple[int, int], Decision]

    @property
    def arrows(self) -> list[tuple[int, int]]:
        return arrows_of(self.parents)


def as_parents(families: Iterable[Iterable[int]]) -> Parents:
    return tuple(map(tuple, families))


class Refiner:
    """Builds one `TestedGraph`, node by node. A finished node is never revisited.

    That is sound because a separator of a node and its parent lies among their ancestors.
    """

    def __init__(self, setting: Setting, order: Sequence[int]) -> None:
        self.setting = setting
        self.order = list(order)
        self.parents: list[list[int]] = [[] for _ in order]
        self.decisions: dict[tuple[int, int], Decision] = {}
        self._arrows = np.empty((0, 2), np.int64)
        """Those into the finished nodes."""
        self._newer_arrows: list[tuple[int, int]] = []
        """Those that join `_arrows` when it is next needed, which saves a copy for each node."""

    def _graph(self) -> TestedGraph:
        return TestedGraph(tuple(self.order), as_parents(self.parents), self.decisions)

    def _nodes(self) -> Iterable[tuple[int, int]]:
        """Each place in the ordering, with its node."""
        show = self.setting.tests.workers.show_progress
        return progress(enumerate(self.order), label="Refining", show=show, total=len(self.order))

    def _prior_parents(self, place: int) -> list[int]:
        """The earlier nodes that are adjacent to this one in the prior graph."""
        node = self.order[place]
        earlier = np.array(self.order[:place], np.int64)
        adjacent = self.setting.low_order.separator[earlier, node] == ADJACENT
        return earlier[adjacent & self.setting.rules.allowed[earlier, node]].tolist()

    def _optional(self, node: int) -> list[int]:
        return self.setting.optional(self.parents[node], node)

    def _start(self, node: int, proposed: list[int]) -> list[int]:
        """Give a node these parents and the required ones, and return those that need a test."""
        self.parents[node] = list(dict.fromkeys([*proposed, *self.setting.rules.required[node]]))
        return self._optional(node)

    def _finish(self, node: int) -> None:
        """Record the support for the required arrows, and add the node's arrows to the graph."""
        setting = self.setting
        for parent in setting.rules.required[node]:
            given = self._separator(parent, node)
            testable = setting.active[[parent, node]].all() and len(given) <= setting.max_order
            outcome = setting.tests.ask(parent, node, given) if testable else None
            self.decisions[pair(parent, node)] = Decision(Reason.REQUIRED, given, outcome)
        self._add_arrows(node)

    def _add_arrows(self, node: int) -> None:
        self._newer_arrows += [(parent, node) for parent in self.parents[node]]

    def _with_arrows(self, parents: list[int], node: int) -> np.ndarray:
        """The arrows into the finished nodes, and these."""
        if self._newer_arrows:
            self._arrows = np.concatenate([self._arrows, self._newer_arrows])
            self._newer_arrows = []
        if not parents:
            return self._arrows
        return np.concatenate([self._arrows, [(parent, node) for parent in parents]])

    def _others(self, parent: int, node: int) -> tuple[int, ...]:
        """The node's other parents, which always separate it from this one."""
        return self.setting.among_active(self.parents[node], without=parent)

    def _separator(self, parent: int, node: int, without: int = -1) -> tuple[int, ...]:
        """A minimum separator of the two, were this arrow (and the one from `without`) gone."""
        others = [other for other in self.parents[node] if other not in (parent, without)]
        if not others:
            return ()
        return self.setting.minimum_separator(self._with_arrows(others, node), node, parent)

    def _test(self, parent: int, node: int, separators: list[tuple[int, ...]]) -> bool:
        """Proposition 4: keep the arrow if its ends are dependent given one of the separators."""
        setting = self.setting
        decision = Decision(Reason.TOO_HIGH, separators[0])
        for given in separators:
            if len(given) > setting.max_order:
                continue
            outcome = setting.tests.ask(parent, node, given)
            if not outcome.independent:
                decision = Decision(setting.reason_for_arrow(parent, node), given, outcome)
                if not outcome.degenerate:
                    break
            elif decision.reason != Reason.INDEPENDENT:
                decision = Decision(Reason.INDEPENDENT, given, outcome)
        self.decisions[pair(parent, node)] = decision
        if decision.reason == Reason.INDEPENDENT:
            self.parents[node].remove(parent)
            return False
        return True


def separator_costs(states: np.ndarray) -> np.ndarray:
    """Costs that choose a smallest separator, and among those one with a small table."""
    steps = np.ceil(np.log2(states) * _STEPS_PER_BIT)
    # All the columns' steps together must cost less than one more column.
    bits_of_all = math.ceil(math.log2(len(states))) + _BITS_OF_STEPS
    return 1 + steps / 2**bits_of_all
