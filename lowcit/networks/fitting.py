"""Which network a table gets, and its fit."""

from collections.abc import Hashable, Mapping
from typing import Any

import networkx as nx
import numpy as np

from lowcit.data import as_frame, label_key
from lowcit.data.bins import Bins
from lowcit.data.columns import Column, read_columns
from lowcit.networks.discrete import MAX_TABLE_CELLS, DiscreteFit, as_codes, fit_tables
from lowcit.networks.gaussian import GaussianFit, fit_gaussian
from lowcit.networks.linearity import nonlinear_arrows
from lowcit.networks.mixed import MixedFit, MixedFitter
from lowcit.networks.network import Network
from lowcit.networks.schema import Coding, Reader, Schema, encode, is_ordered
from lowcit.networks.structure import Structure
from lowcit.support.warnings import abridged, listed, warn


def fit_network(
    dag: nx.DiGraph, schema: Schema, data: Any, *, binned: bool = False, interventions: Any = None
) -> Network:
    """Fit the DAG to `data`, as `Result.fit` describes."""
    table = _Table(dag, schema, data, binned, interventions)
    units = {} if binned else table.schema.units
    codings: dict[Hashable, Any] = dict(
        units if units and table.schema.continuous else table.codings | units
    )
    model: DiscreteFit | GaussianFit | MixedFit
    structure, values = arrange(dag, codings, table.columns)
    largest = max(structure.cells(structure.family(node)) for node in structure.order)
    if units or largest > MAX_TABLE_CELLS:
        ordered = [is_ordered(codings[label]) for label in structure.nodes]
        fitter = MixedFitter(structure, ordered, values, table.rows)
        model = fit_gaussian(structure, values, table.rows) if fitter.gaussian else fitter.finish()
    else:
        model = fit_tables(structure, codings, as_codes(values), table.rows)
    return Network(fitted_dag(dag, model.structure), schema.reader(codings), model, table.codings)


def fit_for_pgmpy(
    dag: nx.DiGraph,
    schema: Schema,
    data: Any,
    *,
    prior: str | None = "auto",
    binned: bool = False,
    interventions: Any = None,
) -> tuple[DiscreteFit | GaussianFit, Reader]:
    """Fit only tables or only lines, as `Result.to_pgmpy` describes."""
    if not (prior is None or (isinstance(prior, str) and prior == "auto")):
        raise ValueError(f"prior must be 'auto', or None for maximum likelihood, not {prior!r}.")
    table = _Table(dag, schema, data, binned, interventions)
    if binned or not table.schema.continuous:
        structure, values = arrange(dag, table.codings, table.columns)
        tables = fit_tables(structure, table.codings, as_codes(values), table.rows, bool(prior))
        return tables, schema.reader(table.codings)
    structure, values = arrange(dag, table.schema.units, table.columns)
    fit = fit_gaussian(structure, values, table.rows)
    if curved := nonlinear_arrows(structure, values, table.rows):
        warn(
            f"A straight line cannot represent {abridged(f'{a!r} -> {b!r}' for a, b in curved)}. "
            "Pass binned=True for a discrete network, which can, or use result.fit(data)."
        )
    return fit, schema.reader(table.schema.units)


class _Table:
    """The rows to fit, read as the learned ones were."""

    def __init__(
        self, dag: nx.DiGraph, schema: Schema, data: Any, binned: bool, interventions: Any
    ) -> None:
        if not isinstance(binned, bool | np.bool_):
            raise TypeError(f"binned must be True or False, not {binned!r}.")
        schema = schema.in_use(dag)
        frame = schema.reader(schema.variables).with_lags(schema.notation.apply(as_frame(data)))
        if not schema.variables:
            raise ValueError("There is nothing to fit: every column is an identifier or ignored.")
        if absent := [label for label in schema.variables if label not in frame.columns]:
            absent = [schema.time] if schema.time not in (None, *frame.columns) else absent
            raise ValueError(f"data lacks the columns {listed(absent)} of the learned graph.")
        self.rows = schema.rows_of(frame, interventions)
        self.columns = {c.label: c for c in read_columns(frame[list(schema.variables)])}
        self.schema = schema.widened(frame, self.columns.values())
        # The bins stay those of `discretize`, even where new states have made a table larger.
        bins = {label: c for label, c in schema.codings(dag).items() if isinstance(c, Bins)}
        self.codings: dict[Hashable, Coding] = self.schema.codings(dag) | bins


def arrange(
    dag: nx.DiGraph, codings: Mapping[Hashable, Coding | str], columns: Mapping[Hashable, Column]
) -> tuple[Structure, np.ndarray]:
    """The DAG on the coded columns, and their values as [node, row].

    The nodes are in a topological order that does not depend on that of the columns.
    """
    rank = {label: at for at, label in enumerate(sorted(codings, key=label_key))}
    among = nx.empty_graph(codings, nx.DiGraph)
    among.add_edges_from((a, b) for a, b in dag.edges if a in rank and b in rank)
    labels = list(nx.lexicographical_topological_sort(among, key=rank.__getitem__))
    place = {label: at for at, label in enumerate(labels)}
    parents = [[place[p] for p in sorted(among.pred[n], key=rank.__getitem__)] for n in labels]
    sizes = [len(getattr(codings[label], "names", ())) for label in labels]
    values = np.array([encode(columns[label], codings[label]) for label in labels])
    values[np.equal(sizes, 1)] = 0  # a cell that can have only one state is never missing
    return Structure(sizes, parents, labels), values


def fitted_dag(dag: nx.DiGraph, structure: Structure) -> nx.DiGraph:
    """The nodes and arrows of a fit, in the DAG's order and with its arrows' attributes."""
    parents = dict(zip(structure.nodes, map(structure.labels, structure.parents), strict=True))
    fitted = nx.empty_graph([node for node in dag if node in parents], nx.DiGraph)
    fitted.add_edges_from(
        edge for edge in dag.edges(data=True) if edge[0] in parents.get(edge[1], ())
    )
    return fitted


def measurements(schema: Schema, columns: Mapping[Hashable, Column]) -> dict[Hashable, np.ndarray]:
    """The cells of the continuous columns that vary, NaN where missing."""
    return {label: encode(columns[label], unit) for label, unit in schema.units.items()}
