"""Which network a table gets, and its fit."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from lowcit.data import label_key
from lowcit.data.bins import Bins
from lowcit.data.columns import Column
from lowcit.data.rows import Rows
from lowcit.networks.discrete import MAX_TABLE_CELLS, DiscreteFit, as_codes, fit_tables
from lowcit.networks.gaussian import GaussianFit, fit_gaussian
from lowcit.networks.linearity import nonlinear_arrows
from lowcit.networks.mixed import MixedFit, MixedFitter
from lowcit.networks.network import Network
from lowcit.networks.schema import Coding, Reader, Schema, encode, is_ordered
from lowcit.networks.structure import Structure
from lowcit.support.warnings import abridged, warn
from lowcit.support.workers import ONE_THREAD, Workers


def fit_network(
    dag: nx.DiGraph,
    schema: Schema,
    data: Any,
    *,
    binned: bool = False,
    interventions: Any = None,
    workers: Workers = ONE_THREAD,
) -> Network:
    """Fit the DAG to `data`, as `Result.fit` describes."""
    table = _FittedTable.read(dag, schema, data, binned, interventions)
    cases = table.rows.cases
    units = {} if binned else table.schema.scales
    codings: dict[Hashable, Any] = dict(units)
    if not (units and table.schema.continuous):
        codings = table.codings | codings
    structure, values = arrange(dag, codings, table.columns)
    largest_table = max(structure.cells(structure.family(node)) for node in structure.order)

    model: DiscreteFit | GaussianFit | MixedFit
    if units or largest_table > MAX_TABLE_CELLS:
        ordered = [is_ordered(codings[label]) for label in structure.nodes]
        fitter = MixedFitter(structure, ordered, values, cases, workers)
        model = fit_gaussian(structure, values, cases) if fitter.gaussian else fitter.finish()
    else:
        model = fit_tables(structure, codings, as_codes(values), cases, workers=workers)
    return Network(fitted_dag(dag, model.structure), schema.reader(codings), model, table.codings)


def fit_for_pgmpy(
    dag: nx.DiGraph,
    schema: Schema,
    data: Any,
    *,
    prior: str | None = "auto",
    binned: bool = False,
    interventions: Any = None,
    workers: Workers = ONE_THREAD,
) -> tuple[DiscreteFit | GaussianFit, Reader]:
    """Fit only tables or only lines, as `Result.to_pgmpy` describes."""
    if not (prior is None or (isinstance(prior, str) and prior == "auto")):
        raise ValueError(f"prior must be 'auto', or None for maximum likelihood, not {prior!r}.")
    table = _FittedTable.read(dag, schema, data, binned, interventions)
    cases = table.rows.cases
    if binned or not table.schema.continuous:
        structure, values = arrange(dag, table.codings, table.columns)
        tables = fit_tables(
            structure, table.codings, as_codes(values), cases, bool(prior), workers=workers
        )
        return tables, schema.reader(table.codings)
    structure, values = arrange(dag, table.schema.scales, table.columns)
    fit = fit_gaussian(structure, values, cases)
    curved = [f"{tail!r} -> {head!r}" for tail, head in nonlinear_arrows(structure, values, cases)]
    if curved:
        warn(
            f"A straight line cannot represent {abridged(curved)}. "
            "Pass binned=True for a discrete network, which can, or use result.fit(data)."
        )
    return fit, schema.reader(table.schema.scales)


@dataclass(frozen=True)
class _FittedTable:
    """The rows to fit, read as the learned ones were."""

    rows: Rows
    columns: dict[Hashable, Column]
    schema: Schema
    """Without idle lags, and with room for the states of these rows."""
    codings: dict[Hashable, Coding]
    """The states or bins of every variable."""

    @classmethod
    def read(
        cls, dag: nx.DiGraph, learned: Schema, data: Any, binned: bool, interventions: Any
    ) -> "_FittedTable":
        if not isinstance(binned, bool | np.bool_):
            raise TypeError(f"binned must be True or False, not {binned!r}.")
        learned = learned.in_use(dag)
        if not learned.variables:
            raise ValueError("There is nothing to fit: every column is an identifier or ignored.")
        rows = learned.read(data, interventions, complete=True)
        columns = rows.columns(learned.variables)
        widened = learned.widened(rows.frame, columns.values())
        codings = widened.codings(dag)
        # The bins stay those of `discretize`, even where new states have made a table larger.
        for label, coding in learned.codings(dag).items():
            if isinstance(coding, Bins):
                codings[label] = coding
        return cls(rows, columns, widened, codings)


def arrange(
    dag: nx.DiGraph, codings: Mapping[Hashable, Coding | str], columns: Mapping[Hashable, Column]
) -> tuple[Structure, np.ndarray]:
    """The DAG on the coded columns, and their values as [node, row].

    The nodes are in a topological order that does not depend on that of the columns.
    """
    rank = {label: place for place, label in enumerate(sorted(codings, key=label_key))}
    coded_dag = nx.empty_graph(codings, nx.DiGraph)
    coded_dag.add_edges_from(arrow for arrow in dag.edges if rank.keys() >= set(arrow))
    labels = list(nx.lexicographical_topological_sort(coded_dag, key=rank.__getitem__))
    node_of = {label: node for node, label in enumerate(labels)}
    parents = []
    for label in labels:
        parent_labels = sorted(coded_dag.pred[label], key=rank.__getitem__)
        parents.append([node_of[parent] for parent in parent_labels])
    sizes = [_count_states(codings[label]) for label in labels]
    values = np.array([encode(columns[label], codings[label]) for label in labels])
    values[np.equal(sizes, 1)] = 0  # A cell that can have only one state is never missing.
    return Structure(sizes, parents, labels), values


def _count_states(coding: Coding | str) -> int:
    """A measurement that stays a number has none."""
    return 0 if isinstance(coding, str) else len(coding.names)


def fitted_dag(dag: nx.DiGraph, structure: Structure) -> nx.DiGraph:
    """The nodes and arrows of a fit, in the DAG's order and with its arrows' attributes."""
    parents = dict(zip(structure.nodes, map(structure.labels, structure.parents), strict=True))
    fitted = nx.empty_graph([node for node in dag if node in parents], nx.DiGraph)
    fitted.add_edges_from(
        (tail, head, attributes)
        for tail, head, attributes in dag.edges(data=True)
        if tail in parents.get(head, ())
    )
    return fitted


def measurements(schema: Schema, columns: Mapping[Hashable, Column]) -> dict[Hashable, np.ndarray]:
    """The cells of the continuous columns that vary, NaN where missing."""
    return {label: encode(columns[label], unit) for label, unit in schema.scales.items()}
