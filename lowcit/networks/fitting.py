"""Which network a table gets, and its fit."""

import contextlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np

from lowcit.data import as_frame, label_key
from lowcit.data.bins import Bins
from lowcit.data.columns import Column
from lowcit.data.design import Design
from lowcit.data.rows import Rows
from lowcit.data.timeline import Timeline
from lowcit.networks.clock import Clock
from lowcit.networks.discrete import DiscreteFit, as_codes, fit_tables, fits_in_tables
from lowcit.networks.dynamics import Dynamics, DynamicsFitter, Layout
from lowcit.networks.exporting import tables_within, warn_of_what_is_lost
from lowcit.networks.families import Measured, Noise, Offset
from lowcit.networks.gaussian import GaussianFit, fit_gaussian
from lowcit.networks.linearity import nonlinear_arrows
from lowcit.networks.mixed import MixedFitter
from lowcit.networks.network import Network
from lowcit.networks.offsets import offsets_of
from lowcit.networks.scenarios import Model
from lowcit.networks.schema import Coding, Reader, Schema, encode, is_ordered, lags_of
from lowcit.networks.structure import Structure
from lowcit.networks.writing import forms_of
from lowcit.support.warnings import abridged, listed, silenced, warn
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
    codings = table.finest_codings(binned)
    structure, values = arrange(dag, codings, table.columns)
    cases = table.rows.cases
    reader = table.schema.reader(codings)
    forms = forms_of(table.rows.frame, structure, values, codings)
    fitter = table.dynamics_fitter(structure, values)
    if fitter is None:
        model = _fit_model(structure, codings, values, cases, workers)
        return Network(fitted_dag(dag, model.structure), reader, model, table.codings, forms)

    def fitted(steady: bool) -> tuple[Model, Dynamics]:
        dynamics, model_values = fitter.fit(_ordered(structure, codings), steady)
        offsets = offsets_of(dynamics, model_values)
        model = _fit_model(dynamics.extended(), codings, model_values, cases, workers, offsets)
        return _widened(model, dynamics), dynamics

    parts = {
        "dag": fitted_dag(dag, structure),
        "reader": reader,
        "bins": table.codings,
        "forms": forms,
    }
    model, dynamics = fitted(steady=False)
    lines = None if any(structure.sizes) else fitter.lines()
    steady = None
    if dynamics.wandering or not (dynamics.is_steady or lines):
        with silenced():  # The first fit has given the same warnings.
            steady_model, steady_dynamics = fitted(steady=True)
        steady = Network(**parts, model=steady_model, dynamics=steady_dynamics)
    return Network(**parts, model=model, dynamics=dynamics, steady=steady, lines=lines)


def _fit_model(
    structure: Structure,
    codings: Mapping[Hashable, Any],
    values: np.ndarray,
    cases: Design,
    workers: Workers,
    offsets: Mapping[int, Offset] | None = None,
) -> Model:
    """Tables if every node has states, lines if those do as well as anything, and else a mix."""
    if all(structure.sizes) and fits_in_tables(structure):
        return fit_tables(structure, codings, as_codes(values), cases, workers=workers)
    ordered = _ordered(structure, codings)
    fitter = MixedFitter(structure, ordered, values, cases, offsets or {}, workers)
    return fit_gaussian(structure, values, cases) if fitter.gaussian else fitter.finish()


def _widened(model: Model, dynamics: Dynamics) -> Model:
    """With each measurement's noise as large as a new row's, given its baseline's optimism."""
    factors = np.ones(len(model.structure.nodes))
    for baseline in dynamics.baselines:
        factors[len(dynamics.roots) + baseline.node] = baseline.optimism
    if isinstance(model, GaussianFit):
        return replace(model, noise=model.noise * factors)
    if isinstance(model, DiscreteFit):
        return model
    families = list(model.families)
    for node, family in enumerate(families):
        if isinstance(family, Measured):
            shares, means, spreads = family.noise
            noise = Noise(shares, means * factors[node], spreads * factors[node])
            families[node] = replace(family, noise=noise)
    return replace(model, families=families)


def _ordered(structure: Structure, codings: Mapping[Hashable, Any]) -> list[bool]:
    """For each node. One that has no coding is a root of the dynamics, and so a number."""
    return [is_ordered(codings.get(label, "number")) for label in structure.nodes]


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
    if binned or not table.schema.continuous:
        return _fit_pgmpy_tables(dag, table, bool(prior), workers), schema.reader(table.codings)
    cases = table.rows.cases
    structure, values = arrange(dag, table.schema.scales, table.columns)
    fitter = table.dynamics_fitter(structure, values)
    if fitter is None:
        fit = fit_gaussian(structure, values, cases)
    else:
        fit = fitter.lines()
        dynamics, _ = fitter.fit(_ordered(structure, table.schema.scales), steady=True)
        warn_of_what_is_lost(dynamics, table.schema.arrangement)
        values = fitter.deviations()
    curved = [f"{tail!r} -> {head!r}" for tail, head in nonlinear_arrows(structure, values, cases)]
    if curved:
        warn(
            f"A straight line cannot represent {abridged(curved)}. "
            "Pass binned=True for a discrete network, which can, or use result.fit(data)."
        )
    return fit, schema.reader(table.schema.scales)


def _fit_pgmpy_tables(
    dag: nx.DiGraph, table: "_FittedTable", smoothed: bool, workers: Workers
) -> DiscreteFit:
    """Fitted to the rows themselves, unless their units or their time would get into the tables."""
    cases = table.rows.cases
    if table.schema.arrangement.labels:
        codings = table.finest_codings(binned=False)
        structure, values = arrange(dag, codings, table.columns)
        if fitter := table.dynamics_fitter(structure, values):
            dynamics, values = fitter.fit(_ordered(structure, codings), steady=True)
            if dynamics.roots:
                warn_of_what_is_lost(dynamics, table.schema.arrangement)
                model = _fit_model(dynamics.extended(), codings, values, cases, workers)
                return tables_within(dynamics, model, table.codings, smoothed, workers)
    structure, values = arrange(dag, table.codings, table.columns)
    return fit_tables(structure, table.codings, as_codes(values), cases, smoothed, workers=workers)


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
        learned = _with_dates(learned, data).in_use(dag)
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

    def finest_codings(self, binned: bool) -> dict[Hashable, Any]:
        """Unless `binned`, a measurement has its unit. Among those alone, constants go."""
        units = {} if binned else self.schema.scales
        return dict(units) if units and self.schema.continuous else self.codings | units

    def dynamics_fitter(self, structure: Structure, values: np.ndarray) -> DynamicsFitter | None:
        """None unless the rows have a time, or units of several rows."""
        arrangement = self.schema.arrangement
        frame = self.rows.frame
        needed = (arrangement.time, arrangement.unit)
        if absent := [label for label in needed if label is not None and label not in frame]:
            raise ValueError(
                f"data lacks the columns {listed(absent)}, which gave the time or the unit of the "
                "learned rows."
            )
        units = self.rows.unit_names
        if arrangement.time is None and not 1 < len(units) < len(frame):
            return None
        placement = self.schema.reader({}).place(frame, units)
        clock = None
        last_time = None
        if placement.steps is not None:
            clock = Clock.of(placement.steps, arrangement.trend, arrangement.timeline)
            last_time = frame[arrangement.time].iloc[placement.steps.argmax()]
        node_of = {label: node for node, label in enumerate(structure.nodes)}
        lags = {
            node_of[name]: (node_of[label], lag)
            for name, (label, lag) in lags_of(self.schema.timeline).items()
            if name in node_of and label in node_of
        }
        constant = tuple(node_of[label] for label in arrangement.constant if label in node_of)
        layout = Layout(lags, constant, units, clock, last_time)
        drifting = [node_of[label] for label in arrangement.drifting if label in node_of]
        if clock is None:
            drifting = []
        return DynamicsFitter(structure, layout, values, placement, self.rows.cases, drifting)


def _with_dates(schema: Schema, data: Any) -> Schema:
    """With a timeline that knows its origin, if the rows are a series and have regular dates.

    A series that was found within units was taken in the order of its rows, dates or not. And a
    result of release 0.3.0 has no origin.
    """
    arrangement = schema.arrangement
    if arrangement.by_row_order:
        times = [label for label, unit in schema.scales.items() if unit == "date"]
    elif arrangement.time is not None and arrangement.timeline.origin is None:
        times = [arrangement.time]
    else:
        return schema
    with silenced():
        frame = schema.notation.apply(as_frame(data))
    for time in times:
        with contextlib.suppress(ValueError):  # The dates are absent, irregular or shared.
            timeline = Timeline.of(frame, time, arrangement.unit)
            timeline.steps(frame)
            return replace(schema, arrangement=replace(arrangement, timeline=timeline))
    return schema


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
