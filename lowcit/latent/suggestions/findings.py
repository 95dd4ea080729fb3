"""The network that a search ends with, under the user's labels: what its suggestions share."""

import itertools
import math
from collections.abc import Collection, Hashable, Mapping
from functools import cached_property

import networkx as nx
import numpy as np

from lowcit.data.bins import Bins
from lowcit.data.columns import Column
from lowcit.latent.estimation.result import Fit, fit_observations
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import Observations
from lowcit.latent.suggestions import moves
from lowcit.latent.suggestions.judging import Verdict
from lowcit.latent.suggestions.networks import Network, Parents
from lowcit.latent.suggestions.rewiring import rewire
from lowcit.latent.suggestions.table import as_states, choose_bins
from lowcit.networks.em import Effort
from lowcit.networks.structure import Tables, conditional, count
from lowcit.scores.expected import MAX_FAMILY_CELLS

# The search has found the maximum already; the random starts are a safeguard.
_REFIT = Effort(restarts=16, tolerance=1e-6)
_PSEUDO_CASES = 0.1


class Findings:
    def __init__(self, network: Network, verdicts: Mapping[int, Verdict], seed: int) -> None:
        self.draft, self.seed = network.completed, seed
        self.problem = problem = self.draft.table.problem
        self.dataset = dataset = problem.dataset
        self.usable: list[int] = dataset.active.nonzero()[0].tolist()
        taken = {*dataset.labels, dataset.design.counts_label, dataset.design.weights_label}
        names = (name for number in itertools.count(1) if (name := f"H{number}") not in taken)
        best_first = sorted(verdicts, key=lambda node: (-verdicts[node].gain, node))
        self.hidden: dict[str, int] = dict(zip(names, best_first, strict=False))
        """Each hidden node's number in `draft`, the greatest gain first."""
        self.verdicts = {name: verdicts[node] for name, node in self.hidden.items()}

    @cached_property
    def bins(self) -> dict[Hashable, Bins]:
        found = {self.dataset.labels[node]: choose_bins(self.dataset, node) for node in self.usable}
        return {label: bins for label, bins in found.items() if bins}

    @cached_property
    def columns(self) -> dict[Hashable, Column]:
        """The usable columns, in the states of the fitted networks."""
        columns = map(self.dataset.source.column, self.usable)
        return {column.label: as_states(column, self.bins.get(column.label)) for column in columns}

    @cached_property
    def graph(self) -> nx.DiGraph:
        """With all the hidden nodes."""
        return self.labelled(self.draft.parents, self.hidden)

    def labelled(self, parents: Parents, hidden: Collection[str]) -> nx.DiGraph:
        """A DAG that has these of the hidden nodes, and the derived columns hanging from it."""
        labels = self.dataset.labels
        names = [labels[node] for node in self.draft.table.nodes]
        names += sorted(hidden, key=self.hidden.__getitem__)
        graph = nx.DiGraph()
        graph.add_nodes_from([*self.columns, *(name for name in self.hidden if name in hidden)])
        for name, above in zip(names, parents, strict=True):
            graph.add_edges_from((names[parent], name) for parent in sorted(above))
        for node, sources in self.problem.derived.items():
            family = [labels[member] for member in (*sources, node)]
            if math.prod(len(self.columns[label].states) for label in family) <= MAX_FAMILY_CELLS:
                graph.add_edges_from((source, family[-1]) for source in family[:-1])
        return nx.freeze(graph)

    def graph_with(self, names: Collection[str]) -> nx.DiGraph:
        """With only these hidden nodes. Arrows among columns make up for the others."""
        draft, orphans = self.draft, set()
        for node in sorted((self.hidden[n] for n in self.hidden if n not in names), reverse=True):
            orphans.update(draft.children(node))
            draft = moves.drop_node(draft, node)
        if orphans:
            rng = np.random.default_rng(self.seed)
            draft = rewire(draft, rng, orphans, thorough=True, frozen=draft.hidden, only_add=True)
        return self.labelled(draft.parents, names)

    def model_of(self, graph: nx.DiGraph) -> LatentModel:
        hidden = {name: self.draft.sizes[n] for name, n in self.hidden.items() if name in graph}
        sizes = {label: len(self.columns[label].states) for label in graph if label not in hidden}
        return LatentModel(graph, sizes | hidden, list(hidden))

    def observations(self, model: LatentModel) -> Observations:
        return Observations.of(self.dataset.source, [self.columns[n] for n in model.observed])

    def fit(self, model: LatentModel) -> Fit:
        """Fitted to the columns' own states, from the search's posterior among other starts."""
        table = self.draft.table
        rows = self.dataset.examples[table.rows]
        codes = {label: self.columns[label].codes[rows] for label in model.observed}
        codes |= {name: self.draft.codes[node] for name, node in self.hidden.items()}
        start: Tables = {}
        for node in model.order:
            family = model.family(node)
            lines = np.array([codes[n] for n in model.labels(family)])
            counts = count(lines, model.shape(family), table.draw_mass)
            start[node] = conditional(counts, _PSEUDO_CASES)
        show = self.problem.options.workers.show_progress
        return fit_observations(model, self.observations(model), _REFIT, self.seed, show, [start])
