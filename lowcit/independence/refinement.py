"""Settling each node's parents by tests given minimum separators: what every variant shares."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lowcit.graphs.knowledge import Rules
from lowcit.graphs.separators import SINK, SOURCE, cheapest_cut
from lowcit.independence.decisions import Decision, Reason, pair
from lowcit.independence.low_order import ADJACENT, LowOrder
from lowcit.independence.protocol import TestCache
from lowcit.support.progress import progress


@dataclass(frozen=True)
class Setting:
    """All that is known before an ordering is: the tests, their findings and the rules."""

    tests: TestCache
    low_order: LowOrder
    rules: Rules
    active: np.ndarray
    """The columns that may be tested and conditioned on."""
    cost: np.ndarray
    """Of each node in a separator: 1, and a trifle more for more states."""
    alpha: float
    max_order: float


class Refiner:
    """Builds the network node by node. A finished node is never revisited.

    That is sound because a separator of a node and its parent lies among their ancestors.
    """

    def __init__(self, setting: Setting, order: list[int]) -> None:
        self.setting, self.order = setting, order
        self.parents: list[list[int]] = [[] for _ in order]
        self.decisions: dict[tuple[int, int], Decision] = {}
        self._arrows = np.empty((0, 2), np.int64)
        self._newer: list[tuple[int, int]] = []

    def _nodes(self) -> Iterable[tuple[int, int]]:
        show = self.setting.tests.workers.show_progress
        return progress(enumerate(self.order), label="Refining", show=show, total=len(self.order))

    def _prior_parents(self, place: int) -> list[int]:
        node, earlier = self.order[place], np.array(self.order[:place], np.int64)
        adjacent = self.setting.low_order.separator[earlier, node] == ADJACENT
        return earlier[adjacent & self.setting.rules.allowed[earlier, node]].tolist()

    def _optional(self, node: int) -> list[int]:
        return [p for p in self.parents[node] if p not in self.setting.rules.required[node]]

    def _start(self, node: int, proposed: list[int]) -> list[int]:
        self.parents[node] = list(dict.fromkeys([*proposed, *self.setting.rules.required[node]]))
        return self._optional(node)

    def _finish(self, node: int) -> None:
        setting = self.setting
        for parent in setting.rules.required[node]:
            given = self._separator(parent, node)
            testable = setting.active[[parent, node]].all() and len(given) <= setting.max_order
            outcome = setting.tests.ask(parent, node, given) if testable else None
            self.decisions[pair(parent, node)] = Decision(Reason.REQUIRED, given, outcome)
        self._newer += [(parent, node) for parent in self.parents[node]]

    def _with_arrows(self, parents: list[int], node: int) -> np.ndarray:
        """The arrows into the finished nodes, and these."""
        if self._newer:
            self._arrows, self._newer = np.concatenate([self._arrows, self._newer]), []
        if not parents:
            return self._arrows
        return np.concatenate([self._arrows, [(parent, node) for parent in parents]])

    def _others(self, parent: int, node: int) -> tuple[int, ...]:
        """The node's other parents, which always separate it from this one."""
        return tuple(p for p in self.parents[node] if p != parent and self.setting.active[p])

    def _separator(self, parent: int, node: int, without: int = -1) -> tuple[int, ...]:
        """A minimum separator of the two, were this arrow (and the one from `without`) gone."""
        others = [p for p in self.parents[node] if p not in (parent, without)]
        if not others:
            return ()
        roles = np.zeros(len(self.order), np.int8)
        roles[node], roles[parent] = SOURCE, SINK
        cut = cheapest_cut(self._with_arrows(others, node), roles, self.setting.cost)
        return tuple(member for member in cut or () if self.setting.active[member])

    def _test(self, parent: int, node: int, separators: list[tuple[int, ...]]) -> bool:
        """Proposition 4: keep the arrow if its ends are dependent given one of the separators."""
        setting = self.setting
        decision = Decision(Reason.TOO_HIGH, separators[0])
        for given in separators:
            if len(given) > setting.max_order:
                continue
            outcome = setting.tests.ask(parent, node, given)
            if not outcome.independent:
                lost = setting.low_order.separator[parent, node] != ADJACENT
                decision = Decision(Reason.RECOVERED if lost else Reason.DEPENDENT, given, outcome)
                if not outcome.degenerate:
                    break
            elif decision.reason != Reason.INDEPENDENT:
                decision = Decision(Reason.INDEPENDENT, given, outcome)
        self.decisions[pair(parent, node)] = decision
        if decision.reason == Reason.INDEPENDENT:
            self.parents[node].remove(parent)
        return decision.reason != Reason.INDEPENDENT


def separator_costs(states: np.ndarray) -> np.ndarray:
    """Costs that choose a smallest separator, and among those one with a small table."""
    return 1 + np.ceil(np.log2(states) * 16) / 2 ** (math.ceil(math.log2(len(states))) + 9)
