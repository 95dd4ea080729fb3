"""The network that a search ends with, under the user's labels: what its suggestions share."""

import itertools
import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from functools import cached_property

import networkx as nx
import numpy as np

from lowcit.data import Dataset
from lowcit.data.bins import Bins
from lowcit.data.columns import Column
from lowcit.latent.estimation.result import Fit, fit_observations
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import Observations
from lowcit.latent.suggestions import moves
from lowcit.latent.suggestions.binning import as_states, choose_bins
from lowcit.latent.suggestions.judging import Verdict
from lowcit.latent.suggestions.networks import LatentNetwork, Parents
from lowcit.latent.suggestions.rewiring import rewire
from lowcit.networks.em import Effort
from lowcit.networks.structure import Tables, conditional, count
from lowcit.scores.expected import MAX_FAMILY_CELLS

_REFIT = Effort(restarts=16, tolerance=1e-6)
"""The final fit takes few random starts, since the search has found the maximum already."""
_PSEUDO_CASES = 0.1
"""The starting tables are smoothed by this many cases, since EM cannot move a zero."""


class Findings:
    """The search's best network and its verdicts, from which graphs, models and fits are made."""

    def __init__(self, network: LatentNetwork, verdicts: Mapping[int, Verdict], seed: int) -> None:
        self.draft = network.completed
        self.table = self.draft.table
        self.dataset = self.table.dataset
        self.seed = seed
        self.usable: list[int] = self.dataset.active.nonzero()[0].tolist()
        """The dataset's numbers of the searched columns and the derived ones."""
        best_first = sorted(verdicts, key=lambda node: (-verdicts[node].gain, node))
        names = unused_names(self.dataset)
        self.hidden: dict[str, int] = dict(zip(names, best_first, strict=False))
        """Each hidden node's number in `draft`, the greatest gain first."""
        self.verdicts = {name: verdicts[node] for name, node in self.hidden.items()}

    @cached_property
    def bins(self) -> dict[Hashable, Bins]:
        """The bins of the columns that have any."""
        labels = self.dataset.labels
        chosen = {labels[node]: choose_bins(self.dataset, node) for node in self.usable}
        return {label: bins for label, bins in chosen.items() if bins}

    @cached_property
    def columns(self) -> dict[Hashable, Column]:
        """The usable columns, in the states of the fitted networks."""
        columns = map(self.dataset.source.column, self.usable)
        return {column.label: as_states(column, self.bins.get(column.label)) for column in columns}

    @cached_property
    def graph(self) -> nx.DiGraph:
        """The DAG with all the hidden nodes."""
        return self.labelled(self.draft.parents, self.hidden)

    def labelled(self, parents: Parents, hidden: Collection[str]) -> nx.DiGraph:
        """A DAG with these of the hidden nodes, and with each derived column below its sources."""
        labels = self.dataset.labels
        names = [labels[node] for node in self.table.nodes]
        names += sorted(hidden, key=lambda name: self.hidden[name])
        graph = nx.DiGraph()
        graph.add_nodes_from(self.columns)
        graph.add_nodes_from(name for name in self.hidden if name in hidden)
        for name, tails in zip(names, parents, strict=True):
            graph.add_edges_from((names[tail], name) for tail in sorted(tails))
        for node, sources in self.table.derived.items():
            if self.cells([labels[member] for member in (*sources, node)]) <= MAX_FAMILY_CELLS:
                graph.add_edges_from((labels[source], labels[node]) for source in sources)
        return nx.freeze(graph)

    def cells(self, labels: Collection[Hashable]) -> int:
        """The size of the joint table of these columns and hidden nodes."""
        return math.prod(self._sizes[label] for label in labels)

    @cached_property
    def _sizes(self) -> dict[Hashable, int]:
        sizes = {label: len(column.states) for label, column in self.columns.items()}
        return sizes | {name: self.draft.sizes[node] for name, node in self.hidden.items()}

    def graph_with(self, names: Collection[str]) -> nx.DiGraph:
        """The DAG with only these hidden nodes. Arrows among columns make up for the others."""
        draft = self.draft
        dropped = [node for name, node in self.hidden.items() if name not in names]
        orphans: set[int] = set()
        # The last goes first, since dropping a node renumbers the later ones.
        for node in sorted(dropped, reverse=True):
            orphans.update(draft.children(node))
            draft = moves.drop_node(draft, node)
        if orphans:
            rng = np.random.default_rng(self.seed)
            draft = rewire(draft, rng, orphans, thorough=True, frozen=draft.hidden, only_add=True)
        return self.labelled(draft.parents, names)

    def model_of(self, graph: nx.DiGraph) -> LatentModel:
        """A graph on some of the columns and hidden nodes, with their numbers of states."""
        sizes = {label: self._sizes[label] for label in graph}
        return LatentModel(graph, sizes, [name for name in self.hidden if name in graph])

    def observations(self, model: LatentModel) -> Observations:
        """The rows, in the columns that a model observes."""
        columns = [self.columns[label] for label in model.observed]
        return Observations.of(self.dataset.source, columns)

    def fit(self, model: LatentModel) -> Fit:
        """Fit to the columns' own states, from the search's posterior among other starts."""
        return fit_observations(
            model,
            self.observations(model),
            _REFIT,
            self.seed,
            show_progress=self.table.workers.show_progress,
            starts=[self._tables_from_draws(model)],
        )

    def _tables_from_draws(self, model: LatentModel) -> Tables:
        """A model's tables, counted as if the search's draws of the hidden nodes were observed."""
        rows = self.dataset.examples[self.table.row_of_draw]
        codes = {label: self.columns[label].codes[rows] for label in model.observed}
        codes |= {name: self.draft.codes[node] for name, node in self.hidden.items()}
        tables: Tables = {}
        for node in model.order:
            family = model.family(node)
            family_codes = np.array([codes[label] for label in model.labels(family)])
            counts = count(family_codes, model.shape(family), self.table.draw_mass)
            tables[node] = conditional(counts, _PSEUDO_CASES)
        return tables


def unused_names(dataset: Dataset) -> Iterator[str]:
    """H1, H2 and so on, less any that names a column."""
    taken = {*dataset.labels, dataset.design.counts_label, dataset.design.weights_label}
    for number in itertools.count(1):
        name = f"H{number}"
        if name not in taken:
            yield name
