"""Testing the arrows that the score, or else the prior graph, proposes."""

import itertools
import math

import numpy as np

from lowcit.graphs.dags import pairs_in, places_of
from lowcit.independence.compiled import CompiledTest
from lowcit.independence.decisions import Decision, Reason, pair
from lowcit.independence.low_order import ADJACENT
from lowcit.independence.outside import OutsideTest
from lowcit.independence.protocol import INDEPENDENT, Outcome, as_array
from lowcit.independence.refinement import Refiner, Setting

_MAX_REGRESSED_FAMILY = 7


class Pruner(Refiner):
    def run(self, proposals: list[list[int]] | None, repair: bool) -> "Pruner":
        """Test the proposed parents, or else those of the prior graph.

        With `repair`, significance alone then recovers parents that neither had.
        """
        quick = proposals is not None and self.setting.tests.test.compiled
        confirmed = self._confirm_at_once(proposals) if quick and proposals else set()
        for place, node in self._nodes():
            proposed = self._prior_parents(place) if proposals is None else proposals[node]
            undecided = [p for p in self._start(node, proposed) if (p, node) not in confirmed]
            self._confirm(node, undecided, proposals is not None)
            if repair and self.setting.active[node] and self._repair(node, place):
                self._drop_redundant(node)
                self._confirm(node, self._optional(node), True)
            self._finish(node)
        return self

    def deny_in_equivalents(self) -> dict[tuple[int, int], Decision]:
        """The arrows that the tests deny once a covered arrow out of their head is reversed.

        That graph scores the same, so which of the two is tested should not be left to chance.
        Tests of counts see no more than the score does, and are not asked.
        """
        setting, test, queries = self.setting, self.setting.tests.test, []
        if not isinstance(test, CompiledTest) or setting.rules.order is not None:
            return {}
        active, filter_of = setting.active, test.dataset.filter_of
        most = min(_MAX_REGRESSED_FAMILY, setting.max_order + 2)
        for child, family in enumerate(self.parents):
            for node in family if 1 < len(family) < most else ():
                covered = {node, *self.parents[node]} == set(family)
                free = setting.rules.allowed[child, node] and filter_of[child] == filter_of[node]
                if covered and free and active[[child, *family]].all():
                    queries += [
                        (*self._others(p, node), child, p, node) for p in self._optional(node)
                    ]
        if not queries:
            return {}
        queries = list(itertools.compress(queries, test.needs_rows(as_array(queries))))
        return {
            pair(a, b): Decision(Reason.INDEPENDENT, tuple(given), outcome)
            for (*given, a, b), outcome in zip(queries, setting.tests.ask_all(queries), strict=True)
            if outcome.independent
        }

    def explain_absent(self) -> None:
        """Screen the prior graph's other pairs given the parents of the later one."""
        setting, place = self.setting, {node: at for at, node in enumerate(self.order)}
        usable = setting.low_order.adjacent & setting.active & setting.active[:, None]
        ends = (
            (a, b) if place[a] < place[b] else (b, a)
            for a, b in zip(*(ends.tolist() for ends in pairs_in(np.triu(usable))), strict=True)
            if (a, b) not in self.decisions
        )
        given = [self._others(-1, node) for node in range(len(self.order))]
        queries = [(*given[b], a, b) for a, b in ends if len(given[b]) <= setting.max_order]
        outcomes = setting.tests.screen(as_array(queries)).tolist() if queries else []
        for (*_, a, b), fields in zip(queries, outcomes, strict=True):
            reason = Reason.INDEPENDENT if fields[INDEPENDENT] else Reason.TOO_WEAK
            self.decisions[pair(a, b)] = Decision(reason, given[b], Outcome(*fields))

    def _confirm_at_once(self, proposals: list[list[int]]) -> set[tuple[int, int]]:
        """The arrows whose ends are dependent given all the other parents."""
        setting, queries = self.setting, []
        active = setting.active.tolist()
        for node, family in enumerate(proposals):
            if active[node] and len(family) - 1 <= setting.max_order:
                given = [parent for parent in family if active[parent]]
                queries += [
                    (*given[:at], *given[at + 1 :], given[at], node) for at in range(len(given))
                ]
        # A regression on the rows for each parent of a large family would take most of a run.
        test, outcomes = setting.tests.test, {}
        large = [query for query in queries if len(query) > _MAX_REGRESSED_FAMILY]
        if large and isinstance(test, CompiledTest) and test.needs_rows(as_array(large)).any():
            screened = setting.tests.screen(as_array(large)).tolist()
            outcomes = {query: Outcome(*row) for query, row in zip(large, screened, strict=True)}
        small = [query for query in queries if query not in outcomes]
        outcomes.update(zip(small, setting.tests.ask_all(small), strict=True))
        confirmed = set()
        for (*others, parent, node), outcome in outcomes.items():
            if not (outcome.independent or outcome.degenerate):
                confirmed.add((parent, node))
            lost = setting.low_order.separator[parent, node] != ADJACENT
            reason = Reason.RECOVERED if lost else Reason.DEPENDENT
            self.decisions[pair(parent, node)] = Decision(reason, tuple(others), outcome)
        return confirmed

    def _confirm(self, node: int, undecided: list[int], proposed: bool) -> None:
        """Test each parent given a minimum separator, the smallest first.

        A proposed parent gets a second test, given all the others: its effect may show only
        beside theirs. Removals only add separations, so an earlier decision stays valid.
        """
        while undecided:
            separators = {parent: self._separator(parent, node) for parent in undecided}
            for parent in sorted(undecided, key=lambda parent: len(separators[parent])):
                undecided.remove(parent)
                second = [self._others(parent, node)] if proposed else []
                if not self._test(parent, node, [separators[parent], *second]):
                    break

    def _repair(self, node: int, place: int) -> bool:
        """Add the predecessor most dependent given the parents, while one is; whether any was.

        The level is alpha over the number of predecessors. A searched ordering says little about
        the direction of a new arrow, so there it is alpha over the number of all pairs.
        """
        setting, before = self.setting, len(self.parents[node])
        eligible = np.zeros(len(self.order), bool)
        eligible[self.order[:place]] = True
        eligible &= setting.active & setting.rules.allowed[:, node]
        choices = math.comb(len(self.order), 2) if setting.rules.order is None else eligible.sum()
        level = setting.alpha / max(choices, 1)
        eligible[self.parents[node]] = False
        while len(given := self._others(-1, node)) <= setting.max_order:
            others = self._worth_testing(np.flatnonzero(eligible), node, given).tolist()
            outcomes = setting.tests.ask_all((*given, other, node) for other in others)
            dependent = [
                (outcome.p_value, -np.nan_to_num(outcome.strength), other)
                for other, outcome in zip(others, outcomes, strict=True)
                if outcome.p_value <= level and not outcome.independent
            ]
            if not dependent:
                break
            self.parents[node].append(strongest := min(dependent)[-1])
            eligible[strongest] = False
        return len(self.parents[node]) > before

    def _worth_testing(self, others: np.ndarray, node: int, given: tuple[int, ...]) -> np.ndarray:
        """A slow test is spared the outsiders that the built-in test finds plainly independent."""
        test = self.setting.tests.test
        if not len(others) or not isinstance(test, OutsideTest) or test.builtin is None:
            return others
        queries = np.array([(*given, other, node) for other in others])
        suspect = test.builtin.run(queries, self.setting.tests.workers, True)[:, INDEPENDENT] == 0
        return others[suspect | (self.setting.low_order.separator[others, node] == ADJACENT)]

    def _drop_redundant(self, node: int) -> None:
        """Drop, the weakest first, the parents that the recovered ones have made independent."""
        while len(self.parents[node]) - 1 <= self.setting.max_order:
            tested = {
                parent: self.setting.tests.ask(parent, node, self._others(parent, node))
                for parent in self._optional(node)
            }
            if not (spare := [parent for parent in tested if tested[parent].independent]):
                return
            weakest = max(spare, key=lambda parent: tested[parent].p_value)
            self._test(weakest, node, [self._others(weakest, node)])


class Repruner(Pruner):
    """Tests the prior graph in many orderings that differ little.

    A node's separators lie among its ancestors. So where those are joined as they were in an
    earlier ordering, it keeps the same parents.
    """

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        possible = setting.low_order.adjacent & setting.rules.allowed
        self._possible = [column.nonzero()[0].tolist() for column in possible.T]
        self._kept: dict[tuple[int, ...], tuple[list[int], int]] = {}
        self._ancestries: dict[tuple[int, ...], int] = {}
        """A number for each node with the graph above it."""

    def parents_in(self, order: list[int]) -> list[list[int]]:
        super().__init__(self.setting, order)
        place, ancestry = places_of(order).tolist(), [0] * len(order)
        for at, node in enumerate(order):
            proposed = [
                order[p] for p in sorted([place[p] for p in self._possible[node]]) if p < at
            ]
            key = node, *[ancestry[p] for p in (*proposed, *self.setting.rules.required[node])]
            if key not in self._kept:
                self._confirm(node, self._start(node, proposed), False)
                above = node, *sorted(ancestry[parent] for parent in self.parents[node])
                number = self._ancestries.setdefault(above, len(self._ancestries))
                self._kept[key] = self.parents[node], number
            self.parents[node], ancestry[node] = self._kept[key]
            self._newer += [(parent, node) for parent in self.parents[node]]
        return self.parents
