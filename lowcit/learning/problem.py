"""A table with its test and its knowledge, after the tests of order 0 and 1."""

import math
from dataclasses import replace

import numpy as np

from lowcit.data import Dataset
from lowcit.families import Features, choose_features
from lowcit.graphs.knowledge import Rules, make_rules, read_knowledge
from lowcit.independence.compiled import CompiledTest
from lowcit.independence.low_order import run_likely_tests, run_marginal_tests
from lowcit.independence.protocol import CITest, TestCache
from lowcit.independence.refinement import Setting, separator_costs
from lowcit.learning.options import Options
from lowcit.paper.table import run_whole_table
from lowcit.search.derived import find_derived

MAX_TABLE_COLUMNS = 2_000
MAX_OUTSIDE_TABLE_COLUMNS = 300
MAX_REQUIRED_PARENTS = 50


class Problem:
    """All that is known before an ordering is, on numbered columns.

    With `whole_table`, every test of order 1 is run; else only those likely to separate a pair.
    """

    def __init__(
        self, dataset: Dataset, options: Options, whole_table: bool, test: CITest | None = None
    ) -> None:
        self.dataset, self.options, labels = dataset, options, dataset.labels
        columns = dataset.source.frame.columns.tolist()[: len(labels) - len(dataset.lags)]
        self.knowledge = read_knowledge(options.knowledge, columns)
        self.rules = self._make_rules()
        self._check_limits(whole_table)
        self.families = families = choose_features(dataset)
        test = test or options.test.build(families, options.alpha, options.paper)
        set_share = np.zeros(len(labels))
        for node in (dataset.filter_of >= 0).nonzero()[0].tolist():
            set_share[node] = dataset.design.mass @ (dataset.codes[dataset.filter_of[node]] > 0)
        self.tests = TestCache(test, options.workers, not options.paper, bool(set_share.any()))
        self.active = active = dataset.active
        wanted = active & active[:, None]
        if not whole_table:
            wanted &= self.rules.allowed | self.rules.allowed.T
        self.low_order = found = run_marginal_tests(self.tests, wanted, set_share)
        read = len(dataset.design.counts) and not options.paper
        present = self.rules
        if dataset.lags:  # a column that only grows is no copy of its own past
            present = replace(present, allowed=present.allowed.copy())
            present.allowed[list(dataset.lags)] = False
        self.derived = find_derived(families, found, present) if read else {}
        sums = [set(relation) for relation in dataset.linear_relations if options.score]
        self.totals = [
            n for n, parts in self.derived.items() if any({n, *parts} == s for s in sums)
        ]
        """The derived columns that may be causes, since a sum can act where no part does."""
        for node, sources in self.derived.items():
            active[node] = False
            if node not in self.totals:
                found.leave_out(node, keeping=sources)
        if whole_table:
            run_whole_table(self.tests, found, active, int(min(options.highest_order, 1)))
        elif options.highest_order > 0:
            run_likely_tests(self.tests, found, active, set_share)
        cost = separator_costs(dataset.states[: len(labels)])
        known = self.tests, found, self.rules, active, cost
        self.setting = Setting(*known, options.alpha, options.highest_order)

    def use(self, families: Features) -> None:
        self.families = families
        if isinstance(test := self.tests.test, CompiledTest):
            self.tests = self.tests.with_test(test.with_features(families))
            self.setting = replace(self.setting, tests=self.tests)

    def with_totals(self, rules: Rules) -> tuple[Rules, np.ndarray]:
        """The rules and the active columns of a search in which each total has just its parts."""
        if not self.totals:
            return rules, self.active
        allowed, required, active = rules.allowed.copy(), list(rules.required), self.active.copy()
        for total in self.totals:
            required[total], active[total], allowed[:, total] = self.derived[total], True, False
            allowed[required[total], total] = True
        return replace(rules, allowed=allowed, required=required), active

    def causal_totals(self, parents: list[list[int]]) -> np.ndarray:
        """Whether each column is a total with children that are not derived."""
        causal = np.zeros(len(parents), bool)
        for child, family in enumerate(parents if self.totals else ()):
            causal[[p for p in family if p in self.totals and child not in self.derived]] = True
        return causal

    def leave_out_totals(self, parents: list[list[int]]) -> None:
        """Keep only those that turned out to be causes in the prior graph, and among the active."""
        self.active |= self.causal_totals(parents)
        for total in self.totals:
            if not self.active[total]:
                self.low_order.leave_out(total, keeping=self.derived[total])

    def _make_rules(self) -> Rules:
        """The knowledge, and what the design implies: the past comes first, as does a constant."""
        dataset, order, knowledge = self.dataset, self.options.order, self.knowledge
        lags = [dataset.labels[node] for node in dataset.lags]
        if order is not None:
            order = [*lags, *(c for c in self.options.dependence.labels if c not in order), *order]
        rules = make_rules(knowledge, order, dataset.labels)
        if not dataset.design.dependent:
            return rules
        constant, forbidden = list(dataset.design.constant), set(knowledge.forbidden)
        varying = np.isin(np.arange(len(dataset.labels)), constant, invert=True)
        rules.allowed[np.ix_(varying, ~varying)] = False
        for node, (column, _) in dataset.lags.items():
            rules.allowed[:, node], rules.exogenous[node] = False, True
            rules.allowed[node, column] = True  # even an exogenous column has its own past
            for tail, head in forbidden:
                rules.allowed[node, dataset.labels.index(head)] &= tail != dataset.labels[column]
        for tail, head in rules.required_arrows:
            rules.allowed[tail, head] = True
        return rules

    def _check_limits(self, whole_table: bool) -> None:
        labels, outside = self.dataset.labels, self.options.test.make_ask is not None
        limit = MAX_OUTSIDE_TABLE_COLUMNS if outside else MAX_TABLE_COLUMNS
        if whole_table and len(labels) > limit:
            raise ValueError(
                f"This job needs every test of order 1, {3 * math.comb(len(labels), 3):,} for "
                f"{len(labels):,} columns, and its limit is {limit:,} columns. Use the robust "
                "variant with a built-in test or an ordering, or select fewer columns."
            )
        for node, parents in enumerate(self.rules.required):
            if len(parents) > MAX_REQUIRED_PARENTS:
                raise ValueError(
                    f"The knowledge requires {len(parents)} arrows into {labels[node]!r}, and "
                    f"the limit is {MAX_REQUIRED_PARENTS}. Require fewer."
                )
