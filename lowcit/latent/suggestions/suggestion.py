"""A proposed hidden variable, and the network that several of them make."""

import itertools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import pandas as pd

from lowcit import drawing
from lowcit.data import as_frame, label_key
from lowcit.data.columns import read_column
from lowcit.latent.checks.checking import check_observations
from lowcit.latent.checks.report import Report
from lowcit.latent.estimation.result import Fit
from lowcit.latent.model import LatentModel
from lowcit.latent.suggestions.binning import as_states
from lowcit.latent.suggestions.findings import Findings
from lowcit.support.warnings import listed

_MAX_JOINED_CELLS = 4_096
"""A local model joins its outer parents only up to this many cells, so that it can be fitted."""


@dataclass(frozen=True, eq=False, repr=False)
class Suggestion:
    """One hidden variable that explains some columns better than arrows among them do.

    The suggestions of one call are the hidden nodes of one network, which `adopt` fits.

    Attributes
    ----------
    name : str
        Its label in `graph` and `model`: "H1", "H2", ..., and never that of a column.
    """

    name: str
    _findings: Findings

    @property
    def states(self) -> int:
        """Its number of states."""
        return self._findings.draft.sizes[self._findings.hidden[self.name]]

    @property
    def children(self) -> set[Hashable]:
        """The columns that it points into."""
        return set(self._findings.graph.succ[self.name]).difference(self._findings.hidden)

    @property
    def parents(self) -> set[Hashable]:
        """The columns that point into it."""
        return set(self._findings.graph.pred[self.name]).difference(self._findings.hidden)

    @property
    def hidden_children(self) -> set[str]:
        """The names of the other suggestions that it points into."""
        return self._findings.hidden.keys() & self._findings.graph.succ[self.name]

    @property
    def hidden_parents(self) -> set[str]:
        """The names of the other suggestions that point into it."""
        return self._findings.hidden.keys() & self._findings.graph.pred[self.name]

    @property
    def gain(self) -> float:
        """The whole network's lead over `rival`, in nats: `bic_gain`, with arrows charged for."""
        return self._findings.verdicts[self.name].gain

    @property
    def bic_gain(self) -> float:
        """That lead in BIC with the effective dimension, on the log-likelihood's scale."""
        return self._findings.verdicts[self.name].bic_gain

    @property
    def kinds(self) -> dict[Hashable, str]:
        """How each column was read: "nominal", "ordinal", "continuous" or "ignored"."""
        dataset = self._findings.dataset
        by_position = dataset.source.positions.argsort().tolist()
        return {dataset.labels[node]: dataset.kinds[node] for node in by_position}

    @cached_property
    def graph(self) -> nx.DiGraph:
        """The DAG on all usable columns and this hidden node alone. Copy it to edit it."""
        return self._findings.graph_with([self.name])

    @cached_property
    def rival(self) -> nx.DiGraph:
        """The best DAG found without this hidden node. It may have the other suggestions."""
        baseline = self._findings.verdicts[self.name].baseline.draft
        others: set[str] = set()
        if baseline.hidden:
            others = self._findings.hidden.keys() - {self.name}
        return self._findings.labelled(baseline.parents, others)

    @property
    def replaces(self) -> set[tuple[Hashable, Hashable]]:
        """The arrows of `rival` between columns that no longer need to be adjacent."""
        adjacent = self._findings.graph.to_undirected(as_view=True)
        arrows = self.rival.subgraph(self._findings.columns).edges
        return {arrow for arrow in arrows if not adjacent.has_edge(*arrow)}

    @cached_property
    def model(self) -> LatentModel:
        """The local model: the families of `graph` from the hidden node down to its children.

        The other parents in those families are all adjacent, so that it claims nothing about them.
        If they are too many for that, it has all their ancestors instead, with their own arrows.
        """
        return self._local_model(self.graph)

    def _local_model(self, graph: nx.DiGraph) -> LatentModel:
        findings = self._findings
        children = set(graph.succ[self.name]).difference(findings.hidden)
        ancestors = children.union(*(nx.ancestors(graph, child) for child in children))
        inner = ancestors & {self.name, *nx.descendants(graph, self.name)}
        local = nx.DiGraph((tail, head) for tail, head in graph.edges if head in inner)
        outer = sorted(set(local) - inner, key=label_key)
        if findings.cells(outer) > _MAX_JOINED_CELLS:
            return findings.model_of(graph.subgraph(ancestors))
        local.add_edges_from(itertools.combinations(outer, 2))
        return findings.model_of(local)

    @cached_property
    def fit(self) -> Fit:
        """`model` fitted to the data, when first asked for. Missing cells are summed out."""
        return self._findings.fit(self.model)

    @cached_property
    def report(self) -> Report:
        """The tests, as by `check`, of what the whole suggested network claims of the children.

        Its model is made like `model`, but keeps the other suggestions that bear on them. The tests
        are run when first asked for.
        """
        findings = self._findings
        claimed = self._local_model(findings.graph)
        return check_observations(
            claimed,
            findings.observations(claimed),
            findings.table.alpha,
            seed=findings.seed,
            show_progress=findings.table.workers.show_progress,
        )

    def discretize(self, data: Any) -> pd.DataFrame:
        """Put rows in the states of `model` and of the adopted network.

        Parameters
        ----------
        data : DataFrame or 2-D array
            The searched rows or new ones. It may lack columns.

        Returns
        -------
        DataFrame
            A copy, in which each binned column is an ordered categorical of its bins.
        """
        notation = self._findings.dataset.source.notation
        frame = notation.apply(as_frame(data, least_rows=0)).copy()
        for position, label in enumerate(frame.columns):
            bins = self._findings.bins.get(label)
            if bins:
                column = as_states(read_column(label, frame.iloc[:, position]), bins)
                binned = pd.Categorical.from_codes(column.codes, bins.names, ordered=True)
                frame.isetitem(position, binned)
        return frame

    def to_pgmpy(self) -> Any:
        """Adopt this suggestion alone.

        Returns
        -------
        DiscreteBayesianNetwork
            `graph`, fitted.
        """
        return adopt(self)

    def plot(self, ax: Any = None, *, title: str | None = None) -> Any:
        """Draw `graph`.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.
        title : str, optional
            A heading.

        Returns
        -------
        matplotlib Axes
            The axes drawn on.
        """
        return plot_suggestions(self, ax, title=title)

    def __repr__(self) -> str:
        relatives: dict[str, set[Any]] = {
            "children": self.children,
            "parents": self.parents,
            "hidden children": self.hidden_children,
            "hidden parents": self.hidden_parents,
        }
        phrases = [
            f"{role} {listed(sorted(names, key=label_key))}"
            for role, names in relatives.items()
            if names
        ]
        return (
            f"Suggestion({self.name!r} with {self.states} states, {', '.join(phrases)}, "
            f"gain {self.gain:.1f})"
        )


def adopt(suggestions: Suggestion | Iterable[Suggestion]) -> Any:
    """Fit the network that has these hidden variables, with the arrows between them.

    Parameters
    ----------
    suggestions : Suggestion or several
        From one call of `suggest`, whose data they are fitted to. Arrows among columns make up
        for any that are left out.

    Returns
    -------
    DiscreteBayesianNetwork
        Of all usable columns, with the suggestions as its ``latents``.
    """
    findings, names = _read_accepted(suggestions)
    model = findings.model_of(findings.graph_with(names))
    return findings.fit(model).to_pgmpy()


def plot_suggestions(
    suggestions: Suggestion | Iterable[Suggestion], ax: Any = None, *, title: str | None = None
) -> Any:
    """Draw the graph that `adopt` would fit, its hidden nodes dashed.

    Parameters
    ----------
    suggestions : Suggestion or several
        From one call of `suggest`.
    ax : matplotlib Axes, optional
        Where to draw.
    title : str, optional
        A heading.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.
    """
    findings, names = _read_accepted(suggestions)
    return drawing.plot_graph(findings.graph_with(names), hidden=names, title=title, ax=ax)


def _read_accepted(suggestions: Any) -> tuple[Findings, list[str]]:
    """The findings that these suggestions share, and their names."""
    accepted = list(suggestions) if isinstance(suggestions, Iterable) else [suggestions]
    for item in accepted:
        if not isinstance(item, Suggestion):
            raise TypeError(
                f"suggestions must be results of latent.suggest, not {type(item).__name__}."
            )
    if not accepted:
        raise ValueError(
            "suggestions is empty. For a network with no hidden node, use lowcit.learn(data)."
        )
    findings = accepted[0]._findings
    if any(suggestion._findings is not findings for suggestion in accepted):
        raise ValueError("suggestions must all come from one call of latent.suggest.")
    return findings, sorted({suggestion.name for suggestion in accepted})
