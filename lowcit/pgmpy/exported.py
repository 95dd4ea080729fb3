"""pgmpy's networks, with what they need to be used without the result that they came from."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork
from scipy import stats

from lowcit.data.bins import Bins
from lowcit.networks.schema import Reader
from lowcit.pgmpy.graphs import to_model
from lowcit.pgmpy.spelling import spell
from lowcit.support.warnings import listed, warn


class _KeepsReader:
    reader: Reader

    def copy(self) -> Self:
        """A copy that reads rows in the same way."""
        copied = super().copy()  # type: ignore[misc]
        copied.__class__, copied.reader = type(self), self.reader
        return copied


class DiscreteNetwork(_KeepsReader, DiscreteBayesianNetwork):
    """A `DiscreteBayesianNetwork` that bins raw rows, and saves under names that others read."""

    @property
    def cut_points(self) -> dict[Hashable, np.ndarray]:
        """For each binned column, the upper ends of all its bins but the last; times in seconds."""
        codings = self.reader.codings.items()
        return {label: bins.cuts.copy() for label, bins in codings if isinstance(bins, Bins)}

    def discretize(self, data: Any, *, saved: bool = False) -> pd.DataFrame:
        """As `Result.discretize`. With `saved`, under the names that `save` writes."""
        binned = self.reader.discretize(data)
        if not saved:
            return binned
        nodes, states = spell(self.states)
        return pd.DataFrame(
            {nodes[n]: cells.cat.rename_categories(states[n]) for n, cells in binned.items()}
        )

    def save(self, filename: Any, filetype: str = "bif") -> None:
        """Save as pgmpy does, with other spellings for what a file cannot hold."""
        given = self.states
        nodes, states = spell(given)
        network = to_model(nx.relabel_nodes(nx.DiGraph(self), nodes), DiscreteBayesianNetwork)
        network.name = self.name
        network.cpds = [
            TabularCPD(
                nodes[cpd.variable],
                cpd.variable_card,
                cpd.get_values(),
                [nodes[parent] for parent in cpd.variables[1:]],
                list(cpd.cardinality[1:]),
                {nodes[member]: states[member] for member in cpd.variables},
            )
            for cpd in self.cpds
        ]
        network.save(str(filename), filetype)
        binned = self.cut_points
        if renamed := [
            node
            for node, names in given.items()
            if nodes[node] != node or (node not in binned and states[node] != list(map(str, names)))
        ]:
            warn(
                f"A file cannot hold the names or states of {listed(renamed)} as they are, so it "
                "spells them differently, in the same order. discretize(rows, saved=True) does too."
            )


class GaussianNetwork(_KeepsReader, LinearGaussianBayesianNetwork):
    """A `LinearGaussianBayesianNetwork` whose columns may be times, and of any size.

    pgmpy works on the joint covariance as it stands, which is singular to rounding once one column
    is in seconds and another is a rate. So here it is handed the network in standard units.
    """

    def log_likelihood(self, data: pd.DataFrame) -> float:
        """The sum over the rows, which must have every column."""
        data, total = self._as_numbers(data), 0.0
        if absent := [node for node in self if node not in data.columns]:
            raise ValueError(f"data lacks the columns {listed(absent)} of the network.")
        for cpd in self.cpds:
            means = cpd.beta[0] + data[cpd.evidence].to_numpy(float) @ cpd.beta[1:]
            total += stats.norm.logpdf(data[cpd.variable], means, cpd.std).sum()
        return float(total)

    def to_joint_gaussian(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance, in topological order."""
        standard, sizes = self._standard()
        mean, covariance = standard.to_joint_gaussian()
        order = list(nx.topological_sort(self))
        places = pd.Index(list(nx.topological_sort(standard)), tupleize_cols=False).get_indexer(
            order
        )
        size = np.array([sizes[node] for node in order])
        return mean[places] * size, covariance[np.ix_(places, places)] * np.outer(size, size)

    def predict_probability(self, data: pd.DataFrame) -> Any:
        """The absent columns, their means in each row, and their covariance."""
        return super().predict_probability(self._as_numbers(data))

    def simulate(
        self,
        n_samples: int = 1000,
        do: Mapping[Hashable, float] | None = None,
        evidence: Mapping[Hashable, float] | None = None,
        virtual_intervention: list[LinearGaussianCPD] | None = None,
        *others: Any,
        **options: Any,
    ) -> pd.DataFrame:
        """Draw rows as pgmpy does. Times are in seconds."""
        standard, sizes = self._standard()
        do, evidence = (
            {node: value / sizes.get(node, 1) for node, value in (given or {}).items()}
            for given in (do, evidence)
        )
        virtual = [_in_units(cpd, sizes) for cpd in virtual_intervention or ()]
        drawn = standard.simulate(n_samples, do, evidence, virtual, *others, **options)
        return drawn * [sizes[node] for node in drawn.columns]

    def _standard(self) -> tuple[LinearGaussianBayesianNetwork, dict[Hashable, float]]:
        """The network in units of about each node's spread, which are powers of two."""
        cpds, sizes = {cpd.variable: cpd for cpd in self.cpds}, dict[Hashable, float]()
        for cpd in map(cpds.__getitem__, nx.topological_sort(self)):
            spread = math.hypot(cpd.std, *(cpd.beta[1:] * [sizes[node] for node in cpd.evidence]))
            sizes[cpd.variable] = 2.0 ** math.frexp(spread)[1]
        standard = to_model(self, LinearGaussianBayesianNetwork)
        standard.cpds, standard.latents = [_in_units(cpd, sizes) for cpd in self.cpds], self.latents
        return standard, sizes

    def _as_numbers(self, data: pd.DataFrame) -> pd.DataFrame:
        """The network's columns. A time that is given as a number is in seconds already."""
        units = {
            label: "number" if label in data and data[label].dtype.kind in "iuf" else unit
            for label, unit in self.reader.codings.items()
        }
        labels = [label for label in data.columns if label in units]
        values, index = replace(self.reader, codings=units).values(data, labels)
        return pd.DataFrame(values.T, index, pd.Index(labels, tupleize_cols=False))


def _in_units(cpd: LinearGaussianCPD, sizes: Mapping[Hashable, float]) -> LinearGaussianCPD:
    size, *given = (sizes.get(node, 1) for node in (cpd.variable, *cpd.evidence))
    return LinearGaussianCPD(
        cpd.variable, cpd.beta * [1, *given] / size, cpd.std / size, cpd.evidence
    )
