"""A linear DAG in which some nodes are never observed, and some errors covary."""

import itertools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import networkx as nx

from lowcit.data import label_key
from lowcit.latent.model import LatentModel, as_model, read_dag, read_hidden
from lowcit.support.hosts import adapter, host_of
from lowcit.support.warnings import counted, listed

MAX_LINEAR_NODES = 600
"""The most nodes of a linear model, since each step of a fit costs their number cubed."""


class LinearModel:
    """A DAG in which each node is a weighted sum of its parents plus an error.

    It is what lavaan calls a structural equation model. Errors are uncorrelated unless
    `correlated` says otherwise, and that holds for nodes without parents too.

    Parameters
    ----------
    graph : DAG or list of (parent, child) pairs
        A DAG of networkx, pgmpy or causal-learn.
    hidden : node or collection of nodes
        The default is the `latents` of a pgmpy graph, and otherwise none.
    correlated : pairs of nodes
        The nodes whose errors covary. A node without parents is its own error.

    Attributes
    ----------
    observed, hidden : tuple of labels, sorted
        The columns, and the other nodes.
    nodes : tuple of labels
        The observed nodes, and then the hidden ones.
    arrows, correlated : tuple of pairs of labels
        Sorted by their positions in `nodes`.

    Examples
    --------
    >>> LinearModel([("F", "a"), ("F", "b"), ("F", "c")], hidden="F")
    LinearModel(hidden 'F'; 3 observed; 3 arrows)
    """

    def __init__(self, graph: Any, *, hidden: Any = None, correlated: Any = ()) -> None:
        if host_of(graph) == "pgmpy":
            graph, _, latents = adapter("pgmpy", "latent_networks").read_network(graph)
            hidden = latents if hidden is None else hidden
        dag = read_dag(graph)
        if len(dag) > MAX_LINEAR_NODES:
            raise ValueError(
                f"The model is too large: {len(dag):,} nodes, of {MAX_LINEAR_NODES} at most."
            )
        concealed = read_hidden(dag, hidden)
        self.hidden = tuple(sorted(concealed, key=label_key))
        self.observed = tuple(sorted(set(dag) - concealed, key=label_key))
        if not self.observed:
            raise ValueError("The model has no observed node; at least one must not be hidden.")
        self.nodes = self.observed + self.hidden
        self.position = {node: index for index, node in enumerate(self.nodes)}
        self.arrows = self._sorted(dag.edges)
        self.correlated = self._sorted(self._read_pairs(correlated))

    @classmethod
    def factors(cls, children: Mapping[Hashable, Any], *, correlated: Any = ()) -> "LinearModel":
        """The model of a confirmatory factor analysis, whose factors are freely correlated.

        Parameters
        ----------
        children : mapping
            For the name of each factor, the columns that measure it.
        correlated : pairs of columns
            Columns whose errors covary.

        Returns
        -------
        LinearModel
            The model.

        Examples
        --------
        >>> LinearModel.factors({"F": ["a", "b"], "G": ["c", "d"]}).correlated
        (('F', 'G'),)
        """
        if not isinstance(children, Mapping) or not children:
            raise TypeError(
                "children must map each factor to its columns, as in {'F': ['a', 'b', 'c']}, "
                f"not be {children!r}."
            )
        graph = nx.DiGraph()
        for factor, columns in children.items():
            names = list(columns) if _is_collection(columns) else []
            if not names:
                raise ValueError(f"The factor {factor!r} needs a list of columns, not {columns!r}.")
            graph.add_edges_from((factor, column) for column in names)
        # A factor that measures a higher one owes its correlations to that one.
        roots = [factor for factor in children if not graph.pred[factor]]
        given = cls(graph, hidden=list(children), correlated=correlated).correlated
        pairs = [*given, *itertools.combinations(roots, 2)]
        return cls(graph, hidden=list(children), correlated=pairs)

    @property
    def graph(self) -> nx.DiGraph:
        """The DAG, as a new networkx graph. It does not show the correlated errors."""
        graph = nx.DiGraph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(self.arrows)
        return graph

    def extended(self, *, arrows: Any = (), correlated: Any = ()) -> "LinearModel":
        """The same model with further arrows or correlated errors.

        Parameters
        ----------
        arrows, correlated : pairs of nodes
            What to add. A new node in `arrows` is taken to be observed.

        Returns
        -------
        LinearModel
            A changed copy.
        """
        graph = nx.compose(self.graph, read_dag(list(arrows)))
        return LinearModel(graph, hidden=self.hidden, correlated=[*self.correlated, *correlated])

    def numbered(self, pairs: Iterable[tuple[Hashable, Hashable]]) -> list[tuple[int, int]]:
        """These pairs of labels as positions in `nodes`.

        :meta private:
        """
        return [(self.position[first], self.position[second]) for first, second in pairs]

    def _sorted(self, pairs: Iterable[Any]) -> tuple[tuple[Hashable, Hashable], ...]:
        distinct = sorted(set(self.numbered(pairs)))
        return tuple((self.nodes[first], self.nodes[second]) for first, second in distinct)

    def _read_pairs(self, correlated: Any) -> list[list[Hashable]]:
        """The `correlated` argument, with the earlier node of each pair first."""
        pairs = []
        for pair in correlated if _is_collection(correlated) else [correlated]:
            ends = list(pair) if _is_collection(pair) else []
            if len(ends) != 2 or ends[0] == ends[1]:
                raise ValueError(
                    "correlated must list pairs of different nodes, such as [('a', 'b')], but "
                    f"holds {pair!r}."
                )
            unknown = [end for end in ends if end not in self.nodes]
            if unknown:
                raise ValueError(
                    f"correlated names {listed(unknown)}, which the graph does not have."
                )
            pairs.append(sorted(ends, key=self.nodes.index))
        return pairs

    def _identity(self) -> tuple[Any, ...]:
        return self.observed, self.hidden, self.arrows, self.correlated

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LinearModel) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        few = 0 < len(self.hidden) <= 3
        parts = [
            f"hidden {listed(self.hidden)}" if few else f"{len(self.hidden)} hidden",
            f"{len(self.observed)} observed",
            counted(len(self.arrows), "arrow"),
        ]
        if self.correlated:
            parts.append(counted(len(self.correlated), "correlated pair"))
        return f"LinearModel({'; '.join(parts)})"


def as_any_model(model: Any) -> LatentModel | LinearModel:
    """The `model` argument of a function that serves both discrete and linear models."""
    if isinstance(model, LinearModel):
        return model
    if host_of(model) == "pgmpy" and adapter("pgmpy", "latent_networks").is_linear(model):
        return LinearModel(model)
    return as_model(model)


def _is_collection(thing: Any) -> bool:
    return isinstance(thing, Iterable) and not isinstance(thing, str | bytes)
