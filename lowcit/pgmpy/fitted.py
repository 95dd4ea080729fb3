"""A learned DAG, fitted to a table, as one of pgmpy's networks."""

from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

from lowcit.data import as_frame
from lowcit.data.columns import Column, read_columns
from lowcit.pgmpy.graphs import to_model
from lowcit.support.warnings import listed, warn

MAX_TABLE_CELLS = 50_000_000


def to_network(dag: nx.DiGraph, data: Any, continuous: bool | None) -> Any:
    """A network fitted by maximum likelihood, each family on the rows complete for it."""
    frame = as_frame(data)
    if absent := [node for node in dag if node not in frame.columns]:
        raise ValueError(f"data lacks the columns {listed(absent)} of the learned graph.")
    columns = {column.label: column for column in read_columns(frame[list(dag)])}
    families = [[columns[node], *(columns[parent] for parent in dag.pred[node])] for node in dag]
    if continuous is None:
        continuous = _all_continuous(list(columns.values()))
    network = to_model(
        dag, LinearGaussianBayesianNetwork if continuous else DiscreteBayesianNetwork
    )
    network.add_cpds(*map(_linear_cpd if continuous else _tabular_cpd, families))
    return network


def _all_continuous(columns: list[Column]) -> bool:
    continuous = [column.label for column in columns if column.continuous]
    if continuous and (text := [column.label for column in columns if column.numbers is None]):
        raise ValueError(
            f"pgmpy has no network for continuous columns ({listed(continuous)}) beside discrete "
            f"ones ({listed(text)}). Bin the continuous columns (pandas.qcut)."
        )
    return bool(continuous)


def _tabular_cpd(family: list[Column]) -> TabularCPD:
    # A column with no value at all still needs one state to stand in the network.
    states = {column.label: list(column.states) or ["missing"] for column in family}
    states = {
        k: [s.item() if isinstance(s, np.generic) else s for s in v] for k, v in states.items()
    }
    shape = [len(names) for names in states.values()]
    child, *parents = states
    if (cells := np.prod(shape, dtype=float)) > MAX_TABLE_CELLS:
        raise ValueError(
            f"The table of {child!r} given {listed(parents)} would have {cells:,.0f} cells, and "
            f"the limit is {MAX_TABLE_CELLS:,}. Merge rare states, or forbid one of these arrows."
        )
    codes = np.array([c.codes if len(c.states) else np.zeros_like(c.codes) for c in family])
    cell = np.ravel_multi_index(tuple(codes[:, (codes >= 0).all(axis=0)]), shape)
    counts = np.bincount(cell, minlength=int(cells)).reshape(shape[0], -1).astype(float)
    counts[:, counts.sum(axis=0) == 0] = 1  # as pgmpy does, where a parent state was never seen
    return TabularCPD(child, shape[0], counts / counts.sum(axis=0), parents, shape[1:], states)


def _linear_cpd(family: list[Column]) -> LinearGaussianCPD:
    child, *parents = (column.label for column in family)
    values = pd.DataFrame(np.array([column.values() for column in family]).T).dropna().to_numpy()
    if len(values) <= len(family):
        warn(f"Too few complete rows to fit {child!r}; it is given a standard normal law.")
        return LinearGaussianCPD(child, np.zeros(len(family)), 1.0, parents)
    centre = values.mean(axis=0)
    centred = values - centre
    scale = np.where(np.ptp(values, axis=0) > 0, centred.std(axis=0), 1)[1:]
    slopes = np.linalg.lstsq(centred[:, 1:] / scale, centred[:, 0])[0] / scale
    residual = centred[:, 0] - centred[:, 1:] @ slopes
    spread = np.sqrt(residual @ residual / (len(values) - len(family)))
    return LinearGaussianCPD(child, [centre[0] - centre[1:] @ slopes, *slopes], spread, parents)
