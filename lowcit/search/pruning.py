"""Testing the arrows that the score, or else the prior graph, proposes."""

import itertools
import math

import numpy as np

from lowcit.graphs.dags import pairs_in, places_of
from lowcit.independence.compiled import CompiledTest
from lowcit.independence.decisions import Decision, Reason, pair
from lowcit.independence.low_order import ADJACENT
from lowcit.independence.outside import OutsideTest
from lowcit.independence.protocol import INDEPENDENT, Outcome, Query, as_array
from lowcit.independence.refinement import Refiner, Setting, TestedGraph

_MAX_REGRESSED_FAMILY = 7
"""In columns. A regression on the rows for each parent of a larger one would take most of a run."""


class Pruner(Refiner):
    """The default variant's tests of a graph, in a given ordering."""

    def run(self, proposals: list[list[int]] | None, repair: bool) -> TestedGraph:
        """Test the proposed parents, or else those of the prior graph.

        With `repair`, significance alone then recovers parents that neither had.
        """
        confirmed = set()
        if proposals and self.setting.tests.test.compiled:
            confirmed = self._confirm_at_once(proposals)
        for place, node in self._nodes():
            proposed = self._prior_parents(place) if proposals is None else proposals[node]
            optional = self._start(node, proposed)
            undecided = [parent for parent in optional if (parent, node) not in confirmed]
            self._confirm(node, undecided, proposed=proposals is not None)
            if repair and self.setting.active[node] and self._repair(node, place):
                self._drop_redundant(node)
                self._confirm(node, self._optional(node), proposed=True)
            self._finish(node)
        return self._graph()

    def _confirm_at_once(self, proposals: list[list[int]]) -> set[tuple[int, int]]:
        """The arrows whose ends are dependent given all the other parents."""
        setting = self.setting
        active = setting.active.tolist()
        queries = []
        for node, family in enumerate(proposals):
            if not active[node] or len(family) - 1 > setting.max_order:
                continue
            parents = [parent for parent in family if active[parent]]
            for place, parent in enumerate(parents):
                queries.append((*parents[:place], *parents[place + 1 :], parent, node))
        confirmed = set()
        for (*others, parent, node), outcome in self._ask_or_screen(queries).items():
            if not (outcome.independent or outcome.degenerate):
                confirmed.add((parent, node))
            reason = setting.reason_for_arrow(parent, node)
            self.decisions[pair(parent, node)] = Decision(reason, tuple(others), outcome)
        return confirmed

    def _ask_or_screen(self, queries: list[Query]) -> dict[Query, Outcome]:
        """The full test's outcomes, but a screening's for large families that need a regression."""
        tests = self.setting.tests
        assert isinstance(tests.test, CompiledTest)
        outcomes = {}
        large = [query for query in queries if len(query) > _MAX_REGRESSED_FAMILY]
        if large and tests.test.needs_rows(as_array(large)).any():
            screened = tests.screen(as_array(large)).tolist()
            outcomes = {query: Outcome(*row) for query, row in zip(large, screened, strict=True)}
        small = [query for query in queries if query not in outcomes]
        outcomes.update(zip(small, tests.ask_all(small), strict=True))
        return outcomes

    def _confirm(self, node: int, undecided: list[int], proposed: bool) -> None:
        """Test each parent given a minimum separator, the smallest first.

        A proposed parent gets a second test, given all the others: its effect may show only
        beside theirs. Removals only add separations, so an earlier decision stays valid.
        """
        while undecided:
            separators = {parent: self._separator(parent, node) for parent in undecided}
            for parent in sorted(undecided, key=lambda parent: len(separators[parent])):
                undecided.remove(parent)
                sets = [separators[parent]]
                if proposed:
                    sets.append(self._others(parent, node))
                if not self._test(parent, node, sets):
                    # The graph has changed, so the other separators are found again.
                    break

    def _repair(self, node: int, place: int) -> bool:
        """Add the predecessor most dependent given the parents, while one is; whether any was.

        The level is alpha over the number of predecessors. A searched ordering says little about
        the direction of a new arrow, so there it is alpha over the number of all pairs.
        """
        setting = self.setting
        eligible = np.zeros(len(self.order), bool)
        eligible[self.order[:place]] = True
        eligible &= setting.active & setting.rules.allowed[:, node]
        choices = math.comb(len(self.order), 2) if setting.rules.order is None else eligible.sum()
        level = setting.alpha / max(choices, 1)
        eligible[self.parents[node]] = False
        repaired = False
        while (parent := self._most_dependent(node, np.flatnonzero(eligible), level)) is not None:
            self.parents[node].append(parent)
            eligible[parent] = False
            repaired = True
        return repaired

    def _most_dependent(self, node: int, outsiders: np.ndarray, level: float) -> int | None:
        """The outsider most dependent on a node given its parents, if any is at this level."""
        given = self.setting.among_active(self.parents[node])
        if len(given) > self.setting.max_order:
            return None
        others = self._worth_testing(outsiders, node, given).tolist()
        outcomes = self.setting.tests.ask_all((*given, other, node) for other in others)
        ranks = {
            other: (outcome.p_value, -np.nan_to_num(outcome.strength), other)
            for other, outcome in zip(others, outcomes, strict=True)
            if outcome.p_value <= level and not outcome.independent
        }
        return min(ranks, key=ranks.__getitem__, default=None)

    def _worth_testing(self, others: np.ndarray, node: int, given: tuple[int, ...]) -> np.ndarray:
        """A slow test is spared the outsiders that the built-in test finds plainly independent."""
        tests = self.setting.tests
        if not len(others) or not isinstance(tests.test, OutsideTest) or tests.test.builtin is None:
            return others
        queries = np.array([(*given, other, node) for other in others])
        outcomes = tests.test.builtin.run(queries, tests.workers, screening=True)
        in_prior_graph = self.setting.low_order.separator[others, node] == ADJACENT
        return others[(outcomes[:, INDEPENDENT] == 0) | in_prior_graph]

    def _drop_redundant(self, node: int) -> None:
        """Drop, the weakest first, the parents that the recovered ones have made independent."""
        while len(self.parents[node]) - 1 <= self.setting.max_order:
            outcomes = {
                parent: self.setting.tests.ask(parent, node, self._others(parent, node))
                for parent in self._optional(node)
            }
            redundant = [parent for parent in outcomes if outcomes[parent].independent]
            if not redundant:
                return
            weakest = max(redundant, key=lambda parent: outcomes[parent].p_value)
            self._test(weakest, node, [self._others(weakest, node)])


class Repruner(Pruner):
    """Tests the prior graph in many orderings that differ little.

    A node's separators lie among its ancestors. So where those are joined as they were in an
    earlier ordering, it keeps the same parents.
    """

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        possible = setting.low_order.adjacent & setting.rules.allowed
        self._possible_parents = [column.nonzero()[0].tolist() for column in possible.T]
        self._ancestries: dict[tuple[int, ...], int] = {}
        """A number for each node with the graph above it."""
        self._settled: dict[tuple[int, ...], tuple[list[int], int]] = {}
        """For a node with the ancestries of its proposed parents, its own parents and ancestry."""

    def parents_in(self, order: list[int]) -> list[list[int]]:
        super().__init__(self.setting, order)
        place_of = places_of(order).tolist()
        ancestry = [0] * len(order)
        for place, node in enumerate(order):
            earlier = [other for other in self._possible_parents[node] if place_of[other] < place]
            proposed = sorted(earlier, key=place_of.__getitem__)
            required = self.setting.rules.required[node]
            key = (node, *[ancestry[parent] for parent in (*proposed, *required)])
            if key not in self._settled:
                self._confirm(node, self._start(node, proposed), proposed=False)
                above = (node, *sorted(ancestry[parent] for parent in self.parents[node]))
                number = self._ancestries.setdefault(above, len(self._ancestries))
                self._settled[key] = self.parents[node], number
            self.parents[node], ancestry[node] = self._settled[key]
            self._add_arrows(node)
        return self.parents


def explain_absent(setting: Setting, graph: TestedGraph) -> dict[tuple[int, int], Decision]:
    """Screen the prior graph's undecided pairs given the parents of the later one."""
    place_of = places_of(list(graph.order)).tolist()
    givens = [setting.among_active(family) for family in graph.parents]
    usable = setting.low_order.adjacent & setting.active & setting.active[:, None]
    queries = []
    for a, b in np.column_stack(pairs_in(np.triu(usable))).tolist():
        earlier, later = (a, b) if place_of[a] < place_of[b] else (b, a)
        is_settled = (a, b) in graph.decisions or earlier in graph.parents[later]
        if not is_settled and len(givens[later]) <= setting.max_order:
            queries.append((*givens[later], earlier, later))
    if not queries:
        return {}
    decisions = {}
    for query, fields in zip(
        queries, setting.tests.screen(as_array(queries)).tolist(), strict=True
    ):
        earlier, later = query[-2:]
        reason = Reason.INDEPENDENT if fields[INDEPENDENT] else Reason.TOO_WEAK
        decisions[pair(earlier, later)] = Decision(reason, givens[later], Outcome(*fields))
    return decisions


def deny_in_equivalents(setting: Setting, graph: TestedGraph) -> dict[tuple[int, int], Decision]:
    """The arrows that the tests deny once a covered arrow out of their head is reversed.

    That graph scores the same, so which of the two is tested should not be left to chance.
    Tests of counts see no more than the score does, and are not asked.
    """
    test = setting.tests.test
    if not isinstance(test, CompiledTest) or setting.rules.order is not None:
        return {}
    filter_of = test.dataset.filter_of
    most_parents = min(_MAX_REGRESSED_FAMILY, setting.max_order + 2) - 1
    queries = []
    for node, child in graph.arrows:
        family = graph.parents[child]
        if not 1 < len(family) <= most_parents or {node, *graph.parents[node]} != set(family):
            continue
        reversible = setting.rules.allowed[child, node] and filter_of[child] == filter_of[node]
        if reversible and setting.active[[child, *family]].all():
            for parent in setting.optional(graph.parents[node], node):
                others = setting.among_active(graph.parents[node], without=parent)
                queries.append((*others, child, parent, node))
    if not queries:
        return {}
    queries = list(itertools.compress(queries, test.needs_rows(as_array(queries))))
    return {
        pair(a, b): Decision(Reason.INDEPENDENT, tuple(given), outcome)
        for (*given, a, b), outcome in zip(queries, setting.tests.ask_all(queries), strict=True)
        if outcome.independent
    }
