"""A discrete DAG in which some nodes are never observed."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import networkx as nx

from lowcit.data import label_key
from lowcit.graphs.dags import find_cycle_text, read_graph
from lowcit.networks.structure import Structure
from lowcit.support.arguments import check_count
from lowcit.support.hosts import adapter, host_of
from lowcit.support.warnings import listed

MAX_NODES = 10_000
"""The most nodes of a model, since some of the work on one grows with their number squared."""


class LatentModel(Structure):
    """The distributions that a discrete DAG allows once its hidden nodes are summed out.

    Parameters
    ----------
    graph : DAG or list of (parent, child) pairs
        A DAG of networkx, pgmpy or causal-learn.
    cardinalities : mapping
        Each node's number of states. A pgmpy network supplies those of the nodes that have a
        CPD; any given here prevail.
    hidden : node or collection of nodes
        The default is the `latents` of a pgmpy graph, and otherwise none.

    Attributes
    ----------
    nodes, observed, hidden : tuple of labels, sorted
        The axes of the observed table follow `observed`.
    sizes, parents, order, visible
        The same model on positions in `nodes`: the cardinalities, each node's sorted parents, a
        topological order, and the positions of `observed`.

    Examples
    --------
    >>> LatentModel([("H", "A"), ("H", "B")], {"H": 2, "A": 3, "B": 3}, hidden={"H"})
    LatentModel(hidden 'H' with 2 states; 2 observed; 2 arrows)
    """

    def __init__(self, graph: Any, cardinalities: Any = None, hidden: Any = None) -> None:
        given = {} if cardinalities is None else as_mapping(cardinalities, "cardinalities")
        if host_of(graph) == "pgmpy":
            networks = adapter("pgmpy", "latent_networks")
            if networks.is_linear(graph):
                raise TypeError(
                    "A LatentModel is discrete, but this network is linear. Use LinearModel."
                )
            graph, stated, latents = networks.read_network(graph)
            given = stated | given
            hidden = latents if hidden is None else hidden
        dag = read_dag(graph)
        self.nodes: tuple[Hashable, ...] = tuple(sorted(dag, key=label_key))
        concealed = read_hidden(dag, hidden)
        self.hidden = tuple(node for node in self.nodes if node in concealed)
        self.observed = tuple(node for node in self.nodes if node not in concealed)
        if not self.observed:
            raise ValueError("The model has no observed node; at least one must not be hidden.")

        self.position = {node: index for index, node in enumerate(self.nodes)}
        self.visible = tuple(self.position[node] for node in self.observed)
        parents = [
            sorted(self.position[parent] for parent in dag.pred[node]) for node in self.nodes
        ]
        super().__init__(_read_sizes(self.nodes, given), parents, self.nodes)

    @classmethod
    def naive_bayes(cls, classes: int, features: Any, hidden: Hashable = None) -> "LatentModel":
        """The latent class model: one hidden node, the only parent of every feature.

        Parameters
        ----------
        classes : int
            The states of the hidden node.
        features : mapping
            Each column's number of states, as from ``data.nunique()``.
        hidden : label, optional
            The hidden node's name: by default "H", with underscores added if a feature has it.

        Returns
        -------
        LatentModel
            The model.
        """
        sizes = as_mapping(features, "features")
        if hidden is None:
            hidden = "H"
            while hidden in sizes:
                hidden = f"{hidden}_"
        elif hidden in sizes:
            raise ValueError(f"hidden is {hidden!r}, the name of a feature. Choose another.")
        if not sizes:
            raise ValueError("features is empty; map each column to its number of states.")
        graph = nx.DiGraph([(hidden, feature) for feature in sizes])
        return cls(graph, sizes | {hidden: check_count(classes, "classes")}, [hidden])

    @property
    def graph(self) -> nx.DiGraph:
        """The DAG, as a new networkx graph."""
        graph = nx.DiGraph()
        graph.add_nodes_from(self.nodes)
        for node, parents in zip(self.nodes, self.parents, strict=True):
            graph.add_edges_from((parent, node) for parent in self.labels(parents))
        return graph

    @property
    def cardinalities(self) -> dict[Hashable, int]:
        """Each node's number of states."""
        return dict(zip(self.nodes, self.sizes, strict=True))

    @property
    def is_naive_bayes(self) -> bool:
        """Whether this is a latent class model."""
        if len(self.hidden) != 1:
            return False
        root = self.position[self.hidden[0]]
        return all(self.parents[node] == (root,) for node in self.visible)

    def with_cardinalities(self, changes: Mapping[Hashable, int]) -> "LatentModel":
        """The same graph, with other numbers of states for some nodes.

        Parameters
        ----------
        changes : mapping
            The new number of states, by node.

        Returns
        -------
        LatentModel
            A changed copy.
        """
        return LatentModel(self.graph, self.cardinalities | dict(changes), self.hidden)

    def districts(self, unknown: Collection[int] = ()) -> list[list[int]]:
        """Group the nodes that arrows out of hidden nodes connect.

        The observed distribution is a product with one factor for each group.

        Parameters
        ----------
        unknown : collection of int
            The positions of observed nodes to treat as hidden too.

        Returns
        -------
        list of lists of int
            The groups. Hidden nodes with no observed descendant have no effect, and are left out.
        """
        known = set(self.visible).difference(unknown)
        relevant = self.ancestors(self.visible)
        groups = nx.utils.UnionFind(relevant)
        for node in relevant:
            groups.union(node, *(parent for parent in self.parents[node] if parent not in known))
        return sorted(sorted(group) for group in groups.to_sets())

    def _identity(self) -> tuple[Any, ...]:
        return self.nodes, self.sizes, self.parents, self.visible

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LatentModel) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        sizes = self.cardinalities
        if 0 < len(self.hidden) <= 3:
            described = (f"{node!r} with {sizes[node]} states" for node in self.hidden)
            hidden = "hidden " + ", ".join(described)
        else:
            hidden = f"{len(self.hidden)} hidden"
        arrows = sum(map(len, self.parents))
        return f"LatentModel({hidden}; {len(self.observed)} observed; {arrows} arrows)"


def as_model(model: Any) -> LatentModel:
    """The `model` argument of a public function: a LatentModel, or a fitted pgmpy network."""
    if isinstance(model, LatentModel):
        return model
    if host_of(model) == "pgmpy":
        return LatentModel(model)
    raise TypeError(
        f"model must be a LatentModel or a pgmpy network with CPDs, not {type(model).__name__}. "
        "Build one with LatentModel(graph, cardinalities, hidden). For measurements, fit, check, "
        "select and constraints also take a LinearModel, such as the `model` of a linear fit."
    )


def as_mapping(sizes: Any, name: str) -> dict[Hashable, Any]:
    """The argument called `name`, such as a dict or a Series, as a dict by node."""
    if not hasattr(sizes, "items") or getattr(sizes, "ndim", 1) != 1:
        raise TypeError(
            f"{name} must map each node to its number of states, as data.nunique() does, "
            f"not be a {type(sizes).__name__}."
        )
    return dict(sizes.items())


def read_dag(graph: Any) -> nx.DiGraph:
    if isinstance(graph, list | tuple | set | nx.reportviews.OutEdgeView):
        not_pairs = [item for item in graph if not isinstance(item, tuple | list) or len(item) != 2]
        if not_pairs:
            raise ValueError(
                f"graph must list (parent, child) pairs, but holds {listed(not_pairs)}."
            )
        graph = nx.DiGraph(list(graph))
    dag = read_graph(graph)
    if len(dag) > MAX_NODES:
        raise ValueError(f"The model is too large: {len(dag):,} nodes, of {MAX_NODES:,} at most.")
    cycle = find_cycle_text(dag)
    if cycle:
        raise ValueError(f"graph must be a DAG, but has the cycle or undirected edge {cycle}.")
    return dag


def read_hidden(dag: nx.DiGraph, hidden: Any) -> set[Hashable]:
    if hidden is None:
        return set()
    single = hidden in dag or isinstance(hidden, str) or not isinstance(hidden, Iterable)
    nodes = [hidden] if single else list(hidden)
    unknown = sorted((node for node in nodes if node not in dag), key=label_key)
    if unknown:
        raise ValueError(f"hidden names {listed(unknown)}, which the graph does not have.")
    return set(nodes)


def _read_sizes(nodes: tuple[Hashable, ...], given: dict[Hashable, Any]) -> tuple[int, ...]:
    unknown = sorted(given.keys() - set(nodes), key=label_key)
    if unknown:
        raise ValueError(
            f"cardinalities names {listed(unknown)}, which the graph does not have. "
            "Correct the name, or add the node to the graph."
        )
    absent = [node for node in nodes if node not in given]
    if absent:
        raise ValueError(
            f"The number of states of {listed(absent)} is not known. Give it in cardinalities, "
            f"as in {{{absent[0]!r}: 2}}."
        )
    return tuple(check_count(given[node], f"The cardinality of {node!r}") for node in nodes)
