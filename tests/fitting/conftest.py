import networkx as nx
import pytest

from lowcit.data.columns import read_columns
from lowcit.fitting import Schema
from lowcit.pgmpy.fitted import to_network


@pytest.fixture
def fitted():
    """Fit given arrows, with no learner in between."""

    def fit(frame, arrows, kinds=None, counts=None, weights=None, **options):
        dag = nx.empty_graph(frame.columns, nx.DiGraph)
        dag.add_edges_from(map(tuple, arrows))
        schema = Schema.of(frame, read_columns(frame), kinds or {}, counts=counts, weights=weights)
        return to_network(dag, schema, frame, **options)

    return fit
