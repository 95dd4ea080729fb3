"""The stage that runs the tests of order 0 and 1, and so draws the prior graph."""

import math
from dataclasses import replace

import numpy as np

from lowcit.data import Dataset
from lowcit.families import Features
from lowcit.graphs.knowledge import Knowledge, Rules, make_rules, read_knowledge
from lowcit.independence.low_order import LowOrder, run_likely_tests, run_marginal_tests
from lowcit.independence.protocol import TestCache
from lowcit.independence.refinement import separator_costs
from lowcit.learning.draft import Prior
from lowcit.learning.options import Options
from lowcit.learning.run import Run
from lowcit.paper.table import run_whole_table
from lowcit.search.derived import find_derived
from lowcit.support.switches import Switch

MAX_TABLE_COLUMNS = 2_000
"""For every test of order 1, whose answers then take a gigabyte."""
MAX_OUTSIDE_TABLE_COLUMNS = 300
"""The same for a test written in Python, which is then asked 13 million times."""
MAX_REQUIRED_PARENTS = 50
"""A node's parents are the bits of one word, and the search needs some of them free."""

CAUSAL_TOTALS = Switch("causal totals", "An exact sum of other columns may have children.")


def screen(features: Features, run: Run) -> Prior:
    """Test the pairs given nothing, set aside the derived columns, and test given one column."""
    dataset = features.dataset
    options = run.options
    knowledge = read_knowledge(options.knowledge, dataset.given_labels)
    rules = _make_rules(dataset, knowledge, options)
    _check_limits(dataset, rules, options)
    set_share = _set_shares(dataset)
    tests = TestCache(
        run.test_on(features),
        options.workers,
        heed_degenerate=not options.paper,
        directed=bool(set_share.any()),
    )

    active = dataset.active
    wanted = active & active[:, None]
    if not options.needs_whole_table:
        wanted &= rules.allowed | rules.allowed.T
    low_order = run_marginal_tests(tests, wanted, set_share)

    derived = {} if options.paper else _find_derived(features, low_order, rules)
    totals = _find_totals(dataset, derived) if options.score else ()
    active[list(derived)] = False
    leaves = {node: sources for node, sources in derived.items() if node not in totals}
    low_order = low_order.with_leaves(leaves)

    if options.needs_whole_table:
        low_order = run_whole_table(tests, low_order, active, int(min(options.highest_order, 1)))
    elif options.highest_order > 0:
        low_order = run_likely_tests(tests, low_order, active, set_share)
    return Prior(
        tests=tests,
        low_order=low_order,
        rules=rules,
        active=active,
        cost=separator_costs(dataset.states[: len(dataset.labels)]),
        alpha=options.alpha,
        max_order=options.highest_order,
        run=run,
        features=features,
        knowledge=knowledge,
        derived=derived,
        totals=totals,
    )


def _set_shares(dataset: Dataset) -> np.ndarray:
    """For each column, the mass of the rows in which an experimenter set it."""
    shares = np.zeros(len(dataset.labels))
    for node in np.flatnonzero(dataset.filter_of >= 0).tolist():
        was_set = dataset.codes[dataset.filter_of[node]] > 0
        shares[node] = dataset.design.mass @ was_set
    return shares


def _find_derived(features: Features, low_order: LowOrder, rules: Rules) -> dict[int, list[int]]:
    dataset = features.dataset
    if dataset.is_blank:
        return {}
    if dataset.lags:
        # A column that only grows is no copy of its own past.
        allowed = rules.allowed.copy()
        allowed[list(dataset.lags)] = False
        rules = replace(rules, allowed=allowed)
    return find_derived(features, low_order, rules)


def _find_totals(dataset: Dataset, derived: dict[int, list[int]]) -> tuple[int, ...]:
    """The exact sums whose parts the search sees, so that it can keep the graph acyclic."""
    sums = [set(relation) for relation in dataset.linear_relations]

    def is_total(node: int) -> bool:
        parts = derived[node]
        return {node, *parts} in sums and all(is_total(part) for part in parts if part in derived)

    totals = tuple(filter(is_total, derived))
    return totals if totals and CAUSAL_TOTALS.is_on() else ()


def _make_rules(dataset: Dataset, knowledge: Knowledge, options: Options) -> Rules:
    """The knowledge, and what the design implies: the past comes first, as does a constant."""
    labels = dataset.labels
    order = options.order
    if order is not None:
        past = [labels[node] for node in dataset.lags]
        unlisted = [label for label in options.dependence.labels if label not in order]
        order = [*past, *unlisted, *order]
    rules = make_rules(knowledge, order, labels)
    if not dataset.design.dependent:
        return rules

    allowed = rules.allowed & dataset.possible_arrows
    exogenous = rules.exogenous.copy()
    for node, (column, _) in dataset.lags.items():
        exogenous[node] = True
        allowed[node, column] = True  # Even an exogenous column has its own past.
        for tail, head in knowledge.forbidden:
            if tail == labels[column]:
                allowed[node, labels.index(head)] = False
    for tail, head in rules.required_arrows:
        allowed[tail, head] = True
    return replace(rules, allowed=allowed, exogenous=exogenous)


def _check_limits(dataset: Dataset, rules: Rules, options: Options) -> None:
    labels = dataset.labels
    is_compiled = options.test.make_ask is None
    limit = MAX_TABLE_COLUMNS if is_compiled else MAX_OUTSIDE_TABLE_COLUMNS
    if options.needs_whole_table and len(labels) > limit:
        raise ValueError(
            f"This job needs every test of order 1, {3 * math.comb(len(labels), 3):,} for "
            f"{len(labels):,} columns, and its limit is {limit:,} columns. Use the robust "
            "variant with a built-in test or an ordering, or select fewer columns."
        )
    for node, parents in enumerate(rules.required):
        if len(parents) > MAX_REQUIRED_PARENTS:
            raise ValueError(
                f"The knowledge requires {len(parents)} arrows into {labels[node]!r}, and "
                f"the limit is {MAX_REQUIRED_PARENTS}. Require fewer."
            )
