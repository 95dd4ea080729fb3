"""Mocks of what pgmpy's development branch changes after version 1.1."""

import importlib
import sys

import networkx as nx
import pgmpy.base
import pgmpy.causal_discovery
import pgmpy.metrics
import pytest
from pgmpy.base import ADMG, DAG

import lowcit
import lowcit.pgmpy
from tests.cases import BASE_ARROWS, base_table

BASE = base_table()
CHAIN = BASE[["C", "D", "E"]]


@pytest.fixture
def import_adapter():
    """Imports `lowcit.pgmpy` anew, against whatever the test has made of pgmpy."""

    def unload():
        names = [name for name in sys.modules if name.startswith("lowcit.pgmpy")]
        return {name: sys.modules.pop(name) for name in names}

    loaded = unload()
    yield lambda: importlib.import_module("lowcit.pgmpy")
    unload()
    sys.modules.update(loaded)
    lowcit.pgmpy = loaded["lowcit.pgmpy"]


class MultigraphPDAG(nx.MultiGraph):
    __module__ = "pgmpy.base.PDAG"

    def __init__(self, edge_list=(), latents=()):
        super().__init__()
        self.add_edges_from((a, b) for a, b, _ in edge_list)
        self.directed_edges = {(a, b) for a, b, kind in edge_list if kind == "->"}
        self.undirected_edges = {(a, b) for a, b, kind in edge_list if kind == "--"}
        self.latents = set(latents)


class OtherExpertKnowledge:
    __module__ = "pgmpy.estimators.ExpertKnowledge"

    def __init__(self, **fields):
        self.required_edges = self.forbidden_edges = self.temporal_order = self.search_space = None
        vars(self).update(fields)


def test_renamed_bases_and_no_get_metrics(import_adapter, monkeypatch):
    for module in (pgmpy.metrics, pgmpy.metrics._base):
        monkeypatch.delattr(module, "get_metrics")
    for module, name in (
        (pgmpy.metrics._base, "BaseUnsupervisedMetric"),
        (pgmpy.causal_discovery._base, "BaseCausalDiscovery"),
    ):
        monkeypatch.setattr(module, name, getattr(module, f"_{name}"), raising=False)
        monkeypatch.delattr(module, f"_{name}")
    adapter = import_adapter()
    fitted = adapter.LowCIT().fit(BASE)
    assert fitted.score(BASE) == 1
    assert fitted.score(true_graph=DAG(BASE_ARROWS)) == 0
    assert fitted.score(BASE, metric=adapter.HiddenVariableCheck()) > 0.05


def test_the_loss_of_a_base_class_costs_only_what_is_built_on_it(import_adapter, monkeypatch):
    monkeypatch.delattr(pgmpy.metrics._base, "_BaseUnsupervisedMetric")
    monkeypatch.delattr(pgmpy.causal_discovery, "ExpertKnowledge")
    adapter = import_adapter()
    assert adapter.LowCIT("g_sq").fit(BASE).result_.to_pgmpy(BASE).check_model()
    with pytest.raises(ImportError, match="needs BaseUnsupervisedMetric"):
        adapter.HiddenVariableCheck()


def test_a_pdag_that_is_a_multigraph(import_adapter, monkeypatch):
    monkeypatch.setattr(pgmpy.base, "PDAG", MultigraphPDAG)
    adapter = import_adapter()
    for frame in (BASE, CHAIN):
        fitted = adapter.LowCIT(return_type="pdag").fit(frame)
        assert type(fitted.causal_graph_) is MultigraphPDAG
        assert lowcit.to_cpdag(fitted.causal_graph_).edges == fitted.result_.cpdag.edges
        assert fitted.score(true_graph=fitted.result_.to_pgmpy()) == 0
        assert not adapter.validate(fitted.causal_graph_, frame).rejected


def test_bidirected_edges_are_not_read_as_undirected():
    with pytest.raises(TypeError, match="not ADMG"):
        lowcit.to_cpdag(ADMG([("a", "b")], [("b", "c")]))


@pytest.mark.parametrize("fields", [{"required_edges": [("E", "D")]}, {"root_nodes": {"E"}}])
def test_knowledge_is_read_by_its_fields(fields):
    result = lowcit.learn(CHAIN, knowledge=OtherExpertKnowledge(**fields))
    assert set(result.cpdag.edges) == {("E", "D"), ("D", "C")}


@pytest.mark.parametrize("kind", [OtherExpertKnowledge, pgmpy.causal_discovery.ExpertKnowledge])
def test_a_search_space_by_name_is_refused_with_the_remedy(kind):
    with pytest.raises(ValueError, match="Leave out a strategy"):
        lowcit.learn(CHAIN, knowledge=kind(search_space="marginally_dependent"))


def test_a_pgmpy_without_its_networks(import_adapter, monkeypatch, tmp_path):
    adapter = import_adapter()
    monkeypatch.setattr("lowcit.pgmpy.networks.files", lambda _: tmp_path)
    with pytest.raises(FileNotFoundError, match="ships no networks"):
        adapter.standard_network("asia")
