"""A proposed hidden variable, and the network that several of them make."""

import itertools
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from lowcit import drawing
from lowcit.data import label_key
from lowcit.latent.checks.checking import check_observations
from lowcit.latent.checks.report import Report
from lowcit.latent.estimation.em import Effort, Tables
from lowcit.latent.estimation.result import Fit, fit_observations
from lowcit.latent.model import LatentModel
from lowcit.latent.observations import Observations
from lowcit.support.warnings import listed

# The search has found the maximum already; the random starts are a safeguard.
_REFIT = Effort(restarts=16, tolerance=1e-6)
_PSEUDO_CASES = 0.1
_MOST_JOINED_CELLS = 4_096


@dataclass(frozen=True, eq=False)
class Source:
    """What the suggestions of one call share."""

    observations: Observations
    completed: Observations
    """The table that was searched, with any missing cells filled in."""
    dag: nx.DiGraph
    """The observed DAG from which every search started."""
    alpha: float
    seed: int
    show_progress: bool

    @cached_property
    def sizes(self) -> dict[Hashable, int]:
        return dict(zip(self.observations.columns, map(len, self.observations.states), strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class Suggestion:
    """One hidden variable that explains some columns better than arrows among them do."""

    name: str
    """Its label in `graph` and `model`: "H1", "H2", ..., and never that of a column."""
    states: int
    gain: float
    """The lead over `rival`, in nats: `bic_gain`, with arrows charged for."""
    bic_gain: float
    """The lead over `rival` in BIC with the effective dimension, on the log-likelihood's scale."""
    graph: nx.DiGraph
    """The DAG on all usable columns and the hidden node. It is frozen; copy it to edit it."""
    rival: nx.DiGraph
    """The best DAG found without the hidden node, from which the gains are measured."""
    source: Source
    likeliest: np.ndarray
    """The likeliest state in each row of `source.completed`, from which fits start."""

    @property
    def children(self) -> set[Hashable]:
        return set(self.graph.succ[self.name])

    @property
    def parents(self) -> set[Hashable]:
        return set(self.graph.pred[self.name])

    @property
    def replaces(self) -> set[tuple[Hashable, Hashable]]:
        """The arrows of `rival` whose ends no longer need to be joined."""
        joined = self.graph.to_undirected(as_view=True)
        return {arrow for arrow in self.rival.edges if not joined.has_edge(*arrow)}

    @cached_property
    def model(self) -> LatentModel:
        """The local model: the families from the hidden node down to its children.

        The other parents in those families are all joined, so that it claims nothing about them.
        If they are too many for that, it has all their ancestors instead, with their own arrows.
        """
        ancestors = self.children.union(*(nx.ancestors(self.graph, c) for c in self.children))
        inner = ancestors & {self.name, *nx.descendants(self.graph, self.name)}
        local = nx.DiGraph(arrow for arrow in self.graph.edges if arrow[1] in inner)
        outer = sorted(set(local) - inner, key=label_key)
        if math.prod(self.source.sizes[column] for column in outer) > _MOST_JOINED_CELLS:
            return _model_of(self.graph.subgraph(ancestors), [self])
        local.add_edges_from(itertools.combinations(outer, 2))
        return _model_of(local, [self])

    @cached_property
    def fit(self) -> Fit:
        """`model` fitted to the data, when first asked for. Missing cells are summed out."""
        return _fit(self.model, [self])

    @cached_property
    def report(self) -> Report:
        """The tests of `model` and its constraints, as by `check`, run when first asked for."""
        source = self.source
        return check_observations(
            self.model,
            source.observations.margin(self.model.observed),
            source.alpha,
            seed=source.seed,
            show_progress=source.show_progress,
        )

    def to_pgmpy(self) -> Any:
        """A fitted pgmpy network of all usable columns and this hidden node."""
        return adopt(self)

    def plot(self, ax: Any = None, *, title: str | None = None) -> Any:
        """Draw `graph`; returns the axes."""
        return plot_suggestions(self, ax, title=title)

    def __repr__(self) -> str:
        parents = f", parents {listed(sorted(self.parents, key=label_key))}" if self.parents else ""
        return (
            f"Suggestion({self.name!r} with {self.states} states, children "
            f"{listed(sorted(self.children, key=label_key))}{parents}, gain {self.gain:.1f})"
        )


def adopt(suggestions: Suggestion | Iterable[Suggestion]) -> Any:
    """A fitted `DiscreteBayesianNetwork` of all usable columns, with these as its `latents`.

    The suggestions must come from one call of `suggest`, whose data they are fitted to. Where two
    would together close a cycle, the one with the greater gain keeps its arrow.
    """
    accepted = _read_accepted(suggestions)
    return _fit(_model_of(_joint_graph(accepted), accepted), accepted).to_pgmpy()


def plot_suggestions(
    suggestions: Suggestion | Iterable[Suggestion], ax: Any = None, *, title: str | None = None
) -> Any:
    """Draw the graph that `adopt` would fit, its hidden nodes dashed; returns the axes."""
    accepted = _read_accepted(suggestions)
    hidden = [suggestion.name for suggestion in accepted]
    return drawing.plot_graph(_joint_graph(accepted), hidden=hidden, title=title, ax=ax)


def _read_accepted(suggestions: Any) -> list[Suggestion]:
    accepted = list(suggestions) if isinstance(suggestions, Iterable) else [suggestions]
    if odd := [type(item).__name__ for item in accepted if not isinstance(item, Suggestion)]:
        raise TypeError(f"suggestions must be results of latent.suggest, not {odd[0]}.")
    if not accepted:
        raise ValueError(
            "suggestions is empty. For a network with no hidden node, use lowcit.learn(data)."
        )
    if any(suggestion.source is not accepted[0].source for suggestion in accepted):
        raise ValueError("suggestions must all come from one call of latent.suggest.")
    return sorted(set(accepted), key=lambda suggestion: (-suggestion.gain, suggestion.name))


def _joint_graph(accepted: list[Suggestion]) -> nx.DiGraph:
    """The first suggestion's DAG, with each later one's changes to the observed DAG."""
    joint, observed = nx.DiGraph(accepted[0].graph), accepted[0].source.dag
    for suggestion in accepted[1:]:
        joint.remove_edges_from(observed.edges - suggestion.graph.edges)
        joint.add_node(suggestion.name)
        added = [arrow for arrow in suggestion.graph.edges if not observed.has_edge(*arrow)]
        # The arrows out of the hidden node go first, when they cannot yet close a cycle.
        for tail, head in sorted(added, key=lambda arrow: arrow[0] != suggestion.name):
            if not nx.has_path(joint, head, tail):
                joint.add_edge(tail, head)
    return joint


def _model_of(graph: nx.DiGraph, accepted: list[Suggestion]) -> LatentModel:
    sizes = {column: size for column, size in accepted[0].source.sizes.items() if column in graph}
    hidden = {suggestion.name: suggestion.states for suggestion in accepted}
    return LatentModel(graph, sizes | hidden, list(hidden))


def _fit(model: LatentModel, accepted: list[Suggestion]) -> Fit:
    source = accepted[0].source
    codes = dict(zip(source.completed.columns, source.completed.codes, strict=True))
    codes |= {suggestion.name: suggestion.likeliest for suggestion in accepted}
    start: Tables = {}
    for node in model.order:
        family = model.family(node)
        shape = model.shape(family)
        cells = np.ravel_multi_index([codes[label] for label in model.labels(family)], shape)
        counts = np.bincount(cells, source.completed.weights, math.prod(shape)) + _PSEUDO_CASES
        start[node] = counts.reshape(shape) / counts.reshape(shape).sum(axis=-1, keepdims=True)
    observations = source.observations.margin(model.observed)
    return fit_observations(model, observations, _REFIT, source.seed, source.show_progress, [start])
