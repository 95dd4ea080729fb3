"""pgmpy's networks, with what they need to be used without the result that they came from."""

import io
import json
import math
import os
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.factors.continuous import LinearGaussianCPD
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork
from scipy import stats

from lowcit.data.bins import Bins
from lowcit.data.cells import Notation
from lowcit.networks.schema import Reader
from lowcit.pgmpy.graphs import to_model
from lowcit.pgmpy.spelling import Spelling, spell
from lowcit.saving.files import from_document, replacing, to_document
from lowcit.support.warnings import listed, warn

_FILETYPES = {
    ".bif": "bif",
    ".uai": "uai",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xml": "xmlbif",
    ".xdsl": "xdsl",
    ".net": "net",
}
"""By a file's suffix. pgmpy knows only its own names, but pyAgrum and Weka use two more."""


class _KeepsReader:
    """A mixin for a network that remembers how to read raw rows."""

    reader: Reader

    def copy(self) -> Self:
        """A copy that reads rows in the same way."""
        copied = super().copy()  # type: ignore[misc]
        copied.__class__ = type(self)  # pgmpy's `copy` always makes its own class.
        copied.reader = self.reader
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
        spelling = spell(self.states)
        columns = {
            spelling.nodes[node]: cells.cat.rename_categories(spelling.states[node])
            for node, cells in binned.items()
        }
        return pd.DataFrame(columns)

    def save(self, filename: Any, filetype: str = "bif") -> None:
        """Save as pgmpy does, with other spellings for what a file cannot hold.

        A known suffix chooses the format, and `filetype` serves for any other.
        """
        states = self.states
        spelling = spell(states)
        graph = nx.relabel_nodes(nx.DiGraph(self), spelling.nodes)
        network = to_model(graph, DiscreteBayesianNetwork)
        network.name = self.name
        network.cpds = [_respelt(cpd, spelling) for cpd in self.cpds]
        with replacing(filename) as draft:
            network.save(str(draft), _filetype_of(filename, filetype))

        binned = self.cut_points
        renamed = []
        for node, names in states.items():
            # The states of a binned column are always respelt, so that is not worth a warning.
            keeps_states = node in binned or spelling.states[node] == list(map(str, names))
            if spelling.nodes[node] != node or not keeps_states:
                renamed.append(node)
        if renamed:
            warn(
                f"A file cannot hold the names or states of {listed(renamed)} as they are, so it "
                "spells them differently. To query the network that you load from it, get your "
                "evidence in that spelling from discretize(rows, saved=True)."
            )

    @staticmethod
    def load(filename: Any, filetype: str = "bif", **options: Any) -> DiscreteBayesianNetwork:
        """Read what `save` wrote, as pgmpy's own class under the file's spellings."""
        filetype = _filetype_of(filename, filetype)
        return DiscreteBayesianNetwork.load(os.fspath(filename), filetype, **options)


class GaussianNetwork(_KeepsReader, LinearGaussianBayesianNetwork):
    """A `LinearGaussianBayesianNetwork` whose columns may be times, and of any size.

    pgmpy works on the joint covariance as it stands, which is singular to rounding once one column
    is in seconds and another is a rate. So here it is handed the network in standard units.
    """

    def save(self, filename: Any) -> None:
        """Write pgmpy's JSON, which needs text for names, with a further key for what it lacks."""
        spelt = spell(dict.fromkeys(self, ())).nodes
        all_text = all(isinstance(node, str) for node in self)
        names = {node: node for node in self} if all_text else spelt
        network = _renamed(self, names, LinearGaussianBayesianNetwork)
        labels = {name: label for label, name in names.items()}
        with replacing(filename) as draft:
            network.save(str(draft))
            content = json.loads(draft.read_text("ascii"))
            content["lowcit"] = to_document([labels, self.reader])
            draft.write_text(json.dumps(content, indent=4), "ascii")

    @classmethod
    def load(cls, filename: Any) -> Self:
        """Read pgmpy's JSON. If `save` wrote it, the network has its labels and its times again."""
        is_path = isinstance(filename, str | os.PathLike)
        text = Path(filename).read_bytes() if is_path else filename.read()
        content = json.loads(text)
        plain = LinearGaussianBayesianNetwork.load(io.StringIO(json.dumps(content)))
        labels = {name: name for name in content["nodes"]}
        reader = Reader(Notation(), dict.fromkeys(labels, "number"), timeline=None)
        if "lowcit" in content:
            labels, reader = from_document(content["lowcit"], filename)
        network = _renamed(plain, labels, cls)
        network.reader = reader
        return network

    def log_likelihood(self, data: pd.DataFrame) -> float:
        """The sum over the rows, which must have every column."""
        numbers = self._as_numbers(data)
        if absent := [node for node in self if node not in numbers.columns]:
            raise ValueError(f"data lacks the columns {listed(absent)} of the network.")
        total = 0.0
        for cpd in self.cpds:
            intercept = cpd.beta[0]
            slopes = cpd.beta[1:]
            means = intercept + numbers[cpd.evidence].to_numpy(float) @ slopes
            total += stats.norm.logpdf(numbers[cpd.variable], means, cpd.std).sum()
        return float(total)

    def to_joint_gaussian(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance, in topological order."""
        standard, units = self._standardised()
        mean, covariance = standard.to_joint_gaussian()
        order = list(nx.topological_sort(self))
        standard_order = pd.Index(list(nx.topological_sort(standard)), tupleize_cols=False)
        places = standard_order.get_indexer(order)
        scales = np.array([units[node] for node in order])
        return mean[places] * scales, covariance[np.ix_(places, places)] * np.outer(scales, scales)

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
        standard, units = self._standardised()
        do = _values_in_units(do, units)
        evidence = _values_in_units(evidence, units)
        virtual = [_cpd_in_units(cpd, units) for cpd in virtual_intervention or ()]
        drawn = standard.simulate(n_samples, do, evidence, virtual, *others, **options)
        return drawn * [units[node] for node in drawn.columns]

    def _standardised(self) -> tuple[LinearGaussianBayesianNetwork, dict[Hashable, float]]:
        """The network in units of about each node's spread, and those units."""
        cpds = {cpd.variable: cpd for cpd in self.cpds}
        units: dict[Hashable, float] = {}
        for node in nx.topological_sort(self):
            cpd = cpds[node]
            from_parents = cpd.beta[1:] * [units[parent] for parent in cpd.evidence]
            spread = math.hypot(cpd.std, *from_parents)
            # A power of two rescales without rounding.
            _, exponent = math.frexp(spread)
            units[node] = 2.0**exponent
        standard = to_model(self, LinearGaussianBayesianNetwork)
        standard.cpds = [_cpd_in_units(cpd, units) for cpd in self.cpds]
        standard.latents = self.latents
        return standard, units

    def _as_numbers(self, data: pd.DataFrame) -> pd.DataFrame:
        """The network's columns. A time that is given as a number is in seconds already."""
        units = {
            label: "number" if label in data and data[label].dtype.kind in "iuf" else unit
            for label, unit in self.reader.codings.items()
        }
        labels = [label for label in data.columns if label in units]
        values, index = replace(self.reader, codings=units).values(data, labels)
        return pd.DataFrame(values.T, index=index, columns=pd.Index(labels, tupleize_cols=False))


def _filetype_of(filename: Any, otherwise: str) -> str:
    return _FILETYPES.get(Path(filename).suffix.lower(), otherwise)


def _renamed(
    network: LinearGaussianBayesianNetwork, names: Mapping[Any, Hashable], network_class: type
) -> Any:
    """The same lines under other names, with the nodes in the order of `names`."""
    graph = nx.empty_graph(names.values(), nx.DiGraph)
    graph.add_edges_from((names[tail], names[head]) for tail, head in network.edges())
    renamed = to_model(graph, network_class)
    renamed.cpds = [
        LinearGaussianCPD(
            variable=names[cpd.variable],
            beta=cpd.beta,
            std=cpd.std,
            evidence=[names[parent] for parent in cpd.evidence],
        )
        for cpd in network.cpds
    ]
    return renamed


def _respelt(cpd: TabularCPD, spelling: Spelling) -> TabularCPD:
    """The same table under the names that a file can hold."""
    child, *parents = cpd.variables
    return TabularCPD(
        variable=spelling.nodes[child],
        variable_card=cpd.variable_card,
        values=cpd.get_values(),
        evidence=[spelling.nodes[parent] for parent in parents],
        evidence_card=list(cpd.cardinality[1:]),
        state_names={spelling.nodes[member]: spelling.states[member] for member in cpd.variables},
    )


def _values_in_units(
    values: Mapping[Hashable, float] | None, units: Mapping[Hashable, float]
) -> dict[Hashable, float]:
    """An unknown node is passed on as it is, for pgmpy to refuse."""
    return {node: value / units.get(node, 1) for node, value in (values or {}).items()}


def _cpd_in_units(cpd: LinearGaussianCPD, units: Mapping[Hashable, float]) -> LinearGaussianCPD:
    child_unit = units.get(cpd.variable, 1)
    parent_units = [units.get(parent, 1) for parent in cpd.evidence]
    return LinearGaussianCPD(
        variable=cpd.variable,
        beta=cpd.beta * [1, *parent_units] / child_unit,
        std=cpd.std / child_unit,
        evidence=cpd.evidence,
    )
