"""A learned structure as the `CausalGraph` that `pc` would return."""

from collections.abc import Sequence

import numpy as np
from causallearn.graph.GraphClass import CausalGraph

from lowcit.causallearn import graphs
from lowcit.learning import Result
from lowcit.support.garbage import uncollected


def to_causal_graph(result: Result, names: Sequence[str] | None = None) -> CausalGraph:
    columns = list(result.dag)
    converted = graphs.to_causal_graph(result.cpdag, names or graphs.node_names(columns))
    nodes = [result.evidence.index[label] for label in columns]
    position = {node: at for at, node in enumerate(nodes)}
    places, sets = result.evidence.separating_sets()
    separators = [tuple(sorted(position[node] for node in given)) for given in sets]
    places = places[np.ix_(nodes, nodes)]
    lists = ([separators[at]] for at in places[places >= 0].tolist())
    with uncollected():
        converted.sepset[places >= 0] = np.fromiter(lists, object)
    return converted
