"""A learned structure as the `CausalGraph` that `pc` would return."""

from collections.abc import Sequence

from causallearn.graph.GraphClass import CausalGraph

from lowcit.causallearn import graphs
from lowcit.learning import Result


def to_causal_graph(result: Result, names: Sequence[str] | None = None) -> CausalGraph:
    columns = list(result.dag)
    converted = graphs.to_causal_graph(result.cpdag, names or graphs.node_names(columns))
    position = {label: at for at, label in enumerate(columns)}
    for ends, given in result.separating_sets().items():
        i, j = (position[label] for label in ends)
        separator = tuple(sorted(position[label] for label in given))
        converted.sepset[i, j], converted.sepset[j, i] = [separator], [separator]
    return converted
