import networkx as nx
import pytest

from lowcit.data import read_dataset
from lowcit.networks import Schema
from lowcit.pgmpy.fitted import to_network
from lowcit.support.warnings import silenced


@pytest.fixture
def fitted():
    """Fit given arrows, with no learner in between."""

    def fit(frame, arrows, kinds=None, counts=None, weights=None, **options):
        dag = nx.empty_graph(frame.columns.drop([counts, weights], errors="ignore"), nx.DiGraph)
        dag.add_edges_from(map(tuple, arrows))
        with silenced():
            schema = Schema.of(read_dataset(frame, kinds=kinds, counts=counts, weights=weights))
        return to_network(dag, schema, frame, **options)

    return fit
