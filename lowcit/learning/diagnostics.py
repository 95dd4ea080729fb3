"""What a run has found that the user should hear of."""

from collections.abc import Hashable, Sequence

import numpy as np

from lowcit.data import Dataset
from lowcit.data.kinds import MIN_ROWS_PER_STATE
from lowcit.families import Features
from lowcit.independence.compiled import CompiledTest
from lowcit.independence.decisions import Reason
from lowcit.independence.low_order import MARGINAL
from lowcit.independence.protocol import DEGENERATE, as_array
from lowcit.learning.draft import Draft
from lowcit.search.derived import is_function
from lowcit.support.warnings import abridged, listed, warn

_MIN_ROWS = 20
"""On fewer rows, even a correlation of 0.5 passes for independence at the usual level."""
_MAX_PAIRS_NAMED = 12
"""Keeps the warning to a few lines."""

Family = tuple[int, list[int]]
"""A column, and some others that may determine it."""


def report_functions(draft: Draft) -> dict[Hashable, list[Hashable]]:
    """Warn of the columns that their neighbours determine, and return them."""
    dataset = draft.dataset
    if dataset.is_blank:
        return {}
    labels = dataset.labels
    functions = {}
    for node, sources in sorted(_find_functions(draft).items()):
        needed = _needed_sources(dataset, node, sources)
        functions[labels[node]] = [labels[source] for source in sorted(needed)]
    if functions:
        relations = (f"{label!r} by {listed(sources)}" for label, sources in functions.items())
        warn(
            f"Some columns are a copy or a function of others, being determined as follows: "
            f"{abridged(relations, '; ')}. The rows cannot always tell whether an arrow belongs to "
            "such a column or to its sources. Drop the derived column, or pass knowledge."
        )
    return functions


def _find_functions(draft: Draft) -> dict[int, list[int]]:
    """The derived columns, and those that their parents determine, here or in an equal graph."""
    prior = draft.prior
    parents = draft.parents
    families = [
        (node, list(family)) for node, family in enumerate(parents) if family and prior.active[node]
    ]
    # An arrow whose head has just its tail's parents besides could as well point the other way.
    turned = [
        (tail, [*parents[tail], head])
        for head, family in families
        for tail in family
        if len(family) == len(parents[tail]) + 1 and {*parents[tail], tail} == set(family)
    ]
    functions = dict(prior.derived)
    for node, family in _determined(draft, families):
        if node not in functions and is_function(draft.dataset, family, node):
            functions[node] = family
    for node, family in _determined(draft, turned):
        head = family[-1]
        is_new = node not in functions and head not in functions
        if is_new and is_function(draft.dataset, family, node):
            functions[node] = family
    return functions


def _determined(draft: Draft, families: Sequence[Family]) -> list[Family]:
    """A quick first look: a column's test against itself is degenerate where it is determined."""
    queries = as_array([(*family, node, node) for node, family in families])
    test = CompiledTest(draft.prior.features, "gsq", draft.prior.alpha)
    outcomes = test.run(queries, draft.prior.options.workers, screening=True)
    return [families[place] for place in outcomes[:, DEGENERATE].nonzero()[0].tolist()]


def _needed_sources(dataset: Dataset, node: int, sources: list[int]) -> list[int]:
    needed = sources
    for source in sources:
        others = [other for other in needed if other != source]
        if others and is_function(dataset, others, node):
            needed = others
    return needed


def report_search(draft: Draft) -> None:
    if draft.cut_short:
        warn(
            "The graph is so dense that the search ran out of effort before it had finished, so "
            "no edge is called sure. This happens when many columns share hidden causes. Select "
            "fewer columns, or pass knowledge= or order=."
        )


def report_sparse_pairs(draft: Draft) -> set[tuple[int, int]]:
    """Warn of the pairs that passed for independent on too few rows, and return them."""
    dataset = draft.dataset
    labels = dataset.labels
    needed = _rows_needed(draft.prior.features)
    if dataset.design.mass.sum() >= needed.max() and not dataset.counts.incomplete.any():
        return set()
    rows = _rows_that_separated(draft)
    too_few = (rows < needed) | (rows < needed[:, None])
    pairs = np.argwhere(np.triu(too_few)).tolist()
    if pairs:
        named = [f"{labels[a]!r} and {labels[b]!r}" for a, b in pairs[:_MAX_PAIRS_NAMED]]
        if len(pairs) > _MAX_PAIRS_NAMED:
            named.append(f"and {len(pairs) - _MAX_PAIRS_NAMED:,} more")
        warn(
            "Too few rows to test these pairs, so a missing arrow there says little: "
            f"{'; '.join(named)}. Gather more rows, or merge rare states."
        )
    return {(a, b) for a, b in pairs}


def _rows_needed(features: Features) -> np.ndarray:
    """For a test of each column."""
    sizes = features.dataset.states[: len(features.counted)]
    # The degrees take a pass over the rows, which a table of counted columns is spared.
    if not features.counted.all():
        sizes = np.where(features.counted, sizes, features.degrees + 1)
    return np.maximum(_MIN_ROWS, MIN_ROWS_PER_STATE * sizes)


def _rows_that_separated(draft: Draft) -> np.ndarray:
    """[a, b]: the fewest rows in a test that parted the two; infinite if none did."""
    low_order = draft.prior.low_order
    rows = np.where(low_order.separator >= MARGINAL, low_order.rows, np.inf)
    for (a, b), decision in draft.decisions.items():
        if decision.reason in (Reason.INDEPENDENT, Reason.TOO_WEAK) and decision.outcome:
            rows[a, b] = rows[b, a] = min(rows[a, b], decision.outcome.rows)
    for tail, head in draft.arrows:
        rows[tail, head] = rows[head, tail] = np.inf
    return rows
