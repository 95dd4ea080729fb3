"""A learned structure as the `CausalGraph` that `pc` would return."""

from collections.abc import Sequence

import numpy as np
from causallearn.graph.GraphClass import CausalGraph

from lowcit.causallearn import graphs
from lowcit.learning import Result
from lowcit.support.garbage import uncollected


def to_causal_graph(result: Result, names: Sequence[str] | None = None) -> CausalGraph:
    """The result's CPDAG and separating sets, with the nodes in the order of the columns."""
    columns = list(result.dag)
    converted = graphs.to_causal_graph(result.cpdag, names or graphs.node_names(columns))
    nodes = [result.evidence.index[label] for label in columns]
    position = {node: place for place, node in enumerate(nodes)}
    set_numbers, distinct_sets = result.evidence.separating_sets()
    separators = [tuple(sorted(position[node] for node in given)) for given in distinct_sets]
    set_numbers = set_numbers[np.ix_(nodes, nodes)]
    separated = set_numbers >= 0
    # causal-learn keeps a list of separators for each pair, and may append to it.
    lists = ([separators[number]] for number in set_numbers[separated].tolist())
    with uncollected():
        converted.sepset[separated] = np.fromiter(lists, object)
    return converted
