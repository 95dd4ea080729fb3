"""What a run has found that the user should hear of."""

from collections.abc import Hashable

import numpy as np

from lowcit.data.kinds import MIN_ROWS_PER_STATE
from lowcit.independence.compiled import CompiledTest
from lowcit.independence.decisions import Reason
from lowcit.independence.low_order import MARGINAL
from lowcit.independence.protocol import DEGENERATE, as_array
from lowcit.learning.recipes import Structure
from lowcit.search.derived import is_function
from lowcit.support.warnings import abridged, listed, warn

_MIN_ROWS = 20
_MAX_PAIRS_NAMED = 12


def report_functions(structure: Structure) -> dict[Hashable, list[Hashable]]:
    """Warn of the columns that their neighbours determine, and return them."""
    problem, parents = structure.problem, structure.refiner.parents
    dataset, labels = problem.dataset, problem.dataset.labels
    if not len(dataset.design.counts):
        return {}
    active = problem.active.tolist()
    families = [(node, family) for node, family in enumerate(parents) if family and active[node]]
    # An arrow whose head has just its tail's parents besides could as well point the other way.
    turned = [
        (tail, [*parents[tail], head])
        for head, family in families
        for tail in family
        if len(family) == len(parents[tail]) + 1 and {*parents[tail], tail} == set(family)
    ]
    # A column's test against itself is degenerate just where the given columns determine it.
    suspects = families + turned
    queries = as_array([(*family, node, node) for node, family in suspects])
    outcomes = CompiledTest(problem.families, "gsq", 0.5).run(
        queries, problem.options.workers, screening=True
    )
    sources = dict(problem.derived)
    for at in outcomes[:, DEGENERATE].nonzero()[0].tolist():
        node, family = suspects[at]
        new = node not in sources and (at < len(families) or family[-1] not in sources)
        if new and is_function(dataset, family, node):
            sources[node] = family
    for node, family in sources.items():
        for source in family:
            others = [other for other in sources[node] if other != source]
            if others and is_function(dataset, others, node):
                sources[node] = others
    functions = {
        labels[node]: [labels[s] for s in sorted(sources[node])] for node in sorted(sources)
    }
    if functions:
        relations = (f"{label!r} by {listed(sources)}" for label, sources in functions.items())
        warn(
            f"Some columns are a copy or a function of others, being determined as follows: "
            f"{abridged(relations, '; ')}. The data cannot always tell which of them an arrow "
            "belongs to; drop a derived column, or pass knowledge."
        )
    return functions


def report_search(structure: Structure) -> None:
    if structure.cut_short:
        warn(
            "The graph is so dense that the search ran out of effort, so no edge is called sure. "
            "Columns that share hidden causes do this: select fewer, or pass knowledge or order=."
        )


def report_sparse_pairs(structure: Structure) -> set[tuple[int, int]]:
    """Warn of the pairs that passed for independent on too few rows, and return them."""
    dataset, found = structure.problem.dataset, structure.problem.low_order
    labels, refiner = dataset.labels, structure.refiner
    families = structure.problem.families
    sizes = dataset.states[: len(labels)]
    if not families.counted.all():  # the degrees take a pass over the rows
        sizes = np.where(families.counted, sizes, families.degrees + 1)
    needed = np.maximum(_MIN_ROWS, MIN_ROWS_PER_STATE * sizes)
    if not len(dataset.design.counts) or (
        dataset.design.mass.sum() >= needed.max() and not dataset.counts.incomplete.any()
    ):
        return set()
    rows = np.where(found.separator >= MARGINAL, found.rows, np.inf)
    for (a, b), decision in refiner.decisions.items():
        if decision.reason in (Reason.INDEPENDENT, Reason.TOO_WEAK) and decision.outcome:
            rows[a, b] = rows[b, a] = min(rows[a, b], decision.outcome.rows)
    for node, family in enumerate(refiner.parents):
        rows[node, family] = rows[family, node] = np.inf
    pairs = np.argwhere(np.triu((rows < needed) | (rows < needed[:, None]))).tolist()
    if pairs:
        named = "; ".join(f"{labels[a]!r} and {labels[b]!r}" for a, b in pairs[:_MAX_PAIRS_NAMED])
        unnamed = len(pairs) - _MAX_PAIRS_NAMED
        warn(
            f"Too few rows to test these pairs, so a missing arrow there says little: {named}"
            f"{f'; and {unnamed:,} more' * (unnamed > 0)}. Gather more rows, or merge rare states."
        )
    return {(a, b) for a, b in pairs}
