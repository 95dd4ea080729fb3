"""Which network a table gets, and its fit."""

from collections.abc import Hashable, Mapping
from typing import Any

import networkx as nx
import numpy as np

from lowcit.data import as_frame
from lowcit.data.bins import Bins, measure
from lowcit.data.columns import Column, read_columns
from lowcit.networks.discrete import DiscreteFit, fit_discrete
from lowcit.networks.gaussian import GaussianFit, fit_gaussian
from lowcit.networks.linearity import nonlinear_arrows
from lowcit.networks.schema import Schema
from lowcit.support.warnings import abridged, listed, warn


def fit_network(
    dag: nx.DiGraph,
    schema: Schema,
    data: Any,
    *,
    prior: str | None = "auto",
    binned: bool = False,
    interventions: Any = None,
) -> DiscreteFit | GaussianFit:
    """Fit the DAG to `data`, as `Result.to_pgmpy` describes."""
    if not (prior is None or (isinstance(prior, str) and prior == "auto")):
        raise ValueError(f"prior must be 'auto', or None for maximum likelihood, not {prior!r}.")
    if not isinstance(binned, bool | np.bool_):
        raise TypeError(f"binned must be True or False, not {binned!r}.")
    frame = schema.notation.apply(as_frame(data))
    if not schema.variables:
        raise ValueError("There is nothing to fit: every column is an identifier or ignored.")
    if absent := [label for label in schema.variables if label not in frame.columns]:
        raise ValueError(f"data lacks the columns {listed(absent)} of the learned graph.")
    rows = schema.rows_of(frame, interventions)
    columns = {column.label: column for column in read_columns(frame[list(schema.variables)])}
    learned, schema = schema, schema.widened(frame, columns.values())
    if binned or not schema.continuous:
        # The bins stay those of `discretize`, even where new states have made a table larger.
        bins = {label: c for label, c in learned.codings(dag).items() if isinstance(c, Bins)}
        codings = schema.codings(dag) | bins
        return fit_discrete(on_nodes(dag, codings), codings, columns, rows, prior is not None)
    values = measurements(schema, columns)
    fit = fit_gaussian(on_nodes(dag, values), values, rows)
    if curved := nonlinear_arrows(fit.parents, values, rows):
        warn(
            f"A straight line cannot represent {abridged(f'{a!r} -> {b!r}' for a, b in curved)}. "
            "Pass binned=True for a discrete network, which can, or transform these columns."
        )
    return fit


def on_nodes(dag: nx.DiGraph, nodes: Mapping[Hashable, Any]) -> nx.DiGraph:
    """The DAG's arrows among these nodes, with every one of them."""
    part = nx.DiGraph()
    part.add_nodes_from(nodes)
    part.add_edges_from((a, b) for a, b in dag.edges if a in nodes and b in nodes)
    return part


def measurements(schema: Schema, columns: Mapping[Hashable, Column]) -> dict[Hashable, np.ndarray]:
    """The cells of the continuous columns that vary, NaN where missing."""
    return {
        label: np.append(measure(columns[label], v.sketch.unit), np.nan)[columns[label].codes]
        for label, v in schema.variables.items()
        if v.sketch is not None
    }
