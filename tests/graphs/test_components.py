import networkx as nx
import pytest

from lowcit.graphs.dags import components_of


@pytest.mark.parametrize("edges", [0, 10, 25, 60])
def test_components_are_those_of_networkx(edges):
    graph = nx.gnm_random_graph(40, edges, seed=edges, directed=True)
    found = nx.utils.groups(dict(enumerate(components_of(40, graph.edges)))).values()
    assert sorted(map(sorted, found)) == sorted(map(sorted, nx.weakly_connected_components(graph)))
