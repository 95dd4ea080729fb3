"""The network that hidden nodes have to beat: the best one on the columns alone."""

from dataclasses import replace

import numpy as np

from lowcit.latent.suggestions.networks import (
    FINE,
    LatentDraft,
    LatentNetwork,
    Parents,
    best_of,
    spawn,
)
from lowcit.latent.suggestions.rewiring import rewire
from lowcit.latent.suggestions.table import SearchTable

_ROUNDS_WITH_GAPS = 2
"""Missing cells are drawn anew for this many more searches, since each draw favours its network."""


def best_observed(
    table: SearchTable, dags: list[Parents], rng: np.random.Generator
) -> LatentNetwork:
    """The best network with no hidden node that structural EM reaches from these DAGs."""
    generators = spawn(rng, len(dags))
    best = best_of(
        _improved(table, dag, generator) for dag, generator in zip(dags, generators, strict=True)
    )
    if best is None:
        raise ValueError(
            "The network of these columns is too large to search: a column has too many "
            "required parents, or rows miss too many linked cells. Select fewer columns."
        )
    return best


def _improved(table: SearchTable, dag: Parents, rng: np.random.Generator) -> LatentNetwork | None:
    """The network that structural EM reaches from one DAG; None if it is past a limit."""
    columns = range(table.width)
    # A missing cell starts in the first state.
    codes = table.codes[:, table.row_of_draw].clip(0).astype(np.uint16, order="C")
    draft = LatentDraft(table, dag, table.sizes, codes)
    if not table.incomplete:
        return rewire(draft, rng, columns, thorough=True).fit(rng, FINE)

    sparsest = replace(draft, parents=tuple(map(frozenset, table.rules.required)))
    first = draft.fit(rng, FINE) or sparsest.fit(rng, FINE)
    if first is None:
        return None
    network = rewire(first.completed, rng, columns, thorough=True).fit(rng, FINE)
    if network is None:
        return None
    for _ in range(_ROUNDS_WITH_GAPS):
        again = rewire(network.completed, rng, columns, thorough=True).fit(rng, FINE)
        network = network.or_better(again)
    return network
